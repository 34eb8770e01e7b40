"""The further limits of the Ethos-U55, which the U65 shares."""

from collections.abc import Collection
from math import inf, prod

from qlint.ir.graph import Node
from qlint.ir.operands import axes_of, permutation_of
from qlint.support import wording
from qlint.targets.ethos_u import common, reading
from qlint.targets.ethos_u.reading import LAYERS, POOLS, UP_TO_16_BIT, extents, nhwc
from qlint.targets.framework import operands
from qlint.targets.framework.constraints import (
    AllOf,
    Constraint,
    EachTensor,
    When,
    check,
    typed,
    within,
)
from qlint.targets.framework.geometry import dilations, strides
from qlint.targets.framework.operands import indices
from qlint.targets.framework.table import ConstraintTable, by_operator

_STRIDE = 3
_AXIS = 1 << 16
_UPSCALES = (2, 4, 8)
_HALF_PIXEL_UPSCALE = 2

_TAKE_INT32 = (
    *reading.ARITHMETIC,
    *reading.RESHAPES,
    *("ARG_MAX", "BATCH_MATMUL", "FULLY_CONNECTED", "MIRROR_PAD", "NEG", "SUM", "TRANSPOSE"),
)

# The int32 permutations of NHWC that it can do, and the largest N, H, W and C for each.
_NHWC, _NWHC, _NHCW = (0, 1, 2, 3), (0, 2, 1, 3), (0, 1, 3, 2)
_INT32_TRANSPOSES: dict[tuple[int, ...], tuple[float, ...]] = {
    _NHWC: (inf, inf, inf, 1 << 15),
    _NWHC: (1, _AXIS, _AXIS, 1 << 14),
    _NHCW: (1, _AXIS, _AXIS, _AXIS),
}


def _forbidden(dtype: str, takers: Collection[str]) -> EachTensor:
    only = wording.listing(sorted(takers), most=len(takers))
    requirement = f"only {only} may have {dtype} activations"
    return common.excluded(f"{dtype}-activations", requirement, reading.feature_maps, dtype)


def _long_stride(node: Node) -> str | None:
    steps = strides(node)
    if max(steps) <= _STRIDE:
        return None
    sides = nhwc(node.output)[1:3]
    if all(step <= _STRIDE or side == 1 for step, side in zip(steps, sides, strict=True)):
        return None
    if reading.pads(node):
        return f"{wording.shape(steps)} with padding"
    return None if dilations(node) == (1, 1) else f"{wording.shape(steps)} with dilation"


def _transposed_strides(node: Node) -> str | None:
    steps = strides(node)
    moving = {a.stride for a in reading.window(node) if (a.extent, a.kernel, a.stride) != (1, 1, 1)}
    return None if moving <= {1} or moving == {2} else wording.shape(steps)


def _reduced_depth(node: Node) -> int:
    return nhwc(node.input)[-2 if node.op.option("adj_x") else -1]


def _arg_max_axis(node: Node) -> str | None:
    axes = indices(axes_of(node))[:1]
    return None if axes in ([], [-1], [len(extents(node.input)) - 1]) else f"axis {axes[0]}"


def _permutation(node: Node) -> tuple[int, ...]:
    """The permutation, with leading axes added to reach rank 4."""
    order = indices(permutation_of(node))
    added = max(4 - len(order), 0)
    return (*range(added), *(axis + added for axis in order))


def _transposed(node: Node) -> str:
    return f"{wording.shape(extents(node.input))} by {wording.shape(indices(permutation_of(node)))}"


def _int32_transpose(node: Node) -> str | None:
    order, (batch, height, width, depth) = _permutation(node), nhwc(node.input)
    if order == _NHCW:
        batch, height = 1, batch * height
    limits = _INT32_TRANSPOSES.get(order)
    shape = batch, height, width, depth
    if limits and all(extent <= limit for extent, limit in zip(shape, limits, strict=True)):
        return None
    return _transposed(node)


def _int32_transposes() -> str:
    def described(order: tuple[int, ...]) -> str:
        names = ("", "N x H", "W", "C") if order == _NHCW else "NHWC"
        pairs = zip(names, _INT32_TRANSPOSES[order], strict=True)
        limits = ", ".join(f"{name} <= {limit:,}" for name, limit in pairs if name and limit < inf)
        return f"{''.join('NHWC'[axis] for axis in order)} ({limits})"

    return wording.listing(map(described, _INT32_TRANSPOSES), "or")


def _transpose_span(node: Node) -> int | None:
    shape, order = extents(node.input), _permutation(node)
    if order == tuple(range(len(order))):
        return None
    if prod(shape[:-3]) == 1 and order[:-3] == tuple(range(len(order) - 3)):
        return max(shape[-3:], default=None)
    return prod(sorted(shape)[2:])


