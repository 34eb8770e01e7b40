"""What TFLite Micro and its reference kernels take from the arena, besides the planned tensors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from qlint.ir.dtypes import BITS
from qlint.ir.graph import Graph, Node
from qlint.ir.model import Tensor
from qlint.ir.operands import axes_of, handle_of
from qlint.ir.ops import LSTM_CELL_STATE, SEQUENCE_LSTM, TFLM_DECODE
from qlint.kernels.fact import subject
from qlint.targets.framework.table import Opcodes, names

_Value = TypeVar("_Value")

_ALIGNMENT = 16
_INT = 4
_INTEGERS = ("int8", "int16")
_SOFTMAX_TABLE = 513 * 2


class Build(NamedTuple):
    """The sizes of the interpreter's own structures, which depend on a pointer's."""

    pointer: int
    fixed: int
    subgraph: int
    tensor: int
    operator: int
    port: int  # an input or output of the model...
    parameters: int  # ...and its quantization, if it has any
    variables: int  # the table of resource variables...
    variable: int  # ...and each entry
    decoder: int  # for each constant that TFLM_DECODE unpacks


BOARD = Build(4, 112, 8, 12, 32, 32, 20, 48, 16, 48)
DESKTOP = Build(8, 464, 24, 24, 64, 64, 32, 16, 40, 80)

# While it plans: a record for each tensor and scratch buffer, and a second for those that it places
_RECORD, _PLACED_RECORD = 32, 40
_REQUEST, _SPARE_REQUESTS = 16, 12  # for scratch buffers


def _by_opcode(*rows: tuple[Opcodes, _Value]) -> dict[str, _Value]:
    return {opcode: value for opcodes, value in rows for opcode in names(opcodes)}


# An operator's parsed options and its kernel's state, on `BOARD` and on `DESKTOP`
_STATE: Mapping[str, tuple[int, int]] = _by_opcode(
    (TFLM_DECODE, (0, 0)),
    ("ASSIGN_VARIABLE", (0, 16)),
    ("ARG_MAX ARG_MIN SHAPE", (1, 4)),
    ("CUMSUM RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", (2, 2)),
    ("CAST", (2, 8)),
    ("DEPTH_TO_SPACE SPACE_TO_DEPTH SPLIT SPLIT_V", (4, 4)),
    ("GATHER PACK UNPACK", (8, 8)),
    ("EMBEDDING_LOOKUP LOGISTIC RELU6 SELECT_V2 SPACE_TO_BATCH_ND TANH CIRCULAR_BUFFER", (16, 16)),
    ("L2_NORMALIZATION", (17, 20)),
    ("BATCH_MATMUL", (19, 35)),
    ("CALL_ONCE", (20, 20)),
    ("IF WHILE", (24, 24)),
    ("VAR_HANDLE", (24, 32)),
    ("ABS DEQUANTIZE HARD_SWISH PRELU QUANTIZE RELU RSQRT", (32, 32)),
    ("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", (32, 32)),
    ("DIV MIRROR_PAD", (33, 36)),
    ("LEAKY_RELU RESHAPE SQUEEZE", (36, 36)),
    ("L2_POOL_2D", (40, 40)),
    ("CONCATENATION", (40, 88)),
    ("MEAN SUM REDUCE_ALL REDUCE_MAX REDUCE_MIN", (49, 49)),
    ("MUL", (49, 52)),
    ("FULLY_CONNECTED", (53, 112)),
    ("SVDF", (56, 60)),
    ("PAD PADV2", (64, 64)),
    ("ADD SUB", (66, 72)),
    ("SOFTMAX", (68, 84)),
    ("AVERAGE_POOL_2D MAX_POOL_2D", (72, 72)),
    ("CONV_2D DEPTHWISE_CONV_2D", (92, 108)),
    ("TRANSPOSE_CONV", (96, 116)),
    ("SQUARED_DIFFERENCE", (112, 112)),
    ("STRIDED_SLICE", (120, 120)),
    ("ELU", (256, 256)),
    (SEQUENCE_LSTM, (704, 704)),
)


def aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def tensor_bytes(tensor: Tensor) -> int:
    """An int4 takes a whole byte here, and a resource is an int32."""
    return max(tensor.elements, 0) * ((BITS.get(tensor.dtype, 32) + 7) // 8)


def kernel_name(node: Node) -> str:
    return node.op.custom_code or node.opcode


def is_known(node: Node) -> bool:
    """Other custom operators size their buffers by options that qlint does not read."""
    return node.opcode != "CUSTOM" or kernel_name(node) in _STATE


def _unpacked_weights(node: Node) -> Sequence[int]:
    return [node.weights.elements] if node.weights.dtype == "int4" else ()


def _transpose_conv_scratch(node: Node) -> Sequence[int]:
    accumulator = {"int8": 4, "int16": 8}.get(node.input.dtype)
    return [accumulator * node.output.elements] if accumulator else ()


def _reduction_scratch(node: Node) -> Sequence[int]:
    source = subject(node)
    adds_up = node.opcode in ("MEAN", "SUM") and source.dtype in _INTEGERS
    counts = [node.output.elements] * adds_up + [len(source.shape), axes_of(node).elements]
    return [_INT * count for count in counts]


def _svdf_scratch(node: Node) -> Sequence[int]:
    filters = sum(node.input.shape[:1]) * sum(node.weights.shape[:1])
    return [4 * filters] + [_INT * node.output.elements] * (node.input.dtype == "int8")


_SCRATCH: Mapping[str, Callable[[Node], Sequence[int]]] = _by_opcode(
    ("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED", _unpacked_weights),
    ("TRANSPOSE_CONV", _transpose_conv_scratch),
    ("MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_ALL", _reduction_scratch),
    ("MIRROR_PAD", lambda node: [_INT * len(node.input.shape)] * 2),
    ("ADD_N", lambda node: [DESKTOP.pointer * len(node.op.inputs)]),
    ("SVDF", _svdf_scratch),
    (SEQUENCE_LSTM, lambda node: [tensor_bytes(node.operand(LSTM_CELL_STATE))] * 4),
)


def scratch(node: Node) -> Sequence[int]:
    """The buffers that a kernel uses only while it runs."""
    sizes = _SCRATCH[node.opcode](node) if node.opcode in _SCRATCH else ()
    return sizes and [aligned(max(size, 0)) for size in sizes]


def _extents(tensor: Tensor) -> int:
    return _INT * (len(tensor.shape) + 1)


def _channel_multipliers(node: Node, _: Build) -> Sequence[int]:
    axis = node.row.axis
    return [_INT * sum(node.weights.shape[axis : axis + 1])] * 2


def _dense_multipliers(node: Node, _: Build) -> Sequence[int]:
    scales = node.weights.quantization.count
    return [_INT * scales] * 2 * (scales > 1)


def _transposed_copies(node: Node, build: Build) -> Sequence[int]:
    sizes = [_extents(node.output)] + [32] * (node.input.dtype in _INTEGERS)
    copied = [node.input] * bool(node.op.option("adj_x"))
    for tensor in copied + [node.weights] * (not node.op.option("adj_y")):
        sizes += build.tensor, _extents(tensor), tensor_bytes(tensor)
    return sizes


def _decoders(node: Node, build: Build) -> Sequence[int]:
    return [build.pointer * len(node.op.outputs)] + [build.decoder] * len(node.op.outputs)


def _if_input(dtype: str, *sizes: int) -> Callable[[Node, Build], Sequence[int]]:
    return lambda node, _: sizes if node.input.dtype == dtype else ()


# What a kernel keeps beyond its state, by the operator's shapes and types
_KEPT: Mapping[str, Callable[[Node, Build], Sequence[int]]] = _by_opcode(
    ("CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV", _channel_multipliers),
    ("FULLY_CONNECTED", _dense_multipliers),
    ("BATCH_MATMUL", _transposed_copies),
    ("SOFTMAX", _if_input("int16", _SOFTMAX_TABLE, _SOFTMAX_TABLE)),
    ("ADD_N CUMSUM", _if_input("int8", 40)),
    ("LOG_SOFTMAX", lambda node, build: [20 + 2 * build.pointer] * (node.input.dtype == "int8")),
    (
        "DEPTH_TO_SPACE SPACE_TO_DEPTH EMBEDDING_LOOKUP GATHER GATHER_ND L2_POOL_2D",
        lambda node, _: [_extents(node.output)],
    ),
    (TFLM_DECODE, _decoders),
)


def _resource_variables(graph: Graph) -> dict[object, int]:
    """The bytes of each, by its name. The first assignment sets them."""

    def name(handle: Node) -> object:
        return handle.op.option("container", ""), handle.op.option("shared_name", "")

    handles = {node.output: name(node) for node in graph.select("VAR_HANDLE")}
    sizes = dict.fromkeys(handles.values(), 0)
    for node in reversed(graph.select("ASSIGN_VARIABLE")):
        if handle_of(node) in handles:
            sizes[handles[handle_of(node)]] = tensor_bytes(node.input)
    return sizes


def _room(sizes: Iterable[int]) -> int:
    return sum([aligned(size) for size in sizes if size > 0])


def persistent(graph: Graph, build: Build, scratch_buffers: int) -> int:
    """The bytes that stay in use for as long as the interpreter lives."""
    model, main = graph.model, graph.model.subgraphs[0]
    ports = main.inputs + main.outputs
    sizes = [tensor_bytes(tensor) for tensor in model.tensors if tensor.variable]
    sizes += (build.pointer * n for n in (len(main.inputs), len(main.outputs), scratch_buffers))
    if variables := _resource_variables(graph):
        sizes += build.variables, build.variable * len(variables), *variables.values()
    state, column = 0, (BOARD, DESKTOP).index(build)
    customs = ((kernel_name(node), [node]) for node in graph.select("CUSTOM"))
    for name, nodes in (*graph.by_opcode.items(), *customs):
        state += _STATE.get(name, (0, 0))[column] * len(nodes)
        for node in nodes if name in _KEPT else ():
            sizes += _KEPT[name](node, build)
    return aligned(
        build.fixed
        + build.subgraph * len(model.subgraphs)
        + build.tensor * len(model.tensors)
        + build.operator * len(model.operators)
        + sum(build.port + build.parameters * tensor.quantized for tensor in ports)
        + state
        + _room(sizes)
    )


def loading(graph: Graph, placed: int, scratch_buffers: int) -> int:
    """The most that `DESKTOP` borrows, from the activations' part, while it loads the model."""

    # A kernel that is being prepared has up to two copies of each operand's description.
    operands = max([len(op.inputs) + len(op.outputs) for op in graph.model.operators], default=0)
    scales = max([tensor.quantization.count for tensor in graph.model.tensors], default=0)
    preparing = 2 * ((DESKTOP.port + DESKTOP.parameters + _INT) * operands + 2 * _INT * scales)
    planning = _RECORD * (len(graph.model.tensors) + scratch_buffers) + _PLACED_RECORD * placed
    return _REQUEST * (scratch_buffers + _SPARE_REQUESTS) + max(planning, preparing)
