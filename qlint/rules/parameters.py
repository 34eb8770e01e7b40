"""QL10x: one tensor's scales, zero points, axis and statistics."""

from collections.abc import Iterator
from math import inf, prod

import numpy as np

from qlint.analysis.peaks import channel_peaks
from qlint.ir.dtypes import FLOATS, INTEGER_RANGE, NARROW
from qlint.ir.edits import SetAxis, SetParameters
from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import READS_SCALES, Trait
from qlint.ir.quantization import in_channel, same_parameters
from qlint.kernels import loading
from qlint.kernels.fact import LITERT
from qlint.kernels.limits import checks_bias
from qlint.rules.framework.rule import USUAL, Cause, Problem, rule
from qlint.rules.framework.visit import Visit
from qlint.support import wording


def _depending_on_parameters(visit: Visit) -> set[Tensor]:
    """The tensors whose parameters a kernel uses, or whose values it copies to unlike ones."""
    tensors: set[Tensor] = set()
    for node in visit.graph.select(*READS_SCALES, "MAX_POOL_2D"):  # XNNPACK checks the pool's
        tensors.update(node.op.inputs, node.op.outputs)
    for node in visit.graph.select(Trait.SAME_SCALE):
        sides = [tensor for tensor in (*node.data, *node.op.outputs) if tensor.quantized]
        if not all(same_parameters(side, sides[0]) for side in sides[1:]):
            tensors.update(sides)
    return tensors


def _is_computed_with(visit: Visit, tensor: Tensor) -> bool:
    return tensor.dtype in NARROW and tensor in visit.shared(_depending_on_parameters)


def _has_valid_scales(tensor: Tensor) -> bool:
    quantization = tensor.quantization
    return not quantization.count or 0 < quantization.min_scale <= quantization.max_scale < inf


_LEAST_NORMAL = 2.0**-126
_DIVIDE_BY_SCALES = ("ADD", "SUB", "SQUARED_DIFFERENCE")
_TOLERATED = Cause(
    "tolerated",
    "{n} {tensor has|tensors have} an invalid scale, though LiteRT's own kernels tolerate it",
    "warning",
)


@rule(
    "QL101",
    "error",
    "{n} {tensor has|tensors have} a scale that is not a positive, finite number",
    withholds="layers",
    obscures="what is computed from those scales",
    causes="tolerated",
)
def invalid_scale(visit: Visit) -> Iterator[Problem]:
    """A scale is zero, negative, infinite, NaN, or too small to be a normal float32.

    XNNPACK refuses such an activation. LiteRT's own kernels and TFLite Micro compute wrong
    numbers, or abort. The cause is usually NaN or constant values during calibration.

    It is a warning where the kernels get by: on a bias, whose scale they do not compute with, on
    a dead weight channel, and on negative weight scales. A tensor that is zero whatever its scale
    is not reported, unless ADD or its like would abort on it.

    Fix: look for NaN in the float model's outputs on the calibration data, then quantize again.
    """
    for tensor in visit.scaled_tensors(_has_abnormal_scale):
        if cause := _harm_of_invalid_scale(visit, tensor):
            scales = tensor.quantization.scales
            channel = int(np.argmin((scales >= _LEAST_NORMAL) & (scales < inf)))
            found = f"scale {wording.number(scales[channel])}{in_channel(tensor, channel)}"
            yield Problem(None, tensor, found, f"a finite scale above {_LEAST_NORMAL:.2g}", cause)


def _has_abnormal_scale(tensor: Tensor) -> bool:
    return not _LEAST_NORMAL <= tensor.quantization.min_scale <= tensor.quantization.max_scale < inf


def _harm_of_invalid_scale(visit: Visit, tensor: Tensor) -> Cause | None:
    quantization, node = tensor.quantization, visit.graph.owner(tensor)
    finite = -inf < quantization.min_scale <= quantization.max_scale < inf
    if node is None or tensor.dtype in FLOATS:
        return None
    neighbours = visit.graph.neighbours(tensor)
    if _has_valid_scales(tensor):  # so it is subnormal, which only XNNPACK's layers mind
        refused = tensor.dtype in ("int8", "uint8") and not tensor.constant
        return USUAL if refused and any(Trait.LAYER in n.row.traits for n in neighbours) else None
    if tensor is node.bias:
        if not (_has_valid_scales(node.input) and _has_valid_scales(node.weights)):
            return None  # it is their product, and they are reported
        if checks_bias(node):
            return None if finite else USUAL  # the bias rules judge a finite one
        return _TOLERATED
    if quantization.min_scale == quantization.max_scale == 0 and visit.measures.is_zero(tensor):
        return USUAL if any(other.opcode in _DIVIDE_BY_SCALES for other in neighbours) else None
    if not _is_computed_with(visit, tensor):
        return _TOLERATED if tensor.dtype in NARROW else None
    is_weights = tensor is visit.graph.stored(node.weights) and Trait.LAYER in node.row.traits
    usable = quantization.count > 1 or (quantization.scale < 0 and not checks_bias(node))
    if finite and is_weights and usable and not _loses_channel(visit, node, tensor):
        return _TOLERATED
    return USUAL


