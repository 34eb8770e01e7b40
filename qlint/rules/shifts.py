"""QL325, QL326: kernels that rescale by shifting, and so need powers of two."""

from collections.abc import Iterator
from math import log2

from qlint.ir.ops import LSTM_CELL_STATE, SEQUENCE_LSTM
from qlint.rules.framework.rule import USUAL, Cause, Problem, rule
from qlint.rules.framework.visit import Visit
from qlint.support.wording import number

_FINEST_CELL_POWER, _COARSEST_CELL_POWER = -15, -9
_ONLY_MICRO_RUNS = Cause(
    "range",
    "{n} integer {LSTM has|LSTMs have} a cell state scale that TFLite Micro handles, but that "
    "gives wrong numbers on LiteRT",
    "warning",
)


@rule(
    "QL325",
    "error",
    "{n} integer {LSTM has|LSTMs have} a cell state scale that the kernel cannot shift by",
    withholds="layers",
    circle=False,
)
def lstm_cell_scale(visit: Visit) -> Iterator[Problem]:
    """An integer LSTM's cell state scale is not a power of two from 2^-15 to 2^-9.

    The kernels rescale the cell state by shifting. With any other scale LiteRT silently gives
    zeros or nonsense. TFLite Micro takes any power of two for UNIDIRECTIONAL_SEQUENCE_LSTM, and the
    converter writes one outside the range if the state stays below 0.5 or passes 64. That case is
    a warning, since the model is sound on a microcontroller.

    Fix: set the cell state's scale as expected; its values are not stored, so nothing else changes.
      If the state really passes 64, clip it in training.
    """
    for node in visit.nodes("LSTM", SEQUENCE_LSTM):
        cell = node.operand(LSTM_CELL_STATE)
        scale = cell.quantization.scale
        if node.input.dtype == "int8" and cell.dtype == "int16" and 0 < scale < float("inf"):
            nearest = round(log2(scale))
            power = min(max(nearest, _FINEST_CELL_POWER), _COARSEST_CELL_POWER)
            is_power = _power_of_two(scale) is not None
            if power != nearest or not is_power:
                cause = _ONLY_MICRO_RUNS if is_power and node.opcode != "LSTM" else USUAL
                expected = f"scale {number(2.0**power)} (2^{power})"
                yield Problem(node, cell, f"scale {number(scale)}", expected, cause)


def _power_of_two(scale: float) -> int | None:
    """The exponent, by the runtimes' own tolerance."""
    if 0 < scale < float("inf") and abs(log2(scale) - round(log2(scale))) < 1e-3:
        return round(log2(scale))
    return None


@rule(
    "QL326",
    "error",
    "{n} int16 {sum has|sums have} power-of-two scales that the kernel cannot shift between",
    circle=False,
)
def power_of_two_sum(visit: Visit) -> Iterator[Problem]:
    """An int16 ADD or SUB has power-of-two scales that do not suit the kernel for such scales.

    With `pot_scale_int16` set, which is the default, and all three scales powers of two, the
    kernel only shifts. It needs one input to have the output's scale, and the other no larger.
    LiteRT refuses anything else, and TFLite Micro computes wrong numbers.

    Fix: set the operator's pot_scale_int16 to false.
    """
    for node in visit.nodes("ADD", "SUB"):
        if node.output.dtype == "int16":
            tensors = (*node.data, node.output)
            *inputs, output = powers = [_power_of_two(t.quantization.scale) for t in tensors]
            if None in powers or max(power or 0 for power in inputs) == output:
                continue
            if node.op.option("pot_scale_int16"):
                found = f"scales 2^{inputs[0]} and 2^{inputs[1]} into 2^{output}"
                yield Problem(node, node.output, found, "pot_scale_int16 false")
