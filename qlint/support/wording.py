"""How numbers, counts and untrusted text are put into words."""

import re
from collections.abc import Iterable, Sequence

import numpy as np


def number(value: float) -> str:
    """The shortest text that gives back the same float32, ready to paste into a model."""
    if abs(value) < 1e38:  # silencing an overflow takes twice as long as the rest
        return str(np.float32(value)).removesuffix(".0")
    with np.errstate(over="ignore"):
        return str(np.float32(value))


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}" if amount == 1 else f"{amount:,} {noun}s"


def inflect(template: str, amount: int) -> str:
    """Fill in `{n}`, and choose within each `{singular|plural}`."""
    chosen = re.sub(r"\{([^{}|]*)\|([^{}|]*)\}", r"\1" if amount == 1 else r"\2", template)
    return chosen.replace("{n}", f"{amount:,}")


def listing(words: Iterable[str], last: str = "and", most: int = 8) -> str:
    items = list(words)
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1} more"]
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)


def shape(extents: Sequence[int]) -> str:
    return f"[{', '.join(map(str, extents))}]"


def size(amount: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if amount >> shift:
            scaled = amount / (1 << shift)
            return f"{scaled:.{0 if scaled >= 10 else 1}f} {unit}"
    return f"{amount} B"


def printable(text: str) -> str:
    """Spell out newlines, terminal escapes, direction overrides and undecodable bytes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def inert(text: str) -> str:
    """Break up what a CI runner would take for a command, if the text reached its log."""
    text = text.replace("##[", "## [").replace("##vso[", "## vso[")
    return re.sub(r"(?m)^([^\S\n]*):(?=:)", r"\1: ", text) if "::" in text else text
