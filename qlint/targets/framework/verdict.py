"""Sums up a placement for the report."""

from qlint.ir.ops import COMPILED
from qlint.report.findings import Rejection, TargetReport
from qlint.support import wording
from qlint.targets.framework.constraints import Outcome
from qlint.targets.framework.target import Placement


def summarize(placement: Placement) -> TargetReport:
    graph, verdict = placement.graph, placement.verdict
    rejected = tuple(
        Rejection(*node.position, node.opcode, tuple(dict.fromkeys(map(str, obstacles))))
        for node in graph.nodes
        if node in placement.reasons and (obstacles := placement.obstacles(node))
    )
    runs = verdict != "refused"
    compilers = dict.fromkeys(COMPILED[node.op.custom_code] for node in graph.compiled)
    remarks = [f"already compiled by {compiler}" for compiler in compilers]
    remarks += [*placement.remarks, placement.target.caveat]
    report = TargetReport(
        verdict,
        "",
        rejected,
        len(graph.nodes) - len(rejected) if runs else 0,
        _mac_share(placement, runs),
        placement.partitions if runs and len(rejected) < len(graph.nodes) else 0,
        tuple(filter(None, remarks)),
        placement.target.tool or placement.target.source,
        placement.arena,
        tuple(method for method, _ in placement.registrations),
        _resolver(placement.registrations),
    )
    return report._replace(summary=_summary(placement, report))


def _resolver(calls: list[tuple[str, str]]) -> tuple[str, ...]:
    declaration = f"static tflite::MicroMutableOpResolver<{len(calls)}> resolver;"
    lines = [f"resolver.{method}({arguments});" for method, arguments in calls]
    return (declaration, *lines) if calls else ()


def _mac_share(placement: Placement, runs: bool) -> float | None:
    if placement.graph.compiled:  # most of the work is inside the program, and cannot be counted
        return None
    macs = {node: max(node.macs, 0) for node in placement.graph.nodes}
    total = sum(macs.values())
    lost = sum(macs[n] for n in placement.reasons if macs[n] and not placement.accepts(n))
    return (total - lost if runs else 0) / total if total else None


def _summary(placement: Placement, report: TargetReport) -> str:
    operators = wording.count(len(placement.graph.nodes), "operator")
    if report.verdict == "refused":
        culprits = _having(placement, Outcome.REFUSED)
        return "refused" + f" because of {wording.count(culprits, 'operator')}" * bool(culprits)
    if wrong := _having(placement, Outcome.WRONG):
        return f"loads, but computes wrong numbers in {wrong:,} of {operators}"
    lead = "no known obstacle" if report.verdict == "accepted" else "partial"
    if placement.target.failure is Outcome.CPU:
        words = _accelerated(placement, report, operators)
    else:
        words = [f"{report.operators:,} of {operators}"]
    if doubtful := _having(placement, Outcome.CAUTION):
        words.append(wording.inflect("{n} {operator needs|operators need} care", doubtful))
    return f"{lead}: {', '.join(words)}"


def _accelerated(placement: Placement, report: TargetReport, operators: str) -> list[str]:
    on_cpu = f"{wording.count(len(report.rejected), 'operator')} on {placement.target.fallback}"
    if programs := len(placement.graph.compiled):
        return [wording.count(programs, "compiled program"), on_cpu]
    if report.rejected and not report.partitions:
        return ["nothing is accelerated", on_cpu]
    words = [f"{report.operators:,} of {operators}"]
    if report.mac_share is not None:
        words.append(f"{percent(report.mac_share)} of multiply-accumulates")
    return [*words, wording.count(report.partitions, "partition")]


def _having(placement: Placement, outcome: Outcome) -> int:
    given = placement.reasons.items()
    return len({node for node, reasons in given for reason in reasons if reason.outcome is outcome})


def percent(share: float) -> str:
    """Never round a part up to all, or down to nothing."""
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"
