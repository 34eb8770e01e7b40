"""Operators bound to their rows in the operator table, and the links between them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from math import prod
from operator import attrgetter

from qlint.ir.model import ABSENT, Model, Operator, Tensor
from qlint.ir.ops import COMPILED, NO_ROW, ROWS, Row, Trait


class Node:
    """An operator with named operands. A missing operand is `ABSENT`, never None."""

    __slots__ = ("bias", "data", "input", "op", "opcode", "output", "row", "weights")

    def __init__(self, op: Operator) -> None:
        self.op = op
        self.opcode = op.opcode
        self.row: Row = ROWS.get(op.opcode, NO_ROW)
        self.output = op.outputs[0] if op.outputs else ABSENT
        self.weights = self.bias = ABSENT
        data = []
        for role, tensor in zip(self.roles, op.inputs):  # noqa: B905 (the keyword is slow)
            if role == "data":
                if tensor is not ABSENT:
                    data.append(tensor)
            elif role == "bias":
                self.bias = tensor
            elif self.weights is ABSENT and (role == "weights" or role == "kernel"):
                self.weights = tensor
        self.data = tuple(data)
        self.input = data[0] if data else ABSENT

    @property
    def roles(self) -> tuple[str, ...]:
        """The role of each input position."""
        roles = self.row.roles
        if self.row.variadic:
            return roles + roles[-1:] * (len(self.op.inputs) - len(roles))
        return roles

    def operands(self, *roles: str) -> list[Tensor]:
        """The inputs that have one of these roles and are present."""
        pairs = zip(self.roles, self.op.inputs, strict=False)
        return [tensor for role, tensor in pairs if role in roles and tensor is not ABSENT]

    def operand(self, position: int) -> Tensor:
        """An input by position, for the operands that have no name of their own."""
        return self.op.inputs[position] if position < len(self.op.inputs) else ABSENT

    @property
    def arguments(self) -> tuple[Tensor, ...]:
        """What a call hands to its subgraphs: every input but the condition."""
        pairs = zip(self.roles, self.op.inputs, strict=False)
        return tuple(tensor for role, tensor in pairs if role != "index")

    @property
    def well_formed(self) -> bool:
        """Whether it has the inputs and outputs that its row demands."""
        row, inputs, outputs = self.row, self.op.inputs, self.op.outputs
        if len(inputs) > len(row.roles) and not row.variadic:
            return False
        if row.outputs is not None and (len(outputs) != row.outputs or ABSENT in outputs):
            return False
        for position in row.required:
            if position >= len(inputs) or inputs[position] is ABSENT:
                return False
        return True

    @property
    def position(self) -> tuple[int, int]:
        return self.op.subgraph, self.op.index

    @property
    def layer(self) -> str:
        """The name that users know the operator by: its output's."""
        return self.output.name

    @property
    def activation(self) -> str:
        """The fused activation: NONE, RELU, RELU6 and so on."""
        return str(self.op.option("fused_activation_function", "NONE"))

    def channel_axis(self, weights: Tensor) -> int:
        return self.row.axis if self.row.axis >= 0 else len(weights.shape) + self.row.axis

    @property
    def macs(self) -> int:
        """Multiply-accumulates for one run, or 0 for an operator without weights."""
        weights = self.weights
        if self.opcode == "TRANSPOSE_CONV":
            return prod(self.input.shape[:-1]) * weights.elements
        if Trait.LAYER in self.row.traits and self.row.axis < len(weights.shape):
            return self.output.elements * weights.elements // (weights.shape[self.row.axis] or 1)
        if self.opcode == "BATCH_MATMUL":
            inner = self.input.shape[-2 if self.op.option("adj_x") else -1 :]
            return self.output.elements * prod(inner[:1])
        if Trait.RECURRENT in self.row.traits:
            return prod(self.input.shape[:-1]) * sum(w.elements for w in self.operands("kernel"))
        return 0


_POSITION = attrgetter("op.subgraph", "op.index")


def _grouped(nodes: list[Node]) -> Iterator[tuple[Node, list[Node]]]:
    groups: dict[tuple[object, ...], list[Node]] = defaultdict(list)
    for node in nodes:
        op = node.op
        groups[len(op.inputs), *[t.outline or t for t in op.inputs + op.outputs]].append(node)
    for group in groups.values():
        first = group[0]
        # What weights are made from, if they are not stored, is up to each node's neighbours.
        if len(group) == 1 or not all(t.constant for t in first.operands("weights", "kernel")):
            yield from ((node, [node]) for node in group)
        else:
            inputs, outputs = (
                tuple(t.outline or t for t in side) for side in (first.op.inputs, first.op.outputs)
            )
            yield Node(replace(first.op, inputs=inputs, outputs=outputs)), group


