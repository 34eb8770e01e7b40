"""Paths as a code host knows them: relative to the root of the git repository."""

import os

from qlint.support.patterns import relative


class Repository:
    """Finds roots by looking for `.git`, since git may be absent or distrust the checkout."""

    def __init__(self) -> None:
        self._roots: dict[str, str | None] = {}
        self._working = os.path.realpath(os.curdir)
        self.root = self._root_of(self._working)

    def path(self, given: str) -> str:
        """With `/` between folders. It starts with `..` only for a file in no repository."""
        folder, name = os.path.split(given)
        folder = os.path.realpath(folder)
        entry = os.path.normpath(os.path.join(folder, name))
        target = os.path.realpath(entry) if os.path.islink(entry) else entry
        # The working folder's root comes first, so that a submodule's files keep their prefix.
        for root in filter(None, (self.root, self._root_of(folder))):
            # git-annex and DVC link into a hidden store, under a name that retraining changes.
            if (path := _below(root, target)) and "/." not in f"/{path}":
                return path
            if path := _below(root, entry) or _below(root, os.path.abspath(given)):
                return path
        return relative(entry, self.root or self._working)

    def _root_of(self, folder: str) -> str | None:
        if folder not in self._roots:
            parent = os.path.dirname(folder)
            if os.path.exists(os.path.join(folder, ".git")):  # a file in worktrees and submodules
                self._roots[folder] = folder
            else:
                self._roots[folder] = None if parent == folder else self._root_of(parent)
        return self._roots[folder]


def _below(root: str, path: str) -> str | None:
    prefix = os.path.join(root, "")
    return path[len(prefix) :].replace(os.sep, "/") if path.startswith(prefix) else None
