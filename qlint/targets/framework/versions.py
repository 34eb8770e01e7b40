"""A TFLite interpreter loads no model that lists an operator or a version which it lacks."""

from collections.abc import Callable

from qlint.targets.framework.constraints import Outcome, Reason
from qlint.targets.framework.target import Effect, Placement


def known_versions(owner: str, versions: Callable[[str], range]) -> Effect:
    requirement = f"an operator's version must be one that {owner} has, even in an unused code"

    def reason(found: str) -> Reason:
        return Reason("operator-version", requirement, found, outcome=Outcome.REFUSED)

    def apply(placement: Placement) -> None:
        graph = placement.graph
        for opcode, version in dict.fromkeys(graph.model.codes):
            known = versions(opcode)
            if opcode == "CUSTOM" or version in known:
                continue
            nodes = [n for n in graph.by_opcode.get(opcode, ()) if n.op.version == version]
            found = f"version {version} (it has {f'up to {known[-1]}' if known else 'none'})"
            # Where there is no CPU to fall back to, an unsupported operator is refused already.
            for node in nodes if known or placement.target.failure is Outcome.CPU else ():
                placement.reject(node, reason(found))
            if not nodes:
                placement.refuse(reason(f"{opcode} {found}"))

    return Effect(f"`operator-version`: {requirement}.", apply)
