"""Operators' builtin options, decoded on demand by the generated accessors."""

import struct
from functools import cache
from typing import Any

from qlint.reader import limits
from qlint.reader.model.bindings import enumeration, generated
from qlint.reader.model.flatbuffer import truncated
from qlint.reader.model.schemas import Schema

# Members of the second options union are numbered from here on.
SECOND_UNION = 256

_ENUMERATIONS = {"fused_activation_function": "ActivationFunctionType", "padding": "Padding"}
_TYPE_FIELDS = frozenset(
    {"quantized_bias_type", "in_data_type", "out_data_type", "output_type", "out_type"}
)


@cache
def _accessor(options_type: int, field: str) -> tuple[Any, str] | None:
    union = "BuiltinOptions2" if options_type >= SECOND_UNION else "BuiltinOptions"
    table = enumeration(union).get(options_type % SECOND_UNION, "NONE")
    if table == "NONE":
        return None
    options, method = generated(table), field.title().replace("_", "")
    return (options, method) if hasattr(options, method) else None


class OptionReader:
    def __init__(self, data: memoryview, schema: Schema) -> None:
        self._data = data
        self._schema = schema
        self._known: dict[tuple[int, int, str], Any] = {}

    def read(self, options_type: int, position: int, field: str) -> Any:
        """Return the field, or None if there is no table or it is of a kind without it."""
        key = options_type, position, field
        if key not in self._known:  # the accessors are slow, and targets ask again and again
            self._known[key] = self._decode(*key)
        return self._known[key]

    def _decode(self, options_type: int, position: int, field: str) -> Any:
        accessor = _accessor(options_type, field) if position else None
        if accessor is None:
            return None
        options, method = accessor[0](), accessor[1]
        try:
            options.Init(self._data, position)
            if length := getattr(options, f"{method}Length", None):
                limits.require(length(), limits.RANK, f"values in the option {field}")
                return tuple(map(getattr(options, method), range(length())))
            value = getattr(options, method)()
        except (struct.error, TypeError) as error:  # how the accessors meet a bad offset
            raise truncated(len(self._data)) from error
        if field in _ENUMERATIONS:
            return enumeration(_ENUMERATIONS[field]).get(value, str(value))
        if isinstance(value, bytes):
            limits.require(len(value), limits.NAME_BYTES, "bytes in a name")
            return value.decode(errors="replace")
        return self._schema.dtype(value) if field in _TYPE_FIELDS else value
