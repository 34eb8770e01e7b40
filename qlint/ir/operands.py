"""Names for the operands whose role in the operator table does not single them out."""

from qlint.ir.graph import Node
from qlint.ir.model import Tensor


def axes_of(node: Node) -> Tensor:
    """The axis or axes that it reduces, splits, reverses or adds."""
    return node.operand({"SPLIT": 0, "SPLIT_V": 2}.get(node.opcode, 1))


def paddings_of(node: Node) -> Tensor:
    return node.operand(2 if node.opcode == "SPACE_TO_BATCH_ND" else 1)


def permutation_of(transpose: Node) -> Tensor:
    return transpose.operand(1)


def steps_of(strided_slice: Node) -> Tensor:
    return strided_slice.operand(3)


def handle_of(access: Node) -> Tensor:
    return access.operand(0)


def condition_of(select: Node) -> Tensor:
    return select.operand(0)


def shape_of(reshape: Node) -> Tensor:
    return reshape.operand(1)


def filling_of(pad: Node) -> Tensor:
    return pad.operand(2)
