"""Many vectors of different lengths, handled with a few NumPy calls."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Indices = NDArray[np.int64]

T = TypeVar("T")


def bounds_of(lengths: Indices) -> Indices:
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:])
    return bounds


def runs(starts: Indices, lengths: Indices, step: int = 1) -> Indices:
    """Concatenate `start, start + step, ...`, with `length` terms for each start."""
    bounds = bounds_of(lengths)
    positions = np.repeat(starts - bounds[:-1] * step, lengths)
    positions += np.arange(0, bounds[-1] * step, step)
    return positions


class Ragged:
    """Vectors laid end to end in `values`."""

    __slots__ = ("bounds", "lengths", "values")

    def __init__(self, values: NDArray[Any], lengths: Indices) -> None:
        self.values = values
        self.lengths = lengths
        self.bounds = bounds_of(lengths)

    @property
    def starts(self) -> Indices:
        return self.bounds[:-1]

    def owners(self) -> Indices:
        """For each value, the number of the vector it is in."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def first(self) -> NDArray[Any]:
        """Each vector's first value, or 0."""
        return self._where_filled(self.values[self.starts[self.lengths > 0]])

    def reduce(self, function: np.ufunc) -> NDArray[Any]:
        """Reduce each vector, giving 0 for an empty one."""
        return self._where_filled(function.reduceat(self.values, self.starts[self.lengths > 0]))

    def _where_filled(self, results: NDArray[Any]) -> NDArray[Any]:
        column = np.zeros(len(self.lengths), results.dtype)
        column[self.lengths > 0] = results
        return column

    def split(self, items: tuple[T, ...]) -> list[tuple[T, ...]]:
        """Cut `items`, one for each value, where the vectors end."""
        if not items:
            return [()] * len(self.lengths)
        return [items[start:stop] for start, stop in pairwise(self.bounds.tolist())]

    def tuples(self) -> list[tuple[Any, ...]]:
        """Equal vectors share one tuple."""
        if not len(self.values):
            return [()] * len(self.lengths)
        items, known = tuple(self.values.tolist()), dict[tuple[Any, ...], tuple[Any, ...]]()
        spans = pairwise(self.bounds.tolist())
        return [known.setdefault(part := items[start:stop], part) for start, stop in spans]
