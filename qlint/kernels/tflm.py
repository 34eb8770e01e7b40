"""The kernels that TFLite Micro has, and the types that each one takes."""

from collections.abc import Iterator

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import (
    LSTM_BIASES,
    LSTM_CELL_STATE,
    LSTM_OUTPUT_STATE,
    LSTM_WEIGHTS,
    SEQUENCE_LSTM,
)
from qlint.kernels.fact import COMPARISONS, REFUSES, TFLM, WRONG, Breach, Fact
from qlint.kernels.types import Tensors, at, input_and_output, takes
from qlint.support import wording


def _takes(what: str, combinations: str, types: str = "", tensors: Tensors | None = None) -> Fact:
    """`KERNELS` fills in the operators."""
    return takes("", what, combinations, {TFLM: REFUSES}, types, tensors)


def _input(dtypes: str) -> Fact:
    return _takes("input", dtypes)


def _output(dtypes: str) -> Fact:
    return _takes("output", dtypes)


def _converts(pairs: str) -> Fact:
    return _takes("input/output", pairs)


def _layer(pairs: str) -> Fact:
    return _takes("input/weights", pairs)


def _index(what: str, position: int, dtypes: str = "int32") -> Fact:
    return _takes(what, dtypes, tensors=at(position))


def _one_type(code: str, requirement: str, tensors: Tensors, effect: str) -> Fact:
    def check(node: Node) -> Iterator[Breach]:
        dtypes = dict.fromkeys(tensor.dtype for tensor in tensors(node) if tensor is not ABSENT)
        if len(dtypes) > 1:
            yield Breach(ABSENT, wording.listing(dtypes))

    return Fact(code, "", "", requirement, check, {TFLM: effect}, only_types=True)


def _alike(what: str, tensors: Tensors) -> Fact:
    code = f"mixed-types-of-{what.replace(' ', '-')}"
    return _one_type(code, f"the {what} must have one type", tensors, REFUSES)


def _unnoticed(tensors: Tensors) -> Fact:
    requirement = (
        "the inputs and output must have one type, since the kernel reads them all as that type"
    )
    return _one_type("misread-type", requirement, tensors, WRONG)


def _values(node: Node) -> tuple[Tensor, ...]:
    return *node.operands("data", "other"), *node.op.outputs


_ONE_TYPE = _alike("inputs and output", _values)
_ENDS_ALIKE = _alike("input and output", input_and_output)
_INPUTS_ALIKE = _alike("inputs", lambda node: node.data)
_MISREADS = _unnoticed(_values)
_MISREADS_OUTPUT = _unnoticed(input_and_output)

_F8 = "float32 int8"
_F8_16 = "float32 int8 int16"
_F8_16_32 = "float32 int8 int16 int32"
_LAYER_TYPES = "float32/float32 int8/int8 int16/int8"
_ORDERED = "float32 int8 int32 int64"
_SIZES = "int32 int64"
_CASTABLE = f"{_F8_16_32} uint32 bool"

_SVDF_OPERANDS = _takes(
    "input/feature weights/time weights/bias/state",
    "float32/float32/float32/float32/float32 int8/int8/int8/int32/int8 int8/int8/int8/int32/int16 "
    "int8/int8/int16/int32/int8 int8/int8/int16/int32/int16",
    tensors=at(*range(5)),
)
_LSTM_TYPES = (
    _input(_F8_16),
    _takes("weights", "int8", "int8 int16"),
    _index("cell state", LSTM_CELL_STATE, "float32 int16"),
    _alike("input and state", at(0, LSTM_OUTPUT_STATE)),
    _alike("weights", at(*LSTM_WEIGHTS)),
    _alike("biases", at(*LSTM_BIASES)),
)

