"""The script steps of action.yml. Inputs arrive in the environment, and no shell reads them."""

import os
import secrets
import shlex
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from glob import glob
from pathlib import Path

_LISTS = ("granularity", "target", "fail-on")  # of words
_VALUES = ("samples", "reference", "min-snr", "min-agreement", "max-arena")  # may hold spaces
_NOT_CHECKED = 2


def install() -> None:
    """Install from the action's own folder, so that its ref fixes qlint's version."""
    folder = _scratch_folder()
    venv.create(folder, symlinks=os.name != "nt", with_pip=True)
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    pip = [str(python), "-I", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    runs = _input("samples") or "--samples" in _input("args") or _input("run-models") == "true"
    project = os.environ["GITHUB_ACTION_PATH"] + ("[run]" if runs else "")
    subprocess.run([*pip, "install", "--no-compile", project], check=True)
    _append("GITHUB_OUTPUT", f"python={python}\n".encode())


def lint() -> None:
    """Record the exit code and succeed, so that the upload comes before the failure."""
    folder = _scratch_folder()
    reports = {name: folder / f"qlint.{name}" for name in ("sarif", "github", "markdown")}
    try:
        arguments = [*_options(), *(f"--report={name}={file}" for name, file in reports.items())]
    except ValueError as error:
        print(f"::error title=qlint::the args input cannot be split: {error}")
        sys.exit(_NOT_CHECKED)
    if any(word.startswith("--fix") for word in arguments):
        print("::error title=qlint::--fix is not for a gate, which must judge the committed model")
        sys.exit(_NOT_CHECKED)
    # The log shows names from the repository, which the runner must not take for commands.
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}", flush=True)
    command = [sys.executable, "-I", "-X", "utf8", "-m", "qlint", *arguments, "--", *_paths()]
    code = subprocess.run(command, stderr=subprocess.STDOUT, check=False).returncode
    print(f"\n::{token}::", flush=True)

    outputs = f"exit-code={code if code in (0, 1) else _NOT_CHECKED}\n"
    if all(file.exists() for file in reports.values()):
        annotations = reports["github"].read_bytes().splitlines(keepends=True)
        sys.stdout.buffer.writelines(line for line in annotations if line.startswith(b"::"))
        _append("GITHUB_STEP_SUMMARY", reports["markdown"].read_bytes())
        outputs += f"sarif-file={reports['sarif']}\nupload={str(_may_upload()).lower()}\n"
    else:
        print("::error title=qlint::qlint wrote no report; the log of this step says why")
    _append("GITHUB_OUTPUT", outputs.encode())


def _may_upload() -> bool:
    """GitHub takes any pull request's results, but refuses those of Dependabot's pushes."""
    if _input("upload-sarif") != "true":
        return False
    trigger = os.environ["GITHUB_ACTOR"], os.environ["GITHUB_EVENT_NAME"]
    if refused := trigger == ("dependabot[bot]", "push"):
        notice = "nothing was uploaded to code scanning, since Dependabot's pushes may only read"
        sys.stdout.buffer.write(f"::notice title=qlint::{notice}\n".encode())
    return not refused


def _input(name: str) -> str:
    return os.environ[f"QLINT_{name.upper().replace('-', '_')}"]


def _options() -> list[str]:
    named = [f"--{name}={word}" for name in _LISTS for word in _input(name).split()]
    named += [f"--{name}={value}" for name in _VALUES if (value := _input(name).strip())]
    return [*named, *shlex.split(_input("args"))]


def _paths() -> Iterator[str]:
    """A pattern that matches nothing is passed on, for qlint to report as missing."""
    for line in filter(None, map(str.strip, _input("paths").splitlines())):
        matches = [] if os.path.lexists(line) else sorted(glob(line, recursive=True))
        yield from matches or [line]


def _scratch_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="qlint-", dir=os.environ["RUNNER_TEMP"]))


def _append(variable: str, data: bytes) -> None:
    with open(os.environ[variable], "ab") as file:
        file.write(data)


if __name__ == "__main__":
    {"install": install, "lint": lint}[sys.argv[1]]()
