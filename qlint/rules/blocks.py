"""QL11x: blockwise and multi-axis quantization, whose scales are the values of another tensor."""

from collections.abc import Iterator
from math import prod

import numpy as np

from qlint.ir.dtypes import FLOATS, INTEGER_RANGE
from qlint.ir.model import Blocks, Tensor
from qlint.rules.framework.rule import USUAL, Cause, Problem, rule
from qlint.rules.framework.visit import Visit
from qlint.support import wording


def _blockwise(visit: Visit) -> list[tuple[Tensor, Blocks]]:
    return [(t, t.quantization.blocks) for t in visit.graph.outlines if t.quantization.blocks]


@rule(
    "QL110",
    "error",
    "{n} {tensor has|tensors have} invalid blockwise quantization",
    withholds="always",
    obscures="the layers that read those blocks",
)
def invalid_blocks(visit: Visit) -> Iterator[Problem]:
    """Blockwise details name no tensor, or do not agree with the weights' shape.

    LiteRT does not check them at load. XNNPACK refuses such a layer, and LiteRT's own kernels
    crash or read scales that belong to other blocks.

    Fix: quantize again, with a block size that divides the layer's input size.
    """
    for tensor, blocks in visit.shared(_blockwise):
        if fault := _fault(tensor, blocks, visit.model.subgraphs[tensor.subgraph].tensors):
            yield Problem(None, tensor, *fault)


def _fault(tensor: Tensor, blocks: Blocks, tensors: tuple[Tensor, ...]) -> tuple[str, str] | None:
    """What was found and what was expected, for the first thing that is wrong."""
    last = len(tensors) - 1
    if not 0 <= blocks.scales <= last:
        return f"scales in tensor {blocks.scales}", f"a tensor from 0 to {last}"
    if not -1 <= blocks.zero_points <= last:
        return f"zero points in tensor {blocks.zero_points}", f"-1, or a tensor from 0 to {last}"
    shape, rank = wording.shape(tensor.shape), len(tensor.shape)
    if min(tensor.shape, default=0) <= 0:
        return f"shape {shape}", "a shape with no empty axis"
    if blocks.axes is not None and not (blocks.axes and all(0 <= a < rank for a in blocks.axes)):
        return f"quantized_dimensions {wording.shape(blocks.axes)}", f"axes from 0 to {rank - 1}"
    counts = _scale_counts(tensor, blocks)
    if not counts:
        size = wording.shape(blocks.shape) if blocks.shape else blocks.size
        return f"blocks of {size}", f"a positive size that divides the shape {shape}"
    scales = tensors[blocks.scales]
    if scales.dtype not in FLOATS:
        return f"scales of type {scales.dtype}", "a float type"
    if scales.elements not in counts:
        return wording.count(scales.elements, "scale"), wording.count(counts[0], "scale")
    if blocks.zero_points >= 0:
        zero_points = tensors[blocks.zero_points]
        if zero_points.elements != scales.elements:
            return wording.count(zero_points.elements, "zero point"), "one for each scale"
        if zero_points.dtype not in INTEGER_RANGE and zero_points.dtype not in FLOATS:
            return f"zero points of type {zero_points.dtype}", "a numeric type"
    return None


def _scale_counts(tensor: Tensor, blocks: Blocks) -> list[int]:
    """The numbers of scales that would fit. The schema leaves more than one reading open."""
    channels = [prod(tensor.shape[axis] for axis in blocks.axes)] if blocks.axes else []
    if blocks.shape:
        fits = len(blocks.shape) == len(tensor.shape) and all(
            side > 0 and extent % side == 0
            for extent, side in zip(tensor.shape, blocks.shape, strict=True)
        )
        return [tensor.elements // prod(blocks.shape)] if fits else []
    if blocks.size <= 0:
        return channels if blocks.size == 0 else []
    # Blocks run along the input axis: a dense layer's last, a matrix product's last but one.
    if all(extent % blocks.size for extent in tensor.shape[-2:]):
        return []
    per_channel = [n * extent // blocks.size for n in channels for extent in tensor.shape[-2:]]
    return [tensor.elements // blocks.size, *per_channel]


_NOT_POSITIVE = Cause(
    "not-positive", "{n} {tensor has|tensors have} block scales of 0 or below", "warning"
)


@rule(
    "QL111",
    "error",
    "{n} {tensor has|tensors have} infinite or NaN block scales",
    causes="not-positive",
)
def invalid_block_scale(visit: Visit) -> Iterator[Problem]:
    """A block's scale is NaN, infinite, zero or negative.

    NaN and infinity spread to the layer's output. A scale of 0, which a small one becomes in
    float16, is a warning: the block's weights are lost, and before LiteRT 2.5.1 XNNPACK refuses it.

    Fix: quantize again, keeping block scales from 6.1e-05 to 65504, the normal range of float16.
    """
    for tensor, blocks in visit.shared(_blockwise):
        if tensor in visit.withheld:
            continue
        scales = visit.model.subgraphs[tensor.subgraph].tensors[blocks.scales]
        if (extremes := visit.measures.extremes(scales, None)) is None:
            continue
        low, high = float(extremes[0][0]), float(extremes[1][0])
        finite = np.isfinite(low) and np.isfinite(high)
        if low <= 0 or not finite:
            found = f"a block scale of {wording.number(low if np.isfinite(high) else high)}"
            cause = _NOT_POSITIVE if finite else USUAL
            yield Problem(visit.graph.owner(tensor), scales, found, "finite scales above 0", cause)
