"""Lays out a table for the terminal. A column is its heading and then its cells."""

from collections.abc import Iterator, Sequence
from unicodedata import east_asian_width

_SET_RIGHT = ("bytes", "bits", "dB", "live")  # and any column that holds only whole numbers


def _width(text: str) -> int:
    wide = 0 if text.isascii() else sum(east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide


def widest(column: Sequence[str]) -> int:
    return max(map(_width, set(column)))


def lay_out(
    columns: Sequence[Sequence[str]], widths: Sequence[int], gap: str = "  "
) -> Iterator[str]:
    """A cell that is wider than its column is cut, and marked with `~`."""
    padded = map(_padded, columns, widths)
    return (gap.join(cells).rstrip() for cells in zip(*padded, strict=True))


def _padded(column: Sequence[str], width: int) -> Iterator[str]:
    heading, cells = column[0], set(column[1:])
    right = heading in _SET_RIGHT or all(
        cell.replace(":", "").replace(",", "").isdigit() for cell in cells if cell
    )

    def pad(cell: str) -> str:
        if _width(cell) > width:  # a layer's name says most at its end
            cell = _cut(cell[::-1], width)[::-1] if heading == "layer" else _cut(cell, width)
        room = " " * (width - _width(cell))
        return room + cell if right else cell + room

    return map({cell: pad(cell) for cell in (heading, *cells)}.__getitem__, column)


def _cut(cell: str, width: int) -> str:
    kept = cell[: width - 1]
    while _width(kept) >= width:
        kept = kept[:-1]
    return f"{kept}~"
