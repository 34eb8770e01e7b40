"""Decodes a TFLite or Circle flatbuffer into a `Model`."""

from __future__ import annotations

from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qlint.ir.model import ABSENT, Contents, Model, Operator, Signature, Subgraph, Tensor
from qlint.ir.ops import TFLM_DECODE
from qlint.reader import foreign, limits
from qlint.reader.data import Data
from qlint.reader.model.flatbuffer import Flatbuffer, Tables, damaged
from qlint.reader.model.options import SECOND_UNION, OptionReader
from qlint.reader.model.schemas import CIRCLE, TFLITE, Schema, schema_of
from qlint.reader.model.storage import ByteStorage
from qlint.reader.model.tensors import Buffers, OpenExternal, attach_external, read_tensors
from qlint.support.errors import ModelError
from qlint.support.ragged import Ragged

if TYPE_CHECKING:
    from qlint.support.ragged import Indices

# Field slots, in the order of the schema.
_CODES, _SUBGRAPHS, _DESCRIPTION, _METADATA, _SIGNATURES, _EXTERNAL = 1, 2, 3, 6, 7, 9
_TENSORS, _INPUTS, _OUTPUTS, _OPERATORS, _NAME = range(5)
_OPCODE, _OPTIONS_TYPE, _OPTIONS, _CUSTOM_OPTIONS, _INTERMEDIATES = 0, 3, 4, 5, 8
_FAR_OPTIONS_OFFSET, _FAR_OPTIONS_SIZE, _OPTIONS_2_TYPE, _OPTIONS_2 = 9, 10, 11, 12
_SHORT_CODE, _CUSTOM_CODE, _VERSION, _LONG_CODE = range(4)
_SHORT_CODE_PLACEHOLDER = 127
_PROVENANCE_BYTES = 4096


def read_model(data: Data, open_external: OpenExternal | None = None) -> Model:
    schema = schema_of(data)
    if schema is None:
        raise ModelError(foreign.describe(data))
    with np.errstate(all="ignore"):  # NaN and overflow are for the rules to report
        return _decode(Flatbuffer(data).root(), schema, open_external)


def has_external_data(data: Data) -> bool:
    return schema_of(data) is TFLITE and bool(Flatbuffer(data).root().spans(_EXTERNAL, 4)[1].any())


def _decode(root: Tables, schema: Schema, open_external: OpenExternal | None) -> Model:
    root.spans(_DESCRIPTION, 1)  # seldom read, but a truncated file may lack nothing else
    graphs, _ = root.children(_SUBGRAPHS, limits.SUBGRAPHS, "subgraphs")
    graphs.spans(_NAME, 1)  # never read, and likewise
    if not len(graphs):
        raise damaged("it has no subgraph")
    tensor_tables, tensor_layout = graphs.children(_TENSORS, limits.TENSORS, "tensors")
    operator_tables, operator_layout = graphs.children(_OPERATORS, limits.OPERATORS, "operators")

    graph_inputs, graph_outputs = (
        _references(graphs, slot, np.arange(len(graphs)), tensor_layout)
        for slot in (_INPUTS, _OUTPUTS)
    )
    inputs, outputs, intermediates = (
        _references(operator_tables, slot, operator_layout.owners(), tensor_layout)
        for slot in (_INPUTS, _OUTPUTS, _INTERMEDIATES)
    )
    computed = np.zeros(len(tensor_tables) + 1, bool)
    computed[graph_inputs.values] = computed[outputs.values] = True

    buffers = Buffers(root)
    tensors, costs = read_tensors(tensor_tables, tensor_layout, buffers, computed[:-1], schema)
    root.buffer.budget.spend(_cost_of_uses(np.append(costs, 0), inputs, outputs), "operators")
    is_tflite = schema is TFLITE
    outside = attach_external(root, tensor_tables, tensors, open_external) if is_tflite else {}
    lookup = (*tensors, ABSENT)  # index -1 is an omitted operand

    def resolve(references: Ragged) -> list[tuple[Tensor, ...]]:
        return references.split(tuple([lookup[row] for row in references.values.tolist()]))

    operands = resolve(inputs), resolve(outputs), resolve(intermediates)
    codes = _codes(root, schema)
    operators = _operators(root, operator_tables, operator_layout, operands, codes, schema)
    if decoders := [op for op in operators if op.custom_code == TFLM_DECODE]:
        from qlint.reader.model.compressed import attach_decoded  # late: few models need it

        attach_decoded(decoders, ByteStorage(root.buffer.data, root.buffer.budget))
    subgraphs = map(
        Subgraph,
        range(len(graphs)),
        tensor_layout.split(tensors),
        resolve(graph_inputs),
        resolve(graph_outputs),
        operator_layout.split(operators),
    )
    entries, _ = root.children(_METADATA, limits.TENSORS, "metadata entries")
    metadata = entries.strings(0)

    def contents() -> Contents:
        from qlint.reader.model.contents import ContentReader  # late: only comparisons need it

        reader = ContentReader(root, schema, buffers)
        return Contents(
            reader.digests(tensor_tables, tensors, outside),
            reader.options(operator_tables, operators),
            reader.metadata(tensors),
        )

    return Model(
        schema.format,
        len(root.buffer.data),
        buffers.behind,
        tuple(subgraphs),
        tensors,
        operators,
        _signatures(root),
        tuple(metadata),
        tuple(zip(codes.opcodes, codes.versions, strict=True)),
        contents,
        _Provenance(root, entries, metadata, buffers),
    )


