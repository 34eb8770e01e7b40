"""The operator table: each operator's operand roles and traits, for every rule and target.

Operands are listed in order. `?` marks one that may be left out, `*` one that repeats.

    data     an activation, or a constant that is used like one
    weights  weights that `--granularity` applies to, with channels along the row's axis
    bias     their bias
    kernel   weights that runtimes take with any granularity, or only with one scale
    index    an index, a shape, an axis or a condition
    handle   the variable that is read or written
    other    anything else, which no rule about values looks at
"""

from enum import Enum, auto
from typing import NamedTuple


class Trait(Enum):
    LAYER = auto()  # a convolution or dense layer: data x weights + bias
    RESCALES = auto()  # the integer kernel computes with its operands' scales
    SAME_SCALE = auto()  # copies stored values, so data and outputs need equal parameters
    MOVES = auto()  # only rearranges values
    COMPARES = auto()
    CONVERTS = auto()  # between float and integer, or one integer type and another
    UNPACKS = auto()  # turns stored weights into the ones that a layer reads
    RECURRENT = auto()
    CALLS = auto()  # runs other subgraphs


READS_SCALES = frozenset({Trait.RESCALES, Trait.CONVERTS, Trait.COMPARES, Trait.RECURRENT})


class Row(NamedTuple):
    roles: tuple[str, ...]
    required: tuple[int, ...]  # positions that cannot be left out
    variadic: bool  # the last role repeats
    outputs: int | None  # None: any number
    traits: frozenset[Trait]
    axis: int  # of the weights' channels; negative counts from the end


ROWS: dict[str, Row] = {}


def _add(names: str, operands: str, *traits: Trait, outputs: int | None = 1, axis: int = 0) -> None:
    words = operands.split()
    roles = tuple(word.rstrip("?*") for word in words)
    required = tuple(place for place, word in enumerate(words) if "?" not in word)
    row = Row(roles, required, "*" in operands, outputs, frozenset(traits), axis)
    ROWS.update(dict.fromkeys(names.split(), row))


_RESCALES, _SAME = Trait.RESCALES, Trait.SAME_SCALE
_LAYER, _MOVES = (Trait.LAYER, _RESCALES), (Trait.MOVES, _SAME)

# Operators with weights
_add("CONV_2D FULLY_CONNECTED", "data weights bias?", *_LAYER)
_add("DEPTHWISE_CONV_2D", "data weights bias?", *_LAYER, axis=3)
_add("TRANSPOSE_CONV", "index weights data bias?", *_LAYER)
_add("PRELU", "data weights", _RESCALES, axis=-1)
_add("INSTANCE_NORM", "data weights weights", _RESCALES, axis=-1)
_add("RMS_NORM", "data kernel kernel?", _RESCALES)
_add("BATCH_MATMUL", "data kernel", _RESCALES)
_add("CONV_3D", "data kernel other?")
_add("CONV_3D_TRANSPOSE", "index kernel data other?")
_add("EMBEDDING_LOOKUP", "index kernel")

# Recurrent layers. LSTM: input, 8 matrices, 3 peepholes, 4 biases, projection, state, norms.
_LSTM = "data" + " kernel?" * 11 + " other?" * 4 + " kernel?" + " other?" * 7
_add("LSTM", _LSTM, Trait.RECURRENT, outputs=None)
_add("UNIDIRECTIONAL_SEQUENCE_LSTM", _LSTM, Trait.RECURRENT)
_add("SVDF", "data kernel kernel other? other", Trait.RECURRENT)
_add("RNN UNIDIRECTIONAL_SEQUENCE_RNN", "data kernel kernel other other", Trait.RECURRENT)
_add("BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN GRU", "data kernel?*", outputs=None)

# Arithmetic
_add("ADD SUB MUL DIV SQUARED_DIFFERENCE", "data data", _RESCALES)
_add("POW FLOOR_DIV FLOOR_MOD ATAN2", "data data")
_add("ADD_N", "data*", _RESCALES)
_add("RELU RELU6 LEAKY_RELU ABS EXP LOG RSQRT", "data", _RESCALES)
_add("RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH ELU GELU SQRT", "data", _RESCALES)
_add("NEG SIGN SQUARE SIN COS FLOOR CEIL ROUND", "data")
_add("LOCAL_RESPONSE_NORMALIZATION L2_POOL_2D", "data")
_add("SOFTMAX LOGISTIC TANH LOG_SOFTMAX L2_NORMALIZATION", "data", _RESCALES)
_add("MEAN SUM REDUCE_PROD", "data index", _RESCALES)
_add("CUMSUM ARG_MAX ARG_MIN SEGMENT_SUM", "data index")
_add("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", "data data", Trait.COMPARES)
_add("ROPE", "data data data")

# Operators that pick or blend stored values without rescaling them
_add("AVERAGE_POOL_2D MAX_POOL_2D", "data", _SAME)
_add("MAXIMUM MINIMUM", "data data", _SAME)
_add("REDUCE_MAX REDUCE_MIN RESIZE_BILINEAR", "data index", _SAME)
_add("SELECT SELECT_V2", "index data data", _SAME)
_add("TOPK_V2", "data index", _SAME, outputs=2)

