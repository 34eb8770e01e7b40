"""Decodes the Tensor tables of all subgraphs at once, and finds each one's data."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from qlint.ir.dtypes import BITS
from qlint.ir.model import ExternalFault, Tensor
from qlint.reader import limits
from qlint.reader.data import Data
from qlint.reader.model.flatbuffer import Tables, damaged, truncated
from qlint.reader.model.quantization import read_quantization
from qlint.reader.model.schemas import CIRCLE, Schema
from qlint.reader.model.storage import READABLE, ByteStorage
from qlint.support.ragged import Ragged

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from qlint.support.ragged import Indices

# Gives the bytes of a file that a model names, or why they cannot be had.
OpenExternal = Callable[[str], Data | ExternalFault]

# The tensors whose data was found in another file, each with that file and its packing.
Outside = dict[Tensor, tuple[ByteStorage, str]]

_SHAPE, _TYPE, _BUFFER, _NAME, _QUANTIZATION, _VARIABLE, _SPARSITY, _SIGNATURE = range(8)
_COMPRESSION = _EXTERNAL_BUFFER = 10  # Circle's and TFLite's use of one slot
_MODEL_BUFFERS, _MODEL_EXTERNAL_GROUPS, _MODEL_EXTERNAL_BUFFERS = 4, 8, 9
_PLAIN_PACKINGS = ("", "unpacked")
_RANK_LIMIT = (limits.RANK, "dimensions in a tensor")
OUTLINES_FROM = 1000  # tensors; for fewer, finding those that are alike costs more than it saves


class Buffers:
    """Where each buffer's bytes are: inside the flatbuffer, or behind it."""

    def __init__(self, root: Tables) -> None:
        tables, _ = root.children(_MODEL_BUFFERS, limits.TENSORS, "buffers")
        starts, sizes = tables.spans(0, 1)
        far_starts, far_sizes = tables.scalar(1, "i8"), tables.scalar(2, "i8")
        behind = (sizes == 0) & (far_starts != 0) & (far_starts != 1)
        self.behind = frozenset(np.flatnonzero(behind).tolist())
        # One more, empty, so that a model with no buffers at all can still name buffer 0.
        self.starts = np.append(np.where(behind, far_starts, starts), 0)
        self.sizes = np.append(np.where(behind, far_sizes, sizes), 0)
        self.count = max(len(tables), 1)
        end = len(root.buffer.data)
        if ((self.starts < 0) | (self.sizes < 0) | (self.sizes > end - self.starts)).any():
            raise truncated(end)


def read_tensors(
    tables: Tables, layout: Ragged, buffers: Buffers, computed: NDArray[np.bool_], schema: Schema
) -> tuple[tuple[Tensor, ...], Indices]:
    """The tensors, and what each use of one costs: its scales, and a name that reports repeat.

    `computed` marks the tensors that are a subgraph's input or an operator's output.
    """
    buffer_indices = tables.scalar(_BUFFER, "u4")
    if (highest := buffer_indices.max(initial=0)) >= buffers.count:
        raise damaged(f"a tensor uses buffer {highest}, but there are only {buffers.count}")
    sizes = buffers.sizes[buffer_indices]
    shapes = tables.vectors(_SHAPE, "i4", _RANK_LIMIT)
    elements = Ragged(shapes.values.astype(np.float64), shapes.lengths).reduce(np.multiply)
    elements[shapes.lengths == 0] = 1
    variable = tables.scalar(_VARIABLE, "u1") > 0
    constant = ((sizes > 0) | (elements == 0)) & ~variable & ~computed
    encoded = tables.has(_SPARSITY)
    if schema is CIRCLE:
        encoded |= tables.scalar(_COMPRESSION, "u1") > 0

    type_codes = tables.scalar(_TYPE, "i1")
    names = {code: schema.dtype(code) for code in set(type_codes.tolist())}
    bits = np.zeros(256)  # Circle's negative codes count from the end
    bits[list(names)] = [BITS[name] if name in READABLE else 0 for name in names.values()]
    needed = np.ceil(elements * bits[type_codes] / 8)
    negative = Ragged(shapes.values < 0, shapes.lengths).reduce(np.logical_or)
    readable = constant & ~encoded & ~negative & (needed > 0) & (needed <= sizes)
    storage = ByteStorage(tables.buffer.data, tables.buffer.budget)

    subgraphs, shape_tuples = layout.owners(), shapes.tuples()
    quantizations, parameters = read_quantization(tables.table(_QUANTIZATION), schema)
    name_spans = tables.string_spans(_NAME)
    tensors = tuple(
        map(
            Tensor,
            subgraphs.tolist(),
            (np.arange(len(tables)) - layout.starts[subgraphs]).tolist(),
            repeat(cache(lambda: layout.split(tuple(tables.buffer.texts(*name_spans))))),
            [names[code] for code in type_codes.tolist()],
            shape_tuples,
            tables.vectors(_SIGNATURE, "i4", _RANK_LIMIT).tuples(),
            quantizations,
            constant.tolist(),
            variable.tolist(),
            encoded.tolist(),
            buffer_indices.tolist(),
            buffers.starts[buffer_indices].tolist(),
            sizes.tolist(),
            [storage if plain else None for plain in readable.tolist()],
        )
    )
    if len(tensors) >= OUTLINES_FROM:
        from qlint.reader.model.outlines import attach_outlines

        same_shape = np.fromiter(map(id, shape_tuples), np.uint64)
        facts = type_codes, same_shape, constant, variable, encoded, readable, sizes
        attach_outlines(tensors, facts, parameters)
    return tensors, name_spans[1] + parameters["count"]


