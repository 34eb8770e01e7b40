"""A small valid model around each operator, and what a target says of a model."""

from math import prod

import numpy as np
import tflite

from fixtures.builder import Model
from fixtures.net import Net
from qlint.analysis.policy import Policy
from qlint.ir.graph import Graph
from qlint.ir.ops import COMPARISONS, FIXED_OUTPUTS, LAYERS
from qlint.reader.model.decode import read_model
from qlint.targets import find_target
from qlint.targets.framework.constraints import Outcome
from tests.support.runtimes import run

SHAPE = (1, 4, 4, 4)
SCALES = {"int8": 1 / 32, "uint8": 1 / 32, "int16": 1 / 8192}
OUTPUT_TYPES = {
    **dict.fromkeys(COMPARISONS, "bool"),
    **dict.fromkeys(("ARG_MAX", "ARG_MIN", "SHAPE"), "int32"),
    **dict.fromkeys(("DEQUANTIZE", "CAST"), "float32"),
    "QUANTIZE": "int8",
}


def parameters(dtype):
    if dtype not in SCALES:
        return {}
    return {"scale": SCALES[dtype], "zero_point": 128 if dtype == "uint8" else 0}


def single(opcode, dtype, inputs, *outputs, **options):
    """A model of one operator. A tuple is an input's shape; any other value an int32 constant."""
    model = Model()
    main = model.main
    operands = [
        main.input(f"in{place}", item, dtype, **parameters(dtype))
        if isinstance(item, tuple)
        else main.constant(f"in{place}", item)
        for place, item in enumerate(inputs)
    ]
    dtype = OUTPUT_TYPES.get(opcode, dtype)
    fixed = dict(zip(("scale", "zero_point"), FIXED_OUTPUTS.get((opcode, dtype), ()), strict=False))
    main.outputs = [
        main.tensor(f"out{place}", shape, dtype, **fixed or parameters(dtype))
        for place, shape in enumerate(outputs)
    ]
    main.op(opcode, operands, main.outputs, **options)
    return model


def retype(tensor, dtype):
    usual = parameters(dtype)
    tensor.dtype, tensor.scale, tensor.zero_point = dtype, *(usual.values() or (None, None))


def layer(opcode, dtype, **options):
    net = Net((1, 8) if opcode == "FULLY_CONNECTED" else SHAPE, dtype)
    add = {
        "CONV_2D": net.conv,
        "DEPTHWISE_CONV_2D": net.depthwise,
        "TRANSPOSE_CONV": net.transpose_conv,
        "FULLY_CONNECTED": net.dense,
    }
    return add[opcode]("layer", **options)


def recurrent(opcode, dtype, shape, output, operands, **options):
    """Each operand is None, or a name, a shape, and a type and scale for integer models."""
    model = single(opcode, dtype, [shape], output, **options)
    for operand in operands:
        tensor = None
        if operand:
            name, extents, integer, scale = operand
            stored = {"variable": True} if "state" in name else {"data": np.ones(extents)}
            tensor = model.main.tensor(name, extents, dtype, **stored)
            if dtype in SCALES:
                tensor.dtype, tensor.scale = integer, scale
        model.main.operators[0].inputs.append(tensor)
    return model


def svdf(dtype):
    operands = [
        ("features", (4, 8), "int8", 0.01),
        ("times", (4, 3), "int16", 0.01),
        ("bias", (4,), "int32", 0.0001),
        ("state", (1, 12), "int16", 0.01),
    ]
    return recurrent("SVDF", dtype, (1, 8), (1, 4), operands, rank=1)


def lstm(dtype):
    bias = "int64" if dtype == "int16" else "int32"
    operands = [
        *[(f"weights{n}", (4, 4), "int8", 0.01) for n in range(8)],
        *[None] * 3,
        *[(f"bias{n}", (4,), bias, 0.0003) for n in range(4)],
        *[None] * 2,
        ("output_state", (1, 4), dtype, SCALES.get(dtype)),
        ("cell_state", (1, 4), "int16", 2**-11),
        *[None] * 4,
    ]
    opcode, shape = "UNIDIRECTIONAL_SEQUENCE_LSTM", (1, 3, 4)
    return recurrent(opcode, dtype, shape, shape, operands, fused_activation_function="TANH")