_TABLE: tuple[tuple[str, *tuple[Fact, ...]], ...] = (
    # Layers
    ("CONV_2D FULLY_CONNECTED", _layer(f"{_LAYER_TYPES} int8/int4"), _ENDS_ALIKE),
    ("CONV_2D", _takes("bias", _SIZES, "int16")),
    ("DEPTHWISE_CONV_2D", _layer(f"{_LAYER_TYPES} int8/int4"), _MISREADS_OUTPUT),
    ("DEPTHWISE_CONV_2D", _takes("output", "int8 uint8 int16", "int8 int16")),
    ("TRANSPOSE_CONV", _layer(_LAYER_TYPES), _ENDS_ALIKE),
    ("BATCH_MATMUL", _layer("float32/float32 int8/int8 int16/int16"), _ENDS_ALIKE),
    ("SVDF", _SVDF_OPERANDS, _ENDS_ALIKE),
    (SEQUENCE_LSTM, *_LSTM_TYPES, _ENDS_ALIKE),
    ("PRELU", _input(_F8_16), _takes("alpha", "int8", "int16", at(1)), _MISREADS_OUTPUT),
    (
        "EMBEDDING_LOOKUP",
        _index("indices", 0),
        _takes("table/output", "float32/float32 int8/int8 int8/float32"),
    ),
    # Arithmetic
    ("ADD SUB", _output(_F8_16_32), _MISREADS),
    ("MUL", _input(_F8_16_32), _INPUTS_ALIKE, _MISREADS_OUTPUT),
    ("SQUARED_DIFFERENCE", _output(_F8_16_32), _INPUTS_ALIKE, _MISREADS_OUTPUT),
    ("DIV", _input("float32 int8 int32"), _ONE_TYPE),
    ("MAXIMUM MINIMUM", _output(f"{_F8_16_32} int64"), _MISREADS),
    ("FLOOR_DIV FLOOR_MOD CEIL ROUND EXP LOG SIN COS SQRT SQUARE", _input("float32"), _ONE_TYPE),
    ("FLOOR NEG", _input("float32"), _MISREADS),
    ("ABS RSQRT LEAKY_RELU LOGISTIC TANH", _input(_F8_16), _ONE_TYPE),
    ("RELU RELU6", _input(_F8_16), _MISREADS),
    ("ADD_N CUMSUM ELU L2_NORMALIZATION LOG_SOFTMAX", _input(_F8), _ONE_TYPE),
    ("HARD_SWISH", _input(_F8), _MISREADS),
    ("SOFTMAX", _converts("float32/float32 int8/int8 int8/int16 int16/int16")),
    # Pools and reductions
    ("AVERAGE_POOL_2D MAX_POOL_2D MEAN", _input(_F8_16), _MISREADS),
    ("L2_POOL_2D", _input("float32"), _ONE_TYPE),
    ("SUM", _input(_F8_16), _ONE_TYPE),
    ("REDUCE_MAX REDUCE_MIN", _input(_F8), _ONE_TYPE),
    ("REDUCE_ALL", _input("bool"), _output("bool")),
    ("ARG_MAX ARG_MIN", _input(_F8), _output("int32")),
    ("MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_ALL ARG_MAX ARG_MIN", _index("axis", 1)),
    ("CUMSUM EXPAND_DIMS REVERSE_V2", _index("axis", 1)),
    # Comparisons and logic
    ("EQUAL NOT_EQUAL", _input(f"{_ORDERED} bool")),
    ("GREATER", _input(f"{_ORDERED} int16")),
    ("GREATER_EQUAL LESS LESS_EQUAL", _input(_ORDERED)),
    (COMPARISONS, _unnoticed(lambda node: node.data)),
    ("LOGICAL_NOT", _input("bool"), _ONE_TYPE),
    ("LOGICAL_AND LOGICAL_OR", _MISREADS),
    ("SELECT_V2", _input(_F8_16), _index("condition", 0, "bool"), _INPUTS_ALIKE, _MISREADS_OUTPUT),
    # Operators that move values
    ("RESHAPE BROADCAST_TO", _ONE_TYPE),
    ("BROADCAST_TO", _index("shape", 1, _SIZES)),
    ("SQUEEZE", _MISREADS),
    ("CONCATENATION", _input(f"{_F8_16_32} int64 bool"), _ONE_TYPE),
    ("REVERSE_V2", _input(f"{_F8_16_32} int64 uint8 bool"), _ONE_TYPE),
    ("PACK", _output(f"{_F8_16_32} int64"), _MISREADS),
    ("UNPACK SPLIT SPLIT_V", _input(_F8_16_32), _MISREADS),
    ("PAD PADV2", _input(_F8_16_32), _index("paddings", 1, _SIZES), _ONE_TYPE),
    ("MIRROR_PAD", _output(_F8), _MISREADS),
    ("SLICE", _input(f"{_F8_16_32} bool"), _index("begin", 1, _SIZES), _MISREADS),
    ("SLICE", _index("size", 2, _SIZES)),
    ("STRIDED_SLICE", _output(f"{_F8_16_32} bool"), _index("strides", 3, _SIZES), _MISREADS),
    ("STRIDED_SLICE", _index("begin", 1, _SIZES), _index("end", 2, _SIZES)),
    ("DYNAMIC_UPDATE_SLICE", _input(_F8_16_32), _index("start", 2, _SIZES), _INPUTS_ALIKE),
    ("TRANSPOSE", _input(_F8_16), _index("permutation", 1, _SIZES), _ONE_TYPE),
    ("EXPAND_DIMS", _input(_F8_16), _MISREADS),
    ("GATHER GATHER_ND", _input(_F8), _index("indices", 1), _MISREADS),
    ("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND DEPTH_TO_SPACE SPACE_TO_DEPTH", _input(_F8), _ONE_TYPE),
    ("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", _index("block shape", 1)),
    ("RESIZE_BILINEAR", _output(_F8), _index("size", 1), _MISREADS),
    ("RESIZE_NEAREST_NEIGHBOR", _output(_F8_16), _index("size", 1), _MISREADS),
    # Shapes, constants and conversions
    ("SHAPE", _output("int32")),
    ("BROADCAST_ARGS", _input(_SIZES), _ONE_TYPE),
    ("FILL", _input("float32 int8 int32"), _index("shape", 0, f"int8 int16 {_SIZES}"), _ONE_TYPE),
    ("ZEROS_LIKE", _input(_ORDERED), _MISREADS),
    ("CAST", _input(_CASTABLE), _output(_CASTABLE)),
    ("DEQUANTIZE", _converts("int8/float32 uint8/float32 int16/float32")),
    (
        "QUANTIZE",
        _converts(
            "float32/int8 float32/int16 uint8/int8 int8/uint8 int8/int8 int8/int16 int8/int32 "
            "int16/int8 int16/int16 int16/int32 int32/int8 int32/int16"
        ),
    ),
    # Variables and control flow
    ("VAR_HANDLE READ_VARIABLE WHILE CALL_ONCE",),
    ("ASSIGN_VARIABLE", _index("handle", 0, "resource int32")),
    ("IF", _index("condition", 0, "bool")),
)

OPERATORS = " ".join(opcodes for opcodes, *_ in _TABLE)
KERNELS = tuple(fact._replace(opcodes=opcodes) for opcodes, *facts in _TABLE for fact in facts)
