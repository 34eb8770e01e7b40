"""The way in to C and C++ source, whose reader is loaded only when there is some."""

from collections.abc import Iterator

from qlint.reader import limits
from qlint.reader.containers.member import Member
from qlint.reader.data import Data
from qlint.support.errors import ModelError

_START_BYTES = 64
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_UTF16_SOURCE = (
    "the file holds a model's array, but is UTF-16 text, as PowerShell's `>` writes it; "
    "save it as UTF-8"
)


def may_be_source(start: bytes) -> bool:
    return b"\0" not in start[:_START_BYTES] or start.startswith(_UTF16_MARKS)


def arrays(data: Data) -> Iterator[Member]:
    from qlint.reader.containers import c_arrays  # its patterns take milliseconds to compile

    limits.require_in_memory(len(data), "the text")
    source = bytes(data)
    if b"\0" not in source[:_START_BYTES] and not source.startswith(_UTF16_MARKS):
        yield from c_arrays.arrays(source)
    elif any(c_arrays.arrays(source.translate(None, b"\0\xff\xfe"))):
        raise ModelError(_UTF16_SOURCE)
