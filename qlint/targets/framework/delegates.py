"""What LiteRT's accelerators share: its kernels run what they leave, and plan the shapes."""

from collections.abc import Callable, Sequence

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.kernels import table
from qlint.kernels.fact import LITERT, WRONG, Fact
from qlint.kernels.mistyped import runs_anyway
from qlint.kernels.reach import RANK_MASKS
from qlint.kernels.survey import Survey
from qlint.support import wording
from qlint.targets.framework.constraints import (
    Constraint,
    EachOperator,
    Faults,
    Outcome,
    Reason,
    check,
    one_of,
    within,
)
from qlint.targets.framework.context import Context
from qlint.targets.framework.operands import Tensors
from qlint.targets.framework.target import Effect, Placement

KERNEL_CODES = frozenset({"operands", *(fact.code for fact in table.FACTS)})


def kernel_failures(description: str, on_taken: Callable[[Fact], bool]) -> Effect:
    """`on_taken` picks the rows of the kernel table that hold for an accelerated operator."""

    def apply(placement: Placement) -> None:
        survey = placement.shared(_survey)
        refusals = []
        for fact in table.FACTS:
            if_taken, if_left = on_taken(fact), stops(fact, LITERT)
            for node, breach in survey.breaches(fact) if if_taken or if_left else ():
                fails = if_taken if placement.accepts(node) else if_left
                if fails and not runs_anyway(fact, node, breach, placement.graph):
                    found = breach.found, breach.tensor, Outcome.REFUSED
                    refusals.append((node, Reason(fact.code, fact.requirement, *found)))
        for node, reason in refusals:
            placement.reject(node, reason)

    return Effect(description, apply)


def _survey(context: Context) -> Survey:
    return Survey(context.graph)


def stops(fact: Fact, runtime: str) -> bool:
    return fact.fails.get(runtime, WRONG) != WRONG


def stored(what: str, tensors: Tensors, unpacked: Callable[[Context], set[Tensor]]) -> Constraint:
    """`unpacked` gives the operators' outputs that the accelerator works out as it loads."""

    def faults(node: Node, context: Context) -> Faults:
        return [
            (tensor, "a computed tensor")
            for tensor in tensors(node)
            if tensor.computed and tensor is not ABSENT and tensor not in context.shared(unpacked)
        ]

    return EachOperator(f"computed-{what}", f"the {what} must be constant", faults)


def named(kind: str, name: Callable[[Node], str], known: Sequence[str]) -> Constraint:
    requirement = f"a {kind} operator must be {wording.listing(known, 'or', most=len(known))}"
    return check(f"{kind}-operator", requirement, lambda n: None if name(n) in known else name(n))


def custom(*known: str) -> Constraint:
    return named("custom", lambda node: node.op.custom_code, known)


def composite(*known: str) -> Constraint:
    return named("composite", lambda node: str(node.op.option("name", "")), known)


def _masks(node: Node) -> str | None:
    return wording.listing(filter(node.op.option, RANK_MASKS)) or None


KEEPS_RANK = check(
    "slice-masks", "a slice must not add or drop an axis, or use an ellipsis", _masks
)
PLAIN_SOFTMAX = one_of("beta", "beta", lambda node: node.op.option("beta"), [1])
REAL_BLOCKS = within("block-size", "the block size", lambda node: node.op.option("block_size"), 2)
