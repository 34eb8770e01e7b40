"""The arena that the tflite-micro wheel really uses. This file is its own worker process."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

_ROOMY = 32 << 20


def measured(models, sizes=None):
    """Each model's activations and total, or None if it does not load in an arena of its size."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(model.save(Path(folder, str(n)))) for n, model in enumerate(models)]
        jobs = json.dumps(list(zip(paths, sizes or [_ROOMY] * len(paths), strict=True)))
        command = [sys.executable, "-P", __file__]
        subprocess.run(command, input=jobs, text=True, check=True, timeout=600)
        logs = [Path(f"{path}.log").read_text(errors="replace") for path in paths]
    parts = [dict(re.findall(r"Arena allocation (head|total) (\d+)", log)) for log in logs]
    return [(int(part["head"]), int(part["total"])) if part else None for part in parts]


def _load_each():
    from tflite_micro import runtime

    for path, size in json.load(sys.stdin):
        if not os.fork():  # a kernel may abort
            try:
                log = os.open(f"{path}.log", os.O_WRONLY | os.O_CREAT)
                os.dup2(log, 1)
                os.dup2(log, 2)
                runtime.Interpreter.from_file(path, arena_size=size).print_allocations()
            finally:
                os._exit(0)
        os.wait()


if __name__ == "__main__":
    _load_each()
