"""Worker processes, and runs that are interrupted or whose files change."""

import json
import os
import shutil
import signal
import time

import pytest

from fixtures.net import Net
from qlint.reader.files import MAPPED_FROM_BYTES
from tests.support.helpers import command, start

posix = pytest.mark.skipif(os.name != "posix", reason="needs pipes, signals and terminals")
CHANNEL = "--granularity", "channel"


@pytest.fixture
def folder(tmp_path):
    Net().conv("net/a/Conv2D").save(tmp_path / "good.tflite")
    Net().conv("net/a/Conv2D", per_channel=False).save(tmp_path / "bad.tflite")
    return tmp_path


@posix
@pytest.mark.parametrize("copies", [0, 40])
def test_ctrl_c_ends_quietly(folder, copies):
    os.mkfifo(folder / "slow")
    for number in range(copies):
        shutil.copy(folder / "good.tflite", folder / f"{number}.tflite")
    process = start("slow", ".", "-o", "report.txt", cwd=folder)
    with open(folder / "slow", "wb"):  # returns once qlint is reading
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert process.communicate() == (b"", b"")
    assert (process.returncode, (folder / "report.txt").exists()) == (130, False)


def test_workers_give_the_same_report_in_the_same_order(folder):
    names = [f"{number:02}.tflite" for number in range(40)]
    for number, name in enumerate(names):
        shutil.copy(folder / ("good.tflite" if number % 3 else "bad.tflite"), folder / name)
    models = json.loads(command(*names, *CHANNEL, "--format", "json", cwd=folder).stdout)["models"]
    expected = [(name, number % 3 == 0) for number, name in enumerate(names)]
    assert [(model["path"], bool(model["findings"])) for model in models] == expected


SHRINK = """
import os, qlint.runner.file as check
read = check.read_model
def read_after_shrinking(*arguments):
    os.truncate("big.tflite", 0)
    return read(*arguments)
check.read_model = read_after_shrinking
"""


@posix
def test_a_file_that_shrinks_while_it_is_read(folder):
    shutil.copy(folder / "good.tflite", folder / "big.tflite")
    os.truncate(folder / "big.tflite", MAPPED_FROM_BYTES)
    process = start("big.tflite", "bad.tflite", *CHANNEL, cwd=folder, prelude=SHRINK)
    report, complaints = process.communicate()
    assert (process.returncode, b"QL201" in report) == (2, True)
    assert complaints.startswith(b"qlint: big.tflite: the file shrank")
