"""What XNNPACK asks of an operator before it claims it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from math import isfinite

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.quantization import scale_and_zero_point
from qlint.kernels.fact import CONVOLUTIONS, parameters_of
from qlint.kernels.reach import MOST_JOINED, MOST_SPLIT, one_scale_for_xnnpack
from qlint.support import wording
from qlint.targets.framework import delegates, operands
from qlint.targets.framework.constraints import (
    Constraint,
    EachOperator,
    EachTensor,
    Faults,
    check,
    choices,
    holds,
    one_of,
    ranked,
    typed,
    within,
)
from qlint.targets.framework.context import Context
from qlint.targets.framework.geometry import pool_size, strides
from qlint.targets.framework.operands import at, data_and_outputs
from qlint.targets.framework.table import ConstraintTable

_FLOATS, _BYTES = ("float32", "float16"), ("int8", "uint8")
_TAKEN = (*_FLOATS, *_BYTES)
_MOST_AXES = 6


def unpacked(context: Context) -> set[Tensor]:
    """What DEQUANTIZE and DENSIFY make of constants, which XNNPACK works out once."""
    known: set[Tensor] = set()
    for node in context.graph.select("DEQUANTIZE", "DENSIFY"):
        source = node.operand(0)
        readable = source.dtype == "float16" or (
            source.dtype == "int8" and source.quantization.count
        )
        if (source.constant or source in known) and (readable or node.opcode == "DENSIFY"):
            known.add(node.output)
    return known - {ABSENT}


def _first(code: str, requirement: str, fault: Callable[[Tensor], str | None]) -> Constraint:
    return EachTensor(code, requirement, data_and_outputs, fault, once=True)


def _type(tensor: Tensor) -> str | None:
    return None if tensor.dtype in _TAKEN else tensor.dtype


def _one_scale(tensor: Tensor) -> str | None:
    given = tensor.quantization
    if tensor.dtype not in _BYTES or one_scale_for_xnnpack(tensor):
        return None
    return wording.count(given.count, "scale") + f" on axis {given.axis}" * bool(given.count)


def _extents(tensor: Tensor) -> str | None:
    fits = len(tensor.shape) <= _MOST_AXES and min(tensor.shape, default=1) > 0
    return None if fits else wording.shape(tensor.shape)


def _not_taken(code: str, requirement: str, dtypes: Collection[str]) -> Constraint:
    return _first(code, requirement, lambda t: t.dtype if t.dtype in dtypes else None)


def _weight_types(code: str, table: dict[str, str]) -> Constraint:
    """`table` gives the weights' types for each input type."""
    allowed = {dtype: operands.known_types(weights.split()) for dtype, weights in table.items()}

    def faults(node: Node, _: Context) -> Faults:
        source, weights = node.input.dtype, node.weights
        if source not in allowed or weights.dtype in allowed[source]:
            return ()
        return [(weights, f"{weights.dtype} for {source}")]

    pairs = (f"{choices(weights)} for {dtype}" for dtype, weights in allowed.items())
    return EachOperator(code, f"the weights must be {'; '.join(pairs)}", faults)


def _weight_parameters(node: Node, _: Context) -> Faults:
    weights, given = node.weights, node.weights.quantization
    if node.input.dtype not in _TAKEN or weights.dtype not in _BYTES or given.blocks:
        return ()
    axis = node.channel_axis(weights)
    if node.opcode == "BATCH_MATMUL":
        axis = len(weights.shape) - (2 if node.op.option("adj_y") else 1)
    if given.count == 1 or (given.count and weights.dtype == "int8" and given.axis == axis):
        return ()
    return [(weights, _one_scale(weights) or "")]


def _bias_parameters(bias: Tensor) -> str | None:
    return "no scale" if bias.dtype == "int32" and not bias.quantization.count else None


def _symmetric(node: Node, _: Context) -> Faults:
    weights = node.weights
    shifted = node.input.dtype == weights.dtype == "int8" and weights.quantization.zero_point
    return [(weights, f"zero point {shifted}")] if shifted else ()


