"""Runtimes and accelerators. A module here adds targets by listing them in `TARGETS`.

A target whose name starts with its module's, as `ethos-u55` does with `ethos_u`, is found without
importing the others.
"""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from qlint.support.errors import unknown
from qlint.support.packages import modules_below

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from qlint.targets.framework.target import Target

_LIKENESS = 0.75  # a slip of the hand. A name that is less alike is likely other hardware.


def _modules() -> list[str]:
    inner = (module.removeprefix(f"{__name__}.") for module in modules_below(__name__))
    return sorted(module for module in inner if "." not in module)


def _targets(modules: Iterable[str]) -> Iterator[Target]:
    for module in modules:
        yield from getattr(import_module(f"{__name__}.{module}"), "TARGETS", ())


@cache
def all_targets() -> dict[str, Target]:
    return {target.name: target for target in _targets(_modules())}


@cache
def find_target(name: str) -> Target:
    """Look up a lower-case name, with or without a variant's suffix."""
    if name.startswith(("litert", "tflite")) and name != "litert":
        from qlint.targets.litert import release_target

        return release_target(name)
    spelling = name.replace("-", "_")
    for target in _targets(sorted(_modules(), key=spelling.startswith, reverse=True)):
        if name == target.name or name in target.variants:
            return target
    family = all_targets().get(name.rpartition("-")[0])
    raise unknown("target", name, (family and family.variants) or all_targets(), _LIKENESS)
