"""What keeps the project in shape: imports, the rule catalogue, and examples for every rule."""

import ast
from graphlib import TopologicalSorter

from qlint import catalogue
from qlint.ir.ops import ROWS
from qlint.reader.model.schemas import TFLITE
from tests.support.helpers import ROOT, is_option

# A part may import from the parts on the lines below its own.
ORDER = """
__main__
cli
catalogue
__init__
api
runner
repair
measure
rewrite
review
config
emit
rules
targets
remedies
kernels
analysis
reader
report
layers changes
ir
support
"""
RANK = {name: rank for rank, line in enumerate(ORDER.split("\n")) for name in line.split()}
ONLY_USERS = {
    "typer": {"cli"},
    "tflite": {"reader"},
    "flatbuffers": {"reader", "rewrite"},
    "jinja2": {"emit"},
    "ai_edge_litert": {"measure", "rewrite"},
    "PIL": {"measure"},
}
FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in (ROOT / "qlint").rglob("*.py")
}


def imports_of(module):
    """Every module that it imports: late, and for type checking, too."""
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            named = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in named)


def part_of(module):
    return [*module.split("."), "__init__"][1]


def test_imports_run_one_way():
    wrong = []
    for module in FILES:
        part = part_of(module)
        for imported in imports_of(module):
            package = imported.partition(".")[0]
            upwards = package == "qlint" and RANK[part_of(imported)] < RANK[part]
            if upwards or part not in ONLY_USERS.get(package, {part}):
                wrong.append(f"{module} imports {imported}")
    assert wrong == []


def test_no_import_goes_in_a_circle():
    graph = {module: set(imports_of(module)) & FILES.keys() for module in FILES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)


def test_the_package_root_has_only_what_the_manual_names():
    names = {file.stem for file in (ROOT / "qlint").glob("*.py")}
    assert names == {"__init__", "__main__", "api", "catalogue", "changes", "layers"}


def test_the_catalogue_is_current():
    """If this fails, run `python -m qlint.catalogue rules`."""
    on_disk = {file.name: file.read_text(encoding="utf-8") for file in (ROOT / "rules").iterdir()}
    assert on_disk == catalogue.pages()


def test_every_operator_with_a_kernel_has_a_row():
    no_kernel = {"CALL", "CONCAT_EMBEDDINGS", "DELEGATE", "PLACEHOLDER_FOR_GREATER_OP_CODES"}
    missing = {name for name in TFLITE.opcodes.values() if name not in ROWS} - no_kernel
    assert {name for name in missing if not name.startswith("STABLEHLO_")} == {
        "CUSTOM",
        "REDUCE_WINDOW",
    }


def test_every_option_that_the_source_names_is_in_the_schema():
    """A misspelt one would give its default in silence. `conftest.py` checks computed names."""
    named = {
        call.args[0].value
        for file in FILES.values()
        for call in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "option"
        if isinstance(call.args[0], ast.Constant)
    }
    assert len(named) > 20
    assert {field for field in named if not is_option(field)} == set()
