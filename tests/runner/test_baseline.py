"""Baselines, through the real command."""

import json

import pytest

import qlint
from fixtures.containers import zip_bundle
from fixtures.net import Net
from tests.support.faults import requantize_bias
from tests.support.helpers import command


def save(path, *layers, seed=0, fixed=()):
    net = Net(seed=seed)
    for name in layers:
        net.conv(name, per_channel=name in fixed)
    net.save(path)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "qlint.toml").write_text('granularity = "channel"\nbaseline = "known.json"')
    save(tmp_path / "models/a.tflite", "one", "two")
    save(tmp_path / "models/b.tflite", "", "")
    assert command("models", "--write-baseline", "known.json", cwd=tmp_path).returncode == 0
    return tmp_path


def entries(folder):
    rows = json.loads((folder / "known.json").read_text())["entries"]
    return [(row["path"], row["layer"]) for row in rows]


# What the first release wrote. Every later one must read it.
FORMAT_1 = """\
{
  "qlint-baseline": 1,
  "entries": [
    {"path": "models/a.tflite", "rule": "QL201", "layer": "one"},
    {"path": "models/a.tflite", "rule": "QL201", "layer": "two"},
    {"path": "models/b.tflite", "rule": "QL201", "layer": "/weights", "count": 2}
  ]
}
"""


FORMAT_2 = """\
{
  "qlint-baseline": 2,
  "entries": [
    {"path": "models/a.tflite", "rule": "QL201", "level": "error", "layer": "one"},
    {"path": "models/a.tflite", "rule": "QL201", "level": "error", "layer": "two"},
    {"path": "models/b.tflite", "rule": "QL201", "level": "error", "layer": "/weights", "count": 2}
  ]
}
"""


def test_the_file_is_sorted_with_a_line_for_each_entry(folder):
    assert (folder / "known.json").read_text() == FORMAT_2


@pytest.mark.parametrize("text", [FORMAT_1, FORMAT_2], ids=["format-1", "format-2"])
def test_known_findings_pass_from_any_folder_and_from_a_windows_editor(folder, text):
    (folder / "known.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    for path, cwd in (("models", folder), (".", folder / "models"), (folder, folder)):
        done = command(path, cwd=cwd)
        assert done.returncode == 0
        assert "No findings in 2 models (4 sites in the baseline)." in done.stdout


def test_it_survives_retraining_and_moved_indices(folder):
    save(folder / "models/a.tflite", "new", "two", "one", seed=5, fixed=["new"])
    done = command("models", cwd=folder)
    assert (done.returncode, "fixed" in done.stdout) == (0, False)


@pytest.mark.parametrize(("file", "layers"), [("a", ("one", "two", "three")), ("b", ("", "", ""))])
def test_a_new_layer_under_a_known_rule_fails(folder, file, layers):
    save(folder / f"models/{file}.tflite", *layers)
    done = command("models", cwd=folder)
    assert done.returncode == 1
    assert "1 convolution has" in done.stdout


def test_fixed_entries_are_reported_only_for_what_was_checked(folder):
    save(folder / "models/a.tflite", "one", "two", fixed=["two"])
    done = command("models/a.tflite", cwd=folder)
    assert done.returncode == 0
    assert "fixed: QL201 at two in models/a.tflite" in done.stdout
    assert "b.tflite" not in done.stdout
    assert "fixed" not in command("models", "--select", "QL1", cwd=folder).stdout


def test_writing_keeps_what_the_run_could_not_judge(folder):
    save(folder / "models/a.tflite", "one")
    command("a.tflite", "--write-baseline", "../known.json", cwd=folder / "models")
    kept = [("models/a.tflite", "one"), ("models/b.tflite", "/weights")]
    assert entries(folder) == kept
    command("models", "--select", "QL1", "--write-baseline", "known.json", cwd=folder)
    assert entries(folder) == kept
    (folder / "models/b.tflite").write_bytes(b"")
    assert command("models", "--write-baseline", "known.json", cwd=folder).returncode == 2
    assert entries(folder) == kept
    (folder / "models/b.tflite").unlink()
    command("models", "--write-baseline", "known.json", cwd=folder)
    assert entries(folder) == kept[:1]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"qlint-baseline": 3, "entries": []}', "upgrade qlint"),
        ('{"name": "package"}', "not a qlint baseline"),
        ('{"qlint-baseline": 1, "entries": [{"path": 3}]}', "entry 1"),
        ("{\n<<<<<<< HEAD\n}", "merge conflict"),
    ],
)
def test_a_file_that_is_not_understood_is_never_overwritten(folder, content, words):
    (folder / "known.json").write_text(content)
    for options in ([], ["--write-baseline", "known.json"]):
        done = command("models", *options, cwd=folder)
        assert (done.returncode, words in done.stderr) == (2, True)
    assert (folder / "known.json").read_text() == content


