"""What every Ethos-U asks of an operator. One that fails falls back to the CPU."""

from collections.abc import Collection, Mapping, Sequence
from math import prod

from qlint.analysis.measures import channel_sums
from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.ir.operands import axes_of, steps_of
from qlint.ir.ops import LSTM_WEIGHTS, SEQUENCE_LSTM
from qlint.ir.quantization import scale_and_zero_point
from qlint.support import wording
from qlint.targets.ethos_u import reading
from qlint.targets.ethos_u.reading import (
    EIGHT_BIT,
    EXTREMES,
    LAYERS,
    PADS,
    POOLS,
    RESIZES,
    UP_TO_16_BIT,
    VARIABLES,
    WIDE,
    extents,
    nhwc,
    window_size,
)
from qlint.targets.framework import operands
from qlint.targets.framework.constraints import (
    Constraint,
    EachOperator,
    EachTensor,
    Faults,
    check,
    constant,
    plain_lstm,
    shaped,
    typed,
    within,
)
from qlint.targets.framework.context import Context
from qlint.targets.framework.operands import Tensors, at, has_parameters, indices
from qlint.targets.framework.table import ConstraintTable

_OPERATORS = (
    *LAYERS,
    *POOLS,
    *PADS,
    *RESIZES,
    *EXTREMES,
    *reading.ARITHMETIC,
    *reading.RESHAPES,
    *("ABS", "ELU", "EXP", "GELU", "HARD_SWISH", "LEAKY_RELU", "LOG", "LOGISTIC", "NEG", "PRELU"),
    *("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "RSQRT", "SOFTMAX", "TANH", "QUANTIZE"),
    *("ARG_MAX", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "SUM", "BATCH_MATMUL", "SQUARED_DIFFERENCE"),
    *("CONCATENATION", "PACK", "REVERSE_V2", "SLICE", "SPLIT", "SPLIT_V", "STRIDED_SLICE"),
    *("TILE", "TRANSPOSE", "UNPACK", SEQUENCE_LSTM),
)
INTEGERS = (*UP_TO_16_BIT, *WIDE)

# Like the reference kernels, Vela takes no notice of these operators' zero points.
IGNORE_ZERO_POINTS = ("AVERAGE_POOL_2D", *RESIZES, "DIV", SEQUENCE_LSTM)

WEIGHT_SUM = 127 << 16
_LARGEST_WEIGHT = 255  # after its zero point is taken off
_PADDED_SIDE = 8
_SCALE_LIMIT = 1 << 32
_MEAN_ELEMENTS = {"uint8": 1 << 23, "int16": 1 << 16}  # the other limits bound int8
_LOOKUP_TYPES = {
    "RSQRT": ("int8", "int16"),
    "LOG": ("int8", "int16"),
    "GELU": EIGHT_BIT,
    "ELU": ("int8",),
}


def _dynamic(tensor: Tensor) -> str | None:
    shape = tensor.signature or tensor.shape
    if shape and min(shape) < 0 and min(extents(tensor)) < 0:
        return wording.shape(shape)
    return None


def _rescaled(node: Node) -> Sequence[Tensor]:
    maps = reading.feature_maps(node)
    if node.opcode in LAYERS and node.input.dtype in INTEGERS:
        return (*maps, node.weights)
    return (*maps, node.operand(LSTM_WEIGHTS[0])) if node.opcode == SEQUENCE_LSTM else maps


def _unquantized(tensor: Tensor) -> str | None:
    if tensor.dtype not in UP_TO_16_BIT or has_parameters(tensor):
        return None
    return "no zero point" if tensor.quantization.count else "no scale"


def _huge_scale(tensor: Tensor) -> str | None:
    scale = tensor.quantization.max_scale
    return wording.number(scale) if scale >= _SCALE_LIMIT and has_parameters(tensor) else None


def _per_axis(tensor: Tensor) -> str | None:
    scales, zero_points = tensor.quantization.count, tensor.quantization.zero_point_count
    if (scales > 1 or zero_points > 1) and has_parameters(tensor):
        return f"{wording.count(scales, 'scale')}, {wording.count(zero_points, 'zero point')}"
    return None


_STATIC = EachTensor(
    "dynamic-shape", "only the first axis may be dynamic", reading.every_tensor, _dynamic, once=True
)
_QUANTIZED = EachTensor(
    "not-quantized",
    "8-bit and 16-bit activations and weights must have a scale and a zero point",
    _rescaled,
    _unquantized,
    once=True,
)
_SCALE = EachTensor(
    "scale-size", f"scales must be below {_SCALE_LIMIT:,}", reading.every_tensor, _huge_scale
)
PER_TENSOR = EachTensor(
    "per-axis",
    "outside convolutions and dense layers, a tensor must have one scale and one zero point",
    reading.every_tensor,
    _per_axis,
)
_NEED_NO_SCALES = (
    *PADS,
    *VARIABLES,
    *("ARG_MAX", "EXPAND_DIMS", "GATHER", "QUANTIZE", "REDUCE_ALL", "REDUCE_ANY", "SCATTER_ND"),
    *("SELECT", "SELECT_V2", "TRANSPOSE"),
)
EXEMPT: dict[Constraint, Collection[str]] = {
    _QUANTIZED: _NEED_NO_SCALES,
    _SCALE: _NEED_NO_SCALES,
    PER_TENSOR: LAYERS,
}


def general(dtypes: Collection[str]) -> list[Constraint]:
    types = typed("activation-type", "activations", reading.feature_maps, dtypes, once=True)
    return [types, _STATIC, _QUANTIZED, _SCALE, PER_TENSOR]


def excluded(code: str, requirement: str, tensors: Tensors, dtype: str) -> EachTensor:
    operands.known_types([dtype])
    return EachTensor(
        code, requirement, tensors, lambda t: dtype if t.dtype == dtype else None, once=True
    )


def zero_points(
    code: str, requirement: str, tensors: Tensors, by_type: Mapping[str, tuple[float, float]]
) -> EachTensor:
    def fault(tensor: Tensor) -> str | None:
        bounds = by_type.get(tensor.dtype)
        return reading.zero_point_outside(tensor, *bounds) if bounds else None

    operands.known_types(by_type)
    return EachTensor(code, requirement, tensors, fault)


_integer_weights = operands.if_input(INTEGERS, operands.weights)
_integer_bias = operands.if_input(INTEGERS, operands.bias)


def weight_sum(code: str, limit: int, dtypes: Collection[str]) -> ConstraintTable:
    def limited(depthwise: bool) -> Constraint:
        def excess(weights: Tensor) -> str | None:
            sums = channel_sums(weights, len(weights.shape) - 1 if depthwise else 0)
            largest = 0 if sums is None else int(sums.max())
            return f"{largest:,}" if largest > limit else None

        def faults(node: Node, context: Context) -> Faults:
            weights = node.weights
            per_channel = prod(weights.shape[:-1] if depthwise else weights.shape[1:])
            if per_channel * _LARGEST_WEIGHT < limit or node.input.dtype not in dtypes:
                return ()
            found = weights.dtype in EIGHT_BIT and context.scanned(excess, weights)
            return [(weights, found)] if found else ()

        what = f"with {wording.listing(dtypes, 'or')} input, a channel's absolute weights"
        return EachOperator(code, f"{what} must sum to at most {limit:,}", faults)

    return [
        ("CONV_2D TRANSPOSE_CONV FULLY_CONNECTED", limited(depthwise=False)),
        ("DEPTHWISE_CONV_2D", limited(depthwise=True)),
    ]


def bias_limit(bits: int) -> EachOperator:
    limit = (1 << bits) - 1

    def faults(node: Node, context: Context) -> Faults:
        ends = context.value_range(node.bias) if node.bias.dtype == "int64" else None
        return [(node.bias, f"{ends[1]:,}")] if ends and ends[1] > limit else ()

    return EachOperator("bias-size", f"an int64 bias must be at most {limit:,}", faults)


def _not_a_matrix(tensor: Tensor) -> str | None:
    shape = extents(tensor)
    return wording.shape(shape) if len(shape) < 2 or prod(shape[1:-1]) > 1 else None


def _transposed_output(node: Node) -> str | None:
    valid = node.op.option("padding") == "VALID"
    expected = tuple(
        axis.extent * axis.stride + valid * max(axis.kernel - axis.stride, 0)
        for axis in reading.window(node)
    )
    found = nhwc(node.output)[1:3]
    if found == expected or not reading.static((node.input, node.output)):
        return None
    return f"{wording.shape(found)} for {wording.shape(expected)}"


def _unequal_parameters(node: Node) -> str | None:
    def described(tensor: Tensor) -> str:
        if not has_parameters(tensor):
            return "none"
        q = tensor.quantization
        axis = f", axis {q.axis}" if q.axis else ""
        return scale_and_zero_point(q.scale, q.zero_point) + axis

    wanted = described(node.output)
    other = next((found for found in map(described, node.data) if found != wanted), None)
    return other and f"{other} against {wanted}"


def _lookup_types(opcode: str) -> Constraint:
    integer_input = operands.if_input((*INTEGERS, "bool"))
    what = f"the input of {opcode}"
    return typed(f"{opcode.lower()}-type", what, integer_input, _LOOKUP_TYPES[opcode])


def _log_changes(node: Node) -> str | None:
    before, after = (f"{t.dtype} {wording.shape(extents(t))}" for t in (node.input, node.output))
    return None if before == after else f"{before} to {after}"


def _reduced(node: Node) -> dict[int, int]:
    """The extent of each reduced axis, keyed by its position from the end."""
    shape = extents(node.input)
    rank = len(shape)
    axes = (axis for axis in indices(axes_of(node)) if -rank <= axis < rank)
    return {axis % rank - rank: shape[axis] for axis in axes}


def _mean_depth(node: Node) -> str | None:
    shape = reading.padded(extents(node.input))
    return wording.shape(shape) if -1 in _reduced(node) and 1 not in shape[1:4] else None


def _mean_elements(dtype: str) -> Constraint:
    def measure(node: Node) -> int | None:
        return prod(_reduced(node).values()) if node.input.dtype == dtype else None

    what = f"the number of {dtype} values in one mean"
    return within(f"mean-size-{dtype}", what, measure, high=_MEAN_ELEMENTS[dtype])


def _slice_strides(node: Node) -> str | None:
    steps, rank = indices(steps_of(node)), len(extents(node.input))
    ellipses = node.op.option("ellipsis_mask")
    axis = -rank
    for place, step in enumerate(steps):
        if ellipses >> place & 1:
            axis = place + 1 - len(steps)
            continue
        if axis < 0 and (step < 0 or (step != 1 and axis not in (-3, -2))):
            return wording.shape(steps)
        axis += 1
    return None


def _split_count(node: Node) -> str | None:
    stated, outputs = node.op.option("num_splits"), len(node.op.outputs)
    return None if stated == outputs else f"{stated} for {wording.count(outputs, 'output')}"


def _padded_side(node: Node) -> int | None:
    side = max(window_size(node))
    return side if side > _PADDED_SIDE and reading.pads(node) else None


TABLE: ConstraintTable = [
    (_OPERATORS,),
    (
        LAYERS,
        typed("weight-type", "weights", _integer_weights, EIGHT_BIT),
        typed("bias-type", "a bias", _integer_bias, WIDE),
        constant("bias-constant", "a bias", _integer_bias),
        shaped("bias-shape", "a bias must be one row", operands.bias, lambda s: prod(s[:-1]) <= 1),
    ),
    (
        "FULLY_CONNECTED",
        EachTensor(
            "weight-shape", "dense weights must be a matrix", operands.weights, _not_a_matrix
        ),
    ),
    (
        "TRANSPOSE_CONV",
        check(
            "transposed-output",
            "the output's sides must be input x stride, plus kernel - stride with VALID padding",
            _transposed_output,
        ),
    ),
    (POOLS, within("pool-height", "a pool's height", lambda n: window_size(n)[0], 1, 256)),
    (POOLS, within("pool-area", "a pool's area", lambda n: prod(window_size(n)), high=65536)),
    (
        "AVERAGE_POOL_2D",
        within(
            "padded-pool-kernel",
            "each side of an average pool that adds padding",
            _padded_side,
            high=_PADDED_SIDE,
        ),
    ),
    (
        ("SLICE", "STRIDED_SLICE", "MEAN", "TRANSPOSE", *PADS),
        constant(
            "constant-parameters", "axes, bounds, paddings and permutations", reading.later_inputs
        ),
    ),
    (PADS, typed("padding-type", "paddings", at(1), WIDE)),
    (
        EXTREMES,
        check(
            "same-parameters",
            "both inputs must have the output's scale and zero point",
            _unequal_parameters,
        ),
    ),
    *((opcode, _lookup_types(opcode)) for opcode in _LOOKUP_TYPES),
    ("LOG", check("log-output", "LOG must keep its input's type and shape", _log_changes)),
    (
        "SOFTMAX",
        within(
            "softmax-size", "height x width", lambda node: prod(nhwc(node.input)[1:3]), high=65536
        ),
    ),
    ("TRANSPOSE", within("transpose-rank", "the rank", lambda n: len(n.input.shape), high=8)),
    (
        "MEAN",
        within("mean-batch", "a mean's batch", lambda n: nhwc(n.input)[0], high=1),
        check("mean-depth", "a mean over depth needs a height, width or depth of 1", _mean_depth),
        within(
            "mean-axis",
            "each axis that a mean reduces",
            lambda node: max(_reduced(node).values(), default=None),
            high=4096,
        ),
    ),
    *(("MEAN", _mean_elements(dtype)) for dtype in _MEAN_ELEMENTS),
    (
        "STRIDED_SLICE",
        check(
            "slice-strides",
            "strides must be 1, or positive along the height and width",
            _slice_strides,
        ),
    ),
    (SEQUENCE_LSTM, plain_lstm(LSTM_WEIGHTS)),
    (
        "SPLIT SPLIT_V",
        check("split-count", "num_splits must be the number of outputs", _split_count),
    ),
]
