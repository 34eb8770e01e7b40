"""QL325 to QL327: integer LSTMs, and sums that rescale by shifting."""

from collections.abc import Iterator

from qlint.kernels import limits, recurrent
from qlint.rules.framework.rule import Problem, problem_of, rule
from qlint.rules.framework.visit import Visit


@rule(
    "QL325",
    "error",
    "{n} integer {LSTM has|LSTMs have} a cell state scale that the kernel cannot handle",
    withholds="layers",
    circle=False,
)
def lstm_cell_scale(visit: Visit) -> Iterator[Problem]:
    """An integer LSTM's cell state scale is not a power of two from 2^-15 to 2^-9.

    The kernels rescale the cell state by shifting. With any other scale LiteRT silently gives
    zeros or nonsense. TFLite Micro takes any power of two for UNIDIRECTIONAL_SEQUENCE_LSTM, and the
    converter writes one outside the range if the state stays below 0.5 or passes 64. That case is
    a warning if TFLite Micro is the only target.

    Fix: set the cell state's scale as expected; its values are not stored, so nothing else changes.
      If the state really passes 64, clip it in training.
    """
    return map(problem_of, visit.faults(*recurrent.CELL_SCALES))


@rule(
    "QL326",
    "error",
    "{n} int16 ADD or SUB {operator has|operators have} power-of-two scales that the kernel for "
    "such scales refuses",
    circle=False,
)
def power_of_two_sum(visit: Visit) -> Iterator[Problem]:
    """An int16 ADD or SUB has power-of-two scales that do not suit the kernel for such scales.

    With `pot_scale_int16` set, which is the default, and all three scales powers of two, the
    kernel only shifts. It needs one input to have the output's scale, and the other no larger.
    LiteRT refuses anything else, and aborts on such an ADD if it broadcasts.

    Fix: set the operator's pot_scale_int16 to false.
    """
    return map(problem_of, visit.faults(limits.SHIFTED_SUM))


@rule(
    "QL327",
    "error",
    "{n} integer {LSTM has|LSTMs have} intermediate tensors that are missing or wrongly quantized",
    circle=False,
)
def lstm_intermediates(visit: Visit) -> Iterator[Problem]:
    """An integer LSTM lacks its five intermediates, or the last has not the output's parameters.

    LiteRT takes the hidden state's scale and zero point from that tensor. It refuses the layer
    without it. With other parameters than the output's and no projection, it computes wrong
    numbers. TFLite Micro does not read the intermediates.

    Fix: convert the model again, or give the last intermediate the expected parameters.
    """
    return map(problem_of, visit.faults(*recurrent.INTERMEDIATES))
