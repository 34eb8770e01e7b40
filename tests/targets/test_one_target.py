"""`--target one`: ONE's type, granularity and bias rules, and its per-layer config."""

import json

import numpy as np
import pytest

import qlint
from fixtures.net import Net
from tests.support.helpers import SAMPLES, lint
from tests.support.specimens import SHAPE, changed, custom, single, specimen, without_options


def codes(model, **options):
    """The reason codes by operator, with those for the whole model under None."""
    found = {}
    for finding in lint(model, target="one", select="target", **options).findings:
        for site in finding.sites:
            found.setdefault(site.operator, set()).add(finding.cause)
    return found


def uint8_net(per_channel=False):
    net = Net(dtype="uint8").conv("conv", per_channel=per_channel).pool("pool")
    net.format = "circle"
    return net


def test_the_mode_is_inferred():
    (model,) = qlint.lint(SAMPLES / "tico_cnn_u8_channel.circle", target="one", config=False).models
    assert model.targets["one"].remarks[0] == "mode: uint8 channel"
    assert codes(uint8_net()) == codes(uint8_net(per_channel=True)) == {}


def test_every_reason_is_given():
    assert codes(uint8_net(), scheme="int16", granularity="channel") == {
        0: {"data-type", "granularity", "bias-type"},
        1: {"data-type"},
    }
    assert codes(Net().pool("pool")) == {0: {"data-type"}}
    assert codes(uint8_net(), scheme="int16", granularity="layer")[None] == {"mode"}


def test_the_bias_bound_is_absolute():
    net = uint8_net()
    net["conv/bias"].scale = net["conv/bias"].scale + np.float32(5e-11)
    assert codes(net) == {}
    net["conv/bias"].scale = net["conv/bias"].scale + np.float32(1e-10)
    assert codes(net) == {0: {"bias-scale"}}


def test_only_dense_and_transposed_layers_may_lack_a_bias():
    for net, expected in (
        (uint8_net(), {0: {"bias-type", "bias-scale"}}),
        (Net((1, 4), "uint8").dense("fc"), {}),
    ):
        net.main.operators[0].inputs[2] = None
        assert codes(net) == expected


@pytest.mark.parametrize(
    ("opcode", "good", "bad", "code"),
    [
        ("SOFTMAX", {"scale": 1 / 255}, {"scale": 1 / 256}, "softmax-output"),
        ("LOGISTIC", {"scale": 1 / 256}, {"scale": 1 / 255}, "logistic-output"),
        ("TANH", {"scale": 2 / 256, "zero_point": 128}, {"zero_point": 0}, "tanh-output"),
        ("FLOOR", {"scale": 2}, {"scale": 2 + 2**-22}, "whole-scale"),
        ("STRIDED_SLICE", {}, {"zero_point": 1}, "same-scale"),
        ("GREATER", {"dtype": "bool"}, {"dtype": "uint8"}, "result-type"),
    ],
)
def test_output_rules(opcode, good, bad, code):
    model = specimen(opcode, "uint8")
    vars(model.main["out0"]).update(good)
    assert codes(model) == {}
    vars(model.main["out0"]).update(bad)
    assert codes(model) == {0: {code}}


def test_index_types_and_unreachable_operators():
    model = specimen("MEAN", "uint8")
    model.main["in1"].dtype = "int64"
    assert codes(model) == {0: {"index-type"}}
    model.main.outputs = model.main.inputs
    assert codes(model) == {}


def test_an_output_that_nothing_uses_is_not_checked():
    model = changed(specimen("SPLIT", "uint8"), out0={"dtype": "float32", "scale": None})
    assert codes(model) == {0: {"data-type", "granularity", "same-scale"}}
    model.main.outputs = model.main.outputs[1:]
    assert codes(model) == {}


def test_a_cast_without_options_declares_its_input_type():
    assert codes(without_options(single("CAST", "uint8", [SHAPE], SHAPE))) == {}
    wrong = single("CAST", "uint8", [SHAPE], SHAPE, in_data_type="int16")
    assert codes(wrong) == {0: {"in-data-type"}}


def test_a_float_operator_has_one_reason():
    assert codes(Net(dtype="float32").conv("conv")) == {0: {"data-type"}}


def test_operators_without_a_rule_are_counted():
    remarks = lint(specimen("SUB", "uint8"), target="one").targets["one"].remarks
    assert "it has no rule for 1 operator" in remarks


def test_a_custom_operators_float_output_is_a_warning():
    model = custom("Detect", "uint8")
    assert codes(model) == {}
    changed(model, out0={"dtype": "float32", "scale": None, "zero_point": None})
    report = lint(model, target="one", select="target")
    assert [(f.level, f.cause) for f in report.findings] == [("warning", "custom-output")]
    assert report.targets["one"].verdict == "accepted"
    model.main.outputs = model.main.inputs
    assert codes(model) == {}


def mixed():
    net = uint8_net().quantize("wide", "int16")
    return net.conv("precise", weight_dtype="int16").quantize("narrow", "uint8")


@pytest.fixture
def config(tmp_path):
    def write(*layers, **more):
        path = tmp_path / "qconf.json"
        path.write_text(json.dumps({"default_granularity": "layer", "layers": layers, **more}))
        return path

    return write


WIDE = {"dtype": "INT16", "granularity": "Channel"}


def test_a_config_sets_the_mode_of_single_layers(config):
    assert 3 in codes(mixed())
    for names in (
        {"name": "precise"},
        {"names": ["precise"]},
        {"name": "x", "alternate": {"b": ["precise"]}},
    ):
        assert codes(mixed(), one_config=config({**names, **WIDE})) == {}


def test_a_config_that_does_not_fit_the_model_is_refused(config):
    assert codes(mixed(), one_config=config({"name": "typo", **WIDE}))[None] == {"config"}
    both_fit = {"name": "precise", "alternate": {"b": ["conv"]}, **WIDE}
    assert codes(mixed(), one_config=config(both_fit))[None] == {"config"}


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([{"name": "a", "dtype": "int16"}], "entry 1: granularity is missing"),
        ([{"name": "a", **WIDE, "dtype": "int8"}], "did you mean 'uint8'"),
        ([{"names": ["a", "a"], **WIDE}], "named twice"),
        (["a"], "expected a table"),
    ],
)
def test_mistakes_in_the_config(config, layers, message):
    with pytest.raises(qlint.UsageError, match=message):
        codes(mixed(), one_config=config(*layers))
