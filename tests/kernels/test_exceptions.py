"""Forms of an operator that escape a row: qlint gives an error exactly where LiteRT refuses."""

import numpy as np
import pytest

import qlint
from fixtures.builder import Model, Signature
from fixtures.net import Net
from tests.kernels.probes import plain
from tests.support.helpers import found
from tests.support.runtimes import run
from tests.support.specimens import changed

SEVEN_AXES = (1, 1, 1, 1, 1, 2, 60)


def agrees(model, runs):
    assert (run("xnnpack", model).status == "ok") == runs
    assert (found(model, "error") == []) == runs
    assert (found(model, "error", target="litert") == []) == runs


def computed(net, name):
    """The same operand, as the result of an operator."""
    tensor, main = net[name], net.main
    source = main.constant("source", np.ravel(tensor.data), tensor.dtype)
    seed = main.input("any", (1,), "int32")
    zero = main.tensor("zero", (1,), "int32")
    tensor.data = None
    main.op("SUB", [seed, seed], [zero])
    main.op("ADD", [source, zero], [tensor])
    main.operators = main.operators[-2:] + main.operators[:-2]
    return net


def joined(parts, dtype="float32", rescales=False):
    net = Net(SEVEN_AXES, dtype)
    layer = net.rescale if rescales else net.copy
    shape = (*SEVEN_AXES[:-1], 60 * parts)
    return layer("CONCATENATION", "layer", *[net.last] * (parts - 1), axis=6, shape=shape)


