"""Measures a model in a child process, so that a kernel's abort or endless loop is a message."""

import os
import pickle
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from subprocess import PIPE, Popen
from typing import IO

from qlint.ir.graph import Graph
from qlint.measure.protocol import FINISHED, TIMED_OUT, Progress, Request, Step
from qlint.report.accuracy import Accuracy
from qlint.support import wording
from qlint.support.errors import ModelError

_LOG_BYTES = 1 << 14  # of its end
# The search for blame loads a hundred models. Unless told to keep freed memory, glibc gives each
# one's back, and fetching it again takes half the time.
_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


def measure(request: Request, progress: Progress | None) -> Accuracy:
    accuracy, failure = None, ""
    try:
        for message in _messages(request):
            if isinstance(message, Accuracy):
                accuracy = message
            elif progress:
                progress(message)
    except ModelError as error:
        failure = str(error)
    finally:
        if progress:
            progress(FINISHED)
    if accuracy is None:
        raise ModelError(failure)
    # The figures stand, even if the search for what explains them failed.
    gaps = [f"the layers were not all measured: {failure}"] if failure else []
    return accuracy._replace(gaps=(*accuracy.gaps, *gaps))


def _messages(request: Request) -> Iterator[Accuracy | Step]:
    step = Step("starting LiteRT")
    command = [sys.executable, "-P", "-m", "qlint.measure.child"]
    environment = _MALLOC | os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with (
        tempfile.TemporaryFile() as log,
        Popen(command, stdin=PIPE, stdout=PIPE, stderr=log, env=environment) as child,
    ):
        try:
            for message in _converse(child, request):
                if isinstance(message, ModelError):
                    raise message
                step = message if isinstance(message, Step) else step
                yield message
            if child.wait():
                raise ModelError(_last_words(child.returncode, step, request, log))
        finally:
            child.kill()


def refuse_what_cannot_run(graph: Graph) -> None:
    custom = sorted({node.op.custom_code[:60] for node in graph.select("CUSTOM")})
    if graph.model.format == "circle":
        why = "LiteRT does not run Circle models; measure the .tflite that it was made from"
    elif graph.compiled:
        why = "the model is compiled for an accelerator; measure it from before it was compiled"
    elif custom:
        why = f"the model has custom operators ({wording.listing(custom)}); measure it without them"
    else:
        return
    raise ModelError(f"--samples cannot be used: {why}")


def _converse(child: "Popen[bytes]", request: Request) -> Iterator[Accuracy | Step | ModelError]:
    assert child.stdin
    assert child.stdout
    # If the child has died, its status says why.
    with suppress(OSError), open(child.stdin.fileno(), "wb", closefd=False) as requests:
        pickle.dump(request, requests)
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(child.stdout)


def _last_words(status: int, step: Step, request: Request, log: IO[bytes]) -> str:
    log.seek(max(log.seek(0, os.SEEK_END) - _LOG_BYTES, 0))
    lines = log.read().decode(errors="replace").splitlines()
    if any(line.startswith(TIMED_OUT) for line in lines):
        limit = request.sampling.time_limit
        return f"one step took over {limit:g} s while {step.doing}; --time-limit allows more"
    said = next((line for line in reversed(lines) if line and not line.startswith("INFO")), "")
    if status == 1:  # as Python ends after an exception
        return (
            f"internal error while {step.doing}: {said}; this is a bug in qlint, please report it"
        )
    how = signal.strsignal(-status) if status < 0 else f"status {status}"
    return f"LiteRT crashed ({how}) while {step.doing}{f': {said[:300]}' if said else ''}"
