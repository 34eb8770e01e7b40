"""QL33x: biases, and the sums that they are added to."""

from collections.abc import Iterator
from math import hypot, inf

import numpy as np

from qlint.analysis.biases import (
    clamped_biases,
    clamping_error,
    overflow_error,
    with_drifting_bias,
)
from qlint.analysis.measures import HARMFUL_STEPS, channel_sums, full_scale
from qlint.ir.dtypes import FLOATS, INTEGER_RANGE, NARROW
from qlint.ir.edits import RescaleBias, requantize
from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import Trait
from qlint.ir.quantization import in_channel, is_shifted
from qlint.kernels import limits, litert, recurrent
from qlint.kernels.fact import TFLM, XNNPACK
from qlint.rules.framework.rule import USUAL, Cause, Problem, problem_of, rule
from qlint.rules.framework.visit import Visit
from qlint.support import wording

_INT32_MAX = INTEGER_RANGE["int32"][1]
_NARROW_ON_MICRO = Cause(
    "tflm",
    "{n} int16 TRANSPOSE_CONV {layer has|layers have} an int32 bias, which TFLite Micro misreads",
    "warning",
)
_OPTION = Cause(
    "option",
    "{n} int16 {layer has|layers have} a bias of another type than quantized_bias_type says",
    help="set the layer's quantized_bias_type to the type of its bias, or use int64 biases.",
    withholds="tensor",
)


@rule(
    "QL330",
    "error",
    "{n} {layer has|layers have} a bias of the wrong type for {its|their} activations",
    withholds="layers",
    circle=False,
    causes="tflm option",
)
def bias_type(visit: Visit) -> Iterator[Problem]:
    """A bias is not int32 for 8-bit activations, int64 for 16-bit ones, or float for float ones.

    LiteRT refuses most such layers. TFLite Micro reads the bytes as the type that it expects, and
    computes wrong numbers. With int16 activations, CONV_2D, TRANSPOSE_CONV and FULLY_CONNECTED may
    have an int32 bias unless their `quantized_bias_type` says otherwise; DEPTHWISE_CONV_2D may not.
    Releases up to LiteRT 2.3 need that option set, which `--target litert-2.3` checks.

    Fix: store the bias in the expected type.
    <int64-bias>
    """
    causes = {"transpose-conv-bias": _NARROW_ON_MICRO, "declared-bias-type": _OPTION}
    for fault in visit.faults(*litert.BIASES):
        yield problem_of(fault, causes.get(fault.fact.code, USUAL))


@rule(
    "QL331",
    "error",
    "{n} {bias has|biases have} a zero point other than 0",
    withholds="layers",
    repair="quantizes the bias again.",
)
def bias_zero_point(visit: Visit) -> Iterator[Problem]:
    """An integer bias has a zero point other than 0.

    Kernels add the stored integers as they are. LiteRT refuses some such layers. The others, and
    all on TFLite Micro, compute wrong numbers. A dense layer with one scale is not reported if the
    shift is under one output step.

    Fix: subtract the zero point from the stored values, and set it to 0.
    """
    for node in visit.suspects(lambda node: is_shifted(node.bias), Trait.LAYER):
        quantization = node.bias.quantization
        zero_point = quantization.max_zero_point or quantization.min_zero_point
        if not zero_point or node.bias.dtype in FLOATS:
            continue
        unchecked = node.opcode == "FULLY_CONNECTED" and quantization.count == 1
        if not unchecked or abs(zero_point * quantization.scale) >= node.output.quantization.scale:
            found = f"zero point {zero_point}"
            yield Problem(node, node.bias, found, "zero point 0", fix=_rescaled(node))


def _rescaled(node: Node) -> RescaleBias | None:
    known = node.bias.storage and node.input.quantization.scale > 0
    return RescaleBias(node) if known and node.weights.quantization.min_scale > 0 else None


_SCALE_COUNT = Cause(
    "count",
    "{n} {convolution has|convolutions have} one bias scale for per-channel weights, which XNNPACK "
    "refuses",
    runtimes=frozenset({XNNPACK}),
    withholds="tensor",
)


def _wrong_bias_scales(visit: Visit) -> list[Problem]:
    even: list[Node] = []
    uneven: list[Node] = []
    for node in visit.nodes(Trait.LAYER):
        count = node.weights.quantization.count
        if count and node.input.quantization.count and node.bias.dtype in INTEGER_RANGE:
            (even if node.bias.quantization.count == count else uneven).append(node)
    suspects = sorted((*with_drifting_bias(even), *uneven), key=lambda node: node.position)
    return [problem for node in suspects if (problem := _judge_bias_scale(visit, node))]


