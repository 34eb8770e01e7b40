"""Workflow commands, which a GitHub Actions runner turns into annotations."""

from qlint.emit import Style
from qlint.emit.alerts import Alert, worst_first
from qlint.report.findings import Report
from qlint.support.wording import printable

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def render(report: Report, style: Style) -> str:
    """Untrusted text goes only inside a command: in any other line, `##[` would start one."""
    lines = [
        _annotation(alert)
        for alert in worst_first(report)
        if not style.quiet or alert.model.error or alert.model.fails(alert.finding)
    ]
    lines += (_command("notice", printable(text), title="qlint") for text in style.notices(report))
    if not (style.quiet and report.ok):
        lines.append(report.tally)
    return "".join(f"{line}\n" for line in lines)


def _annotation(alert: Alert) -> str:
    path = printable(alert.path)
    return _command(
        _COMMANDS[alert.finding.level],
        f"{path}: {alert.explanation()}",  # the job's log shows only the message
        file=path,
        line=str(alert.line),
        title=alert.title,
    )


def _command(name: str, message: str, **properties: str) -> str:
    listed = ",".join(f"{key}={value.translate(_IN_PROPERTY)}" for key, value in properties.items())
    return f"::{name} {listed}::{message.translate(_IN_MESSAGE)}"
