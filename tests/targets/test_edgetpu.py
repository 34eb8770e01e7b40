"""Both sides of each Edge TPU condition. There is no compiler to compare with."""

import numpy as np
import pytest

from fixtures.net import Net
from qlint.targets import find_target
from qlint.targets.framework.constraints import Outcome
from tests.support.helpers import lint
from tests.support.specimens import SHAPE, changed, codes, placed, single, specimen

TARGET = "edgetpu"
UNCONFIRMED = {"BATCH_MATMUL": "unlisted-operator", "SQUARED_DIFFERENCE": "unconfirmed-operator"}


def int8(opcode, inputs, output=SHAPE, **options):
    return single(opcode, "int8", inputs, output, **options)


def conv(**options):
    return Net().conv("conv", **options)


def relu(shape=SHAPE, **fields):
    return changed(specimen("RELU", shape=shape), in0=fields)


def join(*fills, **options):
    """Joins an input to constants of these stored values, whose zero point is 5."""
    model = int8("CONCATENATION", [SHAPE], axis=3, **options)
    model.main.operators[0].inputs += [
        model.main.constant("fill", np.full(SHAPE, fill), "int8", scale=0.1, zero_point=5)
        for fill in fills
    ]
    return model


def reduce(opcode, axis, shape=SHAPE):
    return int8(opcode, [shape, [axis]])


def pad(axis):
    return int8("PAD", [SHAPE, [[0, int(n == axis)] for n in range(4)]])


def sliced(stride=1, **options):
    return int8("STRIDED_SLICE", [SHAPE, [0] * 4, list(SHAPE), [1, 1, stride, 1]], **options)


def prelu(alpha):
    return changed(int8("PRELU", [SHAPE, np.ones(alpha)]), in1={"dtype": "int8", "scale": 0.1})


def softmax(*shape):
    return specimen("SOFTMAX", shape=shape)


def squeeze(before, after):
    return int8("SQUEEZE", [before], after)


def pool(opcode, activation):
    return Net().pool("pool", opcode, fused_activation_function=activation)


def dense(rows=1, **options):
    return Net((rows, 8)).dense("fc", **options)


def transpose(shape):
    return int8("TRANSPOSE", [shape, [0, 3, 1, 2]], (1, shape[3], *shape[1:3]))


def resize(before, after):
    return int8("RESIZE_BILINEAR", [(1, before, before, 4), [after] * 2], (1, after, after, 4))


