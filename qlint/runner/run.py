"""One run: from paths and settings to the report, with ignores and the baseline applied."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from qlint.config.settings import Config
from qlint.reader.files import STDIN
from qlint.report.findings import ModelReport, Report
from qlint.runner.file import Job, check_file
from qlint.support.errors import UsageError

Source = str | memoryview
BYTES_PATH = "<bytes>"
OLD_BYTES_PATH = "<old bytes>"

# Gives each job's reports, in order.
Executor = Callable[[Sequence[Job]], Iterable[list[ModelReport]]]


def in_process(jobs: Sequence[Job]) -> Iterator[list[ModelReport]]:
    return map(check_file, jobs)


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
        self._ignores = ignores
        self._notices: list[str] = []
        self._folders: dict[str, list[str]] = {}  # each with the files found in it
        self._seen: set[str] = set()
        self.jobs = [job for source in sources for job in self._jobs(source)]
        self._refuse_idle_run(sources)
        self._old_bytes = {} if old_bytes is None else {OLD_BYTES_PATH: old_bytes}
        olds = {job.settings.against for job in self.jobs}
        if STDIN in olds and any(job.path == STDIN for job in self.jobs):
            raise UsageError("the model and --against cannot both be read from standard input")
        self._compares = bool(olds - {None})
        self._rewrite = write_baseline is not None
        self._baseline = None
        if path := write_baseline or config.get("baseline"):
            from qlint.runner.baseline import Baseline

            self._baseline = Baseline(path, must_exist=not self._rewrite)

    def _refuse_idle_run(self, sources: Sequence[Source]) -> None:
        """Excluded files are let pass, since pre-commit names them. A whole folder is a mistake."""
        folders = [s for s in sources if isinstance(s, str) and os.path.isdir(s)]
        if folders and not self.jobs and not self._folders:
            raise UsageError(f"{folders[0]}: the settings exclude it, so nothing was checked")
        if self.jobs and not any(job.settings.enabled for job in self.jobs):
            raise UsageError(
                "no rule is left to check; the selected ones may need --granularity, --scheme, "
                "--io, --target or --against"
            )

    def _jobs(self, source: Source) -> Iterator[Job]:
        config = self._config
        if isinstance(source, memoryview):
            yield Job(BYTES_PATH, config.settings_for(BYTES_PATH), source)
            return
        if config.excludes(source):
            self._notices.append(f"{source}: not checked, since the settings exclude it")
            return
        paths, optional = [source], config.get("allow-no-models", False)
        if os.path.isdir(source):
            from qlint.runner.discovery import search

            paths = self._folders[source] = list(search(source, config.excludes))
            optional = True
        for path in paths:
            if (absolute := os.path.abspath(path)) not in self._seen:
                self._seen.add(absolute)
                yield Job(path, config.settings_for(path), optional=optional)

    def report(self, execute: Executor = in_process) -> Report:
        config, jobs = self._config, self.jobs
        if self._compares:
            from qlint.runner.old_models import OldModels, report_gaps

            jobs = list(map(OldModels(self._old_bytes, self._folders).attach, jobs))
        results = list(execute(jobs))
        models = [model for found in results for model in found]
        if not config.get("allow-no-models"):
            models += self._empty_folders(models)
        report = Report(
            models, config.get("fail-on", "error"), [*self._notices, *self._gaps(models)]
        )
        self._hide(report, self._rewrite)
        if self._compares:
            self._hide_fixed(models)
            report_gaps(report, zip(jobs, results, strict=True))
        return report

    def _gaps(self, models: list[ModelReport]) -> Iterator[str]:
        """What the settings ask for, and yet keep from being checked."""
        for demand in sorted({demand for job in self.jobs for demand in job.settings.unchecked}):
            yield f"--{demand} cannot fail this run, since select or ignore turns its rules off"
        for number in self._config.idle_overrides():
            yield f"{self._config.file.path}: overrides entry {number} matches no file"
        for model in models:
            for code in sorted(model.silenced):
                yield f"{model.title}: the granularity of layers that fail {code} was not checked"

    def _hide(self, report: Report, rewrite: bool = False) -> None:
        config = self._config
        if self._ignores and config.file.ignores:
            from qlint.runner.ignores import apply_ignores

            apply_ignores(report, config)
        if self._baseline:
            if rewrite:
                self._baseline.rewrite(report, config, self._folders)
            self._baseline.apply(report, config, self._folders)

    def _hide_fixed(self, models: list[ModelReport]) -> None:
        """Drop the fixed findings that would be hidden if the new model still had them."""
        as_if = [
            replace(model, findings=list(model.comparison.fixed if model.comparison else ()))
            for model in models
        ]
        self._hide(Report(as_if))
        for model, left in zip(models, as_if, strict=True):
            if model.comparison:
                model.comparison = model.comparison._replace(fixed=tuple(left.findings))

    def _empty_folders(self, models: list[ModelReport]) -> list[ModelReport]:
        fruitful = {os.path.abspath(model.path) for model in models} if self._folders else set()
        return [
            ModelReport(folder, error="no model was found in this folder")
            for folder, files in self._folders.items()
            if fruitful.isdisjoint(map(os.path.abspath, files))
        ]
