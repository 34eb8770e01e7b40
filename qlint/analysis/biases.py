"""Arithmetic on the biases of many convolutions and dense layers at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from qlint.ir.graph import Node
from qlint.ir.model import Quantization, Storage
from qlint.support.ragged import Ragged, runs

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from qlint.support.ragged import Indices

# Converters are within 1.5e-7 of the product, and the faults seen in real models start at 0.06.
ROUNDING = 1e-5


def runtime_checks_bias(node: Node) -> bool:
    """Whether LiteRT compares the bias scale with input scale x weight scale at all."""
    dense = node.opcode == "FULLY_CONNECTED" and node.input.dtype in ("int8", "int16")
    return node.weights.quantization.count == 1 and (dense or node.input.dtype == "uint8")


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


def with_bias_reaching(nodes: Sequence[Node], magnitude: int) -> list[Node]:
    """The layers whose int32 bias holds a value at least so far from 0."""
    groups: dict[Storage, list[Node]] = defaultdict(list)
    for node in nodes:
        bias = node.bias
        if bias.dtype == "int32" and bias.storage:
            groups[bias.storage].append(node)
    found: list[Node] = []
    for storage, group in groups.items():
        values = storage.joined([node.bias for node in group])
        far = (values >= magnitude) | (values <= -magnitude)
        if far.any():
            lengths = np.array([node.bias.elements for node in group])
            found += compress(group, Ragged(far, lengths).reduce(np.logical_or).tolist())
    return found
