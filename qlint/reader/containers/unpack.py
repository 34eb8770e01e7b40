"""Chooses the container for a file that is not a model itself, and says why if it holds none."""

from collections.abc import Iterable, Iterator

from qlint.reader import foreign, limits, suffixes
from qlint.reader.containers.bundles import bundled, is_bundle
from qlint.reader.containers.member import Member, NoModelError
from qlint.support.errors import ModelError

_START_BYTES = 64
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_EMPTY_BUNDLE = "the archive holds no TFLite or Circle model"
_EMPTY_SOURCE = "the source file holds no array that starts like a TFLite or Circle model"
_UTF16_SOURCE = (
    "the file holds a model's array, but is UTF-16 text, as PowerShell's `>` writes it; "
    "save it as UTF-8"
)


def unpack(data: memoryview, path: str) -> list[Member]:
    if foreign.is_pointer(data):
        raise ModelError(foreign.describe(data))
    error = ModelError if suffixes.among(path, suffixes.MODELS) else NoModelError
    if is_bundle(data):
        found, sentence = _distinct(bundled(data)), _EMPTY_BUNDLE
    elif suffixes.among(path, suffixes.SOURCES):
        found, sentence = _distinct(_arrays(data)), _EMPTY_SOURCE
    else:  # it may still be source: a pipe has no name to go by
        found = _distinct(_arrays(data)) if _may_be_source(data) else []
        error, sentence = ModelError, foreign.describe(data)
    if not found:
        raise error(foreign.recognise(data) or sentence)
    return found


def _may_be_source(data: memoryview) -> bool:
    start = bytes(data[:_START_BYTES])
    return (b"\0" not in start or start.startswith(_UTF16_MARKS)) and not foreign.recognise(data)


def _arrays(source: memoryview) -> Iterator[Member]:
    from qlint.reader.containers.c_arrays import arrays  # its patterns take milliseconds to compile

    start = bytes(source[:_START_BYTES])
    if b"\0" in start or start.startswith(_UTF16_MARKS):
        narrowed = bytes(source).translate(None, b"\0\xff\xfe")
        if any(arrays(memoryview(narrowed))):
            raise ModelError(_UTF16_SOURCE)
    return arrays(source)


def _distinct(members: Iterable[Member]) -> list[Member]:
    """Number the repeats of a name, as in `model#2`."""
    found: dict[str | None, Member] = {}
    repeats: dict[str | None, int] = {}
    for member in members:
        limits.require(len(found) + 1, limits.MEMBERS, "models or more", "file")
        name = member.name
        while name in found:
            repeats[member.name] = repeats.get(member.name, 1) + 1
            name = f"{member.name}#{repeats[member.name]}"
        found[name] = member._replace(name=name)
    return list(found.values())