def _judge_bias_scale(visit: Visit, node: Node) -> Problem | None:
    bias, step = node.bias, node.output.quantization.scale
    stored = bias.quantization.scales if bias.quantization.count else np.zeros(1, np.float32)
    products = np.float32(node.input.quantization.scale) * node.weights.quantization.scales
    if not step > 0 or (len(stored) != len(products) and min(len(stored), len(products)) > 1):
        return None
    stored, products = np.broadcast_arrays(stored, products)
    drift = np.abs(stored.astype(np.float64) - products) / step
    # The kernels add the stored integers as though they had the product for their scale.
    values = bias.values()
    errors = np.zeros(1)
    if values is not None and len(drift) in (1, len(values)):
        errors = np.abs(values.astype(np.float64)) * np.where(stored > 0, drift, 0)
    channel = int(errors.argmax()) % len(drift)
    tflite = visit.model.format == "tflite"
    if errors.max() >= 1:
        effect = f"{errors.max():,.0f} output steps off"
    elif tflite and (checked := limits.checks_bias(node)) and any(checked.check(node)):
        effect, channel = "refused at load", 0
    elif (
        tflite and bias.quantization.count == 1 < len(products) and node.opcode != "FULLY_CONNECTED"
    ):
        refused = node.input.dtype == "int8" and node.weights.dtype == "int8"
        expected = wording.count(len(products), "scale")
        problem = Problem(node, bias, "1 scale", expected, _SCALE_COUNT, fix=_rescaled(node))
        return problem if refused else None
    else:
        return None
    found = f"scale {wording.number(stored[channel])}{in_channel(bias, channel)}: {effect}"
    expected = f"scale {wording.number(products[channel])}"
    return Problem(node, bias, found, expected, USUAL, float(errors.max()), fix=_rescaled(node))


def _is_shared(visit: Visit, bias: Tensor) -> bool:
    return len(visit.graph.consumers[bias]) > 1


@rule(
    "QL332",
    "error",
    "{n} {layer has|layers have} a bias scale that is not input scale x weight scale",
    withholds="layers",
    repair="quantizes the bias again.",
    causes="count",
)
def bias_scale(visit: Visit) -> Iterator[Problem]:
    """A bias was quantized with another scale than input scale x weight scale.

    Kernels never compute with the bias scale: they add the stored integers as though it were that
    product. The result is silently wrong on every runtime, except that a dense layer with one
    scale, or a uint8 layer, is refused if the difference is large. qlint reports an error of one
    output step or more, so an all-zero bias may have any scale. The usual cause is an input scale
    that was changed after the bias was quantized.

    Fix: quantize the bias again with the expected scale. Changing only the scale field leaves the
      numbers as wrong as before.
    """
    return (p for p in visit.shared(_wrong_bias_scales) if not _is_shared(visit, p.tensor))


@rule(
    "QL333",
    "error",
    "{n} {layer shares|layers share} a bias that was quantized for another layer's scales",
    withholds="layers",
    repair="gives each layer its own bias, quantized for its scales.",
    causes="count",
)
def shared_bias(visit: Visit) -> Iterator[Problem]:
    """Layers with different input or weight scales use one bias tensor.

    It has the right scale for one of them at most. The others silently add a wrong offset on every
    runtime. Older converters merged equal float biases, and then quantized the tensor once.

    Fix: convert again with a current converter, or give each layer its own copy of the bias.
    """
    return (p for p in visit.shared(_wrong_bias_scales) if _is_shared(visit, p.tensor))


_HARMLESS_CLAMP = Cause(
    message="{n} {bias is|biases are} clamped at the int32 limit, though probably with little harm",
    level="note",
)
_OVERFLOWS = Cause(
    "overflow",
    "{n} {bias is|biases are} clamped at the int32 limit, so that the model's output overflows",
    "error",
)


@rule(
    "QL334",
    "warning",
    "{n} {bias is|biases are} clamped at the int32 limit",
    repair="with `--reference` quantizes these layers again, with weight scales at which the "
    "biases fit.",
    causes="overflow",
)
def saturated_bias(visit: Visit) -> Iterator[Problem]:
    """A bias did not fit in int32 and was clamped, even if it is stored as int64.

    A near-dead channel gets a tiny weight scale, and its bias no longer fits. That channel's
    output is wrong on every runtime, and adding to the bias can overflow and flip its sign. LiteRT
    Quantizer does this without a word.

    The harm is estimated from the biases of the layer's other weak channels. Where it is small, as
    for channels that a ReLU would switch off anyway, this is only a note. It is an error where the
    overflow spoils an output of the model itself, since no later layer can make up for that.

    Fix: keep these layers in float.
    <leave-in-float>
    <fitting-bias>
    """
    clamped = dict(clamped_biases(visit.nodes(Trait.LAYER)))
    errors = {node: clamping_error(node, channels) for node, channels in clamped.items()}
    cause = _HARMLESS_CLAMP if hypot(*errors.values()) < HARMFUL_STEPS else USUAL
    for node, (first, *others) in clamped.items():
        found = f"clamped in channel {first}" + (f" and {len(others)} more" if others else "")
        fix = requantize(
            visit.graph, node, node.weights.quantization.count > 1, from_reference=True
        )
        spoilt = node.output in visit.graph.interface[1] and overflow_error(node) >= HARMFUL_STEPS
        own = _OVERFLOWS if spoilt else cause
        yield Problem(node, node.bias, found, "well inside int32", own, errors[node], fix=fix)


