"""Shapes that LiteRT refuses.

It works shapes out from the model's inputs and ignores the stored ones, which may be stale. So a
misfit among the stored shapes counts only if the worked-out ones confirm it.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import zip_longest
from math import prod

from qlint.ir.graph import Graph, Node
from qlint.ir.model import Tensor
from qlint.ir.operands import permutation_of, shape_of
from qlint.kernels.fact import LITERT, REFUSES, XNNPACK, Breach, Fact
from qlint.kernels.reach import one_scale_for_xnnpack
from qlint.support import wording

Shape = tuple[int, ...]
_OPEN = -1  # an extent that is not known
_MOST_AXES = 16


def _indices(tensor: Tensor) -> Shape | None:
    small = tensor.dtype in ("int32", "int64") and 0 < tensor.elements <= _MOST_AXES
    values = tensor.values() if small else None
    return None if values is None else tuple(values.tolist())


def _new_shape(node: Node) -> Shape | None:
    """RESHAPE reads its operand only if that is an int32 vector, and otherwise its option."""
    given = shape_of(node)
    return _indices(given) if len(given.shape) == 1 and given.dtype == "int32" else None


def _depth(node: Node, shape: Shape) -> str | None:
    weights = node.weights.shape
    if len(shape) != 4 or len(weights) != 4 or shape[3] <= 0 or weights[3] <= 0:
        return None
    if node.opcode == "CONV_2D":
        return f"a multiple of {weights[3]} channels" if shape[3] % weights[3] else None
    if node.opcode == "DEPTHWISE_CONV_2D":
        return f"a number of channels that divides {weights[3]}" if weights[3] % shape[3] else None
    return wording.count(weights[3], "channel") if shape[3] != weights[3] else None


def _count(node: Node, shape: Shape) -> str | None:
    target = _new_shape(node)
    if not target or min(shape, default=1) <= 0 or min(target) < _OPEN or 0 in target:
        return None
    size = abs(prod(target))
    fits = prod(shape) % size == 0 if _OPEN in target else prod(shape) == size
    return None if fits else f"as many values as {wording.shape(target)}"


# Each gives what it expected of the input's shape, or None if that fits.
_FITS: dict[str, Callable[[Node, Shape], str | None]] = {
    "CONV_2D": _depth,
    "DEPTHWISE_CONV_2D": _depth,
    "TRANSPOSE_CONV": _depth,
    "RESHAPE": _count,
}
REQUIREMENT = (
    "a convolution's input channels must fit its weights, and a RESHAPE must keep the number of "
    "values"
)


def _may_misfit(node: Node) -> object:
    if node.opcode == "RESHAPE":  # without reading its operand
        return node.input.elements != node.output.elements
    return _depth(node, node.input.shape)


def misfits(graph: Graph) -> Iterator[tuple[Node, Breach]]:
    known: dict[Tensor, Shape] = {}
    for node in graph.suspects(_may_misfit, *_FITS):
        fits, source = _FITS[node.opcode], node.input
        if fits(node, source.shape) and (node.opcode == "RESHAPE" or node.weights.constant):
            known = known or _worked_out(graph)
            if source in known and (expected := fits(node, known[source])):
                yield node, Breach(source, f"shape {wording.shape(known[source])}", expected)


_KEEP_SHAPE = """ABS ADD CAST DEQUANTIZE DIV GELU HARD_SWISH LEAKY_RELU LOGISTIC MAXIMUM MINIMUM
    MUL QUANTIZE RELU RELU6 SOFTMAX SUB TANH"""


def _worked_out(graph: Graph) -> dict[Tensor, Shape]:
    """The shapes that follow from the first subgraph's inputs, through the commonest operators."""
    main = graph.model.subgraphs[0]
    known = {tensor: tensor.shape for tensor in main.tensors if tensor.constant}
    known |= {tensor: tensor.signature or tensor.shape for tensor in main.inputs if tensor.shape}
    for node in graph.nodes:
        if node.data and node.well_formed and all(tensor in known for tensor in node.data):
            shape = _result(node, [known[tensor] for tensor in node.data])
            if shape is not None:
                known[node.output] = shape
    return known


def _result(node: Node, shapes: list[Shape]) -> Shape | None:
    shape, opcode = shapes[0], node.opcode
    if opcode in _KEEP_SHAPE.split():
        return reduce(_broadcast, shapes)
    if opcode == "RESHAPE":
        return _new_shape(node)
    if opcode == "TRANSPOSE":
        order = _indices(permutation_of(node)) or ()
        return tuple(shape[n] for n in order) if sorted(order) == [*range(len(shape))] else None
    if len(shape) != 4:
        return None
    if opcode in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        window = node.op.option("filter_height"), node.op.option("filter_width")
        return shape[0], *_windows(node, shape, window), shape[3]
    weights = node.weights
    if opcode in ("CONV_2D", "DEPTHWISE_CONV_2D") and weights.constant and len(weights.shape) == 4:
        return shape[0], *_windows(node, shape, weights.shape[1:3]), weights.shape[node.row.axis]
    return None


def _broadcast(one: Shape, other: Shape) -> Shape:
    pairs = zip_longest(reversed(one), reversed(other), fillvalue=1)
    return tuple(a if b in (1, a) else b if a == 1 else _OPEN for a, b in pairs)[::-1]


def _windows(node: Node, shape: Shape, window: Shape) -> Iterator[int]:
    for side, extent, size in zip("hw", shape[1:3], window, strict=True):
        stride = node.op.option(f"stride_{side}")
        if node.op.option("padding") == "VALID":
            extent -= (size - 1) * node.op.option(f"dilation_{side}_factor", 1)
        yield -(-extent // stride) if extent > 0 < stride else _OPEN


def _rank(opcodes: str, types: str, most: int, runtime: str) -> Fact:
    def check(node: Node) -> Iterator[Breach]:
        source = node.input
        taken = runtime == LITERT or source.dtype == "float32" or one_scale_for_xnnpack(source)
        if len(source.shape) > most and taken:
            yield Breach(source, f"rank {len(source.shape)}", f"rank {most} at most")

    requirement = f"the input must have at most {most} axes"
    return Fact(f"rank-at-most-{most}", opcodes, types, requirement, check, {runtime: REFUSES})


# XNNPACK claims these operators whatever their rank, and then cannot make their tensors.
RANKS = (
    _rank("CONCATENATION MEAN REDUCE_MAX REDUCE_MIN SPLIT SUM", "float32 int8 uint8", 6, XNNPACK),
    _rank("SOFTMAX", "float32", 6, XNNPACK),
    _rank("BATCH_MATMUL PAD PADV2", "", 6, LITERT),
)
