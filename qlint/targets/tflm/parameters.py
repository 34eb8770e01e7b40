"""The scales and zero points that make a TFLite Micro kernel fail or abort.

Comparisons are written so that a NaN fails them, as it does in the kernels.
"""

from collections.abc import Callable
from math import exp, inf, isfinite, log2, nan

from qlint.ir.dtypes import INTEGER_RANGE
from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import (
    FIXED_OUTPUTS,
    SEQUENCE_LSTM,
    SVDF_BIAS,
    SVDF_STATE,
    SVDF_TIME_WEIGHTS,
    WIDENING_SOFTMAX_OUTPUT,
)
from qlint.ir.quantization import scale_and_zero_point
from qlint.support import wording
from qlint.targets.framework import operands
from qlint.targets.framework.constraints import (
    AllOf,
    Constraint,
    EachOperator,
    EachTensor,
    Faults,
    Outcome,
    When,
    check,
)
from qlint.targets.framework.context import Context
from qlint.targets.framework.operands import Tensors, at, has_parameters
from qlint.targets.framework.table import ConstraintTable
from qlint.targets.tflm import reading
from qlint.targets.tflm.reading import COMPARISONS, CONVOLUTIONS, LAYERS, for_input, parameters_of

_BIAS_TOLERANCE = 0.02  # in output steps
_SVDF_BIAS_TOLERANCE = 1e-5
_POOL_TOLERANCE = 1e-6
_FIXED_TOLERANCE = 0.001
_HEADROOM_BITS = {"int8": 19, "int16": 14}
_HARD_SWISH_RATIO = 128
_SOFTMAX_FRACTION_BITS = 26
_SOFTMAX_SUM = 512
_CLAMP_REACH = {"RELU": 0.0, "RELU6": 6.0, "RELU_N1_TO_1": 1.0}
_WIDEST_CLAMP = max(_CLAMP_REACH.values())


def _scale(tensor: Tensor) -> float:
    return parameters_of(tensor)[0]


def _ratio(numerator: float, denominator: float) -> float:
    if denominator:
        return numerator / denominator
    return numerator * inf if numerator else nan


def _needed(tensors: Tensors) -> EachTensor:
    return EachTensor(
        "missing-parameters",
        "the tensor must have a scale and a zero point",
        tensors,
        lambda tensor: None if has_parameters(tensor) else "none",
    )


def _unquantized(tensors: Tensors) -> When:
    bare = EachTensor(
        "quantized-int32",
        "int32 arithmetic must have no scale",
        tensors,
        lambda tensor: (
            scale_and_zero_point(*parameters_of(tensor)) if has_parameters(tensor) else None
        ),
    )
    return When("the output is int32", lambda node: node.output.dtype == "int32", bare)


def _zero_point(code: str, what: str, tensors: Tensors, low: int, high: int) -> EachTensor:
    def fault(tensor: Tensor) -> str | None:
        zero_point = parameters_of(tensor)[1]
        return None if low <= zero_point <= high else str(zero_point)

    bounds = low if low == high else f"from {low} to {high}"
    return EachTensor(code, f"{what} zero point must be {bounds}", tensors, fault)


def _symmetric(tensors: Tensors) -> When:
    return for_input("int16", _zero_point("int16-zero-point", "an int16", tensors, 0, 0))


def _int8_zero_point(tensors: Tensors) -> When:
    in_range = _zero_point("zero-point-range", "an int8", tensors, *INTEGER_RANGE["int8"])
    return for_input("int8", in_range)


def _same(
    tensors: Tensors, other: Callable[[Node], Tensor], tolerance: float = 0.0
) -> EachOperator:
    def faults(node: Node, _: Context) -> Faults:
        theirs = parameters_of(other(node))
        for tensor in tensors(node):
            mine = parameters_of(tensor)
            close = abs(mine[0] - theirs[0]) <= tolerance if tolerance else mine[0] == theirs[0]
            if tensor is not ABSENT and not (close and mine[1] == theirs[1]):
                yield tensor, f"{scale_and_zero_point(*mine)} and {scale_and_zero_point(*theirs)}"

    if tolerance:
        requirement = f"a pool must keep its zero point, and its scale to within {tolerance:g}"
        return EachOperator("pool-parameters", requirement, faults)
    requirement = "the operands must have the same scale and zero point"
    return EachOperator("same-parameters", requirement, faults)


