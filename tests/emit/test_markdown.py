"""The Markdown report, as a GitHub-flavoured parser reads it."""

import pytest
from markdown_it import MarkdownIt

import qlint
from fixtures.net import Net
from qlint.emit.markdown import COMMENT_BYTES, STEP_SUMMARY_BYTES
from tests.support.helpers import SAMPLES

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def markdown(models, verbose=False, **options):
    return qlint.render(qlint.lint(models, config=False, **options), "markdown", verbose=verbose)


def spans(text, kind):
    inline = (child for token in PARSER.parse(text) for child in token.children or ())
    return [token.content for token in inline if token.type == kind]


def structure(text):
    return [(t.type, [child.type for child in t.children or ()]) for t in PARSER.parse(text)]


def per_tensor(layers):
    net = Net()
    for number in range(layers):
        net.conv(f"層{number}", kernel=1, per_channel=False)
    return net.bytes()


def test_a_finding_has_its_sites_and_help():
    text = markdown(SAMPLES / "mobilenet_int8_pertensor.tflite", granularity="channel")
    assert text.startswith("## ❌ qlint: failed\n\n2 errors in 1 model.\n")
    assert "| 52 | DEPTHWISE_CONV_2D | `block14_dw` | 160 | 4 of 127 |" in text
    assert "... 43 more" in text
    assert any("converter._experimental_disable_per_channel" in s for s in spans(text, "text"))
    assert "cut to fit" not in text


def test_layers_and_changes_are_tables():
    text = markdown(per_tensor(2), layers=True, against=Net().conv("層0", kernel=1).bytes())
    html = PARSER.render(text)
    assert "<td>worse</td>\n<td>granularity</td>" in html
    assert "<details><summary>Layers</summary>\n<table>" in html
    assert html.endswith("</table>\n</details>\n")


@pytest.mark.parametrize(
    "name",
    [
        "@octocat",
        "#1",
        "GH-1",
        "www.example.com",
        "[a](b)",
        "<b>a<b>",
        ":tada:",
        "1:100:1",
        "a|b",
        "`a`` @b",
        "_a_ **b** ~~c~~",
        "$a$ &amp;",
    ],
)
def test_a_name_is_only_ever_code(name):
    def report(name):
        net = Net().conv(name, per_channel=False).rescale("CUSTOM", "custom")
        net.operator("custom").custom_code = name
        return markdown(net.bytes(), granularity="channel", layers=True, target="ethos-u55")

    text = report(name)
    assert name in spans(text, "code_inline")
    assert name not in " ".join(spans(text, "text"))
    assert structure(text) == structure(report("@plain"))


def test_a_backslash_before_a_pipe_does_not_end_a_cell():
    text = markdown(Net().conv("a\\|b").bytes(), layers=True)
    assert "`a\\\\x7cb`" in text


def test_layers_are_cut_first_and_the_findings_of_later_models_stay():
    text = markdown([per_tensor(1500), per_tensor(1)], granularity="channel", layers=True)
    assert COMMENT_BYTES - 1000 < len(text.encode()) <= COMMENT_BYTES
    assert "1,500 convolutions have" in text
    assert "1 convolution has" in text
    assert text.count("<details>") == text.count("</details>") >= 1
    assert "cut to fit" in text


def test_errors_outlast_warnings_when_there_are_too_many_models():
    models = [Net(dtype="float32").conv("conv").bytes()] * 600
    report = qlint.lint(models, config=False)
    report.models += qlint.lint(per_tensor(1), config=False, granularity="channel").models
    text = qlint.render(report, "markdown")
    assert len(text.encode()) <= COMMENT_BYTES
    assert "QL201" in text
    assert "in 601 models" in text


def test_verbose_has_the_room_of_a_step_summary():
    text = markdown(per_tensor(1500), verbose=True, granularity="channel", layers=True)
    assert COMMENT_BYTES < len(text.encode()) <= STEP_SUMMARY_BYTES
    assert text.count("`層1499`") == 2


def test_a_cut_report_refers_to_no_help_that_was_cut(monkeypatch):
    report = qlint.lint([Net(dtype="float32").conv("conv").bytes()] * 2, config=False)
    whole = qlint.render(report, "markdown")
    assert r"see \[1\] above" in whole
    for limit in range(200, len(whole), 20):
        monkeypatch.setattr("qlint.emit.markdown.COMMENT_BYTES", limit)
        text = qlint.render(report, "markdown")
        assert r"see \[1\] above" not in text or r"**Help:** \[1\]" in text


def test_notices_outlast_help_and_the_table_of_models():
    report = qlint.lint([Net().conv("conv").bytes()] * 1500, config=False)
    report.gaps += (f"part {number} was not checked" for number in range(10))
    text = qlint.render(report, "markdown")
    assert "cut to fit" in text
    assert text.count("was not checked") == 10
