"""Whether `--fix` can prove a repair, which it does by running the repaired model on LiteRT."""

from collections.abc import Sequence

from qlint.analysis.policy import Policy
from qlint.ir.graph import Graph
from qlint.kernels.loading import LITERT_CUSTOM
from qlint.rules.framework.rule import Problem, Rule

# With an error of these, most models do not run, or have no float twin. The kernel table knows of
# the other refusals.
_FATAL_FAMILIES = "structure", "parameters"


def can_be_proved(graph: Graph, policy: Policy, lasting: Sequence[tuple[Rule, Problem]]) -> bool:
    """`lasting` has the errors on LiteRT that `--fix` will leave."""
    if graph.model.format == "circle":  # which is not run
        return True
    if any(node.op.custom_code not in LITERT_CUSTOM for node in graph.select("CUSTOM")):
        return False
    if any(rule.family in _FATAL_FAMILIES or rule.unprovable for rule, _ in lasting):
        return False
    if not lasting:
        return True
    from qlint.targets import find_target

    placement = find_target("litert").place(graph, policy)
    return all(
        placement.accepts(node)
        for _, problem in lasting
        for node in ([problem.node] if problem.node else graph.neighbours(problem.tensor))
    )
