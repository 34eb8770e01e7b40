"""Weights that a model keeps in other files."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import qlint
from fixtures.builder import Model, Signature
from fixtures.containers import c_array, zip_bundle
from fixtures.net import Net
from qlint.reader.containers.search import members
from qlint.reader.files import load_beside
from qlint.reader.model.decode import read_model
from tests.support.helpers import need_package


@pytest.fixture(autouse=True)
def _in_a_models_folder(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    monkeypatch.chdir(tmp_path / "in")
    for path in ("in/weights.bin", "outside.bin", "in/m.tflite", "in/-"):
        (tmp_path / path).write_bytes(bytes(range(6)))


def with_weights_at(*place):
    model = Model()
    model.main.tensor("w", (3,), external=place)
    return model.bytes()


def tensors(data, path="m.tflite"):
    return read_model(memoryview(data), partial(load_beside, path)).tensors


@pytest.mark.parametrize(
    ("place", "fault", "values"),
    [
        (("weights.bin", 2, 3), "", [2, 3, 4]),
        (("./weights.bin", 3, 3), "", [3, 4, 5]),
        (("weights.bin", 2, 3, "unpacked"), "", [2, 3, 4]),
        (("weights.bin", 2, 2), "", None),  # too small a buffer, as it would be inside the model
        (("weights.bin", 2, 3, "xnnpack"), "packed", None),
        (("weights.bin", 4, 3), "short", None),
        (("weights.bin", 4, 3, "xnnpack"), "short", None),
        (("weights.bin", 2, 2**64 - 1), "short", None),
        (("missing.bin", 2, 3), "missing", None),
        (("weights.bin/below", 2, 3), "missing", None),
        (("../outside.bin", 2, 3), "unreachable", None),
        (("../missing.bin", 2, 3), "unreachable", None),
        (("", 2, 3), "unreachable", None),
        (("nul\0", 2, 3), "unreachable", None),
    ],
)
def test_weights_come_only_from_the_models_folder(place, fault, values):
    (tensor,) = tensors(with_weights_at(*place))
    assert (tensor.constant, tensor.external_fault) == (True, fault)
    assert (tensor.storage and tensor.values().tolist()) == values


@pytest.mark.parametrize("name", ["weights.bin", "missing.bin"])
@pytest.mark.parametrize("path", ["-", "<bytes>", os.devnull])
def test_a_model_with_no_folder_is_not_looked_for_in_the_working_one(path, name):
    assert tensors(with_weights_at(name, 2, 3), path)[0].external_fault == "unreachable"


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd")
def test_a_descriptor_has_no_folder():
    with open("m.tflite") as file:
        assert load_beside(f"/dev/fd/{file.fileno()}", "missing.bin") == "unreachable"


def test_a_member_has_no_folder():
    data = with_weights_at("missing.bin", 2, 3)
    files = data, zip_bundle({"m": data}), c_array(data).encode()
    found = [member for file in files for member in members(memoryview(file), "-")]
    assert [member.is_file for member in found] == [True, False, False]
    assert read_model(memoryview(data)).tensors[0].external_fault == "unreachable"


LOAD = "from ai_edge_litert.compiled_model import CompiledModel as M; M.from_file('./m.tflite')"


@pytest.mark.parametrize(("kept", "fault"), [(None, "missing"), (-1, "short"), (999, "")])
def test_litert_refuses_missing_and_short_files(tmp_path, kept, fault):
    need_package("ai_edge_litert")
    net = Net((1, 4)).dense("fc")
    weights = net["fc/weights"]
    stored = weights.data.astype(np.int8).tobytes()
    weights.data, weights.external = None, ("w", 0, len(stored), "unpacked")
    net.signatures = [Signature("serve", 0, {"x": 0}, {"y": 3})]
    net.save(tmp_path / "in/m.tflite")
    if kept:
        (tmp_path / "in/w").write_bytes(stored[:kept])
    refused = subprocess.run([sys.executable, "-c", LOAD], capture_output=True).returncode
    errors = [f.rule.name for f in qlint.lint("m.tflite").findings if f.level == "error"]
    assert errors == ["missing-weights"] * bool(refused)
    assert (tensors(net.bytes())[1].external_fault, bool(refused)) == (fault, bool(fault))
