"""What the user asks of a model."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

# What can be asked for, in the words that rules give for `needs`.
Demand = Literal[
    "granularity",
    "granularity channel",
    "granularity layer",
    "granularity block",
    "strict",
    "scheme",
    "io",
    "target",
    "against",
    "samples",
    "max-arena",
]


class OneLayer(NamedTuple):
    """An entry in ONE's per-layer quantization config."""

    name: str
    dtype: str
    granularity: str
    alternate: str = ""  # the label of the alternative list it is in, or "" for the main list


class OneConfig(NamedTuple):
    path: str
    dtype: str | None
    granularity: str | None
    layers: tuple[OneLayer, ...]


SYNTHETIC, IMAGENET = "synthetic", "imagenet"
Pixels = tuple[float, float] | str  # what black and white become, or `IMAGENET`


class Sampling(NamedTuple):
    """What to run the model on, and how accurate it must be."""

    samples: str | Mapping[str, object]  # a path, `SYNTHETIC`, or arrays by name
    reference: str | bytes | None
    pixels: Pixels | None
    min_snr: float | None
    min_agreement: float | None  # in percent
    time_limit: float  # in seconds, for one step

    @property
    def has_minimum(self) -> bool:
        return self.min_snr is not None or self.min_agreement is not None


class Policy(NamedTuple):
    granularity: str = "any"
    operator_granularity: Mapping[str, str] = {}
    strict: bool = False
    scheme: str | None = None
    io: tuple[str, str] | None = None  # the input and the output type
    targets: tuple[str, ...] = ()
    one_config: OneConfig | None = None
    against: str | None = None  # the old model, or a folder of them
    sampling: Sampling | None = None
    max_arena: int | None = None  # in bytes

    def granularity_of(self, opcode: str) -> str:
        return self.operator_granularity.get(opcode, self.granularity)

    @property
    def demands(self) -> set[str]:
        """Each `Demand` that it makes."""
        modes = {self.granularity, *self.operator_granularity.values()} - {"any"}
        others = {
            "granularity": modes,
            "strict": self.strict,
            "scheme": self.scheme,
            "io": self.io,
            "target": self.targets,
            "against": self.against,
            "samples": self.sampling,
            "max-arena": self.max_arena,
        }
        return {f"granularity {mode}" for mode in modes} | {key for key in others if others[key]}

    @property
    def demands_granularity(self) -> bool:
        return "granularity" in self.demands
