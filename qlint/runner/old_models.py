"""Finds each file's counterpart under `--against`."""

import os

from qlint.reader.files import STDIN, load
from qlint.runner.file import File, Job
from qlint.support.errors import ModelError, UsageError
from qlint.support.patterns import relative
from qlint.support.repository import Repository


class OldModels:
    def __init__(self, given: dict[str, memoryview], folders: dict[str, list[str]]) -> None:
        """`given` has the bytes that the API was passed, and `folders` what each search found."""
        self._files = {path: File(path, data) for path, data in given.items()}
        self._roots = {file: folder for folder, files in folders.items() for file in files}
        self._repository = Repository()

    def counterpart(self, job: Job) -> File | None:
        against = job.settings.policy.against
        if against is None:
            return None
        if os.path.isdir(against):
            return self._in_folder(job.path, against)
        if against not in self._files:
            self._files[against] = _for_every_job(against)
        return self._files[against]

    def _in_folder(self, path: str, folder: str) -> File | None:
        root = self._roots.get(path, os.path.dirname(path)) or os.curdir
        # The old folder stands for the first of these that it has the searched folder of.
        for start in filter(None, (self._repository.root, os.curdir, root)):
            inside = relative(root, start)
            if inside.split("/")[0] != os.pardir and os.path.isdir(os.path.join(folder, inside)):
                old = os.path.join(folder, relative(path, start))
                return File(old) if os.path.lexists(old) else None
        return None


def _for_every_job(path: str) -> File:
    """Each job reads a file for itself, but a pipe can be read only once."""
    if path != STDIN and (os.path.isfile(path) or not os.path.exists(path)):
        return File(path)
    try:
        return File(path, bytes(load(path)))
    except ModelError as error:
        raise UsageError(f"{path}: the old model (--against) is unusable: {error}") from None
