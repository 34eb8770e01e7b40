"""Compares what the layer table does not show: stored values, scales, options and wiring."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import filterfalse, pairwise, zip_longest

from qlint.changes import Change
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import NO_ROW, ROWS
from qlint.ir.quantization import parameters
from qlint.review.snapshot import Snapshot, Source
from qlint.support import wording

UNREAD = {
    "values": "a file of external weights is missing, too short or out of reach",
    "scales": "they are in a missing file, or of a kind that qlint does not read",
    "options": "they are newer than qlint's schema",
}

_CONSTANT = "constant-values"
_KINDS = {"weights": "weight-values", "kernel": "weight-values", "bias": "bias-values"}
_STORED = "", -1, 0
_ZEROS = {"padding": "SAME", "fused_activation_function": "NONE"}


# A `Change`'s kind, before, after, tensor and part
Detail = tuple[str, str, str, int | None, str | None]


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
        self._reordered = set(_reordered(new, old_of))

    def of_layer(self, place: int, recast: bool) -> list[Detail]:
        """A layer that was `recast` in another type or granularity has other numbers anyway."""
        former = self._old_of[place]
        if self._new.prepares(place) and self._old.prepares(former):
            return []
        old, new = self._old.operators[former], self._new.operators[place]
        found: list[Detail] = []
        for position, (was, now) in enumerate(_paired(old.inputs, new.inputs)):
            found += self._operand(was, now, *_input(new.opcode, position), recast)
        written = _paired(old.outputs + old.intermediates, new.outputs + new.intermediates)
        for position, (was, now) in enumerate(written):
            # The first one's type is the layer's, and has been compared.
            found += self._made(was, now, f"output {position}", typed=position > 0)
        before, after = self._old.options[former], self._new.options[place]
        if before is None or after is None:
            found.append(_unread("options"))
        elif before != after:
            found += _options(dict(before), dict(after))
        if old.version != new.version and not recast:
            found.append(("options", str(old.version), str(new.version), None, "version"))
        if old.subgraph != new.subgraph:  # so it runs when another one is called
            homes = f"subgraph {old.subgraph}", f"subgraph {new.subgraph}"
            found.append(("order", *homes, None, None))
        elif place in self._reordered:
            found.append(("order", "", "", None, None))
        return list(dict.fromkeys(found)) if len(found) > 1 else found

    def _operand(
        self, was: Tensor, now: Tensor, part: str | None, kind: str, recast: bool = False
    ) -> list[Detail]:
        """`kind` is what other stored values would be called."""
        old, new = self._old, self._new
        old_source, source = old.sources.get(was), new.sources.get(now)
        if old_source or source:
            if self._rewired(old_source, source):
                return [("wiring", "", "", _index(now), part)]
            if not (old_source and source and old_source[0] == source[0] == "state"):
                return []  # the rest is compared where it is made
        if recast and kind != _CONSTANT and ABSENT not in (was, now):
            return []
        was, old_route = old.prepared.get(was) or (was, ())
        now, route = new.prepared.get(now) or (now, ())
        if was.dtype != now.dtype or was.shape != now.shape:
            return [(kind, _described(was), _described(now), _index(now), part)]
        before, after = old.digests.get(was, b""), new.digests.get(now, b"")
        readable = before is not None and after is not None
        if readable and before != after:
            return [(kind, "", "", now.index, part)]
        found = self._scales(was, now, part)
        if not readable:
            found.append(_unread("values"))
        if old_route != route or was.variable != now.variable:
            found.append(("wiring", "", "", now.index, part))
        return found

    def _made(self, was: Tensor, now: Tensor, part: str | None, typed: bool = True) -> list[Detail]:
        """Of a tensor that a layer or a caller fills."""
        old, new = self._old, self._new
        same_type = was.dtype == now.dtype
        found = self._scales(was, now, part) if same_type else []
        same_signature = (was.signature or was.shape) == (now.signature or now.shape)
        if was.shape != now.shape or not same_signature or (typed and not same_type):
            found.append(("shape", _described(was), _described(now), _index(now), part))
        if was.variable != now.variable:  # only a variable keeps its values until the next run
            found.append(("wiring", "", "", _index(now), part))
        # A runtime takes one that has stored data for read-only.
        if (was.size or now.size) and old.digests.get(was) != new.digests.get(now):
            found.append((_CONSTANT, "", "", _index(now), part))
        return found

    def _scales(self, was: Tensor, now: Tensor, part: str | None) -> list[Detail]:
        before, after = self._old.parameters(was), self._new.parameters(now)
        if before is None or after is None:
            return [_unread("scales")]
        if before == after:
            return []
        return [("parameters", parameters(was), parameters(now), now.index, part)]

    def _rewired(self, was: Source | None, now: Source | None) -> bool:
        """Not if that comes of an added or removed layer, or of inputs that have moved."""
        old_kind, old_owner, _ = was or _STORED
        kind, owner, position = now or _STORED
        if old_kind != "input" and old_owner >= 0 and old_owner not in self._kept:
            return False
        if kind != "input" and owner >= 0:
            return owner in self._old_of and was != (kind, self._old_of[owner], position)
        return was != now and not (old_kind == kind == "input" and kind in self._moved)

    def of_model(self) -> Iterator[Change]:
        old, new = self._old, self._new
        if len(old.subgraphs) != len(new.subgraphs):
            yield Change("subgraphs", "changed", str(len(old.subgraphs)), str(len(new.subgraphs)))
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
        for old, new in zip(self._old.subgraphs, self._new.subgraphs, strict=False):
            inside = f"subgraph {new.index} " if new.index else ""
            sides = ("input", old.inputs, new.inputs), ("output", old.outputs, new.outputs)
            for side, before, after in sides:
                for position, pair in enumerate(_paired(before, after)):
                    port = f"{inside}{side} {position}"
                    for kind, was, now, tensor, part in self._end(side, *pair):
                        change = Change(kind, "changed", was, now, new.index)
                        yield change._replace(tensor=tensor, port=port, part=part)

    def _end(self, side: str, was: Tensor, now: Tensor) -> list[Detail]:
        if side == "input":
            return [] if side in self._told else self._made(was, now, None)
        return [] if side in self._moved else self._operand(was, now, None, _CONSTANT)


def _paired(old: Sequence[Tensor], new: Sequence[Tensor]) -> Iterable[tuple[Tensor, Tensor]]:
    return zip_longest(old, new, fillvalue=ABSENT)


@lru_cache(1000)
def _input(opcode: str, position: int) -> tuple[str, str]:
    """Its name, and the kind of a change in its stored values."""
    row = ROWS.get(opcode, NO_ROW)
    roles = ("weights",) if opcode == "GATHER" else row.roles  # an embedding's table
    role = roles[min(position, len(roles) - 1)] if row.variadic or position < len(roles) else ""
    return f"input {position}", _KINDS.get(role, _CONSTANT)


def _reordered(new: Snapshot, old_of: Mapping[int, int]) -> Iterator[int]:
    """The layers that now run after one which they used to precede. Variables make that matter."""
    operators = new.operators
    for first, second in pairwise(filterfalse(new.prepares, sorted(old_of))):
        together = operators[first].subgraph == operators[second].subgraph
        if together and old_of[second] < old_of[first]:
            yield second


def _unread(what: str) -> Detail:
    return "unread", "", "", None, what


def _index(tensor: Tensor) -> int | None:
    return None if tensor is ABSENT else tensor.index


def _described(tensor: Tensor) -> str:
    if tensor is ABSENT:
        return "absent"
    return f"{tensor.dtype} {wording.shape(tensor.signature or tensor.shape)}"


def _options(old: dict[str, str | bytes], new: dict[str, str | bytes]) -> Iterator[Detail]:
    for name in old | new:
        was, now = (it.get(name, _ZEROS.get(name, "0")) for it in (old, new))
        if was != now and (name != "table" or (name in old and name in new)):
            words = (was, now) if isinstance(was, str) and isinstance(now, str) else ("", "")
            yield "options", *words, None, name
