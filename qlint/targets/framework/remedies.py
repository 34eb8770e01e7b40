"""What to change when a target rejects an operator, and the remedies that targets share."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from qlint.analysis.scheme import FLOAT_ACTIVATIONS, UNQUANTIZED
from qlint.ir.dtypes import FLOATS
from qlint.ir.graph import Node
from qlint.targets.framework.constraints import Reason
from qlint.targets.framework.context import Context

_CONVERSIONS = "QUANTIZE", "DEQUANTIZE"
_NEVER_QUANTIZED = "ELU", "FAKE_QUANT", "SIN", "SQUARE"

Fits = Callable[[Node | None, Reason, Context], bool]  # no node: the whole model is refused


class Remedy(NamedTuple):
    """It fits the reasons that meet all of `codes`, `opcodes` and `when` that it has."""

    problem: str
    fix: str  # may have further lines, and `<topic>` lines
    codes: Collection[str] = ()
    opcodes: Collection[str] = ()
    when: Fits | None = None
    tailor: Callable[[list[Node], Context], str] | None = None  # help for just these operators

    def fits(self, node: Node | None, reason: Reason, context: Context) -> bool:
        return (
            (not self.codes or reason.code in self.codes)
            and (not self.opcodes or (node is not None and node.opcode in self.opcodes))
            and (not self.when or self.when(node, reason, context))
        )


def _computes_in_float(context: Context) -> bool:
    return context.scheme in (*UNQUANTIZED, *FLOAT_ACTIVATIONS)


def _source(reason: Reason, context: Context) -> str:
    """The type of the operator that makes the tensor at fault."""
    producer = context.graph.producers.get(reason.tensor)
    return producer.opcode if producer else ""


def _blames_floats(node: Node, reason: Reason, context: Context) -> bool:
    if reason.found in FLOATS:
        return True
    if node.input.dtype not in FLOATS and node.output.dtype not in FLOATS:
        return False
    unpacked = reason.tensor is node.weights and _source(reason, context) == "DEQUANTIZE"
    return unpacked or node.opcode in _CONVERSIONS


def _is_edge(node: Node, context: Context) -> bool:
    if node.opcode == "QUANTIZE":
        return node.input in context.graph.inputs
    return node.opcode == "DEQUANTIZE" and node.output in context.graph.outputs


def _float_model(node: Node | None, reason: Reason, context: Context) -> bool:
    return bool(node and _blames_floats(node, reason, context)) and _computes_in_float(context)


def _float_port(node: Node | None, reason: Reason, context: Context) -> bool:
    if node is None or _computes_in_float(context):
        return False
    return _is_edge(node, context) and _blames_floats(node, reason, context)


def _left_in_float(node: Node | None, reason: Reason, context: Context) -> bool:
    if node is None or _computes_in_float(context) or _is_edge(node, context):
        return False
    is_stranded = node.opcode in _NEVER_QUANTIZED and node.input.dtype in FLOATS
    return is_stranded or _blames_floats(node, reason, context)


def _has_open_batch(context: Context) -> bool:
    graph = context.graph
    return bool(graph.select("SHAPE")) and any(t.signature[:1] == (-1,) for t in graph.inputs)


def _computes_shapes(node: Node | None, reason: Reason, context: Context) -> bool:
    if node is None or not context.shared(_has_open_batch):
        return False
    if node.opcode == "RESHAPE":
        return reason.tensor is node.operand(1) and _source(reason, context) == "PACK"
    return node.opcode in ("SHAPE", "STRIDED_SLICE", "PACK") and node.output.dtype == "int32"


def _float_advice(nodes: list[Node], context: Context) -> str:
    from qlint.analysis.converter import identify  # late: a run with no findings needs neither
    from qlint.remedies.floats import advice

    computing = [node for node in nodes if node.opcode not in _CONVERSIONS]
    if not computing:
        return "these conversions go away once the float operators beside them are quantized."
    return advice(computing, context.scheme, identify(context.graph))


TO_INT8 = "convert the float model to full int8.\n<int8>"
FLEX = Remedy(
    "Flex operators", "replace these layers, and convert again.\n<no-flex>", codes=["flex-operator"]
)
ALREADY_COMPILED = Remedy(
    "already compiled",
    "start again from the model as it was before it was compiled.",
    codes=["other-accelerator", "left-by-compiler"],
)

# For an accelerator with a compiler of its own, which computes only with integers
ACCELERATOR = (
    ALREADY_COMPILED,
    Remedy("float activations", TO_INT8, when=_float_model),
    Remedy("float inputs or outputs", "make them int8.\n<integer-io>", when=_float_port),
    Remedy(
        "float operators in an integer model",
        "quantize or replace them. A finding has advice for each of its operators.",
        when=_left_in_float,
        tailor=_float_advice,
    ),
    Remedy(
        "int4 weights",
        "quantize the float model with 8-bit weights.\n<8-bit-weights>",
        when=lambda node, reason, context: reason.found == "int4",
    ),
    Remedy(
        "shapes that are computed from an open batch size",
        "give every input a fixed shape.\n<fixed-batch>",
        when=_computes_shapes,
    ),
)
