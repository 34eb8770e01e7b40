"""What to change when a target rejects an operator, and the remedies that targets share."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from qlint.analysis.scheme import FLOAT_ACTIVATIONS, UNQUANTIZED
from qlint.ir.dtypes import FLOATS
from qlint.ir.graph import Node
from qlint.targets.framework.constraints import Reason
from qlint.targets.framework.context import Context

Fits = Callable[[Node | None, Reason, Context], bool]  # no node: the whole model is refused


class Remedy(NamedTuple):
    """It fits the reasons that meet all of `codes`, `opcodes` and `when` that it has."""

    problem: str
    fix: str  # may have further lines
    codes: Collection[str] = ()
    opcodes: Collection[str] = ()
    when: Fits | None = None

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
    return unpacked or node.opcode in ("QUANTIZE", "DEQUANTIZE")


def _is_edge(node: Node, context: Context) -> bool:
    if node.opcode == "QUANTIZE":
        return node.input in context.graph.inputs
    return node.opcode == "DEQUANTIZE" and node.output in context.graph.outputs


def _floats(where: str) -> Fits:
    def fits(node: Node | None, reason: Reason, context: Context) -> bool:
        if node is None or not _blames_floats(node, reason, context):
            return False
        if _computes_in_float(context):
            return where == "everywhere"
        return where == ("edge" if _is_edge(node, context) else "inside")

    return fits


def _left_in_float(node: Node | None, reason: Reason, context: Context) -> bool:
    return node is not None and node.input.dtype in FLOATS and not _computes_in_float(context)


def _has_open_batch(context: Context) -> bool:
    graph = context.graph
    return bool(graph.select("SHAPE")) and any(t.signature[:1] == (-1,) for t in graph.inputs)


def _computes_shapes(node: Node | None, reason: Reason, context: Context) -> bool:
    if node is None or not context.shared(_has_open_batch):
        return False
    if node.opcode == "RESHAPE":
        return reason.tensor is node.operand(1) and _source(reason, context) == "PACK"
    return node.opcode in ("SHAPE", "STRIDED_SLICE", "PACK") and node.output.dtype == "int32"


TO_INT8 = (
    "convert the float model to full int8.\n"
    "TensorFlow: set converter.optimizations = [tf.lite.Optimize.DEFAULT] and "
    "converter.representative_dataset\n"
    "AI Edge Quantizer: use recipe.static_wi8_ai8(), and calibrate"
)

ALREADY_COMPILED = Remedy(
    "already compiled",
    "start again from the model as it was before it was compiled.",
    codes=["other-accelerator", "left-by-compiler"],
)

# For an accelerator with a compiler of its own, which computes only with integers
ACCELERATOR = (
    ALREADY_COMPILED,
    Remedy("float activations", TO_INT8, when=_floats("everywhere")),
    Remedy(
        "float inputs or outputs",
        "set converter.inference_input_type and converter.inference_output_type to tf.int8.",
        when=_floats("edge"),
    ),
    Remedy(
        "float operators in an integer model",
        "replace the layers that the converter left in float.",
        when=_floats("inside"),
    ),
    Remedy(
        "a float ELU or SIN",
        "use ReLU, ReLU6, leaky ReLU or SiLU, and retrain.",
        opcodes=["ELU", "SIN"],
        when=_left_in_float,
    ),
    Remedy(
        "a float SQUARE from Keras 3's LayerNormalization",
        "write it with tf.reduce_mean, tf.math.squared_difference and tf.math.rsqrt.",
        opcodes=["SQUARE"],
        when=_left_in_float,
    ),
    Remedy(
        "int4 weights",
        "quantize the float model with 8-bit weights, as recipe.static_wi8_ai8() does.",
        when=lambda node, reason, context: reason.found == "int4",
    ),
    Remedy(
        "shape arithmetic from a batch size of None",
        "use keras.Input(..., batch_size=1).",
        when=_computes_shapes,
    ),
)
