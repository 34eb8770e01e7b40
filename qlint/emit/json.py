"""The JSON report, which keeps whole names and every site. docs/json-and-api.md describes it."""

from __future__ import annotations

from math import isfinite
from typing import TYPE_CHECKING, Any

from qlint.emit import Style
from qlint.emit.strict_json import dumps
from qlint.report.findings import Finding, ModelReport, Report, Site, TargetReport
from qlint.support.version import VERSION

if TYPE_CHECKING:
    from qlint.layers import Layer
    from qlint.report.accuracy import Accuracy, Loss
    from qlint.report.arena import Arena
    from qlint.report.findings import Comparison
    from qlint.report.fixed import Fixed

SCHEMA = 1


def render(report: Report, style: Style) -> str:
    document = {
        "schema": SCHEMA,
        "version": VERSION,
        "exit_code": report.exit_code,
        "notices": report.notices,
        "models": [_model(model) for model in report.models],
    }
    return dumps(document)


def _model(model: ModelReport) -> dict[str, Any]:
    inside = {"member": model.member, "line": model.line}
    return {
        "path": model.path,
        **{key: value for key, value in inside.items() if value is not None},
        "settings": model.settings,
        "format": model.format,
        "scheme": model.scheme,
        "converter": model.converter,
        "framework": model.framework,
        "error": model.error,
        "granularity": model.granularity,
        "input_types": model.input_types,
        "output_types": model.output_types,
        "operators": model.operators,
        "size": model.size,
        "oldest_release": model.oldest_release and model.oldest_release._asdict(),
        "ignored": model.ignored,
        "baselined": model.baselined,
        "findings": [_finding(finding) for finding in model.findings],
        "targets": {name: _target(target) for name, target in model.targets.items()},
        **({"accuracy": _accuracy(model.accuracy)} if model.accuracy else {}),
        **({"fixed": _fixed(model.fixed)} if model.fixed else {}),
        **({"comparison": _comparison(model.comparison)} if model.comparison else {}),
        **(_summary(model) if model.shows_layers else {}),
    }


def _accuracy(accuracy: Accuracy) -> dict[str, Any]:
    return {
        "reference": accuracy.reference,
        "samples": accuracy.samples,
        "synthetic": accuracy.synthetic,
        "assumed": accuracy.assumed,
        **_loss(accuracy.measured),
        "estimated": accuracy.estimated and _loss(accuracy.estimated),
    }


def _fixed(fixed: Fixed) -> dict[str, Any]:
    proof = fixed.proof
    return {
        "path": fixed.path,
        "rules": fixed.rules,
        "edits": [edit._asdict() for edit in fixed.edits],
        "proof": proof
        and proof._asdict()
        | {"before": proof.before and proof.before._asdict(), "after": proof.after._asdict()},
    }


def _loss(loss: Loss) -> dict[str, Any]:
    return {
        "outputs": [output._asdict() for output in loss.outputs],
        "culprits": [culprit._asdict() for culprit in loss.culprits],
        "spared": loss.spared and loss.spared._asdict(),
        "recipe": "".join(f"{line}\n" for line in loss.recipe) or None,
    }


def _comparison(comparison: Comparison) -> dict[str, Any]:
    return comparison._asdict() | {
        "changes": [change._asdict() for change in comparison.changes],
        "new": [_finding(finding) for finding in comparison.new],
        "fixed": [_finding(finding) for finding in comparison.fixed],
    }


def _summary(model: ModelReport) -> dict[str, Any]:
    flagged = model.findings_by_layer()
    return {
        "inputs": [port._asdict() for port in model.inputs],
        "outputs": [port._asdict() for port in model.outputs],
        "layers": [_layer(layer, flagged.get(layer.position, [])) for layer in model.layers or ()],
    }


def _layer(layer: Layer, findings: list[Finding]) -> dict[str, Any]:
    return _strict(layer._asdict(), "scale") | {
        "weights": layer.weights and _strict(layer.weights._asdict(), "min_scale", "max_scale"),
        "findings": list(dict.fromkeys(finding.code for finding in findings)),
    }


def _strict(fields: dict[str, Any], *keys: str) -> dict[str, Any]:
    """JSON has no NaN or infinity, so those become text."""
    for key in keys:
        if fields[key] is not None and not isfinite(fields[key]):
            fields[key] = str(fields[key])
    return fields


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "code": finding.code,
        "rule": finding.rule.name,
        "family": finding.rule.family,
        "level": finding.level,
        "message": finding.message,
        "help": finding.help,
        "fixable": finding.fixable,
        "cause": finding.cause,
        "target": finding.target,
        "sites": [_site(site) for site in finding.sites],
    }


def _site(site: Site) -> dict[str, Any]:
    fields = site._asdict()
    fields["details"] = dict(site.details)
    return fields


def _target(target: TargetReport) -> dict[str, Any]:
    return target._asdict() | {
        "rejected": [entry._asdict() for entry in target.rejected],
        "arena": target.arena and _arena(target.arena),
    }


def _arena(arena: Arena) -> dict[str, Any]:
    fields = arena._asdict()
    del fields["live"]  # the layers have it
    if peak := arena.peak:
        fields["peak"] = peak._asdict() | {"tensors": [held._asdict() for held in peak.tensors]}
    return fields
