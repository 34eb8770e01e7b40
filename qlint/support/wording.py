"""How numbers, counts and untrusted names are put into words."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from qlint.support.torch_names import module_path


def number(value: float) -> str:
    """The shortest text that gives back the same float32, ready to paste into a model."""
    with np.errstate(over="ignore"):
        return str(np.float32(value)).removesuffix(".0")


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


# What converters append to a layer's own name, and the layers that they fuse into its operator.
_APPENDED = (
    r"(?i)(/(addv2|add|bias_?add|conv2d|conv2d_transpose|convolution|depthwise|matmul|"
    r"readvariableop|relu6?|resource)\d?)+$"
)
_FUSED_IN = r"(?i)batch_?norm|(^|/|_)(re_?lu6?|activation|bn)[_\d]*$|p_re_lu"


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Compiled late, since a run with no findings needs neither."""
    return re.compile(_APPENDED), re.compile(_FUSED_IN)


def layer_name(name: str) -> str:
    """The part of a tensor's name, often many joined by `;`, that its author would recognise."""
    appended, fused_in = _patterns()
    first, *others = name[:2000].split(";")
    own = appended.sub("", first)
    if others and (not own or fused_in.search(own)):
        parts = (appended.sub("", other) for other in others)
        own = next((part for part in parts if part and not fused_in.search(part)), own)
    # The first component is the model's name, unless it is all that is left.
    return own.partition("/")[2] or (first if first.startswith(f"{own}/") else own) or name


def short_name(name: str, width: int = 32) -> str:
    return tail(module_path(name) or layer_name(name), width)


def tail(text: str, width: int = 32) -> str:
    shown = printable(text)
    return shown if len(shown) <= width else f"...{shown[3 - width :]}"


def name_forms(name: str) -> set[str]:
    """What an ignore may call a layer or tensor."""
    own = layer_name(name)
    path = module_path(name) or own
    return {name, own, tail(own), path, tail(path)}
