"""The types that LiteRT's kernels take, in the newest release. `older` has what others lacked."""

from collections.abc import Callable, Iterator

from qlint.ir.dtypes import FLOATS
from qlint.ir.graph import Graph, Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import LSTM_BIASES, LSTM_WEIGHTS, SEQUENCE_LSTM, SVDF_BIAS
from qlint.kernels.fact import (
    COMPARISONS,
    FAILS,
    LAYERS,
    LITERT,
    LSTMS,
    RECURRENT,
    REFUSES,
    TFLM,
    WRONG,
    Breach,
    Fact,
    subject,
)
from qlint.kernels.reach import left_by_xnnpack
from qlint.kernels.retyping import as_run, mislabelled
from qlint.kernels.types import Tensors, at, takes
from qlint.support import wording

# The types that the tests try on every kernel. Nothing is said of an input of another type.
JUDGED = ("float32", "int8", "uint8", "int16", "int32", "int64", "bool")

INPUT_TYPES = {
    "float32": """ATAN2 CEIL CONV_3D CONV_3D_TRANSPOSE COS FLOOR L2_POOL_2D
        LOCAL_RESPONSE_NORMALIZATION ROUND SIN SQUARE""",
    "float32 int32": """ADD_N POW SEGMENT_SUM SIGN UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN
        UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM""",
    "float32 int32 int64": "CUMSUM ZEROS_LIKE",
    "float32 int8": "ELU",
    "float32 int8 int32": "SQUARED_DIFFERENCE",
    "float32 int8 int16": "BATCH_MATMUL EXP LOG RSQRT SQRT",
    "float32 int8 int16 int32": "ABS FLOOR_DIV",
    "float32 int8 int16 int32 int64": "FLOOR_MOD NEG REDUCE_PROD",
    "float32 int8 uint8": "HARD_SWISH L2_NORMALIZATION LOG_SOFTMAX RELU_0_TO_1 RELU_N1_TO_1",
    "float32 int8 uint8 int32 bool": "ARG_MAX ARG_MIN",
    "float32 int8 uint8 int32 int64": "DEPTH_TO_SPACE SPACE_TO_DEPTH SPARSE_TO_DENSE",
    "float32 int8 uint8 int32 int64 bool": "ONE_HOT SCATTER_ND",
    "float32 int8 uint8 int16": """AVERAGE_POOL_2D GELU LEAKY_RELU LOGISTIC MAX_POOL_2D PRELU RELU
        RELU6 RESIZE_BILINEAR SOFTMAX TANH""",
    "float32 int8 uint8 int16 int32": "DIV",
    "float32 int8 uint8 int16 int32 bool": "RESIZE_NEAREST_NEIGHBOR UNPACK",
    "float32 int8 uint8 int16 int32 int64": """ADD GREATER GREATER_EQUAL LESS LESS_EQUAL MAXIMUM
        MEAN MINIMUM MUL PACK REDUCE_MAX REDUCE_MIN SPLIT SPLIT_V SUB SUM TOPK_V2""",
    "float32 uint8 int16 int32 int64": "REVERSE_SEQUENCE",
    "int32 int64": "BROADCAST_ARGS",
    "bool": "LOGICAL_AND LOGICAL_NOT LOGICAL_OR REDUCE_ALL",
}
_ANY_TYPE = """BATCH_TO_SPACE_ND BROADCAST_TO CONCATENATION DILATE DYNAMIC_UPDATE_SLICE EXPAND_DIMS
    FILL GATHER GATHER_ND MATRIX_DIAG MATRIX_SET_DIAG MIRROR_PAD PAD PADV2 RESHAPE REVERSE_V2 SELECT
    SELECT_V2 SLICE SPACE_TO_BATCH_ND SQUEEZE STRIDED_SLICE TILE TRANSPOSE"""


