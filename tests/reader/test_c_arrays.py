"""Models in C and C++ source."""

import base64
import json
import random
import re
import struct
from contextlib import suppress

import pytest

from fixtures.containers import c_array, c_strings, c_values, mutations
from fixtures.net import Net
from qlint.reader.containers import c_values as parser
from qlint.reader.containers.member import NoModelError
from qlint.reader.containers.search import members
from qlint.support.errors import ModelError
from tests.support.helpers import command

DATA = b"\x1c\0\0\0TFL3" + bytes(range(256)) + b"\\x41" * 2
VALUES = c_values(DATA)
START = "0x1c, 0, 0, 0, 0x54, 0x46, 0x4c, 0x33"


def arrays(source, path="model.cc"):
    data = source.encode() if isinstance(source, str) else source
    return list(members(memoryview(data), path))


def read(source, path="model.cc"):
    return [(array.name, array.line, bytes(array.read())) for array in arrays(source, path)]


def braced(values):
    return f"const char m[] = {{{values}}};"


def character(value):
    return f"'{chr(value)}'" if 32 <= value < 127 and chr(value) not in "'\\" else f"'\\x{value:x}'"


def in_string(value):
    named = {10: "\\n", 27: "\\e", 34: '\\"', 63: "\\?", 92: "\\\\"}
    return named.get(value) or (chr(value) if 32 <= value < 127 else f"\\{value:03o}")


WORDS = ", ".join(f"0x{word:08x}UL" for (word,) in struct.iter_unpack("<I", DATA))
SPELLINGS = {
    "separators": braced(c_values(DATA, "{:#011_b}".format).replace("_", "'")),
    "words with separators": braced(re.sub(r"(?<=0x\w{4})", "'", WORDS)),
    "xxd": c_array(DATA, "m"),
    "tflm": braced(",".join(map(hex, DATA))),
    "decimal": braced(c_values(DATA, str)),
    "signed": braced(c_values(DATA, lambda value: str(value - 256 * (value > 127)))),
    "upper": braced(VALUES.upper()),
    "octal": braced(c_values(DATA, "0{:o}".format)),
    "binary": braced(c_values(DATA, "0b{:08b}".format)),
    "suffixed": braced(c_values(DATA, "0x{:x}U".format)),
    "cast": braced(c_values(DATA, "(unsigned char) 0x{:x}".format)),
    "characters": braced(c_values(DATA, character)),
    "hex characters": braced(c_values(DATA, "'\\x{:02x}'".format)),
    "octal characters": braced(c_values(DATA, "'\\{:03o}'".format)),
    "closing comma": braced(f"{VALUES},\n"),
    "crlf": c_array(DATA, "m").replace("\n", "\r\n"),
    "bom": "\ufeff" + braced(VALUES),
    "comments": braced("/**/" + c_values(DATA, between=" /* }, 1 */, // it's 2, }\n") + "// end\n"),
    "macro": "#define m { \\\n" + VALUES.replace("\n", " \\\r\n") + "}\n",
    "words": f"static uint32_t m[] = {{{WORDS}}};",
    "hex string": f"const char m[] =\n{c_strings(DATA)};",
    "short hex string": "const char m[] =" + c_strings(DATA, "\\x{:x}".format, row=3) + ";",
    "octal string": "const char m[] =" + c_strings(DATA, "\\{:o}".format, row=1) + ";",
    "text string": "const char *m =" + c_strings(DATA, in_string).replace("\n", " // \n") + ";",
    "one string": f"const std::string m({c_strings(DATA, row=999)}, 272);",
}


def words(code, spell):
    return ", ".join(spell(word) for (word,) in struct.iter_unpack(f"<{code}", DATA))


