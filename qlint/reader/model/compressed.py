"""Constants that TFLite Micro's `compress()` has put behind a TFLM_DECODE operator.

Each of its outputs has two inputs: packed indices, and a header followed by tables of values.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import starmap
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qlint.ir.dtypes import BITS
from qlint.ir.model import ABSENT, NO_QUANTIZATION, Decoding, Operator, Tensor
from qlint.reader.model.storage import READABLE, ByteStorage

if TYPE_CHECKING:
    from numpy.typing import NDArray

_HEADER = struct.Struct("2B2x3B9x")
_ONE_TABLE = 15  # in the place of an axis


class _Header(NamedTuple):
    method: int
    version: int
    table_version: int
    axis_and_bits: int
    length: int

    @property
    def bits(self) -> int:
        return self.axis_and_bits & 7

    @property
    def axis(self) -> int | None:
        axis = self.axis_and_bits >> 4
        return None if axis == _ONE_TABLE else axis


class _Layout(NamedTuple):
    bits: int  # of an index
    length: int  # of a table
    tables: int
    run: int  # how many values in a row use the same table


class _TableStorage(ByteStorage):
    """The values of one compressed constant, looked up a piece at a time."""

    def __init__(self, file: ByteStorage, indices: int, tables: int, layout: _Layout) -> None:
        super().__init__(file.data, file.budget)
        self._indices_start, self._tables_start, self._layout = indices, tables, layout

    def joined(self, tensors: Sequence[Tensor]) -> NDArray[Any]:
        return np.concatenate([self._read(tensor, 0, tensor.elements) for tensor in tensors])

    def _read(self, tensor: Tensor, start: int, stop: int) -> NDArray[Any]:
        bits, length, tables, run = self._layout
        first = self._indices_start
        packed = self.span(first + start * bits // 8, first - (-stop * bits // 8))
        digits = np.unpackbits(np.frombuffer(packed, np.uint8))[start * bits % 8 :]
        digits = digits[: (stop - start) * bits].reshape(-1, bits)
        indices = (np.packbits(digits, 1).ravel() >> 8 - bits).astype(np.intp)
        indices += np.arange(start, stop) // run % tables * length
        kind, first = np.dtype(tensor.dtype).newbyteorder("<"), self._tables_start
        values = np.frombuffer(self.span(first, first + tables * length * kind.itemsize), kind)
        return values.take(indices, mode="clip")  # only damage leads past the last table


def attach_decoded(decoders: Iterable[Operator], file: ByteStorage) -> None:
    """Make constants of the outputs, as they were before they were compressed."""
    # A constant is decoded anew for each layer that reads it, and is known again by its storage.
    storage_of = cache(partial(_TableStorage, file))
    for op in decoders:
        triples = zip(op.outputs, op.inputs[::2], op.inputs[1::2], strict=False)
        for tensor, indices, tables in triples:
            if tensor is ABSENT or not (_in_file(indices) and _in_file(tables)):
                continue
            # Its parameters are left from the constant, and never read.
            indices.quantization, indices.outline = NO_QUANTIZATION, None
            stored = file.span(tables.offset, tables.offset + min(tables.size, _HEADER.size))
            header = _Header(*_HEADER.unpack(bytes(stored).ljust(_HEADER.size, b"\0")))
            tensor.decoding = Decoding(header.method, header.version, header.table_version)
            tensor.constant, tensor.offset, tensor.outline = True, 0, None
            width = BITS.get(tensor.dtype, 0)
            tensor.size = -(-max(tensor.elements, 0) * width // 8)
            if not _has_tables(tensor, header):
                continue
            if (held := indices.size * 8 // header.bits) < tensor.elements:
                tensor.size = held * width // 8
            else:
                starts = indices.offset, tables.offset + _HEADER.size
                _attach(tensor, header, tables.size - _HEADER.size, partial(storage_of, *starts))


def _in_file(tensor: Tensor) -> bool:
    return not (tensor.computed or tensor.external)


def _has_tables(tensor: Tensor, header: _Header) -> bool:
    plain = tensor.dtype in READABLE and BITS[tensor.dtype] >= 8
    known = (header.method, header.version, header.table_version) == (0, 1, 1)
    return plain and known and min(header.bits, header.length, *tensor.shape) > 0


def _attach(
    tensor: Tensor, header: _Header, size: int, storage_of: Callable[[_Layout], _TableStorage]
) -> None:
    """`size` is that of all the tables."""
    count, rest = divmod(size * 8, header.length * BITS[tensor.dtype])
    quantization = tensor.quantization
    by_scales = _layout(tensor, header, quantization.axis if quantization.count > 1 else None)
    # Earlier compressors wrote no axis, and always had a table for each scale.
    for layout in _layout(tensor, header, header.axis), by_scales:
        if layout and layout.tables == count and not rest:
            tensor.storage = storage = storage_of(layout)
            break
    else:
        return
    if by_scales and by_scales != layout and tensor.decoding:
        pairs = zip(storage.rows(tensor, 1), storage_of(by_scales).rows(tensor, 1), strict=True)
        if by_scales.tables > count or not all(starmap(np.array_equal, pairs)):
            tensor.decoding = tensor.decoding._replace(stray_tables=count)


def _layout(tensor: Tensor, header: _Header, axis: int | None) -> _Layout | None:
    shape = tensor.shape
    if axis is None:
        return _Layout(header.bits, header.length, 1, 1)
    if shape and axis in (0, len(shape) - 1):
        return _Layout(header.bits, header.length, shape[axis], prod(shape[axis + 1 :]))
    return None
