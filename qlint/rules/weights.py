"""QL403 and QL42x: weights that kept too few bits."""

from collections.abc import Iterator

from qlint.analysis.measures import full_scale
from qlint.analysis.peaks import is_small, may_be_zero, measure_peaks
from qlint.ir.dtypes import BITS, NARROW
from qlint.ir.edits import requantize
from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.ir.ops import Trait
from qlint.rules.framework.rule import USUAL, Cause, Problem, rule
from qlint.rules.framework.visit import Visit

_Layers = dict[Node, Tensor]  # with their stored weights

# The layers' rounding errors are independent, so their powers add up along the network.
_HARMFUL_IN_ALL = 0.5
_NEGLIGIBLE = 0.005
_AMPLE_PEAK = 16  # in steps; a layer whose channels all reach it has a negligible error
_PACKED = frozenset(dtype for dtype in NARROW if BITS[dtype] < 8)


def _rounding_errors(visit: Visit, layers: _Layers) -> dict[Node, float]:
    """Each layer's error as a share of its weights' power, if together they are harmful."""
    # Signatures share their weights' bytes, which count once.
    distinct = {(w.storage, w.offset): node for node, w in reversed(layers.items())}
    errors = {}
    for node in distinct.values():
        moments = visit.measures.moments(layers[node], node.row.axis)
        if moments and (error := moments.rounding) > _NEGLIGIBLE:
            errors[node] = error
    return errors if sum(errors.values()) >= _HARMFUL_IN_ALL else {}


def _error_text(error: float) -> str:
    return f"weights off by {error**0.5:.0%}"


# Trained convolutions often have dead filters, so it takes more of theirs to mean anything.
_WIPED_SHARE = {"DEPTHWISE_CONV_2D": 0.25, "CONV_2D": 0.5, "TRANSPOSE_CONV": 0.5}
_COARSE = Cause(
    message="{n} {layer rounds its|layers round their} weak channels coarsely, since one weight "
    "scale serves all"
)


@rule(
    "QL403",
    "warning",
    "{n} {layer has|layers have} many channels that round to zero under one weight scale",
    repair="with `--reference` quantizes the weights again, with a scale per channel.",
)
def wiped_channels(visit: Visit) -> Iterator[Problem]:
    """With one scale for all channels, many of a layer's channels are zero, or nearly so.

    A few large channels set the scale, and the small ones round to nothing. Folding batch
    normalization into a depthwise convolution often does this. The file cannot show whether the
    zero channels were already dead, so it takes a quarter of a depthwise convolution's, or half
    of another's.

    Channels that keep only a few levels are reported when the rounding errors of all layers add up
    to half the power of the signal. A `.tflite` file's uint8 weights are spared that test, since
    they come from training with quantization.

    Fix: quantize the float model again, with a scale per channel.
    <per-channel>
    """
    stored = visit.graph.stored
    layers = {
        node: weights
        for node in visit.suspects(lambda n: stored(n.weights).quantization.count == 1, Trait.LAYER)
        if (weights := stored(node.weights)).dtype in NARROW and weights not in visit.withheld
    }
    wanted = (
        (weights, node.row.axis)
        for node, weights in layers.items()
        if is_small(weights)
        or (
            node.opcode in _WIPED_SHARE
            and may_be_zero(weights, node.row.axis, _WIPED_SHARE[node.opcode])
        )
    )
    measured = measure_peaks(wanted, visit.measures)
    spared = _PACKED | {"uint8"} if visit.model.format == "tflite" else _PACKED
    wiped, suspects = {}, {}
    for node, weights in layers.items():
        if peaks := measured.get((weights, node.row.axis)):
            if peaks.weakest >= _AMPLE_PEAK or peaks.strongest <= full_scale(weights) / 2:
                continue
            if peaks.zeros / peaks.channels >= _WIPED_SHARE.get(node.opcode, 2):
                wiped[node] = peaks
        if weights.dtype not in spared:
            suspects[node] = weights
    errors = _rounding_errors(visit, suspects)
    cause = _COARSE if errors.keys() - wiped.keys() else USUAL
    for node in wiped | errors:
        harm = errors.get(node, 0)
        if peaks := wiped.get(node):
            found = f"{peaks.zeros} of {peaks.channels} channels are all zero"
            harm += peaks.zeros / peaks.channels
        else:
            found = _error_text(harm)
        wanted_so = visit.policy.granularity_of(node.opcode) == "layer"
        fix = None if wanted_so else requantize(visit.graph, node, True, from_reference=True)
        yield Problem(node, layers[node], found, "a scale per channel", cause, harm, fix=fix)


