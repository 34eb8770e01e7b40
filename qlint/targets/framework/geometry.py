"""Broadcasting, and the windows of convolutions and pools. Pairs are (height, width)."""

from collections.abc import Callable
from itertools import zip_longest
from math import prod

from qlint.ir.graph import Node

Shape = tuple[int, ...]


def broadcast(*shapes: Shape, merge: Callable[[set[int]], int] = prod) -> Shape | None:
    """None if they do not fit. `merge` is given an axis's distinct extents: one, or 1 and one."""
    axes = [set(extents) for extents in zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(extents - {1}) > 1 for extents in axes):
        return None
    return tuple(map(merge, reversed(axes)))


def strides(node: Node, missing: int = 1) -> tuple[int, int]:
    return node.op.option("stride_h", missing), node.op.option("stride_w", missing)


def dilations(node: Node) -> tuple[int, int]:
    return node.op.option("dilation_h_factor", 1), node.op.option("dilation_w_factor", 1)


def pool_size(node: Node, missing: int = 1) -> tuple[int, int]:
    return node.op.option("filter_height", missing), node.op.option("filter_width", missing)


def overhangs(before: int, after: int, size: int, stride: int, dilation: int = 1) -> bool:
    """Whether the windows that turn one extent into another reach into padding."""
    return (after - 1) * stride + (size - 1) * dilation >= before
