"""Help fits the converter that made the model, and the operators of the finding."""

import json
import re

import pytest

import qlint
from fixtures.net import Net
from qlint.analysis.scheme import SCHEMES
from qlint.remedies.choosing import has_label
from qlint.remedies.table import CANNOT, LABELS, QUANTIZER, TOPICS
from tests.support.examples import per_tensor, relu
from tests.support.helpers import ROOT, command

FIXTURES = ROOT / "fixtures"
MADE = FIXTURES / "converters"


def checked(model, **options):
    (report,) = qlint.lint(model, config=False, **options).models
    return report


def help_of(model, code, **options):
    return next(it.help for it in checked(model, **options).findings if it.code == code)


def labels(help):
    return [line.partition(":")[0] for line in help.splitlines() if has_label(line)]


@pytest.mark.parametrize(
    ("file", "converter", "framework"),
    [
        ("digits/float.tflite", "tensorflow", "tensorflow"),
        ("digits/int8.tflite", "tensorflow", "tensorflow"),
        ("converters/qat_untrained.tflite", "tensorflow-qat", "tensorflow"),
        ("converters/quantizer_keras.tflite", "litert-quantizer", "tensorflow"),
        ("converters/quantizer_pytorch.tflite", "litert-quantizer", "pytorch"),
        ("converters/quantized_table.tflite", "litert-quantizer", "pytorch"),
        ("converters/pt2e.tflite", "pt2e", "pytorch"),
        ("converters/float_pytorch.tflite", "litert-torch", "pytorch"),
        ("models/tico_cnn_u8_channel.circle", "tico", "pytorch"),
    ],
)
def test_the_converter_is_told_from_the_file(file, converter, framework):
    model = checked(FIXTURES / file)
    assert (model.converter, model.framework) == (converter, framework)


def described(description, format="tflite", dtype="int8", metadata=()):
    net = Net(dtype=dtype).conv("conv", per_channel=False)
    net.description, net.format, net.metadata = description, format, list(metadata)
    return net.bytes()


@pytest.mark.parametrize(
    ("model", "converter"),
    [
        (described(None), None),
        (described("MLIR Converted." * 1000), None),
        (described(b"\xff\xfe"), None),
        (described("MLIR Converted.", dtype="uint8"), None),
        (described("MLIR Converted.", dtype="uint8", metadata=["CONVERSION_METADATA"]), None),
        (described("ONE-luci/export", "circle", "uint8"), "one"),
        (described("ONE-luci/export", "circle", "int8"), None),
        (described("ONE-tflite2circle", "circle", "uint8"), None),
    ],
    ids=range(8),
)
def test_it_is_not_guessed(model, converter):
    report = checked(model)
    assert (report.error, report.converter) == (None, converter)


def test_json_names_it_with_no_findings_and_text_does_not_look(tmp_path):
    file = FIXTURES / "digits/int8.tflite"
    (model,) = json.loads(command(file, "--format", "json", cwd=tmp_path).stdout)["models"]
    assert (model["findings"], model["converter"]) == ([], "tensorflow")
    imports = command(file, cwd=tmp_path, env={"PYTHONVERBOSE": "1"}).stderr
    assert "import 'qlint.emit.text'" in imports
    assert not re.search(r"import 'qlint\.(remedies|analysis\.converter|emit\.repeats)", imports)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (FIXTURES / "models/mobilenet_int8_pertensor.tflite", ["TensorFlow"]),
        (MADE / "quantizer_pytorch.tflite", ["LiteRT Quantizer"]),
        (MADE / "pt2e.tflite", ["PT2E"]),
        (described("ONE-luci/export", "circle", "uint8"), ["ONE"]),
        (described(None), ["TensorFlow", "TensorFlow QAT", "LiteRT Quantizer", "PT2E"]),
    ],
    ids=range(5),
)
def test_help_is_for_that_converter_or_else_for_all(model, expected):
    assert labels(help_of(model, "QL201", granularity="channel")) == expected


def test_what_a_converter_cannot_do_is_left_to_the_quantizer():
    help = help_of(MADE / "pt2e.tflite", "QL502", scheme="int16")
    assert labels(help) == ["LiteRT Quantizer, on the float .tflite"]


@pytest.mark.parametrize(
    ("dtype", "call"),
    [
        ("int8", 'add_static_config(".*", "FULLY_CONNECTED", 8, 8, '),
        ("int16", 'add_static_config(".*", "FULLY_CONNECTED", 16, 8, '),
        ("float32", 'add_dynamic_config(".*", "FULLY_CONNECTED", 8, '),
    ],
)
def test_the_line_for_one_scale_keeps_the_models_scheme(dtype, call):
    net = Net((1, 8), dtype).dense("fc", weight_dtype="int8")
    assert call in help_of(net.bytes(), "QL203", granularity="layer")


