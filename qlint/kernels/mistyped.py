"""What LiteRT does with a tensor of the wrong type, where it does not refuse the model."""

from fnmatch import fnmatchcase

from qlint.ir.graph import Graph, Node
from qlint.ir.ops import SVDF_BIAS
from qlint.kernels.fact import FAILS, LAYERS, LITERT, RECURRENT, Breach, Fact, subject
from qlint.kernels.retyping import RETYPING

# The kernels that run on with an operand of another type, and take its bytes for the type that
# they expect. The patterns are of the input's type and the operand's.
_SEGMENTS = " ".join(f"UNSORTED_SEGMENT_{kind}" for kind in ("MAX", "MIN", "PROD", "SUM"))
_PICKY = ("EXPAND_DIMS", "FILL", "RESIZE_BILINEAR", "SPLIT")  # they refuse some pairs
_MISREAD = (
    (" ".join(opcode for opcode in RETYPING.split() if opcode not in _PICKY), "output", "*"),
    (f"{_SEGMENTS} CUMSUM EMBEDDING_LOOKUP SEGMENT_SUM", "output", "*"),
    (RECURRENT, "output", "float32/*"),
    ("EXPAND_DIMS FILL", "output", "*int*/*"),
    ("RESIZE_BILINEAR", "output", "*int*/* */int16"),
    ("SPLIT", "output", "int16/* */int16"),
    ("FULLY_CONNECTED", "output", "*int*/*int8 *int*/int16"),
    ("MUL", "output", "*int*/float32"),
    ("RESHAPE", "output", "int16/* */int16 uint8/int8 float32/*"),
    ("SOFTMAX", "output", "float32/* int16/*"),
    ("SQUEEZE", "output", "*int8/*int8"),
    ("EMBEDDING_LOOKUP PRELU", "weights", "*"),
    ("CONV_2D", "weights", "float32/* uint8/*int* int16/int16 int16/int2"),
    ("DEPTHWISE_CONV_2D", "weights", "uint8/int4 int16/*int*"),
    ("FULLY_CONNECTED", "weights", "*int*/uint8 uint8/int8 uint8/int4 uint8/int2"),
    ("FULLY_CONNECTED", "bias", "*int8/int64"),
    ("RNN UNIDIRECTIONAL_SEQUENCE_RNN SVDF", "bias", "*"),
    ("MATRIX_SET_DIAG", "input", "*"),
)


def runs_anyway(fact: Fact, node: Node, breach: Breach, graph: Graph) -> bool:
    """For a row that `FAILS` on LiteRT: whether it gives wrong numbers here, and no refusal."""
    if fact.fails.get(LITERT) != FAILS or not fact.only_types:
        return False
    tensor, roles = breach.tensor, dict(zip(node.op.inputs, node.roles, strict=False))
    role = "output" if tensor in node.op.outputs else roles.get(tensor, "")
    role = "bias" if tensor is node.operand(SVDF_BIAS) and role == "other" else role
    role = {"kernel": "weights", "data": "input"}.get(role, role)
    source = node.output if role == "weights" and not node.data else subject(node)
    if role == "output" and node.opcode in RETYPING.split() and tensor in graph.consumers:
        return False  # the next operator gets a type that it was not made for
    integer_layer = node.opcode in LAYERS.split() and source.dtype != "float32"
    per_channel = integer_layer and node.weights.quantization.count > 1
    if per_channel and node.weights.dtype not in ("int8", "int4"):
        return False  # only those may have several scales
    return any(
        fnmatchcase(f"{source.dtype}/{tensor.dtype}", pattern)
        for opcodes, operand, patterns in _MISREAD
        if operand == role and node.opcode in opcodes.split()
        for pattern in patterns.split()
    )