class _Provenance:
    def __init__(self, root: Tables, entries: Tables, names: list[str], buffers: Buffers) -> None:
        self._root, self._entries, self._names, self._buffers = root, entries, names, buffers

    def description(self) -> str:
        starts, lengths = self._root.spans(_DESCRIPTION, 1)
        return self._start(starts[0], lengths[0]).decode(errors="replace")

    def metadata(self, name: str) -> bytes:
        if name not in self._names:
            return b""
        index = self._entries.scalar(1, "u4")[self._names.index(name)]
        buffers = self._buffers
        if index >= buffers.count:
            return b""
        return self._start(buffers.starts[index], buffers.sizes[index])

    def _start(self, offset: int, size: int) -> bytes:
        return self._root.buffer.bytes_at(int(offset), min(int(size), _PROVENANCE_BYTES))


def _cost_of_uses(costs: Indices, inputs: Ragged, outputs: Ragged) -> int:
    """The last of the tensors' `costs` is that of an omitted one."""
    layer_costs = Ragged(costs[outputs.values], outputs.lengths).first()
    uses = costs[inputs.values].sum() + costs[outputs.values].sum()
    return int(uses + (layer_costs * (inputs.lengths + outputs.lengths)).sum())


def _references(tables: Tables, slot: int, subgraphs: Indices, tensor_layout: Ragged) -> Ragged:
    """Read vectors of tensor indices, as rows in the list of all subgraphs' tensors."""
    limits.require(int(tables.spans(slot, 4)[1].sum()), limits.OPERANDS, "operands")
    indices = tables.vectors(slot, "i4")
    homes = np.repeat(subgraphs, indices.lengths)
    wrong = (indices.values < -1) | (indices.values >= tensor_layout.lengths[homes])
    if wrong.any():
        first = wrong.argmax()
        raise damaged(
            f"subgraph {homes[first]} uses tensor {indices.values[first]}, which it lacks"
        )
    rows = np.where(indices.values < 0, -1, indices.values + tensor_layout.starts[homes])
    return Ragged(rows, indices.lengths)


class _Codes(NamedTuple):
    opcodes: list[str]
    custom_codes: list[str]
    versions: list[int]


def _codes(root: Tables, schema: Schema) -> _Codes:
    codes, _ = root.children(_CODES, limits.OPERATORS, "operator codes")
    short, long = codes.scalar(_SHORT_CODE, "i1"), codes.scalar(_LONG_CODE, "i4")
    numbers = np.maximum(short, long)
    if schema is CIRCLE:  # its own operators are negative, and old files have no long code
        numbers = np.where((short == _SHORT_CODE_PLACEHOLDER) | (short == 0), long, short)
    opcodes = [schema.opcode(number) for number in numbers.tolist()]
    return _Codes(opcodes, codes.strings(_CUSTOM_CODE), codes.scalar(_VERSION, "i4", 1).tolist())


def _operators(
    root: Tables,
    tables: Tables,
    layout: Ragged,
    operands: tuple[list[tuple[Tensor, ...]], ...],
    codes: _Codes,
    schema: Schema,
) -> tuple[Operator, ...]:
    chosen = tables.scalar(_OPCODE, "u4")
    if len(chosen) and chosen.max() >= (count := len(codes.opcodes)):
        raise damaged(f"an operator uses code {chosen.max()}, but there are only {count}")
    tables.spans(_CUSTOM_OPTIONS, 1)
    far_options = tables.scalar(_FAR_OPTIONS_OFFSET, "i8")
    root.buffer.require((far_options + tables.scalar(_FAR_OPTIONS_SIZE, "i8"))[far_options > 1])
    options_types = tables.scalar(_OPTIONS_TYPE, "u1")
    second = options_types == 0
    options_types[second] = SECOND_UNION + tables.scalar(_OPTIONS_2_TYPE, "u1")[second]
    options = np.where(second, tables.table(_OPTIONS_2).positions, tables.table(_OPTIONS).positions)

    subgraphs, rows = layout.owners(), chosen.tolist()
    return tuple(
        map(
            Operator,
            subgraphs.tolist(),
            (np.arange(len(tables)) - layout.starts[subgraphs]).tolist(),
            [codes.opcodes[row] for row in rows],
            [codes.custom_codes[row] for row in rows],
            [codes.versions[row] for row in rows],
            *operands,
            options_types.tolist(),
            options.tolist(),
            repeat(OptionReader(root.buffer, schema).read),
        )
    )


def _signatures(root: Tables) -> tuple[Signature, ...]:
    tables, _ = root.children(_SIGNATURES, limits.SUBGRAPHS, "signatures")
    if not len(tables):
        return ()

    def named_tensors(slot: int) -> list[tuple[tuple[str, int], ...]]:
        entries, layout = tables.children(slot, limits.TENSORS, "signature tensors")
        pairs = zip(entries.strings(0), entries.scalar(1, "u4").tolist(), strict=True)
        return layout.split(tuple(pairs))

    keys, subgraphs = tables.strings(2), tables.scalar(4, "u4").tolist()
    return tuple(map(Signature, keys, subgraphs, named_tensors(0), named_tensors(1)))
