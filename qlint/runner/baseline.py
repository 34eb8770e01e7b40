"""The baseline: known findings that no longer fail a run. docs/settings.md has the format."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from qlint.config.settings import Config
from qlint.report.findings import Finding, ModelReport, Report, Site
from qlint.rules import regressions
from qlint.support import patterns, wording
from qlint.support.errors import UsageError
from qlint.support.textfiles import read_json, write_text

VERSION = 1
_MARK = "qlint-baseline"
_REQUIRED = ("path", "rule", "layer")
_FIXED_LISTED = 10
_WHOLE_MODEL = "QL50"


class Entry(NamedTuple):
    """No index, scale or wording is part of it, so that it survives retraining."""

    path: str  # relative to the baseline file
    member: str
    rule: str
    target: str
    reason: str  # a target's reason code, or the scheme or type that broke a policy
    layer: str


class Baseline:
    def __init__(self, path: str, must_exist: bool = True) -> None:
        self.path = path
        self._folder = os.path.dirname(os.path.abspath(path))
        self._entries: Counter[Entry] = Counter()  # layers may share a name, or have none
        if os.path.exists(path) and (must_exist or os.path.getsize(path)):
            self._read(read_json(path))
        elif must_exist:
            raise UsageError(f"{path}: there is no such baseline; make it with --write-baseline")

    def _read(self, document: Any) -> None:
        if not isinstance(document, dict) or _MARK not in document:
            raise UsageError(f"{self.path}: this file is not a qlint baseline")
        if document[_MARK] != VERSION:
            raise UsageError(
                f"{self.path}: the baseline has format {document[_MARK]!r} and this qlint reads "
                f"format {VERSION}; upgrade qlint"
            )
        rows = document.get("entries")
        if not isinstance(rows, list):
            raise UsageError(f'{self.path}: the baseline has no list of "entries"')
        for number, row in enumerate(rows, 1):
            if not _is_entry(row):
                raise UsageError(f"{self.path}: entry {number} needs a path, a rule and a layer")
            entry = Entry(*(row.get(key, "") for key in Entry._fields))
            self._entries[entry] += row.get("count", 1)

    def rewrite(self, report: Report, config: Config, folders: Iterable[str]) -> None:
        """Replace what this run could judge, and keep the rest."""
        judged = self._judge(report, config, folders)
        self._entries = Counter({e: n for e, n in self._entries.items() if not judged(e)})
        for model in report.models:
            entry_of = self._keyer(model)
            # A regression is gone once it is merged, and its entry would hide the next one.
            lasting = (f for f in model.findings if not f.code.startswith(regressions.PREFIX))
            self._entries.update(entry_of(f, site) for f in lasting for site in f.sites)
        rows = ",\n".join(f"    {_row(*item)}" for item in sorted(self._entries.items()))
        body = f"[\n{rows}\n  ]" if rows else "[]"
        write_text(self.path, f'{{\n  "{_MARK}": {VERSION},\n  "entries": {body}\n}}\n')
        report.notices.append(f"{self.path}: wrote {wording.count(self._entries.total(), 'site')}")

    def apply(self, report: Report, config: Config, folders: Iterable[str]) -> None:
        unused = self._entries.copy()
        for model in report.models:
            model.baselined += self._remove_known(model, unused)
        judged = self._judge(report, config, folders)
        fixed = [entry for entry, left in sorted(unused.items()) if left and judged(entry)]
        for entry in fixed[: None if config.get("verbose") else _FIXED_LISTED]:
            layer = f" at {wording.short_name(entry.layer)}" if entry.layer else ""
            report.notices.append(f"{self.path}: fixed: {entry.rule}{layer} in {entry.path}")
        if fixed:
            amount = wording.inflect("{n} {entry is|entries are}", len(fixed))
            report.notices.append(
                f"{self.path}: {amount} fixed or ignored; --write-baseline updates the file"
            )

    def _remove_known(self, model: ModelReport, unused: Counter[Entry]) -> int:
        entry_of = self._keyer(model)

        def is_known(finding: Finding, site: Site) -> bool:
            entry = entry_of(finding, site)
            if known := unused[entry] > 0:
                unused[entry] -= 1
            return known

        return model.remove_sites(is_known)

    def _keyer(self, model: ModelReport) -> Callable[[Finding, Site], Entry]:
        place = patterns.relative(model.path, self._folder), model.member or ""

        def entry_of(finding: Finding, site: Site) -> Entry:
            reason = finding.cause if finding.target else ""
            if finding.code.startswith(_WHOLE_MODEL):  # another scheme is another fault
                reason = site.found
            return Entry(*place, finding.code, finding.target or "", reason, site.label)

        return entry_of

    def _judge(
        self, report: Report, config: Config, folders: Iterable[str]
    ) -> Callable[[Entry], bool]:
        """Build the test of whether this run would have seen an entry's finding."""
        places = [(patterns.relative(model.path, self._folder), model) for model in report.models]
        checked = {place: config.settings_for(model.path) for place, model in places}
        unreadable = {place for place, model in places if model.error}
        sound = {(place, model.member or "") for place, model in places if not model.error}
        searched = [os.path.join(os.path.realpath(folder), "") for folder in folders]

        def judged(entry: Entry) -> bool:
            if entry.path in unreadable and (entry.path, entry.member) not in sound:
                return False
            if settings := checked.get(entry.path):
                asked = not entry.target or entry.target in settings.policy.targets
                return asked and entry.rule in settings.enabled
            file = os.path.normpath(os.path.join(os.path.realpath(self._folder), entry.path))
            return file.startswith(tuple(searched)) and not os.path.lexists(file)

        return judged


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
