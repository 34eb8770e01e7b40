"""Seeded random models: a recipe for each operator, and ways to disturb or damage one."""

from __future__ import annotations

import random
from math import prod

import numpy as np

from fixtures.builder import Model, Tensor

NARROW = ("int8", "uint8", "int16")
RECIPES = {}


def recipe(opcodes):
    """Register how to apply these operators to a tensor. A recipe returns None if it cannot."""
    return lambda function: RECIPES.update(dict.fromkeys(opcodes.split(), function))


class Sketch(Model):
    """A model under construction, with the dice that decide its details."""

    def __init__(self, seed=0):
        super().__init__()
        self.dice = random.Random(seed)
        self.values = np.random.default_rng(self.dice.randrange(1 << 30))

    def pick(self, *choices):
        return self.dice.choice(choices)

    def tensor(self, shape, dtype="int8", like=None, **fields):
        if like is not None and like.dtype == dtype:
            fields = {"scale": like.scale, "zero_point": like.zero_point, **fields}
        elif dtype in NARROW:
            zero_point = {"int8": -3, "uint8": 120, "int16": 0}[dtype]
            fields = {"scale": self.dice.uniform(0.01, 0.05), "zero_point": zero_point, **fields}
        return self.main.tensor(f"t{len(self.main.tensors)}", shape, dtype, **fields)

    def input(self, shape, dtype="int8", **fields):
        self.main.inputs.append(self.tensor(shape, dtype, **fields))
        return self.main.inputs[-1]

    def constant(self, shape, dtype="int8", **fields):
        data = self.values.integers(0, 2 if dtype == "bool" else 100, shape)
        return self.tensor(shape, dtype, **{"data": data, **fields})

    def operand(self, shape, dtype, **fields):
        return self.pick(self.input, self.constant)(shape, dtype, **fields)

    def ints(self, values, dtype="int32"):
        return self.tensor(np.shape(values), dtype, data=np.asarray(values))

    def op(self, opcode, inputs, output, **options):
        inputs = [x if x is None or isinstance(x, Tensor) else self.ints(x) for x in inputs]
        self.main.op(opcode, inputs, [output], **options)
        self.main.outputs = [output]
        return output

    def moved(self, opcode, x, shape, *more, **options):
        return self.op(opcode, [x, *more], self.tensor(shape, x.dtype, like=x), **options)

    def weights(self, x, shape, channels):
        if x.dtype == "float32":
            return self.constant(shape, "float32"), self.constant((channels,), "float32")
        dtype = "uint8" if x.dtype == "uint8" else "int8"
        bias = self.constant((channels,), "int64" if x.dtype == "int16" else "int32", scale=1e-4)
        return self.constant(shape, dtype, zero_point=128 * (dtype == "uint8")), bias

    def fused(self):
        return {"fused_activation_function": self.pick("NONE", "NONE", "RELU", "RELU6")}

    def axis(self, rank):
        return self.dice.randrange(-rank, rank)


