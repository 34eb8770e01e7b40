"""The report as one page that asks the network for nothing. `page/` has its template and assets."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from qlint.emit import Style, plots
from qlint.emit.comparison import change_rows, change_table, comparison_summary
from qlint.emit.review import layer_table
from qlint.emit.tables import edit_table, site_table, summary_table
from qlint.report.findings import LEVELS, Finding, ModelReport, Report
from qlint.support.version import VERSION
from qlint.support.wording import printable

_PAGE = Path(__file__).with_name("page")
_SITES_SHOWN = 4
_SITES_LISTED = 200  # the layer table has them all
_ROWS_PER_PAGE = 1000  # a browser takes seconds to lay out many more
_NAME_CHARACTERS = 400


def render(report: Report, style: Style) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["printable"] = printable
    report = replace(report, models=sorted(report.models, key=_gravity, reverse=True))
    css, script = _read("report.css"), _read("report.js")
    return environment.from_string(_read("report.html.jinja")).render(
        report=report,
        summary=summary_table(report, style.verbose) if len(report.models) > 1 else None,
        models=[_model(model, f"m{number}", style) for number, model in enumerate(report.models)],
        css=Markup(css),
        script=Markup(script),
        policy=f"default-src 'none'; style-src {_digest(css)}; script-src {_digest(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'",
        sites_shown=_SITES_SHOWN,
        rows_per_page=_ROWS_PER_PAGE,
        strip_height=plots.STRIP_HEIGHT,
        version=VERSION,
    )


def _gravity(model: ModelReport) -> int:
    levels = (LEVELS.index(finding.level) for finding in model.findings)
    return len(LEVELS) if model.error else max(levels, default=-1)


def _read(name: str) -> str:
    return (_PAGE / name).read_text(encoding="utf-8")


def _digest(asset: str) -> str:
    return f"'sha256-{b64encode(sha256(asset.encode()).digest()).decode()}'"


def _model(model: ModelReport, anchor: str, style: Style) -> dict[str, Any]:
    layers, comparison = model.layers or [], model.comparison
    places = {layer.position: place for place, layer in enumerate(layers)}
    flagged = {
        places[position]: findings
        for position, findings in sorted(model.findings_by_layer().items())
        if position in places
    }
    table = layer_table(model).without_empty_columns()
    levels = {place: findings[0].level for place, findings in flagged.items()}
    return {
        "report": model,
        "anchor": anchor,
        "findings": list(_findings(model.findings, places, style)),
        "against": comparison and comparison_summary(model, comparison),
        "changes": comparison and change_table(change_rows(model, comparison, style.verbose)),
        "edits": model.fixed and edit_table(model.fixed),
        "count": len(layers),
        "plots": plots.plots(layers, flagged),
        "levels": levels,
        # The gravest is drawn last, since at thousands of layers several share a pixel.
        "markers": sorted(levels.items(), key=lambda entry: LEVELS.index(entry[1])),
        "table": table,
        "names": [printable(layer.name[:_NAME_CHARACTERS]) for layer in layers],
    }


def _findings(
    findings: list[Finding], places: dict[tuple[int, int], int], style: Style
) -> Iterator[dict[str, Any]]:
    for finding in findings:
        table = site_table(finding, None if style.verbose else _SITES_LISTED)
        rows = [
            (cells, None if site.operator is None else places.get((site.subgraph, site.operator)))
            for cells, site in zip(table.rows, finding.sites, strict=False)
        ]
        yield {"report": finding, "headings": table.headings, "rows": rows}
