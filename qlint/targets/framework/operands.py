"""Picks an operator's tensors for a constraint, and reads them as every target does."""

from collections.abc import Callable, Collection, Sequence

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import LSTM_EXTRAS
from qlint.support import wording

Tensors = Callable[[Node], Sequence[Tensor]]

_MOST_INDICES = 256  # far more than any rank needs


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


def input_and_output(node: Node) -> Sequence[Tensor]:
    return node.input, node.output


def values(node: Node) -> Sequence[Tensor]:
    """Activations and weights, but no biases or indices."""
    return *node.operands("data", "weights", "kernel"), *node.op.outputs


def at(*positions: int) -> Tensors:
    return lambda node: tuple(map(node.operand, positions))


def if_input(dtypes: Collection[str], tensors: Tensors = first_input) -> Tensors:
    """Picks nothing for another input type, which usually has a reason of its own."""
    return lambda node: tensors(node) if node.input.dtype in dtypes else ()


def has_parameters(tensor: Tensor) -> bool:
    """Scales count only together with zero points."""
    return tensor.quantization.count > 0 and tensor.quantization.zero_point_count > 0


def not_constant(tensor: Tensor) -> str | None:
    return None if tensor.constant or tensor is ABSENT else "a computed tensor"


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


def lstm_departures(node: Node, gates: Sequence[int]) -> str | None:
    """How an LSTM differs from a plain one, which has all the operands in `gates`."""
    found = [
        extra
        for extra, positions in LSTM_EXTRAS.items()
        if any(node.operand(position) is not ABSENT for position in positions)
    ]
    if ABSENT in map(node.operand, gates):
        found.append("a gate left out")
    return wording.listing(found) or None