def slid(extent, kernel, stride, padding, dilation=1):
    return -(-(extent - (padding == "VALID") * (kernel - 1) * dilation) // stride)


def changed(shape, axis, extent):
    result = list(shape)
    result[axis] = extent
    return result


@recipe(
    "ABS ELU EXP GELU HARD_SWISH LOG LOGISTIC NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RSQRT TANH "
    "LEAKY_RELU SOFTMAX SIN LOG_SOFTMAX"
)
def _(s, opcode, x):
    options = {"SOFTMAX": {"beta": 1.0}, "LEAKY_RELU": {"alpha": s.pick(0.1, 2.0, -1.0)}}
    return s.op(opcode, [x], s.tensor(x.shape, x.dtype), **options.get(opcode, {}))


@recipe("QUANTIZE CAST")
def _(s, opcode, x):
    more = ("int32", "int64", "bool", "float32") if opcode == "CAST" else ("int32",)
    return s.op(opcode, [x], s.tensor(x.shape, s.pick(*NARROW, *more)))


@recipe("DEQUANTIZE")
def _(s, opcode, x):
    return s.op(opcode, [x], s.tensor(x.shape, "float32"))


@recipe("ADD SUB MUL DIV SQUARED_DIFFERENCE PRELU")
def _(s, opcode, x):
    other = s.operand(s.pick(x.shape, x.shape, x.shape[-1:], ()), x.dtype)
    options = s.fused() if len(opcode) == 3 else {}
    return s.op(opcode, [x, other], s.tensor(x.shape, x.dtype), **options)


@recipe("MINIMUM MAXIMUM")
def _(s, opcode, x):
    other = s.operand(s.pick(x.shape, x.shape[-1:]), x.dtype, like=s.pick(x, x, x, None))
    return s.moved(opcode, x, x.shape, other)


@recipe("EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL")
def _(s, opcode, x):
    other = s.operand(s.pick(x.shape, x.shape[-1:], ()), x.dtype)
    return s.op(opcode, [x, other], s.tensor(x.shape, "bool"))


@recipe("LOGICAL_AND LOGICAL_OR LOGICAL_NOT")
def _(s, opcode, x):
    mask = x if x.dtype == "bool" else RECIPES["LESS"](s, "LESS", x)
    more = [] if opcode == "LOGICAL_NOT" else [s.operand(x.shape, "bool")]
    return s.moved(opcode, mask, x.shape, *more)


@recipe("SELECT SELECT_V2")
def _(s, opcode, x):
    inputs = [s.operand(x.shape, "bool"), x, s.operand(x.shape, x.dtype, like=x)]
    return s.op(opcode, inputs, s.tensor(x.shape, x.dtype, like=x))


@recipe("CONV_2D DEPTHWISE_CONV_2D AVERAGE_POOL_2D MAX_POOL_2D")
def _(s, opcode, x):
    if len(x.shape) != 4:
        return None
    pool, padding, depth = "POOL" in opcode, s.pick("SAME", "VALID"), x.shape[3]
    kernel = [s.pick(1, 2, 3, 3, 9) for _ in "hw"]
    steps = [s.pick(1, 1, 2, 3, 4) for _ in "hw"]
    dilation = 1 if pool else s.pick(1, 1, 1, 2, 3)
    sides = [
        slid(*axis, padding, dilation) for axis in zip(x.shape[1:3], kernel, steps, strict=True)
    ]
    if min(sides) < 1:
        return None
    options = {"stride_h": steps[0], "stride_w": steps[1], "padding": padding, **s.fused()}
    if pool:
        options |= {"filter_height": kernel[0], "filter_width": kernel[1]}
        return s.moved(opcode, x, (x.shape[0], *sides, depth), **options)
    options |= {"dilation_h_factor": dilation, "dilation_w_factor": dilation}
    if opcode == "CONV_2D":
        groups = s.pick(1, 1, 1, 2 - depth % 2)
        channels, shape = 4, (4, *kernel, depth // groups)
    else:
        options["depth_multiplier"] = s.pick(1, 1, 2)
        channels = depth * options["depth_multiplier"]
        shape = 1, *kernel, channels
    output = s.tensor((x.shape[0], *sides, channels), x.dtype)
    return s.op(opcode, [x, *s.weights(x, shape, channels)], output, **options)


@recipe("TRANSPOSE_CONV")
def _(s, opcode, x):
    if len(x.shape) != 4:
        return None
    padding, kernel = s.pick("SAME", "VALID"), [s.pick(1, 2, 3) for _ in "hw"]
    steps = s.pick((1, 1), (2, 2), (2, 2), (1, 2), (2, 1), (3, 3))
    sides = [
        side * step + (padding == "VALID") * max(size - step, 0)
        for side, size, step in zip(x.shape[1:3], kernel, steps, strict=True)
    ]
    shape = x.shape[0], *sides, 4
    weights, bias = s.weights(x, (4, *kernel, x.shape[3]), 4)
    inputs = [stated_shape(s, x, shape), weights, x, *s.pick([bias], [])]
    options = {"stride_h": steps[0], "stride_w": steps[1], "padding": padding}
    return s.op(opcode, inputs, s.tensor(shape, x.dtype), **options)


def stated_shape(s, x, shape):
    """A constant, or the arithmetic that converters write for a dynamic batch."""
    if s.pick(True, False) or x.shape[:1] != tuple(shape[:1]):
        return s.ints(shape)
    whole = s.op("SHAPE", [x], s.tensor((len(x.shape),), "int32"), out_type="int32")
    batch = s.moved("STRIDED_SLICE", whole, (), [0], [1], [1], shrink_axis_mask=1)
    return s.moved("PACK", batch, (len(shape),), *shape[1:], values_count=len(shape))


@recipe("FULLY_CONNECTED")
def _(s, opcode, x):
    keep = s.pick(True, False)
    weights, bias = s.weights(x, (5, x.shape[-1]), 5)
    output = s.tensor((*x.shape[:-1], 5) if keep else (prod(x.shape[:-1]), 5), x.dtype)
    return s.op(opcode, [x, weights, s.pick(bias, None)], output, keep_num_dims=keep, **s.fused())


@recipe("BATCH_MATMUL")
def _(s, opcode, x):
    if len(x.shape) < 2:
        return None
    adj_x, adj_y = s.pick(False, False, True), s.pick(False, True)
    rows, inner = x.shape[:-3:-1] if adj_x else x.shape[-2:]
    other = s.operand((*s.pick(x.shape[:-2], ()), *((3, inner) if adj_y else (inner, 3))), x.dtype)
    output = s.tensor((*x.shape[:-2], rows, 3), x.dtype)
    return s.op(opcode, [x, other], output, adj_x=adj_x, adj_y=adj_y)


@recipe("MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL")
def _(s, opcode, x):
    if opcode in ("REDUCE_ANY", "REDUCE_ALL") and x.dtype != "bool":
        x = RECIPES["LESS"](s, "LESS", x)
    rank, keep = len(x.shape), s.pick(True, False)
    axes = s.dice.sample(range(rank), min(s.pick(1, 1, 2), rank))
    shape = [1 if n in axes else side for n, side in enumerate(x.shape) if keep or n not in axes]
    stated = [axis - s.pick(0, 0, rank) for axis in axes]
    return s.moved(opcode, x, shape, stated, keep_dims=keep)


@recipe("ARG_MAX")
def _(s, opcode, x):
    axis, dtype = s.pick(-1, s.axis(len(x.shape))), s.pick("int32", "int64")
    output = s.tensor(np.delete(x.shape, axis).tolist(), dtype)
    return s.op(opcode, [x, axis], output, output_type=dtype)


@recipe("RESHAPE")
def _(s, opcode, x):
    shape = s.pick((x.shape[0], prod(x.shape[1:])), x.shape[::-1], (1, 1, *x.shape[:1], -1))
    shape = np.empty(x.shape).reshape(shape).shape
    return s.moved(opcode, x, shape, stated_shape(s, x, shape))


@recipe("SQUEEZE")
def _(s, opcode, x):
    return s.moved(opcode, x, [side for side in x.shape if side != 1])


@recipe("EXPAND_DIMS")
def _(s, opcode, x):
    axis = s.axis(len(x.shape) + 1)
    return s.moved(opcode, x, np.expand_dims(np.empty(x.shape), axis).shape, axis)


@recipe("TRANSPOSE")
def _(s, opcode, x):
    order = s.dice.sample(range(len(x.shape)), len(x.shape))
    return s.moved(opcode, x, [x.shape[axis] for axis in order], order)


@recipe("REVERSE_V2")
def _(s, opcode, x):
    return s.moved(opcode, x, x.shape, [s.axis(len(x.shape))])


@recipe("TILE")
def _(s, opcode, x):
    times = [s.pick(1, 1, 2) for _ in x.shape]
    return s.moved(opcode, x, np.multiply(x.shape, times).tolist(), times)


@recipe("PAD PADV2 MIRROR_PAD")
def _(s, opcode, x):
    amounts = [[s.pick(0, int(side > 1)) for _ in "ab"] for side in x.shape]
    value = [s.constant((), x.dtype, like=x)] if opcode == "PADV2" else []
    return s.moved(opcode, x, (np.sum(amounts, 1) + x.shape).tolist(), amounts, *value)


@recipe("SLICE STRIDED_SLICE")
def _(s, opcode, x):
    begin = [s.dice.randrange(side) // 2 for side in x.shape]
    sizes = np.subtract(x.shape, begin).tolist()
    if opcode == "SLICE":
        return s.moved(opcode, x, sizes, begin, sizes)
    steps = [s.pick(1, 1, 1, 2) for _ in x.shape]
    shape = [-(-size // step) for size, step in zip(sizes, steps, strict=True)]
    shrink = s.pick(0, 0, 1)
    return s.moved(opcode, x, shape[shrink:], begin, x.shape, steps, shrink_axis_mask=shrink)


@recipe("CONCATENATION")
def _(s, opcode, x):
    axis, other = s.axis(len(x.shape)), s.operand(x.shape, x.dtype, like=s.pick(x, x, None))
    return s.moved(opcode, x, changed(x.shape, axis, 2 * x.shape[axis]), other, axis=axis)


@recipe("PACK")
def _(s, opcode, x):
    axis, other = s.axis(len(x.shape) + 1), s.operand(x.shape, x.dtype, like=x)
    shape = np.stack([np.empty(x.shape)] * 2, axis).shape
    return s.moved(opcode, x, shape, other, axis=axis, values_count=2)


@recipe("SPLIT SPLIT_V UNPACK")
def _(s, opcode, x):
    axis = s.axis(len(x.shape))
    parts = x.shape[axis] if opcode == "UNPACK" else 2 - x.shape[axis] % 2
    shape = changed(x.shape, axis, x.shape[axis] // parts)
    inputs, options = [s.ints(axis), x], {"num_splits": parts}
    if opcode == "SPLIT_V":
        inputs = [x, s.ints([shape[axis]] * parts), inputs[0]]
    elif opcode == "UNPACK":
        del shape[axis]
        inputs, options = [x], {"num": parts, "axis": axis}
    outputs = [s.tensor(shape, x.dtype, like=x) for _ in range(parts)]
    s.main.op(opcode, inputs, outputs, **options)
    s.main.outputs = list(outputs)
    return outputs[0]


@recipe("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
def _(s, opcode, x):
    if len(x.shape) != 4:
        return None
    corners, half_pixel = s.pick((0, 0), (0, 1), (0, 1), (1, 0), (1, 1))
    factors = s.pick((1, 1), (2, 2), (2, 2), (4, 4), (3, 3), (1, 2), (2, 4), (0.5, 0.5))
    pairs = zip(x.shape[1:3], factors, strict=True)
    sides = [max(int((side - corners) * factor) + corners, 1) for side, factor in pairs]
    options = {"align_corners": corners, "half_pixel_centers": half_pixel}
    return s.moved(opcode, x, (x.shape[0], *sides, x.shape[3]), sides, **options)


@recipe("GATHER")
def _(s, opcode, x):
    axis = s.pick(0, s.axis(len(x.shape)))
    dtype = s.pick("int32", "int32", "int64")
    indices = s.pick(s.ints([0, 0], dtype), None) or s.input((2,), dtype)
    return s.moved(opcode, x, changed(x.shape, axis, 2), indices, axis=axis)


@recipe("SCATTER_ND")
def _(s, opcode, x):
    shape, step = changed(x.shape, 0, x.shape[0] + 2), s.pick(1, 1, 0)
    indices = [[row * step] for row in range(x.shape[0])]
    return s.op(opcode, [indices, x, shape], s.tensor(shape, x.dtype, like=x))


@recipe("READ_VARIABLE ASSIGN_VARIABLE")
def _(s, opcode, x):
    name = f"v{len(s.main.tensors)}"
    handle = s.op("VAR_HANDLE", [], s.tensor((), "resource"), shared_name=name)
    before = s.op("READ_VARIABLE", [handle], s.tensor(x.shape, x.dtype, like=x))
    after = s.moved("ADD", x, x.shape, before)
    if opcode == "ASSIGN_VARIABLE":
        s.main.op(opcode, [handle, after], [])
    return after


@recipe("UNIDIRECTIONAL_SEQUENCE_LSTM")
def _(s, opcode, x):
    if len(x.shape) != 3:
        return None
    batch, steps, depth = x.shape
    matrices = [s.constant((4, side), zero_point=0) for side in [depth] * 4 + [4] * 4]
    biases = [s.constant((4,), "int32", scale=1e-4) for _ in range(4)]
    output = s.tensor((batch, steps, 4), x.dtype)
    hidden = s.tensor((batch, 4), x.dtype, like=output, variable=True)
    cell = s.tensor((batch, 4), "int16", scale=2**-11, variable=True)
    inputs = [x, *matrices, *[None] * 3, *biases, None, None, hidden, cell, *[None] * 4]
    s.op(opcode, inputs, output, fused_activation_function="TANH")
    gates = [s.tensor((0,), "float32") for _ in range(4)]
    s.main.operators[-1].intermediates = [*gates, s.tensor((0,), "int8")]
    return output


def random_model(seed, opcode=None, length=1, dtypes=("int8", "int8", *NARROW, "int32", "float32")):
    """A chain of operators with some branches, that starts with `opcode` if one is given."""
    s = Sketch(seed)
    while not s.main.operators:
        s.main.tensors.clear()
        s.main.inputs.clear()
        shape = [s.pick(1, 2, 4, 6, 12) for _ in range(s.pick(1, 2, 3, 4, 4, 4, 5))]
        shape[0] = s.pick(1, 1, shape[0])
        first = opcode or s.pick(*RECIPES)
        made = [RECIPES[first](s, first, s.input(shape, s.pick(*dtypes)))]
    for _ in range(length - 1):
        source, opcode = s.pick(made[-1], made[-1], s.pick(*made)), s.pick(*RECIPES)
        kept = s.main.outputs if source is not made[-1] and s.pick(True, False) else []
        fits = 0 < len(source.shape) <= 5 and prod(source.shape) < 5000 and source.dtype in dtypes
        if fits and (result := RECIPES[opcode](s, opcode, source)):
            made.append(result)
            s.main.outputs += kept
    return s


def disturb(s):
    """Change one thing about one tensor, as another converter or recipe might."""
    tensor = s.pick(*s.main.tensors)
    change = s.pick("unquantized", "per-axis", "zero point", "dynamic", "batch", "computed")
    if change == "unquantized":
        tensor.scale = tensor.zero_point = None
    elif change == "per-axis" and tensor.scale and tensor.shape:
        tensor.scale = [tensor.scale] * tensor.shape[0]
        tensor.zero_point = [tensor.zero_point or 0] * tensor.shape[0]
    elif change == "zero point" and tensor.scale:
        tensor.zero_point = s.pick(1, -1, 128, -129, 256)
    elif change == "dynamic" and len(tensor.shape) > 1 and tensor.data is None:
        tensor.signature = changed(tensor.shape, -1, -1)
    elif change == "batch" and tensor.shape[:1] == (1,) and tensor.data is None:
        tensor.signature = changed(tensor.shape, 0, -1)
    elif change == "computed" and tensor.data is not None:
        tensor.data = None
        s.main.inputs.append(tensor)
    return s


def damage(s):
    """Break what the file format does not protect: shapes, types, options and links."""
    tensor, operator = s.pick(*s.main.tensors), s.pick(*s.main.operators)
    change = s.pick("shape", "signature", "type", "scale", "values", "option", "link", "count")
    extents = tuple(s.pick(-1, -7, 0, 1, 3, 2**31 - 1) for _ in range(s.pick(0, 1, 2, 4, 6)))
    numbers = -(2**31), -5, -1, 0, 100, 2**31 - 1
    if change in ("shape", "signature"):
        setattr(tensor, change, extents)
    elif change == "type":
        tensor.dtype = s.pick("int8", "int64", "bool", "float32", "int4", "uint64")
    elif change == "scale":
        tensor.scale = s.pick(np.nan, np.inf, 0, -1, 3e38, [1, np.nan], [])
        tensor.zero_point = s.pick(0, -(2**63), [], [1, 2, 3])
    elif change == "values" and tensor.data is not None:
        tensor.data = np.full(np.shape(tensor.data), s.pick(*numbers))
    elif change == "option":
        for name, value in operator.options.items():
            if type(value) is int and name not in ("align_corners", "half_pixel_centers"):
                operator.options[name] = s.pick(value, *numbers)
    elif change == "link" and operator.inputs:
        operator.inputs[s.axis(len(operator.inputs))] = s.pick(None, tensor, *operator.outputs)
    elif change == "count":
        operands = s.pick(operator.inputs, operator.outputs)
        operands[:] = s.pick(operands[:-1], [*operands, tensor])
