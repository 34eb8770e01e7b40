"""What the ignores and the baseline hid in one model."""

from collections import Counter
from typing import NamedTuple


class Entry(NamedTuple):
    """One site in a baseline, as docs/settings.md describes it."""

    path: str  # relative to the baseline file
    member: str
    rule: str
    target: str
    cause: str
    found: str  # the scheme or type that broke a policy
    level: str  # empty in an entry of format 1, which did not record it
    layer: str


class Hidden(NamedTuple):
    ignores: set[int]  # the numbers of the `[[ignores]]` that matched
    entries: Counter[Entry]  # layers may share a name, or have none
