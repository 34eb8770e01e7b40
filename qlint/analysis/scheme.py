"""Names the way a model is quantized."""

from collections import Counter

from qlint.ir.dtypes import FLOATS, NARROW
from qlint.ir.graph import Graph
from qlint.ir.ops import Trait
from qlint.ir.quantization import is_quantized

UNQUANTIZED = ("float", "float16")
FLOAT_ACTIVATIONS = ("dynamic-range", "weight-only")
INTEGER = ("uint8", "int8", "int16")
SCHEMES = (*UNQUANTIZED, *FLOAT_ACTIVATIONS, *INTEGER, "mixed", "precompiled")


def detect_scheme(graph: Graph) -> str:
    if graph.compiled:
        return "precompiled"
    layer_types = {node.input.dtype for node in graph.select(Trait.LAYER)}
    float_layers = not layer_types.isdisjoint(FLOATS)
    if integer_types := layer_types.intersection(INTEGER):
        return "mixed" if float_layers or len(integer_types) > 1 else integer_types.pop()
    # With no integer layer to go by, the weights decide, and then the other operators.
    return _by_weights(graph) or _by_activations(graph, float_layers) or _by_float_width(graph)


def _by_weights(graph: Graph) -> str | None:
    for node in graph.nodes:
        weights = node.weights
        if node.output.dtype in FLOATS and (weights.dtype in NARROW or is_quantized(weights)):
            return "dynamic-range"
    if any(is_quantized(graph.stored(node.input)) for node in graph.select("DEQUANTIZE")):
        return "weight-only"
    # The converter's dynamic-range recipe looks up an embedding and dequantizes the result.
    for node in graph.select("GATHER"):
        if node.input.constant and is_quantized(node.input):
            readers = graph.consumers.get(node.output, ())
            if {reader.opcode for reader in readers} == {"DEQUANTIZE"}:
                return "dynamic-range"
    return None


def _by_activations(graph: Graph, float_layers: bool) -> str | None:
    computing: Counter[str] = Counter()
    converting: Counter[str] = Counter()
    for node in graph.nodes:
        votes = converting if Trait.CONVERTS in node.row.traits else computing
        for tensor in (*node.op.inputs, *node.op.outputs):
            if tensor.dtype in INTEGER and tensor.quantized and not tensor.constant:
                votes[tensor.dtype] += 1
                break
    if float_layers:
        return "mixed" if computing else None
    votes = computing or converting
    return votes.most_common(1)[0][0] if votes else None


def _by_float_width(graph: Graph) -> str:
    half = any(tensor.dtype == "float16" for tensor in graph.model.tensors)
    return "float16" if half else "float"
