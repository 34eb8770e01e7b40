"""QL32x: ratios between scales that a kernel's fixed-point arithmetic cannot hold."""

from collections.abc import Callable, Iterator
from math import exp
from typing import NamedTuple

from qlint.ir.dtypes import BITS, INTEGER_RANGE, NARROW
from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.ir.ops import Trait
from qlint.rules.framework.rule import USUAL, Cause, Problem, rule
from qlint.rules.framework.visit import Visit
from qlint.support.wording import number

_INT32_MAX = INTEGER_RANGE["int32"][1]
_ACTIVATION_LIMITS = {"RELU6": 6, "RELU_N1_TO_1": 1}


@rule(
    "QL320",
    "error",
    "{n} fused {activation has a limit that overflows|activations have limits that overflow} int32",
    withholds="layers",
    circle=False,
)
def activation_limit_overflow(visit: Visit) -> Iterator[Problem]:
    """An output scale is so small that the 6 of a fused ReLU6 is beyond int32.

    LiteRT and TFLite Micro refuse the model. The layer gave nothing but zeros during calibration.

    Fix: calibrate on real data, preprocessed as in training. If the layer is dead, remove it.
    """
    for node in visit.nodes():
        scale = node.output.quantization.scale
        if 0 < scale < 1e-8 and node.output.dtype in NARROW:  # options are slow to decode
            least = _ACTIVATION_LIMITS.get(node.activation, 0) / _INT32_MAX
            if scale < least:
                expected = f"a scale above {number(least)}"
                yield Problem(node, node.output, f"scale {number(scale)}", expected)


_LARGEST_MULTIPLIER = 256
_SATURATES = Cause("saturates", level="warning")


@rule(
    "QL321",
    "error",
    "{n} {layer has|layers have} an output scale far too small for {its|their} inputs",
    withholds="layers",
    circle=False,
)
def multiplier_too_large(visit: Visit) -> Iterator[Problem]:
    """Input scale x weight scale / output scale is 256 or more.

    XNNPACK refuses such an 8-bit layer. Elsewhere one step of the sum crosses the whole output
    range, so nearly every value is clipped. The layer gave almost nothing during calibration.

    Fix: calibrate on real data, preprocessed as in training.
    """
    for node in visit.nodes(Trait.LAYER):
        product = node.input.quantization.scale * node.weights.quantization.max_scale
        scale = node.output.quantization.scale
        if 0 < scale * _LARGEST_MULTIPLIER <= product and node.output.dtype in NARROW:
            refused = BITS[node.output.dtype] == 8 and node.weights.constant
            found = f"scale {number(scale)}, a multiplier of {product / scale:.4g}"
            expected = f"a scale above {number(product / _LARGEST_MULTIPLIER)}"
            yield Problem(node, node.output, found, expected, USUAL if refused else _SATURATES)


def _coarsest(node: Node) -> Tensor:
    return max(node.data, key=lambda tensor: tensor.quantization.scale)


def _input_scale(node: Node) -> float:
    return _coarsest(node).quantization.scale


def _least_sum_scale(node: Node) -> float:
    return _input_scale(node) / (1 << 14 if node.output.dtype == "int16" else 1 << 19)


def _least_softmax_scale(node: Node) -> float:
    if _input_scale(node) > 1e-3:  # no real beta is small enough, and options are slow to decode
        return 0
    beta = node.op.option("beta", 1.0)
    return float(2**-26 / beta) if beta > 0 else 0


class _Limit(NamedTuple):
    opcodes: tuple[str | Trait, ...]
    dtypes: tuple[str, ...]
    tensor: Callable[[Node], Tensor]
    bound: Callable[[Node], float]  # on that tensor's scale, and exclusive
    consequence: str
    litert: bool = True  # LiteRT fails on it, and not only TFLite Micro
    upper: bool = False


def _output(node: Node) -> Tensor:
    return node.output


