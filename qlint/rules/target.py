"""QL6xx: what a runtime or accelerator refuses. `qlint.targets` places the operators.

These rules import from there only as they run, so that a run without a target does not load it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qlint.ir.edits import BringInside, Edit, SetVersion, requantize
from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import COMPILED
from qlint.kernels.oldest import least_version
from qlint.rules.framework.rule import Cause, Problem, rule
from qlint.rules.framework.visit import Visit

if TYPE_CHECKING:
    from qlint.targets.framework.constraints import Outcome

_LIMITS = "`qlint --explain @` lists its limits."
_CHANGE_MODEL = f"correct that in the tool that wrote the model. {_LIMITS}"
_CHANGE_LAYERS = {
    "": f"change these layers, and convert again. {_LIMITS}",
    "file-format": "give this target a .tflite file; a Circle file is for ONE's runtimes.",
    "unsupported-operator": "build these layers from other operators, and convert again. "
    "`qlint --explain @` lists those that it has.",
}
_AVOID = {
    "": f"do not run this file there. Change these layers, or how they are quantized. {_LIMITS}"
}
_CONFIRM = {
    "": "try it on the target. If it works there, add an [[ignores]] entry that says so.",
    "custom-operator": "once the application registers it, add an [[ignores]] entry that says so.",
}


def _explained(visit: Visit, node: Node | None, tensor: Tensor) -> bool:
    parts = {node, None if tensor is ABSENT else tensor} - {None}
    return node in visit.withheld or not visit.explained.isdisjoint(parts or {None})


def _problems(
    visit: Visit, outcome: Outcome, on_operators: str, advice: dict[str, str]
) -> Iterator[Problem]:
    """`advice` is for the causes that have no remedy, by their code."""
    from qlint.targets.framework import causes

    for name, placement in visit.placements.items():
        for group in causes.groups(placement, outcome):
            at_operators = group.rejected[-1][0] is not None
            lead = (on_operators if at_operators else "@ refuses the model").replace("@", name)
            lead = lead.replace("the CPU", placement.target.fallback)
            usual = advice.get(group.code, advice[""] if at_operators else _CHANGE_MODEL)
            usual = usual.replace("@", placement.target.name)
            if group.remedies:
                usual = f"for the rest, {usual}"
            remedies = group.remedies if group.complete else [*group.remedies, usual]
            slight, cost = group.cost
            steps = "\n".join(filter(None, [cost, *([] if slight else remedies)]))
            message = f"{lead}: {group.statement}"
            cause = Cause(group.code, message, "note" if slight else None, steps, target=name)
            for node, reason in group.rejected:
                repeats_rule = reason.code in placement.target.repeats
                if repeats_rule and _explained(visit, node, reason.tensor):
                    continue
                found = causes.found(node, reason)
                fix = _repair(visit, node, reason.code)
                yield Problem(node, reason.tensor, found, reason.requirement, cause, fix=fix)


def _repair(visit: Visit, node: Node | None, code: str) -> Edit | None:
    if code == "outside-data":
        return BringInside()
    if code == "newer-per-channel" and node:
        return requantize(visit.graph, node, per_channel=False)
    if code == "operator-version" and node is None:
        return SetVersion(None, 0)
    if code == "operator-version" and node and least_version(node) < node.op.version:
        return SetVersion(node, least_version(node))
    return None


@rule(
    "QL601",
    "error",
    "the target refuses the model",
    needs=["target"],
    repair="gives per-channel weights one scale for an older release, and lowers a version that "
    "is higher than the operator needs.",
)
def target_refuses(visit: Visit) -> Iterator[Problem]:
    """A target will not load or compile the model.

    There is no fallback: the runtime returns an error or aborts, or the compiler stops. The tools
    give one reason at a time; qlint gives them all.

    Fix: change these layers and convert again. Each target's page lists its limits and remedies,
      as in `qlint --explain ethos-u55`.
    """
    from qlint.targets.framework.constraints import Outcome

    return _problems(visit, Outcome.REFUSED, "@ refuses {n} {operator|operators}", _CHANGE_LAYERS)


@rule("QL602", "warning", "operators fall back to the CPU", needs=["target"])
def cpu_fallback(visit: Visit) -> Iterator[Problem]:
    """An accelerator leaves operators to the CPU.

    The model runs, but these operators are many times slower, the application must link their
    kernels, and each hand-over between accelerator and CPU costs time. Where it costs little, as
    with most of what XNNPACK leaves to LiteRT's own kernels, it is a note.

    Fix: change these layers and convert again. Each target's page lists its limits and remedies,
      as in `qlint --explain ethos-u55`.
    """
    from qlint.targets.framework.constraints import Outcome

    message = "{n} {operator falls|operators fall} back to the CPU on @"
    return _problems(visit, Outcome.CPU, message, _CHANGE_LAYERS)


@rule(
    "QL603",
    "error",
    "the target computes wrong numbers",
    needs=["target"],
    repair="gives per-channel weights one scale for an older release, and brings weights into "
    "the flatbuffer for TFLite Micro.",
)
def wrong_on_target(visit: Visit) -> Iterator[Problem]:
    """A target loads the model and computes wrong numbers, without a word.

    Testing on a desktop, with the newest LiteRT, will not show it.

    Fix: change these layers, or how they are quantized. Each target's page lists its limits and
      remedies, as in `qlint --explain tflm`.
    """
    from qlint.targets.framework.constraints import Outcome

    message = "{n} {operator computes|operators compute} wrong numbers on @"
    return _problems(visit, Outcome.WRONG, message, _AVOID)


@rule("QL604", "warning", "the target needs something of the application", needs=["target"])
def target_caution(visit: Visit) -> Iterator[Problem]:
    """A target runs the model only on a condition that the file cannot show.

    The usual one is a custom operator that the application has to register.

    Fix: try it on the target. If it works there, add an [[ignores]] entry that says so.
    """
    from qlint.targets.framework.constraints import Outcome

    return _problems(
        visit, Outcome.CAUTION, "{n} {operator needs|operators need} checking on @", _CONFIRM
    )


@rule("QL605", "note", "the model is already compiled; its compiled part was not checked")
def already_compiled(visit: Visit) -> Iterator[Problem]:
    """The model holds a program for an accelerator, which qlint cannot see into.

    Only the operators left outside the program are checked.

    Fix: lint the model from before it was compiled.
    """
    for node in visit.graph.compiled:
        yield Problem(node, found=f"compiled by {COMPILED[node.op.custom_code]}")


# Other compilers and releases lay out the interpreter's own part a little differently.
_MARGIN_SHARE, _MARGIN_BYTES = 0.05, 128
_TIGHT = (
    "allow {:,} bytes, or read arena_used_bytes() on the board. A 64-bit host needs that much, "
    "and optimized kernels add buffers of their own."
)
_UNCHECKED = "mend that first, or drop --max-arena and read arena_used_bytes() on the board."


@rule(
    "QL606",
    "error",
    "the arena does not fit",
    needs=["max-arena"],
    by_value=True,
    as_whole=True,
    causes="over tight unchecked",
)
def arena_over_budget(visit: Visit) -> Iterator[Problem]:
    """With `--max-arena`: TFLite Micro needs a larger arena, or qlint cannot tell if it does.

    In too small an arena, `AllocateTensors()` fails. It is an error if the model does not fit even
    with 32-bit pointers and the reference kernels, or if its arena cannot be worked out. It is a
    warning if it fits only narrowly, or only with 32-bit pointers.

    The site is the operator at which most memory is in use.

    Fix: shrink the tensors at the peak, with a smaller input, an earlier stride or fewer channels.
      `--layers` shows the memory in use at each operator.
    """
    budget, arena = visit.policy.max_arena, visit.arena
    if not budget:
        return
    wanted = f"{budget:,} bytes"
    if arena is None:
        message = f"the arena could not be checked against {wanted}"
        why = visit.placements["tflm"].no_arena or "TFLite Micro refuses the model"
        yield Problem(None, cause=Cause("unchecked", f"{message}: {why}", help=_UNCHECKED))
        return
    needs = f"{arena.total_32_bit:,} bytes with 32-bit pointers and reference kernels"
    own_part = arena.total_32_bit - arena.activations
    if budget < arena.total_32_bit - _MARGIN_SHARE * own_part - _MARGIN_BYTES:
        lead = "at least " * bool(arena.omitted)
        cause = Cause("over", f"the arena does not fit in {wanted}: it takes {lead}{needs}")
    elif arena.omitted:
        message = f"the arena could not be checked against {wanted}: only a part of it is known"
        for part in arena.omitted:
            cause = Cause("unchecked", message, help=_UNCHECKED)
            yield Problem(None, found=f"not counted: {part}", cause=cause)
        return
    elif budget < arena.enough:
        message = f"the arena may not fit in {wanted}: it takes about {needs}"
        cause = Cause("tight", message, "warning", _TIGHT.format(arena.enough))
    else:
        return
    peak = arena.peak
    at_peak = (n for n in visit.graph.nodes if peak and n.position == peak[:2])
    details = (("in use", f"{peak.bytes:,} bytes"), ("by", peak.makeup)) if peak else ()
    found = f"{arena.total_32_bit:,} bytes"
    yield Problem(next(at_peak, None), found=found, expected=wanted, cause=cause, details=details)
