"""Picks an operator's tensors for a constraint, and reads them as every target does."""

from collections.abc import Collection, Sequence

from qlint.ir.dtypes import KNOWN
from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.kernels.types import Tensors as Tensors
from qlint.kernels.types import at as at
from qlint.kernels.types import data_and_outputs as data_and_outputs
from qlint.kernels.types import input_and_output as input_and_output
from qlint.support import wording

_MOST_INDICES = 256  # far more than any rank needs


def known_types(dtypes: Collection[str]) -> Collection[str]:
    """Stops a misspelt type as the target loads, since it would never match."""
    if unknown := set(dtypes) - KNOWN:
        raise ValueError(f"no such type: {wording.listing(sorted(unknown))}")
    return dtypes


def first_input(node: Node) -> Sequence[Tensor]:
    return (node.input,)


def data(node: Node) -> Sequence[Tensor]:
    return node.data


def weights(node: Node) -> Sequence[Tensor]:
    return (node.weights,)


def bias(node: Node) -> Sequence[Tensor]:
    return (node.bias,)


def outputs(node: Node) -> Sequence[Tensor]:
    return node.op.outputs


def values(node: Node) -> Sequence[Tensor]:
    """Activations and weights, but no biases or indices."""
    return *node.operands("data", "weights", "kernel"), *node.op.outputs


def if_input(dtypes: Collection[str], tensors: Tensors = first_input) -> Tensors:
    """Picks nothing for another input type, which usually has a reason of its own."""
    known_types(dtypes)
    return lambda node: tensors(node) if node.input.dtype in dtypes else ()


def has_parameters(tensor: Tensor) -> bool:
    """Scales count only together with zero points."""
    return tensor.quantization.count > 0 and tensor.quantization.zero_point_count > 0


def not_constant(tensor: Tensor) -> str | None:
    return "a computed tensor" if tensor.computed and tensor is not ABSENT else None


def known_indices(tensor: Tensor) -> list[int] | None:
    """The values of a small integer constant, such as an axis or a permutation."""
    if "int" not in tensor.dtype or not tensor.constant or tensor.elements > _MOST_INDICES:
        return None
    if not tensor.elements:
        return []
    stored = tensor.values()
    return None if stored is None else list(stored.tolist())


def indices(tensor: Tensor) -> list[int]:
    """For a limit that unknown values cannot break."""
    return known_indices(tensor) or []
