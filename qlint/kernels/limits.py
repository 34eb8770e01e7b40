"""Ratios between scales that a kernel's fixed-point arithmetic cannot hold.

Comparisons are written so that a NaN fails them, as it does in the kernels.
"""

from collections.abc import Callable, Iterator, Mapping
from math import exp, inf, log2, nan

from qlint.ir.dtypes import NARROW
from qlint.ir.graph import Graph, Node
from qlint.ir.model import ABSENT, Tensor
from qlint.kernels.fact import (
    ABORTS,
    COMPARISONS,
    LAYERS,
    LITERT,
    REFUSES,
    TFLM,
    WRONG,
    XNNPACK,
    Breach,
    Fact,
    parameters_of,
)
from qlint.support.wording import number


def scale(tensor: Tensor) -> float:
    return parameters_of(tensor)[0]


def ratio(numerator: float, denominator: float) -> float:
    if denominator:
        return numerator / denominator
    return numerator * inf if numerator else nan


def _lacks_scales(node: Node, _: Graph) -> bool:
    """LiteRT may take such operands for plain integers. If not, the scales are the fault."""
    narrow = (t for t in (*node.data, node.weights, node.output) if t.dtype in NARROW)
    return not all(0 < scale(tensor) < inf for tensor in narrow)


def _too_small(tensor: Tensor, bound: float) -> Breach:
    return Breach(tensor, f"scale {number(scale(tensor))}", f"a scale above {number(bound)}")


_CLAMP_REACH = {"RELU": 0.0, "RELU6": 6.0, "RELU_N1_TO_1": 1.0, "RELU_0_TO_1": 1.0}
_LEAST_SAFE_SCALE = max(_CLAMP_REACH.values()) / 2**31


def _has_tiny_step(node: Node) -> bool:
    given = node.output.quantization
    return not (given.zero_point_count and given.min_scale >= _LEAST_SAFE_SCALE)


def _clamp_overflow(node: Node) -> Iterator[Breach]:
    if _has_tiny_step(node):  # first, since decoding an option costs far more
        reach = _CLAMP_REACH.get(node.activation)
        if reach is not None and not abs(ratio(reach, scale(node.output))) <= 2**31:
            yield _too_small(node.output, reach / 2**31)


def _own_clamp_overflow(node: Node) -> Iterator[Breach]:
    bound = _CLAMP_REACH[node.opcode] / 2**31
    if 0 < scale(node.output) <= bound:
        yield _too_small(node.output, bound)


_INTEGERS = "int8 uint8 int16"
CLAMP = Fact(
    "activation-range",
    f"{LAYERS} ADD SUB MUL DIV",
    _INTEGERS,
    "a fused activation's limit, such as the 6 of RELU6, divided by the output scale must fit "
    "int32",
    _clamp_overflow,
    {LITERT: REFUSES, TFLM: REFUSES},
    spared=_lacks_scales,
    suspect=_has_tiny_step,
)

LARGEST_MULTIPLIER = 256


def may_have_large_multiplier(node: Node) -> bool:
    source, weights, output = (it.quantization for it in (node.input, node.weights, node.output))
    least = output.min_scale * LARGEST_MULTIPLIER
    return not (source.min_scale > 0 and source.max_scale * weights.max_scale < least)


def large_multiplier(node: Node) -> Iterator[Breach]:
    product = node.input.quantization.scale * node.weights.quantization.max_scale
    step = node.output.quantization.scale
    if 0 < step * LARGEST_MULTIPLIER <= product and node.output.dtype in NARROW:
        found = f"scale {number(step)}, a multiplier of {product / step:.4g}"
        yield _too_small(node.output, product / LARGEST_MULTIPLIER)._replace(found=found)


def _large_where_xnnpack_runs(node: Node) -> Iterator[Breach]:
    weights = node.weights
    if weights.dtype == "int4":
        taken = node.opcode == "FULLY_CONNECTED" and weights.quantization.count > 1
    else:
        taken = node.opcode != "BATCH_MATMUL" or len(weights.shape) == 2
    if taken and weights.constant:
        yield from large_multiplier(node)


