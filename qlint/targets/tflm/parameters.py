"""What only TFLite Micro's own bookkeeping asks of parameters. The kernel table has the rest.

Comparisons are written so that a NaN fails them, as it does in the kernels.
"""

from math import inf

from qlint.ir.dtypes import INTEGER_RANGE
from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.ir.ops import SEQUENCE_LSTM
from qlint.ir.quantization import scale_and_zero_point
from qlint.kernels.fact import activations, parameters_of
from qlint.kernels.limits import ROW_SUM, SOFTMAX_SUM, scale, softmax_classes
from qlint.support import wording
from qlint.targets.framework import operands
from qlint.targets.framework.constraints import (
    EachOperator,
    EachTensor,
    Faults,
    Outcome,
    When,
    check,
)
from qlint.targets.framework.context import Context
from qlint.targets.framework.operands import Tensors, has_parameters
from qlint.targets.framework.table import ConstraintTable
from qlint.targets.tflm.reading import CONVOLUTIONS, LAYERS, for_input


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


def _int8_zero_point(tensors: Tensors) -> When:
    low, high = INTEGER_RANGE["int8"]

    def fault(tensor: Tensor) -> str | None:
        zero_point = parameters_of(tensor)[1]
        return None if low <= zero_point <= high else str(zero_point)

    requirement = f"an int8 zero point must be from {low} to {high}"
    return for_input("int8", EachTensor("zero-point-range", requirement, tensors, fault))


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


def _negative_product(node: Node, _: Context) -> Faults:
    for weights in node.operands("weights", "kernel"):
        product = scale(node.input) * scale(weights)
        if not product >= 0:
            yield weights, wording.number(product)


def _unusable_scale(tensor: Tensor) -> str | None:
    return None if 0 < scale(tensor) < inf else wording.number(scale(tensor))


def _possible_overflow(node: Node) -> str | None:
    classes = softmax_classes(node)
    return (
        f"{classes:,} classes" if classes >= SOFTMAX_SUM and not any(ROW_SUM.check(node)) else None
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
_BETA = check(
    "softmax-beta",
    "beta must be above 0",
    lambda node: None if node.op.option("beta") > 0 else wording.number(node.op.option("beta")),
)
_MANY_CLASSES = check(
    "softmax-classes",
    f"{ROW_SUM.requirement}, or the kernel aborts; nearly equal logits can reach that",
    _possible_overflow,
    Outcome.CAUTION,
)


def _per_tensor(node: Node) -> bool:
    return node.input.dtype in ("int8", "int16") and not _several_scales(node.weights)


TABLE: ConstraintTable = (
    # Layers
    (CONVOLUTIONS, for_input(_INTEGER, _needed(lambda node: (node.input, node.weights)))),
    (LAYERS, for_input(_INTEGER, _SCALE_COUNT)),
    (
        "FULLY_CONNECTED",
        When("it is quantized with one weight scale", _per_tensor, _PRODUCT),
        When(
            "an int8 input meets int4 weights",
            lambda node: (node.input.dtype, node.weights.dtype) == ("int8", "int4"),
            _one_scale("per-channel-int4", "a dense layer's int4 weights", operands.weights),
        ),
    ),
    (f"BATCH_MATMUL {SEQUENCE_LSTM}", for_input(_INTEGER, _PRODUCT)),
    (SEQUENCE_LSTM, for_input(_INTEGER, _SCALE_COUNT)),
    # Arithmetic
    ("ADD SUB ADD_N CUMSUM SQUARED_DIFFERENCE", for_input(_INTEGER, _USABLE_INPUTS)),
    ("ADD DIV", _unquantized(operands.data)),
    ("SUB", _unquantized(activations)),
    ("SQUARED_DIFFERENCE", _int8_zero_point(activations)),
    (
        "ABS RSQRT",
        When(
            "the input is int8, or int16 with a scale",
            lambda n: (
                n.input.dtype == "int8" or (n.input.dtype == "int16" and has_parameters(n.input))
            ),
            _needed(activations),
        ),
    ),
    (
        "QUANTIZE",
        _needed(operands.outputs),
        _one_scale("per-channel-quantize", "QUANTIZE's output", operands.outputs),
    ),
    ("SOFTMAX", for_input("int8", _MANY_CLASSES), for_input("int8", _BETA)),
    ("PAD PADV2", _int8_zero_point(lambda node: () if node.data[1:] else (node.output,))),
)
