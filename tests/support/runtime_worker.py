"""Runs one model on one real runtime. `tests.support.runtimes` starts it; a kernel may abort it.

It also runs beside old releases, with Python 3.8 and NumPy 1, so arrays travel as plain bytes.
"""

import os
import pickle
import signal
import sys
import tempfile
from importlib import import_module
from importlib.util import find_spec

import numpy as np


def pack(arrays):
    return [(array.dtype.str, array.shape, array.tobytes()) for array in map(np.asarray, arrays)]


def unpack(packed):
    return [np.frombuffer(data, dtype).reshape(shape).copy() for dtype, shape, data in packed]


def installed_litert():
    package = next(
        filter(find_spec, ("ai_edge_litert", "tflite_runtime")), "tensorflow.lite.python"
    )
    return import_module(f"{package}.interpreter")


def run_litert(data, inputs, delegate):
    lite, options = installed_litert(), {}
    if not delegate and hasattr(lite, "OpResolverType"):
        alone = lite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        options["experimental_op_resolver_type"] = alone
    interpreter = lite.Interpreter(model_content=data, num_threads=1, **options)
    interpreter.allocate_tensors()
    for position, details in enumerate(interpreter.get_input_details()):
        interpreter.set_tensor(details["index"], inputs[position])
    interpreter.invoke()
    return [interpreter.get_tensor(out["index"]) for out in interpreter.get_output_details()]


def run_tflm(data, inputs, outputs):
    from tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(data, arena_size=32 << 20)
    for position, values in enumerate(inputs):
        interpreter.set_input(values, position)
    interpreter.invoke()
    return [np.array(interpreter.get_output(position)) for position in range(outputs)]


def attempt(runtime, data, inputs, outputs):
    try:
        if runtime.endswith("_plans"):
            plans = getattr(import_module("plan_worker"), runtime)(data)
            return "ok", pack(map(np.array, plans)), ""
        if runtime == "tflm":
            return "ok", pack(run_tflm(data, unpack(inputs), outputs)), ""
        return "ok", pack(run_litert(data, unpack(inputs), runtime == "xnnpack")), ""
    except (RuntimeError, ValueError) as error:
        return "refuses", [], str(error)


def serve(runtime):
    """Answer each request from a forked child, so that imports are paid for once."""
    if runtime == "tflm":
        import_module("tflite_micro")
    else:
        installed_litert()
    replies = os.fdopen(os.dup(1), "wb")
    while sys.stdin.buffer.peek(1):
        seconds, *request = pickle.load(sys.stdin.buffer)
        with tempfile.TemporaryFile() as result, tempfile.TemporaryFile() as log:
            if not (child := os.fork()):
                try:
                    signal.alarm(seconds)  # a kernel can loop for ever on a malformed model
                    os.dup2(log.fileno(), 1)
                    os.dup2(log.fileno(), 2)
                    pickle.dump(attempt(runtime, *request), result)
                    result.flush()
                finally:
                    os._exit(0)
            died = os.waitpid(child, 0)[1]
            result.seek(0)
            log.seek(0)
            status, outputs, message = ("aborts", [], "") if died else pickle.load(result)
            pickle.dump((status, outputs, message + log.read().decode(errors="replace")), replies)
            replies.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
