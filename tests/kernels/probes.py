"""One-operator models for every kernel in LiteRT's table, with each type that the table judges."""

import copy
from itertools import product

import numpy as np

from fixtures.net import Net
from qlint.ir.ops import LAYERS
from tests.kernels.observe import real
from tests.support import faults, specimens
from tests.support.specimens import SHAPE, retype, single

TYPES = ("float32", "int8", "uint8", "int16", "int32", "int64", "bool")
ACTIVATIONS = ("float32", "int8", "uint8", "int16")
WEIGHTS = (*ACTIVATIONS, "int4", "int2", "uint4")
LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"


def _more_layouts(s):
    """The operators that TFLite Micro lacks."""
    cube, volume = (1, 2, 2, 2, 2), dict.fromkeys(("stride_d", "stride_h", "stride_w"), 1)
    rows = {
        "GELU RELU_0_TO_1 RELU_N1_TO_1 SIGN LOCAL_RESPONSE_NORMALIZATION": ([s], [s], {}),
        "ATAN2 POW": ([s, s], [s], {}),
        "CONV_3D": ([cube, (1, 1, 1, 2, 2)], [cube], volume),
        "CONV_3D_TRANSPOSE": ([list(cube), (1, 1, 1, 2, 2), cube], [cube], volume),
        "DILATE": ([s, [1] * len(s), ()], [s], {}),
        "MATRIX_DIAG": ([s], [(*s, s[-1])], {}),
        "MATRIX_SET_DIAG": ([(2, 2), (2,)], [(2, 2)], {}),
        "ONE_HOT": ([[0, 2], 3, (), ()], [(2, 3)], {"axis": -1}),
        "REDUCE_PROD": ([s, [len(s) - 1]], [s[:-1]], {}),
        "REVERSE_SEQUENCE": ([(2, 4), [3, 2]], [(2, 4)], {"seq_dim": 1}),
        "SCATTER_ND": ([[[2], [0]], (2,), [4]], [(4,)], {}),
        "SEGMENT_SUM": ([(2, 4), [0, 1]], [(2, 4)], {}),
        "SELECT": ([np.ones(s), s, s], [s], {}),
        "SPARSE_TO_DENSE": ([[0, 2], [4], (2,), ()], [(4,)], {}),
        "TILE": ([s, [1] * len(s)], [s], {}),
        "TOPK_V2": ([s, 1], [(*s[:-1], 1)] * 2, {}),
        " ".join(f"UNSORTED_SEGMENT_{kind}" for kind in ("MAX", "MIN", "PROD", "SUM")): (
            [(2, 4), [1, 0], 2],
            [(2, 4)],
            {},
        ),
    }
    return {opcode: row for opcodes, row in rows.items() for opcode in opcodes.split()}


PLAIN = sorted({*specimens.layouts(SHAPE), *_more_layouts(SHAPE)})


def plain(opcode, dtype="int8", shape=SHAPE):
    """An operator without weights, or with operands of one type."""
    if opcode not in _more_layouts(shape):
        model = specimens.specimen(opcode, dtype, shape)
    else:
        inputs, outputs, options = _more_layouts(shape)[opcode]
        model = single(opcode, dtype, inputs, *outputs, **options)
    if opcode == "SELECT":
        retype(model.main["in0"], "bool")
    if opcode == "TOPK_V2":
        retype(model.main["out1"], "int32")
    if opcode in ("ADD", "SUB"):
        model.main.operators[0].options["pot_scale_int16"] = False
        model.main["in1"].scale = model.main["in1"].scale and model.main["in1"].scale * 0.9
    model.main.operators[0].version = 2 if opcode == "BROADCAST_TO" else 1
    return model


def _matrix(net, name, shape, dtype, per_channel=False):
    """A legacy converter stored a float layer's signed weights as uint8."""
    legacy = dtype == "uint8" and net.main.inputs[0].dtype != "uint8"
    real = net.random.normal(0, 0.3, shape)
    weights = net._weights(name, real, "int8" if legacy else dtype, 0, per_channel)
    if legacy:
        weights.dtype, weights.data = dtype, weights.data % 256
    return weights


def in_float(model):
    """The float model with the same real constants."""
    twin = copy.deepcopy(model)
    for tensor in twin.main.tensors:
        if tensor.scale is not None or tensor.dtype == "float32":
            if tensor.data is not None:
                legacy = tensor.dtype == "uint8" and not np.any(tensor.zero_point)
                tensor.data = real(tensor, tensor.data.astype("int8") if legacy else tensor.data)
            retype(tensor, "float32")
    return twin


