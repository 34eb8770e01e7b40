"""What the GPU accelerator asks of each operator."""

from collections.abc import Iterable, Sequence
from math import prod

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.operands import steps_of
from qlint.kernels.fact import COMPARISONS
from qlint.support import wording
from qlint.targets.framework import delegates, operands
from qlint.targets.framework.constraints import (
    Constraint,
    EachOperator,
    EachTensor,
    Faults,
    Reason,
    check,
    choices,
    holds,
    ranked,
    typed,
    within,
)
from qlint.targets.framework.context import Context
from qlint.targets.framework.operands import at, first_input, indices
from qlint.targets.framework.table import ConstraintTable
from qlint.targets.gpu.dynamic import folded


def half_weights(context: Context) -> set[Tensor]:
    """What DEQUANTIZE makes of float16 constants. The GPU reads those constants itself."""
    unpackers = context.graph.select("DEQUANTIZE")
    return {n.output for n in unpackers if n.input.constant and n.input.dtype == "float16"}


def _is_computed(tensor: Tensor, context: Context) -> bool:
    """Whether the GPU gets its values only as the model runs."""
    return tensor.computed and tensor is not ABSENT and tensor not in context.shared(half_weights)


class _Types:
    """The types of computed tensors. One requirement for all operators makes one finding."""

    requirement = "activations must be float or 8-bit, but for the operators that list more types"

    def __init__(self, inputs: str, outputs: str) -> None:
        self.inputs = frozenset(operands.known_types(inputs.split()))
        self.outputs = frozenset(operands.known_types(outputs.split()))

    def reasons(self, node: Node, context: Context) -> Iterable[Reason]:
        for tensors, allowed in (node.op.inputs, self.inputs), (node.op.outputs, self.outputs):
            for tensor in tensors:
                if tensor.dtype in allowed or tensor.constant or tensor is ABSENT:
                    continue
                if tensor not in context.shared(folded):
                    return [Reason("tensor-type", self.requirement, tensor.dtype, tensor)]
        return ()

    def describe(self) -> str:
        inputs, outputs = choices(self.inputs), choices(self.outputs)
        return f"`tensor-type`: computed inputs must be {inputs}, and outputs {outputs}"


def _constant(what: str, *positions: int) -> Constraint:
    return delegates.stored(what, at(*positions), half_weights)


def _computed(code: str, requirement: str, positions: Sequence[int]) -> Constraint:
    """At least one of these inputs must be computed."""

    def faults(node: Node, context: Context) -> Faults:
        if any(_is_computed(node.operand(position), context) for position in positions):
            return ()
        return [(node.operand(positions[-1]), "a constant")]

    return EachOperator(code, requirement, faults)


def _least_rank(least: int) -> Constraint:
    return within(f"rank-{least}", "the input's rank", lambda node: len(node.input.shape), least)


def _version(most: int) -> Constraint:
    return within(f"version-{most}", "the operator's version", lambda n: n.op.version, high=most)


def _high_rank(node: Node, _: Context) -> Faults:
    for tensor in node.op.inputs + node.op.outputs:
        if len(tensor.shape) > 4:
            return [(tensor, wording.shape(tensor.shape))]
    return ()


def _per_channel(node: Node, _: Context) -> Faults:
    """A dense layer reads its weights' scales apart."""
    for tensor in node.op.inputs + node.op.outputs:
        if tensor.quantization.count <= 1 or tensor.constant:
            continue
        if tensor is not node.weights or node.opcode != "FULLY_CONNECTED":
            return [(tensor, f"{tensor.quantization.count:,} scales")]
    return ()


def _too_many_computed(node: Node, context: Context) -> Faults:
    computed = [tensor for tensor in node.op.inputs if _is_computed(tensor, context)]
    return [(computed[-1], f"{len(computed)} computed inputs")] if len(computed) > 2 else ()


def _dense_weights(weights: Tensor) -> str | None:
    return weights.dtype if weights.quantization.count and weights.dtype == "uint8" else None


def _depth_multiplier(node: Node) -> str | None:
    stated = node.op.option("depth_multiplier")
    fits = prod(node.input.shape[-1:]) * stated == prod(node.output.shape[-1:])
    return None if fits else str(stated)


