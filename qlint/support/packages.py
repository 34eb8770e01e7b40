"""Finds the modules of a package, so that adding a rule or a target needs no list of them."""

import os
import sys
from collections.abc import Iterator


def modules_below(package: str) -> Iterator[str]:
    """At any depth. `pkgutil` does the same, but importing it costs more than a small run."""
    (root,) = sys.modules[package].__path__
    for folder, _, files in os.walk(root):
        inner = folder.removeprefix(root).replace(os.sep, ".")
        for name, suffix in map(os.path.splitext, sorted(files)):
            if suffix == ".py" and name.isidentifier():
                yield f"{package}{inner}.{name}".removesuffix(".__init__")
