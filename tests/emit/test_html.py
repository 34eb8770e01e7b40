"""What the HTML report holds. test_html_browser.py has how it behaves."""

import re

import qlint
from fixtures.net import Net
from qlint.rules import all_rules
from tests.support.helpers import SAMPLES, command

PER_TENSOR = SAMPLES / "mobilenet_int8_pertensor.tflite"


def page(models, **options):
    return qlint.render(qlint.lint(models, config=False, **{"layers": True, **options}), "html")


def test_verdict_and_findings_come_before_plots_and_table():
    html = page(PER_TENSOR, granularity="channel", target="ethos-u55")
    parts = [
        "failed</span> 2 errors in 1 model.",
        "53 convolutions have one weight scale",
        "Placement on ethos-u55",
        "Activation range",
        "weakest: block14_dw, 3.2 of 8 bits",
        "each layer has one scale for all channels",
        'id="m0-65"',
    ]
    places = [html.index(part) for part in parts]
    assert places == sorted(places)


def test_every_link_leads_to_a_row_or_a_model_of_the_page():
    html = page([SAMPLES, "missing.tflite"], granularity="channel")
    anchors = re.findall(r' id="([^"]+)"', html)
    links = set(re.findall(r'<a [^>]*href="([^"]+)"', html))
    assert len(anchors) == len(set(anchors))
    assert len(links) > 54
    assert links <= {f"#{anchor}" for anchor in anchors}
    assert "Not checked:" in html


def test_a_report_without_layers_still_gives_a_page():
    html = page(PER_TENSOR, granularity="channel", layers=False)
    assert "block14_dw" in html
    assert "layers=True" in html
    assert "<svg" not in html


def test_the_comparison_is_shown():
    html = page(PER_TENSOR, against=SAMPLES / "mobilenet_int8_perchannel.tflite")
    assert "<b>worse</b> granularity: per-channel → per-tensor" in html


def test_removed_layers_are_named_but_not_linked():
    old = Net().conv("kept").pool("gone1", side=1).pool("gone2", side=1).bytes()
    html = page(Net().conv("kept").bytes(), against=old)
    assert "2 layers</summary><p>gone1, gone2</p>" in html


def test_no_rule_shows_a_backtick():
    report = qlint.lint(PER_TENSOR, config=False, granularity="channel")
    findings = report.models[0].findings
    rules = [rule.info for rule in all_rules()]
    findings[:] = [findings[-1]._replace(rule=rule, help=rule.fix) for rule in rules]
    shown = qlint.render(report, "html").partition("<main>")[2].partition("</main>")[0]
    assert "<code>" in shown
    assert "`" not in shown


def test_a_further_html_report_has_layers_and_leaves_the_main_one_alone(tmp_path):
    alone = command(PER_TENSOR, cwd=tmp_path)
    both = command(PER_TENSOR, "--report", "html=report.html", cwd=tmp_path)
    assert both.stdout == alone.stdout
    assert "Effective bits" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_ignored_findings_leave_the_plots_and_the_table(tmp_path):
    (tmp_path / "qlint.toml").write_text(
        '[[ignores]]\nrule = "granularity"\nlayers = ["block*", "stem", "head*"]\nreason = "known"'
    )
    run = command(PER_TENSOR, "--granularity", "channel", "--format", "html", cwd=tmp_path)
    assert "QL201" not in run.stdout.partition("<body>")[2].partition("Filter:")[0]
    assert "1 of 66, shaded below" in run.stdout
    assert len(re.findall('<tbody id=.* class="error"', run.stdout)) == 1
