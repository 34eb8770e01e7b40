"""What to do about the operators that a converter left in float, for just those operators."""

from collections.abc import Iterable, Iterator

from qlint.analysis.converter import Converter
from qlint.ir.graph import Node
from qlint.remedies.choosing import lines_on
from qlint.remedies.table import QUANTIZER
from qlint.support.wording import listing

# What the static recipes of LiteRT Quantizer 0.11 quantize, by the activations' bits.
_ALWAYS = """
    ADD AVERAGE_POOL_2D BATCH_MATMUL BROADCAST_TO CONCATENATION CONV_2D DEPTHWISE_CONV_2D DIV
    DYNAMIC_UPDATE_SLICE EQUAL FULLY_CONNECTED GATHER GATHER_ND GELU LOGISTIC MAXIMUM MAX_POOL_2D
    MEAN MIRROR_PAD MUL NOT_EQUAL PACK PAD PADV2 REDUCE_MIN RELU RESHAPE RESIZE_BILINEAR
    RESIZE_NEAREST_NEIGHBOR RSQRT SELECT SELECT_V2 SLICE SOFTMAX SPLIT SQRT STRIDED_SLICE SUB SUM
    TANH TRANSPOSE TRANSPOSE_CONV UNPACK
"""
_QUANTIZABLE = {
    8: {*_ALWAYS.split(), "HARD_SWISH", "SPACE_TO_DEPTH", "SQUARED_DIFFERENCE"},
    16: {*_ALWAYS.split()},
}
_ITS_NAMES = {"TRANSPOSE_CONV": "CONV_2D_TRANSPOSE"}

_ACTIVATION = "use ReLU or SiLU in its place, and retrain."
_ONLY_TENSORFLOW = "only-tensorflow-quantizes"

# Words, and perhaps a topic.
_BY_OPERATOR = {
    "ELU": (_ACTIVATION, ""),
    "SIN": (f"if it is an activation, {_ACTIVATION} Precompute a position encoding.", ""),
    "FAKE_QUANT": ("convert again, and tell the converter to quantize.", "simulated"),
    "HARD_SWISH": (f"use 8-bit activations, or {_ACTIVATION}", ""),
    "LEAKY_RELU": (_ACTIVATION, _ONLY_TENSORFLOW),
    "PRELU": (_ACTIVATION, _ONLY_TENSORFLOW),
    "SQUARE": ("write x * x in its place.", "no-square"),
    "SQUARED_DIFFERENCE": (
        "use 8-bit activations, or write it as a subtraction and a product.",
        "",
    ),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (
        "use another converter, or unroll the layer.",
        _ONLY_TENSORFLOW,
    ),
    "EMBEDDING_LOOKUP": ("quantize its table.", "8-bit-embedding"),
}
_QUANTIZED_TABLE = (
    "EMBEDDING_LOOKUP: its table is quantized, but it gives floats. For integers throughout, look "
    "the rows up in the application."
)


def advice(nodes: Iterable[Node], scheme: str, converter: Converter, at_edge: bool = False) -> str:
    return "\n".join(_lines(list(nodes), 16 if scheme == "int16" else 8, converter, at_edge))


def _lines(nodes: list[Node], bits: int, converter: Converter, at_edge: bool) -> Iterator[str]:
    opcodes = {node.opcode for node in nodes}
    tables = [node.weights for node in nodes if node.opcode == "EMBEDDING_LOOKUP"]
    if tables and all(table.quantized for table in tables):
        yield _QUANTIZED_TABLE
        opcodes.discard("EMBEDDING_LOOKUP")
    if skipped := sorted(opcodes & _QUANTIZABLE[bits]):
        yield f"{listing(skipped)} can be quantized."
        for line in lines_on("quantize-operator", converter):
            yield _with_operators(line, skipped, bits)
    opcodes.difference_update(skipped)
    for opcode in sorted(opcodes & _BY_OPERATOR.keys()):
        words, topic = _BY_OPERATOR[opcode]
        yield f"{opcode}: {words}"
        if topic and (topic != _ONLY_TENSORFLOW or converter.name in (QUANTIZER, None)):
            yield from lines_on(topic, converter)
    if rest := sorted(opcodes - _BY_OPERATOR.keys()):
        move = ", or move that step into the application" if at_edge else ""
        yield f"replace {listing(rest)} with operators that the converter quantizes{move}."


def _with_operators(line: str, opcodes: list[str], bits: int) -> str:
    if "OPERATOR" not in line:
        return line
    first, *others = (f'"{_ITS_NAMES.get(opcode, opcode)}"' for opcode in opcodes)
    same = f", and the same for {listing(others, most=len(others))}" if others else ""
    return line.replace('"OPERATOR"', first).replace("BITS", str(bits)) + same
