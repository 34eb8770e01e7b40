"""Files that are read a part at a time: in little memory, and while other programs change them."""

import gc
import os
import tracemalloc

import pytest

import qlint
from fixtures.containers import litertlm, zip_bundle
from fixtures.net import Net
from qlint.reader import files
from qlint.reader.model.flatbuffer import WHOLE_BELOW_BYTES
from qlint.support.errors import ModelError
from tests.support.helpers import start

CHANGED = "the file changed while it was being read"


@pytest.fixture(scope="module")
def model():
    net = Net((1, 1, 1, 1024)).conv("conv", 1024, kernel=1, per_channel=False)
    net.main.tensor("table", (2 * WHOLE_BELOW_BYTES,), data=bytes(2 * WHOLE_BELOW_BYTES))
    return net.bytes()


@pytest.fixture
def folder(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "big.tflite").write_bytes(model)
    net = Net().conv("conv", per_channel=False)
    net.save(tmp_path / "small.tflite")
    weights = net["conv/weights"]
    weights.data, weights.external = None, ("big.tflite", 0, weights.data.size)
    net.save(tmp_path / "external.tflite")
    return tmp_path


# The reader builds a `Model` last, so this cuts the file after its tables and before its weights.
SHRINK = """
import os, qlint.reader.model.decode as decode
def shrinking(*fields, build=decode.Model):
    if fields[1] > 1 << 20 or any(tensor.external for tensor in fields[4]):
        os.truncate("big.tflite", 100)
    return build(*fields)
decode.Model = shrinking
"""


@pytest.mark.parametrize(
    "arguments", ["big.tflite", "-", "external.tflite", "--against big.tflite"]
)
def test_the_command_says_that_a_file_shrank_and_goes_on(folder, arguments):
    arguments = "small.tflite", *arguments.split(), "--granularity", "channel"
    with open("big.tflite", "rb") as redirected:
        process = start(*arguments, cwd=folder, prelude=SHRINK, stdin=redirected)
    report, complaints = process.communicate()
    assert (process.returncode, b"QL201" in report) == (2, True)
    assert CHANGED in complaints.decode()


def test_the_api_says_that_a_file_shrank(folder):
    lint = "import qlint; exit(qlint.lint('big.tflite', config=False).models[0].error)"
    assert CHANGED in start(cwd=folder, prelude=SHRINK + lint).communicate()[1].decode()


@pytest.mark.parametrize(
    "change",
    [os.remove, lambda path: os.truncate(path, 200), lambda path: os.utime(path, (1, 1))],
    ids=["removed", "cut further on", "written again"],
)
def test_parts_of_two_versions_are_never_mixed(folder, change):
    data = files.load("big.tflite")
    assert bytes(data[4:8]) == b"TFL3"
    change("big.tflite")
    with pytest.raises(ModelError, match=CHANGED):
        bytes(data[4:8])


@pytest.mark.parametrize(
    "pack", [lambda models: models["m"], zip_bundle, litertlm], ids=["plain", "zip", "litertlm"]
)
def test_a_large_model_is_not_copied(tmp_path, model, pack):
    (tmp_path / "file").write_bytes(pack({"m": model}))
    qlint.lint(Net().bytes(), config=False)  # imports take memory too
    tracemalloc.start()
    try:
        (report,) = qlint.lint(tmp_path / "file", config=False).models
        assert (report.error, tracemalloc.get_traced_memory()[1] < len(model) // 4) == (None, True)
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_no_file_stays_open(folder):
    gc.collect()
    gc.disable()
    try:
        before = os.listdir("/dev/fd")
        assert len(qlint.lint(".", config=False).models) == 3
        assert os.listdir("/dev/fd") == before
    finally:
        gc.enable()
