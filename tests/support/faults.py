"""Each kind of fault: a healthy model, the one change that breaks it, and what must follow.

Where it can, a change keeps the real values that the file describes. A runtime that then gives
other numbers is wrong because of the fault, and not because the model became another.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fixtures.builder import Details, Signature
from fixtures.net import Net
from qlint.support.wording import number


class Fault(NamedTuple):
    name: str
    rule: str
    level: str
    healthy: Callable
    inject: Callable
    expected: Callable | str  # part of the site's `expected`, or a function of the healthy twin
    shown: str  # "runtime outcome" pairs that prove it, such as "litert refuses, tflm wrong"

    def twins(self):
        good, bad = self.healthy(), self.healthy()
        self.inject(bad)
        return good, bad


FAULTS: list[Fault] = []


def fault(rule, healthy, expected="", shown="", level="error"):
    def register(inject):
        FAULTS.append(Fault(inject.__name__, rule, level, healthy, inject, expected, shown))

    return register


def put(name, **fields):
    """A change that sets some fields of one tensor. A function is given the old value."""

    def inject(net):
        for field, value in fields.items():
            old = getattr(net[name], field)
            setattr(net[name], field, value(old) if callable(value) else value)

    return inject


def case(name, rule, healthy, inject, expected="", shown="", level="error"):
    FAULTS.append(Fault(name, rule, level, healthy, inject, expected, shown))


def scale_of(name):
    return lambda net: f"scale {number(np.ravel(net[name].scale)[0])}"


def conv(dtype="int8", **options):
    return lambda: Net(dtype=dtype).conv("layer", **options)


def depthwise(dtype="int8", **options):
    return lambda: Net(dtype=dtype).depthwise("layer", **options)


def dense(dtype="int8", **options):
    return lambda: Net((4, 16), dtype).dense("layer", **options)


def weight_only(per_channel):
    net = Net(dtype="float32").conv("conv", weight_dtype="int8", per_channel=per_channel)
    unpacked = net.main.tensor("unpacked", net["conv/weights"].shape, "float32")
    net.main.op("DEQUANTIZE", [net["conv/weights"]], [unpacked])
    net.main.operators.reverse()
    net.operator("conv").inputs[1] = unpacked
    return net


def two_convs():
    return Net().conv("layer").conv("next")


def unary(opcode, dtype="int8", **options):
    return lambda: Net((4, 16), dtype).rescale(opcode, "layer", **options)


def binary(opcode, dtype="int8", output=""):
    def build():
        net = Net((4, 16), dtype)
        other = net.main.input("other", (4, 16), dtype, **net.calibrated(dtype))
        return net.rescale(opcode, "layer", other, dtype=output)

    return build


# Structure


@fault("operand-count", binary("ADD"), "2 in, 1 out", "litert refuses")
def missing_operand(net):
    net.operator("layer").inputs.pop()


case(
    "short_buffer",
    "buffer-size",
    conv(),
    put("layer/weights", data=b"1234"),
    "144 bytes for int8",
    "litert refuses",
)


def branching():
    net = Net((1, 8))
    flag = net.main.constant("flag", [True], "bool")
    for name in ("then", "else"):
        branch = net.subgraph(name)
        source = branch.input("x", (1, 8), scale=net.last.scale, zero_point=net.last.zero_point)
        branch.outputs = [branch.tensor("y", (1, 8), scale=0.04, zero_point=0)]
        branch.op("RELU", [source], branch.outputs)
    result = net.main.tensor("layer", (1, 8), scale=0.04, zero_point=0)
    return net.then("IF", [flag, net.last], result, then_subgraph_index=1, else_subgraph_index=2)


@fault("call-mismatch", branching, "scale 0.04, zero point 0", "litert wrong")
def branch_result_rescaled(net):
    net.subgraphs[1]["y"].scale = 0.08


@fault("call-mismatch", branching, "0 to 2", "litert refuses")
def missing_branch(net):
    net.operator("layer").options["else_subgraph_index"] = 7


@fault("call-mismatch", branching, "1 input and 1 output", "litert refuses")
def branch_takes_more(net):
    net.subgraphs[1].input("extra", (1,), "float32")


def with_signature():
    net = conv()()
    net.signatures = [Signature("serve", 0, {"x": 0}, {"y": 3})]
    return net


@fault("signature-mismatch", with_signature, "an output", level="warning")
def stale_signature(net):
    net.signatures[0].outputs["y"] = 1


case("stripped", "missing-data", conv(), put("layer/weights", data=None), level="warning")


@fault(
    "operator-order",
    lambda: Net().conv("first").conv("layer"),
    "earlier",
    "litert wrong, tflm wrong",
)
def reversed_operators(net):
    net.main.operators.reverse()


@fault("unchecked-operator", unary("RELU"), level="note")
def custom_operator(net):
    net.operator("layer").opcode, net.operator("layer").custom_code = "CUSTOM", "Mine"


@fault("unchecked-operator", unary("RELU"), level="warning")
def operator_from_the_future(net):
    net.operator("layer").opcode = 4000


case("new_type", "unchecked-tensor", two_convs, put("layer", dtype=99), level="warning")

# Parameters

for label, value in {"zero": 0, "nan": np.nan, "infinite": np.inf, "negative": -0.03}.items():
    shown = "xnnpack refuses, litert wrong" if value >= 0 or np.isnan(value) else "xnnpack refuses"
    case(
        f"{label}_scale",
        "invalid-scale",
        two_convs,
        put("layer", scale=value),
        "a finite scale",
        shown,
    )


@fault("invalid-scale", conv(), "a finite scale", "litert wrong, tflm wrong")
def one_channel_scaled_to_nothing(net):
    net["layer/weights"].scale[1] = net["layer/bias"].scale[1] = 0


nan_bias = put("layer/bias", scale=lambda old: old * np.nan)
case("nan_bias", "invalid-scale", dense(per_channel=False), nan_bias, shown="litert refuses")
case("unread_nan_bias", "invalid-scale", conv(), nan_bias, shown="litert ok", level="warning")
case(
    "one_zero_point",
    "zero-point-count",
    conv(),
    put("layer/weights", zero_point=[0]),
    "4 zero points",
    "litert refuses, tflm ok",
)
case(
    "no_zero_point",
    "zero-point-count",
    two_convs,
    put("layer", zero_point=[]),
    "1 zero point",
    "litert refuses, tflm refuses",
)
case(
    "bias_axis",
    "axis-out-of-range",
    depthwise(),
    put("layer/bias", axis=3),
    "quantized_dimension 0",
    "litert refuses, tflm ok",
)
case(
    "axis_of_one_scale",
    "axis-out-of-range",
    conv(),
    put("layer", axis=4),
    "quantized_dimension 0",
    "litert refuses",
)
case(
    "scale_missing",
    "scale-count",
    conv(),
    put("layer/weights", scale=lambda old: old[:3], zero_point=[0] * 3),
    "4 scales along axis 0",
    "litert refuses, tflm refuses",
)
case(
    "uint8_zero_point",
    "zero-point-range",
    two_convs,
    put("layer", zero_point=200),
    "-128 to 127",
    "xnnpack refuses, litert wrong, tflm wrong",
)


def float_edges():
    return Net(dtype="float32").quantize("q").conv("layer").dequantize("out")


case("scaled_float", "scale-on-float", float_edges, put("input", scale=0.1), level="note")
for label, low, high in (
    ("inverted", 2, 1),
    ("unpaired", 1, None),
    ("miscounted", [0] * 3, [1] * 3),
):
    inject = put("layer", minimum=low, maximum=high)
    case(f"{label}_statistics", "invalid-statistics", conv(), inject, level="warning")
case(
    "flat_statistics",
    "invalid-statistics",
    conv(),
    put("layer", minimum=1, maximum=1),
    level="note",
)


def blockwise():
    net = Net((2, 64), "float32").dense("layer", 8, weight_dtype="int4", per_channel=False)
    weights = net["layer/weights"]
    scales = net.main.constant("scales", np.full((8, 2), weights.scale[0]), "float16")
    weights.details, weights.scale, weights.zero_point = Details(scales, 32), None, None
    return net


@fault("invalid-blocks", blockwise, "divides", "xnnpack refuses")
def block_does_not_divide(net):
    net["layer/weights"].details.size = 48


@fault("invalid-blocks", blockwise, "16 scales", "xnnpack refuses")
def too_few_block_scales(net):
    net["scales"].shape, net["scales"].data = (8, 1), net["scales"].data[:, :1]


@fault("invalid-block-scale", blockwise, "above 0", "litert wrong")
def nan_block_scale(net):
    net["scales"].data[3, 1] = np.nan


def pruned_block():
    net = blockwise()
    net["layer/weights"].data[3, 32:] = 0
    return net


@fault("invalid-block-scale", pruned_block, "above 0", "litert ok, xnnpack ok", "warning")
def zero_block_scale(net):
    net["scales"].data[3, 1] = 0


# Granularity that is wrong in every mode


@fault("wrong-channel-axis", conv(gains=(1, 0.2, 0.5, 0.1)), "along axis 0", "litert wrong")
def scales_along_inputs(net):
    weights = net["layer/weights"]
    real = weights.data * weights.scale.reshape(-1, 1, 1, 1)
    weights.scale = (np.abs(real).max((0, 1, 2)) * (1, 2, 4, 8) / 127).astype(np.float32)
    weights.data, weights.axis = np.round(real / weights.scale), 3


case(
    "activation_per_channel",
    "per-channel-activation",
    two_convs,
    put("layer", scale=lambda old: [old] * 4, zero_point=lambda old: [old] * 4, axis=3),
    "1 scale",
    "litert wrong",
)

# Operands


@fault("conversion-types", float_edges, "quantized", "litert refuses, tflm refuses")
def dequantize_of_float(net):
    net.dequantize("again")


@fault("conversion-types", float_edges, "an integer output", "litert refuses")
def quantize_to_float(net):
    net.quantize("again", "float32")


case(
    "float_weights",
    "operand-types",
    conv(),
    put("layer/weights", dtype="float32", scale=None, zero_point=None),
    "int8",
    "litert refuses, tflm refuses",
)
case(
    "add_of_two_types",
    "operand-types",
    binary("ADD"),
    put("other", dtype="uint8", zero_point=128),
    "int8",
    "litert refuses",
)
no_parameters = {"scale": None, "zero_point": None}
case(
    "no_parameters",
    "missing-parameters",
    conv(),
    put("layer", **no_parameters),
    "a scale",
    "litert wrong, tflm wrong",
)
case(
    "add_without_scale",
    "missing-parameters",
    binary("ADD"),
    put("other", **no_parameters),
    "a scale",
    "litert aborts",
)
case(
    "quantize_without_scale",
    "missing-parameters",
    float_edges,
    put("q", **no_parameters),
    "a scale",
    "litert refuses",
)

for label, healthy in {
    "conv": conv("int16"),
    "dense": dense("int16"),
    **{opcode.lower(): binary(opcode, "int16") for opcode in ("ADD", "SUB", "MUL")},
    **{op.lower(): unary(op, "int16") for op in ("RELU", "LEAKY_RELU", "TANH", "EXP")},
    **{op.lower(): unary(op, "int16") for op in ("ABS", "LOG")},
    "relu6": lambda: Net(dtype="int16").copy("RELU6", "layer"),
    "dequantize": lambda: Net(dtype="int16").dequantize("layer"),
    "requantize": lambda: Net(dtype="int16").quantize("layer", "int16"),
    "mean": lambda: Net((4, 16), "int16").rescale("MEAN", "layer", [1], shape=(4,)),
}.items():
    inject = put("input", zero_point=100)
    case(f"int16_{label}", "int16-zero-point", healthy, inject, "zero point 0", "litert refuses")


def requantize_bias(net, factor):
    bias = net["layer/bias"]
    bias.scale, bias.data = bias.scale * np.float32(factor), np.round(bias.data / factor)


def shift_weights(net):
    weights = net["layer/weights"]
    weights.scale, weights.zero_point = weights.scale * 2, weights.zero_point + 40
    weights.data = np.round(weights.data / 2) + 40
    if net["layer/bias"].scale is not None:
        requantize_bias(net, 2)


for label, healthy, shown, level in (
    ("conv", conv(), "litert refuses, tflm wrong", "error"),
    ("depthwise", depthwise(), "litert wrong, tflm wrong", "error"),
    ("dense", dense(), "litert wrong, tflm wrong", "error"),
    ("hybrid", conv("float32", weight_dtype="int8"), "litert wrong", "error"),
    ("per_tensor_dense", dense(per_channel=False), "litert ok, tflm ok", "warning"),
):
    case(
        f"shifted_{label}",
        "weight-zero-point",
        healthy,
        shift_weights,
        "zero point 0",
        shown,
        level,
    )


def with_constant(opcode, shape, values, **options):
    def build():
        net = Net(shape)
        weights = net.main.constant("weights", values, "int8", scale=1 / 256, zero_point=0)
        return net.rescale(opcode, "layer", weights, **options)

    return build


def repeat_scale(name, axis):
    return put(
        name,
        scale=lambda old: np.resize(old, 4),
        zero_point=lambda old: np.resize(0 if old is None else old, 4),
        axis=axis,
    )


prelu = with_constant("PRELU", (1, 4, 4, 4), np.full((1, 1, 4), 120))
matmul = with_constant("BATCH_MATMUL", (1, 4, 4), np.arange(16).reshape(4, 4) * 8)
for label, healthy, inject, shown in (
    ("prelu", prelu, repeat_scale("weights", 2), "litert wrong"),
    ("matmul", matmul, repeat_scale("weights", 1), "litert wrong"),
    ("uint8", conv("uint8"), repeat_scale("layer/weights", 0), "litert refuses"),
):
    case(f"per_channel_{label}", "per-channel-unsupported", healthy, inject, "1 scale", shown)

# Outputs

doubled = put("layer", scale=lambda old: old * 2)
for opcode, dtype, expected, shown, level in (
    ("SOFTMAX", "int8", "0.00390625, zero point -128", "litert refuses, tflm refuses", "error"),
    ("SOFTMAX", "int16", "3.0517578e-05, zero point 0", "litert refuses", "error"),
    ("LOGISTIC", "int8", "0.00390625, zero point -128", "litert refuses, tflm wrong", "error"),
    ("LOGISTIC", "uint8", "0.00390625, zero point 0", "litert refuses", "error"),
    ("LOGISTIC", "int16", "3.0517578e-05, zero point 0", "litert refuses", "error"),
    ("TANH", "int8", "0.0078125, zero point 0", "litert ok, tflm wrong", "warning"),
    ("TANH", "int16", "3.0517578e-05, zero point 0", "litert refuses", "error"),
    ("L2_NORMALIZATION", "int8", "0.0078125, zero point 0", "litert refuses, tflm wrong", "error"),
    ("LOG_SOFTMAX", "int8", "0.0625, zero point 127", "litert refuses, tflm refuses", "error"),
):
    healthy = unary(opcode, dtype, **({"beta": 1.0} if opcode == "SOFTMAX" else {}))
    case(f"{opcode}_{dtype}", "fixed-output", healthy, doubled, expected, shown, level)


def copying(opcode, *operands, shape=None, dtype="int8", **options):
    return lambda: Net((1, 4, 4, 4), dtype).copy(opcode, "layer", *operands, shape=shape, **options)


def joining(opcode, shape=None, dtype="int8", **options):
    def build():
        net = Net((1, 4, 4, 4), dtype)
        net.main.inputs.append(net.like("other", net.last))
        return net.copy(opcode, "layer", net["other"], shape=shape, **options)

    return build


def splitting(opcode, operands, shape, **options):
    def build():
        net = Net((2, 4))
        parts = [net.like(name, net.last, shape) for name in ("layer", "rest")]
        constants = [net.last if v is None else net.main.constant("index", v) for v in operands]
        net.main.op(opcode, constants, parts, **options)
        net.main.outputs = parts
        return net

    return build


PADDING = [[0, 0], [1, 1], [1, 1], [0, 0]]
WINDOW = dict.fromkeys(("stride_h", "stride_w", "filter_height", "filter_width"), 2)
COPIES = {
    "RESHAPE": (copying("RESHAPE", [1, 64], shape=(1, 64)), "wrong"),
    "SQUEEZE": (copying("SQUEEZE", shape=(4, 4, 4)), "wrong"),
    "EXPAND_DIMS": (copying("EXPAND_DIMS", 0, shape=(1, 1, 4, 4, 4)), "refuses"),
    "TRANSPOSE": (copying("TRANSPOSE", [0, 2, 1, 3]), "wrong"),
    "MAX_POOL_2D": (copying("MAX_POOL_2D", shape=(1, 2, 2, 4), **WINDOW), "wrong"),
    "AVERAGE_POOL_2D": (copying("AVERAGE_POOL_2D", shape=(1, 2, 2, 4), **WINDOW), "wrong"),
    "PAD": (copying("PAD", PADDING, shape=(1, 6, 6, 4)), "wrong"),
    "MIRROR_PAD": (copying("MIRROR_PAD", PADDING, shape=(1, 6, 6, 4)), "refuses"),
    "SLICE": (copying("SLICE", [0] * 4, [1, 2, 4, 4], shape=(1, 2, 4, 4)), "wrong"),
    "STRIDED_SLICE": (copying("STRIDED_SLICE", [0] * 4, [1, 4, 4, 4], [1] * 4), "wrong"),
    "GATHER": (copying("GATHER", [0]), "wrong"),
    "GATHER_ND": (copying("GATHER_ND", [[0]]), "wrong"),
    "TILE": (copying("TILE", [2, 1, 1, 1], shape=(2, 4, 4, 4)), "wrong"),
    "REVERSE_V2": (copying("REVERSE_V2", [1]), "wrong"),
    "RESIZE_BILINEAR": (copying("RESIZE_BILINEAR", [8, 8], shape=(1, 8, 8, 4)), "wrong"),
    "RESIZE_NEAREST": (copying("RESIZE_NEAREST_NEIGHBOR", [8, 8], shape=(1, 8, 8, 4)), "wrong"),
    "SPACE_TO_DEPTH": (copying("SPACE_TO_DEPTH", shape=(1, 2, 2, 16), block_size=2), "wrong"),
    "DEPTH_TO_SPACE": (copying("DEPTH_TO_SPACE", shape=(1, 8, 8, 1), block_size=2), "wrong"),
    "SPACE_TO_BATCH_ND": (
        copying("SPACE_TO_BATCH_ND", [2, 2], [[0, 0]] * 2, shape=(4, 2, 2, 4)),
        "refuses",
    ),
    "REDUCE_MAX": (copying("REDUCE_MAX", [1], shape=(1, 4, 4)), "refuses"),
    "MAXIMUM": (joining("MAXIMUM"), "wrong"),
    "MINIMUM": (joining("MINIMUM"), "wrong"),
    "CONCATENATION": (joining("CONCATENATION", (2, 4, 4, 4)), "refuses"),
    "CONCATENATION_int16": (joining("CONCATENATION", (2, 4, 4, 4), "int16"), "wrong"),
    "PACK": (joining("PACK", (2, 1, 4, 4, 4), values_count=2), "refuses"),
    "SPLIT": (splitting("SPLIT", [0, None], (1, 4), num_splits=2), "wrong"),
    "UNPACK": (splitting("UNPACK", [None], (4,), num=2), "refuses"),
}
for label, (healthy, outcome) in COPIES.items():
    case(label, "parameters-differ", healthy, doubled, scale_of("input"), f"litert {outcome}")

case(
    "concatenated_input",
    "parameters-differ",
    COPIES["CONCATENATION"][0],
    put("other", zero_point=40),
    scale_of("layer"),
    "litert refuses, tflm refuses",
)


def padded_with_value():
    net = Net((1, 4, 4, 4))
    value = net.like("value", net.last, (1,))
    value.data = np.array([3])
    return net.copy("PADV2", "layer", PADDING, value, shape=(1, 6, 6, 4))


case(
    "pad_value",
    "parameters-differ",
    padded_with_value,
    put("value", scale=0.5, data=np.array([0]), zero_point=0),
    scale_of("layer"),
    "litert refuses",
)
case(
    "relu6",
    "parameters-differ",
    copying("RELU6"),
    doubled,
    scale_of("input"),
    "litert ok, tflm wrong",
    "warning",
)


def stateful():
    net = Net((1, 8))
    handle = net.main.tensor("handle", (), "resource")
    net.main.op("VAR_HANDLE", [], [handle], shared_name="state", container="")
    net.main.op("ASSIGN_VARIABLE", [handle, net.last], [])
    return net.then("READ_VARIABLE", [handle], net.like("layer", net.last))


case("variable", "variable-mismatch", stateful, doubled, scale_of("input"), "litert wrong")

# Multipliers

case(
    "relu6_limit",
    "activation-limit-overflow",
    conv(fused_activation_function="RELU6"),
    put("layer", scale=1e-9),
    "above 2.7939677e-09",
    "litert refuses, tflm refuses",
)


def multiplier(ratio):
    def inject(net):
        net["layer"].scale = float(net["layer/bias"].scale.max() / ratio)

    return inject


case("multiplier", "multiplier-too-large", conv(), multiplier(257), "above", "xnnpack refuses")
case(
    "int16_multiplier",
    "multiplier-too-large",
    conv("int16"),
    multiplier(257),
    "above",
    "litert wrong",
    "warning",
)

for label, healthy, name, scale, shown, level in (
    ("add", binary("ADD"), "layer", 5e-8, "litert aborts, tflm aborts", "error"),
    ("add_int16", binary("ADD", "int16"), "layer", 5e-9, "litert aborts", "error"),
    ("sub", binary("SUB"), "layer", 5e-8, "tflm aborts", "warning"),
    ("squared_difference", binary("SQUARED_DIFFERENCE"), "layer", 1e-7, "litert aborts", "error"),
    ("hard_swish", unary("HARD_SWISH"), "layer", 2e-4, "litert refuses, tflm refuses", "error"),
    ("greater", binary("GREATER", output="bool"), "other", 1, "litert aborts", "error"),
    ("less", binary("LESS", output="bool"), "other", 2.5, "tflm aborts", "error"),
    ("softmax", unary("SOFTMAX", beta=1.0), "input", 1e-8, "tflm aborts", "warning"),
):
    case(f"{label}_limit", "kernel-limit", healthy, put(name, scale=scale), "a scale", shown, level)

case(
    "flat_softmax",
    "softmax-sum-overflow",
    lambda: Net((1, 600)).softmax("layer"),
    put("input", scale=1e-4),
    "below 512",
    "tflm aborts",
    "warning",
)


@fault(
    "zero-divisor",
    with_constant("DIV", (1, 4), [[90, 100, 110, 120]]),
    "no stored value of 0",
    "litert refuses",
)
def divisor_rounded_away(net):
    net["weights"].data[0, 2] = 0


def lstm(opcode="UNIDIRECTIONAL_SEQUENCE_LSTM"):
    net = Net((1, 3, 4) if opcode != "LSTM" else (1, 4))
    graph = net.main
    matrices = [
        graph.constant(f"w{n}", net.random.integers(-127, 128, (4, 4)), "int8", scale=0.004)
        for n in range(8)
    ]
    biases = [graph.constant(f"b{n}", [0] * 4, scale=1e-4) for n in range(4)]
    hidden = graph.tensor("hidden", (1, 4), scale=1 / 128, variable=True)
    cell = graph.tensor("cell", (1, 4), "int16", scale=2**-11, variable=True)
    inputs = [net.last, *matrices, *[None] * 3, *biases, None, None, hidden, cell, *[None] * 4]
    output = graph.tensor("layer", net.last.shape, scale=1 / 128)
    net.then(opcode, inputs, output, fused_activation_function="TANH")
    net.operator("layer").intermediates = [
        *(graph.tensor(f"gate{n}", (0,), "int16", scale=2**-12) for n in range(4)),
        graph.tensor("gate4", (0,), scale=1 / 128),
    ]
    return net


case("cell_scale", "lstm-cell-scale", lstm, put("cell", scale=0.0004), "2^-11", "litert wrong")
case(
    "wide_cell",
    "lstm-cell-scale",
    lstm,
    put("cell", scale=2**-8),
    "2^-9",
    "litert wrong, tflm ok",
)
case(
    "coarse_cell",
    "lstm-cell-scale",
    lambda: lstm("LSTM"),
    put("cell", scale=2**-8),
    "2^-9",
    "litert wrong",
)


@fault("per-channel-unsupported", lstm, "1 scale", "litert wrong")
def per_channel_lstm(net):
    repeat_scale("w2", 0)(net)


# Biases

for label, healthy, dtype, expected, shown in (
    ("int8", conv(), "int8", "int32", "litert refuses"),
    ("int64", dense(), "int64", "int32", "litert wrong, tflm wrong"),
    ("narrow_depthwise", depthwise("int16"), "int32", "int64", "litert refuses, tflm wrong"),
):
    case(f"{label}_bias", "bias-type", healthy, put("layer/bias", dtype=dtype), expected, shown)


@fault("bias-type", conv("int16"), "int64", "litert refuses")
def declared_bias_type(net):
    net.operator("layer").options["quantized_bias_type"] = "int32"


shifted_bias = put("layer/bias", data=lambda old: old + 20000, zero_point=[20000] * 4)
case(
    "shifted_bias",
    "bias-zero-point",
    conv(),
    shifted_bias,
    "zero point 0",
    "litert wrong, tflm wrong",
)

for label, healthy, factor, shown in (
    ("conv", conv(per_channel=False), 4, "litert wrong, xnnpack wrong, tflm wrong"),
    ("dense", dense(per_channel=False), 100, "litert refuses, xnnpack wrong, tflm refuses"),
    ("within_tolerance", dense(per_channel=False), 4, "litert wrong, tflm wrong"),
):
    inject = lambda net, factor=factor: requantize_bias(net, factor)  # noqa: E731
    case(f"bias_scale_{label}", "bias-scale", healthy, inject, scale_of("layer/bias"), shown)


@fault("bias-scale", conv(), lambda net: number(net["layer/bias"].scale[2]), "litert wrong")
def bias_scale_of_one_channel(net):
    requantize_bias(net, np.array([1, 1, 4, 1]))


def without_bias_values(healthy):
    def build():
        net = healthy()
        net["layer/bias"].data *= 0
        return net

    return build


@fault(
    "bias-scale",
    without_bias_values(dense(per_channel=False)),
    scale_of("layer/bias"),
    "litert refuses",
)
def zero_bias_beyond_the_runtimes_tolerance(net):
    requantize_bias(net, 1000)


@fault("bias-scale", without_bias_values(conv()), "4 scales", "xnnpack refuses, tflm ok")
def one_bias_scale_for_many(net):
    net["layer/bias"].scale = net["layer/bias"].scale[:1]


def equal_biases():
    net = (
        Net().conv("first", per_channel=False, gains=0.2).conv("layer", per_channel=False, gains=2)
    )
    first, second = net["first/bias"], net["layer/bias"]
    second.data = np.round(first.data * first.scale / second.scale)
    return net


@fault("shared-bias", equal_biases, scale_of("layer/bias"), "litert wrong, tflm wrong")
def merged_biases(net):
    net.operator("layer").inputs[2] = net["first/bias"]


def strong_biases():
    net = conv()()
    net["layer/bias"].data *= 4
    return net


@fault("saturated-bias", strong_biases, "inside int32", "litert wrong, tflm wrong", "warning")
def clamped_bias(net):
    weights, bias = net["layer/weights"], net["layer/bias"]
    weights.scale[1] *= 1e-9
    bias.scale[1] *= 1e-9
    bias.data[1] = np.sign(bias.data[1]) * (2**31 - 1)


def wide_int16():
    net = Net((1, 2048), "int16").dense("layer", 2, per_channel=False)
    net["layer/weights"].data[:] = 127
    return net


@fault("accumulator-overflow", wide_int16, "int64", level="warning")
def narrow_accumulator(net):
    net["layer/bias"].dtype = "int32"


def svdf():
    net = Net((1, 4))
    graph = net.main
    features = graph.constant("features", np.full((2, 4), 50), "int8", scale=0.004)
    times = graph.constant("times", np.full((2, 3), 1000), "int16", scale=2e-4)
    bias = graph.constant("layer/bias", [2e6, -2e6], scale=np.float32(2e-4) * np.float32(4e-3))
    state = graph.tensor("state", (1, 6), "int16", scale=4e-3, variable=True)
    options = {"rank": 1, "fused_activation_function": "RELU"}
    return net.rescale("SVDF", "layer", features, times, bias, state, shape=(1, 2), **options)


@fault("svdf-bias-scale", svdf, scale_of("layer/bias"), "litert wrong, tflm refuses")
def svdf_bias(net):
    requantize_bias(net, 100)


@fault("lstm-intermediates", lstm, "5 intermediates", "litert refuses, tflm ok")
def no_intermediates(net):
    net.operator("layer").intermediates.clear()


case("hidden", "lstm-intermediates", lstm, put("gate4", zero_point=30), "point 0", "litert wrong")


def lstm_with_biases(opcode="UNIDIRECTIONAL_SEQUENCE_LSTM"):
    net = lstm(opcode)
    for gate in range(4):
        net[f"b{gate}"].scale = net["input"].scale * 0.004
        net[f"b{gate}"].data = np.full(4, 8000)
    return net


case(
    "gate_bias",
    "lstm-bias-scale",
    lstm_with_biases,
    put("b2", scale=lambda old: old * 8, data=np.full(4, 1000)),
    scale_of("b2"),
    "litert wrong, tflm wrong",
)

# Kernels and shapes. tests/kernels tries every row of the table.


@fault("no-kernel", unary("RELU", "int16"), "float32, int8 or uint8", "litert refuses")
def int16_hard_swish(net):
    net.operator("layer").opcode = "HARD_SWISH"


@fault("misread-parameters", depthwise("float32", weight_dtype="int8"), "4 scales", "litert wrong")
def dynamic_depthwise_with_one_scale(net):
    net.subgraphs = depthwise("float32", weight_dtype="int8", per_channel=False)().subgraphs


@fault("operator-version", conv(), "version 1 to", "litert refuses, tflm ok")
def version_from_the_future(net):
    net.operator("layer").version = 99


@fault("flex-operator", unary("RELU"), "builtin", "litert refuses", "warning")
def flex(net):
    net.operator("layer").opcode, net.operator("layer").custom_code = "CUSTOM", "FlexRelu"


@fault("shape-mismatch", lambda: two_convs().pool("pool").conv("last"), "of 3", "litert refuses")
def weights_for_another_depth(net):
    net["last/weights"].shape = 4, 3, 3, 3


@fault("shape-mismatch", lambda: conv()().pool("pool").flatten("flat"), "[1, 60]", "litert refuses")
def reshape_loses_values(net):
    net["flat"].shape, net["flat/1"].data = (1, 60), np.array([1, 60])


# Ranges


def detector():
    net = Net((1, 8, 2)).rescale("LOGISTIC", "scores").quantize("joined_scores")
    boxes = net.main.input("boxes", (1, 8, 2), scale=0.004, zero_point=-128)
    net["joined_scores"].scale, net["joined_scores"].zero_point = 0.004, -128
    return net.reshape("flat", (1, 8, 2)).copy(
        "CONCATENATION", "layer", boxes, shape=(1, 8, 4), axis=2
    )


@fault("scores-share-scale", detector, "0.0039", "litert wrong, tflm wrong", "warning")
def boxes_in_pixels(net):
    for name in ("boxes", "joined_scores", "flat", "layer"):
        net[name].scale = 2.5


def attention():
    net = Net((1, 8))
    mask = net.main.constant("mask", [[127] * 6 + [-128] * 2], "int8", scale=0.05, zero_point=127)
    net.rescale("ADD", "masked", mask)
    net["masked"].scale, net["masked"].zero_point = 0.08, 70
    return net.softmax("layer")


@fault("mask-swamps-logits", attention, "below 1", "litert wrong", "warning")
def huge_mask(net):
    net["mask"].scale = net["masked"].scale = 1e9 / 255
    net["masked"].zero_point = 127


@fault("wiped-channels", depthwise(), "per channel", "litert wrong", "warning")
def one_channel_sets_the_scale(net):
    wiped = depthwise(per_channel=False, gains=(1, 1e-3, 1e-3, 1e-3))()
    net.subgraphs = wiped.subgraphs


@fault(
    "placeholder-ranges",
    lambda: Net((4, 16)).dense("a", 16).dense("layer"),
    "calibrated",
    "litert wrong",
    "warning",
)
def default_ranges(net):
    factor = 6 / 255 / net["a"].scale
    for name in ("a", "layer"):
        net[name].scale, net[name].zero_point = 6 / 255, -128
    requantize_bias(net, factor)


def rescale_input(factor):
    def inject(net):
        net["input"].scale *= factor
        requantize_bias(net, factor)

    return inject


case(
    "zeros",
    "collapsed-range",
    without_bias_values(conv()),
    rescale_input(2.5e-7),
    "real",
    "litert wrong",
    "warning",
)
case(
    "huge",
    "exploded-range",
    unary("EXP"),
    put("layer", scale=6e10),
    "real",
    "litert wrong",
    "warning",
)


@fault(
    "exploded-range",
    lambda: Net((1, 8, 8, 3)).conv("layer"),
    "range -1 to 1",
    "litert wrong",
    "warning",
)
def images_not_preprocessed(net):
    rescale_input(2 / net["input"].scale)(net)
    net["input"].zero_point = 0


case("divided", "narrow-input", dense(), rescale_input(1 / 255), "real", "litert wrong", "warning")


# The next ones are shown on LiteRT in tests/rules/test_accuracy_from_the_file.py.


@fault("amplified-rounding", depthwise(), "under 4.5", level="warning")
def boosted_channels(net):
    net.subgraphs = depthwise(gains=(1, 1, 100, 100))().subgraphs


def dynamic_pair(gains=1.0):
    """The TensorFlow converter leaves a small layer's weights in float."""
    net = Net(dtype="float32").conv("small", gains=1 / np.asarray(gains))
    return net.depthwise("layer", weight_dtype="int8", gains=gains)


