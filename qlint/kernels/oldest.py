"""The oldest release that runs a model rightly, and the least version that an operator needs."""

from collections.abc import Iterator

from qlint.ir.graph import Graph, Node
from qlint.ir.ops import COMPILED, TFLM_DECODE
from qlint.kernels import older
from qlint.kernels.fact import Fact
from qlint.kernels.loading import is_flex
from qlint.kernels.releases import PLACES, RELEASES, first_with, versions
from qlint.kernels.survey import Survey
from qlint.report.findings import OldestRelease


def _first_right(fact: Fact) -> int:
    return PLACES[next(reversed(list(fact.fails)))] + 1


def _needs(graph: Graph, survey: Survey) -> Iterator[tuple[int | None, Node | None, str]]:
    """Each release that something needs, by its place, with the operator and the reason."""
    for opcode, version in dict.fromkeys(graph.model.codes):
        if opcode != "CUSTOM" and (place := first_with(opcode, version)) != 0:
            users = (n for n in graph.by_opcode.get(opcode, ()) if n.op.version == version)
            user = next(users, None)
            yield place, user, f"version {version}" + ("" if user else f" of unused {opcode}")
    for node in graph.select("CUSTOM"):
        if is_flex(node) or node.op.custom_code in (TFLM_DECODE, *COMPILED):
            yield None, node, node.op.custom_code
    for fact in older.FACTS:
        for node, breach in survey.breaches(fact):
            yield _first_right(fact), node, breach.found
            break
    for dtype in sorted({tensor.dtype for tensor in graph.outlines} & set(older.UNKNOWN_TYPES)):
        yield PLACES[older.UNKNOWN_TYPES[dtype]] + 1, None, f"a tensor of type {dtype}"


def oldest_release(graph: Graph, survey: Survey) -> OldestRelease | None:
    """It and every later release run the model. None if the newest lacks one of its operators."""
    first, decider, reason = 0, None, ""
    for place, node, found in _needs(graph, survey):
        if place is None:
            return None
        if place > first:
            first, decider, reason = place, node, found
    release = RELEASES[first]
    if decider is None:
        return OldestRelease(release.name, release.title, None, None, None, reason or None)
    return OldestRelease(release.name, release.title, *decider.position, decider.opcode, reason)


def least_version(node: Node) -> int:
    """The lowest version that keeps out the releases which would refuse or miscompute it anyway.

    Where a release mended a kernel and added no version, none can keep its forerunner out.
    """
    facts = (f for f in older.FACTS if node.opcode in f.opcodes.split())
    first = max((_first_right(fact) for fact in facts if fact.is_broken_by(node)), default=0)
    right = versions(node.opcode, RELEASES[first])
    before = versions(node.opcode, RELEASES[first - 1]) if first else range(0)
    return max(min(before.stop, right.stop - 1), right.start)
