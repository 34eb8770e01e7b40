"""A whole model as objects that can be edited, and the flatbuffer that they give.

`qlint.ir` is a lossy view for reading. These are LiteRT's generated objects, with the same indices.
"""

import re
import struct
from collections.abc import Callable, Collection
from copy import copy
from importlib import import_module
from typing import Any, TypeVar

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated

from qlint.reader.model.schemas import CIRCLE, schema_of
from qlint.support.errors import ModelError

schema: Any = schema_py_generated
Builder: Any = flatbuffers.Builder
Document = Any  # a `schema.ModelT`
T = TypeVar("T")

ALIGNMENT = 16  # what the schema asks of a buffer's data
_CIRCLE = "circle_schema.v0_10.circle"
_OFFSET = struct.Struct("<Q")
_UNPLACED = 1  # the schema's word for an offset that is not known yet


def generated(name: str, is_circle: bool) -> Any:
    """A class or function of the schema. Circle's bindings have a module for each table."""
    if not is_circle:
        return getattr(schema, name)
    return getattr(import_module(f"{_CIRCLE}.{re.sub('(T|Start)$', '', name)}"), name)


def is_circle(document: Document) -> bool:
    return type(document) is not schema.ModelT


def changed(table: T, **fields: object) -> T:
    """A shallow copy with other fields, so that documents can share what they leave alone."""
    other = copy(table)
    vars(other).update(fields)
    return other


def unpack(data: bytes) -> Document:
    """Each buffer gets its `data`, as a view. One that lay behind the flatbuffer keeps `offset`."""
    try:
        document = generated("ModelT", schema_of(data) is CIRCLE).InitFromPackedBuf(data)
    except (struct.error, TypeError, ValueError, IndexError) as error:
        raise ModelError("the model is damaged: a table leads outside the file") from error
    whole = np.frombuffer(data, np.uint8)
    document.buffers = document.buffers or [schema.BufferT()]
    for buffer in document.buffers:
        if buffer.offset > _UNPLACED:
            buffer.data = whole[buffer.offset : buffer.offset + buffer.size]
    for operator in (op for subgraph in document.subgraphs for op in subgraph.operators or ()):
        if (start := operator.largeCustomOptionsOffset) > _UNPLACED:
            operator.customOptions = whole[start : start + operator.largeCustomOptionsSize]
            operator.largeCustomOptionsOffset = operator.largeCustomOptionsSize = 0
    return document


def inline_external(document: Document, read: Callable[[int, int], bytes]) -> None:
    """Bring in the weights of other files. `read` takes a subgraph's and a tensor's index."""
    for number, subgraph in enumerate(document.subgraphs):
        for index, tensor in enumerate(subgraph.tensors or ()):
            if getattr(tensor, "externalBuffer", 0):
                tensor.externalBuffer, tensor.buffer = 0, len(document.buffers)
                data = np.frombuffer(read(number, index), np.uint8)
                document.buffers.append(schema.BufferT(data, offset=_UNPLACED + 1))  # so, behind
    if not is_circle(document):
        document.externalBuffers = document.externalBufferGroups = None


class Reused:
    """A table that is packed only once for all the documents that share it, and one builder."""

    def __init__(self, table: Any) -> None:
        self._table = table
        self._offset = 0

    def Pack(self, builder: Any) -> int:
        self._offset = self._offset or self._table.Pack(builder)
        return self._offset


def pack(
    document: Document,
    behind: Collection[int] | None = None,
    alignment: int = ALIGNMENT,
    builder: Any = None,
) -> bytes:
    """`behind` has the buffers to put after the flatbuffer; by default, those that were there.

    A flatbuffer cannot pass 2 GiB, and data behind it is copied only once.
    """
    if behind is None:
        behind = {n for n, buffer in enumerate(document.buffers) if buffer.offset > _UNPLACED}
    buffers = [_Buffer(it.data, n in behind, alignment) for n, it in enumerate(document.buffers)]
    builder = builder or Builder()
    builder.Finish(
        changed(document, buffers=buffers).Pack(builder),
        b"CIR0" if is_circle(document) else b"TFL3",
    )
    head = bytearray(builder.Output())
    parts, size = [head], len(head)
    for buffer in buffers:
        if buffer.offset_field is not None:
            padding = bytearray(-size % alignment)
            _OFFSET.pack_into(head, len(head) - buffer.offset_field, size + len(padding))
            parts += padding, buffer.data
            size += len(padding) + len(buffer.data)
    return b"".join(parts)


class _Buffer:
    """Takes the place of `schema.BufferT`, which neither aligns its data nor places it."""

    def __init__(self, data: Any, behind: bool, alignment: int) -> None:
        self.data = data
        self.offset_field: int | None = None  # counted from the flatbuffer's end
        self._behind = behind
        self._alignment = alignment

    def Pack(self, builder: Any) -> Any:
        filled = self.data is not None and len(self.data) > 0
        if filled and not self._behind:
            builder.Prep(self._alignment, len(self.data))
            vector = builder.CreateNumpyVector(self.data)
        schema.BufferStart(builder)
        if filled and self._behind:
            schema.BufferAddSize(builder, len(self.data))
            schema.BufferAddOffset(builder, _UNPLACED)
            self.offset_field = builder.Offset()
        elif filled:
            schema.BufferAddData(builder, vector)
        return schema.BufferEnd(builder)
