"""What to do about the operators that a converter left in float, for just those operators."""

from collections.abc import Iterable, Iterator

from qlint.analysis.converter import Converter
from qlint.ir.graph import Node
from qlint.remedies.choosing import lines_on
from qlint.remedies.table import FLOAT_OPERATORS, ONLY_TENSORFLOW, QUANTIZER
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
    for opcode in sorted(opcodes & FLOAT_OPERATORS.keys()):
        words, topic = FLOAT_OPERATORS[opcode]
        yield f"{opcode}: {words}"
        if topic and (topic != ONLY_TENSORFLOW or converter.name in (QUANTIZER, None)):
            yield from lines_on(topic, converter)
    if rest := sorted(opcodes - FLOAT_OPERATORS.keys()):
        move = ", or move that step into the application" if at_edge else ""
        yield f"replace {listing(rest)} with operators that the converter quantizes{move}."


def _with_operators(line: str, opcodes: list[str], bits: int) -> str:
    if "OPERATOR" not in line:
        return line
    first, *others = (f'"{_ITS_NAMES.get(opcode, opcode)}"' for opcode in opcodes)
    same = f", and the same for {listing(others, most=len(others))}" if others else ""
    return line.replace('"OPERATOR"', first).replace("BITS", str(bits)) + same
