"""Keeps what a finding explains from later rules, so that one fault is one finding."""

from qlint.ir.graph import Graph, Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import Trait
from qlint.ir.quantization import same_parameters
from qlint.report.findings import LEVELS, Level
from qlint.rules.framework.rule import Problem


class Withholding:
    """A finding withholds only from rules that are no graver, so a warning hides no error."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.by_level: dict[Level, set[Tensor | Node]] = {level: set() for level in LEVELS}
        self._surrounded: dict[Level, set[Tensor]] = {level: set() for level in LEVELS}

    def tensors(self, problem: Problem, level: Level) -> None:
        """A tensor that is merely accounted for can still be judged for errors."""
        if problem.tensor is not ABSENT:
            self._add({problem.tensor}, "note" if level == "note" else "warning")

    def layers(self, problem: Problem, level: Level) -> None:
        """The tensors and the operators on either side of them, or else just the operator."""
        if problem.tensor is ABSENT:
            self._add({problem.node} if problem.node else set(), level)
            return
        withheld, surrounded = self.by_level[level], self._surrounded[level]
        pending = [problem.tensor, *problem.also]
        while pending:
            if (faulty := pending.pop()) in surrounded:
                continue
            surrounded.add(faulty)
            fresh = [other for other in self._graph.neighbours(faulty) if other not in withheld]
            self._add({faulty, *fresh}, level)
            # An operator that copies values has copied the faulty parameters too.
            for copier in (other for other in fresh if Trait.SAME_SCALE in other.row.traits):
                sides = (*copier.data, *copier.op.outputs)
                pending += (t for t in sides if t.quantized and same_parameters(t, faulty))

    def _add(self, parts: set[Tensor | Node], level: Level) -> None:
        for reached in LEVELS[: LEVELS.index(level) + 1]:
            self.by_level[reached] |= parts
