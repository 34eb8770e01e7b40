"""Release targets, and the oldest release. `tests.old_releases` holds them to the old wheels."""

import json

import pytest

import qlint
from fixtures.net import Net
from qlint.analysis.policy import Policy
from qlint.kernels import older
from qlint.kernels.oldest import least_version
from qlint.kernels.releases import PLACES, RELEASES
from qlint.kernels.table import FACTS
from qlint.reader.model.schemas import TFLITE
from qlint.targets import find_target
from tests.kernels.observe import broken, graph_of
from tests.kernels.probes import plain, probes, weighted
from tests.support import faults
from tests.support.helpers import found, lint
from tests.support.specimens import custom, placed


def dense(dtype="int8", weights="int8", per_channel=True, version=1):
    net = weighted("FULLY_CONNECTED", dtype, weights, per_channel)
    net.operator("layer").version = version
    return net


@pytest.mark.parametrize(
    ("model", "before", "rule", "oldest"),
    [
        (dense(), "tflite-2.9", "wrong-on-target", "tflite-2.10"),
        (dense("float32"), "tflite-2.14", "wrong-on-target", "tflite-2.16"),
        (dense("float32", version=12), "tflite-2.16", "target-refuses", "litert-1.0"),
        (dense(weights="int4"), "litert-1.0", "target-refuses", "litert-1.2"),
        (faults.blockwise(), "litert-2.0", "wrong-on-target", "litert-2.1"),
        (plain("GELU", "float32"), "tflite-2.7", "target-refuses", "tflite-2.8"),
    ],
)
def test_the_release_before_the_oldest_is_an_error(model, before, rule, oldest):
    report = lint(model)
    assert (report.oldest_release.name, report.oldest_release.operator) == (oldest, 0)
    assert found(model, "error", target=before) == [rule]
    assert found(model, "error", target=[oldest, "litert"]) == []


def test_the_oldest_release_and_the_targets_agree_on_every_probe():
    for name, model in list(probes())[::13]:
        oldest = lint(model).oldest_release
        if oldest and (place := PLACES[oldest.name]):
            assert placed(model, RELEASES[place - 1].name).outcomes, name
            assert not placed(model, oldest.name).outcomes, name


def test_every_row_about_older_releases_has_a_probe():
    named = {opcode for fact in older.FACTS for opcode in fact.opcodes.split()}
    models = (model for _, model in probes() if model.main.operators[0].opcode in named)
    probed = {id(fact) for model in models for fact in broken(model, older.FACTS)}
    assert [(fact.opcodes, fact.types) for fact in older.FACTS if id(fact) not in probed] == []


def test_rows_name_only_operators_and_releases_in_order():
    for fact in (*FACTS, *older.FACTS):
        assert set(fact.opcodes.split()) <= set(TFLITE.opcodes.values())
    for fact in older.FACTS:
        assert list(fact.fails) == sorted(fact.fails, key=PLACES.__getitem__)


def test_reports_show_the_oldest_release_and_what_decides_it():
    report = qlint.lint(Net().conv("conv").flatten("flat").dense("fc").bytes(), config=False)
    for form in ("text", "markdown", "html"):
        assert "for TFLite 2.10 or newer" in qlint.render(report, form).replace("\\", "")
    decider = "needs TFLite 2.10: operator 2 (FULLY_CONNECTED): per-channel int8 weights"
    assert decider in qlint.render(report, "text", verbose=True)
    assert decider not in qlint.render(report, "text")
    oldest = json.loads(qlint.render(report, "json"))["models"][0]["oldest_release"]
    assert (oldest["name"], oldest["operator"]) == ("tflite-2.10", 2)


def test_a_model_that_no_release_runs_rightly_has_no_oldest():
    faults.requantize_bias(faulty := dense(), 8)
    circle = dense()
    circle.format = "circle"
    for model in (faulty, circle, dense(version=99), plain("SIN"), custom("FlexErf")):
        assert lint(model).oldest_release is None
    assert lint(plain("ADD_N"), target="tflm").oldest_release is None


def test_an_unused_operator_code_counts():
    model = dense(per_channel=False)
    graph = graph_of(model)
    graph.model.codes += (("GELU", 2),)
    assert find_target("tflite-2.8").place(graph, Policy()).refusals


@pytest.mark.parametrize(
    ("name", "remarks"),
    [
        ("tflite-2.14", ()),
        ("tflite-2.14.0", ()),
        ("tflite-2.15", ("judged as tflite-2.14",)),
        ("tflite-2.20", ("judged as tflite-2.16",)),
        ("litert-2.1.6", ()),
        ("litert-2.2", ("judged as litert-2.1.6",)),
        ("litert-3.0", ("judged as litert-2.5",)),
    ],
)
def test_a_release_between_two_says_which_it_was_judged_as(name, remarks):
    assert lint(dense(), target=name).targets[name].remarks == remarks


@pytest.mark.parametrize("name", ["tflite-2.3", "tflite-1.15", "litert-", "litert-x", "litert-0.9"])
def test_an_unknown_release_is_a_usage_error(name):
    with pytest.raises(qlint.UsageError, match=r"name one from tflite-2\.4 on"):
        lint(dense(), target=name)


def test_flex_is_a_warning_until_a_runtime_is_the_target():
    assert found(custom("FlexErf"), "warning") == ["flex-operator"]
    for target in ("litert", "tflite-2.14", "tflm"):
        assert found(custom("FlexErf"), target=target) == ["target-refuses"]


@pytest.mark.parametrize("fault", faults.FAULTS, ids=lambda fault: fault.name)
def test_the_litert_target_repeats_no_finding_and_refuses_only_what_litert_does(fault):
    good, bad = fault.twins()
    assert lint(good, target="litert").findings == []
    report = lint(bad, target="litert")
    if fault.level == "error":
        assert [finding.rule.name for finding in report.findings] == [fault.rule]
    if "litert ok" in fault.shown:
        assert report.targets["litert"].verdict == "accepted"


def test_the_target_reports_what_a_hidden_rule_would_have():
    assert found(plain("SIN"), target="litert", ignore="no-kernel") == ["target-refuses"]


@pytest.mark.parametrize(
    ("model", "version"),
    [
        (dense(per_channel=False, version=9), 1),
        (dense("float32"), 11),  # 2.14 has up to 10, and computes it wrongly
        (dense(), 9),  # 2.10 mended it, and added no version
        (plain("EXP"), 2),
        (plain("BROADCAST_TO"), 2),
    ],
)
def test_the_least_version(model, version):
    assert least_version(graph_of(model).nodes[0]) == version


def test_no_release_is_named_for_a_fault_that_is_only_ignored():
    report = lint(Net(dtype="int16").rescale("HARD_SWISH", "act"), ignore="QL307")
    assert (report.findings, report.oldest_release) == ([], None)
