"""The safety net for source that holds a model in a form that cannot be read.

Whatever stands between the values (macros, casts, braces, designators, directives), a model shows
as its identifier after a small offset, with many more values in the same statement.
"""

import re
from binascii import b2a_base64
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest

from qlint.reader.containers.c_spellings import either, number
from qlint.reader.containers.c_values import CHARACTER, SEPARATES
from qlint.reader.containers.member import Member, failing
from qlint.reader.data import Span
from qlint.reader.model.schemas import BY_IDENTIFIER

UNNAMED = "(unnamed)"
DECLARATION_BYTES = 2000  # how far back an array's name is looked for

_NAME = rb"\b([A-Za-z_]\w*+)\s*+[\[=]"

# Anything but a value, the end of a statement, or the `&&` and `||` of code that tests a header.
_BETWEEN = (
    rb"(?![0-9a-zA-Z])(?>\s++|#[^\n]{0,200}|\[[^\];]{0,40}\]|<[^<>;]{0,40}>|[A-Za-z_]\w*+"
    rb"|[^\w;&|']){1,60}+"
)
_MORE_VALUES = rb"(?:%s(?>\d\w*|%s)){16}" % (_BETWEEN, CHARACTER)
_OFFSET = rb"(?i:0x0*(?:[1-9a-f][048c]|[8c])|8|[1-9]\d\d?)[uUlL]*"


def _cased(digits: bytes) -> list[bytes]:
    return sorted({digits, digits.upper()})


def _forms(identifier: bytes) -> Iterator[tuple[list[bytes], list[bytes]]]:
    """For each size of value, the patterns for a model's start, and for hints within it."""
    whole = int.from_bytes(identifier, "little")
    zero, halves = number(0), (whole & 0xFFFF, whole >> 16)
    for offset, values in (([zero, zero], identifier), ([zero], halves), ([_OFFSET], [whole])):
        first, *rest = map(number, values)
        digits = {format(values[0], base).encode() for base in "xXdob"}
        digits |= {identifier[:1] + b"'"} if values is identifier else set()
        second = _BETWEEN.join([b"[uUlL']*", *rest[:1]])
        yield [*offset, first, *rest], [spelling + second for spelling in sorted(digits)]
    swapped = identifier.hex().encode()  # in words for a big-endian processor
    yield [rb"(?i:0x[0-9a-f]{1,2}000000)[uUlL]*", b"(?i:0x%s)[uUlL]*" % swapped], _cased(swapped)
    leading = b"%d" % ((whole << 32) // 10_000)  # 64 bits hold the offset too
    yield [rb"(?i:0x%x0000[0-9a-f]{4}|%s\d{4})[uUlL]*" % (whole, leading)], [leading]


def _texts(identifier: bytes) -> Iterator[tuple[bytes, list[bytes]]]:
    """The same for strings: of escapes however they are divided, of hex digits, and of base64."""
    escapes = [rb"\\x\{?0*(?i:%x)\}?" % value for value in (0, 0, *identifier)]
    seam = rb"[^\\;]{0,24}+"
    more = rb"(?:%s\\x){16}" % seam
    yield seam.join(escapes) + more, [rb"\\x\{?0*%x" % identifier[0]]
    digits = identifier.hex().encode()
    yield b"(?i:0000%s[0-9a-f]{32})" % digits, _cased(digits)
    letters = b2a_base64(b"\0" + identifier)[:6]
    yield b"AA%s[A-Za-z0-9+/]{32}" % letters, [letters]


_STARTS, _HINTS = zip(*(form for name in BY_IDENTIFIER for form in _forms(name)), strict=True)
_TEXTS, _TEXT_HINTS = zip(*(form for name in BY_IDENTIFIER for form in _texts(name)), strict=True)
_LIST = rb"(?:(?<!\w)|(?='))%s%s" % (either(map(_BETWEEN.join, _STARTS)), _MORE_VALUES)
_START = either([_LIST, *_TEXTS])
# Every branch starts with a fixed character, which makes a hint many times quicker to look for.
_HINT = re.compile(b"|".join(chain(*_HINTS, *_TEXT_HINTS)))
_SEPARATOR = re.compile(b"'" + SEPARATES)
_MASK = re.compile(rb"&[ \t]*+(?i:0xff|255)[uU]?\b")  # of a byte, as in `-3 & 0xff`


def lookalikes(source: bytes, omitted: Sequence[Span]) -> Iterator[Member]:
    """`omitted` has the comments, what is switched off and the arrays that were read, in order."""
    bounds = [0, *chain.from_iterable(omitted), len(source)]
    kept = [source[start:stop] for start, stop in zip(bounds[::2], bounds[1::2], strict=True)]
    kept = [_MASK.sub(b"", _SEPARATOR.sub(b"", part)) for part in kept]
    if not _HINT.search(b" ".join(kept)):
        return
    gaps = (b" " + b"\n" * source.count(b"\n", *span) for span in omitted)
    code = b"".join(chain.from_iterable(zip_longest(kept, gaps, fillvalue=b"")))  # line for line
    line, counted = 1, 0
    for found in re.finditer(_START, code):
        line += code.count(b"\n", counted, found.start())
        counted = found.start()
        statement = code[max(counted - DECLARATION_BYTES, 0) : counted].rpartition(b";")[2]
        names = re.findall(_NAME, statement)
        sentence = (
            f"the values at line {line} start like a model, but in a form that qlint cannot read; "
            "write them as a plain list, as `xxd -i` does, or check the model's own file instead"
        )
        yield Member(names[-1].decode() if names else UNNAMED, line, failing(sentence))
