"""Cuts an array of samples into what one input of a model takes, and refuses what does not fit."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qlint.ir.dtypes import BITS, FLOATS, INTEGER_RANGE
from qlint.ir.model import Tensor
from qlint.ir.quantization import real_range
from qlint.measure.arrays import Array
from qlint.measure.loaded import Port
from qlint.measure.twin import is_rounded
from qlint.support import wording
from qlint.support.errors import ModelError

Shape = tuple[int, ...]

_LARGEST_FLOAT = float(np.finfo(np.float32).max)


class Feed(NamedTuple):
    samples: int
    runs: int  # fewer than the samples, if the input takes a batch of them
    values: Callable[[], Iterator[NDArray[Any]]]  # for each run


def feed(array: Array, port: Port) -> Feed:
    _check_types(array, port)
    tensor = port.tensor
    wanted = tensor.signature or tensor.shape
    if 0 in array.shape:
        raise ModelError(f"{array.place} is empty")
    batch = wanted[0] if wanted else 0
    if array.shape and (shape := _fitted(array.shape[1:], wanted)) is not None:
        samples = runs = array.shape[0]
    elif array.shape and batch > 1 and (row := _fitted(array.shape[1:], wanted[1:])) is not None:
        shape, samples, runs = (batch, *row), array.shape[0], -(-array.shape[0] // batch)
    elif (shape := _fitted(array.shape, wanted)) is not None:  # a file of one sample
        samples = runs = 1
    else:
        raise ModelError(_misfit(array, port))

    def values() -> Iterator[NDArray[Any]]:
        for piece in array.pieces(prod(shape)):
            _check_values(piece, array, port)
            yield np.resize(piece, shape)  # fills up a last batch with its own samples

    return Feed(samples, runs, values)


def _fitted(given: Shape, wanted: Shape) -> Shape | None:
    """The input's shape for such a sample. Axes of length 1 may be left out of either."""
    for shape in ((1, *given), given, (1, *given, 1)):
        if len(shape) == len(wanted) and all(map(_allows, wanted, shape)):
            return shape
    static = tuple(map(abs, wanted))
    return static if [n for n in given if n != 1] == [n for n in static if n != 1] else None


def _allows(wanted: int, given: int) -> bool:
    return wanted in (given, -1)


def _misfit(array: Array, port: Port) -> str:
    wanted = port.tensor.signature or port.tensor.shape
    row = wanted[1:] if wanted[:1] in ((1,), (-1,)) else wanted
    transposed = sorted(array.shape[1:]) == sorted(row)
    return (
        f"{array.place} has shape {wording.shape(array.shape)}, but the input '{port.name[:60]}' "
        f"needs [{', '.join(['samples', *map(str, row)])}]{'; transpose it' if transposed else ''}"
    )


def takes_numbers(port: Port) -> bool:
    return port.tensor.dtype in BITS and "complex" not in port.tensor.dtype


def _check_types(array: Array, port: Port) -> None:
    if not takes_numbers(port):
        raise ModelError(
            f"the input '{port.name[:60]}' takes {port.tensor.dtype}, and samples are real numbers"
        )
    if array.dtype.hasobject:
        raise ModelError(
            f"{array.place} holds pickled or other Python objects, which qlint does not load; "
            "stack the samples into one array of numbers"
        )
    if array.dtype.kind not in "biuf":
        held = "text" if array.dtype.kind in "SU" else array.dtype.name
        raise ModelError(f"{array.place} holds {held}, not real numbers")


def _check_values(values: NDArray[Any], array: Array, port: Port) -> None:
    tensor, lead = port.tensor, f"{array.place} holds"
    takes = f"the input '{port.name[:60]}' takes"
    low, high = float(values.min()), float(values.max())
    if not -_LARGEST_FLOAT <= low <= high <= _LARGEST_FLOAT:
        raise ModelError(f"{lead} NaN, infinity or a number too large for float32")
    if is_rounded(tensor):
        if array.dtype.name == tensor.dtype and _is_far_outside(low, high, tensor):
            least, most = real_range(tensor)
            raise ModelError(
                f"{lead} {tensor.dtype} from {low:g} to {high:g}, but {takes} real numbers from "
                f"{least:.3g} to {most:.3g}; give the samples as the float model takes them"
            )
    elif tensor.dtype not in FLOATS:
        least, most = INTEGER_RANGE.get(tensor.dtype, (0, 1))
        if low < least or high > most or (array.dtype.kind == "f" and (values % 1).any()):
            raise ModelError(
                f"{lead} {array.dtype.name} from {low:g} to {high:g}, but {takes} {tensor.dtype}"
            )


def _is_far_outside(low: float, high: float, tensor: Tensor) -> bool:
    """As the stored integers would be, if they were taken for the real values."""
    least, most = real_range(tensor)
    margin = (most - least) / 4
    return low < least - margin or high > most + margin
