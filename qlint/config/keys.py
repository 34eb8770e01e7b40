"""Every setting, by the name that it has both as a long option and in the settings file."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from qlint.config import values
from qlint.support.errors import UsageError, unknown

Parsers = Mapping[str, Callable[[Any], Any]]
Values = dict[str, Any]  # checked settings from one source

# What `[[overrides]]` can change for some files.
PER_MODEL: Parsers = {
    "granularity": values.granularity,
    "strict": values.flag,
    "scheme": values.scheme,
    "io": values.io,
    "target": values.targets,
    "one-config": values.path,
    "select": values.rule_codes,
    "ignore": values.rule_codes,
    "levels": values.levels,
    "layers": values.flag,
    "against": values.path,
}

ALL: Parsers = {
    **PER_MODEL,
    "fail-on": values.fail_on,
    "exclude": values.patterns,
    "baseline": values.path,
    "allow-no-models": values.flag,
    "format": values.report_format,
    "output": values.path,
    "report": values.reports,
    "verbose": values.flag,
    "quiet": values.flag,
}


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Say where a mistake was made."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from None


def parse(given: Mapping[str, Any], parsers: Parsers, prefix: str = "") -> Values:
    layer = {}
    for spelling, value in given.items():
        key = spelling.lower().replace("_", "-")
        if key not in parsers:
            raise unknown("key", spelling, parsers)
        if key in layer:
            raise UsageError(f"{key} is given twice")
        with blaming(prefix + key):
            layer[key] = parsers[key](value)
    return layer


def anchored(layer: Values, folder: str) -> Values:
    """Make a settings file's paths relative to the file, not to the working folder."""

    def anchor(path: str) -> str:
        return (
            path
            if path == "-"
            else os.path.normpath(os.path.join(folder, values.written_path(path)))
        )

    for key, value in layer.items():
        with blaming(key):
            if ALL.get(key) is values.path:
                layer[key] = anchor(value)
            elif key == "report":
                layer[key] = [(name, anchor(file)) for name, file in value]
    return layer
