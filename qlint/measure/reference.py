"""The float model that a quantized one was made from: its ports and its weights, matched up."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from functools import cached_property

import numpy as np

from qlint.analysis.scheme import UNQUANTIZED, detect_scheme
from qlint.ir.dtypes import FLOATS
from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.measure.constants import Values, clamped_channels, dequantized, real_constants
from qlint.measure.loaded import Entry, Loaded, Port
from qlint.reader.files import load
from qlint.support import wording
from qlint.support.errors import ModelError

BYTES_NAME = "<bytes>"
LEAST_LIKENESS = 0.5
OTHER_WEIGHTS = "it is another model: its weights are not this one's"

_COMPARED_VALUES = 2048  # of each layer's weights
_LEAST_COSINE = 0.5  # between two layers' weights. Rounding leaves more, and chance far less.
_SAME = 1e-12  # of the weights' power: what summing in another order leaves of equal distances

# Converters name and order the ports of two conversions differently. These are tried in turn.
_PORT_KEYS: tuple[Callable[[Port], Hashable], ...] = (
    lambda port: (port.name, port.tensor.shape[1:]),
    lambda port: (port.tensor.name, port.tensor.shape[1:]),
    lambda port: port.tensor.shape,
    lambda port: tuple(extent for extent in port.tensor.shape[1:] if extent != 1),
)


class Reference:
    def __init__(self, source: str | bytes, model: Loaded) -> None:
        path = source if isinstance(source, str) else None
        self.name = path or BYTES_NAME
        self._model = model
        try:
            self.loaded = Loaded(bytes(load(source)) if isinstance(source, str) else source, path)
        except ModelError as error:
            raise self.unusable(str(error)) from None
        graph = self.loaded.graph
        if graph.model.format != "tflite":
            raise self.unusable("it is a Circle model, which LiteRT does not run")
        if (scheme := detect_scheme(graph)) not in UNQUANTIZED:
            raise self.unusable(f"it is {scheme}, not float")

    def of(self, model: Loaded) -> "Reference":
        """The same float model, matched with an edited one."""
        other = copy(self)
        other._model = model
        vars(other).pop("_originals", None)
        return other

    def unusable(self, why: str) -> ModelError:
        return ModelError(f"the reference {self.name} is unusable: {why}")

    def counterpart(self, entry: Entry) -> tuple[Entry, list[int], list[int]]:
        """Its entry; for each input of that, the model's; and for each output of the model, its."""
        entries = self.loaded.entries
        lone = len(entries) == len(self._model.entries) == 1
        other = next((other for other in entries if lone or other.key == entry.key), None)
        if other is None:
            raise self.unusable(f"it is another model: it has no signature '{entry.key[:60]}'")
        inputs, outputs = _paired(other.inputs, entry.inputs), _paired(entry.outputs, other.outputs)
        if inputs is None or outputs is None:
            raise self.unusable(f"it is another model: it has {_ends(other)}, not {_ends(entry)}")
        return other, inputs, outputs

    def original(self, node: Node, tensor: Tensor) -> Values | None:
        """The float values that a constant was made from, if they can be found."""
        source = self._originals[0].get(tensor)
        if source is None or (stored := source.values()) is None:
            return None
        values = stored.astype(np.float32).reshape(tensor.shape)
        return values if tensor is not node.bias or self._is_bias_of(node, values) else None

    def _is_bias_of(self, node: Node, values: Values) -> bool:
        """One conversion may have folded a following ADD into the bias, and the other not."""
        ours, clamped = dequantized(self._model.graph, node, node.bias), clamped_channels(node)
        if len(clamped) == ours.size:
            return True
        apart, size = (np.median(np.abs(np.delete(it, clamped))) for it in (values - ours, ours))
        return bool(apart <= size / 10 + node.bias.quantization.max_scale)

    @property
    def likeness(self) -> float:
        """The share of the model's layers whose weights it has."""
        return self._originals[1]

    @cached_property
    def _originals(self) -> tuple[dict[Tensor, Tensor], float]:
        """Names do not survive conversion, so a layer is known by its kind and its weights."""
        ours, theirs = self._model.graph, self.loaded.graph
        layers: dict[Hashable, list[tuple[Node, Values]]] = defaultdict(list)
        for node in theirs.nodes:
            for position, operand in enumerate(node.op.inputs):
                stored = theirs.stored(operand)
                if stored.dtype in FLOATS and (values := stored.values()) is not None:
                    layers[node.opcode, position, stored.elements].append((node, _excerpt(values)))
        candidates = {kind: _Candidates(alike) for kind, alike in layers.items()}
        originals: dict[Tensor, Tensor] = {}
        found: list[bool] = []
        for node in ours.nodes:
            if not (constants := real_constants(ours, node)):
                continue
            position, largest = max(constants.items(), key=lambda item: item[1].elements)
            values = _excerpt(dequantized(ours, node, largest))
            alike = candidates.get((node.opcode, position, largest.elements))
            nearest = alike.nearest(values, node.layer) if alike else None
            found += [nearest is not None] if node.macs else []
            if nearest is None:
                continue
            for position, tensor in constants.items():
                source = theirs.stored(nearest.operand(position))
                if source.dtype in FLOATS and source.elements == tensor.elements:
                    originals.setdefault(tensor, source)
        return originals, float(np.mean(found or [True]))


def _excerpt(values: Values) -> Values:
    places = np.linspace(0, values.size - 1, min(values.size, _COMPARED_VALUES), dtype=np.int64)
    return values.ravel()[places].astype(np.float64)


class _Candidates:
    """The reference's layers of one type whose weights have one size."""

    def __init__(self, layers: list[tuple[Node, Values]]) -> None:
        self._nodes = [node for node, _ in layers]
        self._values = np.stack([values for _, values in layers])
        self._squares = np.square(self._values).sum(1)

    def nearest(self, values: Values, name: str) -> Node | None:
        products, square = self._values @ values, values @ values
        distances = np.nan_to_num(self._squares - 2 * products, nan=np.inf)  # less `square`
        tied = np.flatnonzero(distances <= distances.min() + _SAME * square).tolist()
        # Layers that share their weights are told apart by name, where there still is one.
        best = min(tied, key=lambda place: self._nodes[place].layer != name, default=0)
        alike = products[best] >= _LEAST_COSINE * np.sqrt(self._squares[best] * square)
        return self._nodes[best] if alike else None


def _paired(wanted: Sequence[Port], offered: Sequence[Port]) -> list[int] | None:
    places: dict[int, int] = {}
    for key in _PORT_KEYS:
        free = defaultdict(list)
        for place in sorted(set(range(len(offered))).difference(places.values()), reverse=True):
            free[key(offered[place])].append(place)
        for place, port in enumerate(wanted):
            if place not in places and (alike := free[key(port)]):
                places[place] = alike.pop()
    complete = len(places) == len(wanted) == len(offered)
    return [places[place] for place in range(len(wanted))] if complete else None


def _ends(entry: Entry) -> str:
    inputs, outputs = (
        wording.listing(wording.shape(port.tensor.shape) for port in ports) or "nothing"
        for ports in (entry.inputs, entry.outputs)
    )
    return f"{inputs} in and {outputs} out"
