"use strict";

const UNITS = { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 };
const inBytes = (text) => parseFloat(text) * UNITS[text.split(" ")[1]];

// How the cells of a column become numbers. Other columns sort as text.
const NUMBERS = {
  op: (text, place) => place,
  flag: (text) => ["error", "warning", "note"].indexOf(text),
  dB: Number,
  scale: Number,
  bits: Number,
  range: (text) => text.split("..").reduce((low, high) => high - low),
  bytes: inBytes,
  live: inBytes,
};

const UNFILTERED = { filter: "", flaggedOnly: false, page: 0 };
const FIRST_VIEW = { ...UNFILTERED, column: 0, sign: 1 };

const counted = (amount) => amount.toLocaleString("en");
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// A row is a layer's <tbody>: its cells, and under them why it is flagged.
class LayerTable {
  constructor(card) {
    this.card = card;
    this.fold = card.closest("details");
    this.table = card.querySelector("table");
    this.headings = Array.from(this.table.tHead.rows[0].cells);
    this.search = card.querySelector("[type=search]");
    this.flaggedOnly = card.querySelector("[type=checkbox]");
    this.pager = card.querySelector(".pager");
    this.pageSize = Number(card.dataset.page);
    this.rows = Array.from(this.table.tBodies); // in the model's order
    this.orders = new Map([["0 1", this.rows]]);
    this.texts = new Map();
    this.view = FIRST_VIEW;

    card.addEventListener("input", () =>
      this.change({ filter: this.search.value, flaggedOnly: this.flaggedOnly.checked }),
    );
    this.headings.forEach((heading, column) => {
      heading.firstChild.disabled = false;
      heading.addEventListener("click", () =>
        this.change({ column, sign: column === this.view.column ? -this.view.sign : 1 }),
      );
    });
    for (const button of this.pager.children) {
      button.addEventListener("click", () => {
        this.change({ page: this.view.page + Number(button.value) });
        if (button.disabled) this.pager.querySelector(":enabled").focus();
      });
    }
    this.fold?.addEventListener("toggle", remember);
  }

  cell(row, heading) {
    const column = this.headings.findIndex((it) => it.textContent === heading);
    return row.rows[0].cells[column]?.textContent ?? "";
  }

  sorted() {
    const { column, sign } = this.view;
    const order = `${column} ${sign}`;
    if (!this.orders.has(order)) {
      const parse = NUMBERS[this.headings[column].textContent];
      const compare = parse ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
      const keyed = this.rows.map((row, place) => {
        const text = row.firstChild.children[column].textContent;
        const key = parse ? parse(text, place) : text;
        return { row, key, empty: !text || Number.isNaN(key) };
      });
      keyed.sort((a, b) => (a.empty || b.empty ? a.empty - b.empty : sign * compare(a.key, b.key)));
      this.orders.set(order, keyed.map(({ row }) => row));
    }
    return this.orders.get(order);
  }

  matching() {
    const words = this.view.filter.toLowerCase().split(/\s+/).filter(Boolean);
    return this.sorted().filter(
      (row) =>
        (row.className || !this.view.flaggedOnly) &&
        words.every((word) => this.textOf(row).includes(word)),
    );
  }

  textOf(row) {
    if (!this.texts.has(row)) {
      const parts = Array.from(row.querySelectorAll("tr:not(.why) td, p"), (it) => it.textContent);
      this.texts.set(row, parts.join(" ").toLowerCase());
    }
    return this.texts.get(row);
  }

