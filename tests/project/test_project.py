"""What keeps the project in shape: imports, the rule catalogue, and examples for every rule."""

import ast
import re

import pytest

from qlint import catalogue
from qlint.ir.ops import ROWS
from qlint.reader.model.schemas import TFLITE
from qlint.rules import all_rules
from qlint.support import wording
from tests.support.faults import FAULTS
from tests.support.helpers import ROOT

# A part may import from the parts on the lines below its own.
ORDER = """
__main__
cli
catalogue
__init__
api
runner
review
config
emit
rules
targets
analysis
reader
report
layers changes
ir
support
"""
RANK = {name: rank for rank, line in enumerate(ORDER.split("\n")) for name in line.split()}
ONLY_USERS = {"typer": {"cli"}, "tflite": {"reader"}, "flatbuffers": {"reader"}, "jinja2": {"emit"}}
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


def test_the_package_root_has_only_what_the_manual_names():
    names = {file.stem for file in (ROOT / "qlint").glob("*.py")}
    assert names == {"__init__", "__main__", "api", "catalogue", "changes", "layers"}


def test_the_catalogue_is_current():
    """If this fails, run `python -m qlint.catalogue rules`."""
    on_disk = {file.name: file.read_text(encoding="utf-8") for file in (ROOT / "rules").iterdir()}
    assert on_disk == catalogue.pages()


def test_codes_and_names_are_unique():
    rules = all_rules()
    assert len({rule.code for rule in rules}) == len({rule.name for rule in rules}) == len(rules)


@pytest.mark.parametrize("rule", all_rules(), ids=lambda rule: rule.name)
def test_a_rule_is_documented_and_has_an_example(rule):
    info = rule.info
    assert re.fullmatch(r"QL\d{3}", info.code)
    assert info.summary.endswith(".") and "\n" not in info.summary  # noqa: PT018
    assert all((info.why, info.fix))
    assert "{" not in wording.inflect(rule.message, 2)
    tests = "".join(file.read_text(encoding="utf-8") for file in (ROOT / "tests").rglob("*.py"))
    assert f'"{rule.name}"' in tests or f'"{rule.code}"' in tests


def test_every_error_about_the_file_itself_is_proved_on_a_runtime():
    families = "structure", "parameters", "operators", "ranges"
    errors = {r.name for r in all_rules() if r.level == "error" and r.family in families}
    proved = {
        f.rule for f in FAULTS if f.level == "error" and re.search("refuses|wrong|aborts", f.shown)
    }
    assert errors - proved == set()
    assert [fault.name for fault in FAULTS if fault.level == "error" and not fault.shown] == []


def test_every_operator_with_a_kernel_has_a_row():
    no_kernel = {"CALL", "CONCAT_EMBEDDINGS", "DELEGATE", "PLACEHOLDER_FOR_GREATER_OP_CODES"}
    missing = {name for name in TFLITE.opcodes.values() if name not in ROWS} - no_kernel
    assert {name for name in missing if not name.startswith("STABLEHLO_")} == {
        "CUSTOM",
        "REDUCE_WINDOW",
    }


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("net/re_lu_14/Relu6;net/batch_normalization_4/batchnorm/add_1;net/dw/depthwise", "dw"),
        ("net/dense/MatMul;net/dense/BiasAdd", "dense"),
        ("net/expand/relu6/Relu6", "expand"),
        ("net/add", "net/add"),
        ("net/lstm_cell/mul_55", "lstm_cell/mul_55"),
        ("StatefulPartitionedCall:0", "StatefulPartitionedCall:0"),
        ("x" * 100, "..." + "x" * 29),
        ("a\x1b[2J\nb", "a\\x1b[2J\\nb"),
    ],
)
def test_short_names(name, short):
    assert wording.short_name(name) == short
