"""The target framework, and how placements become verdicts and findings."""

import json
import subprocess
import sys
from itertools import filterfalse

import pytest

import qlint
from fixtures.net import Net
from qlint.analysis.policy import Policy
from qlint.catalogue import target_page
from qlint.ir.graph import Graph
from qlint.reader.model.decode import read_model
from qlint.remedies.choosing import has_label
from qlint.targets import find_target
from qlint.targets.framework.constraints import AllOf, Outcome, When, one_of, typed, within
from qlint.targets.framework.target import Target
from qlint.targets.framework.verdict import summarize
from tests.support.helpers import ROOT, found, lint
from tests.support.specimens import changed, custom, layer, single, specimen

INT8 = typed("type", "the input", lambda node: node.data, ["int8"])
NARROW = within("width", "the width", lambda node: node.input.shape[2], high=4)
SHALLOW = within("depth", "the depth", lambda node: node.input.shape[3], 1, 2)
PLAIN = one_of("activation", "the activation", lambda node: node.activation, ["NONE", "RELU"])


def toy(**operators):
    return Target("toy", "Toy", "", "", Outcome.CPU, operators, [INT8], {INT8: ["RELU"]})


def place(target, net):
    return summarize(target.place(Graph(read_model(memoryview(net.bytes()))), Policy()))


def test_every_reason_is_given_with_what_was_found_and_allowed():
    net = Net(dtype="int16").conv("conv", fused_activation_function="RELU6")
    (rejection,) = place(toy(CONV_2D=[AllOf(NARROW, PLAIN)]), net).rejected
    assert rejection.reasons == (
        "type: the input must be int8; found int16",
        "width: the width must be at most 4; found 8",
        "activation: the activation must be NONE or RELU; found RELU6",
    )


@pytest.mark.parametrize(
    ("constraint", "reasons"),
    [
        (AllOf(NARROW, SHALLOW), 2),
        (When("never", lambda node: False, NARROW), 0),
        (When("always", lambda node: True, NARROW), 1),
    ],
)
def test_combinations(constraint, reasons):
    report = place(toy(CONV_2D=[constraint]), Net().conv("conv"))
    assert sum(len(rejection.reasons) for rejection in report.rejected) == reasons


def test_exemptions_and_the_page_come_from_the_table():
    target = toy(RELU=[], CONV_2D=[SHALLOW])
    assert place(target, Net(dtype="int16").rescale("RELU", "out")).verdict == "accepted"
    page = target_page(target)
    assert ("the depth must be from 1 to 2" in page, "Exempt: RELU" in page) == (True, True)


def test_shares_and_partitions():
    net = Net().conv("a", kernel=1).rescale("ELU", "cpu").conv("b", kernel=1).depthwise("c", 2)
    report = place(toy(CONV_2D=[]), net)
    assert report.summary == (
        "partial: 2 of 4 operators, 66.7% of multiply-accumulates, 2 partitions"
    )


def test_a_branch_on_the_cpu_that_can_wait_makes_no_new_partition():
    net = Net().conv("a").rescale("ELU", "cpu")
    net.main.outputs = [net["a"]]
    assert place(toy(CONV_2D=[]), net.conv("b")).partitions == 1


def test_each_outcome_has_its_rule_and_level():
    tanh = Net().rescale("TANH", "out")
    tanh.last.scale /= 2
    assert found(Net(dtype="uint8").conv("conv"), "error", target="tflm") == ["target-refuses"]
    assert found(tanh, target="tflm") == found(tanh, "error", target="tflm") == ["wrong-on-target"]
    assert found(custom("Mine"), "warning", target="tflm") == ["target-caution"]
    assert found(custom("Mine"), "warning", target="ethos-u55") == ["cpu-fallback"]
    assert found(Net().conv("conv"), target=["tflm", "ethos-u55-128", "edgetpu"]) == []


def target_findings(model, target):
    return lint(model, target=target, select=["QL601", "QL602", "QL603", "QL604"]).findings


def compiled_by_vela():
    net = Net().rescale("CUSTOM", "program").conv("left")
    net.operator("program").custom_code = "ethos-u"
    return net


def test_what_a_compiler_left_outside_its_program_is_on_the_cpu():
    report = lint(compiled_by_vela(), target="ethos-u55").targets["ethos-u55"]
    assert report.summary == "partial: 1 compiled program, 1 operator on the CPU"
    assert (report.remarks, report.mac_share) == (("already compiled by Vela",), None)


@pytest.mark.parametrize(
    ("code", "target"),
    [("edgetpu-custom-op", "ethos-u85"), ("ethos-u", "edgetpu"), ("ethos-u", "sima-mla")],
)
def test_a_program_for_another_accelerator_is_refused(code, target):
    (finding,) = target_findings(custom(code), target)
    assert (finding.code, finding.cause) == ("QL601", "other-accelerator")
    assert finding.sites[0].operator == 0


