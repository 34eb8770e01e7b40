"""The report for people at a terminal."""

from collections.abc import Iterator
from itertools import chain
from textwrap import TextWrapper

from qlint.emit import Style
from qlint.emit.columns import lay_out, widest
from qlint.emit.tables import Table, edit_table, site_table, summary_table
from qlint.report.findings import Finding, ModelReport, Report, TargetReport
from qlint.support.wording import inert, printable

_SITES_SHOWN = 5
_HELP_WIDTH = 92  # 100 columns with its label
_COLORS = {"error": "1;31", "warning": "1;33", "note": "1;36", "strong": "1", "faint": "2"}


def render(report: Report, style: Style) -> str:
    """With `quiet`, only what fails the run, and so nothing at all if nothing does."""
    several = len(report.models) > 1
    blocks: list[str] = []
    helps = style.helps(report)
    for model in report.models:
        if style.quiet:
            if model.failures or model.error or model.fixed:
                blocks += _model(model, model.failures, helps, style)
        elif not (several and model.plain):
            blocks += _model(model, model.findings, helps, style)
    if several and not style.quiet:
        blocks.append("\n".join(_aligned(summary_table(report, style.verbose), style, "")))
    blocks.append("\n".join(f"notice: {printable(notice)}" for notice in style.notices(report)))
    if not (style.quiet and report.ok):
        failures = (finding for model in report.models for finding in model.failures)
        first = next(chain(failures, report.findings), None)
        hint = f" Details: qlint --explain {first.code}" if first else ""
        blocks.append(paint(report.tally, "strong", style) + hint)
    return inert("".join(f"{block}\n\n" for block in blocks if block)[:-1])


def paint(text: str, role: str, style: Style) -> str:
    return f"\x1b[{_COLORS[role]}m{text}\x1b[0m" if style.color else text


def _model(
    model: ModelReport, findings: list[Finding], helps: Iterator[list[str]], style: Style
) -> Iterator[str]:
    title = paint(printable(model.title), "strong", style)
    if model.error:
        if not style.errors_elsewhere:
            yield f"{title}: {paint('not checked', 'error', style)}: {printable(model.error)}"
        return
    lines = [f"{title}{f' (line {model.line})' if model.line else ''}: {model.description}"]
    if style.verbose:
        lines.append(
            f"  {paint('settings', 'strong', style)}: {printable(model.settings or 'none')}"
        )
        if oldest := model.oldest_release:
            lines.append(f"  {paint('needs ' + oldest.title, 'strong', style)}: {oldest.decider}")
    for name, target in model.targets.items():
        asides = printable("; ".join(target.asides))
        lines.append(f"  {paint(name, 'strong', style)}: {target.summary} ({asides})")
        lines += (f"    {printable(line)}" for line in _needs(target, style))
    if model.accuracy:
        first, *rest = map(printable, model.accuracy.lines())
        lines += [f"  {paint('accuracy', 'strong', style)} {first}", *(f"    {it}" for it in rest)]
    yield "\n".join(lines)
    if model.fixed:
        lines = [f"{paint('repaired', 'strong', style)}: {printable(model.fixed.headline)}"]
        lines += _aligned(edit_table(model.fixed), style, "  ") if not style.quiet else ()
        yield "\n".join([*lines, *(f"  {printable(line)}" for line in model.fixed.lines())])
    for finding in findings:
        yield "\n".join(_finding(finding, next(helps), style))
    if not style.quiet:
        yield "\n".join(_changes(model, style))
        yield "\n".join(_layers(model, style))


def _needs(target: TargetReport, style: Style) -> Iterator[str]:
    """What the application has to give the runtime."""
    yield from target.arena.lines() if target.arena else ()
    if style.verbose:
        yield from target.resolver
    elif target.resolver:
        methods = ", ".join(target.operators_to_register)
        wrapper = TextWrapper(_HELP_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        yield from wrapper.wrap(f"register: {methods} (--verbose gives the lines)")


def _changes(model: ModelReport, style: Style) -> Iterator[str]:
    if comparison := model.comparison:
        from qlint.emit.comparison import change_rows, change_table, comparison_summary

        lead = paint(f"against {printable(comparison.against)}", "strong", style)
        yield f"{lead}: {comparison_summary(model, comparison)}"
        rows = change_rows(model, comparison, style.verbose)
        table = change_table(rows)
        yield from _aligned(table, style, "  ")
        if any(cells[-1].endswith(", ...") for cells in table.rows):
            yield "  (--verbose lists every layer)"


def _layers(model: ModelReport, style: Style) -> Iterator[str]:
    if model.shows_layers and model.layers:
        from qlint.emit.terminal_layers import layer_lines

        yield from _headed(layer_lines(model), style, "")


def _finding(finding: Finding, advice: list[str], style: Style) -> Iterator[str]:
    label = paint(f"{finding.level}[{finding.code} {finding.rule.name}]", finding.level, style)
    yield f"{label}: {printable(finding.message)}"
    sites = len(finding.sites)
    shown = sites if style.verbose or sites <= _SITES_SHOWN + 1 else _SITES_SHOWN
    yield from _aligned(site_table(finding, shown), style, "  ")
    if shown < sites:
        yield f"  ... {sites - shown:,} more (--verbose lists them)"
    wrapper = TextWrapper(_HELP_WIDTH, break_long_words=False, break_on_hyphens=False)
    lines = (line for step in advice for line in wrapper.wrap(step))
    for number, line in enumerate(lines):
        yield f"  {'     ' if number else paint('help:', 'strong', style)} {line}"
    # At the margin, since Python does not take indented lines.
    yield from map(printable, ["", *finding.snippet] if finding.snippet else ())


def _aligned(table: Table, style: Style, indent: str) -> Iterator[str]:
    columns = [list(column) for column in zip(table.headings, *table.rows, strict=True)]
    yield from _headed(lay_out(columns, list(map(widest, columns))), style, indent)


def _headed(lines: Iterator[str], style: Style, indent: str) -> Iterator[str]:
    for number, line in enumerate(lines):
        yield indent + (line if number else paint(line, "faint", style))
