"""Facts that take a look at stored values. Each is worked out once, when first asked for."""

from __future__ import annotations

from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qlint.analysis.moments import Moments, has_moments, measure_moments
from qlint.ir.dtypes import BITS, INTEGER_RANGE, NARROW
from qlint.ir.graph import Graph, Node
from qlint.ir.model import Tensor
from qlint.ir.operands import condition_of
from qlint.ir.ops import CONVOLUTIONS, Trait
from qlint.ir.quantization import real_range

if TYPE_CHECKING:
    from numpy.typing import NDArray

# An error in a layer's output, in `eight_bit_step`s. Its signal is some 10 to 30 of them.
HARMFUL_STEPS = 4.5

_SELECTS = "SELECT", "SELECT_V2"
_CLAMPS = {"RELU": (0, inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


def eight_bit_step(activation: Tensor) -> float:
    """A 256th of its range."""
    return activation.quantization.min_scale * 2.0 ** (BITS[activation.dtype] - 8)


def output_limits(node: Node) -> tuple[float, float]:
    """What a layer's output is clamped to, by its fused activation and by its range."""
    low, high = _CLAMPS.get(node.activation, (-inf, inf))
    if node.output.dtype not in NARROW or not node.output.quantization.count:
        return low, high
    least, most = real_range(node.output)
    return max(low, least), min(high, most)


_TOWARDS_SQUARES = {"ADD", "MEAN", "SUM", "RESHAPE", "QUANTIZE", "DEQUANTIZE"}
_MOST_TERMS = 8


def variance_terms(graph: Graph, root: Node) -> list[Tensor]:
    """The tensors from an RSQRT's input back to the squares that it is the mean of."""
    terms = [root.input]
    while len(terms) < _MOST_TERMS:
        node = graph.producers.get(terms[-1])
        if not node or node.opcode not in _TOWARDS_SQUARES:
            break
        terms.append(next((t for t in node.data if not t.constant), node.input))
    return terms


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
        self.graph = graph
        self._moments: dict[tuple[Any, ...], Moments | None] = {}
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

    def moments(self, weights: Tensor, axis: int) -> Moments | None:
        """None if the weights cannot be read. An unrolled loop's layers share one result."""
        if not has_moments(weights, axis):
            return None
        quantization = weights.quantization
        shifted = quantization.min_zero_point or quantization.max_zero_point
        zeros = quantization.zero_points.tobytes() if shifted else b""
        key = weights.storage, weights.offset, weights.dtype, weights.shape, axis, zeros
        if key not in self._moments:
            self._moments[key] = measure_moments(weights, axis)
        return self._moments[key]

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
        for node in self.graph.select("MUL", "ZEROS_LIKE", *_SELECTS, Trait.MOVES, Trait.CONVERTS):
            data = node.data[:1] if self._always_picks_first(node) else node.data
            known = (t in zeros or (t.constant and self.is_zero(t)) for t in data)
            if node.opcode == "ZEROS_LIKE" or (any if node.opcode == "MUL" else all)(known):
                zeros.update(node.op.outputs)
        return zeros

    def _always_picks_first(self, node: Node) -> bool:
        """As in the attention mask of a model that has nothing to hide."""
        if node.opcode not in _SELECTS:
            return False
        condition = condition_of(node)
        if (maker := self.graph.producers.get(condition)) and maker.opcode == "BROADCAST_TO":
            condition = maker.input
        extremes = self.extremes(condition, None)
        return bool(extremes and extremes[0][0])

    def is_side_branch(self, layer: Node) -> bool:
        """Whether it works on a pooled vector ahead of later feature maps, as a gate does."""
        return not _is_map(layer) and layer.position < self._last_map

    @cached_property
    def _last_map(self) -> tuple[int, int]:
        maps = filter(_is_map, self.graph.select(*CONVOLUTIONS))
        return max((node.position for node in maps), default=(0, 0))


def _is_map(node: Node) -> bool:
    return node.output.shape[-1:] != (node.output.elements,)
