"""QL32x: ratios between scales that a kernel's fixed-point arithmetic cannot hold."""

from collections.abc import Iterator

from qlint.ir.dtypes import NARROW
from qlint.ir.ops import Trait
from qlint.kernels import limits
from qlint.kernels.fact import LITERT, TFLM
from qlint.report.findings import Level
from qlint.rules.framework.rule import Cause, Problem, problem_of, rule
from qlint.rules.framework.visit import Visit


@rule(
    "QL320",
    "error",
    "{n} {layer has|layers have} an output scale so small that {its|their} fused activation "
    "overflows int32",
    withholds="layers",
    circle=False,
)
def activation_limit_overflow(visit: Visit) -> Iterator[Problem]:
    """An output scale is so small that the 6 of a fused ReLU6 is beyond int32.

    LiteRT and TFLite Micro refuse the model. The layer gave nothing but zeros during calibration.

    Fix: <calibrate>
    If the layer is dead, remove it.
    """
    return map(problem_of, visit.faults(limits.CLAMP))


_SATURATES = Cause("saturates", level="warning")


@rule(
    "QL321",
    "error",
    "{n} {layer has|layers have} an output scale far too small for {its|their} inputs",
    withholds="layers",
    circle=False,
    causes="saturates",
)
def multiplier_too_large(visit: Visit) -> Iterator[Problem]:
    """Input scale x weight scale / output scale is 256 or more.

    XNNPACK, which takes most 8-bit layers, refuses such a one. Elsewhere one step of the
    sum crosses the whole output range, so nearly every value is clipped. The layer gave almost
    nothing during calibration.

    Fix: <calibrate>
    """
    nodes = visit.suspects(limits.may_have_large_multiplier, Trait.LAYER, "BATCH_MATMUL")
    large = [(node, breach) for node in nodes for breach in limits.large_multiplier(node)]
    refused = {fault.node: fault for fault in visit.faults(limits.MULTIPLIER)} if large else {}
    for node, breach in large:
        if node in refused:
            yield problem_of(refused[node])
        elif node.opcode != "BATCH_MATMUL":
            yield Problem(node, *breach, _SATURATES)


_SCALE_DOWN = "divide large values by a constant before comparing them."


@rule(
    "QL322",
    "error",
    "a scale is beyond a kernel's limit",
    withholds="layers",
    circle=False,
    causes="comparison OPERATOR",
)
def kernel_limit(visit: Visit) -> Iterator[Problem]:
    """A scale is outside what an elementwise kernel's fixed-point arithmetic can hold.

    ADD and SUB need an output scale above 2^-19 of the larger input scale (int16: 2^-14),
    SQUARED_DIFFERENCE above its square / 4096, and HARD_SWISH above 1/128 of it. Comparisons need
    input scales below 1, so large values must be scaled down first. SOFTMAX needs beta x input
    scale above 2^-26. Most of these abort the process with no message. RELU6 computes wrong numbers
    unless its output scale is above 6 / 2^31. Limits that only TFLite Micro has are warnings.

    Fix: <calibrate>
    """
    for fault in visit.faults(*limits.SCALES):
        compares, opcode = Trait.COMPARES in fault.node.row.traits, fault.node.opcode
        size, kernel = ("large", "a comparison") if compares else ("small", opcode)
        runtime = "LiteRT" if LITERT in fault.runtimes else "TFLite Micro"
        message = f"{{n}} {{scale is|scales are}} so {size} that {kernel} fails on {runtime}"
        level: Level | None = "warning" if fault.runtimes == {TFLM} else None
        key, help = ("comparison", _SCALE_DOWN) if compares else (opcode, "")
        yield problem_of(fault, Cause(key, message, level, help))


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
    return map(problem_of, visit.faults(limits.ROW_SUM))


@rule(
    "QL324",
    "error",
    "{n} DIV {operator divides|operators divide} by zero",
    circle=False,
    unprovable=True,
)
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
