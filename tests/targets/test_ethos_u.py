"""The Ethos-U targets against the real Vela: each limit, graph effect and compile failure."""

import re
from functools import partial
from importlib import import_module

import numpy as np
import pytest

import qlint
from fixtures.builder import Tensor
from fixtures.net import Net
from qlint.targets import find_target
from tests.support import vela
from tests.support.helpers import need_package
from tests.support.sketches import RECIPES, Sketch, slid
from tests.support.specimens import placed, without_options
from tests.support.vela import U55, U65, U85

need_package("ethosu")
regor = import_module("ethosu.regor")

IMAGE = 1, 8, 8, 4


def single(opcode, shape=IMAGE, result=None, *more, dtype="int8", output=None, **options):
    """One operator. Tuples in `more` are the shapes of further inputs, lists are constants."""
    s = Sketch()
    x = s.input(shape, dtype)
    more = [s.input(item, dtype, like=x) if isinstance(item, tuple) else item for item in more]
    s.op(
        opcode,
        [x, *more],
        s.tensor(shape if result is None else result, output or dtype, like=x),
        **options,
    )
    return s


def edit(model, position, **fields):
    """Change an operand of the last operator. Position -1 is its output."""
    operator = model.main.operators[-1]
    tensor = [*operator.inputs, *operator.outputs][position]
    vars(tensor).update(fields)
    return model


def computed(model, position):
    model.main.inputs.append(model.main.operators[-1].inputs[position])
    return edit(model, position, data=None)


def add(shape=IMAGE, dtype="int8", **options):
    return single("ADD", shape, shape, shape, dtype=dtype, **options)


def conv(opcode="CONV_2D", side=13, kernel=3, stride=1, padding="SAME", dtype="int8", **options):
    s, dilation = Sketch(), options.get("dilation_h_factor", 1)
    x = s.input((1, side, side, 4), dtype)
    result = (slid(side, kernel, stride, padding, n) for n in (dilation, 1))
    weights = s.weights(x, (4 if opcode == "CONV_2D" else 1, kernel, kernel, 4), 4)
    options |= {"stride_h": stride, "stride_w": stride, "padding": padding}
    s.op(opcode, [x, *weights], s.tensor((1, *result, 4), dtype), **options)
    return s


depthwise = partial(conv, "DEPTHWISE_CONV_2D", depth_multiplier=1)


def transposed(strides=(2, 2), height=4, kernel=3, extra=0):
    s = Sketch()
    x = s.input((1, height, 4, 4))
    shape = 1, height * strides[0] + extra, 4 * strides[1], 4
    weights, bias = s.weights(x, (4, kernel, 3, 4), 4)
    options = {"stride_h": strides[0], "stride_w": strides[1], "padding": "SAME"}
    s.op("TRANSPOSE_CONV", [shape, weights, x, bias], s.tensor(shape), **options)
    return s


def dense(depth=4, dtype="int8", units=2):
    s = Sketch()
    x = s.input((1, depth), dtype)
    s.op("FULLY_CONNECTED", [x, *s.weights(x, (units, depth), units)], s.tensor((1, units), dtype))
    return s


def weighing(total, dtype="int8"):
    """A dense layer whose second channel's absolute weights add up to `total`."""
    full, rest = divmod(total, 255)
    values = np.full((2, full + 1), 127, np.int8)
    values[1] = -128
    values[1, -1] = 127 - rest
    return edit(dense(full + 1, dtype), 1, data=values, zero_point=127)


def pool(opcode, kernel, padding="VALID", stride=1, sides=None):
    sides = sides or kernel
    result = (slid(side, size, stride, padding) for side, size in zip(sides, kernel, strict=True))
    options = {"filter_height": kernel[0], "filter_width": kernel[1], "padding": padding}
    return single(
        opcode, (1, *sides, 1), (1, *result, 1), stride_h=stride, stride_w=stride, **options
    )


average, maximum = partial(pool, "AVERAGE_POOL_2D"), partial(pool, "MAX_POOL_2D")


def mean(shape, axes, dtype="int8"):
    result = [1 if axis in axes else side for axis, side in enumerate(shape)]
    return single("MEAN", shape, result, axes, dtype=dtype, keep_dims=True)


def transpose(shape, order, dtype="int8"):
    return single("TRANSPOSE", shape, [shape[axis] for axis in order], order, dtype=dtype)


def resize(opcode, before, after, batch=1, **options):
    return single(opcode, (batch, *before, 1), (batch, *after, 1), list(after), **options)


bilinear, nearest = partial(resize, "RESIZE_BILINEAR"), partial(resize, "RESIZE_NEAREST_NEIGHBOR")


def wide_resize(opcode, side, **options):
    return single(opcode, IMAGE, (1, side, side, 4), [side, side], dtype="int32", **options)


