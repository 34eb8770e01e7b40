"""Reads `qlint.toml`, or `[tool.qlint]` in `pyproject.toml`."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from qlint.config import keys, values
from qlint.config.keys import Values, blaming
from qlint.support.errors import UsageError
from qlint.support.patterns import FilePatterns
from qlint.support.textfiles import read_text

OWN_NAMES = ("qlint.toml", ".qlint.toml")
SHARED_NAME = "pyproject.toml"

_TABLE_NAMES = ("qlint", "tflite-qlint", "tflite_qlint")
# Another project's pyproject.toml is not parsed: that takes time, and its mistakes are not ours.
_MAY_HAVE_TABLE = r"""(?im)^[\s\["']*tool[\s"']*(\.[\s"']*(tflite.)?qlint|\]|=)"""


class Ignore(NamedTuple):
    number: int  # its place in the file, from 1
    codes: frozenset[str]
    files: tuple[str, ...]  # empty: all
    layers: tuple[str, ...]
    reason: str


@dataclass(eq=False, repr=False)
class SettingsFile:
    path: str = ""
    general: Values = field(default_factory=dict)
    overrides: Sequence[Values] = ()
    ignores: Sequence[Ignore] = ()
    shadowed: list[str] = field(default_factory=list)  # settings beside it that go unused

    @cached_property
    def excluded_files(self) -> FilePatterns:
        return self._patterns([self.general.get("exclude", ())])

    @cached_property
    def overridden_files(self) -> FilePatterns:
        return self._patterns([override["files"] for override in self.overrides])

    @cached_property
    def ignored_files(self) -> FilePatterns:
        return self._patterns([ignore.files for ignore in self.ignores])

    def _patterns(self, lists: list[Sequence[str]]) -> FilePatterns:
        return FilePatterns(lists, os.path.dirname(self.path) or os.curdir)


def read_settings(path: str) -> SettingsFile:
    """Read a file that the user named."""
    tables = _tables(path, read_text(path))
    if not tables:
        raise UsageError(f"{path}: there is no [tool.qlint] table")
    return _first(tables)


def read_found(paths: Sequence[str]) -> SettingsFile | None:
    """Read the files of one folder, in order of precedence. What sets nothing does not count."""
    tables: list[_Table] = []
    for path in paths:
        text = read_text(path)
        if not _is_shared(path) or re.search(_MAY_HAVE_TABLE, text):
            tables += (table for table in _tables(path, text) if table.content != {})
    return _first(tables) if tables else None


class _Table(NamedTuple):
    path: str
    heading: str
    content: object


def _is_shared(path: str) -> bool:
    return os.path.basename(path).lower() == SHARED_NAME


def _tables(path: str, text: str) -> list[_Table]:
    document = _decode(path, text)
    tools = document.get("tool")
    named = [
        _Table(path, f"[tool.{name}] in ", content)
        for name, content in (tools.items() if isinstance(tools, dict) else ())
        if name.lower() in _TABLE_NAMES
    ]
    named.sort(key=lambda table: len(table.heading))  # qlint before tflite-qlint
    whole = not _is_shared(path) and (not named or len(document) > 1)
    return [_Table(path, "", document)] if whole else named


def _first(tables: Sequence[_Table]) -> SettingsFile:
    file = _parse(tables[0].path, tables[0].content)
    file.shadowed = [table.heading + table.path for table in tables[1:]]
    return file


def _decode(path: str, text: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "; write paths with /" if "\\" in text else ""
        raise UsageError(f"{path}: this is not valid TOML: {error}{hint}") from None


def _parse(path: str, section: object) -> SettingsFile:
    folder = os.path.dirname(path) or "."
    with blaming(path):
        if "qlint" in values.table(section):
            raise UsageError("remove the [qlint] line; its keys go at the top of the file")
        if {"fix", "fix-output", "fix_output"}.intersection(map(str.lower, values.table(section))):
            raise UsageError("--fix is no setting: a gate must judge the model that is committed")
        parsers = {**keys.ALL, "overrides": _overrides, "ignores": _ignores}
        general = keys.anchored(keys.parse(values.table(section), parsers), folder)
        overrides = [keys.anchored(layer, folder) for layer in general.pop("overrides", ())]
    return SettingsFile(path, general, overrides, general.pop("ignores", ()))


def _entries(value: object, parsers: keys.Parsers, required: Sequence[str]) -> list[Values]:
    entries = []
    for number, given in enumerate(values.items(value), 1):
        with blaming(f"entry {number}"):
            entries.append(keys.parse(values.table(given), parsers))
            for key in required:
                if key not in entries[-1]:
                    raise UsageError(f"{key} is missing")
            for key in ("rule", "files", "layers"):
                if entries[-1].get(key) in ((), frozenset()):
                    raise UsageError(f"{key} is empty")
    return entries


def _overrides(value: object) -> list[Values]:
    return _entries(value, {"files": values.patterns, **keys.PER_MODEL}, ["files"])


def _ignores(value: object) -> list[Ignore]:
    parsers: keys.Parsers = {
        "rule": values.rule_codes,
        "files": values.patterns,
        "layers": lambda given: tuple(map(values.text, values.items(given))),
        "reason": values.text,
    }
    return [
        Ignore(number, e["rule"], e.get("files", ()), e.get("layers", ()), e["reason"])
        for number, e in enumerate(_entries(value, parsers, ["rule", "reason"]), 1)
    ]
