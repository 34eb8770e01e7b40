"""File patterns, matched as in .gitignore."""

import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase


def relative(path: str, folder: str) -> str:
    """The path as seen from a folder, with `/`. Links are resolved only if it is outside it."""
    written = os.path.abspath(path)
    parent, name = os.path.split(written)
    try:
        place = os.path.relpath(written, folder)
        if place.split(os.sep)[0] == os.pardir:
            resolved = os.path.join(os.path.realpath(parent), name)  # a linked file keeps its name
            place = os.path.relpath(resolved, os.path.realpath(folder))
    except ValueError:  # on another drive
        place = written
    return place.replace(os.sep, "/")


def _as_glob(pattern: str) -> str:
    """A pattern with no `/` but a closing one matches at any depth."""
    pattern = pattern.rstrip("/")
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    return "/".join(parts if "/" in pattern else ["**", *parts])


def matches(relative_path: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern names the path, or a folder that it is in."""
    parts = relative_path.split("/")
    return any(_begins(parts, _as_glob(pattern).split("/")) for pattern in patterns)


def _begins(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_begins(parts[skip:], pattern[1:]) for skip in range(len(parts) + 1))
    if not parts or parts[0] in (os.curdir, os.pardir):  # no wildcard stands for these
        return parts[:1] == pattern[:1] and _begins(parts[1:], pattern[1:])
    return fnmatchcase(parts[0], pattern[0]) and _begins(parts[1:], pattern[1:])


def any_exists(patterns: Iterable[str], folder: str) -> bool:
    from glob import iglob

    globs = (iglob(_as_glob(pattern), root_dir=folder, recursive=True) for pattern in patterns)
    return any(next(found, None) is not None for found in globs)