@pytest.mark.parametrize(
    ("model", "target", "summary"),
    [
        (
            layer("CONV_2D", "float32"),
            "edgetpu",
            "partial: nothing is accelerated, 1 operator on the CPU",
        ),
        (custom("ethos-u"), "tflm", "no known obstacle: 1 of 1 operator, 1 operator needs care"),
        (
            changed(specimen("TANH"), out0={"scale": 1}),
            "tflm",
            "loads, but computes wrong numbers in 1 of 1 operator",
        ),
        (layer("CONV_2D", "uint8"), "tflm", "refused because of 1 operator"),
    ],
)
def test_verdict_lines(model, target, summary):
    assert lint(model, target=target).targets[target].summary == summary


def test_unsupported_operators_are_named_but_custom_codes_are_not():
    net = Net().rescale("SIN", "a").rescale("COS", "b").rescale("CUSTOM", "c")
    net.operator("c").custom_code = "Mine"
    (finding,) = target_findings(net, "ethos-u55-128")
    assert finding.message.endswith("it does not support COS, SIN or custom operators")
    assert [site.found for site in finding.sites] == ["int8 -> int8", "int8 -> int8", "Mine"]
    assert "`qlint --explain ethos-u55`" in finding.help


def open_batch():
    return changed(specimen("SHAPE"), in0={"signature": (-1, 4, 4, 4)})


def float_island():
    net = Net().conv("a").dequantize("b").rescale("SIN", "c")
    return net.quantize("d", "int8").conv("e")


def weight_only():
    model = single("DEQUANTIZE", "int8", [[1, 2]], (2,))
    return changed(model, in0={"dtype": "int8", "scale": [1, 2], "zero_point": [0, 0]})


def looping():
    model = specimen("WHILE")
    model.subgraphs[1].operators[0].opcode = "GELU"
    return model


@pytest.mark.parametrize(
    ("model", "target", "advice"),
    [
        (layer("CONV_2D", "float32"), "ethos-u55", "representative_dataset"),
        (layer("CONV_2D", "float32"), "sima-mla", "representative_dataset"),
        (Net().conv("a").dequantize("b"), "edgetpu", "inference_output_type"),
        (float_island(), "ethos-u85", "go away once"),
        (float_island(), "sima-mla", "and retrain"),
        (open_batch(), "ethos-u55", "batch_size=1"),
        (specimen("SHAPE"), "ethos-u55", "from other operators"),
        (layer("CONV_2D", "int8", weight_dtype="int4"), "ethos-u55", "8-bit weights"),
        (Net().conv("a").rescale("SIN", "b").conv("c"), "edgetpu", "the option -a"),
        (compiled_by_vela(), "ethos-u55", "before it was compiled"),
        (compiled_by_vela(), "xnnpack", "before it was compiled"),
        (compiled_by_vela(), "gpu", "before it was compiled"),
        (layer("CONV_2D", "uint8"), "tflm", "representative_dataset"),
        (single("TILE", "int8", [(2,), [2]], (4,)), "tflm", "tf.image.resize"),
        (single("SELECT", "bool", [(2,)] * 3, (2,)), "tflm", "tf.gather"),
        (specimen("EXP"), "tflm", "softplus"),
        (layer("FULLY_CONNECTED", "int8", weight_dtype="int4"), "tflm", "add_static_config"),
        (weight_only(), "tflm", "add_weight_only_config"),
        (looping(), "tflm", "tf_keras"),
        (custom("ethos-u"), "tflm", "only on its accelerator"),
        (specimen("RELU"), "one", "one-quantize"),
    ],
)
def test_a_finding_gives_the_remedy_that_fits(model, target, advice):
    assert any(advice in finding.help for finding in target_findings(model, target))


def test_a_finding_gives_no_remedy_that_does_not_fit():
    (finding,) = target_findings(Net().conv("a").dequantize("b"), "ethos-u55")
    (remedy,) = filterfalse(has_label, finding.help.splitlines())
    assert remedy.startswith("float inputs or outputs: ")


def test_a_page_lists_remedies_and_compile_failures_by_operator():
    page = target_page(find_target("ethos-u55"))
    softmax = page.partition("### SOFTMAX\n")[2].partition("###")[0]
    assert "`softmax-size`" in softmax
    assert "`softmax-beta`" in softmax
    assert "batch_size=1" in page.partition("## Remedies")[2]


def test_finding_one_target_imports_no_other():
    script = "import sys, qlint.targets as t; t.find_target('ethos-u55-128'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert "qlint.targets.ethos_u" in modules
    assert "qlint.targets.tflm" not in modules


def test_the_json_of_a_target():
    net = Net().conv("conv").dequantize("float")
    report = qlint.lint(net.bytes(), target="Ethos-U55", config=False)
    target = json.loads(qlint.render(report, "json"))["models"][0]["targets"]["ethos-u55"]
    assert target["verdict"] == "partial"
    assert [(r["subgraph"], r["operator"], r["opcode"]) for r in target["rejected"]] == [
        (0, 1, "DEQUANTIZE")
    ]


def test_a_run_without_a_target_loads_none():
    script = (
        "import sys, qlint, fixtures.net;"
        "qlint.lint(fixtures.net.Net().conv('conv').bytes(), config=False, layers=True);"
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert [name for name in modules if name.startswith("qlint.targets.")] == []
