"""Constraints: values that accept an operator, or give every reason why not.

Each one also describes itself from the numbers it checks, which is how a target's page is made.
"""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import LSTM_EXTRAS
from qlint.support import wording
from qlint.targets.framework import operands
from qlint.targets.framework.context import Context
from qlint.targets.framework.geometry import Shape
from qlint.targets.framework.operands import Tensors


class Outcome(StrEnum):
    """What follows when a constraint fails."""

    CPU = "falls back to the CPU"
    REFUSED = "is refused"
    WRONG = "runs, but computes wrong numbers"
    CAUTION = "needs care"


class Reason(NamedTuple):
    code: str  # stable, in kebab case. Reasons with one code are one finding.
    requirement: str  # never holds text from the model
    found: str
    tensor: Tensor = ABSENT
    outcome: Outcome | None = None  # None: the target's usual one

    def __str__(self) -> str:
        return f"{self.code}: {self.requirement}; found {self.found}"


Faults = Iterable[tuple[Tensor, str]]  # each tensor at fault, and what was found


class Constraint(Protocol):
    def reasons(self, node: Node, context: Context) -> Iterable[Reason]: ...

    def describe(self) -> str: ...


def description(code: str, requirement: str, outcome: Outcome | None) -> str:
    return f"`{code}`: {requirement}" + (f" (else it {outcome})" if outcome else "")


@dataclass(eq=False, repr=False)
class EachOperator:
    """`faults` sees the whole operator, and the model around it. It may blame `ABSENT`."""

    code: str
    requirement: str
    faults: Callable[[Node, Context], Faults]
    outcome: Outcome | None = None

    def reasons(self, node: Node, context: Context) -> Iterable[Reason]:
        reasons = []
        for tensor, found in self.faults(node, context):
            reasons.append(Reason(self.code, self.requirement, found, tensor, self.outcome))
        return reasons

    def describe(self) -> str:
        return description(self.code, self.requirement, self.outcome)


@dataclass(eq=False, repr=False)
class EachTensor:
    """`fault` sees one tensor, and returns what it found, or None if the requirement holds."""

    code: str
    requirement: str
    tensors: Tensors  # absent ones are passed over
    fault: Callable[[Tensor], str | None]
    outcome: Outcome | None = None
    once: bool = False  # only the first at fault, for faults that pass from inputs to outputs

    def reasons(self, node: Node, context: Context) -> Iterable[Reason]:
        reasons = []
        for tensor in self.tensors(node):
            if tensor is not ABSENT and (found := self.fault(tensor)) is not None:
                reasons.append(Reason(self.code, self.requirement, found, tensor, self.outcome))
                if self.once:
                    break
        return reasons

    def describe(self) -> str:
        return description(self.code, self.requirement, self.outcome)


def check(
    code: str, requirement: str, fault: Callable[[Node], str | None], outcome: Outcome | None = None
) -> EachOperator:
    """Blames no tensor. `fault` returns what it found, or None if the requirement holds."""

    def faults(node: Node, _: Context) -> Faults:
        found = fault(node)
        return () if found is None else [(ABSENT, found)]

    return EachOperator(code, requirement, faults, outcome)


def holds(
    code: str, requirement: str, test: Callable[[Node], bool], found: Callable[[Node], str]
) -> EachOperator:
    return check(code, requirement, lambda node: None if test(node) else found(node))


def within(
    code: str,
    what: str,
    measure: Callable[[Node], int | None],
    low: int | None = None,
    high: int | None = None,
    outcome: Outcome | None = None,
) -> EachOperator:
    """An inclusive limit. `measure` returns None where the limit does not apply."""

    def faults(node: Node, _: Context) -> Faults:
        value = measure(node)
        if value is None or ((low is None or low <= value) and (high is None or value <= high)):
            return ()
        return [(ABSENT, f"{value:,}")]

    if low is None or high is None:
        bounds = f"at most {high:,}" if low is None else f"at least {low:,}"
    else:
        bounds = f"{low:,}" if low == high else f"from {low:,} to {high:,}"
    return EachOperator(code, f"{what} must be {bounds}", faults, outcome)


def one_of(
    code: str,
    what: str,
    measure: Callable[[Node], object],
    allowed: Collection[object],
    outcome: Outcome | None = None,
) -> EachOperator:
    def fault(node: Node) -> str | None:
        value = measure(node)
        return None if value in allowed else str(value)

    return check(code, f"{what} must be {choices(allowed)}", fault, outcome)


def typed(
    code: str,
    what: str,
    tensors: Tensors,
    dtypes: Collection[str],
    outcome: Outcome | None = None,
    *,
    once: bool = False,
) -> EachTensor:
    def fault(tensor: Tensor) -> str | None:
        return None if tensor.dtype in dtypes else tensor.dtype

    operands.known_types(dtypes)
    return EachTensor(code, f"{what} must be {choices(dtypes)}", tensors, fault, outcome, once)


def shaped(
    code: str, requirement: str, tensors: Tensors, fits: Callable[[Shape], bool]
) -> EachTensor:
    def fault(tensor: Tensor) -> str | None:
        return None if fits(tensor.shape) else wording.shape(tensor.shape)

    return EachTensor(code, requirement, tensors, fault)


def ranked(
    code: str,
    requirement: str,
    tensors: Tensors,
    ranks: Container[int],
    outcome: Outcome | None = None,
) -> EachTensor:
    def fault(tensor: Tensor) -> str | None:
        return None if len(tensor.shape) in ranks else f"rank {len(tensor.shape)}"

    return EachTensor(code, requirement, tensors, fault, outcome)


def constant(code: str, what: str, tensors: Tensors) -> EachTensor:
    return EachTensor(code, f"{what} must be constant", tensors, operands.not_constant)


def plain_lstm(gates: Sequence[int]) -> EachOperator:
    def departures(node: Node) -> str | None:
        found = [
            extra
            for extra, positions in LSTM_EXTRAS.items()
            if any(node.operand(position) is not ABSENT for position in positions)
        ]
        if ABSENT in map(node.operand, gates):
            found.append("a gate left out")
        return wording.listing(found) or None

    requirement = f"an LSTM must have all four gates, without {wording.listing(LSTM_EXTRAS, 'or')}"
    return check("lstm-variant", requirement, departures)


def choices(allowed: Collection[object]) -> str:
    words = [str(choice) for choice in allowed]
    ordered = sorted(words) if isinstance(allowed, (set, frozenset)) else words
    return wording.listing(ordered, "or", most=len(words))


class AllOf:
    def __init__(self, *parts: Constraint) -> None:
        self.parts = parts

    def reasons(self, node: Node, context: Context) -> Iterator[Reason]:
        for part in self.parts:
            yield from part.reasons(node, context)

    def describe(self) -> str:
        return f"all of ({'; '.join(part.describe() for part in self.parts)})"


class When:
    def __init__(self, condition: str, applies: Callable[[Node], bool], then: Constraint) -> None:
        self.condition = condition
        self.applies = applies
        self.then = then

    def reasons(self, node: Node, context: Context) -> Iterable[Reason]:
        return self.then.reasons(node, context) if self.applies(node) else ()

    def describe(self) -> str:
        return f"when {self.condition}: {self.then.describe()}"


UNFUSED = one_of("fused-activation", "the fused activation", lambda n: n.activation, ["NONE"])
