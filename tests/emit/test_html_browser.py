"""The HTML report, as a reader meets it in Chromium."""

import re
from contextlib import ExitStack
from html import escape

import pytest

import qlint
from fixtures.net import Net
from tests.support.browser import chromium, tab
from tests.support.helpers import SAMPLES

PER_TENSOR = SAMPLES / "mobilenet_int8_pertensor.tflite"
PER_CHANNEL = SAMPLES / "mobilenet_int8_perchannel.tflite"
MARKUP = '"><img src=x onerror=a()>`b`'
PHONE, PAPER = 360, 703  # pixels; A4 within its margins
LONG, FAULTY = 1100, (350, 750)  # the layers of a chain, and the places of its flagged ones

ROWS = ".layers tbody"
IN_SIGHT = """element => {
    const { left, top, width } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(left + Math.min(width / 2, 20), top + 6));
}"""
CUT_OFF = """() => [...document.querySelectorAll("td, th, .controls > *, .readout")]
    .filter(cell => {
        const edge = cell.closest(".card").getBoundingClientRect().right;
        return cell.getBoundingClientRect().right > edge || cell.scrollWidth > cell.clientWidth + 1;
    })
    .map(cell => cell.textContent)"""


def chain():
    net = Net().conv(MARKUP)
    for place in range(1, LONG):
        if place in FAULTY:
            net.depthwise(f"faulty{place}", per_channel=False, gains=(1, 0.05))
        else:
            net.conv(f"layer{place}", kernel=1)
    return net.bytes()


def with_samples(report):
    """As `--samples` leaves it, without the need for LiteRT."""
    (model,) = report.models
    model.layers = [it._replace(snr_db=20.25 - it.operator / 2) for it in model.layers]
    return report


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    def lint(models, **options):
        return qlint.lint(models, config=False, layers=True, granularity="channel", **options)

    targets = ["tflm", "ethos-u55"]
    made = {
        "mobilenet": lint(PER_TENSOR),
        "wide": with_samples(lint(PER_TENSOR, against=PER_CHANNEL, target=targets)),
        "several": lint([SAMPLES, "missing.tflite"], target=targets, max_arena=1000),
        "long": lint(chain()),
    }
    folder = tmp_path_factory.mktemp("reports")
    for name, report in made.items():
        (folder / f"{name}.html").write_text(qlint.render(report, "html"), encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser, reports):
    with ExitStack() as tabs:
        yield lambda name, *more, **options: tabs.enter_context(
            tab(browser, reports / f"{name}.html", *more, **options)
        )


def column(page, heading):
    number = page.locator(".layers th").all_text_contents().index(heading) + 1
    return page.locator(f"{ROWS} tr:first-child td:nth-child({number})").all_text_contents()


def sort(page, heading):
    page.get_by_role("button", name=re.compile(f"^{heading}")).click()


def in_sight(page, selector):
    return page.locator(selector).first.evaluate(IN_SIGHT)


def focused(page):
    return page.evaluate("document.activeElement.id || document.activeElement.textContent")


def unfold(page):
    page.evaluate("for (const fold of document.querySelectorAll('details')) fold.open = true")


def point(page, title, place, height=0.5):
    """Where a layer is drawn in a plot of the long chain, to the whole pixel."""
    plot = page.get_by_role("slider", name=title)
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    return round(box["x"] + box["width"] * (place + 0.5) / LONG), box["y"] + box["height"] * height


@pytest.mark.parametrize(
    ("act", "first"),
    [
        (lambda page: sort(page, "bits"), "faulty"),
        (lambda page: page.get_by_role("searchbox").fill("layer1"), "layer1"),
        (lambda page: page.get_by_role("button", name="Next").click(), "layer500"),
    ],
    ids=["sort", "filter", "page"],
)
def test_a_changed_table_starts_at_its_first_row(visit, act, first):
    page = visit("long", "#m0-300")
    assert not in_sight(page, ROWS)
    act(page)
    assert column(page, "layer")[0].startswith(first)
    assert in_sight(page, ROWS)


@pytest.mark.parametrize("heading", ["dB", "bits", "scale"])
def test_numbers_sort_as_numbers_and_gaps_come_last(visit, heading):
    page = visit("wide")
    for descending in (False, True):
        sort(page, heading)
        cells = column(page, heading)
        numbers = [float(cell) for cell in cells if cell]
        assert numbers == sorted(numbers, reverse=descending)
        assert all(cells[: len(numbers)])


