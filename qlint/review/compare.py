"""Compares the per-layer summaries and the findings of an old and a new model."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from qlint.analysis.policy import Policy
from qlint.changes import Change, Trend
from qlint.ir.dtypes import BITS
from qlint.layers import Layer, Port, Weights, grain_words, range_words
from qlint.report.findings import Comparison, Finding, ModelReport, Site
from qlint.review.details import UNREAD, Details
from qlint.review.matching import Key, Pairing, match_layers
from qlint.review.snapshot import Snapshot
from qlint.support import wording

# Retraining moves a range by a small factor. Four is two bits of precision.
RANGE_FACTOR = 4

# Higher is better. A move between equals trades one thing for another, and so counts as worse.
_SCHEMES = {
    "float": 0,
    "float16": 1,
    "weight-only": 2,
    "dynamic-range": 3,
    "mixed": 4,
    "uint8": 5,
    "int8": 6,
    "int16": 6,
    "precompiled": 7,
}
_ARITHMETIC = {"float": 0, "hybrid": 1, "integer": 2}
_GRAINS = {"layer": 0, "channel": 1, "block": 2}
_PLACES = {"refused": 0, "wrong": 0, "cpu": 1, "accepted": 2, "removed": 2}

# After one of these a layer's stored numbers are bound to differ, which is no second change.
_RECASTS = frozenset({"operator", "arithmetic", "weights", "granularity"})

# Converters number their outputs afresh, so a shape says more than a name does.
_PORT_KEYS: tuple[Key[Port], ...] = (
    lambda port: port.name and (port.name, port.shape),
    lambda port: (port.shape,),
    lambda port: port.name,
)

Position = tuple[int, int | None]


class Comparand(NamedTuple):
    report: ModelReport
    snapshot: Snapshot


class Comparer:
    """Changes are known before the rules run, and new and fixed findings only after."""

    def __init__(self, was: Comparand, now: Comparand, policy: Policy) -> None:
        old, new = was.report, now.report
        self._old, self._title, self._policy = old, new.title, policy
        self._before, self._after = old.layers or [], new.layers or []
        self._old_of = match_layers(self._before, self._after)
        ports = [
            *_port_changes("input", old.inputs, new.inputs),
            *_port_changes("output", old.outputs, new.outputs),
        ]
        self._details = Details(was.snapshot, now.snapshot, self._old_of, ports)
        self.changes = [
            *self._scheme(old.scheme or "", new.scheme or ""),
            *_arena_changes(old, new),
            *ports,
            *self._layers(),
            *self._details.of_model(),
        ]

    def gaps(self) -> Iterator[str]:
        causes = Counter(change.part for change in self.changes if change.kind == "unread")
        for cause, count in causes.items():
            yield (
                f"{self._title}: in {wording.count(count, 'layer')}, the {cause} could not be "
                f"compared with {self._old.title}, since {UNREAD[cause or '']}"
            )

    def comparison(self, all_findings: Sequence[Finding]) -> Comparison:
        # The old model is not run, so what was measured is neither new nor fixed.
        findings = [
            f for f in all_findings if not f.rule.regression and f.rule.family != "accuracy"
        ]
        moved: dict[Position, Position] = {
            self._before[before].position: self._after[after].position
            for after, before in self._old_of.items()
        }

        def old_key(finding: Finding, site: Site) -> Hashable:
            return _site_key(finding, site, moved.get((site.subgraph, site.operator)))

        def new_key(finding: Finding, site: Site) -> Hashable:
            return _site_key(finding, site, (site.subgraph, site.operator))

        return Comparison(
            self._old.title,
            len(moved),
            tuple(self.changes),
            _only_in(findings, new_key, self._old.findings, old_key),
            _only_in(self._old.findings, old_key, findings, new_key),
        )

    def _scheme(self, before: str, after: str) -> Iterator[Change]:
        if before != after:
            better = after == self._policy.scheme or _SCHEMES[after] > _SCHEMES[before]
            yield Change("scheme", _effect(better), before, after)

    def _layers(self) -> Iterator[Change]:
        for place, new in enumerate(self._after):
            if (counterpart := self._old_of.get(place)) is None:
                changes, details = [Change("added", "changed", "", new.opcode)], []
            else:
                changes = list(self._layer(self._before[counterpart], new))
                recast = bool(changes) and any(change.kind in _RECASTS for change in changes)
                details = self._details.of_layer(place, recast)
            for it in changes:
                yield _at(new, it.kind, it.before, it.after, None, None, it.effect, it.target)
            for detail in details:
                yield _at(new, *detail)
        kept = set(self._old_of.values())
        for place, old in enumerate(self._before):
            if place not in kept:
                yield Change(
                    "removed", "changed", old.opcode, "", name=old.name, short_name=old.short_name
                )

    def _layer(self, old: Layer, new: Layer) -> Iterator[Change]:
        before, after = old.custom_code or old.opcode, new.custom_code or new.opcode
        if before != after or old.opcode != new.opcode:
            yield Change("operator", "changed", before, after)
        before, after = old.arithmetic, new.arithmetic
        if before != after and before in _ARITHMETIC and after in _ARITHMETIC:
            better = _ARITHMETIC[after] > _ARITHMETIC[before]
            yield Change("arithmetic", _effect(better), before, after)
        else:
            if old.output_type != new.output_type:
                yield Change("activations", "changed", old.output_type or "", new.output_type or "")
            if old.weights and new.weights and old.weights.type != new.weights.type:
                yield Change("weights", "changed", old.weights.type, new.weights.type)
        if old.weights and new.weights and _grain(old.weights) != _grain(new.weights):
            yield from _granularity(
                old.weights, new.weights, self._policy.granularity_of(new.opcode)
            )
        for target, after in new.placement.items():
            before = old.placement[target]
            if rise := _PLACES[after] - _PLACES[before]:
                yield Change("placement", _effect(rise > 0), before, after, target=target)
        if old.range and new.range and _moved_far(old.range, new.range):
            yield Change("range", "changed", range_words(old.range), range_words(new.range))


def _at(
    layer: Layer,
    kind: str,
    before: str,
    after: str,
    tensor: int | None,
    part: str | None,
    effect: Trend = "changed",
    target: str | None = None,
) -> Change:
    where = layer.subgraph, layer.operator, tensor, layer.name, None
    return Change(kind, effect, before, after, *where, target, layer.short_name, part)


def _effect(better: bool) -> Trend:
    return "better" if better else "worse"


def _arena_changes(old: ModelReport, new: ModelReport) -> Iterator[Change]:
    for name, target in new.targets.items():
        before, after = old.targets[name].arena, target.arena
        if before and after and before.total_32_bit != after.total_32_bit:
            was, now = (f"{arena.total_32_bit:,} bytes" for arena in (before, after))
            effect = _effect(after.total_32_bit < before.total_32_bit)
            bounds = before.omitted or after.omitted
            yield Change("arena", "changed" if bounds else effect, was, now)


def _grain(weights: Weights) -> tuple[str | None, int | None]:
    return weights.granularity, weights.block_size


def _granularity(old: Weights, new: Weights, wanted: str) -> Iterator[Change]:
    if not (old.granularity and new.granularity):
        return
    before, after = ((_GRAINS[w.granularity or ""], -(w.block_size or 0)) for w in (old, new))
    if new.channels == 1 and "block" not in (old.granularity, new.granularity):
        return  # one channel with one scale is both per-tensor and per-channel
    effect = _effect(after > before)
    if old.granularity != new.granularity and wanted in (old.granularity, new.granularity):
        effect = _effect(wanted == new.granularity)
    elif old.granularity == "block" and BITS.get(new.type, 0) > BITS.get(old.type, 0):
        effect = "changed"  # blocks only make up for narrow weights
    yield Change("granularity", effect, grain_words(old), grain_words(new))


def _moved_far(old: tuple[float, float], new: tuple[float, float]) -> bool:
    before, after = old[1] - old[0], new[1] - new[0]
    return after >= RANGE_FACTOR * before > 0 or before >= RANGE_FACTOR * after > 0


def _port_changes(side: str, old: Sequence[Port], new: Sequence[Port]) -> Iterator[Change]:
    pairing, places = Pairing(old, new), (range(len(old)), range(len(new)))
    for key in _PORT_KEYS:
        pairing.pair(key, *places, unique=True)
    pairing.pair(lambda port: True, *places)
    # An added or removed port shifts the later ones, which is no second cause.
    in_order = dict(zip(sorted(pairing.old_of), sorted(pairing.new_of), strict=True))
    for place, port in enumerate(new):
        if (former := pairing.old_of.get(place)) is None:
            differences = [("io-count", "absent", _described(port))]
        else:
            differences = list(_port_differences(old[former], port))
            if former != in_order[place]:
                differences.append(("io-order", f"{side} {former}", f"{side} {place}"))
        for kind, before, after in differences:
            where = port.subgraph, None, port.tensor, port.name, f"{side} {place}"
            yield Change(kind, "worse", before, after, *where)
    for place, port in enumerate(old):
        if place not in pairing.new_of:
            gone = Change("io-count", "worse", _described(port), "absent")
            yield gone._replace(name=port.name, port=f"{side} {place}")


def _port_differences(old: Port, new: Port) -> Iterator[tuple[str, str, str]]:
    if old.type != new.type:
        yield "io-type", old.type, new.type
    elif old.parameters != new.parameters:
        yield "io-parameters", old.parameters, new.parameters
    if old.shape != new.shape:
        yield "io-shape", wording.shape(old.shape), wording.shape(new.shape)


def _described(port: Port) -> str:
    return f"{port.type} {wording.shape(port.shape)}"


def _site_key(finding: Finding, site: Site, position: Position | None) -> Hashable:
    place = site.name if site.operator is None else position
    return finding.identity, site.operator is None, place


def _only_in(
    findings: Sequence[Finding],
    key: Callable[[Finding, Site], Hashable],
    others: Sequence[Finding],
    other_key: Callable[[Finding, Site], Hashable],
) -> tuple[Finding, ...]:
    unclaimed = Counter(other_key(finding, site) for finding in others for site in finding.sites)

    def is_shared(finding: Finding, site: Site) -> bool:
        unclaimed[found := key(finding, site)] -= 1
        return unclaimed[found] >= 0

    thinned = (
        finding._replace(sites=tuple(s for s in finding.sites if not is_shared(finding, s)))
        for finding in findings
    )
    return tuple(finding for finding in thinned if finding.sites)