def _loses_channel(visit: Visit, node: Node, weights: Tensor) -> bool:
    """Whether a scale of 0 wipes out stored weights or a stored bias."""
    zeroed = weights.quantization.scales == 0
    axis = weights.quantization.axis
    peaks = (
        channel_peaks([weights], axis, visit.measures) if 0 <= axis < len(weights.shape) else None
    )
    biases = None if node.bias.dtype in FLOATS else node.bias.values()
    return any(
        values is not None and values.size == len(zeroed) and values.ravel()[zeroed].any()
        for values in (peaks, biases)
    )


_LOAD_CHECK = Cause("load", runtimes=frozenset({LITERT}), withholds="tensor")


@rule(
    "QL102",
    "error",
    "{n} {tensor has|tensors have} different numbers of scales and zero points",
    withholds="layers",
    repair="writes the missing zero points, where the file or the kernels say what they are.",
    causes="load",
)
def zero_point_count(visit: Visit) -> Iterator[Problem]:
    """A tensor has another number of zero points than of scales.

    LiteRT refuses to load the model. TFLite Micro repeats the first zero point, and takes a
    tensor with none for unquantized.

    Fix: write one zero point for each scale, even if they are all 0.
    """
    for tensor in visit.scaled_tensors(loading.has_other_zero_point_count):
        given = tensor.quantization
        repeated = given.zero_point_count and given.min_zero_point == given.max_zero_point
        found = wording.count(given.zero_point_count, "zero point")
        expected = wording.count(given.count, "zero point")
        symmetric = not given.zero_point_count and tensor.constant and tensor.dtype[0] == "i"
        fix = SetParameters(tensor, None, given.zero_point) if repeated or symmetric else None
        yield Problem(None, tensor, found, expected, _LOAD_CHECK if repeated else USUAL, fix=fix)


@rule(
    "QL103",
    "error",
    "{n} {tensor has|tensors have} a quantized_dimension that is not one of {its|their} axes",
    withholds="layers",
    repair="sets the axis.",
    causes="load",
)
def axis_out_of_range(visit: Visit) -> Iterator[Problem]:
    """`quantized_dimension` is not an axis of the tensor.

    LiteRT refuses to load the model, even if the tensor has only one scale. TFLite Micro and
    Vela do not look at the field. Converters from 2019 gave depthwise biases the weights' axis.

    Fix: convert again with a current converter, or set quantized_dimension as expected.
    """
    circle = visit.model.format == "circle"
    for tensor in visit.scaled_tensors(loading.has_axis_outside):
        count, axis = tensor.quantization.count, tensor.quantization.axis
        if count > 1 or not circle:  # ONE ignores the axis of one scale
            right = tensor.shape.index(count) if count in tensor.shape and count > 1 else 0
            found = f"quantized_dimension {axis} for shape {wording.shape(tensor.shape)}"
            fix = SetAxis(tensor, right) if count == 1 or tensor.shape.count(count) == 1 else None
            yield Problem(None, tensor, found, f"quantized_dimension {right}", _LOAD_CHECK, fix=fix)


@rule(
    "QL104",
    "error",
    "{n} {tensor has|tensors have} neither one scale nor one per channel",
    withholds="layers",
    obscures="what is computed from those scales",
)
def scale_count(visit: Visit) -> Iterator[Problem]:
    """The number of scales is neither 1 nor the length of the quantized axis.

    LiteRT refuses to load the model, and TFLite Micro refuses such a convolution. It happens when
    channels are pruned, or weights transposed, after quantization.

    Fix: quantize after changing the weights, or cut the scales along with the channels.
    """
    for tensor in visit.scaled_tensors(loading.has_other_scale_count):
        count, axis = tensor.quantization.count, tensor.quantization.axis
        channels = wording.count(tensor.shape[axis] if tensor.shape else 1, "scale")
        expected = _fitting_axis(visit, tensor) or f"{channels} along axis {axis}"
        yield Problem(None, tensor, f"{count} scales along axis {axis}", expected)


def _fitting_axis(visit: Visit, weights: Tensor) -> str | None:
    """If the scales are right for the layer's channels, it is the axis that is wrong."""
    node = visit.graph.owner(weights)
    if node and weights is visit.graph.stored(node.weights):
        axis = node.channel_axis(weights)
        if weights.shape[axis : axis + 1] == (weights.quantization.count,):
            return f"quantized_dimension {axis}"
    return None


