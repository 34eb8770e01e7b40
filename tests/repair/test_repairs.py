"""Each repair, run on the real runtimes beside the healthy model."""

import numpy as np
import pytest

import qlint
from fixtures.builder import Signature
from fixtures.net import Net
from qlint.rules import all_rules
from tests.support import faults
from tests.support.helpers import lint
from tests.support.measuring import chain
from tests.support.repairing import assert_alike, fix, real_outputs, view
from tests.support.trained import Trained

FIXABLE = [f for f in faults.FAULTS if any(it.fixable for it in lint(f.twins()[1]).findings)]


@pytest.mark.parametrize("fault", FIXABLE, ids=lambda fault: fault.name)
def test_a_fault_is_repaired_to_what_its_healthy_twin_computes(fault):
    good, bad = fault.twins()
    model = fix(bad)
    assert (model.findings, fault.rule in names(model.fixed.rules)) == ([], True)
    micro = qlint.lint(good.bytes(), config=False, target="tflm", fail_on="warning").ok
    for runtime in ("litert", "xnnpack", *["tflm"] * micro):
        assert_alike(runtime, model.fixed.data, good.bytes(), 0.06)


def names(codes):
    return {rule.name for rule in all_rules() if rule.code in codes}


def test_every_rule_that_claims_a_repair_is_tested():
    below = {"QL201", "QL202", "QL203", "QL334", "QL403", "QL503", "QL512", "QL601", "QL603"}
    claimed = {rule.name for rule in all_rules() if rule.repair}
    assert claimed == {fault.rule for fault in FIXABLE} | names(below)


def test_a_fault_behind_another_is_repaired_too():
    good, bad = (Net().flatten("flat").dense("layer") for _ in range(2))
    bad["flat"].scale *= 1.05
    faults.requantize_bias(bad, 50)
    model = fix(bad)
    assert model.fixed.rules == ["QL311", "QL332"]
    assert_alike("litert", model.fixed.data, good.bytes())


def test_a_fake_quant_that_clamps_keeps_its_clamp():
    net = Net().conv("a").dequantize("f")
    net.rescale("FAKE_QUANT", "fake", min=-0.5, max=0.5, num_bits=8).quantize("q").conv("b")
    data = fix(net).fixed.data
    assert "float32" not in {op.outputs[0].dtype for op in view(data).operators}
    assert_alike("litert", data, net.bytes())


def edges(dtype):
    net = Net(dtype=dtype)
    if dtype == "int8":
        net.conv("conv")
    else:
        net.quantize("q").conv("conv").rescale(
            "DEQUANTIZE" if dtype == "float32" else "QUANTIZE", "out", dtype=dtype
        )
    places = (net.main.tensors.index(port) for port in (net["input"], net.last))
    net.signatures = [Signature("serve", 0, {"x": next(places)}, {"y": next(places)})]
    return net


@pytest.mark.parametrize(
    ("given", "wanted", "operators"),
    [
        ("float32", "int8", 1),
        ("float32", "uint8", 3),
        ("int8", "float32", 3),
        ("int8", "uint8", 3),
        ("int8", "int16", 3),
        ("uint8", "int8", 1),
        ("uint8", "float32", 3),
    ],
)
def test_io_adds_or_removes_the_conversions(given, wanted, operators):
    net = edges(given)
    model = fix(net, io=wanted)
    assert (model.io, model.operators, model.findings) == (f"{wanted} -> {wanted}", operators, [])
    main = view(model.fixed.data).subgraphs[0]
    assert (main.inputs[0].name, main.outputs[0].name) == ("input", net.last.name)
    assert_alike("litert", model.fixed.data, net.bytes())


@pytest.mark.parametrize(("given", "wanted"), [("int16", "uint8"), ("uint8", "int16")])
def test_io_goes_through_int8_where_no_kernel_converts(given, wanted):
    net = Net(dtype=given).conv("conv")
    model = fix(net, io=wanted)
    assert (model.io, model.operators) == (f"{wanted} -> {wanted}", 4)
    assert_alike("litert", model.fixed.data, net.bytes())


def test_a_pair_through_float_that_no_one_kernel_replaces_goes_through_int8():
    net = Net(dtype="int16").conv("a").dequantize("f").quantize("q", "uint8").conv("b")
    assert_alike("litert", fix(net).fixed.data, net.bytes())


