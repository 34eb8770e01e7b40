"""Zip bundles and LiteRT-LM files."""

import json
import random
import struct
import subprocess
import sys
from contextlib import suppress
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_STORED

import pytest

import qlint
from fixtures.containers import c_array, litertlm, litertlm_header, mutations, zip_bundle
from fixtures.net import Net
from qlint.reader.containers.member import NoModelError
from qlint.reader.containers.search import members
from qlint.support.errors import ModelError
from tests.support.helpers import ROOT, command

MODEL = Net((1, 4)).dense("a").bytes()
OTHER = Net((1, 4)).dense("b", per_channel=False).bytes()
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"
METHODS = pytest.mark.parametrize("method", [ZIP_STORED, ZIP_DEFLATED])

# Fields of an entry in a zip archive's directory.
FLAGS, SIZE = ("<H", 8), ("<I", 24)


def unpacked(data, path="bundle.task"):
    """Each member's bytes, or its error."""
    found = {}
    for member in members(memoryview(data), path):
        try:
            found[member.name] = bytes(member.read())
        except ModelError as error:
            found[member.name] = str(error)
    return found


def relisted(archive, field, value, entries=1):
    """Change a field of the first entries in the directory."""
    data, position = bytearray(archive), 0
    for _ in range(entries):
        position = data.index(b"PK\x01\x02", position + 1)
        struct.pack_into(field[0], data, position + field[1], value)
    return bytes(data)


def test_a_model_with_an_appended_zip_is_a_model():
    data = MODEL + zip_bundle({"other.tflite": OTHER})
    assert unpacked(data) == {None: data}


def test_a_plain_model_loads_no_container_code(tmp_path):
    (tmp_path / "m.tflite").write_bytes(MODEL)
    script = "import sys, qlint; qlint.lint(sys.argv[1], config=False); print(*sys.modules)"
    arguments = [sys.executable, "-c", script, tmp_path]
    loaded = set(subprocess.check_output(arguments, cwd=ROOT, text=True).split())
    assert "qlint.reader.model.decode" in loaded
    late = ("unpack", "bundles", "zips", "litertlm", "c_arrays", "c_values")
    assert [name for name in loaded if name.startswith("qlint.") and name.endswith(late)] == []


@METHODS
def test_members_are_chosen_by_identifier(method):
    contents = {"dir/": b"", "TF_LITE_DECODE": MODEL, "._a.tflite": b"text", "dir/é.bin": OTHER}
    assert unpacked(zip_bundle(contents, method)) == {"TF_LITE_DECODE": MODEL, "dir/é.bin": OTHER}


def test_a_member_that_is_named_as_a_model_and_is_none_is_said():
    bundle = zip_bundle({"good.tflite": MODEL, "empty.tflite": b""})
    good, empty = qlint.lint(bundle, config=False).models
    assert (good.error, empty.member, "empty" in empty.error) == (None, "empty.tflite", True)


def test_members_named_lite_tfl_or_bin():
    contents = {"a.LITE": POINTER, "b.tfl": b"", "Dockerfile.lite": b"FROM a", "c.bin": POINTER}
    assert unpacked(zip_bundle(contents)).keys() == {"a.LITE", "b.tfl"}


@METHODS
def test_source_in_an_archive(method):
    contents = {"src/model.H": c_array(MODEL, "g").encode(), "src/main.cpp": b"int main() {}"}
    assert unpacked(zip_bundle(contents, method), "library.zip") == {"src/model.H/g": MODEL}


@METHODS
@pytest.mark.parametrize("zeros", [2, 90, 510, 4058, (1 << 20) - 2, 3 << 20])
def test_mediapipes_padding_in_front(method, zeros):
    aligned = bytes(zeros) + zip_bundle({"m": MODEL})
    assert unpacked(aligned) == {"m": MODEL}
    outer = zip_bundle({"inner": aligned, "zeros": bytes(zeros), "": b""}, method)
    assert unpacked(outer) == {"inner/m": MODEL}


def test_padding_hides_no_cut():
    data = bytes(4096) + zip_bundle({"inner.task": zip_bundle({"a": MODEL}), "b": OTHER})
    with pytest.raises(ModelError, match="truncated"):
        unpacked(data[: -len(OTHER)])


@METHODS
def test_nested_bundles(method):
    inner = {"hand.task": zip_bundle({"m.tflite": MODEL}), "lm": litertlm({"decode": OTHER})}
    found = unpacked(zip_bundle({**inner, "empty.zip": zip_bundle({})}, method))
    assert found == {"hand.task/m.tflite": MODEL, "lm/decode": OTHER}


@pytest.mark.parametrize(
    "data", [zip_bundle({"a": zip_bundle({"m": MODEL})}), litertlm({"m": MODEL})], ids=["zip", "lm"]
)
def test_stored_members_are_views(data):
    (member,) = members(memoryview(data), "bundle")
    assert member.read().obj is data