def _packing(weights: Tensor) -> str | None:
    blocks = weights.quantization.blocks
    if blocks and blocks.size % 32:
        return f"blocks of {blocks.size:,}"
    per_byte = {"int4": 2, "int2": 4}.get(weights.dtype, 1)
    return wording.shape(weights.shape) if weights.shape and weights.shape[-1] % per_byte else None


def _ratio(
    code: str, what: str, ratios: Callable[[Node], list[float]], low: int, high: int
) -> Constraint:
    """`ratios` gives what is divided by the output's scale. The limits are 1 / `low` and `high`."""

    def fault(node: Node) -> str | None:
        step = node.output.quantization.scale
        if node.output.dtype in _BYTES and node.input.dtype == node.output.dtype and step > 0:
            for scale in ratios(node):
                if scale > 0 and not 1 / low <= scale / step < high:
                    return f"{scale / step:.4g}"
        return None

    requirement = f"{what} / the output's scale must be at least 1/{low:,} and below {high}"
    return check(code, requirement, fault)


def _scales(node: Node) -> list[float]:
    return [tensor.quantization.scale for tensor in node.data]


def _leaky_scales(node: Node) -> list[float]:
    scale = node.input.quantization.scale
    return [scale, scale * abs(node.op.option("alpha"))]


def _product(node: Node) -> list[float]:
    return [node.operand(0).quantization.scale * node.operand(1).quantization.scale]


def _changed_parameters(dtypes: Collection[str]) -> Constraint:
    def faults(node: Node, _: Context) -> Iterator[tuple[Tensor, str]]:
        wanted = parameters_of(node.output)
        for tensor in node.data if node.output.dtype in dtypes else ():
            if parameters_of(tensor) != wanted:
                yield tensor, scale_and_zero_point(*parameters_of(tensor))

    requirement = f"{choices(dtypes)} inputs must have the output's scale and zero point"
    return EachOperator("rescaled-" + "-".join(dtypes), requirement, faults)


def _mixture(node: Node) -> str | None:
    types = dict.fromkeys(tensor.dtype for tensor in data_and_outputs(node))
    return wording.listing(types) if len(types) > 1 else None


def _changes_type(node: Node) -> str | None:
    types = node.input.dtype, node.output.dtype
    mixed = types[0] != types[1] and types[0] in _BYTES and types[1] in _BYTES
    return " to ".join(types) if mixed else None


def _gaps(size: Callable[[Node], Sequence[int]]) -> Constraint:
    def fault(node: Node) -> str | None:
        window, steps = size(node), strides(node)
        skips = any(step > side for step, side in zip(steps, window, strict=False))
        return f"strides {wording.shape(steps)}, window {wording.shape(window)}" if skips else None

    return check("stride-over-window", "a stride must not be larger than the window", fault)


def _padded_kernel(node: Node) -> Sequence[int]:
    return node.weights.shape[1:3] if node.op.option("padding") == "SAME" else ()


def _values(
    code: str, requirement: str, position: int, fit: Callable[[list[int]], bool]
) -> Constraint:
    def fault(tensor: Tensor) -> str | None:
        values = operands.known_indices(tensor)
        return None if values is None or fit(values) else wording.shape(values)

    return EachTensor(code, requirement, at(position), fault)


def _parameters(*positions: int) -> Constraint:
    return delegates.stored("parameters", at(*positions), unpacked)


def _int32(*positions: int) -> Constraint:
    return typed("parameter-type", "shapes, axes and paddings", at(*positions), ["int32"])


_FLOAT_UNARY = """ABS CAST CEIL COS EXP FLOOR GELU HARD_SWISH LOG NEG RELU RELU6 RELU_N1_TO_1 ROUND
    RSQRT SIN SQRT SQUARE"""
