"""What rules are shown of one model: the parts that no earlier rule has found fault with."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from qlint.analysis.measures import Measures
from qlint.analysis.policy import Policy
from qlint.analysis.scheme import detect_scheme
from qlint.ir.graph import Graph, Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import Trait
from qlint.ir.quantization import same_parameters
from qlint.support.memo import Memo

if TYPE_CHECKING:
    from qlint.changes import Change
    from qlint.targets.framework.target import Placement


class Visit(Memo):
    def __init__(self, graph: Graph, policy: Policy, placements: dict[str, Placement]) -> None:
        super().__init__()
        self.graph = graph
        self.model = graph.model
        self.policy = policy
        self.placements = placements
        self.measures = Measures(graph)
        self.scheme = detect_scheme(graph)
        self.changes: list[Change] = []  # since the model that `--against` names
        self.withheld: set[Tensor | Node] = set()
        self.explained: set[Tensor] = set()  # reported already, though perhaps not withheld
        self._selections: dict[tuple[str | Trait, ...], list[Node]] = {(): graph.nodes}

    def withhold(self, node: Node | None, tensor: Tensor) -> None:
        """Hide a tensor and the operators on either side of it, or else just the operator."""
        if tensor is ABSENT and node:
            self.withheld.add(node)
        pending = [] if tensor is ABSENT else [tensor]
        while pending:
            if (faulty := pending.pop()) in self.withheld:
                continue
            fresh = [other for other in self.graph.neighbours(faulty) if other not in self.withheld]
            self.withheld.update((faulty, *fresh))
            # An operator that copies values has copied the faulty parameters too.
            for copier in (other for other in fresh if Trait.SAME_SCALE in other.row.traits):
                sides = (*copier.data, *copier.op.outputs)
                pending += (t for t in sides if t.quantized and same_parameters(t, faulty))

    def left_to_tflm(self, node: Node) -> bool:
        """Whether TFLite Micro is a target, and has said its own word on this operator."""
        placement = self.placements.get("tflm")
        return placement is not None and node in placement.reasons

    def nodes(self, *wanted: str | Trait) -> list[Node]:
        """The sound operators with one of these opcodes or traits; with none given, all."""
        if wanted not in self._selections:
            self._selections[wanted] = self.graph.select(*wanted)
        nodes = self._selections[wanted]
        return [node for node in nodes if node not in self.withheld] if self.withheld else nodes

    @property
    def scaled_tensors(self) -> list[Tensor]:
        """The sound tensors that have plain scales."""
        tensors = self._scaled
        return [t for t in tensors if t not in self.withheld] if self.withheld else tensors

    @cached_property
    def _scaled(self) -> list[Tensor]:
        return [tensor for tensor in self.model.tensors if tensor.quantization.count]
