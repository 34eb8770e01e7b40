"""QL2xx: how many scales a tensor has. The verifier finds the misses; these word them."""

from collections.abc import Iterator

from qlint.analysis.granularity.readings import OneReading, Reading
from qlint.analysis.granularity.verifier import Miss, misses
from qlint.analysis.measures import full_scale
from qlint.analysis.peaks import measure_peaks
from qlint.ir.edits import is_dynamic_depthwise, requantize
from qlint.ir.graph import Node
from qlint.rules.framework.rule import USUAL, Cause, Problem, rule
from qlint.rules.framework.visit import Visit


def _verify(visit: Visit) -> list[Miss]:
    policy = visit.policy
    reading = OneReading(visit.graph) if policy.strict else Reading(visit.graph, visit.withheld)
    modes = {opcode: policy.granularity_of(opcode) for opcode in visit.graph.by_opcode}

    def missed(node: Node) -> Iterator[Miss]:
        return misses(reading, node, modes[node.opcode])

    # Unlike ONE, qlint also checks unlisted and unreachable operators.
    nodes = reading.nodes() if policy.strict else visit.graph.suspects(lambda n: any(missed(n)))
    return [miss for node in nodes for miss in missed(node)]


def _of_kind(visit: Visit, kind: str) -> list[Miss]:
    """The misses of one kind on tensors that have scales at all."""
    return [miss for miss in visit.shared(_verify) if miss.kind == kind and miss.tensor.quantized]


def _problem(miss: Miss, cause: Cause = USUAL) -> Problem:
    return Problem(miss.node, miss.tensor, miss.found, miss.expected, cause)


_OTHER_SHAPE = Cause(
    "other",
    "{n} {layer has|layers have} weights or a bias with scales that are not one per channel",
)
_NOT_CONVOLUTION = Cause(
    "not-convolution", "{n} {layer has|layers have} one weight scale; expected one per channel"
)


def _not_per_channel(visit: Visit, dense: bool) -> Iterator[Problem]:
    """Rank per-tensor layers by their weakest channel, which is the one that suffers most."""
    missed = [
        m for m in _of_kind(visit, "channel") if (m.node.opcode == "FULLY_CONNECTED") == dense
    ]
    keys = [(miss.tensor, miss.node.channel_axis(miss.tensor)) for miss in missed]
    measured = measure_peaks(
        (key for key in keys if key[0].quantization.count == 1), visit.measures
    )
    for miss, peaks in zip(missed, map(measured.get, keys), strict=True):
        node, weights = miss.node, miss.tensor
        quantization = weights.quantization
        cause = _NOT_CONVOLUTION if node.row.axis < 0 else USUAL
        fix = requantize(visit.graph, node, per_channel=True, from_reference=True)
        if weights is node.bias or not quantization.count == quantization.zero_point_count == 1:
            yield _problem(miss, _OTHER_SHAPE)
        elif peaks is None or peaks.channels == 1:
            yield _problem(miss, cause)._replace(fix=fix)
        else:
            most = full_scale(weights)
            weakest = "weakest channel peaks at", f"{peaks.weakest} of {most}"
            details = ("channels", str(peaks.channels)), weakest
            harm = 1 - peaks.weakest / (most + 1)
            yield Problem(node, weights, miss.found, miss.expected, cause, harm, details, fix=fix)


@rule(
    "QL201",
    "error",
    "{n} {convolution has|convolutions have} one weight scale; expected one per channel",
    needs=["granularity channel"],
    withholds="tensor",
    repair="with `--reference` quantizes the weights again, with a scale per channel.",
    causes="other not-convolution",
)
def per_tensor_weights(visit: Visit) -> Iterator[Problem]:
    """Weights have one scale where `--granularity channel` asks for one per channel.

    Every runtime runs such a layer, but the largest channel sets the step for all of them, so
    small channels keep only a few levels. Depthwise convolutions suffer most. Layers are listed
    by their weakest channel.

    Fix: quantize the float model again.
    <per-channel>
    """
    return _not_per_channel(visit, dense=False)


@rule(
    "QL202",
    "error",
    "{n} dense {layer has|layers have} one weight scale; expected one per channel",
    needs=["granularity channel"],
    repair="with `--reference` quantizes the weights again, with a scale per channel.",
    causes="other not-convolution",
)
def per_tensor_dense(visit: Visit) -> Iterator[Problem]:
    """FULLY_CONNECTED weights have one scale under `--granularity channel`.

    Older converters always wrote dense layers this way, and TFLite Micro builds from before
    September 2024 need it, so many teams accept it. It has a rule of its own for that reason.

    Fix: accept it with --granularity FULLY_CONNECTED=any, or quantize the float model again.
    <per-channel-dense>
    """
    return _not_per_channel(visit, dense=True)


