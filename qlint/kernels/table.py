"""The whole table for today's runtimes, but for TFLite Micro's own types, which are in `tflm`."""

from qlint.kernels import limits, litert, misread, operands, outputs, recurrent, shapes

FACTS = (
    *litert.KERNELS,
    *litert.CONVERSIONS,
    *litert.MIXTURES,
    *litert.BIASES,
    litert.NEEDS_BIAS,
    *shapes.RANKS,
    *operands.INT16_ZERO_POINTS,
    *operands.WEIGHT_ZERO_POINTS,
    *operands.ONE_SCALE,
    *misread.MISREAD,
    *outputs.FIXED,
    *outputs.CHECKED_COPIES,
    outputs.EQUAL_ADDENDS,
    limits.CLAMP,
    limits.MULTIPLIER,
    *limits.SCALES,
    limits.ROW_SUM,
    limits.SHIFTED_SUM,
    *limits.BIAS_SCALES,
    *recurrent.CELL_SCALES,
    *recurrent.INTERMEDIATES,
    recurrent.GATE_BIASES,
    *recurrent.SVDF_BIASES,
)
