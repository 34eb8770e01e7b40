"""What Vela demands of a model before it places anything. There is no fallback from these."""

from math import isfinite, prod

import numpy as np

from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.ir.operands import axes_of, paddings_of, permutation_of
from qlint.ir.ops import SEQUENCE_LSTM
from qlint.support import wording
from qlint.targets.ethos_u import reading
from qlint.targets.ethos_u.reading import ARITHMETIC, EXTREMES, RESHAPES, WIDE, padded
from qlint.targets.framework import operands
from qlint.targets.framework.constraints import EachTensor, check, holds, one_of, typed
from qlint.targets.framework.geometry import Shape, broadcast
from qlint.targets.framework.operands import at, indices
from qlint.targets.framework.table import ConstraintTable

_UNARY = ("ABS", "ELU", "EXP", "GELU", "LEAKY_RELU", "RSQRT")
_FLOAT32_MAX = float(np.finfo(np.float32).max)

# An option of each operator whose options table Vela reads without looking whether it is there.
_OPTIONS = {
    "CONCATENATION": "axis",
    "DEPTHWISE_CONV_2D": "depth_multiplier",
    "FULLY_CONNECTED": "keep_num_dims",
    "SOFTMAX": "beta",
    "SPLIT": "num_splits",
}


def _shape(tensor: Tensor) -> Shape:
    """These checks read the stated shape, not the signature."""
    return tensor.shape or (1,)


def _is_dynamic(tensor: Tensor) -> bool:
    signature = tensor.signature or _shape(tensor)
    return min(signature[1:] or signature) < 0


def _shapes(node: Node) -> str:
    inputs = wording.listing(wording.shape(t.shape) for t in reading.input_maps(node))
    return f"{inputs} to {wording.shape(node.output.shape)}"


def _types(node: Node) -> str:
    return f"{wording.listing(t.dtype for t in node.data)} to {node.output.dtype}"


def _scales(node: Node) -> tuple[float, float] | None:
    source = node.input.quantization
    result = node.output.quantization
    return (source.scale, result.scale) if source.count and result.count else None


def _scale_change(node: Node) -> str:
    return " to ".join(map(wording.number, _scales(node) or ()))


def _ratio_is_finite(node: Node) -> bool:
    before, after = _scales(node) or (1, 1)
    if after and abs(before) <= abs(after) * _FLOAT32_MAX:
        return True
    return not (isfinite(before) and isfinite(after))  # which has a reason of its own


def _keeps_scale(node: Node) -> bool:
    before, after = _scales(node) or (1, 1)
    return before == after or not isfinite(before + after)


def _keeps_elements(node: Node) -> bool:
    same = node.input.elements == node.output.elements
    return same or _is_dynamic(node.input) or _is_dynamic(node.output)


