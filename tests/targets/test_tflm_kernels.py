"""Each TFLite Micro kernel, with each type and rank, against the real wheel."""

from itertools import product

import pytest

from qlint.ir.ops import LAYERS
from qlint.reader.model.schemas import TFLITE
from qlint.targets import find_target
from qlint.targets.tflm.loading import SHIPPED_CUSTOM
from tests.support.runtimes import run
from tests.support.specimens import (
    CALLS,
    OPCODES,
    SHAPE,
    codes,
    custom,
    feed,
    idle,
    layer,
    layouts,
    placed,
    retype,
    runs,
    single,
    specimen,
    usual_type,
)


@pytest.mark.parametrize("opcode", OPCODES)
def test_a_kernel_takes_the_types_that_the_wheel_takes(opcode):
    dtypes = ["float32", "int8", "int16", "uint8"]
    if opcode not in LAYERS:
        dtypes += ["int32", "int64", "uint32", "bool", "float16"]
    assert [dtype for dtype in dtypes if runs(specimen(opcode, dtype))]


@pytest.mark.parametrize("opcode", ["CAST", "QUANTIZE", "DEQUANTIZE"])
def test_a_conversion_takes_the_pairs_that_the_wheel_takes(opcode):
    outcomes = set()
    for pair in product(("float32", "int8", "uint8", "int16", "int32", "int64", "bool"), repeat=2):
        model = specimen(opcode)
        for tensor, dtype in zip(model.main.tensors, pair, strict=True):
            retype(tensor, dtype)
            tensor.scale = 0.5 if "int" in dtype else None
        outcomes.add(runs(model))
    assert outcomes == {True, False}


@pytest.mark.parametrize("opcode", LAYERS)
def test_a_layer_takes_the_weights_that_the_wheel_takes(opcode):
    cases = product(("float32", "int8", "int16"), ("int8", "int4", "uint8"), (True, False))
    models = [layer(opcode, d, weight_dtype=w, per_channel=each) for d, w, each in cases]
    assert set(map(runs, models)) == {True, False}


# With another rank, these pools read past their shapes, so the wheel's answer is left to chance.
@pytest.mark.parametrize("opcode", sorted(set(layouts(SHAPE)) - {"AVERAGE_POOL_2D", "MAX_POOL_2D"}))
def test_a_kernel_takes_the_ranks_that_the_wheel_takes(opcode):
    dtype = usual_type(opcode)
    shapes = [(*[1] * 6, 2, 2, 2)[-rank:] for rank in range(1, 10)]
    assert [shape for shape in shapes if runs(specimen(opcode, dtype, shape))]


@pytest.mark.parametrize("opcode", [*layouts(SHAPE), *LAYERS])
def test_the_operands_that_must_be_constant_are_the_wheels(opcode):
    dtype = usual_type(opcode)
    for place, tensor in enumerate(specimen(opcode, dtype).main.tensors):
        if tensor.data is not None:
            model = specimen(opcode, dtype)
            inputs = [*feed(model), tensor.data.astype(tensor.dtype)]
            model.main.tensors[place].data = None
            model.main.inputs.append(model.main.tensors[place])
            assert runs(model, inputs) or "computed-shape" in codes(model)


@pytest.mark.parametrize("opcode", [opcode for opcode in OPCODES if opcode not in CALLS])
def test_a_subgraph_that_never_runs_counts_only_if_it_stops_loading(opcode):
    for dtype in (usual_type(opcode), "uint8"):
        model = idle(specimen(opcode, dtype))
        assert runs(model) == bool(placed(model).remarks)


def test_the_wheel_has_no_builtin_kernel_that_the_table_lacks():
    table = set(find_target("tflm").operators)
    assert table == {*OPCODES, "CUSTOM"}
    for opcode in set(TFLITE.opcodes.values()) - table:
        model = single(opcode, "float32", [(4,)], (4,))
        assert "Didn't find op" in run("tflm", model).message, opcode
        assert codes(model) == {"unsupported-operator"}


@pytest.mark.parametrize("name", [*sorted(SHIPPED_CUSTOM), "MyOperator", "FlexErf"])
def test_the_custom_kernels_that_need_no_caution_are_in_the_wheel(name):
    model = custom(name, "float32")
    missing = "Failed to get registration" in run("tflm", model).message
    assert bool(codes(model) & {"custom-operator", "flex-operator"}) == missing
