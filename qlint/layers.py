"""The per-layer summary's values. docs/review.md describes them."""

from collections.abc import Mapping
from typing import NamedTuple


class Weights(NamedTuple):
    """An operator's stored weights. Of several matrices, the first gives the type and shape."""

    type: str
    shape: tuple[int, ...]
    bytes: int
    granularity: str | None = None  # layer, channel or block; None if they are not quantized
    axis: int | None = None  # of per-channel scales
    block_size: int | None = None
    channels: int | None = None
    min_scale: float | None = None
    max_scale: float | None = None
    bits: float | None = None  # that the weakest channel uses; None if they cannot be measured


class Layer(NamedTuple):
    """One operator. Its name and custom code come from the model and are untrusted."""

    subgraph: int
    operator: int
    opcode: str
    custom_code: str | None
    name: str  # its output's, as are the shape, scale, zero point and range
    sources: tuple[int, ...]  # the operators in its subgraph whose outputs it reads
    arithmetic: str  # integer, hybrid, float, conversion or other
    input_type: str | None
    output_type: str | None
    shape: tuple[int, ...]
    scale: float | None
    zero_point: int | None
    range: tuple[float, float] | None  # the real values it can hold; None without a sound scale
    weights: Weights | None
    placement: Mapping[str, str]  # by target: accepted, removed, cpu, wrong or refused
    snr_db: float | None = None  # of its output on `--samples`, with all the damage before it
    live_bytes: int | None = None  # of TFLite Micro's arena, in tensors and scratch, as it runs
    short_name: str = ""  # what reports call it

    @property
    def position(self) -> tuple[int, int]:
        return self.subgraph, self.operator


class Port(NamedTuple):
    """An input or output of the model, as far as an application can depend on it."""

    subgraph: int
    tensor: int
    name: str
    type: str
    shape: tuple[int, ...]  # with -1 for dynamic extents
    parameters: str  # its scale and zero point in words, to the last digit


def grain_words(weights: Weights) -> str:
    if weights.granularity == "block":
        return f"blocks of {weights.block_size}" if weights.block_size else "blocks"
    return {"layer": "per-tensor", "channel": "per-channel", None: ""}[weights.granularity]


def range_words(ends: tuple[float, float]) -> str:
    return "..".join(map(figure, ends))


def figure(value: float) -> str:
    """Three digits, which is what a reader compares."""
    return f"{value:.0f}" if 100 <= abs(value) < 1e5 else f"{value:.3g}".replace("e-0", "e-")
