"""All that decides what a model computes, with digests in the place of its stored values."""

from collections.abc import Hashable, Sequence
from math import isnan

from qlint.ir.graph import Graph, Node
from qlint.ir.model import ABSENT, Signature, Subgraph, Tensor
from qlint.ir.ops import TFLM_DECODE, Trait

# What tells of a model's making, and changes with every conversion.
_NOTES = frozenset(
    {"min_runtime_version", "CONVERSION_METADATA", "debug_metadata"}
    | {"ONE_op_table", "ONE_source_table"}
)
_LONGEST_ROUTE = 3

# Where a tensor's values come from, if they are not stored: a layer's "output", a subgraph's
# "input", or "state", which is known by its first reader. Then the layer's place in the model or
# the subgraph's index, and the position there.
Source = tuple[str, int, int]


class Snapshot:
    def __init__(self, graph: Graph) -> None:
        model, contents = graph.model, graph.model.read_contents()
        self.operators, self.subgraphs = model.operators, model.subgraphs
        self.digests, self.options = contents.digests, contents.options
        self.metadata = {key: it for key, it in contents.metadata.items() if key not in _NOTES}
        self.signatures = {it.key: _signature(it, model.subgraphs) for it in model.signatures}
        self.sources = _sources(graph)
        # An operator that only prepares a constant is left out, and the constant counts as that of
        # the layer which reads it. This has the stored tensor, and what is done to it on the way.
        self.prepared: dict[Tensor, tuple[Tensor, tuple[Hashable, ...]]] = {}
        for node in graph.select(Trait.UNPACKS, Trait.CONVERTS, "CUSTOM"):
            if _is_read_too_early(node, graph):
                continue  # its reader does not get the constant
            if node.op.custom_code == TFLM_DECODE:
                self._decode(node)
            elif node.opcode != "CUSTOM":
                self._unpack(node)

    def _unpack(self, node: Node) -> None:
        given, made = node.operand(0), node.output
        stored, route = self.prepared.get(given, (given, ()))
        plain = len(node.op.inputs) == len(node.op.outputs) == 1 and made is not ABSENT
        if plain and stored.constant and len(route) < _LONGEST_ROUTE:
            stage = node.opcode, made.dtype, made.shape, self.parameters(made)
            self.prepared[made] = stored, (*route, stage)
            self.sources.pop(made, None)

    def _decode(self, node: Node) -> None:
        inputs, outputs = node.op.inputs, node.op.outputs
        if len(inputs) == 2 * len(outputs) and all(tensor.decoding for tensor in outputs):
            for made, *given in zip(outputs, inputs[::2], inputs[1::2], strict=True):
                # Values that cannot be decoded are known by what they are made from.
                self.digests.setdefault(made, b"".join(self.digests.get(t) or b"" for t in given))
                self.prepared[made] = made, (made.decoding,)
                self.sources.pop(made, None)

    def prepares(self, place: int) -> bool:
        outputs = self.operators[place].outputs
        return bool(self.prepared and outputs) and outputs[0] in self.prepared

    def parameters(self, tensor: Tensor) -> Hashable | None:
        """A scale and zero point as numbers, and more of them as bytes. None is unreadable."""
        it = tensor.quantization
        if it.count == it.zero_point_count == 1 and not isnan(it.scale):
            return it.scale, it.zero_point
        if it.count:
            even = it.min_zero_point == it.max_zero_point
            zero_points = it.zero_point if even else it.zero_points.tobytes()
            return it.scales.tobytes(), zero_points, it.zero_point_count, it.axis
        if blocks := it.blocks:
            tensors = self.subgraphs[tensor.subgraph].tensors
            named = blocks.scales, blocks.zero_points
            held = [tensors[n] for n in named if 0 <= n < len(tensors)]
            parts = tuple([(t.dtype, t.shape, self.digests.get(t, b"")) for t in held])
            readable = all(values is not None for *_, values in parts)
            return (blocks.size, blocks.shape, blocks.axes, parts) if readable else None
        return None if it.opaque else ()


def _is_read_too_early(maker: Node, graph: Graph) -> bool:
    first_readers = (graph.consumers[it][0] for it in maker.op.outputs if it in graph.consumers)
    return any(reader.op.index < maker.op.index for reader in first_readers)


def _sources(graph: Graph) -> dict[Tensor, Source]:
    operators = graph.model.operators
    sources = {
        tensor: ("output", place, position)
        for place, op in enumerate(operators)
        for position, tensor in enumerate(op.outputs)
    }
    for subgraph in graph.model.subgraphs:
        sources.update({t: ("input", subgraph.index, n) for n, t in enumerate(subgraph.inputs)})
    for place, op in enumerate(operators):
        for position, tensor in enumerate(op.inputs):
            if not (tensor.constant or tensor in sources):
                sources[tensor] = "state", place, position
    sources.pop(ABSENT, None)
    return sources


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
