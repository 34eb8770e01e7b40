"""QL41x: activations whose steps are too coarse for what is computed from them."""

from collections.abc import Iterator

from qlint.analysis.amplification import may_be_noisy, noisy_layers
from qlint.analysis.measures import HARMFUL_STEPS, variance_terms
from qlint.ir.dtypes import FLOATS, NARROW
from qlint.ir.ops import Trait
from qlint.ir.quantization import real_range
from qlint.rules.framework.rule import USUAL, Cause, Problem, rule
from qlint.rules.framework.visit import Visit
from qlint.support.wording import number

_DYNAMIC = Cause(
    "dynamic",
    help="a dynamic-range layer rounds its input to 8 bits as it runs. Have these layers compute "
    "in float.\n<weight-only-depthwise>",
)


_IN_16_BITS = Cause(
    help="<calibrate>\nIf that is already so, leave these layers in float.\n<leave-in-float>"
)


def _cause(visit: Visit) -> Cause:
    """The rules' own help is to use 16 bits."""
    return _IN_16_BITS if visit.scheme == "int16" else USUAL


@rule(
    "QL410",
    "warning",
    "{n} {layer magnifies|layers magnify} the rounding of {its|their} input",
    causes="dynamic",
)
def amplified_rounding(visit: Visit) -> Iterator[Problem]:
    """A layer's weights magnify the rounding of its input into many steps of its output.

    All channels of an activation share one scale. A weak channel then spans only a step or two,
    and a layer that boosts it puts out mostly noise. The first depthwise convolution of a
    MobileNetV3 or an EfficientNet does so, and that can ruin the whole model.

    The noise is estimated from the weights and the scales, in 256ths of the output's range.
    Dead channels and pooled side branches are left out. In a dynamic-range model only depthwise
    convolutions are judged.

    Fix: check that the ranges come from data preprocessed as in training. If they do, the layer's
      input needs more than 8 bits: use 16-bit activations.
    <int16>
    <train>
    """
    for node, steps in noisy_layers(visit.measures, visit.suspects(may_be_noisy, Trait.LAYER)):
        explained = node.input in visit.withheld or node.output in visit.withheld
        if not explained and not visit.measures.is_side_branch(node):
            cause = _DYNAMIC if node.input.dtype in FLOATS else _cause(visit)
            found, expected = f"noise of {steps:.1f} output steps", f"under {HARMFUL_STEPS}"
            yield Problem(node, node.output, found, expected, cause, steps)


_COARSEST_STEP = 2  # the odds of neighbouring levels are then seven times apart


@rule(
    "QL411",
    "warning",
    "{n} {softmax, sigmoid or tanh has|softmax, sigmoid or tanh operators have} so coarse an input "
    "scale that the output jumps between its extremes",
)
def coarse_logits(visit: Visit) -> Iterator[Problem]:
    """The input of a SOFTMAX, LOG_SOFTMAX, LOGISTIC or TANH has a step of 2 or more.

    These curves do all their bending within a few units, so the output jumps from one end to the
    other, and close scores come out equal. A trained model seldom has logits in the hundreds. The
    usual cause is calibration on pixels from 0 to 255, for a model that takes them scaled down.

    Fix: <calibrate>
    If that is already so, the values really are that large: use 16-bit activations.
    <int16>
    """
    for node in visit.nodes("SOFTMAX", "LOG_SOFTMAX", "LOGISTIC", "TANH"):
        logits = node.input
        if logits.dtype not in NARROW or logits in visit.withheld:
            continue
        beta = node.op.option("beta", 1.0) if node.opcode == "SOFTMAX" else 1.0
        if (step := logits.quantization.scale * beta) >= _COARSEST_STEP:
            yield Problem(
                node, logits, f"scale {number(step)}", "a scale below 1", _cause(visit), step
            )


# Values within 2.8 standard deviations, which is nearly all of them, then square to zero.
_COARSEST_SQUARE = 16


@rule(
    "QL412",
    "warning",
    "{n} {normalization loses its|normalizations lose their} variance to rounding",
)
def coarse_variance(visit: Visit) -> Iterator[Problem]:
    """A normalization sums squares whose step is far larger than their mean.

    A few huge values, as trained transformers have, set the scale of the squares. All ordinary
    ones round to zero, so the layer divides by a wrong variance. The range of its RSQRT tells how
    small the true variance was in calibration.

    Fix: use 16-bit activations.
    <int16>
    Or quantize only the weights.
    <dynamic-range>
    """
    for node in visit.nodes("RSQRT"):
        if node.output.dtype not in NARROW or (largest := real_range(node.output)[1]) <= 0:
            continue
        squares = max(variance_terms(visit.graph, node), key=lambda t: t.quantization.scale)
        step, variance = squares.quantization.scale, 1 / largest / largest
        if step >= _COARSEST_SQUARE * variance > 0 and squares not in visit.withheld:
            found, expected = f"scale {step:.3g}", f"a scale below the variance, {variance:.3g}"
            yield Problem(None, squares, found, expected, _cause(visit), step / variance)
