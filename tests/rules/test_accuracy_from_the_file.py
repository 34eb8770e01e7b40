"""Models that quantization ruins get a warning, their twins none, and LiteRT shows the damage."""

import numpy as np
import pytest

from fixtures.net import Net
from qlint.analysis.moments import measure_moments
from qlint.reader.model.decode import read_model
from tests.support.helpers import found, lint
from tests.support.runtimes import run
from tests.support.trained import Trained, signal_to_noise


def numeric(model):
    """The findings about the numbers, which float operators are not."""
    return [(f.rule.name, f.level) for f in lint(model).findings if f.rule.family != "policy"]


def only_finding(model):
    (finding,) = (f for f in lint(model).findings if f.rule.family != "policy")
    return finding


# A depthwise layer that boosts weak channels

WEAK = np.array([1, 1, 1, 1, 0.005, 0.005, 0.005, 0.005])


def boosting(strengths=WEAK, **first):
    net = Trained((1, 12, 12, 4))
    net.layer("CONV_2D", "stem", net.normal(8, 1, 1, 4) * strengths.reshape(8, 1, 1, 1), **first)
    return net.layer("DEPTHWISE_CONV_2D", "boost", net.normal(1, 3, 3, 8) / strengths)


@pytest.mark.parametrize("scheme", ["int8", "dynamic"])
def test_a_layer_that_boosts_weak_channels(scheme):
    bad, good = boosting(), boosting(np.ones(8))
    finding = only_finding(bad.quantized(scheme))
    assert (finding.rule.name, finding.level) == ("amplified-rounding", "warning")
    assert [site.layer for site in finding.sites] == ["boost"]
    assert ("add_weight_only_config" in finding.help) == (scheme == "dynamic")
    assert numeric(good.quantized(scheme)) == []
    assert signal_to_noise(bad, scheme) < 8
    assert signal_to_noise(good, scheme) > 30


def test_the_estimated_noise_is_the_measured_one():
    net = boosting(WEAK**0.75)
    model = net.quantized("int8")
    measured = np.std(net.run("int8") - net.run("float")) / model.last.scale
    estimated = float(only_finding(model).sites[0].found.split()[2])
    assert estimated == pytest.approx(measured, rel=0.2)


def test_16_bit_activations_repair_it():
    assert numeric(boosting().quantized("int16")) == []
    assert signal_to_noise(boosting(), "int16") > 30


@pytest.mark.parametrize("scheme", ["int8", "dynamic"])
def test_dead_channels_pass_no_noise(scheme):
    def net(bias):
        return boosting(bias=np.where(WEAK < 1, bias, 0.5), fused_activation_function="RELU")

    assert numeric(net(-1).quantized(scheme)) == []
    assert signal_to_noise(net(-1), scheme) > 30
    assert numeric(net(0.005).quantized(scheme)) == [("amplified-rounding", "warning")]


def gated(later_maps, gains=100):
    """Its layer `squeeze` works on a pooled vector."""
    net = Net((1, 4, 4, 8)).conv("first", 8)
    maps = net.last
    net.pool("pooled", "AVERAGE_POOL_2D", 4)
    net.conv("squeeze", 8, kernel=1, gains=gains, fused_activation_function="RELU")
    if later_maps:
        net.conv("excite", 8, kernel=1).rescale("MUL", "gated", maps, shape=maps.shape).conv("last")
    return net


def test_a_noisy_side_branch_is_let_be():
    assert numeric(gated(later_maps=True)) == []
    assert numeric(gated(later_maps=False)) == [("amplified-rounding", "warning")]


@pytest.mark.parametrize(("later_maps", "level"), [(True, "note"), (False, "warning")])
def test_a_dead_side_branch_is_a_note(later_maps, level):
    net = gated(later_maps, gains=1e-5)
    net["squeeze/bias"].data[:] = -1000
    if later_maps:
        net["excite/bias"].scale *= 1e-7 / net["squeeze"].scale
    net["squeeze"].scale = 1e-7
    assert numeric(net) == [("collapsed-range", level)]


# Biases clamped to int32


def with_dead_channel(biases, activation):
    """The last channel's weights are nearly zero, so its bias does not fit."""
    net = Trained((1, 6, 6, 4))
    weights = net.normal(8, 1, 1, 4) * np.array([1] * 7 + [1e-10]).reshape(8, 1, 1, 1)
    return net.layer("CONV_2D", "layer", weights, biases, fused_activation_function=activation)


