"""qlint installed as users install it, and run away from the checkout."""

import json
import os
import shutil
import sys
import venv
import zipfile

from qlint.emit import FORMATS
from qlint.support.version import VERSION
from tests.support.ci_helpers import commit_all, copy_project, run
from tests.support.helpers import ROOT, SAMPLES

PIP = sys.executable, "-m", "pip", "--quiet"


def check_installed(scripts, folder):
    folder.mkdir()
    shutil.copy(SAMPLES / "mobilenet_int8_pertensor.tflite", folder / "model.tflite")
    qlint = shutil.which("qlint", path=scripts)
    assert run(qlint, "--version", cwd=folder) == f"qlint {VERSION}\n"
    reports = [f"--report={format}=report.{format}" for format in FORMATS]
    options = "--granularity=channel", "--target=tflm", "--target=ethos-u55", "--layers"
    assert "error[QL201" in run(qlint, "model.tflite", *options, *reports, cwd=folder, code=1)
    for format in FORMATS:
        assert "QL201" in (folder / f"report.{format}").read_text(encoding="utf-8")
    assert json.loads((folder / "report.json").read_bytes())["models"][0]["error"] is None
    asked = run(qlint, "model.tflite", "--samples", "synthetic", cwd=folder, code=2)
    assert "tflite-qlint[run]" in asked
    assert "No findings" in run(qlint, SAMPLES / "tico_cnn_u8_channel.circle", cwd=folder)


def test_from_a_wheel_and_from_a_git_url(tmp_path):
    """One environment serves both, since installing the dependencies is most of the time."""
    source = copy_project(tmp_path / "source")
    commit = commit_all(source)
    run(*PIP, "wheel", "--no-deps", "--wheel-dir=dist", source, cwd=tmp_path)
    (wheel,) = (tmp_path / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = (path for path in (source / "qlint").rglob("*") if path.is_file())
    assert shipped == {path.relative_to(source).as_posix() for path in files}
    assert "qlint/py.typed" in shipped

    environment = tmp_path / "environment"
    venv.create(environment, symlinks=os.name != "nt")
    scripts = environment / ("Scripts" if os.name == "nt" else "bin")
    python = shutil.which("python", path=scripts)
    pip = *PIP, "--python", python
    run(*pip, "install", wheel, cwd=tmp_path)
    check_installed(scripts, tmp_path / "after the wheel")

    run(*pip, "uninstall", "--yes", wheel.name.partition("-")[0], cwd=tmp_path)
    assert shutil.which("qlint", path=scripts) is None
    run(*pip, "install", f"git+{source.as_uri()}@{commit}", cwd=tmp_path)
    check_installed(scripts, tmp_path / "after git")
    imported = run(python, "-c", "import qlint; print(qlint.__file__)", cwd=tmp_path)
    assert environment.name in imported
    assert str(ROOT / "qlint") not in imported
