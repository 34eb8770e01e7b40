"""A target is a table from operator to constraints. `Target.place` applies it to a model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from qlint.analysis.policy import Policy
from qlint.ir.graph import Graph, Node
from qlint.ir.ops import COMPILED
from qlint.targets.framework.constraints import Constraint, Outcome, Reason
from qlint.targets.framework.context import Context
from qlint.targets.framework.remedies import Remedy

if TYPE_CHECKING:
    from qlint.report.arena import Arena

UNSUPPORTED = "unsupported-operator"
OTHER_ACCELERATOR = "it must not be compiled for another accelerator"
INSIDE_PROGRAM = "in a compiled model, an operator must be inside the program"
# The reasons that every target can give
COMMON = {
    UNSUPPORTED: "the operator must be one that it supports",
    "operands": "the operator must have all its operands",
    "file-format": "the file must be of a format that it reads",
}

_GRAVEST_FIRST = (Outcome.REFUSED, "refused"), (Outcome.CPU, "cpu"), (Outcome.WRONG, "wrong")


class Effect(NamedTuple):
    """Something that depends on more than one operator. It edits the placement."""

    description: str
    apply: Callable[[Placement], None]
    opcodes: Collection[str] = ()  # the page lists it with these operators, if with any


class Cost(NamedTuple):
    """What it costs that some operators fall back."""

    slight: bool  # so that it is only a note
    words: str


@dataclass(eq=False, repr=False)
class Target:
    """A runtime or an accelerator, and all that it asks of a model."""

    name: str
    title: str
    source: str  # the tool and version, or the document, that it mirrors
    verified: str  # how that was confirmed
    failure: Outcome  # what a failed constraint means unless it says otherwise
    operators: Mapping[str, Sequence[Constraint]]
    general: Sequence[Constraint] = ()  # for every listed operator...
    exempt: Mapping[Constraint, Collection[str]] = field(default_factory=dict)  # ...but these
    effects: Sequence[Effect] = ()  # applied in order, after the constraints
    accepts_unlisted: bool = False
    formats: Collection[str] = ("tflite",)
    suffixes: Sequence[str] = ()  # variants that behave alike, as in ethos-u55-128
    compiled_code: str | None = None  # the custom operator that its compiler writes
    compiled_for: Callable[[Node], str | None] | None = None  # the target that such a one names
    tool: str = ""  # and its version, which every verdict names; by default `source`
    caveat: str = ""  # said with every verdict
    remedies: Sequence[Remedy] = ()
    runtime: str = ""  # its name in the kernel table, if it is a whole runtime
    repeats: Collection[str] = ()  # codes that are no finding where a default rule gave one
    other_codes: Mapping[str, str] = field(default_factory=dict)  # that no constraint describes
    fallback: str = "the CPU"  # what runs the operators that an accelerator leaves
    cost: Callable[[str, list[Node], Placement], Cost] | None = None  # of those with one code

    @property
    def variants(self) -> list[str]:
        return [f"{self.name}-{suffix}" for suffix in self.suffixes]

    def constraints(self, opcode: str) -> list[Constraint]:
        general = [c for c in self.general if opcode not in self.exempt.get(c, ())]
        return [*general, *self.operators[opcode]]

    def place(self, graph: Graph, policy: Policy) -> Placement:
        placement = Placement(self, graph, policy)
        programs = graph.compiled if self.failure is Outcome.CPU else []
        foreign = [(node, found) for node in programs if (found := self._foreign(node))]
        if graph.model.format not in self.formats:
            requirement = f"the file must be {' or '.join(self.formats)}"
            placement.refuse(Reason("file-format", requirement, graph.model.format))
        elif foreign:
            for node, found in foreign:
                placement.refuse(Reason("other-accelerator", OTHER_ACCELERATOR, found, node.output))
        else:
            for opcode, nodes in graph.by_opcode.items():
                self._judge(opcode, nodes, placement)
            # The effects foretell what the compiler will do, so they are void once it has run.
            if programs:
                _leave_on_cpu(placement)
            else:
                for effect in self.effects:
                    effect.apply(placement)
        return placement

    def _foreign(self, program: Node) -> str | None:
        if program.op.custom_code != self.compiled_code:
            return f"compiled by {COMPILED[program.op.custom_code]}"
        meant_for = self.compiled_for(program) if self.compiled_for else None
        return None if meant_for in (None, self.name) else f"compiled for {meant_for}"

    def _judge(self, opcode: str, nodes: list[Node], placement: Placement) -> None:
        if opcode not in self.operators:
            for node in () if self.accepts_unlisted else nodes:
                if node.op.custom_code != self.compiled_code:
                    found = node.op.custom_code or opcode
                    placement.reject(node, Reason(UNSUPPORTED, COMMON[UNSUPPORTED], found))
            return
        checks = [constraint.reasons for constraint in self.constraints(opcode)]
        for node in nodes:
            if node in placement.malformed:  # so that no constraint has to doubt its operands
                found = f"{len(node.op.inputs)} in, {len(node.op.outputs)} out"
                reason = Reason("operands", COMMON["operands"], found, outcome=Outcome.REFUSED)
                placement.reject(node, reason)
                continue
            for check in checks:
                for reason in check(node, placement):
                    placement.reject(node, reason)


def _leave_on_cpu(placement: Placement) -> None:
    for node in placement.graph.nodes:
        if node.opcode != "CUSTOM" and placement.accepts(node):
            placement.reject(node, Reason("left-by-compiler", INSIDE_PROGRAM, "outside it"))


class Placement(Context):
    """Where a target puts each operator of one model, and why."""

    def __init__(self, target: Target, graph: Graph, policy: Policy) -> None:
        super().__init__(graph, policy)
        self.target = target
        self.reasons: dict[Node, list[Reason]] = {}
        self.refusals: list[Reason] = []  # of the model as a whole
        self.removed: set[Node] = set()  # deleted, or merged into another operator
        self.remarks: list[str] = []  # said with the verdict
        self.arena: Arena | None = None
        self.no_arena = ""  # why not, if the target has one and takes the model
        self.registrations: list[tuple[str, str]] = []  # a resolver's methods, with arguments

    @cached_property
    def malformed(self) -> set[Node]:
        return {node for node in self.graph.nodes if not node.well_formed}

    def reject(self, node: Node, reason: Reason) -> None:
        if reason.outcome is None:
            code, requirement, found, tensor, _ = reason  # twice as fast as `_replace`
            reason = Reason(code, requirement, found, tensor, self.target.failure)
        self.reasons.setdefault(node, []).append(reason)

    def refuse(self, reason: Reason) -> None:
        self.refusals.append(reason._replace(outcome=Outcome.REFUSED))

    def insist(self, constraint: Constraint, nodes: Iterable[Node]) -> None:
        """For a constraint from which there is no falling back."""
        for node in nodes:
            for reason in constraint.reasons(node, self):
                self.reject(node, reason._replace(outcome=Outcome.REFUSED))

    def blame(self, reason: Reason) -> None:
        """Charge a tensor's fault to an operator that uses it, or else to the model."""
        graph, tensor = self.graph, reason.tensor
        node = (
            graph.consumers[tensor][0] if tensor in graph.consumers else graph.producers.get(tensor)
        )
        if node:
            self.reject(node, reason)
        else:
            self.refuse(reason)

    def remove(self, node: Node) -> None:
        self.removed.add(node)
        self.reasons.pop(node, None)

    def obstacles(self, node: Node) -> list[Reason]:
        """The reasons that keep an operator off the target."""
        blocking = (Outcome.CPU, Outcome.REFUSED)
        return [reason for reason in self.reasons.get(node, ()) if reason.outcome in blocking]

    def accepts(self, node: Node) -> bool:
        return node not in self.reasons or not self.obstacles(node)

    def status(self, node: Node) -> str:
        """The one word that the per-layer summary has for an operator."""
        if self.refusals:
            return "refused"
        if reasons := self.reasons.get(node):
            outcomes = {reason.outcome for reason in reasons}
            return next((word for kind, word in _GRAVEST_FIRST if kind in outcomes), "accepted")
        return "removed" if node in self.removed else "accepted"

    @property
    def outcomes(self) -> set[Outcome | None]:
        on_operators = (reason for reasons in self.reasons.values() for reason in reasons)
        return {reason.outcome for reason in (*self.refusals, *on_operators)}

    @property
    def verdict(self) -> str:
        outcomes = self.outcomes
        if Outcome.REFUSED in outcomes:
            return "refused"
        return "partial" if Outcome.CPU in outcomes else "accepted"

    @property
    def partitions(self) -> int:
        """The fewest stretches on the accelerator that the operators can be ordered into."""
        stages: dict[Node, int] = {}  # even on the accelerator, odd on the CPU
        stretches = set()
        for node in self.graph.nodes:
            sources = (self.graph.producers.get(tensor) for tensor in node.op.inputs)
            stage = max((stages[source] for source in sources if source in stages), default=-1)
            if node not in self.removed:
                accepted = self.accepts(node)
                stage += stage % 2 == accepted
                if accepted:
                    stretches.add((node.op.subgraph, stage))
            stages[node] = stage
        return len(stretches)