def _upscale(node: Node) -> str | None:
    before, after = nhwc(node.input)[1:3], nhwc(node.output)[1:3]
    if before == (1, 1) or not reading.static((node.input, node.output)):
        return None
    half_pixel = node.opcode == "RESIZE_BILINEAR" and node.op.option("half_pixel_centers")
    corner = int(node.op.option("align_corners"))
    factors = [
        1 if corner and new == 1 else (new - corner) / (old - corner) if old > corner else inf
        for old, new in zip(before, after, strict=True)
    ]
    if half_pixel:
        fits = set(factors) == {_HALF_PIXEL_UPSCALE}
    else:
        flat = (1, 1) in zip(after, factors, strict=True)
        fits = before == after or (max(factors) in _UPSCALES and (flat or len(set(factors)) == 1))
    found = f"{wording.shape(before)} to {wording.shape(after)}"
    return None if fits else found + " with half-pixel centers" * bool(half_pixel)


def _reversed_axes(node: Node) -> str | None:
    axes = axes_of(node)
    return f"axes {wording.shape(indices(axes))}" if axes.elements else None


_NO_INT32 = _forbidden("int32", _TAKE_INT32)
_NO_INT64 = _forbidden("int64", ("ARG_MAX",))
_ZERO_POINT = common.zero_points(
    "zero-point",
    "an activation's zero point must be 0 for int32, and not negative for uint8",
    reading.feature_maps,
    {"int32": (0, 0), "uint8": (0, inf)},
)
_MATRIX_PRODUCT = AllOf(
    typed(
        "matmul-type",
        "the input of a matrix product",
        operands.if_input(common.INTEGERS),
        ("int8",),
    ),
    within("matmul-inner", "the reduced axis of a matrix product", _reduced_depth, high=_AXIS),
    within("matmul-depth", "a matrix product's depth", lambda n: nhwc(n.output)[3], high=_AXIS),
)

_TABLE: ConstraintTable = [
    *common.weight_sum("weight-sum", common.WEIGHT_SUM, common.INTEGERS),
    (LAYERS, common.bias_limit(40)),
    (
        ("CONV_2D", *POOLS),
        check(
            "stride",
            f"strides must be at most {_STRIDE}, unless there is neither padding nor dilation, "
            "or the output is 1 along that axis",
            _long_stride,
        ),
    ),
    (
        "DEPTHWISE_CONV_2D",
        within("depthwise-stride", "depthwise strides", lambda n: max(strides(n)), high=_STRIDE),
    ),
    (
        "TRANSPOSE_CONV",
        check(
            "transposed-stride",
            "strides must both be 1 or both be 2, except 1 along an axis where the input and the "
            "kernel are 1",
            _transposed_strides,
        ),
    ),
    ("BATCH_MATMUL", _MATRIX_PRODUCT),
    (
        "FULLY_CONNECTED",
        When("the weights are computed", lambda node: node.weights.computed, _MATRIX_PRODUCT),
    ),
    ("ARG_MAX", within("arg-max-depth", "the depth", lambda n: nhwc(n.input)[3], high=127)),
    ("ARG_MAX", check("arg-max-axis", "the axis must be the last", _arg_max_axis)),
    (
        "TRANSPOSE",
        When(
            "the input is int32",
            lambda node: node.input.dtype == "int32",
            check(
                "int32-transpose",
                f"an int32 transpose must be from NHWC to {_int32_transposes()}",
                _int32_transpose,
            ),
        ),
        When(
            "the input has 8 or 16 bits",
            lambda node: node.input.dtype in UP_TO_16_BIT,
            within(
                "transpose-size",
                "each axis of a transpose in 3D, or else the product of all axes but any two,",
                _transpose_span,
                high=_AXIS,
            ),
        ),
    ),
    (
        reading.RESIZES,
        check(
            "resize-factor",
            f"a resize must keep the size, start from 1x1, or enlarge both sides by the same "
            f"factor of {wording.listing(map(str, _UPSCALES), 'or')}; bilinear with half-pixel "
            f"centers must start from 1x1 or enlarge by {_HALF_PIXEL_UPSCALE}",
            _upscale,
        ),
    ),
    ("REVERSE_V2", check("reverse-axis", "no axis may be reversed", _reversed_axes)),
]

OPERATORS = by_operator(common.TABLE, _TABLE)
GENERAL = [*common.general(common.INTEGERS), _NO_INT32, _NO_INT64, _ZERO_POINT]
EXEMPT: dict[Constraint, Collection[str]] = {
    **common.EXEMPT,
    _NO_INT32: _TAKE_INT32,
    _NO_INT64: ("ARG_MAX",),
    _ZERO_POINT: common.IGNORE_ZERO_POINTS,
}
