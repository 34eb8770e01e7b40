"""The further operators and limits of the Ethos-U85."""

from collections.abc import Collection

import numpy as np

from qlint.ir.dtypes import INTEGER_RANGE
from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.support import wording
from qlint.targets.ethos_u import common, reading
from qlint.targets.ethos_u.reading import (
    COMPARISONS,
    EIGHT_BIT,
    LAYERS,
    RESIZES,
    UP_TO_16_BIT,
    extents,
    nhwc,
)
from qlint.targets.framework import operands
from qlint.targets.framework.constraints import (
    Constraint,
    EachOperator,
    Faults,
    When,
    check,
    constant,
    typed,
    within,
)
from qlint.targets.framework.context import Context
from qlint.targets.framework.table import ConstraintTable, by_operator

_MORE_OPERATORS = (
    *COMPARISONS,
    *reading.VARIABLES,
    *("CAST", "DIV", "GATHER", "SCATTER_ND", "SELECT", "SELECT_V2"),
    *("LOGICAL_AND", "LOGICAL_NOT", "LOGICAL_OR", "REDUCE_ALL", "REDUCE_ANY"),
)
_TYPES = (*common.INTEGERS, "bool")
_SIGNED, _UNSIGNED = INTEGER_RANGE["int8"], INTEGER_RANGE["uint8"]


def _corners(node: Node) -> bool:
    return bool(node.op.option("align_corners"))


def _half_pixel(node: Node) -> bool:
    """Vela takes a nearest-neighbor resize as half-pixel unless its corners are aligned."""
    implied = node.opcode == "RESIZE_NEAREST_NEIGHBOR" and not _corners(node)
    return implied or bool(node.op.option("half_pixel_centers"))


def _factors(node: Node) -> list[tuple[int, int]]:
    """Numerator and denominator, for the height and the width."""
    if not reading.static((node.input, node.output)):
        return []
    sides = zip(nhwc(node.output)[1:3], nhwc(node.input)[1:3], strict=True)
    return [(new - 1, old - 1) if _corners(node) and old > 1 else (new, old) for new, old in sides]


def _largest_factor(node: Node) -> int | None:
    return max((new // old for new, old in _factors(node)), default=None)


def _uneven_factor(node: Node) -> str | None:
    if nhwc(node.input)[1:3] == (1, 1):
        return None
    uneven = (
        (new, old) for new, old in _factors(node) if new % old or (new // old).bit_count() > 1
    )
    return next((f"{new}/{old}" for new, old in uneven), None)


def _collapsed(node: Node) -> str | None:
    return wording.shape(extents(node.output)) if any(not n for n, _ in _factors(node)) else None


def _gather_axis(node: Node) -> str | None:
    axis, batch_dims = node.op.option("axis"), node.op.option("batch_dims")
    if axis < 0:
        axis += len(extents(node.input))
    return None if axis == batch_dims else f"axis {axis}, batch_dims {batch_dims}"


def _repeated(indices: Tensor) -> str | None:
    values = indices.values()
    repeats = 0 if values is None else len(values) - len(np.unique(values))
    return wording.count(repeats, "repeat") if repeats else None


def _repeated_indices(node: Node, context: Context) -> Faults:
    if found := context.scanned(_repeated, node.operand(0)):
        yield node.operand(0), found


_INPUT_ZERO_POINT = common.zero_points(
    "input-zero-point",
    "an input's zero point must fit its type if that has 8 bits, and otherwise be 0",
    reading.input_maps,
    dict.fromkeys(_TYPES, (0, 0)) | {"int8": _SIGNED, "uint8": _UNSIGNED},
)
_OUTPUT_ZERO_POINT = common.zero_points(
    "output-zero-point",
    "an output's zero point must be from {} to {}, or from {} to {} for uint8".format(
        *_SIGNED, *_UNSIGNED
    ),
    operands.outputs,
    dict.fromkeys(_TYPES, _SIGNED) | {"uint8": _UNSIGNED},
)

_TABLE: ConstraintTable = [
    (_MORE_OPERATORS,),
    *common.weight_sum("weight-sum", common.WEIGHT_SUM, EIGHT_BIT),
    *common.weight_sum("weight-sum-int16", common.WEIGHT_SUM << 8, ("int16",)),
    (LAYERS, common.bias_limit(48)),
    (
        "MEAN",
        typed("mean-type", "the input of MEAN", operands.if_input(_TYPES), UP_TO_16_BIT),
    ),
    (
        RESIZES,
        check(
            "resize-mode",
            "align_corners and half_pixel_centers must not both be set",
            lambda node: "both" if _corners(node) and _half_pixel(node) else None,
        ),
        When(
            "pixel centers are half-pixel, or it is nearest-neighbor without aligned corners",
            _half_pixel,
            within("half-pixel-factor", "a half-pixel resize factor", _largest_factor, high=1024),
        ),
        When(
            "neither is so",
            lambda node: not _half_pixel(node),
            within("resize-limit", "a resize factor", _largest_factor, high=2048),
        ),
        check("resize-collapse", "with aligned corners, no side may shrink to 1", _collapsed),
    ),
    (
        "RESIZE_BILINEAR",
        check(
            "bilinear-factor",
            "a bilinear resize must start from 1x1, or enlarge each side by a power of two",
            _uneven_factor,
        ),
    ),
    ("GATHER", check("gather-axis", "the axis must equal batch_dims", _gather_axis)),
    (
        "SCATTER_ND",
        constant("scatter-constants", "the indices and the shape", lambda n: n.operands("index")),
        within("scatter-depth", "the indices' last axis", lambda n: nhwc(n.operand(0))[3], 1, 1),
        EachOperator("scatter-repeats", "no index may repeat", _repeated_indices),
    ),
]

OPERATORS = by_operator(common.TABLE, _TABLE)
GENERAL = [*common.general(_TYPES), _INPUT_ZERO_POINT, _OUTPUT_ZERO_POINT]
EXEMPT: dict[Constraint, Collection[str]] = {
    **common.EXEMPT,
    _INPUT_ZERO_POINT: common.IGNORE_ZERO_POINTS,
    _OUTPUT_ZERO_POINT: common.IGNORE_ZERO_POINTS,
}