  // Only one page of rows is in the document, so that thousands of layers stay quick.
  show(view, pageSize = this.pageSize) {
    this.view = { ...this.view, ...view };
    const { filter, flaggedOnly, column, sign, page } = this.view;
    const rows = this.matching();
    const paged = rows.length > pageSize;
    const start = paged ? page * pageSize : 0;
    const shown = rows.slice(start, start + pageSize);
    const present = Array.from(this.table.tBodies);
    if (shown.length !== present.length || shown.some((row, n) => row !== present[n])) {
      for (const row of present) row.remove(); // the headings stay, and keep the focus
      for (const row of shown) this.table.appendChild(row).hidden = false;
    }

    if (this.search.value !== filter) this.search.value = filter;
    this.flaggedOnly.checked = flaggedOnly;
    this.card.classList.toggle("filtered", rows.length < this.rows.length);
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[column].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const [previous, next] = this.pager.children;
    this.pager.hidden = !paged;
    previous.disabled = page === 0;
    next.disabled = start + pageSize >= rows.length;
    this.card.querySelector("output").value = paged
      ? `${counted(start + 1)} to ${counted(start + shown.length)} of ${counted(rows.length)}`
      : `${counted(rows.length)} of ${counted(this.rows.length)}`;
  }

  // After the reader's sort, filter or turn of the page, the first row is the first in sight.
  change(view) {
    this.show({ page: 0, ...view });
    if (this.card.getBoundingClientRect().top < 0) this.card.scrollIntoView();
    remember();
  }

  reveal(row) {
    if (!this.matching().includes(row)) this.view = { ...this.view, ...UNFILTERED };
    this.show({ page: Math.floor(this.matching().indexOf(row) / this.pageSize) });
  }

  // Paper has no pages to turn and no filter box.
  showForPrint() {
    this.show({}, Infinity);
    const { filter, flaggedOnly } = this.view;
    const output = this.card.querySelector("output");
    if (flaggedOnly) output.value += ", flagged only";
    if (filter.trim()) output.value += `, that hold "${filter}"`;
  }
}

// In pixels. Where layers are narrower than NARROW, a pointer takes the best shape within its
// reach, and one that marks a fault counts as nearer by its pull.
const NARROW = 5;
const MOUSE = { reach: 4, pull: 2 };
const FINGER = { reach: 14, pull: 10 };

class Plot {
  constructor(svg, table) {
    this.svg = svg;
    this.table = table;
    this.figure = svg.closest("figure");
    this.readings = svg.dataset.readings.split("|"); // by place; empty where nothing is plotted
    this.extreme = Number(svg.querySelector(".pointer")?.dataset.place);
    this.place = this.extreme || this.readings.findIndex(Boolean);
    svg.tabIndex = 0;
    svg.setAttribute("role", "slider");
    svg.setAttribute("aria-valuemax", this.readings.length - 1);

    // A click's own position is rounded to whole pixels, which can be many layers.
    for (const type of ["pointermove", "pointerdown"]) {
      svg.addEventListener(type, (event) => this.read(this.placeAt(event)));
    }
    svg.addEventListener("focus", () => this.read(this.place));
    for (const type of ["pointerleave", "blur"]) {
      svg.addEventListener(type, () => this.figure.classList.remove("reading"));
    }
    svg.addEventListener("click", () => jump(`#${table.rows[this.place].id}`, svg));
    svg.addEventListener("keydown", (event) => this.press(event));
  }

  // The rectangles that plots.py drew.
  shapes() {
    return (this.drawn ??= Array.from(this.svg.querySelectorAll("path")).flatMap((path) => {
      const faint = path.matches(".band, .float");
      const marks = !faint && !path.matches(".value, .accepted, .removed");
      const found = path.getAttribute("d").matchAll(/M([\d.]+) ([\d.]+)h([\d.]+)v([\d.]+)/g);
      return Array.from(found, ([, x, y, width, height]) => {
        const first = Math.floor(x);
        const last = first + Math.ceil(width) - 1;
        return { first, last, top: Number(y), bottom: Number(y) + Number(height), faint, marks };
      });
    }));
  }

  placeAt({ clientX, clientY, pointerType, target }) {
    if (target.matches(".pointer")) return this.extreme;
    const box = this.svg.getBoundingClientRect();
    const [x, y] = [clientX - box.left, clientY - box.top];
    const step = box.width / this.readings.length;
    const under = clamp(Math.floor(x / step), 0, this.readings.length - 1);
    const { reach, pull } = pointerType === "touch" ? FINGER : MOUSE;
    let best = { place: under, distance: Infinity };
    for (const { first, last, top, bottom, faint, marks } of step < NARROW ? this.shapes() : []) {
      const place = clamp(under, first, last);
      const across = Math.abs((place + 0.5) * step - x);
      if (across > reach) continue;
      const down = Math.abs(clamp(y, top, bottom) - y);
      const distance = across + down / 2 + (faint ? 1 : marks || place === this.extreme ? -pull : 0);
      if (distance < best.distance) best = { place, distance };
    }
    return best.place;
  }

