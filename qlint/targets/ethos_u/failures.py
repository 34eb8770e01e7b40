"""The cases in which the whole compilation fails: Vela's validation, and its known defects."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import filterfalse
from math import isfinite, prod

from qlint.ir.dtypes import FLOATS
from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.ir.operands import handle_of
from qlint.ir.ops import LSTM_BIASES, LSTM_CELL_STATE, LSTM_WEIGHTS, SEQUENCE_LSTM
from qlint.support import wording
from qlint.targets.ethos_u import common, reading, validation
from qlint.targets.ethos_u.effects import FUSING, on_npu, stays
from qlint.targets.ethos_u.reading import (
    COMPARISONS,
    CONVOLUTIONS,
    LAYERS,
    UP_TO_16_BIT,
    WIDE,
    nhwc,
)
from qlint.targets.framework import operands
from qlint.targets.framework.constraints import (
    Constraint,
    EachOperator,
    EachTensor,
    Faults,
    Reason,
    check,
    constant,
    typed,
    within,
)
from qlint.targets.framework.context import Context
from qlint.targets.framework.geometry import strides
from qlint.targets.framework.operands import at, has_parameters
from qlint.targets.framework.table import ConstraintTable, names
from qlint.targets.framework.target import Effect, Placement

_FAILS = "(else the whole compilation fails)"

_CONSTANT_TYPES = frozenset(
    {*UP_TO_16_BIT, *WIDE, *FLOATS, "bool", "uint16", "uint32", "uint64", "complex64", "complex128"}
)
# Vela knows these, but crashes on a constant whose elements are not a whole number of bytes.
_NO_DATA = ("int4", "string", "resource", "variant")
_TYPE_REQUIREMENT = (
    "a tensor's type must be one that Vela knows, and a constant's must not be "
    + wording.listing(_NO_DATA, "or")
)

_REDUCTIONS = "MEAN SUM ARG_MAX REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL"
_RELUS = ("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1")
_FOLDED = (*reading.RESHAPES, "QUANTIZE")
_NO_WIDE_INPUT_ON_U85 = (
    *LAYERS,
    *reading.POOLS,
    *("BATCH_MATMUL", "EXP", "LOGISTIC", "PRELU", "SOFTMAX", "SQUARED_DIFFERENCE", "TANH"),
)
_NO_INT64_ON_U85 = (
    *reading.ARITHMETIC,
    *reading.EXTREMES,
    *COMPARISONS,
    *("ABS", "CAST", "DIV", "LEAKY_RELU", "NEG", "REDUCE_MAX", "REDUCE_MIN", "SUM"),
    *("SELECT", "SELECT_V2"),
)


def _anywhere(table: ConstraintTable) -> Iterator[Effect]:
    """Checks that Vela makes before it deletes operators or moves them to the CPU."""
    return _effects(table, "", _well_formed)


def _once_accepted(table: ConstraintTable) -> Iterator[Effect]:
    """What Vela's checks let through, and it then cannot compile."""
    return _effects(table, "once accepted, ", on_npu)


def _well_formed(placement: Placement, *opcodes: str) -> Iterable[Node]:
    return filterfalse(placement.malformed.__contains__, placement.graph.select(*opcodes))


def _effects(
    table: ConstraintTable, when: str, select: Callable[..., Iterable[Node]]
) -> Iterator[Effect]:
    def effect(opcodes: Collection[str], constraint: Constraint) -> Effect:
        return Effect(
            f"{when}{constraint.describe()} {_FAILS}",
            lambda placement: placement.insist(constraint, select(placement, *opcodes)),
            opcodes,
        )

    return (effect(names(opcodes), each) for opcodes, *constraints in table for each in constraints)


def _of_tensors(code: str, requirement: str, faults: Callable[[Placement], Faults]) -> Effect:
    def apply(placement: Placement) -> None:
        for tensor, found in faults(placement):
            placement.refuse(Reason(code, requirement, found, tensor))

    return Effect(f"`{code}`: {requirement} {_FAILS}.", apply)


def _infinite_scales(placement: Placement) -> Faults:
    for tensor in placement.graph.model.tensors:
        low, high = tensor.quantization.min_scale, tensor.quantization.max_scale
        if not isfinite(low + high):
            yield tensor, wording.number(high if isfinite(low) else low)


def _empty_constants(placement: Placement) -> Faults:
    graph = placement.graph
    # Buffer 0 is the one for tensors without data.
    empty = [t for t in graph.model.tensors if t.buffer and not t.size and t in graph.consumers]
    empty = [t for t in empty if not (t.variable or t in graph.producers or t in graph.inputs)]
    if not empty:
        return
    # Vela keeps the written indices of earlier subgraphs, so they excuse later tensors.
    writers: dict[int, int] = {}
    for tensor in (*graph.inputs, *graph.producers):
        writers[tensor.index] = min(writers.get(tensor.index, tensor.subgraph), tensor.subgraph)
    for tensor in empty:
        if writers.get(tensor.index, tensor.subgraph) >= tensor.subgraph:
            yield tensor, f"no data for {wording.shape(tensor.shape)}"


