"""What running a model showed. docs/accuracy.md describes the figures."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from qlint.support import wording

Verdict = Literal["healthy", "doubtful", "ruined", "below-minimum"]
VERDICTS: tuple[Verdict, ...] = ("healthy", "doubtful", "ruined", "below-minimum")

# What a layer's damage comes from. Clipping means that calibration missed values of the samples.
Damage = Literal["rounding", "clipping", "weights"]

Quantizer = Literal["tensorflow", "tensorflow-qat", "litert-quantizer", "pt2e"]

MOST_DB = 100.0  # stands for no difference at all
_OUTPUTS_SHOWN = 6


class Figures(NamedTuple):
    """How near one output is to the float model's."""

    name: str  # untrusted
    subgraph: int
    tensor: int
    snr_db: float
    cosine: float
    agreement: float | None  # the share of equal top-1 choices; None if it holds no scores
    verdict: Verdict

    @property
    def words(self) -> str:
        noise = f"{decibels(self.snr_db)}, cosine {self.cosine:.3f}"
        if self.agreement is None:
            return noise
        return f"top-1 agreement {100 * self.agreement:.3g}%, {noise}"


class Culprit(NamedTuple):
    subgraph: int
    operator: int
    layer: str  # its short name; untrusted
    snr_db: float  # of the worst output, when this layer alone is quantized
    cause: Damage


class Loss(NamedTuple):
    """One comparison with a float model and, if it went badly, the layers to blame."""

    outputs: tuple[Figures, ...]
    culprits: tuple[Culprit, ...] = ()
    spared: Figures | None = None  # the worst output, with the culprits left in float
    recipe: tuple[str, ...] = ()  # Python lines that leave them so; untrusted

    @property
    def worst(self) -> Figures:
        return max(self.outputs, key=lambda it: (VERDICTS.index(it.verdict), -it.snr_db))


class Accuracy(NamedTuple):
    reference: str | None  # None: the model's own float twin
    samples: int
    synthetic: bool
    quantizer: Quantizer  # that the recipes are for
    measured: Loss
    estimated: Loss | None = None  # of the weights, which the twin shares with the model
    assumed: tuple[str, ...] = ()  # about the samples
    gaps: tuple[str, ...] = ()  # what could not be measured
    layers: Mapping[tuple[int, int], float] = {}  # the dB left at each operator's output

    @property
    def outputs(self) -> tuple[Figures, ...]:
        return self.measured.outputs

    @property
    def culprits(self) -> tuple[Culprit, ...]:
        return self.measured.culprits

    @property
    def sample_words(self) -> str:
        return wording.count(self.samples, "synthetic sample" if self.synthetic else "sample")

    def lines(self) -> list[str]:
        """What a report says under the model's name. Untrusted text."""
        against = self.reference or "its float twin"
        lines = [f"on {self.sample_words}, against {against}", *self.assumed]
        worst_first = sorted(self.outputs, key=lambda output: output.snr_db)
        shown = (
            self.outputs if len(self.outputs) <= _OUTPUTS_SHOWN else worst_first[:_OUTPUTS_SHOWN]
        )
        lines += (f"{output.name[-60:]}: {output.words}" for output in shown)
        if others := len(self.outputs) - len(shown):
            lines.append(f"{wording.count(others, 'better output')}, which the JSON report has")
        if self.estimated:
            guess = decibels(self.estimated.worst.snr_db)
            lines.append(
                f"the twin has the same weights; their rounding alone leaves about {guess}"
            )
        return lines


def decibels(snr_db: float) -> str:
    return f"{snr_db:.1f} dB" if snr_db < MOST_DB else f"over {MOST_DB:.0f} dB"
