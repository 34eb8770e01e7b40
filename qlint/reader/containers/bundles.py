"""Goes through zip archives and LiteRT-LM files, and through those inside them."""

from collections.abc import Iterable, Iterator

from qlint.reader import foreign, limits, suffixes
from qlint.reader.containers import litertlm, sources, zips
from qlint.reader.containers.member import Member, failing
from qlint.reader.data import Data
from qlint.reader.model.schemas import schema_of
from qlint.support import wording
from qlint.support.errors import ModelError


def is_bundle(start: bytes, whole: Iterable[bytes | memoryview] = ()) -> bool:
    return start.startswith(litertlm.MAGIC) or zips.is_archive(start, whole)


def bundled(data: Data) -> Iterator[Member]:
    """Yield each model. One in an inner bundle or a source file is named `inner/model`."""
    return _models(data, zips.budget_for(data), depth=1)


def _models(data: Data, budget: limits.Budget, depth: int) -> Iterator[Member]:
    if bytes(data[: len(litertlm.MAGIC)]) == litertlm.MAGIC:
        yield from litertlm.sections(data)
        return
    # A whole archive is often encrypted, so members with one cause are reported once.
    unreadable: dict[str, list[str]] = {}
    for entry in zips.entries(data, budget):
        try:
            yield from _models_of(entry, budget, depth)
        except ModelError as error:
            unreadable.setdefault(str(error), []).append(entry.name)
    for sentence, (name, *others) in unreadable.items():
        likewise = f" (likewise {wording.count(len(others), 'other member')})" if others else ""
        yield Member(name, None, failing(sentence + likewise))


def _models_of(entry: zips.Entry, budget: limits.Budget, depth: int) -> Iterator[Member]:
    start = entry.start(foreign.START_BYTES)
    name = "" if suffixes.is_side_file(entry.name) else entry.name
    inner: Iterable[Member] = ()
    if is_bundle(start, entry.pieces()):
        limits.require(depth + 1, limits.NESTING, "levels of bundles", "archive")
        inner = _models(entry.read(), budget, depth + 1)
    elif schema_of(start) or foreign.should_be_model(name, start):
        yield Member(entry.name, None, entry.read)
    elif suffixes.among(name, suffixes.SOURCES):
        inner = sources.arrays(entry.read())
    for member in inner:
        yield Member("/".join(filter(None, (entry.name, member.name))), None, member.read)
