"""What older releases refuse or compute wrongly, though they load the operator's version.

LiteRT Quantizer never raises a version, and converters left it alone for some new kernels. Here a
fact's `fails` names releases, oldest first: each effect lasts up to and including that release.
"""

from collections.abc import Iterator, Mapping

from qlint.ir.graph import Node
from qlint.kernels.fact import REFUSES, RUNS, WRONG, Breach, Check, Fact, activation_type
from qlint.kernels.releases import PLACES, Release

# The last release that refuses a tensor of each type, used or not
UNKNOWN_TYPES = {
    "uint32": "tflite-2.4",
    "uint16": "tflite-2.8",
    "int4": "tflite-2.10",
    "bfloat16": "tflite-2.16",
    "int2": "litert-2.0",
    "uint4": "litert-2.1",
    "float8_e4m3fn": "litert-2.1",
}

# The last release without a kernel: operators, then types as in `Fact.types`
_LACKED = {
    "tflite-2.4": """ABS CAST GATHER_ND REDUCE_MAX REDUCE_MIN REDUCE_PROD RELU RELU6 RESIZE_BILINEAR
        SUM: int16; FILL: int8 int16; REVERSE_V2 RSQRT SQUARED_DIFFERENCE: int8; ADD MUL: int64""",
    "tflite-2.7": "CAST TILE: int8; QUANTIZE: int32",
    "tflite-2.8": "ARG_MAX ARG_MIN: bool; GELU: int8 uint8",
    "tflite-2.9": "SCATTER_ND: bool",
    "tflite-2.11": "ABS: int32; CONV_2D: int8/int4",
    "tflite-2.12": """BATCH_TO_SPACE_ND EQUAL GREATER_EQUAL LESS MIRROR_PAD SPACE_TO_BATCH_ND
        TOPK_V2: int16; EXP FLOOR_DIV FLOOR_MOD: int8 int16; DEPTHWISE_CONV_2D: int8/int4;
        FULLY_CONNECTED: float32/int4 int8/int4 int16/int4""",
    "tflite-2.14": "LOG: int8 int16; RSQRT: int16; GATHER_ND: bool; SPLIT: int64",
    "tflite-2.16": "TRANSPOSE_CONV: float32/int8; EMBEDDING_LOOKUP: float32/int4; DEQUANTIZE: int4",
    "litert-1.2": "DIV NEG: int8; DYNAMIC_UPDATE_SLICE GELU NEG: int16",
    "litert-1.4": "DIV PRELU: int16; SQRT: int8 int16; PAD PADV2: bool",
    "litert-2.0": "NOT_EQUAL: int16",
    "litert-2.1": """GREATER LESS_EQUAL TILE: int16; BATCH_MATMUL: int16/int8; FILL: uint8;
        EMBEDDING_LOOKUP: int16 int32 int64 bool; RESIZE_NEAREST_NEIGHBOR: int32 bool;
        BATCH_TO_SPACE_ND MIRROR_PAD SPACE_TO_BATCH_ND: bool;
        EMBEDDING_LOOKUP FULLY_CONNECTED: float32/int2""",
    "litert-2.1.6": "DYNAMIC_UPDATE_SLICE: uint8",
}


def _types(node: Node) -> Iterator[Breach]:
    dtype, weights = activation_type(node), node.weights
    if weights.shape:
        yield Breach(weights, f"{dtype} with {weights.dtype} weights")
    else:
        yield Breach(node.input, dtype)


def _per_channel(node: Node) -> Iterator[Breach]:
    tensor = node.input if node.opcode == "DEQUANTIZE" else node.weights
    if tensor.quantization.count > 1:
        yield Breach(tensor, f"per-channel {tensor.dtype} weights")


def _small_per_channel(node: Node) -> Iterator[Breach]:
    """Larger int4 layers have an optimized kernel of their own."""
    shape = node.weights.shape
    if len(shape) == 2 and (shape[0] < 4 or shape[1] < 32 or shape[1] % 2):
        yield from _per_channel(node)


def _per_tensor(node: Node) -> Iterator[Breach]:
    if node.weights.quantization.count == 1:
        yield Breach(node.weights, f"{node.weights.dtype} weights with one scale")


def _blockwise(node: Node) -> Iterator[Breach]:
    if node.weights.quantization.blocks:
        yield Breach(node.weights, "blockwise weights")


def _narrow_bias(node: Node) -> Iterator[Breach]:
    if node.bias.dtype == "int32":
        yield Breach(node.bias, "int16 with an int32 bias")


def _undeclared_bias(node: Node) -> Iterator[Breach]:
    if node.bias.dtype == "int32" and node.op.option("quantized_bias_type") != "int32":
        yield Breach(node.bias, "an int32 bias, and quantized_bias_type unset")


def _widening(node: Node) -> Iterator[Breach]:
    if node.output.dtype == "int16":
        yield Breach(node.output, f"{node.input.dtype} to int16")


def _float_product(node: Node) -> Iterator[Breach]:
    if node.output.dtype == "float32":
        yield Breach(node.output, "int8 to float32")