def _scale_count(node: Node, _: Context) -> Faults:
    for weights in node.operands("weights", "kernel"):
        count, axis = weights.quantization.count, weights.quantization.axis
        if count == 1 or not has_parameters(weights):
            continue
        axes = (axis, node.row.axis) if node.opcode in CONVOLUTIONS else (axis,)
        if not all(0 <= n < len(weights.shape) and weights.shape[n] == count for n in axes):
            yield weights, f"{count:,} scales along axis {axis} of {wording.shape(weights.shape)}"


def _several_scales(tensor: Tensor) -> str | None:
    count = tensor.quantization.count
    return wording.count(count, "scale") if count > 1 and has_parameters(tensor) else None


def _one_scale(code: str, what: str, tensors: Tensors) -> EachTensor:
    return EachTensor(code, f"{what} must have one scale", tensors, _several_scales)


def _dense_bias(node: Node, _: Context) -> Faults:
    bias, expected = node.bias, _scale(node.input) * _scale(node.weights)
    steps = _ratio(abs(expected - _scale(bias)), _scale(node.output))
    if bias is not ABSENT and not steps <= _BIAS_TOLERANCE:
        yield bias, f"{wording.number(_scale(bias))} for {wording.number(expected)}"


def _svdf_bias(node: Node, _: Context) -> Faults:
    bias = node.operand(SVDF_BIAS)
    expected = _scale(node.operand(SVDF_STATE)) * _scale(node.operand(SVDF_TIME_WEIGHTS))
    if bias is not ABSENT and not abs(_scale(bias) - expected) < _SVDF_BIAS_TOLERANCE:
        yield bias, f"{wording.number(_scale(bias))} for {wording.number(expected)}"


def _negative_product(node: Node, _: Context) -> Faults:
    for weights in node.operands("weights", "kernel"):
        product = _scale(node.input) * _scale(weights)
        if not product >= 0:
            yield weights, wording.number(product)


def _clamp_overflow(node: Node, _: Context) -> Faults:
    # The scale comes first, since decoding an option costs far more.
    scale = _scale(node.output)
    if abs(_ratio(_WIDEST_CLAMP, scale)) <= 2**31 or node.output.dtype not in _HEADROOM_BITS:
        return
    reach = _CLAMP_REACH.get(node.activation)
    if reach is not None and not abs(_ratio(reach, scale)) <= 2**31:
        yield node.output, f"{node.activation} at scale {wording.number(scale)}"


def _unusable_scale(tensor: Tensor) -> str | None:
    return None if 0 < _scale(tensor) < inf else wording.number(_scale(tensor))


def _headroom(dtype: str) -> When:
    bits = _HEADROOM_BITS[dtype]

    def faults(node: Node, _: Context) -> Faults:
        ratio = _ratio(max(map(_scale, node.data)), _scale(node.output))
        if not 0 < ratio < 2**bits:
            yield node.output, wording.number(ratio)

    requirement = f"the largest input scale over the output's must be between 0 and 2^{bits}"
    parts = AllOf(_USABLE_INPUTS, EachOperator(f"{dtype}-sum-scale", requirement, faults))
    return When(f"the output is {dtype}", lambda node: node.output.dtype == dtype, parts)


def _hard_swish_ratio(node: Node, _: Context) -> Faults:
    ratio = _ratio(_scale(node.input), _scale(node.output))
    if isfinite(ratio) and abs(ratio) >= _HARD_SWISH_RATIO:
        yield node.output, wording.number(ratio)


def _fixed(code: str, what: str, wanted: tuple[float, int], relative: float = 0.0) -> EachTensor:
    def fault(tensor: Tensor) -> str | None:
        scale, zero_point = found = parameters_of(tensor)
        close = abs(scale / wanted[0] - 1) <= relative
        return None if close and zero_point == wanted[1] else scale_and_zero_point(*found)

    slack = f" (to within {relative:.2%})" if relative else ""
    requirement = (
        f"{what} must have scale 2^{log2(wanted[0]):.0f}{slack} and zero point {wanted[1]}"
    )
    return EachTensor(code, requirement, operands.outputs, fault)


