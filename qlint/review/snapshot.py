"""All that decides what a model computes, small enough to keep while another one is checked."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from qlint.ir.graph import Graph, Node
from qlint.ir.model import ABSENT, Model, Options, Signature, Subgraph, Tensor
from qlint.ir.ops import TFLM_DECODE
from qlint.reader.model.digests import digest

# What tells of a model's making, and changes with every conversion.
_NOTES = frozenset(
    {"min_runtime_version", "CONVERSION_METADATA", "debug_metadata"}
    | {"ONE_op_table", "ONE_source_table"}
)
_UNPACKS = frozenset({"DEQUANTIZE", "DENSIFY", "QUANTIZE"})


class Source(NamedTuple):
    """Where an operand's values come from, if they are not stored."""

    kind: str  # an "output" of a layer, a subgraph's "input", or "state" by its first reader
    owner: int  # the layer's place in the model, or the subgraph's index
    position: int


class Operand(NamedTuple):
    tensor: int
    dtype: str
    shape: tuple[int, ...]
    signature: tuple[int, ...]
    # A scale and zero point as they are, and a digest of any more. None is unreadable.
    parameters: Hashable | None
    values: bytes | None  # a digest; empty if none are stored, and None if they cannot be read
    source: Source | None = None
    route: tuple[Hashable, ...] = ()  # what is done to stored values on their way to the layer


class Step(NamedTuple):
    """One operator."""

    subgraph: int
    version: int
    options: Options | None
    roles: tuple[str, ...]
    inputs: list[Operand]
    outputs: list[Operand]  # and then its intermediates
    unpacks: bool  # it only prepares a constant, which counts as that of the layer that reads it


class Snapshot(NamedTuple):
    steps: list[Step]
    ends: list[tuple[list[Operand], list[Operand]]]  # each subgraph's inputs and outputs
    signatures: dict[str, str]
    metadata: dict[str, bytes]


LEFT_OUT = Operand(-1, ABSENT.dtype, (), (), (), b"")


def take_snapshot(graph: Graph) -> Snapshot:
    model = graph.model
    contents = model.read_contents()
    walk = _Walk(model, contents.digests)
    inputs = [walk.written(sub.inputs, "input", sub.index) for sub in model.subgraphs]
    steps = list(map(walk.step, range(len(graph.nodes)), graph.nodes, contents.options))
    outputs = [walk.read(sub.outputs, -1) for sub in model.subgraphs]
    return Snapshot(
        steps,
        list(zip(inputs, outputs, strict=True)),
        {it.key: _signature(it, model.subgraphs) for it in model.signatures},
        {name: value for name, value in contents.metadata.items() if name not in _NOTES},
    )


class _Walk:
    """Goes through the operators in order, and knows what each tensor then holds."""

    def __init__(self, model: Model, digests: dict[Tensor, bytes | None]) -> None:
        self._subgraphs, self._digests = model.subgraphs, digests
        self._held = {ABSENT: LEFT_OUT}

    def step(self, place: int, node: Node, options: Options | None) -> Step:
        op = node.op
        inputs = self.read(op.inputs, place)
        outputs = self.written(op.outputs + op.intermediates, "output", place)
        if op.custom_code == TFLM_DECODE:
            unpacks = self._decode(node, inputs)
        else:
            unpacks = node.opcode in _UNPACKS and self._unpack(node, inputs, outputs)
        roles = ("weights",) if node.opcode == "GATHER" else node.roles  # an embedding's table
        return Step(op.subgraph, op.version, options, roles, inputs, outputs, unpacks)

    def _unpack(self, node: Node, inputs: list[Operand], outputs: list[Operand]) -> bool:
        if len(inputs) != 1 or len(outputs) != 1 or node.output is ABSENT:
            return False
        (stored,), (made,) = inputs, outputs
        if stored.source or stored is LEFT_OUT or len(stored.route) >= len(_UNPACKS):
            return False
        stage = node.opcode, made.dtype, made.shape, made.parameters
        self._held[node.output] = stored._replace(route=(*stored.route, stage))
        return True

    def _decode(self, node: Node, inputs: list[Operand]) -> bool:
        """Values that cannot be decoded are known by what they are made from."""
        outputs = node.op.outputs
        if len(inputs) != 2 * len(outputs) or not all(tensor.decoding for tensor in outputs):
            return False
        for tensor, indices, tables in zip(outputs, inputs[::2], inputs[1::2], strict=True):
            made = self._held[tensor]
            values = made.values or (indices.values or b"") + (tables.values or b"")
            self._held[tensor] = made._replace(values=values, source=None, route=(tensor.decoding,))
        return True

    def read(self, tensors: Sequence[Tensor], place: int) -> list[Operand]:
        held = self._held
        for position, tensor in enumerate(tensors):
            if tensor not in held:
                source = None if tensor.constant else Source("state", place, position)
                held[tensor] = self._operand(tensor, source, (True,) * tensor.variable)
        return [held[tensor] for tensor in tensors]

    def written(self, tensors: Sequence[Tensor], kind: str, owner: int) -> list[Operand]:
        operands = [self._operand(t, Source(kind, owner, n)) for n, t in enumerate(tensors)]
        self._held.update(zip(tensors, operands, strict=True))
        self._held[ABSENT] = LEFT_OUT
        return operands

    def _operand(
        self, tensor: Tensor, source: Source | None, route: tuple[Hashable, ...] = ()
    ) -> Operand:
        form = tensor.index, tensor.dtype, tensor.shape, tensor.signature or tensor.shape
        values = self._digests.get(tensor, b"")
        return Operand(*form, self._parameters(tensor), values, source, route)

    def _parameters(self, tensor: Tensor) -> Hashable | None:
        it = tensor.quantization
        if it.count == it.zero_point_count == 1 and it.scale == it.scale:
            return it.scale, it.zero_point
        if it.count:
            return it.count, it.axis, digest([it.scales.data, it.zero_points.data])
        if blocks := it.blocks:
            tensors = self._subgraphs[tensor.subgraph].tensors
            named = blocks.scales, blocks.zero_points
            held = [tensors[n] for n in named if 0 <= n < len(tensors)]
            parts = tuple([(t.dtype, t.shape, self._digests.get(t, b"")) for t in held])
            readable = all(values is not None for *_, values in parts)
            return (blocks.size, blocks.shape, blocks.axes, parts) if readable else None
        return None if it.opaque else ()


def _signature(signature: Signature, subgraphs: Sequence[Subgraph]) -> str:
    """Its names, each with its position among the inputs or outputs of its subgraph."""
    ends: Sequence[Sequence[Tensor]] = (), ()
    if signature.subgraph < len(subgraphs):
        ends = subgraphs[signature.subgraph].inputs, subgraphs[signature.subgraph].outputs
    sides = []
    for names, tensors in zip((signature.inputs, signature.outputs), ends, strict=True):
        positions = {tensor.index: position for position, tensor in enumerate(tensors)}
        bound = sorted([(positions.get(index, -1 - index), name) for name, index in names])
        words = (name if at == n else f"{name} at {at}" for n, (at, name) in enumerate(bound))
        sides.append(", ".join(words))
    inside = f" in subgraph {signature.subgraph}" if signature.subgraph else ""
    return " -> ".join(sides) + inside
