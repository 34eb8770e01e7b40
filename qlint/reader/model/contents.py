"""Reads what `Model` leaves in the file: all stored values, all options, and the metadata."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qlint.ir.model import Operator, Options, Storage, Tensor
from qlint.reader import limits
from qlint.reader.model.digests import Digests, digest
from qlint.reader.model.flatbuffer import Tables
from qlint.reader.model.option_tables import read_options
from qlint.reader.model.schemas import CIRCLE, Schema
from qlint.reader.model.tensors import Buffers, Outside

_METADATA = 6
_SPARSITY, _COMPRESSION = 6, 10
_CUSTOM_OPTIONS, _FAR_OPTIONS_OFFSET, _FAR_OPTIONS_SIZE = 5, 9, 10
_INDEX_BYTES = {1: 4, 2: 2, 3: 1}  # by member of the SparseIndexVector union

# TFLite Micro's earlier compression keeps tables of values in buffers that only this entry names.
_NAMES_BUFFERS = "COMPRESSION_METADATA"
_VERSION = "schema version"  # not an entry, but runtimes refuse all versions but one


class ContentReader:
    def __init__(self, root: Tables, schema: Schema, buffers: Buffers) -> None:
        self._root, self._schema, self._buffers = root, schema, buffers
        self._digests = Digests(root.buffer.data)

    def digests(
        self, tables: Tables, tensors: Sequence[Tensor], outside: Outside
    ) -> dict[Tensor, bytes | None]:
        inside = [t for t in tensors if t.size and t.external is None and not t.decoding]
        found: dict[Tensor, bytes | None] = {t: None for t in tensors if t.external is not None}
        found.update(_stored(self._digests, inside))
        files = defaultdict(list)
        for tensor, (file, _) in outside.items():
            files[file].append(tensor)
        for file, held in files.items():
            for tensor, value in _stored(Digests(file.data), held):
                found[tensor] = value + outside[tensor][1].encode()
        decoded: dict[tuple[Storage, str, int], bytes] = {}
        for tensor in tensors:
            if tensor.decoding and (storage := tensor.storage):
                if (key := (storage, tensor.dtype, tensor.elements)) not in decoded:
                    decoded[key] = digest(rows.tobytes() for rows in storage.rows(tensor, 1))
                found[tensor] = decoded[key]
        for row, encoding in self._encodings(tables):
            if value := found.get(tensors[row]) or b"":
                found[tensors[row]] = digest([value, repr(encoding).encode()])
        return found

    def _encodings(self, tables: Tables) -> Iterator[tuple[int, object]]:
        """What gives sparse and compressed bytes their meaning, by the tensor's row."""
        if self._schema is CIRCLE:
            methods = tables.scalar(_COMPRESSION, "u1")
            yield from ((row, methods.item(row)) for row in np.flatnonzero(methods).tolist())
        sparse = tables.has(_SPARSITY)
        layouts = tables.only(sparse).table(_SPARSITY)
        axes, owners = layouts.children(2, limits.TENSORS, "sparse dimensions")
        columns: list[Any] = [axes.scalar(0, "i1").tolist(), axes.scalar(1, "i4").tolist()]
        for slot in (2, 4):  # the segments and the indices
            widths = np.array([_INDEX_BYTES.get(n, 0) for n in axes.scalar(slot, "u1").tolist()])
            starts, lengths = axes.table(slot + 1).spans(0, 1)
            lengths *= widths.astype(np.int64)
            self._root.buffer.require(starts + lengths)
            columns += widths.tolist(), self._digests.of_vectors(starts, lengths)
        orders, blocks = (layouts.vectors(slot, "i4").tuples() for slot in (0, 1))
        dimensions = owners.split(tuple(zip(*columns, strict=True)))
        described = zip(orders, blocks, dimensions, strict=True)
        yield from zip(np.flatnonzero(sparse).tolist(), described, strict=True)

    def options(self, tables: Tables, operators: Sequence[Operator]) -> list[Options | None]:
        found = read_options(self._root.buffer, operators, self._schema, self._digests)
        starts, lengths = tables.spans(_CUSTOM_OPTIONS, 1)
        far_starts = tables.scalar(_FAR_OPTIONS_OFFSET, "i8")
        far = far_starts > 1
        starts[far], lengths[far] = far_starts[far], tables.scalar(_FAR_OPTIONS_SIZE, "i8")[far]
        for row, value in enumerate(self._digests.of_vectors(starts, np.maximum(lengths, 0))):
            if value and (builtin := found[row]) is not None:
                found[row] = (*builtin, ("custom_options", value))
        return found

    def metadata(self, tensors: Sequence[Tensor]) -> dict[str, bytes]:
        entries, _ = self._root.children(_METADATA, limits.TENSORS, "metadata entries")
        starts, sizes = self._buffers.starts, self._buffers.sizes
        rows = np.minimum(entries.scalar(1, "u4"), len(sizes) - 1)  # the last is empty
        parts = defaultdict(list)
        values = self._digests.of_vectors(starts[rows], sizes[rows])
        for name, value in zip(entries.strings(0), values, strict=True):
            parts[name].append(value)
        if _NAMES_BUFFERS in parts:
            spare = np.ones(len(sizes), bool)
            spare[rows] = spare[[tensor.buffer for tensor in tensors]] = False
            parts[_NAMES_BUFFERS] += self._digests.of_vectors(starts[spare], sizes[spare])
        parts[_VERSION] += [self._root.scalar(0, "u4").tobytes()]
        return {name: digest(values) for name, values in parts.items()}


def _stored(digests: Digests, tensors: list[Tensor]) -> Iterator[tuple[Tensor, bytes]]:
    return zip(tensors, digests.of([(t.offset, t.offset + t.size) for t in tensors]), strict=True)
