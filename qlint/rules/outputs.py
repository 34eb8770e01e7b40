"""QL31x: operators whose output parameters are not free to choose."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from qlint.ir.dtypes import INTEGER_RANGE, NARROW
from qlint.ir.edits import Convert, Edit, SetParameters
from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.ir.ops import Trait
from qlint.ir.quantization import parameters, same_parameters
from qlint.kernels import outputs
from qlint.kernels.fact import TFLM
from qlint.rules.framework.rule import USUAL, Cause, Problem, problem_of, rule
from qlint.rules.framework.visit import Visit

_ON_MICRO = Cause(
    "tflm",
    "{n} {operator has|operators have} output parameters that LiteRT honours, but TFLite Micro "
    "does not",
    "warning",
    runtimes=frozenset({TFLM}),
)


@rule(
    "QL310",
    "error",
    "{n} {operator has|operators have} an output scale or zero point other than the fixed one "
    "that {its kernel uses|their kernels use}",
    withholds="layers",
    circle=False,
    repair="gives the output the fixed parameters, and puts a QUANTIZE after it.",
    causes="tflm",
)
def fixed_output(visit: Visit) -> Iterator[Problem]:
    """SOFTMAX, LOGISTIC, TANH, L2_NORMALIZATION or LOG_SOFTMAX has a calibrated output range.

    Their kernels write one fixed range. LiteRT refuses most other parameters. TFLite Micro refuses
    some and computes wrong numbers with the rest. XNNPACK honours any for LOGISTIC and TANH, so a
    test from Python can hide the fault. What only TFLite Micro minds is a warning.

    Fix: give the output the expected parameters, and put a QUANTIZE after it if the next layer
      needs others.
    """
    for fault in visit.faults(*outputs.FIXED):
        if fault.node.output.quantization.count:
            fix = Convert(fault.node, fault.node.output, outputs.fixed_parameters(fault.node))
            cause = _ON_MICRO if fault.runtimes == {TFLM} else USUAL
            yield problem_of(fault, cause)._replace(fix=fix)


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
_IN_CIRCLE = Cause("circle", level="warning")
_ONE_SIDE = Cause(
    "one-side",
    "{n} {operator has|operators have} a scale on {its|their} input or output, but not on both",
    "warning",
)
_SLIGHT = Cause(
    "slight",
    "{n} copying {operator changes|operators change} scale or zero point, by less than one step",
    "note",
)


@rule(
    "QL311",
    "error",
    "{n} {tensor changes|tensors change} scale or zero point across an operator that only copies",
    withholds="layers",
    repair="puts a QUANTIZE between them, or gives a side that has no scale the other's.",
    causes="tflm circle one-side slight",
)
def parameters_differ(visit: Visit) -> Iterator[Problem]:
    """An operator that only copies values has different parameters on its two sides.

    RESHAPE, PAD, the pools, CONCATENATION, MAXIMUM and their like do not rescale. Some kernels
    check this and refuse the model. The rest copy the integers, so the real values silently
    change. A uint8 CONCATENATION does rescale, and so does RELU6 except on TFLite Micro.

    Samsung's quantizers and runtimes rescale in many of these operators, so a Circle file gets a
    warning, and only for reshaping, transposing and splitting.

    Fix: give both sides one scale and zero point, or put a QUANTIZE between them.
    """
    nodes = visit.nodes(Trait.SAME_SCALE, "RELU6", *outputs.ALSO_COPY.split())
    differences = [(node, *pair) for node in nodes for pair in _unlike_pairs(node)]
    refusing: dict[Node, frozenset[str]] = defaultdict(frozenset)
    for fault in visit.faults(*outputs.CHECKED_COPIES) if differences else ():
        refusing[fault.node] |= fault.runtimes
    reported: set[Tensor] = set()
    for node, tensor, reference in differences:
        if cause := _harm_of_difference(visit, node, tensor, reference, refusing[node]):
            wrong, right = (tensor, reference) if reference.quantized else (reference, tensor)
            if wrong not in reported:
                reported.add(wrong)
                # Whichever of the two is wrong, the layers around it would repeat the fault.
                problem = Problem(node, wrong, parameters(wrong), parameters(right), cause)
                yield problem._replace(also=(right,), fix=_made_alike(node, wrong, right, cause))


def _made_alike(node: Node, wrong: Tensor, right: Tensor, cause: Cause) -> Edit | None:
    given = right.quantization
    if cause in (_IN_CIRCLE, _SLIGHT) or given.count != 1 or wrong.quantization.count > 1:
        return None  # the first two do little harm, and a QUANTIZE would cost more
    if not wrong.quantized:
        return SetParameters(wrong, given.scale, given.zero_point)
    return Convert(node, wrong, (given.scale, given.zero_point))


def _unlike_pairs(node: Node) -> list[tuple[Tensor, Tensor]]:
    """Each tensor that differs from the one that it is copied to or from, with that one."""
    sources = node.data or (node.weights,)
    # With several inputs, the output is the one that they must all agree with.
    gathers = len(sources) > 1 and not all(same_parameters(t, sources[0]) for t in sources)
    reference = node.output if gathers else sources[0]
    return [
        (tensor, reference)
        for tensor in (sources if gathers else node.op.outputs)
        if tensor.dtype == reference.dtype and not same_parameters(tensor, reference)
    ]


def _harm_of_difference(
    visit: Visit, node: Node, tensor: Tensor, other: Tensor, failing: frozenset[str]
) -> Cause | None:
    """`failing` has the runtimes that the kernel table says mind the difference."""
    counts = tensor.quantization.count, other.quantization.count
    if tensor.quantization.blocks or other.quantization.blocks or min(counts) > 1:
        return None  # moving channels about moves their scales too
    if tensor.dtype not in NARROW:
        return None
    if visit.model.format == "circle":
        return _IN_CIRCLE if node.opcode in _CIRCLE_COPIES else None
    rescales = node.opcode == "RELU6" or (node.opcode, tensor.dtype) == ("CONCATENATION", "uint8")
    steps = 0 if rescales or 0 in counts else _steps_apart(tensor, other, visit)
    if steps >= 1:
        return USUAL
    if failing and (failing != {TFLM} or 0 not in counts):
        return _ON_MICRO if failing == {TFLM} else USUAL._replace(runtimes=failing)
    if 0 in counts and not rescales:
        return _ONE_SIDE
    return _SLIGHT if steps else None


def _steps_apart(one: Tensor, other: Tensor, visit: Visit) -> float:
    """The most that the meaning of a value of `one` changes, in the coarser tensor's steps."""
    a, b = one.quantization, other.quantization
    ends: Sequence[int] = INTEGER_RANGE[one.dtype]
    if extremes := visit.measures.extremes(one, None):  # a constant holds only what it holds
        ends = [int(extreme[0]) for extreme in extremes]
    # Per-channel parameters are judged by their least and their greatest.
    bounds = (
        (a.min_scale, a.min_zero_point, b.min_scale, b.min_zero_point),
        (a.max_scale, a.max_zero_point, b.max_scale, b.max_zero_point),
    )
    gap = max(abs(s * (q - z) - t * (q - y)) for s, z, t, y in bounds for q in ends)
    step = max(a.max_scale, b.max_scale)
    return gap / step * (1 + 1e-6) if step > 0 else 0


@rule(
    "QL312",
    "error",
    "{n} {operator uses|operators use} a variable with other parameters than it is written with",
    withholds="layers",
    unprovable=True,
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
