"""Merges the settings file, its overrides and the options, in that order."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

from qlint.analysis.policy import OneConfig, Policy
from qlint.config import keys
from qlint.config.file import SettingsFile
from qlint.config.keys import Values
from qlint.config.values import GENERAL
from qlint.report.findings import Level
from qlint.rules import all_rules
from qlint.support import patterns
from qlint.support.errors import UsageError


class Settings(NamedTuple):
    """How to check one model."""

    policy: Policy
    enabled: frozenset[str]  # rule codes
    levels: Mapping[str, Level]
    layers: bool
    against: str | None
    unchecked: tuple[str, ...] = ()  # options that were given, but whose rules are all off
    summary: bool = False  # something is made of the per-layer summary


class Config:
    """The settings of a whole run."""

    def __init__(self, file: SettingsFile, options: Mapping[str, Any], prefix: str = "") -> None:
        """An option that is None was not given. `prefix` is how messages spell an option."""
        self.file = file
        given = {key: value for key, value in options.items() if value is not None}
        self._options = keys.parse(given, keys.ALL, prefix)
        self._merged: dict[tuple[int, ...], Settings] = {}

    def get(self, key: str, default: Any = None) -> Any:
        """A setting that holds for the whole run."""
        return self._options.get(key, self.file.general.get(key, default))

    def excludes(self, path: str) -> bool:
        return any(
            patterns.matches(patterns.relative(path, folder), layer["exclude"])
            for layer, folder in ((self.file.general, self.file.folder), (self._options, "."))
            if "exclude" in layer
        )

    def settings_for(self, path: str) -> Settings:
        overrides = self.file.overrides
        place = patterns.relative(path, self.file.folder) if overrides else ""
        chosen = tuple(n for n, o in enumerate(overrides) if patterns.matches(place, o["files"]))
        if chosen not in self._merged:
            layers = [dict(self.file.general), *(overrides[n] for n in chosen), self._options]
            with (
                keys.blaming(f"{self.file.path}: overrides for {path}") if chosen else nullcontext()
            ):
                self._merged[chosen] = _merge(layers, self._writes_html())
        return self._merged[chosen]

    def idle_overrides(self) -> list[int]:
        """The numbers of the overrides that name no file, checked so far or on disk."""
        used = {number for chosen in self._merged for number in chosen}
        return [
            number + 1
            for number, override in enumerate(self.file.overrides)
            if number not in used and not patterns.any_exists(override["files"], self.file.folder)
        ]

    def _writes_html(self) -> bool:
        return "html" in (self.get("format"), *(name for name, _ in self.get("report", ())))


def _merge(layers: list[Values], html: bool) -> Settings:
    merged: Values = {}
    enabled = frozenset(rule.code for rule in all_rules())
    ignored: frozenset[str] = frozenset()
    modes: dict[str, str] = {}
    levels: dict[str, Level] = {}
    for layer in layers:
        merged |= layer
        levels |= layer.get("levels", {})
        if "select" in layer:
            enabled, ignored = layer["select"], frozenset()
        ignored |= layer.get("ignore", frozenset())
        # A general value starts afresh; values for single operator types add to what is there.
        given = layer.get("granularity", {})
        modes = dict(given) if GENERAL in given else modes | given
    policy = Policy(
        modes.pop(GENERAL, "any"),
        modes,
        merged.get("strict", False),
        merged.get("scheme"),
        merged.get("io"),
        merged.get("target", ()),
        _one_config(merged),
    )
    if policy.strict and policy.granularity not in ("layer", "channel"):
        raise UsageError("--strict needs --granularity layer or --granularity channel")
    table, against = merged.get("layers", False), merged.get("against")
    demands = policy.demands | ({"against"} if against else set())
    enabled, unchecked = _rules_to_run(enabled, ignored, demands)
    summary = table or html or against is not None
    return Settings(policy, enabled, levels, table, against, unchecked, summary)


_NOTHING_TO_JUDGE = {"QL501", "QL505"}  # the model is float, or compiled
_MET_BY_QUANTIZING = {"granularity channel", "granularity layer", "granularity block", "scheme"}


def _rules_to_run(
    selected: frozenset[str], ignored: frozenset[str], demands: set[str]
) -> tuple[frozenset[str], tuple[str, ...]]:
    """The codes, and the demands that none of them checks.

    A rule that nothing asks for is left out, so that its ignores and baseline entries are kept.
    """
    active = [rule for rule in all_rules() if not rule.needs or demands.intersection(rule.needs)]
    enabled = [rule for rule in active if rule.code in selected - ignored]
    checked = {need for rule in enabled for need in rule.needs} & demands
    codes = {rule.code for rule in enabled}
    if checked & _MET_BY_QUANTIZING:  # or such a model would pass without a word
        codes |= _NOTHING_TO_JUDGE - ignored
    return frozenset(codes), tuple(sorted(demands - checked - {"granularity", "strict"}))


def _one_config(merged: Values) -> OneConfig | None:
    if "one-config" not in merged:
        return None
    if "one" not in merged.get("target", ()):
        raise UsageError("--one-config needs --target one")
    from qlint.config.one import read_one_config

    return read_one_config(merged["one-config"])
