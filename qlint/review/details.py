"""Compares what the layer table does not show: stored values, scales, options and wiring."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

from qlint.changes import Change
from qlint.ir.quantization import scale_and_zero_point
from qlint.review.snapshot import LEFT_OUT, Operand, Snapshot, Source, Step
from qlint.support import wording

UNREAD = {
    "values": "a file of external weights is missing, too short or out of reach",
    "scales": "they are in a missing file, or of a kind that qlint does not read",
    "options": "they are newer than qlint's schema",
}

_KINDS = {"weights": "weight-values", "kernel": "weight-values", "bias": "bias-values"}
_ZEROS = {"padding": "SAME", "fused_activation_function": "NONE"}


class Detail(NamedTuple):
    kind: str
    before: str = ""
    after: str = ""
    tensor: int | None = None
    part: str | None = None


class Details:
    def __init__(
        self, old: Snapshot, new: Snapshot, old_of: Mapping[int, int], ports: Sequence[Change]
    ) -> None:
        """`old_of` pairs the layers, and `ports` has what is already known of the interface."""
        self._old, self._new, self._old_of = old, new, old_of
        self._kept = set(old_of.values())
        self._told = {(it.port or "").partition(" ")[0] for it in ports}
        self._moved = {
            (it.port or "").partition(" ")[0] for it in ports if it.kind in ("io-order", "io-count")
        }
        self._reordered = set(_reordered(new.steps, old_of))

    def of_layer(self, place: int, recast: bool) -> list[Detail]:
        """A layer that was `recast` in another type or granularity has other numbers anyway."""
        old, new = self._old.steps[self._old_of[place]], self._new.steps[place]
        if old.unpacks and new.unpacks:
            return []
        found = list(self._inputs(old, new, recast))
        for position, pair in enumerate(zip_longest(old.outputs, new.outputs, fillvalue=LEFT_OUT)):
            # The first one's type is the layer's, and has been compared.
            found += _form(*pair, f"output {position}", typed=position > 0)
        if old.options is None or new.options is None:
            found.append(Detail("unread", part="options"))
        elif old.options != new.options:
            found += _options(dict(old.options), dict(new.options))
        if old.version != new.version and not recast:
            found.append(Detail("options", str(old.version), str(new.version), part="version"))
        if place in self._reordered:
            found.append(Detail("order"))
        return list(dict.fromkeys(found)) if len(found) > 1 else found

    def _inputs(self, old: Step, new: Step, recast: bool) -> Iterator[Detail]:
        pairs = zip_longest(old.inputs, new.inputs, fillvalue=LEFT_OUT)
        for position, (was, now) in enumerate(pairs):
            role = new.roles[position] if position < len(new.roles) else ""
            yield from self._operand(was, now, f"input {position}", role, recast)

    def _operand(
        self, was: Operand, now: Operand, part: str | None, role: str = "", recast: bool = False
    ) -> Iterator[Detail]:
        tensor = None if now is LEFT_OUT else now.tensor
        if was.source or now.source:
            if self._rewired(was.source, now.source):
                yield Detail("wiring", tensor=tensor, part=part)
            if not (was.source and now.source and was.source.kind == now.source.kind == "state"):
                return  # the rest is compared where it is made
        if recast and was is not LEFT_OUT and now is not LEFT_OUT and role in _KINDS:
            return
        kind = _KINDS.get(role, "constant-values")
        if was.dtype != now.dtype or was.shape != now.shape:
            yield Detail(kind, _described(was), _described(now), tensor, part)
            return
        if was.values is None or now.values is None:
            yield Detail("unread", part="values")
        elif was.values != now.values:
            yield Detail(kind, "", "", tensor, part)
            return
        yield from _form(was, now, part)
        if was.route != now.route:
            yield Detail("wiring", tensor=tensor, part=part)

    def _rewired(self, was: Source | None, now: Source | None) -> bool:
        """Not if that comes of an added or removed layer, or of inputs that have moved."""
        if was and was.kind != "input" and was.owner >= 0 and was.owner not in self._kept:
            return False
        if now and now.kind != "input" and now.owner >= 0:
            if now.owner not in self._old_of:
                return False
            return was != (now.kind, self._old_of[now.owner], now.position)
        return was != now and not (was and now and was.kind == now.kind and "input" in self._moved)

    def of_model(self) -> Iterator[Change]:
        old, new = self._old, self._new
        if len(old.ends) != len(new.ends):
            yield Change("subgraphs", "changed", str(len(old.ends)), str(len(new.ends)))
        yield from self._ends()
        for key in old.signatures | new.signatures:
            was, now = (it.signatures.get(key, "absent") for it in (old, new))
            if was != now:
                yield Change("signature", "changed", was, now, part=key)
        for key in old.metadata | new.metadata:
            if old.metadata.get(key) != new.metadata.get(key):
                was, now = ("" if key in it.metadata else "absent" for it in (old, new))
                yield Change("metadata", "changed", was, now, part=key)

    def _ends(self) -> Iterator[Change]:
        for subgraph, both in enumerate(zip(self._old.ends, self._new.ends, strict=False)):
            inside = f"subgraph {subgraph} " if subgraph else ""
            for side, before, after in zip(("input", "output"), *both, strict=True):
                for position, pair in enumerate(zip_longest(before, after, fillvalue=LEFT_OUT)):
                    for it in self._end(side, *pair):
                        change = Change(it.kind, "changed", it.before, it.after, subgraph)
                        port = f"{inside}{side} {position}"
                        yield change._replace(tensor=it.tensor, port=port, part=it.part)

    def _end(self, side: str, was: Operand, now: Operand) -> Iterator[Detail]:
        if side == "input" and side not in self._told:
            yield from _form(was, now, None)
        elif side == "output" and side not in self._moved:
            yield from self._operand(was, now, None)


def _reordered(steps: Sequence[Step], old_of: Mapping[int, int]) -> Iterator[int]:
    """The layers that now run after one which they used to precede. Variables make that matter."""
    places = [place for place in sorted(old_of) if not steps[place].unpacks]
    for first, second in pairwise(places):
        if old_of[second] < old_of[first] and steps[first].subgraph == steps[second].subgraph:
            yield second


def _form(was: Operand, now: Operand, part: str | None, typed: bool = True) -> Iterator[Detail]:
    tensor = None if now is LEFT_OUT else now.tensor
    if (
        was.shape != now.shape
        or was.signature != now.signature
        or (typed and was.dtype != now.dtype)
    ):
        yield Detail("shape", _described(was), _described(now), tensor, part)
    if was.source and was.values != now.values:  # a runtime takes such a tensor for read-only
        yield Detail("constant-values", "", "", tensor, part)
    if was.parameters is None or now.parameters is None:
        yield Detail("unread", part="scales")
    elif was.parameters != now.parameters and was.dtype == now.dtype:
        yield Detail("parameters", _parameters(was), _parameters(now), tensor, part)


def _described(operand: Operand) -> str:
    if operand is LEFT_OUT:
        return "absent"
    return f"{operand.dtype} {wording.shape(operand.signature)}"


def _parameters(operand: Operand) -> str:
    match operand.parameters:
        case (float(scale), int(zero_point)):
            return scale_and_zero_point(scale, zero_point)
    return "" if operand.parameters else "no scale"


def _options(old: dict[str, str | bytes], new: dict[str, str | bytes]) -> Iterator[Detail]:
    for name in old | new:
        was, now = (it.get(name, _ZEROS.get(name, "0")) for it in (old, new))
        if was != now and (name != "table" or (name in old and name in new)):
            words = (was, now) if isinstance(was, str) and isinstance(now, str) else ("", "")
            yield Detail("options", *words, part=name)
