"""The process that `qlint.measure.process` starts."""

import faulthandler
import gc
import os
import pickle
import sys
import threading

import numpy as np

from qlint.measure.protocol import Request, Step
from qlint.support.errors import ModelError


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # kernels print
    gc.set_threshold(100_000)  # a large model is a million objects, and none is garbage
    request: Request = pickle.load(sys.stdin.buffer)
    # On Windows a library that loads looks at standard input, and would wait behind a read of it.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()

    def send(message: object) -> None:
        # This timer needs nothing of Python, so it also ends a kernel that never returns.
        faulthandler.dump_traceback_later(request.sampling.time_limit, exit=True)
        pickle.dump(message, replies)
        replies.flush()

    try:
        from qlint.measure.measurement import Measurement

        np.seterr(all="ignore")  # a NaN from the model is a figure, not a warning
        send(Step("reading the model"))
        for accuracy in Measurement(request, send).results():
            send(accuracy)
    except ModelError as error:
        send(error)
    except MemoryError:
        send(ModelError("there is not enough memory to run the model and its float twin"))
    gc.freeze()  # the parent waits for the end, and need not wait for a last collection


def _end_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)  # the parent holds this pipe open for as long as it lives
    os._exit(1)


if __name__ == "__main__":
    main()