@fault("amplified-rounding", dynamic_pair, "under 4.5", level="warning")
def boosted_at_run_time(net):
    net.subgraphs = dynamic_pair((1, 1, 100, 100)).subgraphs


case("x255", "coarse-logits", unary("LOGISTIC"), put("input", scale=8), "below 1", level="warning")


def normalization():
    net = Net((4, 16))
    net.rescale("MUL", "squares", net.last).rescale("MEAN", "variance", [1], shape=(4,))
    return net.rescale("RSQRT", "layer")


case("outlier", "coarse-variance", normalization, put("squares", scale=200), "0.", level="warning")


@fault("low-bit-vocabulary", dense(units=8192), "int8", level="warning")
def packed_head(net):
    net.subgraphs = dense(units=8192, weight_dtype="int4")().subgraphs


def stack(weight_dtype="int8"):
    net = Net((1, 64))
    for depth in range(60):
        net.dense(f"layer{depth}", 64, weight_dtype=weight_dtype)
    return net


@fault("low-bit-weights", stack, "8 bits", level="warning")
def packed_throughout(net):
    net.subgraphs = stack("int4").subgraphs


# Conversions


def through_float(*opcodes):
    def inject(net):
        reader, source = net.main.operators.pop(), net["layer"]
        output, net.main.outputs = net.last, [source]
        net.dequantize("float")
        for opcode in opcodes:
            net.rescale(opcode, opcode)
        net.then("QUANTIZE", [net.last], net.like("again", source))
        net.then(reader.opcode, [net.last, *reader.inputs[1:]], output, **reader.options)

    return inject


