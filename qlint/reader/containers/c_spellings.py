"""Patterns for the ways in which C writes a given value."""

from collections.abc import Iterable


def either(patterns: Iterable[bytes]) -> bytes:
    return b"(?:%s)" % b"|".join(patterns)


def character(value: int) -> bytes:
    """Between quotes."""
    return rb"(?:\x%02x|\\0*%o|\\x0*(?i:%x))" % (value, value, value)


def number(value: int) -> bytes:
    starts = {"x": "0x(?:0'?)*", "d": "", "o": "(?:0'?)+", "b": "0b(?:0'?)*"}
    digits = (start + "'?".join(format(value, base)) for base, start in starts.items())
    spellings = f"(?i:(?:{'|'.join(digits)})[ul]{{0,3}})".encode()
    return either((spellings, b"'%s'" % character(value))) if value < 128 else spellings
