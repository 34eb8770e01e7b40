"""The Python API."""

import gc
import subprocess
import sys

import pytest

import qlint
from qlint.api import Options
from qlint.config.keys import KEYS
from tests.support.helpers import ROOT, SAMPLES, command

MODEL = SAMPLES / "mobilenet_int8_pertensor.tflite"


@pytest.mark.parametrize("format", ["text", "json", "sarif"])
def test_it_gives_the_report_that_the_command_prints(format, monkeypatch):
    monkeypatch.chdir(SAMPLES)
    report = qlint.lint(MODEL.name, granularity="channel", target="ethos-u55")
    options = "--granularity", "channel", "--target", "ethos-u55", "--format", format
    done = command(MODEL.name, *options, cwd=SAMPLES)
    assert (qlint.render(report, format), report.exit_code) == (done.stdout, done.returncode)


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview])
def test_bytes_give_the_same_findings_as_a_path(wrap):
    from_bytes = qlint.lint(wrap(MODEL.read_bytes()), granularity="channel")
    assert from_bytes.findings == qlint.lint(MODEL, granularity="channel").findings
    assert not from_bytes.ok
    assert not from_bytes
    assert "QL201 53 convolutions" in repr(from_bytes)


def test_an_unreadable_model_is_reported_and_a_bad_option_raises():
    report = qlint.lint([b"", MODEL])
    assert ["empty" in (model.error or "") for model in report.models] == [True, False]
    assert report.exit_code == 2
    with pytest.raises(qlint.UsageError, match="did you mean 'tflm'"):
        qlint.lint(MODEL, target="tflim")


def test_importing_the_package_is_free_and_a_plain_run_imports_nothing_slow():
    script = (
        "import sys, qlint; assert 'numpy' not in sys.modules;"
        f"qlint.render(qlint.lint({str(MODEL)!r}, config=False));"
        "print(*{'tflite', 'rich', 'typer', 'jinja2', 'zipfile', 'tomllib'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("\n", "")


def test_the_keywords_are_the_settings_that_do_not_concern_output():
    settings = {name.replace("-", "_") for name, key in KEYS.items() if key.scope != "run"}
    assert set(Options.__annotations__) == settings
    with pytest.raises(qlint.UsageError, match="did you mean 'granularity'"):
        qlint.lint(MODEL, granularty="channel")


@pytest.mark.parametrize("enabled", [True, False])
def test_the_garbage_collector_is_left_as_it_was(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        assert qlint.lint(b"no model", config=False).exit_code == 2
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