def matmul(inner=4, depth=4, dtype="int8"):
    return single("BATCH_MATMUL", (1, 1, inner), (1, 1, depth), (1, inner, depth), dtype=dtype)


def arg_max(shape, axis=-1, dtype="int8", output="int32"):
    result = np.delete(shape, axis).tolist()
    return single("ARG_MAX", shape, result, axis, dtype=dtype, output=output)


def sliced(steps):
    result = [-(-side // abs(step)) for side, step in zip(IMAGE, steps, strict=True)]
    return single("STRIDED_SLICE", IMAGE, result, [0] * 4, list(IMAGE), steps)


def scatter(indices, shape=(4, 4)):
    s = Sketch()
    x = s.input((len(indices), *shape[len(indices[0]) :]))
    s.op("SCATTER_ND", [indices, x, shape], s.tensor(shape, like=x))
    return s


def split(axis=1, parts=2, stated=2, sizes=None):
    s = Sketch()
    x = s.input((2, 4))
    inputs = [x, s.ints(sizes), s.ints(axis)] if sizes else [s.ints(axis), x]
    s.main.outputs = [s.tensor((2, 4 // parts), like=x) for _ in range(parts)]
    s.main.op("SPLIT_V" if sizes else "SPLIT", inputs, s.main.outputs, num_splits=stated)
    return s


def sample(opcode, shape=IMAGE, dtype="int8"):
    s = Sketch()
    RECIPES[opcode](s, opcode, s.input(shape, dtype))
    return s


def lstm(dtype="int8", without=None, extra=None, intermediates=5):
    s = sample("UNIDIRECTIONAL_SEQUENCE_LSTM", (1, 2, 4), dtype)
    operator = s.main.operators[0]
    del operator.intermediates[intermediates:]
    if without:
        operator.inputs[without] = None
    if extra:
        operator.inputs[extra] = s.constant((4,), "int16")
    return s


def dilated(activation="NONE", unit_axis=False, shared=False, dtype="int8"):
    """A dilated convolution as old converters wrote it, in 2D or with reshapes in 1D."""
    s = Sketch()
    x = s.input((1, 8, 4) if unit_axis else IMAGE, dtype)
    axes = len(x.shape) - 2
    spread = s.moved("SPACE_TO_BATCH_ND", x, (2**axes, *[6] * axes, 4), [2] * axes, [[2, 2]] * axes)
    source = s.moved("EXPAND_DIMS", spread, (2, 1, 6, 4), 1) if unit_axis else spread
    weights = s.weights(x, (4, 1 if unit_axis else 3, 3, 4), 4)
    output = s.tensor((2, 1, 4, 4) if unit_axis else (4, 4, 4, 4), dtype)
    options = {"stride_h": 1, "stride_w": 1, "fused_activation_function": activation}
    y = s.op("CONV_2D", [source, *weights], output, padding="VALID", **options)
    if unit_axis:
        y = s.moved("RESHAPE", y, (2, 4, 4), [2, 4, 4])
    s.moved("BATCH_TO_SPACE_ND", y, x.shape, [2] * axes, [[0, 0]] * axes)
    if shared:
        s.main.outputs = [*s.main.outputs, s.moved("RELU", spread, spread.shape)]
    return s


def computed_shape(opcode, result, dtype="int8"):
    s = Sketch()
    x = s.input(IMAGE, dtype)
    whole = s.op("SHAPE", [x], s.tensor((4,), "int32"))
    s.moved(opcode, x, result, s.moved("STRIDED_SLICE", whole, (2,), [1], [3], [1]))
    return s


def dead_end(opcode="SIN"):
    s = Sketch()
    x = s.input(IMAGE, "int16")
    s.moved(opcode, x, IMAGE)
    s.moved("RELU", x, IMAGE)
    return s


def branching(condition_shape):
    s = Sketch()
    x = s.input(IMAGE)
    inputs = [s.input(condition_shape, "bool"), x]
    s.op("IF", inputs, s.tensor(IMAGE, like=x), then_subgraph_index=1, else_subgraph_index=2)
    s.subgraphs += [single("RELU").main, single("SIN").main]
    return s


def with_constant(dtype):
    s = single("RELU")
    s.main.tensors.append(Tensor("unused", (4,), dtype, data=bytes(16)))
    return s


def half_accepted_variable():
    s = sample("ASSIGN_VARIABLE")
    s.main.operators[1].outputs[0].zero_point = 300
    return s


def reshaped_weights():
    s = conv()
    layer = s.main.operators[0]
    layer.inputs[1] = s.moved("RESHAPE", layer.inputs[1], (4, 3, 3, 4), [4, 3, 3, 4])
    s.main.operators.reverse()
    s.main.outputs = layer.outputs
    return s


def dynamic_dilation():
    s = dilated()
    s.main.operators[0].outputs[0].signature = -1, -1, 6, 4
    return s


def float_island():
    return Net().dequantize("wide").rescale("EXP", "exp").quantize("narrow")


def without_source():
    model = add()
    model.main.inputs.pop()
    return model


def scalar_output():
    return single("QUANTIZE", (1,), (), output="int16")


BOTH, OLD, NEW = (U55, U85), (U55,), (U85,)
ALL = (*BOTH, U65)
LIMIT = 127 << 16
RELU = {"fused_activation_function": "RELU"}
HALF, CORNERS = {"half_pixel_centers": True}, {"align_corners": True}

# The reason's code, the accelerators, a model that just passes, and one that just fails.
CPU_PAIRS = [
    ("activation-type", ALL, conv, lambda: conv(dtype="float32")),
    ("activation-type", BOTH, add, lambda: add(dtype="uint16")),
    ("unsupported-operator", OLD, add, lambda: single("DIV", IMAGE, IMAGE, IMAGE, dtype="int32")),
    (
        "dynamic-shape",
        BOTH,
        lambda: edit(add(), 0, signature=(-1, 8, 8, 4)),
        lambda: edit(add(), 0, signature=(1, 8, -1, 4)),
    ),
    ("scalar", BOTH, lambda: edit(add(), 1, shape=(), data=1), lambda: edit(add(), 1, shape=())),
    ("scalar", BOTH, scalar_output, lambda: single("RELU", (1,), ())),
    ("not-quantized", BOTH, lambda: add(dtype="int32"), lambda: edit(add(), 0, zero_point=[])),
    (
        "not-quantized",
        BOTH,
        lambda: edit(transpose(IMAGE, [0, 2, 1, 3]), 0, scale=None),
        lambda: edit(conv(), 1, scale=None),
    ),
    (
        "scale-size",
        BOTH,
        lambda: edit(add(), -1, scale=2.0**32 - 256),
        lambda: edit(add(), -1, scale=2.0**32),
    ),
    (
        "per-axis",
        BOTH,
        lambda: edit(add(), 1, scale=-0.1),
        lambda: edit(add(), 1, scale=[1] * 4, zero_point=[0] * 4, axis=3),
    ),
    (
        "weight-type",
        BOTH,
        lambda: edit(conv(), 1, zero_point=3),
        lambda: edit(conv(), 1, dtype="int16"),
    ),
    (
        "weight-shape",
        BOTH,
        lambda: edit(dense(), 1, shape=(2, 1, 1, 4)),
        lambda: edit(dense(), 1, shape=(2, 2, 1, 2)),
    ),
    ("weight-sum", ALL, lambda: weighing(LIMIT), lambda: weighing(LIMIT + 1)),
    ("weight-sum", OLD, lambda: weighing(LIMIT, "int16"), lambda: weighing(LIMIT + 1, "int16")),
    (
        "weight-sum",
        BOTH,
        lambda: depthwise(kernel=9),
        lambda: edit(depthwise(kernel=257), 1, data=np.full((1, 257, 257, 4), 127)),
    ),
    ("bias-type", BOTH, conv, lambda: edit(conv(), 2, dtype="int16")),
    ("bias-constant", BOTH, dense, lambda: computed(dense(), 2)),
    (
        "bias-shape",
        BOTH,
        lambda: edit(conv(), 2, shape=(1, 4)),
        lambda: edit(conv(), 2, shape=(4, 1)),
    ),
    (
        "bias-size",
        OLD,
        lambda: edit(dense(dtype="int16"), 2, data=[2**40 - 1, 0]),
        lambda: edit(dense(dtype="int16"), 2, data=[0, 2**40]),
    ),
    (
        "bias-size",
        NEW,
        lambda: edit(dense(dtype="int16"), 2, data=[2**48 - 1, 0]),
        lambda: edit(dense(dtype="int16"), 2, data=[0, 2**48]),
    ),
    ("stride", (U55, U65), lambda: conv(stride=3), lambda: conv(stride=4)),
    (
        "stride",
        OLD,
        lambda: conv(side=12, stride=4),
        lambda: conv(stride=4, padding="VALID", dilation_h_factor=2),
    ),
    ("stride", OLD, lambda: conv(side=2, stride=4), lambda: maximum((3, 3), "SAME", 4, (9, 9))),
    (
        "depthwise-stride",
        OLD,
        lambda: depthwise(stride=3),
        lambda: depthwise(stride=4, padding="VALID"),
    ),
    ("transposed-stride", OLD, transposed, lambda: transposed((3, 3))),
    ("transposed-stride", OLD, lambda: transposed((1, 2), 1, 1), lambda: transposed((1, 2), 1, 3)),
    ("transposed-output", BOTH, lambda: transposed((1, 1)), lambda: transposed(extra=1)),
    ("pool-height", BOTH, lambda: maximum((256, 1)), lambda: maximum((257, 1))),
    ("pool-height", BOTH, lambda: average((256, 1)), lambda: average((257, 1))),
    ("pool-area", BOTH, lambda: maximum((128, 512)), lambda: maximum((128, 513))),
    ("padded-pool-kernel", BOTH, lambda: average((8, 8), "SAME"), lambda: average((8, 9), "SAME")),
    (
        "padded-pool-kernel",
        BOTH,
        lambda: average((16, 16), "SAME", 16),
        lambda: average((9, 1), "SAME"),
    ),
    ("constant-parameters", BOTH, lambda: sliced([1] * 4), lambda: computed(sliced([1] * 4), 2)),
    ("slice-strides", BOTH, lambda: sliced([1, 2, 2, 1]), lambda: sliced([1, 1, 1, 2])),
    ("slice-strides", BOTH, lambda: sliced([1, 3, 1, 1]), lambda: sliced([1, -1, 1, 1])),
    (
        "padding-type",
        BOTH,
        lambda: sample("MIRROR_PAD"),
        lambda: edit(sample("MIRROR_PAD"), 1, dtype="int16"),
    ),
    (
        "same-parameters",
        BOTH,
        lambda: single("MAXIMUM", IMAGE, IMAGE, IMAGE),
        lambda: edit(single("MAXIMUM", IMAGE, IMAGE, IMAGE), 1, zero_point=1),
    ),
    (
        "rsqrt-type",
        BOTH,
        lambda: single("RSQRT", dtype="int16"),
        lambda: single("RSQRT", dtype="uint8"),
    ),
    ("log-type", BOTH, lambda: single("LOG", dtype="int16"), lambda: single("LOG", dtype="uint8")),
    ("log-output", BOTH, lambda: single("LOG"), lambda: single("LOG", output="int16")),
    (
        "gelu-type",
        BOTH,
        lambda: single("GELU", dtype="uint8"),
        lambda: single("GELU", dtype="int16"),
    ),
    ("elu-type", BOTH, lambda: single("ELU"), lambda: single("ELU", dtype="uint8")),
    (
        "softmax-size",
        BOTH,
        lambda: single("SOFTMAX", (256, 256, 2), beta=1),
        lambda: single("SOFTMAX", (65537, 2), beta=1),
    ),
    ("mean-batch", BOTH, lambda: mean((2, 8, 4), [1]), lambda: mean((2, 8, 8, 4), [1])),
    ("mean-depth", BOTH, lambda: mean((1, 1, 8, 4), [3]), lambda: mean(IMAGE, [3])),
    ("mean-axis", ALL, lambda: mean((1, 4096, 1, 2), [1]), lambda: mean((1, 4097, 1, 2), [1])),
    (
        "mean-size-int16",
        BOTH,
        lambda: mean((1, 256, 256, 1), [1, 2], "int16"),
        lambda: mean((1, 256, 257, 1), [1, 2], "int16"),
    ),
    ("mean-type", NEW, lambda: mean(IMAGE, [1]), lambda: mean(IMAGE, [1], "int32")),
    ("split-count", BOTH, split, lambda: split(stated=4)),
    ("lstm-variant", BOTH, lstm, lambda: lstm(without=1)),
    ("lstm-variant", BOTH, lstm, lambda: lstm(extra=9)),
    (
        "transpose-rank",
        BOTH,
        lambda: transpose([1] * 6 + [2, 3], [*range(6), 7, 6]),
        lambda: transpose([1] * 7 + [2, 3], [*range(7), 8, 7]),
    ),
    (
        "transpose-size",
        OLD,
        lambda: transpose((2, 65536), [1, 0]),
        lambda: transpose((2, 65537), [1, 0]),
    ),
    (
        "transpose-size",
        OLD,
        lambda: transpose((2, 2, 256, 256), [1, 0, 2, 3]),
        lambda: transpose((2, 2, 256, 257), [1, 0, 2, 3]),
    ),
    (
        "int32-transpose",
        OLD,
        lambda: transpose((2, 32768), [0, 1], "int32"),
        lambda: transpose((2, 32769), [0, 1], "int32"),
    ),
    (
        "int32-transpose",
        OLD,
        lambda: transpose((2, 2, 16384), [1, 0, 2], "int32"),
        lambda: transpose((2, 2, 16385), [1, 0, 2], "int32"),
    ),
    (
        "int32-transpose",
        OLD,
        lambda: transpose((2, 65536), [1, 0], "int32"),
        lambda: transpose((2, 65537), [1, 0], "int32"),
    ),
    (
        "int32-transpose",
        OLD,
        lambda: transpose(IMAGE, [0, 1, 3, 2], "int32"),
        lambda: transpose(IMAGE, [0, 3, 1, 2], "int32"),
    ),
    ("int32-activations", OLD, lambda: add(dtype="int32"), lambda: add(dtype="int32", **RELU)),
    ("int64-activations", OLD, lambda: arg_max(IMAGE, output="int64"), lambda: add(dtype="int64")),
    (
        "zero-point",
        OLD,
        lambda: edit(add(dtype="int16"), 0, zero_point=5),
        lambda: edit(add(dtype="int32"), 0, scale=1, zero_point=1),
    ),
    (
        "zero-point",
        OLD,
        lambda: edit(add(dtype="uint8"), 0, zero_point=0),
        lambda: edit(add(dtype="uint8"), 0, zero_point=-1),
    ),
    (
        "input-zero-point",
        NEW,
        lambda: edit(add(), 0, zero_point=127),
        lambda: edit(add(), 0, zero_point=128),
    ),
    (
        "input-zero-point",
        NEW,
        lambda: edit(add(dtype="int16"), -1, zero_point=1),
        lambda: edit(add(dtype="int16", **RELU), -1, zero_point=1),
    ),
    (
        "output-zero-point",
        NEW,
        lambda: edit(add(dtype="int16"), -1, zero_point=-128),
        lambda: edit(add(dtype="int16"), -1, zero_point=-129),
    ),
    (
        "output-zero-point",
        NEW,
        lambda: edit(add(dtype="uint8"), -1, zero_point=255),
        lambda: edit(add(dtype="uint8"), -1, zero_point=256),
    ),
    ("matmul-type", OLD, matmul, lambda: matmul(dtype="int16")),
    ("matmul-type", OLD, lambda: computed(dense(), 1), lambda: computed(dense(dtype="int16"), 1)),
    ("matmul-inner", OLD, lambda: matmul(65536, 1), lambda: matmul(65537, 1)),
    ("matmul-depth", OLD, lambda: matmul(1, 65536), lambda: matmul(1, 65537)),
    ("arg-max-depth", (U55, U65), lambda: arg_max((1, 127)), lambda: arg_max((1, 128))),
    ("arg-max-axis", OLD, lambda: arg_max(IMAGE, 3), lambda: arg_max(IMAGE, 2)),
    ("reverse-axis", OLD, add, lambda: single("REVERSE_V2", IMAGE, IMAGE, [1])),
    ("resize-factor", OLD, lambda: bilinear((2, 2), (16, 16)), lambda: bilinear((2, 2), (32, 32))),
    (
        "resize-factor",
        OLD,
        lambda: bilinear((2, 2), (4, 4), **HALF),
        lambda: bilinear((2, 2), (8, 8), **HALF),
    ),
    (
        "resize-factor",
        OLD,
        lambda: bilinear((2, 2), (2, 2)),
        lambda: bilinear((2, 2), (2, 2), **HALF),
    ),
    ("resize-factor", OLD, lambda: nearest((1, 4), (1, 8)), lambda: nearest((2, 4), (2, 8))),
    (
        "resize-factor",
        OLD,
        lambda: bilinear((3, 3), (5, 5), **CORNERS),
        lambda: bilinear((3, 3), (6, 6), **CORNERS),
    ),
    (
        "resize-mode",
        NEW,
        lambda: bilinear((1, 1), (3, 3), **HALF),
        lambda: bilinear((1, 1), (3, 3), **HALF, **CORNERS),
    ),
    (
        "half-pixel-factor",
        NEW,
        lambda: nearest((1, 2), (1, 2048)),
        lambda: nearest((1, 2), (1, 2050)),
    ),
    (
        "resize-limit",
        NEW,
        lambda: nearest((1, 2), (1, 2049), **CORNERS),
        lambda: nearest((1, 2), (1, 2050), **CORNERS),
    ),
    (
        "resize-collapse",
        NEW,
        lambda: nearest((4, 4), (2, 2), **CORNERS),
        lambda: nearest((4, 4), (1, 2), **CORNERS),
    ),
    ("bilinear-factor", NEW, lambda: bilinear((2, 2), (4, 32)), lambda: bilinear((2, 2), (4, 6))),
    (
        "gather-axis",
        NEW,
        lambda: single("GATHER", (4, 4), (1, 4), [0]),
        lambda: single("GATHER", (4, 4), (4, 1), [0], axis=1),
    ),
    ("scatter-repeats", NEW, lambda: scatter([[0], [1]]), lambda: scatter([[1], [1]])),
    ("scatter-depth", NEW, lambda: scatter([[0]]), lambda: scatter([[0, 1]])),
    ("scatter-constants", NEW, lambda: scatter([[0]]), lambda: computed(scatter([[0]]), 0)),
]

# The reason's code, the accelerators, and a model that does not compile.
FAILURES = [
    ("finite-scale", BOTH, lambda: edit(add(), 0, scale=np.nan)),
    ("finite-scale", BOTH, lambda: edit(conv(), 1, scale=[1, 1, np.inf, 1], zero_point=[0] * 4)),
    ("scale-ratio", BOTH, lambda: edit(add(), -1, scale=0)),
    ("scale-ratio", BOTH, lambda: edit(single("SIN"), -1, scale=1e-44)),
    ("empty-constant", BOTH, lambda: edit(conv(), 2, data=b"")),
    ("tensor-type", BOTH, lambda: edit(conv(), 1, dtype="int4")),
    ("tensor-type", BOTH, lambda: with_constant("int2")),
    ("sign-bit", BOTH, lambda: conv(fused_activation_function="SIGN_BIT")),
    ("missing-options", BOTH, lambda: without_options(dense())),
    ("type-change", BOTH, lambda: edit(maximum((2, 2)), -1, dtype="int16")),
    ("arithmetic-types", BOTH, lambda: edit(add(), 1, dtype="int16")),
    ("arithmetic-types", BOTH, lambda: add(output="uint8")),
    ("arithmetic-types", BOTH, lambda: add(dtype="uint8", output="int16")),
    ("elementwise-shapes", BOTH, lambda: single("ADD", (1, 4), (3, 4), (2, 1))),
    ("reshape-scale", ALL, lambda: edit(single("RESHAPE", IMAGE, (256,), [256]), -1, scale=1)),
    ("reshape-size", BOTH, lambda: single("SQUEEZE", IMAGE, (8, 8))),
    ("convolution-groups", BOTH, lambda: edit(conv(), 0, shape=(1, 13, 13, 6))),
    ("depth-multiplier", BOTH, lambda: depthwise(depth_multiplier=0)),
    (
        "kept-rank",
        BOTH,
        lambda: single("FULLY_CONNECTED", (1, 1, 4), (1, 2), (2, 4), keep_num_dims=True),
    ),
    ("matmul-shapes", BOTH, lambda: edit(matmul(), -1, shape=(1, 4))),
    ("softmax-output", BOTH, lambda: single("SOFTMAX", output="uint8", beta=1)),
    ("softmax-beta", BOTH, lambda: single("SOFTMAX", beta=-1)),
    ("concatenation-shapes", BOTH, lambda: single("CONCATENATION", (1, 4), (1, 9), (1, 4), axis=1)),
    ("split-axis", BOTH, lambda: split(axis=-2)),
    ("split-sizes", BOTH, lambda: split(sizes=[-1, -1])),
    ("pad-shape", BOTH, lambda: single("PAD", (1, 4), (1, 5), [[0, 0], [1, 1]])),
    ("pad-inputs", BOTH, lambda: single("PAD", (1, 4), (1, 6), [[0, 0], [1, 1]], (1,))),
    ("eight-bit-input", BOTH, lambda: single("HARD_SWISH", dtype="float32")),
    ("eight-bit-input", BOTH, lambda: arg_max(IMAGE, dtype="int16")),
    ("eight-bit-input", BOTH, lambda: dead_end("HARD_SWISH")),
    ("arg-max-type", BOTH, lambda: arg_max(IMAGE, output="int16")),
    ("lstm-type", BOTH, lambda: lstm("float32")),
    ("lstm-layout", BOTH, lambda: lstm(intermediates=4)),
    ("lstm-constants", OLD, lambda: computed(lstm(), 12)),
    (
        "uint8-prelu",
        BOTH,
        lambda: edit(
            edit(
                single("PRELU", IMAGE, IMAGE, [1, 2, 3, 4], dtype="uint8"),
                1,
                dtype="uint8",
                scale=0.25,
            ),
            -1,
            scale=1,
        ),
    ),
    ("input-depth", BOTH, lambda: dense(65537)),
    ("input-depth", BOTH, lambda: single("SOFTMAX", (1, 65537), beta=1)),
    ("zero-extent", BOTH, lambda: add((1, 0, 4))),
    ("variable-access", NEW, lambda: sample("ASSIGN_VARIABLE", ())),
    ("variable-access", NEW, half_accepted_variable),
    ("zero-stride", BOTH, lambda: single("MAX_POOL_2D", filter_height=1, filter_width=1)),
    ("tensor-type", BOTH, lambda: with_constant("string")),
    ("gather-indices", BOTH, lambda: single("GATHER", (4, 4), (1, 4), (1,))),
    ("permutation-type", BOTH, lambda: edit(transpose((2, 3), [1, 0]), 1, dtype="int64")),
    ("permutation-size", BOTH, lambda: transpose(IMAGE, [1, 0])),
    ("constant-axes", BOTH, lambda: computed(mean(IMAGE, [1]), 1)),
    ("constant-axes", BOTH, lambda: computed(sample("TILE"), 1)),
    ("constant-axes", BOTH, lambda: computed(sample("REVERSE_V2"), 1)),
    ("computed-weights", OLD, lambda: computed(conv(), 1)),
    ("computed-weights", OLD, lambda: computed(transposed(), 1)),
    ("transposed-weights", NEW, lambda: computed(transposed(), 1)),
    ("bool-interface", (U55, U65), lambda: branching((1,))),
    ("bool-interface", OLD, lambda: single("LESS", IMAGE, IMAGE, IMAGE, output="bool")),
    ("arg-max-batch", OLD, lambda: arg_max((2, 2, 2, 4))),
    ("resize-batch", OLD, lambda: nearest((2, 2), (4, 4), batch=2)),
    ("narrow-input", BOTH, lambda: dense(dtype="int32")),
    ("narrow-input", NEW, lambda: single("EXP", dtype="int32")),
    ("wide-relu", NEW, lambda: single("RELU", dtype="int32")),
    ("lstm-scales", BOTH, lambda: edit(lstm(), 5, scale=None, zero_point=None)),
    ("quantize-type", NEW, lambda: single("QUANTIZE", dtype="int32", output="int8")),
    ("wide-activation", NEW, lambda: edit(add(dtype="int32", **RELU), -1, scale=0.1)),
    ("int64-arithmetic", NEW, lambda: add(dtype="int64")),
    ("resize-type", NEW, lambda: wide_resize("RESIZE_NEAREST_NEIGHBOR", 16)),
    ("resize-type", NEW, lambda: wide_resize("RESIZE_BILINEAR", 8, **HALF)),
    ("bool-cast", NEW, lambda: single("CAST", dtype="bool")),
    ("select-zero-point", NEW, lambda: edit(sample("SELECT", dtype="int16"), -1, zero_point=1)),
    ("select-type", NEW, lambda: sample("SELECT", dtype="uint8")),
]

# A model, and the positions of the operators that stay on the CPU: on the U55, and on the U85.
GRAPHS = {
    "dead end": (dead_end, [], []),
    "dilation": (dilated, [], []),
    "dilation in 1D": (lambda: dilated(unit_axis=True), [], []),
    "dilation with an activation": (lambda: dilated("RELU"), [0, 2], [0, 2]),
    "dilation with another reader": (lambda: dilated(shared=True), [0, 2], [0, 2]),
    "dilation with dynamic shapes inside": (dynamic_dilation, [], []),
    "reshaped weights": (reshaped_weights, [], []),
    "dilation in float": (lambda: dilated(dtype="float32"), [0, 1, 2], [0, 1, 2]),
    "shape of a reshape": (lambda: computed_shape("RESHAPE", (16, 16)), [], []),
    "shape of a resize": (lambda: computed_shape("RESIZE_BILINEAR", (1, 16, 16, 4)), [], []),
    "shape on the CPU": (lambda: computed_shape("RESHAPE", (16, 16), "float32"), [0, 1, 2], [0, 2]),
    "float island": (float_island, [0, 1, 2], [0, 1, 2]),
    "variable": (lambda: sample("ASSIGN_VARIABLE"), [0, 1, 3], []),
    "float variable": (lambda: sample("READ_VARIABLE", dtype="float32"), [0, 1, 2], [0, 1, 2]),
    "int32 resize to the same size": (lambda: wide_resize("RESIZE_BILINEAR", 8), [0], []),
    "operand on the empty buffer": (without_source, [], []),
    "computed weights": (lambda: computed(dense(), 1), [], []),
    "deep dense layer": (lambda: dense(65536), [], []),
    "long axis": (lambda: add((1, 70000)), [], []),
    "changed zero point": (lambda: edit(single("SQUEEZE", (1, 4), (4,)), -1, zero_point=9), [], []),
}


def cases(rows):
    return [
        pytest.param(code, accelerator, *models, id=f"{code}-{accelerator}")
        for code, accelerators, *models in rows
        for accelerator in accelerators
    ]


def agreed(model, accelerator):
    """qlint's verdict and reason codes, once Vela has confirmed the verdict."""
    placement = placed(model, accelerator)
    verdict, log = vela.compiled(model, accelerator)
    reasons = [*placement.refusals, *(r for found in placement.reasons.values() for r in found)]
    assert vela.predicted(placement) == verdict, (list(map(str, reasons)), log[-300:])
    return placement.verdict, {reason.code for reason in reasons}


@pytest.mark.parametrize(("code", "accelerator", "passing", "failing"), cases(CPU_PAIRS))
def test_each_side_of_a_limit(code, accelerator, passing, failing):
    assert agreed(passing(), accelerator) == ("accepted", set())
    assert agreed(failing(), accelerator) == ("partial", {code})


@pytest.mark.parametrize(("code", "accelerator", "build"), cases(FAILURES))
def test_compilation_fails(code, accelerator, build):
    verdict, codes = agreed(build(), accelerator)
    assert verdict == "refused"
    assert code in codes


@pytest.mark.parametrize("name", GRAPHS)
def test_graph_effects(name):
    build, *on_cpu = GRAPHS[name]
    for accelerator, positions in zip(BOTH, on_cpu, strict=True):
        agreed(build(), accelerator)
        found = vela.predicted(placed(build(), accelerator))
        assert found == (True, {(0, position) for position in positions})


@pytest.mark.parametrize("accelerator", BOTH)
def test_branches_are_judged_one_by_one(accelerator):
    agreed(branching(()), accelerator)
    assert vela.predicted(placed(branching(()), accelerator)).cpu == {(0, 0), (2, 0)}


def test_int16_weight_sum_on_the_u85():
    limit = LIMIT << 8
    assert agreed(weighing(LIMIT + 1, "int16"), U85) == ("accepted", set())
    assert agreed(weighing(limit + 1, "int16"), U85) == ("partial", {"weight-sum-int16"})
    # So deep a layer passes this limit only to fail on its depth.
    assert agreed(weighing(limit, "int16"), U85) == ("refused", {"input-depth"})


@pytest.mark.parametrize("accelerator", BOTH)
def test_uint8_mean_size(accelerator):
    largest, too_large = (mean((1, side, 4096, 1), [1, 2], "uint8") for side in (2048, 2049))
    assert agreed(too_large, accelerator) == ("partial", {"mean-size-uint8"})
    assert placed(largest, accelerator).verdict == "accepted"  # Vela is too slow on this one


def test_every_reason_is_given():
    model = edit(edit(depthwise(stride=5), 2, dtype="int16"), 0, signature=(1, -1, 13, 4))
    (reasons,) = placed(model, U55).reasons.values()
    assert {reason.code: (reason.requirement, reason.found) for reason in reasons} == {
        "dynamic-shape": ("only the first axis may be dynamic", "[1, -1, 13, 4]"),
        "bias-type": ("a bias must be int32 or int64", "int16"),
        "depthwise-stride": ("depthwise strides must be at most 3", "5"),
    }


@pytest.mark.parametrize("accelerator", BOTH)
def test_a_float_operator_has_one_reason(accelerator):
    net = Net(dtype="float32").conv("a", **RELU).depthwise("b").flatten("c").dense("d").softmax("e")
    reasons = placed(net, accelerator).reasons.values()
    assert [[reason.code for reason in found] for found in reasons] == [["activation-type"]] * 5


def test_a_compiled_model_with_scratch_memory_is_accepted():
    s = Sketch()
    s.op("CUSTOM", [s.constant((8,)), s.tensor((64,), "uint8"), s.input(IMAGE)], s.tensor(IMAGE))
    s.main.operators[0].custom_code = "ethos-u"
    assert placed(s, U55).verdict == "accepted"


@pytest.mark.parametrize("accelerator", ALL)
def test_a_compiled_model_is_accepted_only_by_its_own_npu(accelerator):
    program, _ = vela.output(conv().bytes(), accelerator)
    (report,) = qlint.lint(program, target=list(ALL), config=False).models
    verdicts = {name: target.verdict for name, target in report.targets.items()}
    assert verdicts == {**dict.fromkeys(ALL, "refused"), accelerator: "accepted"}


def test_shared_weights_are_scanned_once():
    s = weighing(LIMIT + 1)
    first = s.main.operators[0]
    outputs = [s.op(first.opcode, first.inputs, s.tensor((1, 2))) for _ in range(400)]
    s.main.outputs = outputs
    assert len(placed(s, U55).reasons) == 400


@pytest.mark.parametrize("name", ["ethos-u55", "ethos-u65", "ethos-u85"])
def test_operators_are_those_that_vela_lists(name):
    listed = regor.tflite_operator_constraints(name.title().replace("-", ""))
    assert {n.replace("ARGMAX", "ARG_MAX") for n in listed} == set(find_target(name).operators)


def test_suffixes_are_velas_accelerators():
    from ethosu.vela.architecture_features import Accelerator

    targets = map(find_target, ("ethos-u55", "ethos-u65", "ethos-u85"))
    ours = {f"{target.name}-{suffix}" for target in targets for suffix in target.suffixes}
    assert ours == {accelerator.value for accelerator in Accelerator}


@pytest.mark.parametrize("accelerator", BOTH)
def test_each_code_has_a_case(accelerator):
    target = find_target(accelerator)
    texts = [c.describe() for opcode in target.operators for c in target.constraints(opcode)]
    texts += [effect.description for effect in target.effects]
    codes = {code for text in texts for code in re.findall("`([a-z0-9-]+)`", text)}
    assert codes - {row[0] for row in CPU_PAIRS + FAILURES} <= {
        "weight-sum-int16",
        "mean-size-uint8",
    }
