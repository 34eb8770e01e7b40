"""One run: from paths and settings to the report."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from qlint.config.settings import Config
from qlint.reader.files import STDIN
from qlint.report.findings import ModelReport, Report
from qlint.runner.file import Job, check_file, not_compared
from qlint.support.errors import UsageError

if TYPE_CHECKING:
    from qlint.runner.fixed_files import FixedFiles
    from qlint.runner.known import Known

Source = str | memoryview
BYTES_PATH = "<bytes>"
OLD_BYTES_PATH = "<old bytes>"

# Gives each job's reports, in order.
Executor = Callable[[Sequence[Job]], Iterable[list[ModelReport]]]


def in_process(jobs: Sequence[Job]) -> Iterator[list[ModelReport]]:
    return map(_check_without_collecting, jobs)


def _check_without_collecting(job: Job) -> list[ModelReport]:
    """Collections would go through a large model again and again, for a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return check_file(job)
    finally:
        if was_enabled:
            gc.enable()


class Run:
    """Building one finds the files and checks the settings, so mistakes show before any work."""

    def __init__(
        self,
        sources: Sequence[Source],
        config: Config,
        write_baseline: str | None = None,
        ignores: bool = True,
        old_bytes: memoryview | None = None,
    ) -> None:
        """`old_bytes` is what `OLD_BYTES_PATH` stands for as the setting `against`."""
        if not sources:
            raise UsageError("no model was given; name a file or a folder")
        self._config = config
        self._remarks: list[str] = []
        self._folders: dict[str, list[str]] = {}  # each with the files found in it
        self._seen: set[str] = set()
        self.jobs = [job for source in sources for job in self._jobs(source)]
        self._fixed_files: FixedFiles | None = None
        if config.fixes:
            from qlint.runner.fixed_files import without_own_output

            found = {file for files in self._folders.values() for file in files}
            self.jobs = without_own_output(self.jobs, found)
        self._refuse_idle_run(sources)
        self._old_bytes = {} if old_bytes is None else {OLD_BYTES_PATH: old_bytes}
        self._olds = {job.settings.policy.against for job in self.jobs} - {None}
        if STDIN in self._olds and any(job.path == STDIN for job in self.jobs):
            raise UsageError("the model and --against cannot both be read from standard input")
        self._known: Known | None = None
        baselines = any(job.settings.baseline for job in self.jobs)
        if write_baseline or baselines or any(file.ignores for file in config.in_use):
            from qlint.runner.known import Known

            self._known = Known(config, write_baseline, ignores)
            self.jobs = list(map(self._known.attach, self.jobs))

    def read_files(self) -> list[str]:
        """What the settings name as inputs, which no output may replace."""
        named: list[object] = [file.path for file in self._config.in_use]
        for job in self.jobs:
            policy = job.settings.policy
            named += job.path, policy.against, policy.one_config and policy.one_config.path
            if sampling := job.settings.proof or policy.sampling:
                named += sampling.samples, sampling.reference
        return [path for path in dict.fromkeys(p for p in named if isinstance(p, str)) if path]

    def write_repairs(self, output: str | None, keeps_data: bool) -> None:
        """Have `report` write each repaired model as it comes, to `output` or beside its file."""
        from qlint.runner.fixed_files import FixedFiles

        self._fixed_files = FixedFiles(
            output, self.jobs, self._folders, self.read_files(), keeps_data
        )

    def _refuse_idle_run(self, sources: Sequence[Source]) -> None:
        """Excluded files are let pass, since pre-commit names them. A whole folder is a mistake."""
        folders = [s for s in sources if isinstance(s, str) and os.path.isdir(s)]
        if folders and not self.jobs and not self._folders:
            raise UsageError(f"{folders[0]}: the settings exclude it, so nothing was checked")
        if self.jobs and not any(job.settings.enabled for job in self.jobs):
            raise UsageError(
                "no rule is left to check; the selected ones may need --granularity, --scheme, "
                "--io, --target, --samples or --against"
            )

    def _jobs(self, source: Source) -> Iterator[Job]:
        config = self._config
        if isinstance(source, memoryview):
            yield Job(BYTES_PATH, config.settings_for(BYTES_PATH), source)
            return
        if config.excludes(source):
            self._remarks.append(f"{source}: not checked, since the settings exclude it")
            return
        paths, optional = [source], config.get("allow-no-models", False)
        if os.path.isdir(source):
            from qlint.runner.discovery import search

            paths = self._folders[source] = list(
                search(source, config.excludes, config.settings_in)
            )
            optional = True
        for path in paths:
            if (absolute := os.path.abspath(path)) not in self._seen:
                self._seen.add(absolute)
                yield Job(path, config.settings_for(path), optional=optional)

    def report(self, execute: Executor = in_process) -> Report:
        jobs = self.jobs
        if self._olds:
            from qlint.runner.old_models import OldModels

            old_models = OldModels(self._old_bytes, self._folders)
            jobs = [job._replace(old=old_models.counterpart(job)) for job in jobs]
        checked: list[tuple[Job, ModelReport]] = []
        unusable: dict[str, ModelReport] = {}  # old models, which many jobs may share
        for job, models in zip(jobs, execute(jobs), strict=True):
            if self._fixed_files:
                self._fixed_files.write(models)
            for model in models:
                if model.path == job.path:
                    checked.append((job, _completed(model, job)))
                else:
                    unusable[model.title] = model
        models = [model for _, model in checked]
        gaps = [*self._config.gaps(), *(gap for model in models for gap in model.gaps)]
        report = Report([*models, *self._empty_folders(models), *unusable.values()], gaps)
        report.remarks += self._remarks
        report.gaps += (
            f"{model.title}: these findings are of a copy with {', '.join(fixed.rules)} repaired"
            for model in models
            if (fixed := model.fixed)
        )
        if any(file.overrides for file in self._config.in_use):
            from qlint.runner.idle import idle_overrides

            report.gaps += idle_overrides(self._config)
        if self._known:
            self._known.conclude(report, checked, self._folders)
        return report

    def _empty_folders(self, models: list[ModelReport]) -> list[ModelReport]:
        if not self._folders or self._config.get("allow-no-models"):
            return []
        but = ", where --fix passes over .fixed files" if self._config.fixes else ""
        fruitful = {os.path.abspath(model.path) for model in models}
        return [
            ModelReport(folder, error=f"no model was found in this folder{but}")
            for folder, files in self._folders.items()
            if fruitful.isdisjoint(map(os.path.abspath, files))
        ]


def _completed(model: ModelReport, job: Job) -> ModelReport:
    model.settings, model.fail_on = job.settings.file, job.settings.fail_on
    if (against := job.settings.policy.against) and not (job.old or model.error):
        model.gaps.append(not_compared(model.title, against))
    return model
