"""How much noise a layer makes of the rounding of its input.

Rounding adds noise of step / sqrt(12) to each value, and a channel multiplies that by the norm of
its weights. Noise is given in 256ths of the output's range: its steps, if it has 8 bits.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import sqrt
from typing import TYPE_CHECKING

import numpy as np

from qlint.analysis.biases import real_bias
from qlint.analysis.measures import (
    HARMFUL_STEPS,
    Measures,
    eight_bit_step,
    full_scale,
    output_limits,
)
from qlint.ir.dtypes import BITS, FLOATS, NARROW
from qlint.ir.graph import Graph, Node
from qlint.ir.ops import Trait

if TYPE_CHECKING:
    from qlint.analysis.moments import Vector

_ROUNDING = 12**-0.5
_ALL_NOISE = 32  # a channel's signal is seldom more steps than this, so it has no more to lose
_NEIGHBOURS_ALIKE = 0.8  # the correlation of nearby values in a feature map

# What may lie between two layers, and the value below which it puts out a constant.
_NEVER = float("-inf")
_CUTOFFS = {"RELU": 0.0, "RELU6": 0.0, "HARD_SWISH": -3.0} | dict.fromkeys(
    ("PAD", "MUL", "LOGISTIC", "GELU", "LEAKY_RELU", "PRELU", "QUANTIZE", "DEQUANTIZE"), _NEVER
)
_MOST_BETWEEN = 8


def noisy_layers(measures: Measures, layers: Sequence[Node]) -> Iterator[tuple[Node, float]]:
    """Of layers that `may_be_noisy`, the harmful ones, with their noise's root mean square."""
    for node in layers:
        estimate = _dynamic_noise if node.input.dtype in FLOATS else _calibrated_noise
        noise = estimate(measures, node)
        if noise is None or noise.max() < HARMFUL_STEPS:
            continue
        passed = 0.5 if output_limits(node)[0] == 0 else 1  # a ReLU stops half of it
        steps = sqrt(passed * float(np.square(np.minimum(noise, _ALL_NOISE)).mean()))
        if steps >= HARMFUL_STEPS:
            yield node, steps


def may_be_noisy(node: Node) -> bool:
    """Judges by the scales alone, as if every weight were the largest. Most layers end here."""
    weights, source, output = node.weights, node.input, node.output
    if source.dtype in FLOATS:
        return node.opcode == "DEPTHWISE_CONV_2D" and weights.dtype in NARROW
    if not (weights.dtype in NARROW and source.dtype in NARROW and output.dtype in NARROW):
        return False
    if not weights.storage or not output.shape or output.shape[-1] < 1:
        return False
    return not _is_quiet(node, weights.quantization.max_scale)


def _is_quiet(node: Node, weight_scale: float) -> bool:
    weights, output = node.weights, node.output
    terms = weights.size * 8 / BITS[weights.dtype] / output.shape[-1]
    gain = node.input.quantization.max_scale * _ROUNDING * full_scale(weights) * sqrt(terms)
    return gain * weight_scale < HARMFUL_STEPS * eight_bit_step(output)


def _calibrated_noise(measures: Measures, node: Node) -> Vector | None:
    scales = node.weights.quantization.scales
    usual = sqrt(float(scales @ scales) / max(len(scales), 1))
    if not (usual > 0 and eight_bit_step(node.output) > 0) or _is_quiet(node, usual):
        return None
    if (source := measures.graph.producers.get(node.input)) and source.opcode == "SOFTMAX":
        return None  # nearly all of its values are zero, with far less error than half a step
    if not (moments := measures.moments(node.weights, node.row.axis)):
        return None
    noise = moments.norms(node.weights) * (node.input.quantization.scale * _ROUNDING)
    noise /= eight_bit_step(node.output)
    if node.opcode == "DEPTHWISE_CONV_2D" and noise.max() >= HARMFUL_STEPS:
        feed = _feed(measures.graph, node)
        noise *= feed[1][: len(noise)] if feed else 1
    return noise


def _dynamic_noise(measures: Measures, node: Node) -> Vector | None:
    """The ranges are found at run time, so the strongest channels' weights stand for them."""
    if not (feed := _feed(measures.graph, node)):
        return None
    source, live = feed
    earlier = measures.graph.stored(source.weights)
    before = measures.moments(earlier, source.row.axis)
    if not before or not (own := measures.moments(node.weights, node.row.axis)):
        return None
    signal, norms = before.norms(earlier), own.norms(node.weights)
    count = min(len(signal), len(norms), len(live))
    sums = own.sums(node.weights)
    gains = np.sqrt((1 - _NEIGHBOURS_ALIKE) * norms**2 + _NEIGHBOURS_ALIKE * sums**2)
    widest_output = (signal[:count] * gains[:count] * live[:count]).max()
    if not widest_output > 0:
        return None
    noise: Vector = norms[:count] * live[:count] * (_ROUNDING * signal.max() / widest_output)
    return noise


def _feed(graph: Graph, node: Node) -> tuple[Node, Vector] | None:
    """The layer that feeds a depthwise one, and for each channel 1, or 0 if it is switched off.

    A channel whose bias holds it below a ReLU is exactly zero, which rounds with no error. Batch
    normalization gives such dead channels the largest weights of all.
    """
    source, cutoff = graph.producers.get(node.input), _NEVER
    for _ in range(_MOST_BETWEEN):
        if source and source.opcode in _CUTOFFS:
            cutoff = max(cutoff, _CUTOFFS[source.opcode])
            source = graph.producers.get(source.input)
    if not source or Trait.LAYER not in source.row.traits:
        return None
    bias = real_bias(source)
    if bias is None or bias.shape != node.weights.shape[-1:]:
        return None
    cutoff = 0 if output_limits(source)[0] == 0 else cutoff
    return source, (bias >= cutoff).astype(np.float32)