_ONLY_DENSE = Cause(help="quantize the float model again.\n<per-tensor-dense>")
_DYNAMIC_DEPTHWISE = Cause(
    help="LiteRT computes wrong numbers if a dynamic-range DEPTHWISE_CONV_2D has one scale. "
    "Accept those with --granularity DEPTHWISE_CONV_2D=any, or quantize the activations too.\n"
    "<int8>"
)


@rule(
    "QL203",
    "error",
    "{n} {layer has|layers have} several weight scales; expected one",
    needs=["granularity layer"],
    repair="quantizes the weights again with one scale, and says what that costs.",
)
def per_channel_weights(visit: Visit) -> Iterator[Problem]:
    """Weights have several scales where `--granularity layer` asks for one.

    Kernels that know only per-tensor weights refuse such a layer, or apply the first scale to
    every channel.

    Fix: quantize the float model again.
    <per-tensor>
    """
    missed = _of_kind(visit, "layer")
    if visit.model.format == "tflite" and any(is_dynamic_depthwise(m.node) for m in missed):
        cause = _DYNAMIC_DEPTHWISE
    elif all(miss.node.opcode == "FULLY_CONNECTED" for miss in missed):
        cause = _ONLY_DENSE
    else:
        cause = USUAL
    for miss in missed:
        fix = requantize(visit.graph, miss.node, per_channel=False)
        yield _problem(miss, cause)._replace(fix=fix)


@rule(
    "QL204",
    "error",
    "{n} {layer has|layers have} weights that are not quantized in blocks",
    needs=["granularity block"],
)
def weights_not_blockwise(visit: Visit) -> Iterator[Problem]:
    """Weights are not blockwise where `--granularity block` asks for it.

    At 4 bits one scale for a long row loses accuracy; a scale per block of 32 or so keeps it.

    Fix: quantize the float model again.
    <blockwise>
    To ask it of dense layers alone, use --granularity FULLY_CONNECTED=block.
    """
    return map(_problem, _of_kind(visit, "block"))


@rule(
    "QL205",
    "error",
    "{n} {layer has|layers have} weight scales along the wrong axis",
    withholds="layers",
)
def wrong_channel_axis(visit: Visit) -> Iterator[Problem]:
    """Per-channel weights are quantized along an axis that is not the output channels'.

    Kernels apply the scales to output channels whatever `quantized_dimension` says. Where the
    counts happen to agree, a convolution computes wrong numbers on LiteRT and TFLite Micro.
    LiteRT refuses such a dense layer.

    Fix: quantize along axis 0, or axis 3 for DEPTHWISE_CONV_2D. If the scales are already the
      output channels', correct quantized_dimension.
    """
    return map(_problem, _of_kind(visit, "wrong-axis"))


@rule(
    "QL206",
    "error",
    "{n} {activation has|activations have} several scales or zero points; kernels read only one",
    withholds="layers",
)
def per_channel_activation(visit: Visit) -> Iterator[Problem]:
    """An activation, or a constant that is used like one, has several scales.

    Kernels read one scale for it. LiteRT gives them scale 0 and zero point 0, and TFLite Micro
    gives them the first channel's. Both then compute wrong numbers without a word.

    Fix: quantize activations per tensor. Only weights and biases may be per-channel.
    """
    seen = set()
    for miss in _of_kind(visit, "activation"):
        if visit.policy.strict or miss.tensor not in seen:  # ONE fails the operators on both sides
            seen.add(miss.tensor)
            yield _problem(miss)


@rule(
    "QL207",
    "error",
    "{n} {operator has|operators have} an operand that ONE needs to be quantized or constant",
    needs=["strict"],
)
def unquantized_operand(visit: Visit) -> Iterator[Problem]:
    """With `--strict`: an operand has no scale, or weights are not constant.

    ONE's verifier fails float operators, integer shape arithmetic outside ADD, MUL and
    CONCATENATION, and weights that another operator computes. Runtimes accept all of these.

    Fix: quantize the whole model and give it a fixed batch size, or drop --strict.
    """
    seen = set()
    for miss in visit.shared(_verify):
        if (miss.kind == "computed" or not miss.tensor.quantized) and miss.node not in seen:
            seen.add(miss.node)
            yield _problem(miss)
