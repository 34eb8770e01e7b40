"""What rules are shown of one model: the parts that no earlier finding already explains."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cached_property
from typing import TYPE_CHECKING

from qlint.analysis.measures import Measures
from qlint.analysis.policy import Policy
from qlint.analysis.scheme import detect_scheme
from qlint.ir.graph import Graph, Node
from qlint.ir.model import Tensor
from qlint.ir.ops import Trait
from qlint.kernels.fact import Fact
from qlint.kernels.survey import Fault, Survey
from qlint.support.memo import Memo

if TYPE_CHECKING:
    from qlint.analysis.converter import Converter
    from qlint.changes import Change
    from qlint.report.accuracy import Accuracy
    from qlint.targets.framework.target import Placement


class Visit(Memo):
    def __init__(self, graph: Graph, policy: Policy, placements: dict[str, Placement]) -> None:
        super().__init__()
        self.graph = graph
        self.model = graph.model
        self.policy = policy
        self.placements = placements
        self.arena = placements["tflm"].arena if "tflm" in placements else None
        self.measures = Measures(graph)
        self.survey = Survey(graph)
        self.scheme = detect_scheme(graph)
        self.changes: list[Change] = []  # for better or worse, since the model of `--against`
        self.accuracy: Accuracy | None = None  # on what `--samples` names
        self.withheld: Collection[Tensor | Node] = ()  # the engine sets it for each rule
        self.explained: set[Tensor | Node | None] = set()  # by the errors of rules that always run
        self._selections: dict[tuple[str | Trait, ...], list[Node]] = {(): graph.nodes}

    @cached_property
    def converter(self) -> Converter:
        from qlint.analysis.converter import identify  # late: only help and JSON need it

        return identify(self.graph)

    def faults(self, *facts: Fact) -> list[Fault]:
        """Where sound operators break these rows of the kernel table."""
        return self.survey.faults(facts, self.withheld)

    def nodes(self, *wanted: str | Trait) -> list[Node]:
        """The sound operators with one of these opcodes or traits; with none given, all."""
        if wanted not in self._selections:
            self._selections[wanted] = self.graph.select(*wanted)
        nodes = self._selections[wanted]
        return [node for node in nodes if node not in self.withheld] if self.withheld else nodes

    def suspects(self, test: Callable[[Node], object], *wanted: str | Trait) -> list[Node]:
        """Those of `nodes` that meet a test, which is bound like that of `Graph.suspects`."""
        nodes = filter(test, self.graph.suspects(test, *wanted))
        return [node for node in nodes if node not in self.withheld]

    def scaled_tensors(self, test: Callable[[Tensor], object]) -> list[Tensor]:
        """The sound tensors that have plain scales and meet a test; see `Graph.suspects`."""
        tensors = self.graph.suspect_tensors(lambda it: it.quantization.count and test(it))
        return [tensor for tensor in tensors if tensor not in self.withheld]
