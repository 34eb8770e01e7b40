"""LiteRT runs in a child process, which may crash, hang or be left behind."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from fixtures.net import Net
from tests.support.helpers import ROOT, linux, start
from tests.support.measuring import DIGITS, HEALTHY, report


def endless():
    net = Net((1, 4), "float32")
    net.rescale("WHILE", "loop", cond_subgraph_index=1, body_subgraph_index=2)
    condition, body = net.subgraph("condition"), net.subgraph("body")
    value = condition.input("x", (1, 4), "float32")
    total = condition.tensor("total", (), "float32")
    condition.outputs = [condition.tensor("again", (), "bool")]
    condition.op("SUM", [value, condition.constant("axes", [0, 1])], [total])
    condition.op("EQUAL", [total, total], condition.outputs)
    body.outputs = [body.tensor("y", (1, 4), "float32")]
    body.op("RELU", [body.input("x", (1, 4), "float32")], body.outputs)
    return net


def test_a_kernel_that_aborts_is_a_message():
    net = Net((1, 4), "int16")
    net.rescale("ADD", "sum", net.last, pot_scale_int16=False)
    net["sum"].scale = 1e-12
    crash = r"LiteRT crashed \((Abort.*|status \d+)\) while"
    assert re.search(crash, report(net, samples="synthetic").error)


def test_a_model_that_litert_refuses_is_a_message():
    net = Net().conv("conv")
    net["conv/bias"].axis = 3
    assert "LiteRT cannot run the model: quantized_dim" in report(net, samples="synthetic").error


def test_the_caller_may_have_put_a_path_object_on_its_import_path(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", [*sys.path, tmp_path])
    assert report(Net().conv("conv"), samples="synthetic").accuracy.samples == 16


def test_a_model_that_never_ends_is_stopped():
    error = report(endless(), samples="synthetic", time_limit=3).error
    assert "one step took over 3 s" in error


def running(process):
    status = Path(f"/proc/{process}/status")
    return status.exists() and "zombie" not in status.read_text()


@linux
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_stopping_the_command_stops_the_model(stop):
    process = start(endless().save("m.tflite"), "--samples", "synthetic", cwd=".")
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    while not (child := children.read_text().strip()):
        time.sleep(0.05)
    time.sleep(1)
    process.send_signal(getattr(signal, stop))
    assert process.communicate() == (b"", b"")
    while running(child):  # the test's time limit ends this
        time.sleep(0.05)


@linux
def test_a_long_measurement_shows_progress_at_a_terminal():
    import pty

    ours, theirs = pty.openpty()
    prelude = "import qlint.cli.progress as progress; progress._PATIENCE = 0"
    start(HEALTHY, "--samples", DIGITS, cwd=".", prelude=prelude, stderr=theirs).communicate()
    screen = os.read(ours, 1 << 16).decode()
    for end in (ours, theirs):
        os.close(end)
    assert "] running the model" in screen
    assert screen.endswith(" \r")


def test_the_calling_process_never_loads_litert_and_says_how_to_get_it():
    script = (
        "import sys, qlint\n"
        "assert qlint.lint(sys.argv[1]).models[0].accuracy is None\n"
        "assert 'qlint.measure' not in sys.modules\n"
        "assert qlint.lint(sys.argv[1], samples='synthetic').models[0].accuracy\n"
        "assert sys.modules.keys().isdisjoint({'ai_edge_litert', 'PIL'})\n"
        "sys.modules['ai_edge_litert'] = None\n"
        "qlint.lint(sys.argv[1], samples='synthetic')"
    )
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", script, HEALTHY], env=env, capture_output=True)
    assert b"takes the extra tflite-qlint[run]" in done.stderr.splitlines()[-1]