MULTIPLIER = Fact(
    "layer-multiplier",
    f"{LAYERS} BATCH_MATMUL",
    "int8/int8 int8/int4 uint8/uint8",
    f"input scale x weight scale / output scale must be below {LARGEST_MULTIPLIER}",
    _large_where_xnnpack_runs,
    {XNNPACK: REFUSES},
    suspect=may_have_large_multiplier,
)


def _output_above(
    code: str,
    opcodes: str,
    types: str,
    requirement: str,
    least: Callable[[float], float],  # of the larger input scale, and exclusive
    fails: Mapping[str, str],
) -> Fact:
    def check(node: Node) -> Iterator[Breach]:
        bound = least(max(map(scale, node.data)))
        if not bound < scale(node.output) < inf and node.output.dtype in NARROW:
            yield _too_small(node.output, bound)

    return Fact(code, opcodes, types, requirement, check, fails, spared=_lacks_scales)


def _headroom(opcodes: str, types: str, bits: int, fails: Mapping[str, str]) -> Fact:
    code = f"{types.split()[0]}-sum-scale"
    requirement = f"largest input scale / output scale must be below 2^{bits}"
    return _output_above(code, opcodes, types, requirement, lambda most: most / 2**bits, fails)


def _hard_swish(node: Node) -> Iterator[Breach]:
    if _HARD_SWISH_RATIO <= abs(ratio(scale(node.input), scale(node.output))) < inf:
        yield _too_small(node.output, scale(node.input) / _HARD_SWISH_RATIO)


def _incomparable(node: Node) -> Iterator[Breach]:
    for tensor in node.data:
        if not 0 < scale(tensor) < 1:
            yield Breach(tensor, f"scale {number(scale(tensor))}", "a scale below 1")


def _beta(node: Node) -> float:
    return float(node.op.option("beta")) if node.opcode == "SOFTMAX" else 1.0


def _exponent_underflow(node: Node) -> Iterator[Breach]:
    step = scale(node.input)  # first: above 1e-3 no real beta matters, and options are slow
    if not step > 1e-3 and not _beta(node) * step > 2**-_SOFTMAX_BITS:
        yield _too_small(node.input, ratio(2**-_SOFTMAX_BITS, _beta(node)))


_HARD_SWISH_RATIO, _SQUARED_RATIO, _SOFTMAX_BITS, SOFTMAX_SUM = 128, 4096, 26, 512
_ALL_ABORT, _MICRO_ABORTS = {LITERT: ABORTS, TFLM: ABORTS}, {TFLM: ABORTS}
SCALES = (
    _headroom("ADD", "int8 uint8", 19, _ALL_ABORT),
    _headroom("ADD", "int16", 14, _ALL_ABORT),
    _headroom("SUB ADD_N CUMSUM", "int8", 19, _MICRO_ABORTS),
    _headroom("SUB", "int16", 14, _MICRO_ABORTS),
    _output_above(
        "squared-scale",
        "SQUARED_DIFFERENCE",
        "int8",
        f"(largest input scale)^2 / output scale must be below {_SQUARED_RATIO}",
        lambda most: most * most / _SQUARED_RATIO,
        {LITERT: ABORTS},
    ),
    Fact(
        "hard-swish-scale",
        "HARD_SWISH",
        "int8 uint8",
        f"input scale / output scale must be below {_HARD_SWISH_RATIO}",
        _hard_swish,
        {LITERT: REFUSES, TFLM: REFUSES},
        spared=_lacks_scales,
    ),
    Fact(
        "clamp-scale",
        "RELU6 RELU_N1_TO_1 RELU_0_TO_1",
        _INTEGERS,
        "the activation's limit, such as the 6 of RELU6, divided by the output scale must fit "
        "int32",
        _own_clamp_overflow,
        {LITERT: WRONG, TFLM: WRONG},
    ),
    Fact(
        "comparison-scale",
        COMPARISONS,
        "int8 uint8",
        "a compared tensor's scale must be between 0 and 1",
        _incomparable,
        _ALL_ABORT,
        spared=_lacks_scales,
    ),
    Fact(
        "softmax-input-scale",
        "SOFTMAX LOG_SOFTMAX",
        "int8",
        f"beta x input scale must be above 2^-{_SOFTMAX_BITS}",
        _exponent_underflow,
        _MICRO_ABORTS,
        spared=_lacks_scales,
    ),
)


