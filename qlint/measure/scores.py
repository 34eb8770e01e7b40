"""Sums up, a sample at a time, how far an output is from the float model's, and judges it."""

from math import log10
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlint.analysis.policy import Sampling
from qlint.ir.graph import Graph, Node
from qlint.ir.model import Tensor
from qlint.ir.ops import Trait
from qlint.measure.loaded import Port
from qlint.report.accuracy import MOST_DB, Figures, Verdict

_PROBABILITIES = ("SOFTMAX", "LOG_SOFTMAX", "LOGISTIC")
_SCORING = (*_PROBABILITIES, "FULLY_CONNECTED", "CONV_2D")
_KEEP_SCORES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "MEAN", "AVERAGE_POOL_2D", "RESIZE_BILINEAR")
# After these, a slight difference puts other values in a place, so a large one proves nothing.
_UNSTEADY = {
    *("TOPK_V2", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "WHERE", "UNIQUE"),
    *("MULTINOMIAL", "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"),
}

_FAINT = 1 / 32
_STEADY = 1e-10  # a smaller share of the power is only the rounding of floats
_CLOSE_DB = 30  # an error of 3% of the output, offset and all
_FEWEST_CHOICES = 8  # with fewer, the top-1 agreement is chance
_FEWEST_VALUES = 8  # in all samples together; fewer may lie near 0 by chance
_FEWEST_TO_CENTRE = 8  # values in one sample's output


class Score:
    def __init__(self, graph: Graph, port: Port, name: str, ranked: bool = False) -> None:
        """With `ranked`, the output is taken for scores whatever computes it."""
        self._port, self._name, self._graph = port, name, graph
        self._ranked = ranked or holds_scores(graph, port.tensor)
        self.noise = self._peak = self._plain_noise = self._cosines = 0.0
        self._squares = self._centred_squares = self._product = self._got_squares = 0.0
        self._values = self._rows = self._runs = self._choices = self._agreed = 0
        self._sum = 0.0
        maker = _maker(graph, port.tensor)
        self._opcode = maker.opcode if maker else ""

    def add(self, right: NDArray[Any], got: NDArray[Any]) -> float:
        """Returns this sample's noise."""
        before = self.noise
        self._runs += 1
        if right.shape != got.shape or right.dtype.kind != "f":
            self._add_choices(right, got)
        elif right.size:
            self._add_numbers(right.astype(np.float64), got.astype(np.float64))
        return self.noise - before

    def _add_choices(self, right: NDArray[Any], got: NDArray[Any]) -> None:
        """Indices and flags count as one-hot vectors: they are equal, or at right angles."""
        count = max(right.size, got.size, 1)
        alike = right.shape == got.shape
        agreed = count - int(np.count_nonzero(right != got)) if alike else 0
        self._choices += count
        self._agreed += agreed
        self._cosines += agreed / count
        self._squares += count
        self._centred_squares += count
        self.noise += 2 * (count - agreed)
        self._plain_noise += 2 * (count - agreed)

    def _add_numbers(self, right: NDArray[np.float64], got: NDArray[np.float64]) -> None:
        sound = np.isfinite(right)
        if not sound.all():  # the float model's own NaN or infinity says nothing of quantization
            right, got = np.where(sound, right, 0), np.where(sound, got, 0)
        got = np.nan_to_num(got, nan=1e30, posinf=1e30, neginf=-1e30)
        error = (got - right).ravel()
        squares, got_squares = float(np.vdot(right, right)), float(np.vdot(got, got))
        product = float(np.vdot(right, got))
        self._values += int(sound.sum())
        self._rows += right.size // right.shape[-1] if right.ndim else 1
        self._sum += float(right.sum())
        self._peak = max(self._peak, float(right.max()), float(got.max()))
        self._squares += squares
        self._got_squares += got_squares
        self._product += product
        self._cosines += _cosine(product, squares, got_squares)
        self._plain_noise += float(error @ error)
        # Scores share an offset that means nothing, and would drown what does.
        self._centred_squares += float(right.var() * right.size)
        centred = self._ranked and right.size >= _FEWEST_TO_CENTRE
        self.noise += float(error.var() * error.size if centred else error @ error)
        if self._ranked and right.ndim and right.shape[-1] > 1:
            self._choices += right.size // right.shape[-1]
            self._agreed += int(np.count_nonzero(right.argmax(-1) == got.argmax(-1)))

    @property
    def is_wide(self) -> bool:
        return not self._values or self._values >= _FEWEST_TO_CENTRE * self._runs

    @property
    def is_empty(self) -> bool:
        return not (self._values or self._choices)

    @property
    def relative_noise(self) -> float:
        return _ratio(self.noise, self._varying_power() or self._squares)

    def _varying_power(self) -> float:
        """The float output's power without its offset, or 0 if the two cannot be told apart."""
        if self.is_wide:
            return self._centred_squares
        # A single number varies only between samples. A probability need not: all may be one class.
        if self._values == self._runs >= _FEWEST_VALUES and self._opcode not in _PROBABILITIES:
            power = self._squares - self._sum**2 / self._values
            return power if power > _STEADY * self._squares else 0
        return 0

    def figures(self, sampling: Sampling) -> Figures:
        agreement = self._agreed / self._choices if self._choices else None
        snr_db = decibels_of(self.relative_noise)
        # A single number's cosine is only its sign, so those of all samples are taken together.
        pooled = _cosine(self._product, self._squares, self._got_squares)
        cosine = pooled if self._values == self._runs else self._cosines / max(self._runs, 1)
        if sampling.has_minimum:
            low = (sampling.min_snr is not None and snr_db < sampling.min_snr) or (
                agreement is not None and 100 * agreement + 1e-9 < (sampling.min_agreement or 0)
            )
            verdict: Verdict = "below-minimum" if low else "healthy"
        else:
            verdict = self._verdict(snr_db, cosine, agreement)
        tensor = self._port.tensor
        agreement = None if agreement is None else round(agreement, 4)
        place = self._name, tensor.subgraph, tensor.index
        return Figures(*place, snr_db, round(cosine, 4), agreement, verdict)

    def _verdict(self, snr_db: float, cosine: float, agreement: float | None) -> Verdict:
        """docs/accuracy.md gives these bounds, and how they were found."""
        if self._choices < _FEWEST_CHOICES:
            agreement = None
        if self.is_faint:
            return "healthy"
        plain_db = decibels_of(_ratio(self._plain_noise, self._squares))
        lost = (
            (agreement is not None and agreement < 0.5)
            or cosine < 0.92
            or plain_db < 7
            or (snr_db < 3 and self.is_wide)
        )
        # A nearly level output, such as a steady forecast, may be all offset and still be right.
        excused = plain_db >= _CLOSE_DB or (agreement is not None and agreement >= 0.8)
        if lost and snr_db < 12 and not excused and self._is_conclusive():
            return "ruined"
        if agreement is None:
            return "doubtful" if snr_db < 13 else "healthy"
        doubtful = snr_db < 6 or (agreement < 0.85 and snr_db < 20)
        return "doubtful" if doubtful else "healthy"

    def _is_conclusive(self) -> bool:
        if any(node.opcode in _UNSTEADY for node in self._graph.upstream([self._port.tensor])):
            return False
        if self._opcode in _PROBABILITIES:  # any quantizer tips a few close calls
            return self._rows >= _FEWEST_CHOICES
        return self._values >= _FEWEST_VALUES or self._choices >= _FEWEST_CHOICES

    @property
    def is_faint(self) -> bool:
        """Whether both sides give probabilities so near 0 that any quantizer rounds them away."""
        return self._opcode == "LOGISTIC" and self._values > 0 and self._peak < _FAINT


