"""Patterns from working models that a naive rule would flag, and random healthy graphs."""

import random
from pathlib import Path

import numpy as np
import pytest

import qlint
from fixtures.net import Net
from tests.support import faults
from tests.support.helpers import SAMPLES, found, lint
from tests.support.runtimes import run

PATTERNS = []
pattern = PATTERNS.append


@pattern
def shared_zero_bias():
    net = faults.equal_biases()
    net["first/bias"].data *= 0
    net.operator("layer").inputs[2] = net["first/bias"]
    return net


@pattern
def bias_without_parameters():
    net = faults.dense(per_channel=False)()
    net["layer/bias"].scale = None
    return net


@pattern
def statistics_for_each_channel():
    net = Net().conv("layer")
    vars(net["layer/weights"]).update(minimum=[-1] * 4, maximum=[1] * 4)
    return net


@pattern
def statistics_as_mlir_counts_them():
    net = Net().conv("layer")
    vars(net["layer/weights"]).update(minimum=[-1] * 4 * 3 * 3 * 4, maximum=[1] * 4 * 3 * 3 * 4)
    return net


@pattern
def omitted_bias():
    net = faults.dense()()
    net.operator("layer").inputs[2] = None
    return net


@pattern
def dead_channel_with_a_large_bias():
    net = Net().conv("layer", gains=(1, 1e-5, 1, 1))
    net["layer/bias"].data[1] = 2**30
    net["layer/weights"].data[1] = 0
    return net


@pattern
def weights_of_minus_128():
    net = faults.conv()()
    net["layer/weights"].data.flat[0] = -128
    return net


@pattern
def uint8_concatenation_rescales():
    net = faults.joining("CONCATENATION", (2, 4, 4, 4), "uint8")()
    net["other"].scale *= 2
    return net


@pattern
def mean_rescales():
    return Net().rescale("MEAN", "mean", [1, 2], shape=(1, 4))


@pattern
def raw_pixels_into_a_cast():
    net = Net().conv("conv")
    net.main.outputs = [net.main.input("pixels", (1, 4), "uint8")]
    return net.rescale("CAST", "ids", dtype="int32")


@pattern
def softmax_from_int8_to_int16():
    net = Net((1, 4)).rescale("SOFTMAX", "out", dtype="int16", beta=1.0)
    vars(net.last).update(scale=1 / 65535, zero_point=-32768)
    return net


@pattern
def zero_initial_state_with_scale_zero():
    net = Net((1, 4), "int16")
    state = net.main.constant("state", np.zeros((1, 4)), "int16", scale=0)
    net.rescale("MUL", "product", state).last.scale = 3.6e-43
    return net.rescale("ADD", "sum", net["input"])


@pattern
def computed_weights_with_a_zero_point():
    net = Net((1, 8))
    weights = net.main.input("w", (4, 8), scale=0.01, zero_point=-13)
    return net.rescale("FULLY_CONNECTED", "fc", weights, shape=(1, 4))


@pattern
def relu6_that_the_range_applies():
    net = Net((1, 8), "uint8")
    for name in ("a/Relu6", "b/Relu6", "c/Relu6"):
        vars(net.dense(name, 8).last).update(scale=6 / 255, zero_point=0)
    return net


@pattern
def mean_of_normalized_values():
    net = Net((1, 8)).rescale("MEAN", "mean", [1], shape=(1, 1), keep_dims=True)
    net.last.scale = 7.8e-9
    return net


@pattern
def svdf_bias_rounded_to_float32():
    net = faults.svdf()
    net["layer/bias"].scale = np.nextafter(net["layer/bias"].scale, np.float32(1))
    net["layer"].scale = 1e-6
    return net


@pattern
def int16_with_a_declared_int32_bias():
    net = faults.conv("int16")()
    net["layer/bias"].dtype = "int32"
    net.operator("layer").options["quantized_bias_type"] = "int32"
    return net


