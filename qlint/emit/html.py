"""The report as one page that asks the network for nothing. `page/` has its template and assets."""

import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from qlint.emit import Style, plots
from qlint.emit.comparison import change_rows, comparison_summary
from qlint.emit.html_layouts import Layouts
from qlint.emit.layer_table import layer_table
from qlint.emit.tables import Table, edit_table, site_table, summary_table
from qlint.report.findings import LEVELS, Finding, ModelReport, Report, Site
from qlint.support.version import VERSION
from qlint.support.wording import printable

_PAGE = Path(__file__).with_name("page")
_SITES_SHOWN = 4
_SITES_LISTED = 200  # the layer table has them all
_ROWS_PER_PAGE = 500  # with many more, typing in the filter lags
_NAME_CHARACTERS = 400

Places = Mapping[tuple[int, int | None], int]  # of each `Layer.position` in the layer table


class Reason(NamedTuple):
    """Why a layer is flagged."""

    number: int  # of the finding in its model
    finding: Finding
    facts: str


def render(report: Report, style: Style) -> str:
    layouts = Layouts()
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"printable": printable, "prose": _prose, "layout": layouts.class_of}
    report = replace(report, models=sorted(report.models, key=_gravity, reverse=True))
    body = environment.from_string(_read("body.html.jinja")).render(
        report=report,
        summary=summary_table(report, style.verbose) if len(report.models) > 1 else None,
        models=[_model(model, f"m{number}", style) for number, model in enumerate(report.models)],
        sites_shown=_SITES_SHOWN,
        rows_per_page=_ROWS_PER_PAGE,
        version=VERSION,
    )
    css, script = layouts.css() + _read("report.css"), _read("report.js")
    return environment.from_string(_read("report.html.jinja")).render(
        report=report,
        body=Markup(body),
        css=Markup(css),
        script=Markup(script),
        policy=f"default-src 'none'; style-src {_digest(css)}; script-src {_digest(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'",
    )


def _gravity(model: ModelReport) -> int:
    levels = (LEVELS.index(finding.level) for finding in model.findings)
    return len(LEVELS) if model.error else max(levels, default=-1)


def _read(name: str) -> str:
    return (_PAGE / name).read_text(encoding="utf-8")


def _digest(asset: str) -> str:
    return f"'sha256-{b64encode(sha256(asset.encode()).digest()).decode()}'"


def _prose(text: str) -> Markup:
    """qlint's own words, in which backticks mark code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _model(model: ModelReport, anchor: str, style: Style) -> dict[str, Any]:
    layers, comparison = model.layers or [], model.comparison
    places: Places = {layer.position: place for place, layer in enumerate(layers)}
    most_sites = None if style.verbose else _SITES_LISTED
    reasons = _reasons(model.findings, places)
    flagged = {place: [reason.finding for reason in reasons[place]] for place in sorted(reasons)}
    return {
        "report": model,
        "anchor": anchor,
        "findings": [(it, site_table(it, most_sites)) for it in model.findings],
        "against": comparison and comparison_summary(model, comparison),
        "changes": comparison and change_rows(model, comparison, style.verbose),
        "edits": model.fixed and edit_table(model.fixed),
        "places": places,
        "count": len(layers),
        "plots": plots.plots(layers, flagged),
        "reasons": reasons,
        "table": _layer_table(model, flagged),
        "names": [printable(layer.name[:_NAME_CHARACTERS]) for layer in layers],
    }


def _layer_table(model: ModelReport, flagged: Mapping[int, Sequence[Finding]]) -> Table:
    """What decides comes first. The findings get lines of their own under the row."""
    table = layer_table(model)
    columns = {name: [row[n] for row in table.rows] for n, name in enumerate(table.headings)}
    columns["flag"] = [flagged[n][0].level if n in flagged else "" for n in range(len(table.rows))]
    del columns["findings"]
    first = ("op", "layer", "type", "flag", *model.targets, "dB", "bits", "live")
    ordered = dict.fromkeys((*first, *columns))
    headings = [name for name in ordered if name == "layer" or any(columns[name])]
    return Table(headings, list(zip(*map(columns.get, headings), strict=True)))


def _reasons(findings: Sequence[Finding], places: Places) -> dict[int, list[Reason]]:
    """At each flagged place, worst first."""
    reasons = defaultdict(list)
    for number, finding in enumerate(findings):
        sites = defaultdict(list)
        for site in finding.sites:
            if (place := places.get((site.subgraph, site.operator))) is not None:
                sites[place].append(site)
        for place, (worst, *others) in sites.items():
            more = f" (and {len(others):,} more here)" if others else ""
            facts = printable(_facts(finding, worst))
            reasons[place].append(Reason(number, finding, facts + more))
    return dict(reasons)


def _facts(finding: Finding, site: Site) -> str:
    if site.details:
        facts = [f"{label}: {value}" for label, value in site.details]
    elif finding.target:  # what it expects is a whole sentence
        facts = [site.found, site.expected]
    else:
        facts = [site.found, site.expected and f"expected {site.expected}"]
    return (f"on {finding.target}: " if finding.target else "") + "; ".join(filter(None, facts))
