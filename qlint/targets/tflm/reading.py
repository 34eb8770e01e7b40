"""Tensors and operators as TFLite Micro's kernels see them."""

from qlint.ir.dtypes import BITS
from qlint.ir.model import Tensor
from qlint.kernels import fact
from qlint.targets.framework.constraints import Constraint, When
from qlint.targets.framework.operands import known_types

CONVOLUTIONS, LAYERS = fact.CONVOLUTIONS.split(), fact.LAYERS.split()


def for_input(dtypes: str, then: Constraint) -> When:
    """`dtypes` reads like "int8 or int16"."""
    names = known_types(dtypes.split(" or "))
    return When(f"the input is {dtypes}", lambda node: node.input.dtype in names, then)


def stored_bits(tensor: Tensor) -> int:
    return tensor.elements * BITS.get(tensor.dtype, 32)  # a resource is an int32 handle
