"""The real values of quantized constants, and a guess at what they were before rounding."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlint.analysis.biases import clamped_biases
from qlint.ir.dtypes import FLOATS, INTEGER_RANGE, NARROW
from qlint.ir.graph import Graph, Node
from qlint.ir.model import ABSENT, Blocks, Tensor
from qlint.support.errors import ModelError

Values = NDArray[np.float32]


def real_constants(graph: Graph, node: Node) -> dict[int, Tensor]:
    """By input position, the stored real numbers that an operator does not read as plain floats."""
    found = {}
    for position, (role, operand) in enumerate(zip(node.roles, node.op.inputs, strict=False)):
        stored = graph.stored(operand)
        if role == "index" or not stored.constant or (stored.encoded and stored is not operand):
            continue
        integer_bias = role == "bias" and stored.dtype in INTEGER_RANGE
        scaled = stored.quantized and (stored.dtype in NARROW or role in ("bias", "other"))
        if integer_bias or (scaled and stored.dtype not in FLOATS) or stored is not operand:
            found[position] = stored
    return found


def dequantized(graph: Graph, node: Node, tensor: Tensor) -> Values:
    stored = _values(tensor)
    scales, zero_points = _parameters(graph, node, tensor)
    return np.asarray((stored - zero_points) * scales, np.float32)


def unrounded(graph: Graph, node: Node, tensor: Tensor) -> Values | None:
    """Values that would have been stored the same, or None if the tensor has lost nothing."""
    if tensor is node.bias:
        return _unclamped(graph, node, tensor)
    is_table = node.opcode == "GATHER"
    is_weights = tensor in map(graph.stored, node.operands("weights", "kernel"))
    if tensor.dtype not in NARROW or not (is_table or is_weights):
        return None
    stored = _values(tensor)  # first, since only then is the shape known to be true
    scales, zero_points = _parameters(graph, node, tensor)
    # Seeded by the data, since signatures share their weights.
    noise = np.random.default_rng(tensor.offset).random(tensor.shape, np.float32) - np.float32(0.5)
    return np.asarray((stored + noise - zero_points) * scales, np.float32)


def _unclamped(graph: Graph, node: Node, bias: Tensor) -> Values | None:
    """A bias that hit the int32 limit has lost even its sign. The layer's others stand in."""
    clamped = clamped_channels(node)
    if not 0 < len(clamped) < bias.elements:
        return None
    real = dequantized(graph, node, bias).ravel()
    real[clamped] = np.random.default_rng(0).choice(np.delete(real, clamped), len(clamped))
    return real.reshape(bias.shape)


def clamped_channels(node: Node) -> NDArray[np.int64]:
    return next((channels for _, channels in clamped_biases([node])), np.empty(0, np.int64))


def _values(tensor: Tensor) -> Values:
    values = tensor.values() if tensor.elements else np.empty(0)
    if values is None or tensor.quantization.opaque:
        raise ModelError(
            f"no float twin can be made, since the values of '{tensor.name[-100:]}' are sparse, "
            "packed or incomplete"
        )
    return values.astype(np.float32).reshape(tensor.shape)


def _parameters(graph: Graph, node: Node, tensor: Tensor) -> tuple[Any, Any]:
    """Scales and zero points that broadcast against the tensor."""
    quantization = tensor.quantization
    if quantization.blocks:
        return _block_parameters(graph, tensor, quantization.blocks)
    if tensor.dtype in FLOATS:
        return np.float32(1), np.float32(0)
    scales, zero_points, axis = quantization.scales, quantization.zero_points, quantization.axis
    if tensor is node.bias:
        axis = len(tensor.shape) - 1
        if not quantization.max_scale > 0 and node.weights is not ABSENT:  # kernels assume this
            scales = np.float32(node.input.quantization.scale) * node.weights.quantization.scales
    if len(scales) != 1 and tensor.shape[axis : axis + 1] != (len(scales),):
        raise ModelError(f"no float twin can be made, since '{tensor.name[-100:]}' lacks scales")
    along = [len(scales) if n == axis else 1 for n in range(len(tensor.shape))]
    zero_points = np.resize(zero_points if len(zero_points) else 0, len(scales))
    return scales.reshape(along), zero_points.astype(np.float32).reshape(along)


def unsound_blocks(tensor: Tensor) -> ModelError:
    return ModelError(f"no float twin can be made of the blocks of '{tensor.name[-100:]}'")


def _block_parameters(graph: Graph, tensor: Tensor, blocks: Blocks) -> tuple[Any, Any]:
    """LiteRT's blocks run along the last axis."""
    tensors = graph.model.subgraphs[tensor.subgraph].tensors

    def spread(index: int) -> Values:
        values = _values(tensors[index]) if index in range(len(tensors)) else np.empty(0, "f4")
        if not values.size or tensor.elements % values.size:
            raise unsound_blocks(tensor)
        return np.repeat(values, tensor.elements // values.size).reshape(tensor.shape)

    return spread(blocks.scales), spread(blocks.zero_points) if blocks.zero_points >= 0 else 0
