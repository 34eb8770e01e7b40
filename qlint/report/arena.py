"""The memory that TFLite Micro needs for a model. docs/memory.md describes the figures."""

from collections.abc import Mapping
from typing import NamedTuple

from qlint.support import wording

_HELD_SHOWN = 3


class Held(NamedTuple):
    """A buffer that is in use at the peak."""

    subgraph: int
    tensor: int | None  # None: a kernel's scratch buffer
    name: str  # untrusted
    bytes: int
    short_name: str


class Peak(NamedTuple):
    """The operator at which most bytes are in use."""

    subgraph: int
    operator: int
    opcode: str
    layer: str  # untrusted
    bytes: int
    tensors: tuple[Held, ...]  # largest first

    @property
    def makeup(self) -> str:
        """Untrusted text."""
        parts = [
            f"{held.short_name or f'tensor {held.tensor}'} {wording.size(held.bytes)}"
            for held in self.tensors[:_HELD_SHOWN]
        ]
        others = len(self.tensors) - len(parts)
        return " + ".join(parts) + f" + {others:,} more" * bool(others)


class Arena(NamedTuple):
    """In bytes, with the reference kernels."""

    activations: int  # the planned tensors and scratch buffers
    total: int  # with 64-bit pointers
    total_32_bit: int
    enough: int  # with either, and with the room that loading takes for a moment
    peak: Peak | None
    omitted: tuple[str, ...]  # what the figures leave out, which makes them lower bounds
    live: Mapping[tuple[int, int], int]  # the bytes in use at each operator that runs

    def lines(self) -> list[str]:
        """What a report says under the verdict. Untrusted text."""
        lead = "arena: at least" if self.omitted else "arena:"
        lines = [
            f"{lead} {self.total_32_bit:,} bytes with 32-bit pointers, {self.total:,} with 64-bit; "
            f"{self.activations:,} are activations",
            *(f"not counted: {part}" for part in self.omitted),
        ]
        if peak := self.peak:
            where = f"{peak.subgraph}:" * bool(peak.subgraph) + f"{peak.operator} {peak.opcode}"
            lines.append(f"peak: {wording.size(peak.bytes)} at op {where}: {peak.makeup}")
        return lines
