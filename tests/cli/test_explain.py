"""`--explain` knows every id that a report shows."""

import json
import re

import pytest

import qlint
from qlint.catalogue import explain
from qlint.remedies.table import FLOAT_OPERATORS, LABELS
from qlint.rules.framework.rule import FAMILIES
from qlint.targets import all_targets
from tests.support.examples import EXAMPLES
from tests.support.faults import FAULTS
from tests.support.helpers import ROOT

TARGETS = [*all_targets(), "tflite-2.4", "litert-1.2", "litert-2.1.3", "ethos-u55-128"]


def reports():
    for fault in FAULTS:
        model = fault.twins()[1].bytes()
        yield qlint.lint(model, config=False)
        yield qlint.lint(model, config=False, target=TARGETS)
    for example in EXAMPLES.values():
        model, options = example()
        yield qlint.lint(model.bytes(), config=False, **options)
    sources = [ROOT / "fixtures/converters", ROOT / "fixtures/models", b"no model"]
    yield qlint.lint(sources, config=False, target=TARGETS, max_arena=1000)


def ids_in(report):
    """Each id, and words that its page must have."""
    for model in json.loads(qlint.render(report, "json"))["models"]:
        for finding in model["findings"]:
            yield from ((finding[key], finding["code"]) for key in ("code", "rule", "family"))
            if cause := finding["cause"]:
                is_reason = finding["code"] in ("QL308", "QL601", "QL602", "QL603", "QL604")
                is_more = cause in (*TARGETS, *FAMILIES)  # which have pages of their own
                yield cause, "# " if is_more else f"`{cause}`" if is_reason else finding["code"]
        if oldest := model["oldest_release"]:
            yield oldest["name"], oldest["title"]
        for name, target in model["targets"].items():
            yield name, "## Operators"
            reasons = (reason for entry in target["rejected"] for reason in entry["reasons"])
            yield from ((code, f"`{code}`") for code in {it.partition(":")[0] for it in reasons})
    for rule in json.loads(qlint.render(report, "sarif"))["runs"][0]["tool"]["driver"]["rules"]:
        yield from ((rule[key], rule["id"]) for key in ("id", "name"))
    for issue in json.loads(qlint.render(report, "gitlab")):
        yield issue["check_name"], issue["check_name"]
    for title in re.findall(r",title=([^:]+)::", qlint.render(report, "github")):
        yield title, title


def test_every_id_in_a_report_is_explained():
    ids = {pair for report in reports() for pair in ids_in(report)}
    assert len(ids) > 400
    assert {"unreadable-file", "hybrid-layer", "SQUARE"} <= {id for id, _ in ids}
    pages = {id: explain(id.swapcase()) for id in {id for id, _ in ids}}
    assert sorted(pair for pair in ids if pair[1] not in pages[pair[0]]) == []


@pytest.mark.parametrize("option", ["max-arena", "--max-arena"])
def test_an_option_stands_for_its_rules(option):
    assert explain(option).startswith("# QL606")


def test_only_a_near_miss_gets_a_suggestion():
    with pytest.raises(qlint.UsageError, match="did you mean 'bias-scale'"):
        explain("bias-scales")
    with pytest.raises(qlint.UsageError, match=r"'min-area'$"):
        explain("min-area")


def test_a_page_has_every_operators_remedy():
    assert all(f"\n{opcode}: " in explain("QL510") for opcode in FLOAT_OPERATORS)


def test_a_page_has_every_converters_remedy():
    page = explain("QL201")
    assert [label for label in LABELS.values() if f"\n{label}: " in page] == [
        "TensorFlow",
        "TensorFlow QAT",
        "LiteRT Quantizer",
        "PT2E",
        "ONE",
    ]
