"""`--max-arena`, and how reports show the arena and the kernels to register."""

import json

import pytest

import qlint
from fixtures.net import Net
from qlint.config.values import size
from qlint.targets import all_targets
from tests.support.helpers import command, lint
from tests.support.specimens import changed, custom, specimen


def net(side=32):
    return Net((1, side, side, 4)).conv("wide", 16).pool("pool").conv("narrow", 2)


def arena_of(model):
    return lint(model, target="tflm").targets["tflm"].arena


def verdicts(model, budget):
    findings = lint(model, max_arena=budget).findings
    return [(finding.level, finding.cause) for finding in findings if finding.code == "QL606"]


@pytest.mark.parametrize(
    "given",
    [
        262144,
        262144.0,
        *["256KiB", "256k", " 256 kib ", "256KB", "262144", "262,144 bytes", "0.25M", "262 144"],
        *["0x40000", "0X00040000", "0x100k"],
    ],
)
def test_sizes(given):
    assert size(given) == 256 * 1024


@pytest.mark.parametrize(
    "given", [0, -1, True, 1.5, "", "k", "1,5k", "2 56k", "nan", "9kg", [1], "0x", "0x0"]
)
def test_what_is_no_size(given):
    with pytest.raises(qlint.UsageError, match="expected a size such as 256KiB"):
        lint(net(), max_arena=given)


def test_only_what_fits_no_build_is_an_error():
    arena = arena_of(net())
    assert arena.activations < arena.total_32_bit < arena.total <= arena.enough
    assert verdicts(net(), arena.activations) == [("error", "over")]
    assert verdicts(net(), arena.total_32_bit - 1) == [("warning", "tight")]
    assert verdicts(net(), arena.enough - 1) == [("warning", "tight")]
    assert verdicts(net(), arena.enough) == []


def test_the_finding_is_at_the_peak():
    (finding,) = lint(net(), max_arena="8k").findings
    assert "8,192 bytes" in finding.message
    assert finding.sites[0].layer == "wide"
    assert dict(finding.sites[0].details)["by"] == "wide 16 KiB + input 4.0 KiB"


def planned_offline():
    model = net()
    model.metadata.append("OfflineMemoryAllocation")
    return model


@pytest.mark.parametrize(
    "model",
    [
        specimen("CONV_2D", "uint8"),
        changed(net(), input={"signature": (1, -1, -1, 4)}),
        custom("Mine"),
        custom("SignalWindow", "int16"),
        planned_offline(),
    ],
)
def test_a_budget_that_cannot_be_checked_fails(model):
    assert verdicts(model, "1M") == [("error", "unchecked")]


@pytest.mark.parametrize("file_format", ["tflite", "circle"])
def test_a_refusal_is_given_as_the_reason(file_format):
    model = specimen("CONV_2D", "uint8")
    model.format = file_format
    (finding,) = lint(model, max_arena="1M", select="QL606").findings
    assert finding.message.endswith("bytes: TFLite Micro refuses the model")


def test_a_part_that_is_over_the_budget_is_enough_to_tell():
    assert verdicts(changed(net(), input={"signature": (1, -1, -1, 4)}), 999) == [("error", "over")]


def test_a_budget_whose_rule_is_off_is_said():
    report = qlint.lint(net().bytes(), config=False, max_arena=1, ignore="QL606")
    assert "--max-arena cannot fail this run" in report.gaps[0]


@pytest.mark.parametrize("value", ["8192", '"8 KiB"'])
def test_the_setting_implies_the_target_and_the_option_overrides_it(tmp_path, value):
    net().save(tmp_path / "m.tflite")
    (tmp_path / "qlint.toml").write_text(f'max-arena = {value}\ntarget = "ethos-u55"\n')
    failed = command("m.tflite", "--format=json", cwd=tmp_path)
    assert failed.returncode == 1
    assert list(json.loads(failed.stdout)["models"][0]["targets"]) == ["ethos-u55", "tflm"]
    assert command("m.tflite", "--max-arena", "1 mib", cwd=tmp_path).returncode == 0


