"""How far from zero each channel of quantized weights reaches, for many layers at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import log2, prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qlint.analysis.measures import Measures
from qlint.ir.dtypes import BITS, NARROW
from qlint.ir.model import Tensor

if TYPE_CHECKING:
    from numpy.typing import NDArray

Channels = tuple[Tensor, int]  # weights, and the axis of their channels

# NumPy's cost per call outweighs the work on small weights, so those of one shape go together.
_SMALL_BYTES = 1 << 12
_BATCH = 256


class Peaks(NamedTuple):
    """Of the channels' largest distances from the zero point, in steps."""

    channels: int
    zeros: int  # channels that are all zero
    weakest: int
    weakest_above_zero: int
    strongest: int

    def bits(self, weights: Tensor) -> float:
        """The bits that it takes to count across the weakest channel's values."""
        # With a scale of its own, a channel is zero only if it was pruned, which loses nothing.
        peak = self.weakest_above_zero if weights.quantization.count > 1 else self.weakest
        return round(min(log2(2 * max(peak, 0) + 1), float(BITS[weights.dtype])), 2)


def measure_peaks(wanted: Iterable[Channels], measures: Measures) -> dict[Channels, Peaks]:
    """Weights that cannot be read are left out."""
    alike: dict[tuple[int, object], list[Tensor]] = defaultdict(list)
    for weights, axis in dict.fromkeys(wanted):
        if weights.storage and weights.dtype in NARROW and 0 <= axis < len(weights.shape):
            alike[axis, (weights.storage, weights.dtype, weights.shape)].append(weights)
    found: dict[Channels, Peaks] = {}
    for (axis, _), group in alike.items():
        step = _BATCH if is_small(group[0]) else 1
        for batch in (group[start : start + step] for start in range(0, len(group), step)):
            if (peaks := channel_peaks(batch, axis, measures)) is not None:
                found.update(zip(((w, axis) for w in batch), _summaries(peaks), strict=True))
    return found


def channel_peaks(
    batch: Sequence[Tensor], axis: int, measures: Measures
) -> NDArray[np.int64] | None:
    """A row of peaks for each tensor: for one of any size, or for several small ones alike."""
    first = batch[0]
    extremes: Sequence[NDArray[Any]] | None
    if first.storage and is_small(first):
        shape = len(batch), prod(first.shape[:axis]), first.shape[axis], -1
        values = first.storage.joined(batch).reshape(shape)
        extremes = values.min((1, 3)), values.max((1, 3))
    elif not (extremes := measures.extremes(first, axis)):
        return None
    low, high = (np.atleast_2d(extreme).astype(np.int64) for extreme in extremes)
    firsts = np.array([[weights.quantization.zero_point] for weights in batch])
    zero = firsts.repeat(low.shape[1], 1)
    for row, quantization in enumerate(weights.quantization for weights in batch):
        uneven = quantization.min_zero_point != quantization.max_zero_point
        if uneven and quantization.zero_point_count == low.shape[1]:
            zero[row] = quantization.zero_points
    peaks: NDArray[np.int64] = np.maximum(high - zero, zero - low)
    return peaks


def may_be_zero(weights: Tensor, axis: int, share: float) -> bool:
    """False if the first values of enough channels show that fewer than this share are zero.

    It spares a scan of large weights, which nearly always have few such channels.
    """
    if not weights.storage or weights.dtype not in NARROW or is_small(weights) or axis != 0:
        return True
    channels, zero = prod(weights.shape[:1]), weights.quantization.zero_point
    needed = int((1 - share) * channels) + 1
    unseen = needed + needed // 8  # a live channel's first value is now and then zero
    for rows in weights.storage.rows(weights, weights.elements // channels):
        needed -= int((rows[:unseen, 0] != zero).sum())
        if (unseen := unseen - len(rows)) <= 0:
            break
    return needed > 0


def is_small(weights: Tensor) -> bool:
    return BITS[weights.dtype] >= 8 and weights.elements <= _SMALL_BYTES


def _summaries(peaks: NDArray[np.int64]) -> Iterable[Peaks]:
    strongest = peaks.max(1)
    above_zero = np.where(peaks > 0, peaks, strongest[:, None])
    columns = (peaks == 0).sum(1), peaks.min(1), above_zero.min(1), strongest
    return map(Peaks, [peaks.shape[1]] * len(peaks), *(column.tolist() for column in columns))
