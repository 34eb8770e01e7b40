"""Groups a placement's reasons by cause, each with its wording and the remedies that fit."""

from collections.abc import Iterator
from typing import NamedTuple

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT
from qlint.kernels.fact import subject
from qlint.support import wording
from qlint.targets.framework.constraints import Outcome, Reason
from qlint.targets.framework.target import UNSUPPORTED, Cost, Placement

Rejected = list[tuple[Node | None, Reason]]  # no node: the model as a whole


class Group(NamedTuple):
    code: str
    statement: str  # never holds text from the model
    remedies: list[str]
    complete: bool  # every operator has one of them
    rejected: Rejected
    cost: Cost


def groups(placement: Placement, outcome: Outcome) -> Iterator[Group]:
    by_code: dict[tuple[str, str], Rejected] = {}
    for node, reason in _rejected(placement, outcome):
        by_code.setdefault((reason.code, reason.requirement), []).append((node, reason))
    for (code, requirement), rejected in by_code.items():
        remedies, complete = _remedies(placement, code, rejected)
        statement = _unsupported(rejected) if code == UNSUPPORTED else requirement
        weigh = placement.target.cost if outcome is Outcome.CPU else None
        nodes = [node for node, _ in rejected if node]
        cost = weigh(code, nodes, placement) if weigh else Cost(False, "")
        yield Group(code, statement, remedies, complete, rejected, cost)


def _remedies(placement: Placement, code: str, rejected: Rejected) -> tuple[list[str], bool]:
    """Those that fit, and whether each operator has one."""
    texts, helped = [], set[Node | None]()
    for remedy in placement.target.remedies:
        if remedy.codes and code not in remedy.codes:  # spares a pass over every operator
            continue
        if nodes := [node for node, reason in rejected if remedy.fits(node, reason, placement)]:
            helped.update(nodes)
            tailored = remedy.tailor and remedy.tailor(list(filter(None, nodes)), placement)
            texts.append(tailored or f"{remedy.problem}: {remedy.fix}")
    return texts, all(node in helped for node, _ in rejected)


def found(node: Node | None, reason: Reason) -> str:
    """A site shows its opcode already, so the types take the place of that."""
    if node is None or reason.found != node.opcode:
        return reason.found
    ends = subject(node), node.output
    return " -> ".join(tensor.dtype for tensor in ends if tensor is not ABSENT)


def _rejected(placement: Placement, outcome: Outcome) -> Iterator[tuple[Node | None, Reason]]:
    """In the model's order. An operator counts once for each code, with its first reason."""
    yield from ((None, reason) for reason in placement.refusals if reason.outcome is outcome)
    for node in filter(placement.reasons.__contains__, placement.graph.nodes):
        seen = set()
        for reason in placement.reasons[node]:
            if reason.outcome is outcome and reason.code not in seen:
                seen.add(reason.code)
                yield node, reason


def _unsupported(rejected: Rejected) -> str:
    opcodes = {node.opcode for node, _ in rejected if node}
    custom = ["custom operators"] if "CUSTOM" in opcodes else []
    listed = wording.listing([*sorted(opcodes - {"CUSTOM"}), *custom], "or")
    return f"it does not support {listed}"
