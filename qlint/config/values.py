"""Checks and normalises one setting's value, whether an option, a file or the API gave it."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from math import ceil, inf, nan
from typing import Any

from qlint.analysis.policy import IMAGENET, SYNTHETIC, Pixels
from qlint.analysis.scheme import SCHEMES
from qlint.emit import FORMATS
from qlint.ir.ops import ROWS
from qlint.report.findings import LEVELS
from qlint.rules import selected_by
from qlint.support.errors import UsageError, unknown
from qlint.targets import find_target

GENERAL = "default"  # the key of the granularity for all operator types

_GRANULARITY_ALIASES = {
    **dict.fromkeys(("tensor", "per-tensor", "per-layer", "layerwise", "tensorwise"), "layer"),
    **dict.fromkeys(("per-channel", "per-axis", "channelwise"), "channel"),
    **dict.fromkeys(("per-block", "blockwise"), "block"),
}
_FLOAT_ALIASES = {"float": "float32"}


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UsageError(f"expected some text, found {value!r}")
    return value.strip()


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"expected true or false, without quotes; found {value!r}")
    return value


def items(value: object) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple, set, frozenset)) else [value]


def words(value: object) -> list[str]:
    """One word, a list of them, or several in one string with commas between."""
    if any(isinstance(item, Mapping) for item in items(value)):
        raise UsageError("expected a list of words, found a table; did you mean [[ignores]]?")
    return [text(word) for item in items(value) for word in text(item).rstrip(",").split(",")]


def table(value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise UsageError(f"expected a table, found {value!r}")
    return value


def path(value: object) -> str:
    given = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(given, str) or not given:
        raise UsageError(f"expected a file's name, found {value!r}")
    return given


def written_path(value: object) -> str:
    """A path or pattern in a settings file, which may come from any system."""
    given = text(path(value))
    if not given.isprintable():  # "models\test" holds a tab
        raise UsageError(f"{given!r} holds a backslash escape; write paths with /")
    return given.replace("\\", "/")


def choice(kind: str, known: Collection[str], aliases: Mapping[str, str]) -> Callable[[Any], str]:
    def parse(value: object) -> str:
        word = text(value).lower().replace("_", "-")
        word = aliases.get(word, word)
        if word not in known:
            raise unknown(kind, text(value), known)
        return word

    return parse


mode = choice("granularity", ("channel", "layer", "block", "any"), _GRANULARITY_ALIASES)
level = choice("level", LEVELS, {})
fail_on = choice("level", (*LEVELS, "never"), {})
scheme = choice("scheme", SCHEMES, {"float32": "float", "16x8": "int16"})
report_format = choice("format", FORMATS, {})
_io_type = choice("type", ("int8", "uint8", "int16", "int32", "float16", "float32"), _FLOAT_ALIASES)


def io(value: object) -> tuple[str, str]:
    """`TYPE`, or `INPUT:OUTPUT`."""
    first, colon, second = text(value).partition(":")
    return _io_type(first), _io_type(second if colon else first)


def granularity(value: object) -> dict[str, str]:
    """A table, or words of the form `MODE` and `OPERATOR=MODE`."""
    if isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        pairs = [(key or GENERAL, v) for key, _, v in (w.rpartition("=") for w in words(value))]
    return {_operator(key): mode(given) for key, given in pairs}


def _operator(key: object) -> str:
    name = text(key).upper().replace("-", "_")
    with_weights = [opcode for opcode, row in ROWS.items() if "weights" in row.roles]
    if name in with_weights or name == GENERAL.upper():
        return name if name in with_weights else GENERAL
    if name in ROWS:
        raise UsageError(f"granularity does not apply to {name}, only to {', '.join(with_weights)}")
    raise unknown("operator type", text(key), (GENERAL, *with_weights))


def targets(value: object) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(word.lower().replace("_", "-") for word in words(value)))
    for name in names:
        find_target(name)
    return names


def rule_codes(value: object) -> frozenset[str]:
    return frozenset(rule.code for word in words(value) for rule in selected_by(word))


def levels(value: object) -> dict[str, str]:
    """The narrowest selector wins, so a family can have one level and one of its rules another."""
    chosen = [(rule_codes(key), level(given)) for key, given in table(value).items()]
    chosen.sort(key=lambda entry: -len(entry[0]))
    return {code: given for codes, given in chosen for code in codes}


def patterns(value: object) -> tuple[str, ...]:
    given = tuple(map(written_path, items(value)))
    for pattern in given:
        if pattern.startswith("!") or not pattern.strip("./"):
            raise UsageError(f"{pattern!r} is not a pattern: it must name files, and has no `!`")
    return given


def reports(value: object) -> list[tuple[str, str]]:
    """A table from format to file, or words of the form `FORMAT=FILE`."""
    if isinstance(value, Mapping):
        return [(report_format(name), path(file)) for name, file in value.items()]
    parts = [text(item).partition("=") for item in items(value)]
    for name, _, file in parts:
        if not file.strip():
            raise UsageError(f"expected FORMAT=FILE, such as sarif=qlint.sarif; found {name!r}")
    return [(report_format(name), file.strip()) for name, _, file in parts]


def number(low: float, high: float, unit: str) -> Callable[[Any], float]:
    """A number, or text that may end in its unit."""

    def parse(value: object) -> float:
        try:
            given = float(str(value).strip().lower().removesuffix(unit.lower()))
        except ValueError:
            given = nan
        if not low <= given <= high:
            raise UsageError(
                f"expected a number from {low:g} to {high:,g} ({unit}), found {value!r}"
            )
        return given

    return parse


def percent(value: object) -> float:
    if 0 < (given := number(0, 100, "%")(value)) < 1:  # or a gate of 0.9 would let all through
        raise UsageError(
            f"{given:g} would be under 1%; for {100 * given:g}%, write {100 * given:g}"
        )
    return given


def size(value: object) -> int:
    """Bytes, or text that ends in a unit. As in a linker script, k and kB are 1,024 too."""
    word = str(value).strip().lower()
    if hexadecimal := re.fullmatch(r"(0x[0-9a-f]{1,10})\s*([kmg]i?b?)?", word):
        word = f"{int(hexadecimal[1], 16)}{hexadecimal[2] or ''}"
    form = (
        r"([0-9]{1,3}(?:[, _][0-9]{3}){1,3}|[0-9]{1,12})(\.[0-9]+)?\s*(?:([kmg])i?)?(?:b|bytes?)?"
    )
    if parts := re.fullmatch(form, word):
        amount = float(re.sub("[, _]", "", parts[1]) + (parts[2] or ""))
        if amount > 0 and (parts[3] or amount.is_integer()):
            return ceil(amount * (1 << 10 * " kmg".index(parts[3] or " ")))
    raise UsageError(f"expected a size such as 256KiB, 256k or 262144; found {value!r}")


def samples(value: Any) -> str | Mapping[str, object]:
    """A path or `synthetic`; from the API, also an array or a mapping of them."""
    if hasattr(value, "__array__"):
        return {"samples": value}
    if isinstance(value, Mapping) and all(hasattr(item, "__array__") for item in value.values()):
        return {str(name): array for name, array in value.items()}
    if not isinstance(value, str | os.PathLike):
        raise UsageError("expected a path, a NumPy array, or a dict of arrays by input name")
    given = path(value)
    return SYNTHETIC if given.strip().lower() == SYNTHETIC else given


def model(value: object) -> str | bytes:
    """A path; from the API, also a model's bytes."""
    return bytes(value) if isinstance(value, bytes | bytearray | memoryview) else path(value)


def pixels(value: object) -> Pixels:
    """`LOW..HIGH` or `imagenet`."""
    if (word := text(value).lower()) == IMAGENET:
        return word
    with suppress(ValueError):
        low, high = map(float, word.split(".."))
        if -inf < low < high < inf:
            return low, high
    raise UsageError(f"expected a range such as 0..1 or -1..1, or {IMAGENET}; found {value!r}")
