"""Keeps the parts of a large file that its tables lie in, and leaves the weights on disk."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from qlint.reader.data import Extent

if TYPE_CHECKING:
    from qlint.support.ragged import Indices

REACH = 256  # the bytes that can be read from any place: each page is kept with this many more

_PAGE_BITS = 12
_PAGE_BYTES = 1 << _PAGE_BITS
_KEPT_BYTES = _PAGE_BYTES + REACH


class Pages:
    def __init__(self, file: Extent) -> None:
        self._file = file
        self.kept = bytearray(8)  # so that no page starts at 0, which stands for an unread one
        self._starts = np.zeros((len(file) >> _PAGE_BITS) + 1, np.int64)

    def places(self, positions: Indices) -> Indices:
        """Where in `kept` these positions of the file are, once their pages have been read."""
        numbers = positions >> _PAGE_BITS
        starts = self._starts.take(numbers)
        if not starts.all():
            unread = numbers[starts == 0]
            self._read(sorted(set(unread[np.diff(unread, prepend=-1) != 0].tolist())))
            starts = self._starts.take(numbers)
        starts += positions & _PAGE_BYTES - 1
        return starts

    def place(self, position: int) -> int:
        number, offset = divmod(position, _PAGE_BYTES)
        if not self._starts[number]:
            self._read([number])
        return self._starts.item(number) + offset

    def _read(self, numbers: list[int]) -> None:
        # Only the file's last two pages can be short, so each gets a read of its own.
        whole = (len(self._file) - _KEPT_BYTES) >> _PAGE_BITS
        for batch in ([n for n in numbers if n <= whole], *([n] for n in numbers if n > whole)):
            spans = [(n * _PAGE_BYTES, n * _PAGE_BYTES + _KEPT_BYTES) for n in batch]
            pages = bytes(self._file.joined(spans)).ljust(_KEPT_BYTES * len(batch), b"\0")
            self._starts[batch] = len(self.kept) + _KEPT_BYTES * np.arange(len(batch))
            self.kept += pages
