"""Facts that take a look at stored values. Each is worked out once, when first asked for."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qlint.ir.dtypes import INTEGER_RANGE
from qlint.ir.graph import Graph
from qlint.ir.model import Tensor
from qlint.ir.ops import Trait

if TYPE_CHECKING:
    from numpy.typing import NDArray


def full_scale(weights: Tensor) -> int:
    """How many steps from zero the type can go: 127 for int8."""
    low, high = INTEGER_RANGE[weights.dtype]
    return (high - low) // 2


class _Layout(NamedTuple):
    """A tensor seen as a matrix in which each channel is a row, or else a column."""

    width: int
    by_row: bool


def _layout(tensor: Tensor, axis: int | None) -> _Layout | None:
    """Weights keep their channels first or last, so no other axis is measured."""
    if axis is not None and (not tensor.shape or axis not in (0, len(tensor.shape) - 1)):
        return None
    channels = 1 if axis is None else tensor.shape[axis]
    by_row = axis == 0 and channels > 1
    return _Layout(tensor.elements // channels if by_row else channels, by_row)


def channel_sums(weights: Tensor, axis: int) -> NDArray[np.int64] | None:
    """Each channel's sum of distances from its zero point, in steps, if it can be read."""
    layout = _layout(weights, axis)
    if weights.storage is None or layout is None:
        return None
    quantization = weights.quantization
    channels = weights.shape[axis]
    zeros = np.resize(quantization.zero_points if quantization.zero_point_count else 0, channels)
    sums, done = np.zeros(channels, np.int64), 0
    for rows in weights.storage.rows(weights, layout.width):
        if layout.by_row:
            part = slice(done, done := done + len(rows))
            sums[part] = np.abs(rows - zeros[part, None]).sum(1)
        else:
            sums += np.abs(rows - zeros).sum(0)
    return sums


class Measures:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._extremes: dict[tuple[Any, ...], tuple[NDArray[Any], NDArray[Any]]] = {}

    def extremes(self, tensor: Tensor, axis: int | None) -> tuple[NDArray[Any], ...] | None:
        """The least and greatest stored value of each channel, or with no axis of the whole."""
        layout = _layout(tensor, axis)
        if tensor.storage is None or layout is None:
            return None
        # Signatures share their weights' bytes, so the key is the data and not the tensor.
        key = tensor.storage, tensor.offset, tensor.dtype, tensor.elements, layout
        if key not in self._extremes:
            chunks = tensor.storage.rows(tensor, layout.width)
            if tensor.dtype == "float16":  # NumPy compares these one by one, ten times slower
                chunks = (rows.astype(np.float32) for rows in chunks)
            along = int(layout.by_row)
            lows, highs = zip(*[(rows.min(along), rows.max(along)) for rows in chunks], strict=True)
            if layout.by_row:
                self._extremes[key] = np.concatenate(lows), np.concatenate(highs)
            else:
                self._extremes[key] = np.minimum.reduce(lows), np.maximum.reduce(highs)
        return self._extremes[key]

    def is_zero(self, tensor: Tensor) -> bool:
        """Whether a tensor is zero whatever the input, as an LSTM's first state is."""
        if not tensor.constant:
            return tensor in self._zero_activations
        if not (extremes := self.extremes(tensor, None)):
            return False
        quantization = tensor.quantization
        return bool(extremes[0][0] == extremes[1][0] == quantization.zero_point)

    @cached_property
    def _zero_activations(self) -> set[Tensor]:
        zeros: set[Tensor] = set()
        for node in self._graph.select("MUL", "ZEROS_LIKE", Trait.MOVES, Trait.CONVERTS):
            known = (t in zeros or (t.constant and self.is_zero(t)) for t in node.data)
            if node.opcode == "ZEROS_LIKE" or (any if node.opcode == "MUL" else all)(known):
                zeros.update(node.op.outputs)
        return zeros