UNREADABLE = {
    "ifndef": braced(f"\n#ifndef SMALL\n{VALUES}\n#endif\n"),
    "if": braced(VALUES.replace("0x54", "\n#if VERSION > 2 /* 3 */\n0x54", 1) + "\n#endif\n"),
    "std::byte": braced(c_values(DATA, "std::byte{{0x{:02x}}}".format)),
    "macro": braced(c_values(DATA, "BYTE({})".format)),
    "static_cast": braced(c_values(DATA, "static_cast<uint8_t>(0x{:02X}u)".format)),
    "template": braced(c_values(DATA, "Bits<8>({})".format)),
    "wrapped characters": braced(c_values(DATA, lambda value: f"B({character(value)})")),
    "prefixed characters": braced(c_values(DATA, lambda value: f"u8{character(value)}")),
    "masked": braced(c_values(DATA, "0x{:02x} & 0xff".format)),
    "masked and cast": braced(c_values(DATA, "(char)({}&0xFFu)".format)),
    "own suffix": braced(c_values(DATA, "{}_b".format)),
    "parentheses": braced(c_values(DATA, "({}) /* 1; */".format)),
    "designated": braced(", ".join(f"[{n}] = {value}" for n, value in enumerate(DATA))),
    "nested": braced(", ".join(f"{{{c_values(DATA[n : n + 4])}}}" for n in range(0, 272, 4))),
    "after a header": braced(f"272, 1, {VALUES}"),
    "call": f"auto m = make_array({VALUES});",
    "16 bits": braced(words("H", "0x{:04x}".format)),
    "32 bits": braced(words("I", "W({})".format)),
    "64 bits": braced(words("Q", "0x{:016X}ULL".format)),
    "64 bits, separated": braced(words("Q", "0x{:_x}".format).replace("_", "'")),
    "separated in a macro": braced(c_values(DATA, "B({:#011_b})".format).replace("_", "'")),
    "big-endian": braced(", ".join(hex(word) for (word,) in struct.iter_unpack(">I", DATA))),
    "strings in macros": braced(c_values(DATA, 'PART("\\x{:02x}")'.format)),
    "delimited escapes": braced('"' + c_values(DATA, "\\x{{{:x}}}".format, '" "') + '"'),
    "hex text": braced(f'"{DATA.hex()}"'),
    "base64": braced(f'"{base64.b64encode(DATA).decode()}"'),
    "64 bits, decimal": braced(words("Q", str)),
}


@pytest.mark.parametrize("identifier", [b"TFL3", b"CIR0"])
@pytest.mark.parametrize("code", "HQ")
def test_wide_words_of_either_format(code, identifier):
    data = DATA.replace(b"TFL3", identifier)
    assert len(arrays(braced(str([w for (w,) in struct.iter_unpack(f"<{code}", data)])[1:-1]))) == 1


@pytest.mark.parametrize("form", UNREADABLE)
def test_a_model_in_another_form_is_named_with_its_line(form):
    before = f"/* two\nlines */\n#if 0\n{c_array(DATA)}#endif\n{c_array(DATA, 'a')}"
    sound, other = arrays(before + UNREADABLE[form])
    line = before.count("\n") + 1 + 2 * (form == "ifndef")
    assert (sound.read(), other.name, other.line) == (DATA, "m", line)
    with pytest.raises(ModelError, match=f"at line {line} start like a model"):
        other.read()


def test_such_a_model_fails_a_folder_and_the_hook(tmp_path):
    (tmp_path / "m.cc").write_text(UNREADABLE["std::byte"])
    Net().conv("conv").save(tmp_path / "good.tflite")
    for arguments in (["."], ["--allow-no-models", "m.cc"]):
        done = command(*arguments, cwd=tmp_path)
        assert (done.returncode, "at line 1" in done.stderr) == (2, True)


@pytest.mark.parametrize("piece", [7, 100, 1 << 17])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_wherever_the_pieces_end(spelling, piece, monkeypatch):
    monkeypatch.setattr(parser, "_PIECE_BYTES", piece)
    assert read(SPELLINGS[spelling]) == [("m", 1, DATA)]