def _mended(node: Node, graph: Graph) -> bool:
    """Whether the fault is only a float32 label that LiteRT overwrites, to no reader's harm."""
    tensors = mislabelled(node, graph)
    readers = (n for t in tensors if t in node.op.outputs for n in graph.consumers.get(t, ()))
    return bool(tensors) and all(_fits(as_run(n, graph)) for n in (node, *readers))


def _fits(node: Node | None) -> bool:
    return node is not None and not any(
        node.opcode in fact.opcodes.split() and fact.is_broken_by(node)
        for fact in (*KERNELS, *CONVERSIONS, *MIXTURES, *BIASES)
    )


def _rows(*facts: Fact) -> tuple[Fact, ...]:
    """No row of types holds where LiteRT mends the type."""

    def or_mended(spared: Callable[[Node, Graph], bool] | None) -> Callable[[Node, Graph], bool]:
        return lambda node, graph: bool(spared and spared(node, graph)) or _mended(node, graph)

    return tuple(fact._replace(spared=or_mended(fact.spared)) for fact in facts)


_LACKS = {LITERT: REFUSES}
KERNELS = _rows(
    *(takes(names, "input", types, _LACKS, judged=JUDGED) for types, names in INPUT_TYPES.items()),
    takes("RNN UNIDIRECTIONAL_SEQUENCE_RNN", "input", "float32", _LACKS, "int8 uint8 int16"),
    takes("SVDF " + LSTMS, "input", "float32 int8", _LACKS, "int16"),
    takes("QUANTIZE", "output", "int8 uint8 int16", _LACKS, "int8"),
)


_NEVER_DEQUANTIZED = ("float32", "float64", "bool", "string")


def _impossible(node: Node) -> Iterator[Breach]:
    """Conversions that no runtime makes."""
    found = f"{node.input.dtype} to {node.output.dtype}"
    if node.opcode == "QUANTIZE" and node.output.dtype in FLOATS:
        yield Breach(node.output, found, "an integer output")
    elif node.opcode == "DEQUANTIZE" and node.input.dtype in _NEVER_DEQUANTIZED:
        yield Breach(node.input, found, "a quantized input of up to 16 bits, or float16")


_NEITHER = {LITERT: REFUSES, TFLM: REFUSES}
CONVERTS = Fact(
    "conversion-types",
    "QUANTIZE DEQUANTIZE",
    "",
    "the output of QUANTIZE must be an integer type, and the input of DEQUANTIZE an integer type "
    "or float16",
    _impossible,
    _NEITHER,
    only_types=True,
)
CONVERSIONS = _rows(
    CONVERTS,
    takes("DEQUANTIZE", "input", "int8 uint8 int16 int4 uint4 int2 float16", _NEITHER),
    takes("QUANTIZE", "input", "float32 float16 int8 uint8 int16 int32", _NEITHER),
    takes("QUANTIZE", "output", "int8 uint8 int16 int4 uint4 int2", _NEITHER, "float32"),
    takes("QUANTIZE", "output", "int8 uint8 int16 int32", _NEITHER, "int8"),
    takes("QUANTIZE", "output", "int8 uint8 int16", _NEITHER, "uint8"),
    takes("QUANTIZE", "output", "int8 int16 int32", _NEITHER, "int16"),
    takes("QUANTIZE", "output", "int8 int16", _NEITHER, "int32"),
)

# Types that do not go together. Old converters stored a float layer's int8 weights as uint8.
_MIXES = {LITERT: FAILS, TFLM: FAILS}
_QUANTIZED = ("int8", "uint8", "int16")
_OTHER_OUTPUTS = {
    "BATCH_MATMUL int8": "float32 int32",
    "FULLY_CONNECTED uint8": "int16",
    "GATHER int4": "int8",
    "MUL int16": "int8 uint8",
    "SOFTMAX int8": "int16",
    "SOFTMAX uint8": "int16",
}


def _weights(opcodes: str, activations: str, allowed: str) -> Fact:
    return takes(opcodes, "weights", allowed, _MIXES, activations)