def test_a_row_says_why_it_is_flagged_and_its_code_leads_to_the_finding(visit):
    page = visit("wide")
    row = page.locator("#m0-52")
    weights, regressed = row.locator(".why p").all_inner_texts()
    assert re.fullmatch("QL201 per-tensor-weights .*peaks at: 4 of 127", weights)
    assert regressed.startswith("QL521 granularity-regressed")
    row.get_by_role("link", name="QL521").click()
    assert focused(page).startswith("m0-f")
    assert "QL521" in page.locator(":focus h3").inner_text()
    assert in_sight(page, ":focus h3")


def test_a_finding_leads_to_all_its_rows(visit):
    page = visit("mobilenet")
    page.get_by_role("link", name="QL201 in the layer table").click()
    assert page.locator(ROWS).count() == 53
    assert in_sight(page, ROWS)
    page.go_back()
    assert page.locator(ROWS).count() == 66


@pytest.mark.parametrize("scripts", [True, False])
def test_a_count_of_changes_leads_to_its_layers(visit, scripts):
    page = visit("wide", java_script_enabled=scripts)
    change = page.locator(".change", has_text="granularity: per-channel → per-tensor")
    change.get_by_text("54 layers").click()
    assert change.get_by_role("link").count() == 54
    change.get_by_role("link", name="block14_dw").click()
    assert in_sight(page, "#m0-52")


def test_a_jump_moves_the_focus_and_back_undoes_it(visit):
    page = visit("mobilenet")
    link = page.locator(".finding").get_by_role("link", name="block14_dw")
    link.press("Enter")
    assert page.url.endswith("#m0-52")
    assert focused(page) == "m0-52"
    page.keyboard.press("Tab")
    assert focused(page).startswith("QL201")
    page.go_back()
    page.wait_for_function("() => scrollY === 0")
    assert focused(page) == "block14_dw"
    assert page.locator("[aria-current]").count() == 0
    page.go_forward()
    page.wait_for_function(IN_SIGHT, arg=page.query_selector("#m0-52"))


@pytest.mark.parametrize("width", [1280, PHONE])
@pytest.mark.parametrize("scripts", [True, False])
def test_the_address_of_a_row_shows_it_clear_of_the_headings(visit, width, scripts):
    page = visit("long", "#m0-750", width, java_script_enabled=scripts)
    assert in_sight(page, "#m0-750")
    page.goto(page.url.replace("#m0-750", "#m0-20"))
    assert in_sight(page, "#m0-20")


def test_an_address_opens_the_table_of_one_model_among_several(visit):
    assert in_sight(visit("several", "#m2-3"), "#m2-3")


@pytest.mark.parametrize("fragment", ["#m0-99999", "#m0-length", "#m7-1", "#%", "#"])
def test_an_address_of_nothing_shows_the_report(visit, fragment):
    assert visit("mobilenet", fragment).locator(ROWS).count() == 66


def test_links_work_in_a_frame_such_as_a_notebook_has(browser, reports, tmp_path):
    report = escape((reports / "mobilenet.html").read_text(encoding="utf-8"))
    frame = f'<iframe sandbox="allow-scripts" width="1200" height="600" srcdoc="{report}"></iframe>'
    (tmp_path / "notebook.html").write_text(f'<meta charset="utf-8">{frame}', encoding="utf-8")
    with tab(browser, tmp_path / "notebook.html") as page:
        page.frames[1].get_by_role("link", name="weakest: block14_dw").click()
        assert focused(page.frames[1]) == "m0-52"


def leave(page):
    page.goto("about:blank")
    page.go_back()


def jump_to_a_hidden_row(page):
    page.locator(".finding").get_by_role("link", name="logits").click()
    assert page.get_by_role("searchbox").input_value() == ""
    assert in_sight(page, "#m0-64")
    page.go_back()


@pytest.mark.parametrize("detour", [leave, jump_to_a_hidden_row, lambda page: page.reload()])
def test_the_controls_and_the_table_come_back_as_they_were(visit, detour):
    page = visit("mobilenet")
    page.get_by_role("searchbox").fill("_dw")
    page.get_by_role("checkbox").check()
    sort(page, "bits")
    before = column(page, "layer")
    assert (len(before), before[0]) == (17, "block14_dw")
    detour(page)
    assert page.get_by_role("searchbox").input_value() == "_dw"
    assert page.get_by_role("checkbox").is_checked()
    assert column(page, "layer") == before


