"""What a constraint or a remedy may ask about the rest of the model."""

from collections.abc import Callable
from functools import cached_property

from qlint.analysis.measures import Measures
from qlint.analysis.policy import Policy
from qlint.analysis.scheme import detect_scheme
from qlint.ir.graph import Graph
from qlint.ir.model import Tensor
from qlint.support.memo import Memo

Scan = Callable[[Tensor], str | None]


class Context(Memo):
    def __init__(self, graph: Graph, policy: Policy) -> None:
        super().__init__()
        self.graph = graph
        self.policy = policy
        self._measures = Measures(graph)
        self._scanned: dict[tuple[Scan, Tensor], str | None] = {}

    @cached_property
    def scheme(self) -> str:
        return detect_scheme(self.graph)

    def value_range(self, tensor: Tensor) -> tuple[int, int] | None:
        """The least and greatest value of an integer constant of any size."""
        ends = self._measures.extremes(tensor, None) if "int" in tensor.dtype else None
        return (int(ends[0][0]), int(ends[1][0])) if ends else None

    def scanned(self, scan: Scan, tensor: Tensor) -> str | None:
        """Reads a tensor's values once, however many operators share it."""
        if (scan, tensor) not in self._scanned:
            self._scanned[scan, tensor] = scan(tensor)
        return self._scanned[scan, tensor]
