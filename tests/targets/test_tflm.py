"""Both sides of each TFLite Micro limit on the real wheel, and what it computes wrongly."""

import copy
import random

import numpy as np
import pytest

from fixtures.builder import Details
from fixtures.net import Net
from qlint.targets import find_target
from qlint.targets.framework.constraints import Outcome
from tests.support.helpers import lint
from tests.support.runtimes import random_inputs, run
from tests.support.specimens import (
    OPCODES,
    SHAPE,
    changed,
    codes,
    custom,
    idle,
    layer,
    placed,
    runs,
    single,
    specimen,
)

LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
NAN = float("nan")
DAMAGE_ROUNDS = 4


def edit(opcode, dtype="int8", tensor="out0", /, **fields):
    return changed(specimen(opcode, dtype), **{tensor: fields})


def option(opcode, dtype="int8", **options):
    model = specimen(opcode, dtype)
    model.main.operators[0].options.update(options)
    return model


def operand(opcode, dtype, place, name):
    """Put another tensor, or none, in the place of an operand."""
    model = specimen(opcode, dtype)
    model.main.operators[0].inputs[place] = name and model.main[name]
    return model


def dense_bias_off_by(steps):
    net = layer("FULLY_CONNECTED", "int8", per_channel=False)
    net["layer/bias"].scale += steps * net["layer"].scale
    return net


def weight_scales(opcode, count, axis=0):
    return edit(opcode, "int8", "layer__weights", scale=[0.01] * count, zero_point=None, axis=axis)


def clamped(scale):
    net = layer("CONV_2D", "int8", fused_activation_function="RELU6")
    return changed(net, layer={"scale": scale})


def flat_softmax(classes):
    return changed(specimen("SOFTMAX", shape=(1, classes)), in0={"scale": 1e-7})


def widening_softmax(scale):
    return widened(edit("SOFTMAX", scale=scale, zero_point=-32768))


def widened(model):
    return changed(model, out0={"dtype": "int16"})


def joined(count):
    return single("CONCATENATION", "int8", [(1,)] * count, (count,))


def sliced(begin, end, stride, output, **options):
    return single("STRIDED_SLICE", "int8", [(8,), [begin], [end], [stride]], output, **options)


def reversed_along(*axes):
    return single("REVERSE_V2", "int8", [SHAPE, list(axes)], SHAPE)


def gathered(opcode, index):
    return single(opcode, "int8", [(1,) * 7, index], (1,) * 7)


def with_unused(dtype):
    model = specimen("RELU")
    model.main.tensor("unused", (1,), dtype)
    return model


def with_intermediate(*shape):
    model = specimen(LSTM)
    model.main.operators[0].intermediates = [model.main.tensor("intermediate", shape)]
    return model


def shortened(opcode, count):
    model = specimen(opcode)
    del model.main.operators[0].inputs[count:]
    return model


def lookup(**table):
    model = single("EMBEDDING_LOOKUP", "int8", [[0, 1], (2, 4)], (2, 4))
    plain = {"dtype": "float32", "scale": None, "zero_point": None}
    return changed(model, out0=plain, in1=table)


