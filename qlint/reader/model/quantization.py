"""Decodes the QuantizationParameters tables of all tensors at once."""

from __future__ import annotations

from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from qlint.ir.model import NO_QUANTIZATION, Blocks, Quantization
from qlint.reader import limits
from qlint.reader.model.flatbuffer import Tables
from qlint.reader.model.schemas import Schema
from qlint.support.ragged import Ragged, runs

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MIN, _MAX, _SCALE, _ZERO_POINT, _DETAILS_TYPE, _DETAILS, _AXIS = range(7)


def read_quantization(all_tables: Tables, schema: Schema) -> list[Quantization]:
    tables = all_tables.only(all_tables.present)
    scales, zero_points = tables.vectors(_SCALE, "f4"), tables.vectors(_ZERO_POINT, "i8")
    minimums, maximums = tables.vectors(_MIN, "f4"), tables.vectors(_MAX, "f4")
    columns = (
        scales.lengths,
        zero_points.lengths,
        tables.scalar(_AXIS, "i4"),
        scales.first(),
        zero_points.first(),
        scales.reduce(np.minimum),
        scales.reduce(np.maximum),
        zero_points.reduce(np.minimum),
        zero_points.reduce(np.maximum),
        minimums.lengths,
        maximums.lengths,
        _narrowest(minimums, maximums),
        scales.starts,
        zero_points.starts,
    )
    pool = repeat((scales.values, zero_points.values))
    decoded = list(map(Quantization, *[column.tolist() for column in columns], pool))
    for row, replacement in _details(tables, schema).items():
        # Runtimes pass over details that they do not know, and use the plain scales.
        if replacement.blocks or not decoded[row].count:
            decoded[row] = replacement
    remaining = iter(decoded)
    return [next(remaining) if has else NO_QUANTIZATION for has in all_tables.present.tolist()]


def _narrowest(minimums: Ragged, maximums: Ragged) -> NDArray[np.float32]:
    paired = np.minimum(minimums.lengths, maximums.lengths)
    low = minimums.values[runs(minimums.starts, paired)]
    high = maximums.values[runs(maximums.starts, paired)]
    return Ragged(high - low, paired).reduce(np.minimum)


def _details(tables: Tables, schema: Schema) -> dict[int, Quantization]:
    """The tensors whose `details` replace their plain parameters, by row."""
    kinds = tables.scalar(_DETAILS_TYPE, "u1") * tables.has(_DETAILS)
    found: dict[int, Quantization] = {}
    for kind in set(kinds.tolist()) - {0}:
        details = tables.only(kinds == kind).table(_DETAILS)
        rows = np.flatnonzero(kinds == kind).tolist()
        if kind not in (schema.blockwise_details, schema.multi_axis_details):
            found.update((row, Quantization(opaque=True)) for row in rows)
            continue
        numbers = [details.scalar(slot, "i4").tolist() for slot in range(3)]
        vectors = details.vectors(3, "i4", (limits.RANK, "dimensions in a block")).tuples()
        for row, scales, zero_points, size, vector in zip(rows, *numbers, vectors, strict=True):
            shape, axes = (vector, None) if kind == schema.blockwise_details else ((), vector)
            found[row] = Quantization(blocks=Blocks(scales, zero_points, size, shape, axes))
    return found
