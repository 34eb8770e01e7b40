"""Finds and reads `qlint.toml`, or `[tool.qlint]` in `pyproject.toml`."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from qlint.config import keys, values
from qlint.config.keys import Values, blaming
from qlint.support.errors import UsageError
from qlint.support.textfiles import read_text

# Another project's pyproject.toml is not parsed: that takes time, and its mistakes are not ours.
_MAY_HAVE_SECTION = r"""(?im)^[\s\["']*tool[\s"']*(\.[\s"']*qlint|\]|=)"""


class Ignore(NamedTuple):
    number: int  # its place in the file, from 1
    codes: frozenset[str]
    files: tuple[str, ...]  # empty: all
    layers: tuple[str, ...]
    reason: str


class SettingsFile(NamedTuple):
    path: str = ""
    folder: str = "."  # what its patterns are relative to
    general: Mapping[str, Any] = {}
    overrides: Sequence[Values] = ()
    ignores: Sequence[Ignore] = ()


def find_settings() -> SettingsFile:
    """Read the nearest settings, from the working folder upwards."""
    folder = ""
    while True:
        own, shared = (os.path.join(folder, name) for name in ("qlint.toml", "pyproject.toml"))
        if os.path.isfile(own):
            return read_settings(own)
        if os.path.isfile(shared) and re.search(_MAY_HAVE_SECTION, text := read_text(shared)):
            document = _decode(shared, text)
            if (section := _section(document)) is not None:
                return _parse(shared, section)
        parent = os.path.join(folder, os.pardir)
        if os.path.realpath(parent) == os.path.realpath(folder):
            return SettingsFile()
        folder = parent


def read_settings(path: str) -> SettingsFile:
    document = _decode(path, read_text(path))
    section = _section(document)
    if os.path.basename(path) == "pyproject.toml":
        if section is None:
            raise UsageError(f"{path}: there is no [tool.qlint] table")
    elif section is None or len(document) > 1:
        section = document
    return _parse(path, section)


def _decode(path: str, text: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "; write paths with /" if "\\" in text else ""
        raise UsageError(f"{path}: this is not valid TOML: {error}{hint}") from None


def _section(document: dict[str, Any]) -> Any:
    tools = document.get("tool")
    named = tools.items() if isinstance(tools, dict) else ()
    return next((section for name, section in named if name.lower() == "qlint"), None)


def _parse(path: str, section: object) -> SettingsFile:
    folder = os.path.dirname(path) or "."
    with blaming(path):
        if "qlint" in values.table(section):
            raise UsageError("remove the [qlint] line; its keys go at the top of the file")
        parsers = {**keys.ALL, "overrides": _overrides, "ignores": _ignores}
        general = keys.anchored(keys.parse(values.table(section), parsers), folder)
        overrides = [keys.anchored(layer, folder) for layer in general.pop("overrides", ())]
    return SettingsFile(path, folder, general, overrides, general.pop("ignores", ()))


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