def variables(dtype):
    model = single("READ_VARIABLE", dtype, [(4,)], (4,))
    main = model.main
    handle = main.tensor("handle", (), "resource")
    main.operators.clear()
    main.op("VAR_HANDLE", [], [handle], shared_name="v", container="")
    main.op("ASSIGN_VARIABLE", [handle, main["in0"]], [])
    main.op("READ_VARIABLE", [handle], main.outputs)
    return model


def call(opcode, dtype):
    """A WHILE that never loops, an IF, or a CALL_ONCE, around subgraphs that only reshape."""
    model = single("RESHAPE", dtype, [(4,)], (4,))
    body = single("RESHAPE", dtype, [(4,)], (4,)).main
    model.subgraphs.append(body)
    operator = model.main.operators[0]
    if opcode == "CALL_ONCE":
        model.main.op(opcode, [], [], init_subgraph_index=1)
    elif opcode == "IF":
        operator.opcode = opcode
        operator.inputs.insert(0, model.main.input("condition", (1,), "bool"))
        operator.options = {"then_subgraph_index": 1, "else_subgraph_index": 1}
    else:
        test = model.subgraph("test")
        test.input("value", (4,), dtype)
        test.outputs = [test.tensor("again", (1,), "bool")]
        test.op("LOGICAL_NOT", [test.constant("true", [1], "bool")], test.outputs)
        operator.opcode = opcode
        operator.options = {"cond_subgraph_index": 2, "body_subgraph_index": 1}
    return model