def test_json():
    report = qlint.lint(net().bytes(), config=False, target="tflm", layers=True)
    (model,) = json.loads(qlint.render(report, "json"))["models"]
    target = model["targets"]["tflm"]
    assert target["operators_to_register"] == ["AddConv2D", "AddMaxPool2D"]
    assert target["arena"]["activations"] == target["arena"]["peak"]["bytes"] == 20480
    assert [held["name"] for held in target["arena"]["peak"]["tensors"]] == ["wide", "input"]
    assert [layer["live_bytes"] for layer in model["layers"]] == [20480, 20480, 4608]


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_reports_for_people(form):
    report = qlint.lint(net().bytes(), config=False, target="tflm", layers=True)
    shown = qlint.render(report, form, verbose=True)
    assert f"{arena_of(net()).total_32_bit:,} bytes with 32-bit pointers" in shown
    assert "resolver.AddMaxPool2D();" in shown
    assert ("4.5K" if form == "text" else "4.5 KiB") in shown
    assert ("Live memory" in shown) == (form == "html")


@pytest.mark.parametrize(
    ("model", "call"),
    [
        (specimen("L2_POOL_2D", "float32"), "AddL2Pool2D()"),
        (specimen("PADV2"), "AddPadV2()"),
        (specimen("BATCH_TO_SPACE_ND"), "AddBatchToSpaceNd()"),
        (custom("SignalPCAN"), "AddPCAN()"),
        (custom("CIRCULAR_BUFFER"), "AddCircularBuffer()"),
        (custom("ethos-u"), "AddEthosU()"),
        (custom('My"Op\n'), r'AddCustom("My\042Op\012", &your_registration)'),
        (custom("\U0001f6001??/"), r'AddCustom("\360\237\230\2001\077\077/", &your_registration)'),
    ],
)
def test_resolver_lines(model, call):
    lines = lint(model, target="tflm").targets["tflm"].resolver
    assert lines == ("static tflite::MicroMutableOpResolver<1> resolver;", f"resolver.{call};")


def test_there_are_no_lines_if_a_kernel_does_not_exist():
    assert lint(Net().rescale("GELU", "gelu"), target="tflm").targets["tflm"].resolver == ()


@pytest.mark.parametrize(("side", "effects"), [(16, ["worse"]), (32, []), (64, ["better"])])
def test_the_change_since_an_old_model(side, effects):
    changes = lint(net(), target="tflm", against=net(side).bytes()).comparison.changes
    assert [change.effect for change in changes if change.kind == "arena"] == effects


@pytest.mark.parametrize("name", all_targets())
def test_every_verdict_names_its_tool_and_version(name):
    report = qlint.lint(net().bytes(), config=False, target=name)
    tool = report.models[0].targets[name].tool
    assert any(letter.isdigit() for letter in tool)
    text = qlint.render(report)
    assert f"(for {tool}" in next(line for line in text.splitlines() if f" {name}: " in line)


@pytest.mark.parametrize(
    ("given", "meant"),
    [("tlfm", "tflm"), ("edge-tpu", "edgetpu"), ("onnx", None), ("hexagon", None), ("npu", None)],
)
def test_an_unknown_target_suggests_only_what_is_close(given, meant):
    with pytest.raises(qlint.UsageError, match="choose from") as caught:
        lint(net(), target=given)
    assert (f"did you mean {meant!r}" if meant else f"{given!r} (choose") in str(caught.value)


def test_an_arena_that_outgrew_its_baseline_is_not_called_fixed(tmp_path):
    net().save(tmp_path / "m.tflite")
    command("m.tflite", "--max-arena=1k", "--write-baseline=known.json", cwd=tmp_path)
    net(64).save(tmp_path / "m.tflite")
    done = command("m.tflite", "--max-arena=1k", "--baseline=known.json", cwd=tmp_path)
    assert (done.returncode, "changed: QL606" in done.stdout) == (1, True)
