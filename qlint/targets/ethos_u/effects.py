"""What Vela does to the graph around its operator checks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from qlint.ir.dtypes import INTEGER_RANGE
from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.targets.ethos_u import reading
from qlint.targets.ethos_u.reading import LAYERS, RESHAPES, VARIABLES, extents
from qlint.targets.framework.constraints import Reason
from qlint.targets.framework.target import Effect, Placement

FUSING = (*LAYERS, *reading.POOLS, *reading.ARITHMETIC, "DIV", "CONCATENATION")

# Vela gives these operators' outputs a shape if they lack one and the inputs have one.
_INFER_SHAPE = (
    *reading.ARITHMETIC,
    *reading.EXTREMES,
    *("ABS", "ELU", "GELU", "LEAKY_RELU", "LOGICAL_NOT", "NEG", "QUANTIZE", "DIV"),
    *("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LOGICAL_AND", "LOGICAL_OR"),
)

# The operand that states the output's shape, which the NPU has no use for.
_SHAPE_OPERAND = {"RESHAPE": 1, "EXPAND_DIMS": 1}
_SHAPE_OPERAND |= dict.fromkeys(reading.RESIZES, 1)

_SHAPELESS = "a tensor that is not constant must have a rank of at least 1"


def stays(placement: Placement, node: Node) -> bool:
    """Whether Vela goes on to compile this operator for the NPU."""
    compiled = node.opcode == "CUSTOM"
    return not compiled and node not in placement.removed and placement.accepts(node)


def on_npu(placement: Placement, *opcodes: str) -> Iterator[Node]:
    for opcode in opcodes:
        for node in placement.graph.by_opcode.get(opcode, ()):
            if stays(placement, node):
                yield node


def _reject_scalars(placement: Placement) -> None:
    graph = placement.graph
    scalars = {t for t in graph.model.tensors if not t.shape and not extents(t)}
    if not scalars:
        return
    for node in graph.nodes:
        if node.opcode in _INFER_SHAPE and scalars.isdisjoint(node.op.inputs):
            scalars.discard(node.output)
        if node.opcode in placement.target.operators and node.opcode not in VARIABLES:
            scalar = next((t for t in reading.every_tensor(node) if t in scalars), None)
            if scalar:
                placement.reject(node, Reason("scalar", _SHAPELESS, "rank 0", scalar))


def _judge_activations(placement: Placement) -> None:
    constraints = placement.target.constraints("RELU")
    for node in placement.graph.select(*FUSING):
        output, quantization = node.output, node.output.quantization
        # Such an output gives the activation no reason that the operator does not have already.
        ordinary = output.dtype in reading.EIGHT_BIT and quantization.count == 1
        if ordinary and not reading.zero_point_outside(output, *INTEGER_RANGE[output.dtype]):
            continue
        if node.activation == "NONE" or node.opcode not in placement.target.operators:
            continue
        activation = Node(replace(node.op, opcode="RELU", inputs=(output,), outputs=(output,)))
        known = {reason.code for reason in placement.reasons.get(node, ())}
        for constraint in constraints:
            for reason in constraint.reasons(activation, placement):
                if reason.code not in known:
                    found = f"{reason.found} at the fused {node.activation}"
                    placement.reject(node, reason._replace(found=found))


def _delete_unreached(placement: Placement, folding: bool) -> None:
    graph = placement.graph
    pending = list(graph.outputs)
    pending += [t for node in graph.nodes if not node.op.outputs for t in node.op.inputs]
    unreached = {node for node in graph.nodes if node.op.outputs}
    producers = graph.producers
    while pending:
        node = producers.get(pending.pop())
        if node in unreached:
            unreached.remove(node)
            pending += _needed(node, placement) if folding else node.op.inputs
    for node in unreached:
        placement.remove(node)


def _delete_folded(placement: Placement) -> None:
    shapes = (
        node.operand(_SHAPE_OPERAND[node.opcode])
        for node in placement.graph.select(*_SHAPE_OPERAND)
    )
    if placement.removed or any(tensor.computed for tensor in shapes):
        _delete_unreached(placement, folding=True)


def _needed(node: Node, placement: Placement) -> Sequence[Tensor]:
    inputs = node.op.inputs
    if node in placement.removed:
        return inputs[:1]
    place = _SHAPE_OPERAND.get(node.opcode)
    if place is None or not placement.accepts(node):
        return inputs
    return inputs[:place] + inputs[place + 1 :]


def _live(placement: Placement, opcode: str) -> list[Node]:
    return [node for node in placement.graph.select(opcode) if node not in placement.removed]


def _readers(placement: Placement, tensor: Tensor) -> list[Node]:
    return [n for n in placement.graph.consumers.get(tensor, ()) if n not in placement.removed]


def _moves_unit_axes(node: Node) -> bool:
    before, after = ([n for n in extents(t) if n != 1] for t in (node.input, node.output))
    return node.opcode in RESHAPES and before == after


def _chain(placement: Placement, tensor: Tensor) -> list[Node]:
    """The operators that follow one another from a tensor, as far as a dilation could reach."""
    chain: list[Node] = []
    while len(chain) < 4 and len(readers := _readers(placement, tensor)) == 1:
        if readers[0].operand(0) is not tensor:
            break
        chain += readers
        tensor = readers[0].output
    return chain


def _lapses(reason: Reason, convolution: Node) -> bool:
    """Whether a reason is about the shape of a tensor that the merge does away with."""
    return reason.code == "dynamic-shape" and reason.tensor in reading.feature_maps(convolution)


def _merge_dilations(placement: Placement) -> None:
    for spread in _live(placement, "SPACE_TO_BATCH_ND"):
        chain = _chain(placement, spread.output)
        core = [node for node in chain if not _moves_unit_axes(node)][:2]
        if len(core) < 2 or core[1].opcode != "BATCH_TO_SPACE_ND":
            continue
        convolution, gather = core
        start, end = chain.index(convolution), chain.index(gather)
        if (
            convolution.opcode in ("CONV_2D", "DEPTHWISE_CONV_2D")
            and start <= 1
            and end - start <= 2
            and convolution.activation == "NONE"
            and all(_lapses(reason, convolution) for reason in placement.obstacles(convolution))
            and reading.static((spread.input, gather.output))
        ):
            placement.reasons.pop(convolution, None)
            for node in (spread, *chain[: end + 1]):
                if node is not convolution:
                    placement.remove(node)


def _lower_variables(placement: Placement) -> None:
    for handle in _live(placement, "VAR_HANDLE"):
        if all(map(placement.accepts, _readers(placement, handle.output))):
            placement.remove(handle)


PLACEMENT = [
    Effect(
        f"`scalar`: {_SHAPELESS}. An element-wise output without a shape takes its inputs'.",
        _reject_scalars,
    ),
    Effect(
        "A fused activation must also pass as an operator of its own, or both fall back.",
        _judge_activations,
    ),
    Effect(
        "An operator that leads to no output of its subgraph is deleted.",
        lambda placement: _delete_unreached(placement, folding=False),
    ),
    Effect(
        "SPACE_TO_BATCH_ND, an accepted convolution with no fused activation and BATCH_TO_SPACE_ND "
        "become one dilated convolution, if nothing else reads the tensors between them. There "
        "may be one reshape on each side that only adds or drops axes of 1.",
        _merge_dilations,
    ),
    Effect("VAR_HANDLE is deleted if every operator that uses it is accepted.", _lower_variables),
    Effect(
        f"Operators that only compute the shape operand of an accepted "
        f"{', '.join(_SHAPE_OPERAND)} or merged convolution are deleted.",
        _delete_folded,
    ),
]