@pytest.mark.parametrize(
    "declaration",
    [
        "alignas(16) const unsigned char g_model[] = {@};",
        'const uint8_t g_model[SIZE(2)] __attribute__((aligned(4), section(".a[1];"))) = {@};',
        '__attribute__((section(".model"))) static const uint8_t g_model[272] PROGMEM = {@};',
        "[[gnu::aligned(16)]] inline constexpr unsigned char g_model[]{@};",
        "const unsigned char g_model[] DATA_ALIGN_ATTRIBUTE /* was old[]; */ =\n\n{\n@};",
        "constexpr std::array<std::uint8_t, 272> g_model PROGMEM = {{@}};",
        "const std::vector<uint8_t> g_model{@};",
        "constexpr auto g_model = std::to_array<uint8_t>({@});",
        'extern "C" { namespace a { const char ns::g_model[] = {@}; } }',
        "struct blob b = { .other = table[1], .g_model = {@} };",
    ],
)
def test_the_name_and_line_are_the_declarations(declaration):
    before = "// x[]\n#include <stdint.h>\nint before[] = {1};\n#define AT(x) y[x]\nstatic\n"
    assert read(before + declaration.replace("@", VALUES)) == [("g_model", 6, DATA)]


def test_several_arrays_among_others():
    circle = DATA.replace(b"TFL3", b"CIR0")
    parts = [c_array(DATA, "a"), c_array(bytes(99), "image"), c_array(circle, "b")]
    parts.append(c_array(DATA, "a"))
    lines = [1 + "".join(parts[:count]).count("\n") for count in range(4)]
    assert read("".join(parts)) == [
        ("a", 1, DATA),
        ("b", lines[2], circle),
        ("a#2", lines[3], DATA),
    ]


def test_two_declarations_that_share_one_list():
    source = f"#ifdef A\nchar m[] ALIGNED = {{\n#else\nchar m[] = {{\n#endif\n{VALUES}}};"
    assert read(source) == [("m", 4, DATA)]


def test_values_alone_for_an_include():
    assert read(f"// generated\n{VALUES}\n", "model.inc") == [(None, 2, DATA)]


@pytest.mark.parametrize("path", ["-", "<bytes>", "MODEL.H"])
def test_source_needs_no_suffix(path):
    assert read(braced(VALUES), path) == [("m", 1, DATA)]


@pytest.mark.parametrize(
    "before",
    [
        b'char *url = "http://a/*";',
        b"char quote = '\"', slash = '/';",
        b'auto raw = R"x(" /* )" )x";',
        b"/* caf\xe9, not UTF-8 **/",
        b"#if 0\n#if A\n#else\n#endif\n#else\n",
        b"#if 0\n#endif\n#if 0 || A\n",
    ],
)
def test_what_comes_before_does_not_hide_an_array(before):
    assert [data for _, _, data in read(before + braced(VALUES).encode())] == [DATA]


@pytest.mark.parametrize(
    "source",
    [
        "",
        "extern const unsigned char g_model[];",
        f"/* {c_array(DATA)} */",
        "".join(f"// {line}\n" for line in c_array(DATA).splitlines()),
        f"#if 0 // old\n#ifdef A\n#else\n#endif\n{c_array(DATA)}#endif\n",
        f'auto example = R"({c_array(DATA)})";',
        "char magic[] = {'T', 'F', 'L', '3'}; puts(\"Not TFL3\");",
        "uint32_t magics[] = {0x46554747, 0x334c4654};",
        braced(f"{START}0"),
        braced(START),
        r'return memcmp(start, "\x1c\0\0\0TFL3", 8) == 0;',
        "magic m[] = {{4, 0x334c4654}, {0, 0x04034b50}};",
        "ok = (h[2] & 0xff) == 0 && (h[3] & 0xff) == 0 && (h[4] & 0xff) == 0x54 && h[5] == 0x46 && "
        "h[6] == 0x4c && h[7] == 0x33" + " && h[8] == 1" * 20,
        'inline const char *ModelIdentifier() { return "TFL3"; }',
        "ok = !h[1] && h[2] == 0 && h[3] == 0 && h[4] == 'T' && h[5] == 'F' && h[6] == 'L' && "
        "h[7] == '3'" + " && h[8] == 1" * 20,
        "magic m[] = {{4, {'T', 'F', 'L', '3'}}, " + "{0, {'G', 'G', 'U', 'F'}}, " * 9 + "};",
        "magic m[] = {" + "{0, 0x46554747}, {TFLITE, 4, 0x334c4654}, " * 9 + "};",
        f"/* {UNREADABLE['std::byte']} */",
        f"#if 0\n// old\n{UNREADABLE['macro']}\n// older\n#endif\n",
        f"#if 0\n{UNREADABLE['macro']}",
    ],
    ids=lambda source: source[:24],
)
def test_source_with_no_model(source):
    with pytest.raises(NoModelError, match="holds no array"):
        arrays(source)


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        (", 256};", "value 9 is `256`, not a number from -128 to 255"),
        (", 1, -129};", "value 10 is `-129`"),
        (", 1 2};", "value 9 is `1 2`"),
        (", 1,, 2};", "value 10 is ``"),
        (", 0x};", "`0x`"),
        (", 08};", "`08`"),
        (", 1f};", "`1f`"),
        (", ...};", "`...`"),
        (", SIZE};", "`SIZE`"),
        (", 0x10000000000000001};", "`0x1000"),
        (", 'ab'};", "`'ab'"),
        (',\n#include "rest.inc"\n};', '`#include "rest.inc"`'),
        (", 1,\n", "`{"),
    ],
)
def test_an_unreadable_array_fails_alone(rest, words):
    broken, sound = arrays(f"char a[] = {{{START}{rest}\n{c_array(DATA, 'b')}")
    assert (broken.name, sound.name, sound.read()) == ("a", "b", DATA)
    with pytest.raises(ModelError, match="starts like a model") as caught:
        broken.read()
    assert words in str(caught.value)


