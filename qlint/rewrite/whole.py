"""Writes a model again with nothing lost, or refuses to."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from functools import cache
from math import gcd
from types import SimpleNamespace
from typing import Any

import numpy as np

from qlint.rewrite.document import ALIGNMENT, Document, generated, is_circle, pack
from qlint.support.errors import ModelError

_WIDEST_ALIGNMENT = 1 << 14
_FLATBUFFER_BYTES = (1 << 31) - (1 << 26)  # with room for the tables
_ARCHIVE_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError


class Original:
    """What a file has that its generated objects do not hold."""

    def __init__(self, data: bytes, document: Document) -> None:
        """`document` is fresh from `unpack`."""
        root = int.from_bytes(data[:4], "little")
        if newer := next(_newer_tables(data, document, root, is_circle(document)), None):
            raise ModelError(
                f"its {newer} has fields newer than qlint's schema, which would be lost"
            )
        self._data = data
        start = np.frombuffer(data, np.uint8).ctypes.data
        places = (b.data.ctypes.data - start for b in document.buffers if np.size(b.data) > 1)
        self._alignment = max(gcd(_WIDEST_ALIGNMENT, *places), ALIGNMENT)

    def rewritten(self, document: Document) -> bytes:
        inside = sum(np.size(buffer.data) for buffer in document.buffers if not buffer.offset)
        if inside > _FLATBUFFER_BYTES:
            raise ModelError("its weights do not fit into a flatbuffer, which ends at 2 GiB")
        file = io.BytesIO(pack(document, alignment=self._alignment))
        # TFLite's metadata keeps labels and vocabularies in a zip archive behind the model.
        if zipfile.is_zipfile(source := io.BytesIO(self._data)):
            try:
                with zipfile.ZipFile(source) as old, zipfile.ZipFile(file, "a") as new:
                    new.comment = old.comment
                    for member in old.infolist():
                        new.writestr(member, old.read(member))
            except _ARCHIVE_ERRORS as error:
                raise ModelError(f"the archive behind it cannot be copied: {error}") from None
        return file.getvalue()


def _newer_tables(data: bytes, table: Any, position: int, circle: bool) -> Iterator[str]:
    """Walk the file beside its objects, for stored fields that the objects have no place for."""
    name = type(table).__name__.removesuffix("T")
    view = generated(name, circle)()
    view.Init(data, position)
    vtable = position - int.from_bytes(data[position : position + 4], "little", signed=True)
    size = int.from_bytes(data[vtable : vtable + 2], "little")
    if any(data[vtable + 4 + 2 * _slots(name, circle) : vtable + size]):
        yield name
    for field, value in vars(table).items():
        accessor = getattr(view, field[0].upper() + field[1:])
        if value is None and vars(table).get(f"{field}Type") and accessor():
            yield name  # a member of a union that the schema does not list
        elif hasattr(value, "Pack"):
            yield from _newer_tables(data, value, _position(accessor()), circle)
        elif isinstance(value, list) and value and hasattr(value[0], "Pack"):
            for place, item in enumerate(value):
                yield from _newer_tables(data, item, _position(accessor(place)), circle)


def _position(view: Any) -> int:
    return int(getattr(view, "_tab", view).Pos)


@cache
def _slots(name: str, circle: bool) -> int:
    """The bindings tell it only to a builder."""
    counts: list[int] = []
    generated(f"{name}Start", circle)(SimpleNamespace(StartObject=counts.append))
    return counts[0]
