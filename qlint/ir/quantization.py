"""Small questions about one or two tensors that rules of several families ask."""

from math import inf

import numpy as np

from qlint.ir.dtypes import INTEGER_RANGE, NARROW, SELF_SCALED
from qlint.ir.model import Tensor
from qlint.support import wording


def is_quantized(tensor: Tensor) -> bool:
    """Whether it holds real numbers as small integers."""
    return (tensor.dtype in NARROW and tensor.quantized) or tensor.dtype in SELF_SCALED


def is_shifted(tensor: Tensor) -> bool:
    """Whether it has a zero point other than 0."""
    return bool(tensor.quantization.min_zero_point or tensor.quantization.max_zero_point)


def same_parameters(one: Tensor, other: Tensor) -> bool:
    a, b = one.quantization, other.quantization
    if a.count != b.count or a.scale != b.scale or a.zero_point != b.zero_point:
        return False
    return a.count < 2 or (
        np.array_equal(a.scales, b.scales) and np.array_equal(a.zero_points, b.zero_points)
    )


def real_range(tensor: Tensor) -> tuple[float, float]:
    """The least and greatest real value of an integer tensor with one scale."""
    low, high = INTEGER_RANGE[tensor.dtype]
    scale, zero_point = tensor.quantization.scale, tensor.quantization.zero_point
    return scale * (low - zero_point), scale * (high - zero_point)


def scale_and_zero_point(scale: float, zero_point: int) -> str:
    return f"scale {wording.number(scale)}, zero point {zero_point}"


def parameters(tensor: Tensor) -> str:
    quantization = tensor.quantization
    if quantization.count == 1:
        return scale_and_zero_point(quantization.scale, quantization.zero_point)
    return wording.count(quantization.count, "scale") if quantization.count else "no scale"


def in_channel(tensor: Tensor, channel: int) -> str:
    """Where a value is, if the tensor has more than one."""
    return f" in channel {channel}" if tensor.quantization.count > 1 else ""


def has_one_sound_scale(tensor: Tensor) -> bool:
    """For an integer tensor: whether a repair can work out other parameters from its own."""
    given, (low, high) = tensor.quantization, INTEGER_RANGE[tensor.dtype]
    return given.count == 1 and 0 < given.scale < inf and low <= given.zero_point <= high
