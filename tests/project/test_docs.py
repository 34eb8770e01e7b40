"""The manual's examples run as written. Those for CI and `--against` are run by their own tests."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import typer

import qlint
from fixtures.net import Net
from qlint.cli.command import app
from qlint.reader import limits
from tests.support.helpers import ROOT, SAMPLES, command, need_package
from tests.support.measuring import DIGITS, FLOAT, HEALTHY

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, block in enumerate(examples(page, language))
    ]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def repository(tmp_path):
    """A repository with the files that the examples name."""
    (tmp_path / "models").mkdir()
    for name in ("model", "old", "new", "models/encoder"):
        shutil.copy(SAMPLES / "mobilenet_int8_perchannel.tflite", tmp_path / f"{name}.tflite")
    shutil.copy(SAMPLES / "tico_cnn_u8_channel.circle", tmp_path / "model.circle")
    for name, sample in (("digits.tflite", HEALTHY), (FLOAT.name, FLOAT), (DIGITS.name, DIGITS)):
        shutil.copy(sample, tmp_path / name)
    return tmp_path


def arguments(line):
    words = shlex.split(line, comments=True)
    return words[1 : words.index(">>") if ">>" in words else None]


@pytest.mark.parametrize("block", [b for b in blocks("sh") if b.values[0].startswith("qlint ")])
def test_commands(block, repository):
    if "--samples" in block:
        need_package("ai_edge_litert")
    for line in block.splitlines():
        done = command(*arguments(line), cwd=repository)
        assert done.returncode == 0, done.stdout + done.stderr


def assert_output_is_real(block, folder):
    line, output = block.removeprefix("$ ").split("\n", 1)
    decibels = re.compile(r"[\d.]+ dB")  # these differ a little between processors
    got = command(*arguments(line), cwd=folder).stdout
    assert decibels.sub("", got) == decibels.sub("", output)


@pytest.mark.parametrize("block", [b for b in blocks("console") if "walkthrough" not in b.id])
def test_output_is_real(block):
    assert_output_is_real(block, ROOT)


def test_the_walkthrough(tmp_path):
    need_package("ai_edge_litert")
    folder = shutil.copytree(DIGITS.parent, tmp_path / "digits")
    steps = examples(ROOT / "docs/walkthrough.md", "console")
    assert len(steps) == 3
    for block in steps:
        assert_output_is_real(block, folder)


def test_the_first_command_lints_a_sample():
    last = examples(ROOT / "README.md", "sh")[0].split("&&")[-1]
    done = command(*arguments(last), cwd=ROOT)
    assert (done.returncode, "QL401" in done.stdout) == (0, True)


def test_adopting_it_as_the_manual_says(repository):
    page = ROOT / "docs/settings.md"
    (repository / "qlint.toml").write_text(examples(page, "toml")[0])
    shutil.copy(SAMPLES / "mobilenet_int8_pertensor.tflite", repository / "models")
    for line in examples(page, "sh")[0].splitlines():
        assert command(*arguments(line), cwd=repository).returncode == 0
    assert command(".", cwd=repository / "models").returncode == 0
    shutil.copy(SAMPLES / "mobilenet_int8_pertensor.tflite", repository / "models/next.tflite")
    assert command(".", cwd=repository / "models").returncode == 1


def test_the_full_settings_and_baseline_examples_are_read(repository):
    page = ROOT / "docs/settings.md"
    (repository / "qlint.toml").write_text(examples(page, "toml")[1])
    (repository / "known.json").write_text(examples(page, "json")[0])
    done = command("models", "--baseline", "known.json", cwd=repository)
    assert (done.returncode, "tflm: no known obstacle" in done.stdout) == (0, True)


@pytest.mark.parametrize("block", blocks("python"))
def test_python(block, repository):
    check = (
        "import qlint; model = qlint.lint('model.tflite').models[0]; assert model.error is None\n"
        "for target in globals().get('TARGETS', ()): assert target.operators"
    )
    done = subprocess.run(
        [sys.executable, "-c", block + check], cwd=repository, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def keys(value):
    """The nesting of a JSON document's keys, going by each list's first item."""
    if isinstance(value, dict):
        return {key: keys(item) for key, item in value.items()}
    return keys(value[0]) if isinstance(value, list) and value else None


def test_the_json_example_has_the_real_keys():
    (example,) = examples(ROOT / "docs/json-and-api.md", "json")
    net = Net().conv("conv", per_channel=False).dequantize("float")
    report = qlint.lint(net.bytes(), granularity="channel", target="ethos-u55", config=False)
    assert keys(json.loads(example)) == keys(json.loads(qlint.render(report, "json")))


def test_usage_has_every_option_and_limit():
    page = (ROOT / "docs/usage.md").read_text(encoding="utf-8")
    options = {name for p in typer.main.get_command(app).params for name in p.opts if "--" in name}
    assert options - set(re.findall(r"`(--[a-z-]+)", page)) == set()
    counts = limits.SUBGRAPHS, limits.OPERATORS, limits.TENSORS, limits.OPERANDS, limits.MEMBERS
    assert [count for count in counts if f"{count:,}" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)(\S+?)\)", page.read_text("utf-8"))
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
