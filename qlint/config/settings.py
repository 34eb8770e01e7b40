"""Merges a model's settings file, its overrides and the options, in that order."""

import os
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from importlib.util import find_spec
from typing import Any, NamedTuple

from qlint.analysis.policy import SYNTHETIC, OneConfig, Policy, Sampling
from qlint.config import keys
from qlint.config.file import SettingsFile, read_settings
from qlint.config.keys import Values
from qlint.config.search import SettingsSearch
from qlint.config.values import GENERAL
from qlint.config.values import path as file_name
from qlint.report.findings import Level
from qlint.rules import all_rules
from qlint.support.errors import UsageError
from qlint.support.patterns import FilePatterns


class Settings(NamedTuple):
    """How to check one model."""

    policy: Policy
    enabled: frozenset[str]  # rule codes
    levels: Mapping[str, Level]
    fail_on: str
    baseline: str | None
    layers: bool
    summary: bool  # something is made of the per-layer summary
    names_converter: bool  # even for a model with no findings
    unchecked: tuple[str, ...]  # options that were given, but whose rules are all off
    file: str | None  # that they come from
    proof: Sampling | None  # with `--fix`, what the repaired model is run on

    @property
    def has_reference(self) -> bool:
        sampling = self.proof or self.policy.sampling
        return sampling is not None and sampling.reference is not None


class Config:
    """The settings of a whole run."""

    def __init__(
        self, file: object, options: Mapping[str, Any], prefix: str = "", fix: bool = False
    ) -> None:
        """`file` is the settings file of all models, True for the nearest, or False for none.

        An option that is None was not given. `prefix` is how messages spell an option.
        """
        given = {key: value for key, value in options.items() if value is not None}
        self.fixes = fix
        self._has_command_line = bool(prefix)
        self._options = keys.parse(given, keys.ALL, prefix)
        self._excluded = FilePatterns([self._options.get("exclude", ())], os.curdir)
        self._search = SettingsSearch() if file is True else None
        if self._search:
            self._working = self._search.nearest(os.curdir) or SettingsFile()
        else:
            self._working = SettingsFile() if file is False else read_settings(file_name(file))
        self._merged: dict[tuple[SettingsFile, frozenset[int]], Settings] = {}
        # The files that models follow, each with the places of its overrides that matched one.
        self.in_use: dict[SettingsFile, set[int]] = {self._working: set()}

    def get(self, key: str, default: Any = None) -> Any:
        """A setting that holds for the whole run."""
        return self._options.get(key, self._working.general.get(key, default))

    def file_for(self, path: str) -> SettingsFile:
        """The nearest settings above a path, or else the working folder's."""
        start, up, rest = path.rpartition(os.pardir + os.sep)
        # `link/..` is above where the link leads, and not where the link is.
        folder = os.path.dirname(os.path.abspath(os.path.join(os.path.realpath(start + up), rest)))
        return (self._search and self._search.nearest(folder)) or self._working

    def settings_in(self, folder: str) -> str:
        """Equal for two folders whose models follow one file, by whatever name they reach it."""
        return os.path.realpath(self.file_for(os.path.join(folder, "model")).path)

    def excludes(self, path: str) -> bool:
        # The working folder's come first: what they exclude may hold settings that are not ours.
        return bool(
            self._excluded.matching(path)
            or self._working.excluded_files.matching(path)
            or self.file_for(path).excluded_files.matching(path)
        )

    def settings_for(self, path: str) -> Settings:
        file = self.file_for(path)
        chosen = frozenset(file.overridden_files.matching_through_links(path))
        if (file, chosen) not in self._merged:
            self.in_use.setdefault(file, set()).update(chosen)
            layers = [file.general, *(file.overrides[n] for n in sorted(chosen)), self._options]
            blame = f"{file.path}: overrides for {path}" if chosen else file.path
            with keys.blaming(blame) if chosen or file is not self._working else nullcontext():
                self._merged[file, chosen] = _merge(layers, file, self._formats(), self.fixes)
        return self._merged[file, chosen]

    def gaps(self) -> Iterator[str]:
        """What the settings so far ask for, and does not apply."""
        for demand in sorted({d for settings in self._merged.values() for d in settings.unchecked}):
            yield f"--{demand} cannot fail this run, since select or ignore turns its rules off"
        for file in self.in_use:
            for other in file.shadowed:
                yield f"{other} is not used, since {file.path} comes first; merge the two"
            for key, value in file.general.items():
                unheeded = key not in self._options and self.get(key, False) != value
                if keys.KEYS[key].scope == "run" and unheeded:
                    yield f"{file.path}: {key} applies only when qlint is run from that folder"

    def _formats(self) -> set[str]:
        """The API's report has all that the JSON one has."""
        named = {self.get("format"), *(name for name, _ in self.get("report", ()))}
        return named if self._has_command_line else named | {"json"}