@pytest.mark.parametrize("scheme", ["int8", "int16"])
def test_a_clamped_bias_is_judged_by_its_harm(scheme):
    gate = with_dead_channel(np.full(8, 3.0), "RELU6")
    assert numeric(gate.quantized(scheme)) == [("saturated-bias", "warning")]
    assert only_finding(gate.quantized(scheme)).sites[0].found == "clamped in channel 7"
    assert signal_to_noise(gate, scheme) < 3

    switched_off = with_dead_channel(np.linspace(1, -1, 8), "RELU")
    assert numeric(switched_off.quantized(scheme)) == [("saturated-bias", "note")]
    assert signal_to_noise(switched_off, scheme) > 30


@pytest.mark.parametrize("values", [(2**31 - 100, 5), (-(2**31), 2**33)])
def test_a_large_int64_bias_is_not_a_clamped_one(values):
    net = Net(dtype="int16").conv("layer")
    net["layer/bias"].data[:2] = values
    assert numeric(net) == []


# Weights with too few bits


def deep(layers, spread=1.0):
    """Each layer's channels differ in size by up to `spread`, which the next layer undoes."""
    net, sizes = Trained((64, 64)), np.ones(64)
    for number in range(layers):
        turn = np.linalg.qr(net.normal(64, 64))[0] / sizes
        sizes = spread ** -np.linspace(0, 1, 64) if number % 2 == 0 else np.ones(64)
        net.layer("FULLY_CONNECTED", f"layer{number}", turn * sizes[:, None])
    return net


def test_the_errors_of_4_bit_layers_add_up():
    assert numeric(deep(2).quantized("int8", bits=4)) == []
    assert numeric(deep(60).quantized("int8")) == []
    finding = only_finding(deep(60).quantized("int8", bits=4))
    assert (finding.rule.name, finding.level) == ("low-bit-weights", "warning")
    assert len(finding.sites) == 60
    assert signal_to_noise(deep(60), "int8", bits=4) < 4
    assert signal_to_noise(deep(2), "int8", bits=4) > 15
    assert signal_to_noise(deep(60), "int8") > 15


def test_weak_channels_under_one_scale():
    net = deep(16, spread=150)
    finding = only_finding(net.quantized("int16", per_channel=False))
    assert (finding.rule.name, finding.level) == ("wiped-channels", "warning")
    assert finding.sites[0].layer in {f"layer{number}" for number in range(0, 16, 2)}
    assert numeric(net.quantized("int16")) == []
    assert numeric(deep(16).quantized("int16", per_channel=False)) == []
    assert signal_to_noise(net, "int16", per_channel=False) < 4
    assert signal_to_noise(deep(16), "int16", per_channel=False) > 25


@pytest.mark.parametrize(("dtype", "rules"), [("int8", ["wiped-channels"]), ("uint8", [])])
def test_uint8_weights_were_trained_to_bear_it(dtype, rules):
    net = Net((1, 64), dtype)
    for number in range(4):
        net.dense(f"layer{number}", 64, per_channel=False, gains=[1] + [0.01] * 63)
    assert found(net) == rules


def test_a_sample_stands_for_a_large_layer():
    net = Net((1, 512)).dense("layer", 2048, weight_dtype="int4")
    tensors = read_model(memoryview(net.bytes())).tensors
    weights = next(tensor for tensor in tensors if tensor.name == "layer/weights")
    moments = measure_moments(weights, 0)
    exact = np.mean(1 / (12 * np.mean(net["layer/weights"].data.astype(float) ** 2, 1)))
    assert len(moments.norms(weights)) == 32
    assert moments.rounding == pytest.approx(exact, rel=0.1)


def test_weights_that_many_layers_share_are_read_once():
    net = Net((1, 4096)).dense("first", 16, gains=100)
    shared = net.operator("first").inputs[:2]
    for step in range(1000):
        net.then("FULLY_CONNECTED", [*shared, None], net.like(f"step{step}", net.last))
    assert len(only_finding(net).sites) == 1001


def language_model(table, head, tokens=8192):
    net = Net((4,), "int32")
    values, scales = net.random.integers(-7, 8, (tokens, 32)), np.full(tokens, 0.1)
    stored = net.main.constant("table", values, table, scale=scales, zero_point=scales * 0)
    looked_up = net.main.tensor("embedded", (4, 32), "float32")
    net.then("EMBEDDING_LOOKUP", [net.last, stored], looked_up)
    return (
        net.dense("wide", 8192, weight_dtype="int4")
        .dense("inner", 32, weight_dtype="int8")
        .dense("head", tokens, weight_dtype=head)
    )


