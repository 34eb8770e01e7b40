"""The releases of TensorFlow Lite and LiteRT that were probed, and the operators that each has."""

from functools import cache
from typing import NamedTuple


class Release(NamedTuple):
    name: str  # as a target
    wheel: str
    added: str  # its new operators and versions: OPCODE, or OPCODE:NEWEST if that is above 1

    @property
    def title(self) -> str:
        return self.name.replace("tflite-", "TFLite ").replace("litert-", "LiteRT ")


RELEASES = (
    Release(
        "tflite-2.4",
        "tensorflow-cpu==2.4.4",
        """ABS:2 ADD:4 ADD_N ARG_MAX:2 ARG_MIN:2 AVERAGE_POOL_2D:3 BATCH_MATMUL:3
        BATCH_TO_SPACE_ND:3 BIDIRECTIONAL_SEQUENCE_LSTM:3 BIDIRECTIONAL_SEQUENCE_RNN:3 CAST
        CEIL CONCATENATION:3 CONV_2D:5 COS CUMSUM DENSIFY DEPTHWISE_CONV_2D:6 DEPTH_TO_SPACE
        DEQUANTIZE:4 DIV:2 ELU EMBEDDING_LOOKUP:3 EMBEDDING_LOOKUP_SPARSE EQUAL:3 EXP
        EXPAND_DIMS FAKE_QUANT:2 FILL:2 FLOOR FLOOR_DIV:2 FLOOR_MOD FULLY_CONNECTED:9 GATHER:4
        GATHER_ND:2 GREATER:2 GREATER_EQUAL:2 HARD_SWISH HASHTABLE_LOOKUP IF
        L2_NORMALIZATION:2 L2_POOL_2D LEAKY_RELU:2 LESS:2 LESS_EQUAL:2
        LOCAL_RESPONSE_NORMALIZATION LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC:3
        LOG_SOFTMAX:2 LSH_PROJECTION LSTM:4 MATRIX_DIAG MATRIX_SET_DIAG MAXIMUM:4
        MAX_POOL_2D:3 MEAN:3 MINIMUM:4 MIRROR_PAD:2 MUL:4 NEG NON_MAX_SUPPRESSION_V4
        NON_MAX_SUPPRESSION_V5 NOT_EQUAL:3 ONE_HOT PACK:3 PAD:3 PADV2:3 POW PRELU QUANTIZE:2
        RANGE RANK REDUCE_ANY REDUCE_MAX:2 REDUCE_MIN:2 REDUCE_PROD RELU:2 RELU6:2
        RELU_N1_TO_1 RESHAPE RESIZE_BILINEAR:3 RESIZE_NEAREST_NEIGHBOR:4 REVERSE_SEQUENCE
        REVERSE_V2:2 RNN:3 ROUND RSQRT SCATTER_ND SEGMENT_SUM SELECT:2 SELECT_V2 SHAPE SIN
        SKIP_GRAM SLICE:4 SOFTMAX:3 SPACE_TO_BATCH_ND:3 SPACE_TO_DEPTH:2 SPARSE_TO_DENSE:3
        SPLIT:4 SPLIT_V:2 SQRT SQUARE SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE:4 SUB:5 SUM:2
        SVDF:4 TANH:3 TILE:2 TOPK_V2:2 TRANSPOSE:5 TRANSPOSE_CONV:3
        UNIDIRECTIONAL_SEQUENCE_LSTM:3 UNIDIRECTIONAL_SEQUENCE_RNN:3 UNIQUE UNPACK:4 WHERE
        WHILE ZEROS_LIKE""",
    ),
    Release(
        "tflite-2.7",
        "tflite-runtime==2.7.0",
        """ABS:4 ASSIGN_VARIABLE BATCH_MATMUL:4 BROADCAST_ARGS BROADCAST_TO:3 CALL_ONCE CAST:2
        COMPLEX_ABS CONV_3D CONV_3D_TRANSPOSE DEPTH_TO_SPACE:2 DEQUANTIZE:5 FILL:3 GATHER:5
        GATHER_ND:3 HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE IMAG MUL:5 PAD:4
        PADV2:4 QUANTIZE:3 RANDOM_STANDARD_NORMAL READ_VARIABLE REAL REDUCE_ALL REDUCE_MAX:3
        REDUCE_MIN:3 REDUCE_PROD:2 RELU:3 RELU6:3 RESIZE_BILINEAR:4 REVERSE_V2:3 RFFT2D
        RSQRT:2 SLICE:5 SQUARED_DIFFERENCE:2 SQUEEZE:2 STRIDED_SLICE:6 VAR_HANDLE""",
    ),
    Release(
        "tflite-2.8",
        "tflite-runtime==2.8.0",
        "BUCKETIZE CAST:3 GELU MULTINOMIAL RANDOM_UNIFORM TILE:3 WHERE:2",
    ),
    Release(
        "tflite-2.9",
        "tflite-runtime==2.9.1",
        "ARG_MAX:3 ARG_MIN:3 CAST:4 CONV_2D:6 DYNAMIC_UPDATE_SLICE GELU:2",
    ),
    Release(
        "tflite-2.10",
        "tflite-runtime==2.10.0",
        "ATAN2 RELU_0_TO_1 UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM",
    ),
    Release(
        "tflite-2.11",
        "tflite-runtime==2.11.0",
        "MUL:6 SIGN UNSORTED_SEGMENT_MIN",
    ),
    Release(
        "tflite-2.12",
        "tflite-runtime==2.12.0",
        """ABS:5 CONV_2D:7 FILL:4 SELECT:3 SIGN:2 TRANSPOSE:6 TRANSPOSE_CONV:4
        UNIDIRECTIONAL_SEQUENCE_LSTM:4""",
    ),
    Release(
        "tflite-2.13",
        "tflite-runtime==2.13.0",
        """ADD:5 BATCH_TO_SPACE_ND:4 BITCAST BITWISE_XOR CAST:5 DEPTHWISE_CONV_2D:7 EQUAL:4 EXP:2
        FLOOR_DIV:3 FLOOR_MOD:2 FULLY_CONNECTED:10 GATHER:6 GATHER_ND:4 GREATER_EQUAL:3 LESS:3
        MIRROR_PAD:3 MUL:7 RIGHT_SHIFT SPACE_TO_BATCH_ND:4 TOPK_V2:3""",
    ),
    Release(
        "tflite-2.14",
        "tflite-runtime==2.14.0",
        "CONCATENATION:4 PACK:4 RANGE:2 SELECT:4 SELECT_V2:2 SLICE:6 STRIDED_SLICE:8",
    ),
    Release(
        "tflite-2.16",
        "tensorflow-cpu==2.16.2",
        """CAST:6 CONV_2D:8 DILATE FULLY_CONNECTED:11 GATHER:7 GATHER_ND:5 LOG:2 REDUCE_WINDOW
        RSQRT:3 STABLEHLO_ADD STABLEHLO_GATHER STABLEHLO_MAXIMUM STABLEHLO_MINIMUM
        STABLEHLO_MULTIPLY STABLEHLO_PAD STABLEHLO_REDUCE_WINDOW STABLEHLO_RNG_BIT_GENERATOR
        STABLEHLO_SCATTER TRANSPOSE_CONV:5""",
    ),
    Release(
        "litert-1.0",
        "ai-edge-litert==1.0.1",
        """DEQUANTIZE:6 DYNAMIC_UPDATE_SLICE:2 EMBEDDING_LOOKUP:4 FULLY_CONNECTED:13
        STABLEHLO_COMPOSITE""",
    ),
    Release(
        "litert-1.2",
        "ai-edge-litert==1.2.0",
        """CAST:7 DYNAMIC_UPDATE_SLICE:3 STABLEHLO_AND STABLEHLO_CASE STABLEHLO_SHIFT_LEFT
        TRANSPOSE:7""",
    ),
    Release(
        "litert-1.4",
        "ai-edge-litert==1.4.0",
        "DYNAMIC_UPDATE_SLICE:4",
    ),
    Release(
        "litert-2.0",
        "ai-edge-litert==2.0.3",
        "PAD:5 PADV2:5 SQRT:2",
    ),
    Release(
        "litert-2.1",
        "ai-edge-litert==2.1.0",
        "CAST:8 DEQUANTIZE:7 EQUAL:5 FULLY_CONNECTED:14 NOT_EQUAL:4 QUANTIZE:4 SLICE:7",
    ),
    Release(
        "litert-2.1.6",
        "ai-edge-litert==2.1.6",
        """ADD:6 CONCATENATION:6 COS:2 DEQUANTIZE:8 DYNAMIC_UPDATE_SLICE:6 EMBEDDING_LOOKUP:5
        GELU:3 MUL:8 QUANTIZE:6 SIN:2 SLICE:8 SOFTMAX:4 TRANSPOSE:9 UNPACK:5""",
    ),
    Release(
        "litert-2.3",
        "ai-edge-litert==2.3.0",
        """BROADCAST_TO:4 CAST:9 CONCATENATION:7 DEQUANTIZE:9 FILL:5 GATHER:8 GATHER_ND:6 PACK:5
        PAD:6 PADV2:6 REVERSE_V2:4 SPLIT:5 SPLIT_V:3 UNPACK:6""",
    ),
    Release(
        "litert-2.5",
        "ai-edge-litert==2.5.1",
        """BATCH_MATMUL:6 BROADCAST_TO:5 CAST:10 DEQUANTIZE:10 EMBEDDING_LOOKUP:6
        FULLY_CONNECTED:18 GREATER:3 SUM:3""",
    ),
)
NEWEST = RELEASES[-1]
PLACES = {release.name: place for place, release in enumerate(RELEASES)}

_FIRST_VERSIONS = {"BROADCAST_TO": 2}


@cache
def _additions() -> dict[str, list[tuple[int, int]]]:
    """For each operator: the places of the releases that raised its version, and to what."""
    found: dict[str, list[tuple[int, int]]] = {}
    for place, release in enumerate(RELEASES):
        for word in release.added.split():
            opcode, _, newest = word.partition(":")
            found.setdefault(opcode, []).append((place, int(newest or 1)))
    return found


def versions(opcode: str, release: Release = NEWEST) -> range:
    """The versions of an operator that a release loads. It looks at unused codes too."""
    additions = _additions().get(opcode, ())
    newest = max((v for place, v in additions if place <= PLACES[release.name]), default=0)
    return range(_FIRST_VERSIONS.get(opcode, 1), newest + 1)


def first_with(opcode: str, version: int) -> int | None:
    """The place of the first release that loads this version of an operator."""
    places = (place for place, newest in _additions().get(opcode, ()) if version <= newest)
    return next(places, None) if version >= _FIRST_VERSIONS.get(opcode, 1) else None


def operators(release: Release) -> list[str]:
    return [opcode for opcode in _additions() if versions(opcode, release)]