def test_a_dynamic_range_depthwise_layer_is_not_told_to_take_one_scale():
    net = Net(dtype="float32").depthwise("dw", weight_dtype="int8")
    help = help_of(net.bytes(), "QL203", granularity="layer")
    assert "DEPTHWISE_CONV_2D=any" in help
    assert "TENSORWISE" not in help


def test_a_trained_model_is_told_of_no_switch_and_no_calibration():
    model = checked(MADE / "qat_untrained.tflite", granularity="channel")
    assert [labels(finding.help) for finding in model.findings] == [["TensorFlow QAT"]] * 2
    assert not any(re.search("_experimental|calibrate", it.help) for it in model.findings)


@pytest.mark.parametrize("code", ["QL510", "QL602"])
def test_help_names_only_the_findings_operators(code):
    findings = checked(MADE / "square.tflite", target="ethos-u55").findings
    helps = "\n".join(finding.help for finding in findings if finding.code == code)
    assert set(re.findall(r"\b[A-Z_]{3,}\b", helps)) == {"SQUARE"}


def test_operators_that_no_remedy_fits_get_the_usual_help():
    net = Net().copy("TILE", "tile", [1, 1, 1, 1]).rescale("GELU", "gelu")
    first, *_, last = help_of(net.bytes(), "QL601", target="tflm").splitlines()
    assert first.startswith("TILE: ")
    assert last.startswith("for the rest, ")


def test_quantizing_is_no_remedy_where_the_target_lacks_the_operator():
    net = Net().conv("a").dequantize("f").rescale("SQRT", "s").quantize("q").conv("b")
    findings = checked(net.bytes(), target="ethos-u55").findings
    helps = {finding.cause: finding.help for finding in findings}
    assert "SQRT can be quantized" in helps["SQRT"]
    assert "can be quantized" not in helps["unsupported-operator"]


def test_a_float_table_gets_the_line_that_made_the_quantized_one():
    assert '"EMBEDDING_LOOKUP", 8)' in help_of(MADE / "float_table.tflite", "QL511")
    assert checked(MADE / "quantized_table.tflite").findings == []
    assert "gives floats" in help_of(MADE / "quantized_table.tflite", "QL511", scheme="int8")


@pytest.mark.parametrize("format", ["text", "markdown"])
def test_a_report_gives_each_help_once(format):
    models = [per_tensor().bytes(), relu(in_float=True).bytes()] * 3
    report = qlint.lint(models, config=False, granularity="channel")
    text = qlint.render(report, format).replace("\\", "")
    assert text.count("CHANNELWISE") == text.count("RELU can be") == 1
    assert re.findall(r"\[(\d)\] (quantize|RELU|above)", text) == [
        ("1", "quantize"),
        ("2", "RELU"),
        *[("1", "above"), ("2", "above")] * 2,
    ]
    assert sum("CHANNELWISE" in finding.help for finding in report.findings) == 3


def test_help_that_is_not_shown_is_not_referred_to(tmp_path):
    (tmp_path / "qlint.toml").write_text(
        'granularity = "channel"\n[[overrides]]\nfiles = ["a.tflite"]\nlevels = {QL201 = "note"}'
    )
    for name in "ab":
        per_tensor().save(tmp_path / f"{name}.tflite")
    text = command(".", "--quiet", cwd=tmp_path).stdout
    assert (text.count("CHANNELWISE"), "[1]" in text) == (1, False)


def test_every_topic_that_is_named_exists_and_every_one_is_used():
    source = "".join(file.read_text(encoding="utf-8") for file in (ROOT / "qlint").rglob("*.py"))
    named = set(re.findall(r'(?:\\n|"|Fix: |\n    )<([a-z0-9-]+)>(?=\\n|"|\n)', source))
    assert named - {"bytes", "stdin", "br", "float-operators"} <= TOPICS.keys()
    schemes = {"uint8", "weight-only", "float16", "float"}  # which --scheme names
    assert {
        topic for topic in TOPICS.keys() - named - schemes if source.count(f'"{topic}"') < 2
    } == set()
    for row in TOPICS.values():
        assert row.keys() <= {"", *LABELS}
        assert CANNOT not in row.values() or row[QUANTIZER] != CANNOT


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_scheme_can_be_asked_for(scheme):
    model = Net(dtype="int16" if scheme == "int8" else "int8").conv("conv").bytes()
    assert "<" not in help_of(model, "QL502", scheme=scheme)
