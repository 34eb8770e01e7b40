"""Operators' builtin options, decoded on demand by the generated accessors."""

from functools import cache
from typing import Any

from qlint.reader import limits
from qlint.reader.model.bindings import enumeration, generated
from qlint.reader.model.flatbuffer import Flatbuffer
from qlint.reader.model.schemas import Schema

# Members of the second options union are numbered from here on.
SECOND_UNION = 256

_ENUMERATIONS = {"fused_activation_function": "ActivationFunctionType", "padding": "Padding"}
_TYPE_FIELDS = frozenset(
    {"quantized_bias_type", "in_data_type", "out_data_type", "output_type", "out_type"}
)


def table_name(options_type: int) -> str | None:
    union = "BuiltinOptions2" if options_type >= SECOND_UNION else "BuiltinOptions"
    member = options_type % SECOND_UNION
    return enumeration(union).get(member) if member else None


def spelt(field: str, value: Any, schema: Schema) -> Any:
    """Activations, paddings and types by their names."""
    if field in _ENUMERATIONS:
        return enumeration(_ENUMERATIONS[field]).get(value, str(value))
    return schema.dtype(value) if field in _TYPE_FIELDS else value


@cache
def _accessor(options_type: int, field: str) -> tuple[Any, str] | None:
    if not (table := table_name(options_type)):
        return None
    options, method = generated(table), field.title().replace("_", "")
    return (options, method) if hasattr(options, method) else None


class _Table:
    """What the accessors ask of `flatbuffers.Table`, which would need the whole file in memory."""

    def __init__(self, buffer: Flatbuffer, position: int) -> None:
        self._buffer = buffer
        self.Pos = position

    def Offset(self, entry: int) -> int:
        vtable = self.Pos - self._integer(self.Pos, 4, signed=True)
        return self._integer(vtable + entry, 2) if entry < self._integer(vtable, 2) else 0

    def Get(self, flags: Any, position: int) -> Any:
        return flags.packer_type.unpack(self._buffer.bytes_at(position, flags.bytewidth))[0]

    def Vector(self, offset: int) -> int:
        return self.Pos + offset + self._integer(self.Pos + offset, 4) + 4

    def VectorLen(self, offset: int) -> int:
        return self._integer(self.Vector(offset) - 4, 4)

    def String(self, position: int) -> str:
        start, length = self.Vector(position - self.Pos), self.VectorLen(position - self.Pos)
        limits.require(length, limits.NAME_BYTES, "bytes in a name")
        return self._buffer.bytes_at(start, length).decode(errors="replace")

    def _integer(self, position: int, size: int, signed: bool = False) -> int:
        return int.from_bytes(self._buffer.bytes_at(position, size), "little", signed=signed)


class OptionReader:
    def __init__(self, buffer: Flatbuffer, schema: Schema) -> None:
        self._buffer = buffer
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
        options._tab = _Table(self._buffer, position)
        if length := getattr(options, f"{method}Length", None):
            limits.require(length(), limits.RANK, f"values in the option {field}")
            return tuple(map(getattr(options, method), range(length())))
        return spelt(field, getattr(options, method)(), self._schema)
