"""Worker processes, and runs that are interrupted."""

import json
import os
import shutil
import signal
import subprocess
import time

import pytest

from tests.support.helpers import command, linux, posix, start

CHANNEL = "--granularity", "channel"


TWO_CORES = "import os; os.sched_getaffinity = lambda process: {0, 1}"


def copies(folder, count):
    return [shutil.copy(folder / "good.tflite", folder / f"{n}.tflite") for n in range(count)]


@posix
@pytest.mark.parametrize("count", [0, 40])
@pytest.mark.parametrize(
    ("send", "name", "code"),
    [
        ("killpg", "SIGINT", 130),
        ("kill", "SIGINT", 130),
        ("kill", "SIGTERM", -15),
        ("kill", "SIGKILL", -9),
    ],
)
def test_an_interrupted_run_ends_quietly_with_its_workers(folder, count, send, name, code):
    os.mkfifo(folder / "slow")
    arguments = "slow", *copies(folder, count), "-o", "report.txt"
    process = start(*arguments, cwd=folder, prelude=TWO_CORES, process_group=0)
    with open(folder / "slow", "wb"):  # returns once qlint is reading
        time.sleep(0.1)
        getattr(os, send)(process.pid, getattr(signal, name))
        assert process.communicate() == (b"", b"")  # a worker would keep these open
    assert (process.returncode, (folder / "report.txt").exists()) == (code, False)


KILL = f"""{TWO_CORES}
import signal, qlint.cli.workers as workers
check = workers.check_file
def check_or_die(job):
    if job.path.endswith(("/3.tflite", "/19.tflite")):
        os.kill(os.getpid(), signal.SIGKILL)
    return check(job)
workers.check_file = check_or_die
"""


@linux
def test_a_killed_worker_costs_one_file(folder):
    process = start(*copies(folder, 20), "--format", "json", cwd=folder, prelude=KILL)
    models = json.loads(process.communicate()[0])["models"]
    assert [n for n, model in enumerate(models) if model["error"]] == [3, 19]
    assert (len(models), process.returncode, "was killed" in models[3]["error"]) == (20, 2, True)


@posix
def test_a_worker_reads_standard_input(folder):
    arguments = "-", *copies(folder, 20), *CHANNEL
    process = start(*arguments, cwd=folder, prelude=TWO_CORES, stdin=subprocess.PIPE)
    report, _ = process.communicate((folder / "bad.tflite").read_bytes())
    assert (process.returncode, b"QL201" in report) == (1, True)


def test_workers_give_the_same_report_in_the_same_order(folder):
    names = [f"{number:02}.tflite" for number in range(40)]
    for number, name in enumerate(names):
        shutil.copy(folder / ("good.tflite" if number % 3 else "bad.tflite"), folder / name)
    models = json.loads(command(*names, *CHANNEL, "--format", "json", cwd=folder).stdout)["models"]
    expected = [(name, number % 3 == 0) for number, name in enumerate(names)]
    assert [(model["path"], bool(model["findings"])) for model in models] == expected
