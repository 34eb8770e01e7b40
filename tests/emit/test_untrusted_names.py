"""A name from a model, an archive or a folder stays text in every format.

A report on hostile names must have the structure of the same report on a harmless name, as the
format's own parser sees it.
"""

import json
import re
import sys
from functools import partial
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import qlint
from fixtures.containers import zip_bundle
from fixtures.net import Net
from qlint.emit import FORMATS
from tests.support.ci_helpers import write

MARK = "evil"

# Short, and with the mark last, since reports shorten a layer's name from the front.
HOSTILE = [
    f"{text}{MARK}"
    for text in (
        "<img src=x onerror=f()>",
        "x/</script><script>",
        "x/</title></svg><b>",
        "\"' onclick='f()' x=\"",
        "]]><!--&lt&#60",
        "[a](b) ![c](d) ",
        "**a** _b_ ~~c~~ $d$ ",
        "a | b \\| c \\\\| ",
        "` `` ``` <b>",
        "@user #1 :+1: www.a.com ",
        "\n\n# a\n- b\n",
        "\n::error::",
        "\r::error::",
        "::error::",
        "##[error]",
        "%0A::error a=b,c::",
        "\x1b[2J\x1b]0\x07\x9b",
        "\x00\x08\x0b\x7f\x85",
        "\u202e\u2028\ufffe",
        "\udcff\udcfe",  # bytes that are not UTF-8
        "{0} {n} {a|b} {{ 1 }} ",
        "[[ATTACHMENT|a]]",
        "\\1 \\g<0> %s \\",
    )
]


def model(name, old=False):
    """The name is on tensors, a subgraph and a custom operator, and in several findings."""
    net = Net(seed=int(old)).conv("conv", per_channel=old)
    net.rescale("CUSTOM", "custom").conv("last")
    raw = name.encode(errors="surrogateescape")
    net.operator("custom").custom_code = net.main.name = raw
    net["last/bias"].scale *= 1 if old else 4
    for tensor in net.main.tensors:
        tensor.name = raw
    return net.bytes()


def reports(name):
    """One plain run, one with `--layers`, and one with `--against`."""
    file = name.replace("/", "").replace("\0", "")
    if sys.platform != "linux":  # other systems refuse many of these names
        file = MARK
    member = name.replace("\0", "").encode(errors="replace").decode()
    members = {f"{member}.tflite": model(name), f"{member}2.tflite": model(name)[:64]}
    new = write(Path(f"{file}.tflite"), model(name))
    old = write(Path(f"{file}.old"), model(name, old=True))
    excluded = write(Path(f"{file}.excluded"), b"")  # gives a notice
    empty = write(Path(f"{file}.circle"), b"")
    paths = [new, write(Path(f"{file}.zip"), zip_bundle(members)), empty, excluded]
    options = {"granularity": "channel", "target": ["tflm", "ethos-u55"], "config": False}
    return {
        "plain": qlint.lint(paths, exclude="*.excluded", **options),
        "layers": qlint.lint(paths[:2], layers=True, **options),
        "against": qlint.lint(new, against=old, layers=True, **options),
    }


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("names"))
        yield {name: reports(name) for name in (MARK, *HOSTILE)}


def text_structure(text):
    """Only the paragraphs, since a longer name wraps the layer table differently."""
    return text.count("\n\n")


def json_structure(text):
    def outline(value):
        if isinstance(value, dict):
            return {key: outline(item) for key, item in value.items()}
        return list(map(outline, value)) if isinstance(value, list) else type(value)

    return outline(json.loads(text))


def sarif_structure(text):
    (run,) = json.loads(text)["runs"]
    for entry in (*run["results"], *run["invocations"][0]["toolExecutionNotifications"]):
        message = entry["message"]["text"]
        assert "](" not in message, "a link"
        assert not re.search("[{}]", re.sub(r"\{\{|\}\}", "", message)), "a placeholder"
        assert message.replace("\n", "").isprintable()
    for result in run["results"]:
        uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
        assert re.fullmatch(r"([A-Za-z0-9_.~/-]|%[0-9A-F]{2})+", uri)
    return json_structure(text), [
        result["message"]["text"].count("\n") for result in run["results"]
    ]


def github_structure(text):
    *commands, tally = text.splitlines()
    assert MARK not in tally
    parts = (re.fullmatch(r"::(\w+) (.*?)::(.*)", line).groups() for line in commands)
    return [
        (name, [pair.partition("=")[0] for pair in properties.split(",")], message.count("%0A"))
        for name, properties, message in parts
    ]


def gitlab_structure(text):
    for issue in json.loads(text):
        assert issue["description"].isprintable()
        assert issue["location"]["path"].encode()  # which a lone surrogate would not survive
    return json_structure(text)


def junit_structure(text):
    root = ElementTree.fromstring(text.encode())
    assert not any("[[ATTACHMENT|" in output.text for output in root.iter("system-out"))
    return [(node.tag, list(node.attrib), (node.text or "").count("\n")) for node in root.iter()]


def markdown_structure(text):
    structure = []
    for block in MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text):
        for token in block.children or [block]:
            if token.type == "text":  # in which GitHub finds mentions, references, emoji and links
                assert not re.search(r"@user|#1 |:\+1:|www\.|\$d\$", token.content)
            elif token.type != "code_inline":
                structure.append((token.type, token.content if "html" in token.type else ""))
    # A stray pipe would not add a cell, but push the last one out.
    return structure, [len(re.findall(r"(?<!\\)\|", row)) for row in re.findall(r"(?m)^\|.*", text)]


def html_structure(text):
    tags = []

    class Parser(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, [name for name, _ in attributes]))
            active = (
                v for k, v in attributes if k.startswith("on") or k in ("href", "src", "style")
            )
            assert not any(MARK in (value or "") for value in active)

        def handle_endtag(self, tag):
            tags.append(tag)

        def handle_comment(self, comment):
            tags.append("comment")

    Parser().feed(text)
    return tags


@pytest.mark.parametrize("mode", ["plain", "layers", "against"])
@pytest.mark.parametrize("format", FORMATS)
def test_a_hostile_name_stays_text(runs, format, mode):
    structure = globals()[f"{format}_structure"]  # a new format needs one
    render = partial(qlint.render, format=format, verbose=mode == "against")
    harmless = structure(render(runs[MARK][mode]))
    for name in HOSTILE:
        text = render(runs[name][mode])
        assert MARK in text, ascii(name)
        assert re.sub("[\n\xa0]", "", text).isprintable(), ascii(name)
        assert structure(text) == harmless, ascii(name)


def test_the_names_reach_the_reports_whole(runs):
    for name in HOSTILE:
        report = runs[name]["plain"]
        file, member, damaged, empty = report.models
        assert (file.error, member.error) == (None, None)
        assert MARK in damaged.member
        assert damaged.error
        assert empty.error
        assert MARK in report.notices[0]
        sites = {finding.rule.name: finding.sites[0] for finding in file.findings}
        expected = name.encode(errors="surrogateescape").decode(errors="replace")
        assert sites["per-tensor-weights"].name == sites["unchecked-operator"].found == expected
