"""The tensors whose size LiteRT learns only as the model runs. The GPU refuses a model with one."""

from collections.abc import Iterator

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.targets.framework.context import Context
from qlint.targets.framework.sizing import SIZED_BY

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