_FLOAT_BINARY = "DIV MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE"
_POOLS = "AVERAGE_POOL_2D MAX_POOL_2D"
_REDUCTIONS = "MEAN REDUCE_MAX REDUCE_MIN SUM"
_EITHER = f"""{CONVOLUTIONS} {_REDUCTIONS} ADD ASSIGN_VARIABLE BATCH_MATMUL CONCATENATION
    DEPTH_TO_SPACE DEQUANTIZE ELU FULLY_CONNECTED LEAKY_RELU LOGISTIC MAX_POOL_2D MUL PAD QUANTIZE
    READ_VARIABLE RESHAPE RESIZE_BILINEAR SLICE SPACE_TO_DEPTH SPLIT STRIDED_SLICE SUB TANH
    TRANSPOSE"""
_FLOAT_ONLY = f"{_FLOAT_UNARY} {_FLOAT_BINARY} AVERAGE_POOL_2D SOFTMAX"
_SAME_TYPE = {"float32": "float32", "int8": "int8", "uint8": "uint8"}
_HYBRID = {**_SAME_TYPE, "float32": "float32 int8"}

TABLE: ConstraintTable = (
    (
        f"{_EITHER} {_FLOAT_ONLY}",
        _first("activation-type", "activations must be float, int8 or uint8", _type),
    ),
    (_EITHER, _first("one-scale", "an 8-bit activation must have one scale", _one_scale)),
    (_FLOAT_ONLY, _not_taken("float-only", "it takes these operators only in float", _BYTES)),
    ("ELU", _not_taken("unsigned-elu", "ELU must be float or int8", ["uint8"])),
    (
        f"""{_FLOAT_UNARY} {_FLOAT_BINARY} ADD DEQUANTIZE ELU LEAKY_RELU LOGISTIC MUL PAD QUANTIZE
        RESHAPE SUB TANH TRANSPOSE""",
        _first("extents", f"a tensor must have at most {_MOST_AXES} axes, none empty", _extents),
    ),
    (
        f"{CONVOLUTIONS} {_POOLS} ADD DIV FULLY_CONNECTED MUL SUB",
        one_of(
            "fused-activation",
            "the fused activation",
            lambda node: node.activation,
            ["NONE", "RELU", "RELU6", "RELU_N1_TO_1"],
        ),
    ),
    # Layers
    ("CONV_2D TRANSPOSE_CONV BATCH_MATMUL", _weight_types("weight-type", _HYBRID)),
    ("DEPTHWISE_CONV_2D", _weight_types("depthwise-weight-type", _SAME_TYPE)),
    (
        f"{CONVOLUTIONS} BATCH_MATMUL FULLY_CONNECTED",
        EachOperator(
            "weight-scales",
            "8-bit weights must have one scale, or if they are int8, one for each output channel",
            _weight_parameters,
        ),
    ),
    (
        f"{CONVOLUTIONS} FULLY_CONNECTED",
        EachTensor(
            "bias-scale", "an int32 bias must have a scale", operands.bias, _bias_parameters
        ),
    ),
    (
        f"{CONVOLUTIONS} FULLY_CONNECTED PRELU",
        delegates.stored("weights", lambda node: (node.weights, node.bias), unpacked),
    ),
    (
        "CONV_2D DEPTHWISE_CONV_2D",
        holds(
            "no-bias",
            "a convolution must have a bias",
            lambda node: node.bias is not ABSENT,
            lambda node: "none",
        ),
    ),
    (
        "DEPTHWISE_CONV_2D",
        within(
            "depth-multiplier", "depth_multiplier", lambda n: n.op.option("depth_multiplier"), 1
        ),
    ),
    (
        CONVOLUTIONS,
        ranked(
            "stated-rank",
            "the file must give the input and output 4 axes",
            data_and_outputs,
            [4],
        ),
    ),
    ("TRANSPOSE_CONV", _parameters(0), _gaps(_padded_kernel)),
    (
        "FULLY_CONNECTED",
        _weight_types(
            "dense-weight-type",
            {"float32": "float32 int8 int4 int2", "int8": "int8 int4 int2", "uint8": "uint8"},
        ),
        EachTensor(
            "packed-weights",
            "a row of weights must fill whole bytes, and a block be a multiple of 32",
            operands.weights,
            _packing,
        ),
        holds(
            "sparse-weights",
            "the operator must not be version 8, which has sparse weights",
            lambda node: node.op.version != 8,
            lambda node: "version 8",
        ),
    ),
    (
        "BATCH_MATMUL FULLY_CONNECTED",
        EachOperator(
            "weight-zero-point", "an int8 layer's weights must have zero point 0", _symmetric
        ),
    ),
    (_POOLS, _gaps(pool_size)),
    # Arithmetic
    ("ADD MUL SUB", check("mixed-operands", "the inputs and output must have one type", _mixture)),
    ("ADD SUB", _ratio("sum-scales", "each input's scale", _scales, 1024, 256)),
    ("MUL", _ratio("product-scales", "the product of the inputs' scales", _product, 65536, 256)),
    (
        "LEAKY_RELU",
        _ratio(
            "leaky-scales", "the input's scale, with or without alpha,", _leaky_scales, 256, 128
        ),
        holds(
            "alpha",
            "alpha must be finite, and not 0",
            lambda node: bool(alpha := node.op.option("alpha")) and isfinite(alpha),
            lambda node: wording.number(node.op.option("alpha")),
        ),
    ),
    (
        "QUANTIZE",
        _ratio("requantize-scales", "the input's scale", _scales, 256, 128),
        check("requantize-type", "it does not convert between int8 and uint8", _changes_type),
    ),
    ("SOFTMAX", delegates.PLAIN_SOFTMAX),
    (
        _REDUCTIONS,
        _values(
            "axes", f"it must reduce 1 to {_MOST_AXES} axes", 1, lambda v: 0 < len(v) <= _MOST_AXES
        ),
    ),
    # Operators that move values
    (f"{_REDUCTIONS} PAD RESHAPE RESIZE_BILINEAR", _parameters(1), _int32(1)),
    ("TRANSPOSE", _parameters(1)),
    (
        "CONCATENATION",
        within("input-count", "the number of inputs", lambda n: len(n.op.inputs), 2, MOST_JOINED),
        _changed_parameters(["uint8"]),
    ),
    (
        "SPLIT",
        _parameters(0),
        within("output-count", "the number of outputs", lambda n: len(n.op.outputs), 2, MOST_SPLIT),
    ),
    (
        "RESHAPE",
        _changed_parameters(_BYTES),
        _values("flattening", "the new shape must not be just [-1]", 1, lambda v: v != [-1]),
    ),
    ("SLICE", _parameters(1, 2)),
    (
        "STRIDED_SLICE",
        _parameters(1, 2, 3),
        _int32(1, 2, 3),
        delegates.KEEPS_RANK,
        _values("slice-strides", "each stride must be 1", 3, lambda steps: set(steps) == {1}),
        holds(
            "slice-rank",
            "the slice must give a range for every axis",
            lambda node: node.operand(1).shape == (len(node.input.shape),),
            lambda node: f"{node.operand(1).elements:,} for rank {len(node.input.shape)}",
        ),
    ),
    ("DEPTH_TO_SPACE SPACE_TO_DEPTH", delegates.REAL_BLOCKS),
    (
        "READ_VARIABLE",
        holds(
            "scalar-variable",
            "a variable must have an axis",
            lambda node: bool(node.output.shape),
            lambda node: "a scalar",
        ),
    ),
    ("DENSIFY VAR_HANDLE",),
    (
        "CUSTOM",
        delegates.custom(
            "Convolution2DTransposeBias",
            "MaxPoolingWithArgmax2D",
            "MaxUnpooling2D",
            "odml.scaled_dot_product_attention",
        ),
    ),
    ("STABLEHLO_COMPOSITE", delegates.composite("odml.scaled_dot_product_attention")),
)