def test_a_missing_baseline_is_an_error(folder):
    done = command("models", "--baseline", "typo.json", cwd=folder)
    assert (done.returncode, "--write-baseline" in done.stderr) == (2, True)


def test_a_run_without_the_demand_keeps_its_entries(folder):
    done = command("models", "--no-config", "--write-baseline", "known.json", cwd=folder)
    assert ((folder / "known.json").read_text(), "fixed" in done.stdout) == (FORMAT_2, False)


def test_a_known_wrong_scheme_does_not_hide_another(folder):
    options = "models/a.tflite", "--scheme", "int16"
    command(*options, "--write-baseline", "known.json", cwd=folder)
    assert command(*options, cwd=folder).returncode == 0
    Net(dtype="uint8").conv("one").save(folder / "models/a.tflite")
    assert "the model is uint8" in command(*options, cwd=folder).stdout


def test_writing_twice_changes_nothing_beside_an_unreadable_member(folder):
    bundle = zip_bundle({"a.tflite": (folder / "models/a.tflite").read_bytes(), "b.tflite": b""})
    (folder / "all.task").write_bytes(bundle)
    for _ in range(2):
        command("all.task", "--write-baseline", "new.json", cwd=folder)
    assert "count" not in (folder / "new.json").read_text()


def test_no_report_and_no_empty_name_overwrites_it(folder):
    for options in (("--no-config", "-o", "known.json"), ("--write-baseline", "")):
        assert command("models", *options, cwd=folder).returncode == 2
    assert (folder / "known.json").read_text() == FORMAT_2


def collapsed(folder, dtype):
    """QL321 is a warning for int16, and an error for int8."""
    net = Net(dtype=dtype).conv("conv")
    net["conv"].scale = 1e-10
    net.save(folder / "m.tflite")


@pytest.mark.parametrize(("known", "now", "code"), [("int16", "int8", 1), ("int8", "int16", 0)])
def test_an_entry_hides_its_level_or_a_lower_one(tmp_path, known, now, code):
    options = "m.tflite", "--select", "QL321", "--fail-on", "warning"
    collapsed(tmp_path, known)
    command(*options, "--write-baseline", "known.json", cwd=tmp_path)
    collapsed(tmp_path, now)
    assert command(*options, "--baseline", "known.json", cwd=tmp_path).returncode == code


def test_an_entry_hides_only_its_cause(tmp_path):
    net = Net().conv("layer")
    bias = net["layer/bias"]
    bias.data, bias.scale = bias.data * 0, bias.scale[:1]  # one scale, which XNNPACK refuses
    net.save(tmp_path / "m.tflite")
    command("m.tflite", "--write-baseline", "known.json", cwd=tmp_path)
    assert command("m.tflite", "--baseline", "known.json", cwd=tmp_path).returncode == 0
    net = Net().conv("layer")
    requantize_bias(net, 50)
    net.save(tmp_path / "m.tflite")
    assert "error[QL332" in command("m.tflite", "--baseline", "known.json", cwd=tmp_path).stdout


# Every kind of entry that format 1 had: any cause and level, a target's reason, and a scheme.
FORMAT_1_KINDS = """\
{"qlint-baseline": 1, "entries": [
  {"path": "m.tflite", "rule": "QL321", "layer": "conv"},
  {"path": "t.tflite", "rule": "QL502", "reason": "int8", "layer": ""},
  {"path": "t.tflite", "rule": "QL602", "target": "edgetpu", "reason": "unsupported-operator",
   "layer": "elu"}
]}
"""


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_format_1_hides_what_it_hid_and_survives_a_partial_rewrite(tmp_path, dtype):
    collapsed(tmp_path, dtype)
    Net().conv("conv").rescale("ELU", "elu").save(tmp_path / "t.tflite")
    save(tmp_path / "other.tflite", "one")
    (tmp_path / "known.json").write_text(FORMAT_1_KINDS)
    runs = [("m.tflite", "--select=QL321"), ("t.tflite", "--scheme=int16", "--target=edgetpu")]
    for _ in range(2):
        for run in runs:
            done = command(*run, "--baseline=known.json", "--fail-on=note", cwd=tmp_path)
            assert (done.returncode, "has become worse" in done.stdout) == (0, True)
        command("other.tflite", "--write-baseline", "known.json", cwd=tmp_path)
        assert '"qlint-baseline": 2' in (tmp_path / "known.json").read_text()


def test_a_format_that_is_no_number_is_not_blamed_on_the_release(tmp_path):
    (tmp_path / "known.json").write_text('{"qlint-baseline": "2", "entries": []}')
    with pytest.raises(qlint.UsageError, match="not a qlint baseline"):
        qlint.lint(Net().bytes(), config=False, baseline=tmp_path / "known.json")
