"""What the integer LSTM and SVDF kernels assume of their states, biases and intermediates."""

from collections.abc import Iterator
from math import inf, isclose, log2

import numpy as np

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import (
    LSTM_BIASES,
    LSTM_CELL_STATE,
    LSTM_EXTRAS,
    LSTM_WEIGHTS,
    SEQUENCE_LSTM,
    SVDF_BIAS,
    SVDF_STATE,
    SVDF_TIME_WEIGHTS,
)
from qlint.ir.quantization import parameters
from qlint.kernels.fact import FAILS, LITERT, LSTMS, REFUSES, TFLM, WRONG, Breach, Fact
from qlint.kernels.limits import power_of_two, scale
from qlint.kernels.outputs import HALF_STEP
from qlint.support.wording import number

_FINEST_CELL, _COARSEST_CELL = -15, -9


def _cell(node: Node, any_power: bool) -> Iterator[Breach]:
    cell = node.operand(LSTM_CELL_STATE)
    step = scale(cell)
    if cell.dtype == "int16" and 0 < step < inf:
        power, found = min(max(round(log2(step)), _FINEST_CELL), _COARSEST_CELL), power_of_two(step)
        if found is None or (found != power and not any_power):
            yield Breach(cell, f"scale {number(step)}", f"scale {number(2.0**power)} (2^{power})")


CELL_SCALES = (
    Fact(
        "lstm-cell-range",
        LSTMS,
        "int8",
        f"the cell state's scale must be a power of two from 2^{_FINEST_CELL} to "
        f"2^{_COARSEST_CELL}",
        lambda node: _cell(node, any_power=False),
        {LITERT: WRONG},
    ),
    Fact(
        "lstm-cell-power",
        SEQUENCE_LSTM,
        "int8",
        "the cell state's scale must be a power of two",
        lambda node: _cell(node, any_power=True),
        {LITERT: WRONG, TFLM: WRONG},
    ),
)


def _has(node: Node, extra: str) -> bool:
    return any(node.operand(position) is not ABSENT for position in LSTM_EXTRAS[extra])


_HIDDEN = 4  # its place among the intermediates, after the four gates


def _missing_intermediates(node: Node) -> Iterator[Breach]:
    given = node.op.intermediates
    counts = (5, 12) if node.opcode == "LSTM" else (5,)
    if node.operand(LSTM_CELL_STATE) is ABSENT:  # the basic kernel, which has other operands
        return
    if len(given) not in counts:
        yield Breach(ABSENT, f"{len(given)} intermediates", "5 intermediates")
    elif len(given) == 5 and not given[_HIDDEN].quantized:
        yield Breach(given[_HIDDEN], "no scale", parameters(node.output))


def _other_hidden(node: Node) -> Iterator[Breach]:
    if len(node.op.intermediates) == 5 and not _has(node, "a projection"):
        hidden = node.op.intermediates[_HIDDEN]
        ours, theirs = hidden.quantization, node.output.quantization
        close = isclose(ours.scale, theirs.scale, rel_tol=4 * HALF_STEP)
        alike = close and abs(ours.zero_point - theirs.zero_point) < 3
        if ours.count and theirs.count and not alike:
            yield Breach(hidden, parameters(hidden), parameters(node.output))


INTERMEDIATES = (
    Fact(
        "lstm-intermediates",
        LSTMS,
        "int8",
        "an integer LSTM must list five intermediate tensors, and the last must have a scale",
        _missing_intermediates,
        {LITERT: FAILS},
    ),
    Fact(
        "lstm-hidden-scale",
        LSTMS,
        "int8",
        "without a projection, the last intermediate tensor must have the output's scale and zero "
        "point",
        _other_hidden,
        {LITERT: WRONG},
    ),
)


def bias_error(bias: Tensor, assumed: float) -> float:
    """How far off its largest value is, in real numbers, if a kernel assumes another scale."""
    values = bias.values() if bias.quantization.count == 1 and bias.dtype == "int32" else None
    if values is None or not values.size:
        return 0
    return float(np.abs(values.astype(np.float64)).max()) * abs(scale(bias) - assumed)


_HARMFUL_GATE_ERROR = 1 / 16  # moves a sigmoid by two int8 steps of the output


def _gate_biases(node: Node) -> Iterator[Breach]:
    if not _has(node, "layer normalization") and len(node.op.intermediates) != 12:
        matrices, biases = map(node.operand, LSTM_WEIGHTS), map(node.operand, LSTM_BIASES)
        for matrix, bias in zip(matrices, biases, strict=False):
            product = scale(node.input) * scale(matrix)
            if product > 0 and bias_error(bias, product) >= _HARMFUL_GATE_ERROR:
                yield Breach(bias, f"scale {number(scale(bias))}", f"scale {number(product)}")


GATE_BIASES = Fact(
    "lstm-bias-scale",
    LSTMS,
    "int8",
    "a gate's bias scale must be input scale x the scale of the gate's input weights",
    _gate_biases,
    {LITERT: WRONG, TFLM: WRONG},
)

_SVDF_TOLERANCE = 1e-5  # absolute
_ROUNDING = 1e-5  # relative


def _svdf_bias(node: Node, checked: bool) -> Iterator[Breach]:
    bias, step = node.operand(SVDF_BIAS), scale(node.output)
    product = scale(node.operand(SVDF_STATE)) * scale(node.operand(SVDF_TIME_WEIGHTS))
    drift = abs(scale(bias) - product)
    if checked:
        off = bias is not ABSENT and not drift < _SVDF_TOLERANCE
    else:
        off = drift > _ROUNDING * product and bias_error(bias, product) >= step > 0
    if off:
        yield Breach(bias, f"scale {number(scale(bias))}", f"scale {number(product)}")


SVDF_BIASES = (
    Fact(
        "svdf-bias-values",
        "SVDF",
        "int8",
        "the bias scale must be state scale x time-weight scale, so closely that no output is off "
        "by a step",
        lambda node: _svdf_bias(node, checked=False),
        {LITERT: WRONG, TFLM: WRONG},
    ),
    Fact(
        "svdf-bias-scale",
        "SVDF",
        "int8",
        f"the bias scale must be within {_SVDF_TOLERANCE:g} of state scale x time-weight scale",
        lambda node: _svdf_bias(node, checked=True),
        {TFLM: REFUSES},
    ),
)
