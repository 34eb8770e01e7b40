"""Finds the few wildcard patterns that can match a text, however many there are."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

_KEY_LENGTH = 4


class Sieve:
    """Files each pattern under the rarest few characters that all its matches must hold."""

    def __init__(self, patterns: Iterable[str], wildcards: str) -> None:
        """`wildcards` is a regular expression for the parts of a pattern that are not literal."""
        keys = [
            set().union(*map(_pieces, re.split(wildcards, pattern))) or {""} for pattern in patterns
        ]
        uses = Counter(key for own in keys for key in own)
        self._numbers: dict[str, list[int]] = defaultdict(list)
        for number, own in enumerate(keys):
            self._numbers[min(own, key=lambda key: (uses[key], -len(key)))].append(number)
        self._lengths = set(map(len, self._numbers))

    def candidates(self, text: str) -> list[int]:
        """The places of the patterns that are worth trying."""
        keys: Iterable[str] = self._numbers
        if len(self._numbers) > len(text):
            keys = {text[n : n + length] for length in self._lengths for n in range(len(text))}
        return [number for key in keys if key in text for number in self._numbers.get(key, ())]


def _pieces(literal: str) -> set[str]:
    starts = range(max(len(literal) - _KEY_LENGTH, 0) + 1)
    return {literal[start : start + _KEY_LENGTH] for start in starts} - {""}