@pytest.mark.parametrize("pack", [zip_bundle, litertlm])
def test_repeated_names_stay_apart(pack):
    found = unpacked(pack([("m", MODEL), ("m#2", MODEL), ("m", OTHER)]))
    assert found == {"m": MODEL, "m#2": MODEL, "m#3": OTHER}


@pytest.mark.parametrize("data", [zip_bundle({}), zip_bundle({"a.txt": b"a"})], ids=["0", "1"])
def test_an_archive_with_no_model_is_a_fault_only_under_a_models_name(data):
    with pytest.raises(NoModelError, match="holds no TFLite or Circle model"):
        unpacked(data, "photos.zip")
    with pytest.raises(ModelError) as caught:
        unpacked(data, "model.TASK")
    assert not isinstance(caught.value, NoModelError)


def test_encrypted_members_are_reported_once():
    found = unpacked(relisted(zip_bundle({"a": MODEL, "b": MODEL, "c": OTHER}), FLAGS, 1, 2))
    assert found.keys() == {"a", "c"}
    assert "encrypted" in found["a"]
    assert "likewise 1 other member" in found["a"]
    assert found["c"] == OTHER


def test_another_compression_is_named():
    assert "bzip2" in unpacked(zip_bundle({"m": MODEL}, ZIP_BZIP2))["m"]


def test_a_pointer_in_a_downloaded_repository_is_a_member():
    found = unpacked(zip_bundle({"m.tflite": POINTER, "photo.png": POINTER}))
    assert found == {"m.tflite": POINTER}


@METHODS
@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:],
        lambda data: data[:42] + b"\xff" * 4 + data[46:],  # where a stored identifier is
        lambda data: relisted(data, SIZE, 100),
        lambda data: relisted(data, SIZE, 100_000),
        lambda data: b"PK\x03\x04" + data[4:26] + b"\xff\xff" + data[28:],
    ],
)
def test_a_corrupt_member_fails_alone(method, spoil):
    found = unpacked(spoil(zip_bundle({"a.tflite": MODEL, "b": OTHER}, method)))
    assert "zip archive is truncated or damaged" in found["a.tflite"]
    assert found["b"] == OTHER


def test_every_truncation_of_an_archive_is_refused():
    data = zip_bundle({"inner.task": zip_bundle({"a": MODEL}), "b": OTHER})
    for size in range(1, len(data)):
        with pytest.raises(ModelError, match="truncated"):
            unpacked(data[:size])


def test_litertlm_models_are_named_by_type():
    found = unpacked(litertlm({"tf_lite_embedder": MODEL, "": OTHER}))
    assert found == {"tf_lite_embedder": MODEL, "model": OTHER}


def test_a_truncated_litertlm_keeps_its_whole_models():
    found = unpacked(litertlm({"a": MODEL, "b": OTHER})[:-1])
    assert found["a"] == MODEL
    assert "truncated" in found["b"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (litertlm({"m": MODEL})[:50], "header is incomplete"),
        (b"LITERTLM\2" + litertlm({"m": MODEL})[9:], "format version 2"),
        (litertlm_header([])[:32] + b"\x7f" * 100, "list of sections"),
        (litertlm_header([("m", 999, 9000, 3)] * 2).ljust(9000), "overlap"),
        (litertlm({}), "holds no"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_litertlm_is_named(data, words):
    with pytest.raises(ModelError, match=words):
        unpacked(data, "m.litertlm")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "data",
    [
        zip_bundle({"a": MODEL[:40], "é": zip_bundle({"b": MODEL[:40]}, ZIP_DEFLATED)}),
        zip_bundle({"a": MODEL[:99]}, ZIP_DEFLATED),
        litertlm({"a": MODEL[:16], "b": MODEL[:16]}, block=16),
    ],
    ids=["nested", "deflated", "litertlm"],
)
def test_changed_bytes_give_members_or_a_sentence(data):
    accepted = 0
    for copy in mutations(data, 1500, random.Random(len(data))):
        with suppress(ModelError):
            accepted += bool(unpacked(copy))
    assert 0 < accepted < 1500


def test_the_command_reports_each_member(tmp_path):
    (tmp_path / "b.task").write_bytes(zip_bundle({"good": MODEL, "cut": MODEL[:99], "fc": OTHER}))
    result = command("b.task", "--granularity", "channel", "--format", "json", cwd=tmp_path)
    reports = json.loads(result.stdout)["models"]
    outcomes = [(m["path"], m["member"], bool(m["error"]), bool(m["findings"])) for m in reports]
    assert outcomes == [
        ("b.task", "good", False, False),
        ("b.task", "cut", True, False),
        ("b.task", "fc", False, True),
    ]
    assert result.returncode == 2