@pytest.mark.parametrize(
    ("table", "head", "level", "layers"),
    [
        ("int4", "int4", "warning", ["head", "embedded"]),
        ("int8", "int4", "warning", ["head"]),
        ("int4", "int8", "note", ["embedded"]),
    ],
)
def test_a_4_bit_vocabulary(table, head, level, layers):
    finding = only_finding(language_model(table, head))
    assert (finding.rule.name, finding.level) == ("low-bit-vocabulary", level)
    assert [site.layer for site in finding.sites] == layers


def test_other_4_bit_layers_are_no_vocabulary():
    assert numeric(language_model("int8", "int8")) == []
    assert numeric(language_model("int8", "int4", tokens=1000)) == []


# Calibration on the wrong data


def classifier():
    net = Trained((64, 16))
    net.layer("FULLY_CONNECTED", "hidden", net.normal(32, 16), net.normal(32) * 3)
    return net.layer("FULLY_CONNECTED", "logits", net.normal(10, 32)).then("SOFTMAX", beta=1.0)


@pytest.mark.parametrize(("factor", "rule"), [(255, "coarse-logits"), (1 / 255, "narrow-input")])
def test_calibration_data_that_is_off_by_255(factor, rule):
    assert numeric(classifier().quantized("int8", calibration=factor)) == [(rule, "warning")]
    assert numeric(classifier().quantized("int8")) == []
    assert signal_to_noise(classifier(), "int8", calibration=factor) < 3
    assert signal_to_noise(classifier(), "int8") > 20


def test_a_model_that_is_made_for_small_inputs():
    net = Trained((64, 16), spread=1 / 255)
    net.layer("FULLY_CONNECTED", "hidden", net.normal(32, 16) * 255, net.normal(32) * 3)
    assert numeric(net.quantized("int8")) == []
    assert signal_to_noise(net, "int8") > 30


# Transformers


def normalization(outlier):
    """It ends at the factor that the values would be multiplied by."""
    net = Trained((16, 256))
    net.samples[0, 0] = outlier
    net.then("MUL", "input").then("MEAN", np.int32([1]), shape=(16, 1), keep_dims=True)
    return net.then("RSQRT")


@pytest.mark.parametrize("outlier", [100, 2000])
def test_an_outlier_swamps_the_variance(outlier):
    finding = only_finding(normalization(outlier).quantized("int8"))
    assert (finding.rule.name, finding.level) == ("coarse-variance", "warning")
    assert [site.opcode for site in finding.sites] == ["MUL"]


def test_what_the_outlier_does_on_litert():
    def error(net, scheme):
        return np.abs(net.run(scheme) / net.run("float") - 1)[1:].mean()

    assert numeric(normalization(1).quantized("int8")) == []
    assert numeric(normalization(100).quantized("int16")) == []
    assert error(normalization(100), "int8") > 0.1
    assert error(normalization(1), "int8") < 0.02
    assert error(normalization(100), "int16") < 0.02


def attention(mask_range, keep=None):
    """Hugging Face's form, in which a SELECT_V2 makes the mask that is added to the logits."""
    net = Net((1, 2, 8))
    logits, parameters = net.last, {"scale": mask_range / 255, "zero_point": 127}
    if keep is None:
        condition = net.main.input("keep", (1, 1, 8), "bool")
    else:
        condition = net.main.constant("keep", np.reshape(keep, (1, 1, 8)), "bool")
    ends = [net.main.constant(f"end{v}", [v], "int8", **parameters) for v in (127, -128)]
    mask = net.main.tensor("mask", (1, 1, 8), "int8", **parameters)
    net.main.op("SELECT_V2", [condition, *ends], [mask])
    masked = net.main.tensor("masked", logits.shape, "int8", scale=0.15, zero_point=100)
    return net.then("ADD", [logits, mask], masked).softmax("weights")


def test_a_mask_with_no_range_is_named_as_a_mask():
    finding = only_finding(attention(1e-9))
    assert (finding.rule.name, finding.level) == ("mask-swamps-logits", "warning")
    assert "Hugging Face" in finding.help
    assert [site.layer for site in finding.sites] == ["mask"]
    assert numeric(attention(30)) == []

    inputs = [np.zeros((1, 2, 8), "int8"), np.arange(8).reshape(1, 1, 8) < 4]
    for mask_range, on_padding in ((1e-9, 0.5), (30, 0)):
        weights = (run("litert", attention(mask_range), inputs).outputs[0] + 128.0) / 256
        assert weights[0, 0, 4:].sum() == pytest.approx(on_padding, abs=0.02)


def test_a_mask_with_nothing_to_hide_needs_no_range():
    assert numeric(attention(1e-9, keep=[True] * 8)) == []
    assert numeric(attention(1e-9, keep=[True] * 7 + [False])) == [
        ("mask-swamps-logits", "warning")
    ]
