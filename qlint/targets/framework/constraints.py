"""Constraints: values that accept an operator, or give every reason why not.

Each one also describes itself from the numbers it checks, which is how a target's page is made.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import LSTM_EXTRAS
from qlint.support import wording
from qlint.targets.framework import operands
from qlint.targets.framework.context import Context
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


class _Coded:
    def __init__(self, code: str, requirement: str, outcome: Outcome | None) -> None:
        self.code = code
        self.requirement = requirement
        self.outcome = outcome

    def _reason(self, found: str, tensor: Tensor) -> Reason:
        return Reason(self.code, self.requirement, found, tensor, self.outcome)

    def describe(self) -> str:
        consequence = f" (else it {self.outcome})" if self.outcome else ""
        return f"`{self.code}`: {self.requirement}{consequence}"


class EachOperator(_Coded):
    """`faults` sees the whole operator, and the model around it. It may blame `ABSENT`."""

    def __init__(
        self,
        code: str,
        requirement: str,
        faults: Callable[[Node, Context], Faults],
        outcome: Outcome | None = None,
    ) -> None:
        super().__init__(code, requirement, outcome)
        self.faults = faults

    def reasons(self, node: Node, context: Context) -> Iterable[Reason]:
        reasons = []
        for tensor, found in self.faults(node, context):
            reasons.append(self._reason(found, tensor))
        return reasons


class EachTensor(_Coded):
    """`fault` sees one tensor, and returns what it found, or None if the requirement holds.

    Absent tensors are passed over. `once` gives only the first at fault, for faults that pass from
    inputs to outputs.
    """

    def __init__(
        self,
        code: str,
        requirement: str,
        tensors: Tensors,
        fault: Callable[[Tensor], str | None],
        outcome: Outcome | None = None,
        *,
        once: bool = False,
    ) -> None:
        super().__init__(code, requirement, outcome)
        self.tensors = tensors
        self.fault = fault
        self.once = once

    def reasons(self, node: Node, context: Context) -> Iterable[Reason]:
        reasons = []
        for tensor in self.tensors(node):
            if tensor is not ABSENT and (found := self.fault(tensor)) is not None:
                reasons.append(self._reason(found, tensor))
                if self.once:
                    break
        return reasons


def check(
    code: str, requirement: str, fault: Callable[[Node], str | None], outcome: Outcome | None = None
) -> EachOperator:
    """Blames no tensor. `fault` returns what it found, or None if the requirement holds."""

    def faults(node: Node, _: Context) -> Faults:
        found = fault(node)
        return () if found is None else [(ABSENT, found)]

    return EachOperator(code, requirement, faults, outcome)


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

    return check(code, f"{what} must be {_choices(allowed)}", fault, outcome)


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

    return EachTensor(
        code, f"{what} must be {_choices(dtypes)}", tensors, fault, outcome, once=once
    )


def constant(code: str, what: str, tensors: Tensors) -> EachTensor:
    return EachTensor(code, f"{what} must be constant", tensors, operands.not_constant)


def plain_lstm(gates: Sequence[int]) -> EachOperator:
    requirement = f"an LSTM must have all four gates, without {wording.listing(LSTM_EXTRAS, 'or')}"
    return check("lstm-variant", requirement, lambda node: operands.lstm_departures(node, gates))


def _choices(allowed: Collection[object]) -> str:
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


class AnyOf:
    """Holds if one part does. Otherwise it gives the reasons of them all."""

    def __init__(self, *parts: Constraint) -> None:
        self.parts = parts

    def reasons(self, node: Node, context: Context) -> Iterable[Reason]:
        results = [list(part.reasons(node, context)) for part in self.parts]
        return [reason for result in results for reason in result] if all(results) else ()

    def describe(self) -> str:
        return f"any of ({'; '.join(part.describe() for part in self.parts)})"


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