def _packed_layers(visit: Visit) -> _Layers:
    if not any(tensor.dtype in _PACKED for tensor in visit.graph.outlines):
        return {}
    layers = visit.nodes(Trait.LAYER, "EMBEDDING_LOOKUP", "GATHER")
    stored = {n: visit.graph.stored(n.input if n.opcode == "GATHER" else n.weights) for n in layers}
    return {node: weights for node, weights in stored.items() if weights.dtype in _PACKED}


_FEWEST_TOKENS = 8192  # more than the classes of any usual classifier
_EMBEDDING = Cause(
    message="{n} embedding {table has|tables have} fewer than 8 bits",
    level="note",
    help="if accuracy suffers, give the table 8 bits.\n<8-bit-embedding>",
)


@rule(
    "QL420",
    "warning",
    "{n} {layer holds|layers hold} a language model's vocabulary in fewer than 8 bits",
    withholds="tensor",
)
def low_bit_vocabulary(visit: Visit) -> Iterator[Problem]:
    """A language model's output head, or its embedding table, has 4-bit or 2-bit weights.

    The head's error goes straight into the score of every token, with no later layer to dilute
    it, so it can cost more than all the other layers together. A model trained with quantization
    may bear it. An embedding table alone costs far less, and is only a note.

    Fix: keep the head at 8 bits.
    <8-bit-head>
    Do the same for an embedding table, which often shares its weights.
    <8-bit-embedding>
    """
    layers = {n: w for n, w in visit.shared(_packed_layers).items() if len(w.shape) == 2}
    tables = [node for node in layers if Trait.LAYER not in node.row.traits]
    tied = {(layers[node].storage, layers[node].offset) for node in tables if layers[node].storage}
    heads = [
        node
        for node, weights in layers.items()
        if node.opcode == "FULLY_CONNECTED"
        and (_is_vocabulary(visit, node, weights) or (weights.storage, weights.offset) in tied)
    ]
    for node in heads + tables:
        weights = layers[node]
        yield Problem(node, weights, weights.dtype, "int8", USUAL if heads else _EMBEDDING)


def _is_vocabulary(visit: Visit, node: Node, weights: Tensor) -> bool:
    """A feed-forward layer can be as wide, but other layers follow it."""
    return weights.shape[0] >= _FEWEST_TOKENS and node not in visit.shared(_inner_nodes)


def _inner_nodes(visit: Visit) -> set[Node]:
    return visit.graph.upstream(node.input for node in visit.graph.select(Trait.LAYER))


_DENSE = Cause(help="use 8-bit weights, or 4-bit ones in small blocks.\n<blockwise>\n<train>")


@rule("QL421", "warning", "{n} {layer has|layers have} too few bits for {its|their} weights")
def low_bit_weights(visit: Visit) -> Iterator[Problem]:
    """So many layers have 4-bit or 2-bit weights that their rounding errors rival the signal.

    With one scale for a whole channel, 4 bits leave each weight off by 15% or so. One such layer
    does little harm, but the errors add up along the network. This is reported when they reach half
    the power of the signal. Blockwise weights are not judged. A model that was trained with
    quantization has learned to bear the error, which the file cannot show.

    Fix: use 8-bit weights, at least in the layers listed first.
    <8-bit-weights>
    <train>
    """
    layers = {
        node: weights
        for node, weights in visit.shared(_packed_layers).items()
        if Trait.LAYER in node.row.traits and weights not in visit.withheld
    }
    errors = _rounding_errors(visit, layers)
    cause = _DENSE if all(node.opcode == "FULLY_CONNECTED" for node in errors) else USUAL
    for node, error in errors.items():
        yield Problem(node, layers[node], _error_text(error), "8 bits", cause, error)