class Graph:
    """The nodes of all of a model's subgraphs. Links are worked out when first asked for."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.nodes = list(map(Node, model.operators))
        self.by_opcode: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            self.by_opcode[node.opcode].append(node)

    def select(self, *wanted: str | Trait) -> list[Node]:
        """The nodes with one of these opcodes or traits, in the model's order."""
        opcodes = self._opcodes(wanted)
        if len(opcodes) <= 1:
            return self.by_opcode[opcodes.pop()] if opcodes else []
        return [node for node in self.nodes if node.opcode in opcodes]

    def _opcodes(self, wanted: tuple[str | Trait, ...]) -> set[str]:
        return {
            opcode
            for opcode, nodes in self.by_opcode.items()
            if opcode in wanted or not nodes[0].row.traits.isdisjoint(wanted)
        }

    def suspects(self, test: Callable[[Node], object], *wanted: str | Trait) -> list[Node]:
        """What `select` gives, or all nodes, less those that `test` clears.

        One call of it clears many nodes that are alike. So it may read only what a
        `Tensor.outline` stands for, no options, and must not clear wider ranges of scales and zero
        points if it suspects narrower ones. A node that is left need not meet the test itself.
        """
        opcodes = self._opcodes(wanted) if wanted else self.alike
        groups = [
            nodes for opcode in opcodes for outline, nodes in self.alike[opcode] if test(outline)
        ]
        return groups[0] if len(groups) == 1 else sorted(chain(*groups), key=_POSITION)

    def suspect_tensors(self, test: Callable[[Tensor], object]) -> list[Tensor]:
        """The tensors that meet a test, which is bound like that of `suspects`."""
        suspected = set(filter(test, self.outlines))
        tensors = self.model.tensors if suspected else ()
        return [t for t in tensors if (t.outline or t) in suspected and test(t)]

    @cached_property
    def outlines(self) -> list[Tensor]:
        """One tensor for all that are alike."""
        return list({tensor.outline or tensor: None for tensor in self.model.tensors})

    @cached_property
    def alike(self) -> dict[str, list[tuple[Node, list[Node]]]]:
        """By opcode, the nodes whose operands have the same outlines, after a node with those."""
        return {opcode: list(_grouped(nodes)) for opcode, nodes in self.by_opcode.items()}

    @cached_property
    def producers(self) -> dict[Tensor, Node]:
        return {t: node for node in self.nodes for t in node.op.outputs if t is not ABSENT}

    @cached_property
    def consumers(self) -> dict[Tensor, list[Node]]:
        """Each used tensor's readers, in order. An unused tensor is not a key."""
        readers: dict[Tensor, list[Node]] = {}
        for node in self.nodes:
            for tensor in dict.fromkeys(node.op.inputs):
                readers.setdefault(tensor, []).append(node)
        readers.pop(ABSENT, None)
        return readers

    def has_source(self, tensor: Tensor) -> bool:
        """Whether anything gives the tensor its values."""
        return (
            tensor.constant or tensor.variable or tensor in self.producers or tensor in self.inputs
        )

    def neighbours(self, tensor: Tensor) -> list[Node]:
        """The operator that makes a tensor, then those that read it."""
        producer = self.producers.get(tensor)
        return [*([producer] if producer else ()), *self.consumers.get(tensor, ())]

    def owner(self, tensor: Tensor) -> Node | None:
        """The operator that a report names for a tensor: for weights, the layer that uses them."""
        producer = self.producers.get(tensor)
        if producer and not tensor.decoding:
            return producer
        reader = self.consumers[tensor][0] if tensor in self.consumers else producer
        for _ in ("DENSIFY", "DEQUANTIZE"):
            if reader and tensor.constant and Trait.UNPACKS in reader.row.traits:
                reader = self.consumers.get(reader.output, (reader,))[0]
        return reader

    @cached_property
    def inputs(self) -> frozenset[Tensor]:
        """The inputs of all subgraphs."""
        return frozenset(t for subgraph in self.model.subgraphs for t in subgraph.inputs)

    @cached_property
    def outputs(self) -> frozenset[Tensor]:
        return frozenset(t for subgraph in self.model.subgraphs for t in subgraph.outputs)

    @cached_property
    def interface(self) -> tuple[list[Tensor], list[Tensor]]:
        """The inputs and outputs that an application sees: subgraph 0's and the signatures'."""
        entries = {0, *(signature.subgraph for signature in self.model.signatures)}
        subgraphs = [subgraph for subgraph in self.model.subgraphs if subgraph.index in entries]
        return (
            [t for subgraph in subgraphs for t in subgraph.inputs if t is not ABSENT],
            [t for subgraph in subgraphs for t in subgraph.outputs if t is not ABSENT],
        )

    @cached_property
    def compiled(self) -> list[Node]:
        """The operators that hold an accelerator's program."""
        return [node for node in self.select("CUSTOM") if node.op.custom_code in COMPILED]

    @cached_property
    def short_names(self) -> dict[str, str]:
        """What reports call each layer and activation, by its whole name."""
        from qlint.support.names import distinct_names

        # A plain name goes to the weighted layer, rather than to a conversion or reshape beside it.
        layers = [node.layer for node in self.select(Trait.LAYER)]
        made = [t.name for op in self.model.operators for t in op.outputs]
        given = [t.name for subgraph in self.model.subgraphs for t in subgraph.inputs]
        return distinct_names(made + given, foremost=layers)

    def short_name(self, name: str) -> str:
        if name in self.short_names:
            return self.short_names[name]
        from qlint.support.names import short_name

        return short_name(name)

    def upstream(self, tensors: Iterable[Tensor]) -> set[Node]:
        """Every node that these tensors are computed from."""
        reached: set[Node] = set()
        pending = list(tensors)
        while pending:
            node = self.producers.get(pending.pop())
            if node and node not in reached:
                reached.add(node)
                pending.extend(node.op.inputs)
        return reached

    def stored(self, tensor: Tensor) -> Tensor:
        """The constant behind an operand, looking through DEQUANTIZE and DENSIFY, or `ABSENT`.

        Behind a QUANTIZE of a float constant it is that operator's output, which has the
        parameters though not the data. So have weights whose data was stripped.
        """
        if tensor.constant or not self.has_source(tensor):
            return tensor
        return self._unpacked.get(tensor, ABSENT)

    @cached_property
    def _unpacked(self) -> dict[Tensor, Tensor]:
        origins: dict[Tensor, Tensor] = {}
        for node in self.select(Trait.UNPACKS, Trait.CONVERTS):
            source = node.operand(0)
            origin = source if source.constant else origins.get(source)
            if origin and node.output is not ABSENT:
                origins[node.output] = node.output if node.opcode == "QUANTIZE" else origin
        return origins