def test_back_returns_to_the_place_in_a_table_that_the_jump_had_replaced(visit):
    page = visit("long")
    page.locator("#m0-350 a").first.click()
    page.locator(".finding").get_by_role("link", name="faulty750").first.click()
    page.go_back()
    page.go_back()
    page.wait_for_function(IN_SIGHT, arg=page.query_selector("#m0-350"))


def test_the_filter_matches_only_what_is_shown(visit):
    page = visit("mobilenet")
    shown = list(map(str.strip, page.locator(ROWS).all_inner_texts()))
    for words in ("add", "ql201 DEPTHWISE", "batchnorm", "4 of 127"):
        page.get_by_role("searchbox").fill(words)
        holding = [row for row in shown if all(it in row.lower() for it in words.lower().split())]
        assert list(map(str.strip, page.locator(ROWS).all_inner_texts())) == holding
    page.get_by_role("searchbox").fill("add")
    assert column(page, "type") == ["ADD"] * 10


def test_the_deciding_columns_come_first_and_stay_a_table_on_a_desktop(visit):
    page = visit("wide")
    headings = page.locator(".layers th").all_text_contents()
    assert headings[:8] == ["op", "layer", "type", "flag", "tflm", "ethos-u55", "dB", "bits"]
    assert page.locator(".layers table").evaluate("it => getComputedStyle(it).display") == "table"


@pytest.mark.parametrize("report", ["wide", "several"])
def test_no_cell_is_cut_off_at_any_width(visit, report):
    page = visit(report)
    unfold(page)
    for width in (320, 480, 620, 770, 900, 1024, 1100, 1180, 1280, 1600):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate(CUT_OFF) == [], width
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_on_a_phone_each_figure_has_its_label(visit):
    page = visit("wide", width=PHONE)
    spoken = page.locator("#m0-52").aria_snapshot()
    assert re.search(r"tflm ?yes.*dB ?-5\.8.*bits ?3\.2", spoken)


@pytest.mark.parametrize("report", ["wide", "several"])
def test_paper_has_every_column_and_what_was_folded(visit, report):
    page = visit(report, width=PAPER, color_scheme="dark")
    page.emulate_media(media="print")
    assert page.evaluate(CUT_OFF) == []
    folded = "[...document.querySelectorAll('details td:not(:empty)')]"
    assert page.evaluate(f"{folded}.length > 0 && {folded}.every(it => it.checkVisibility())")
    assert page.evaluate("getComputedStyle(document.body).color") == "rgb(27, 31, 39)"


def test_printing_has_the_rows_of_every_page_of_the_table(visit):
    page = visit("long")
    page.evaluate(
        """addEventListener("beforeprint", () => {
            const output = document.querySelector("output").value;
            window.printed = [document.querySelectorAll(".layers tbody").length, output];
        })"""
    )
    sheets = len(re.findall(rb"/Type /Page\b", page.pdf()))
    assert page.evaluate("printed") == [LONG, "1,100 of 1,100"]
    assert sheets > LONG / 70
    assert page.locator(ROWS).count() == 500
    page.get_by_role("searchbox").fill("faulty")
    page.pdf()
    assert page.evaluate("printed") == [2, '2 of 1,100, that hold "faulty"']


@pytest.mark.parametrize(("title", "height"), [("Flagged layers", 0.5), ("Effective bits", 0.2)])
def test_a_click_on_a_mark_in_a_dense_plot_picks_the_mark(visit, title, height):
    page = visit("long")
    for place, miss in zip(FAULTY, (-1, 1), strict=True):
        x, y = point(page, title, place, height)
        page.mouse.click(x + miss, y)
        assert focused(page) == f"m0-{place}"