# Operators that move values
_add("CONCATENATION PACK", "data*", *_MOVES)
_add("RESHAPE", "data index?", *_MOVES)
_add("SQUEEZE SPACE_TO_DEPTH DEPTH_TO_SPACE", "data", *_MOVES)
_add("EXPAND_DIMS MIRROR_PAD TRANSPOSE", "data index", *_MOVES)
_add("TILE BROADCAST_TO REVERSE_V2 REVERSE_SEQUENCE", "data index", *_MOVES)
_add("GATHER GATHER_ND RESIZE_NEAREST_NEIGHBOR", "data index", *_MOVES)
_add("PAD PADV2", "data index data?", *_MOVES)
_add("SLICE SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", "data index index", *_MOVES)
_add("STRIDED_SLICE", "data index index index", *_MOVES)
_add("UNPACK", "data", *_MOVES, outputs=None)
_add("SPLIT", "index data", *_MOVES, outputs=None)
_add("SPLIT_V", "data index index", *_MOVES, outputs=None)
_add("FILL", "index data", *_MOVES)
_add("DYNAMIC_UPDATE_SLICE", "data data index", *_MOVES)
_add("SCATTER_ND", "index data index")
_add("ONE_HOT", "index index data data")
_add("SPARSE_TO_DENSE", "index index data data")
_add("MATRIX_DIAG ZEROS_LIKE", "data")
_add("MATRIX_SET_DIAG", "data data")
_add("DILATE", "data index data")
_add("UNIQUE", "data", outputs=2)

# Conversions
_add("QUANTIZE", "data", Trait.CONVERTS)
_add("DEQUANTIZE", "data", Trait.CONVERTS, Trait.UNPACKS)
_add("DENSIFY", "kernel", Trait.UNPACKS)
_add("CAST BITCAST FAKE_QUANT", "data")

# Variables and control flow
_add("VAR_HANDLE HASHTABLE", "")
_add("READ_VARIABLE", "handle")
_add("ASSIGN_VARIABLE", "handle data", outputs=0)
_add("IF", "index other?*", Trait.CALLS, outputs=None)
_add("WHILE STABLEHLO_COMPOSITE", "other?*", Trait.CALLS, outputs=None)
_add("CALL_ONCE", "", Trait.CALLS, outputs=0)

# Operators that carry no quantized data
_add("SHAPE RANK WHERE LOGICAL_NOT REAL IMAG COMPLEX_ABS BUCKETIZE HASHTABLE_SIZE", "other")
_add("RANDOM_UNIFORM RANDOM_STANDARD_NORMAL SKIP_GRAM", "other")
_add("LOGICAL_AND LOGICAL_OR REDUCE_ANY REDUCE_ALL BITWISE_XOR RIGHT_SHIFT", "other other")
_add("BROADCAST_ARGS RFFT2D MULTINOMIAL", "other other")
_add("RANGE HASHTABLE_FIND", "other other other")
_add("UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD", "other index index")
_add("UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN", "other index index")
_add("HASHTABLE_IMPORT HASHTABLE_LOOKUP EMBEDDING_LOOKUP_SPARSE", "other*", outputs=None)
_add("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 LSH_PROJECTION", "other*", outputs=None)


def _having(trait: Trait) -> tuple[str, ...]:
    return tuple(opcode for opcode, row in ROWS.items() if trait in row.traits)


LAYERS, COMPARISONS = _having(Trait.LAYER), _having(Trait.COMPARES)
CONVOLUTIONS = tuple(opcode for opcode in LAYERS if opcode != "FULLY_CONNECTED")

# The positions of the recurrent layers' operands, which their roles do not tell apart
SEQUENCE_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
LSTM_WEIGHTS, LSTM_BIASES = range(1, 9), range(12, 16)
LSTM_OUTPUT_STATE, LSTM_CELL_STATE = 18, 19
LSTM_EXTRAS = {
    "peepholes": range(9, 12),
    "a projection": range(16, 18),
    "layer normalization": range(20, 24),
}
SVDF_TIME_WEIGHTS, SVDF_BIAS, SVDF_STATE = 2, 3, 4

# The options that name the subgraphs which an operator runs
CALLEES = {
    "IF": ("then_subgraph_index", "else_subgraph_index"),
    "WHILE": ("cond_subgraph_index", "body_subgraph_index"),
    "CALL_ONCE": ("init_subgraph_index",),
    "STABLEHLO_COMPOSITE": ("decomposition_subgraph_index",),
}

# What an operator without a row is bound to. It is reported as not checked.
NO_ROW = Row(("other",), (), True, None, frozenset(), 0)

# (operator, output type) -> the scale and zero point that its kernel writes
FIXED_OUTPUTS = {
    ("SOFTMAX", "int8"): (1 / 256, -128),
    ("SOFTMAX", "uint8"): (1 / 256, 0),
    ("SOFTMAX", "int16"): (1 / 32768, 0),
    ("LOGISTIC", "int8"): (1 / 256, -128),
    ("LOGISTIC", "uint8"): (1 / 256, 0),
    ("LOGISTIC", "int16"): (1 / 32768, 0),
    ("TANH", "int8"): (1 / 128, 0),
    ("TANH", "uint8"): (1 / 128, 128),
    ("TANH", "int16"): (1 / 32768, 0),
    ("L2_NORMALIZATION", "int8"): (1 / 128, 0),
    ("L2_NORMALIZATION", "uint8"): (1 / 128, 128),
    ("LOG_SOFTMAX", "int8"): (1 / 16, 127),
    ("LOG_SOFTMAX", "uint8"): (1 / 16, 255),
}

# The custom operator that TFLite Micro's `compress()` puts before each use of a constant
TFLM_DECODE = "TFLM_DECODE"

# Custom operators that hold a compiled program, and what compiled it
COMPILED = {
    "ethos-u": "Vela",
    "edgetpu-custom-op": "the Edge TPU compiler",
    "DISPATCH_OP": "a LiteRT NPU compiler",
    "NeutronGraph": "NXP's Neutron converter",
    "vsi-npu": "VeriSilicon's compiler",
}
