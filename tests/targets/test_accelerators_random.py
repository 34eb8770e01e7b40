"""Seeded random models on the real XNNPACK and GPU, and damaged ones, which must not raise."""

import pytest

from tests.support.accelerators import KINDS, agreed, need_gpu, working_model
from tests.support.sketches import RECIPES, Sketch, damage, random_model
from tests.support.specimens import placed

ACCELERATORS = ("xnnpack", "gpu")
# LiteRT does not run these recipes: they read a variable first, or have arbitrary scales.
UNRUNNABLE = ("ASSIGN_VARIABLE", "READ_VARIABLE", "UNIDIRECTIONAL_SEQUENCE_LSTM")
OPCODES = [opcode for opcode in RECIPES if opcode not in UNRUNNABLE]


@pytest.fixture(scope="module", params=ACCELERATORS)
def accelerator(request):
    if request.param == "gpu":
        need_gpu()
    return request.param


@pytest.mark.parametrize("opcode", OPCODES)
def test_operator(accelerator, opcode):
    agreed(accelerator, working_model(opcode, KINDS[0], opcode))


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("seed", range(12))
def test_model(accelerator, kind, seed):
    agreed(accelerator, working_model(f"{kind} {seed}", kind))


@pytest.mark.parametrize(
    ("dtype", "left"),
    [
        ("float32", {"xnnpack": [], "gpu": [0, 1, 2]}),
        ("int32", {"xnnpack": [0, 1, 2, 3], "gpu": [0, 1, 2]}),
    ],
)
def test_variables(accelerator, dtype, left):
    s = Sketch()
    x = s.input((1, 4), dtype)
    handle = s.op("VAR_HANDLE", [], s.tensor((), "resource"), shared_name="state")
    s.main.op("ASSIGN_VARIABLE", [handle, x], [])
    s.moved(
        "MUL", s.op("READ_VARIABLE", [handle], s.tensor(x.shape, dtype)), x.shape, x, **s.fused()
    )
    assert agreed(accelerator, s) == left[accelerator]


@pytest.mark.parametrize("opcode", RECIPES)
def test_damaged_models_get_a_verdict(opcode):
    for seed in range(5):
        model = random_model(f"{opcode} {seed}", opcode, length=3)
        for _ in range(3):
            damage(model)
        for name in ACCELERATORS:
            placement = placed(model, name)
            assert (placement.verdict == "accepted") == (not placement.outcomes)