@pytest.mark.parametrize("escape", ["\\x123", "\\777", "\\q"])
def test_an_escape_that_is_no_byte(escape):
    with pytest.raises(ModelError, match="which is no byte"):
        read(f'char m[] = "\\34\\0\\0\\0TFL3{escape}";')


@pytest.mark.parametrize(("spelling", "end"), [("xxd", "}"), ("one string", '"')])
def test_every_cut_is_an_error(spelling, end):
    source = SPELLINGS[spelling]
    for size in range(source.index("x33") + 3, source.rindex(end) + 1):
        with pytest.raises(ModelError, match="cut off"):
            read(source[:size])


@pytest.mark.parametrize("path", ["model.cc", "-"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("source", [c_array(DATA), UNREADABLE["macro"]], ids=["plain", "macro"])
def test_utf16_is_named_if_it_holds_a_model(encoding, path, source):
    with pytest.raises(ModelError, match="UTF-16") as caught:
        arrays(f"\ufeff{source}".encode(encoding), path)
    assert not isinstance(caught.value, NoModelError)
    with pytest.raises(NoModelError):
        arrays("\ufeffint a;".encode(encoding))


@pytest.mark.parametrize(
    "unit",
    [
        "{",
        "{/*",
        "{ ",
        '"',
        '"\\',
        "'",
        "{//\n",
        "{0,",
        "#",
        'R"(',
        "{(a",
        "{\n#endif",
        " ",
        "0",
        "0 #",
        "0<",
        "0[",
        "8 a",
    ],
)
def test_repetitive_source_ends(unit):
    """Any pattern that took quadratic time would need hours here."""
    with pytest.raises(NoModelError):
        arrays("{" + unit * 300_000)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spelling", ["xxd", "comments", "characters", "words", "text string"])
def test_changed_bytes_give_an_array_or_a_sentence(spelling):
    accepted = 0
    source = SPELLINGS[spelling].encode()
    for copy in mutations(source, 300, random.Random(spelling), b"\\\"'/*{}(),-x09 \n\0"):
        with suppress(ModelError):
            accepted += bool(read(copy))
    assert 0 < accepted < 300


def test_the_command_gives_the_arrays_name_and_line(tmp_path):
    (tmp_path / "main.cc").write_text("int main() {}")
    (tmp_path / "model.cc").write_text("\n\n" + c_array(Net().conv("conv").bytes(), "g_model"))
    result = command(".", "--format", "json", cwd=tmp_path)
    (report,) = json.loads(result.stdout)["models"]
    assert (report["member"], report["line"], report["scheme"]) == ("g_model", 3, "int8")
    assert command("main.cc", cwd=tmp_path).returncode == 2
