"""What changed since an old model. `qlint.review.compare` fills these in."""

from typing import Literal, NamedTuple

Trend = Literal["worse", "better", "changed"]


class Change(NamedTuple):
    """One difference. Indices are the new model's, and None for what only the old one has."""

    kind: str
    effect: Trend
    before: str
    after: str
    subgraph: int | None = None
    operator: int | None = None
    tensor: int | None = None
    name: str | None = None  # the layer's or tensor's; untrusted
    port: str | None = None  # as in "output 1"
    target: str | None = None
    short_name: str = ""  # what reports call the layer
    part: str | None = None  # of the layer or model: an option, "input 2", a key; untrusted
