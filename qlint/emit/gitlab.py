"""GitLab's Code Quality report."""

import json
from typing import Any

from qlint.emit import Style
from qlint.emit.alerts import Alert, worst_first
from qlint.report.findings import Report

_SEVERITIES = {"error": "major", "warning": "minor", "note": "info"}


def render(report: Report, style: Style) -> str:
    return json.dumps([_issue(alert) for alert in worst_first(report)]) + "\n"


def _issue(alert: Alert) -> dict[str, Any]:
    return {
        "description": f"{alert.title}: {alert.headline()}",
        "check_name": alert.finding.code,
        "fingerprint": alert.fingerprint,
        "severity": "critical" if alert.model.error else _SEVERITIES[alert.finding.level],
        "location": {
            # A name that is not UTF-8 holds lone surrogates, which strict JSON readers refuse.
            "path": alert.path.encode(errors="backslashreplace").decode(),
            "lines": {"begin": alert.line},
        },
    }
