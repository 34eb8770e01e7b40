"""Works out the per-layer summary that `--layers`, `--against` and the HTML report are made of."""

from collections.abc import Sequence
from math import inf

from qlint.analysis.granularity.readings import grain_of
from qlint.analysis.peaks import Channels, measure_peaks
from qlint.ir.dtypes import FLOATS, NARROW
from qlint.ir.graph import Graph, Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import Trait
from qlint.ir.quantization import is_quantized, parameters, real_range
from qlint.layers import Layer, Port, Weights
from qlint.rules.framework.visit import Visit


def summarize_layers(visit: Visit, with_bits: bool = True) -> list[Layer]:
    """The bits take a scan of all the weights."""
    stored = {node: _stored_weights(node, visit.graph) for node in visit.graph.nodes}
    scaled = (pair for pairs in stored.values() for pair in pairs if pair[0].quantization.count)
    peaks = measure_peaks(scaled if with_bits else (), visit.measures)
    bits = {key: it.bits(key[0]) for key, it in peaks.items()}
    return [
        _layer(node, _weights(pairs, bits) if pairs else None, visit)
        for node, pairs in stored.items()
    ]


def summarize_ports(tensors: Sequence[Tensor]) -> tuple[Port, ...]:
    return tuple(
        Port(
            tensor.subgraph,
            tensor.index,
            tensor.name,
            tensor.dtype,
            tensor.signature or tensor.shape,
            "" if tensor.dtype in FLOATS else parameters(tensor),
        )
        for tensor in tensors
    )


def _layer(node: Node, weights: Weights | None, visit: Visit) -> Layer:
    source = node.operand(0) if node.input is ABSENT else node.input
    output, producers = node.output, visit.graph.producers
    quantization, placements = output.quantization, visit.placements
    scaled = quantization.count == 1 and output.dtype not in FLOATS
    return Layer(
        *node.position,
        node.opcode,
        node.op.custom_code or None,
        node.layer,
        tuple([producers[tensor].op.index for tensor in node.op.inputs if tensor in producers]),
        _arithmetic(node, source, weights),
        None if source is ABSENT else source.dtype,
        None if output is ABSENT else output.dtype,
        output.shape,
        quantization.scale if scaled else None,
        quantization.zero_point if scaled else None,
        _real_range(output) if scaled else None,
        weights,
        {name: it.status(node) for name, it in placements.items()} if placements else {},
        visit.accuracy.layers.get(node.position) if visit.accuracy else None,
        visit.arena.live.get(node.position) if visit.arena else None,
        visit.graph.short_name(node.layer),
    )


def _arithmetic(node: Node, source: Tensor, weights: Weights | None) -> str:
    if Trait.CONVERTS in node.row.traits:
        return "conversion"
    if source.dtype in FLOATS or node.output.dtype in FLOATS:
        return "hybrid" if weights and weights.granularity else "float"
    return "integer" if is_quantized(source) or is_quantized(node.output) else "other"


def _real_range(tensor: Tensor) -> tuple[float, float] | None:
    valid = tensor.dtype in NARROW and 0 < tensor.quantization.scale < inf
    return real_range(tensor) if valid else None


def _stored_weights(node: Node, graph: Graph) -> list[Channels]:
    if node.opcode == "GATHER":  # its table is an embedding's weights
        operands = [node.input]
    elif node.weights is ABSENT or node.opcode == "DENSIFY":  # counted where they are used
        return []
    elif Trait.LAYER in node.row.traits:
        operands = [node.weights]
    else:
        operands = node.operands("weights", "kernel")
    stored = map(graph.stored, operands)
    return [(tensor, _channel_axis(node, tensor)) for tensor in stored if tensor is not ABSENT]


def _weights(stored: list[Channels], bits: dict[Channels, float]) -> Weights:
    first, axis = stored[0]
    if len(stored) > 1:
        return _joined([_weights([one], bits) for one in stored])
    if not is_quantized(first):
        return Weights(first.dtype, first.shape, first.size)
    quantization = first.quantization
    grain, blocks, scaled = grain_of(first, axis), quantization.blocks, quantization.count > 0
    return Weights(
        first.dtype,
        first.shape,
        first.size,
        "layer" if grain == "either" else grain,
        axis if grain == "channel" else None,
        blocks.size if blocks and grain == "block" else None,
        first.shape[axis] if 0 <= axis < len(first.shape) else 1,
        quantization.min_scale if scaled else None,
        quantization.max_scale if scaled else None,
        bits.get(stored[0]),
    )


def _joined(matrices: list[Weights]) -> Weights:
    first = matrices[0]._replace(bytes=sum([it.bytes for it in matrices]))
    if not first.granularity:
        return first
    return first._replace(
        min_scale=min([it.min_scale for it in matrices if it.min_scale is not None], default=None),
        max_scale=max([it.max_scale for it in matrices if it.max_scale is not None], default=None),
        bits=min([it.bits for it in matrices if it.bits is not None], default=None),
    )


def _channel_axis(node: Node, weights: Tensor) -> int:
    quantization = weights.quantization
    if quantization.count > 1:
        return quantization.axis
    if quantization.blocks and quantization.blocks.axes:
        return quantization.blocks.axes[0]
    if node.opcode == "BATCH_MATMUL":
        return len(weights.shape) - (2 if node.op.option("adj_y") else 1)
    return node.channel_axis(weights)
