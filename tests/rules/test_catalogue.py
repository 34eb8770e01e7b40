"""A mistake in a rule fails here: it must be loaded, documented, and fire on an example."""

import re

import pytest

import qlint
from qlint.rules import all_rules
from qlint.rules.framework.rule import rule
from qlint.support import wording
from tests.support.examples import EXAMPLES
from tests.support.faults import FAULTS
from tests.support.helpers import ROOT

RULES = pytest.mark.parametrize("rule", all_rules(), ids=lambda rule: rule.name)


def test_every_rule_in_the_source_is_loaded_under_its_own_code_and_name():
    source = "".join(file.read_text(encoding="utf-8") for file in (ROOT / "qlint").rglob("*.py"))
    written = sorted(re.findall(r'@rule\(\s*"(\w+)"', source))
    assert written == sorted({rule.code for rule in all_rules()})
    assert len({rule.name for rule in all_rules()}) == len(written)


def test_a_rule_cannot_need_what_nothing_asks_for():
    with pytest.raises(ValueError, match="targets"):
        rule("QL699", "note", "never", needs=["targets"])(list)


@RULES
def test_a_rule_is_documented(rule):
    info = rule.info
    assert re.fullmatch(r"QL\d{3}", info.code)
    assert info.summary.endswith(".") and "\n" not in info.summary  # noqa: PT018
    assert all((info.why, info.fix))
    assert "{" not in wording.inflect(rule.message, 2)


@RULES
def test_a_rule_fires_on_its_example(rule, tmp_path):
    fault = next((fault for fault in FAULTS if fault.rule == rule.name), None)
    model, options = (fault.twins()[1], {}) if fault else EXAMPLES[rule.name]()
    report = qlint.lint(model.save(tmp_path / "m.tflite"), config=False, **options)
    assert rule.code in [finding.code for finding in report.findings]


def test_every_error_about_the_file_itself_is_proved_on_a_runtime():
    families = "structure", "parameters", "operators", "ranges"
    errors = {r.name for r in all_rules() if r.level == "error" and r.family in families}
    proved = {
        f.rule for f in FAULTS if f.level == "error" and re.search("refuses|wrong|aborts", f.shown)
    }
    assert errors - proved == {"missing-weights"}  # needs files; reader/test_external.py proves it
    assert [fault.name for fault in FAULTS if fault.level == "error" and not fault.shown] == []
