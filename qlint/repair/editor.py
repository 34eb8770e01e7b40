"""The moves that edits are made of. No tensor is removed, so all indices in the file stay true."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from qlint.ir.dtypes import BITS
from qlint.ir.graph import Graph, Node
from qlint.ir.model import Tensor
from qlint.repair import origins
from qlint.rewrite.document import Document, changed, generated, is_circle, schema


class Editor:
    def __init__(self, document: Document, graph: Graph) -> None:
        """`graph` is the document as it is now. It does not follow the edits."""
        self.document, self.graph = document, graph
        self._before: dict[Node, list[Any]] = defaultdict(list)
        self._after: dict[Node, list[Any]] = defaultdict(list)
        self._first: dict[int, list[Any]] = defaultdict(list)  # by subgraph
        self._last: dict[int, list[Any]] = defaultdict(list)
        self._removed: set[Node] = set()
        self._readers = Counter(tensor for node in graph.nodes for tensor in node.op.inputs)
        self._holders = Counter(tensor.buffer for tensor in graph.model.tensors)
        self._holders.update(entry.buffer for entry in document.metadata or ())
        self._written: dict[bytes, int] = {}
        document.operatorCodes = document.operatorCodes or []

    def make(self, name: str, **fields: object) -> Any:
        return changed(generated(name, is_circle(self.document))(), **fields)

    def tensor(self, tensor: Tensor) -> Any:
        return self.document.subgraphs[tensor.subgraph].tensors[tensor.index]

    def operator(self, node: Node) -> Any:
        return self.document.subgraphs[node.op.subgraph].operators[node.op.index]

    def new_tensor(
        self, like: Tensor, suffix: str, dtype: str, parameters: tuple[float, int] | None
    ) -> int:
        """An activation with the shape of another."""
        source, tensors = self.tensor(like), self.document.subgraphs[like.subgraph].tensors
        name = (source.name or b"") + suffix.encode()
        code = getattr(schema.TensorType, dtype.upper())
        tensors.append(changed(source, name=name, type=code, buffer=0, quantization=None))
        if parameters:
            self.set_parameters(tensors[-1], *parameters)
        return len(tensors) - 1

    def set_parameters(self, table: Any, scales: Any, zero_points: Any, axis: int = 0) -> None:
        scales = np.atleast_1d(np.asarray(scales, np.float32))
        zero_points = np.resize(np.asarray(zero_points, np.int64), len(scales))
        fields = {"scale": scales, "zeroPoint": zero_points, "quantizedDimension": axis}
        table.quantization = self.make("QuantizationParametersT", **fields)

    def own_constant(self, node: Node, tensor: Tensor) -> Any:
        """The table of a constant that only this operator reads; a copy, if others did too."""
        if self._readers[tensor] <= node.op.inputs.count(tensor) or tensor not in node.op.inputs:
            return self.tensor(tensor)
        self._readers[tensor] -= node.op.inputs.count(tensor)
        self._holders[tensor.buffer] += 1
        source, tensors = self.tensor(tensor), self.document.subgraphs[tensor.subgraph].tensors
        tensors.append(changed(source, name=(source.name or b"") + b"_%d" % node.op.index))
        self.rewire(node, "inputs", tensor, len(tensors) - 1)
        return tensors[-1]

    def store(self, table: Any, dtype: str, values: Any) -> None:
        """Equal values share one buffer, and a buffer that nothing holds any more is emptied."""
        buffers, data = self.document.buffers, _packed(values, dtype)
        old = buffers[table.buffer]
        self._holders[table.buffer] -= 1
        if self._holders[table.buffer] <= 0:
            buffers[table.buffer] = self.make("BufferT")
        if data not in self._written:
            self._written[data] = len(buffers)
            buffers.append(changed(old, data=np.frombuffer(data, np.uint8)))
        table.buffer = self._written[data]
        self._holders[table.buffer] += 1

    def rewire(self, node: Node, side: str, old: Tensor, new: int) -> None:
        _replace_index(self.operator(node), side, old.index, new)

    def replace_port(self, old: Tensor, is_input: bool, new: int) -> None:
        """The new tensor takes the old one's place and name, in the signatures too."""
        subgraph, side = self.document.subgraphs[old.subgraph], "inputs" if is_input else "outputs"
        _replace_index(subgraph, side, old.index, new)
        for signature in self.document.signatureDefs or ():
            for entry in getattr(signature, side) or ():
                if (signature.subgraphIndex, entry.tensorIndex) == (old.subgraph, old.index):
                    entry.tensorIndex = new
        former, port = self.tensor(old), subgraph.tensors[new]
        former.name, port.name = port.name, former.name

    def code(self, opcode: str, version: int) -> int:
        number, codes = getattr(schema.BuiltinOperator, opcode), self.document.operatorCodes
        known = [(max(it.builtinCode, it.deprecatedBuiltinCode), it.version) for it in codes]
        if (number, version) in known:
            return known.index((number, version))
        short = min(number, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
        fields = {"deprecatedBuiltinCode": short, "builtinCode": number, "version": version}
        codes.append(self.make("OperatorCodeT", **fields))
        return len(codes) - 1

    def conversion(self, subgraph: int, source: int, result: int) -> Any:
        """A QUANTIZE or DEQUANTIZE, of the version that its types need."""
        tensors, types = self.document.subgraphs[subgraph].tensors, schema.TensorType
        given, wanted = tensors[source].type, tensors[result].type
        if wanted == types.FLOAT32:
            code = self.code("DEQUANTIZE", {types.UINT8: 1, types.INT8: 2}.get(given, 3))
        else:
            code = self.code("QUANTIZE", 2 if types.INT16 in (given, wanted) else 1)
        return self.make("OperatorT", opcodeIndex=code, inputs=[source], outputs=[result])

    def put_before(self, node: Node, operator: Any) -> None:
        self._before[node].append(operator)

    def put_after(self, node: Node, operator: Any) -> None:
        self._after[node].append(operator)

    def put_at_edge(self, subgraph: int, is_input: bool, operator: Any) -> None:
        (self._first if is_input else self._last)[subgraph].append(operator)

    def remove(self, node: Node) -> None:
        self._removed.add(node)

    @property
    def moves_operators(self) -> bool:
        added = self._before, self._after, self._first, self._last
        return bool(self._removed) or any(any(places.values()) for places in added)

    def finish(self) -> None:
        """Put the operators in order. LiteRT looks up even an unused operator code, so those go."""
        # Each goes with its old place, and an added one with that of the operator beside it.
        lists = [[(new, 0) for new in self._first[it.index]] for it in self.graph.model.subgraphs]
        for node in self.graph.nodes:
            own = [] if node in self._removed else [self.operator(node)]
            group = *self._before[node], *own, *self._after[node]
            lists[node.op.subgraph] += ((operator, node.op.index) for operator in group)
        for index, subgraph in enumerate(self.document.subgraphs):
            lists[index] += ((new, len(subgraph.operators or ()) - 1) for new in self._last[index])
            subgraph.operators = [operator for operator, _ in lists[index]]
        if self.moves_operators:
            moves = [(new, old) for placed in lists for new, (_, old) in enumerate(placed)]
            origins.renumber(self.document, moves)
        operators = [op for subgraph in self.document.subgraphs for op in subgraph.operators]
        used = sorted({operator.opcodeIndex for operator in operators})
        self.document.operatorCodes = [self.document.operatorCodes[place] for place in used]
        places = {old: new for new, old in enumerate(used)}
        for operator in operators:
            operator.opcodeIndex = places[operator.opcodeIndex]


def _replace_index(table: Any, side: str, old: int, new: int) -> None:
    setattr(table, side, [new if index == old else int(index) for index in getattr(table, side)])


def _packed(values: Any, dtype: str) -> bytes:
    if (bits := BITS[dtype]) >= 8:
        return np.asarray(values).astype(np.dtype(dtype).newbyteorder("<")).tobytes()
    low_bits = np.asarray(values).astype(np.int8).ravel().view(np.uint8) & (1 << bits) - 1
    groups = np.pad(low_bits, (0, -len(low_bits) % (8 // bits))).reshape(-1, 8 // bits)
    return bytes((groups << np.arange(0, 8, bits, dtype=np.uint8)).sum(1, dtype=np.uint8))
