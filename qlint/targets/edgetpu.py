"""The Coral Edge TPU, from its published requirements and from published compiled models."""

from collections.abc import Callable, Iterable
from math import prod

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.operands import axes_of, paddings_of, steps_of
from qlint.kernels.releases import PLACES, RELEASES, versions
from qlint.support import wording
from qlint.targets.framework import operands, remedies
from qlint.targets.framework.constraints import (
    UNFUSED,
    EachOperator,
    EachTensor,
    Faults,
    Outcome,
    Reason,
    check,
    constant,
    one_of,
    shaped,
    typed,
    within,
)
from qlint.targets.framework.context import Context
from qlint.targets.framework.geometry import dilations
from qlint.targets.framework.operands import Tensors, data_and_outputs, indices
from qlint.targets.framework.remedies import Remedy
from qlint.targets.framework.sizing import SIZED_BY
from qlint.targets.framework.table import ConstraintTable, by_operator
from qlint.targets.framework.target import Effect, Placement, Target
from qlint.targets.framework.versions import known_versions

_TYPES = ("int8", "uint8")
_INNER_AXES = 3  # any further ones are batch axes
_CHANNEL_MULTIPLE = 4
_CACHE_BYTES = 8 << 20
# Coral gives no figures for these. Compiled models show a TRANSPOSE of 57,600 values mapped and one
# of 147,456 left, and a bilinear resize to twice the size mapped and one from 33 to 513 left.
_MOST_TRANSPOSED = 1 << 17
_MOST_ENLARGED = 15


def _flat(code: str, what: str, tensors: Tensors) -> EachTensor:
    requirement = f"{what} must have size 1 on every axis but the last"
    return shaped(code, requirement, tensors, lambda shape: set(shape[:-1]) <= {1})


def _off_batch(axes: Callable[[Node], Iterable[int]]) -> EachOperator:
    def fault(node: Node) -> str | None:
        rank = len((node.output if node.opcode == "PACK" else node.input).shape)
        batch = [str(axis) for axis in axes(node) if axis + rank * (axis < 0) < rank - _INNER_AXES]
        return f"axis {wording.listing(batch)}" if batch else None

    return check("batch-axis", f"it must act only on the {_INNER_AXES} innermost axes", fault)


