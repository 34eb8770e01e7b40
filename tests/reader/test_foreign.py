"""A file that is no model is named for what it is."""

import gzip
import io
import lzma
import pickle
import tarfile

import pytest

import qlint
from fixtures.containers import zip_bundle
from fixtures.net import Net
from qlint.reader.suffixes import SEARCHED

MODEL = Net().bytes()
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%064d\nsize 53936\n" % 1


def tar():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.tflite"))
    return file.getvalue()


KINDS = {
    "empty": b"",
    "truncated": MODEL[:5],
    "Git LFS pointer": POINTER,
    "git-annex": b"../.git/annex/objects/Xx/SHA256E-s1--0.tflite",
    "HTML": b"\n<!DOCTYPE html>\n<html></html>",
    "XML": b'<?xml version="1.0"?><Error/>',
    "Keras (HDF5)": b"\x89HDF\r\n\x1a\n" + bytes(99),
    "Keras archive": zip_bundle({"metadata.json": b"{}", "model.weights.h5": b"\x89HDF"}),
    "PyTorch": zip_bundle({"archive/data.pkl": pickle.dumps({})}),
    "pickle": pickle.dumps({"weights": [1]}),
    "gzip": gzip.compress(MODEL),
    "compressed": lzma.compress(MODEL),
    "tar": tar(),
    "GGUF": b"GGUF\3\0\0\0",
    "ExecuTorch": b"\x1c\0\0\0ET12",
    "safetensors": b'\x40\0\0\0\0\0\0\0{"w"',
    "SavedModel": b"\x08\x01\x12\x99\x01",
    "ONNX": b"\x08\x07\x12\x07pytorch",
    "JSON": b'{\n  "version": 3}',
    "UTF-16": MODEL.decode("latin-1").encode("utf-16"),
    "lacks the identifier": b"some plain text",
}


def error_of(path):
    (report,) = qlint.lint(path, config=False).models
    return report.error


@pytest.mark.parametrize("kind", KINDS)
def test_a_wrong_file_found_in_a_folder_is_named(tmp_path, kind):
    (tmp_path / "model.tflite").write_bytes(KINDS[kind])
    assert kind in error_of(tmp_path)


@pytest.mark.parametrize("suffix", [suffix for suffix in SEARCHED if suffix != ".bin"])
def test_a_pointer_is_reported_under_every_searched_name(tmp_path, suffix):
    (tmp_path / f"model{suffix}").write_bytes(POINTER)
    assert "git lfs pull" in error_of(tmp_path)


def test_a_page_saved_in_place_of_source_is_named(tmp_path):
    (tmp_path / "model.cc").write_bytes(KINDS["HTML"])
    assert "HTML" in error_of(tmp_path / "model.cc")


def test_a_missing_file(tmp_path):
    assert "no such file" in error_of(tmp_path / "model.tflite")
