"""Where TFLite and Circle differ, and what is newer than the `tflite` package."""

from typing import NamedTuple

from qlint.reader.data import Data
from qlint.reader.model.bindings import enumeration


class Schema(NamedTuple):
    format: str
    opcodes: dict[int, str]
    dtypes: dict[int, str]
    blockwise_details: int  # members of the QuantizationDetails union
    multi_axis_details: int | None

    def opcode(self, code: int) -> str:
        return self.opcodes.get(code) or f"OPERATOR_{code}"

    def dtype(self, code: int) -> str:
        return self.dtypes.get(code) or f"type_{code}"


_OPCODES = {**enumeration("BuiltinOperator"), 209: "STABLEHLO_CASE"}
_DTYPES = {code: name.lower() for code, name in enumeration("TensorType").items()}

TFLITE = Schema(
    "tflite",
    _OPCODES,
    {**_DTYPES, 19: "int2", 20: "uint4", 21: "float8_e4m3fn", 22: "float8_e5m2"},
    blockwise_details=2,
    multi_axis_details=3,
)

CIRCLE = Schema(
    "circle",
    {
        **_OPCODES,
        -2: "INSTANCE_NORM",
        -3: "BCQ_FULLY_CONNECTED",
        -4: "BCQ_GATHER",
        -5: "GRU",
        -6: "RMS_NORM",
        -7: "ROPE",
        -8: "RUN_MODEL",
        -9: "ATTENTION",
    },
    {
        **_DTYPES,
        -1: "uint4",
        -2: "ggml_q4_0",
        -3: "ggml_q4_1",
        -4: "ggml_q8_0",
        -5: "ggml_q8_1",
        -6: "mxfp4",
        -7: "mxint8",
    },
    blockwise_details=3,
    multi_axis_details=None,
)

BY_IDENTIFIER = {b"TFL3": TFLITE, b"CIR0": CIRCLE}


def schema_of(data: bytes | Data) -> Schema | None:
    return BY_IDENTIFIER.get(bytes(data[4:8]))
