"""Decodes every builtin option of all operators, a field of one kind of table at a time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from qlint.ir.model import Operator, Options
from qlint.reader.model.bindings import generated_module
from qlint.reader.model.digests import Digests
from qlint.reader.model.flatbuffer import Flatbuffer, Tables
from qlint.reader.model.options import spelt, table_name
from qlint.reader.model.schemas import CIRCLE, Schema
from qlint.support import wording


class _Field(NamedTuple):
    name: str
    slot: int
    kind: str  # a scalar's type; or "text", "bytes", or "[" and the type of a vector's items
    default: float = 0


def _listed(**kinds: str) -> list[_Field]:
    return [_Field(name, slot, kind) for slot, (name, kind) in enumerate(kinds.items())]


# Circle's own members of the union, which the `tflite` package lacks.
CIRCLE_TABLES = {
    248: _listed(location="text", signature="text"),
    249: _listed(mode="i4"),
    250: _listed(epsilon="f4"),
    251: _listed(fused_activation_function="i1", return_sequences="u1", time_major="u1"),
    252: _listed(input_hidden_size="i4", axis="i4"),
    253: _listed(weights_hidden_size="i4", fused_activation_function="i1"),
    254: _listed(epsilon="f4", fused_activation_function="i1"),
}


class _Recorder:
    """Stands in for a builder, since the bindings tell a field's slot and type to nothing else."""

    def __getattr__(self, method: str) -> Any:
        return lambda *arguments: vars(self).update(call=(method, *arguments))


@cache
def _fields(table: str) -> list[_Field]:
    functions, recorder, fields = vars(generated_module(table)), _Recorder(), []
    for name in [it.partition(f"{table}Add")[2] for it in functions if f"{table}Add" in it]:
        functions[f"{table}Add{name}"](recorder, 0)
        method, slot, _, default = recorder.call
        kind = method.removeprefix("Prepend").removesuffix("Slot")
        if start := functions.get(f"{table}Start{name}Vector"):
            start(recorder, 0)
            width = recorder.call[1]
            kind = "bytes" if width == 1 else "[f4" if name == "Boundaries" else f"[i{width}"
        elif kind == "UOffsetTRelative":
            kind = "text"
        else:
            kind = np.dtype(kind.lower()).str[1:].replace("b", "u")
        fields.append(_Field(re.sub("(?<!^)(?=[A-Z])", "_", name).lower(), slot, kind, default))
    return fields


def read_options(
    buffer: Flatbuffer, operators: Sequence[Operator], schema: Schema, digests: Digests
) -> list[Options | None]:
    """Runtimes take every field of an absent table for zero, whatever its default."""
    types = np.array([op.options_type for op in operators], np.int64)
    positions = np.array([op.options_position for op in operators], np.int64)
    found: list[Options | None] = [()] * len(operators)
    for code in set(types[positions > 0].tolist()):
        rows = np.flatnonzero((types == code) & (positions > 0))
        tables, table = Tables(buffer, positions[rows]), table_name(code)
        fields = _fields(table) if table else CIRCLE_TABLES.get(code, []) * (schema is CIRCLE)
        columns = [_column(tables, field, digests) for field in fields]
        newer = tables.has_from(max([field.slot + 1 for field in fields], default=0))
        named = cache(partial(_named, table or str(code), fields, schema))
        for row, unknown, *values in zip(rows.tolist(), newer.tolist(), *columns, strict=True):
            found[row] = None if unknown else named(*values)
    return found


def _named(table: str, fields: list[_Field], schema: Schema, *values: Any) -> Options:
    """With the table's name, since runtimes pass over one that is meant for another operator."""
    pairs = zip(fields, values, strict=True)
    named = [(field.name, _words(field, value, schema)) for field, value in pairs if value]
    return (*named, ("table", table)) if named else ()


def _column(tables: Tables, field: _Field, digests: Digests) -> list[Any]:
    """Floats are read as their bits, so that NaN equals itself."""
    kind = field.kind.replace("f", "i")
    if kind == "text":
        return tables.strings(field.slot)
    if kind == "bytes":
        return digests.of_vectors(*tables.spans(field.slot, 1))
    if kind[0] == "[":
        return tables.vectors(field.slot, kind[1:]).tuples()
    default = np.array(field.default, field.kind).view(kind).item()
    values: list[int] = tables.scalar(field.slot, kind, default).tolist()
    return values


def _words(field: _Field, value: Any, schema: Schema) -> str | bytes:
    if field.kind.endswith("f4"):
        return ", ".join(map(str, np.array(value, "i4", ndmin=1).view("f4")))
    if field.kind[0] == "[":
        return wording.shape(value)
    return value if isinstance(value, bytes) else str(spelt(field.name, value, schema))
