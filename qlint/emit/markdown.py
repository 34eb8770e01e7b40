"""The report for a GitHub step summary or a pull request comment, cut to fit either."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from qlint.emit import Style
from qlint.emit.comparison import change_rows, change_table, comparison_summary
from qlint.emit.layer_table import layer_table
from qlint.emit.tables import Table, edit_table, site_table, summary_table
from qlint.report.findings import LEVELS, Comparison, Finding, ModelReport, Report
from qlint.support.wording import printable

# A little under GitHub's limits, which leaves room for a workflow's own lines.
COMMENT_BYTES = 65_000
STEP_SUMMARY_BYTES = 1_040_000

_SITES_SHOWN = 10
_CELL_CHARACTERS = 500
_ICONS = {"error": "❌", "warning": "⚠️", "note": "💡"}
_CUT = "**The report was cut to fit GitHub's limit.** `--format html` and `json` hold all of it."
_ROWS_LEFT_OUT = "\n\n... {:,} more"

# When space runs out, the last of these go first. No block ranks before one that it needs.
_VERDICT, _ERRORS, _WARNINGS, _NOTES, _NOTICES, _HELP, _SITES, _CHANGES, _LAYERS = range(9)
_RANKS = {"error": _ERRORS, "warning": _WARNINGS, "note": _NOTES}

# Words and numbers in which GitHub finds no markup, link, mention, emoji or reference.
_NUMBER = r"-?[0-9](?:[.,]?[0-9]|\.\.-?[0-9]|e[-+]?[0-9])*+%?+"
_WORD = rf"(?:[A-Za-z][A-Za-z0-9]*+(?:_[A-Za-z0-9]++)*+|{_NUMBER})"
_INERT = re.compile(rf"(?:\(?+{_WORD}\)?+(?:[,;:.]?+ |[-/+](?=[A-Za-z])|\.?+$))*+")


class _Block(NamedTuple):
    rank: int
    head: str
    rows: Sequence[str] = ()  # lines after the head, of which the last may be cut
    unlisted: int = 0  # rows that were left out beforehand
    tail: str = ""


def render(report: Report, style: Style) -> str:
    """With `verbose`, every site, and the larger limit of a step summary."""
    limit = STEP_SUMMARY_BYTES if style.verbose else COMMENT_BYTES
    return "\n\n".join(_fit(list(_blocks(report, style)), limit)) + "\n"


def _blocks(report: Report, style: Style) -> Iterator[_Block]:
    icon = _ICONS["error"] if not report.ok else "✅"
    yield _Block(_VERDICT, f"## {icon} qlint: {report.outcome}\n\n{report.tally}")
    several = len(report.models) > 1
    helps = style.helps(report)
    for model in report.models:
        findings = model.failures if style.quiet else model.findings
        if findings or model.error or not (style.quiet or (several and model.plain)):
            yield from _model(model, findings, helps, style)
    if several and not style.quiet:
        yield _table(_HELP, summary_table(report, style.verbose), "### All models\n\n")
    if notices := style.notices(report):
        yield _Block(_NOTICES, "### Notices\n", [f"- {_text(note)}" for note in notices])


def _model(
    model: ModelReport, findings: list[Finding], helps: Iterator[list[str]], style: Style
) -> Iterator[_Block]:
    title = f"### {_code(model.title)}{f' (line {model.line})' if model.line else ''}"
    if model.error:
        yield _Block(
            _VERDICT, f"{title}\n\n{_ICONS['error']} **Not checked:** {_text(model.error)}"
        )
        return
    lines = [title, "", _prose(model.description), ""]
    for name, target in model.targets.items():
        asides = "; ".join([_prose(target.asides[0]), *map(_text, target.asides[1:])])
        lines.append(f"- **{name}**: {_prose(target.summary)} ({asides})")
        lines += (f"  - {_text(line)}" for line in (target.arena.lines() if target.arena else ()))
    if model.accuracy:
        first, *rest = map(_text, model.accuracy.lines())
        lines += [f"- **accuracy** {first}", *(f"  - {line}" for line in rest)]
    if model.fixed:
        lines.append(f"- **repaired**: {_text(model.fixed.headline)}")
        lines += (f"  - {_text(line)}" for line in model.fixed.lines())
    worst = max((finding.level for finding in findings), key=LEVELS.index, default="note")
    yield _Block(_RANKS[worst], "\n".join(lines).rstrip())
    if model.fixed:
        yield _table(_SITES, edit_table(model.fixed))
    for finding in findings:
        yield from _finding(finding, next(helps), style)
    if not style.quiet:
        yield from _review(model, style)


def _review(model: ModelReport, style: Style) -> Iterator[_Block]:
    for target in model.targets.values():
        if target.resolver:  # an indented block, which no line of it can close
            code = [f"    {printable(line)}" for line in target.resolver]
            head = "<details><summary>Kernels to register</summary>\n"
            yield _Block(_LAYERS, head, code, tail="\n\n</details>")
    if model.comparison:
        yield from _comparison(model, model.comparison, style)
    if model.shows_layers and model.layers:
        layers = layer_table(model).without_empty_columns()
        table = _table(_LAYERS, layers, "<details><summary>Layers</summary>\n\n")
        yield table._replace(tail="\n\n</details>")


def _comparison(model: ModelReport, comparison: Comparison, style: Style) -> Iterator[_Block]:
    lead = f"**Against** {_code(comparison.against)}: {comparison_summary(model, comparison)}"
    rows = change_rows(model, comparison, style.verbose)
    changes = change_table(rows)
    yield _table(_CHANGES, changes, f"{lead}\n\n") if rows else _Block(_CHANGES, lead)
    lists = []
    for row in rows:
        if row.tally and row.places and not row.is_all:
            words = [row.change, _text(row.what)]
            if row.before and row.after:
                words.append(f"{_text(row.before)} to {_text(row.after)}")
            lists.append(f"- {', '.join(words)}:")
            lists += (f"  - {_code(place.words)}" for place in row.places)
    if lists:
        head = "<details><summary>The layers behind each count</summary>\n"
        yield _Block(_LAYERS, head, lists, tail="\n\n</details>")


def _finding(finding: Finding, advice: list[str], style: Style) -> Iterator[_Block]:
    label = f"{_ICONS[finding.level]} **{finding.level} {finding.code}** `{finding.rule.name}`"
    yield _Block(_RANKS[finding.level], f"{label}: {_prose(finding.message)}")
    sites = site_table(finding, None if style.verbose else _SITES_SHOWN)
    if sites.headings:
        unlisted = len(finding.sites) - len(sites.rows)
        yield _table(_SITES, sites)._replace(unlisted=unlisted)
    steps = "<br>".join(map(_prose, advice))
    # An indented block, which no line of it can close as one could a fence.
    code = "".join(f"\n>     {printable(line)}" for line in finding.snippet)
    yield _Block(_HELP, f"> **Help:** {steps}" + (code and f"\n>{code}"))


def _table(rank: int, table: Table, before: str = "") -> _Block:
    writers = [_code if heading in ("model", "layer") else _text for heading in table.headings]

    def line(cells: Sequence[str]) -> str:
        written = (write(cell) for write, cell in zip(writers, cells, strict=True))
        return f"| {' | '.join(map(_cell, written))} |"

    head = f"{before}| {' | '.join(map(_prose, table.headings))} |\n|{'---|' * len(writers)}"
    return _Block(rank, head, list(map(line, table.rows)))


def _cell(text: str) -> str:
    """Parsers disagree on whether a pipe after two backslashes ends the cell."""
    return text.replace(r"\|", r"\\x7c").replace("|", r"\|")


def _fit(blocks: list[_Block], limit: int) -> Iterator[str]:
    """Keep what matters most, in the order given.

    It stops at the first block that does not fit, since a later one may refer to that.
    """
    room = limit - _size(_CUT)
    kept: dict[int, str] = {}
    cut = False
    for block in sorted(blocks, key=lambda block: block.rank):
        room_for_rows = room - _size(block.head + block.tail + _ROWS_LEFT_OUT.format(10**9))
        rows = []
        for row in block.rows:
            if (room_for_rows := room_for_rows - _size(row)) < 0:
                break
            rows.append(row)
        cut = room_for_rows < 0
        if rows or not cut:
            more = block.unlisted + len(block.rows) - len(rows)
            text = "\n".join([block.head, *rows]) + (_ROWS_LEFT_OUT.format(more) if more else "")
            kept[id(block)] = text + block.tail
            room -= _size(kept[id(block)])
        if cut:
            break
    yield from (kept[id(block)] for block in blocks if id(block) in kept)
    if cut:
        yield _CUT


def _size(text: str) -> int:
    """In bytes, with the line ends that follow it."""
    return len(text.encode()) + 2


def _code(text: str) -> str:
    """A code span, the one place where GitHub makes nothing of `@name`, `#1` or a URL."""
    shown = printable(text).strip()
    if len(shown) > _CELL_CHARACTERS:
        shown = f"{shown[: _CELL_CHARACTERS // 2]}...{shown[-_CELL_CHARACTERS // 2 :]}"
    if "`" not in shown:
        return shown and f"`{shown}`"
    fence = "`" * (max(map(len, re.findall("`+", shown))) + 1)
    return f"{fence} {shown} {fence}"


def _text(text: str) -> str:
    """Text that may quote a model."""
    inert = len(text) <= _CELL_CHARACTERS and text.isprintable() and _INERT.fullmatch(text)
    return text if inert else _code(text)


def _prose(text: str) -> str:
    """qlint's own words, in which only `code` is markup."""
    return re.sub(
        r"(`[^`]+`)|(@\w+)|[\\`*_\[\]<>&|~$#]",
        lambda found: found[1] or (f"`{found[2]}`" if found[2] else f"\\{found[0]}"),
        printable(text),
    )
