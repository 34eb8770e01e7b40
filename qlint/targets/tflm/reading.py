"""Tensors and operators as TFLite Micro's kernels see them."""

from qlint.ir.dtypes import BITS
from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.targets.framework.constraints import Constraint, When
from qlint.targets.framework.operands import has_parameters, known_types

CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")
LAYERS = (*CONVOLUTIONS, "FULLY_CONNECTED")
COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")


def subject(node: Node) -> Tensor:
    """The main input, also where the operator table gives it no role as data."""
    return node.input if node.data else node.operand(0)


def activations(node: Node) -> tuple[Tensor, ...]:
    computed_weights = (node.weights,) if node.opcode == "BATCH_MATMUL" else ()
    return *node.data, *computed_weights, *node.op.outputs


def for_input(dtypes: str, then: Constraint) -> When:
    """`dtypes` reads like "int8 or int16"."""
    names = known_types(dtypes.split(" or "))
    return When(f"the input is {dtypes}", lambda node: node.input.dtype in names, then)


def stored_bits(tensor: Tensor) -> int:
    return tensor.elements * BITS.get(tensor.dtype, 32)  # a resource is an int32 handle


def parameters_of(tensor: Tensor) -> tuple[float, int]:
    """The scale and zero point that kernels see: the first ones, or 0 unless it has both."""
    quantization = tensor.quantization
    return (quantization.scale, quantization.zero_point) if has_parameters(tensor) else (0.0, 0)
