"""The baseline file: known findings that no longer fail a run. docs/settings.md has the format."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from qlint.report.findings import LEVELS, ModelReport
from qlint.report.hidden import Entry
from qlint.runner.file import Job
from qlint.support import names, patterns, wording
from qlint.support.errors import UsageError
from qlint.support.textfiles import read_json, write_text

VERSION = 2
_MARK = "qlint-baseline"
_REQUIRED = ("path", "rule", "layer")
_FIXED_LISTED = 10

Checked = list[tuple[Job, ModelReport]]  # the models that follow one baseline or settings file


class Baseline:
    def __init__(self, path: str, must_exist: bool = True) -> None:
        self.path = path
        self._folder = os.path.dirname(os.path.abspath(path))
        self._entries: dict[str, Counter[Entry]] = defaultdict(Counter)  # by their path
        if os.path.exists(path) and (must_exist or os.path.getsize(path)):
            self._read(read_json(path))
        elif must_exist:
            raise UsageError(f"{path}: there is no such baseline; make it with --write-baseline")

    def place(self, model_path: str) -> str:
        return patterns.relative(model_path, self._folder)

    def known(self, place: str) -> Counter[Entry]:
        return self._entries.get(place, Counter())

    def _read(self, document: Any) -> None:
        if not isinstance(document, dict) or not isinstance(document.get(_MARK), int):
            raise UsageError(f"{self.path}: this file is not a qlint baseline")
        if document[_MARK] not in (1, VERSION):
            raise UsageError(
                f"{self.path}: the baseline has format {document[_MARK]!r} and this qlint reads "
                f"up to format {VERSION}; upgrade qlint"
            )
        rows = document.get("entries")
        if not isinstance(rows, list):
            raise UsageError(f'{self.path}: the baseline has no list of "entries"')
        for number, row in enumerate(rows, 1):
            if document[_MARK] == 1 and isinstance(row, dict):
                row["cause" if row.get("target") else "found"] = row.pop("reason", "")
            if not _is_entry(row):
                raise UsageError(f"{self.path}: entry {number} needs a path, a rule and a layer")
            entry = Entry(*(row.get(key, "") for key in Entry._fields))
            if entry.level not in ("", *LEVELS):
                raise UsageError(f"{self.path}: entry {number} has no such level: {entry.level!r}")
            self._entries[entry.path][entry] += row.get("count", 1)

    def write(self, checked: Checked, folders: Iterable[str]) -> str:
        """Replace what this run could judge, and keep the rest. Returns a remark on that."""
        judged = self._judge(checked, folders)
        kept = Counter({entry: count for entry, count in self._all() if not judged(entry)})
        entries = kept + _hidden_in(checked)
        rows = ",\n".join(f"    {_row(*item)}" for item in sorted(entries.items()))
        body = f"[\n{rows}\n  ]" if rows else "[]"
        write_text(self.path, f'{{\n  "{_MARK}": {VERSION},\n  "entries": {body}\n}}\n')
        return f"{self.path}: wrote {wording.count(entries.total(), 'site')}"

    def remarks(self, checked: Checked, folders: Iterable[str], verbose: bool) -> Iterator[str]:
        used, judged = _hidden_in(checked), self._judge(checked, folders)
        fixed = sorted(e for e, count in self._all() if count > used[e] and judged(e))
        shown = {
            (self.place(model.path), finding.code, layer)
            for _, model in (checked if fixed else ())
            for finding in model.findings
            for layer in ("", *(site.label for site in finding.sites))  # "" is the whole model
        }
        short_names = names.distinct_names(entry.layer for entry in fixed)
        for entry in fixed[: None if verbose else _FIXED_LISTED]:
            layer = f" at {short_names[entry.layer]}" if entry.layer else ""
            state = "changed" if (entry.path, entry.rule, entry.layer) in shown else "fixed"
            yield f"{self.path}: {state}: {entry.rule}{layer} in {entry.path}"
        if fixed:
            amount = wording.inflect("{n} {entry is|entries are}", len(fixed))
            yield f"{self.path}: {amount} out of date; --write-baseline updates the file"
        elif any(not entry.level for entry in used):
            yield (
                f"{self.path}: entries with no level also hide a finding that has become worse; "
                "--write-baseline updates the file"
            )

    def _all(self) -> Iterator[tuple[Entry, int]]:
        return (item for entries in self._entries.values() for item in entries.items())

    def _judge(self, checked: Checked, folders: Iterable[str]) -> Callable[[Entry], bool]:
        """Build the test of whether this run would have seen an entry's finding."""
        places = [(self.place(model.path), model, job.settings) for job, model in checked]
        settings_of = {place: settings for place, _, settings in places}
        unreadable = {place for place, model, _ in places if model.error}
        sound = {(place, model.member or "") for place, model, _ in places if not model.error}
        searched = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
        root = os.path.realpath(self._folder)

        def judged(entry: Entry) -> bool:
            if entry.path in unreadable and (entry.path, entry.member) not in sound:
                return False
            if settings := settings_of.get(entry.path):
                asked = not entry.target or entry.target in settings.policy.targets
                return asked and entry.rule in settings.enabled
            file = os.path.normpath(os.path.join(root, entry.path))
            return file.startswith(searched) and not os.path.lexists(file)

        return judged


def _hidden_in(checked: Checked) -> Counter[Entry]:
    entries: Counter[Entry] = Counter()
    for _, model in checked:
        entries.update(model.hidden.entries if model.hidden else ())
    return entries


def _is_entry(row: Any) -> bool:
    return (
        isinstance(row, dict)
        and all(key in row for key in _REQUIRED)
        and all(isinstance(row.get(key, ""), str) for key in Entry._fields)
        and isinstance(row.get("count", 1), int)
    )


def _row(entry: Entry, count: int) -> str:
    fields: dict[str, str | int] = {
        key: value for key, value in entry._asdict().items() if value or key in _REQUIRED
    }
    return json.dumps(fields if count == 1 else fields | {"count": count})