def _unreadable_types(placement: Placement) -> Faults:
    for tensor in placement.graph.model.tensors:
        if tensor.dtype not in _CONSTANT_TYPES and (tensor.size or tensor.dtype not in _NO_DATA):
            yield tensor, tensor.dtype


def _bool_edges(placement: Placement) -> Faults:
    graph = placement.graph
    for subgraph in graph.model.subgraphs:
        for tensor in dict.fromkeys(subgraph.inputs + subgraph.outputs):
            if tensor.dtype == "bool" and reading.extents(tensor) and not tensor.constant:
                readers = graph.consumers.get(tensor, ())
                if tensor in graph.producers or not placement.removed.issuperset(readers):
                    yield tensor, f"bool {wording.shape(tensor.shape)}"


def _zero_extents(placement: Placement) -> Faults:
    graph = placement.graph
    for tensor in graph.model.tensors:
        if 0 in tensor.shape and 0 in reading.extents(tensor):
            users = [*graph.consumers.get(tensor, ()), graph.producers.get(tensor)]
            if any(node and stays(placement, node) for node in users):
                yield tensor, wording.shape(tensor.shape)


def _computed_weights(placement: Placement) -> Faults:
    for node in on_npu(placement, *CONVOLUTIONS):
        source = placement.graph.producers.get(node.weights)
        folds = source and source.opcode in _FOLDED and not source.input.computed
        if node.weights.computed and not (source and folds and placement.accepts(source)):
            yield node.weights, "computed weights"


def _broken_variables(placement: Placement) -> Faults:
    for node in on_npu(placement, *reading.VARIABLES):
        (value,) = reading.feature_maps(node)
        if placement.graph.producers.get(handle_of(node)) not in placement.removed:
            yield value, "a handle that stays on the CPU"
        elif not reading.extents(value):
            yield value, "rank 0"


def _lone_wide_relus(placement: Placement) -> Faults:
    for node in on_npu(placement, *_RELUS):
        source = placement.graph.producers.get(node.input)
        fuses = source and stays(placement, source) and not has_parameters(node.output)
        if node.input.dtype in WIDE and not fuses:
            yield node.input, node.input.dtype


def _lstm_scaled(node: Node) -> Sequence[Tensor]:
    return (*map(node.operand, (*LSTM_WEIGHTS, LSTM_CELL_STATE)), *node.op.intermediates[4:])


def _depth(node: Node) -> int:
    """A dense layer flattens its input, and a grouped convolution splits it."""
    return nhwc(node.weights if node.opcode in ("FULLY_CONNECTED", "CONV_2D") else node.input)[3]


def _resize_batch(node: Node) -> int | None:
    before, after = nhwc(node.input), nhwc(node.output)
    return None if before[1:3] in ((1, 1), after[1:3]) else before[0]


def _resized_input(node: Node) -> Sequence[Tensor]:
    """Vela drops a resize that keeps the size, unless it is bilinear with half-pixel centers."""
    blends = node.opcode == "RESIZE_BILINEAR" and node.op.option("half_pixel_centers")
    return (node.input,) if blends or nhwc(node.input) != nhwc(node.output) else ()


def _bool_to_bool(node: Node) -> str | None:
    return "bool to bool" if node.input.dtype == node.output.dtype == "bool" else None


def _wide_fused(node: Node) -> str | None:
    if node.output.dtype not in WIDE or node.activation == "NONE":
        return None
    if node.activation == "TANH" or has_parameters(node.output):
        return f"{node.activation} on {node.output.dtype}"
    return None


def _gentle_slopes(node: Node, context: Context) -> Faults:
    before, after, alpha = node.input.quantization, node.output.quantization, node.weights
    same = (before.scale, before.zero_point) == (after.scale, after.zero_point)
    if same or node.input.dtype != "uint8" or alpha.dtype not in UP_TO_16_BIT:
        return
    least, greatest = context.value_range(alpha) or (0, 0)
    steepest = (greatest - alpha.quantization.zero_point) * (alpha.quantization.scale or 1)
    if least != greatest and steepest <= 1:
        yield alpha, f"slopes up to {wording.number(steepest)}"


def _excluded(code: str, what: str, dtype: str) -> Constraint:
    return common.excluded(code, f"{what} must not be {dtype}", operands.data, dtype)


_CONSTANT_AXES = constant("constant-axes", "the axes or multiples", reading.later_inputs)

