"""Models from TFLite Micro's `compress()`: judged as before it, and as the wheel runs them."""

import random

import numpy as np
import pytest

import qlint
from fixtures.containers import mutations
from fixtures.net import Net
from qlint.reader.model import storage
from qlint.reader.model.decode import read_model
from qlint.targets.framework.constraints import Outcome
from tests.support import vela
from tests.support.compression import Compressed, behind_decode
from tests.support.helpers import found, lint, need_package
from tests.support.runtimes import run
from tests.support.specimens import OPCODES, codes, feed, layer, placed, runs, specimen

WEIGHTS = "layer/weights"


def binned(net, levels=15):
    """Give all weights few enough values to be compressed."""
    for tensor in net.main.tensors:
        if tensor.name.endswith("/weights"):
            step = np.abs(tensor.data).max() // levels or 0.01
            tensor.data = np.round(tensor.data / step).clip(-levels, levels) * step
    return net


def compressed(net):
    """Every weight and bias, with a table for each scale."""
    constants = [t for t in net.main.tensors if t.name.endswith(("/weights", "/bias"))]
    return Compressed(net, {t.name: t.axis if np.size(t.scale) > 1 else None for t in constants})


def network(**options):
    net = Net().conv("conv", 16, **options).depthwise("dw", **options)
    return binned(net.flatten("flat").dense("fc", **options))


def wiped():
    return network(per_channel=False, gains=(1, 1e-3, 1e-3, 1e-3))


def off_bias():
    net = network()
    net["dw/bias"].scale = net["dw/bias"].scale * 50
    return net


def sites(model, **options):
    return [
        (f.rule.name, f.level, [(s.layer, s.found, s.expected, s.details) for s in f.sites])
        for f in lint(model, ignore="QL006", **options).findings
    ]


@pytest.mark.parametrize(
    ("net", "options", "rule"),
    [
        (network(), {"granularity": "layer"}, "per-channel-weights"),
        (network(per_channel=False), {"granularity": "channel"}, "per-tensor-weights"),
        (wiped(), {}, "wiped-channels"),
        (off_bias(), {}, "bias-scale"),
    ],
)
def test_findings_are_those_from_before(net, options, rule):
    assert rule in found(net, **options)
    assert sites(compressed(net), **options) == sites(net, **options)


@pytest.mark.parametrize("net", [network(), wiped(), binned(Net(dtype="float32").conv("conv"))])
def test_the_summary_is_that_from_before(net):
    def weights(model):
        report = lint(model, layers=True)
        return report.scheme, report.granularity, [e.weights for e in report.layers if e.weights]

    assert weights(compressed(net)) == weights(net)


def test_only_tflite_micro_runs_it():
    model = compressed(network())
    assert run("litert", model).status == "refuses"
    assert [(f.level, f.cause) for f in lint(model).findings] == [("warning", "tflm-decode")]
    assert np.array_equal(run("tflm", model).outputs, run("tflm", network()).outputs)
    assert found(model, target="tflm") == []


@pytest.mark.parametrize("bits", range(1, 8))
@pytest.mark.parametrize("axis", [None, 0, 2])
def test_values(monkeypatch, bits, axis):
    monkeypatch.setattr(storage, "_CHUNK_ELEMENTS", 11)
    dice, model = np.random.default_rng(bits), specimen("RELU")
    dtype = ("int8", "int16", "int32", "int64", "float32")[bits % 5]
    values = dice.choice(dice.integers(-128, 128, 1 << bits), (3, 5, 7))
    model.main.outputs.append(model.main.constant("c", values, dtype))
    tensors = read_model(memoryview(Compressed(model, {"c": axis}, bits).bytes())).tensors
    (decoded,) = [tensor for tensor in tensors if tensor.decoding]
    assert decoded.values().tolist() == values.ravel().tolist()


@pytest.mark.parametrize("axis", [None, 0, 3])
@pytest.mark.parametrize("opcode", ["CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize(("dtype", "per_channel"), [("int8", 1), ("int8", 0), ("float32", 0)])
@pytest.mark.parametrize("levels", [1, 15])  # with few, every channel has the same table
def test_tables_must_follow_the_scales(axis, opcode, dtype, per_channel, levels):
    net = binned(layer(opcode, dtype, per_channel=per_channel), levels)
    model = Compressed(net, {WEIGHTS: axis})
    right = np.array_equal(run("tflm", model).outputs, run("tflm", net).outputs)
    assert codes(model) == (set() if right else {"decode-tables"})


OPERANDS = [
    (opcode, tensor.name)
    for opcode in OPCODES
    for tensor in specimen(opcode).main.tensors
    if tensor.data is not None and 0 < len(np.unique(tensor.data)) <= 128
]


@pytest.mark.parametrize(("opcode", "name"), OPERANDS)
def test_the_wheel_decides_which_operands_may_be_decoded(opcode, name):
    before = specimen(opcode)
    if runs(model := behind_decode(before, name)):
        outputs = (run("tflm", each, feed(each)).outputs for each in (model, before))
        assert all(map(np.array_equal, *outputs))


def dense():
    return behind_decode(layer("FULLY_CONNECTED", "int8"), WEIGHTS)


def with_header(place, value):
    model = dense()
    model.main["tables"].data[place] = value
    return model


def spare(dtype="int8", **fields):
    model = specimen("RELU")
    model.main.constant("c", np.ones((2, 2, 2)), dtype, **fields)
    return behind_decode(model, "c")


def test_what_the_wheel_refuses():
    assert not any(runs(with_header(*change)) for change in ((0, 3), (0, 127), (1, 2), (4, 2)))
    types = "bool", "int8", "int16", "int32", "int64", "float32", "uint8", "float16", "uint32"
    assert [dtype for dtype in types if not runs(spare(dtype))] == ["uint8", "float16", "uint32"]
    assert [runs(spare(scale=[1, 1], axis=axis)) for axis in range(3)] == [True, False, True]
    assert not runs(spare(scale=1, axis=2))
    odd, empty = dense(), dense()
    odd.main.operators[0].inputs.pop()
    empty.main["indices"].data = None
    assert (runs(odd), runs(empty)) == (False, False)


def test_another_method_is_said_to_be_unread():
    model = with_header(0, 200)
    assert codes(model) == codes(model, outcome=Outcome.CAUTION) == {"decode-method"}
    assert [f.cause for f in lint(model).findings] == ["tflm-decode", "undecoded"]
    assert "per-channel-weights" in found(model, granularity="layer")


def test_a_header_without_an_axis():
    model = behind_decode(layer("DEPTHWISE_CONV_2D", "int8"), WEIGHTS)
    model.main["tables"].data[5] &= 7
    assert runs(model)
    assert found(model, target="tflm") == []


def test_too_few_indices():
    model = dense()
    indices = model.main["indices"]
    indices.data, indices.shape = indices.data[:-2], (len(indices.data) - 2,)
    assert found(model, "error") == ["buffer-size"]


@pytest.mark.parametrize("opcode", ["CONV_2D", "FULLY_CONNECTED"])
def test_to_vela_the_weights_are_computed(opcode):
    need_package("ethosu")
    model = behind_decode(layer(opcode, "int8"), WEIGHTS)
    assert vela.compiled(model, "ethos-u55-128")[0] == vela.predicted(placed(model, "ethos-u55"))


def test_changed_bytes_cause_no_internal_error():
    for data in mutations(dense().bytes(), 300, random.Random(0)):
        (report,) = qlint.lint(data, config=False, target="tflm", layers=True).models
        assert "internal" not in (report.error or "")
