"""Worker processes. Each has a pipe of its own, so that one's death costs only its file."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection

from qlint.report.findings import ModelReport
from qlint.runner.file import Job

assert sys.platform == "linux"

Check = Callable[[Job], list[ModelReport]]


def in_processes(check: Check, jobs: Sequence[Job], count: int) -> Iterator[list[ModelReport]]:
    try:
        workers = [_Worker(check, jobs[number::count]) for number in range(count)]
        for number in range(len(jobs)):
            yield workers[number % count].next_result()
    finally:
        for process in multiprocessing.active_children():
            process.kill()  # it is done, or the run was interrupted
            process.join()


class _Worker:
    """A process that checks its jobs in order, and is replaced if one of them kills it."""

    def __init__(self, check: Check, jobs: Sequence[Job]) -> None:
        self._check = check
        self._pending = deque(jobs)
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("fork")
        self._results, sink = context.Pipe(duplex=False)
        self._process = context.Process(target=self._work, args=(sink,), daemon=True)
        # Ctrl-C goes to workers too. It stays blocked there, or each would print a traceback.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            with sink:
                self._process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _work(self, sink: Connection) -> None:
        threading.Thread(target=_end_with_parent, daemon=True).start()
        for job in self._pending:
            sink.send(self._check(job))

    def next_result(self) -> list[ModelReport]:
        job = self._pending.popleft()
        try:
            reports: list[ModelReport] = self._results.recv()
        except (EOFError, OSError):
            self._process.join()
            reports = [ModelReport(job.path, error=_cause_of_death(self._process.exitcode))]
            self._start()
        return reports


def _end_with_parent() -> None:
    """A command that is killed has no chance to end its workers."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _cause_of_death(status: int | None) -> str:
    if status == -signal.SIGKILL:
        return "the process that checked it was killed, most likely for lack of memory"
    return f"internal error: the process that checked it ended with status {status}"