def _groups_divide(node: Node) -> bool:
    if not (node.input.shape and node.weights.shape):
        return True
    depth, filters = node.input.shape[-1], node.weights.shape
    if not 0 < filters[-1] <= depth or depth % filters[-1]:
        return False
    return filters[0] % (depth // filters[-1]) == 0


def _multiplier_fits(node: Node) -> bool:
    multiplier: int = node.op.option("depth_multiplier")
    before, after = node.input.shape, node.output.shape
    return not (before and after) or before[-1] * multiplier == after[-1] >= 0


def _arithmetic_types_fit(node: Node) -> bool:
    dtype, result = node.input.dtype, node.output.dtype
    if dtype.startswith("uint") and result not in (dtype, "int32"):
        return False
    return node.operand(1).dtype == dtype and (dtype[:3] != "int" or result[:3] == "int")


def _broadcast(*shapes: Shape) -> Shape | None:
    """Vela takes the larger extent, even where that is a 1 beside a 0."""
    return broadcast(*shapes, merge=max)


def _output_is_broadcast(node: Node) -> bool:
    if node.input.shape == node.output.shape:
        return True
    shapes = [padded(tensor.shape) for tensor in node.data]
    return padded(node.output.shape) in (*shapes, _broadcast(*shapes))


def _batches_broadcast(node: Node) -> bool:
    shapes = [tensor.shape for tensor in reading.feature_maps(node)]
    first, second, result = (shape[:-2] for shape in shapes)
    return min(map(len, shapes)) >= 2 and _broadcast(first, second) == result


def _parts_fit(node: Node) -> bool:
    whole, axis = node.output.shape, node.op.option("axis")
    if not -len(whole) <= axis < len(whole):
        return False
    axis %= len(whole)
    before, after = whole[:axis], whole[axis + 1 :]
    parts = [tensor.shape for tensor in node.op.inputs]
    if any(part != (*before, *part[axis : axis + 1], *after) or not part[axis:] for part in parts):
        return False
    total = sum(part[axis] for part in parts if len(part) > axis)
    return bool(total == whole[axis] or node.output.signature[axis : axis + 1] == (-1,))


def _split_is_even(node: Node) -> bool:
    shape, axes, parts = node.input.shape, indices(axes_of(node)), node.op.option("num_splits")
    if not axes or not -len(shape) < axes[0] < len(shape):
        return False
    return bool(shape[axes[0]] > 0 and parts >= 0 and shape[axes[0]] % (parts or 1) == 0)


def _split_found(node: Node) -> str:
    axis = wording.listing(map(str, indices(axes_of(node)))) or "computed"
    return f"{wording.shape(node.input.shape)}, axis {axis}, {node.op.option('num_splits')} parts"


def _inferred_sizes(sizes: Tensor) -> str | None:
    values = indices(sizes)
    return wording.shape(values) if values.count(-1) > 1 else operands.not_constant(sizes)


def _padding_fits(node: Node) -> bool:
    if _is_dynamic(node.output):
        return True
    amounts, shape = indices(paddings_of(node)), _shape(node.input)
    grown = tuple(map(sum, zip(shape, amounts[::2], amounts[1::2], strict=False)))
    return len(grown) == len(shape) and grown == _shape(node.output)[: len(shape)]


def _padding_found(node: Node) -> str:
    return operands.not_constant(paddings_of(node)) or _shapes(node)


def _lstm_layout(node: Node) -> str | None:
    found = len(node.op.inputs), len(node.op.intermediates)
    if found == (24, 5) and len(node.input.shape) == len(node.output.shape) == 3:
        return None
    return f"{found[0]} inputs, {found[1]} intermediates, {_shapes(node)}"


SCALE_RATIO = holds(
    "scale-ratio",
    "the input's scale divided by the output's must be finite",
    _ratio_is_finite,
    _scale_change,
)
SAME_TYPE = holds(
    "type-change",
    "the output must have the input's type",
    lambda node: node.input.dtype == node.output.dtype,
    _types,
)

TABLE: ConstraintTable = [
    (
        tuple(_OPTIONS),
        check(
            "missing-options",
            "the operator must have its options table",
            lambda node: "none" if node.op.option(_OPTIONS[node.opcode], None) is None else None,
        ),
    ),
    ((*reading.POOLS, *_UNARY, *EXTREMES, "GATHER", "HARD_SWISH", SEQUENCE_LSTM), SAME_TYPE),
    (
        ARITHMETIC,
        holds(
            "arithmetic-types",
            "both inputs must have one type; the output must be signed if they are, and their "
            "type or int32 if they are unsigned",
            _arithmetic_types_fit,
            _types,
        ),
    ),
    (
        (*ARITHMETIC, *EXTREMES, *_UNARY, "SQUARED_DIFFERENCE"),
        holds(
            "elementwise-shapes",
            "the output's shape must be an input's, or their broadcast",
            _output_is_broadcast,
            _shapes,
        ),
    ),
    (
        RESHAPES,
        holds("reshape-scale", "a reshape must keep the scale", _keeps_scale, _scale_change),
        holds("reshape-size", "a reshape must keep the element count", _keeps_elements, _shapes),
    ),
    (
        "CONV_2D",
        holds(
            "convolution-groups",
            "the filter's depth must divide the input's, into groups that divide the filters",
            _groups_divide,
            lambda node: f"{wording.shape(node.weights.shape)} on {_shapes(node)}",
        ),
    ),
    (
        "DEPTHWISE_CONV_2D",
        holds(
            "depth-multiplier",
            "the output's depth must be the input's times depth_multiplier",
            _multiplier_fits,
            lambda node: f"{_shapes(node)} with multiplier {node.op.option('depth_multiplier')}",
        ),
    ),
    (
        "FULLY_CONNECTED",
        holds(
            "kept-rank",
            "with keep_num_dims, the output must have the input's rank",
            lambda node: (
                len(_shape(node.input)) == len(_shape(node.output))
                or not node.op.option("keep_num_dims")
            ),
            _shapes,
        ),
    ),
    (
        "BATCH_MATMUL",
        holds(
            "matmul-shapes",
            "all ranks must be at least 2, and the output's batch axes the inputs' broadcast",
            _batches_broadcast,
            _shapes,
        ),
    ),
    (
        "SOFTMAX",
        holds(
            "softmax-output",
            "SOFTMAX must keep its input's shape and type, or widen int8 to int16",
            lambda node: (
                _shape(node.input) == _shape(node.output)
                and (node.input.dtype == node.output.dtype or _types(node) == "int8 to int16")
            ),
            lambda node: f"{_types(node)}, {_shapes(node)}",
        ),
        check(
            "softmax-beta",
            "beta must not be negative",
            lambda node: wording.number(beta) if (beta := node.op.option("beta")) < 0 else None,
        ),
    ),
    (
        "CONCATENATION",
        holds(
            "concatenation-shapes",
            "the inputs must add up to the output along the axis, and match it elsewhere",
            _parts_fit,
            lambda node: f"{_shapes(node)} along axis {node.op.option('axis')}",
        ),
    ),
    (
        "SPLIT",
        holds(
            "split-axis",
            "the axis must be constant, above -rank and below rank, and divide into the parts",
            _split_is_even,
            _split_found,
        ),
    ),
    (
        "SPLIT_V",
        EachTensor(
            "split-sizes", "sizes must be constant, with at most one -1", at(1), _inferred_sizes
        ),
    ),
    (
        "PAD",
        one_of("pad-inputs", "PAD's input count", lambda node: len(node.op.inputs), (2,)),
        holds(
            "pad-shape",
            "a static output must be the input plus constant paddings",
            _padding_fits,
            _padding_found,
        ),
    ),
    (
        "HARD_SWISH ARG_MAX",
        typed(
            "eight-bit-input",
            "the input of HARD_SWISH and ARG_MAX",
            reading.first_map,
            reading.EIGHT_BIT,
        ),
    ),
    ("ARG_MAX", typed("arg-max-type", "the output of ARG_MAX", operands.outputs, WIDE)),
    (
        SEQUENCE_LSTM,
        typed("lstm-type", "an LSTM's input", reading.first_map, ("int8", "int16")),
        check(
            "lstm-layout",
            "an LSTM must have 24 inputs, 5 intermediates, and an input and output of rank 3",
            _lstm_layout,
        ),
    ),
    ("GATHER", typed("gather-indices", "GATHER's indices", at(1), ("int16", *WIDE))),
    (
        "TRANSPOSE",
        typed("permutation-type", "a permutation", at(1), ("int32", "uint32")),
        holds(
            "permutation-size",
            "a permutation must have an entry for each axis",
            lambda node: _shape(permutation_of(node))[-1] == len(_shape(node.input)),
            lambda n: f"{prod(permutation_of(n).shape)} for {wording.shape(n.input.shape)}",
        ),
    ),
]
