"""A model follows the nearest settings above it, and the working folder's otherwise."""

import json
from pathlib import Path

import pytest

import qlint
from qlint.emit import FORMATS
from tests.support.ci_helpers import per_tensor, write
from tests.support.helpers import command, posix

CHANNEL = 'granularity = "channel"\n'
FIRMWARE = "firmware/models/m.tflite"


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    for path in (FIRMWARE, "app/m.tflite"):
        write(tmp_path / "repository" / path, per_tensor())
    monkeypatch.chdir(tmp_path / "repository")


def codes(*paths, **options):
    models = qlint.lint(paths or ".", **options).models
    return {Path(m.path).parts[-2]: [finding.code for finding in m.findings] for m in models}


@pytest.mark.parametrize("paths", [["."], [FIRMWARE, "app/m.tflite"]], ids=["folder", "hook"])
def test_the_nearest_policy_holds(paths):
    write(Path("qlint.toml"), 'scheme = "int16"')
    write(Path("firmware/qlint.toml"), CHANNEL)
    assert codes(*paths) == {"models": ["QL201"], "app": ["QL502"]}
    assert codes(*paths, config="qlint.toml") == {"models": ["QL502"], "app": ["QL502"]}
    assert codes(*paths, granularity="any") == {"models": [], "app": ["QL502"]}


def test_a_model_with_no_settings_above_it_follows_the_working_folders(monkeypatch):
    write(Path("firmware/qlint.toml"), CHANNEL)
    monkeypatch.chdir("firmware")
    assert codes("../app") == {"app": ["QL201"]}
    assert not qlint.lint(per_tensor().bytes())


def test_so_do_ignores_and_the_baseline():
    ignore = '[[ignores]]\nrule = "QL201"\nreason = "measured"\n'
    write(Path("qlint.toml"), CHANNEL + ignore)
    write(Path("firmware/qlint.toml"), CHANNEL)
    assert codes() == {"models": ["QL201"], "app": []}
    write(Path("firmware/qlint.toml"), CHANNEL + ignore + 'files = "models/*"')
    assert codes() == {"models": [], "app": []}
    write(Path("qlint.toml"), CHANNEL)
    write(Path("firmware/qlint.toml"), CHANNEL + 'baseline = "known.json"')
    command("firmware", "--write-baseline", "firmware/known.json", cwd=".")
    assert codes() == {"models": [], "app": ["QL201"]}


def test_so_do_fail_on_and_exclude():
    write(Path("qlint.toml"), CHANNEL + 'levels = { QL201 = "warning" }')
    strict = CHANNEL + 'levels = { QL201 = "warning" }\nfail-on = "warning"\n'
    write(Path("firmware/qlint.toml"), strict)
    assert [qlint.lint(path).exit_code for path in (".", "app")] == [1, 0]
    write(Path("firmware/qlint.toml"), strict + 'exclude = ["models"]')
    assert list(codes()) == list(codes(FIRMWARE, "app")) == ["app"]


def test_settings_in_an_excluded_folder_are_not_read():
    write(Path("qlint.toml"), 'exclude = ["firmware"]')
    write(Path("firmware/qlint.toml"), "not ours")
    assert list(codes()) == list(codes(FIRMWARE, "app")) == ["app"]
    write(Path("qlint.toml"), "")
    with pytest.raises(qlint.UsageError, match=r"firmware/qlint\.toml: this is not valid TOML"):
        codes()


def test_what_holds_for_a_whole_run_is_said_not_to_apply():
    write(Path("firmware/qlint.toml"), 'report = { sarif = "out.sarif" }')
    assert qlint.lint(".").gaps == [
        "firmware/qlint.toml: report applies only when qlint is run from that folder"
    ]


def test_writing_a_baseline_that_nearer_settings_do_not_name_is_said():
    write(Path("qlint.toml"), CHANNEL + 'baseline = "known.json"')
    write(Path("firmware/qlint.toml"), CHANNEL)
    write_it = ".", "--quiet", "--write-baseline", "known.json"
    assert "firmware/qlint.toml does not name known.json" in command(*write_it, cwd=".").stdout
    write(Path("firmware/qlint.toml"), CHANNEL + 'baseline = "../known.json"')
    assert command(*write_it, cwd=".").stdout == ""
    assert qlint.lint(".").tally == "No findings in 2 models (2 sites in the baseline)."


def test_each_models_settings_are_named():
    write(Path("firmware/.qlint.toml"), CHANNEL)
    models = json.loads(command(".", "--format", "json", cwd=".").stdout)["models"]
    assert [model["settings"] for model in models] == [None, "firmware/.qlint.toml"]
    assert "  settings: firmware/.qlint.toml\n" in command(FIRMWARE, "-v", cwd=".").stdout
    table = command(".", "-v", cwd=".").stdout.splitlines()[-4:-2]
    assert [line.split()[-1] for line in table] == ["none", "firmware/.qlint.toml"]


@pytest.mark.parametrize("format", FORMATS)
def test_what_did_not_apply_is_said_under_quiet_in_every_format(format):
    write(Path("qlint.toml"), '[[overrides]]\nfiles = ["ap/*"]')
    Path("base").mkdir()
    done = command("app", "--against", "base", "--quiet", "--format", format, cwd=".")
    said = done.stderr if format == "gitlab" else done.stdout
    assert done.returncode == 0
    assert "overrides entry 1 matches no file" in said
    assert "not compared, since base has no such model" in said


@posix
def test_a_link_to_settings_that_are_gone_stops_the_run():
    Path("firmware/qlint.toml").symlink_to("../policies/qlint.toml")
    with pytest.raises(qlint.UsageError, match=r"firmware/qlint\.toml: cannot be read"):
        qlint.lint(".")


@posix
@pytest.mark.parametrize("path", [".", "firmware", "firmware/models/../../firmware/linked"])
def test_a_linked_folder_follows_the_settings_above_the_link_too(path):
    write(Path("firmware/qlint.toml"), CHANNEL + 'exclude = ["models"]')
    Path("firmware/linked").symlink_to("../app")
    Path("firmware/root").symlink_to("..")
    assert codes(path)["linked"] == ["QL201"]
