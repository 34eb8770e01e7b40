"""The GPU's partition, refusals and advice, against LiteRT's WebGPU accelerator on lavapipe."""

import pytest

from fixtures.net import Net
from tests.support.accelerators import (
    REFUSED,
    agreed,
    need_gpu,
    predicted,
    with_half_weights,
    working_model,
)
from tests.support.helpers import ROOT, SAMPLES, command, lint
from tests.support.sketches import Sketch
from tests.support.specimens import codes


@pytest.fixture(scope="module", autouse=True)
def _gpu():
    need_gpu()


def chain(steps):
    """One operator for each letter: the GPU takes `g`, and not `c`."""
    net = Net(dtype="float32")
    for index, step in enumerate(steps):
        net.rescale({"g": "TANH", "c": "LOG_SOFTMAX"}[step], f"step{index}")
    return net


def fallbacks(model):
    return lint(model, target="gpu", select="QL602").findings


@pytest.mark.parametrize(
    ("steps", "left"),
    [("ggcg", [2, 3]), ("gcgg", [0, 1]), ("ggcgg", [2, 3, 4]), ("cgggcg", [0, 4, 5]), ("c", [0])],
)
def test_only_the_first_largest_partition_is_taken(steps, left):
    assert agreed("gpu", chain(steps)) == left


def test_a_branch_that_is_left_does_not_split_the_rest():
    net = chain("gg")
    trunk = net.last
    branch = net.rescale("LOG_SOFTMAX", "branch").last
    net.then("TANH", [trunk], net.like("end", trunk)).main.outputs.append(branch)
    assert agreed("gpu", net) == [2]


@pytest.mark.parametrize(
    ("steps", "changed", "advice"),
    [
        ("gcggcgggg", "gcggggggg", "changing op 4 (LOG_SOFTMAX) wins back 3 operators"),
        (
            "ggggcgcgggccggg",
            "ggggcgcgggggggg",
            "changing op 10 (LOG_SOFTMAX) and 1 other that it rejects wins back 4 operators",
        ),
    ],
)
def test_the_change_that_it_advises_wins_back_what_it_says(steps, changed, advice):
    gain = len(agreed("gpu", chain(steps))) - len(agreed("gpu", chain(changed)))
    assert advice.endswith(f" {gain} operators")
    assert any(advice in finding.help for finding in fallbacks(chain(steps)))


def test_the_verdict_names_the_operator_to_change_and_the_backend():
    done = command("yolo_int8_perchannel.tflite", "--target", "gpu", cwd=SAMPLES)
    (line,) = (line for line in done.stdout.splitlines() if line.startswith("  gpu"))
    assert "23 of 44 operators" in line
    assert "op 24 (TILE) and 4 others that it rejects wins back 21 operators" in line
    assert "only the WebGPU backend was checked" in line
    assert line.strip() in (ROOT / "docs/targets.md").read_text()


def test_float16_weights_are_left_only_in_a_split_model_and_are_a_note():
    def net():
        return Net(dtype="float32").conv("first").conv("second")

    assert agreed("gpu", with_half_weights(net())) == []
    split = with_half_weights(net().rescale("LOG_SOFTMAX", "end"))
    assert agreed("gpu", split) == [0, 1, 2, 3, 6]
    assert [finding.level for finding in fallbacks(split)] == ["warning", "note"]


def computed(net, name):
    net[name].data = None
    net.main.inputs.append(net[name])
    return net


def with_state():
    net = Net(dtype="float32")
    state = net.main.tensor("state", net.last.shape, "float32", variable=True)
    return net.rescale("ADD", "sum", state)


def with_int16_constant():
    s = Sketch()
    x = s.input((1, 4), "int16")
    s.moved("MAXIMUM", x, x.shape, s.constant((4,), "int16", like=x))
    return s


@pytest.mark.parametrize(
    ("code", "build"),
    [
        ("dynamic-tensor", lambda: computed(Net().flatten("flat"), "flat/1")),
        ("variable-tensor", with_state),
        ("int16-constant", with_int16_constant),
        ("bias-on-gpu", lambda: computed(Net(dtype="float32").conv("conv"), "conv/bias")),
    ],
)
def test_refusal(code, build):
    assert agreed("gpu", build()) == REFUSED
    assert code in codes(build(), "gpu")
    assert lint(build(), target="gpu", select="QL601").findings


def test_a_shape_that_litert_works_out_in_advance_is_not_dynamic():
    s = Sketch()
    x = s.input((2, 4), "float32")
    s.moved("RESHAPE", x, x.shape, s.op("SHAPE", [x], s.tensor((2,), "int32"), out_type="int32"))
    assert agreed("gpu", s) == [0, 1]


@pytest.mark.parametrize(
    ("opcode", "newest"),
    [("SELECT", 1), ("TANH", 2), ("RESIZE_BILINEAR", 3), ("PAD", 5), ("CONV_2D", 6)],
)
def test_both_sides_of_a_version_limit(opcode, newest):
    models = (working_model(seed, "one operator", opcode) for seed in range(50))
    model = next(model for model in models if predicted("gpu", model) == [])
    for version, left in (newest, []), (newest + 1, [0]):
        model.main.operators[0].version = version
        assert agreed("gpu", model) == left