_8, _8_16 = ("int8", "uint8"), ("int8", "uint8", "int16")
_LIMITS = (
    _Limit(("ADD",), _8_16, _output, _least_sum_scale, "ADD aborts every runtime"),
    _Limit(("SUB",), _8_16, _output, _least_sum_scale, "SUB aborts TFLite Micro", litert=False),
    _Limit(
        ("SQUARED_DIFFERENCE",),
        ("int8",),
        _output,
        lambda node: _input_scale(node) ** 2 / 4096,
        "SQUARED_DIFFERENCE aborts LiteRT",
    ),
    _Limit(("HARD_SWISH",), _8, _output, lambda n: _input_scale(n) / 128, "HARD_SWISH is refused"),
    _Limit(
        (Trait.COMPARES,), _8, _coarsest, lambda n: 1, "a comparison aborts or is wrong", upper=True
    ),
    _Limit(
        ("SOFTMAX",),
        _8,
        _coarsest,
        _least_softmax_scale,
        "SOFTMAX aborts TFLite Micro",
        litert=False,
    ),
)


@rule("QL322", "error", "a scale is beyond a kernel's limit", withholds="layers", circle=False)
def kernel_limit(visit: Visit) -> Iterator[Problem]:
    """A scale is outside what an elementwise kernel's fixed-point arithmetic can hold.

    ADD and SUB need an output scale above 2^-19 of the larger input scale (int16: 2^-14),
    SQUARED_DIFFERENCE above its square / 4096, and HARD_SWISH above 1/128 of it. Comparisons need
    input scales below 1, and SOFTMAX needs beta x input scale above 2^-26. Most of these abort the
    process with no message. Limits that only TFLite Micro has are warnings.

    Fix: calibrate on real data, preprocessed as in training. Scale large values down before
      comparing them.
    """
    for limit in _LIMITS:
        for node in visit.nodes(*limit.opcodes):
            tensor = limit.tensor(node)
            if tensor.dtype not in limit.dtypes or not (scale := tensor.quantization.scale) > 0:
                continue
            bound = limit.bound(node)
            if scale >= bound if limit.upper else scale <= bound:
                if not limit.litert and visit.left_to_tflm(node):
                    continue
                size = "large" if limit.upper else "small"
                message = f"{{n}} {{scale is|scales are}} so {size} that {limit.consequence}"
                key = node.opcode if not limit.upper else "comparison"
                cause = Cause(key, message, None if limit.litert else "warning")
                expected = f"a scale {'below' if limit.upper else 'above'} {number(bound)}"
                yield Problem(node, tensor, f"scale {number(scale)}", expected, cause)


_SOFTMAX_SUM_LIMIT = 512


@rule(
    "QL323",
    "warning",
    "{n} SOFTMAX {operator has|operators have} so many near-equal classes that TFLite Micro aborts",
    circle=False,
)
def softmax_sum_overflow(visit: Visit) -> Iterator[Problem]:
    """An int8 SOFTMAX has so many classes, in so narrow a range, that its sum always overflows.

    TFLite Micro aborts when a row's sum of exp(x - max) reaches 512. With 512 classes or more that
    can happen on a flat input; qlint reports it where no input can avoid it. LiteRT runs it.

    Fix: remove the SOFTMAX and use the logits, or calibrate so that the logits have their range.
    """
    for node in visit.nodes("SOFTMAX"):
        logits = node.input
        classes = logits.shape[-1] if logits.shape else 0
        if logits.dtype == "int8" and classes >= _SOFTMAX_SUM_LIMIT and logits.quantization.count:
            spread = abs(255 * logits.quantization.scale * node.op.option("beta", 1.0))
            if (least := 1 + (classes - 1) * exp(-spread)) >= _SOFTMAX_SUM_LIMIT:
                found = f"{classes:,} classes, a sum of at least {least:,.0f}"
                yield Problem(node, logits, found, f"a sum below {_SOFTMAX_SUM_LIMIT}")


@rule("QL324", "error", "{n} constant {divisor holds|divisors hold} a zero", circle=False)
def zero_divisor(visit: Visit) -> Iterator[Problem]:
    """A constant divisor of an integer DIV is stored as its zero point.

    A small divisor beside a large one rounds to zero. LiteRT then fails at every invoke, and
    TFLite Micro computes wrong numbers.

    Fix: multiply by the reciprocal in the float model, and convert again.
    """
    for node in visit.nodes("DIV"):
        _, divisor = node.data
        if divisor.dtype in NARROW and divisor.storage and divisor.quantization.count:
            zero = divisor.quantization.zero_point
            zeros = sum(int((rows == zero).sum()) for rows in divisor.storage.rows(divisor, 1))
            if zeros:
                found = f"{zeros:,} of {divisor.elements:,} values are 0"
                yield Problem(node, divisor, found, f"no stored value of {zero}")
