"""Which layers did the damage and why, what sparing them gives, and how that is reported."""

import ast
import json
import re
from html import unescape
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import qlint
from qlint.emit import FORMATS
from qlint.ir.graph import Graph
from qlint.ir.ops import Trait
from qlint.measure import recipes
from qlint.reader.model.decode import read_model
from tests.support.helpers import ROOT, command
from tests.support.measuring import DIGITS, FLOAT, RUINED, chain, measured, verdicts


def blamed(model):
    return {(culprit.layer, culprit.cause) for culprit in model.accuracy.culprits}


@pytest.mark.parametrize("weak", [0, 2, 4])
def test_a_coarse_activation_is_laid_to_the_layers_on_both_sides(weak):
    net = chain(weak)
    model = measured(net.quantized("int8"), samples=net.samples)
    assert blamed(model) == {(f"dense{n}", "rounding") for n in (weak, weak + 1)}
    assert model.accuracy.outputs[0].snr_db < 8 < 25 < model.accuracy.measured.spared.snr_db


def test_dynamic_range_rounds_only_what_a_layer_reads():
    net = chain(weak=2)
    assert blamed(measured(net.quantized("dynamic"), samples=net.samples)) == {
        ("dense3", "rounding")
    }


def test_weights_are_told_from_rounding():
    net = chain(weak=2)
    model = measured(
        net.quantized("int16", per_channel=False),
        samples=net.samples,
        reference=net.quantized("float").bytes(),
    )
    assert blamed(model) == {("dense2", "weights")}
    assert model.accuracy.measured.spared.snr_db > 25


def test_a_wrong_calibration_is_clipping():
    net = chain()
    model = measured(net.quantized("int8", calibration=0.1), samples=net.samples)
    assert {cause for _, cause in blamed(model)} == {"clipping"}
    assert "calibrate on real data" in model.findings[0].help


class Quantizer:
    """Picks layers as LiteRT Quantizer does."""

    def __init__(self, names):
        self.names, self.spared = names, []

    def update_quantization_recipe(self, regex, operation, algorithm_key):
        assert algorithm_key == "no_quantize"
        matching = [name for name in self.names if re.search(regex, f"{name};")]
        self.spared += matching if operation == "*" else [operation]


HOSTILE = ['a/x"); f(", ', "a/<b>`@u\n```\n::error::\x1b[2J\\"]


def renamed(names):
    net = chain(weak=0, length=len(names))
    model = net.quantized("int8")
    for operator, name in zip(model.main.operators, names, strict=True):
        operator.outputs[0].name = name
    return qlint.lint(model.bytes(), samples=net.samples, layers=True)


@pytest.mark.parametrize(
    "names", [["a/b.c[0];1", "a/dense", "z/a/dense", "a/b.c[0];12"], [*HOSTILE, "last"]]
)
def test_the_lines_to_paste_pick_exactly_the_culprits(names):
    text = qlint.render(renamed(names))
    quantizer = Quantizer(names)
    exec(re.search(r"(?ms)^for layer in .*?\n\n", text)[0], {"q": quantizer})
    assert quantizer.spared == [*names[:2], "INPUT"]


def test_lines_for_pt2e_pick_the_modules_in_the_float_model():
    quantized, original = (
        Graph(read_model(memoryview((ROOT / f"fixtures/converters/{name}.tflite").read_bytes())))
        for name in ("pt2e", "float_pytorch")
    )
    lines = recipes.sparing(
        quantized, quantized.select("CONV_2D"), recipes.quantizer_for(quantized)
    )
    quantizer = Quantizer([node.layer for node in original.select(Trait.LAYER)])
    exec("\n".join(lines), {"q": quantizer})
    assert quantizer.spared == [node.layer for node in original.select("CONV_2D")]


def test_a_model_that_was_trained_rounded_gets_no_lines_for_the_debugger():
    net = chain(weak=0, length=3)
    model = net.quantized("int8")
    model.main.tensors[1].name += "/FakeQuantWithMinMaxVars"
    model.description = "MLIR Converted."
    (finding,) = measured(model, samples=net.samples).findings[:1]
    assert (finding.code, finding.snippet) == ("QL701", [])
    assert "quantize_annotate_layer" in finding.help


def test_names_in_the_lines_stay_text():
    report = renamed([*HOSTILE, "last"])
    code = "\n".join(report.findings[0].snippet)
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(qlint.render(report, "markdown"))
    assert next(token for token in tokens if token.type == "code_block").content.strip() == code
    page = qlint.render(report, "html")
    assert unescape(re.search("(?s)<code>([^<]*)</code></pre>", page)[1]) == code
    assert "\x1b" not in qlint.render(report)


def test_tensorflows_lines_name_the_layers():
    model = measured(RUINED, samples=DIGITS, layers=True)
    spared = ast.literal_eval(ast.parse("\n".join(model.findings[0].snippet)).body[0].value)
    whole = {layer.short_name: layer.name for layer in model.layers}
    assert sorted(spared) == sorted(whole[culprit.layer] for culprit in model.accuracy.culprits)


def test_every_format_has_the_finding_and_the_views_have_the_damage():
    report = qlint.lint(RUINED, samples=DIGITS, reference=FLOAT, layers=True)
    views = {format: qlint.render(report, format) for format in FORMATS}
    assert [format for format, text in views.items() if "QL701" not in text] == []
    (model,) = json.loads(views["json"], parse_constant=pytest.fail)["models"]
    assert {"name", "snr_db", "cosine", "agreement"} <= model["accuracy"]["outputs"][0].keys()
    assert {"subgraph", "operator", "layer", "snr_db"} <= model["accuracy"]["culprits"][0].keys()
    assert max(layer["snr_db"] for layer in model["layers"]) < 6
    assert re.search(r"bits +dB +findings", views["text"])
    assert "Signal to noise" in views["html"]


def test_an_ignore_hides_it():
    settings = f'samples = "{DIGITS.as_posix()}"\n[[ignores]]\nrule = "accuracy"\nreason = "known"'
    Path("qlint.toml").write_text(settings)
    (model,) = qlint.lint(RUINED.read_bytes()).models
    assert (verdicts(model), model.ignored) == ([], len(model.accuracy.culprits))


def test_a_baseline_hides_it_whichever_layers_are_to_blame():
    options = "m.tflite", "--samples", "synthetic", "--select", "QL701", "--fail-on", "warning"
    chain(weak=1).quantized("int8").save("m.tflite")
    assert command(*options, cwd=".").returncode == 1
    command(*options, "--write-baseline", "known.json", cwd=".")
    chain(weak=3).quantized("int8").save("m.tflite")
    done = command(*options, "--baseline", "known.json", cwd=".")
    assert (done.returncode, "notice" in done.stdout) == (0, False)


def test_the_old_model_of_a_comparison_is_not_run():
    model = measured(RUINED, samples=DIGITS, against=RUINED)
    assert (model.comparison.new, verdicts(model)) == ((), [("QL701", "error")])
