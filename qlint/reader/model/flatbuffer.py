"""Checked access to a flatbuffer, one field of many tables at a time."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from qlint.reader import limits
from qlint.reader.data import Data, Extent, in_memory
from qlint.reader.model.pages import REACH, Pages
from qlint.support.errors import ModelError
from qlint.support.ragged import Ragged, bounds_of, runs

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from qlint.support.ragged import Indices

# A file is quicker to read at once if it is small, or if its tables lie all over it.
WHOLE_BELOW_BYTES = 16 << 20
WHOLE_BELOW_BYTES_PER_TABLE = 1 << 10

_VALUES_AT_ONCE = 1 << 14

# In the units of `limits.Budget`. A table of its own takes 8 bytes at least.
_BYTE_COST, _TABLE_COST = 8, 128


def damaged(detail: str) -> ModelError:
    return ModelError(f"the model is damaged: {detail}; copy or convert it again")


def truncated(size: int) -> ModelError:
    return ModelError(
        f"the model is truncated or damaged: it refers to data beyond its {size:,} bytes; "
        "copy or download it again"
    )


class Flatbuffer:
    def __init__(self, data: Data) -> None:
        self.budget = limits.Budget(len(data))
        self._use(in_memory(data) if len(data) < WHOLE_BELOW_BYTES else data)

    def _use(self, data: Data) -> None:
        self.data = data
        self._pages: Pages | None = None
        if isinstance(data, Extent):
            self._pages = Pages(data)
            self._kept: memoryview | bytearray = self._pages.kept
        else:
            self._kept = data

    def expect_tables(self, count: int) -> None:
        self.budget.spend(count * _TABLE_COST, "tables")
        if len(self.data) < count * WHOLE_BELOW_BYTES_PER_TABLE:
            self._use(in_memory(self.data))

    def root(self) -> Tables:
        return Tables(self, self.follow(np.zeros(1, np.int64)))

    def require(self, ends: Indices) -> None:
        if len(ends) and ends.max() > len(self.data):
            raise truncated(len(self.data))

    def read(self, positions: Indices, dtype: str) -> NDArray[Any]:
        if not len(positions):  # most models leave out most fields
            return np.empty(0, dtype)
        self.require(positions + int(dtype[1]))
        return self.gather(positions, dtype)

    def gather(self, positions: Indices, dtype: str) -> NDArray[Any]:
        """Read one little-endian value at each byte position, which the caller has checked."""
        kept, places, kind = self._kept, self._places(positions), np.dtype(f"<{dtype}")
        size = kind.itemsize
        if np.bitwise_or.reduce(places) % size:  # some writers do not align what they should
            return np.ndarray(len(kept) - size + 1, kind, kept, strides=(1,))[places]
        # As plain bytes, or NumPy would copy a whole file that lies unaligned in its container.
        items = np.frombuffer(kept, f"V{size}", len(kept) // size)
        return items.take(places >> size.bit_length() - 1).view(kind)

    def gather_runs(self, starts: Indices, lengths: Indices, dtype: str) -> NDArray[Any]:
        """Read runs of values end to end, a few at a time: their positions outweigh them."""
        bounds = bounds_of(lengths)
        values = np.empty(bounds[-1], dtype)
        cuts = np.searchsorted(bounds, range(0, bounds[-1], _VALUES_AT_ONCE)).tolist()
        for first, last in pairwise([*cuts, len(lengths)]):
            positions = runs(starts[first:last], lengths[first:last], values.itemsize)
            values[bounds[first] : bounds[last]] = self.gather(positions, dtype)
        return values

    def bytes_at(self, start: int, length: int) -> bytes:
        if not 0 <= start <= len(self.data) - length:
            raise truncated(len(self.data))
        if length > REACH:
            return bytes(self.data[start : start + length])
        place = self._pages.place(start) if self._pages else start
        return bytes(self._kept[place : place + length])

    def texts(self, starts: Indices, lengths: Indices) -> list[str]:
        kept = self._kept
        columns = starts.tolist(), self._places(starts).tolist(), lengths.tolist()
        return [
            str(kept[at : at + n] if n <= REACH else self.bytes_at(start, n), "utf-8", "replace")
            for start, at, n in zip(*columns, strict=True)
        ]

    def _places(self, positions: Indices) -> Indices:
        return self._pages.places(positions) if self._pages else positions

    def follow(self, positions: Indices) -> Indices:
        targets: Indices = positions + self.read(positions, "u4")
        return targets


class Tables:
    """Tables of one type. Position 0 is an absent table, whose fields all have defaults."""

    def __init__(self, buffer: Flatbuffer, positions: Indices) -> None:
        self.buffer = buffer
        self.positions = positions
        self.present = positions > 0
        self._vtables = np.where(self.present, positions - buffer.read(positions, "i4"), 0)
        if (self._vtables < 0).any():
            raise damaged("a table's layout lies before the start of the file")
        self._vtable_sizes = buffer.read(self._vtables, "u2") * self.present
        buffer.require(self._vtables + self._vtable_sizes)
        buffer.require(positions + buffer.read(self._vtables + 2, "u2") * self.present)

    def __len__(self) -> int:
        return len(self.positions)

    def only(self, wanted: NDArray[np.bool_]) -> Tables:
        return Tables(self.buffer, self.positions[wanted])

    def _field(self, slot: int) -> tuple[NDArray[np.bool_], Indices]:
        """Which tables store the field, and where those do."""
        entry = 4 + 2 * slot
        listed = self._vtable_sizes >= entry + 2
        offsets = self.buffer.gather((self._vtables + entry) * listed, "u2") * listed
        stored = offsets > 0
        return stored, (self.positions + offsets)[stored]

    def has(self, slot: int) -> NDArray[np.bool_]:
        return self._field(slot)[0]

    def has_from(self, slot: int) -> NDArray[np.bool_]:
        """Which tables store this field or a later one."""
        later = np.maximum(self._vtable_sizes.astype(np.int64) // 2 - 2 - slot, 0)
        self.buffer.budget.spend(int(later.sum()) * _BYTE_COST, "tables")
        entries = self.buffer.gather(runs(self._vtables + 4 + 2 * slot, later, 2), "u2")
        return Ragged(entries > 0, later).reduce(np.logical_or)

    def scalar(self, slot: int, dtype: str, default: int = 0) -> Indices:
        stored, positions = self._field(slot)
        column = np.full(len(self), default, np.int64)
        if len(positions):
            column[stored] = self.buffer.read(positions, dtype)
        return column

    def table(self, slot: int) -> Tables:
        stored, positions = self._field(slot)
        targets = np.zeros(len(self), np.int64)
        targets[stored] = self.buffer.follow(positions)
        return Tables(self.buffer, targets)

    def spans(self, slot: int, item_size: int) -> tuple[Indices, Indices]:
        """Where each vector starts and how many items it has, without reading them."""
        stored, positions = self._field(slot)
        starts, lengths = np.zeros((2, len(self)), np.int64)
        if len(positions):
            headers = self.buffer.follow(positions)
            starts[stored] = headers + 4
            lengths[stored] = self.buffer.read(headers, "u4")
            self.buffer.require(starts + lengths * item_size)
        return starts, lengths

    def vectors(self, slot: int, dtype: str, limit: tuple[int, str] | None = None) -> Ragged:
        """Read a vector of scalars from each table. `limit` caps the length of each."""
        item_size = int(dtype[1])
        starts, lengths = self.spans(slot, item_size)
        if not lengths.any():
            return Ragged(np.empty(0, dtype), lengths)
        if limit:
            limits.require(int(lengths.max(initial=0)), *limit)
        self.buffer.budget.spend(int(lengths.sum()) * item_size * _BYTE_COST, "tables")
        return Ragged(self.buffer.gather_runs(starts, lengths, dtype), lengths)

    def children(self, slot: int, limit: int, what: str) -> tuple[Tables, Ragged]:
        """Join every table's vector of tables. The second result says whose each one is."""
        starts, lengths = self.spans(slot, 4)
        total = int(lengths.sum())
        limits.require(total, limit, what)
        self.buffer.expect_tables(total)
        positions = self.buffer.follow(runs(starts, lengths, 4))
        return Tables(self.buffer, positions), Ragged(positions, lengths)

    def strings(self, slot: int) -> list[str]:
        return self.buffer.texts(*self.string_spans(slot))

    def string_spans(self, slot: int) -> tuple[Indices, Indices]:
        starts, lengths = self.spans(slot, 1)
        limits.require(int(lengths.max(initial=0)), limits.NAME_BYTES, "bytes in a name")
        self.buffer.budget.spend(int(lengths.sum()) * _BYTE_COST, "tables")
        return starts, lengths
