"""One model in a file, as every kind of container gives it."""

from collections.abc import Callable
from typing import NamedTuple, NoReturn

from qlint.reader.data import Data
from qlint.support.errors import ModelError


class NoModelError(ModelError):
    """A file holds no model, and its name promised none."""


class Member(NamedTuple):
    name: str | None  # None if the file is the model
    line: int | None  # of its array in a source file
    read: Callable[[], Data]  # raises `ModelError` for this member alone

    @property
    def is_file(self) -> bool:
        """Only then does the model have a folder, in which to look for external weights."""
        return self.name is None and self.line is None


def giving(data: Data) -> Callable[[], Data]:
    return lambda: data


def failing(sentence: str) -> Callable[[], Data]:
    def read() -> NoReturn:
        raise ModelError(sentence)

    return read