def _reads_alike(node: Node, _: Graph) -> bool:
    """From 0 to 127, an int8 and a uint8 are the same byte."""
    eight_bit = node.weights.dtype in ("int8", "uint8")
    values = node.weights.values() if eight_bit and node.weights.elements else None
    return values is not None and values.min() >= 0 and values.max() <= 127


def _halves_on_xnnpack(node: Node, graph: Graph) -> bool:
    """It takes a float16 bias beside float16 weights, which for most layers a DEQUANTIZE reads."""
    weights = node.weights if node.opcode == "TRANSPOSE_CONV" else _unpacked(node.weights, graph)
    halves = weights.constant and weights.dtype == "float16"
    return (
        halves and node.bias.dtype in ("absent", "float32", "float16") and not left_by_xnnpack(node)
    )


def _unpacked(tensor: Tensor, graph: Graph) -> Tensor:
    return ABSENT if tensor.constant else graph.stored(tensor)


def _alike(opcodes: str, what: str, tensors: Tensors) -> Fact:
    """Kernels put up with some mixtures of plain types, so only quantized ones are judged."""

    def check(node: Node) -> Iterator[Breach]:
        first, *others = [tensor for tensor in tensors(node) if tensor is not ABSENT] or [ABSENT]
        outputs = _OTHER_OUTPUTS.get(f"{node.opcode} {first.dtype}", "").split()
        for other in others:
            quantized = first.dtype in _QUANTIZED or other.dtype in _QUANTIZED
            excepted = other is node.output and other.dtype in outputs
            if other.dtype != first.dtype and quantized and not excepted:
                like = "the other weights" if what == "weights" else "the first input"
                yield Breach(other, other.dtype, f"{first.dtype}, like {like}")
                return

    requirement = f"the {what} must have one type"
    return Fact("mixed-types", opcodes, "", requirement, check, _MIXES, only_types=True)


def _diagonal(node: Node, _: Graph) -> bool:
    """Diagonal recurrent weights stay float in a dynamic-range LSTM."""
    direct, recurrent = (
        {(t.dtype, len(t.shape)) for t in map(node.operand, positions) if t is not ABSENT}
        for positions in (LSTM_WEIGHTS[:4], LSTM_WEIGHTS[4:])
    )
    takes_them = node.opcode == SEQUENCE_LSTM and node.input.dtype == "float32"
    return takes_them and len(direct) == 1 and recurrent == {("float32", 1)}


def _integer_diagonal(node: Node) -> Iterator[Breach]:
    for weights in map(node.operand, LSTM_WEIGHTS[4:]):
        if len(weights.shape) == 1 and weights.dtype != "float32":
            yield Breach(weights, f"{weights.dtype} diagonal weights", "float32")


