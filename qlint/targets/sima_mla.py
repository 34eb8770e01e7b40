"""SiMa's MLA, as its 2022 SDK judged models that were already quantized.

That SDK judges TVM Relay operators, so which TFLite operator each one stands for is inferred. It
does not publish its numeric limits; those here are the ones that SiMa documents for a later SDK.
"""

from collections.abc import Callable

from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.support import wording
from qlint.targets.framework import operands, remedies
from qlint.targets.framework.constraints import (
    Outcome,
    When,
    check,
    one_of,
    ranked,
    shaped,
    typed,
    within,
)
from qlint.targets.framework.geometry import overhangs, pool_size, strides
from qlint.targets.framework.table import ConstraintTable, by_operator
from qlint.targets.framework.target import Target

_ELEMENTWISE = ("ADD", "SUB", "MUL")
_RANKS = (4, 5)
_ACCURATE_FACTOR = 63
_SPATIAL = ("height", "width")


def _option(field: str, default: int = 0) -> Callable[[Node], int]:
    return lambda node: int(node.op.option(field, default))


def _arrays(node: Node) -> list[Tensor]:
    """The inputs, but for an element-wise operator's scalars."""
    return [t for t in node.data if t.elements != 1 or node.opcode not in _ELEMENTWISE]


def _broadcasts(node: Node) -> str | None:
    shapes = dict.fromkeys(tensor.shape for tensor in _arrays(node))
    return wording.listing(map(wording.shape, shapes)) if len(shapes) > 1 else None


def _joins_batches(node: Node) -> str | None:
    axis = node.op.option("axis")
    return f"axis {axis}" if axis in (0, -len(node.output.shape)) else None


def _is_global(node: Node) -> bool:
    return pool_size(node) == node.input.shape[1:3] and node.output.shape[1:3] == (1, 1)


def _extents(node: Node) -> list[tuple[int, int]]:
    """The height before and after, then the width."""
    return list(zip(node.input.shape[1:3], node.output.shape[1:3], strict=False))


def _padding(node: Node) -> str | None:
    axes = zip(_extents(node), pool_size(node, missing=0), strides(node, missing=0), strict=False)
    padded = any(overhangs(old, new, size, stride) for (old, new), size, stride in axes)
    return "a window that reaches into the padding" if padded else None


def _resizes(allowed: Callable[[int, int], bool]) -> Callable[[Node], str | None]:
    def fault(node: Node) -> str | None:
        extents = _extents(node)
        if all(allowed(before, after) for before, after in extents):
            return None
        return " and ".join(f"{before} to {after}" for before, after in extents)

    return fault


def _doubles(before: int, after: int) -> bool:
    return 0 < before <= after and after % before == 0 and (after // before).bit_count() == 1


_INT8 = typed("not-int8", "activations and weights", operands.values, ["int8"])
_RANK = ranked(
    "input-rank", f"an input's rank must be {' or '.join(map(str, _RANKS))}", operands.data, _RANKS
)
_BATCH = shaped(
    "batch-size",
    "an input's first axis must have size 1",
    _arrays,
    lambda shape: shape[:1] in ((), (1,)),
)
_NO_BROADCAST = check(
    "broadcast", "the inputs must have one shape, unless one holds a single value", _broadcasts
)
# The 2022 checker asks no more of a convolution than of every operator.
_CONVOLUTION = [
    within(
        f"{kind}-{side}",
        f"for later SDKs, the {kind} in {side}",
        _option(field.format(side[0]), 1),
        1,
        most,
        Outcome.CAUTION,
    )
    for kind, field, most in (("stride", "stride_{}", 31), ("dilation", "dilation_{}_factor", 63))
    for side in _SPATIAL
]
_POOL = [
    When(
        "the window is not the whole input",
        lambda node: not _is_global(node),
        within(f"window-{side}", f"the window's {side}", _option(f"filter_{side}"), high=127),
    )
    for side in _SPATIAL
]
_UNPADDED = check(
    "padded-average",
    "an average should not be padded, since the MLA counts the padding and TFLite does not",
    _padding,
    Outcome.CAUTION,
)
_TRANSPOSE_CONV = [
    one_of(
        f"transpose-stride-{side}",
        f"the stride in {side}",
        _option(f"stride_{side[0]}"),
        (1, 2, 4, 8, 16),
    )
    for side in _SPATIAL
]
_BILINEAR = [
    check(
        "bilinear-factor",
        f"a bilinear resize should enlarge at most {_ACCURATE_FACTOR} times, or it loses accuracy",
        _resizes(lambda before, after: after <= _ACCURATE_FACTOR * before),
        Outcome.CAUTION,
    ),
    check(
        "half-pixel",
        "a bilinear resize should set half_pixel_centers, which some SDK releases need",
        lambda node: None if node.op.option("half_pixel_centers") else "not set",
        Outcome.CAUTION,
    ),
]

_TABLE: ConstraintTable = (
    (_ELEMENTWISE, _NO_BROADCAST),
    ("CONV_2D DEPTHWISE_CONV_2D", *_CONVOLUTION),
    ("TRANSPOSE_CONV", *_TRANSPOSE_CONV),
    ("LEAKY_RELU",),
    ("AVERAGE_POOL_2D MAX_POOL_2D", *_POOL),
    ("AVERAGE_POOL_2D", _UNPADDED),
    ("CONCATENATION", check("batch-axis", "the joined axis must not be the first", _joins_batches)),
    ("RESIZE_BILINEAR", *_BILINEAR),
    (
        "RESIZE_NEAREST_NEIGHBOR",
        check("nearest-factor", "each side must grow by a power of two", _resizes(_doubles)),
    ),
)

TARGETS = (
    Target(
        name="sima-mla",
        title="SiMa MLA (2022 SDK)",
        tool="the checker of SiMa's 2022 SDK",
        source=(
            "the checker for pre-quantized models in SiMa's 2022 SDK, with numeric limits from "
            "the documentation of its later model compiler"
        ),
        verified=(
            "Not verified: there is no SiMa compiler to test against, so the tests only check "
            "both sides of each condition as it is written here. The mapping from Relay to "
            "TFLite operators is inferred. Biases and shape operands are taken to be exempt from "
            "int8, any tensor of one value to be a scalar, and fused activations to be accepted. "
            "That checker accepts any convolution that meets the conditions for every operator, "
            "so the later limits on its stride and dilation are only cautions. "
            "Later SDKs take many more operators, and broadcasting."
        ),
        failure=Outcome.CPU,
        general=(_INT8, _RANK, _BATCH),
        exempt={_RANK: _ELEMENTWISE},
        operators=by_operator(_TABLE),
        remedies=remedies.ACCELERATOR,
        caveat="an estimate for the 2022 SDK, with no SiMa compiler to test against",
    ),
)
