"""Finds the models in a file: the file itself, or the members of a container."""

from collections.abc import Iterator

from qlint.reader.containers.member import Member, giving
from qlint.reader.data import Data
from qlint.reader.model.schemas import schema_of


def members(data: Data, path: str) -> Iterator[Member]:
    # First, since a model with metadata has a zip appended, and so is an archive too.
    if schema_of(data):
        yield Member(None, None, giving(data))
        return
    from qlint.reader.containers.unpack import unpack  # late: most runs need no container

    yield from unpack(data, path)
