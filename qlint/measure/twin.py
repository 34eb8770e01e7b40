"""Makes models in which any operators are float, and the rest are as the file has them.

With all of them float it is the model's float twin. With a few, it is what the quantizer would have
written had it spared those: a value is rounded if its maker or its reader is quantized.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from enum import Enum, auto
from functools import cache
from typing import Any

import numpy as np

from qlint.ir.dtypes import FLOATS, NARROW
from qlint.ir.graph import Graph, Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import NO_ROW, Trait
from qlint.ir.quantization import real_range
from qlint.measure.constants import Values, dequantized, real_constants, unsound_blocks
from qlint.measure.loaded import Loaded
from qlint.measure.parts import Make, Parts
from qlint.rewrite.document import changed, schema


class State(Enum):
    QUANTIZED = auto()
    ROUNDED_WEIGHTS = auto()  # float, with the file's weights
    FLOAT = auto()  # with better weights, where there are any
    CLIPPED = auto()  # the same, with activations kept inside their quantized ranges


# A constant's values before quantization, if they are known or can be guessed.
Better = Callable[[Node, Tensor], Values | None]

_SHARED_ACROSS_SUBGRAPHS = ("READ_VARIABLE", "ASSIGN_VARIABLE")


def is_rounded(tensor: Tensor) -> bool:
    """Whether an activation holds real numbers as integers."""
    quantization = tensor.quantization
    return quantization.max_scale > 0 and (tensor.dtype in NARROW or tensor.dtype == "int32")


def rounded_form(graph: Graph, tensor: Tensor) -> Tensor | None:
    """An input itself if it is quantized, or else what a QUANTIZE makes of it."""
    readers = graph.consumers.get(tensor, ())
    forms = (tensor, *(node.output for node in readers if node.opcode == "QUANTIZE"))
    return next(filter(is_rounded, forms), None)


class Twins:
    def __init__(self, loaded: Loaded, better: Better | None, always_clips: bool) -> None:
        self.always_clips = always_clips
        self.loaded = loaded
        self.graph = graph = loaded.graph
        self.constants = {node: real_constants(graph, node) for node in graph.nodes}
        self.fixed = {node: state for node in graph.nodes if (state := _fixed_state(graph, node))}
        self.scalar = cache(_bytes)
        self._better = better
        self._parts = Parts(loaded)
        self._values: dict[tuple[object, ...], Any] = {}

    def layers(self) -> list[Node]:
        """The operators that lose something, and can be made float."""
        return [
            node
            for node in self.graph.nodes
            if node not in self.fixed and (self.constants[node] or self.activations(node))
        ]

    def activations(self, node: Node) -> list[Tensor]:
        sides = (*node.op.inputs, *node.op.outputs)
        return [tensor for tensor in sides if not tensor.constant and is_rounded(tensor)]

    def build(
        self,
        usual: State,
        others: Mapping[Node, State] = {},
        outputs: Mapping[int, Sequence[Tensor]] = {},
    ) -> bytes:
        """Its inputs and outputs are float. `outputs` replaces those of some subgraphs."""
        model = self.graph.model
        builders = [_Subgraph(self, self._parts, subgraph.index) for subgraph in model.subgraphs]
        for node in self.graph.nodes:
            builders[node.op.subgraph].add(node, self.fixed.get(node) or others.get(node, usual))
        subgraphs = [
            builder.finish(outputs.get(subgraph.index, subgraph.outputs))
            for builder, subgraph in zip(builders, model.subgraphs, strict=True)
        ]
        return self._parts.model(subgraphs)

    def values(self, node: Node, tensor: Tensor, better: bool) -> Any:
        """A constant's float bytes. Tensors that share their data and scales share these."""
        quantization = tensor.quantization
        plain = tensor.elements and not quantization.blocks and tensor is not node.bias
        same = tensor.storage, tensor.offset, tensor.shape, quantization.scales.tobytes()
        key = better, (*same, quantization.zero_point) if plain else tensor
        if key not in self._values:
            if not better:
                self._values[key] = _bytes(dequantized(self.graph, node, tensor))
            elif self._better and (values := self._better(node, tensor)) is not None:
                self._values[key] = _bytes(values)
            else:
                self._values[key] = self.values(node, tensor, False)
        return self._values[key]


