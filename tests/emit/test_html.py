"""The HTML report."""

import re

import qlint
from fixtures.net import Net
from tests.support.browser import browser
from tests.support.helpers import SAMPLES, command

PER_TENSOR = SAMPLES / "mobilenet_int8_pertensor.tflite"
MARKUP = '"><img src=x onerror=alert(1)>'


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
    assert "<td>worse</td><td>granularity</td><td>per-channel</td><td>per-tensor</td>" in html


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
    assert run.stdout.count("<rect") == len(re.findall('<tr id=.* class="error"', run.stdout)) == 1


def test_the_page_works_in_a_browser(tmp_path):
    net = Net().conv(MARKUP)
    for number in range(1100):
        net.conv(f"layer{number}", kernel=1)
    net.depthwise("faulty", per_channel=False, gains=(1, 0.05))
    file = tmp_path / "report.html"
    file.write_text(page(net.bytes(), granularity="channel"), encoding="utf-8")

    with browser(tmp_path / "profile") as tab:

        def names():
            rows = "[...document.querySelectorAll('.layers tbody tr')]"
            return tab.run(f"{rows}.filter(r => r.offsetHeight).map(r => r.cells[2].textContent)")

        def search(text):
            tab.run("document.querySelector('[type=search]').select()")
            tab.run("document.querySelector('[type=search]').focus()")
            tab.call("Input.insertText", text=text)

        phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
        tab.call("Emulation.setDeviceMetricsOverride", **phone)
        tab.open(file)
        assert tab.run("document.documentElement.scrollWidth") <= phone["width"]
        assert names()[:2] == [MARKUP, "layer0"]
        assert tab.run("document.images.length") == 0
        assert "faulty" not in names()  # it is on the second page

        search("ql201 depthwise")
        assert names() == ["faulty"]
        search("layer109")
        assert len(names()) == 11

        tab.run(
            "document.querySelector('.strip a').dispatchEvent(new Event('click', {bubbles: 1}))"
        )
        assert tab.run("document.querySelector('tr[aria-current]').title") == "faulty"
        assert names()[-1] == "faulty"

        tab.run(
            "[...document.querySelectorAll('th button')].find(b => b.innerText == 'bits').click()"
        )
        assert names()[0] == "faulty"

        assert not tab.seen("Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled")
        requests = {event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")}
        assert requests - {"data:,"} == {file.as_uri()}
