"""Every setting, by the name that it has both as a long option and in the settings file."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from qlint.analysis.policy import SYNTHETIC
from qlint.analysis.scheme import SCHEMES
from qlint.config import values
from qlint.emit import FORMATS
from qlint.support.errors import UsageError, unknown

Parsers = Mapping[str, Callable[[Any], Any]]
Values = dict[str, Any]  # checked settings from one source

# What a value holds for: the models that `[[overrides]]` may pick, all that follow one settings
# file, or the whole run, which takes it from the working folder's settings.
Scope = Literal["model", "file", "run"]

TIME_LIMIT = 120


class Key(NamedTuple):
    scope: Scope
    parse: Callable[[Any], Any]
    metavar: str = ""  # empty for a flag
    help: str = ""  # empty if it is not an option of the command
    repeatable: bool = False
    short: str = ""


KEYS = {
    "granularity": Key(
        "model",
        values.granularity,
        "[OPERATOR=]MODE",
        "What weights must be: channel, layer, block or any. Repeat it for single operator types.",
        repeatable=True,
    ),
    "strict": Key(
        "model", values.flag, "", "Give exactly the granularity verdicts of Samsung ONE."
    ),
    "scheme": Key("model", values.scheme, "NAME", f"What the model must be: {', '.join(SCHEMES)}."),
    "io": Key("model", values.io, "TYPE", "The type of inputs and outputs, or INPUT:OUTPUT."),
    "target": Key(
        "model",
        values.targets,
        "NAME",
        "Predict what it refuses, such as tflm or ethos-u55; --list-rules has all. Repeatable.",
        repeatable=True,
    ),
    "max-arena": Key(
        "model",
        values.size,
        "SIZE",
        "TFLite Micro's arena must fit in this, such as 256KiB. Implies --target tflm.",
    ),
    "one-config": Key("model", values.path, "FILE", "ONE's per-layer quantization config."),
    "select": Key(
        "model",
        values.rule_codes,
        "RULES",
        "Only these rules, by code, code prefix, name or family.",
        repeatable=True,
    ),
    "ignore": Key("model", values.rule_codes, "RULES", "Not these rules.", repeatable=True),
    "levels": Key("model", values.levels),
    "layers": Key("model", values.flag, "", "Show the per-layer table."),
    "against": Key(
        "model",
        values.path,
        "OLD_MODEL",
        "Show what changed since another model: a file, - for stdin, or a folder.",
    ),
    "samples": Key(
        "model",
        values.samples,
        "PATH",
        "Run the model on these inputs: .npy, .npz, a folder of either or of images, or synthetic.",
    ),
    "reference": Key("model", values.model, "FLOAT_MODEL", "The float model to compare it with."),
    "min-snr": Key(
        "model", values.number(-100, 100, "dB"), "DB", "A lower signal-to-noise ratio is an error."
    ),
    "min-agreement": Key("model", values.percent, "PERCENT", "Less top-1 agreement is an error."),
    "pixels": Key(
        "model", values.pixels, "RANGE", "How to scale images: 0..1, -1..1, 0..255 or imagenet."
    ),
    "time-limit": Key(
        "model",
        values.number(0.1, 86_400, "s"),
        "SECONDS",
        f"How long loading a model, or one sample, may take (default: {TIME_LIMIT}).",
    ),
    "exclude": Key("file", values.patterns, "PATTERN", "Not these files. Repeatable.", True),
    "fail-on": Key("file", values.fail_on, "LEVEL", "error (the default), warning, note or never."),
    "baseline": Key("file", values.path, "FILE", "Hide the known findings in this file."),
    "allow-no-models": Key(
        "run", values.flag, "", "Pass over source files, archives and folders that hold no model."
    ),
    "format": Key("run", values.report_format, "FORMAT", f"The main report: {', '.join(FORMATS)}."),
    "output": Key("run", values.path, "FILE", "Write the main report to a file.", short="-o"),
    "report": Key("run", values.reports, "FORMAT=FILE", "A further report. Repeatable.", True),
    "verbose": Key("run", values.flag, "", "List every site, and the settings.", short="-v"),
    "quiet": Key("run", values.flag, "", "Print only what fails or was not checked.", short="-q"),
}

ALL: Parsers = {name: key.parse for name, key in KEYS.items()}
PER_MODEL: Parsers = {name: key.parse for name, key in KEYS.items() if key.scope == "model"}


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
        if path == "-":
            return path
        return os.path.normpath(os.path.join(folder, values.written_path(path)))

    for key, value in layer.items():
        with blaming(key):
            if ALL.get(key) in (values.path, values.model) or (
                key == "samples" and value != SYNTHETIC
            ):
                layer[key] = anchor(value)
            elif key == "report":
                layer[key] = [(name, anchor(file)) for name, file in value]
    return layer
