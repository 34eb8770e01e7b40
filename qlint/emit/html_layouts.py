"""When a table of the HTML report is too wide for its place, each row becomes a few labelled lines.

That is left to CSS, so that it holds on paper and without scripts. The page's policy allows no
style attributes, so each table gets a class that tells its width and its labels.
"""

from collections.abc import Iterable, Iterator
from heapq import nlargest
from typing import NamedTuple

from qlint.emit.tables import Table

_UNLABELLED = ("type", "layer", "model", "flag", "result", "rule")

# Widths are in em, and suit DejaVu Sans, the widest of the usual system fonts.
_GAP = 1
_LONGEST_LINE = 15  # a column with wider cells wraps
_WRAPPED = 12
_CELLS_MEASURED = 20  # of a column: those with the most characters


class Column(NamedTuple):
    heading: str
    width: float
    wraps: bool


class Layouts:
    def __init__(self) -> None:
        self._classes: dict[tuple[Column, ...], str] = {}

    def class_of(self, table: Table) -> str:
        columns = zip(table.headings, *table.rows, strict=True)
        layout = tuple(_column(heading, dict.fromkeys(cells)) for heading, *cells in columns)
        return self._classes.setdefault(layout, f"t{len(self._classes)}")

    def css(self) -> str:
        return "".join(f"{rule}\n" for it, n in self._classes.items() for rule in _rules(n, it))


def _column(heading: str, cells: Iterable[str]) -> Column:
    width = max(map(_width, [*heading.split(), *nlargest(_CELLS_MEASURED, cells, key=len)]))
    wraps = width > _LONGEST_LINE
    return Column(heading, _WRAPPED if wraps else width, wraps)


def _width(text: str) -> float:
    return sum(map(_letter_width, text))


def _letter_width(letter: str) -> float:
    if letter in " .,:-/ijlftrI":
        return 0.36
    return 1 if letter in "mwMW" or not letter.isascii() else 0.7 if letter.isupper() else 0.63


def _rules(name: str, columns: tuple[Column, ...]) -> Iterator[str]:
    yield f".{name} {{ --needs: {sum(column.width + _GAP for column in columns):.0f}; }}"
    for number, column in enumerate(columns, 1):
        cell = f".{name} td:nth-child({number})"
        if column.heading not in _UNLABELLED:
            label = "".join(c if c.isalnum() else f"\\{ord(c):06x}" for c in column.heading)
            yield f'{cell}::before {{ content: "{label}"; }}'
        if column.wraps:
            yield f"{cell} {{ white-space: normal; min-width: {_WRAPPED}em; }}"
