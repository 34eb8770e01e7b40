"""Made-up samples, for when there are no real ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qlint.ir.dtypes import FLOATS, INTEGER_RANGE, NARROW
from qlint.ir.graph import Graph
from qlint.ir.model import Tensor
from qlint.ir.quantization import real_range
from qlint.measure.feeds import Feed, takes_numbers
from qlint.measure.loaded import Port
from qlint.measure.twin import rounded_form
from qlint.support.errors import ModelError

_SHORTEST_SMOOTHED = 8  # a shorter axis holds channels, not places
_SMALLEST_IMAGE = 24
_LOOKUPS = ("GATHER", "EMBEDDING_LOOKUP")


def synthetic(graph: Graph, port: Port, count: int) -> Feed:
    tensor = port.tensor
    if not takes_numbers(port):
        raise ModelError(f"no samples can be made up for the {tensor.dtype} '{port.name[:60]}'")
    if min(tensor.shape, default=1) <= 0:
        raise ModelError(f"no samples can be made up for '{port.name[:60]}', which holds no values")
    rounded = rounded_form(graph, tensor)
    rows = None if rounded or tensor.dtype in FLOATS else _table_rows(graph, tensor)

    def values() -> Iterator[NDArray[Any]]:
        dice = np.random.default_rng(tensor.index)
        for _ in range(count):
            if rounded or tensor.dtype in FLOATS:
                yield _smooth(dice, tensor.shape, *(real_range(rounded) if rounded else (-1, 1)))
            elif rows:
                yield dice.integers(rows, size=tensor.shape)
            elif tensor.dtype in NARROW and tensor.elements > 1:  # raw pixels or sound
                yield np.rint(_smooth(dice, tensor.shape, *INTEGER_RANGE[tensor.dtype]))
            else:  # a mask, a flag or a length
                yield np.ones(tensor.shape)

    return Feed(count, count, values)


def _smooth(dice: np.random.Generator, shape: tuple[int, ...], low: float, high: float) -> Any:
    """Noise whose neighbours are alike, as in a photograph. Layers average white noise away."""
    places = [axis for axis in range(1, len(shape) - 1) if shape[axis] >= _SHORTEST_SMOOTHED]
    values = dice.standard_normal(shape)
    if places:
        grids = np.meshgrid(*(np.fft.fftfreq(shape[axis]) for axis in places), indexing="ij")
        frequency = np.sqrt(sum(np.square(grid) for grid in grids))
        along = [extent if axis in places else 1 for axis, extent in enumerate(shape)]
        falling = 1 / np.maximum(frequency, 1 / max(along)).reshape(along)
        values = np.fft.ifftn(np.fft.fftn(values, axes=places) * falling, axes=places).real
        values /= values.std()
    # Pixels fill their range. Other inputs reach its ends only in rare peaks.
    is_image = len(shape) == 4 and min(sorted(shape[1:])[1:]) >= _SMALLEST_IMAGE
    middle, spread = ((low + high) / 2, 1 / 5) if is_image or low >= 0 else (0, 1 / 25)
    return np.clip(middle + values * spread * (high - low), low, high).astype(np.float32)


def _table_rows(graph: Graph, tensor: Tensor) -> int | None:
    """If an input's values are looked up in stored tables, the length of the shortest."""
    rows: list[int] = []
    pending, seen = [tensor], {tensor}
    while pending:
        for node in graph.consumers.get(index := pending.pop(), ()):
            if node.opcode in _LOOKUPS and index in node.operands("index"):
                table = graph.stored(node.input if node.data else node.weights)
                rows += table.shape[:1]
            elif (
                "int" in node.output.dtype and not node.output.quantized and node.output not in seen
            ):
                seen.add(node.output)
                pending.append(node.output)
    return min(rows, default=None)
