"""Each kernel with each type, and each operator version, against the pinned LiteRT."""

import pytest

from qlint.ir.ops import LAYERS
from qlint.kernels import litert
from qlint.kernels.fact import RUNS
from qlint.kernels.releases import versions
from tests.kernels.observe import broken, observed, result, samples, version_faults
from tests.kernels.probes import (
    PLAIN,
    RECURRENT,
    TYPES,
    WEIGHTED,
    converting,
    in_float,
    plain,
    weighted,
)
from tests.support.helpers import found
from tests.support.specimens import changed, retype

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
