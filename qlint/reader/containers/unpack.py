"""Chooses the container for a file that is not a model itself, and says why if it holds none."""

from collections.abc import Iterable

from qlint.reader import foreign, limits, suffixes
from qlint.reader.containers import sources
from qlint.reader.containers.bundles import bundled, is_bundle
from qlint.reader.containers.member import Member, NoModelError
from qlint.reader.data import Data, pieces
from qlint.support.errors import ModelError

_EMPTY_BUNDLE = "the archive holds no TFLite or Circle model"
_EMPTY_SOURCE = "the source file holds no array that starts like a TFLite or Circle model"


def unpack(data: Data, path: str) -> list[Member]:
    start = bytes(data[: foreign.START_BYTES])
    found: Iterable[Member] = ()
    sentence, fault = None, foreign.is_pointer(start)
    if is_bundle(start, pieces(data)):
        found, sentence = bundled(data), _EMPTY_BUNDLE
        fault = suffixes.among(path, suffixes.MODELS)
    elif suffixes.among(path, suffixes.BINARY):
        fault = False
    elif suffixes.among(path, suffixes.SOURCES):
        found, sentence = sources.arrays(data), _EMPTY_SOURCE
    else:  # it may still be source: a pipe has no name to go by
        if sources.may_be_source(start) and not foreign.recognise(start):
            found = sources.arrays(data)
        fault = foreign.should_be_model(path, start) or not suffixes.among(path, suffixes.LIKELY)
    if members := _distinct(found):
        return members
    sentence = foreign.recognise(start) or sentence or foreign.describe(start)
    raise ModelError(sentence) if fault else NoModelError(sentence)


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
