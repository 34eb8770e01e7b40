"""Decides, site by site, what the settings' `[[ignores]]` and the baseline hide in one model."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import translate
from functools import cache, lru_cache
from typing import NamedTuple

from qlint.config.file import Ignore
from qlint.report.findings import LEVELS, Finding, ModelReport, Site
from qlint.report.hidden import Entry, Hidden
from qlint.rules.framework.rule import Rule
from qlint.support.names import name_forms
from qlint.support.sieve import Sieve


class Hiding(NamedTuple):
    """What holds for one file."""

    ignores: tuple[Ignore, ...]
    place: str  # its path in the baseline
    known: Mapping[Entry, int]
    records: bool  # the baseline is being written, so everything becomes known


class Hider:
    """Counts what it hides in the model's report."""

    def __init__(self, hiding: Hiding, member: str | None, report: ModelReport) -> None:
        self._hiding = hiding
        self._member = member or ""
        self._report = report
        self._hidden = report.hidden = Hidden(set(), Counter())
        self._index = _index(hiding.ignores)
        self._ignores_naming = cache(self._index.naming)

    def __call__(self, rule: Rule, finding: Finding, site: Site) -> bool:
        if numbers := self._ignoring(finding.code, site):
            self._hidden.ignores.update(numbers)
            self._report.ignored += 1
        elif entry := self._known(rule, finding, site):
            entries = self._hidden.entries
            entries[entry] = 1 if rule.as_whole else entries[entry] + 1
            self._report.baselined += 1
        else:
            return False
        return True

    def _ignoring(self, code: str, site: Site) -> list[int]:
        whole = self._index.whole.get(code, [])
        if code not in self._index.by_layer:
            return whole
        named = [
            *self._ignores_naming(site.layer),
            *self._ignores_naming(site.name),
            *self._index.matching([site.short_name] if site.short_name else []),
        ]
        return whole + [ignore.number for ignore in named if code in ignore.codes]

    def _known(self, rule: Rule, finding: Finding, site: Site) -> Entry | None:
        hiding = self._hiding
        taken = Counter[Entry]() if rule.as_whole else self._hidden.entries
        # A regression is gone once it is merged, and its entry would hide the next one.
        if finding.rule.regression or not (hiding.records or hiding.known):
            return None
        found = site.found if rule.by_value else ""
        layer = "" if rule.as_whole else site.label
        own = Entry(hiding.place, self._member, *finding.identity, found, finding.level, layer)
        if hiding.records:
            return own
        covering = _covering(own, milder_case=finding.template == rule.message)
        return next(
            (entry for entry in covering if hiding.known.get(entry, 0) > taken[entry]), None
        )


def _covering(own: Entry, milder_case: bool) -> Iterator[Entry]:
    """The entries that can hide a site, closest first."""
    yield own
    # A cause with no message of its own is the rule's usual one, at another level.
    for cause in {own.cause: None, "": None} if milder_case else (own.cause,):
        for level in LEVELS[LEVELS.index(own.level) :]:
            yield own._replace(cause=cause, level=level)
    yield own._replace(cause=own.cause if own.target else "", level="")  # as format 1 knew it


class _Index:
    """Finds a site's ignores in a time that does not grow with their number."""

    def __init__(self, ignores: tuple[Ignore, ...]) -> None:
        self.whole: dict[str, list[int]] = {}  # by rule, those that name no layers
        for ignore in ignores:
            for code in () if ignore.layers else ignore.codes:
                self.whole.setdefault(code, []).append(ignore.number)
        self.by_layer = {code for ignore in ignores if ignore.layers for code in ignore.codes}
        self._patterns = [(layer, ignore) for ignore in ignores for layer in ignore.layers]
        self._sieve = Sieve((layer for layer, _ in self._patterns), r"[*?]")
        self._compiled = cache(_compile)

    def naming(self, name: str | None) -> list[Ignore]:
        """Those that match a layer or tensor, by its whole name or a part that stands for it."""
        return self.matching(name_forms(name) if name else ())

    def matching(self, forms: Iterable[str]) -> list[Ignore]:
        return [
            ignore
            for form in forms
            for layer, ignore in map(self._patterns.__getitem__, self._sieve.candidates(form))
            if self._compiled(layer).match(form)
        ]


_index = lru_cache(maxsize=1)(_Index)  # files in a row mostly have the same ignores


def _compile(layer: str) -> re.Pattern[str]:
    """Brackets are common in tensor names, so only * and ? are special."""
    return re.compile(translate(layer.replace("[", "[[]")))
