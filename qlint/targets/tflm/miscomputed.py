"""What LiteRT computes rightly, and TFLite Micro runs to wrong numbers without a word."""

from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.ir.ops import FIXED_OUTPUTS, SEQUENCE_LSTM
from qlint.ir.quantization import scale_and_zero_point
from qlint.support import wording
from qlint.targets.framework import operands
from qlint.targets.framework.constraints import (
    EachOperator,
    EachTensor,
    Outcome,
    When,
    check,
    one_of,
    typed,
)
from qlint.targets.framework.operands import Tensors, indices
from qlint.targets.framework.table import ConstraintTable
from qlint.targets.tflm.kernels import is_hybrid
from qlint.targets.tflm.reading import for_input, parameters_of

_WRONG = Outcome.WRONG
_TANH_OUTPUT = FIXED_OUTPUTS["TANH", "int8"]
_SCALE_TOLERANCE = 1 / 256  # moves no int8 value by more than half a step


def _differ(found: tuple[float, int], assumed: tuple[float, int]) -> bool:
    return found[1] != assumed[1] or abs(found[0] - assumed[0]) > _SCALE_TOLERANCE * abs(assumed[0])


def _rescaling(node: Node) -> str | None:
    before, after = parameters_of(node.input), parameters_of(node.output)
    return (
        f"{scale_and_zero_point(*before)} to {scale_and_zero_point(*after)}"
        if _differ(after, before)
        else None
    )


def _tanh_output(tensor: Tensor) -> str | None:
    found = parameters_of(tensor)
    return scale_and_zero_point(*found) if _differ(found, _TANH_OUTPUT) else None


def _nonzero_padding(node: Node) -> str | None:
    zero_point = parameters_of(node.output)[1]
    return f"zero point {zero_point}" if zero_point and any(indices(node.operand(2))) else None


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
_RELU6 = check(
    "relu6-rescales", "RELU6 must keep its input's scale and zero point", _rescaling, _WRONG
)
_TANH = EachTensor(
    "tanh-output",
    f"TANH's output must have {scale_and_zero_point(*_TANH_OUTPUT)}",
    operands.outputs,
    _tanh_output,
    _WRONG,
)
_BATCH_PADDING = check(
    "batch-padding",
    "a SPACE_TO_BATCH_ND that pads must have zero point 0, since the kernel pads with 0",
    _nonzero_padding,
    _WRONG,
)
_HYBRID_LSTM = typed("hybrid-lstm", "a float LSTM's weights", operands.weights, ["float32"], _WRONG)
_WIDE_BIAS = typed(
    "transpose-conv-bias",
    "an int16 TRANSPOSE_CONV's bias",
    operands.bias,
    ["int64", "int16"],
    _WRONG,
)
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
    ("RELU6", for_input("int8 or int16", _RELU6)),
    ("TANH", for_input("int8", _TANH)),
    ("SPACE_TO_BATCH_ND", for_input("int8", _BATCH_PADDING)),
    ("TRANSPOSE_CONV", for_input("int16", _WIDE_BIAS)),
    ("GREATER", for_input("int16", _INT16_GREATER)),
    ("ADD", for_input("int32", _activation("int32-activation", "an int32 ADD", "NONE"))),
    (
        SEQUENCE_LSTM,
        When("a float input meets integer weights", is_hybrid, _HYBRID_LSTM),
        for_input("float32", _activation("lstm-activation", "an LSTM", "TANH")),
    ),
)
