"""Findings and their sites, and the reports that hold them."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from qlint.support import wording

if TYPE_CHECKING:
    from qlint.changes import Change
    from qlint.layers import Layer, Port
    from qlint.report.accuracy import Accuracy
    from qlint.report.arena import Arena
    from qlint.report.fixed import Fixed
    from qlint.report.hidden import Hidden

Level = Literal["note", "warning", "error"]
LEVELS: tuple[Level, ...] = ("note", "warning", "error")

CODE_INDENT = "    "


class RuleInfo(NamedTuple):
    code: str
    name: str
    family: str
    level: Level  # the usual one; a finding has its own
    summary: str
    why: str
    fix: str
    circle: bool = True  # it applies to Circle files too
    regression: bool = False  # it speaks of the change from an old model
    repair: str = ""  # what `--fix` does about it, if anything


class Site(NamedTuple):
    """One place where a finding applies. Names come from the model and are untrusted."""

    subgraph: int
    operator: int | None
    opcode: str | None
    tensor: int | None
    name: str | None  # the tensor's
    layer: str | None  # the name of the operator's output
    found: str
    expected: str
    details: tuple[tuple[str, str], ...] = ()  # labelled facts that say more than `found`
    short_name: str = ""  # what reports call the layer, or else the tensor

    @property
    def label(self) -> str:
        """What identifies the site when indices move. Unnamed sites of one kind share it."""
        return self.layer or self.name or self.opcode or ""


class Identity(NamedTuple):
    """What tells findings apart. No index, count or wording is in it, so it survives retraining."""

    rule: str
    target: str
    cause: str


class Finding(NamedTuple):
    """One cause, with every site where it shows, worst first."""

    rule: RuleInfo
    level: Level
    template: str  # the message, before it is told how many sites there are
    help: str  # words, and then perhaps lines of code behind `CODE_INDENT`
    sites: tuple[Site, ...]
    cause: str = ""  # tells one rule's findings apart, and is stable between runs
    target: str | None = None
    fixable: bool = False  # `--fix` has a repair for some of its sites

    @property
    def code(self) -> str:
        return self.rule.code

    @property
    def advice(self) -> list[str]:
        """The lines of its help that are qlint's own words."""
        return [line for line in self.help.splitlines() if not line.startswith(CODE_INDENT)]

    @property
    def snippet(self) -> list[str]:
        """The lines of its help that are to be pasted. Untrusted text."""
        code = (line for line in self.help.splitlines() if line.startswith(CODE_INDENT))
        return [line.removeprefix(CODE_INDENT) for line in code]

    @property
    def identity(self) -> Identity:
        return Identity(self.code, self.target or "", self.cause)

    @property
    def message(self) -> str:
        return wording.inflect(self.template, len(self.sites))


class Comparison(NamedTuple):
    against: str  # the old model's path and member; untrusted
    matched: int  # operators that have a counterpart in it
    changes: "tuple[Change, ...]"
    new: tuple[Finding, ...] = ()  # with only the sites that the old model did not have
    fixed: tuple[Finding, ...] = ()  # with the old model's sites, and so its indices
    identical: bool = False  # the two have the same bytes, not counting external weights


class Rejection(NamedTuple):
    subgraph: int
    operator: int
    opcode: str
    reasons: tuple[str, ...]


class TargetReport(NamedTuple):
    verdict: str  # "accepted", "partial" or "refused"
    summary: str  # the verdict in words
    rejected: tuple[Rejection, ...]
    operators: int  # that stay on the target
    mac_share: float | None  # of multiply-accumulates; None if the model has none
    partitions: int
    remarks: tuple[str, ...]
    tool: str = ""  # and its version, whose answer this predicts
    arena: "Arena | None" = None
    operators_to_register: tuple[str, ...] = ()  # methods of MicroMutableOpResolver
    resolver: tuple[str, ...] = ()  # C++ lines that call them; untrusted

    @property
    def asides(self) -> tuple[str, ...]:
        """What follows the summary, in brackets. Untrusted text."""
        return f"for {self.tool}", *self.remarks


class OldestRelease(NamedTuple):
    """It and every later release of TFLite and LiteRT run the model rightly."""

    name: str  # as a target
    title: str
    subgraph: int | None  # of the operator that decides it, if one does
    operator: int | None
    opcode: str | None
    reason: str | None

    @property
    def decider(self) -> str:
        where = "" if self.operator is None else f"operator {self.operator} ({self.opcode}): "
        inside = f"subgraph {self.subgraph}, " if self.subgraph else ""
        return inside + where + (self.reason or "qlint knows no older release")


