"""The short names that reports give layers, whose own names can run to a thousand letters."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from qlint.support.torch_names import module_path
from qlint.support.wording import printable

_WIDTH = 44
_LONG_WIDTH = 72  # for names that differ only near their start
_IGNORES_WIDTH = 32  # stored ignores may name a layer by just this much of its end
_LONGEST = 2000

# What converters append to a layer's own name, and the layers that they fuse into its operator.
_APPENDED = re.compile(
    r"(?i)(addv2|add|bias_?add|conv2d|conv2d_transpose|convolution|depthwise|matmul|"
    r"readvariableop|relu6?|resource)\d?"
)
_FUSED_IN = re.compile(r"(?i)batch_?norm|(^|/|_)(re_?lu6?|activation|bn)[_\d]*$|p_re_lu")
# A model's first convolution is named like an appended word, and a dense layer may come second.
_KERAS_LAYER = re.compile(r"(?:^|;)[^/;]+/(conv2d(?:_transpose)?(?=/)|[^;]+?(?=/Tensordot))")
# TICO names a tensor `package.Class::node`.
_TICO_PACKAGE = re.compile(r"(?:\w+\.)+(?=\w+::)")

# Longer ways to name a layer, from the parts of its name.
_SPELLINGS: tuple[Callable[[list[str]], str], ...] = (
    lambda parts: short_name(parts[-1]),
    lambda parts: _stripped(parts[0]),  # with what seemed to be the model's name
    lambda parts: parts[0].partition("/")[2],  # with what the converter appended
    lambda parts: parts[0],
)


def layer_name(name: str) -> str:
    """The part of a tensor's name, often many joined by `;`, that its author would recognise."""
    first, *others = name[:_LONGEST].split(";")
    own = _stripped(first)
    if others and (not own or _FUSED_IN.search(own)):
        parts = (_stripped(other) for other in others)
        own = next((part for part in parts if part and not _FUSED_IN.search(part)), own)
    # The first component is the model's name, unless it is all that is left.
    return own.partition("/")[2] or (first if first.startswith(f"{own}/") else own) or name


def short_name(name: str) -> str:
    """For a name on its own. Another layer's may be the same."""
    if "::" in name and (package := _TICO_PACKAGE.match(name)):
        return _tail(name[package.end() :])
    own = module_path(name) or layer_name(name)
    vague = name.startswith(own) or "layer_norm" in own
    keras = _KERAS_LAYER.search(name[:_LONGEST]) if vague else None
    return _tail(keras[1] if keras else own.removesuffix("/Tensordot"))


def distinct_names(names: Iterable[str], foremost: Iterable[str] = ()) -> dict[str, str]:
    """A short name for each, and no two alike. The `foremost` are told apart first."""
    leaders = _by_short_name(foremost)
    given: dict[str, str] = {}
    _tell_apart(leaders, given)
    others = _by_short_name(name for name in names if name not in given)
    groups = {short: leaders.get(short, []) + group for short, group in others.items()}
    _tell_apart(groups, given)
    return given


def _by_short_name(names: Iterable[str]) -> dict[str, list[str]]:
    alike: dict[str, list[str]] = defaultdict(list)
    for name in dict.fromkeys(names):
        if name:
            alike[short_name(name)].append(name)
    return alike


def _tell_apart(alike: dict[str, list[str]], given: dict[str, str]) -> None:
    """Add to `given` the names that it lacks. One that has no like keeps its short name."""
    taken, uses = set(given.values()), Counter[str]()
    for short, group in sorted(alike.items(), key=lambda item: len(item[1]) > 1):
        for name, wanted in zip(group, _most_telling(short, group), strict=True):
            if name in given:
                continue
            numbered = wanted
            while numbered in taken:
                uses[wanted] += 1
                numbered = f"{wanted}#{uses[wanted] + 1}"
            given[name] = numbered
            taken.add(numbered)


def name_forms(name: str) -> set[str]:
    """What an ignore may call a layer or tensor, besides what `distinct_names` gives it."""
    own = layer_name(name)
    path = module_path(name) or own
    return {name, own, _tail(own, _IGNORES_WIDTH), path, _tail(path)}


def _most_telling(short: str, group: list[str]) -> list[str]:
    """Of the ways to spell these names, the first that tells most of them apart."""
    best = [short] * len(group)
    for spelt in _spellings(group) if len(group) > 1 else ():
        best = max(best, spelt, key=lambda names: len(set(names)))
        if len(set(best)) == len(group):
            break
    return best


def _spellings(group: list[str]) -> Iterator[list[str]]:
    if module_path(group[0]):  # the rest of such a name is classes and serial numbers
        yield [_tail(module_path(name) or name, _LONG_WIDTH) for name in group]
        return
    parts = [name[:_LONGEST].split(";") for name in group]
    for width in (_WIDTH, _LONG_WIDTH):
        for spell in _SPELLINGS:
            yield [_tail(spell(it) or ";".join(it), width) for it in parts]


def _stripped(part: str) -> str:
    steps = part.split("/")
    while len(steps) > 1 and _APPENDED.fullmatch(steps[-1]):
        steps.pop()
    return "/".join(steps)


def _tail(text: str, width: int = _WIDTH) -> str:
    shown = printable(text)
    return shown if len(shown) <= width else f"...{shown[3 - width :]}"