@pytest.mark.parametrize(
    ("options", "changed"),
    [
        ({"granularity": "layer"}, ["conv", "fc"]),
        ({"granularity": "FULLY_CONNECTED=layer"}, ["fc"]),
        ({"target": "tflite-2.9"}, ["fc"]),
    ],
)
def test_one_scale_is_given_where_it_is_asked_for_and_its_cost_is_said(options, changed):
    net = Net().conv("conv", gains=(1, 0.3)).flatten("flat").dense("fc", 8, gains=(1, 0.05))
    model = fix(net, **options)
    assert ([edit.layer for edit in model.fixed.edits], model.findings) == (changed, [])
    assert 20 < model.fixed.proof.after.snr_db != model.fixed.proof.before.snr_db
    assert_alike("litert", model.fixed.data, net.bytes())


def test_weights_behind_dequantize_get_one_scale_too():
    net = faults.weight_only(per_channel=True)
    model = fix(net, granularity="layer", scheme="weight-only")
    assert model.granularity == "layer"
    assert_alike("litert", model.fixed.data, net.bytes())


def test_a_version_that_is_higher_than_needed_is_lowered_for_an_older_release():
    net = Net().conv("conv")
    net.operator("conv").version = 7
    model = fix(net, target="tflite-2.9")
    assert model.targets["tflite-2.9"].verdict == "accepted"
    assert_alike("litert", model.fixed.data, net.bytes(), 0)


def test_weights_behind_the_flatbuffer_are_brought_inside_for_tflite_micro():
    good, bad = Net().conv("conv"), Net().conv("conv")
    bad.weights_behind = True
    assert_alike("tflm", fix(bad, target="tflm").fixed.data, good.bytes(), 0)


def test_a_bias_axis_that_only_litert_minds_leaves_tflite_micros_numbers_alone():
    net = Net().depthwise("dw")
    net["dw/bias"].axis = 3
    assert_alike("tflm", fix(net).fixed.data, net.bytes(), 0)


def uneven(opcode):
    """One channel is 600 times the others, and the next layer makes up for it."""
    net, gains = Trained((8, 4, 4, 16)), np.r_[1, np.full(15, 1 / 600)]
    if opcode == "FULLY_CONNECTED":
        net = Trained((32, 16)).layer(opcode, "fc", Trained(()).normal(16, 16) * gains[:, None])
        return net.layer(opcode, "next", np.diag(1 / gains))
    net.layer(opcode, "dw", net.normal(1, 3, 3, 16) * gains)
    return net.layer(opcode, "next", np.reshape(1 / gains, (1, 1, 1, 16)))


@pytest.mark.parametrize(
    ("opcode", "options", "code"),
    [
        ("DEPTHWISE_CONV_2D", {}, "QL403"),
        ("DEPTHWISE_CONV_2D", {"granularity": "channel"}, "QL201"),
        ("FULLY_CONNECTED", {"granularity": "channel"}, "QL202"),
    ],
)
def test_channels_get_their_scales_only_from_the_reference(opcode, options, code):
    net = uneven(opcode)
    bad, reference = net.quantized("int16", per_channel=False), net.quantized("float").bytes()
    report = qlint.lint(bad.bytes(), config=False, fix=True, **options)
    assert report.models[0].fixed is None
    assert f"{code} needs --reference" in report.gaps[0]
    fixed = fix(bad, reference=reference, samples=net.samples, **options).fixed
    assert (code in fixed.rules, fixed.proof.before.snr_db < 6) == (True, True)
    (got,) = real_outputs("litert", fixed.data, [net.samples])
    assert np.abs(got - net.run("float"))[..., 1:].max() < 0.02 * np.ptp(got)  # the weak channels


@pytest.mark.parametrize("scheme", ["int8", "int16"])
def test_a_clamped_bias_is_restored_from_the_reference(scheme):
    net = Trained((32, 16))
    net.layer("FULLY_CONNECTED", "fc", net.normal(8, 16) * np.c_[[1e-9, 1] * 4], bias=[3, -2, 1])
    fixed = fix(net.quantized(scheme), reference=net.quantized("float").bytes()).fixed
    (got,) = real_outputs("litert", fixed.data, [net.samples])
    assert fixed.rules == ["QL334"]
    assert np.abs(got - net.run("float")).max() < 0.02 * np.ptp(got)


