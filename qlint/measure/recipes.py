"""The Python lines that make a quantizer leave some layers in float. Names go in as literals."""

import re
from collections.abc import Iterator, Sequence

from qlint.analysis.converter import identify
from qlint.ir.graph import Graph, Node
from qlint.ir.ops import Trait
from qlint.report.accuracy import Quantizer

_LONGEST_NAME = 2000


def quantizer_for(graph: Graph) -> Quantizer:
    """LiteRT Quantizer takes any float model, so it serves where the model's converter cannot."""
    name = identify(graph).name
    # Other tools drop the description and the metadata, but keep the names.
    if name == "tensorflow-qat" or any("FakeQuant" in t.name for t in graph.model.tensors):
        return "tensorflow-qat"
    # The converter's way of sparing layers always gives an int8 model.
    if name == "tensorflow" and any(n.output.dtype == "int8" for n in graph.nodes if n.macs):
        return "tensorflow"
    return "pt2e" if name == "pt2e" else "litert-quantizer"


def sparing(graph: Graph, nodes: Sequence[Node], quantizer: Quantizer) -> tuple[str, ...]:
    """Empty if the layers have no names that a quantizer could go by, or training chose them."""
    layers = sorted(nodes, key=lambda node: node.position)
    if quantizer == "tensorflow-qat" or not all(
        0 < len(node.layer) <= _LONGEST_NAME for node in layers
    ):
        return ()
    if quantizer == "tensorflow":
        return tuple(_tensorflow(layers))
    return tuple(_litert_quantizer(graph, layers, by_module=quantizer == "pt2e"))


def _tensorflow(layers: Sequence[Node]) -> Iterator[str]:
    yield "spared = ["
    yield from (f"    {node.layer!a}," for node in layers)
    yield "]"
    yield "options = tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes=spared)"
    yield "data = tf.lite.experimental.QuantizationDebugger("
    yield "    converter=converter,"
    yield "    debug_dataset=converter.representative_dataset,"
    yield "    debug_options=options,"
    yield ").get_nondebug_quantized_model()"


def _litert_quantizer(graph: Graph, layers: Sequence[Node], by_module: bool) -> Iterator[str]:
    """PT2E numbers a module's outputs otherwise than the float model, so it goes `by_module`."""
    scope = _module if by_module else _scope
    scopes = [scope(node) for node in graph.nodes if Trait.CONVERTS not in node.row.traits]
    patterns = (_pattern(scope(node), scopes) + ("" if by_module else "$") for node in layers)
    yield "for layer in ("
    yield from (f"    {_literal(pattern)}," for pattern in dict.fromkeys(patterns))
    yield "):"
    yield '    q.update_quantization_recipe(layer, "*", algorithm_key="no_quantize")'
    # An input or output of the model is rounded too, unless it is spared by itself.
    inputs, outputs = map(set, graph.interface)
    for edge, ports, sides in (
        ("INPUT", inputs, [node.op.inputs for node in layers]),
        ("OUTPUT", outputs, [node.op.outputs for node in layers]),
    ):
        if any(tensor.quantized and tensor in ports for side in sides for tensor in side):
            yield f'q.update_quantization_recipe(".*", "{edge}", algorithm_key="no_quantize")'


def _scope(node: Node) -> str:
    """What LiteRT Quantizer searches with a layer's pattern."""
    return "".join(f"{tensor.name};" for tensor in node.op.outputs if tensor.name)


def _module(node: Node) -> str:
    return _scope(node).partition(";")[0] + ";"


def _pattern(scope: str, all_scopes: Sequence[str]) -> str:
    """For the shortest run of whole path components that only this layer's scope ends in."""
    others = [other for other in all_scopes if other != scope]
    for slash in reversed([match.start() for match in re.finditer("/", scope)]):
        if not any(other.endswith(scope[slash:]) for other in others):
            return re.escape(scope[slash:])
    return f"^{re.escape(scope)}"


def _literal(pattern: str) -> str:
    plain = pattern.isascii() and pattern.isprintable() and '"' not in pattern
    return f'r"{pattern}"' if plain else ascii(pattern)
