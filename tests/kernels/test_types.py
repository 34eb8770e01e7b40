"""Each kernel with each type, and each operator version, against the pinned LiteRT."""

from itertools import product

import numpy as np
import pytest

from qlint.ir.dtypes import BITS
from qlint.ir.ops import LAYERS
from qlint.kernels import litert
from qlint.kernels.fact import ABORTS, REFUSES, RUNS, WRONG
from qlint.kernels.releases import versions
from qlint.targets.framework.constraints import Outcome
from tests.kernels.observe import broken, observed, result, samples, version_faults
from tests.kernels.probes import (
    ACTIVATIONS,
    PLAIN,
    RECURRENT,
    TYPES,
    WEIGHTED,
    converting,
    in_float,
    plain,
    weighted,
)
from tests.support.helpers import found, lint
from tests.support.specimens import changed, parameters, placed, retype

TYPE_FACTS = (*litert.KERNELS, *litert.CONVERSIONS, *litert.MIXTURES)


def runs(model, runtime="xnnpack"):
    return not isinstance(result(runtime, model, samples(model)), str)


def test_every_type_that_is_judged_is_tried():
    assert TYPES == litert.JUDGED
    assert set(" ".join(litert.INPUT_TYPES.values()).split()) <= set(PLAIN)


@pytest.mark.parametrize("opcode", sorted(set(PLAIN) - {"QUANTIZE", "DEQUANTIZE"}))
def test_a_kernel_takes_the_types_that_the_wheel_takes(opcode):
    # These treat a type that they lack as float32, and overrun their memory.
    dtypes = TYPES[:-1] if opcode.startswith("MATRIX") else TYPES
    models = {dtype: plain(opcode, dtype) for dtype in dtypes}
    foretold = [dtype for dtype, model in models.items() if not broken(model, TYPE_FACTS)]
    assert foretold == [dtype for dtype, model in models.items() if runs(model)] != []


@pytest.mark.parametrize(("opcode", "dtype", "weights"), WEIGHTED)
def test_weights_have_the_types_that_the_wheel_computes_rightly_with(opcode, dtype, weights):
    model = weighted(opcode, dtype, weights, per_channel="DEPTHWISE" in opcode and dtype != "uint8")
    values = samples(model)
    right = result("litert", in_float(model), values)
    if weights == "uint8" and dtype in ("int8", "int16") and opcode in LAYERS:
        model["layer/weights"].data ^= 128  # only a float layer may take signed bytes for uint8
        model["layer/weights"].zero_point += 128
    seen = observed("xnnpack", model, values, right)
    assert (seen == RUNS) == (not broken(model, TYPE_FACTS)), seen
    said, done = verdicts(model)
    assert said == done


@pytest.mark.parametrize("source", TYPES[:5])
def test_conversions_are_the_wheels(source):
    pairs = [("QUANTIZE", dtype) for dtype in TYPES[:5]] + [("DEQUANTIZE", "float32")]
    for model in (converting(opcode, source, dtype) for opcode, dtype in pairs):
        assert runs(model, "litert") == (not broken(model, TYPE_FACTS))


@pytest.mark.parametrize("opcode", sorted(set(PLAIN) - {"QUANTIZE", "DEQUANTIZE", "CAST", "SHAPE"}))
def test_an_output_of_another_type_fails_where_the_table_says(opcode):
    good, bad = plain(opcode), plain(opcode)
    output = bad.main.outputs[0]
    if not broken(good, TYPE_FACTS) and output.dtype == "int8":
        retype(output, "float32")
        values = samples(good)
        right = result("litert", good, values)
        assert (observed("xnnpack", bad, values, right) == RUNS) == (not broken(bad, TYPE_FACTS))


@pytest.mark.parametrize("opcode", RECURRENT)
def test_no_recurrent_kernel_takes_int16(opcode):
    model = weighted(opcode, "int16", "int8")
    assert broken(model, litert.KERNELS)
    assert not runs(model)


def test_the_versions_are_the_wheels():
    assert list(version_faults(versions)) == []


