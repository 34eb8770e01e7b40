"use strict";

const UNITS = { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 };
const inBytes = (text) => parseFloat(text) * UNITS[text.split(" ")[1]];

// How the cells of a column become numbers. Other columns sort as text.
const NUMBERS = {
  op: (text, place) => place,
  scale: Number,
  bits: Number,
  range: (text) => text.split("..").reduce((low, high) => high - low),
  bytes: inBytes,
  live: inBytes,
};

const cellsOf = (row) => Array.from(row.cells, (cell) => cell.textContent.trim());

class LayerTable {
  constructor(card) {
    this.card = card;
    this.body = card.querySelector("tbody");
    this.search = card.querySelector("[type=search]");
    this.flaggedOnly = card.querySelector("[type=checkbox]");
    this.pageSize = Number(card.dataset.page);
    this.rows = Array.from(this.body.rows); // in the model's order
    this.sorted = this.rows;
    this.texts = new Map();
    card.addEventListener("input", () => this.show(0));
    for (const heading of card.querySelectorAll("th")) {
      heading.addEventListener("click", () => this.sort(heading));
    }
    for (const button of card.querySelectorAll(".pager button")) {
      button.addEventListener("click", () => this.show(this.page + Number(button.value)));
    }
    this.show(0);
  }

  matching() {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    return this.sorted.filter(
      (row) =>
        (row.className || !this.flaggedOnly.checked) &&
        words.every((word) => this.textOf(row).includes(word)),
    );
  }

  textOf(row) {
    if (!this.texts.has(row)) this.texts.set(row, [row.title, ...cellsOf(row)].join(" ").toLowerCase());
    return this.texts.get(row);
  }

  // Only one page of rows is in the document, so that thousands of layers stay quick.
  show(page) {
    const rows = this.matching();
    const start = page * this.pageSize;
    const shown = rows.slice(start, start + this.pageSize);
    for (const row of shown) row.hidden = false;
    this.body.replaceChildren(...shown);
    this.page = page;
    const paged = rows.length > this.pageSize;
    const [previous, next] = this.card.querySelectorAll(".pager button");
    previous.parentElement.hidden = !paged;
    previous.disabled = page === 0;
    next.disabled = start + this.pageSize >= rows.length;
    this.card.querySelector("output").value = paged
      ? `${start + 1} to ${start + shown.length} of ${rows.length}`
      : `${rows.length} of ${this.rows.length}`;
  }

  sort(heading) {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const parse = NUMBERS[heading.textContent];
    const compare = parse ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    const keyed = this.rows.map((row, place) => {
      const text = row.cells[heading.cellIndex].textContent.trim();
      const key = parse ? parse(text, place) : text;
      return { row, key, empty: !text || Number.isNaN(key) };
    });
    keyed.sort((a, b) => (a.empty || b.empty ? a.empty - b.empty : sign * compare(a.key, b.key)));
    this.sorted = keyed.map(({ row }) => row);
    this.show(0);
  }

  reveal(row) {
    if (!this.matching().includes(row)) {
      this.search.value = "";
      this.flaggedOnly.checked = false;
    }
    this.show(Math.floor(this.matching().indexOf(row) / this.pageSize));
    this.card.closest("details")?.setAttribute("open", "");
    for (const other of this.rows) other.toggleAttribute("aria-current", other === row);
    row.scrollIntoView({ block: "center" });
  }
}

const tables = new Map();

function follow(hash) {
  const [model, place] = hash.slice(1).split("-");
  const row = tables.get(model)?.rows[place];
  if (row) tables.get(model).reveal(row);
  return Boolean(row);
}

for (const card of document.querySelectorAll(".layers")) {
  const section = card.closest("section");
  const table = new LayerTable(card);
  tables.set(section.id, table);
  for (const plot of section.querySelectorAll(".plot")) {
    const rowAt = ({ clientX }) => {
      const { left, width } = plot.getBoundingClientRect();
      const place = Math.floor(((clientX - left) / width) * table.rows.length);
      return table.rows[Math.min(Math.max(place, 0), table.rows.length - 1)];
    };
    plot.addEventListener("pointermove", (event) => {
      section.querySelector(".readout").textContent = cellsOf(rowAt(event)).filter(Boolean).join(" · ");
    });
    plot.addEventListener("click", (event) => event.target.closest("a") || table.reveal(rowAt(event)));
  }
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (link && follow(link.getAttribute("href"))) event.preventDefault();
});
follow(location.hash);
