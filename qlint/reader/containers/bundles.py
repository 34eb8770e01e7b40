"""Goes through zip archives and LiteRT-LM files, and through those inside them."""

from collections.abc import Iterator

from qlint.reader import limits, suffixes
from qlint.reader.containers import litertlm, zips
from qlint.reader.containers.member import Member, failing
from qlint.reader.model.schemas import schema_of
from qlint.support import wording
from qlint.support.errors import ModelError

_START_BYTES = 80  # enough to tell what a member is


def is_bundle(data: bytes | memoryview) -> bool:
    return data[: len(litertlm.MAGIC)] == litertlm.MAGIC or bool(zips.START.match(data))


def bundled(data: memoryview) -> Iterator[Member]:
    """Yield each model. One in an inner bundle is named `bundle/model`."""
    return _models(data, zips.Allowance(len(data)), depth=1)


def _models(data: memoryview, allowance: zips.Allowance, depth: int) -> Iterator[Member]:
    if not zips.START.match(data):
        yield from litertlm.sections(data)
        return
    # A whole archive is often encrypted, so members with one cause are reported once.
    unreadable: dict[str, list[str]] = {}
    for entry in zips.entries(data, allowance):
        try:
            start = entry.start(_START_BYTES)
            named_as_model = suffixes.among(entry.name, suffixes.MODELS)
            if is_bundle(start):
                limits.require(depth + 1, limits.NESTING, "levels of bundles", "archive")
                for inner in _models(entry.read(), allowance, depth + 1):
                    yield inner._replace(name=f"{entry.name}/{inner.name}")
            elif schema_of(start) or (named_as_model and not suffixes.is_side_file(entry.name)):
                yield Member(entry.name, None, entry.read)
        except ModelError as error:
            unreadable.setdefault(str(error), []).append(entry.name)
    for sentence, (name, *others) in unreadable.items():
        likewise = f" (likewise {wording.count(len(others), 'other member')})" if others else ""
        yield Member(name, None, failing(sentence + likewise))