@dataclass(eq=False, repr=False)
class ModelReport:
    """What was found in one model, or why it could not be checked."""

    path: str  # as it was given
    member: str | None = None  # its name inside a container
    line: int | None = None  # of its array in a source file
    error: str | None = None  # why it could not be checked; nothing below is then filled in
    format: str | None = None
    scheme: str | None = None
    converter: str | None = None  # the tool that quantized it, if the file tells
    framework: str | None = None  # that it was written in, likewise
    granularity: str | None = None  # of its weights: layer, channel, block, mixed or none
    input_types: tuple[str, ...] = ()
    output_types: tuple[str, ...] = ()
    operators: int = 0
    size: int = 0
    oldest_release: OldestRelease | None = None
    findings: list[Finding] = field(default_factory=list)
    targets: dict[str, TargetReport] = field(default_factory=dict)
    accuracy: "Accuracy | None" = None
    fixed: "Fixed | None" = None  # all else is then about the repaired model
    ignored: int = 0  # sites that the settings' `ignores` removed
    baselined: int = 0
    settings: str | None = None  # the settings file that it followed
    fail_on: str = "error"
    gaps: list[str] = field(default_factory=list)  # see `Report.gaps`
    hidden: "Hidden | None" = None
    weight_files: list[str] = field(default_factory=list)  # the paths of its external weights
    # The summary, which is only worked out for `layers`, `against` and the HTML report.
    layers: "list[Layer] | None" = None
    inputs: "tuple[Port, ...]" = ()
    outputs: "tuple[Port, ...]" = ()
    shows_layers: bool = False  # `layers` itself was asked for
    comparison: Comparison | None = None

    @property
    def title(self) -> str:
        """The path and member. Untrusted text."""
        return self.path if self.member is None else f"{self.path}:{self.member}"

    @property
    def io(self) -> str:
        sides = ("+".join(types) or "none" for types in (self.input_types, self.output_types))
        return " -> ".join(sides)

    @property
    def description(self) -> str:
        operators = wording.count(self.operators, "operator")
        release = f", for {self.oldest_release.title} or newer" if self.oldest_release else ""
        return f"{self.scheme}, {self.io}, {operators}, {wording.size(self.size)}{release}"

    @property
    def result(self) -> str:
        return "not checked" if self.error else _count_levels(self.findings) or "ok"

    @property
    def plain(self) -> bool:
        """Whether its row in a table of models says all there is to say."""
        return not (
            self.error
            or self.findings
            or self.targets
            or self.shows_layers
            or self.comparison
            or self.accuracy
            or self.fixed
        )

    def findings_by_layer(self) -> dict[tuple[int, int], list[Finding]]:
        """The findings at each `Layer.position` that has any, worst first."""
        found: dict[tuple[int, int], list[Finding]] = {}
        for finding in self.findings:
            sites = finding.sites
            for position in {(s.subgraph, s.operator) for s in sites if s.operator is not None}:
                found.setdefault(position, []).append(finding)
        return found

    def fails(self, finding: Finding) -> bool:
        """Whether a finding is at or above `fail_on`."""
        return self.fail_on in LEVELS[: LEVELS.index(finding.level) + 1]

    @property
    def failures(self) -> list[Finding]:
        return list(filter(self.fails, self.findings))

    def __repr__(self) -> str:
        return f"<ModelReport {self.title!r}: {self.error or self.result}>"


@dataclass(eq=False, repr=False)
class Report:
    """The result of a whole run."""

    models: list[ModelReport]
    # What was asked for and did not apply, or could not be checked. No option silences these.
    gaps: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # housekeeping, such as fixed entries

    @property
    def notices(self) -> list[str]:
        return [*self.gaps, *self.remarks]

    @property
    def findings(self) -> list[Finding]:
        return [finding for model in self.models for finding in model.findings]

    @property
    def exit_code(self) -> int:
        if any(model.error for model in self.models):
            return 2
        return int(any(model.failures for model in self.models))

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def outcome(self) -> str:
        """The exit code in words."""
        return ("passed", "failed", "incomplete")[self.exit_code]

    def __bool__(self) -> bool:
        """So that `assert qlint.lint(model)` means what it seems to."""
        return self.ok

    @property
    def tally(self) -> str:
        """The closing sentence of a report."""
        unchecked = sum(model.error is not None for model in self.models)
        checked = wording.count(len(self.models) - unchecked, "model")
        hidden = [
            f"{wording.count(amount, 'site')} {how}"
            for how, amount in (
                ("ignored", sum(model.ignored for model in self.models)),
                ("in the baseline", sum(model.baselined for model in self.models)),
            )
            if amount
        ]
        aside = f" ({', '.join(hidden)})" if hidden else ""
        sentences = [f"{_count_levels(self.findings) or 'No findings'} in {checked}{aside}."]
        if repaired := sum(model.fixed is not None for model in self.models):
            sentences.append(f"{wording.count(repaired, 'model')} repaired.")
        if fixable := sum(finding.fixable for finding in self.findings):
            sentences.append(f"--fix can repair {wording.count(fixable, 'finding')}.")
        if unchecked:
            if unchecked == len(self.models):
                sentences.clear()
            sentences.append(f"{wording.count(unchecked, 'file')} could not be checked.")
        return " ".join(sentences)

    def __repr__(self) -> str:
        problems = [model.error for model in self.models if model.error]
        problems += [f"{finding.code} {finding.message}" for finding in self.findings]
        return f"<Report {' | '.join([self.tally, *problems])}>"


def _count_levels(findings: list[Finding]) -> str:
    counts = Counter(finding.level for finding in findings)
    return ", ".join(wording.count(counts[level], level) for level in LEVELS[::-1] if counts[level])