# The code, a model that runs, and one just beyond the limit. Activations have scale 2^-5 in
# int8 and 2^-13 in int16.
LIMITS = [
    (
        "hybrid-layer",
        specimen("CONV_2D", "float32"),
        layer("CONV_2D", "float32", weight_dtype="int8"),
    ),
    ("uint8-operator", specimen("QUANTIZE", "uint8"), specimen("ADD", "uint8")),
    ("float16-tensor", specimen("DEQUANTIZE"), specimen("DEQUANTIZE", "float16")),
    ("operator-types", specimen("ARG_MAX"), specimen("ARG_MAX", "int16")),
    ("tensor-type", with_unused("bfloat16"), with_unused("string")),
    ("intermediates", with_intermediate(0), with_intermediate(1)),
    ("idle-scratch", idle(specimen("ADD")), idle(specimen("MEAN"))),
    ("subgraph-call", specimen("IF"), option("IF", then_subgraph_index=2, else_subgraph_index=2)),
    ("subgraph-call", specimen("WHILE"), edit("WHILE", shape=(5,))),
    ("subgraph-call", specimen("CALL_ONCE"), option("WHILE", cond_subgraph_index=0)),
    # Scales and zero points
    ("scale-product", specimen(LSTM), edit(LSTM, "int8", "weights5", scale=-0.1)),
    ("missing-parameters", specimen("CONV_2D"), edit("CONV_2D", "int8", "input", zero_point=[])),
    ("missing-parameters", specimen("ABS"), edit("ABS", scale=None, zero_point=None)),
    ("weight-scale-count", weight_scales("CONV_2D", 4, 3), weight_scales("CONV_2D", 4, 1)),
    ("weight-scale-count", weight_scales("CONV_2D", 1, 7), weight_scales("CONV_2D", 3, 1)),
    (
        "weight-scale-count",
        weight_scales("FULLY_CONNECTED", 8, 1),
        weight_scales("FULLY_CONNECTED", 8),
    ),
    ("bias-scale", dense_bias_off_by(0.019), dense_bias_off_by(0.021)),
    ("svdf-bias-scale", *(edit("SVDF", "int8", "bias", scale=s) for s in (1.09e-4, 1.11e-4))),
    ("scale-product", *(edit("BATCH_MATMUL", "int8", "in1", scale=s) for s in (0.0, -0.1))),
    ("activation-range", clamped(6.1 / 2**31), clamped(5.9 / 2**31)),
    *[
        (code, edit(opcode, dtype, scale=limit * 1.001), edit(opcode, dtype, scale=limit))
        for code, opcodes, dtype, limit in (
            ("int8-sum-scale", "ADD SUB ADD_N CUMSUM", "int8", 2**-24),
            ("int16-sum-scale", "ADD SUB", "int16", 2**-27),
            ("hard-swish-scale", "HARD_SWISH", "int8", 2**-12),
        )
        for opcode in opcodes.split()
    ],
    *[
        (code, edit(opcode, "int8", "in0", scale=inside), edit(opcode, "int8", "in0", scale=beyond))
        for code, opcodes, inside, beyond in (
            ("input-scale", "ADD SQUARED_DIFFERENCE", 1e-20, 0.0),
            ("comparison-scale", "GREATER EQUAL LESS_EQUAL", 0.999, 1.0),
            ("softmax-input-scale", "SOFTMAX LOG_SOFTMAX", 2**-26 * 1.001, 2**-26),
            ("same-parameters", "CONCATENATION ADD_N REDUCE_MAX REDUCE_MIN", 2**-5, 0.0312501),
            ("pool-parameters", "MAX_POOL_2D AVERAGE_POOL_2D", 2**-5 + 9e-7, 2**-5 + 11e-7),
        )
        for opcode in opcodes.split()
    ],
    *[
        ("int16-zero-point", specimen(opcode, "int16"), edit(opcode, "int16", "in0", zero_point=1))
        for opcode in ("ABS", "BATCH_MATMUL", "CONCATENATION", "LOGISTIC", "MUL", "RELU", "TANH")
    ],
    ("same-parameters", specimen("PADV2"), edit("PADV2", "int8", "in2", zero_point=1)),
    ("zero-point-range", edit("PAD", zero_point=127), edit("PAD", zero_point=128)),
    ("quantized-int32", edit("ADD", "int32", scale=0.5), edit("SUB", "int32", scale=0.5)),
    (
        "per-channel-quantize",
        specimen("QUANTIZE"),
        edit("QUANTIZE", scale=[1] * 4, zero_point=None),
    ),
    (
        "per-channel-int4",
        *(
            layer("FULLY_CONNECTED", "int8", weight_dtype="int4", per_channel=p)
            for p in (False, True)
        ),
    ),
    ("table-zero-point", lookup(), lookup(zero_point=1)),
    ("int8-softmax-output", specimen("SOFTMAX"), edit("SOFTMAX", scale=1.0001 / 256)),
    (
        "int16-softmax-output",
        *(edit("SOFTMAX", "int16", scale=s / 2**15) for s in (1.0009, 1.0011)),
    ),
    ("widening-softmax-output", *(widening_softmax(s / 2**16) for s in (0.9991, 0.9989))),
    ("int16-sigmoid-output", *(edit("TANH", "int16", scale=s / 2**15) for s in (1.0006, 1.0008))),
    ("log-softmax-output", specimen("LOG_SOFTMAX"), edit("LOG_SOFTMAX", zero_point=126)),
    ("logistic-zero-point", edit("LOGISTIC", scale=0.1), edit("LOGISTIC", zero_point=-127)),
    ("softmax-beta", specimen("SOFTMAX"), option("SOFTMAX", beta=0.0)),
    ("softmax-sum", flat_softmax(511), flat_softmax(513)),
    # Shapes, counts and options
    (
        "empty-output",
        Net().reshape("open", (-1, 4)).reshape("flat", (256,)),
        edit("NEG", "float32", shape=(-1, 4)),
    ),
    ("reshape-size", edit("RESHAPE", shape=(2, 32)), edit("RESHAPE", shape=(2, 31))),
    *[
        ("stored-shape", specimen(opcode, "float32"), edit(opcode, "float32", shape=(1, 4, 4, 9)))
        for opcode in ("CEIL", "PAD", "EXPAND_DIMS", "FILL", "STRIDED_SLICE", "CUMSUM")
    ],
    *[
        ("operand-shapes", specimen(opcode), edit(opcode, shape=(1, 4, 4, 9)))
        for opcode in ("BATCH_MATMUL", "SELECT_V2", "SQUEEZE", "SVDF", LSTM)
    ],
    ("operand-shapes", specimen("SPACE_TO_DEPTH"), option("SPACE_TO_DEPTH", block_size=3)),
    ("stored-shape", specimen("PAD"), edit("PAD", "int8", "in1", data=np.ones((4, 2)))),
    ("stored-shape", sliced(-2, 0, -2, (3,)), sliced(2, 3, 1, (3,), offset=True)),
    ("stored-shape", sliced(5, 0, 1, (3,), end_mask=1), sliced(0, 8, 1, (1, 8), new_axis_mask=1)),
    ("slice-strides", sliced(1, 2, 1, (), shrink_axis_mask=1), sliced(0, 8, 0, (8,))),
    ("axis-range", reversed_along(-4), reversed_along(4)),
    ("axis-range", specimen("REDUCE_ALL", "bool"), edit("REDUCE_ALL", "bool", "in1", data=[4])),
    ("adjacent-axes", reversed_along(2, 1), reversed_along(1, 3)),
    ("permutation", specimen("TRANSPOSE"), edit("TRANSPOSE", "int8", "in1", data=[0, 1, 2, -1])),
    ("index-range", gathered("GATHER", [0]), gathered("GATHER", [-1])),
    ("index-depth", gathered("GATHER_ND", [[0] * 5]), gathered("GATHER_ND", [[0] * 6])),
    ("input-count", joined(10), joined(11)),
    ("addend-count", specimen("ADD_N"), shortened("ADD_N", 1)),
    ("fused-activation", joined(2), option("CONCATENATION", fused_activation_function="RELU")),
    (
        "corner-modes",
        option("RESIZE_BILINEAR", align_corners=True),
        option("RESIZE_BILINEAR", align_corners=True, half_pixel_centers=True),
    ),
    (
        "bias-left-out",
        shortened("DEPTHWISE_CONV_2D", 2),
        operand("DEPTHWISE_CONV_2D", "int8", 2, None),
    ),
    ("state-not-variable", specimen("SVDF"), edit("SVDF", "int8", "state", variable=False)),
    ("lstm-inputs", specimen(LSTM), shortened(LSTM, 20)),
    ("lstm-variant", specimen(LSTM), operand(LSTM, "int8", 1, None)),
    ("lstm-variant", specimen(LSTM), operand(LSTM, "int8", 16, "weights0")),
]