def _softmax(source: str, result: str, *parts: Constraint) -> When:
    return When(
        f"it turns {source} into {result}",
        lambda node: (node.input.dtype, node.output.dtype) == (source, result),
        AllOf(*parts),
    )


def _exponent_step(node: Node) -> float:
    beta: float = node.op.option("beta") if node.opcode == "SOFTMAX" else 1.0
    return beta * _scale(node.input)


def _exponent_underflow(node: Node, _: Context) -> Faults:
    step = _exponent_step(node)
    if not step > 2**-_SOFTMAX_FRACTION_BITS:
        yield node.input, wording.number(step)


def _classes(node: Node) -> int:
    return node.input.shape[-1] if node.input.shape else 1


def _certain_overflow(node: Node) -> str | None:
    step, classes = _exponent_step(node), _classes(node)
    if classes < _SOFTMAX_SUM or not step > 0:
        return None
    least = 1 + (classes - 1) * exp(-255 * step)
    return f"at least {least:,.0f} over {classes:,} classes" if least >= _SOFTMAX_SUM else None


def _possible_overflow(node: Node) -> str | None:
    classes = _classes(node)
    return (
        f"{classes:,} classes" if classes >= _SOFTMAX_SUM and not _certain_overflow(node) else None
    )


_INTEGER = "int8 or int16"
_USABLE_INPUTS = EachTensor(
    "input-scale", "an input's scale must be positive and finite", operands.data, _unusable_scale
)
_SCALE_COUNT = EachOperator(
    "weight-scale-count",
    "weights must have one scale, or one for each output channel",
    _scale_count,
)
_PRODUCT = EachOperator(
    "scale-product", "the input scale times the weight scale must be 0 or more", _negative_product
)
_DENSE_BIAS = EachOperator(
    "bias-scale",
    f"the bias scale must be within {_BIAS_TOLERANCE} output steps of input x weight scale",
    _dense_bias,
)
_SVDF_BIAS = EachOperator(
    "svdf-bias-scale",
    f"the bias scale must be within {_SVDF_BIAS_TOLERANCE:g} of state x time weight scale",
    _svdf_bias,
)
_CLAMP = EachOperator(
    "activation-range",
    "the limits of a fused activation must fit int32 at the output's scale",
    _clamp_overflow,
)
_COMPARABLE = EachTensor(
    "comparison-scale",
    "a compared tensor's scale must be between 0 and 1",
    operands.data,
    lambda tensor: None if 0 < _scale(tensor) < 1 else wording.number(_scale(tensor)),
)
_HARD_SWISH = EachOperator(
    "hard-swish-scale",
    f"the input scale over the output's must be below {_HARD_SWISH_RATIO}",
    _hard_swish_ratio,
)
_EXPONENT = EachOperator(
    "softmax-input-scale",
    f"beta times the input scale must be above 2^-{_SOFTMAX_FRACTION_BITS}",
    _exponent_underflow,
)
_ROW_SUM = f"a row's sum of exp(x - max) must be below {_SOFTMAX_SUM}"
_NARROW_SOFTMAX = _softmax(
    "int8",
    "int8",
    _fixed("int8-softmax-output", "the output", FIXED_OUTPUTS["SOFTMAX", "int8"]),
    check("softmax-sum", _ROW_SUM, _certain_overflow),
    check(
        "softmax-classes",
        f"{_ROW_SUM}, or the kernel aborts; nearly equal logits can reach that",
        _possible_overflow,
        Outcome.CAUTION,
    ),
)
_WIDENING_SOFTMAX = _softmax(
    "int8",
    "int16",
    _fixed("widening-softmax-output", "the output", WIDENING_SOFTMAX_OUTPUT, _FIXED_TOLERANCE),
)
_WIDE_SOFTMAX = _softmax(
    "int16",
    "int16",
    _fixed(
        "int16-softmax-output", "the output", FIXED_OUTPUTS["SOFTMAX", "int16"], _FIXED_TOLERANCE
    ),
)
_LOG_SOFTMAX = _fixed("log-softmax-output", "the output", FIXED_OUTPUTS["LOG_SOFTMAX", "int8"])
_SIGMOID = _fixed(  # here the kernels apply the tolerance to the scale's logarithm
    "int16-sigmoid-output", "the output", FIXED_OUTPUTS["TANH", "int16"], 2**_FIXED_TOLERANCE - 1
)
_LOWEST = FIXED_OUTPUTS["LOGISTIC", "int8"][1]
_LOGISTIC = _zero_point("logistic-zero-point", "the output's", operands.outputs, _LOWEST, _LOWEST)


