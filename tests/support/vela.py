"""Where the real Vela puts each operator of a model, and where qlint says it will.

Vela crashes on some models and takes half a second to import, so one server process imports it
and forks for each compilation.
"""

from __future__ import annotations

import atexit
import json
import os
import signal
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fixtures.builder import Model
from qlint.ir.model import ABSENT, Operator, Tensor
from qlint.reader.model.decode import read_model
from qlint.targets.framework.target import Placement
from tests.support.helpers import need_reference_machine

U55, U65, U85 = "ethos-u55-128", "ethos-u65-256", "ethos-u85-256"

_SECONDS_PER_MODEL = 20


class Verdict(NamedTuple):
    compiles: bool
    cpu: frozenset[tuple[int, int]] = frozenset()  # subgraph and operator


def predicted(placement: Placement) -> Verdict:
    if placement.verdict == "refused":
        return Verdict(False)
    rejected = (node.op for node in placement.graph.nodes if not placement.accepts(node))
    return Verdict(True, frozenset((op.subgraph, op.index) for op in rejected))


def output(source: bytes, accelerator: str) -> tuple[bytes | None, str]:
    """The file that Vela writes, if it succeeds, and its log."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.tflite").write_bytes(source)
        server = _server()
        print(json.dumps([folder, accelerator]), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        log = Path(folder, "log").read_text(errors="replace")
        if status:
            return None, f"{log}\nexit status {status}"
        return Path(folder, "model_vela.tflite").read_bytes(), log


def compiled(model: Model, accelerator: str) -> tuple[Verdict, str]:
    """Vela's verdict and its log. Tensor names must be unique within each subgraph."""
    source = model.bytes()
    result, log = output(source, accelerator)
    if result is None:
        return Verdict(False), log
    left = read_model(memoryview(result)).operators
    originals = {key: op for op in read_model(memoryview(source)).operators for key in _keys(op)}
    cpu = (
        next(originals[key] for key in _keys(op) if key in originals)
        for op in left
        if op.custom_code != "ethos-u"
    )
    return Verdict(True, frozenset((op.subgraph, op.index) for op in cpu)), log


def _keys(op: Operator) -> list[tuple[object, ...]]:
    """Ways to know an operator again, best first. Vela renames or replaces a few tensors."""
    ways = {"outputs": op.outputs, "inputs": op.inputs, "first input": op.inputs[:1]}
    if not op.outputs:
        del ways["outputs"]
    return [(op.subgraph, op.opcode, way, _names(tensors)) for way, tensors in ways.items()]


def _names(tensors: tuple[Tensor, ...]) -> tuple[str, ...]:
    """Vela adds a suffix to the bool tensors that it converts at the edge of a subgraph."""
    return tuple(tensor.name.removesuffix("_int8") for tensor in tensors if tensor is not ABSENT)


@cache
def _server() -> subprocess.Popen[str]:
    need_reference_machine()
    server = subprocess.Popen(
        [sys.executable, "-m", "tests.support.vela"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},  # forking is safe only without threads
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(server.communicate)
    return server


def _serve() -> None:
    import resource

    from ethosu.vela import vela

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for request in sys.stdin:
        folder, accelerator = json.loads(request)
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        os.chdir(folder)
        log = os.open("log", os.O_WRONLY | os.O_CREAT)
        os.dup2(log, 1)
        os.dup2(log, 2)
        signal.alarm(_SECONDS_PER_MODEL)
        # An exception ends this child as it would end Vela: a traceback and status 1.
        os._exit(vela.main(["model.tflite", "--accelerator-config", accelerator, "--output-dir=."]))


if __name__ == "__main__":
    _serve()