def holds_scores(graph: Graph, output: Tensor) -> bool:
    maker = _maker(graph, output)
    if maker is None or maker.opcode not in _SCORING or output.shape[-1:] in ((), (1,)):
        return False
    # A feature map, a detector's scores and an autoencoder's output have no one class to pick.
    one_row = output.elements == output.shape[0] * output.shape[-1]
    if maker.opcode in ("CONV_2D", "LOGISTIC") and not one_row:
        return False
    mirrors_input = any(output.shape == tensor.shape for tensor in graph.interface[0])
    return "SOFTMAX" in maker.opcode or (maker.activation == "NONE" and not mirrors_input)


def _maker(graph: Graph, tensor: Tensor) -> Node | None:
    """The operator that computes an output, before it is converted, reshaped or averaged."""
    seen = set()
    while (node := graph.producers.get(tensor)) and node not in seen:
        if node.opcode not in _KEEP_SCORES and Trait.CONVERTS not in node.row.traits:
            break
        seen.add(node)
        tensor = node.input
    return node


def decibels_of(relative_noise: float) -> float:
    least = 10 ** (-MOST_DB / 10)
    return round(-10 * log10(min(max(relative_noise, least), 1 / least)), 1) + 0.0


def _ratio(noise: float, signal: float) -> float:
    return noise / signal if signal > 0 else float("inf") if noise > 0 else 0.0


def _cosine(product: float, squares: float, other_squares: float) -> float:
    norms = float(np.sqrt(squares) * np.sqrt(other_squares))
    return product / norms if norms else float(squares == other_squares)
