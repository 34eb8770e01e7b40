"""Bytes that are in memory, or that stay in their file until they are asked for.

Files are read and never mapped: touching a mapped file that has shrunk kills the process.
"""

import os
from collections.abc import Iterable, Iterator
from io import BufferedReader

import numpy as np

from qlint.support.errors import ModelError, reason

Span = tuple[int, int]  # where it starts and stops

_CHANGED = "the file changed while it was being read; check it again once it is written"
_PIECE_BYTES = 1 << 20


def open_file(source: str | int) -> BufferedReader:
    """Open a path, or borrow a descriptor."""
    return open(source, "rb", closefd=isinstance(source, str))


def version_of(status: os.stat_result) -> object:
    return status.st_size, status.st_mtime_ns


class Extent:
    """A part of a file. As with a `memoryview`, slicing it is free, and `bytes` copies it.

    The file is opened for each read, so there is nothing to close, however many a model names.
    """

    def __init__(self, source: str | int, version: object, places: range) -> None:
        self._source = source
        self._version = version
        self._places = places

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, part: slice) -> "Extent":
        return Extent(self._source, self._version, self._places[part])

    def __bytes__(self) -> bytes:
        return bytes(in_memory(self))

    def joined(self, spans: Iterable[Span]) -> memoryview:
        parts = [self._places[start:stop] for start, stop in spans]
        # NumPy asks for huge pages, which take a third of the time to fill.
        whole = room = np.empty(sum(map(len, parts)), np.uint8).data
        try:
            with open_file(self._source) as file:
                for part in parts:
                    file.seek(part.start)
                    if file.readinto(room[: len(part)]) < len(part):
                        raise ModelError(_CHANGED)
                    room = room[len(part) :]
                if version_of(os.fstat(file.fileno())) != self._version:
                    raise ModelError(_CHANGED)
        except FileNotFoundError as error:
            raise ModelError(_CHANGED) from error
        except OSError as error:
            raise ModelError(f"the file cannot be read: {reason(error)}") from error
        return whole.toreadonly()


Data = memoryview | Extent


def in_memory(data: Data) -> memoryview:
    return data if isinstance(data, memoryview) else data.joined([(0, len(data))])


def joined(data: Data, spans: Iterable[Span]) -> bytearray | memoryview:
    """Many parts end to end, for the cost of opening the file once."""
    if isinstance(data, Extent):
        return data.joined(spans)
    whole = bytearray()
    for start, stop in spans:
        whole += data[start:stop]
    return whole


def same_bytes(one: Data, other: Data) -> bool:
    pairs = zip(pieces(one), pieces(other), strict=True)
    return len(one) == len(other) and all(bytes(a) == bytes(b) for a, b in pairs)


def pieces(data: Data) -> Iterator[memoryview]:
    """Go through data of any length in bounded memory."""
    for start in range(0, len(data), _PIECE_BYTES):
        yield in_memory(data[start : start + _PIECE_BYTES])