def test_what_only_tflite_micro_has_a_kernel_for_is_a_warning_for_it_alone():
    model = changed(plain("ADD_N"), out0={"scale": 1 / 16})
    assert found(model) == found(model, "error") == ["no-kernel"]
    assert found(model, target="tflm") == found(model, "warning", target="tflm") == ["no-kernel"]
    assert runs(model, "tflm")


def test_a_conversion_that_only_tflite_micro_makes():
    model = converting("QUANTIZE", "int8", "int32")
    assert (runs(model), runs(model, "tflm"), found(model)) == (False, True, ["no-kernel"])


def verdicts(model, runtime="litert"):
    """What the target says, and the wheel. A kernel that overruns its memory may abort or not."""
    outcomes, seen = placed(model, runtime).outcomes, result("xnnpack", model, samples(model))
    said = REFUSES if Outcome.REFUSED in outcomes else RUNS
    return said, RUNS if not isinstance(seen, str) else said if seen == ABORTS else seen


def relabelled(build, names, dtypes):
    """Each model that mixes types, with one tensor given another."""
    for dtype, name, other in product(ACTIVATIONS, names, dtypes):
        model = build(dtype)
        tensor = next((t for t in model.main.tensors if t.name.endswith(name)), None)
        if tensor and not found(model, "error") and other != tensor.dtype:
            tensor.dtype, tensor.zero_point = other, None
            tensor.scale = (
                None if other == "float32" else 1 / 32 if tensor.scale is None else tensor.scale
            )
            if broken(model, (*litert.MIXTURES, *litert.BIASES)):
                yield f"{dtype}, {name} {other}", model


@pytest.mark.parametrize(
    "opcode", [*sorted(set(PLAIN) - {"QUANTIZE", "DEQUANTIZE"}), *LAYERS, *RECURRENT]
)
def test_the_target_tells_a_refused_mixture_from_a_misread_one(opcode):
    def build(dtype):
        if opcode in PLAIN:
            return plain(opcode, dtype)
        return weighted(opcode, dtype, {"int16": "int8"}.get(dtype, dtype))

    models = dict(relabelled(build, ("in1", "out0", "layer"), ACTIVATIONS))
    models |= relabelled(build, ("bias",), ("int32", "int64"))
    pairs = {name: verdicts(model) for name, model in models.items()}
    assert {name: pair for name, pair in pairs.items() if pair[0] != pair[1]} == {}


def test_a_misread_mixture_is_wrong_numbers_and_no_refusal():
    model = weighted("DEPTHWISE_CONV_2D", "int16", "int4", per_channel=True)
    assert "computes wrong numbers" in lint(model, target="litert").targets["litert"].summary
    assert verdicts(model, "xnnpack") == (RUNS, RUNS)


def behind(maker, reader, dtype):
    """The reader's model, fed by the maker's output, which is labelled float32."""
    if reader in LAYERS:
        model = weighted(reader, dtype, {"int16": "int8"}.get(dtype, dtype))
    else:
        model = plain(reader, dtype)
    main, middle = model.main, model.main.inputs[0]
    main.inputs[0] = main.tensor("source", middle.shape, dtype, **parameters(dtype))
    main.op(maker, [main.inputs[0]] * 2, [middle])
    main.operators.reverse()
    return model, middle


@pytest.mark.parametrize("reader", sorted({*PLAIN, *LAYERS} - {"BROADCAST_ARGS", "SIN"}))
def test_a_float_label_that_litert_overwrites_is_an_error_only_if_the_reader_fails(reader):
    for dtype in ACTIVATIONS[1:]:
        model, middle = behind("MAXIMUM", reader, dtype)
        vars(model.main["source"]).update(scale=middle.scale, zero_point=middle.zero_point)
        if ("DEPTH" in reader and reader in PLAIN) or found(model, "error"):
            continue  # XNNPACK declines these specimens' blocks of 1
        values = samples(model)
        right, middle.dtype = result("litert", model, values), "float32"
        if not isinstance(right, str):
            assert (observed("xnnpack", model, values, right) == RUNS) == (
                not found(model, "error")
            )


