"""Finds the arrays in C or C++ source that start like a model."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from qlint.reader.containers.c_lookalikes import DECLARATION_BYTES, UNNAMED, lookalikes
from qlint.reader.containers.c_spellings import character, either, number
from qlint.reader.containers.c_values import CAST, CHARACTER, COMMENT, GAP, STRING_BODY, Initializer
from qlint.reader.containers.member import Member, failing, giving
from qlint.reader.data import Data, Span
from qlint.reader.model.schemas import BY_IDENTIFIER
from qlint.support.errors import ModelError

_WIDTHS = {"bytes": 1, "words": 4}
_SIGNATURE_BYTES = 16  # a whole array that is no longer only serves to recognise a model by

# A model starts with the offset of its root table, which is small, and then its identifier.
_CAST = rb"(?:%s\s*)?" % CAST
_COMMA = GAP + b"," + GAP + _CAST
_BYTES_START = rb"(?:(?>[-\w][\w']*|%s)%s){4}%s" % (
    CHARACTER,
    _COMMA,
    either(_COMMA.join(map(number, identifier)) for identifier in BY_IDENTIFIER),
)
_WORDS_START = rb"(?>(?i:0x[0']*(?:[0-9a-f]'?){1,4}|(?:\d'?){1,5})[uUlL]*)%s%s" % (
    _COMMA,
    either(number(int.from_bytes(identifier, "little")) for identifier in BY_IDENTIFIER),
)
_LIST_START = rb"(?=%s(?:(?P<bytes>%s)|(?P<words>%s))(?!\w))" % (_CAST, _BYTES_START, _WORDS_START)
_SEAM = rb'(?:"%s")?' % GAP
_STRING_START = rb'(?:(?>[^"\\\n]|\\[0-7]{1,3}|\\x[0-9a-fA-F]+|\\.)%s){3}\\x?0{1,3}%s%s' % (
    _SEAM,
    _SEAM,
    either(_SEAM.join(map(character, identifier)) for identifier in BY_IDENTIFIER),
)
_END_OF_ALTERNATIVES = rb"(?:#[ \t]*endif%s){0,4}" % GAP  # of declarations that share one list

# Every branch starts with a fixed character, which lets the search skip ordinary code quickly.
_TOKEN = re.compile(
    b"|".join(
        (
            COMMENT + GAP + rb"(?P<comment>)",
            CHARACTER,
            rb"\{" + GAP + _END_OF_ALTERNATIVES + _LIST_START,
            rb'"(?<=R")(?P<fence>\w{0,16})\(.*?(?:\)(?P=fence)"|\Z)',
            rb'"(?:(?=%s)(?P<string>)|)%s"?' % (_STRING_START, STRING_BODY),
            rb"#[ \t]*(?:(?P<never>if[ \t]+0(?=[ \t]*[/\r\n]))"
            rb"|(?P<if>if)|(?P<else>el(?:se|if))|(?P<endif>endif))",
        )
    ),
    re.S,
)
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?%s" % GAP, re.S)
_OPENING_BYTES = 1000

# What to blank out of a declaration, in order, to be left with its type and its name.
_CLUTTER = (
    rb"(?s)\A.*[;}]",
    rb"\\\r?\n",
    rb"(?m)^[ \t]*+#[^\n]*+\n",
    rb"\[\[[^\[\]]*+\]\]",
    *[rb"\([^()]*+\)"] * 4,
    rb"=[^=]*+\Z",
    rb"(?s)\A.*,",
)
# The name is before the brackets, or after the template's arguments, or last.
_NAMES = (rb"\b(\w++)\s*+\[", rb">[\s&*]*+(?:const\b\s*+)?(\w++)", rb"\b([A-Za-z_]\w*+)")


def arrays(source: bytes) -> Iterator[Member]:
    """Yield each array under its identifier, passing over comments and `#if 0`."""
    if bare := _bare_list(source):
        yield bare
        return
    skipped: deque[Span] = deque(maxlen=DECLARATION_BYTES // 2)
    position = previous = counted = disabled = 0
    omitted: list[Span] = []  # from the search for lookalikes
    line = 1
    while token := _TOKEN.search(source, position):
        kind, span = token.lastgroup, token.span()
        if disabled and kind in _WIDTHS:
            span = token.start(), token.start() + 1  # the rest of the token may hold an `#endif`
        if disabled or kind in ("comment", "fence"):
            omitted.append((position, span[1]) if disabled else span)
        position = span[1]
        if kind in ("comment", "fence", None):
            skipped.append(span)
        elif kind not in ("string", *_WIDTHS):
            disabled = _disabled_depth(disabled, kind)
        elif not disabled:
            name, place = _name(source, previous, token.start(), skipped)
            line += source.count(b"\n", counted, place)
            initializer = Initializer(source, token.start() if kind == "string" else position)
            if read := _read(initializer, kind, braced=True):
                yield Member(name, line, read)
            counted, previous = place, position
            position = max(position, initializer.position)
            skipped.clear()
            omitted.append((token.start(), position))
    if disabled:
        omitted.append((position, len(source)))
    yield from lookalikes(source, omitted)


def _bare_list(source: bytes) -> Member | None:
    """A file of values alone, as `xxd -i < model` writes for an `#include` between braces."""
    opening = _OPENING.match(source)
    start = opening.end() if opening else 0
    token = _TOKEN.match(b"{" + source[start : start + _OPENING_BYTES])
    if not token or token.lastgroup not in _WIDTHS:
        return None
    read = _read(Initializer(source, start), token.lastgroup, braced=False)
    return Member(None, 1 + source.count(b"\n", 0, start), read) if read else None


def _read(initializer: Initializer, kind: str, braced: bool) -> Callable[[], Data] | None:
    """None for a signature. With no closing brace, so few values may be what a cut has left."""
    try:
        width = _WIDTHS.get(kind)
        data = initializer.numbers(width, braced) if width else initializer.strings()
    except ModelError as error:
        return failing(str(error))
    return None if braced and len(data) <= _SIGNATURE_BYTES else giving(data)


def _disabled_depth(depth: int, kind: str) -> int:
    """How many conditionals deep inside an `#if 0` the source is after a token."""
    if kind == "never" or (depth and kind == "if"):
        return depth + 1
    return depth - 1 if depth and (kind == "endif" or (kind, depth) == ("else", 1)) else depth


def _name(source: bytes, earliest: int, stop: int, skipped: Iterable[Span]) -> tuple[str, int]:
    """The identifier that is declared before `stop`, and where it is."""
    start = max(earliest, stop - DECLARATION_BYTES)
    code = bytearray(source[start:stop])
    for left, right in skipped:
        span = slice(max(left - start, 0), max(right - start, 0))
        code[span] = b" " * len(code[span])
    text = bytes(code)
    for pattern in _CLUTTER:
        text = re.sub(pattern, lambda clutter: b" " * len(clutter[0]), text)
    for pattern in _NAMES:
        if names := list(re.finditer(pattern, text)):
            return names[-1][1].decode(), start + names[-1].start(1)
    return UNNAMED, stop
