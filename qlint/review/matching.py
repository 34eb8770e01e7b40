"""Pairs the layers of two models: by name, and then by their position in the graph.

Every step treats both models alike, so a model is paired with itself layer for layer.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from operator import attrgetter, eq
from typing import Generic, NamedTuple, TypeVar

from qlint.layers import Layer
from qlint.support.names import layer_name

T = TypeVar("T")
Key = Callable[[T], Hashable]  # a false value means that the item cannot be told by this key

_OUTSIDE = -1  # stands for a model's inputs and outputs, which is where walks can start
_NO_SERIALS = str.maketrans("", "", "0123456789_")


def _grouped(items: Sequence[T], places: Iterable[int], key: Key[T]) -> dict[Hashable, list[int]]:
    groups = defaultdict(list)
    for place in places:
        if value := key(items[place]):
            groups[value].append(place)
    return groups


class Pairing(Generic[T]):
    """Places in one sequence, each with its counterpart in another."""

    def __init__(self, old: Sequence[T], new: Sequence[T]) -> None:
        self._items = old, new
        self.old_of: dict[int, int] = {}
        self.new_of: dict[int, int] = {}

    def pair(
        self, key: Key[T], old: Iterable[int], new: Iterable[int], unique: bool = False
    ) -> list[tuple[int, int]]:
        """Pair unpaired places that have equal keys: in order, or only where there is no choice."""
        olds = _grouped(self._items[0], [place for place in old if place not in self.new_of], key)
        if not olds:
            return []
        news = _grouped(self._items[1], [place for place in new if place not in self.old_of], key)
        pairs = [
            pair
            for value, places in news.items()
            if value in olds and (not unique or len(places) == len(olds[value]) == 1)
            for pair in zip(olds[value], places, strict=False)
        ]
        for before, after in pairs:
            self.new_of[before], self.old_of[after] = after, before
        return pairs


class _Entry(NamedTuple):
    layer: Layer
    kind: Hashable
    form: Hashable  # its kind, and the shapes of its output and weights
    depth: int  # the longest chain of layers before it


class _Links:
    """Each layer's neighbours, seen through conversions, which come and go with the scheme."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.entries: list[_Entry] = []
        self.computing: list[int] = []
        self.conversions: list[int] = []
        self.origin: dict[int, int] = {}  # the layer whose values a place hands on
        self.before: dict[int, list[int]] = defaultdict(list)
        self.after: dict[int, list[int]] = defaultdict(list)
        for place, layer in enumerate(layers):
            start = place - layer.operator
            origins = [self.origin.get(start + source, _OUTSIDE) for source in layer.sources]
            sources = [origin for origin in dict.fromkeys(origins) if origin != _OUTSIDE]
            kind = layer.opcode, layer.custom_code
            # The batch size is left out, since it changes with the export and not the network.
            form = kind, layer.shape[1:], layer.weights and layer.weights.shape
            depth = max([self.entries[source].depth + 1 for source in sources], default=0)
            self.entries.append(_Entry(layer, kind, form, depth))
            if layer.arithmetic == "conversion":
                self.conversions.append(place)
                self.origin[place] = sources[0] if sources else _OUTSIDE
                continue
            self.computing.append(place)
            self.origin[place], self.before[place] = place, sources
            for source in sources or (_OUTSIDE,):
                self.after[source].append(place)
        self.before[_OUTSIDE] = [place for place in self.computing if place not in self.after]

    def adrift(self, paired: Container[int]) -> list[int]:
        """The layers that no walk from a paired one reaches in a step."""
        return [
            place
            for place in self.computing
            if place not in paired
            and not any(near in paired for near in (*self.before[place], *self.after[place]))
        ]

    @property
    def outline(self) -> Counter[Hashable]:
        """Equal for two conversions of one network, whatever numbers their names were given."""
        return Counter(
            (it.form, it.depth, it.layer.name.partition(";")[0].translate(_NO_SERIALS))
            for it in map(self.entries.__getitem__, self.computing)
        )


_outline = attrgetter("subgraph", "name", "opcode", "custom_code", "shape", "sources")
_kind: Key[_Entry] = attrgetter("kind")
_form: Key[_Entry] = attrgetter("form")
_form_and_depth: Key[_Entry] = attrgetter("form", "depth")


def match_layers(old: Sequence[Layer], new: Sequence[Layer]) -> dict[int, int]:
    """For each place in `new` that has a counterpart, that one's place in `old`."""
    if len(old) == len(new) and all(map(eq, map(_outline, old), map(_outline, new))):
        return {place: place for place in range(len(new))}  # as after a retraining
    olds, news = _Links(old), _Links(new)
    pairing = Pairing(olds.entries, news.entries)

    def anywhere(key: Key[_Entry]) -> None:
        pairing.pair(key, olds.computing, news.computing, unique=True)

    def outwards(key: Key[_Entry]) -> None:
        if len(pairing.old_of) < min(len(olds.computing), len(news.computing)):
            pairs = [*pairing.new_of.items(), (_OUTSIDE, _OUTSIDE)]
            for before, after in pairs:  # grows as it goes
                pairs += pairing.pair(key, olds.after[before], news.after[after])
                pairs += pairing.pair(key, olds.before[before], news.before[after])

    # Keras numbers layers across all models in a process, so `conv2d_3` may now be another layer.
    # A name is therefore believed at once only where the layer also looks the same.
    look = _form_and_depth if olds.outline == news.outline else _form
    anywhere(lambda it: it.layer.name and (it.layer.subgraph, it.layer.name, look(it)))
    # Converters differ in which of the fused layers' names they join.
    anywhere(lambda it: it.layer.name and (layer_name(it.layer.name), look(it)))
    outwards(look)
    anywhere(lambda it: it.layer.name and (it.layer.name, it.kind))
    outwards(_form)
    for unique in (True, False):  # stretches that added or removed layers cut off at both ends
        pairing.pair(_form, olds.computing, news.adrift(pairing.old_of), unique)
        pairing.pair(_form, olds.adrift(pairing.new_of), news.computing, unique)
        outwards(_form)
    outwards(_kind)
    anywhere(lambda it: it.layer.name)  # another operator in the same layer's place
    for before, after in _conversions(olds, news, pairing.old_of):
        pairing.pair(lambda it: (it.layer.input_type, it.layer.output_type), before, after)
    return pairing.old_of


def _conversions(
    olds: _Links, news: _Links, old_of: dict[int, int]
) -> Iterator[tuple[list[int], ...]]:
    """The conversions that follow each pair of layers. Their names are only serial numbers."""
    groups: dict[int | None, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for place in olds.conversions:
        groups[olds.origin[place]][0].append(place)
    for place in news.conversions:
        origin = news.origin[place]
        groups[origin if origin == _OUTSIDE else old_of.get(origin)][1].append(place)
    return iter(groups.values())