@pytest.mark.parametrize(("code", "inside", "beyond"), LIMITS)
def test_a_limit_is_the_wheels(code, inside, beyond):
    assert runs(inside)
    assert not runs(beyond)
    assert codes(beyond, outcome=Outcome.REFUSED) == {code}


@pytest.mark.parametrize(
    ("opcode", "tensor"),
    [
        ("ARG_MAX", "out0"),
        ("GATHER", "in1"),
        ("MEAN", "in1"),
        ("PAD", "in1"),
        ("STRIDED_SLICE", "in3"),
    ],
)
def test_int64_indices_are_refused(opcode, tensor):
    assert not runs(changed(specimen(opcode), **{tensor: {"dtype": "int64"}}))


def dequantized(*scales):
    stored = {"scale": scales, "zero_point": None, "axis": 3}
    return changed(specimen("DEQUANTIZE"), in0=stored)


def weights_behind():
    model = specimen("FULLY_CONNECTED")
    model.weights_behind = True
    return model


def hybrid_lstm():
    integers = {f"weights{n}": {"dtype": "int8", "scale": 0.1} for n in range(8)}
    return changed(specimen(LSTM, "float32"), **integers)


def int32_sum(activation):
    return single("ADD", "int32", [(4,), [-9] * 4], (4,), fused_activation_function=activation)


