"""Repairs as small values. A rule puts one on a problem, and `qlint.repair` carries it out.

Each holds for the model that the rule saw, and names its parts by the rule's own objects.
"""

from typing import NamedTuple

from qlint.ir.dtypes import FLOATS, INTEGER_RANGE, NARROW
from qlint.ir.graph import Graph, Node
from qlint.ir.model import Tensor
from qlint.ir.quantization import same_parameters

Parameters = tuple[float, int]  # a scale and a zero point


class SetAxis(NamedTuple):
    tensor: Tensor
    axis: int


class SetParameters(NamedTuple):
    """For a tensor whose stored values are right. With no scale, it keeps its own."""

    tensor: Tensor
    scale: float | None
    zero_point: int


class RescaleBias(NamedTuple):
    node: Node


class Requantize(NamedTuple):
    """A layer's weights, and with them its bias."""

    node: Node
    per_channel: bool
    from_reference: bool = False


class Convert(NamedTuple):
    """The operator gets one operand with other parameters, through a QUANTIZE."""

    node: Node
    tensor: Tensor
    parameters: Parameters


class Bypass(NamedTuple):
    """What read the operator's output reads `source`, through a QUANTIZE if the two differ."""

    node: Node
    source: Tensor


class ExpandFakeQuant(NamedTuple):
    """Into QUANTIZE and DEQUANTIZE, which then merge with the conversions beside them."""

    node: Node
    parameters: Parameters


class ConvertPort(NamedTuple):
    """An input or output of the model gets another type. `inner` is its quantized form."""

    port: Tensor
    is_input: bool
    inner: Tensor
    dtype: str


class PointSignature(NamedTuple):
    signature: int  # its place in the file
    is_input: bool
    entry: int  # likewise
    tensor: Tensor


class SetVersion(NamedTuple):
    """With no node, the operator code is unused, and is dropped."""

    node: Node | None
    version: int


class BringInside(NamedTuple):
    """All weights go into the flatbuffer."""


Edit = (
    SetAxis
    | SetParameters
    | RescaleBias
    | Requantize
    | Convert
    | Bypass
    | ExpandFakeQuant
    | ConvertPort
    | PointSignature
    | SetVersion
    | BringInside
)


def needs_reference(edit: Edit) -> bool:
    return isinstance(edit, Requantize) and edit.from_reference


def may_cost(edit: Edit) -> bool:
    """Whether it rounds again what was rounded, and so can lose a little where all was well."""
    return isinstance(edit, Requantize | Convert | ConvertPort) and not needs_reference(edit)


def is_dynamic_depthwise(node: Node) -> bool:
    """TFLite's kernel for such a layer reads a scale for each channel."""
    is_dynamic = node.input.dtype in FLOATS and node.weights.dtype in NARROW
    return is_dynamic and node.opcode == "DEPTHWISE_CONV_2D"


def requantize(
    graph: Graph, node: Node, per_channel: bool, from_reference: bool = False
) -> Requantize | None:
    """None unless the layer has one matrix of weights, and it and the bias can be read."""
    weights = graph.stored(node.weights)
    readable = weights.storage and weights.dtype in NARROW and weights.quantized
    if node.bias.dtype in INTEGER_RANGE and node.bias.constant:
        readable = readable and node.bias.storage and node.input.quantization.scale > 0
    # TFLite's uint8 kernels take only one scale.
    refused = weights.dtype == "uint8" if per_channel else is_dynamic_depthwise(node)
    single = len(node.operands("weights", "kernel")) == 1
    possible = readable and single and not (refused and graph.model.format == "tflite")
    return Requantize(node, per_channel, from_reference) if possible else None


def bypass(graph: Graph, node: Node, source: Tensor) -> Bypass | None:
    """None if that would make an output of the model the very tensor of another port."""
    is_port = source in graph.inputs or source in graph.outputs
    alike = source.dtype == node.output.dtype and same_parameters(source, node.output)
    return None if is_port and alike and node.output in graph.outputs else Bypass(node, source)
