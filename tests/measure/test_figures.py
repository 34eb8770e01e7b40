"""`--samples`: the figures, the verdicts and the gates, on the real LiteRT."""

import numpy as np
import pytest

import qlint
from fixtures.builder import Signature
from fixtures.net import Net
from tests.support import faults
from tests.support.measuring import (
    DIGITS,
    FLOAT,
    HEALTHY,
    RUINED,
    chain,
    digits,
    measured,
    verdicts,
)
from tests.support.trained import Trained, signal_to_noise

ERROR, WARNING = [("QL701", "error")], [("QL701", "warning")]


@pytest.mark.parametrize("reference", [None, FLOAT], ids=["twin", "reference"])
def test_a_ruined_model_is_an_error_and_a_healthy_one_nothing(reference):
    good, bad = (measured(it, samples=DIGITS, reference=reference) for it in (HEALTHY, RUINED))
    assert (verdicts(good), verdicts(bad)) == ([], ERROR)
    assert (good.accuracy.outputs[0].agreement, good.accuracy.culprits) == (1, ())
    assert bad.accuracy.outputs[0].agreement < 0.2
    assert (bad.accuracy.samples, bad.accuracy.reference) == (100, reference and str(reference))


@pytest.mark.parametrize(
    ("scheme", "bits"), [("int8", 8), ("int16", 8), ("dynamic", 8), ("int8", 4), ("dynamic", 4)]
)
def test_the_figure_is_what_running_both_models_gives(scheme, bits):
    net = chain()
    options = {"samples": net.samples, "reference": net.quantized("float").bytes()}
    (output,) = measured(net.quantized(scheme, bits), **options).accuracy.outputs
    assert output.snr_db == pytest.approx(signal_to_noise(net, scheme, bits=bits), abs=1)


@pytest.mark.parametrize(
    "build",
    [
        faults.blockwise,
        faults.lstm,
        faults.float_edges,
        lambda: faults.weight_only(per_channel=True),
        lambda: Net(dtype="uint8").conv("conv").pool("pool").flatten("flat").dense("fc"),
        lambda: Net(dtype="int16").depthwise("dw").transpose_conv("up"),
        lambda: Net().conv("a").dequantize("f").rescale("ELU", "elu").quantize("q").conv("b"),
    ],
)
def test_every_scheme_has_a_float_twin_that_computes_the_same(build):
    model = measured(build(), samples="synthetic", layers=True)
    assert model.accuracy.outputs[0].snr_db > 15
    assert model.layers[-1].snr_db > 15


def test_the_twin_gets_back_a_relu6_that_only_the_range_applies():
    net = Net(dtype="uint8").conv("conv", gains=4)
    net["conv"].scale, net["conv"].zero_point = 6 / 255, 0
    samples = np.random.default_rng(0).uniform(-3, 3, (8, 8, 8, 4))
    assert measured(net, samples=samples).accuracy.outputs[0].snr_db > 30


def test_lost_weights_are_an_error_with_the_reference_and_only_a_warning_without():
    net = chain(length=20)
    model, reference = net.quantized("int8", bits=4), net.quantized("float").bytes()
    exact = measured(model, samples=net.samples, reference=reference, min_snr=10)
    guessed = measured(model, samples=net.samples, min_snr=10)
    assert (verdicts(exact), verdicts(guessed)) == (ERROR, [("QL702", "warning")])
    estimate = guessed.accuracy.estimated.worst.snr_db
    assert estimate == pytest.approx(exact.accuracy.outputs[0].snr_db, abs=4)


def test_synthetic_samples_give_at_most_a_warning():
    model = chain(weak=2).quantized("int8")
    assert verdicts(measured(model, samples=" Synthetic", min_snr=99))[0] == WARNING[0]


def test_clipping_that_training_may_rely_on_is_an_error_only_with_the_reference():
    net = chain()
    model, reference = net.quantized("int16"), net.quantized("float").bytes()
    model.last.scale /= 20
    assert verdicts(measured(model, samples=net.samples)) == ERROR
    model.main["net/dense0/weights"].name = "net/dense0/FakeQuantWithMinMaxVars"
    assert verdicts(measured(model, samples=net.samples)) == WARNING
    assert verdicts(measured(model, samples=net.samples, reference=reference)) == ERROR


