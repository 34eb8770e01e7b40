"""The tensors whose size LiteRT learns only as the model runs. The GPU refuses a model with one."""

from collections.abc import Iterator

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.targets.framework.context import Context
from qlint.targets.framework.table import names

# LiteRT's kernels work these out before the first run if they know all the inputs by then.
_FOLDS = """BROADCAST_ARGS CONCATENATION GATHER MEAN MUL RANGE REDUCE_ALL REDUCE_ANY REDUCE_MAX
    REDUCE_MIN REDUCE_PROD RESHAPE STRIDED_SLICE SUM TILE"""


def folded(context: Context) -> set[Tensor]:
    known: set[Tensor] = set()
    for node in context.graph.select("SHAPE", "RANK", *_FOLDS.split()):
        if node.opcode in ("SHAPE", "RANK") or all(
            tensor.constant or tensor in known for tensor in node.op.inputs
        ):
            known.add(node.output)
    return known


# The inputs whose values decide the size of an operator's output
_SIZED_BY = {
    """FILL MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM SPLIT TRANSPOSE_CONV
    CONV_3D_TRANSPOSE WHERE""": (0,),
    """ARG_MAX ARG_MIN BROADCAST_TO DILATE EXPAND_DIMS MEAN MIRROR_PAD ONE_HOT PAD PADV2 REDUCE_ALL
    REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
    RFFT2D SEGMENT_SUM SPARSE_TO_DENSE SUM TILE TOPK_V2 TRANSPOSE""": (1,),
    "SCATTER_ND NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5": (2,),
    "BATCH_TO_SPACE_ND SLICE SPACE_TO_BATCH_ND SPLIT_V": (1, 2),
    "RANGE": (0, 1, 2),
    "STRIDED_SLICE": (1, 2, 3),
    "UNIQUE": (0,),
}
SIZED_BY = {opcode: places for opcodes, places in _SIZED_BY.items() for opcode in names(opcodes)}


def dynamic_outputs(context: Context) -> Iterator[tuple[Node, Tensor, str]]:
    """Each operator that makes one, the tensor to blame, and why."""
    for node in context.graph.select(*SIZED_BY):
        if node.opcode == "SLICE" and node.output.shape and -1 not in node.output.signature:
            continue  # its kernel trusts a shape that the file states in full
        for tensor in map(node.operand, SIZED_BY[node.opcode]):
            if tensor.computed and tensor is not ABSENT and tensor not in context.shared(folded):
                yield node, tensor, "a size that depends on computed values"
                break
    for node in context.graph.select("READ_VARIABLE"):
        if not node.output.shape:
            yield node, node.output, "a variable without a shape"