def test_a_click_on_a_tall_bar_picks_it_from_among_its_neighbours(browser, tmp_path):
    report = qlint.lint(chain(), config=False, layers=True)
    layers = report.models[0].layers
    tall = {900: 90, 1000: 99, 1001: 98}
    layers[:] = [it._replace(live_bytes=tall.get(it.operator, 20)) for it in layers]
    (tmp_path / "report.html").write_text(qlint.render(report, "html"), encoding="utf-8")
    with tab(browser, tmp_path / "report.html") as page:
        x, y = point(page, "Live memory", 900, 0.3)
        page.mouse.click(x + 1, y)
        assert focused(page) == "m0-900"
        x, y = point(page, "Live memory", 1001, 0.3)
        page.mouse.click(x, y)
        assert focused(page) == "m0-1000"  # the peak, which is marked
        page.go_back()
        page.locator(".pointer").first.click()
        assert focused(page) == "m0-1000"


def test_a_finger_need_only_come_near_a_mark(visit):
    page = visit("long", width=PHONE, has_touch=True)
    x, y = point(page, "Flagged layers", 750)
    page.touchscreen.tap(x + 8, y)
    page.wait_for_url("**#m0-750")


@pytest.mark.parametrize("width", [1280, PHONE])
def test_the_readout_starts_with_the_plotted_value_and_is_whole(visit, width):
    page = visit("wide", width=width)
    values = {
        "Flagged layers": "QL201 QL521",
        "Placement on tflm": "on the target",
        "Signal to noise": r"-?[\d.]+ dB",
        "Live memory": r"[\d.]+ (Ki)?B",
        "Activation range": r"\S+ in steps of \S+",
        "Effective bits": r"3\.2 of 8 bits",
        "Weight scale spread": r"scale [\d.]+",
    }
    for title, value in values.items():
        plot = page.get_by_role("slider", name=title)
        plot.hover(position={"x": plot.bounding_box()["width"] * 52.5 / 66, "y": 15})
        readout = page.locator(".readout:visible").inner_text()
        assert re.fullmatch(f"{value} · op 52 · block14_dw · DEPTHWISE_CONV_2D", readout)
        assert page.evaluate(CUT_OFF) == []


def test_the_keyboard_walks_a_plot_and_turns_the_pages(visit):
    page = visit("long")
    plot = page.get_by_role("slider", name="Flagged layers")
    plot.press("ArrowRight")
    assert "faulty750" in page.locator(".readout:visible").inner_text()
    plot.press("Enter")
    assert focused(page) == "m0-750"
    page.get_by_role("button", name="Next").press("Enter")
    assert column(page, "op")[0] == "1000"
    assert focused(page) == "Previous"  # since there is no next page


def test_help_shows_code_as_code(browser, tmp_path):
    report = qlint.lint(PER_TENSOR, config=False, granularity="channel")
    findings = report.models[0].findings
    findings[0] = findings[0]._replace(
        help="run `a <b>` first.\nThen:\n    if `c`:\n        d()",
        rule=findings[0].rule._replace(why="See `qlint\n--explain`."),
    )
    (tmp_path / "report.html").write_text(qlint.render(report, "html"), encoding="utf-8")
    with tab(browser, tmp_path / "report.html") as page:
        unfold(page)
        card = page.locator("#m0-f0")
        assert card.locator(".help p").all_inner_texts() == ["Help: run a <b> first.", "Then:"]
        code = ["qlint --explain", "a <b>", "if `c`:\n    d()"]
        assert card.locator("code").all_inner_texts() == code


def test_a_name_stays_text(visit):
    page = visit("long")
    assert column(page, "layer")[0] == MARKUP
    page.get_by_role("slider", name="Effective bits").press("Home")
    assert MARKUP in page.locator(".readout:visible").inner_text()
    assert page.locator("img").count() == 0


def test_without_scripts_every_row_shows_and_no_control_is_dead(visit):
    page = visit("long", java_script_enabled=False)
    assert page.locator(f"{ROWS}:visible").count() == LONG
    assert page.locator("input:visible, button:enabled:visible, [data-filter]:visible").count() == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_from_its_ground(visit, scheme):
    page = visit("wide", color_scheme=scheme)

    def brightness(name):
        color = page.evaluate(f"getComputedStyle(document.body).getPropertyValue('--{name}')")
        red, green, blue = ((part / 255) ** 2.2 for part in bytes.fromhex(color[1:]))
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    assert (brightness("text") > brightness("card")) == (scheme == "dark")
    for ink in ("text", "faint", "link", "error", "warning", "note", "fine"):
        for ground in ("page", "card"):
            darker, lighter = sorted((brightness(ink), brightness(ground)))
            assert lighter / darker >= 4.5, (ink, ground)  # what WCAG asks of text
