"""Runs the targets and then the rules on one model, and groups problems into findings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from qlint.analysis.granularity.verifier import model_granularity
from qlint.config.settings import Settings
from qlint.ir.graph import Graph
from qlint.ir.model import ABSENT, Model, Tensor
from qlint.report.findings import LEVELS, Finding, Level, ModelReport, Site
from qlint.rules import all_rules, regressions
from qlint.rules.framework.rule import Cause, Problem, Rule
from qlint.rules.framework.visit import Visit
from qlint.targets import find_target


def check_model(
    model: Model, settings: Settings, report: ModelReport, old: ModelReport | None = None
) -> ModelReport:
    """Fill in `report`, which says where the model came from, and compare it with `old`."""
    graph, policy = Graph(model), settings.policy
    with np.errstate(all="ignore"):  # a NaN in the model is a finding, not a warning from NumPy
        placements = {name: find_target(name).place(graph, policy) for name in policy.targets}
        visit = Visit(graph, policy, placements)
        report.scheme = visit.scheme
        if settings.summary:
            from qlint.review.summary import summarize_layers, summarize_ports

            report.layers, report.shows_layers = summarize_layers(visit), settings.layers
            report.inputs, report.outputs = map(summarize_ports, graph.interface)
        if old:
            from qlint.review.compare import Comparer

            comparer = Comparer(old, report, policy)
            visit.changes = comparer.changes
        findings = [f for rule in all_rules() for f in _run(rule, visit, settings, report)]
        if placements:
            from qlint.targets.framework.verdict import summarize

            report.targets = {name: summarize(placed) for name, placed in placements.items()}
    report.findings = sorted(findings, key=lambda finding: -LEVELS.index(finding.level))
    report.format, report.size, report.operators = model.format, model.size, len(graph.nodes)
    report.granularity = model_granularity(graph)
    report.input_types, report.output_types = map(_types, graph.interface)
    if old:
        own = [f for f in report.findings if not f.code.startswith(regressions.PREFIX)]
        report.comparison = comparer.comparison(own)
    return report


def _types(tensors: Iterable[Tensor]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(tensor.dtype for tensor in tensors))


def _run(rule: Rule, visit: Visit, settings: Settings, report: ModelReport) -> Iterator[Finding]:
    enabled = rule.code in settings.enabled
    # A rule that is switched off still withholds, or its fault would come back as others.
    if not (enabled or rule.withholds) or (visit.model.format == "circle" and not rule.circle):
        return
    groups: dict[Cause, list[Problem]] = defaultdict(list)
    for problem in rule.check(visit):
        groups[problem.cause].append(problem)
    for cause, problems in groups.items():
        level = _level(rule, cause, visit)
        if rule.withholds:
            visit.explained.update(problem.tensor for problem in problems)
            # What may be only a warning must not hide a later rule's error.
            if cause.level is None and not cause.litert_only:
                for problem in problems:
                    visit.withhold(problem.node, problem.tensor)
                before_granularity = rule.family in ("structure", "parameters")
                if not enabled and before_granularity and visit.policy.demands_granularity:
                    report.silenced.add(rule.code)
        if enabled:
            problems.sort(key=lambda problem: -problem.harm)
            yield Finding(
                rule.info,
                settings.levels.get(rule.code, level),
                cause.message or rule.message,
                cause.help or rule.info.fix,
                tuple([_site(problem, visit.graph) for problem in problems]),
                cause.key,
                cause.target,
            )


def _level(rule: Rule, cause: Cause, visit: Visit) -> Level:
    level = cause.level or rule.level
    harmless_here = cause.litert_only and visit.policy.targets == ("tflm",)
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
    )