@pattern
def maximum_with_a_zero_of_its_own_scale():
    net = Net((1, 4))
    zero = net.main.constant(
        "zero", [net.last.zero_point], "int8", scale=3.9e-9, zero_point=net.last.zero_point
    )
    return net.copy("MAXIMUM", "relu", zero)


@pattern
def dense_bias_with_a_tiny_zero_point():
    net = faults.dense(per_channel=False)()
    net["layer/bias"].zero_point = 3
    return net


@pattern
def int16_with_an_undeclared_int32_bias():
    net = faults.conv("int16")()
    net["layer/bias"].dtype = "int32"
    return net


@pattern
def stale_shapes_that_litert_works_out_again():
    net = Net().conv("first", 6).conv("second").flatten("flat").dense("last")
    net["first"].shape, net["second"].shape = (1, 8, 8, 5), (1, 2, 2, 4)
    return net


@pattern
def grouped_convolution():
    net = faults.conv()()
    net["layer/weights"].shape = 4, 3, 3, 2
    net["layer/weights"].data = net["layer/weights"].data[..., :2]
    return net


@pattern
def basic_uint8_lstm():
    net = Net((1, 4), "uint8")
    graph, unit, wide = net.main, {"scale": 2**-7, "zero_point": 128}, {"scale": 2**-11}
    vars(net.last).update(unit)
    inputs = [
        net.last,
        graph.input("before", (1, 4), "uint8", **unit),
        graph.constant("weights", np.full((16, 8), 140), "uint8", **unit),
        graph.constant("bias", [0] * 16, scale=2**-14),
        graph.input("state", (1, 4), "int16", **wide),
    ]
    outputs = [
        graph.tensor("after", (1, 4), "uint8", **unit),
        graph.tensor("next", (1, 4), "int16", **wide),
        graph.tensor("joined", (1, 8), "uint8", **unit),
        graph.tensor("gates", (1, 16), "int16", scale=2**-12),
    ]
    graph.op("LSTM", inputs, outputs, kernel_type=1, fused_activation_function="TANH")
    graph.outputs = outputs[:2]
    return net


@pytest.mark.parametrize("build", PATTERNS, ids=lambda build: build.__name__)
def test_it_runs_and_gets_no_finding(build):
    assert found(build()) == []
    assert run("litert", build()).status == "ok"


def test_a_float_label_that_add_overwrites_is_no_error():
    good, mislabelled = (Net().rescale("ADD", "a", [0]).rescale("ADD", "b", [0]) for _ in "12")
    for net in (good, mislabelled):
        net.operator("a").inputs[1] = net.operator("b").inputs[1] = net["input"]
    mislabelled["a"].dtype = "float32"
    assert found(mislabelled, "error") == []
    assert np.array_equal(run("litert", mislabelled).outputs, run("litert", good).outputs)
    assert found(mislabelled, "error", target="tflm") == ["wrong-on-target"]


def test_circle_conventions_are_no_error():
    net = Net(dtype="int16").conv("conv").rescale("LOGISTIC", "gate").pool("pool")
    net["gate"].scale, net["conv"].zero_point, net["pool"].scale = 2.6e-5, 40, 1e-4
    assert set(found(net, "error")) >= {"int16-zero-point", "parameters-differ"}
    net.format = "circle"
    assert found(net) == []


def test_converter_output():
    report = qlint.lint(SAMPLES, config=False)
    findings = {Path(model.path).name: model.findings for model in report.models}
    assert [f.rule.name for f in findings.pop("yolo_int8_perchannel.tflite")] == [
        "scores-share-scale"
    ]
    assert list(findings.values()) == [[]] * 3


def test_what_only_litert_refuses_is_a_warning_for_tflm_alone():
    net = Net().depthwise("layer")
    net["layer/bias"].axis = 3
    assert (
        found(net, "warning", target="tflm") == found(net, target="tflm") == ["axis-out-of-range"]
    )
    assert found(net, "error", target=["tflm", "ethos-u55"]) == ["axis-out-of-range"]
    faults.requantize_bias(net, 4)  # and it must not hide a real fault in the same layer
    assert found(net, "error", target="tflm") == ["bias-scale"]


