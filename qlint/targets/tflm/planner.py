"""When each buffer of the arena is in use, and where TFLite Micro's greedy planner puts it."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from qlint.ir.model import Model, Operator, Tensor
from qlint.ir.ops import CALLEES

NEVER = -1  # the step of a tensor that nothing writes or reads; it is given room all the same

# The real planner's work grows with the square of the buffers that are in use together, and with
# every call of a subgraph. These limits keep ours in proportion to the model.
_FREE_PAIRS, _PAIRS_PER_BUFFER = 100_000, 16
_FREE_STEPS, _STEPS_PER_OPERATOR = 10_000, 4
_DEEPEST_CALL = 64


class Buffer(NamedTuple):
    bytes: int
    first: int  # the steps between which it is in use, both included
    last: int
    tensor: Tensor | None  # None: scratch


class TangledCallsError(Exception):
    """Subgraphs call each other in a circle, or too often to follow."""


class Timeline:
    """Numbers the steps of one run. A call's steps lie within those of its operator."""

    def __init__(self, model: Model) -> None:
        self._subgraphs = model.subgraphs
        self._costs = [_uses(subgraph.operators) for subgraph in model.subgraphs]
        self._work_left = _FREE_STEPS + _STEPS_PER_OPERATOR * sum(self._costs)
        self.step = 0
        self.first: dict[Tensor, int] = {}
        self.last: dict[Tensor, int] = {}
        self.spans: dict[Operator, tuple[int, int]] = {}
        self.running: dict[int, Operator] = {}  # by the step at which it starts
        self._run(0, 0)

    def _run(self, index: int, depth: int) -> None:
        subgraph, first, last = self._subgraphs[index], self.first, self.last
        self._work_left -= self._costs[index]
        if depth > _DEEPEST_CALL or self._work_left < 0:
            raise TangledCallsError
        self._hold(subgraph.inputs)
        for op in subgraph.operators:
            start = self.step = self.step + 1
            self.running[start] = op
            for field in CALLEES.get(op.opcode, ()):
                self.step += 1
                if 0 <= (callee := op.option(field)) < len(self._subgraphs):
                    self._run(callee, depth + 1)
            for tensor in op.outputs:
                first.setdefault(tensor, start)
            for tensor in op.inputs + op.outputs:
                last[tensor] = self.step
            self.spans[op] = self.spans[op][0] if op in self.spans else start, self.step
        self._hold(subgraph.outputs)

    def _hold(self, tensors: Sequence[Tensor]) -> None:
        self._work_left -= len(tensors) * (self.step > 0)
        for tensor in tensors:
            self.first.setdefault(tensor, self.step)
            self.last[tensor] = self.step

    def buffers(
        self, tensors: Mapping[Tensor, int], scratch: Mapping[Operator, Sequence[int]]
    ) -> list[Buffer]:
        """In the planner's order, which breaks its ties."""
        first, last = self.first.get, self.last.get
        return [
            *(Buffer(size, first(t, NEVER), last(t, NEVER), t) for t, size in tensors.items()),
            *(
                Buffer(size, *self.spans[op], None)
                for op, sizes in scratch.items()
                if op in self.spans
                for size in sizes
            ),
        ]


def _uses(operators: Sequence[Operator]) -> int:
    return sum([1 + len(op.inputs) + len(op.outputs) for op in operators])


def live_bytes(buffers: Sequence[Buffer], steps: int) -> list[int]:
    """By step. The last entry is for `NEVER`, so that it can be an index too."""
    changes = [0] * (steps + 3)
    for size, first, last, _ in buffers:
        changes[first + 1] += size
        changes[last + 2] -= size
    never, *by_step, _ = accumulate(changes)
    return [*by_step, never]


def planned_bytes(buffers: Sequence[Buffer]) -> int | None:
    """Largest first, each at the lowest offset that is free. None if that is too much work."""
    queue = sorted(buffers, key=attrgetter("bytes"))[::-1]  # of equals, the last comes first
    if (rivals := _earlier_rivals(queue)) is None:
        return None
    places: list[tuple[int, int]] = []
    for buffer, earlier in zip(queue, rivals, strict=True):
        size, offset = buffer.bytes, 0
        for start, end in sorted(map(places.__getitem__, earlier)):
            if start - offset >= size:
                break
            if end > offset:
                offset = end
        places.append((offset, offset + size))
    return max([end for _, end in places], default=0)


def _earlier_rivals(queue: Sequence[Buffer]) -> list[list[int]] | None:
    """For each buffer, those before it in the queue that are in use at the same time."""
    firsts, lasts = [buffer.first for buffer in queue], [buffer.last for buffer in queue]
    rivals: list[list[int]] = [[] for _ in queue]
    pairs_left = _FREE_PAIRS + _PAIRS_PER_BUFFER * len(queue)
    alive: list[int] = []
    for new in sorted(range(len(queue)), key=firsts.__getitem__):
        now = firsts[new]
        alive = [old for old in alive if lasts[old] >= now]
        if (pairs_left := pairs_left - len(alive)) < 0:
            return None
        for old in alive:
            if old < new:
                rivals[new].append(old)
            else:
                rivals[old].append(new)
        alive.append(new)
    return rivals