# Fewer products than this cannot overflow int32, whatever the 8-bit weights are.
_SAFE_TERMS = {"int8": 1 << 15, "uint8": 1 << 15, "int16": 1 << 8}


def _has_many_terms(node: Node) -> bool:
    return node.weights.dtype in NARROW and node.weights.size > _SAFE_TERMS.get(
        node.input.dtype, inf
    )


@rule(
    "QL335",
    "warning",
    "{n} {layer sums|layers sum} in 32 bits, and can overflow on large inputs",
    circle=False,
)
def accumulator_overflow(visit: Visit) -> Iterator[Problem]:
    """A layer's sum of products can exceed its 32-bit accumulator.

    An int16 layer with an int32 bias sums in 32 bits, which a few hundred large products fill. The
    sum then wraps round, silently, on every runtime. Whether it does depends on the input.

    Fix: use int64 biases for int16 activations, or split a very wide layer.
    <int64-bias>
    """
    for node in visit.suspects(_has_many_terms, Trait.LAYER):
        weights = node.weights
        if node.input.dtype == "int16" and "int32" not in (
            node.bias.dtype,
            node.op.option("quantized_bias_type"),
        ):
            continue
        low, high = INTEGER_RANGE[node.input.dtype]
        zero = node.input.quantization.zero_point
        reach = max(high - zero, zero - low)
        channels = weights.shape[node.row.axis] if node.row.axis < len(weights.shape) else 0
        if (
            channels <= 0
            or weights.elements // channels * 2 * full_scale(weights) * reach < 1 << 31
        ):
            continue
        sums = channel_sums(weights, node.row.axis)
        if sums is not None and (worst := int(sums.max()) * reach) > _INT32_MAX:
            found = f"sums up to {worst / _INT32_MAX:.1f} times the int32 limit"
            blamed = weights if node.bias is ABSENT else node.bias
            expected = "an int64 bias" if node.input.dtype == "int16" else "sums within int32"
            yield Problem(node, blamed, found, expected, harm=worst)


_SVDF_ON_MICRO = Cause(
    "tflm", "{n} SVDF {bias has|biases have} a scale that TFLite Micro refuses", "warning"
)


@rule(
    "QL336",
    "error",
    "{n} SVDF {bias has|biases have} a scale that is not state scale x time-weight scale",
    withholds="layers",
    circle=False,
    causes="tflm",
)
def svdf_bias_scale(visit: Visit) -> Iterator[Problem]:
    """An integer SVDF's bias scale is not state scale x time-weight scale.

    LiteRT adds the stored integers as though it were, and computes wrong numbers. TFLite Micro
    refuses a difference above 1e-5, which is a warning if it is under one output step.

    Fix: quantize the bias again with the expected scale.
    """
    for fault in visit.faults(*recurrent.SVDF_BIASES):
        if fault.breach.tensor.quantized:
            yield problem_of(fault, _SVDF_ON_MICRO if fault.runtimes == {TFLM} else USUAL)


_NO_BIAS = Cause(
    "absent",
    "{n} {convolution has|convolutions have} no bias, which LiteRT needs",
)


@rule(
    "QL337",
    "error",
    "{n} {layer has|layers have} a bias of the wrong length",
    circle=False,
    causes="absent",
)
def bias_length(visit: Visit) -> Iterator[Problem]:
    """An integer layer's bias has another length than the layer has output channels, or is missing.

    LiteRT refuses the layer, and TFLite Micro reads past a short bias. LiteRT also refuses or
    aborts on a CONV_2D or DEPTHWISE_CONV_2D with no bias at all, in float too.

    Fix: give the layer one bias value for each output channel, even if they are all 0.
    """
    for fault in visit.faults(litert.NEEDS_BIAS):
        yield problem_of(fault, _NO_BIAS)
    for node in visit.suspects(lambda node: node.bias.shape != _channels(node), Trait.LAYER):
        channels, bias = _channels(node), node.bias
        if not channels:
            continue
        if bias.constant and bias.elements != channels[0] and node.input.dtype in NARROW:
            expected = wording.count(channels[0], "value")
            yield Problem(node, bias, wording.count(bias.elements, "value"), expected)


def _channels(node: Node) -> tuple[int, ...]:
    return node.weights.shape[node.row.axis : node.row.axis + 1]


@rule(
    "QL338",
    "error",
    "{n} LSTM gate {bias has|biases have} a scale that is not input scale x weight scale",
    circle=False,
)
def lstm_bias_scale(visit: Visit) -> Iterator[Problem]:
    """An integer LSTM gate's bias scale is not input scale x the scale of the gate's input weights.

    LiteRT and TFLite Micro add the stored integers as though it were, and compute wrong numbers.
    qlint reports a gate that is off by 1/16 or more. Gates with layer normalization are not judged.

    Fix: quantize the bias again with the expected scale.
    """
    return map(problem_of, visit.faults(recurrent.GATE_BIASES))