def split(parts, shape=SEVEN_AXES, dtype="float32"):
    net = Net(shape, dtype)
    names = ["layer", *map(str, range(1, parts))]
    outputs = [net.like(name, net.last, (*shape[:-1], shape[-1] // parts)) for name in names]
    axis = net.main.constant("axis", len(shape) - 1)
    net.main.op("SPLIT", [axis, net.last], outputs, num_splits=parts)
    net.main.outputs = outputs
    return net


def drifted(net, factor=1.0001):
    net["layer"].scale *= factor
    return net


def strided(step=1, shape=(1, 8, 8, 4), **masks):
    bounds = [0] * 4, [1, 8, 8, 4], [1, step, 1, 1]
    return drifted(Net().copy("STRIDED_SLICE", "layer", *bounds, shape=shape, **masks))


def mean():
    return Net(SEVEN_AXES, "float32").copy("MEAN", "layer", [6], shape=SEVEN_AXES[:-1])


def transposed():
    return drifted(Net().copy("TRANSPOSE", "layer", [0, 2, 1, 3]))


def magnified(net):
    net["layer"].zero_point = 0
    return drifted(net, 1e-6)


def softmax(beta):
    return Net(SEVEN_AXES, "float32").rescale("SOFTMAX", "layer", beta=beta)


# What XNNPACK claims and fails on, and its like that it leaves to LiteRT
CLAIMS = {
    "one part": (lambda: joined(2), lambda: joined(1)),
    "six parts": (lambda: joined(5), lambda: joined(6)),
    "rescaled parts": (lambda: joined(2, "uint8"), lambda: joined(2, "uint8", rescales=True)),
    "one piece": (lambda: split(2), lambda: split(1)),
    "five pieces": (lambda: split(4), lambda: split(5)),
    "five int8 pieces": (
        lambda: drifted(split(4, (1, 60), "int8")),
        lambda: drifted(split(5, (1, 60), "int8")),
    ),
    "beta": (lambda: softmax(1.0), lambda: softmax(2.0)),
    "computed axes": (mean, lambda: computed(mean(), "layer/1")),
    "computed order": (transposed, lambda: computed(transposed(), "layer/1")),
    "a computed bias": (
        lambda: magnified(Net().conv("layer")),
        lambda: computed(magnified(Net().conv("layer")), "layer/bias"),
    ),
    "a computed shape": (
        lambda: magnified(Net().transpose_conv("layer")),
        lambda: computed(magnified(Net().transpose_conv("layer")), "layer/shape"),
    ),
    "a scale with an axis": (strided, lambda: changed(strided(), input={"axis": 3})),
    "seven axes, and a scale with one": (
        lambda: joined(2, "int8"),
        lambda: changed(joined(2, "int8"), input={"axis": 6}),
    ),
    "a stride": (strided, lambda: strided(2, (1, 4, 8, 4))),
    "a dropped axis": (strided, lambda: strided(shape=(8, 8, 4), shrink_axis_mask=1)),
    "a new axis": (
        lambda: strided(begin_mask=1, end_mask=2),
        lambda: strided(shape=(1, 1, 8, 4, 4), new_axis_mask=1),
    ),
    "an ellipsis": (strided, lambda: strided(ellipsis_mask=1)),
}


@pytest.mark.parametrize("name", CLAIMS)
def test_xnnpack_fails_only_on_the_forms_that_it_claims(name):
    claimed, left = CLAIMS[name]
    agrees(claimed(), runs=False)
    agrees(left(), runs=True)


def with_a_branch_that_has_no_kernel():
    net = Net().copy("RELU", "layer")
    net.subgraphs += [Net().copy(opcode, "inner").main for opcode in ("RELU", "SIN")]
    return net


def branch(net):
    flag = net.main.constant("flag", [True], "bool")
    output = net.like("chosen", net.last)
    return net.then("IF", [flag, net.last], output, then_subgraph_index=1, else_subgraph_index=2)


def test_a_subgraph_needs_kernels_only_if_something_calls_it():
    agrees(with_a_branch_that_has_no_kernel(), runs=True)
    agrees(branch(with_a_branch_that_has_no_kernel()), runs=False)
    net = with_a_branch_that_has_no_kernel()
    net.subgraphs.append(branch(Net()).main)  # a caller that is itself uncalled
    agrees(net, runs=True)
    net.signatures = [Signature("other", 3, {}, {})]
    assert found(net, "error") == ["no-kernel"]


@pytest.mark.parametrize(("dtype", "runs"), [("int32", False), ("int64", True)])
def test_reshape_reads_only_an_int32_operand(dtype, runs):
    net = Net(dtype="float32").copy("RESHAPE", "layer", [4, 60], shape=(1,), new_shape=[4, 64])
    net["layer/1"].dtype = dtype
    agrees(net, runs)


def diagonal_lstm(dtype):
    model, random = Model(), np.random.default_rng(0)
    main = model.main

    def constants(name, shape, dtype="float32"):
        scale, unit = (None, 128) if dtype == "float32" else (1 / 128, 1)
        values = random.integers(-100, 100, (4, *shape)) / unit
        return [main.constant(f"{name}{n}", values[n], dtype, scale=scale) for n in range(4)]

    inputs = [main.input("x", (1, 3, 4), "float32"), *constants("w", (4, 4), dtype)]
    inputs += [*constants("r", (4,)), None, None, None, *constants("b", (4,)), None, None]
    inputs += [main.tensor(name, (1, 4), "float32", variable=True) for name in ("state", "cell")]
    main.outputs = [main.tensor("y", (1, 3, 4), "float32")]
    options = {"fused_activation_function": "TANH", "diagonal_recurrent_tensors": True}
    main.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, main.outputs, **options)
    return model


def test_diagonal_recurrent_weights_stay_float():
    model = diagonal_lstm("int8")
    agrees(model, runs=True)
    outputs = [run("xnnpack", twin).outputs[0] for twin in (model, diagonal_lstm("float32"))]
    assert np.allclose(*outputs, atol=0.01)
    for gate in range(4):
        vars(model.main[f"r{gate}"]).update(shape=(4, 4), data=np.eye(4))
    assert found(model, "error") == ["operand-types"]


def test_diagonal_recurrent_weights_are_read_as_float_whatever_their_type():
    model, right = diagonal_lstm("int8"), run("xnnpack", diagonal_lstm("float32")).outputs[0]
    for weights in (model.main[f"r{gate}"] for gate in range(4)):
        vars(weights).update(dtype="int8", scale=1 / 128, data=np.round(weights.data * 128))
    assert not np.allclose(run("xnnpack", model).outputs[0], right, atol=0.02)
    assert found(model, "error") == ["operand-types"]


def test_a_product_that_gives_bare_sums_may_have_several_scales():
    net, values = Net((1, 2, 4)), np.arange(16).reshape(4, 4)
    net["input"].zero_point = 0
    weights = net.main.constant("weights", values, "int8", scale=[1, 2, 3, 4], axis=1)
    net.rescale("BATCH_MATMUL", "layer", weights, dtype="int32")
    agrees(net, runs=True)
    ones = np.ones((1, 2, 4), "int8")
    assert np.array_equal(run("xnnpack", net, [ones]).outputs[0], ones @ values)


@pytest.mark.parametrize(("sign", "flips"), [(-1, True), (1, False)])
def test_a_clamped_bias_is_an_error_where_sums_overflow(sign, flips):
    net = Net((64, 8)).dense("layer")
    weights, bias = net["layer/weights"], net["layer/bias"]
    net["input"].zero_point = -128  # as behind a ReLU
    weights.data[1] = sign * np.abs(weights.data[1])
    bias.data[1], bias.scale[1] = -(2**31), 2**-31
    weights.scale[1] = bias.scale[1] / net["input"].scale
    channel = run("xnnpack", net).outputs[0][:, 1]
    assert (channel > net["layer"].zero_point).all() == flips  # the file says -1
    assert found(net, "error") == ["saturated-bias"] * flips
    # Inside a network it is only likely harm: an int8 ResNet-50 works with one such channel.
    assert found(net.dense("next"), "error") == []


def test_floor_mod_is_judged_by_the_scales_that_it_has():
    model = changed(plain("FLOOR_MOD", "int16"), in0={"scale": None, "zero_point": None})
    assert found(model, "error") == []
    model.main["out0"].scale *= 2
    assert found(model, "error") == ["misread-parameters"]


def test_an_axis_that_is_no_number_is_no_internal_error():
    net = Net()
    net.last.scale, net.last.zero_point, net.last.axis = [0.1, 0.2, 0.3, 0.4], [0] * 4, 3
    axis = net.main.constant("axis", [np.nan], "float32")
    net.rescale("ARG_MAX", "best", axis, shape=(1, 8, 8), dtype="int32")
    assert qlint.lint(net.bytes(), config=False).models[0].error is None
