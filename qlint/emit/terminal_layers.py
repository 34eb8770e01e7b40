"""Squeezes the layer table into a terminal's width, by abbreviating before it cuts."""

import re
from collections.abc import Callable, Iterator
from functools import cache

from qlint.emit.columns import lay_out, widest
from qlint.emit.layer_table import PLACES, layer_table
from qlint.report.findings import ModelReport

WIDTH = 100

_WIDEST_TYPE = 200
_LEAST = {"layer": 16, "type": 11}  # what these are cut to before any other column is cut
_CODES_PER_LINE = 2
_MARKS = dict(zip(PLACES.values(), "+-c!x", strict=True))
_SHORTER = {
    "activations": (("uint", "u"), ("int", "i"), ("float", "f"), (" to ", ">")),
    "weights": (
        *(("uint", "u"), ("int", "i"), ("float", "f")),
        *(("per-channel axis ", "ch:"), ("per-", ""), ("blocks of ", "blk")),
    ),
    **dict.fromkeys(("bytes", "live"), ((" B", ""), ("iB", ""), (" ", ""))),
    "type": (
        ("DEPTHWISE", "DW"),
        ("FULLY_CONNECTED", "FULLY_CONN"),
        ("UNIDIRECTIONAL_SEQUENCE", "SEQ"),
    ),
}

Columns = dict[str, list[str]]


def layer_lines(model: ModelReport) -> Iterator[str]:
    """The headings, a line or more for each operator, and a legend if there is need of one."""
    table = layer_table(model)
    columns = dict(zip(table.headings, map(list, zip(*table.rows, strict=True)), strict=True))
    grains = columns.pop("granularity")
    columns["weights"] = list(map(str.strip, map("{} {}".format, columns["weights"], grains)))
    for heading, replacements in _SHORTER.items():
        columns[heading] = list(map(_abbreviator(replacements), columns[heading]))
    columns = {
        {"activations": "act"}.get(h, h): cells for h, cells in columns.items() if any(cells)
    }
    further = _wrap_codes(columns)
    legend: list[str] = []
    if _excess(_widths(columns) | _least(columns)) > 0 and model.targets:
        columns, legend = _with_marks(columns, list(model.targets))
    widths = _fitted(columns)
    gap = "  " if _excess(widths, gap=2) <= 0 else " "
    lines = lay_out([[h, *cells] for h, cells in columns.items()], list(widths.values()), gap)
    indent = " " * (sum(widths.values()) + len(gap) * (len(widths) - 1) - widths.get("findings", 0))
    for row, line in enumerate(lines, -1):
        yield line
        yield from (indent + codes for codes in further.get(row, ()))
    yield from legend


def _abbreviator(replacements: tuple[tuple[str, str], ...]) -> Callable[[str], str]:
    @cache
    def abbreviate(cell: str) -> str:
        for long, short in replacements:
            cell = cell.replace(long, short)
        return cell

    return abbreviate


def _wrap_codes(columns: Columns) -> dict[int, list[str]]:
    """Leave each row its first few codes, and return the lines that hold the rest."""
    further = {}
    for row, cell in enumerate(columns.get("findings", ())):
        if cell.count(" ") >= _CODES_PER_LINE:
            lines = re.findall(rf"\S+(?: \S+){{0,{_CODES_PER_LINE - 1}}}", cell)
            columns["findings"][row], *further[row] = lines
    return further


def _with_marks(columns: Columns, targets: list[str]) -> tuple[Columns, list[str]]:
    numbers = {target: str(number) for number, target in enumerate(targets, 1)}
    marked = {
        numbers.get(heading, heading): [_MARKS[c] for c in cells] if heading in numbers else cells
        for heading, cells in columns.items()
    }
    names = "  ".join(f"{number} {target}" for target, number in numbers.items())
    marks = "  ".join(f"{mark} {place}" for place, mark in _MARKS.items())
    legend = [f"targets: {names}", f"placement: {marks}"]
    return marked, ["; ".join(legend)] if len("; ".join(legend)) <= WIDTH else legend


def _widths(columns: Columns) -> dict[str, int]:
    return {heading: widest([heading, *cells]) for heading, cells in columns.items()}


def _least(columns: Columns) -> dict[str, int]:
    widths = _widths({heading: columns[heading] for heading in _LEAST if heading in columns})
    return {heading: min(width, _LEAST[heading]) for heading, width in widths.items()}


def _excess(widths: dict[str, int], gap: int = 1) -> int:
    return sum(widths.values()) + gap * (len(widths) - 1) - WIDTH


def _fitted(columns: Columns) -> dict[str, int]:
    """Names give way first, down to what is still readable, and then whatever is widest."""
    widths, least = _widths(columns), _least(columns)
    if "type" in widths:
        widths["type"] = min(widths["type"], _WIDEST_TYPE)  # a custom code can be any length
    while _excess(widths) > 0:
        spare = {heading: widths[heading] - least[heading] for heading in least}
        if max(spare.values(), default=0) <= 0:
            # Numbers would mislead if they were cut, so names pay treble.
            spare = {h: w * (3 if h in least else 1) for h, w in widths.items() if h != "findings"}
        widths[max(spare, key=spare.__getitem__)] -= 1
    return widths
