"""The per-layer summary, and `--layers`."""

import json
import pickle
import re
import subprocess
import sys
from math import log2
from unicodedata import east_asian_width

import numpy as np
import pytest

import qlint
from fixtures.builder import Details, Model
from fixtures.net import Net
from qlint.emit import FORMATS
from tests.support.helpers import ROOT, SAMPLES, command, lint

TARGETS = ["ethos-u55", "tflm", "ethos-u85"]


def layers(model, **options):
    return lint(model, layers=True, **options).layers


def table(source, **options):
    text = qlint.render(qlint.lint(source, config=False, layers=True, **options))
    return next(block for block in text.split("\n\n") if block.lstrip().startswith("op ")).split(
        "\n"
    )


def test_a_layer_has_its_types_range_and_weights():
    net = Net().conv("conv", 6).depthwise("depthwise").pool("pool")
    net["conv"].scale, net["conv"].zero_point = 0.5, -28
    conv, depthwise, pool = layers(net)
    assert (conv.name, conv.opcode, conv.arithmetic) == ("conv", "CONV_2D", "integer")
    assert (conv.input_type, conv.output_type, conv.range) == ("int8", "int8", (-50, 77.5))
    scales = net["conv/weights"].scale
    assert conv.weights == (
        *("int8", (6, 3, 3, 4), 216, "channel", 0, None, 6),
        *(scales.min(), scales.max(), 7.99),
    )
    assert depthwise.weights.axis == 3
    assert (pool.weights, pool.sources) == (None, (1,))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("depth", [4, 600], ids=["small", "large"])
@pytest.mark.parametrize(("kind", "axis"), [("conv", 0), ("depthwise", 3)])
def test_bits_are_those_of_the_weakest_channel(dtype, depth, kind, axis):
    net = Net((1, 4, 4, depth), dtype)
    for name, gain in (("a", 0.04), ("b", 0.3)):
        getattr(net, kind)(name, per_channel=False, gains=(1, gain))
    for layer in layers(net):
        weights = net[f"{layer.name}/weights"]
        steps = np.abs(weights.data - weights.zero_point[0])
        weakest = min(channel.max() for channel in np.moveaxis(steps, axis, 0))
        assert layer.weights.bits == round(log2(2 * weakest + 1), 2)


@pytest.mark.parametrize(("per_channel", "bits"), [(True, 7.99), (False, 0)])
def test_a_zero_channel_counts_only_where_it_shares_a_scale(per_channel, bits):
    net = Net().conv("conv", per_channel=per_channel)
    net["conv/weights"].data[0] = 0
    assert layers(net)[0].weights.bits == bits


def test_weights_are_seen_through_dequantize():
    net = Net(dtype="float32").conv("conv", weight_dtype="int8")
    stored = net["conv/weights"]
    unpacked = net.operator("conv").inputs[1] = net.main.tensor("real", stored.shape, "float32")
    net.main.op("DEQUANTIZE", [stored], [unpacked])
    net.main.operators.reverse()
    dequantize, conv = layers(net)
    assert (dequantize.weights, dequantize.arithmetic) == (None, "conversion")
    assert (conv.weights.type, conv.arithmetic, conv.range) == ("int8", "hybrid", None)


def test_blockwise_weights_show_their_block_size():
    net = Net((1, 64), "float32").dense("dense", weight_dtype="int4")
    weights = net["dense/weights"]
    scales = net.main.constant("scales", np.ones((4, 2)), "float16")
    weights.scale, weights.zero_point, weights.details = None, None, Details(scales, 32)
    assert "i4 blk32" in table(net.bytes())[1]


def test_a_row_has_placement_and_findings():
    net = Net().conv("conv", per_channel=False).dequantize("real").rescale("SIN", "sin")
    lines = table(net.bytes(), granularity="channel", target="ethos-u55")
    assert lines[0].split() == [
        *("op", "type", "layer", "act", "scale", "range"),
        *("weights", "bytes", "bits", "ethos-u55", "findings"),
    ]
    assert re.fullmatch(r" 0 +CONV_2D +conv +i8 .* i8 tensor +144 +7\.\d +yes +QL201", lines[1])
    assert re.fullmatch(r" 2 +SIN +sin +f32 +CPU .*QL602", lines[3])


