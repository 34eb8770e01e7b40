"""What TFLite Micro needs of a model as a whole: tensors, subgraphs and custom operators."""

from qlint.ir.dtypes import KNOWN
from qlint.ir.graph import Graph, Node
from qlint.ir.model import ABSENT
from qlint.ir.ops import CALLEES, SEQUENCE_LSTM
from qlint.kernels.fact import Breach
from qlint.kernels.loading import calls, is_flex
from qlint.kernels.reach import called
from qlint.support import wording
from qlint.targets.framework.constraints import (
    EachOperator,
    Faults,
    Outcome,
    Reason,
    When,
    check,
    typed,
)
from qlint.targets.framework.context import Context
from qlint.targets.framework.facts import NO_FLEX
from qlint.targets.framework.operands import at
from qlint.targets.framework.table import ConstraintTable
from qlint.targets.framework.target import Effect, Placement
from qlint.targets.tflm import kernels
from qlint.targets.tflm.reading import LAYERS, stored_bits

_UNSIZED_TYPES = ("string", "variant", "int2", "uint4")
_DETECTION = "TFLite_Detection_PostProcess"
SHIPPED_CUSTOM = frozenset(
    f"""CIRCULAR_BUFFER TFLM_DECODE {_DETECTION} SignalDelay SignalEnergy SignalFftAutoScale
    SignalFilterBank SignalFilterBankLog SignalFilterBankSpectralSubtraction
    SignalFilterBankSquareRoot SignalFramer SignalIrfft SignalOverlapAdd SignalPCAN SignalRfft
    SignalStacker SignalWindow""".split()
)
_CALLS = ("IF", "WHILE", "CALL_ONCE")

