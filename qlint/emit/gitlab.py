"""GitLab's Code Quality report."""

from typing import Any

from qlint.emit import Style
from qlint.emit.alerts import Alert, worst_first
from qlint.emit.strict_json import dumps
from qlint.report.findings import Report

_SEVERITIES = {"error": "major", "warning": "minor", "note": "info"}


def render(report: Report, style: Style) -> str:
    return dumps([_issue(alert) for alert in worst_first(report)])


def _issue(alert: Alert) -> dict[str, Any]:
    return {
        "description": f"{alert.title}: {alert.headline()}",
        "check_name": alert.finding.code,
        "fingerprint": alert.fingerprint,
        "severity": "critical" if alert.model.error else _SEVERITIES[alert.finding.level],
        "location": {"path": alert.path, "lines": {"begin": alert.line}},
    }