def _padded_axes(node: Node) -> Iterable[int]:
    amounts = indices(paddings_of(node))
    return sorted({place // 2 for place, amount in enumerate(amounts) if amount})


def _channel_mean(node: Node) -> str | None:
    shape = node.input.shape
    over_channels = shape and not {-1, len(shape) - 1}.isdisjoint(indices(axes_of(node)))
    return (
        wording.count(shape[-1], "channel")
        if over_channels and shape[-1] % _CHANNEL_MULTIPLE
        else None
    )


def _uneven_dilation(node: Node) -> str | None:
    height, width = dilations(node)
    return None if height == width or 1 in node.weights.shape[1:3] else f"{height} x {width}"


def _enlargement(node: Node) -> int:
    extents = zip(node.input.shape[1:3], node.output.shape[1:3], strict=False)
    return max((-(-after // max(before, 1)) for before, after in extents), default=1)


def _repeated_runs(node: Node) -> str | None:
    before, after = node.input.shape, node.output.shape
    if all(old in (1, new) for old, new in zip(before, after, strict=False)):
        return None
    return f"{wording.shape(before)} to {wording.shape(after)}"


def _inner_squeeze(node: Node) -> str | None:
    before, after = node.input.shape, node.output.shape
    if before[len(before) - len(after) :] == after:
        return None
    return f"{wording.shape(before)} to {wording.shape(after)}"


def _strides(node: Node) -> str | None:
    strides = indices(steps_of(node))
    return None if set(strides) <= {1} else wording.shape(strides)


def _unset(field: str) -> EachOperator:
    return one_of(field.replace("_", "-"), field, lambda node: node.op.option(field), [0])


def _unconfirmed(code: str, evidence: str) -> EachOperator:
    requirement = f"the compiler's log must show that it is mapped: {evidence}"
    return check(code, requirement, lambda node: node.opcode, Outcome.CAUTION)


def _inputs_with_constant(node: Node) -> int | None:
    return len(node.data) if any(tensor.constant for tensor in node.data) else None


def _more_than_zeros(node: Node, context: Context) -> Faults:
    for tensor in node.data:
        zero = tensor.quantization.zero_point
        if tensor.dtype in _TYPES and context.value_range(tensor) not in (None, (zero, zero)):
            yield tensor, "other values"


def _versions(opcode: str) -> range:
    """Compiler 16 dates from a little before TFLite 2.7, which brought QUANTIZE's version 3."""
    return range(1, 3) if opcode == "QUANTIZE" else versions(opcode, RELEASES[PLACES["tflite-2.7"]])


_STATIC = "every tensor's size must be known before the model runs"


def _dynamic_tensors(placement: Placement) -> None:
    graph = placement.graph

    def refuse(node: Node, tensor: Tensor, found: str) -> None:
        placement.reject(node, Reason("dynamic-shape", _STATIC, found, tensor, Outcome.REFUSED))

    # Unlike today's LiteRT, the compiler's TFLite works out no such value before the first run.
    for node in graph.select(*SIZED_BY):
        for tensor in filter(operands.not_constant, map(node.operand, SIZED_BY[node.opcode])):
            refuse(node, tensor, "a size that is computed")
    for tensor in graph.interface[0]:
        if -1 in tensor.signature[1:]:  # an unknown batch is taken as 1
            for node in graph.consumers.get(tensor, ())[:1]:
                refuse(node, tensor, wording.shape(tensor.signature))


_ONE_PARTITION = "no operator on the CPU may come between this one and the Edge TPU's partition"


def _single_partition(placement: Placement) -> None:
    entered: set[Tensor] = set()  # computed in the partition
    exits: dict[Tensor, Node] = {}  # computed after it, and the operator that ended it
    for node in placement.graph.nodes:
        ended_by = next((exits[tensor] for tensor in node.op.inputs if tensor in exits), None)
        outputs = [tensor for tensor in node.op.outputs if tensor is not ABSENT]
        if ended_by:
            exits.update(dict.fromkeys(outputs, ended_by))
            if placement.accepts(node):
                found = f"it follows operator {ended_by.op.index}, {ended_by.opcode}"
                placement.reject(node, Reason("single-partition", _ONE_PARTITION, found))
        elif placement.accepts(node):
            entered.update(outputs)
        elif not entered.isdisjoint(node.op.inputs):
            exits.update(dict.fromkeys(outputs, node))


def _parameter_cache(placement: Placement) -> None:
    mapped = filter(placement.accepts, placement.graph.nodes)
    stored = {t for node in mapped for t in node.operands("weights", "kernel", "bias")}
    if (size := sum(tensor.size for tensor in stored)) > _CACHE_BYTES:
        placement.remarks.append(
            f"its {wording.size(size)} of parameters exceed the {wording.size(_CACHE_BYTES)} "
            "on the chip, so some are fetched on every run"
        )


_PARAMETERS = EachTensor(
    "unquantized",
    "an 8-bit tensor must have a scale",
    operands.values,
    lambda tensor: "none" if tensor.dtype in _TYPES and not tensor.quantized else None,
)
_CONSTANT = constant(
    "computed-operand",
    "weights, biases, shapes and axes",
    lambda node: node.operands("weights", "kernel", "bias", "index"),
)
_INNERMOST = shaped(
    "outer-axes",
    f"only the {_INNER_AXES} innermost axes may be larger than 1",
    data_and_outputs,
    lambda shape: set(shape[:-_INNER_AXES]) <= {1},
)
_REDUCES_OFF_BATCH = _off_batch(lambda node: indices(axes_of(node)))

_TABLE: ConstraintTable = (
    ("ADD SUB MUL MAXIMUM MINIMUM RSQRT L2_NORMALIZATION QUANTIZE",),
    ("LOGISTIC TANH RELU RELU6 RELU_N1_TO_1",),
    ("EXPAND_DIMS RESHAPE SLICE SPACE_TO_DEPTH",),
    ("RESIZE_NEAREST_NEIGHBOR TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM",),
    (
        "TRANSPOSE",
        within(
            "transpose-size",
            "a TRANSPOSE's size",
            lambda n: n.input.elements,
            high=_MOST_TRANSPOSED,
        ),
    ),
    (
        "RESIZE_BILINEAR",
        within("resize-factor", "a bilinear resize's factor", _enlargement, high=_MOST_ENLARGED),
    ),
    ("TILE", check("tile-axes", "TILE must repeat only axes of size 1", _repeated_runs)),
    ("AVERAGE_POOL_2D MAX_POOL_2D", UNFUSED),
    (
        "CONCATENATION",
        UNFUSED,
        within(
            "constant-among-inputs",
            "if one is constant, the number of inputs",
            _inputs_with_constant,
            2,
            2,
        ),
        EachOperator("constant-input", "a constant input must be all zeros", _more_than_zeros),
    ),
    (
        "CONV_2D DEPTHWISE_CONV_2D",
        check("uneven-dilation", "a 2-D kernel's two dilations must be equal", _uneven_dilation),
    ),
    (
        "FULLY_CONNECTED",
        _unset("weights_format"),
        _flat("dense-output", "a dense layer's output", operands.outputs),
    ),
    (
        "MEAN",
        _REDUCES_OFF_BATCH,
        check(
            "channel-mean",
            f"a mean over channels must have a multiple of {_CHANNEL_MULTIPLE} of them",
            _channel_mean,
        ),
    ),
    ("REDUCE_MAX REDUCE_MIN SUM", _REDUCES_OFF_BATCH),
    ("PACK", _off_batch(lambda node: [node.op.option("axis")])),
    ("PAD", _off_batch(_padded_axes)),
    ("SPLIT", _off_batch(lambda node: indices(axes_of(node)) if node.op.outputs[1:] else ())),
    ("PRELU", _flat("alpha-shape", "alpha", operands.weights)),
    (
        "SOFTMAX",
        _flat("softmax-shape", "SOFTMAX's input", operands.first_input),
        within("softmax-size", "SOFTMAX's length", lambda n: prod(n.input.shape[-1:]), high=16_384),
    ),
    ("SQUEEZE", check("inner-squeeze", "only leading axes may be squeezed", _inner_squeeze)),
    (
        "STRIDED_SLICE",
        check("slice-strides", "every stride must be 1", _strides),
        _unset("ellipsis_mask"),
        _unset("new_axis_mask"),
    ),
    (
        "BATCH_MATMUL",
        _unconfirmed("unlisted-operator", "Coral does not list it, but users have seen it mapped"),
    ),
    (
        "SQUARED_DIFFERENCE",
        _unconfirmed("unconfirmed-operator", "its support could not be confirmed"),
    ),
)

TARGETS = (
    Target(
        name="edgetpu",
        title="Coral Edge TPU",
        tool="edgetpu_compiler 16.0",
        source="Coral's model requirements and operator table (coral.ai/docs/edgetpu/models-intro)",
        verified=(
            "There is no Edge TPU compiler to test against. The table comes from copies of Coral's "
            "page, corrected by the operators that published compiled models leave on the CPU, "
            "and by the refusals that users report. The limits on TRANSPOSE and RESIZE_BILINEAR "
            "lie between cases seen on either side. Large reshapes can be left out too."
        ),
        failure=Outcome.CPU,
        general=(
            typed("not-8-bit", "activations and weights", operands.values, _TYPES),
            _PARAMETERS,
            _CONSTANT,
            _INNERMOST,
        ),
        exempt={_CONSTANT: ("BATCH_MATMUL",)},
        operators=by_operator(_TABLE),
        effects=(
            known_versions("the compiler", _versions),
            Effect(f"`dynamic-shape`: {_STATIC}, or the model is refused.", _dynamic_tensors),
            Effect(
                "`single-partition`: unless it is given `-a`, the compiler makes one partition. "
                "Operators before it, such as a float input's QUANTIZE, run on the CPU. So does "
                "everything computed from an operator that ends it.",
                _single_partition,
            ),
            Effect(
                f"Parameters beyond about {wording.size(_CACHE_BYTES)} are not cached on the "
                "chip, which the verdict says.",
                _parameter_cache,
            ),
        ),
        compiled_code="edgetpu-custom-op",
        remedies=(
            *remedies.ACCELERATOR,
            Remedy(
                "an operator that is newer than the compiler",
                "replace the layer, or use an older converter.\n<edgetpu-versions>",
                codes=["operator-version"],
            ),
            Remedy(
                "operators after the partition",
                "replace the operator that ends it, or give edgetpu_compiler the option -a.",
                codes=["single-partition"],
            ),
        ),
        caveat="an estimate, with no Edge TPU compiler to test against",
    ),
)
