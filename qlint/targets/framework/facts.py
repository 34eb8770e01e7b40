"""Rows of the kernel table as a target's constraints."""

from collections.abc import Iterable
from dataclasses import dataclass

from qlint.ir.graph import Node
from qlint.kernels.fact import WRONG, Breach, Fact
from qlint.kernels.loading import is_flex
from qlint.kernels.mistyped import runs_anyway
from qlint.support import wording
from qlint.targets.framework.constraints import Outcome, Reason, check, description
from qlint.targets.framework.context import Context


@dataclass(eq=False, repr=False)
class FromTable:
    fact: Fact
    effect: str
    on_litert: bool = False

    @property
    def outcome(self) -> Outcome | None:
        return Outcome.WRONG if self.effect == WRONG else None

    def reasons(self, node: Node, context: Context) -> Iterable[Reason]:
        if not self.fact.covers(node):
            return ()
        fact = self.fact
        breaches = fact.on_litert(node, context.graph) if self.on_litert else fact.check(node)
        return [
            self.reason(node, breach)._replace(outcome=Outcome.WRONG)
            if self.on_litert and runs_anyway(fact, node, breach, context.graph)
            else self.reason(node, breach)
            for breach in breaches
        ]

    def reason(self, node: Node, breach: Breach) -> Reason:
        return Reason(
            self.fact.code, self.fact.requirement, breach.found, breach.tensor, self.outcome
        )

    def describe(self) -> str:
        types = self.fact.types.split()
        condition = f"with {wording.listing(types, 'or', most=len(types))}: " if types else ""
        return condition + description(self.fact.code, self.fact.requirement, self.outcome)


NO_FLEX = check(
    "flex-operator",
    "the model must have no Flex operators, which need TensorFlow",
    lambda node: node.op.custom_code if is_flex(node) else None,
)
