"""Which operators LiteRT prepares at all, and which of them it hands to XNNPACK."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from qlint.ir.graph import Graph, Node
from qlint.ir.model import Tensor
from qlint.ir.operands import steps_of
from qlint.ir.ops import CALLEES, NO_ROW
from qlint.ir.quantization import same_parameters

MOST_JOINED, MOST_SPLIT = 5, 4  # the parts of a CONCATENATION and of a SPLIT that XNNPACK takes
RANK_MASKS = "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"  # of a STRIDED_SLICE

_REACHED: WeakKeyDictionary[Graph, set[int]] = WeakKeyDictionary()


def prepared(node: Node, graph: Graph) -> bool:
    """LiteRT leaves alone a subgraph that no signature names and nothing calls."""
    if graph not in _REACHED:
        _REACHED[graph] = _reached(graph)
    return node.op.subgraph in _REACHED[graph]


def _reached(graph: Graph) -> set[int]:
    everything = range(len(graph.model.subgraphs))
    if any(nodes[0].row is NO_ROW for nodes in graph.by_opcode.values() if nodes):
        return set(everything)  # an operator that qlint does not know may call any
    entries = 0, *(signature.subgraph for signature in graph.model.signatures)
    return called(entries, graph.select(*CALLEES))


def called(entries: Iterable[int], calls: Iterable[Node]) -> set[int]:
    """These subgraphs, and all that they lead to through these calls."""
    callees: dict[int, list[int]] = {}
    for node in calls:
        callees.setdefault(node.op.subgraph, []).extend(map(node.op.option, CALLEES[node.opcode]))
    pending = list(entries)
    reached = set()
    while pending:
        reached.add(index := pending.pop())
        pending += callees.pop(index, ())
    return reached


def one_scale_for_xnnpack(tensor: Tensor) -> bool:
    """What it asks of an 8-bit activation."""
    return tensor.quantization.count == 1 and not tensor.quantization.axis


def left_by_xnnpack(node: Node) -> bool:
    """Whether it declines this form of an operator, so that LiteRT's own kernel runs it."""
    op = node.op
    if not all(tensor.constant for tensor in node.operands("index", "bias")):
        return True
    if node.opcode == "CONCATENATION":
        rescales = not all(same_parameters(tensor, node.output) for tensor in node.data)
        return rescales or not 2 <= len(node.data) <= MOST_JOINED
    if node.opcode == "SPLIT":
        return not 2 <= len(op.outputs) <= MOST_SPLIT
    if node.opcode == "STRIDED_SLICE":
        strides = steps_of(node).values()
        return any(map(op.option, RANK_MASKS)) or strides is None or bool((strides != 1).any())
    return node.opcode == "SOFTMAX" and op.option("beta") != 1
