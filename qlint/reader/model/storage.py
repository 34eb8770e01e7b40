"""The values of constants, read a bounded piece at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from qlint.ir.dtypes import BITS, INTEGER_RANGE
from qlint.reader.data import Data, in_memory, joined
from qlint.reader.limits import Budget

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from qlint.ir.model import Tensor

READABLE = frozenset({*INTEGER_RANGE, "bool", "float16", "float32", "float64"})

_CHUNK_ELEMENTS = 1 << 20


class ByteStorage:
    def __init__(self, data: Data, budget: Budget) -> None:
        self.data = data
        self.budget = budget

    def rows(self, tensor: Tensor, width: int) -> Iterator[NDArray[Any]]:
        step, total = max(_CHUNK_ELEMENTS // width, 1) * width, tensor.elements
        for start in range(0, total, step):
            yield self._read(tensor, start, min(start + step, total)).reshape(-1, width)

    def joined(self, tensors: Sequence[Tensor]) -> NDArray[Any]:
        kind = np.dtype(tensors[0].dtype).newbyteorder("<")
        sizes = [prod(tensor.shape) * kind.itemsize for tensor in tensors]
        self.budget.spend(sum(sizes), "tensors")
        spans = ((t.offset, t.offset + size) for t, size in zip(tensors, sizes, strict=True))
        return np.frombuffer(joined(self.data, spans), kind)

    def _read(self, tensor: Tensor, start: int, stop: int) -> NDArray[Any]:
        bits = BITS[tensor.dtype]
        raw = self.span(tensor.offset + start * bits // 8, tensor.offset - (-stop * bits // 8))
        if bits >= 8:
            return np.frombuffer(raw, np.dtype(tensor.dtype).newbyteorder("<"))
        # The lowest bits come first. Shifting up and then down extends the sign.
        packed, per_byte = np.frombuffer(raw, np.uint8), 8 // bits
        values = np.empty((len(packed), per_byte), np.uint8 if tensor.dtype[0] == "u" else np.int8)
        for place in range(per_byte):
            at_top = packed << (8 - bits - place * bits)
            values[:, place] = at_top.view(values.dtype) >> (8 - bits)
        return values.ravel()[start % per_byte :][: stop - start]

    def span(self, start: int, stop: int) -> memoryview:
        self.budget.spend(stop - start, "tensors")
        return in_memory(self.data[start:stop])
