"""Installs qlint and its peers, each byte-compiled in an environment of its own."""

import subprocess
import sys
import tarfile
import venv
from functools import cache
from pathlib import Path

from benchmarks.models import WORK

ROOT = Path(__file__).parent.parent
EDGE_LINT = "edge-compat==0.1.0"
_MATRIX = "data/matrix/cpu_xnnpack__2.1.6.json"


def environment(name: str, *requirements: str) -> Path:
    """The `bin` folder of an environment. pip byte-compiles whatever the settings say."""
    folder = WORK / name
    if not (folder / "ready").exists():
        print(f"installing {' '.join(requirements)}", flush=True)
        venv.create(folder, with_pip=True, clear=True)
        _pip(folder, "install", "--compile", *requirements)
        (folder / "ready").touch()
    return folder / "bin"


def _pip(folder: Path, *arguments: str) -> None:
    done = subprocess.run([folder / "bin/pip", *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)


@cache
def qlint(extra: str = "") -> Path:
    """The working tree, as users would install it."""
    programs = environment(f"qlint{extra}", f"{ROOT}[{extra}]" if extra else str(ROOT))
    _pip(programs.parent, "install", "--compile", "--force-reinstall", "--no-deps", str(ROOT))
    return programs


def edge_lint() -> list[str | Path]:
    programs = environment("edge-lint", EDGE_LINT)
    matrix = programs.parent / "matrix.json"
    if not matrix.exists():  # it is in the source archive only
        options = "--no-deps", "--no-binary", "edge-compat", "--dest", str(programs.parent)
        _pip(programs.parent, "download", *options, EDGE_LINT)
        with tarfile.open(next(programs.parent.glob("*.tar.gz"))) as archive:
            name = next(name for name in archive.getnames() if name.endswith(_MATRIX))
            matrix.write_bytes(archive.extractfile(name).read())
    return [programs / "edge-lint", "--matrix", matrix]


def vela() -> list[str | Path]:
    program = environment("vela", "ethos-u-vela==5.2.0") / "vela"
    return [program, "--accelerator-config=ethos-u55-128", f"--output-dir={WORK / 'compiled'}"]


def litert() -> list[str | Path]:
    load = (
        "import sys; from ai_edge_litert.interpreter import Interpreter;"
        "Interpreter(sys.argv[1]).allocate_tensors()"
    )
    return [environment("litert", "ai-edge-litert") / "python", "-c", load]


_COMPARE_MODEL = """
import sys, numpy
from litert_quantizer.model_validator import compare_model
from ai_edge_litert.interpreter import Interpreter
model, samples, reference = sys.argv[1:]
((key, ports),) = Interpreter(reference).get_signature_list().items()
arrays = list(numpy.load(samples).values())
feeds = [dict(zip(ports["inputs"], (a[n : n + 1] for a in arrays))) for n in range(len(arrays[0]))]
compare_model(open(reference, "rb").read(), open(model, "rb").read(), {key: feeds})
"""


_QUANTIZE_AGAIN = """
import sys, numpy
from litert_quantizer import Quantizer, recipe
from ai_edge_litert.interpreter import Interpreter
samples, reference = sys.argv[1:]
((key, ports),) = Interpreter(reference).get_signature_list().items()
arrays = list(numpy.load(samples).values())
feeds = [dict(zip(ports["inputs"], (a[n : n + 1] for a in arrays))) for n in range(len(arrays[0]))]
quantizer = Quantizer(reference, recipe.static_wi8_ai16())
model = quantizer.quantize(quantizer.calibrate({key: feeds})).quantized_model
open("again.tflite", "wb").write(model)
"""


def _with_quantizer(script: str) -> list[str | Path]:
    return [environment("quantizer", "litert-quantizer==0.11.0") / "python", "-c", script]


def compare_model() -> list[str | Path]:
    return _with_quantizer(_COMPARE_MODEL)


def quantize_again() -> list[str | Path]:
    return _with_quantizer(_QUANTIZE_AGAIN)
