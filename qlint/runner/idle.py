"""Notices the overrides and ignores that match nothing, and so are most likely mistyped."""

import os
from collections.abc import Iterable, Iterator

from qlint.config.file import Ignore, SettingsFile
from qlint.config.settings import Config
from qlint.report.findings import ModelReport
from qlint.runner.discovery import search
from qlint.runner.file import Job
from qlint.support.patterns import FilePatterns


def idle_overrides(config: Config) -> Iterator[str]:
    for file, matched in config.in_use.items():
        unseen = set(range(len(file.overrides))) - matched
        for place in _not_on_disk(file.overridden_files, unseen):
            yield f"{file.path}: overrides entry {place + 1} matches no file"


def ignores_without_files(file: SettingsFile, matched: set[int]) -> Iterator[str]:
    """`matched` has the places of those that named a file of this run."""
    unseen = {place for place, ignore in enumerate(file.ignores) if ignore.files} - matched
    for place in _not_on_disk(file.ignored_files, unseen):
        yield f"{_entry(file, file.ignores[place])} matches no file"


def ignores_without_findings(
    file: SettingsFile, checked: Iterable[tuple[Job, ModelReport]]
) -> Iterator[str]:
    """A run on some files, or with some rules, says nothing about entries for the others."""
    judged: set[int] = set()
    used: set[int] = set()
    for job, model in checked:
        if job.hiding and model.hidden:
            used |= model.hidden.ignores
            enabled = job.settings.enabled
            judged.update(i.number for i in job.hiding.ignores if not i.codes.isdisjoint(enabled))
    for number in sorted(judged - used):
        yield f"{_entry(file, file.ignores[number - 1])} matches no finding in the files checked"


def _entry(file: SettingsFile, ignore: Ignore) -> str:
    return f"{file.path}: ignores entry {ignore.number} ({ignore.reason})"


def _not_on_disk(patterns: FilePatterns, places: set[int]) -> list[int]:
    """A run may be on a few files only, so the others are looked for."""
    below: dict[str, set[int]] = {}
    for place in places:
        for start in patterns.starts(place):
            below.setdefault(start, set()).add(place)
    for start, wanted in below.items():
        paths = iter(search(start, lambda _: False) if os.path.isdir(start) else [start])
        while not wanted.isdisjoint(places) and (path := next(paths, None)):
            places -= patterns.matching_through_links(path)
    return sorted(places)
