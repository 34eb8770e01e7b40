"""File patterns, matched as in .gitignore."""

import os
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from qlint.support.sieve import Sieve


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


class FilePatterns:
    """Numbered lists of patterns, relative to one folder. Letter case does not count."""

    def __init__(self, lists: Sequence[Sequence[str]], folder: str) -> None:
        self._folder = folder
        self._patterns = [(n, pattern) for n, given in enumerate(lists) for pattern in given]
        self._parts = [_parts(pattern.lower()) for _, pattern in self._patterns]
        self._sieve = Sieve(map("/".join, self._parts), r"\[.*\]|[*?/]")

    def matching(self, path: str) -> set[int]:
        """The lists with a pattern that names the path as it is written, or a folder above it."""
        return self._matching(relative(path, self._folder)) if self._patterns else set()

    def matching_through_links(self, path: str) -> set[int]:
        """The same, whether the path or the pattern goes through a linked folder."""
        if not self._patterns:
            return set()
        parent, name = os.path.split(os.path.abspath(path))
        real = os.path.join(os.path.realpath(parent), name)
        places = {relative(path, self._folder), relative(real, os.path.realpath(self._folder))}
        for start, target in self._linked_starts.items():
            if real.startswith(target):
                places.add(f"{start}/{relative(real, target)}")
        return set().union(*map(self._matching, places))

    def starts(self, number: int) -> set[str]:
        """The paths on disk below which all that a list names must lie."""
        return {os.path.join(self._folder, start) for start in self._starts[number]}

    def _matching(self, place: str) -> set[int]:
        place = place.lower()
        parts, candidates = place.split("/"), self._sieve.candidates(place)
        return {self._patterns[n][0] for n in candidates if _begins(parts, self._parts[n])}

    @cached_property
    def _starts(self) -> dict[int, set[str]]:
        starts = defaultdict(set)
        for number, pattern in self._patterns:
            starts[number].add(self._existing_start(_parts(pattern)))
        return starts

    @cached_property
    def _linked_starts(self) -> dict[str, str]:
        starts = {self._existing_start(pattern.split("/")) for _, pattern in self._patterns}
        root = os.path.realpath(self._folder)
        written = {start: os.path.normpath(os.path.join(root, start)) for start in starts}
        return {
            start: os.path.join(target, "")
            for start, path in written.items()
            if (target := os.path.realpath(path)) != path
        }

    def _existing_start(self, parts: Sequence[str]) -> str:
        start: list[str] = []
        for part in (part for part in parts if part not in ("", os.curdir)):
            if "*" in part or not os.path.exists(os.path.join(self._folder, *start, part)):
                break
            start.append(part)
        return "/".join(start)


def _parts(pattern: str) -> list[str]:
    """A pattern with no `/` but a closing one matches at any depth."""
    pattern = pattern.rstrip("/")
    parts = [part for part in pattern.split("/") if part not in ("", os.curdir)]
    return parts if "/" in pattern else ["**", *parts]


def _begins(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    reached = {0}  # how many parts the pattern so far can stand for
    for wanted in pattern:
        if wanted == "**":
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(parts) and _fits(parts[n], wanted)}
        if not reached:
            return False
    return True


def _fits(part: str, wanted: str) -> bool:
    """No wildcard stands for `.` or `..`."""
    return part == wanted if part in (os.curdir, os.pardir) else fnmatchcase(part, wanted)
