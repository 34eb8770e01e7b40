"""Applies rows of the kernel table to a model. Operators of one kind have the same types."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

from qlint.ir.graph import Graph, Node
from qlint.ir.model import Tensor
from qlint.kernels.fact import Breach, Fact

_DTYPE = attrgetter("dtype")


class Fault(NamedTuple):
    node: Node
    breach: Breach
    fact: Fact  # the first that the tensor breaks
    runtimes: frozenset[str]  # that fail on it, by any of the facts


class Survey:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.malformed: list[Node] = []
        self._kinds: dict[str, list[list[Node]]] = {}
        for opcode, groups in graph.alike.items():
            kinds: dict[tuple[object, ...], list[Node]] = defaultdict(list)
            for outline, nodes in groups:
                op = outline.op
                kinds[len(op.inputs), *map(_DTYPE, op.inputs + op.outputs)] += nodes
            self._kinds[opcode] = [alike for alike in kinds.values() if alike[0].well_formed]
            self.malformed += (n for a in kinds.values() if not a[0].well_formed for n in a)

    def breaches(self, fact: Fact) -> Iterator[tuple[Node, Breach]]:
        check = fact.check
        for opcode in fact.opcodes.split():
            suspected = False  # asked once, since an operator may come in thousands of kinds
            for alike in self._kinds.get(opcode, ()):
                if not fact.covers(alike[0]) or (fact.only_types and not any(check(alike[0]))):
                    continue
                if fact.suspect and not (suspected or self._graph.suspects(fact.suspect, opcode)):
                    break
                suspected = True
                for node in compress(alike, map(any, map(check, alike))):
                    yield from ((node, breach) for breach in fact.on_litert(node, self._graph))

    def faults(self, facts: Iterable[Fact], withheld: Container[object] = ()) -> list[Fault]:
        """One for each operator and tensor at fault, in the model's order."""
        found: dict[tuple[Node, Tensor], Fault] = {}
        for fact in facts:
            for node, breach in self.breaches(fact):
                if node not in withheld:
                    key = node, breach.tensor
                    first = found.get(key) or Fault(node, breach, fact, frozenset())
                    found[key] = first._replace(runtimes=first.runtimes.union(fact.fails))
        return sorted(found.values(), key=lambda fault: fault.node.position)
