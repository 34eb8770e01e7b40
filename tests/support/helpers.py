"""What most tests need: lint a built model, or run the real command."""

import os
import platform
import shutil
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
import tflite

import qlint

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "fixtures" / "models"

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes, signals or terminals")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, workers or odd file names")


def lint(model, **options):
    """The report on one built model, which must be readable."""
    (report,) = qlint.lint(model.bytes(), config=False, **options).models
    assert report.error is None
    return report


def found(model, level=None, **options):
    """The names of the rules that fire, or of those that fire at one level."""
    return [f.rule.name for f in lint(model, **options).findings if level in (None, f.level)]


def command(*arguments, cwd, env=None, **more):
    """Run `qlint` in a process of its own."""
    clean = {key: value for key, value in os.environ.items() if "COLOR" not in key}
    return subprocess.run(
        [sys.executable, "-m", "qlint", *map(str, arguments)],
        cwd=cwd,
        env={**clean, "PYTHONPATH": str(ROOT), "PYTHONIOENCODING": "utf-8", **(env or {})},
        encoding="utf-8" if more.get("text", True) else None,
        **{"capture_output": True, "text": True, "timeout": 120, **more},
    )


def start(*arguments, cwd, prelude="", **streams):
    """Start the command without waiting for it, after running some code in its process."""
    # A shell starts background jobs with SIGINT ignored, and their children inherit that.
    interruptible = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    script = f"{interruptible}\n{prelude}\nfrom qlint.__main__ import main; main()"
    system = {key: os.environ[key] for key in ["SYSTEMROOT"] if key in os.environ}  # for Windows
    return subprocess.Popen(
        [sys.executable, "-P", "-c", script, *map(str, arguments)],
        cwd=cwd,
        env={"PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1", **system},
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
    )


def missing(tool):
    """Skip the test, or in a run that must have every tool, fail it."""
    if os.environ.get("QLINT_TESTS_NEED_ALL_TOOLS"):
        pytest.fail(f"{tool} is missing")
    pytest.skip(f"{tool} is missing", allow_module_level=True)


def tool(name):
    return shutil.which(name) or missing(name)


def need_reference_machine():
    """The real runtimes and Vela run in forked processes, and kernels differ between processors."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        missing("Linux on x86-64")


def need_package(name):
    if not find_spec(name):
        missing(name)


@cache
def is_option(field):
    """Whether the options of any operator have this field."""
    tables = (table for name, table in vars(tflite).items() if name.endswith("Options"))
    return any(hasattr(table, field.title().replace("_", "")) for table in tables)
