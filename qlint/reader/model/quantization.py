"""Decodes the QuantizationParameters tables of all tensors at once."""

from __future__ import annotations

from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from qlint.ir.model import NO_QUANTIZATION, Blocks, Quantization
from qlint.reader import limits
from qlint.reader.model.flatbuffer import Tables
from qlint.reader.model.schemas import Schema
from qlint.support.ragged import Ragged, runs

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MIN, _MAX, _SCALE, _ZERO_POINT, _DETAILS_TYPE, _DETAILS, _AXIS = range(7)


def read_quantization(
    tables: Tables, schema: Schema
) -> tuple[list[Quantization], dict[str, NDArray[Any]]]:
    """Each tensor's parameters, and the same by field. `details` is unique where they have any."""
    scales, zero_points = tables.vectors(_SCALE, "f4"), tables.vectors(_ZERO_POINT, "i8")
    minimums, maximums = tables.vectors(_MIN, "f4"), tables.vectors(_MAX, "f4")
    columns = {  # in the order of `Quantization`'s fields
        "count": scales.lengths,
        "zero_point_count": zero_points.lengths,
        "axis": tables.scalar(_AXIS, "i4"),
        "scale": scales.first(),
        "zero_point": zero_points.first(),
        "min_scale": scales.reduce(np.minimum),
        "max_scale": scales.reduce(np.maximum),
        "min_zero_point": zero_points.reduce(np.minimum),
        "max_zero_point": zero_points.reduce(np.maximum),
        "min_count": minimums.lengths,
        "max_count": maximums.lengths,
        "narrowest_statistics": _narrowest(minimums, maximums),
        "scale_start": scales.starts,
        "zero_point_start": zero_points.starts,
    }
    pool = repeat((scales.values, zero_points.values))
    given = map(
        Quantization, *[column[tables.present].tolist() for column in columns.values()], pool
    )
    decoded = [next(given) if has else NO_QUANTIZATION for has in tables.present.tolist()]
    columns["details"] = np.zeros(len(tables), np.int64)
    for row, replacement in _details(tables, schema).items():
        # Runtimes pass over details that they do not know, and use the plain scales.
        if replacement.blocks or not decoded[row].count:
            decoded[row], columns["details"][row] = replacement, row + 1
    return decoded, columns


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
