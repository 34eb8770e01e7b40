"""The operands, ranks, shapes and options that TFLite Micro's kernels insist on.

It plans its memory from the shapes in the file and infers none, so an operand that decides a
shape must be constant, and a stored shape must already be right.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import prod
from sys import maxsize

import numpy as np

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.operands import axes_of, paddings_of, permutation_of, steps_of
from qlint.ir.ops import (
    LSTM_BIASES,
    LSTM_CELL_STATE,
    LSTM_OUTPUT_STATE,
    LSTM_WEIGHTS,
    SEQUENCE_LSTM,
    SVDF_BIAS,
    SVDF_STATE,
)
from qlint.kernels.fact import subject
from qlint.support import wording
from qlint.targets.framework import operands
from qlint.targets.framework.constraints import (
    UNFUSED,
    EachOperator,
    EachTensor,
    Faults,
    Outcome,
    When,
    check,
    plain_lstm,
    ranked,
    within,
)
from qlint.targets.framework.context import Context
from qlint.targets.framework.geometry import Shape, broadcast
from qlint.targets.framework.operands import Tensors, at, indices, known_indices
from qlint.targets.framework.table import ConstraintTable
from qlint.targets.tflm.reading import CONVOLUTIONS, for_input, stored_bits

_OLD_SCALAR = (0,)  # how early converters wrote the shape of a scalar


def _as_int32(tensor: Tensor) -> list[int] | None:
    """What a kernel finds that takes its indices for int32: two halves for each int64."""
    values = known_indices(tensor)
    if values is None or tensor.dtype != "int64":
        return values
    return list(np.array(values, "<i8").view("<i4")[: len(values)].tolist())


def _without_data(tensor: Tensor) -> str | None:
    if tensor.computed:
        return "a computed tensor"
    return None if tensor.size and not tensor.external else "no data in the file"


def _constant(*positions: int) -> EachTensor:
    return EachTensor(
        "computed-shape",
        "an operand that decides the output's shape must be constant",
        at(*positions),
        _without_data,
    )


def _rank(low: int, high: int | None, tensors: Tensors = operands.first_input) -> EachTensor:
    if high is None or low == 0:
        bounds = f"at least {low}" if high is None else f"at most {high}"
    else:
        bounds = str(low) if low == high else f"{low} to {high}"
    ranks = range(low, maxsize if high is None else high + 1)
    return ranked(f"rank-{bounds.replace(' ', '-')}", f"the rank must be {bounds}", tensors, ranks)


def _settled(node: Node) -> bool:
    """Whether no shape holds a -1, which a RESHAPE fills in as the model loads."""
    return all(min(t.shape, default=0) >= 0 for t in (*node.op.inputs, *node.op.outputs))


def _stores(
    compute: Callable[[Node], Sequence[int] | None],
    only_size: bool = False,
    outcome: Outcome | None = None,
) -> EachOperator:
    """`compute` gives the output shape that the kernel works out, or None if it is unknown."""

    def fault(node: Node) -> str | None:
        stored = node.output.shape
        shape = compute(node) if _settled(node) else None
        if shape is None or (prod(shape) == prod(stored) if only_size else tuple(shape) == stored):
            return None
        return f"{wording.shape(stored)}, where the kernel makes {wording.shape(shape)}"

    code = "stale-shape" if outcome else "stored-shape"
    return check(code, "the output's stored shape must be the one computed", fault, outcome)


def _fitting(fits: Callable[[Node], bool]) -> EachOperator:
    def fault(node: Node) -> str | None:
        if not _settled(node) or fits(node):
            return None
        shapes = (wording.shape(t.shape) for t in node.op.inputs if t is not ABSENT)
        return f"{wording.listing(shapes)} to {wording.shape(node.output.shape)}"

    return check("operand-shapes", "the operands' stored shapes must fit together", fault)


def _elementwise(node: Node) -> Shape | None:
    return broadcast(*(tensor.shape for tensor in node.op.inputs))


def _unbroadcast(node: Node) -> Shape | None:
    return node.input.shape if len({tensor.shape for tensor in node.data}) == 1 else None


def _reshapes(node: Node) -> str | None:
    shape, count = node.output.shape, node.input.elements
    if shape == _OLD_SCALAR and len(node.op.inputs) == 1:
        shape = ()
    known = prod(extent for extent in shape if extent != -1)
    stretches = shape.count(-1) == 1 and known > 0 and count % known == 0
    if stretches or (count == known and -1 not in shape) or -1 in node.input.shape:
        return None
    return f"{wording.shape(node.input.shape)} to {wording.shape(shape)}"


def _empty_outputs(node: Node, _: Context) -> Faults:
    for tensor in node.op.outputs:
        shape = tensor.shape
        if min(shape, default=1) > 0 or shape == _OLD_SCALAR:
            continue
        if node.opcode != "RESHAPE" or not all(extent > 0 or extent == -1 for extent in shape):
            yield tensor, wording.shape(shape)


def _padded(node: Node) -> Shape | None:
    amounts = _as_int32(paddings_of(node))
    if amounts is None:
        return None
    return tuple(
        extent + sum(amounts[2 * n : 2 * n + 2]) for n, extent in enumerate(node.input.shape)
    )


def _given_shape(node: Node) -> list[int] | None:
    return known_indices(node.operand(0 if node.opcode == "FILL" else 1))


def _expanded(node: Node) -> Shape | None:
    shape, axes = node.input.shape, _given_axes(node)
    if not axes:
        return None
    axis = axes[0] + (len(shape) + 1) * (axes[0] < 0)
    return *shape[:axis], 1, *shape[axis:]


def _sliced(node: Node) -> Shape | None:
    """The kernel knows no ellipsis, new axis or offset, and takes one range for each axis."""
    begins, ends, strides = map(_as_int32, node.op.inputs[1:])
    if begins is None or ends is None or strides is None or _strides(node):
        return None
    open_begin, open_end, shrink = (
        node.op.option(f"{name}_mask") for name in ("begin", "end", "shrink_axis")
    )
    ranges = zip(node.input.shape, begins, ends, strides, strict=False)
    shape = []
    for axis, (extent, begin, end, step) in enumerate(ranges):
        bit = 1 << axis
        taken = slice(None if open_begin & bit else begin, None if open_end & bit else end, step)
        if not shrink & bit:
            shape.append(len(range(extent)[taken]))
    return tuple(shape)


def _strides(node: Node) -> str | None:
    strides, rank = _as_int32(steps_of(node)), len(node.input.shape)
    if strides is None or (len(strides) >= rank and all(strides[:rank])):
        return None
    return f"{wording.shape(strides)} for rank {rank}"


def _blocked(node: Node) -> bool:
    side, shape = node.op.option("block_size"), node.input.shape
    if len(shape) != 4:
        return True
    return side > 0 and not (
        shape[3] % side**2
        if node.opcode == "DEPTH_TO_SPACE"
        else shape[1] % side or shape[2] % side
    )


def _multipliable(node: Node) -> bool:
    left, right = node.input.shape, node.weights.shape
    if min(len(left), len(right)) < 2:
        return True
    rows, inner = left[-2:][:: -1 if node.op.option("adj_x") else 1]
    depth, columns = right[-2:][:: -1 if node.op.option("adj_y") else 1]
    batch, stored = broadcast(left[:-2], right[:-2]), node.output.shape
    if batch is None or inner != depth:
        return False
    return len(batch) + 2 <= len(stored) and prod(batch) * rows * columns == prod(stored)


def _selects(node: Node) -> bool:
    tensors = node.op.inputs
    unchecked = len({t.shape for t in tensors}) == 1 or all(t.elements == 1 for t in tensors)
    return unchecked or _elementwise(node) == node.output.shape


def _updates(node: Node) -> bool:
    whole, part, start = (tensor.shape for tensor in node.op.inputs)
    inside = len(part) == len(whole) and all(map(int.__le__, part, whole))
    return inside and start == (len(whole),)


def _looks_up(node: Node) -> bool:
    (ids, rows), stored = node.op.inputs, node.output.shape
    return len(stored) >= len(rows.shape) and ids.elements * prod(rows.shape[1:]) <= prod(stored)


def _svdf_fits(node: Node) -> bool:
    source, features, times, bias, state = (tensor.shape for tensor in node.op.inputs)
    rank = node.op.option("rank")
    if {len(source), len(features), len(times)} != {2} or rank == 0 or features[0] % rank:
        return False
    (batch, depth), filters = source, features[0]
    units = filters // rank
    return (
        (features[1], times[0]) == (depth, filters)
        and bias[:1] in ((), (units,))
        and (state, node.output.shape) == ((batch, times[1] * filters), (batch, units))
    )


def _lstm_fits(node: Node) -> bool:
    source = node.input.shape
    states = [node.operand(n) for n in (LSTM_OUTPUT_STATE, LSTM_CELL_STATE)]
    if len(source) < 3 or len(states[0].shape) < 2:
        return False
    batch, units = source[1 if node.op.option("time_major") else 0], states[0].shape[1]
    shapes = [(units, source[2])] * 4 + [(units, units)] * 4 + [(units,)] * 4
    gates = map(node.operand, (*LSTM_WEIGHTS, *LSTM_BIASES))
    return (
        all(t is ABSENT or t.shape == shape for t, shape in zip(gates, shapes, strict=True))
        and all(state.elements == batch * units for state in states)
        and node.output.shape == (*source[:2], units)
    )


def _axes(
    read: Callable[[Node], Sequence[int] | None], negative: bool = True, code: str = "axis-range"
) -> EachOperator:
    def fault(node: Node) -> str | None:
        rank, axes = len(subject(node).shape), read(node) or ()
        inside = all(-rank * negative <= axis < rank for axis in axes)
        return None if inside else f"{wording.shape(axes)} for rank {rank}"

    return check(
        code, f"axes must be {'inside' if negative else 'from 0 to below'} the rank", fault
    )


def _given_axes(node: Node) -> list[int] | None:
    return known_indices(axes_of(node))


def _reduced_axes(node: Node) -> list[int] | None:
    return _given_axes(node) if subject(node).shape else None


def _scattered_axes(node: Node) -> str | None:
    rank = len(node.input.shape)
    axes = sorted(axis + rank * (axis < 0) for axis in indices(axes_of(node)))
    return wording.shape(axes) if any(b - a != 1 for a, b in pairwise(axes)) else None


def _squeezes(node: Node) -> bool:
    shape = node.input.shape
    axes = node.op.option("squeeze_dims", ())
    if not all(-len(shape) <= axis < len(shape) and shape[axis] == 1 for axis in axes):
        return False
    dropped = {axis % len(shape) for axis in axes}
    kept = [size for n, size in enumerate(shape) if (n not in dropped if axes else size != 1)]
    room = len(kept) <= len(node.output.shape) and all(map(int.__le__, kept, node.output.shape))
    return room and stored_bits(node.input) == stored_bits(node.output)


def _missing_row(node: Node) -> str | None:
    lookup = node.opcode == "EMBEDDING_LOOKUP"
    shape = (node.weights if lookup else node.input).shape
    axis = node.op.option("axis")
    if not -len(shape) <= axis < len(shape) or shape[axis] < 0:
        return None
    rows = indices(node.operand(0 if lookup else 1))
    outside = [str(row) for row in rows if not 0 <= row < shape[axis]]
    return f"{wording.listing(outside)} of {shape[axis]:,}" if outside else None


def _bias_left_out(position: int) -> EachOperator:
    return check(
        "bias-left-out",
        "the bias must be present, since the kernel crashes on one that is marked absent",
        lambda node: "no bias" if node.op.inputs[position:][:1] == (ABSENT,) else None,
    )


def _state(*positions: int) -> EachTensor:
    return EachTensor(
        "state-not-variable",
        "a recurrent layer's state must be marked as a variable",
        at(*positions),
        lambda tensor: None if tensor.variable else "a plain tensor",
    )


def _both_corner_modes(node: Node) -> str | None:
    return "both" if all(map(node.op.option, ("align_corners", "half_pixel_centers"))) else None


def _input_count(node: Node) -> int:
    return len(node.op.inputs)


_IMAGES = ranked(
    "image-rank",
    "the input and output must have rank 4, which the kernel takes for granted",
    operands.input_and_output,
    [4],
    Outcome.WRONG,
)
_KEEPS_SHAPE = _stores(lambda node: node.input.shape)
_SAME_SHAPES = _fitting(lambda node: _unbroadcast(node) is not None)

NO_EMPTY_OUTPUT = EachOperator(
    "empty-output", "an output's stored extents must all be positive", _empty_outputs
)

TABLE: ConstraintTable = (
    # Operands that must be constant
    ("FILL SPLIT", _constant(0)),
    ("BROADCAST_TO EXPAND_DIMS PAD PADV2 TRANSPOSE", _constant(1)),
    ("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", _constant(1)),
    ("SPLIT_V", _constant(2)),
    ("STRIDED_SLICE", _constant(1, 2, 3)),
    # Ranks
    ("CUMSUM GATHER GATHER_ND SOFTMAX", _rank(1, None)),
    ("EMBEDDING_LOOKUP", _rank(1, 1, at(0)), _rank(2, None, operands.weights)),
    ("L2_NORMALIZATION STRIDED_SLICE", _rank(0, 4)),
    ("PAD PADV2 SLICE TRANSPOSE", _rank(0, 5)),
    ("BROADCAST_TO", _rank(0, 5, operands.input_and_output)),
    ("CONCATENATION", _rank(0, 6, operands.data)),
    ("DYNAMIC_UPDATE_SLICE REVERSE_V2", _rank(0, 6)),
    ("SQUEEZE", _rank(0, 8)),
    ("EXPAND_DIMS", _rank(0, 7)),
    ("BATCH_MATMUL", _rank(2, 5, at(0, 1))),
    ("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", _rank(3, 4, operands.input_and_output)),
    ("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", _rank(4, 4), _rank(0, 4, operands.outputs)),
    ("PRELU", for_input("float32", _rank(0, 4, operands.outputs))),
    ("DEPTH_TO_SPACE SPACE_TO_DEPTH L2_POOL_2D", _rank(4, 4, operands.input_and_output)),
    ("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", _rank(1, 1, at(1))),
    ("BROADCAST_TO REVERSE_V2 TRANSPOSE", _rank(1, 1, at(1))),
    ("BROADCAST_ARGS", _rank(1, 1, lambda node: (*node.op.inputs, node.output))),
    ("FILL", _rank(1, 1, at(0)), _rank(0, 0)),
    ("MIRROR_PAD", _rank(2, 2, at(1))),
    ((*CONVOLUTIONS, "AVERAGE_POOL_2D", "MAX_POOL_2D"), _IMAGES),
    # Stored shapes
    ("CEIL ROUND EXP LOG_SOFTMAX CUMSUM", _KEEPS_SHAPE),
    (
        "RESHAPE",
        check("reshape-size", "the stored shapes must hold equally many values", _reshapes),
    ),
    ("PAD PADV2", _stores(_padded)),
    ("PAD PADV2 MIRROR_PAD", _fitting(lambda n: paddings_of(n).elements == 2 * len(n.input.shape))),
    ("EXPAND_DIMS", _stores(_expanded)),
    ("SQUEEZE", _fitting(_squeezes)),
    ("STRIDED_SLICE", _stores(_sliced)),
    ("FILL", _stores(_given_shape)),
    (
        "BROADCAST_TO",
        _stores(_given_shape),
        _fitting(lambda node: broadcast(node.input.shape, node.output.shape) == node.output.shape),
    ),
    ("ADD SUB MUL DIV", _stores(_unbroadcast, only_size=True)),
    (
        "ADD SUB MUL DIV",
        When(
            "it broadcasts",
            lambda node: _unbroadcast(node) is None,
            _stores(_elementwise, only_size=True, outcome=Outcome.WRONG),
        ),
    ),
    (
        "ABS DEQUANTIZE HARD_SWISH LEAKY_RELU LOGISTIC MAXIMUM MINIMUM QUANTIZE RELU RELU6 RSQRT "
        "SOFTMAX SQUARED_DIFFERENCE TANH",
        _stores(_elementwise, only_size=True, outcome=Outcome.WRONG),
    ),
    ("ADD_N", _SAME_SHAPES),
    ("BATCH_MATMUL", _fitting(_multipliable)),
    ("DEPTH_TO_SPACE SPACE_TO_DEPTH", _fitting(_blocked)),
    ("DYNAMIC_UPDATE_SLICE", _fitting(_updates)),
    ("EMBEDDING_LOOKUP", _fitting(_looks_up)),
    ("SELECT_V2", _fitting(_selects)),
    ("IF", _fitting(lambda node: node.operand(0).elements == 1)),
    # Axes
    ("CUMSUM REVERSE_V2 SPLIT SPLIT_V", _axes(_given_axes)),
    ("REDUCE_ALL REDUCE_MAX REDUCE_MIN", _axes(_reduced_axes)),
    ("MEAN SUM", for_input("float32", _axes(_reduced_axes))),
    (
        "GATHER EMBEDDING_LOOKUP",
        check("index-range", "constant indices must be from 0 to below the extent", _missing_row),
    ),
    ("GATHER", _axes(lambda node: [node.op.option("axis")])),
    (
        "TRANSPOSE",
        _axes(lambda n: _as_int32(permutation_of(n)), negative=False, code="permutation"),
        _fitting(lambda node: permutation_of(node).elements == len(node.input.shape)),
    ),
    ("REVERSE_V2", check("adjacent-axes", "the reversed axes must be adjacent", _scattered_axes)),
    ("STRIDED_SLICE", check("slice-strides", "each axis must have a non-zero stride", _strides)),
    (
        "GATHER_ND",
        within("index-depth", "an index's length", lambda n: prod(n.operand(1).shape[-1:]), high=5),
    ),
    # Operand counts and options
    ("CONCATENATION", within("input-count", "the number of inputs", _input_count, high=10)),
    ("ADD_N", within("addend-count", "the number of addends", _input_count, low=2)),
    ("CONCATENATION L2_NORMALIZATION", UNFUSED),
    (
        "RESIZE_BILINEAR",
        check(
            "corner-modes",
            "align_corners and half_pixel_centers must not both be set",
            _both_corner_modes,
        ),
    ),
    ("DEPTHWISE_CONV_2D", _bias_left_out(2)),
    ("SVDF", _bias_left_out(SVDF_BIAS), _state(SVDF_STATE), _fitting(_svdf_fits)),
    (
        SEQUENCE_LSTM,
        within("lstm-inputs", "an LSTM's number of inputs", _input_count, 24, 24),
        plain_lstm((*LSTM_WEIGHTS, *LSTM_BIASES)),
        _state(LSTM_OUTPUT_STATE, LSTM_CELL_STATE),
        _fitting(_lstm_fits),
    ),
)
