"""The predicted arena, against what the tflite-micro wheel allocates."""

import random
from copy import copy
from itertools import count, islice

import pytest

from fixtures.builder import Model
from fixtures.net import Net
from tests.support.arenas import measured
from tests.support.compression import behind_decode
from tests.support.helpers import need_package
from tests.support.sketches import damage, random_model
from tests.support.specimens import OPCODES, codes, idle, layer, placed, specimen, usual_type

need_package("tflite_micro")

PADDING = 64  # between the interpreter's structures, which the prediction does not follow


def assert_agreement(models):
    arenas = [placed(model).arena for model in models]
    tight = measured(models, [arena.enough for arena in arenas])
    for model, arena, real in zip(models, arenas, tight, strict=True):
        about = [op.opcode for op in model.main.operators], arena[:4], real
        assert real, about
        assert arena.activations == real[0], about
        assert abs(arena.total - real[1]) <= PADDING, about


def repeated(model, opcode):
    """Enough copies that a few bytes too many for each would show."""
    operators = model.main.operators
    operators += [copy(next(op for op in operators if op.opcode == opcode)) for _ in range(32)]
    return model


def test_every_kernel_with_each_type():
    pairs = [(op, dtype) for op in OPCODES for dtype in {usual_type(op), "int16", "float32"}]
    models = [repeated(specimen(op, dtype), op) for op, dtype in sorted(pairs)]
    assert_agreement([model for model in models if not codes(model)])


def test_int4_weights_are_unpacked_into_scratch():
    opcodes = "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"
    assert_agreement([layer(op, "int8", weight_dtype="int4", per_channel=False) for op in opcodes])


def test_compressed_weights_are_decoded_into_the_arena():
    assert_agreement([behind_decode(layer("FULLY_CONNECTED", "int8"), "layer/weights")])


def test_tensors_that_no_run_uses_take_room():
    spare = Net().conv("conv")
    for n in range(3):
        spare.main.tensor(f"spare{n}", (1000,))
    assert_agreement([spare, idle(Net((1, 32, 32, 4)).conv("conv"))])


def test_random_models():
    models = (random_model(f"arena {n}", length=8, dtypes=("int8", "float32")) for n in count())
    assert_agreement(list(islice((model for model in models if not codes(model)), 40)))


def tangle(seed, length=60, reach=12):
    """Tensors of many sizes and lifetimes, which leave the planner gaps to fill."""
    dice, model = random.Random(seed), Model()
    main = model.main
    main.input("input", (8,), "float32")
    for n in range(length):
        parts = dice.choices(main.tensors[-reach:], k=dice.randint(1, 3))
        if (size := sum(part.shape[0] for part in parts)) < 500:
            main.op("CONCATENATION", parts, [main.tensor(f"t{n}", (size,), "float32")])
        else:
            main.op("RESHAPE", main.inputs, [main.tensor(f"t{n}", (8,), "float32")])
    main.outputs = main.tensors[-2:]
    return model


def test_random_lifetimes():
    models = [tangle(seed) for seed in range(20)]
    assert_agreement(models)
    arenas = [placed(model).arena for model in models]
    assert any(arena.activations > arena.peak.bytes for arena in arenas)


def test_too_many_tensors_at_once_give_a_lower_bound():
    model = tangle(0, length=1000, reach=1000)
    model.main.outputs = list(model.main.tensors)
    arena = placed(model).arena
    assert "the gaps" in arena.omitted[0]
    assert arena.activations == arena.peak.bytes <= measured([model])[0][0]


def calling(callees):
    model = specimen("RELU")
    model.subgraphs += [specimen("RELU").main for _ in callees[1:]]
    for subgraph, indices in zip(model.subgraphs, callees, strict=True):
        for index in indices:
            subgraph.op("CALL_ONCE", [], [], init_subgraph_index=index)
    return model


@pytest.mark.parametrize("callees", [[[1], [2], [1]], [*([n, n] for n in range(1, 50)), []]])
def test_calls_without_end_leave_the_arena_unknown(callees):
    placement = placed(calling(callees))
    assert placement.arena is None
    assert "call each other" in placement.remarks[-1]


def test_damaged_models_get_an_arena_or_a_reason():
    for seed in range(300):
        model = random_model(f"damaged arena {seed}", length=2, dtypes=("int8", "float32"))
        damage(model)
        placement = placed(model)
        if placement.verdict != "refused" and not placement.no_arena:
            assert placement.arena.total > placement.arena.activations >= 0
