"""The mean and mean square of each channel of weights, from a bounded sample."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from qlint.ir.dtypes import FLOATS, NARROW
from qlint.ir.model import Tensor

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Vector = NDArray[np.float32]

# Training puts a layer's channels in no order, so the first ones are a fair sample.
_USUAL_VALUES = 1 << 14
_FEWEST_CHANNELS = 16
_MOST_VALUES = 1 << 18


class Moments:
    """Of the first channels of some weights, or of all if they are few. In steps."""

    def __init__(self, steps: Vector, terms: int) -> None:
        """`steps` has a row for each channel, and a whole channel has `terms` weights."""
        self.terms = terms
        self._mean: Vector = np.einsum("ij->i", steps) / steps.shape[1]
        self._mean_square: Vector = np.einsum("ij,ij->i", steps, steps) / steps.shape[1]

    def norms(self, weights: Tensor) -> Vector:
        """What each channel multiplies independent noise by."""
        return self._real(np.sqrt(self._mean_square * self.terms), weights)

    def sums(self, weights: Tensor) -> Vector:
        """What each channel multiplies a uniform input by."""
        return self._real(self._mean * self.terms, weights)

    def _real(self, steps: Vector, weights: Tensor) -> Vector:
        quantization = weights.quantization
        return steps * quantization.scales[: len(steps)] if quantization.count else steps

    @property
    def rounding(self) -> float:
        """The power of the weights' rounding error over their own, averaged over the channels.

        Rounding adds 1/12 of a step squared to each weight. A channel that is all zero counts as
        exact, since it may have been dead before.
        """
        live = self._mean_square[self._mean_square > 0]
        return float((1 / np.maximum(12 * live, 1)).sum()) / len(self._mean_square)


def has_moments(weights: Tensor, axis: int) -> bool:
    """Whether they are a matrix of channels, in float or with a plain scale for each."""
    shape, scales = weights.shape, weights.quantization.count
    if len(shape) < 2 or min(shape) < 1 or axis not in (0, len(shape) - 1):
        return False
    if weights.dtype in FLOATS:
        return not scales
    return weights.dtype in NARROW and scales in (1, shape[axis])


def measure_moments(weights: Tensor, axis: int) -> Moments | None:
    channels, quantization = weights.shape[axis], weights.quantization
    terms = weights.elements // channels
    whole, width = (channels, terms) if axis == 0 else (terms, channels)
    wanted = max(_USUAL_VALUES // width, _FEWEST_CHANNELS) if axis == 0 else whole
    part = max(min(whole, wanted, _MOST_VALUES // width), 1), min(width, _MOST_VALUES)
    values = (weights if part == (whole, width) else replace(weights, shape=part)).values()
    if values is None:
        return None
    steps = values.astype(np.float32).reshape(part)
    steps = steps if axis == 0 else steps.T
    if quantization.min_zero_point or quantization.max_zero_point:
        steps -= np.resize(quantization.zero_points, (len(steps), 1))
    return Moments(steps, terms)
