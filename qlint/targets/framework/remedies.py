"""What to change when a target rejects an operator, and the remedies that targets share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from qlint.analysis.scheme import detect_scheme
from qlint.ir.dtypes import FLOATS
from qlint.ir.graph import Node
from qlint.targets.framework.constraints import Reason

if TYPE_CHECKING:
    from qlint.targets.framework.target import Placement

Fits = Callable[[Node | None, Reason, "Placement"], bool]  # no node: the whole model is refused


class Remedy(NamedTuple):
    problem: str
    fix: str  # may have further lines
    fits: Fits


def on(codes: str, opcodes: str = "") -> Fits:
    """Fits the reasons with one of these codes, at one of these operators if any are given."""
    wanted_codes, wanted_opcodes = codes.split(), opcodes.split()
    return lambda node, reason, _: (
        reason.code in wanted_codes
        and (not opcodes or bool(node and node.opcode in wanted_opcodes))
    )


def scheme_of(placement: Placement) -> str:
    return detect_scheme(placement.graph)


def _computes_in_float(placement: Placement) -> bool:
    return placement.shared(scheme_of) in ("float", "float16", "dynamic-range", "weight-only")


def _source(reason: Reason, placement: Placement) -> str:
    """The type of the operator that makes the tensor at fault."""
    producer = placement.graph.producers.get(reason.tensor)
    return producer.opcode if producer else ""


def _blames_floats(node: Node, reason: Reason, placement: Placement) -> bool:
    if reason.found in FLOATS:
        return True
    if node.input.dtype not in FLOATS and node.output.dtype not in FLOATS:
        return False
    unpacked = reason.tensor is node.weights and _source(reason, placement) == "DEQUANTIZE"
    return unpacked or node.opcode in ("QUANTIZE", "DEQUANTIZE")


def _is_edge(node: Node, placement: Placement) -> bool:
    if node.opcode == "QUANTIZE":
        return node.input in placement.graph.inputs
    return node.opcode == "DEQUANTIZE" and node.output in placement.graph.outputs


def _floats(where: str) -> Fits:
    def fits(node: Node | None, reason: Reason, placement: Placement) -> bool:
        if node is None or not _blames_floats(node, reason, placement):
            return False
        if _computes_in_float(placement):
            return where == "everywhere"
        return where == ("edge" if _is_edge(node, placement) else "inside")

    return fits


def _left_in_float(*opcodes: str) -> Fits:
    return lambda node, reason, placement: (
        node is not None
        and node.opcode in opcodes
        and node.input.dtype in FLOATS
        and not _computes_in_float(placement)
    )


def _has_open_batch(placement: Placement) -> bool:
    graph = placement.graph
    return bool(graph.select("SHAPE")) and any(t.signature[:1] == (-1,) for t in graph.inputs)


def _computes_shapes(node: Node | None, reason: Reason, placement: Placement) -> bool:
    if node is None or not placement.shared(_has_open_batch):
        return False
    if node.opcode == "RESHAPE":
        return reason.tensor is node.operand(1) and _source(reason, placement) == "PACK"
    return node.opcode in ("SHAPE", "STRIDED_SLICE", "PACK") and node.output.dtype == "int32"


TO_INT8 = (
    "convert the float model to full int8.\n"
    "TensorFlow: set converter.optimizations = [tf.lite.Optimize.DEFAULT] and "
    "converter.representative_dataset\n"
    "AI Edge Quantizer: use recipe.static_wi8_ai8(), and calibrate"
)

# For an accelerator with a compiler of its own, which computes only with integers
ACCELERATOR = (
    Remedy(
        "already compiled",
        "start again from the model as it was before it was compiled.",
        on("other-accelerator left-by-compiler"),
    ),
    Remedy("float activations", TO_INT8, _floats("everywhere")),
    Remedy(
        "float inputs or outputs",
        "set converter.inference_input_type and converter.inference_output_type to tf.int8.",
        _floats("edge"),
    ),
    Remedy(
        "float operators in an integer model",
        "replace the layers that the converter left in float.",
        _floats("inside"),
    ),
    Remedy(
        "a float ELU or SIN",
        "use ReLU, ReLU6, leaky ReLU or SiLU, and retrain.",
        _left_in_float("ELU", "SIN"),
    ),
    Remedy(
        "a float SQUARE from Keras 3's LayerNormalization",
        "write it with tf.reduce_mean, tf.math.squared_difference and tf.math.rsqrt.",
        _left_in_float("SQUARE"),
    ),
    Remedy(
        "int4 weights",
        "quantize the float model with 8-bit weights, as recipe.static_wi8_ai8() does.",
        lambda node, reason, placement: reason.found == "int4",
    ),
    Remedy(
        "shape arithmetic from a batch size of None",
        "use keras.Input(..., batch_size=1).",
        _computes_shapes,
    ),
)
