"""QL7xx: what running the model showed. `qlint.measure` finds the figures and the layers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qlint.ir.model import ABSENT
from qlint.report.findings import CODE_INDENT, Level
from qlint.rules.framework.rule import Cause, Problem, rule
from qlint.rules.framework.visit import Visit
from qlint.support import wording

if TYPE_CHECKING:
    from qlint.analysis.policy import Sampling
    from qlint.report.accuracy import Accuracy, Culprit, Loss

_VERDICTS = {
    "ruined": "quantization has ruined the model",
    "doubtful": "quantization has cost the model much of its accuracy",
    "below-minimum": "the model is less accurate than was asked for",
}
_REMEDIES = {
    "clipping": "clipping: values lie outside the model's ranges. Either the samples are not "
    "preprocessed as in training, or the ranges are wrong.\n<calibrate>",
    "rounding": "rounding: the activations' steps are too coarse. Check that the ranges come from "
    "data scaled as in training, or use 16-bit activations.\n<int16>",
    "weights": "weights: too little is left of the weights or the bias. Use 8 bits and a scale per "
    "channel.\n<train>",
}
_ROUNDING_IN_16_BITS = (
    "rounding: even 16 bits do not give the right result. Mend any other finding on the layer "
    "first, and check that the calibration data was scaled as in training."
)
_ROUNDING_AS_IT_RUNS = "rounding: a dynamic-range layer rounds its input to 8 bits as it runs."
_BEFORE_RECIPE = {
    "tensorflow": "For that, replace converter.convert() with this, which gives float I/O:",
    "litert-quantizer": "For that, quantize the float .tflite with LiteRT Quantizer, adding to its "
    "recipe:",
    "pt2e": "PT2E cannot leave a layer in float. Quantize the float .tflite with LiteRT Quantizer, "
    "whose figures will differ, adding to its recipe:",
}
_MEASURE_IT = "add --reference FLOAT_MODEL to measure it."
_SPREAD = "no single layer stands out. Use more bits throughout.\n<train>"


@rule(
    "QL701",
    "error",
    "quantization has ruined the model",
    needs=["samples"],
    as_whole=True,
    causes="clipping rounding weights",
)
def lost_accuracy(visit: Visit) -> Iterator[Problem]:
    """With `--samples`: the model's outputs are far from the float model's.

    The float model is `--reference`, or else the model's own float twin, which has the same weights
    and so shows only what the activations lose. A ruined model is an error and a doubtful one a
    warning. `--min-snr` and `--min-agreement` take the place of both bounds. On synthetic samples
    it is never more than a warning.

    The sites are the layers to blame, each with what the worst output keeps when that layer alone
    is quantized.

    Fix: leave these layers in float. The finding has the lines to paste, and what they would give.
    """
    accuracy, sampling = visit.accuracy, visit.policy.sampling
    if not (accuracy and sampling) or (worst := accuracy.measured.worst).verdict == "healthy":
        return
    certain = worst.verdict != "doubtful" and not accuracy.synthetic
    level: Level = "error" if certain else "warning"
    lead = _VERDICTS[worst.verdict] + _minimum(sampling)
    if accuracy.synthetic:
        lead = f"on synthetic samples, {lead}"
    help = _help(visit, accuracy, accuracy.measured, [])
    yield from _problems(visit, accuracy.measured, Cause("", f"{lead}: {worst.words}", level, help))


@rule(
    "QL702",
    "warning",
    "rounding the weights may have ruined the model",
    needs=["samples"],
    as_whole=True,
    causes="weights",
)
def estimated_weight_damage(visit: Visit) -> Iterator[Problem]:
    """With `--samples` alone: the outputs move far when the weights move within their rounding.

    The file no longer holds what the weights were. qlint adds noise of half a step to the float
    twin's weights, restores a likely size to clamped biases, and measures the difference. That is
    an estimate, and too gloomy for weights that were trained or tuned for their rounding.

    Fix: add --reference FLOAT_MODEL, which measures what the weights lost.
    """
    loss = visit.accuracy and visit.accuracy.estimated
    if visit.accuracy and loss and loss.worst.verdict != "healthy":
        message = f"rounding the weights may have ruined the model: an estimated {loss.worst.words}"
        help = _help(visit, visit.accuracy, loss, [_MEASURE_IT])
        yield from _problems(visit, loss, Cause("", message, help=help))


def _minimum(sampling: Sampling) -> str:
    bounds = (("{:g} dB", sampling.min_snr), ("{:g}% agreement", sampling.min_agreement))
    given = [form.format(bound) for form, bound in bounds if bound is not None]
    return f" ({wording.listing(given)})" if given else ""


def _remedy(visit: Visit, culprit: Culprit) -> str:
    outputs = visit.model.subgraphs[culprit.subgraph].operators[culprit.operator].outputs
    if culprit.cause == "rounding" and any(output.dtype == "int16" for output in outputs):
        return _ROUNDING_IN_16_BITS
    if culprit.cause == "rounding" and visit.scheme == "dynamic-range":
        return _ROUNDING_AS_IT_RUNS
    return _REMEDIES[culprit.cause]


def _help(visit: Visit, accuracy: Accuracy, loss: Loss, lines: list[str]) -> str:
    lines += dict.fromkeys(_remedy(visit, culprit) for culprit in loss.culprits) or [_SPREAD]
    if loss.spared:
        count = len(loss.culprits)
        layers = "this layer" if count == 1 else f"these {count} layers"
        enough = "" if loss.spared.verdict == "healthy" else ", so others do harm too"
        lines.append(f"With {layers} in float, it gives {loss.spared.words}{enough}.")
    if loss.recipe:
        lines += _BEFORE_RECIPE[accuracy.quantizer], *(CODE_INDENT + line for line in loss.recipe)
    elif loss.spared and accuracy.quantizer == "tensorflow-qat":
        lines.append("<leave-in-float>")
    return "\n".join(lines)


def _problems(visit: Visit, loss: Loss, cause: Cause) -> Iterator[Problem]:
    nodes = {node.position: node for node in visit.graph.nodes}
    for culprit in loss.culprits:
        alone = f"{culprit.snr_db:.1f} dB"
        details = ("cause", culprit.cause), ("output, if only this is quantized", alone)
        node, found = nodes[culprit.subgraph, culprit.operator], f"{culprit.cause}: {alone}"
        yield Problem(
            node, ABSENT, found, "a higher signal-to-noise ratio", cause, -culprit.snr_db, details
        )
    if not loss.culprits:
        output = visit.model.subgraphs[loss.worst.subgraph].tensors[loss.worst.tensor]
        yield Problem(None, output, loss.worst.words, "the float model's values", cause)
