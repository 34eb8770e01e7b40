"""Kernels whose output parameters are not free: they write fixed ones, or copy their input's."""

from collections.abc import Iterator, Mapping, Sequence
from math import log2

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.operands import filling_of
from qlint.ir.ops import FIXED_OUTPUTS
from qlint.ir.quantization import scale_and_zero_point
from qlint.kernels.fact import LITERT, REFUSES, TFLM, WRONG, XNNPACK, Breach, Fact, parameters_of
from qlint.kernels.reach import one_scale_for_xnnpack
from qlint.kernels.types import Tensors, data_and_outputs

HALF_STEP = 1 / 256  # a relative difference in scale that moves no 8-bit value by more
_THOUSANDTH = 1e-3
_LOG_THOUSANDTH = 2**_THOUSANDTH - 1  # where kernels apply it to the scale's logarithm
_WIDENED = (1 / 65536, -32768)  # SOFTMAX from int8 to int16


def fixed_parameters(node: Node) -> tuple[float, int]:
    """For an operator that breaks a row of `FIXED`."""
    widens = node.input.dtype != node.output.dtype
    return _WIDENED if widens else FIXED_OUTPUTS[node.opcode, node.input.dtype]


def _fixed(
    code: str,
    opcode: str,
    source: str,
    fails: Mapping[str, str],
    within: float | None = 0,  # the relative error in the scale that passes; None is any
    zero_point: bool = True,
    result: str = "",
) -> Fact:
    wanted = _WIDENED if result else FIXED_OUTPUTS[opcode, source]
    dtype = result or source

    def check(node: Node) -> Iterator[Breach]:
        found = parameters_of(node.output)
        if found != wanted and node.output.dtype == dtype:
            scaled = within is not None and not abs(found[0] / wanted[0] - 1) <= within
            if scaled or (zero_point and found[1] != wanted[1]):
                yield Breach(
                    node.output, scale_and_zero_point(*found), scale_and_zero_point(*wanted)
                )

    slack = f" (to within {within:.2%})" if within else ""
    parts = [f"scale 2^{log2(wanted[0]):.0f}{slack}"] * (within is not None)
    parts += [f"zero point {wanted[1]}"] * zero_point
    requirement = f"an {dtype} output must have {' and '.join(parts)}".replace("an uint", "a uint")
    return Fact(code, opcode, source, requirement, check, fails)


_LITERT, _MICRO = {LITERT: REFUSES}, {TFLM: REFUSES}
_BOTH, _MICRO_MISREADS = _LITERT | _MICRO, _LITERT | {TFLM: WRONG}
FIXED = (
    _fixed("softmax-output", "SOFTMAX", "int8", _LITERT, _THOUSANDTH),
    _fixed("int8-softmax-output", "SOFTMAX", "int8", _MICRO),
    _fixed("uint8-softmax-output", "SOFTMAX", "uint8", {LITERT: WRONG}, None),
    _fixed("int16-softmax-output", "SOFTMAX", "int16", _BOTH, _THOUSANDTH),
    _fixed("widening-softmax-output", "SOFTMAX", "int8", _MICRO, _THOUSANDTH, result="int16"),
    _fixed("logistic-scale", "LOGISTIC", "int8", _MICRO_MISREADS, zero_point=False),
    _fixed("logistic-zero-point", "LOGISTIC", "int8", _MICRO, None),
    _fixed("uint8-logistic-scale", "LOGISTIC", "uint8", _LITERT, zero_point=False),
    _fixed("int16-logistic-output", "LOGISTIC", "int16", _LITERT),
    _fixed("int16-sigmoid-output", "LOGISTIC", "int16", _MICRO, _LOG_THOUSANDTH),
    _fixed("int16-sigmoid-output", "TANH", "int16", _BOTH, _LOG_THOUSANDTH),
    _fixed("tanh-output", "TANH", "int8", {TFLM: WRONG}, HALF_STEP),
    _fixed("l2-output", "L2_NORMALIZATION", "int8", _MICRO_MISREADS),
    _fixed("uint8-l2-output", "L2_NORMALIZATION", "uint8", _LITERT),
    _fixed("log-softmax-output", "LOG_SOFTMAX", "int8", _BOTH),
    _fixed("uint8-log-softmax-output", "LOG_SOFTMAX", "uint8", _LITERT),
)

