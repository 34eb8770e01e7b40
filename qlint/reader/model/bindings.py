"""Single classes from the generated `tflite` package."""

from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any


def generated(name: str) -> Any:
    return getattr(generated_module(name), name)


@cache
def generated_module(name: str) -> Any:
    """Load one module. `import tflite` would load all two hundred, a quarter of a small run."""
    package = find_spec("tflite")
    spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"tflite.{name}")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def enumeration(name: str) -> dict[int, str]:
    return {code: word for word, code in vars(generated(name)).items() if word[0] != "_"}
