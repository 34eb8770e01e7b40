"""A row of the kernel table: what some operators require, and what each runtime does otherwise."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from qlint.ir.graph import Graph, Node
from qlint.ir.model import ABSENT, Tensor
from qlint.kernels.reach import left_by_xnnpack, prepared
from qlint.kernels.retyping import as_run, mislabelled

# LITERT is its own kernels. XNNPACK, its default delegate, is named where it fails by itself.
LITERT, XNNPACK, TFLM = "litert", "xnnpack", "tflm"
RUNTIMES = frozenset({LITERT, XNNPACK, TFLM})

REFUSES, ABORTS, WRONG = "refuses", "aborts", "wrong"
FAILS = "fails"  # refuses, aborts, or takes the bytes for another type
RUNS = "runs"


class Breach(NamedTuple):
    tensor: Tensor
    found: str
    expected: str = ""


Check = Callable[[Node], Iterable[Breach]]


class Fact(NamedTuple):
    code: str  # stable, in kebab case: a target's reason
    opcodes: str  # separated by spaces
    types: str  # of the activations, or as in "int8/int4" with the weights'; "" is any
    requirement: str
    check: Check
    fails: Mapping[str, str]  # runtime -> effect. Those that are left out run it rightly.
    only_types: bool = False  # the check reads only types, so one operator stands for its like
    spared: Callable[[Node, Graph], bool] | None = None  # where the check is void on LiteRT
    suspect: Callable[[Node], object] | None = None  # a test for `Graph.suspects` to pass first

    def covers(self, node: Node) -> bool:
        if not self.types:
            return True
        dtype, types = activation_type(node), self.types.split()
        return dtype in types or f"{dtype}/{node.weights.dtype}" in types

    def is_broken_by(self, node: Node) -> bool:
        return self.covers(node) and any(self.check(node))

    def on_litert(self, node: Node, graph: Graph) -> list[Breach]:
        breaches = list(self.check(node))
        return [] if breaches and self._is_void(node, graph) else breaches

    def _is_void(self, node: Node, graph: Graph) -> bool:
        if TFLM not in self.fails and not prepared(node, graph):  # TFLite Micro prepares all
            return True
        if set(self.fails) == {XNNPACK} and left_by_xnnpack(node):
            return True
        mended = not self.only_types and mislabelled(node, graph) and as_run(node, graph)
        if mended and not self.is_broken_by(mended):  # rows of types also ask the next operator
            return True
        return self.spared is not None and self.spared(node, graph)


def subject(node: Node) -> Tensor:
    """The main input, also where the operator table gives it no role as data."""
    return node.input if node.data else node.operand(0)


def activation_type(node: Node) -> str:
    looks_up = not node.data and node.weights is not ABSENT
    return (node.output if looks_up else subject(node)).dtype


def activations(node: Node) -> tuple[Tensor, ...]:
    computed_weights = (node.weights,) if node.opcode == "BATCH_MATMUL" else ()
    return *node.data, *computed_weights, *node.op.outputs


def parameters_of(tensor: Tensor) -> tuple[float, int]:
    """The scale and zero point that kernels see: the first ones, or 0 unless it has both."""
    given = tensor.quantization
    return (given.scale, given.zero_point) if given.count and given.zero_point_count else (0.0, 0)


# Operators that many rows name
CONVOLUTIONS = "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV"
LAYERS = f"{CONVOLUTIONS} FULLY_CONNECTED"
LSTMS = "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM"
RECURRENT = f"{LSTMS} RNN UNIDIRECTIONAL_SEQUENCE_RNN SVDF"
COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