  read(place) {
    this.place = place;
    const cells = ["op", "layer", "type"].map((it) => this.table.cell(this.table.rows[place], it));
    const words = [this.readings[place], `op ${cells.shift()}`, ...cells].filter(Boolean).join(" · ");
    this.figure.classList.add("reading");
    this.figure.querySelector(".readout").textContent = words;
    this.svg.setAttribute("aria-valuenow", place);
    this.svg.setAttribute("aria-valuetext", words);
    for (const end of ["x1", "x2"]) {
      this.svg.querySelector(".cursor").setAttribute(end, `${(100 * (place + 0.5)) / this.readings.length}%`);
    }
  }

  press(event) {
    if (event.altKey || event.metaKey) return; // with an arrow, these are Back and Forward
    if (event.key === "Enter") return jump(`#${this.table.rows[this.place].id}`, this.svg);
    const place = {
      ArrowLeft: this.readings.findLastIndex((it, n) => it && n < this.place),
      ArrowRight: this.readings.findIndex((it, n) => it && n > this.place),
      Home: this.readings.findIndex(Boolean),
      End: this.readings.findLastIndex(Boolean),
    }[event.key];
    if (place === undefined) return;
    event.preventDefault();
    if (place >= 0) this.read(place);
  }
}

// Each history entry holds every table's view, so that Back and a reload show what was left.
const tables = new Map(); // by the model's anchor
const origins = new Map(); // what had the focus when the reader jumped from an address
let current = null;

function remember() {
  const views = Array.from(tables.values(), ({ view, fold }) => ({ view, open: fold?.open }));
  history.replaceState(views, "");
}

function locate() {
  const id = location.hash.slice(1);
  const [model, place] = id.split("-");
  const table = tables.get(model);
  const row = /^\d+$/.test(place) ? table?.rows[place] : undefined;
  current?.removeAttribute("aria-current");
  current = row ?? document.getElementById(id);
  current?.setAttribute("aria-current", "location");
  current?.setAttribute("tabindex", -1);
  return { table, row };
}

function arrive(filter) {
  const { table, row } = locate();
  if (row) table.reveal(row);
  if (filter) table.show({ ...UNFILTERED, filter });
  current?.closest("details")?.setAttribute("open", "");
  current?.scrollIntoView();
  current?.focus({ preventScroll: true });
  remember();
}

function jump(hash, origin) {
  origins.set(location.hash, origin);
  const { filter } = origin.dataset;
  // The whole address, since in a notebook's frame a bare hash would be taken as the notebook's.
  const address = location.href.split("#")[0] + hash;
  if (hash !== location.hash || filter) history.pushState(null, "", address);
  arrive(filter);
}

function restore() {
  Array.from(tables.values()).forEach((table, n) => {
    const { view, open } = history.state?.[n] ?? { open: table.fold?.open };
    // The file may have been written again since, with other columns or fewer rows.
    const fits = view?.column < table.headings.length && view.page * table.pageSize < table.rows.length;
    table.show(fits ? view : {});
    table.fold?.toggleAttribute("open", open);
  });
  if (!history.state) return arrive();
  locate();
  (origins.get(location.hash) ?? current)?.focus({ preventScroll: true });
}

for (const card of document.querySelectorAll(".layers")) {
  const section = card.closest("section");
  const table = new LayerTable(card);
  tables.set(section.id, table);
  for (const svg of section.querySelectorAll(".plot")) new Plot(svg, table);
}
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  jump(link.hash, link);
});
addEventListener("popstate", restore);
addEventListener("beforeprint", () => tables.forEach((table) => table.showForPrint()));
addEventListener("afterprint", () => tables.forEach((table) => table.show({})));
restore();
