"""A progress bar on stderr, for long runs at a terminal."""

import sys
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import TypeVar

T = TypeVar("T")

_PATIENCE = 0.5  # seconds before it first shows
_REFRESH = 0.1
_WIDTH = 24


class Bar:
    def __init__(self) -> None:
        self._due = monotonic() + _PATIENCE
        self._line = ""

    def show(self, words: str, done: int, total: int) -> None:
        if monotonic() >= self._due and sys.stderr is not None and sys.stderr.isatty():
            self._due = monotonic() + _REFRESH
            self._draw(f"[{'#' * (_WIDTH * done // total):{_WIDTH}}] {words}")

    def clear(self) -> None:
        if self._line:
            self._draw("")

    def _draw(self, line: str) -> None:
        print(f"\r{line:{len(self._line)}}", end="" if line else "\r", file=sys.stderr, flush=True)
        self._line = line

    def files(self, results: Iterable[T], total: int) -> Iterator[T]:
        try:
            for done, result in enumerate(results, 1):
                if total > 1:
                    self.show(f"{done:,} of {total:,} files", done, total)
                yield result
        finally:
            self.clear()

    def step(self, step: tuple[str, int, int]) -> None:
        """One step of running a model on samples. With nothing to do, it is over."""
        doing, done, total = step
        if not doing:
            self.clear()
        elif total:
            self.show(doing, done, total)