case("island", "float-island", two_convs, through_float("SIN", "SQUARE"), "int8", level="warning")
case("fake_quant", "leftover-fake-quant", two_convs, through_float("FAKE_QUANT"), level="warning")
case(
    "round_trip",
    "redundant-conversion",
    two_convs,
    through_float(),
    "no conversion",
    level="warning",
)
case(
    "tail",
    "float-edge",
    float_edges,
    lambda net: net.rescale("EXP", "tail"),
    "int8",
    level="warning",
)


# Further forms of the faults above


def zero_operand(opcode):
    def build():
        net = Net((1, 4))
        return net.rescale(
            opcode, "layer", net.main.constant("zeros", [[0] * 4], "int8", scale=0.01)
        )

    return build


case(
    "zero_term",
    "invalid-scale",
    zero_operand("SUB"),
    put("zeros", scale=0),
    "finite",
    "litert aborts",
)
case("subnormal", "invalid-scale", conv(), put("layer", scale=1e-41), "finite", "xnnpack refuses")
case(
    "right_scales_wrong_axis",
    "scale-count",
    depthwise(),
    put("layer/weights", axis=0),
    "quantized_dimension 3",
    "litert refuses",
)
widened = put("layer", dtype="int16", scale=1e-3, zero_point=0)
case("wide_conv_output", "operand-types", conv(), widened, "int8", "litert refuses")
case("wide_dense_output", "operand-types", dense(), widened, "int8", "litert wrong, tflm refuses")
case(
    "wide_conv_weights",
    "operand-types",
    conv("int16"),
    put("layer/weights", dtype="int16"),
    "int8",
    "litert refuses",
)
case(
    "bare_abs",
    "missing-parameters",
    unary("ABS"),
    put("layer", **no_parameters),
    "a scale",
    "litert refuses",
)
case(
    "bare_comparison",
    "missing-parameters",
    binary("LESS", output="bool"),
    put("other", **no_parameters),
    "a scale",
    "litert aborts",
)
case(
    "bare_concatenation",
    "parameters-differ",
    COPIES["CONCATENATION"][0],
    put("layer", **no_parameters),
    scale_of("input"),
    "litert refuses",
)
case(
    "per_channel_requantize",
    "per-channel-activation",
    lambda: Net().quantize("layer"),
    repeat_scale("layer", 3),
    "1 scale",
    "litert wrong",
)
case(
    "short_bias",
    "bias-length",
    conv(per_channel=False),
    put("layer/bias", shape=(3,), data=lambda old: old[:3]),
    "4 values",
    "litert refuses",
)


