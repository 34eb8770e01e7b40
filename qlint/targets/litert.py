"""LiteRT with XNNPACK, as an application gets it: the newest release, and older ones by name."""

import re
from collections.abc import Callable, Iterable

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import CALLEES
from qlint.kernels import loading, older, shapes, table
from qlint.kernels.fact import LITERT, RUNS, XNNPACK, Breach
from qlint.kernels.releases import NEWEST, PLACES, RELEASES, Release, operators, versions
from qlint.support.errors import UsageError
from qlint.targets.framework.constraints import EachOperator, Faults, Outcome, Reason, check
from qlint.targets.framework.context import Context
from qlint.targets.framework.facts import NO_FLEX, FromTable
from qlint.targets.framework.remedies import FLEX, Remedy
from qlint.targets.framework.table import ConstraintTable, by_operator
from qlint.targets.framework.target import UNSUPPORTED, Effect, Placement, Target
from qlint.targets.framework.versions import known_versions


def _unshipped(node: Node) -> str | None:
    code = node.op.custom_code
    return None if code in loading.LITERT_CUSTOM or loading.is_flex(node) else code


def _bad_calls(node: Node, context: Context) -> Faults:
    calls = loading.calls(node, context.graph.model.subgraphs)
    return [(ABSENT, call.found) for call in calls if isinstance(call, Breach)]


_CUSTOM = "the application must register a kernel or a delegate for this custom operator"
_CALL = "it must call a subgraph that has as many inputs and outputs as it has"
_ALWAYS: ConstraintTable = (
    ("CUSTOM", NO_FLEX, check("custom-operator", _CUSTOM, _unshipped, Outcome.CAUTION)),
    (CALLEES, EachOperator("subgraph-call", _CALL, _bad_calls)),
)


def _rows(release: Release) -> ConstraintTable:
    """XNNPACK took fewer operators in older releases, so its rows are only the newest's."""
    rows = []
    for fact in table.FACTS:
        on_xnnpack = fact.fails.get(XNNPACK, RUNS) if release is NEWEST else RUNS
        rows.append(FromTable(fact, fact.fails.get(LITERT, on_xnnpack), on_litert=True))
    rows += (FromTable(fact, older.effect(fact, release)) for fact in older.FACTS)
    return [(row.fact.opcodes, row) for row in rows if row.effect != RUNS]


def _of_tensors(
    code: str,
    requirement: str,
    faulty: Callable[[Iterable[Tensor]], Iterable[Tensor]],
    found: Callable[[Tensor], str],
) -> Effect:
    def apply(placement: Placement) -> None:
        for tensor in faulty(placement.graph.model.tensors):
            placement.blame(Reason(code, requirement, found(tensor), tensor))

    return Effect(f"`{code}`: {requirement}.", apply)


def _unloadable(tensors: Iterable[Tensor]) -> Iterable[Tensor]:
    faults = (
        loading.has_other_zero_point_count,
        loading.has_axis_outside,
        loading.has_other_scale_count,
    )
    scaled = [tensor for tensor in tensors if tensor.quantization.count]
    return dict.fromkeys(tensor for fault in faults for tensor in filter(fault, scaled))


def _counts(tensor: Tensor) -> str:
    given = tensor.quantization
    return f"scales: {given.count}, zero points: {given.zero_point_count}, axis: {given.axis}"


def _shapes(placement: Placement) -> None:
    for node, breach in shapes.misfits(placement.graph):
        placement.reject(node, Reason("shapes", shapes.REQUIREMENT, breach.found, breach.tensor))


def _effects(release: Release) -> list[Effect]:
    place = PLACES[release.name]
    unknown = {dtype for dtype, last in older.UNKNOWN_TYPES.items() if place <= PLACES[last]}
    return [
        known_versions("the release", lambda opcode: versions(opcode, release)),
        _of_tensors(
            "tensor-type",
            "each tensor, used or not, must have a type that the release knows",
            lambda tensors: (tensor for tensor in tensors if tensor.dtype in unknown),
            lambda tensor: tensor.dtype,
        ),
        _of_tensors(
            "parameter-counts",
            "a tensor must have one scale or one per index of an axis, and as many zero points",
            _unloadable,
            _counts,
        ),
        Effect(f"`shapes`: {shapes.REQUIREMENT}.", _shapes),
    ]


_REMEDIES = (
    Remedy(
        "a model that is newer than the runtime",
        "upgrade the runtime. Without --target, qlint names the oldest release that will do.",
        codes=[UNSUPPORTED, "operator-version", "tensor-type", *(f.code for f in older.FACTS)],
    ),
    Remedy(
        "per-channel dense weights",
        "give them one scale.\n<per-tensor-dense>",
        codes=["newer-per-channel", "operator-version"],
        opcodes=["FULLY_CONNECTED"],
        when=lambda node, reason, context: node is not None and node.weights.quantization.count > 1,
    ),
    FLEX,
)
_ALSO_BY_DEFAULT = {"operator-version", "parameter-counts", "shapes", "subgraph-call", "operands"}


def _target(name: str, release: Release, caveat: str = "") -> Target:
    constraints = by_operator(_ALWAYS, _rows(release))
    return Target(
        name=name,
        title=f"{release.title}, with XNNPACK",
        tool=release.wheel.replace("==", " "),
        source=f"{release.wheel} on x86-64. For older releases, see docs/runtimes.md",
        verified=(
            "The tests run each kernel with each type on the newest wheel, and a script does the "
            "same on the older ones. What is wrong on every runtime, such as a bias with the wrong "
            "scale, is left to the default rules."
        ),
        failure=Outcome.REFUSED,
        operators={op: constraints.get(op, []) for op in (*operators(release), "CUSTOM")},
        effects=_effects(release),
        caveat=caveat,
        remedies=_REMEDIES,
        runtime=LITERT,
        repeats={*_ALSO_BY_DEFAULT, *(fact.code for fact in table.FACTS)},
    )


def _order(name: str) -> tuple[int, ...]:
    """LiteRT 1.0 followed TensorFlow Lite."""
    family, _, number = name.partition("-")
    return family == "litert", *(*map(int, number.split(".")), 0)[:3]


def release_target(name: str) -> Target:
    """A release that was not probed is judged as the one before it that was."""
    known = re.fullmatch(r"(tflite-2|litert-[1-9])\.[0-9]{1,3}(\.[0-9]{1,3})?", name)
    before = [release for release in RELEASES if known and _order(release.name) <= _order(name)]
    if not before:
        raise UsageError(
            f"unknown release {name!r}: name one from {RELEASES[0].name} on, "
            f"such as tflite-2.14, litert-1.2 or {NEWEST.name}; TFLite Micro is tflm"
        )
    release = before[-1]
    probed = name == release.name or release.wheel.endswith(f"=={name.partition('-')[2]}")
    return _target(name, release, "" if probed else f"judged as {release.name}")


TARGETS = (_target("litert", NEWEST),)
