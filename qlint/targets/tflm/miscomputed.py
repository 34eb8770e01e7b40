"""What LiteRT computes rightly, and TFLite Micro runs to wrong numbers without a word."""

from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.ir.operands import paddings_of
from qlint.ir.ops import SEQUENCE_LSTM
from qlint.support import wording
from qlint.targets.framework import operands
from qlint.targets.framework.constraints import (
    EachOperator,
    EachTensor,
    Faults,
    Outcome,
    When,
    check,
    one_of,
    typed,
)
from qlint.targets.framework.context import Context
from qlint.targets.framework.operands import Tensors, indices
from qlint.targets.framework.table import ConstraintTable
from qlint.targets.tflm.kernels import is_hybrid
from qlint.targets.tflm.reading import for_input

_WRONG = Outcome.WRONG


def _padding(node: Node) -> str | None:
    amounts = indices(paddings_of(node))
    return f"padding {wording.shape(amounts)}" if any(amounts) else None


def _changing_in_loops(context: Context) -> set[Tensor]:
    """The tensors whose values can differ from one pass of a loop to the next."""
    graph, subgraphs = context.graph, context.graph.model.subgraphs
    bodies = {node.op.option("body_subgraph_index") for node in graph.select("WHILE")}
    changing = {
        before
        for body in subgraphs
        if body.index in bodies
        for before, after in zip(body.inputs, body.outputs, strict=False)
        if before is not after
    }
    for node in graph.nodes if changing else ():
        if node.opcode != "SHAPE" and not changing.isdisjoint(node.op.inputs):
            changing.update(node.op.outputs)
    return changing


def _changing_extents(node: Node, context: Context) -> Faults:
    if -1 in node.output.signature:
        changing = context.shared(_changing_in_loops)
        begin, size = node.op.inputs[1:]
        to_the_end = zip(indices(size), node.output.signature, strict=False)
        if size in changing or (begin in changing and (-1, -1) in to_the_end):
            yield node.output, f"stored shape {wording.shape(node.output.shape)}"


def _varying(tensor: Tensor) -> str | None:
    given = tensor.quantization
    if given.blocks:
        return "blockwise scales"
    uniform = given.min_scale == given.max_scale and given.min_zero_point == given.max_zero_point
    return wording.count(given.count, "scale") if given.count > 1 and not uniform else None


def _per_tensor(code: str, what: str, tensors: Tensors) -> EachTensor:
    requirement = f"{what} must have one scale, since the kernel uses the first for every value"
    return EachTensor(code, requirement, tensors, _varying, _WRONG)


def _activation(code: str, whose: str, only: str) -> EachOperator:
    return one_of(code, f"{whose}'s activation", lambda node: node.activation, [only], _WRONG)


_SPARSE = EachTensor(
    "sparse-weights",
    "weights must be stored dense",
    operands.weights,
    lambda tensor: "sparse or packed data" if tensor.encoded else None,
    _WRONG,
)
_BLOCKWISE = EachTensor(
    "blockwise-weights",
    "weights must not have blockwise scales, which are not read",
    operands.weights,
    lambda tensor: "blockwise scales" if tensor.quantization.blocks else None,
    _WRONG,
)
_BATCH_PADDING = check(
    "batch-padding",
    "a SPACE_TO_BATCH_ND must not pad, since the kernel pads with whatever its memory held",
    _padding,
    _WRONG,
)
_LOOPING_SLICE = EachOperator(
    "looping-slice",
    "a SLICE in a loop must keep its extents, or the kernel overruns its output, and may hang",
    _changing_extents,
    _WRONG,
)
_HYBRID_LSTM = typed("hybrid-lstm", "a float LSTM's weights", operands.weights, ["float32"], _WRONG)
_INT16_GREATER = typed(
    "int16-comparison",
    "GREATER's input",
    operands.first_input,
    ["float32", "int8", "int32", "int64"],
    _WRONG,
)

TABLE: ConstraintTable = (
    ("DEQUANTIZE", _per_tensor("per-channel-dequantize", "DEQUANTIZE's input", operands.data)),
    (
        "EMBEDDING_LOOKUP",
        When(
            "the output is float32",
            lambda node: node.output.dtype == "float32" != node.weights.dtype,
            _per_tensor("per-channel-table", "an embedding table", operands.weights),
        ),
    ),
    ("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED", _SPARSE),
    ("FULLY_CONNECTED", for_input("int8 or int16", _BLOCKWISE)),
    ("SPACE_TO_BATCH_ND", _BATCH_PADDING),
    ("SLICE", _LOOPING_SLICE),
    ("GREATER", for_input("int16", _INT16_GREATER)),
    ("ADD", for_input("int32", _activation("int32-activation", "an int32 ADD", "NONE"))),
    (
        SEQUENCE_LSTM,
        When("a float input meets integer weights", is_hybrid, _HYBRID_LSTM),
        for_input("float32", _activation("lstm-activation", "an LSTM", "TANH")),
    ),
)