@pytest.mark.parametrize("count", range(len(TARGETS) + 1))
def test_the_table_fits_100_columns(count):
    awkward = Net().conv("層" * 90, per_channel=False).dequantize("x" * 300).rescale("CUSTOM", "c")
    awkward.operator("c").custom_code = "Flex" * 5000
    awkward["層" * 90].scale = 1.2345e30
    for source in (awkward.bytes(), *sorted(SAMPLES.iterdir())):
        lines = table(source, granularity="channel", target=TARGETS[:count] or None)
        assert max(sum(1 + (east_asian_width(c) == "W") for c in line) for line in lines) <= 100
        assert all(target in "".join(lines) for target in TARGETS[:count])


def test_every_code_of_a_layer_is_shown():
    old = Net().conv("conv")
    new = Net(seed=1).conv("conv", per_channel=False)
    new["conv/bias"].scale *= 4
    options = {"granularity": "channel", "against": old.bytes()}
    codes = {finding.code for finding in lint(new, **options).findings}
    assert len(codes) > 2
    assert set(re.findall(r"QL\d+", " ".join(table(new.bytes(), **options)))) == codes


def test_baselined_findings_leave_the_table(tmp_path):
    Net().conv("known", per_channel=False).save(tmp_path / "m.tflite")
    options = "m.tflite", "--granularity", "channel"
    command(*options, "--write-baseline", "known.json", cwd=tmp_path)
    Net().conv("known", per_channel=False).conv("new", per_channel=False).save(
        tmp_path / "m.tflite"
    )
    run = command(
        *options, "--baseline", "known.json", "--layers", "--format", "json", cwd=tmp_path
    )
    rows = json.loads(run.stdout)["models"][0]["layers"]
    assert [(row["name"], row["findings"]) for row in rows] == [("known", []), ("new", ["QL201"])]


def odd_models():
    for scale in (float("nan"), float("inf"), 0.0, -1.0, 1e-45, 3e38):
        net = Net().conv("conv").conv("next", per_channel=False)
        net["input"].scale = net["conv"].scale = net["next/weights"].scale = scale
        net["conv/weights"].scale[1] = scale
        yield pytest.param(net, id=f"scale {scale}")
    for shape in ((), (0,), (4, 0, 3, 4), (-1, 3, 3, 4)):
        net = Net().conv("conv")
        net["conv"].shape = net["conv/weights"].shape = shape
        yield pytest.param(net, id=f"shape {shape}")
    net = Net().conv("conv")
    net["conv/weights"].axis = 9
    net.main.op("ADD", [], [])
    net.main.op("FULLY_CONNECTED", [net["conv"], None], [net["conv"]])
    yield pytest.param(net, id="bad axis, missing operands and a loop")
    yield pytest.param(Net(), id="no operators")
    yield pytest.param(Model(), id="no tensors")


@pytest.mark.parametrize("model", list(odd_models()))
def test_odd_models_break_no_view(model):
    healthy = Net().conv("conv").bytes()
    for new, old in ((model.bytes(), healthy), (healthy, model.bytes()), (model.bytes(),) * 2):
        report = qlint.lint(new, config=False, layers=True, against=old, target="ethos-u55")
        assert [model.error for model in report.models] == [None]
        views = {name: qlint.render(pickle.loads(pickle.dumps(report)), name) for name in FORMATS}
        json.loads(views["json"], parse_constant=pytest.fail)
        assert not re.search(r' d="[^"]*(nan|inf)', views["html"])
    assert report.models[0].comparison.changes == ()


def test_a_default_run_builds_and_imports_nothing_for_the_views():
    script = (
        "import sys, qlint; report = qlint.lint(sys.argv[1], config=False); "
        "qlint.render(report); qlint.render(report, 'json'); "
        "assert report.models[0].layers is None; print(*sys.modules)"
    )
    arguments = [sys.executable, "-c", script, SAMPLES / "yolo_int8_perchannel.tflite"]
    loaded = set(subprocess.check_output(arguments, cwd=ROOT, text=True).split())
    views = ("layers", "review", "changes", "runner.old_models", "emit.layer_table", "emit.html")
    assert loaded.isdisjoint({"jinja2", *(f"qlint.{name}" for name in views)})
