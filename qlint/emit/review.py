"""The tables of `--layers` and `--against`, for every format that shows them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from qlint.changes import Change
from qlint.emit.tables import Table, operator_number
from qlint.layers import Layer, Weights, figure, grain_words, range_words
from qlint.report.findings import Comparison, Finding, ModelReport
from qlint.support import wording
from qlint.support.wording import printable

PLACES = {
    "accepted": "yes",
    "removed": "folded",
    "cpu": "CPU",
    "wrong": "wrong",
    "refused": "refused",
}

_SUBJECTS = {
    "scheme": "scheme",
    "arena": "arena",
    "io-type": "type",
    "io-order": "position",
    "io-shape": "shape",
    "io-parameters": "parameters",
    "io-count": "input or output",
    "granularity": "granularity",
    "arithmetic": "arithmetic",
    "placement": "placement",
    "activations": "activations",
    "weights": "weights",
    "operator": "operator",
    "added": "added",
    "removed": "removed",
    "range": "range",
}
_EFFECTS = ("worse", "better", "changed")
_ROWS_PER_KIND = 5


def layer_table(model: ModelReport) -> Table:
    flagged = model.findings_by_layer()
    rows = [
        [
            operator_number(*layer.position),
            printable(layer.custom_code or layer.opcode),
            layer.short_name,
            _activations(layer),
            "" if layer.scale is None else figure(layer.scale),
            range_words(layer.range) if layer.range else "",
            *_weight_cells(layer.weights),
            "" if layer.snr_db is None else f"{layer.snr_db:.1f}",
            "" if layer.live_bytes is None else wording.size(layer.live_bytes),
            *[PLACES[place] for place in layer.placement.values()],
            " ".join(dict.fromkeys([f.code for f in flagged.get(layer.position, ())])),
        ]
        for layer in model.layers or ()
    ]
    headings = ["op", "type", "layer", "activations", "scale", "range"]
    headings += "weights", "granularity", "bytes", "bits", "dB", "live"
    return Table((*headings, *model.targets, "findings"), rows)


def _activations(layer: Layer) -> str:
    return " to ".join(filter(None, dict.fromkeys((layer.input_type, layer.output_type))))


def _weight_cells(weights: Weights | None) -> Sequence[str]:
    if weights is None:
        return "", "", "", ""
    axis = "" if weights.axis is None else f" axis {weights.axis}"
    bits = "" if weights.bits is None else f"{weights.bits:.1f}"
    return weights.type, grain_words(weights) + axis, wording.size(weights.bytes), bits


def comparison_summary(model: ModelReport, comparison: Comparison) -> str:
    same = "" if comparison.changes or comparison.new or comparison.fixed else "no change; "
    return f"{same}{comparison.matched:,} of {wording.count(model.operators, 'operator')} matched"


def change_table(comparison: Comparison, verbose: bool) -> Table:
    """Worst first. Unless `verbose`, layers that changed alike share a row, and rows are few."""
    kinds: dict[tuple[str, str], dict[object, list[Change]]] = defaultdict(dict)
    for number, change in enumerate(comparison.changes):
        alike = number if verbose or change.port else (change.target, change.before, change.after)
        kinds[change.effect, change.kind].setdefault(alike, []).append(change)
    rows = []
    for effect in _EFFECTS:
        for kind, subject in _SUBJECTS.items():
            groups = list(kinds[effect, kind].values())
            shown = len(groups) if verbose or len(groups) <= _ROWS_PER_KIND + 1 else _ROWS_PER_KIND
            for group in groups[:shown]:
                first = group[0]
                rows.append(
                    [effect, first.target or subject, first.before, first.after, _where(group)]
                )
            if rest := sum(map(len, groups[shown:])):
                rows.append([effect, subject, "", "", f"{rest:,} more"])
    rows += _finding_rows("new", comparison.new, verbose)
    rows += _finding_rows("fixed", comparison.fixed, verbose)
    return Table(("change", "what", "before", "after", "where"), rows).without_empty_columns()


def _where(changes: Sequence[Change]) -> str:
    first = changes[0]
    if len(changes) > 1:
        return wording.count(len(changes), "layer")
    return first.port or _layer_words(first.subgraph or 0, first.operator, first.short_name)


def _layer_words(subgraph: int, operator: int | None, name: str) -> str:
    number = "" if operator is None else f"op {operator_number(subgraph, operator)}"
    return f"{number} {name}".strip()


def _finding_rows(state: str, findings: Iterable[Finding], verbose: bool) -> Iterator[list[str]]:
    for finding in findings:
        about = f"{finding.target} {finding.cause}" if finding.target else finding.rule.name
        subject = f"{finding.code} {about}"
        if len(finding.sites) > 1 and not verbose:
            yield [state, subject, "", "", wording.count(len(finding.sites), "site")]
            continue
        for site in finding.sites:
            operator = site.operator if state == "new" else None  # the old index would mislead
            name = site.short_name or site.opcode or ""
            yield [state, subject, "", "", _layer_words(site.subgraph, operator, name)]
