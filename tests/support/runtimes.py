"""Run a built model on LiteRT ("litert"), LiteRT with XNNPACK ("xnnpack") or TFLite Micro."""

import atexit
import os
import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qlint.ir.dtypes import INTEGER_RANGE
from tests.support.helpers import need_package, need_reference_machine
from tests.support.runtime_worker import pack, unpack

PACKAGES = {"litert": "ai_edge_litert", "xnnpack": "ai_edge_litert", "tflm": "tflite_micro"}
PACKAGES |= dict.fromkeys(("xnnpack_plans", "gpu_plans"), "ai_edge_litert")  # see `plan_worker`
PACKAGES["tflm-dirty"] = PACKAGES["tflm"]  # with an arena that is not zeroed, as on a board


class Result(NamedTuple):
    status: str  # "ok", "refuses" or "aborts"
    outputs: list  # as stored, not dequantized
    message: str


@cache
def _worker(runtime, python):
    script = Path(__file__).with_name("runtime_worker.py")
    dirty = {"MALLOC_PERTURB_": "165"} if runtime.endswith("-dirty") else {}
    worker = subprocess.Popen(
        [python, script, runtime.removesuffix("-dirty")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1", **dirty},
    )
    atexit.register(worker.communicate)
    return worker


def random_inputs(model, seed=0):
    """Stored values that span each input's type; small positive ones for indices."""
    random = np.random.default_rng(seed)
    arrays = []
    for tensor in model.main.inputs:
        if tensor.dtype in ("int8", "uint8", "int16"):
            values = random.integers(*INTEGER_RANGE[tensor.dtype], tensor.shape, endpoint=True)
        else:
            values = random.uniform(0.1, 1.9, tensor.shape)
        arrays.append(np.asarray(values).astype(tensor.dtype))
    return arrays


def run(runtime, model, inputs=None, python=sys.executable, seconds=60):
    """`python` may be that of an environment with an older release."""
    need_package(PACKAGES[runtime])
    need_reference_machine()
    worker = _worker(runtime, python)
    inputs = random_inputs(model) if inputs is None else inputs
    pickle.dump((seconds, model.bytes(), pack(inputs), len(model.main.outputs)), worker.stdin)
    worker.stdin.flush()
    status, outputs, message = pickle.load(worker.stdout)
    return Result(status, unpack(outputs), message)