def layouts(s):
    """For an input of shape `s`: each operator's inputs, outputs and options."""
    rank, half, wide = len(s), (*s[:-1], s[-1] // 2), (*s[:-1], s[-1] * 2)
    zeros, ones, last = [0] * rank, [1] * rank, rank - 1
    padding, padded = [[0, 0]] * last + [[1, 1]], (*s[:-1], s[-1] + 2)
    window = {"stride_h": 1, "stride_w": 1, "filter_height": 2, "filter_width": 2}
    spatial = max(rank - 2, 1)
    blocks = [[1] * spatial, [[0, 0]] * spatial]
    unary = """ABS CAST CEIL COS DEQUANTIZE ELU EXP FLOOR HARD_SWISH L2_NORMALIZATION LOG LOGISTIC
        LOGICAL_NOT LOG_SOFTMAX NEG QUANTIZE RELU RELU6 ROUND RSQRT SIN SQRT SQUARE TANH
        ZEROS_LIKE"""
    binary = """ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM SQUARED_DIFFERENCE LOGICAL_AND
        LOGICAL_OR PRELU """ + " ".join(COMPARISONS)
    rows = {
        unary: ([s], [s], {}),
        binary: ([s, s[-1:]], [s], {}),
        "ADD_N": ([s, s], [s], {}),
        "ARG_MAX ARG_MIN": ([s, last], [s[:-1]], {"output_type": "int32"}),
        "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D": ([s], [s], window),
        "BATCH_MATMUL": ([s, (s[-1], s[-1])], [s], {}),
        "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND": ([s, *blocks], [s], {}),
        "BROADCAST_ARGS": ([(rank,), (rank,)], [(rank,)], {}),
        "BROADCAST_TO": ([s[-1:], list(s)], [s], {}),
        "CONCATENATION": ([s, s], [wide], {"axis": last}),
        "CUMSUM": ([s, last], [s], {}),
        "DEPTH_TO_SPACE SPACE_TO_DEPTH": ([s], [s], {"block_size": 1}),
        "DYNAMIC_UPDATE_SLICE": ([s, half, zeros], [s], {}),
        "EMBEDDING_LOOKUP": ([[0, 0], s], [(2, *s[1:])], {}),
        "EXPAND_DIMS": ([s[1:], 0], [(1, *s[1:])], {}),
        "FILL": ([list(s), ()], [s], {}),
        "GATHER": ([s, [0, 0]], [(2, *s[1:])], {}),
        "GATHER_ND": ([s, [zeros]], [(1,)], {}),
        "LEAKY_RELU": ([s], [s], {"alpha": 0.2}),
        "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_ALL": ([s, [last]], [s[:-1]], {}),
        "PACK": ([s[1:], s[1:]], [(2, *s[1:])], {"values_count": 2}),
        "PAD MIRROR_PAD": ([s, padding], [padded], {}),
        "PADV2": ([s, padding, ()], [padded], {}),
        "RESHAPE": ([s, [prod(s)]], [(prod(s),)], {}),
        "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": ([s, [4, 4]], [s], {}),
        "REVERSE_V2": ([s, [last]], [s], {}),
        "SELECT_V2": ([np.ones(s[-1:]), s, s], [s], {}),
        "SHAPE": ([s], [(rank,)], {"out_type": "int32"}),
        "SLICE": ([s, zeros, list(half)], [half], {}),
        "SOFTMAX": ([s], [s], {"beta": 1.0}),
        "SPLIT": ([last, s], [half, half], {"num_splits": 2}),
        "SPLIT_V": ([s, [half[-1]] * 2, last], [half, half], {"num_splits": 2}),
        "SQUEEZE": ([s], [tuple(extent for extent in s if extent != 1)], {}),
        "STRIDED_SLICE": ([s, zeros, list(half), ones], [half], {}),
        "TRANSPOSE": ([s, list(range(rank))], [s], {}),
        "UNPACK": ([s], [s[:-1]] * s[-1], {"num": s[-1], "axis": last}),
    }
    return {opcode: row for opcodes, row in rows.items() for opcode in opcodes.split()}


COMPOUND = {
    "SVDF": svdf,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": lstm,
    **dict.fromkeys(("VAR_HANDLE", "ASSIGN_VARIABLE", "READ_VARIABLE"), variables),
}
CALLS = ("IF", "WHILE", "CALL_ONCE")
OPCODES = sorted([*layouts(SHAPE), *LAYERS, *COMPOUND, *CALLS])


def specimen(opcode, dtype="int8", shape=SHAPE):
    """A well-formed model around one operator, whether or not it has a kernel for `dtype`."""
    if opcode in LAYERS:
        return layer(opcode, dtype)
    if opcode in CALLS:
        return call(opcode, dtype)
    if opcode in COMPOUND:
        return COMPOUND[opcode](dtype)
    inputs, outputs, options = layouts(shape)[opcode]
    model = single(opcode, dtype, inputs, *outputs, **options)
    if opcode == "SELECT_V2":
        retype(model.main["in0"], "bool")
    if opcode == "PRELU" and dtype == "int16":
        retype(model.main["in1"], "int8")
    return model


def feed(model):
    """Equal, positive inputs, which no kernel objects to."""
    values = {"uint8": 160, "int8": 32, "int16": 8192}
    return [np.full(t.shape, values.get(t.dtype, 1), t.dtype) for t in model.main.inputs]


def changed(model, **tensors):
    """Set fields of tensors, each given by name as a dict. `__` stands for `/`."""
    for name, fields in tensors.items():
        vars(model.main[name.replace("__", "/")]).update(fields)
    return model


def without_options(model):
    """The builder writes no options table for an operator that is given by number."""
    operator = model.main.operators[-1]
    operator.opcode = getattr(tflite.BuiltinOperator, operator.opcode)
    return model


def placed(model, target="tflm"):
    return find_target(target).place(Graph(read_model(memoryview(model.bytes()))), Policy())


def codes(model, target="tflm", outcome=None):
    placement = placed(model, target)
    reasons = [reason for reasons in placement.reasons.values() for reason in reasons]
    return {r.code for r in (*placement.refusals, *reasons) if outcome in (None, r.outcome)}


def runs(model, inputs=None):
    """Whether the wheel runs the model, having checked that qlint says the same."""
    result = run("tflm", model, inputs or feed(model))
    types = [tensor.dtype for tensor in model.main.tensors]
    refusals = codes(model, outcome=Outcome.REFUSED)
    assert (result.status == "ok") == (not refusals), (types, refusals, result.message)
    return not refusals


def usual_type(opcode):
    return next(d for d in ("int8", "float32", "int32", "bool") if not codes(specimen(opcode, d)))


def idle(model):
    """Move a model's operators into a subgraph that nothing calls."""
    model.subgraphs.insert(0, specimen("RELU").main)
    return model


def custom(name, dtype="int8"):
    model = single("CUSTOM", dtype, [(4,), (4,)], (4,))
    model.main.operators[0].custom_code = name
    return model
