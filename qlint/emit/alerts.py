"""What the CI formats list: an alert for each finding, and for each model that was not checked."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from qlint.emit.tables import site_table
from qlint.report.findings import LEVELS, Finding, ModelReport, Report, RuleInfo
from qlint.support.repository import Repository
from qlint.support.wording import printable

SITES_SHOWN = 5
_LONGEST = 400  # a custom operator's code or a member's name can have any length
_PLACE_COLUMNS = ("op", "type", "layer")

NOT_CHECKED = RuleInfo(
    "unreadable-file",  # it has no code, since it cannot be selected or ignored
    "unreadable-file",
    "input",
    "error",
    "A file could not be checked.",
    "The file is missing, damaged or not a model, so nothing is known of its quantization. In CI "
    "it is often a Git LFS pointer whose content was not fetched.",
    "do what the message says, or list the file under `exclude` in the settings.",
)


class Alert(NamedTuple):
    """The text that its methods return is printable, but not escaped for any format."""

    model: ModelReport
    path: str  # in the repository; untrusted
    finding: Finding  # for a model that was not checked, one of `NOT_CHECKED` with no sites
    repeat: int  # how many earlier alerts have the same identity

    @property
    def line(self) -> int:
        """A binary has no lines, but every code host demands one."""
        return self.model.line or 1

    @property
    def title(self) -> str:
        rule = self.finding.rule
        return rule.name if rule is NOT_CHECKED else f"{rule.code} {rule.name}"

    @property
    def fingerprint(self) -> str:
        from hashlib import sha256

        identity = *_identity(self.model, self.path, self.finding), self.repeat
        return sha256(ascii(identity).encode()).hexdigest()[:32]

    def headline(self) -> str:
        """One line that says what is wrong, and where it is worst."""
        member = "" if self.model.member is None else f"{clipped(self.model.member)}: "
        if self.model.error:
            return f"{member}not checked: {clipped(self.model.error)}"
        place = next((place for place, _ in _sites(self.finding, 1)), "")
        others = len(self.finding.sites) - 1
        where = f"{place} and {others:,} more" if place and others else place
        return member + printable(self.finding.message) + (f" ({where})" if where else "")

    def explanation(self, most: int | None = SITES_SHOWN) -> str:
        """The headline, a line for each of the worst sites, and the help."""
        sites = [": ".join(filter(None, site)) for site in _sites(self.finding, most)]
        lines = [self.headline(), *(f"- {site}" for site in sites if site)]
        if others := len(self.finding.sites) - len(sites):
            lines.append(f"- and {others:,} more")
        if self.finding.help:
            lines += map(printable, f"help: {self.finding.help}".splitlines())
        return "\n".join(lines)


def by_model(report: Report) -> Iterator[tuple[ModelReport, str, list[Alert]]]:
    """Each model, with its path in the repository and its alerts."""
    repository = Repository()
    seen: Counter[tuple[str, ...]] = Counter()
    for model in report.models:
        path, alerts = repository.path(model.path), []
        for finding in (
            [Finding(NOT_CHECKED, "error", "", "", ())] if model.error else model.findings
        ):
            identity = _identity(model, path, finding)
            alerts.append(Alert(model, path, finding, seen[identity]))
            seen[identity] += 1
        yield model, path, alerts


def worst_first(report: Report) -> list[Alert]:
    """Code hosts show only so many, so those that are cut should matter least."""
    alerts = (alert for _, _, alerts in by_model(report) for alert in alerts)
    return sorted(alerts, key=lambda a: (not a.model.error, -LEVELS.index(a.finding.level)))


def clipped(text: str) -> str:
    return printable(text if len(text) <= _LONGEST else f"{text[:_LONGEST]}...")


def _identity(model: ModelReport, path: str, finding: Finding) -> tuple[str, ...]:
    rule, *qualifiers = finding.identity
    return rule, path, model.member or "", *qualifiers


def _sites(finding: Finding, most: int | None) -> Iterator[tuple[str, str]]:
    """Where each site is, and what was found there."""
    table = site_table(finding, most)
    for row in table.rows:
        cells = {heading: cell for heading, cell in zip(table.headings, row, strict=True) if cell}
        number, opcode, layer = (cells.pop(heading, "") for heading in _PLACE_COLUMNS)
        place = " ".join(filter(None, (number and f"op {number}", opcode, layer and f"'{layer}'")))
        yield place, ", ".join(f"{heading} {clipped(cell)}" for heading, cell in cells.items())
