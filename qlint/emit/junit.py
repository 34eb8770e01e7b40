"""JUnit XML: a suite for each model, and a case for each finding. Only what fails the run fails."""

from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from qlint.emit import Style
from qlint.emit.alerts import SITES_SHOWN, Alert, by_model, clipped
from qlint.report.findings import Report
from qlint.support.wording import printable

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error"}


def render(report: Report, style: Style) -> str:
    root = Element("testsuites", name="qlint")
    taken: Counter[tuple[str, str]] = Counter()
    for model, path, alerts in by_model(report):
        file = printable(path)
        title = file if model.member is None else f"{file}:{clipped(model.member)}"
        suite = SubElement(root, "testsuite", name=title)
        cases: Sequence[Alert | None] = alerts or (None,)  # a clean model has one passing case
        for alert in cases:
            name = _name(alert) if alert else "quantization"
            taken[title, name] += 1
            if (number := taken[title, name]) > 1:  # GitLab drops a repeated name
                name = f"{name} #{number}"
            case = SubElement(suite, "testcase", classname=title, name=name, file=file)
            if alert:
                _describe(case, alert, style)
        _count(suite)
    if report.notices:
        suite = SubElement(root, "testsuite", name="notices")
        _output(suite, "\n".join(map(printable, report.notices)))
        _count(suite)
    _count(root)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _name(alert: Alert) -> str:
    """It holds no count or index, since CI servers follow a case from run to run by its name."""
    qualifiers = ", ".join(filter(None, (alert.finding.target, alert.finding.cause)))
    return f"{alert.title} ({clipped(qualifiers)})" if qualifiers else alert.title


def _describe(case: Element, alert: Alert, style: Style) -> None:
    text = alert.explanation(None if style.verbose else SITES_SHOWN)
    if alert.model.error or alert.model.fails(alert.finding):
        tag = "error" if alert.model.error else "failure"
        SubElement(case, tag, message=alert.headline(), type=alert.finding.level).text = text
    else:
        _output(case, f"{alert.finding.level}: {text}")


def _output(parent: Element, text: str) -> None:
    # GitLab and Jenkins read `[[ATTACHMENT|path]]` here as a file to show.
    SubElement(parent, "system-out").text = text.replace("[[ATTACHMENT", "[ [ATTACHMENT")


def _count(parent: Element) -> None:
    for attribute, tag in _COUNTED.items():
        parent.set(attribute, str(sum(1 for _ in parent.iter(tag))))
