"""Quantizes a layer's weights and bias again. The activations keep their ranges."""

from typing import Any

import numpy as np

from qlint.ir.dtypes import INTEGER_RANGE
from qlint.ir.edits import Requantize, RescaleBias
from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.kernels.misread import INT4_BIAS_LIMIT
from qlint.measure.constants import Values, dequantized
from qlint.measure.reference import Reference
from qlint.repair.editor import Editor

# A bias keeps to half of int32, so that adding the products to it cannot overflow. So does an
# int64 one, since kernels keep only 48 bits of the sum and some tools take it for clamped.
_LARGEST_BIAS = 1 << 30


def rescale_bias(editor: Editor, edit: RescaleBias) -> str:
    node = edit.node
    bias, scales = dequantized(editor.graph, node, node.bias), node.weights.quantization.scales
    if (_least_scales(node, bias, len(scales)) > 2 * scales).any() and node.bias.dtype == "int32":
        weights = dequantized(editor.graph, node, node.weights)
        _write(editor, node, node.weights, weights, bias, per_channel=len(scales) > 1)
        return "raised the weight scales until the bias fits, and quantized both again"
    _write_bias(editor, node, bias, scales)
    return "quantized the bias again, with input scale x weight scale as its scale"


def requantize(editor: Editor, edit: Requantize, reference: Reference | None) -> str | None:
    """None if the reference has no weights like the layer's."""
    node, graph = edit.node, editor.graph
    tensor = graph.stored(node.weights)
    has_bias = node.bias.dtype in INTEGER_RANGE and node.bias.constant
    weights = reference.original(node, tensor) if reference else None
    bias = reference.original(node, node.bias) if reference and has_bias else None
    if weights is None and edit.from_reference:
        return None
    source = "" if weights is None else " from the reference"
    if weights is None:
        weights = dequantized(graph, node, tensor)
    if bias is None and has_bias:
        bias = dequantized(graph, node, node.bias)
    _write(editor, node, tensor, weights, bias, edit.per_channel)
    scales = "a scale per channel" if edit.per_channel else "one scale"
    return f"quantized the weights{' and bias' * has_bias} again{source}, with {scales}"


def _write(
    editor: Editor, node: Node, tensor: Tensor, real: Values, bias: Values | None, per_channel: bool
) -> None:
    axis = node.channel_axis(tensor) if per_channel else None
    others = tuple(n for n in range(real.ndim) if n != axis)
    least, most = (extreme(real, others, keepdims=True, initial=0) for extreme in (np.min, np.max))
    low, high = INTEGER_RANGE[tensor.dtype]
    # Kernels take a zero point only for unsigned weights.
    scales = np.maximum(-least, most) / high if low < 0 else (most - least) / high
    if bias is not None:
        scales = np.maximum(scales, _least_scales(node, bias, scales.size).reshape(scales.shape))
    scales = np.where(scales > 0, np.maximum(scales, 1e-30), scales.max() or 1).astype(np.float32)
    zero_points = np.rint(-least / scales) * (low == 0)
    table = editor.own_constant(node, tensor)
    editor.store(table, tensor.dtype, np.clip(np.rint(real / scales) + zero_points, low, high))
    editor.set_parameters(table, scales.ravel(), zero_points.ravel(), axis or 0)
    if bias is not None:
        _write_bias(editor, node, bias, scales.ravel())


def _least_scales(node: Node, bias: Values, count: int) -> Any:
    """The weight scales at which the bias just fits."""
    types = node.input.dtype, node.weights.dtype
    packed = node.opcode == "FULLY_CONNECTED" and types == ("int8", "int4")
    largest = INT4_BIAS_LIMIT // 2 if packed else _LARGEST_BIAS
    least = np.abs(bias).ravel() / (node.input.quantization.scale * largest)
    return least if count == len(least) else np.full(count, least.max(initial=0))


def _write_bias(editor: Editor, node: Node, real: Values, weight_scales: Any) -> None:
    scales = np.float32(node.input.quantization.scale) * weight_scales
    steps = np.rint(real.astype(np.float64).ravel() / scales)
    table = editor.own_constant(node, node.bias)
    editor.store(table, node.bias.dtype, np.clip(steps, *INTEGER_RANGE[node.bias.dtype]))
    editor.set_parameters(table, scales, 0, max(real.ndim - 1, 0))
