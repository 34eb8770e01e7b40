"""Finds the files below a folder that may hold a model."""

import os
from collections import deque
from collections.abc import Callable, Iterator

from qlint.reader import suffixes
from qlint.reader.files import load
from qlint.reader.model.schemas import schema_of
from qlint.support.errors import ModelError

_SKIPPED_FOLDERS = frozenset({"__pycache__", "dist-packages", "node_modules", "site-packages"})
_ENVIRONMENT_MARKS = frozenset({"conda-meta", "pyvenv.cfg"})


def search(
    folder: str,
    excludes: Callable[[str], bool],
    settings_in: Callable[[str], object] = lambda folder: None,
) -> Iterator[str]:
    """Yield the files in a stable order, and whatever cannot be read, for its reader to report.

    A folder is searched once for each settings file that links bring it under. Links come last, so
    that a folder keeps its own name.
    """
    above = _ancestors(folder)  # a link to one of these is a loop too
    seen: set[object] = set()
    pending = deque([folder])
    while pending:
        parent = pending.popleft()
        try:
            identity = _identity(parent)
            if identity in above or (visit := (identity, settings_in(parent))) in seen:
                continue
            seen.add(visit)
            with os.scandir(parent) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            yield parent
            continue
        if parent != folder and any(entry.name in _ENVIRONMENT_MARKS for entry in entries):
            continue
        yield from (e.path for e in entries if _may_hold_model(e) and not excludes(e.path))
        folders = [e for e in entries if _is_searched_folder(e) and not excludes(e.path)]
        pending.extendleft(e.path for e in reversed(folders) if not e.is_symlink())
        pending.extend(e.path for e in folders if e.is_symlink() and not _leads_back(e.path))


def _leads_back(link: str) -> bool:
    holder = os.path.join(os.path.realpath(os.path.dirname(link)), "")
    return holder.startswith(os.path.join(os.path.realpath(link), ""))


def _identity(folder: str) -> object:
    status = os.stat(folder)
    # Some network drives give every file the number 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(folder)


def _ancestors(folder: str) -> set[object]:
    found: set[object] = set()
    path = os.path.realpath(folder)
    while path != (path := os.path.dirname(path)):
        if os.path.isdir(path):
            found.add(_identity(path))
    return found


def _is_searched_folder(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith(".") or entry.name in _SKIPPED_FOLDERS:
        return False
    try:
        return entry.is_dir()
    except OSError as error:  # a link to itself, or to where we may not look
        return isinstance(error, PermissionError)


def _may_hold_model(entry: os.DirEntry[str]) -> bool:
    """Pipes and devices are passed over, since reading one may never end."""
    if not suffixes.among(entry.name, suffixes.SEARCHED) or suffixes.is_side_file(entry.name):
        return False
    if entry.is_symlink() and not os.path.exists(entry):
        return suffixes.among(entry.name, (*suffixes.MODELS, *suffixes.LIKELY))
    if not entry.is_file():
        return False
    try:
        return not suffixes.among(entry.name, suffixes.BINARY) or bool(schema_of(load(entry.path)))
    except ModelError:
        return True
