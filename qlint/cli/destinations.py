"""Refuses, before any work is done, to write where something would be lost."""

import os
import re
from collections.abc import Iterable

from qlint.reader import suffixes
from qlint.reader.containers.bundles import is_bundle
from qlint.reader.model.schemas import schema_of
from qlint.support.errors import UsageError
from qlint.support.textfiles import identity, is_stream, start_of

_BASELINE = rb'(\xef\xbb\xbf)?\s*\{\s*"qlint-baseline"'


def check_destinations(reports: list[str], baseline: str | None, read: Iterable[str]) -> None:
    inputs = {identity(path) for path in read if path}
    taken = set()
    for path in (*reports, *([baseline] if baseline else ())):
        if is_stream(path) and not os.path.isdir(path):
            continue  # it has nothing to lose
        if not os.path.basename(path) or os.path.isdir(path):
            raise UsageError(f"{path}: cannot be written: that is a folder; name a file")
        known, start = identity(path), start_of(path)
        if known in taken:
            raise UsageError(f"{path}: two outputs cannot go to one file")
        taken.add(known)
        for endangered, why in (
            (known in inputs, "this run reads that file"),
            (schema_of(start) or is_bundle(start), "that file holds a model"),
            (start and suffixes.among(path, suffixes.SEARCHED), "that file may hold a model"),
            (path in reports and re.match(_BASELINE, start), "that file is a baseline"),
            (_is_binary(start), "that file is not text, and may hold a model's weights"),
        ):
            if endangered:
                raise UsageError(f"{path}: {why}, so it will not be overwritten")


def _is_binary(start: bytes) -> bool:
    """No report holds these control characters, and hardly any numbers are without them."""
    return re.search(rb"[\x00-\x08\x0e-\x1a]", start) is not None
