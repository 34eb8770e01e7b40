"""The engine: runs the targets and then the rules on one model, and decides what is shown."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qlint.analysis.granularity.verifier import model_granularity
from qlint.config.settings import Settings
from qlint.ir.edits import Edit, needs_reference
from qlint.ir.graph import Graph
from qlint.ir.model import ABSENT, Tensor
from qlint.kernels.fact import LITERT, TFLM, XNNPACK
from qlint.kernels.oldest import oldest_release
from qlint.report.findings import LEVELS, Finding, Level, ModelReport, Site
from qlint.rules import all_rules
from qlint.rules.framework.rule import Cause, Problem, Rule
from qlint.rules.framework.visit import Visit
from qlint.runner.withholding import Withholding
from qlint.support import wording
from qlint.targets import find_target

if TYPE_CHECKING:
    from qlint.report.accuracy import Accuracy
    from qlint.review.compare import Comparand

# Whether an ignore or the baseline hides a site. It is asked once for each.
Hides = Callable[[Rule, Finding, Site], bool]

_LITERT = frozenset({LITERT, XNNPACK})


class Proposal(NamedTuple):
    rule: str
    site: Site
    edit: Edit


def check_model(
    graph: Graph,
    settings: Settings,
    report: ModelReport,
    hides: Hides | None = None,
    old: "Comparand | None" = None,
    measure: "Callable[[Graph], Accuracy] | None" = None,
    proposals: list[Proposal] | None = None,
    is_old: bool = False,
) -> ModelReport:
    """Fill in `report`, which says where the model came from, and compare it with `old`.

    The repairs of what is shown are added to `proposals`.
    """
    model, policy = graph.model, settings.policy
    with np.errstate(all="ignore"):  # a NaN in the model is a finding, not a warning from NumPy
        placements = {name: find_target(name).place(graph, policy) for name in policy.targets}
        visit = Visit(graph, policy, placements)
        report.scheme = visit.scheme
        if placements:
            from qlint.targets.framework.verdict import summarize

            report.targets = {name: summarize(placed) for name, placed in placements.items()}
        if measure:
            report.accuracy = visit.accuracy = measure(graph)
            report.gaps += (f"{report.title}: {gap}" for gap in report.accuracy.gaps)
        if settings.summary:
            from qlint.review.summary import summarize_layers, summarize_ports

            report.layers = summarize_layers(visit, with_bits=not is_old)
            report.shows_layers = settings.layers
            report.inputs, report.outputs = map(summarize_ports, graph.interface)
        if old:
            from qlint.review.compare import Comparand, Comparer
            from qlint.review.snapshot import Snapshot

            comparer = Comparer(old, Comparand(report, Snapshot(graph)), policy)
            visit.changes = [it for it in comparer.changes if it.effect != "changed"]
            report.gaps += comparer.gaps()
        engine = _Engine(visit, settings, report, hides)
        findings = [finding for rule in all_rules() for finding in engine.run(rule)]
        findings = list(map(engine.with_repair, findings))
        if model.format == "tflite" and not engine.errors_on_litert:
            report.oldest_release = oldest_release(graph, visit.survey)
        if findings or settings.names_converter:
            report.converter, report.framework = visit.converter.name, visit.converter.framework
        if proposals is not None:
            proposals += engine.proposals
    report.findings = sorted(findings, key=lambda finding: -LEVELS.index(finding.level))
    report.format, report.size, report.operators = model.format, model.size, len(graph.nodes)
    report.granularity = model_granularity(graph)
    report.input_types, report.output_types = map(_types, graph.interface)
    if old:
        report.comparison = comparer.comparison(report.findings)
    return report


def all_findings(graph: Graph, settings: Settings) -> dict[tuple[str, str | None], int]:
    """The gravest level, as a place in `LEVELS`, of each rule and target, with nothing withheld."""
    levels: dict[tuple[str, str | None], int] = {}

    def record(rule: Rule, finding: Finding, site: Site) -> bool:
        key = finding.code, finding.target
        levels[key] = max(levels.get(key, 0), LEVELS.index(finding.level))
        return True

    check_model(graph, settings, ModelReport(""), record)
    return levels


def _types(tensors: Iterable[Tensor]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(tensor.dtype for tensor in tensors))


class _Engine:
    def __init__(
        self, visit: Visit, settings: Settings, report: ModelReport, hides: Hides | None
    ) -> None:
        self._visit = visit
        self._settings = settings
        self._report = report
        self._hides = hides
        self._withholding = Withholding(visit.graph)
        self.errors_on_litert: list[tuple[Rule, Problem]] = []  # whether or not they are shown
        self._offers: dict[int, list[Proposal]] = {}  # by the `id` of their finding
        self.proposals: list[Proposal] = []

    def run(self, rule: Rule) -> Iterator[Finding]:
        visit, levels, targets = self._visit, self._settings.levels, self._visit.policy.targets
        always_on = not rule.needs and rule.family != "policy"
        # An error that is not selected still means that no release runs the model.
        decides = always_on and rule.level == "error"
        wanted = rule.code in self._settings.enabled or rule.obscures or decides
        if not wanted or (visit.model.format == "circle" and not rule.circle):
            return
        # What was asked for can make an error of any policy rule.
        usual = "error" if rule.family == "policy" else rule.level
        visit.withheld = self._withholding.by_level[levels.get(rule.code, usual)]
        causes: dict[Cause, list[Problem]] = defaultdict(list)
        for problem in rule.check(visit):
            causes[problem.cause].append(problem)
        groups: dict[tuple[Cause, Level], list[Problem]] = defaultdict(list)
        for cause, problems in causes.items():
            if always_on and _level(rule, cause, ()) == "error":
                self.errors_on_litert += ((rule, problem) for problem in problems)
            if cause.runtimes != {TFLM} or TFLM not in targets:  # or else the target reports it
                groups[cause._replace(runtimes=_LITERT), _level(rule, cause, targets)] += problems
        for (cause, level), problems in groups.items():
            problems.sort(key=lambda problem: -problem.harm)
            finding = Finding(
                rule.info,
                levels.get(rule.code, level),
                cause.message or rule.message,
                self._help(cause.help or rule.fix),
                (),
                cause.key,
                cause.target,
            )
            shown = self._shown(rule, finding, problems)
            self._withhold(rule, finding.level, problems, [problem for problem, _ in shown])
            if always_on and finding.level == "error":
                visit.explained.update(part for problem, _ in shown for part in problem[:2])
            if shown:
                finding = finding._replace(sites=tuple([site for _, site in shown]))
                if rule.repair:
                    self._propose(finding, shown)
                yield finding

    def _help(self, template: str) -> str:
        from qlint.remedies.choosing import fill_in  # late: a run with no findings needs none

        return fill_in(template, self._visit.converter)

    def _propose(self, finding: Finding, shown: list[tuple[Problem, Site]]) -> None:
        own = [Proposal(finding.code, site, it.fix) for it, site in shown if it.fix is not None]
        self.proposals += own
        if own and not self._settings.proof:  # what `--fix` has left, it could not repair
            self._offers[id(finding)] = own

    def with_repair(self, finding: Finding) -> Finding:
        """After all the rules, since any error may stop the repair."""
        if not (own := self._offers.get(id(finding))) or not self._can_be_proved:
            return finding
        lacking = needs_reference(own[0].edit) and not self._settings.has_reference
        option = "--fix --reference FLOAT_MODEL" if lacking else "--fix"
        part = "this" if len(own) == len(finding.sites) else f"{len(own):,} of these"
        help = f"{finding.help}\nqlint {option} repairs {part}, with no new conversion."
        return finding._replace(help=help, fixable=not lacking)

    @cached_property
    def _can_be_proved(self) -> bool:
        from qlint.runner.fixable import can_be_proved

        proposed = {proposal.edit for proposal in self.proposals}
        lasting = [error for error in self.errors_on_litert if error[1].fix not in proposed]
        return can_be_proved(self._visit.graph, self._visit.policy, lasting)

    def _shown(
        self, rule: Rule, finding: Finding, problems: list[Problem]
    ) -> list[tuple[Problem, Site]]:
        if rule.code not in self._settings.enabled:
            return []
        graph, hides = self._visit.graph, self._hides
        placed = [(problem, _site(problem, graph)) for problem in problems]
        return [pair for pair in placed if not hides(rule, finding, pair[1])] if hides else placed

    def _withhold(
        self, rule: Rule, level: Level, problems: list[Problem], shown: list[Problem]
    ) -> None:
        """The problems have one cause."""
        withholds = rule.withheld_for(problems[0].cause)
        for problem in problems if withholds == "always" else shown:
            if withholds == "tensor":
                self._withholding.tensors(problem, level)
            elif withholds != "nothing":
                self._withholding.layers(problem, "error" if withholds == "always" else level)
        # A cause that withholds less than its rule does leaves nothing unchecked.
        if rule.obscures and withholds == rule.withholds:
            lowered = LEVELS.index(level) < LEVELS.index(problems[0].cause.level or rule.level)
            if unheeded := len(problems) - (0 if lowered else len(shown)):
                self._report.gaps.append(
                    f"{self._report.title}: {rule.code} {rule.name} is "
                    f"{'lowered' if lowered and shown else 'hidden'} at "
                    f"{wording.count(unheeded, 'site')}, and {rule.obscures} could not be checked"
                )


def _level(rule: Rule, cause: Cause, targets: tuple[str, ...]) -> Level:
    """A model is for LiteRT, unless TFLite Micro is its only target."""
    level = cause.level or rule.level
    harmless_here = cause.runtimes.isdisjoint(targets if targets == (TFLM,) else _LITERT)
    return "warning" if level == "error" and harmless_here else level


def _site(problem: Problem, graph: Graph) -> Site:
    tensor = problem.tensor
    node = problem.node or graph.owner(tensor)
    named = tensor is not ABSENT
    return Site(
        node.op.subgraph if node else max(tensor.subgraph, 0),
        node.op.index if node else None,
        node.opcode if node else None,
        tensor.index if named else None,
        tensor.name if named else None,
        node.layer if node else None,
        problem.found,
        problem.expected,
        problem.details,
        graph.short_name((node and node.layer) or tensor.name),
    )
