"""SARIF 2.1.0 as GitHub code scanning takes it. docs/ci.md lists the departures and limits."""

import json
import os
from typing import Any
from urllib.parse import quote

from qlint.emit import Style
from qlint.emit.alerts import SITES_SHOWN, Alert, clipped, worst_first
from qlint.report.findings import Report, RuleInfo, Site
from qlint.support.version import VERSION
from qlint.support.wording import printable

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)

# GitHub rejects the whole upload above any of these.
MOST_RESULTS = 25_000
MOST_GZIPPED_BYTES = 9_500_000  # 10 MB, less a margin for the uploader's own compression
_LONGEST_DESCRIPTION = 1024

_SEVERITIES = {"error": "error", "warning": "warning", "note": "recommendation"}


def render(report: Report, style: Style) -> str:
    alerts = worst_first(report)
    kept = min(len(alerts), MOST_RESULTS)
    while True:
        notices = list(report.notices)
        if left_out := len(alerts) - kept:
            notices.append(
                f"the {left_out:,} least severe of {len(alerts):,} results are left out, to stay "
                "within GitHub's limits; --format json has them all"
            )
        text = json.dumps(_log(alerts[:kept], notices, report.exit_code)) + "\n"
        if not kept or _fits(text):
            return text
        kept //= 2


def _fits(text: str) -> bool:
    if len(text) <= MOST_GZIPPED_BYTES:
        return True
    import zlib

    return len(zlib.compress(text.encode())) <= MOST_GZIPPED_BYTES


def _log(alerts: list[Alert], notices: list[str], exit_code: int) -> dict[str, Any]:
    rules = sorted({alert.finding.rule for alert in alerts})
    index = {rule.code: place for place, rule in enumerate(rules)}
    driver = {
        "name": "qlint",
        "version": VERSION,
        "semanticVersion": VERSION,
        "rules": [_rule(rule) for rule in rules],
    }
    invocation = {
        # Even with an unreadable file: GitHub discards the results of an unsuccessful run.
        "executionSuccessful": True,
        "exitCode": exit_code,
        "toolExecutionNotifications": [
            {"level": "warning", "message": _message(printable(notice))} for notice in notices
        ],
    }
    results = [_result(alert, index[alert.finding.code]) for alert in alerts]
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": results}
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(rule: RuleInfo) -> dict[str, Any]:
    description = f"{rule.summary}\n\n{rule.why}".strip()
    return {
        "id": rule.code,
        "name": rule.name.title().replace("-", ""),
        "shortDescription": _message(rule.summary, _LONGEST_DESCRIPTION),
        "fullDescription": _message(" ".join(description.split()), _LONGEST_DESCRIPTION),
        "help": {
            "text": _escaped(f"{description}\n\nFix: {rule.fix}"),
            "markdown": _escaped(f"{description}\n\n**Fix**\n\n```text\n{rule.fix}\n```"),
        },
        "defaultConfiguration": {"level": rule.level},
        "properties": {
            "tags": ["quantization", rule.family],
            "precision": "very-high" if rule.level == "error" else "high",
            "problem.severity": _SEVERITIES[rule.level],
        },
    }


def _result(alert: Alert, rule_index: int) -> dict[str, Any]:
    finding = alert.finding
    location: dict[str, Any] = {
        "physicalLocation": {
            "artifactLocation": {"uri": quote(os.fsencode(alert.path))},
            "region": {
                "startLine": alert.line,
                "startColumn": 1,
                "endLine": alert.line,
                "endColumn": 1,
            },
        }
    }
    if places := dict.fromkeys(map(_logical_name, finding.sites[:SITES_SHOWN])):
        location["logicalLocations"] = [
            {"name": name, "fullyQualifiedName": qualified} for name, qualified in places
        ]
    member = alert.model.member
    facts = {
        "member": member and clipped(member),
        "target": finding.target,
        "cause": finding.cause,
        "sites": len(finding.sites),
    }
    return {
        "ruleId": finding.code,
        "ruleIndex": rule_index,
        "level": finding.level,
        "message": _message(alert.explanation()),
        "locations": [location],
        # The only key that GitHub reads. Left to itself, it would hash the file's first bytes.
        "partialFingerprints": {"primaryLocationLineHash": f"{alert.fingerprint}:1"},
        "properties": {key: fact for key, fact in facts.items() if fact},
    }


def _logical_name(site: Site) -> tuple[str, str]:
    indices = {"subgraph": site.subgraph, "operator": site.operator, "tensor": site.tensor}
    qualified = "/".join(f"{kind}[{n}]" for kind, n in indices.items() if n is not None)
    return clipped(site.name or site.label) or qualified, qualified


def _message(text: str, longest: int | None = None) -> dict[str, str]:
    return {"text": _escaped(text)[:longest]}


def _escaped(text: str) -> str:
    """Even in SARIF's plain text, `{0}` is a placeholder and `[a](b)` is a link."""
    return text.replace("{", "{{").replace("}", "}}").replace("](", "] (")
