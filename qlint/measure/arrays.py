"""NumPy arrays in `.npy` and `.npz` files, read a sample at a time."""

import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from math import prod
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from qlint.support import wording
from qlint.support.errors import ModelError

SUFFIXES = (".npy", ".npz")

Opener = Callable[[], AbstractContextManager[IO[bytes]]]

_HEADERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}
_PACKINGS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED = 1  # a flag of a zip file's member
_BAD_HEADER = (SyntaxError, TokenError)  # it is a Python literal
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, *_BAD_HEADER)


class Array(NamedTuple):
    place: str  # what messages call it
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pieces: Callable[[int], Iterator[NDArray[Any]]]  # flat, of so many values each


def in_memory(place: str, values: object) -> Array:
    try:
        array = np.asarray(values)
    except ValueError:
        raise ModelError(f"{place} is not an array: its rows differ in length") from None

    def pieces(size: int) -> Iterator[NDArray[Any]]:
        return (array.flat[start : start + size] for start in range(0, array.size, size))

    return Array(place, array.shape, array.dtype, pieces)


def read_file(path: str) -> dict[str, Array]:
    """By name. A `.npy` file's array has the file's."""
    with _reading(path), open(path, "rb") as file:
        start = file.read(len(npy.MAGIC_PREFIX))
        if start == npy.MAGIC_PREFIX:
            name = os.path.splitext(os.path.basename(path))[0]
            return {name: _array(path, os.path.getsize(path), lambda: open(path, "rb"))}
        if not start.startswith(b"PK"):
            raise ModelError(f"{path} is not a .npy or .npz file; write it with numpy.savez")
        members = zipfile.ZipFile(file).infolist()
    if any(it.flag_bits & _ENCRYPTED or it.compress_type not in _PACKINGS for it in members):
        raise ModelError(f"{path} is encrypted or oddly compressed; write it with numpy.savez")
    return {
        name: _array(f"'{name[:60]}' in {path}", it.file_size, partial(_member, path, it.filename))
        for it in members
        for name in [it.filename.removesuffix(".npy")]
    }


@contextmanager
def _member(path: str, name: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(name) as member:
        yield member


@contextmanager
def _reading(place: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(
            f"{place} cannot be read: {(error.strerror or str(error)).lower()}"
        ) from None
    except _DAMAGE as error:
        raise ModelError(f"{place} is cut off, or is not a NumPy array: {error}") from None


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    version = npy.read_magic(file)
    if version not in _HEADERS:
        raise ValueError("it has named fields")
    return _HEADERS[version](file)


def _array(place: str, file_size: int, opener: Opener) -> Array:
    with _reading(place), opener() as file:
        shape, column_major, dtype = _header(file)
        stored, declared = file_size - file.tell(), prod(shape) * dtype.itemsize
        if not dtype.hasobject and (declared > stored or min(shape, default=0) < 0):
            raise ValueError(f"its shape is {wording.shape(shape)}, but it has {stored} bytes")

    def pieces(size: int) -> Iterator[NDArray[Any]]:
        with _reading(place), opener() as file:
            if column_major:  # no sample lies in one piece
                yield from in_memory(place, npy.read_array(file)).pieces(size)
                return
            _header(file)
            total = prod(shape)
            for start in range(0, total, size):
                count = min(size, total - start)
                yield np.frombuffer(file.read(count * dtype.itemsize), dtype, count)

    return Array(place, shape, dtype, pieces)
