"""Arithmetic on the biases of many convolutions and dense layers at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from math import inf, sqrt
from typing import TYPE_CHECKING

import numpy as np

from qlint.analysis.measures import eight_bit_step, output_limits
from qlint.ir.dtypes import FLOATS, NARROW
from qlint.ir.graph import Node
from qlint.ir.model import Quantization, Storage
from qlint.ir.quantization import real_range
from qlint.support.ragged import Ragged, runs

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from qlint.support.ragged import Indices

# Converters are within 1.5e-7 of the product, and the faults seen in real models start at 0.06.
ROUNDING = 1e-5


def with_drifting_bias(nodes: Sequence[Node]) -> list[Node]:
    """The layers whose bias scales are not input scale x weight scale.

    Each must have as many weight scales as bias scales, and at least one.
    """
    if not nodes:
        return []
    weights = [node.weights.quantization for node in nodes]
    counts = np.array([quantization.count for quantization in weights])
    products = _scales(weights, counts)
    products *= np.repeat(np.array([n.input.quantization.scale for n in nodes], "f4"), counts)
    drift = np.abs(_scales([node.bias.quantization for node in nodes], counts) - products)
    drifting = Ragged(drift > ROUNDING * np.abs(products), counts).reduce(np.logical_or)
    return list(compress(nodes, drifting.tolist()))


def _scales(all_parameters: Sequence[Quantization], counts: Indices) -> NDArray[np.float32]:
    starts = np.array([quantization.scale_start for quantization in all_parameters])
    return all_parameters[0].pool[0][runs(starts, counts)]


def real_bias(node: Node) -> NDArray[np.float64] | None:
    """A layer's bias in real numbers, if it can be read and has the scales for that."""
    bias, values = node.bias, node.bias.values()
    if values is not None and bias.dtype in FLOATS:
        return values.astype(np.float64)
    if values is None or bias.quantization.count not in (1, len(values)):
        return None
    return values.astype(np.float64) * bias.quantization.scales


_INT32_LIMIT = 1 << 31
# Working int32 biases stay below 0.75 of the limit. An int64 one may be anything but the limit.
_CLAMPED_FROM = {"int32": int(0.99 * _INT32_LIMIT), "int64": _INT32_LIMIT - 1}
_FEWEST_PEERS = 4
_BOTH_SIGNS = 0.1  # an input takes both if this much of its range lies on either side of 0
_FAIR_SHARE = 0.4


def clamped_biases(nodes: Sequence[Node]) -> Iterator[tuple[Node, Indices]]:
    """The layers whose bias was clamped to int32, each with the channels where it was."""
    groups: dict[tuple[Storage, str], list[Node]] = defaultdict(list)
    for node in nodes:
        bias = node.bias
        if bias.dtype in _CLAMPED_FROM and bias.storage:
            groups[bias.storage, bias.dtype].append(node)
    for (storage, dtype), group in groups.items():
        values, least = storage.joined([node.bias for node in group]), _CLAMPED_FROM[dtype]
        far = (values >= least) | (values <= -least)
        if not far.any():
            continue
        biases = Ragged(values, np.array([node.bias.elements for node in group]))
        for number in np.flatnonzero(Ragged(far, biases.lengths).reduce(np.logical_or)).tolist():
            part = slice(*biases.bounds[number : number + 2])
            if int(values[part].min()) >= -_INT32_LIMIT and int(values[part].max()) <= _INT32_LIMIT:
                yield group[number], np.flatnonzero(far[part])


def overflow_error(node: Node) -> float:
    """What it costs a layer that sums overflow, as a root mean square in 8-bit steps.

    An int32 bias at the very limit overflows with every sum of its own sign, which flips it.
    """
    bias, stored, step = real_bias(node), node.bias.values(), eight_bit_step(node.output)
    if bias is None or stored is None or node.bias.dtype != "int32" or not step > 0:
        return 0
    at_limit = np.flatnonzero(np.abs(stored.astype(np.int64)) >= _INT32_LIMIT - 1)
    flipped = bias[at_limit[_have_sums_of_sign(node, at_limit, np.sign(stored[at_limit]))]]
    errors = np.clip(flipped, *output_limits(node)) - np.clip(-flipped, *output_limits(node))
    return sqrt(np.square(errors).sum() / 2 / len(bias)) / step


def _have_sums_of_sign(node: Node, channels: Indices, signs: Indices) -> NDArray[np.bool_]:
    """Behind a ReLU no input is negative, so it takes a fair share of weights of that sign."""
    weights, axis = node.weights, node.row.axis
    fits = weights.shape[axis : axis + 1] == (node.bias.elements,) and weights.elements > 0
    values = weights.values() if fits and node.input.dtype in NARROW else None
    if values is None or not len(channels):
        return np.zeros(len(channels), bool)
    rows = np.moveaxis(values.reshape(weights.shape), axis, 0)[channels].reshape(len(channels), -1)
    rows = (rows.astype(np.int64) - weights.quantization.zero_point) * signs[:, None]
    low, high = real_range(node.input)
    total = np.abs(rows).sum(1)
    mixed = min(-low, high) > _BOTH_SIGNS * (high - low)
    agreeing = np.maximum(rows if high > -low else -rows, 0).sum(1)
    return np.asarray((total > 0) & (mixed | (agreeing >= _FAIR_SHARE * total)))


def clamping_error(node: Node, channels: Indices) -> float:
    """What clamped biases are likely to cost a layer, as a root mean square in 8-bit steps.

    The true values are lost, and their signs too: a quantizer's cast gives the least int32 for
    any overflow. The layer's other weak channels stand in for them, or under a ReLU those with the
    lowest biases, since that is where channels die.
    """
    bias, output = real_bias(node), node.output
    if bias is None or len(channels) == len(bias) or output.dtype not in NARROW:
        return inf
    limits, stored = output_limits(node), bias[channels]
    scales = np.resize(node.bias.quantization.scales, len(bias))
    others = np.delete(bias, channels)
    order = np.argsort(others if limits[0] == 0 else np.delete(scales, channels), kind="stable")
    peers = np.sort(others[order[: max(len(others) // 4, _FEWEST_PEERS)]])
    likely = np.where(stored > 0, np.abs(peers).max(), peers[len(peers) // 2])
    given = np.clip(stored, *limits)
    squares = (given - np.clip(likely, *limits)) ** 2
    if node.bias.dtype == "int32":  # half of all sums then overflow, which flips the sign
        squares = np.maximum(squares, (given - np.clip(-stored, *limits)) ** 2 / 2)
    step = eight_bit_step(output)
    return sqrt(squares.sum() / len(bias)) / step if step > 0 else inf
