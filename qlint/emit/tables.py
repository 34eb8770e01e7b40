"""Rows and columns that several formats show. Cells are printable, but not escaped."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from qlint.report.findings import Finding, Report, Site
from qlint.support.wording import printable

if TYPE_CHECKING:
    from qlint.report.fixed import Fixed


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]

    def without_empty_columns(self) -> "Table":
        kept = [n for n in range(len(self.headings)) if any(row[n] for row in self.rows)]
        return Table([self.headings[n] for n in kept], [[r[n] for n in kept] for r in self.rows])


def operator_number(subgraph: int, operator: int | None) -> str:
    """The index, after the subgraph's where that is not the first."""
    if operator is None:
        return ""
    return f"{subgraph}:{operator}" if subgraph else str(operator)


def site_table(finding: Finding, most: int | None = None) -> Table:
    """A finding's worst sites. Where they all have details, those stand in for `found`."""
    sites = finding.sites[:most]
    labels = {tuple(label for label, _ in site.details) for site in sites}
    detailed = labels.pop() if len(labels) == 1 else ()

    def facts(site: Site) -> list[str]:
        if detailed:
            return [value for _, value in site.details]
        # A target's message already says what was expected.
        return [site.found, "" if finding.target else site.expected]

    rows = [
        [
            operator_number(site.subgraph, site.operator),
            site.opcode or "",
            site.short_name,
            *map(printable, facts(site)),
        ]
        for site in sites
    ]
    headings = ("op", "type", "layer", *(detailed or ("found", "expected")))
    return Table(headings, rows).without_empty_columns()


def summary_table(report: Report, verbose: bool) -> Table:
    rows = [
        [
            printable(model.title),
            *(("", "", "") if model.error else (model.scheme, model.io, model.granularity)),
            model.result,
            printable(model.settings or "none"),
        ]
        for model in report.models
    ]
    headings = ("model", "scheme", "I/O", "granularity", "result", "settings")
    shown = len(headings) if verbose else len(headings) - 1
    return Table(headings[:shown], [[cell or "" for cell in row[:shown]] for row in rows])


def edit_table(fixed: "Fixed") -> Table:
    rows = [[it.rule, it.opcode or "", it.short_name, it.edit] for it in fixed.edits]
    return Table(("rule", "type", "layer", "edit"), rows).without_empty_columns()