_ANYWHERE: ConstraintTable = [
    (
        FUSING,
        check(
            "sign-bit",
            "the fused activation must not be SIGN_BIT",
            lambda node: "SIGN_BIT" if node.activation == "SIGN_BIT" else None,
        ),
    ),
    (_REDUCTIONS, _CONSTANT_AXES),
    (
        (*CONVOLUTIONS, *reading.POOLS, "L2_POOL_2D"),
        within("zero-stride", "strides", lambda node: min(strides(node)), low=1),
    ),
]
_ACCEPTED: ConstraintTable = [
    ("TILE", _CONSTANT_AXES),
    (
        SEQUENCE_LSTM,
        EachTensor(
            "lstm-scales",
            "an LSTM's weights, cell state and last intermediate must have scales",
            _lstm_scaled,
            lambda tensor: None if has_parameters(tensor) else "none",
            once=True,
        ),
    ),
    (
        "PRELU",
        EachOperator(
            "uint8-prelu",
            "a uint8 PRELU that rescales must have one constant slope, or some above 1",
            _gentle_slopes,
        ),
    ),
    ("LOGISTIC TANH", validation.SAME_TYPE),
    (
        (*LAYERS, *reading.POOLS, "MEAN", "SOFTMAX"),
        within("input-depth", "the input's depth", _depth, high=1 << 16),
    ),
]
_NO_WIDE_INPUT = typed("narrow-input", "the input", reading.first_map, UP_TO_16_BIT)
_ACCEPTED_U55: ConstraintTable = [
    (
        SEQUENCE_LSTM,
        constant("lstm-constants", "weights and biases", at(*LSTM_WEIGHTS, *LSTM_BIASES)),
    ),
    ("FULLY_CONNECTED", _NO_WIDE_INPUT),
    (
        "ARG_MAX",
        within(
            "arg-max-batch",
            "the product of all but the last three axes",
            lambda node: prod(reading.extents(node.input)[:-3]),
            high=1,
        ),
    ),
    (reading.RESIZES, within("resize-batch", "an enlarged batch", _resize_batch, high=1)),
]
_ACCEPTED_U85: ConstraintTable = [
    ("REVERSE_V2", _CONSTANT_AXES),
    ("TRANSPOSE_CONV", constant("transposed-weights", "the weights", operands.weights)),
    (_NO_WIDE_INPUT_ON_U85, _NO_WIDE_INPUT),
    (reading.RESIZES, typed("resize-type", "a resized input", _resized_input, UP_TO_16_BIT)),
    ("CAST", check("bool-cast", "a CAST of bool must change the type", _bool_to_bool)),
    (
        "SELECT SELECT_V2",
        common.zero_points(
            "select-zero-point",
            "above 8 bits, a selection's output must have zero point 0",
            operands.outputs,
            {"int16": (0, 0), "int32": (0, 0)},
        ),
    ),
    (
        "QUANTIZE",
        typed("quantize-type", "QUANTIZE's input", operands.data, (*UP_TO_16_BIT, "bool")),
    ),
    (_NO_INT64_ON_U85, _excluded("int64-arithmetic", "values that are computed with", "int64")),
    ("SELECT SELECT_V2", _excluded("select-type", "the selected values", "uint8")),
    (
        FUSING,
        check(
            "wide-activation",
            "above 16 bits, a fused activation must be a RELU on an output without a scale",
            _wide_fused,
        ),
    ),
]

_EVERYWHERE = [
    _of_tensors("zero-extent", "an accepted operator's tensors must not be empty", _zero_extents),
    _of_tensors("finite-scale", "every scale must be finite", _infinite_scales),
    _of_tensors("empty-constant", "a constant that is used must hold data", _empty_constants),
    _of_tensors("tensor-type", _TYPE_REQUIREMENT, _unreadable_types),
    Effect(
        f"Any operator: {validation.SCALE_RATIO.describe()} {_FAILS}.",
        lambda placement: placement.insist(validation.SCALE_RATIO, placement.graph.nodes),
    ),
    *_anywhere([*validation.TABLE, *_ANYWHERE]),
]

U55 = [
    *_once_accepted([*_ACCEPTED, *_ACCEPTED_U55]),
    _of_tensors(
        "bool-interface", "a subgraph's bool inputs and outputs must be scalars", _bool_edges
    ),
    _of_tensors(
        "computed-weights",
        "an accepted convolution's weights must be a constant, which may be reshaped or "
        "requantized",
        _computed_weights,
    ),
    *_anywhere([("REVERSE_V2", _CONSTANT_AXES)]),
    *_EVERYWHERE,
]
U85 = [
    *_once_accepted([*_ACCEPTED, *_ACCEPTED_U85]),
    _of_tensors(
        "wide-relu",
        "above 16 bits, a RELU must have no scale and follow an accepted operator",
        _lone_wide_relus,
    ),
    _of_tensors(
        "variable-access",
        "if one access to a variable is accepted, all must be, and it must not be a scalar",
        _broken_variables,
    ),
    *_EVERYWHERE,
]