@fault("bias-length", without_bias_values(conv()), "4 values", "litert refuses, tflm ok")
def conv_without_bias(net):
    net.operator("layer").inputs.pop()


def one_hot():
    net = Net((5,), "int32")
    parameters = {"scale": 1 / 255, "zero_point": -128}
    on, off = (
        net.main.constant(n, v, "int8", **parameters) for n, v in (("on", 127), ("off", -128))
    )
    output = net.main.tensor("layer", (5, 3), **parameters)
    return net.then("ONE_HOT", [net.last, net.main.constant("depth", 3), on, off], output, axis=-1)


case(
    "one_hot",
    "parameters-differ",
    one_hot,
    put("off", data=0, scale=3.9e-9, zero_point=0),
    scale_of("layer"),
    "litert wrong",
)


def power_of_two_add():
    net = binary("ADD", "int16")()
    net["input"].scale, net["other"].scale, net["layer"].scale = 2**-12, 2**-11, 2**-11
    return net


case(
    "shift_up",
    "power-of-two-sum",
    power_of_two_add,
    put("other", scale=2**-10),
    "false",
    "litert refuses, tflm ok",
)


@fault("power-of-two-sum", power_of_two_add, "false", "litert aborts")
def shift_and_broadcast(net):
    net.operator("layer").inputs[1] = net.main.constant("row", [0] * 16, "int16", scale=2**-11)


@fault(
    "bias-type",
    lambda: Net(dtype="int16").transpose_conv("layer"),
    "int64",
    "litert ok, tflm wrong",
    "warning",
)
def narrow_transposed_bias(net):
    net["layer/bias"].dtype = "int32"
    net.operator("layer").options["quantized_bias_type"] = "int32"


@fault(
    "invalid-scale", conv(per_channel=False), "finite", "litert ok, xnnpack ok, tflm ok", "warning"
)
def negated_weights(net):
    for tensor in (net["layer/weights"], net["layer/bias"]):
        tensor.scale, tensor.data = -tensor.scale, -tensor.data