# The code, a model on which the runtimes agree, and one on which they do not.
MISCOMPUTED = [
    ("per-channel-dequantize", dequantized(0.1, 0.1, 0.1, 0.1), dequantized(0.1, 0.2, 0.3, 0.4)),
    ("per-channel-table", lookup(), lookup(scale=[0.1, 0.5], zero_point=None)),
    ("relu6-rescales", edit("RELU6", scale=1.003 / 32), edit("RELU6", scale=1.5 / 32)),
    ("relu6-rescales", specimen("RELU6"), edit("RELU6", zero_point=-100)),
    ("tanh-output", edit("TANH", scale=1.003 / 128), edit("TANH", scale=1 / 64)),
    ("int16-comparison", specimen("GREATER"), specimen("GREATER", "int16")),
    ("int32-activation", int32_sum("NONE"), int32_sum("RELU")),
    (
        "transpose-conv-bias",
        specimen("TRANSPOSE_CONV", "int16"),
        changed(specimen("TRANSPOSE_CONV", "int16"), layer__bias={"dtype": "int32"}),
    ),
    (
        "lstm-activation",
        specimen(LSTM, "float32"),
        option(LSTM, "float32", fused_activation_function="RELU"),
    ),
    ("hybrid-lstm", specimen(LSTM, "float32"), hybrid_lstm()),
    ("outside-data", specimen("FULLY_CONNECTED"), weights_behind()),
    ("stale-shape", specimen("ADD"), edit("ADD", shape=(1, 4, 4, 5))),
]


def agree(model):
    inputs = random_inputs(model)
    (micro,), (desktop,) = (run(name, model, inputs).outputs for name in ("tflm", "litert"))
    step = 1 if micro.dtype.kind == "i" else 1e-4
    return micro.shape == desktop.shape and np.allclose(micro, desktop, rtol=0, atol=step)


@pytest.mark.parametrize(("code", "right", "wrong"), MISCOMPUTED)
def test_what_is_called_wrong_differs_from_litert(code, right, wrong):
    assert agree(right)
    assert codes(right) == set()
    assert not agree(wrong)
    assert codes(wrong) == codes(wrong, outcome=Outcome.WRONG) == {code}


def batched(dtype, padding):
    side = (4 + padding) // 2
    amounts = [[0, padding]] * 2
    return single("SPACE_TO_BATCH_ND", dtype, [SHAPE, [2, 2], amounts], (4, side, side, 4))


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_batches_are_padded_with_whatever_the_memory_held(dtype):
    assert codes(batched(dtype, 0)) == set()
    assert codes(batched(dtype, 2)) == codes(batched(dtype, 2), outcome=Outcome.WRONG) != set()
    for padding in (0, 2):
        model = batched(dtype, padding)
        (desktop,), (micro,) = run("litert", model).outputs, run("tflm-dirty", model).outputs
        assert np.array_equal(micro, desktop) == (padding == 0)


def looping_slice(grows):
    """A loop that adds up the first i + 1 rows, or the first row, for i from 0 to 2."""
    model = single("WHILE", "float32", [[0], (4, 2), (2,)], (1,), (4, 2), (2,))
    model.main["out0"].dtype = "int32"
    model.main.outputs = model.main.outputs[::-1]
    model.main.operators[0].options = {"cond_subgraph_index": 1, "body_subgraph_index": 2}
    test, body = model.subgraph("test"), model.subgraph("body")
    for graph in (test, body):
        i = graph.input("i", (1,), "int32")
        rows, total = graph.input("rows", (4, 2), "float32"), graph.input("total", (2,), "float32")
    test.outputs = [test.tensor("again", (1,), "bool")]
    test.op("LESS", [test["i"], test.constant("end", [3])], test.outputs)
    after, size = body.tensor("after", (1,), "int32"), body.tensor("size", (2,), "int32")
    part = body.tensor("part", (1, 2), "float32", signature=(-1, 2))
    summed, added = (body.tensor(name, (2,), "float32") for name in ("summed", "added"))
    one = body.constant("one", [1])
    body.op("ADD", [i, one], [after])
    body.op("CONCATENATION", [after if grows else one, body.constant("width", [2])], [size])
    body.op("SLICE", [rows, body.constant("begin", [0, 0]), size], [part])
    body.op("SUM", [part, body.constant("axis", [0])], [summed])
    body.op("ADD", [total, summed], [added])
    body.outputs = [after, rows, added]
    return model