def _slope_fits(node: Node) -> bool:
    slope, shape = node.weights.shape, node.input.shape
    # The GPU takes the first axis for the batch, so the only axis of a vector is not its channels.
    height, width, depth = (1, 1, 1, *shape[1:])[-3:]
    if slope and prod(slope[:-1]) == 1:
        return slope[-1] == depth
    return slope in ((height, width, depth), (1, height, width, depth))


def _branches(node: Node, _: Context) -> Faults:
    for branch in node.data:
        if branch.shape not in ((), (1,), node.output.shape):
            yield branch, wording.shape(branch.shape)


def _scalars(node: Node, context: Context) -> Faults:
    first, second = node.operand(0), node.operand(1)
    one_is_scalar = bool(first.shape) != bool(second.shape)
    if not (one_is_scalar and _is_computed(first, context) and _is_computed(second, context)):
        return ()
    return [(second if first.shape else first, "a computed scalar")]


def _constant_scalars(node: Node) -> Sequence[Tensor]:
    return [t for t in node.op.inputs if t.constant and t.elements == 1]


def _constant_types(code: str, what: str, tensors: operands.Tensors) -> Constraint:
    return typed(code, what, tensors, ["float32", "float16", "int8", "uint8", "int32"])


def _not_int16(code: str, requirement: str) -> Constraint:
    def fault(tensor: Tensor) -> str | None:
        return "int16" if tensor.dtype == "int16" and tensor.constant else None

    return EachTensor(code, requirement, operands.data, fault)


def _batches(node: Node, context: Context) -> Faults:
    first, second = node.input.shape, node.weights.shape
    if prod(first[:-2]) == prod(second[:-2]):
        return ()
    if len(second) == 2 and not _is_computed(node.weights, context):
        return ()
    return [(node.weights, f"{wording.shape(first)} and {wording.shape(second)}")]


def _computed_bias(node: Node, context: Context) -> Faults:
    return [(node.bias, "a computed bias")] if _is_computed(node.bias, context) else ()


def _unpacks(node: Node, context: Context) -> Faults:
    source = node.input
    if source.constant:
        fits = source.dtype == "float16" or (
            2 <= len(source.shape) <= 4 and source.dtype in ("int8", "uint8", "int4")
        )
    else:
        fits = source.quantization.count > 0
    return () if fits else [(source, f"{source.dtype} {wording.shape(source.shape)}")]


def _backwards(node: Node) -> str | None:
    steps = indices(steps_of(node))
    return wording.shape(steps) if min(steps, default=1) < 1 else None


_UNARY = "ABS CEIL COS ELU EXP FLOOR GELU LOG LOGISTIC NEG ROUND RSQRT SIGN SIN SQRT SQUARE TANH"
_RECTIFIERS = "LEAKY_RELU RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1"
_UNREPEATED = f"""ATAN2 BITWISE_XOR FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM POW
    RIGHT_SHIFT SQUARED_DIFFERENCE SUB {COMPARISONS}"""
_BINARY = f"{_UNREPEATED} ADD ADD_N DIV MUL"
_REDUCTIONS = "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM"
_RESIZES = "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"
_PADS = "MIRROR_PAD PAD PADV2"

