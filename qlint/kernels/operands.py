"""What kernels assume of their operands' zero points, and of how many scales they have."""

from collections.abc import Iterator, Mapping

from qlint.ir.dtypes import NARROW
from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.kernels.fact import (
    LAYERS,
    LITERT,
    LSTMS,
    RECURRENT,
    REFUSES,
    TFLM,
    WRONG,
    Breach,
    Fact,
    activations,
    parameters_of,
)

_RECURRENT = frozenset(RECURRENT.split())


def _asymmetric_int16(node: Node) -> Iterator[Breach]:
    if node.opcode != "QUANTIZE" or node.output.dtype == "int16":
        for tensor in activations(node):
            if tensor.dtype == "int16" and (zero_point := parameters_of(tensor)[1]):
                yield Breach(tensor, f"zero point {zero_point}", "zero point 0")


def _symmetric(opcodes: str, fails: Mapping[str, str]) -> Fact:
    requirement = "an int16 zero point must be 0"
    return Fact("int16-zero-point", opcodes, "int16", requirement, _asymmetric_int16, fails)


INT16_ZERO_POINTS = (
    _symmetric(
        "ABS BATCH_MATMUL CONCATENATION LOGISTIC MUL RELU RSQRT SOFTMAX TANH",
        {LITERT: REFUSES, TFLM: REFUSES},
    ),
    _symmetric("CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV", {LITERT: REFUSES, TFLM: WRONG}),
    _symmetric(
        """ADD BATCH_TO_SPACE_ND DEQUANTIZE EXP EXPAND_DIMS FILL FULLY_CONNECTED LEAKY_RELU LOG MEAN
        MIRROR_PAD QUANTIZE REDUCE_MAX REDUCE_MIN REDUCE_PROD RELU6 SPACE_TO_BATCH_ND SQRT SUB
        SUM""",
        {LITERT: REFUSES},
    ),
    _symmetric("SQUARED_DIFFERENCE", {TFLM: REFUSES}),
)


def honours_zero_point(node: Node) -> bool:
    """An integer dense layer's reference kernel does, for int8 weights with one scale."""
    weights = node.weights
    dense = node.opcode == "FULLY_CONNECTED" and node.input.dtype in NARROW
    return dense and weights.dtype == "int8" and weights.quantization.count == 1


def _shifted_weights(node: Node) -> Iterator[Breach]:
    for weights in _all_weights(node) if node.opcode in _RECURRENT else (node.weights,):
        q = weights.quantization
        if (q.min_zero_point or q.max_zero_point) and not honours_zero_point(node):
            yield Breach(
                weights, f"zero point {q.max_zero_point or q.min_zero_point}", "zero point 0"
            )
            return


def _all_weights(node: Node) -> list[Tensor]:
    return [weights for weights in node.operands("weights", "kernel") if weights.dtype in NARROW]


def _centred(opcodes: str, types: str, fails: Mapping[str, str]) -> Fact:
    requirement = "the weights' zero point must be 0"
    fact = Fact("weight-zero-point", opcodes, types, requirement, _shifted_weights, fails)
    return fact._replace(suspect=lambda node: any(_shifted_weights(node)))


_PACKED = "int8/int4 int8/int2 int16/int4 int16/int2"
_SIGNED = f"int8/int8 int16/int8 {_PACKED}"
_HYBRID = "float32/int8 float32/uint8 float32/int4 float32/int2"
_IGNORED = {LITERT: WRONG, TFLM: WRONG}
WEIGHT_ZERO_POINTS = (
    _centred("CONV_2D", _SIGNED, {LITERT: REFUSES, TFLM: WRONG}),
    _centred("FULLY_CONNECTED", _PACKED, {LITERT: REFUSES, TFLM: WRONG}),
    _centred("FULLY_CONNECTED", "int8/int8 int16/int8 int16/int16", _IGNORED),
    _centred("DEPTHWISE_CONV_2D TRANSPOSE_CONV", _SIGNED, _IGNORED),
    _centred(f"CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV {RECURRENT}", _HYBRID, _IGNORED),
    _centred("FULLY_CONNECTED BATCH_MATMUL", _HYBRID, {LITERT: REFUSES, TFLM: WRONG}),
    _centred("EMBEDDING_LOOKUP", _HYBRID, {LITERT: REFUSES, TFLM: REFUSES})._replace(
        code="table-zero-point"
    ),
)


def _several_scales(node: Node) -> Iterator[Breach]:
    sums = node.opcode == "BATCH_MATMUL" and node.output.dtype == "int32"
    if sums and node.output.quantization.count != 1:  # the kernel then reads no scale
        return
    for tensor in node.data if node.opcode == "DEQUANTIZE" else _all_weights(node):
        if tensor.quantization.count > 1:
            yield Breach(tensor, f"{tensor.quantization.count} scales", "1 scale")


def _one_scale(opcodes: str, types: str, effect: str) -> Fact:
    fails = {LITERT: effect, TFLM: WRONG}
    return Fact("one-scale", opcodes, types, "weights must have one scale", _several_scales, fails)


ONE_SCALE = (
    _one_scale(f"PRELU BATCH_MATMUL SVDF {LSTMS}", "int8 uint8 int16", WRONG),
    _one_scale(RECURRENT, _HYBRID, WRONG),
    _one_scale("CONV_2D", "float32/uint8", WRONG),
    _one_scale(LAYERS, "uint8", REFUSES),
    _one_scale("EMBEDDING_LOOKUP", "int8 uint8 int16", REFUSES),
    _one_scale("DEQUANTIZE", "int16", REFUSES),
)