@pytest.mark.parametrize(
    ("model", "gate", "expected"),
    [
        (HEALTHY, {"min_snr": 60}, ERROR),
        (HEALTHY, {"min_snr": "30 dB", "min_agreement": "100%"}, []),
        (RUINED, {"min_agreement": 50}, ERROR),
        (RUINED, {"min_snr": -20}, []),
    ],
)
def test_a_minimum_takes_the_place_of_the_usual_bounds(model, gate, expected):
    assert verdicts(measured(model, samples=DIGITS, reference=FLOAT, **gate)) == expected


def test_agreement_is_given_only_for_scores():
    samples = np.random.default_rng(0).uniform(-3, 3, (8, 8, 8, 4))
    assert measured(Net().conv("map"), samples=samples).accuracy.outputs[0].agreement is None


def test_probabilities_that_stay_near_zero_are_no_error_and_that_is_said():
    net = Trained((32, 16))
    net.layer("FULLY_CONNECTED", "fc", net.normal(1, 16) / 4, bias=-8).then("LOGISTIC")
    report = qlint.lint(net.quantized("int8").bytes(), samples=net.samples)
    assert verdicts(report.models[0]) == []
    assert "stays near 0" in report.gaps[0]


def test_a_level_output_that_is_nearly_right_is_no_error():
    net = Trained((32, 16))
    net.layer("FULLY_CONNECTED", "fc", net.normal(16, 16) / 50, bias=4).then("LOGISTIC")
    assert np.abs(net.run("int8") - net.run("float")).max() < 0.01
    assert verdicts(measured(net.quantized("int8"), samples=net.samples)) == WARNING


@pytest.mark.parametrize(("count", "expected"), [(2, WARNING), (8, ERROR)])
def test_probabilities_are_ruined_only_on_enough_samples(count, expected):
    assert verdicts(measured(RUINED, samples=digits()[:count])) == expected


@pytest.mark.parametrize(("calibration", "expected"), [(1, []), (0.01, WARNING)])
def test_an_offset_does_not_hide_that_a_single_number_is_stuck(calibration, expected):
    net = Trained((32, 16))
    net.layer("FULLY_CONNECTED", "fc", net.normal(1, 16), bias=40)
    model = net.quantized("int8", calibration=calibration)
    model.main.inputs[0].shape, model.last.shape = (1, 16), (1, 1)
    assert verdicts(measured(model, samples=net.samples)) == expected


def two_signatures():
    """`sum` adds two inputs, and has two outputs. `ruin` has far too coarse an output."""
    net = Net((1, 16))
    other = net.main.input("other", (1, 16), **net.calibrated("int8"))
    net.rescale("ADD", "sum", other).rescale("TANH", "tanh")
    net.main.outputs = [net["sum"], net["tanh"]]
    second = net.subgraph("ruin")
    source = second.input("z:0", (1, 16), scale=0.02)
    second.outputs = [second.tensor("coarse", (1, 16), scale=8.0)]
    second.op("RELU", [source], second.outputs)
    net.signatures = [
        Signature("sum", 0, {"x": 0, "y": 1}, {"sum": 2, "tanh": 3}),
        Signature("ruin", 1, {"z": 0}, {"out": 1}),
    ]
    return net


def test_several_inputs_outputs_and_signatures():
    x, y, z = np.random.default_rng(0).uniform(-1, 1, (3, 10, 16))
    model = measured(two_signatures(), samples={"x": x, "other": y, "ruin/z": z})
    figures = {output.name: output.verdict for output in model.accuracy.outputs}
    assert figures == {"sum/sum": "healthy", "sum/tanh": "healthy", "ruin/out": "ruined"}
    assert [(it.subgraph, it.operator) for it in model.accuracy.culprits] == [(1, 0)]
    partly = qlint.lint(two_signatures().bytes(), samples={"x": x, "y": y})
    assert "the signature 'ruin' was not measured" in partly.gaps[0]


def test_external_weights_are_run():
    net = Net((1, 16)).dense("fc")
    weights = net["fc/weights"]
    weights.data.astype(np.int8).tofile("w.dat")
    inline = measured(net, samples="synthetic").accuracy.outputs
    weights.data, weights.external = None, ("w.dat", 0, 64)
    assert measured(net.save("m.tflite"), samples="synthetic").accuracy.outputs == inline