@pytest.mark.parametrize("maker", sorted(set(PLAIN) - {"QUANTIZE", "DEQUANTIZE", "CAST"}))
def test_a_dequantize_takes_a_float_label_from_the_kernels_that_overwrite_it(maker):
    for dtype in ACTIVATIONS[1:]:
        model = plain(maker, dtype)
        main, middle = model.main, model.main["out0"]
        if middle.dtype == dtype and not found(model, "error"):
            main.outputs = [main.tensor("real", middle.shape, "float32")]
            main.op("DEQUANTIZE", [middle], main.outputs)
            values = samples(model)
            right, middle.dtype = result("litert", model, values), "float32"
            works = observed("xnnpack", model, values, right) == RUNS
            assert works == (not found(model, "error")), dtype


def test_a_float_reader_of_an_overwritten_label_is_an_error():
    model, middle = behind("ADD", "SIN", "int8")
    middle.dtype = model.main["out0"].dtype = "float32"
    assert (runs(model), found(model, "error")) == (False, ["operand-types"])


@pytest.mark.parametrize(("dtype", "other"), [("uint8", "int8"), ("int8", "uint8")])
@pytest.mark.parametrize("flaw", [0, 1])
def test_prelu_reads_slopes_of_the_other_sign_rightly_up_to_127(dtype, other, flaw):
    model = plain("PRELU", dtype)
    odd = -100 if other == "int8" else 200
    slopes = {"dtype": other, "data": np.array([odd if flaw else 0, 40, 90, 127]), "zero_point": 0}
    changed(model, in1=slopes | {"scale": 1 / 128}).main.inputs.pop()
    values = [-samples(model)[0]]
    right = values[0] * slopes["data"] / 128
    assert observed("xnnpack", model, values, right) == (WRONG if flaw else RUNS)
    assert found(model, "error") == ["operand-types"] * flaw


@pytest.mark.parametrize("opcode", LAYERS)
@pytest.mark.parametrize("weights", ["float32", "float16", "float16 unpacked", "int8 unpacked"])
@pytest.mark.parametrize("bias", ["float32", "float16", "float64"])
def test_float16_operands_of_a_float32_layer(opcode, weights, bias):
    dtype, _, unpacked = weights.partition(" ")
    model = weighted(opcode, "float32", "int8" if dtype == "int8" else "float32")
    values = samples(model)
    right = result("litert", in_float(model), values)
    changed(model, layer__weights={"dtype": dtype}, layer__bias={"dtype": bias})
    if unpacked:
        real = model.main.tensor("real", model["layer/weights"].shape, "float32")
        model.operator("layer").inputs[1] = real
        model.main.op("DEQUANTIZE", [model["layer/weights"]], [real])
        model.main.operators.reverse()
    assert (observed("xnnpack", model, values, right) == RUNS) == (not found(model, "error"))


@pytest.mark.parametrize("opcode", ["QUANTIZE", "DEQUANTIZE"])
@pytest.mark.parametrize("dtype", BITS)
def test_every_type_as_the_input_of_a_conversion(opcode, dtype):
    model = plain(opcode)
    stored = {
        "dtype": dtype,
        "data": bytes(8 * BITS[dtype]),
        "scale": 1 if "int" in dtype else None,
    }
    changed(model, in0=stored | {"zero_point": None}).main.inputs.clear()
    assert runs(model, "litert") == ("conversion-types" not in found(model, "error"))


@pytest.mark.parametrize("opcode", ["CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize("dtype", ACTIVATIONS)
@pytest.mark.parametrize("marked", [False, True])
def test_a_convolution_with_no_bias(opcode, dtype, marked):
    model = weighted(opcode, dtype, {"int16": "int8"}.get(dtype, dtype))
    model["layer/bias"].data *= 0
    values = samples(model)
    right = result("litert", model, values)
    model.operator("layer").inputs[2:] = [None] * marked
    works = observed("xnnpack", model, values, right) == RUNS
    for target in ("litert", "xnnpack", "gpu"):
        assert found(model, "error", target=target) == ([] if works else ["bias-length"])
        assert (placed(model, target).verdict != "refused") == works