_UNCHECKED_ZERO_POINT = Cause("tolerated", level="warning")


@rule(
    "QL105",
    "error",
    "{n} {tensor has|tensors have} a zero point that {its|their} type cannot hold",
    withholds="layers",
    causes="tolerated",
)
def zero_point_range(visit: Visit) -> Iterator[Problem]:
    """A zero point lies outside the range of the tensor's type.

    XNNPACK refuses the model. LiteRT's own kernels and TFLite Micro compute wrong numbers. It
    usually comes from changing uint8 to int8 and leaving the zero points as they were.

    Fix: when changing uint8 to int8, subtract 128 from the values and from the zero points.
    """
    for tensor in visit.scaled_tensors(_has_zero_point_outside):
        if node := visit.graph.owner(tensor):
            low, high = INTEGER_RANGE[tensor.dtype]
            least, most = tensor.quantization.min_zero_point, tensor.quantization.max_zero_point
            # DEQUANTIZE subtracts in 32 bits, so stored weights come out right.
            unpacked = tensor is not node.weights and tensor is visit.graph.stored(node.weights)
            harmful = _is_computed_with(visit, tensor) and not unpacked
            found = f"zero point {most if most > high else least}"
            expected = f"{low} to {high} for {tensor.dtype}"
            cause = USUAL if harmful else _UNCHECKED_ZERO_POINT
            yield Problem(None, tensor, found, expected, cause)


def _has_zero_point_outside(tensor: Tensor) -> bool:
    if tensor.dtype not in NARROW:
        return False
    low, high = INTEGER_RANGE[tensor.dtype]
    return tensor.quantization.min_zero_point < low or tensor.quantization.max_zero_point > high


@rule(
    "QL106",
    "note",
    "{n} float {tensor has|tensors have} a scale, which runtimes ignore",
    circle=False,
)
def scale_on_float(visit: Visit) -> Iterator[Problem]:
    """A float tensor has a scale.

    Runtimes ignore it, so the tensor is not quantized, though viewers show it as if it were.
    Code that dequantizes whatever has a scale will get wrong numbers.

    Fix: remove the parameters, or give the tensor the integer type that was meant.
    """
    for tensor in visit.scaled_tensors(lambda tensor: tensor.dtype in FLOATS):
        yield Problem(None, tensor, f"{tensor.dtype} with a scale", "no scale")


_NO_RANGE = Cause(
    "flat",
    "{n} {activation has|activations have} calibration statistics whose min equals their max",
    "note",
)


@rule(
    "QL107",
    "warning",
    "{n} {tensor has|tensors have} impossible min and max statistics",
    causes="flat",
)
def invalid_statistics(visit: Visit) -> Iterator[Problem]:
    """Calibration statistics are unpaired, of the wrong length, or have min above max.

    Runtimes ignore `min` and `max`, so this is no error. Quantizers derive scales from them, and
    a min above its max marks a tensor that calibration never reached.

    There may be one pair, or a pair for each channel, as TFLite's quantizers write them. MLIR
    counts otherwise: a pair for each position from the quantized dimension to the last, which is
    the product of those extents. That count passes too. It is not demanded, since it would fail
    per-channel weights whose channels come first. MLIR also wants the axis to be given, but a file
    cannot tell a missing axis from axis 0.

    Fix: calibrate again, on data that takes every branch of the model.
    """
    for tensor in visit.model.tensors:
        q = tensor.quantization
        if not (q.min_count or q.max_count) or tensor in visit.withheld:
            continue
        # With no scales the axis is often left at 0, so any axis's length will do.
        lengths = tensor.shape[q.axis : q.axis + 1] if q.count > 1 else tensor.shape
        counts = 1, *lengths, prod(tensor.shape[q.axis :])
        if q.min_count != q.max_count or q.min_count not in counts:
            found = f"{q.min_count} min and {q.max_count} max"
            yield Problem(None, tensor, found, "1 of each, or 1 of each per channel")
        elif not q.narrowest_statistics >= 0:
            found = f"max - min is {wording.number(q.narrowest_statistics)}"
            yield Problem(None, tensor, found, "min at most max")
        elif q.narrowest_statistics == 0 and _should_vary(visit, tensor):
            yield Problem(None, tensor, "min equals max", "min below max", _NO_RANGE)


def _should_vary(visit: Visit, tensor: Tensor) -> bool:
    computed = tensor in visit.graph.producers and visit.graph.stored(tensor) is ABSENT
    return computed and not visit.measures.is_zero(tensor)
