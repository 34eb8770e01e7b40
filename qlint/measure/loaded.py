"""A model that is to be run: both views of it, and the ways in."""

from functools import cached_property, partial
from typing import NamedTuple

from qlint.ir.graph import Graph
from qlint.ir.model import Model, Signature, Tensor
from qlint.reader.files import STDIN, load_beside
from qlint.reader.model.decode import read_model
from qlint.rewrite.document import Document, changed, inline_external, pack, schema, unpack
from qlint.support.errors import ModelError


class Port(NamedTuple):
    name: str  # in the signature, or else the tensor's
    tensor: Tensor


class Entry(NamedTuple):
    """A subgraph that an application calls, with its ports in the subgraph's own order."""

    key: str
    subgraph: int
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]


class Loaded:
    def __init__(self, data: bytes, path: str | None) -> None:
        """External weights are looked for beside `path`."""
        self._data, self._beside = data, path or STDIN  # which has no folder
        model = read_model(memoryview(data), partial(load_beside, self._beside))
        self.graph = Graph(model)
        self.entries = _entries(model)

    @cached_property
    def document(self) -> Document:
        document, subgraphs = unpack(self._data), self.graph.model.subgraphs
        inline_external(
            document, lambda graph, n: _external(self._beside, subgraphs[graph].tensors[n])
        )
        return document

    def as_stored(self) -> Document:
        """The document, with its external weights left where they are."""
        has_external = any(tensor.external for tensor in self.graph.model.tensors)
        return unpack(self._data) if has_external else self.document

    def runnable(self, document: Document | None = None, builder: object = None) -> bytes:
        """This model or one made from it, with signatures that go by position."""
        document = document or self.document
        signatures = [
            schema.SignatureDefT(
                _numbered(document.subgraphs[entry.subgraph].inputs),
                _numbered(document.subgraphs[entry.subgraph].outputs),
                str(entry.subgraph),
                entry.subgraph,
            )
            for entry in self.entries
        ]
        behind = range(len(document.buffers))
        return pack(changed(document, signatureDefs=signatures), behind, builder=builder)


def _numbered(tensors: list[int] | None) -> list[object]:
    given = () if tensors is None else tensors
    if any(tensor < 0 for tensor in given):
        raise ModelError("it cannot be run: one of its inputs or outputs names no tensor")
    return [schema.TensorMapT(str(place), int(tensor)) for place, tensor in enumerate(given)]


def _external(path: str, tensor: Tensor) -> bytes:
    data = tensor.external_fault or load_beside(path, tensor.external or "")
    if isinstance(data, str):
        raise ModelError(f"it cannot be run: its weights in {tensor.external!r:.100} are {data}")
    return bytes(data[tensor.offset : tensor.offset + tensor.size])


def _entries(model: Model) -> list[Entry]:
    signatures = {s.subgraph: s for s in reversed(model.signatures)}
    called = [it for it in model.subgraphs if it.index in signatures] or model.subgraphs[:1]
    entries = []
    for subgraph in called:
        signature = signatures.get(subgraph.index) or Signature("", subgraph.index, (), ())
        inputs = _ports(subgraph.inputs, signature.inputs)
        outputs = _ports(subgraph.outputs, signature.outputs)
        entries.append(Entry(signature.key, subgraph.index, inputs, outputs))
    return entries


def _ports(tensors: tuple[Tensor, ...], named: tuple[tuple[str, int], ...]) -> tuple[Port, ...]:
    names = {index: name for name, index in named}
    return tuple(Port(names.get(tensor.index, tensor.name), tensor) for tensor in tensors)