def _bytes(values: object) -> Any:
    return np.ascontiguousarray(values, "<f4").reshape(-1).view(np.uint8)


def _fixed_state(graph: Graph, node: Node) -> State | None:
    traits = node.row.traits
    if Trait.CALLS in traits or node.opcode in _SHARED_ACROSS_SUBGRAPHS:
        return State.FLOAT  # so that both sides agree, whatever is quantized inside them
    if node.opcode in ("CAST", "BITCAST", "DENSIFY") or node.row is NO_ROW:
        return State.QUANTIZED  # these take the stored integers for what they are
    if Trait.CONVERTS in traits:
        if node.input.dtype == "float16" and not node.input.constant:
            return State.QUANTIZED  # it only widens float16
        # A conversion comes and goes with the layers beside it, unless it only simulates rounding.
        readers = {reader.opcode for reader in graph.consumers.get(node.output, ())}
        return None if node.opcode == "QUANTIZE" and readers == {"DEQUANTIZE"} else State.FLOAT
    return None


class _Subgraph:
    """Each value exists as it is stored, as float, or both. A missing form is made on demand."""

    def __init__(self, twins: Twins, parts: Parts, index: int) -> None:
        self._twins, self._parts = twins, parts
        self._document = twins.loaded.document
        self._source = self._document.subgraphs[index]
        self._view = twins.graph.model.subgraphs[index]
        self._tensors = parts.tensors[index]
        self._operators: list[Any] = []
        self._as_stored: dict[Tensor, int] = {ABSENT: -1}
        self._as_float: dict[Tensor, int] = {}
        self._inputs = [self._new_result(tensor) for tensor in self._view.inputs]

    def finish(self, outputs: Sequence[Tensor]) -> Any:
        fields = {"inputs": self._inputs, "outputs": [self._float(tensor) for tensor in outputs]}
        return changed(
            self._source, tensors=self._tensors.take(), operators=self._operators, **fields
        )

    def add(self, node: Node, state: State) -> None:
        if Trait.CONVERTS in node.row.traits and state is not State.QUANTIZED:
            if not self._is_unpacked(node.output):
                self._as_float[node.output] = self._float(node.input)
        elif state is State.QUANTIZED:
            self._add_quantized(node)
        else:
            self._add_float(node, state)

    def _add_quantized(self, node: Node) -> None:
        source = self._source.operators[node.op.index]
        inputs = [self._stored(tensor) for tensor in node.op.inputs]
        outputs, intermediates = (
            [self._copy(tensor) for tensor in tensors]
            for tensors in (node.op.outputs, node.op.intermediates)
        )
        fields = {"inputs": inputs, "outputs": outputs, "intermediates": intermediates}
        self._emit((node, State.QUANTIZED, *inputs, *outputs), lambda: changed(source, **fields))

    def _add_float(self, node: Node, state: State) -> None:
        constants = self._twins.constants[node]
        clips = state is State.CLIPPED or self._twins.always_clips
        inputs = [
            self._constant(node, constants[position], state is not State.ROUNDED_WEIGHTS)
            if position in constants
            else self._clipped(tensor, self._float(tensor), state is State.CLIPPED)
            for position, tensor in enumerate(node.op.inputs)
        ]
        outputs = [self._new_result(tensor) for tensor in node.op.outputs]
        source = self._source.operators[node.op.index]
        fields = {"inputs": inputs, "outputs": outputs, "intermediates": None}
        self._emit(
            (node, State.FLOAT, *inputs, *outputs),
            lambda: changed(source, builtinOptions=_float_options(source, node), **fields),
        )
        for tensor, index in zip(node.op.outputs, outputs, strict=True):
            if is_rounded(tensor):
                self._as_float[tensor] = self._clipped(tensor, index, clips)

    def _is_unpacked(self, tensor: Tensor) -> bool:
        """Whether it is weights behind DEQUANTIZE, which readers get as a float constant."""
        stored = self._twins.graph.stored(tensor)
        return stored is not tensor and stored.constant and not stored.encoded

    def _stored(self, tensor: Tensor) -> int:
        if tensor in self._as_stored:
            return self._as_stored[tensor]
        if self._is_unpacked(tensor):
            graph = self._twins.graph
            return self._constant(graph.producers[tensor], graph.stored(tensor), better=False)
        if tensor not in self._as_float:
            return self._copy(tensor)
        if tensor.dtype in FLOATS:
            return self._as_float[tensor]
        return self._apply("QUANTIZE", [self._as_float[tensor]], self._copy(tensor))

    def _float(self, tensor: Tensor) -> int:
        if tensor in self._as_float:
            return self._as_float[tensor]
        if tensor.variable and tensor.dtype in NARROW:
            return self._new_float(tensor)
        plain = tensor.dtype == "int32" and tensor.constant  # an index, whatever its parameters
        if plain or not is_rounded(tensor):
            return self._stored(tensor)
        result = self._apply("DEQUANTIZE", [self._stored(tensor)], self._new_float(tensor))
        return self._as_float.setdefault(tensor, result)

    def _clipped(self, tensor: Tensor, index: int, clips: bool) -> int:
        if clips and is_rounded(tensor) and not (tensor.constant or tensor.variable):
            for opcode, end in zip(("MAXIMUM", "MINIMUM"), real_range(tensor), strict=True):
                index = self._apply(opcode, [index, self._scalar(end)], self._new_float(tensor))
        return index

    def _scalar(self, value: float) -> int:
        buffer = self._parts.buffer(self._twins.scalar(value))
        return self._tensors.fresh(buffer, lambda: schema.TensorT([], buffer=buffer))

    def _apply(self, opcode: str, inputs: list[int], output: int) -> int:
        code = self._parts.code(opcode)
        self._emit((code, *inputs, output), lambda: schema.OperatorT(code, inputs, [output]))
        return output

    def _emit(self, key: Hashable, make: Make) -> None:
        self._operators.append(self._parts.operator(key, make))

    def _new_result(self, tensor: Tensor) -> int:
        if is_rounded(tensor):
            return self._as_float.setdefault(tensor, self._new_float(tensor))
        return self._copy(tensor)

    def _constant(self, node: Node, tensor: Tensor, better: bool) -> int:
        return self._new_float(tensor, self._twins.values(node, tensor, better))

    def _new_float(self, tensor: Tensor, data: Any = None) -> int:
        fields = {"type": schema.TensorType.FLOAT32, "quantization": None, "name": None}
        source, buffer = self._source.tensors[tensor.index], self._parts.buffer(data)
        return self._tensors.fresh(
            (tensor, buffer), lambda: changed(source, buffer=buffer, **fields)
        )

    def _part(self, tensor: Tensor, index: int) -> Tensor:
        """The scales or zero points of its blocks."""
        tensors = self._view.tensors
        if index >= len(tensors) or tensors[index].quantization.blocks:
            raise unsound_blocks(tensor)
        return tensors[index]

    def _copy(self, tensor: Tensor) -> int:
        if tensor not in self._as_stored:
            source = self._source.tensors[tensor.index]
            data = self._document.buffers[source.buffer].data if tensor.constant else None
            own = changed(source, buffer=self._parts.buffer(data), name=None)
            if blocks := tensor.quantization.blocks:  # their scales are tensors, at new places
                scales, zero_points = (
                    self._copy(self._part(tensor, index)) if index >= 0 else index
                    for index in (blocks.scales, blocks.zero_points)
                )
                details = changed(own.quantization.details, scales=scales, zeroPoints=zero_points)
                own.quantization = changed(own.quantization, details=details)
            self._as_stored[tensor] = self._tensors.fresh(tensor, lambda: own)
        return self._as_stored[tensor]


def _float_options(operator: Any, node: Node) -> Any:
    options = operator.builtinOptions
    if getattr(options, "quantizedBiasType", 0):
        options = changed(options, quantizedBiasType=0)
    if getattr(options, "fusedActivationFunction", None) == 0 and (lost := _lost_clamp(node)):
        options = changed(options, fusedActivationFunction=lost)
    return options


def _lost_clamp(node: Node) -> int:
    """Converters drop a ReLU or ReLU6 that the output's range applies anyway."""
    if not is_rounded(node.output) or Trait.RECURRENT in node.row.traits:
        return 0
    low, high = real_range(node.output)
    kinds = schema.ActivationFunctionType
    if low != 0 or Trait.RESCALES not in node.row.traits:
        return 0
    return int(kinds.RELU6 if abs(high - 6) < 0.05 or "relu6" in node.layer.lower() else kinds.RELU)