_OUT = "float32 float16 int8 uint8"
_IN = f"{_OUT} int4 int2 bool"
_SIGNED, _WIDE = "int16 int32", "int16 int32 uint16 uint32"
TYPES: ConstraintTable = (
    (
        f"""AVERAGE_POOL_2D BATCH_MATMUL CUMSUM CUSTOM DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE
        ELU FULLY_CONNECTED GELU HARD_SWISH MAX_POOL_2D MEAN MIRROR_PAD PRELU QUANTIZE SOFTMAX
        SPACE_TO_DEPTH SPLIT SPLIT_V SQUARE SQUARED_DIFFERENCE STABLEHLO_COMPOSITE TRANSPOSE_CONV
        UNPACK ADD_N {_RECTIFIERS} {_RESIZES}""",
        _Types(_IN, _OUT),
    ),
    (
        "CEIL CONV_2D EXP FLOOR LOG LOGISTIC POW ROUND RSQRT SQRT TANH",
        _Types(f"{_IN} bfloat16", f"{_OUT} bfloat16"),
    ),
    (
        "ABS ADD ATAN2 COS DIV MAXIMUM MINIMUM MUL NEG SIGN SIN SUB",
        _Types(f"{_IN} {_SIGNED} bfloat16", f"{_OUT} {_SIGNED} bfloat16"),
    ),
    (
        "FLOOR_DIV FLOOR_MOD REDUCE_MAX REDUCE_MIN REDUCE_PROD RIGHT_SHIFT SUM TILE",
        _Types(f"{_IN} {_SIGNED}", f"{_OUT} {_SIGNED}"),
    ),
    (
        """BITCAST CAST CONCATENATION DYNAMIC_UPDATE_SLICE GATHER PACK PAD PADV2 RESHAPE REVERSE_V2
        SELECT SELECT_V2 SLICE STRIDED_SLICE TRANSPOSE""",
        _Types(f"{_IN} {_WIDE} bfloat16", f"{_OUT} {_WIDE} bfloat16 bool"),
    ),
    (COMPARISONS, _Types(f"{_IN} {_WIDE}", "bool")),
    (
        "BITWISE_XOR LOGICAL_AND LOGICAL_NOT LOGICAL_OR",
        _Types(f"bool int8 {_SIGNED}", f"bool int8 {_SIGNED}"),
    ),
    ("REDUCE_ALL REDUCE_ANY", _Types("bool", "bool")),
    ("EMBEDDING_LOOKUP ONE_HOT", _Types(f"{_IN} int32", _OUT)),
    ("ARG_MAX", _Types(f"{_IN} int32", "int32")),
    ("TOPK_V2", _Types(_IN, f"{_OUT} int32")),
)

# Where LiteRT has a newer version than the GPU takes
VERSIONS: ConstraintTable = (
    ("SELECT SELECT_V2 TOPK_V2", _version(1)),
    (
        """AVERAGE_POOL_2D EQUAL GREATER_EQUAL LESS LOGISTIC MAX_POOL_2D NOT_EQUAL RELU RELU6 RSQRT
        STRIDED_SLICE SUB TANH""",
        _version(2),
    ),
    (f"DEQUANTIZE TRANSPOSE_CONV {_RESIZES}", _version(3)),
    ("PAD PADV2", _version(5)),
    ("CONCATENATION CONV_2D DEPTHWISE_CONV_2D", _version(6)),
)

GENERAL = (
    EachOperator("rank", "a tensor must have at most 4 axes", _high_rank),
    EachOperator("per-channel-activation", "a computed tensor must have one scale", _per_channel),
)