def attach_external(
    root: Tables, tables: Tables, tensors: tuple[Tensor, ...], open_external: OpenExternal | None
) -> Outside:
    """Point tensors at data in other files."""
    identifiers: Indices = tables.scalar(_EXTERNAL_BUFFER, "u4")
    if not identifiers.any():
        return {}
    files = root.children(_MODEL_EXTERNAL_GROUPS, limits.TENSORS, "files")[0].strings(0)
    paths = [os.path.normpath(file) for file in files]  # one copy, however a file is spelt
    entries, _ = root.children(_MODEL_EXTERNAL_BUFFERS, limits.TENSORS, "buffers")
    columns = [entries.scalar(*field).tolist() for field in enumerate(("u4", "u4", "i8", "i8"))]
    places = {row[0]: row[1:] for row in zip(*columns, entries.strings(4), strict=True)}
    found: Outside = {}
    storages: dict[str, ByteStorage | ExternalFault] = {}
    for row in np.flatnonzero(identifiers).tolist():
        tensor, identifier = tensors[row], int(identifiers[row])
        if identifier not in places or places[identifier][0] >= len(files):
            raise damaged(f"tensor {tensor.index} uses an external buffer that is not defined")
        if tensor.size:
            raise damaged(f"tensor {tensor.index} has data both inside and outside the file")
        group, tensor.offset, tensor.size, packing = places[identifier]
        tensor.external, tensor.constant, tensor.outline = files[group], True, None
        packed = packing not in _PLAIN_PACKINGS
        tensor.encoded |= packed
        if (file := paths[group]) not in storages:
            limits.require(len(storages) + 1, limits.EXTERNAL_FILES, "weight files or more")
            data = open_external(file) if open_external else "unreachable"
            if isinstance(data, str):
                storages[file] = data
            else:
                root.buffer.budget.add_file(len(data))
                storages[file] = ByteStorage(data, root.buffer.budget)
        if isinstance(storage := storages[file], str):
            tensor.external_fault = storage
        elif not 0 <= tensor.offset <= tensor.offset + tensor.size <= len(storage.data):
            tensor.external_fault = "short"
        else:
            found[tensor] = storage, packing * packed
            tensor.external_fault = "packed" if packed else ""
            tensor.storage = storage if _is_plain(tensor) else None
    return found


def _is_plain(tensor: Tensor) -> bool:
    return (
        tensor.dtype in READABLE
        and not tensor.encoded
        and min(tensor.shape, default=1) > 0
        and tensor.elements * BITS[tensor.dtype] <= tensor.size * 8
    )
