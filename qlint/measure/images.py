"""A folder of images as samples, with the pixel scaling that the model was trained on."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qlint.analysis.policy import IMAGENET, Pixels
from qlint.ir.model import Tensor
from qlint.ir.quantization import real_range
from qlint.measure.arrays import Array
from qlint.measure.loaded import Loaded, Port
from qlint.measure.metadata import normalization
from qlint.measure.twin import is_rounded, rounded_form
from qlint.support import wording
from qlint.support.errors import ModelError

SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")

_MODES = {1: "L", 3: "RGB"}
_IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_USUAL: tuple[Pixels, ...] = ((0, 1), (-1, 1), (0, 255), (-128, 127), IMAGENET)
_TOLERANCE = 0.04  # of the range, for a calibration that did not see the darkest or lightest pixel


class _Scaling(NamedTuple):
    """A pixel from 0 to 255 becomes (pixel - mean) / deviation."""

    means: Sequence[float]
    deviations: Sequence[float]

    @property
    def ends(self) -> tuple[float, float]:
        values = (np.array([[0], [255]]) - self.means) / self.deviations
        return float(values.min()), float(values.max())


def _scaling(pixels: Pixels) -> _Scaling:
    if isinstance(pixels, str):
        return _Scaling(*_IMAGENET)
    deviation = 255 / (pixels[1] - pixels[0])
    return _Scaling([-pixels[0] * deviation], [deviation])


def _words(pixels: Pixels) -> str:
    return pixels if isinstance(pixels, str) else f"{pixels[0]:g}..{pixels[1]:g}"


def images(
    folder: str, files: Sequence[str], model: Loaded, port: Port, pixels: Pixels | None
) -> tuple[Array, str]:
    """The images as one array, and what was assumed to make it."""
    shape = port.tensor.shape
    planar = len(shape) == 4 and shape[3] not in _MODES and shape[1] in _MODES
    extents = (*shape[2:], shape[1]) if planar else shape[1:]
    if len(extents) == 2:  # a grey image needs no axis for its channel
        extents = (*extents, 1)
    if len(extents) != 3 or extents[2] not in _MODES or min(extents[:2]) < 2:
        raise ModelError(
            f"{folder} holds images, but the input '{port.name[:60]}' has shape "
            f"{wording.shape(shape)}, which is no image of a fixed size; give a .npy or .npz file"
        )
    height, width, channels = extents
    scaling, how = _chosen(model, port.tensor, pixels)
    if {len(scaling.means), len(scaling.deviations)} - {1, channels}:
        raise ModelError(f"the pixel scaling has other than the input's {channels} channels")

    def each() -> Iterator[NDArray[Any]]:
        for file in files:
            values = _read(file, (width, height), _MODES[channels]).reshape(extents)
            values = ((values - scaling.means) / scaling.deviations).astype(np.float32)
            yield (values.transpose(2, 0, 1) if planar else values).ravel()

    def pieces(size: int) -> Iterator[NDArray[Any]]:
        batch = []
        for number, values in enumerate(each(), 1):
            batch.append(values)
            if len(batch) * len(values) == size or number == len(files):
                yield np.concatenate(batch)
                batch.clear()

    whole_numbers = not is_rounded(port.tensor) and "int" in port.tensor.dtype
    array = Array(folder, (len(files), *shape[1:]), np.dtype("f4"), pieces)
    if whole_numbers:
        array = array._replace(pieces=lambda size: map(np.rint, pieces(size)))
    mode = "RGB" if channels == 3 else "grey"
    return array, f"images were resized to {width}x{height} {mode}, with pixels {how}"


def _read(file: str, size: tuple[int, int], mode: str) -> NDArray[np.float64]:
    from PIL import Image, ImageOps

    try:
        with Image.open(file) as image:
            if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
                raise ValueError("its pixels have no fixed range; give a .npy or .npz file")
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I"):  # 16 bits, which `convert` would clip
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            return np.asarray(upright.convert(mode).resize(size), np.float64)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ModelError(f"{file} cannot be read as an image: {error}") from None


def _chosen(model: Loaded, tensor: Tensor, pixels: Pixels | None) -> tuple[_Scaling, str]:
    if pixels is not None:
        return _scaling(pixels), f"scaled as --pixels {_words(pixels)}"
    if not is_rounded(tensor) and tensor.dtype == "uint8":
        return _scaling((0, 255)), "from 0 to 255, as the input's type suggests"
    if stated := normalization(model):
        return _Scaling(*stated), "scaled as the model's metadata says"
    fitting = [
        usual for usual in _USUAL if _fits(_scaling(usual), rounded_form(model.graph, tensor))
    ]
    if len(fitting) != 1:
        choices = wording.listing(map(_words, _USUAL), "or")
        raise ModelError(f"the model does not show how pixels are scaled; add --pixels {choices}")
    return _scaling(fitting[0]), f"scaled as --pixels {_words(fitting[0])}, by the input's range"


def _fits(scaling: _Scaling, tensor: Tensor | None) -> bool:
    if tensor is None:
        return False
    low, high = scaling.ends
    if tensor.dtype == "int16":  # symmetric, whatever the values are
        low, high = -max(-low, high), max(-low, high)
    least, most = real_range(tensor)
    return max(abs(least - low), abs(most - high)) <= _TOLERANCE * (high - low)
