"""Refuses, before any work is done, to write where something would be lost."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from qlint.reader import suffixes
from qlint.reader.containers.bundles import is_bundle
from qlint.reader.model.schemas import schema_of
from qlint.support.errors import UsageError
from qlint.support.textfiles import is_stream

_START_BYTES = 4096
_BASELINE = rb'(\xef\xbb\xbf)?\s*\{\s*"qlint-baseline"'


def check_destinations(reports: list[str], baseline: str | None, read: Iterable[str]) -> None:
    inputs = {_identity(path) for path in read if path}
    taken = set()
    for path in (*reports, *([baseline] if baseline else ())):
        if is_stream(path) and not os.path.isdir(path):
            continue  # it has nothing to lose
        if not os.path.basename(path) or os.path.isdir(path):
            raise UsageError(f"{path}: cannot be written: that is a folder; name a file")
        identity, start = _identity(path), _start(path)
        if identity in taken:
            raise UsageError(f"{path}: two outputs cannot go to one file")
        taken.add(identity)
        for endangered, why in (
            (identity in inputs, "this run reads that file"),
            (schema_of(start) or is_bundle(start), "that file holds a model"),
            (start and suffixes.among(path, suffixes.SEARCHED), "that file may hold a model"),
            (path in reports and re.match(_BASELINE, start), "that file is a baseline"),
            (_is_binary(start), "that file is not text, and may hold a model's weights"),
        ):
            if endangered:
                raise UsageError(f"{path}: {why}, so it will not be overwritten")


def _identity(path: str) -> object:
    """Equal for every name of one file, even where the file system ignores letter case."""
    try:
        status = os.stat(path)
    except ValueError:  # a model can give its weights a name that no file can have
        return path
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def _is_binary(start: bytes) -> bool:
    """No report holds these control characters, and hardly any numbers are without them."""
    return re.search(rb"[\x00-\x08\x0e-\x1a]", start) is not None


def _start(path: str) -> bytes:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(_START_BYTES)
    return b""
