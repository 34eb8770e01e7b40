"""Tensors and operators as Vela's reader sees them."""

from collections.abc import Iterable, Sequence
from math import ceil
from typing import NamedTuple

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.targets.framework.geometry import Shape, dilations, overhangs, pool_size, strides
from qlint.targets.framework.operands import has_parameters

CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")
LAYERS = (*CONVOLUTIONS, "FULLY_CONNECTED")
COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D")
RESHAPES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
RESIZES = ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
PADS = ("PAD", "PADV2", "MIRROR_PAD")
ARITHMETIC = ("ADD", "SUB", "MUL")
EXTREMES = ("MINIMUM", "MAXIMUM")
VARIABLES = ("READ_VARIABLE", "ASSIGN_VARIABLE")

EIGHT_BIT = ("int8", "uint8")
UP_TO_16_BIT = (*EIGHT_BIT, "int16")
WIDE = ("int32", "int64")

# The inputs that are feature maps, rather than weights or parameters. Elsewhere it is the first.
_FIRST = slice(1)
_MAP_INPUTS = {
    **dict.fromkeys((*ARITHMETIC, *EXTREMES, *COMPARISONS, "DIV", "SQUARED_DIFFERENCE"), slice(2)),
    **dict.fromkeys(("LOGICAL_AND", "LOGICAL_OR", "BATCH_MATMUL"), slice(2)),
    **dict.fromkeys(("GATHER", "SCATTER_ND", "EXPAND_DIMS"), slice(2)),
    **dict.fromkeys(("CONCATENATION", "PACK", "SELECT", "SELECT_V2"), slice(None)),
    **dict.fromkeys(("SPLIT", "ASSIGN_VARIABLE"), slice(1, 2)),
    "TRANSPOSE_CONV": slice(2, 3),
    "READ_VARIABLE": slice(0),
}


def input_maps(node: Node) -> Sequence[Tensor]:
    return node.op.inputs[_MAP_INPUTS.get(node.opcode, _FIRST)]


def feature_maps(node: Node) -> Sequence[Tensor]:
    return node.op.inputs[_MAP_INPUTS.get(node.opcode, _FIRST)] + node.op.outputs


def every_tensor(node: Node) -> Sequence[Tensor]:
    return node.op.inputs + node.op.outputs + node.op.intermediates


def later_inputs(node: Node) -> Sequence[Tensor]:
    return node.op.inputs[1:]


def first_map(node: Node) -> Sequence[Tensor]:
    return input_maps(node)[:1]


def extents(tensor: Tensor) -> Shape:
    """The signature overrides the shape, with a dynamic batch taken as 1."""
    if signature := tensor.signature:
        return (1, *signature[1:]) if signature[0] == -1 else signature
    return tensor.shape or ((1,) if tensor.size else ())


def padded(shape: Shape, rank: int = 4) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def nhwc(tensor: Tensor) -> Shape:
    return padded(extents(tensor))[-4:]


def static(tensors: Iterable[Tensor]) -> bool:
    return all(extent > 0 for tensor in tensors for extent in extents(tensor))


def zero_point_outside(tensor: Tensor, low: float, high: float) -> str | None:
    if not has_parameters(tensor):
        return None
    lowest, highest = tensor.quantization.min_zero_point, tensor.quantization.max_zero_point
    if low <= lowest and highest <= high:
        return None
    return f"{lowest if lowest < low else highest} for {tensor.dtype}"


# A program starts with a magic word, an action, and the configuration that the driver insists on.
_PROGRAM_START = b"COP1\x01"
_PRODUCT_BYTE = 11  # in its upper half
_PRODUCTS = {0: "ethos-u55", 1: "ethos-u65", 2: "ethos-u85"}


def compiled_for(node: Node) -> str | None:
    program = node.operand(0)
    if program.storage is None or program.dtype != "uint8":
        return None
    start = next(program.storage.rows(program, 1))[: _PRODUCT_BYTE + 1].tobytes()
    known = start.startswith(_PROGRAM_START) and len(start) > _PRODUCT_BYTE
    return _PRODUCTS.get(start[_PRODUCT_BYTE] >> 4) if known else None


class Axis(NamedTuple):
    """A convolution's or pool's window along the height or the width."""

    extent: int
    kernel: int
    stride: int
    dilation: int


def window_size(node: Node) -> Shape:
    return pool_size(node) if node.weights is ABSENT else nhwc(node.weights)[1:3]


def window(node: Node) -> Iterable[Axis]:
    return map(Axis, nhwc(node.input)[1:3], window_size(node), strides(node), dilations(node))


def pads(node: Node) -> bool:
    """Whether any padding is really added. SAME does not always add some."""
    return node.op.option("padding") == "SAME" and any(
        overhangs(extent, ceil(extent / max(stride, 1)), size, max(stride, 1), dilation)
        for extent, size, stride, dilation in window(node)
    )
