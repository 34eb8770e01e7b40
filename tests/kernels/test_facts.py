"""Every row about parameters, with each of its operators and types, on the pinned wheels.

A runtime that a row names must fail as it says, and one that no row names must run rightly.
"""

import copy
import re
from itertools import product

import numpy as np
import pytest

from qlint.ir.ops import LAYERS
from qlint.kernels.fact import LITERT, RUNS, TFLM, WRONG
from qlint.kernels.table import FACTS
from tests.kernels.observe import BORNE_OUT, broken, observed, real, result, samples, stored
from tests.kernels.probes import RECURRENT, plain, weighted
from tests.support import faults
from tests.support.specimens import SHAPE, changed, codes, retype, single


def output(model):
    return model.main.outputs[0]


def first(model):
    return model.main.inputs[0]


def operator(model):
    return model.main.operators[0]


def weights(model):
    named = (tensor for tensor in model.main.tensors if "weights" in tensor.name)
    return next(named, None) or operator(model).inputs[-1]


def requantize(tensor, **fields):
    """Other parameters for the same real values."""
    values = None if tensor.data is None else real(tensor, tensor.data)
    vars(tensor).update(fields)
    if values is not None:
        tensor.data = stored(tensor, values)


def scaled(pick, factor):
    return lambda model: requantize(pick(model), scale=pick(model).scale * factor)


def shifted(pick, steps=40):
    def change(model):
        tensor = pick(model)
        amount = steps * (200 if tensor.dtype == "int16" else 1)
        requantize(tensor, zero_point=(tensor.zero_point or 0) + amount)

    return change


def several_scales(pick, axis=0):
    def change(model):
        tensor = pick(model)
        count, zero_point = tensor.shape[axis], np.ravel(tensor.zero_point or 0)[0]
        scale = np.ravel(tensor.scale)[0] * np.geomspace(1, 4, count)
        requantize(
            tensor, scale=scale, zero_point=[zero_point] * count, axis=axis % len(tensor.shape)
        )

    return change


def bare(pick):
    return lambda model: vars(pick(model)).update(scale=None, zero_point=None)


def asymmetric_int16(model):
    for tensor in model.main.tensors:
        fixed = tensor is output(model) and operator(model).opcode in (
            "LOGISTIC",
            "SOFTMAX",
            "TANH",
        )
        if tensor.dtype == "int16" and tensor.data is None and not fixed:
            tensor.zero_point = 6000


def asymmetric_weights(model):
    for tensor in (t for t in model.main.tensors if "weights" in t.name):
        step = {"int4": 2, "int16": 8000}.get(tensor.dtype, 40)
        tensor.data, tensor.scale = tensor.data // 2 + step, tensor.scale * 2
        tensor.zero_point = tensor.zero_point + step
    if operator(model).opcode in LAYERS and model["layer/bias"].scale is not None:
        faults.requantize_bias(model, 2)