def _shifted(node: Node) -> Iterator[Breach]:
    ours, theirs = node.input.quantization, node.output.quantization
    if theirs.zero_point and (ours.scale, ours.zero_point) == (theirs.scale, theirs.zero_point):
        yield Breach(node.output, f"zero point {theirs.zero_point} on the input and output")


_NEWER_PER_CHANNEL = "per-channel weights in this operator need a newer release"
# Each check's code, and what it asks
_ASKS: dict[Check, tuple[str, str]] = {
    _types: ("newer-kernel", "these types need a newer release"),
    _widening: ("newer-kernel", "these types need a newer release"),
    _float_product: ("newer-kernel", "these types need a newer release"),
    _per_channel: ("newer-per-channel", _NEWER_PER_CHANNEL),
    _small_per_channel: ("newer-per-channel", _NEWER_PER_CHANNEL),
    _per_tensor: ("newer-per-tensor", "per-tensor weights in this operator need a newer release"),
    _blockwise: ("newer-blocks", "blockwise weights need a newer release"),
    _narrow_bias: ("newer-bias", "an int32 bias with int16 activations needs a newer release"),
    _undeclared_bias: (
        "undeclared-bias",
        "with an int32 bias, the option quantized_bias_type must be int32",
    ),
    _shifted: (
        "ignored-zero-point",
        "a zero point other than 0 in this operator needs a newer release",
    ),
}


def _row(opcodes: str, types: str, check: Check, fails: Mapping[str, str]) -> Fact:
    code, requirement = _ASKS[check]
    return Fact(code, opcodes, types, requirement, check, fails, only_types=check is _types)


_DENSE, _HYBRID = "FULLY_CONNECTED", "float32/int8 float32/uint8"
FACTS = (
    *(
        _row(opcodes, types, _types, {release: REFUSES})
        for release, entries in _LACKED.items()
        for opcodes, types in (entry.split(": ") for entry in entries.split(";"))
    ),
    _row("LOGISTIC TANH", "int16", _types, {"tflite-2.4": WRONG}),
    _row("REDUCE_PROD", "int8", _types, {"tflite-2.4": WRONG}),
    _row("SIGN", "int32", _types, {"tflite-2.11": WRONG}),
    _row(
        "CONV_2D", "float32/int4 int16/int4", _types, {"tflite-2.11": REFUSES, "litert-1.0": WRONG}
    ),
    _row(_DENSE, "int16/int4", _types, {"tflite-2.16": WRONG}),
    _row(_DENSE, "int16/int16", _types, {"litert-2.1": REFUSES, "litert-2.3": WRONG}),
    _row("QUANTIZE", "int8 uint8", _widening, {"litert-2.1": REFUSES}),
    _row("BATCH_MATMUL", "int8", _float_product, {"litert-1.4": WRONG, "litert-2.3": REFUSES}),
    _row("DEQUANTIZE", "int8 uint8", _per_channel, {"tflite-2.4": WRONG}),
    _row(_DENSE, "int8/int8 int16/int8", _per_channel, {"tflite-2.9": WRONG}),
    _row(_DENSE, _HYBRID, _per_channel, {"tflite-2.14": WRONG}),
    _row(_DENSE, "float32/int4", _per_channel, {"tflite-2.13": WRONG}),
    _row(_DENSE, "float32/int4", _small_per_channel, {"tflite-2.14": WRONG}),
    _row(_DENSE, "int16/int4", _per_channel, {"tflite-2.16": REFUSES}),
    _row(_DENSE, "int8/int4", _per_channel, {"litert-1.0": REFUSES}),
    _row("BATCH_MATMUL EMBEDDING_LOOKUP", _HYBRID, _per_channel, {"tflite-2.16": WRONG}),
    _row("TRANSPOSE_CONV", "int8 int16", _per_tensor, {"tflite-2.4": WRONG}),
    _row(_DENSE, "float32/int4", _per_tensor, {"tflite-2.16": RUNS, "litert-1.2": REFUSES}),
    # Some layers crash TFLite instead. From LiteRT 1.4 only XNNPACK is wrong.
    _row(
        _DENSE,
        "float32/int4",
        _blockwise,
        {"tflite-2.16": WRONG, "litert-1.0": REFUSES, "litert-2.0": WRONG},
    ),
    _row("CONV_2D TRANSPOSE_CONV", "int16", _narrow_bias, {"tflite-2.8": REFUSES}),
    _row(
        "CONV_2D TRANSPOSE_CONV",
        "int16",
        _undeclared_bias,
        {"tflite-2.14": RUNS, "litert-2.3": WRONG},
    ),
    _row("SUM", "int8 uint8", _shifted, {"tflite-2.13": WRONG}),
    _row("SCATTER_ND", "int8 uint8", _shifted, {"litert-2.3": WRONG}),
)


def effect(fact: Fact, release: Release) -> str:
    place = PLACES[release.name]
    return next((effect for last, effect in fact.fails.items() if place <= PLACES[last]), RUNS)