_CHANGE_TYPE = f"{COMPARISONS} ARG_MAX ARG_MIN".split()
_KEEP_TYPE = " ".join(
    opcode
    for opcode in " ".join((*INPUT_TYPES.values(), _ANY_TYPE, LAYERS, RECURRENT)).split()
    if opcode not in _CHANGE_TYPE
)
MIXTURES = _rows(
    _weights("CONV_2D", "float32", "float32 int8 uint8 int4"),
    _weights("FULLY_CONNECTED EMBEDDING_LOOKUP", "float32", "float32 int8 uint8 int4 int2"),
    _weights("DEPTHWISE_CONV_2D BATCH_MATMUL", "float32", "float32 int8"),
    _weights("TRANSPOSE_CONV", "float32", "float32 int8")._replace(spared=_halves_on_xnnpack),
    _weights("CONV_3D CONV_3D_TRANSPOSE PRELU", "float32", "float32"),
    _weights(RECURRENT, "float32", "float32 int8 uint8"),
    _weights("CONV_2D DEPTHWISE_CONV_2D", "int8", "int8 int4"),
    _weights("FULLY_CONNECTED", "int8", "int8 int4 int2"),
    _weights("TRANSPOSE_CONV BATCH_MATMUL EMBEDDING_LOOKUP", "int8", "int8"),
    _weights(f"{LAYERS} EMBEDDING_LOOKUP", "uint8", "uint8"),
    _weights("CONV_2D", "int16", "int8 int4"),
    _weights("FULLY_CONNECTED", "int16", "int8 int16 int4 int2"),
    _weights("DEPTHWISE_CONV_2D TRANSPOSE_CONV", "int16", "int8"),
    _weights("PRELU", "int8 int16", "int8")._replace(spared=_reads_alike),
    _weights("PRELU", "uint8", "uint8")._replace(spared=_reads_alike),
    _weights("BATCH_MATMUL", "int16", "int8 int16"),
    _weights("EMBEDDING_LOOKUP", "int16", "int16"),
    _alike(_KEEP_TYPE, "inputs and output", lambda node: (subject(node), *node.data, node.output)),
    _alike(COMPARISONS, "inputs", lambda node: node.data),
    # The basic LSTM kernel, the only one for uint8, has other operands in these places.
    _alike(LSTMS, "weights", at(*LSTM_WEIGHTS))._replace(types="float32 int8", spared=_diagonal),
    Fact(
        "diagonal-weights",
        SEQUENCE_LSTM,
        "float32",
        "diagonal recurrent weights must be float32",
        _integer_diagonal,
        {LITERT: WRONG},
    ),
)


def _declared_bias(node: Node) -> Iterator[Breach]:
    declared = node.op.option("quantized_bias_type", "float32")  # the default, which means unset
    if node.bias is not ABSENT and declared not in ("float32", node.bias.dtype):
        yield Breach(node.bias, f"quantized_bias_type {declared}", node.bias.dtype)


_MISREAD = {LITERT: FAILS, TFLM: WRONG}
BIASES = _rows(
    takes(LAYERS, "bias", "float32", _MISREAD, "float32")._replace(spared=_halves_on_xnnpack),
    takes(LAYERS, "bias", "float32 float16 bfloat16 float64", _MISREAD, "float16"),
    takes(LAYERS, "bias", "int32", _MISREAD, "int8 uint8"),
    takes("CONV_2D TRANSPOSE_CONV FULLY_CONNECTED", "bias", "int64 int32", _MISREAD, "int16"),
    takes("DEPTHWISE_CONV_2D", "bias", "int64", _MISREAD, "int16"),
    takes(
        "RNN UNIDIRECTIONAL_SEQUENCE_RNN SVDF",
        "bias",
        "float32",
        _MISREAD,
        "float32",
        at(SVDF_BIAS),
    ),
    *(takes(LSTMS, "bias", "float32", _MISREAD, "float32", at(gate)) for gate in LSTM_BIASES),
    takes("TRANSPOSE_CONV", "bias", "int64 int16", {TFLM: WRONG}, "int16")._replace(
        code="transpose-conv-bias"
    ),
    Fact(
        "declared-bias-type",
        "CONV_2D TRANSPOSE_CONV FULLY_CONNECTED",
        "int16",
        "the option quantized_bias_type must be unset, or name the type of the bias",
        _declared_bias,
        {LITERT: FAILS},
    ),
)


def _no_bias(node: Node) -> Iterator[Breach]:
    # The int16 depthwise kernel does without one, unless the file marks its place as empty.
    int16_depthwise = node.opcode == "DEPTHWISE_CONV_2D" and node.input.dtype == "int16"
    copes = int16_depthwise and len(node.op.inputs) == 2
    if node.bias is ABSENT and not copes:
        channels = node.weights.shape[node.row.axis : node.row.axis + 1]
        yield Breach(ABSENT, "no bias", wording.count(channels[0], "value") if channels else "")


NEEDS_BIAS = Fact(
    "missing-bias",
    "CONV_2D DEPTHWISE_CONV_2D",
    "",
    "a convolution must have a bias",
    _no_bias,
    _LACKS,
    suspect=lambda node: node.bias is ABSENT,
)
