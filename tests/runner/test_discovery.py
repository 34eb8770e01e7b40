"""Folder search."""

import os

import pytest

import qlint
from fixtures.containers import zip_bundle
from fixtures.net import Net
from qlint.runner.discovery import search
from tests.support.ci_helpers import LFS_POINTER, write
from tests.support.helpers import command, posix


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create(*paths):
    for path in paths:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        open(path, "w").close()


def found(folder=".", excludes=lambda path: False):
    return [os.path.relpath(path).replace(os.sep, "/") for path in search(folder, excludes)]


def errors():
    return [model.error for model in qlint.lint(".", config=False).models]


def test_suffixes_in_any_case_and_a_stable_order():
    wanted = ["B.TFLite", "a.circle", "z.h", "a/m.task", "a/b/m.litertlm", "b/m.CC", "b/m.zip"]
    create(*reversed(wanted), "notes.txt", "._a.circle", "folder.tflite/readme")
    assert found() == wanted


def test_lite_tfl_and_bin_files(tmp_path):
    models = ["a.lite", "b.LITE", "c.tfl", "d.bin", "e.BIN"]
    for name in models:
        Net().conv("conv").save(tmp_path / name)
    others = {
        "Dockerfile.lite": b"FROM scratch\n",
        "empty.bin": b"",
        "firmware.bin": bytes(range(256)),
        "flow.tfl": zip_bundle({"flow": b"{}"}),
        "pointer.bin": LFS_POINTER.encode(),
    }
    for name, data in others.items():
        (tmp_path / name).write_bytes(data)
    assert [name for name in found() if name.lower().endswith("bin")] == ["d.bin", "e.BIN"]
    assert errors() == [None] * len(models)
    assert command("--allow-no-models", *others, cwd=".").returncode == 0
    named = qlint.lint(others, config=False).models
    assert [bool(model.error) for model in named] == [True] * len(others)


def test_a_broken_lite_tfl_or_bin_model_is_reported(tmp_path):
    create("a.lite")
    write(tmp_path / "b.tfl", LFS_POINTER)
    (tmp_path / "c.bin").write_bytes(Net().conv("conv").bytes()[:99])
    (tmp_path / "d.lite").write_bytes(bytes(99))
    words = "empty", "Git LFS", "truncated", "lacks the identifier"
    assert all(word in error for word, error in zip(words, errors(), strict=True))


def test_hidden_and_environment_folders_are_searched_only_when_named():
    skipped = [".git", "py", "conda", "a/node_modules", "lib/site-packages", "__pycache__"]
    create(*(f"{folder}/m.tflite" for folder in [*skipped, "env"]))
    create("py/pyvenv.cfg", "conda/conda-meta/history")
    assert found() == ["env/m.tflite"]
    for folder in skipped:
        assert found(folder) == [f"{folder}/m.tflite"]


def test_an_excluded_folder_is_not_entered():
    create("a.tflite", "b.tflite", "build/deep/c.tflite")
    asked = []

    def excludes(path):
        asked.append(os.path.basename(path))
        return asked[-1] in ("build", "b.tflite")

    assert found(excludes=excludes) == ["a.tflite"]
    assert sorted(asked) == ["a.tflite", "b.tflite", "build"]


@posix
def test_links_are_followed_but_loops_are_not():
    create("models/z/m.tflite", "store/n.tflite", "beside.tflite")
    links = {"a": "z", "b": "../store", "z/loop": "..", "up": "..", "self": "self"}
    for name, target in {**links, "file.tflite": "../beside.tflite"}.items():
        os.symlink(target, f"models/{name}")
    assert found("models") == ["models/file.tflite", "models/z/m.tflite", "models/b/n.tflite"]


@posix
def test_links_to_the_root_and_between_folders_find_each_file_once():
    create("a/m.tflite", "b/n.tflite")
    for link, target in {"1": ".", "2": ".", "a/1": "..", "a/2": "..", "b/a": "../a"}.items():
        os.symlink(target, link)
    os.symlink("../b", "a/b")
    assert found() == ["a/m.tflite", "b/n.tflite"]
    assert found("a") == ["a/m.tflite", "a/b/n.tflite"]


@posix
def test_pipes_and_devices_are_passed_over():
    os.mkfifo("pipe.tflite")
    os.symlink("pipe.tflite", "link.tflite")
    os.symlink(os.devnull, "null.tflite")
    assert found() == []


@posix
def test_a_dangling_link_is_reported_if_it_names_a_model():
    os.symlink("gone", "m.tflite")
    os.symlink("gone", "config.h")
    os.symlink("self.tflite", "self.tflite")
    dangling, looping = errors()
    assert dangling == "the file is a link to gone, which does not exist"
    assert "symbolic links" in looping


def test_an_unreadable_folder_is_reported(monkeypatch):
    create("locked/m.tflite")
    scandir = os.scandir

    def refusing(path):  # chmod would not stop root
        if str(path).endswith("locked"):
            raise PermissionError
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert found() == ["locked"]
    (error,) = errors()
    assert error.startswith("the folder cannot be read")


def test_a_folder_of_ordinary_source_is_not_a_pass():
    create("main.c", "main.h")
    assert errors() == ["no model was found in this folder"]
