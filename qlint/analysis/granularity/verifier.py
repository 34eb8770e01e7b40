"""Sends each operator to the shared rule set, and to the layer-wise, channel-wise or block set."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

from qlint.analysis.granularity.readings import OneReading, grain_of
from qlint.ir.graph import Graph, Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import Trait
from qlint.ir.quantization import is_quantized
from qlint.support import wording


class Miss(NamedTuple):
    kind: str  # activation, computed, wrong-axis, or the mode that was missed
    node: Node
    tensor: Tensor
    expected: str

    @property
    def found(self) -> str:
        q = self.tensor.quantization
        if self.kind == "computed":
            return "computed at run time"
        if q.blocks:
            return f"blocks of {q.blocks.size}"
        if not q.count:
            return f"{self.tensor.dtype} with no scale"
        scales = wording.count(q.count, "scale")
        if q.zero_point_count != q.count:
            return f"{scales} and {wording.count(q.zero_point_count, 'zero point')}"
        if q.count == 1 and self.kind == "activation":
            return "a tensor that nothing gives values to"
        return f"{scales} along axis {q.axis}" if q.count > 1 or q.axis else scales


def _layer_wise(reading: OneReading, node: Node, tensor: Tensor, axis: int) -> Miss | None:
    return None if reading.is_per_tensor(tensor) else Miss("layer", node, tensor, "1 scale")


def _channel_wise(reading: OneReading, node: Node, tensor: Tensor, axis: int) -> Miss | None:
    if reading.is_per_channel(tensor, axis):
        return None
    channels = tensor.shape[axis] if 0 <= axis < len(tensor.shape) else 1
    return Miss("channel", node, tensor, f"{wording.count(channels, 'scale')} along axis {axis}")


def _block_wise(reading: OneReading, node: Node, tensor: Tensor, axis: int) -> Miss | None:
    if Trait.LAYER not in node.row.traits or tensor is node.bias:
        return None
    blockwise = is_quantized(tensor) and grain_of(tensor, axis) == "block"
    return None if blockwise else Miss("block", node, tensor, "a scale per block")


_MODES: dict[str, Callable[[OneReading, Node, Tensor, int], Miss | None]] = {
    "layer": _layer_wise,
    "channel": _channel_wise,
    "block": _block_wise,
}


def misses(reading: OneReading, node: Node, mode: str) -> Iterator[Miss]:
    for tensor in reading.activations(node):
        if not reading.is_per_tensor(tensor):
            yield Miss("activation", node, tensor, "1 scale")
    if miss := _wrong_axis(reading, node) or (mode in _MODES and _missed(reading, node, mode)):
        yield miss


def _wrong_axis(reading: OneReading, node: Node) -> Miss | None:
    """Kernels take the scales to be the output channels', so this is wrong in every mode."""
    weights = node.weights
    quantization = weights.quantization
    if quantization.count < 2 or quantization.axis == node.channel_axis(weights):
        return None
    if weights not in reading.weights(node):
        return None
    miss = _channel_wise(reading, node, weights, node.channel_axis(weights))
    return miss and miss._replace(kind="wrong-axis")


def _missed(reading: OneReading, node: Node, mode: str) -> Miss | None:
    """The first miss only: a bias follows its weights."""
    check, all_weights = _MODES[mode], reading.weights(node)
    for weights in all_weights:
        if not reading.is_stored(weights):
            return Miss("computed", node, weights, "a constant")
        if miss := check(reading, node, weights, node.channel_axis(weights)):
            return miss
    bias = reading.bias(node) if all_weights else ABSENT
    return None if bias is ABSENT else check(reading, node, bias, len(bias.shape) - 1)


def model_granularity(graph: Graph) -> str:
    """One word for the weights of all convolutions and dense layers."""
    grains = {
        grain_of(weights, node.row.axis)
        for node, _ in chain(*graph.alike.values())
        if Trait.LAYER in node.row.traits and is_quantized(weights := graph.stored(node.weights))
    }
    grains = grains - {"either"} or {"layer" if grains else "none"}
    return grains.pop() if len(grains) == 1 else "mixed"