# The other kernels meet a type that they lack only when they run.
_TYPED_AT_LOAD = frozenset(
    f"""{" ".join(LAYERS)} AVERAGE_POOL_2D BATCH_MATMUL BROADCAST_ARGS CEIL
    CONCATENATION CUMSUM DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP EXP GATHER GATHER_ND
    L2_NORMALIZATION L2_POOL_2D MAX_POOL_2D QUANTIZE ROUND SOFTMAX SPACE_TO_DEPTH""".split()
)
_UINT8_UNTIL_RUN = ("DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
_USE_SCRATCH = frozenset(
    f"ADD_N MEAN MIRROR_PAD REDUCE_ALL REDUCE_MAX REDUCE_MIN SUM SVDF {SEQUENCE_LSTM}".split()
)


def _unshipped(node: Node) -> str | None:
    return None if node.op.custom_code in SHIPPED_CUSTOM or is_flex(node) else node.op.custom_code


def _callees(node: Node) -> list[int]:
    return [node.op.option(field) for field in CALLEES[node.opcode]]


def _bad_calls(node: Node, context: Context) -> Faults:
    subgraphs = context.graph.model.subgraphs
    if node.op.subgraph in _callees(node):
        yield ABSENT, "a call of its own subgraph"
    elif node.opcode != "CALL_ONCE" or _callees(node)[0] not in range(len(subgraphs)):
        for call in calls(node, subgraphs):
            if isinstance(call, Breach):
                yield ABSENT, call.found
                continue
            callee, arguments, results = call
            for pair in (*arguments, *results):
                if stored_bits(pair[0]) != stored_bits(pair[1]):
                    sizes = " for ".join(f"{t.dtype} {wording.shape(t.shape)}" for t in pair[::-1])
                    yield ABSENT, f"{sizes} in subgraph {callee.index}"
                    break


_SIZED = f"no tensor, used or not, may be {wording.listing(_UNSIZED_TYPES, 'or')}"


def _tensor_types(placement: Placement) -> None:
    for tensor in placement.graph.model.tensors:
        if tensor.dtype in _UNSIZED_TYPES or tensor.dtype not in KNOWN:
            placement.blame(Reason("tensor-type", _SIZED, tensor.dtype, tensor))


_EMPTY = "an operator's intermediate tensors must be empty"


def _intermediates(placement: Placement) -> None:
    for node in placement.graph.nodes:
        for tensor in node.op.intermediates:
            if tensor.elements:
                found = wording.shape(tensor.shape)
                placement.reject(node, Reason("intermediates", _EMPTY, found, tensor))


_INSIDE = "constants must be inside the flatbuffer, since nothing else is read"


def _outside_data(placement: Placement) -> None:
    model = placement.graph.model
    for tensor in model.tensors:
        if tensor.external or tensor.buffer in model.buffers_behind:
            found = "data in another file" if tensor.external else "data behind the flatbuffer"
            for node in placement.graph.consumers.get(tensor, ())[:1]:
                reason = Reason("outside-data", _INSIDE, found, tensor, Outcome.WRONG)
                placement.reject(node, reason)


def _needs_scratch(node: Node) -> bool:
    integer_transpose = node.opcode == "TRANSPOSE_CONV" and node.input.dtype in ("int8", "int16")
    return node.opcode in _USE_SCRATCH or integer_transpose or node.weights.dtype == "int4"


def _stops_loading(node: Node, reason: Reason) -> bool:
    if reason.code == "uint8-operator" and node.opcode in _UINT8_UNTIL_RUN:
        return False
    if reason.code in kernels.REQUIREMENTS:
        return node.opcode in _TYPED_AT_LOAD
    return reason.outcome is Outcome.REFUSED or node.opcode == "CUSTOM"


_NO_SCRATCH = "an operator that needs scratch memory must be in a subgraph that runs"


def _idle_subgraphs(placement: Placement) -> None:
    running = called([0], placement.graph.select(*_CALLS))
    idle = [node for node in placement.graph.nodes if node.op.subgraph not in running]
    for node in idle:
        for reason in placement.reasons.pop(node, ()):
            if _stops_loading(node, reason):
                placement.reject(node, reason)
        if node.opcode in placement.target.operators and _needs_scratch(node):
            placement.reject(
                node, Reason("idle-scratch", _NO_SCRATCH, f"subgraph {node.op.subgraph}")
            )
    if idle and placement.verdict != "refused":
        placement.remarks.append("only the first subgraph, and those that it calls, can be run")


def has_dynamic_inputs(graph: Graph) -> bool:
    return any(-1 in tensor.signature[1:] for tensor in graph.model.subgraphs[0].inputs)


def _dynamic_inputs(placement: Placement) -> None:
    if has_dynamic_inputs(placement.graph):
        placement.remarks.append("inputs cannot be resized, so each dynamic extent stays as stored")


TABLE: ConstraintTable = (
    (
        _CALLS,
        EachOperator(
            "subgraph-call",
            "it must call another subgraph, with as many tensors as it passes, of the same sizes",
            _bad_calls,
        ),
    ),
    (
        "CUSTOM",
        NO_FLEX,
        check(
            "custom-operator",
            "the application must register a kernel of its own for this custom operator",
            _unshipped,
            Outcome.CAUTION,
        ),
        When(
            f"it is {_DETECTION}",
            lambda node: node.op.custom_code == _DETECTION,
            typed("detection-types", "its boxes and scores", at(0, 1), ["float32"]),
        ),
    ),
)

EFFECTS = (
    Effect(f"`tensor-type`: {_SIZED}.", _tensor_types),
    Effect(f"`intermediates`: {_EMPTY}.", _intermediates),
    Effect(f"`outside-data`: {_INSIDE}.", _outside_data),
    Effect(
        "Only the first subgraph and those that it calls are run. In the others, only what "
        f"stops loading counts. `idle-scratch`: {_NO_SCRATCH}.",
        _idle_subgraphs,
    ),
    Effect(
        "Dynamic extents are fixed at the stored shape, which the verdict says.", _dynamic_inputs
    ),
)
