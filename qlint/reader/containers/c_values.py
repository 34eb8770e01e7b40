"""Turns the initializer of a C array into bytes: a list of numbers, or string literals."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from qlint.reader import limits
from qlint.support import wording
from qlint.support.errors import ModelError

if TYPE_CHECKING:
    from numpy.typing import NDArray

# No pattern gives back what it has matched, so none takes more than linear time.
COMMENT = rb"/(?>/[^\n]*|\*[^*]*.*?(?:\*/|\Z))"
GAP = rb"(?>\s*(?:(?:%s|\\\r?\n)\s*){0,1000})" % COMMENT
CHARACTER = rb"'(?>[^'\\\n]|\\[^\n][0-9a-fA-F]{0,8})'"
CAST = rb"\([A-Za-z_][\w :]{0,40}\)"
SEPARATES = rb"(?<=[0-9a-fA-F]')(?<!u8')(?=[0-9a-fA-F])"  # after the `'` of 0b0001'1100
STRING_BODY = rb'[^"\\\n]*+(?:\\\r?+.[^"\\\n]*+)*+'

_PIECE_BYTES = 1 << 17  # small enough for the arrays made from it to stay in the cache
_INTERRUPTIONS = b"/'(\\{};\"#"  # what a plain list of numbers lacks
_INTERRUPTION = re.compile(b"[%s](?!%s)" % (re.escape(_INTERRUPTIONS), SEPARATES))
_IGNORED = re.compile(rb"%s|%s|\\\r?\n" % (COMMENT, CAST), re.S)
_CHARACTER = re.compile(CHARACTER)
_LITERAL = re.compile(rb'"(%s)"%s' % (STRING_BODY, GAP), re.S)
# The escapes that Python does not read as C does.
_UNUSUAL_ESCAPE = re.compile(
    rb"""\\(?![0-3abfnrtv'"\n]|x[0-9a-fA-F]{2}(?![0-9a-fA-F]))(x[0-9a-fA-F]+|[0-7]{1,3}|\r\n|.)""",
    re.S,
)
_NAMED_ESCAPES = {b"?": b"?", b"e": b"\x1b", b"\r\n": b"\\\n"}

# Each character's class. A digit's is its value.
_HEX, _SUFFIX, _MINUS, _COMMA, _OTHER = range(16, 21)
_BINARY = 0xB
_CLASS_OF = {f"{digit:x}": digit for digit in range(16)}
_CLASS_OF |= {"x": _HEX, "u": _SUFFIX, "l": _SUFFIX, "-": _MINUS, ",": _COMMA}
_CLASSES = bytes(_CLASS_OF.get(chr(code).lower(), _OTHER) for code in range(256))
_WHITESPACE = b" \t\r\n\f\v"
_MOST_DIGITS = 32


def _unreadable(detail: str) -> ModelError:
    return ModelError(f"the array starts like a model, but {detail}; generate it again")


def _quoted(text: bytes) -> str:
    return f"`{wording.printable(b' '.join(text[:200].split())[:24].decode(errors='replace'))}`"


class Initializer:
    """Reads from `position`, and leaves that where it stopped, after an error too."""

    def __init__(self, source: bytes, position: int) -> None:
        self._source = source
        self.position = position
        self._bytes = bytearray()

    def numbers(self, width: int, braced: bool) -> memoryview:
        """Read little-endian integers of `width` bytes, up to the `}` or the end of the file."""
        pending = bytearray()
        for text in self._plain_text(braced):
            text = text.replace(b"'", b"")  # only separators are left
            pending += text
            if len(pending) >= _PIECE_BYTES and (whole := text.rfind(b",") + 1):
                whole += len(pending) - len(text)
                self._add_numbers(bytes(pending[:whole]), width)
                del pending[:whole]
        if last := bytes(pending).rstrip():
            self._add_numbers(last.removesuffix(b",") + b",", width)
        return memoryview(self._bytes).toreadonly()

    def strings(self) -> memoryview:
        """Read adjacent string literals."""
        pending = bytearray()
        while literal := _LITERAL.match(self._source, self.position):
            self.position = literal.end()
            pending += literal[1]
            pending += b"\\\n"  # gives no byte, but ends an escape as the closing quote did
            if len(pending) >= _PIECE_BYTES:
                self._add(_unescape(bytes(pending)))
                pending.clear()
        if self._source[self.position : self.position + 1] == b'"':
            raise _unreadable("it is cut off before its closing quote")
        self._add(_unescape(bytes(pending)))
        return memoryview(self._bytes).toreadonly()

    def _plain_text(self, braced: bool) -> Iterator[bytes]:
        """The list without comments and casts, and with characters as numbers."""
        source = self._source
        while window := source[self.position : self.position + _PIECE_BYTES]:
            stop = self.position + len(window)
            interrupted = any(mark in window for mark in _INTERRUPTIONS)
            # One more byte shows whether a `'` at the window's end separates digits.
            while interrupted and (found := _INTERRUPTION.search(source, self.position, stop + 1)):
                if found.start() == stop:
                    break
                yield source[self.position : found.start()]
                self.position = found.start()
                if found[0] == b"}":
                    return
                yield self._interruption()
            if self.position < stop:
                yield window[self.position - stop :]
                self.position = stop
        if braced:
            raise _unreadable("it is cut off before its closing brace")

    def _interruption(self) -> bytes:
        source, start = self._source, self.position
        if ignored := _IGNORED.match(source, start):
            self.position = ignored.end()
            return b" "
        character = _CHARACTER.match(source, start)
        if character and len(value := _unescape(character[0][1:-1])) == 1:
            self.position = character.end()
            return b" %d " % value[0]
        rest_of_line = source[start : start + 80].partition(b"\n")[0]
        raise _unreadable(f"it has {_quoted(rest_of_line)} where a number or `}}` should be")

    def _add_numbers(self, text: bytes, width: int) -> None:
        values = _parse(text)
        low, high = -(1 << 8 * width - 1), (1 << 8 * width) - 1
        valid = (values >= low) & (values <= high)
        if not valid.all():
            first = int(valid.argmin())
            place = len(self._bytes) // width + first + 1
            found = _quoted(text.split(b",", first + 1)[first].strip())
            raise _unreadable(f"value {place:,} is {found}, not a number from {low} to {high}")
        self._add(values.astype(np.int64).astype(f"<u{width}").tobytes())

    def _add(self, piece: bytes) -> None:
        self._bytes += piece
        limits.require_in_memory(len(self._bytes), "the array")


def _parse(text: bytes) -> NDArray[np.float64]:
    """The C integers in a text that has a comma after each. NaN stands for anything else."""
    classes = np.frombuffer(text.translate(_CLASSES, _WHITESPACE) + bytes([_OTHER]), np.uint8)
    stops = np.flatnonzero(classes == _COMMA)
    starts = np.concatenate(([0], stops[:-1] + 1))
    negative = classes.take(starts) == _MINUS
    starts += negative
    for _ in "ULL":
        suffixed = classes.take(stops - 1) == _SUFFIX
        if not suffixed.any():
            break
        stops -= suffixed
    zero, second = classes.take(starts) == 0, classes.take(starts + 1)
    hexadecimal, binary = zero & (second == _HEX), zero & (second == _BINARY)
    bases = np.uint8(10) - zero * np.uint8(2) + hexadecimal * np.uint8(8) - binary * np.uint8(6)
    lengths = stops - starts - (hexadecimal | binary) * np.uint8(2)

    wrong = (lengths < 1) | (lengths > _MOST_DIGITS)
    values = np.zeros(len(stops))  # floats, so that too large a number cannot wrap around
    for place in range(min(lengths.max(), _MOST_DIGITS), 0, -1):
        digits = classes.take(stops - place, mode="clip") * (lengths >= place)
        wrong |= digits >= bases
        values *= bases
        values += digits
    values[negative] *= -1
    values[wrong] = np.nan
    values[_split_by_space(text, len(values))] = np.nan
    return values


def _split_by_space(text: bytes, count: int) -> NDArray[np.int64]:
    """Which values are two with no comma between them."""
    codes = np.frombuffer(text, np.uint8)
    inside = codes > ord("-")
    ends = inside[:-1] > inside[1:]
    if np.count_nonzero(ends) <= count:
        return np.empty(0, np.int64)
    owners = np.cumsum(codes[:-1] == ord(","))[ends]
    return np.flatnonzero(np.bincount(owners) > 1)


def _unescape(text: bytes) -> bytes:
    # With `\\` out of the way, every backslash starts an escape.
    usual = _UNUSUAL_ESCAPE.sub(_usual_escape, text.replace(b"\\\\", b"\\134"))
    return usual.decode("unicode_escape").encode("latin-1")


def _usual_escape(escape: re.Match[bytes]) -> bytes:
    body = escape[1]
    if body in _NAMED_ESCAPES:
        return _NAMED_ESCAPES[body]
    try:
        return b"\\%03o" % bytes([int(body[1:], 16) if body[:1] == b"x" else int(body, 8)])[0]
    except ValueError:
        raise _unreadable(f"it has the escape {_quoted(escape[0])}, which is no byte") from None