def test_a_slice_that_grows_in_a_loop_is_wrong():
    for grows in (False, True):
        model = looping_slice(grows)
        desktop, micro = run("litert", model), run("tflm", model, seconds=2)
        same = micro.status == "ok" and np.allclose(micro.outputs[0], desktop.outputs[0])
        assert (same, codes(model)) == ((False, {"looping-slice"}) if grows else (True, set()))


def test_weights_that_it_would_misread_are_wrong():
    sparse = edit("FULLY_CONNECTED", "float32", "layer__weights", sparse=True)
    blockwise = shortened("FULLY_CONNECTED", 2)
    blocks = Details(blockwise.main.constant("scales", np.ones((4, 1)), "float16"), 8)
    changed(blockwise, layer__weights={"scale": None, "zero_point": None, "details": blocks})
    mixed = widened(specimen("RELU"))
    cases = {"sparse-weights": sparse, "blockwise-weights": blockwise, "misread-type": mixed}
    for code, model in cases.items():
        assert runs(model)
        assert codes(model, outcome=Outcome.WRONG) == {code}


def test_a_pool_of_another_rank_is_wrong():
    assert codes(specimen("MAX_POOL_2D", shape=(4, 4, 4)), outcome=Outcome.WRONG) == {"image-rank"}


def test_many_classes_are_a_caution_since_only_some_inputs_abort():
    model = specimen("SOFTMAX", shape=(1, 1000))
    assert run("tflm", model).status == "ok"
    assert run("tflm", model, [np.zeros((1, 1000), np.int8)]).status == "aborts"
    assert codes(model) == codes(model, outcome=Outcome.CAUTION) == {"softmax-classes"}


def test_custom_operators():
    assert codes(custom("MyOperator"), outcome=Outcome.CAUTION) == {"custom-operator"}
    assert codes(custom("FlexErf"), outcome=Outcome.REFUSED) == {"flex-operator"}
    assert codes(custom("TFLite_Detection_PostProcess")) == {"detection-types"}


def test_a_dynamic_input_is_remarked_on_unless_it_is_the_batch():
    assert not placed(edit("RELU", "int8", "in0", signature=(-1, 4, 4, 4))).remarks
    assert placed(edit("RELU", "int8", "in0", signature=(1, -1, 4, 4))).remarks


def test_a_uint8_model_is_one_finding():
    net = Net(dtype="uint8").conv("conv").pool("pool").flatten("flat").dense("fc").softmax("out")
    (finding,) = [f for f in lint(net, target=["tflm"]).findings if f.rule.code.startswith("QL6")]
    assert len(finding.sites) == 4


def damage(model, dice):
    extents = (0, 1, 1, 2, 4, -1, -3, 2**31 - 1)
    for tensor in dice.choices(model.main.tensors, k=2):
        fields = {
            "shape": tuple(dice.choices(extents, k=dice.randrange(7))),
            "scale": dice.choice((0.0, NAN, np.inf, -1.0, 3e38, 1e-45, [0.1, NAN])),
            "dtype": dice.choice(("int8", "int16", "int64", "uint64", "float32", "bool")),
            "axis": dice.choice((-9, 9)),
            "data": dice.randbytes(dice.choice((0, 4, 256))),
        }
        vars(tensor).update(dice.sample(sorted(fields.items()), dice.randint(1, 2)))
    operator = model.main.operators[0]
    if dice.random() < 0.3:
        operator.options = dict.fromkeys(set(operator.options) - {"shared_name", "container"}, 0)
    if operator.inputs and dice.random() < 0.3:
        operator.inputs[dice.randrange(len(operator.inputs))] = dice.choice(
            [None, *operator.outputs]
        )
    return model


@pytest.mark.parametrize("target", ["tflm", "sima-mla", "edgetpu"])
def test_damaged_operators_get_a_verdict_and_each_code_one_requirement(target):
    dice, requirements = random.Random(0), {}
    for opcode in sorted(set(OPCODES) & set(find_target(target).operators)):
        healthy = specimen(opcode)
        for _ in range(DAMAGE_ROUNDS):
            for reasons in placed(damage(copy.deepcopy(healthy), dice), target).reasons.values():
                for reason in reasons:
                    said = reason.requirement, reason.outcome
                    assert requirements.setdefault(reason.code, said) == said
    assert len(requirements) > 3