# Every runtime copies these operators' stored values, whatever the parameters say. The operator
# table gives most of them a trait for that; quantizers treat the rest as float operators.
ALSO_COPY = "DILATE EMBEDDING_LOOKUP MATRIX_DIAG MATRIX_SET_DIAG ONE_HOT SCATTER_ND SPARSE_TO_DENSE"
_POOL_TOLERANCE = 1e-6


def _same(
    opcodes: str,
    types: str,
    fails: Mapping[str, str],
    tensors: Tensors = data_and_outputs,
    *,
    absolute: float = 0,
    relative: float = 0,
) -> Fact:
    """Each tensor is compared with the last."""

    def check(node: Node) -> Iterator[Breach]:
        *others, last = tensors(node)
        theirs = parameters_of(last)
        for tensor in others:
            mine = parameters_of(tensor)
            close = abs(mine[0] - theirs[0]) <= absolute + relative * abs(theirs[0])
            same = (close or mine[0] == theirs[0]) and mine[1] == theirs[1]
            if tensor is not ABSENT and not same:
                found = f"{scale_and_zero_point(*mine)} and {scale_and_zero_point(*theirs)}"
                yield Breach(tensor, found)

    requirement = "the operands must have the same scale and zero point"
    return Fact("same-parameters", opcodes, types, requirement, check, fails)


def _output_first(node: Node) -> tuple[Tensor, ...]:
    return node.output, node.input


def _fill_value(node: Node) -> tuple[Tensor, ...]:
    return filling_of(node), node.output


def _taken_by_xnnpack(node: Node) -> Sequence[Tensor]:
    """It leaves an operator with a bare or per-channel side to LiteRT, but for one oversight."""
    overlooks = node.opcode == "TRANSPOSE" and not node.output.quantization.count
    taken = all(map(one_scale_for_xnnpack, node.data if overlooks else data_and_outputs(node)))
    return data_and_outputs(node) if taken and node.output.dtype != "int16" else (node.output,)


_ANY = "int8 uint8 int16"
CHECKED_COPIES = (
    _same("CONCATENATION", "int8", _BOTH),
    _same("REDUCE_MAX REDUCE_MIN", "int8", _BOTH, _output_first),
    _same("REDUCE_MAX REDUCE_MIN", "uint8 int16", _LITERT, _output_first),
    _same(
        "BATCH_TO_SPACE_ND EXPAND_DIMS FILL MIRROR_PAD PACK SPACE_TO_BATCH_ND UNPACK", _ANY, _LITERT
    ),
    _same("PAD PADV2", "int8", _BOTH, _fill_value),
    _same("PAD PADV2", "uint8 int16", _LITERT, _fill_value),
    _same(
        "DEPTH_TO_SPACE MAX_POOL_2D PAD RESIZE_BILINEAR SLICE SPACE_TO_DEPTH SPLIT STRIDED_SLICE "
        "TRANSPOSE",
        "int8 uint8",
        {XNNPACK: REFUSES},
        _taken_by_xnnpack,
    ),
    _same(
        "AVERAGE_POOL_2D MAX_POOL_2D", "int8 int16", _MICRO, _output_first, absolute=_POOL_TOLERANCE
    )._replace(
        code="pool-parameters",
        requirement="a pool's output must have its input's zero point, and its scale to within "
        f"{_POOL_TOLERANCE:g}",
    ),
    _same("RELU6", "int8 int16", {TFLM: WRONG}, _output_first, relative=HALF_STEP)._replace(
        code="relu6-rescales", requirement="RELU6 must keep its input's scale and zero point"
    ),
)
EQUAL_ADDENDS = _same("ADD_N", "int8", _MICRO, lambda node: (*node.data[1:], node.input))