def test_a_repair_that_would_ruin_the_model_is_not_made():
    net = chain(weak=2)
    report = qlint.lint(net.quantized("int16").bytes(), config=False, fix=True, granularity="layer")
    assert (report.models[0].fixed, report.exit_code) == (None, 1)
    assert "QL203 could not be repaired: the repaired model would be further" in report.gaps[0]


def test_the_other_repairs_are_made_without_one_that_spoils_them():
    model = chain(weak=2).quantized("int16")
    model.main["net/dense0/bias"].axis = 3
    options = {"config": False, "fix": True, "granularity": "layer", "samples": "synthetic"}
    report = qlint.lint(model.bytes(), **options)
    assert report.models[0].fixed.rules == ["QL103"]
    assert "QL203 was not repaired" in report.gaps[0]


def test_a_model_that_would_still_not_load_is_not_given_out():
    net = Net().conv("a").conv("b")
    net["a/bias"].axis, net["b/weights"].data = 3, bytes(7)
    report = qlint.lint(net.bytes(), config=False, fix=True)
    assert report.models[0].fixed is None
    assert "could not be repaired" in report.gaps[0]


def test_circle_is_repaired_and_marked_as_not_run():
    good, bad = Net().conv("layer"), Net().conv("layer")
    faults.requantize_bias(bad, 50)
    bad.format = "circle"
    model = fix(bad)
    assert (model.format, model.findings, model.fixed.proof) == ("circle", [], None)
    assert "not run" in qlint.render(qlint.Report([model]))
    bias = next(t for t in view(model.fixed.data).tensors if t.name == "layer/bias")
    assert np.abs(bias.values() - good["layer/bias"].data).max() <= 50


def test_wider_ports_change_no_figure_and_add_no_finding():
    net = Net((1, 8, 8, 3))
    net["input"].scale, net["input"].zero_point = 1, -128  # raw pixels
    model = fix(net.conv("conv"), io="int16")
    assert model.findings == []
    assert model.fixed.proof.after.snr_db == pytest.approx(model.fixed.proof.before.snr_db, abs=0.5)


def beside_a_repairable_fault(model):
    other = Net().conv("other")
    other["other/bias"].data *= 50
    other["other/bias"].scale /= 50
    for part in ("tensors", "inputs", "outputs", "operators"):
        getattr(model.main, part).extend(getattr(other.main, part))
    return model


@pytest.mark.parametrize("rule", sorted({f.rule for f in faults.FAULTS if f.level == "error"}))
def test_what_is_marked_fixable_beside_another_error_is_repaired(rule):
    fault = next(f for f in faults.FAULTS if (f.rule, f.level) == (rule, "error"))
    model = beside_a_repairable_fault(fault.twins()[1])
    marked = {finding.code for finding in lint(model).findings if finding.fixable}
    assert not marked or marked <= set(lint(model, fix=True).fixed.rules)


def refused():
    return Net().rescale("SIN", "faulty")


def miscomputed():
    return next(fault for fault in faults.FAULTS if fault.name == "gate_bias").twins()[1]


@pytest.mark.parametrize(("build", "fixable"), [(refused, False), (miscomputed, True)])
@pytest.mark.parametrize("options", [{}, {"select": "QL332"}], ids=["shown", "hidden"])
def test_a_refusal_stops_the_repair_and_wrong_numbers_do_not(build, fixable, options):
    model = beside_a_repairable_fault(build())
    assert lint(model, ignore="QL332").findings[0].level == "error"
    assert any(finding.fixable for finding in lint(model, **options).findings) == fixable
    assert bool(lint(model, fix=True, **options).fixed) == fixable


def test_no_repair_is_offered_for_a_model_that_litert_cannot_run():
    net = Net().conv("layer")
    faults.requantize_bias(net, 50)
    net.rescale("CUSTOM", "own").operator("own").custom_code = "Mine"
    (finding,) = lint(net, select="QL332").findings
    assert (finding.fixable, "--fix" in finding.help) == (False, False)