_INPUT = "the input must not be a constant"
LIMITS: ConstraintTable = (
    (
        f"""{_UNARY} {_RECTIFIERS} {_REDUCTIONS} {_RESIZES} {_PADS} ARG_MAX AVERAGE_POOL_2D CAST
        CONV_2D DEPTH_TO_SPACE FULLY_CONNECTED HARD_SWISH LOGICAL_NOT MAX_POOL_2D QUANTIZE RESHAPE
        REVERSE_V2 SLICE SOFTMAX SPACE_TO_DEPTH SPLIT_V TILE TOPK_V2 TRANSPOSE""",
        _computed("constant-input", _INPUT, [0]),
    ),
    (
        f"{_BINARY} BATCH_MATMUL GATHER",
        _computed("constant-inputs", "one of the inputs must not be a constant", [0, 1]),
    ),
    (
        _BINARY,
        EachOperator("computed-scalar", "a scalar that is broadcast must be constant", _scalars),
        _constant_types("scalar-type", "a constant scalar", _constant_scalars),
    ),
    ("PADV2", _constant_types("fill-type", "the fill value", at(2))),
    (
        "CONCATENATION",
        _not_int16("concatenated-constant", "it does not join an int16 constant"),
    ),
    (
        "BATCH_MATMUL",
        EachOperator(
            "batch-broadcast",
            "the inputs must have the same batch, unless the second is a constant matrix",
            _batches,
        ),
    ),
    ("TRANSPOSE_CONV", _constant("bias", 3)),
    (
        _UNREPEATED,
        holds(
            "repeated-input",
            "the two inputs must not be the same tensor",
            lambda node: node.operand(0) is not node.operand(1),
            lambda node: "the same one twice",
        ),
    ),
    ("ADD_N", within("addends", "the number of inputs", lambda n: len(n.op.inputs), 2, 2)),
    (
        f"{_REDUCTIONS} {_RESIZES} ARG_MAX CUMSUM RESHAPE REVERSE_V2 TILE TOPK_V2 TRANSPOSE",
        _constant("parameters", 1),
    ),
    (f"{_PADS} SLICE SPLIT_V STRIDED_SLICE", _constant("parameters", 1, 2, 3)),
    (
        f"{_REDUCTIONS} GATHER REVERSE_V2",
        typed("index-type", "indices and axes", at(1), ["int32"]),
    ),
    (
        "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV",
        EachOperator("computed-inputs", "at most two inputs may be computed", _too_many_computed),
    ),
    (
        "FULLY_CONNECTED",
        EachTensor(
            "dense-weights", "quantized weights must be signed", operands.weights, _dense_weights
        ),
    ),
    (
        "DEPTHWISE_CONV_2D",
        check("depth-multiplier", "depth_multiplier must fit the channels", _depth_multiplier),
    ),
    (
        "DEQUANTIZE",
        EachOperator(
            "dequantize-input",
            "the input must have a scale, and a constant one 2 to 4 axes and at most 8 bits",
            _unpacks,
        ),
    ),
    (
        "EMBEDDING_LOOKUP",
        typed("table-type", "the table", operands.weights, ["float32", "int8", "int4", "int2"]),
    ),
    (
        "PRELU",
        _constant("slopes", 1),
        holds(
            "slope-shape",
            "there must be a slope for each channel, or for each value",
            _slope_fits,
            lambda node: wording.shape(node.weights.shape),
        ),
    ),
    ("CUMSUM", typed("cumsum-type", "the input", first_input, ["float32", "float16"])),
    ("SOFTMAX", delegates.PLAIN_SOFTMAX),
    ("DEPTH_TO_SPACE SPACE_TO_DEPTH", delegates.REAL_BLOCKS),
    ("GATHER", ranked("gather-indices", "the indices must have one axis", at(1), [1])),
    (_PADS, _least_rank(3)),
    ("TRANSPOSE", _least_rank(2)),
    (
        "MIRROR_PAD",
        holds(
            "mirror-mode",
            "the padding must reflect, without repeating the edge",
            lambda node: not node.op.option("mode"),
            lambda node: "symmetric padding",
        ),
    ),
    (
        "STRIDED_SLICE",
        delegates.KEEPS_RANK,
        check("slice-strides", "the strides must be positive", _backwards),
    ),
    (
        "SELECT SELECT_V2",
        EachOperator(
            "select-shapes",
            "each choice must be a scalar or have the output's shape",
            _branches,
        ),
    ),
    (
        "DYNAMIC_UPDATE_SLICE",
        _computed("constant-start", "the start must not be a constant", [2]),
        typed("index-type", "indices and axes", at(2), ["int32"]),
    ),
    (
        "CUSTOM",
        delegates.custom(
            "Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D", "Resampler"
        ),
    ),
    (
        "STABLEHLO_COMPOSITE",
        delegates.composite(
            "odml.group_norm", "odml.rms_norm", "odml.scaled_dot_product_attention"
        ),
    ),
)

# It claims these operators, and then fails or aborts as it compiles them.
FAILURES: ConstraintTable = (
    (
        f"{_BINARY} GATHER PACK SELECT SELECT_V2",
        _not_int16("int16-constant", "an operator on the GPU must not read an int16 constant"),
    ),
    (
        "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED",
        EachOperator("bias-on-gpu", "a layer on the GPU must have a constant bias", _computed_bias),
    ),
    (
        "PADV2",
        typed("fill-on-gpu", "a fill value on the GPU", at(2), _OUT.split()),
    ),
)
