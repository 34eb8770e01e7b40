"""The values of constants, read in place and a bounded piece at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from qlint.ir.dtypes import BITS, INTEGER_RANGE
from qlint.reader.files import RESIDENT_BYTES, release
from qlint.reader.model.flatbuffer import damaged

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from qlint.ir.model import Tensor

READABLE = frozenset({*INTEGER_RANGE, "bool", "float16", "float32", "float64"})

_CHUNK_ELEMENTS = 1 << 20
_FAULT_BYTES = 1 << 16  # what the kernel maps around the smallest read

# Tensors may share or overlap their data, so reading is rationed by the size of the file.
_ALLOWANCE_PER_BYTE = 32
_ALLOWANCE_BASE = 16 << 20


class ByteStorage:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._allowance = _ALLOWANCE_PER_BYTE * len(data) + _ALLOWANCE_BASE
        self._resident = 0

    def rows(self, tensor: Tensor, width: int) -> Iterator[NDArray[Any]]:
        step, total = max(_CHUNK_ELEMENTS // width, 1) * width, tensor.elements
        for start in range(0, total, step):
            yield self._read(tensor, start, min(start + step, total)).reshape(-1, width)

    def joined(self, tensors: Sequence[Tensor]) -> NDArray[Any]:
        joined, kind = bytearray(), np.dtype(tensors[0].dtype).newbyteorder("<")
        for tensor in tensors:
            joined += self._bytes(tensor.offset, tensor.offset + tensor.elements * kind.itemsize)
        return np.frombuffer(joined, kind)

    def _read(self, tensor: Tensor, start: int, stop: int) -> NDArray[Any]:
        bits = BITS[tensor.dtype]
        raw = self._bytes(tensor.offset + start * bits // 8, tensor.offset - (-stop * bits // 8))
        if bits >= 8:
            return np.frombuffer(raw, np.dtype(tensor.dtype).newbyteorder("<"))
        # The lowest bits come first. Shifting up and then down extends the sign.
        packed, per_byte = np.frombuffer(raw, np.uint8), 8 // bits
        values = np.empty((len(packed), per_byte), np.uint8 if tensor.dtype[0] == "u" else np.int8)
        for place in range(per_byte):
            values[:, place] = (packed << (8 - bits - place * bits)).view(values.dtype) >> (
                8 - bits
            )
        return values.ravel()[start % per_byte :][: stop - start]

    def _bytes(self, start: int, stop: int) -> memoryview:
        self._allowance -= stop - start
        if self._allowance < 0:
            raise damaged("its tensors describe far more data than the file holds")
        self._resident += stop - start + _FAULT_BYTES
        if self._resident > RESIDENT_BYTES:
            self._resident = 0
            release(self.data)
        return self.data[start:stop]