def test_stripped_weights_are_still_judged_by_their_granularity():
    net = Net().conv("layer", per_channel=False)
    net["layer/weights"].data = None
    assert found(net, granularity="channel") == ["per-tensor-weights", "missing-data"]


def test_a_fault_that_a_pool_copies_is_one_finding():
    net = Net().conv("layer").pool("pool").conv("next")
    net["layer"].scale = net["pool"].scale = 7.8e-9
    assert found(net) == ["multiplier-too-large"]


@pytest.mark.parametrize(("wiped", "rules"), [(31, []), (32, ["wiped-channels"])])
def test_large_weights_are_judged_like_small_ones(wiped, rules):
    gains = [1] * (64 - wiped) + [1e-4] * wiped
    assert found(Net((1, 2, 2, 64)).conv("conv", 64, per_channel=False, gains=gains)) == rules


def test_a_warning_hides_no_error():
    net = faults.dense(per_channel=False)()
    faults.shift_weights(net)
    faults.requantize_bias(net, 4)
    assert found(net) == ["bias-scale", "weight-zero-point"]


STEPS = [
    lambda net, name, dice: net.conv(name, dice.randint(2, 6), per_channel=dice.random() < 0.5),
    lambda net, name, dice: net.depthwise(name, fused_activation_function="RELU"),
    lambda net, name, dice: net.pool(name, dice.choice(("MAX_POOL_2D", "AVERAGE_POOL_2D"))),
    lambda net, name, dice: net.reshape(name, net.last.shape),
    lambda net, name, dice: net.rescale(dice.choice(("ADD", "MUL", "SUB")), name, net.last),
    lambda net, name, dice: net.rescale(dice.choice(("LOGISTIC", "TANH", "RELU")), name),
]


def random_net(dice):
    net = Net(dtype=dice.choice(("int8", "int16")), seed=dice.randrange(1 << 30)).conv("layer0")
    for number in range(1, dice.randint(3, 12)):
        dice.choice(STEPS)(net, f"layer{number}", dice)
    return net.flatten("flat").dense("logits").softmax("scores")


def injections(net, operator):
    """The faults that fit an operator: the rule, the tensor and its new fields."""
    output = operator.outputs[0]
    yield "invalid-scale", output, {"scale": np.nan}
    yield "zero-point-range", output, {"zero_point": 40000}
    yield "axis-out-of-range", output, {"axis": 7}
    if operator.opcode in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
        _, weights, bias = operator.inputs
        yield "bias-scale", bias, {"scale": bias.scale * 8, "data": bias.data // 8}
        yield "bias-type", bias, {"dtype": "int16"}
        yield "weight-zero-point", weights, {"zero_point": weights.zero_point + 9}
        yield "missing-parameters", output, {"scale": None, "zero_point": None}
    if operator.opcode in ("RESHAPE", "MAX_POOL_2D", "AVERAGE_POOL_2D"):
        yield "parameters-differ", output, {"scale": output.scale * 3}
    if operator.opcode in ("LOGISTIC", "SOFTMAX"):
        yield "fixed-output", output, {"scale": output.scale * 3}


@pytest.mark.parametrize("seed", range(150))
def test_a_random_graph_is_clean_and_one_fault_is_one_finding_at_its_place(seed):
    dice = random.Random(seed)
    net = random_net(dice)
    assert found(net) == []
    place, operator = dice.choice(list(enumerate(net.main.operators)))
    rule, tensor, fields = dice.choice(list(injections(net, operator)))
    vars(tensor).update(fields)
    (finding,) = lint(net).findings
    assert finding.rule.name == rule
    assert (finding.sites[0].operator, finding.sites[0].name) == (place, tensor.name)