def all_per_channel(model):
    opcode = operator(model).opcode
    tensors = [
        tensor for tensor in model.main.tensors if re.match(r"w|.*weights|feat", tensor.name)
    ]
    for tensor in tensors or operator(model).inputs[-1:]:
        by_rows = opcode in ("CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
        several_scales(lambda _, tensor=tensor: tensor, 0 if by_rows else -1)(model)


def multiplier(model):
    output(model).scale = first(model).scale * np.max(weights(model).scale) / 300


def differing(model):
    opcode = operator(model).opcode
    if opcode == "PAD":
        operator(model).inputs.append(model.main.constant("value", 0, first(model).dtype, scale=1))
    scaled(first if opcode == "ADD_N" else output, 1.01)(model)  # too little to matter elsewhere


def fused(model):
    operator(model).options["fused_activation_function"] = "RELU6"
    output(model).scale = 1e-9


def powers_of_two(model):
    operator(model).options["pot_scale_int16"] = True
    model.main["in1"].scale = first(model).scale


def narrowed(model):
    model.main["in1"].shape = first(model).shape
    retype(output(model), "int8")


def flat(model):
    first(model).shape = output(model).shape = 1, 600
    first(model).scale = 1e-5


def large_bias(model):
    """The same numbers, from weights so fine that the bias takes 29 bits."""
    factor = np.abs(model["layer/bias"].data).max() / 2**28
    weights(model).scale *= factor
    faults.requantize_bias(model, factor)


def declared(model):
    operator(model).options["quantized_bias_type"] = "int32"


def hidden(**fields):
    return lambda model: changed(model, gate4=fields)


def both(*changes):
    return lambda model: [change(model) for change in changes]


CHANGES = {
    "int16-zero-point": asymmetric_int16,
    "weight-zero-point table-zero-point": asymmetric_weights,
    "one-scale": all_per_channel,
    "plain-arithmetic gelu-zero-point uint8-softmax-output logistic-zero-point": shifted(output),
    "narrowing-product": narrowed,
    "diagonal-zero-point": both(shifted(first), shifted(output)),
    "filling-zero-point": both(shifted(first), bare(output)),
    "compared-channels joined-scales": several_scales(first, -1),
    "dynamic-depthwise": lambda m: requantize(
        weights(m), scale=weights(m).scale.max(), zero_point=0, axis=0
    ),
    "scale-axis": lambda m: several_scales(weights, int(operator(m).opcode != "BATCH_MATMUL"))(m),
    """softmax-output int8-softmax-output int16-softmax-output logistic-scale uint8-logistic-scale
    int16-logistic-output int16-sigmoid-output tanh-output l2-output uint8-l2-output
    log-softmax-output uint8-log-softmax-output relu6-rescales""": scaled(output, 2),
    "widening-softmax-output": lambda m: changed(m, out0={"dtype": "int16", "scale": 2**-14}),
    "same-parameters pool-parameters": differing,
    "activation-range": fused,
    "layer-multiplier": multiplier,
    "hard-swish-scale": scaled(output, 1e-5),
    "int8-sum-scale squared-scale": scaled(output, 0.9 * 2**-19),
    "int16-sum-scale": scaled(output, 0.9 * 2**-14),
    "clamp-scale": both(scaled(first, 1e-8), scaled(output, 1e-8)),
    "int4-bias": large_bias,
    "comparison-scale": scaled(first, 32),
    "softmax-input-scale": scaled(first, 1e-7),
    "softmax-sum": flat,
    "power-of-two-sum": both(powers_of_two, scaled(output, 2)),
    "bias-scale": lambda model: faults.requantize_bias(model, 1000),
    "declared-bias-type": declared,
    "lstm-cell-range": lambda model: changed(model, cell={"scale": 2**-8}),
    "lstm-cell-power": lambda model: changed(model, cell={"scale": 0.0007}),
    "lstm-intermediates": lambda model: operator(model).intermediates.clear(),
    "lstm-hidden-scale": hidden(zero_point=40),
    "lstm-bias-scale": lambda m: [scaled(lambda _, n=n: m[f"b{n}"], 8)(m) for n in range(4)],
    "svdf-bias-values svdf-bias-scale": lambda model: faults.requantize_bias(model, 100),
    "rank-at-most-6": None,
}
CHANGE_OF = {code: change for names, change in CHANGES.items() for code in names.split()}


# These make another model, or magnify the healthy one's rounding, so numbers cannot be compared.
UNLIKE = (
    "int8-sum-scale",
    "int16-sum-scale",
    "layer-multiplier",
    "squared-scale",
    "rank-at-most-6",
    "softmax-input-scale",
    "softmax-sum",
)


def healthy(fact, opcode, types):
    dtype, _, weight_type = types.partition("/")
    if opcode in RECURRENT and dtype != "float32":
        model = faults.svdf() if opcode == "SVDF" else faults.lstm_with_biases(opcode)
        if (opcode, fact.code) == ("SVDF", "one-scale"):  # or the bias drowns the weights
            changed(model, layer__bias={"data": np.zeros(2)}, layer={"scale": 1e-3})
        return model
    if opcode in ("DEPTH_TO_SPACE", "SPACE_TO_DEPTH"):
        shape = (1, 8, 8, 1) if opcode == "DEPTH_TO_SPACE" else (1, 2, 2, 16)
        return single(opcode, dtype, [SHAPE], shape, block_size=2)
    if weight_type or opcode in LAYERS:
        weight_type = weight_type or {"int16": "int8"}.get(dtype, dtype)
        several = fact.code in ("weight-zero-point", "dynamic-depthwise") and opcode in LAYERS
        several |= (fact.code, weight_type) == ("layer-multiplier", "int4")
        model = weighted(opcode, dtype, weight_type, several)
        weights(model).data *= fact.code != "int4-bias"  # whose change keeps only the bias
        return model
    model = plain(opcode, dtype)
    if opcode == "QUANTIZE":
        retype(output(model), dtype)
    return model


ELSEWHERE = ("diagonal-weights", "missing-bias")  # in `test_exceptions` and `test_types`
CASES = [
    pytest.param(fact, opcode, types, id=f"{fact.code}-{opcode}-{types}")
    for fact in FACTS
    if not fact.only_types and fact.code not in ELSEWHERE
    for opcode, types in product(fact.opcodes.split(), fact.types.split() or ["float32"])
    if "int2" not in types and (opcode not in RECURRENT or types.startswith(("int8", "float32")))
]


@pytest.mark.parametrize(("fact", "opcode", "types"), CASES)
def test_each_runtime_does_what_the_rows_say(fact, opcode, types):
    good = healthy(fact, opcode, types)
    if change := CHANGE_OF[fact.code]:
        change(bad := copy.deepcopy(good))
    else:
        good, bad = (plain(opcode, types, (1,) * ones + (2, 2, 2)) for ones in (3, 4))
    values = [-value for value in samples(bad)] if opcode == "PRELU" else samples(bad)
    resized = first(good).shape != first(bad).shape
    rows = [row for row in broken(bad, FACTS) if row not in broken(good, FACTS)]
    if fact not in rows:  # it is broken already, or XNNPACK leaves these weights to LiteRT
        assert broken(good, FACTS) or result("xnnpack", bad, values).size
        return
    for runtime in sorted({LITERT, TFLM, *fact.fails}):
        right = result(runtime, good, samples(good) if resized else values)
        if isinstance(right, str):
            continue
        seen = observed(runtime, bad, values, right)
        if effects := [row.fails[runtime] for row in rows if runtime in row.fails]:
            assert seen in {word for effect in effects for word in BORNE_OUT[effect]}, (
                runtime,
                seen,
            )
        elif runtime != TFLM or not codes(bad):  # that target has limits of its own
            assert seen in ({RUNS, WRONG} if fact.code in UNLIKE else {RUNS}), (runtime, seen)
