"""Both hooks, installed and run by pre-commit itself."""

import re
import sys

import pytest
import yaml

from fixtures.containers import c_array
from qlint.reader import suffixes
from tests.support.ci_helpers import (
    LFS_POINTER,
    commit_all,
    copy_project,
    examples,
    git,
    healthy,
    per_tensor,
    run,
    write,
)
from tests.support.helpers import ROOT


@pytest.fixture
def hooks(tmp_path):
    folder = copy_project(tmp_path / "qlint")
    commit_all(folder)
    return folder


@pytest.fixture
def app(tmp_path):
    write(tmp_path / "app/src/main.c", "int main(void) { return 0; }\n")
    write(tmp_path / "app/src/model.cc", c_array(healthy().bytes()))
    write(tmp_path / "app/my models/good.tflite", healthy())
    commit_all(tmp_path / "app")
    return tmp_path / "app"


def pre_commit(*arguments, app, code):
    """Each hook's verdict on the staged files, and all that was printed."""
    git("add", "--all", cwd=app)
    env = {"PRE_COMMIT_HOME": str(app.parent / "cache")}
    log = run(sys.executable, "-m", "pre_commit", *arguments, cwd=app, env=env, code=code)
    return re.findall(r"(?m)^qlint.*\.{5}.*?(Passed|Failed|Skipped)$", log), log


def test_try_repo(hooks, app):
    write(app / "my models/POINTER.TFLITE", LFS_POINTER)
    for name in ("a.lite", "b.TFL", "c.bin"):
        write(app / name, healthy())
    write(app / "firmware.bin", "no model")
    write(app / "Dockerfile.lite", "FROM scratch")
    verdicts, log = pre_commit("try-repo", hooks, "--all-files", "--verbose", app=app, code=1)
    assert verdicts == ["Failed", "Passed"]
    assert re.search(r"POINTER\.TFLITE: .*Git LFS pointer", log)
    assert "my models/good.tflite" in log
    assert "src/model.cc" in log
    assert [name for name in ("a.lite", "b.TFL", "c.bin") if name not in log] == []
    assert [name for name in ("main.c", "firmware", "Dockerfile") if name in log] == []


def test_the_documented_configuration(hooks, app):
    config = yaml.safe_load(examples()[".pre-commit-config.yaml"])
    config["repos"][0] |= {"repo": str(hooks), "rev": git("rev-parse", "HEAD", cwd=hooks)}
    write(app / ".pre-commit-config.yaml", yaml.safe_dump(config))
    assert pre_commit("run", "--all-files", app=app, code=0)[0] == ["Passed", "Passed"]

    write(app / "src/main.c", "int main(void) { return 1; }\n")
    assert pre_commit("run", app=app, code=0)[0] == ["Skipped", "Passed"]

    write(app / "my models/bad.tflite", per_tensor())
    write(app / "src/model.cc", c_array(per_tensor().bytes()))
    verdicts, log = pre_commit("run", app=app, code=1)
    assert verdicts == ["Failed", "Failed"]
    assert log.count("error[QL201 per-tensor-weights]") == 2


def test_the_hooks_take_the_suffixes_that_qlint_knows():
    manifest = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text(encoding="utf-8"))
    taken = [
        tuple(suffix for suffix in suffixes.SEARCHED if re.search(hook["files"], f"a/b{suffix}"))
        for hook in manifest
    ]
    assert taken == [(*suffixes.MODELS, *suffixes.LIKELY, *suffixes.BINARY), suffixes.SOURCES]
