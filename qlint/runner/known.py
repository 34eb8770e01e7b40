"""Gives each job the ignores and baseline entries for its file, and accounts for them after."""

import os
from collections import defaultdict
from collections.abc import Collection

from qlint.config.file import Ignore, SettingsFile
from qlint.config.settings import Config
from qlint.report.findings import Report
from qlint.runner.baseline import Baseline, Checked
from qlint.runner.file import Job
from qlint.runner.hiding import Hiding
from qlint.runner.idle import ignores_without_files, ignores_without_findings


class Known:
    def __init__(self, config: Config, write_baseline: str | None, ignores: bool) -> None:
        self._config = config
        self._uses_ignores = ignores
        self._written = Baseline(write_baseline, must_exist=False) if write_baseline else None
        self._baselines: dict[str, Baseline] = {}  # by real path, since settings may share one
        self._matched: dict[SettingsFile, set[int]] = defaultdict(set)
        self._general = {
            file: {place for place, ignore in enumerate(file.ignores) if not ignore.files}
            for file in config.in_use
        }

    def attach(self, job: Job) -> Job:
        baseline, records = self._baseline(job), self._written is not None
        place = baseline.place(job.path) if baseline else ""
        known = baseline.known(place) if baseline and not records else {}
        return job._replace(hiding=Hiding(self._ignores(job.path), place, known, records))

    def _ignores(self, path: str) -> tuple[Ignore, ...]:
        if not self._uses_ignores:
            return ()
        file = self._config.file_for(path)
        named = file.ignored_files.matching_through_links(path)
        self._matched[file] |= named
        return tuple(file.ignores[place] for place in sorted(named | self._general[file]))

    def _baseline(self, job: Job) -> Baseline | None:
        if self._written or not (path := job.settings.baseline):
            return self._written
        if (real := os.path.realpath(path)) not in self._baselines:
            self._baselines[real] = Baseline(path)
        return self._baselines[real]

    def conclude(self, report: Report, checked: Checked, folders: Collection[str]) -> None:
        by_file: dict[SettingsFile, Checked] = defaultdict(list)
        by_baseline: dict[Baseline | None, Checked] = defaultdict(list)
        for job, model in checked:
            by_file[self._config.file_for(job.path)].append((job, model))
            by_baseline[self._baseline(job)].append((job, model))
        for file in self._config.in_use if self._uses_ignores else ():
            report.gaps += ignores_without_files(file, self._matched[file])
            report.remarks += ignores_without_findings(file, by_file[file])
        verbose = self._config.get("verbose", False)
        for baseline in self._baselines.values():
            report.remarks += baseline.remarks(by_baseline[baseline], folders, verbose)
        if written := self._written:
            report.remarks.append(written.write(checked, folders))
            report.gaps += (
                f"{file.path} does not name {written.path} as its baseline, so later runs will "
                "show the findings in its models"
                for file, own in by_file.items()
                if self._misses(written, own)
            )

    def _misses(self, written: Baseline, checked: Checked) -> bool:
        """Whether these models' settings lack the baseline that the working folder's name."""

        def is_written(path: str | None) -> bool:
            return path is not None and os.path.realpath(path) == os.path.realpath(written.path)

        return is_written(self._config.get("baseline")) and any(
            model.baselined and not is_written(job.settings.baseline) for job, model in checked
        )
