"""Runs one model on one real runtime. `tests.support.runtimes` starts it; a kernel may abort it."""

import os
import pickle
import signal
import sys
import tempfile

import numpy as np


def run_litert(data, inputs, delegate):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kind = OpResolverType.AUTO if delegate else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=kind, num_threads=1)
    interpreter.allocate_tensors()
    for details, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], values)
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
        if runtime == "tflm":
            return "ok", run_tflm(data, inputs, outputs), ""
        return "ok", run_litert(data, inputs, runtime == "xnnpack"), ""
    except (RuntimeError, ValueError) as error:
        return "refuses", [], str(error)


def serve(runtime):
    """Answer each request from a forked child, so that imports are paid for once."""
    __import__("tflite_micro" if runtime == "tflm" else "ai_edge_litert.interpreter")
    replies = os.fdopen(os.dup(1), "wb")
    while sys.stdin.buffer.peek(1):
        request = pickle.load(sys.stdin.buffer)
        with tempfile.TemporaryFile() as result, tempfile.TemporaryFile() as log:
            if not (child := os.fork()):
                try:
                    signal.alarm(60)  # a kernel can loop for ever on a malformed model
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