def softmax_classes(node: Node) -> int:
    """How many values an int8 SOFTMAX sums, or 0 if it sums them in a wider type."""
    return node.input.shape[-1] if node.input.shape and node.output.dtype == "int8" else 0


def _certain_overflow(node: Node) -> Iterator[Breach]:
    classes = softmax_classes(node)
    if classes >= SOFTMAX_SUM and (step := _beta(node) * scale(node.input)) > 0:
        least = 1 + (classes - 1) * exp(-255 * step)
        if least >= SOFTMAX_SUM:
            found = f"{classes:,} classes, a sum of at least {least:,.0f}"
            yield Breach(node.input, found, f"a sum below {SOFTMAX_SUM}")


ROW_SUM = Fact(
    "softmax-sum",
    "SOFTMAX",
    "int8",
    f"a row's sum of exp(x - max) must be below {SOFTMAX_SUM}",
    _certain_overflow,
    _MICRO_ABORTS,
)


def power_of_two(value: float) -> int | None:
    """The exponent, by the runtimes' own tolerance."""
    if 0 < value < inf and abs(log2(value) - round(log2(value))) < 1e-3:
        return round(log2(value))
    return None


def _unshiftable(node: Node) -> Iterator[Breach]:
    *inputs, output = powers = [power_of_two(scale(t)) for t in (*node.data, node.output)]
    if None in powers or not node.op.option("pot_scale_int16"):
        return
    found = f"input scales 2^{inputs[0]} and 2^{inputs[1]}, output scale 2^{output}"
    if max(power or 0 for power in inputs) != output:
        yield Breach(node.output, found, "pot_scale_int16 false")
    elif node.opcode == "ADD" and len({t.elements for t in node.data if t.shape or t.constant}) > 1:
        yield Breach(node.output, f"{found}, with broadcasting", "pot_scale_int16 false")


SHIFTED_SUM = Fact(
    "power-of-two-sum",
    "ADD SUB",
    "int16",
    "if pot_scale_int16 is set and all scales are powers of two, the output scale must equal the "
    "larger input scale, and an ADD must not broadcast",
    _unshiftable,
    {LITERT: REFUSES},
)

_BIAS_TOLERANCE = 0.02  # in output steps


def _drifting_bias(node: Node) -> Iterator[Breach]:
    if node.bias is not ABSENT and (node.weights.quantization.count < 2 or not scale(node.weights)):
        bias, product = scale(node.bias), scale(node.input) * scale(node.weights)
        if not ratio(abs(product - bias), scale(node.output)) <= _BIAS_TOLERANCE:
            yield Breach(node.bias, f"scale {number(bias)}, where the product is {number(product)}")


def _bias_scale(opcodes: str, types: str, fails: Mapping[str, str]) -> Fact:
    requirement = (
        "with per-tensor weights, the bias scale may differ from input scale x weight scale by at "
        f"most {_BIAS_TOLERANCE} x output scale"
    )
    return Fact(
        "bias-scale", opcodes, types, requirement, _drifting_bias, fails, spared=_lacks_scales
    )


BIAS_SCALES = (
    _bias_scale("FULLY_CONNECTED", "int8 int16", {LITERT: REFUSES, TFLM: REFUSES}),
    _bias_scale(LAYERS, "uint8", {LITERT: REFUSES}),
)


def checks_bias(node: Node) -> Fact | None:
    """The fact by which a runtime compares this layer's bias scale with the product, if any."""
    facts = (f for f in BIAS_SCALES if node.opcode in f.opcodes.split() and f.covers(node))
    return next(facts, None) if node.weights.quantization.count == 1 else None