def _merge(layers: list[Values], file: SettingsFile, formats: set[str], fix: bool) -> Settings:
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
    sampling = _sampling(merged, fix)
    policy = Policy(
        modes.pop(GENERAL, "any"),
        modes,
        merged.get("strict", False),
        merged.get("scheme"),
        merged.get("io"),
        _targets(merged),
        _one_config(merged),
        merged.get("against"),
        sampling if "samples" in merged else None,
        merged.get("max-arena"),
    )
    if policy.strict and policy.granularity not in ("layer", "channel"):
        raise UsageError("--strict needs --granularity layer or --granularity channel")
    enabled, unchecked = _rules_to_run(enabled, ignored, policy.demands)
    table = merged.get("layers", False)
    return Settings(
        policy,
        enabled,
        levels,
        merged.get("fail-on", "error"),
        merged.get("baseline"),
        table,
        table or "html" in formats or policy.against is not None,
        "json" in formats,
        unchecked,
        file.path or None,
        sampling if fix else None,
    )


_MET_BY_QUANTIZING = {"granularity channel", "granularity layer", "granularity block", "scheme"}


def _rules_to_run(
    selected: frozenset[str], ignored: frozenset[str], demands: set[str]
) -> tuple[frozenset[str], tuple[str, ...]]:
    """The codes, and the demands that none of them checks.

    A rule that nothing asks for is left out, so that its ignores and baseline entries are kept.
    """
    active = [rule for rule in all_rules() if not rule.needs or demands.intersection(rule.needs)]
    enabled = [rule for rule in active if rule.code in selected - ignored]
    checked = demands.intersection(need for rule in enabled for need in rule.needs)
    codes = {rule.code for rule in enabled}
    if checked & _MET_BY_QUANTIZING:  # or a float or compiled model would pass without a word
        codes |= {rule.code for rule in active if rule.guards} - ignored
    return frozenset(codes), tuple(sorted(demands - checked - {"granularity", "strict"}))


def _targets(merged: Values) -> tuple[str, ...]:
    implied = ["tflm"] if "max-arena" in merged else []
    return tuple(dict.fromkeys([*merged.get("target", ()), *implied]))


def _one_config(merged: Values) -> OneConfig | None:
    if "one-config" not in merged:
        return None
    if "one" not in merged.get("target", ()):
        raise UsageError("--one-config needs --target one")
    from qlint.config.one import read_one_config

    return read_one_config(merged["one-config"])


def _sampling(merged: Values, fix: bool) -> Sampling | None:
    """A repair is proved on made-up samples, if there are no others."""
    if "samples" not in merged:
        for key in ("min-snr", "min-agreement", "pixels", "reference"):
            if key in merged and not (fix and key == "reference"):
                raise UsageError(
                    f"--{key} needs --samples; if you have none, --samples {SYNTHETIC}"
                )
        if not fix:
            return None
    needed = ("ai_edge_litert", "PIL", "circle_schema") if fix else ("ai_edge_litert", "PIL")
    if not all(map(find_spec, needed)):
        raise UsageError(
            f"{'--fix' if fix else '--samples'} runs the model, which takes the extra "
            "tflite-qlint[run]; in qlint's folder, run: pip install '.[run]'"
        )
    samples, reference = merged.get("samples", SYNTHETIC), merged.get("reference")
    for key, path in (("samples", samples), ("reference", reference)):
        if not isinstance(path, str) or (key, path) == ("samples", SYNTHETIC):
            continue
        if not os.path.exists(path):
            raise UsageError(f"--{key}: there is no such file or folder: {path}")
        # Another process reads it, and more than once.
        if path == "/dev/stdin" or not (os.path.isfile(path) or os.path.isdir(path)):
            raise UsageError(f"--{key} cannot be read from a pipe; save it to a file: {path}")
    return Sampling(
        samples,
        reference,
        merged.get("pixels"),
        merged.get("min-snr"),
        merged.get("min-agreement"),
        merged.get("time-limit", keys.TIME_LIMIT),
    )
