"""The GPU takes one partition of each subgraph, so one operator can cost many more."""

from collections.abc import Container
from itertools import groupby
from typing import NamedTuple

from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.support import wording
from qlint.targets.framework.constraints import Reason
from qlint.targets.framework.table import names
from qlint.targets.framework.target import Placement
from qlint.targets.gpu.operators import half_weights

OUTSIDE = Reason(
    "outside-partition",
    "an operator must be in the largest partition, since only one is taken",
    "cut off",
)
HALF_WEIGHTS = Reason(
    "float16-weights",
    "float16 weights are unpacked on the GPU only if it takes every other operator",
    "float16",
)
# These keep their order whatever their tensors allow.
_SIDE_EFFECTS = frozenset(
    names(
        """ASSIGN_VARIABLE CALL_ONCE HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE IF
    READ_VARIABLE VAR_HANDLE WHILE"""
    )
)


class Change(NamedTuple):
    """Operators to replace together, and how many more would then be on the GPU."""

    blockers: list[Node]
    gain: int

    def __str__(self) -> str:
        # A RESHAPE is seldom the layer that its author wrote.
        first = min(self.blockers, key=lambda node: node.opcode == "RESHAPE")
        where = f" of subgraph {first.op.subgraph}" if first.op.subgraph else ""
        others = len(self.blockers) - 1
        beside = f" and {wording.count(others, 'other')} that it rejects" if others else ""
        gain = wording.count(self.gain, "operator")
        return f"changing op {first.op.index}{where} ({first.opcode}){beside} wins back {gain}"


def _stretches(nodes: list[Node], left: Container[Node]) -> list[list[Node]]:
    """Runs for the GPU and the CPU by turns. An operator joins the first that it is ready for."""
    stretches: list[list[Node]] = []
    made_in: dict[Tensor, int] = {}
    starts_on_cpu, last_effect = nodes[0] in left, 0
    for node in nodes:
        ordered = node.opcode in _SIDE_EFFECTS
        turn = last_effect if ordered else 0
        for tensor in node.op.inputs:
            if made_in.get(tensor, 0) > turn:
                turn = made_in[tensor]
        turn += (turn % 2 == 1) == ((node in left) == starts_on_cpu)
        if ordered:
            last_effect = turn
        for tensor in node.op.outputs:
            made_in[tensor] = turn
        if turn == len(stretches):
            stretches.append([])
        stretches[turn].append(node)
    return stretches


def _largest(stretches: list[list[Node]], left: Container[Node]) -> list[Node]:
    return max((run for run in stretches if run[0] not in left), key=len, default=[])


def _best_change(
    nodes: list[Node], stretches: list[list[Node]], blocked: set[Node], unpackers: set[Node]
) -> Change:
    """Picks the run on the CPU that, with its neighbours, is longest, and tries the model so."""
    options = [
        (sum(map(len, stretches[max(turn - 1, 0) : turn + 2])) - len(run) + len(own), own)
        for turn, run in enumerate(stretches)
        if (own := [node for node in run if node in blocked])
    ]
    blockers = max(options, key=lambda option: option[0])[1]
    left = blocked.difference(blockers) | unpackers
    after = nodes if left == unpackers else _largest(_stretches(nodes, left), left)
    return Change(blockers, len(after) - len(_largest(stretches, blocked | unpackers)))


def keep_largest(placement: Placement) -> None:
    unpacked, changes = placement.shared(half_weights), []
    for _, members in groupby(placement.graph.nodes, key=lambda node: node.op.subgraph):
        nodes = list(members)
        blocked = {node for node in nodes if node in placement.reasons}
        if len(blocked) in (0, len(nodes)):
            continue
        unpackers = {node for node in nodes if node.output in unpacked} - blocked
        left = blocked | unpackers
        stretches = _stretches(nodes, left)
        kept = _largest(stretches, left)
        outside = [node for run in stretches if run is not kept for node in run if node not in left]
        for node in outside:
            placement.reject(node, OUTSIDE)
        for node in unpackers:
            placement.reject(node, HALF_WEIGHTS)
        if outside:
            changes.append(_best_change(nodes, stretches, blocked, unpackers))
    best = max(changes, key=lambda change: change.gain, default=None)
    if best and best.gain > 0:
        placement.remarks.append(str(best))