def weighted(opcode, dtype, weights, per_channel=False):
    """An operator with constant weights. `dtype` is its activations'."""
    if opcode in LAYERS:
        stored = "int8" if weights == "uint8" != dtype else weights
        net = specimens.layer(opcode, dtype, weight_dtype=stored, per_channel=per_channel)
        if stored != weights:
            net["layer/weights"].dtype = weights
            net["layer/weights"].data %= 256
        if weights == "float32" != dtype:
            net["layer/bias"].scale = None
        return net
    net = Net((1, 3, 4) if "SEQUENCE" in opcode else (2, 4), dtype)
    batch = net.last.shape[0]

    def matrices(count):
        return [_matrix(net, f"weights{n}", (4, 4), weights, per_channel) for n in range(count)]

    def bias(name="bias"):
        return net.main.constant(name, net.random.uniform(-1, 1, 4), "float32")

    def state(name="state", size=4):
        return net.main.tensor(name, (batch, size), "float32", variable=True)

    if opcode == "BATCH_MATMUL":
        (matrix,) = matrices(1)
        matrix.data, matrix.axis = matrix.data.T, int(per_channel)
        return net.rescale(opcode, "layer", matrix)
    if opcode == "EMBEDDING_LOOKUP":
        net.main.inputs.clear()
        net.main.inputs.append(net.main.tensor("ids", (2,), "int32"))
        return net.then(opcode, [net["ids"], *matrices(1)], net.like("layer", net["input"]))
    if opcode == "SVDF":
        return net.rescale(opcode, "layer", *matrices(2), bias(), state(size=16), rank=1)
    if opcode.endswith("RNN"):
        return net.rescale(opcode, "layer", *matrices(2), bias(), state())
    net.rescale(opcode, "layer", fused_activation_function="TANH")
    biases, states = [bias(f"bias{n}") for n in range(4)], [state(), state("cell")]
    net.operator("layer").inputs += [*matrices(8), *[None] * 3, *biases, None, None, *states]
    net.operator("layer").inputs += [None] * 4
    return net


RECURRENT = ("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "SVDF", "LSTM", LSTM)
WEIGHTED = [
    *product((*LAYERS, "BATCH_MATMUL"), ACTIVATIONS, WEIGHTS),
    *product((*RECURRENT, "EMBEDDING_LOOKUP"), ["float32"], WEIGHTS),
]


def converting(opcode, source, result):
    model = plain(opcode)
    for tensor, dtype in zip(model.main.tensors, (source, result), strict=True):
        retype(tensor, dtype)
        if dtype == "int32":
            tensor.scale = 0.5
    return model


def _special():
    for opcode, declared in product(("CONV_2D", "TRANSPOSE_CONV"), (False, True)):
        model = weighted(opcode, "int16", "int8", True)
        model["layer/bias"].dtype = "int32"
        if declared:
            model.operator("layer").options["quantized_bias_type"] = "int32"
        yield f"{opcode} with an int32 bias, declared {declared}", model
    for dtype, per_channel in product(("int8", "int4"), (False, True)):
        model = Net((2, 4), "float32")
        table = _matrix(model, "weights", (2, 4), dtype, per_channel)
        model.then("DEQUANTIZE", [table], model.like("layer", model.last))
        yield f"DEQUANTIZE of {dtype} weights, per-channel {per_channel}", model
    for dtype in ("uint32", "uint16", "int4", "bfloat16", "int2", "uint4", "float8_e4m3fn"):
        model = plain("RELU")
        model.main.tensor("unused", (2,), dtype)
        yield f"an unused {dtype} tensor", model
    model = plain("BATCH_MATMUL")
    retype(model.main["out0"], "float32")
    yield "BATCH_MATMUL from int8 to float32", model
    yield "blockwise weights", faults.blockwise()
    yield "large int4 weights", Net((2, 64), "float32").dense("layer", 8, weight_dtype="int4")


def probes():
    """Named models, for comparing releases. Some have no kernel, even in the newest."""
    for opcode, dtype in product(PLAIN, TYPES):
        if opcode not in ("QUANTIZE", "DEQUANTIZE"):
            yield f"{opcode} {dtype}", plain(opcode, dtype)
    for (opcode, dtype, weights), per_channel in product(WEIGHTED, (False, True)):
        name = f"{opcode} {dtype}/{weights}, per-channel {per_channel}"
        yield name, weighted(opcode, dtype, weights, per_channel)
    for source, result in product(TYPES[:5], TYPES[1:5]):
        yield f"QUANTIZE {source} to {result}", converting("QUANTIZE", source, result)
    yield from _special()
