"""The two ways in which qlint declines to go on."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UsageError(ValueError):
    """An option, a settings file or a baseline is wrong."""


class ModelError(Exception):
    """A file cannot be read as a model. The message is a sentence for its owner."""


def reason(error: Exception) -> str:
    """Why a file could not be used, without the error's number and the path."""
    return (getattr(error, "strerror", None) or str(error)).lower()


def unknown(kind: str, given: str, known: Iterable[str], likeness: float = 0) -> UsageError:
    """Build the error for a misspelt word, naming the nearest right one that is so alike."""
    from difflib import get_close_matches

    spellings = {word.lower(): word for word in known}
    nearest = get_close_matches(given.lower()[:100], spellings, n=1, cutoff=likeness)
    advice = f"; did you mean {spellings[nearest[0]]!r}?" if nearest else ""
    if 1 < len(spellings) <= 12:
        advice += f" (choose from {', '.join(spellings.values())})"
    return UsageError(f"unknown {kind} {given!r}{advice}")


@contextmanager
def needing_working_folder() -> Iterator[None]:
    """Nearly any function on paths fails once the working folder has been deleted."""
    try:
        yield
    except FileNotFoundError:
        try:
            os.getcwd()
        except FileNotFoundError:
            raise UsageError("the working folder no longer exists; change to another") from None
        raise