def _per_tensor(node: Node) -> bool:
    return node.input.dtype in _HEADROOM_BITS and not _several_scales(node.weights)


TABLE: ConstraintTable = (
    # Layers
    (CONVOLUTIONS, for_input(_INTEGER, _needed(lambda node: (node.input, node.weights)))),
    (LAYERS, for_input(_INTEGER, _SCALE_COUNT), _CLAMP),
    (
        "FULLY_CONNECTED",
        When("it is quantized with one weight scale", _per_tensor, AllOf(_PRODUCT, _DENSE_BIAS)),
        When(
            "an int8 input meets int4 weights",
            lambda node: (node.input.dtype, node.weights.dtype) == ("int8", "int4"),
            _one_scale("per-channel-int4", "a dense layer's int4 weights", operands.weights),
        ),
    ),
    (f"BATCH_MATMUL {SEQUENCE_LSTM}", for_input(_INTEGER, _PRODUCT)),
    (SEQUENCE_LSTM, for_input(_INTEGER, _SCALE_COUNT)),
    ("SVDF", for_input("int8", _SVDF_BIAS)),
    (
        "EMBEDDING_LOOKUP",
        When(
            "the output is float32",
            lambda node: (node.weights.dtype, node.output.dtype) == ("int8", "float32"),
            _zero_point("table-zero-point", "an int8 table's", operands.weights, 0, 0),
        ),
    ),
    # Arithmetic
    ("ADD SUB ADD_N CUMSUM", _headroom("int8")),
    ("ADD SUB", _headroom("int16")),
    ("ADD SUB MUL DIV", _CLAMP),
    ("ADD DIV", _unquantized(operands.data)),
    ("SUB", _unquantized(reading.activations)),
    (
        "SQUARED_DIFFERENCE",
        for_input(_INTEGER, _USABLE_INPUTS),
        _int8_zero_point(reading.activations),
    ),
    (COMPARISONS, for_input("int8", _COMPARABLE)),
    ("HARD_SWISH", for_input("int8", _HARD_SWISH)),
    (
        "ABS RSQRT",
        When(
            "the input is int8, or int16 with a scale",
            lambda n: (
                n.input.dtype == "int8" or (n.input.dtype == "int16" and has_parameters(n.input))
            ),
            AllOf(_needed(reading.activations), _symmetric(reading.activations)),
        ),
    ),
    ("BATCH_MATMUL CONCATENATION MUL RELU SQUARED_DIFFERENCE", _symmetric(reading.activations)),
    (
        "QUANTIZE",
        _needed(operands.outputs),
        _one_scale("per-channel-quantize", "QUANTIZE's output", operands.outputs),
    ),
    # Fixed outputs
    ("SOFTMAX LOGISTIC TANH", _symmetric(operands.first_input)),
    ("SOFTMAX LOG_SOFTMAX", for_input("int8", _EXPONENT)),
    ("SOFTMAX", _NARROW_SOFTMAX, _WIDENING_SOFTMAX, _WIDE_SOFTMAX),
    ("LOG_SOFTMAX", for_input("int8", _LOG_SOFTMAX)),
    ("LOGISTIC", for_input("int8", _LOGISTIC)),
    ("LOGISTIC TANH", for_input("int16", _SIGMOID)),
    # Operators that copy values
    ("CONCATENATION", for_input("int8", _same(operands.data, lambda node: node.output))),
    ("ADD_N", for_input("int8", _same(lambda node: node.data[1:], lambda node: node.input))),
    ("REDUCE_MAX REDUCE_MIN", for_input("int8", _same(operands.outputs, lambda node: node.input))),
    (
        "AVERAGE_POOL_2D MAX_POOL_2D",
        for_input(_INTEGER, _same(operands.outputs, lambda node: node.input, _POOL_TOLERANCE)),
    ),
    (
        "PAD PADV2",
        for_input("int8", _same(at(2), lambda node: node.output)),
        _int8_zero_point(lambda node: () if node.data[1:] else (node.output,)),
    ),
)
