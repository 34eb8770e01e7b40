"""Some kernels overwrite their output's type, which mends a float32 label inside the model."""

from dataclasses import replace

from qlint.ir.graph import Graph, Node
from qlint.ir.model import Tensor

# These kernels give their output their input's type, whatever the file says.
RETYPING = """ADD ADD_N CEIL DIV DYNAMIC_UPDATE_SLICE EXP EXPAND_DIMS FILL FLOOR FLOOR_DIV FLOOR_MOD
    GATHER GATHER_ND MATRIX_DIAG MATRIX_SET_DIAG MAXIMUM MINIMUM NEG ONE_HOT POW PRELU
    RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR ROUND SCATTER_ND SELECT SELECT_V2 SPARSE_TO_DENSE SPLIT
    SPLIT_V SQUARED_DIFFERENCE SUB ZEROS_LIKE"""

# XNNPACK goes by the file's types. It claims these with a float32 side, and then fails on them.
_CLAIMED = "CAST QUANTIZE TRANSPOSE"
_CLAIMED_IN_8_BITS = f"""{_CLAIMED} CONCATENATION DEPTH_TO_SPACE ELU LEAKY_RELU LOGISTIC MAX_POOL_2D
    MEAN PAD REDUCE_MAX REDUCE_MIN RESHAPE RESIZE_BILINEAR SLICE SPACE_TO_DEPTH SPLIT STRIDED_SLICE
    SUM TANH TRANSPOSE_CONV"""


def _true_type(tensor: Tensor, graph: Graph) -> str:
    if tensor.dtype == "float32" and tensor.quantized and tensor not in graph.outputs:
        maker = graph.producers.get(tensor)
        if maker and maker.opcode in RETYPING.split():
            return next((t.dtype for t in maker.data if t.dtype != "float32"), "float32")
    return tensor.dtype


def mislabelled(node: Node, graph: Graph) -> list[Tensor]:
    return [t for t in (*node.op.inputs, *node.op.outputs) if _true_type(t, graph) != t.dtype]


def as_run(node: Node, graph: Graph) -> Node | None:
    """The operator with its true types. None if XNNPACK takes it with the mislabelled ones."""
    op = node.op
    mended = {t: replace(t, dtype=_true_type(t, graph)) for t in mislabelled(node, graph)}
    wide = all(tensor.dtype == "int16" for tensor in mended.values())
    looks_float = all(tensor.dtype == "float32" for tensor in (*node.data, node.output))
    claimed = node.opcode in (_CLAIMED if wide else _CLAIMED_IN_8_BITS).split()
    if claimed or (looks_float and node.opcode != "DEQUANTIZE"):
        return None
    inputs, outputs = (tuple(mended.get(t, t) for t in side) for side in (op.inputs, op.outputs))
    return Node(replace(op, inputs=inputs, outputs=outputs))
