"""Runs the command's jobs, in forked workers where that pays or protects.

Reading a mapped file that has since shrunk kills a process with SIGBUS, which Python cannot
catch. In a worker, that costs one file and not the run.
"""

import gc
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from qlint.reader.files import MAPPED_FROM_BYTES
from qlint.report.findings import ModelReport
from qlint.runner.file import Job, check_file

_JOBS_PER_WORKER = 8  # for fewer, a fork costs more than it saves
_MOST_WORKERS = 8


def execute(jobs: Sequence[Job]) -> Iterator[list[ModelReport]]:
    gc.freeze()  # so that collecting between files does not go through all the modules too
    count = _worker_count(jobs)
    if not count:
        yield from map(_check, jobs)
        return
    with ExitStack() as stack:
        workers = [stack.enter_context(_Worker(jobs[n::count])) for n in range(count)]
        for number in range(len(jobs)):
            yield workers[number % count].next_result()


def _check(job: Job) -> list[ModelReport]:
    gc.collect()  # what the file before it left
    return check_file(job)


def _worker_count(jobs: Sequence[Job]) -> int:
    if not hasattr(os, "fork"):
        return 0  # on Windows a mapped file cannot shrink
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    useful = min(cores or 1, _MOST_WORKERS, len(jobs) // _JOBS_PER_WORKER)
    return useful if useful > 1 else int(any(_is_mapped(job.path) for job in jobs))


def _is_mapped(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) >= MAPPED_FROM_BYTES


class _Worker:
    """A process that checks its jobs in order, and is replaced if one of them kills it."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._pending = list(reversed(jobs))
        self._process = 0

    def __enter__(self) -> "_Worker":
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            os.kill(self._process, signal.SIGKILL)  # it is done, or the run was interrupted
            os.waitpid(self._process, 0)
            self._results.close()

    def _start(self) -> None:
        import pickle

        source, sink = os.pipe()
        self._process = os.fork()
        if self._process:
            os.close(sink)
            self._results = os.fdopen(source, "rb")
            return
        try:
            os.close(source)
            with open(sink, "wb") as results:
                for job in reversed(self._pending):
                    pickle.dump(_check(job), results)
                    results.flush()
        finally:
            os._exit(0)

    def next_result(self) -> list[ModelReport]:
        import pickle

        job = self._pending.pop()
        try:
            reports: list[ModelReport] = pickle.load(self._results)
        except (EOFError, pickle.UnpicklingError):
            self._results.close()
            status = os.waitstatus_to_exitcode(os.waitpid(self._process, 0)[1])
            self._start()
            return [ModelReport(job.path, error=_cause_of_death(status))]
        return reports


def _cause_of_death(status: int) -> str:
    if status == -signal.SIGBUS:
        return "the file shrank while it was being read; check it again once it is written"
    if status == -signal.SIGKILL:
        return "the process that checked it was killed, most likely for lack of memory"
    return f"internal error: the process that checked it ended with status {status}"
