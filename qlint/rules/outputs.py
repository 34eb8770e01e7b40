"""QL31x: operators whose output parameters are not free to choose."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from qlint.ir.dtypes import INTEGER_RANGE, NARROW
from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.ir.ops import FIXED_OUTPUTS, WIDENING_SOFTMAX_OUTPUT, Trait
from qlint.ir.quantization import parameters, same_parameters, scale_and_zero_point
from qlint.rules.framework.rule import USUAL, Cause, Problem, rule
from qlint.rules.framework.visit import Visit

_ON_MICRO = Cause(
    "tflm",
    "{n} {operator has|operators have} output parameters that LiteRT honours, but TFLite Micro "
    "does not",
    "warning",
)


def _on_micro(visit: Visit, node: Node) -> Cause | None:
    return None if visit.left_to_tflm(node) else _ON_MICRO


class _Tolerance(NamedTuple):
    """What LiteRT enforces of a fixed output."""

    scale: float | None  # the relative error it accepts; None: any scale
    zero_point: bool


_EXACT, _FREE = _Tolerance(0, True), _Tolerance(None, False)
_LITERT = {
    ("SOFTMAX", "int8"): _Tolerance(1e-3, True),
    ("SOFTMAX", "int16"): _Tolerance(1e-3, True),
    ("SOFTMAX", "uint8"): _FREE,
    ("LOGISTIC", "int8"): _Tolerance(0, False),
    ("LOGISTIC", "uint8"): _Tolerance(0, False),
    ("TANH", "int8"): _FREE,
    ("TANH", "uint8"): _FREE,
    ("TANH", "int16"): _Tolerance(6.9e-4, True),
}


@rule(
    "QL310",
    "error",
    "{n} {operator has|operators have} other output parameters than {its kernel|their kernels} "
    "can write",
    withholds="layers",
    circle=False,
)
def fixed_output(visit: Visit) -> Iterator[Problem]:
    """SOFTMAX, LOGISTIC, TANH, L2_NORMALIZATION or LOG_SOFTMAX has a calibrated output range.

    Their kernels write one fixed range. LiteRT refuses most other parameters. TFLite Micro refuses
    some and computes wrong numbers with the rest. XNNPACK honours any for LOGISTIC and TANH, so a
    test from Python can hide the fault. What only TFLite Micro minds is a warning.

    Fix: give the output the expected parameters, and put a QUANTIZE after it if the next layer
      needs others.
    """
    for node in visit.nodes(Trait.FIXED_OUTPUT):
        output, key = node.output, (node.opcode, node.output.dtype)
        if key not in FIXED_OUTPUTS or not output.quantization.count:
            continue
        (scale, zero_point), litert = FIXED_OUTPUTS[key], _LITERT.get(key, _EXACT)
        if key == ("SOFTMAX", "int16") and node.input.dtype != "int16":
            (scale, zero_point), litert = WIDENING_SOFTMAX_OUTPUT, _FREE
        error = abs(output.quantization.scale / scale - 1)
        shifted = output.quantization.zero_point != zero_point
        cause: Cause | None = None
        if (litert.scale is not None and error > litert.scale) or (litert.zero_point and shifted):
            cause = USUAL
        elif output.dtype != "uint8" and (shifted or error > _micro_tolerance(key)):
            cause = _on_micro(visit, node)
        if cause:
            expected = scale_and_zero_point(scale, zero_point)
            yield Problem(node, output, parameters(output), expected, cause)


def _micro_tolerance(key: tuple[str, str]) -> float:
    """It wants an int8 SOFTMAX exact. Elsewhere this much is checked for, or does no harm."""
    return 0 if key == ("SOFTMAX", "int8") else 1e-3 if key[1] == "int16" else 1 / 128


_CIRCLE_COPIES = frozenset(
    {
        "RESHAPE",
        "SQUEEZE",
        "EXPAND_DIMS",
        "TRANSPOSE",
        "STRIDED_SLICE",
        "SPLIT",
        "SPLIT_V",
        "UNPACK",
    }
)
_MICRO_POOL_TOLERANCE = 1e-6
_IN_CIRCLE = Cause("circle", level="warning")
_ONE_SIDE = Cause(
    "one-side", "{n} {operator has|operators have} a scale on one side only", "warning"
)
_SLIGHT = Cause(
    "slight", "{n} copying {operator changes|operators change} parameters by under a step", "note"
)


@rule(
    "QL311",
    "error",
    "{n} {operand has|operands have} other parameters than the values copied to or from {it|them}",
    withholds="layers",
)
def parameters_differ(visit: Visit) -> Iterator[Problem]:
    """An operator that only copies values has different parameters on its two sides.

    RESHAPE, PAD, the pools, CONCATENATION, MAXIMUM and their like do not rescale. Some kernels
    check this and refuse the model. The rest copy the integers, so the real values silently
    change. A uint8 CONCATENATION does rescale, and so does RELU6 except on TFLite Micro.

    Samsung's quantizers and runtimes rescale in many of these operators, so a Circle file gets a
    warning, and only for reshaping, transposing and splitting.

    Fix: give both sides the expected parameters, or put a QUANTIZE between them.
    """
    reported: set[Tensor] = set()
    for node in visit.nodes(Trait.SAME_SCALE, "RELU6", "ONE_HOT"):
        # With several inputs, the output is the one that they must all agree with.
        gathers = len(node.data) > 1 and not _inputs_agree(node)
        reference = node.output if gathers else node.input
        for tensor in node.data if gathers else node.op.outputs:
            if tensor.dtype != reference.dtype or same_parameters(tensor, reference):
                continue
            if cause := _harm_of_difference(visit, node, tensor, reference):
                wrong, right = (tensor, reference) if reference.quantized else (reference, tensor)
                if wrong not in reported:
                    reported.add(wrong)
                    found, expected = parameters(wrong), parameters(right)
                    # Whichever of the two is wrong, the layers around it would repeat the fault.
                    yield Problem(node, wrong, found, expected, cause, also=(right,))


def _inputs_agree(node: Node) -> bool:
    return all(same_parameters(tensor, node.input) for tensor in node.data)


def _harm_of_difference(visit: Visit, node: Node, tensor: Tensor, other: Tensor) -> Cause | None:
    counts = tensor.quantization.count, other.quantization.count
    if tensor.quantization.blocks or other.quantization.blocks or min(counts) > 1:
        return None  # moving channels about moves their scales too
    if tensor.dtype not in NARROW:
        return None
    if visit.model.format == "circle":
        return _IN_CIRCLE if node.opcode in _CIRCLE_COPIES else None
    steps = _steps_apart(tensor, other, visit)
    if node.opcode == "RELU6":
        return _on_micro(visit, node) if tensor.dtype != "uint8" and steps >= 1 else None
    if node.opcode == "CONCATENATION" and tensor.dtype == "uint8":
        return None
    always = Trait.ALWAYS_CHECKS_SCALE in node.row.traits
    checked = always or (Trait.CHECKS_SCALE in node.row.traits and tensor.dtype != "int16")
    if 0 in counts:  # XNNPACK leaves such an operator to LiteRT's own kernel
        return USUAL if always or (checked and node.opcode == "CONCATENATION") else _ONE_SIDE
    if checked or steps >= 1:
        return USUAL
    drift = abs(tensor.quantization.scale - other.quantization.scale)
    if node.opcode == "AVERAGE_POOL_2D" and drift > _MICRO_POOL_TOLERANCE:
        return _on_micro(visit, node)
    return _SLIGHT if steps else None


def _steps_apart(one: Tensor, other: Tensor, visit: Visit) -> float:
    """The most that the meaning of a value of `one` changes, in the coarser tensor's steps."""
    a, b = one.quantization, other.quantization
    ends: Sequence[int] = INTEGER_RANGE[one.dtype]
    if extremes := visit.measures.extremes(one, None):  # a constant holds only what it holds
        ends = [int(extreme[0]) for extreme in extremes]
    gap = max(abs(a.scale * (q - a.zero_point) - b.scale * (q - b.zero_point)) for q in ends)
    step = max(a.scale, b.scale)
    return gap / step * (1 + 1e-6) if step > 0 else 0