def tile(shape):
    return int8("TILE", [shape, [whole // part for whole, part in zip(SHAPE, shape, strict=True)]])


def split(axis, parts):
    return single("SPLIT", "int8", [axis, SHAPE], *[SHAPE] * parts)


def versioned(model, version):
    model.main.operators[-1].version = version
    return model


CONDITIONS = [
    ("not-8-bit", Net(dtype="uint8").conv("conv"), Net(dtype="int16").conv("conv")),
    ("not-8-bit", conv(), conv(weight_dtype="int4")),
    ("not-8-bit", specimen("QUANTIZE", "uint8"), specimen("QUANTIZE", "float32")),
    ("unquantized", relu(), relu(scale=None, zero_point=None)),
    ("computed-operand", conv(), changed(conv(), conv__weights={"data": None})),
    ("computed-operand", conv(), changed(conv(), conv__bias={"data": None})),
    ("outer-axes", relu((1, 1, 2, 2, 2)), relu((1, 2, 2, 2, 2))),
    ("outer-axes", relu((2, 2, 2)), relu((2, 1, 1, 2))),
    ("fused-activation", pool("MAX_POOL_2D", "NONE"), pool("MAX_POOL_2D", "RELU")),
    ("fused-activation", pool("AVERAGE_POOL_2D", "NONE"), pool("AVERAGE_POOL_2D", "RELU6")),
    ("fused-activation", join(), join(fused_activation_function="RELU")),
    ("constant-input", join(5), join(0)),
    ("constant-among-inputs", join(5), join(5, 5)),
    ("uneven-dilation", conv(dilation_h_factor=2, dilation_w_factor=2), conv(dilation_h_factor=2)),
    ("uneven-dilation", conv(kernel=1, dilation_w_factor=2), conv(dilation_w_factor=2)),
    ("transpose-size", transpose((1, 20, 20, 144)), transpose((1, 32, 32, 144))),
    ("resize-factor", resize(24, 48), resize(33, 513)),
    ("resize-factor", resize(33, 33), resize(1, 33)),
    ("tile-axes", tile((1, 1, 1, 4)), tile((1, 2, 2, 4))),
    ("weights-format", dense(), dense(weights_format=1)),
    ("dense-output", dense(1), dense(2)),
    ("channel-mean", reduce("MEAN", 3, (1, 3, 3, 8)), reduce("MEAN", -1, (1, 3, 3, 6))),
    ("channel-mean", reduce("MEAN", 2, (1, 3, 3, 6)), reduce("MEAN", 3, (1, 3, 3, 6))),
    *[("batch-axis", reduce(o, 1), reduce(o, 0)) for o in ("MEAN", "SUM", "REDUCE_MAX")],
    ("batch-axis", reduce("REDUCE_MIN", -3), reduce("REDUCE_MIN", -4)),
    ("batch-axis", pad(1), pad(0)),
    ("batch-axis", split(1, 2), split(0, 2)),
    ("batch-axis", split(0, 1), split(-4, 2)),
    ("batch-axis", int8("PACK", [(1, 4, 4)] * 4, axis=1), int8("PACK", [(4, 4, 4)], axis=0)),
    ("alpha-shape", prelu((1, 1, 4)), prelu((4, 1, 4))),
    ("softmax-shape", softmax(1, 1, 8), softmax(1, 2, 8)),
    ("softmax-size", softmax(1, 16_384), softmax(1, 16_385)),
    ("inner-squeeze", squeeze((1, 5, 10), (5, 10)), squeeze((5, 1, 10), (5, 10))),
    ("slice-strides", sliced(1), sliced(2)),
    ("ellipsis-mask", sliced(begin_mask=1), sliced(ellipsis_mask=1)),
    ("new-axis-mask", sliced(end_mask=1), sliced(new_axis_mask=1)),
    ("unsupported-operator", specimen("UNIDIRECTIONAL_SEQUENCE_LSTM"), specimen("LEAKY_RELU")),
]


REFUSALS = [
    ("dynamic-shape", relu(signature=(-1, 4, 4, 4)), relu(signature=(1, -1, 4, 4))),
    ("dynamic-shape", pad(1), changed(pad(1), in1={"data": None})),
    ("dynamic-shape", specimen("RESHAPE"), changed(specimen("RESHAPE"), in1={"data": None})),
    ("dynamic-shape", specimen("GATHER"), int8("WHERE", [SHAPE])),
    ("operator-version", specimen("LEAKY_RELU"), int8("GELU", [SHAPE])),
    *[
        ("operator-version", versioned(specimen(op), known), versioned(specimen(op), known + 1))
        for op, known in {"TRANSPOSE_CONV": 3, "CONV_2D": 5, "QUANTIZE": 2, "EXP": 1}.items()
    ],
]


@pytest.mark.parametrize(("code", "compiles", "stops"), REFUSALS)
def test_what_the_compiler_cannot_load_refuses_the_whole_model(code, compiles, stops):
    assert codes(compiles, TARGET, Outcome.REFUSED) == set()
    assert codes(stops, TARGET, Outcome.REFUSED) == {code}
    assert placed(stops, TARGET).verdict == "refused"


def on_cpu(model):
    placement = placed(model, TARGET)
    return {node.layer: [r.code for r in placement.obstacles(node)] for node in placement.reasons}


@pytest.mark.parametrize(("code", "inside", "outside"), CONDITIONS)
def test_an_operator_outside_a_condition_falls_back(code, inside, outside):
    assert codes(inside, TARGET) == set()
    assert codes(outside, TARGET) == {code}
    assert placed(outside, TARGET).verdict == "partial"


@pytest.mark.parametrize(
    "opcode", sorted(op for op, row in find_target(TARGET).operators.items() if not row)
)
def test_operators_without_limits_are_taken(opcode):
    model = int8(opcode, [SHAPE]) if opcode == "RELU_N1_TO_1" else specimen(opcode)
    assert codes(model, TARGET) == set()


@pytest.mark.parametrize(("opcode", "code"), UNCONFIRMED.items())
def test_an_unconfirmed_operator_is_a_caution(opcode, code):
    model = specimen(opcode)
    assert codes(model, TARGET) == codes(model, TARGET, Outcome.CAUTION) == {code}


def test_everything_after_the_partition_runs_on_the_cpu():
    model = conv().rescale("LEAKY_RELU", "leaky").conv("second").conv("third")
    after = ["single-partition"]
    assert on_cpu(model) == {"leaky": ["unsupported-operator"], "second": after, "third": after}
    assert placed(model, TARGET).partitions == 1


def test_float_edges_do_not_end_the_partition():
    model = Net(dtype="float32").quantize("in").conv("conv").conv("second").dequantize("out")
    assert set(on_cpu(model)) == {"in", "out"}


def test_a_branch_beside_an_unsupported_operator_stays():
    model = conv().rescale("LEAKY_RELU", "leaky")
    model.main.outputs = [model["conv"]]
    assert set(on_cpu(model.conv("beside"))) == {"leaky"}


def test_what_a_compiled_model_left_outside_runs_on_the_cpu():
    model = Net().rescale("CUSTOM", "program")
    model.operator("program").custom_code = "edgetpu-custom-op"
    assert on_cpu(model) == {}
    assert on_cpu(model.conv("tail")) == {"tail": ["left-by-compiler"]}


@pytest.mark.parametrize(("depth", "streamed"), [((8 << 20) - 4, False), ((8 << 20) - 3, True)])
def test_parameters_beyond_the_cache_are_remarked_on(depth, streamed):
    weights = {"shape": (1, depth), "data": bytes(depth)}
    model = changed(dense(units=1), input={"shape": (1, depth)}, fc__weights=weights)
    assert bool(placed(model, TARGET).remarks) == streamed


def test_the_verdict_says_that_it_is_untested():
    remarks = lint(conv(), target=[TARGET]).targets[TARGET].remarks
    assert any("no Edge TPU compiler" in remark for remark in remarks)
