"""Finds the tensors of a large model that are alike, and gives each group one `Tensor.outline`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlint.ir.model import Tensor

_EXTREMES = {
    "min_scale": np.minimum,
    "max_scale": np.maximum,
    "min_zero_point": np.minimum,
    "max_zero_point": np.maximum,
}
_EQUAL = "count", "zero_point_count", "axis", "details"


def attach_outlines(
    tensors: Sequence[Tensor], facts: Sequence[NDArray[Any]], parameters: Mapping[str, NDArray[Any]]
) -> None:
    """Tensors are alike if they agree in all `facts`, and in how many `parameters` they have."""
    keys = [*facts, *(parameters[name] for name in _EQUAL)]
    order = np.lexsort(keys)
    begins = np.zeros(len(order), bool)
    begins[0] = True
    for key in keys:
        begins[1:] |= np.diff(key[order]) != 0
    starts = np.flatnonzero(begins)
    groups = np.split(order, starts[1:])
    extremes = {n: fold.reduceat(parameters[n][order], starts) for n, fold in _EXTREMES.items()}
    for number, rows in enumerate(groups):
        if len(rows) > 1:
            first = tensors[rows[0]]
            widest = {name: column.item(number) for name, column in extremes.items()}
            outline = replace(first, quantization=replace(first.quantization, **widest))
            for row in rows.tolist():
                tensors[row].outline = outline
