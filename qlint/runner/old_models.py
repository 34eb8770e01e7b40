"""Finds and checks the old models that `--against` names, and says what could not be compared."""

import os
from collections.abc import Iterable, Sequence

from qlint.reader.files import load
from qlint.report.findings import ModelReport, Report
from qlint.runner.file import Job, check_file
from qlint.support.errors import ModelError
from qlint.support.patterns import relative
from qlint.support.repository import Repository


class OldModels:
    """Each old file is read once, since it may be a pipe."""

    def __init__(self, given: dict[str, memoryview], folders: dict[str, list[str]]) -> None:
        """`given` has the bytes that the API was passed, and `folders` what each search found."""
        self._data: dict[str, memoryview | ModelError] = dict(given)
        self._roots = {file: folder for folder, files in folders.items() for file in files}
        self._repository = Repository()
        self._checked: dict[tuple[str, int], tuple[ModelReport, ...]] = {}

    def attach(self, job: Job) -> Job:
        if (path := self._counterpart(job)) is None:
            return job
        key = path, id(job.settings)  # files with equal settings share one object
        if key not in self._checked:
            self._checked[key] = self._check(path, job)
        return job._replace(previous=self._checked[key])

    def _counterpart(self, job: Job) -> str | None:
        against = job.settings.against
        if against is None or not os.path.isdir(against):
            return against
        root = self._roots.get(job.path, os.path.dirname(job.path))
        # The old folder stands for the first of these that it has the searched folder of.
        for start in filter(None, (self._repository.root, os.curdir, root or os.curdir)):
            inside = relative(root or os.curdir, start)
            if inside.split("/")[0] != os.pardir and os.path.isdir(os.path.join(against, inside)):
                path = os.path.join(against, relative(job.path, start))
                return path if os.path.lexists(path) else None
        return None

    def _check(self, path: str, job: Job) -> tuple[ModelReport, ...]:
        if path not in self._data:
            try:
                self._data[path] = load(path)
            except ModelError as error:
                self._data[path] = error
        if isinstance(data := self._data[path], ModelError):
            return (ModelReport(path, error=str(data)),)
        settings = job.settings._replace(against=None, summary=True)
        return tuple(check_file(Job(path, settings, data)))


def report_gaps(report: Report, results: Iterable[tuple[Job, Sequence[ModelReport]]]) -> None:
    """A comparison that was asked for and not made is never passed over in silence."""
    failures: dict[str, ModelReport] = {}
    for job, models in results:
        sound = [model for model in models if not model.error]
        if job.settings.against is None or not sound:
            continue
        broken = [old for old in job.previous if old.error]
        for old in broken:
            failures[old.title] = _failure(old.path, old.member, old.error or "")
        compared = {model.comparison.against for model in sound if model.comparison}
        if job.previous and not (compared or broken):
            path = job.previous[0].path
            reason = f"it has no member with the name of one in {job.path}"
            failures[path] = _failure(path, None, reason)
        elif not broken:
            report.notices += [
                f"{model.title}: not compared, since {job.settings.against} has no such model"
                for model in sound
                if not model.comparison
            ]
            report.notices += [
                f"{old.title}: not compared, since {job.path} has no such model"
                for old in job.previous
                if old.title not in compared
            ]
    report.models += failures.values()


def _failure(path: str, member: str | None, reason: str) -> ModelReport:
    return ModelReport(path, member, error=f"the old model (--against) is unusable: {reason}")
