"""Schemes, and what is asked of a model as a whole."""

import numpy as np
import pytest

from fixtures.net import Net
from tests.support.faults import float_edges, through_float, two_convs, weight_only
from tests.support.helpers import found, lint


def half():
    net = weight_only(False)
    vars(net["conv/weights"]).update(dtype="float16", scale=None, zero_point=None)
    return net


def compiled():
    net = Net().rescale("CUSTOM", "program")
    net.operator("program").custom_code = "ethos-u"
    return net


def island():
    net = two_convs()
    through_float("SIN")(net)
    return net


def embedding():
    net = Net((1, 3), "int32")
    table = net.main.constant("table", np.ones((8, 4)), "int8", scale=0.1)
    net.then("GATHER", [table, net.last], net.like("rows", table, (3, 4)))
    return net.dequantize("float").dense("fc")


def plain():
    return Net(dtype="float32").conv("conv")


def hybrid():
    return plain().conv("big", weight_dtype="int8")


@pytest.mark.parametrize(
    ("build", "scheme"),
    [
        (plain, "float"),
        (lambda: Net((4,), "int32").copy("ABS", "abs"), "float"),
        (half, "float16"),
        (hybrid, "dynamic-range"),
        (embedding, "dynamic-range"),
        (lambda: weight_only(True), "weight-only"),
        (lambda: Net(dtype="uint8").conv("conv"), "uint8"),
        (lambda: Net(dtype="uint8").quantize("q").conv("conv"), "int8"),
        (float_edges, "int8"),
        (island, "int8"),
        (lambda: Net().pool("pool"), "int8"),
        (lambda: Net(dtype="int16").conv("conv", weight_dtype="int4"), "int16"),
        (lambda: Net().conv("a").quantize("q", "int16").conv("b"), "mixed"),
        (lambda: Net().conv("a").dequantize("float").conv("b"), "mixed"),
        (compiled, "precompiled"),
    ],
)
def test_scheme(build, scheme):
    assert lint(build()).scheme == scheme
    assert found(build(), "error", scheme=scheme) == (["float-island"] if build is island else [])


@pytest.mark.parametrize("build", [plain, half])
def test_a_float_model_is_one_finding_and_never_passes_a_demand(build):
    assert found(build()) == found(build(), "warning") == ["not-quantized"]
    for demand in (
        {"granularity": "channel"},
        {"granularity": "CONV_2D=layer"},
        {"scheme": "int8"},
    ):
        assert found(build(), **demand) == found(build(), "error", **demand) == ["not-quantized"]
    assert found(build(), scheme=lint(build()).scheme) == []


def test_float_layers_behind_a_quantized_pool_fail_a_granularity_demand():
    net = Net().pool("pool").dequantize("float").conv("conv")
    assert found(net, "error", granularity="channel") == ["not-quantized"]


def test_wrong_scheme_says_how_to_get_the_right_one():
    (finding,) = lint(hybrid(), scheme="int8").findings
    assert (finding.rule.name, finding.level) == ("wrong-scheme", "error")
    assert finding.message == "the model is dynamic-range; expected int8"
    assert "representative_dataset" in finding.help


def test_float_activations_are_mentioned_only_if_no_scheme_settles_it():
    assert found(hybrid()) == []
    assert found(hybrid(), granularity="channel") == ["float-activations"]
    assert found(hybrid(), granularity="channel", scheme="dynamic-range") == []


def test_a_demand_on_a_compiled_model_is_said_to_be_unchecked():
    assert found(compiled()) == ["already-compiled"]
    for demand in ({"granularity": "channel"}, {"scheme": "int8"}):
        assert found(compiled(), "warning", **demand) == ["policy-not-checked"]
    assert found(compiled(), granularity="channel", select="QL2") == ["policy-not-checked"]


def test_io_types():
    (finding,) = lint(float_edges(), io="int8").findings
    assert finding.rule.name == "wrong-io-type"
    assert [site.found for site in finding.sites] == ["float32 input", "float32 output"]
    assert found(float_edges(), io="float") == []
    assert found(Net().conv("conv").quantize("out", "uint8"), io="int8:uint8") == []
    assert found(embedding(), io="float32") == []  # token ids are exempt


def test_islands_of_the_same_operators_are_one_finding():
    net = Net()
    for number, opcode in enumerate(("SIN", "ELU", "SIN")):
        net.conv(f"conv{number}").dequantize("float").rescale(opcode, "op").quantize("q")
    assert [finding.message for finding in lint(net).findings] == [
        "2 operators run in float inside the model: SIN",
        "1 operator runs in float inside the model: ELU",
    ]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Net().dequantize("float").quantize("q"), "requantizes"),
        (lambda: Net(dtype="float32").quantize("q").dequantize("float"), "rounds"),
        (lambda: Net().copy("QUANTIZE", "q"), "identity"),
    ],
)
def test_conversions_that_do_little_are_notes(build, cause):
    assert [(f.cause, f.level) for f in lint(build()).findings] == [(cause, "note")]


def test_simulated_quantization_around_float_layers_is_a_warning():
    net = weight_only(True).quantize("q").dequantize("float")
    assert [(f.cause, f.level) for f in lint(net).findings] == [("simulated", "warning")]


def test_a_round_trip_through_uint8_is_redundant():
    net = Net().quantize("unsigned", "uint8")
    vars(net.last).update(scale=net["input"].scale, zero_point=net["input"].zero_point + 128)
    net.then("QUANTIZE", [net.last], net.like("signed", net["input"]))
    assert found(net, "warning") == ["redundant-conversion"]
