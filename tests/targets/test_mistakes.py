"""Mistakes in a target that would otherwise only make it say less."""

import ast
import re
import subprocess
import sys
from importlib import import_module

import pytest

from qlint.catalogue import target_page
from qlint.config import values
from qlint.ir.dtypes import KNOWN
from qlint.kernels.releases import RELEASES
from qlint.reader.model.schemas import CIRCLE
from qlint.support.packages import modules_below
from qlint.targets import all_targets, find_target
from qlint.targets.framework import operands
from qlint.targets.framework.constraints import typed
from qlint.targets.framework.target import UNSUPPORTED
from qlint.targets.tflm import kernels
from qlint.targets.tflm.loading import SHIPPED_CUSTOM
from qlint.targets.tflm.reading import for_input
from tests.support.helpers import ROOT

OPERATORS = set(CIRCLE.opcodes.values())
MODULES = list(modules_below("qlint.targets"))
LISTED = [target for name in MODULES for target in getattr(import_module(name), "TARGETS", ())]
SOURCES = {
    file.relative_to(ROOT).as_posix(): ast.parse(file.read_text(encoding="utf-8"))
    for file in sorted((ROOT / "qlint" / "targets").rglob("*.py"))
}

each_target = pytest.mark.parametrize("target", LISTED, ids=lambda target: target.name)
each_source = pytest.mark.parametrize("path", SOURCES)


def strings_in(tree):
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def test_a_run_with_every_target_loads_every_module():
    script = (
        "import sys, qlint, qlint.targets, fixtures.net;"
        "model = fixtures.net.Net().conv('conv').bytes();"
        "qlint.lint(model, target=list(qlint.targets.all_targets()), config=False);"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    files = {path.removesuffix(".py").removesuffix("/__init__") for path in SOURCES}
    assert {file.replace("/", ".") for file in files} - set(loaded) == set()


@each_target
def test_each_name_finds_its_own_target(target):
    assert all_targets()[target.name] is target
    for name in (target.name, *target.variants):
        assert values.targets(name) == (name,)
        assert find_target(name) is target


@each_target
def test_a_target_names_only_operators(target):
    lists = [
        target.operators,
        *target.exempt.values(),
        *(part.opcodes for part in (*target.effects, *target.remedies)),
    ]
    assert {name for names in lists for name in names} - OPERATORS == set()


@each_target
def test_only_general_constraints_have_exemptions(target):
    assert [part.describe() for part in target.exempt if part not in target.general] == []


@each_target
def test_a_remedy_is_for_reasons_that_can_be_given(target):
    pages = [
        target,
        *(find_target(release.name) for release in RELEASES if target.name == "litert"),
    ]
    on_page = re.findall(r"`([\w-]+)`:", "".join(map(target_page, pages)))
    given = {*on_page, UNSUPPORTED, "left-by-compiler"}
    if "operator-types" in given:  # the page lists its usual causes under that one code
        given.update(kernels.REQUIREMENTS)
    assert {code for remedy in target.remedies for code in remedy.codes} - given == set()


@each_source
def test_a_word_in_capitals_is_an_operator(path):
    """This reaches the names that functions compare with, which no table holds."""
    options = {"NONE", "SIGN_BIT", "SAME", "VALID"}
    others = {"NHWC", "W", "C", "TARGETS", *SHIPPED_CUSTOM}
    lists = (text for text in strings_in(SOURCES[path]) if re.fullmatch(r"[A-Z][A-Z\d_\s]*", text))
    assert {word for text in lists for word in text.split()} - OPERATORS <= options | others


@each_source
def test_a_word_that_stands_for_a_type_is_one(path):
    tree = SOURCES[path]
    words = set(re.findall(r"\b[a-z]?(?:int|float)\d+\b", " ".join(strings_in(tree))))
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare) and getattr(node.left, "attr", "") == "dtype":
            literals = (c for c in node.comparators if isinstance(c, (ast.Constant, ast.Tuple)))
            words.update(word for literal in literals for word in strings_in(literal))
    assert words - KNOWN == set()


@pytest.mark.parametrize(
    "build",
    [
        lambda: typed("type", "the input", operands.data, ["int8", "itn16"]),
        lambda: operands.if_input(["itn16"]),
        lambda: for_input("int8 or itn16", typed("type", "the input", operands.data, ["int8"])),
    ],
)
def test_a_constraint_refuses_a_misspelt_type(build):
    with pytest.raises(ValueError, match="no such type: itn16"):
        build()


@each_source
def test_a_target_lists_its_operators(path):
    """Or a new row in the operator table would change what a target is said to support."""
    imported = {
        alias.name
        for node in ast.walk(SOURCES[path])
        if isinstance(node, ast.ImportFrom) and node.module == "qlint.ir.ops"
        for alias in node.names
    }
    assert imported.isdisjoint({"Trait", "ROWS", "LAYERS", "CONVOLUTIONS", "COMPARISONS"})
