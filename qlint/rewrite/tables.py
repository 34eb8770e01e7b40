"""Walks a file beside its generated objects, for what those do not hold."""

from collections.abc import Iterator
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from flatbuffers.table import Table

from qlint.rewrite.document import Document, generated, is_circle


class Stored(NamedTuple):
    """A table as the file has it."""

    name: str
    newer: bool  # it has fields that the schema does not
    end: int  # of its last byte, or that of its strings, vectors or data


def stored_tables(data: bytes, document: Document) -> Iterator[Stored]:
    """`document` is fresh from `unpack`, so its arrays are views of `data`."""
    return _walk(data, document, int.from_bytes(data[:4], "little"), is_circle(document))


def place(array: Any, data: bytes) -> int:
    """Where a view starts."""
    return int(array.ctypes.data - np.frombuffer(data, np.uint8).ctypes.data)


class _Reader(Table):  # type: ignore[misc]
    """The bindings copy a string, so only their reader knows where it lay."""

    end = 0

    def String(self, off: int) -> Any:
        text = super().String(off)
        self.end = max(self.end, self.Indirect(off) + 4 + len(text) + 1)
        return text


def _walk(data: bytes, table: Any, position: int, circle: bool) -> Iterator[Stored]:
    name = type(table).__name__.removesuffix("T")
    view = generated(name, circle)()
    view._tab = reader = _Reader(data, position)
    vtable = position - int.from_bytes(data[position : position + 4], "little", signed=True)
    size, own_size = (int.from_bytes(data[at : at + 2], "little") for at in (vtable, vtable + 2))
    newer = any(data[vtable + 4 + 2 * _slots(name, circle) : vtable + size])
    end = max(vtable + size, position + own_size)
    for field, value in vars(table).items():
        accessor = getattr(view, field[0].upper() + field[1:])
        if value is None and vars(table).get(f"{field}Type") and accessor():
            newer = True  # a member of a union that the schema does not list
        elif isinstance(value, bytes):
            accessor()
        elif isinstance(value, np.ndarray) and value.size:
            end = max(end, place(value, data) + value.nbytes)
        elif hasattr(value, "Pack"):
            yield from _walk(data, value, _position(accessor()), circle)
        elif isinstance(value, list) and value and hasattr(value[0], "Pack"):
            for index in range(getattr(view, f"{field[0].upper()}{field[1:]}Length")()):
                yield from _walk(data, value[index], _position(accessor(index)), circle)
    yield Stored(name, newer, max(end, reader.end))


def _position(view: Any) -> int:
    return int(getattr(view, "_tab", view).Pos)


@cache
def _slots(name: str, circle: bool) -> int:
    """The bindings tell it only to a builder."""
    counts: list[int] = []
    generated(f"{name}Start", circle)(SimpleNamespace(StartObject=counts.append))
    return counts[0]