@rule(
    "QL312",
    "error",
    "{n} variable {access disagrees|accesses disagree} with how the variable is written",
    withholds="layers",
)
def variable_mismatch(visit: Visit) -> Iterator[Problem]:
    """A resource variable is read or written with different quantization parameters.

    Runtimes store a variable's raw integers. A read with other parameters than the write silently
    changes a streaming model's state on every step.

    Fix: use one scale and zero point for every read and write of the variable.
    """
    accesses: dict[tuple[str, str], list[tuple[Node, Tensor]]] = defaultdict(list)
    for node in (*visit.nodes("ASSIGN_VARIABLE"), *visit.nodes("READ_VARIABLE")):
        (variable,) = node.operands("handle")
        handle = visit.graph.producers.get(variable)
        value = node.input if node.data else node.output
        if handle and handle.opcode == "VAR_HANDLE" and value.quantization.count:
            name = handle.op.option("container", ""), handle.op.option("shared_name", "")
            accesses[name].append((node, value))
    for uses in accesses.values():
        # An initial value is often a constant of its own, so a computed write sets the standard.
        written = next((value for _, value in uses if not value.constant), uses[0][1])
        for node, value in uses:
            if value.dtype != written.dtype or value.dtype not in NARROW:
                continue
            if _steps_apart(value, written, visit) >= 1:
                yield Problem(node, value, parameters(value), parameters(written))
