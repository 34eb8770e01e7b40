"""Runs the command's jobs, in workers if there are enough of them for that to be quicker."""

import gc
import os
import sys
from collections.abc import Iterator, Sequence

from qlint.report.findings import ModelReport
from qlint.runner.file import Job, check_file

_JOBS_PER_WORKER = 8  # for fewer, a fork costs more than it saves
_MOST_WORKERS = 8


def execute(jobs: Sequence[Job]) -> Iterator[list[ModelReport]]:
    """Give each job's reports, in order."""
    gc.freeze()  # so that collecting between files does not go through all the modules too
    # Windows cannot fork and macOS's libraries do not survive it. A worker that had to import
    # everything again would cost more than most folders do.
    if sys.platform == "linux":
        count = min(len(os.sched_getaffinity(0)), _MOST_WORKERS, len(jobs) // _JOBS_PER_WORKER)
        if count > 1:
            from qlint.cli.processes import in_processes

            return in_processes(_check, jobs, count)
    return map(_check, jobs)


def _check(job: Job) -> list[ModelReport]:
    gc.collect(0)  # what the file before it left, without going through earlier reports again
    return check_file(job)
