"""Kernels that take quantized operands, but ignore or misread some of their parameters."""

from collections.abc import Iterator
from math import isclose

import numpy as np

from qlint.analysis.measures import output_limits
from qlint.ir.graph import Node
from qlint.ir.model import Tensor
from qlint.ir.operands import axes_of
from qlint.ir.quantization import parameters
from qlint.kernels.fact import LITERT, REFUSES, TFLM, WRONG, XNNPACK, Breach, Fact, parameters_of
from qlint.kernels.outputs import HALF_STEP
from qlint.support import wording


def _plain_arithmetic(node: Node) -> Iterator[Breach]:
    """The kernel computes with the stored integers, which is right only with these parameters."""
    negates = node.opcode == "NEG"
    sources = node.data if node.opcode == "FLOOR_DIV" else (*node.data, node.output)
    scale, zero_point = parameters_of(next((t for t in sources if t.quantized), node.input))
    for tensor in (*node.data, node.output):
        quotient = node.opcode == "FLOOR_DIV" and tensor is node.output
        wanted = 1.0 if quotient else scale, 0
        if negates:
            wanted = scale, -zero_point if tensor is node.output else zero_point
        found = parameters_of(tensor)
        if negates and not (scale and found[0]):
            continue  # a side without a scale is taken to have the other's
        close = isclose(found[0], wanted[0], rel_tol=HALF_STEP) or not scale
        if tensor.quantized and not (close and found[1] == wanted[1] and _has_one_scale(tensor)):
            expected = f"scale {wording.number(wanted[0] or 1)}, zero point {wanted[1]}"
            yield Breach(tensor, parameters(tensor), expected)
            return


def _has_one_scale(tensor: Tensor) -> bool:
    return tensor.quantization.min_scale == tensor.quantization.max_scale


def _narrowing_product(node: Node) -> Iterator[Breach]:
    if node.output.dtype != "int16":
        wanted = node.data[0].quantization.scale * node.data[1].quantization.scale * 2**23
        if not isclose(node.output.quantization.scale, wanted, rel_tol=HALF_STEP):
            yield Breach(node.output, parameters(node.output), "an int16 output")


def _shifted_output(node: Node) -> Iterator[Breach]:
    if zero_point := node.output.quantization.zero_point:
        yield Breach(node.output, f"zero point {zero_point}", "zero point 0")


def _shifted_diagonal(node: Node) -> Iterator[Breach]:
    zero_point = node.output.quantization.zero_point or node.input.quantization.zero_point
    if zero_point and node.input.shape[-1:] != (1,):
        yield Breach(node.output, f"zero point {zero_point}", "zero point 0")


def _bare_filling(node: Node) -> Iterator[Breach]:
    if node.input.quantization.zero_point and not node.output.quantized:
        yield Breach(node.output, "no scale", parameters(node.input))


def _compares_channels(node: Node) -> Iterator[Breach]:
    source, axis = node.input, axes_of(node)
    if not _has_one_scale(source) and source.shape and axis.elements == 1 and "int" in axis.dtype:
        axes = axis.values()
        if axes is not None and int(axes[0]) % len(source.shape) == source.quantization.axis:
            yield Breach(source, parameters(source), "1 scale")


def _unscaled_part(node: Node) -> Iterator[Breach]:
    tensors = (*node.data, node.output)
    if any(tensor.quantization.count == 1 for tensor in tensors):
        for tensor in tensors:
            if tensor.quantization.count != 1:
                yield Breach(tensor, parameters(tensor), "1 scale")


def _one_scale_for_all(node: Node) -> Iterator[Breach]:
    weights = node.weights
    if weights.quantization.count == 1 and len(weights.shape) == 4 and weights.shape[3] > 1:
        yield Breach(weights, "1 scale", f"{weights.shape[3]:,} scales along axis 3")


def _other_axis(node: Node) -> Iterator[Breach]:
    given = node.weights.quantization
    axis = len(node.weights.shape) - 1 if node.opcode == "BATCH_MATMUL" else 0
    if given.count > 1 and given.axis != axis and not node.op.option("adj_y"):
        yield Breach(node.weights, f"scales along axis {given.axis}", f"scales along axis {axis}")


# XNNPACK unpacks int4 weights as 16 times their value, and multiplies the bias to match.
INT4_BIAS_LIMIT = 1 << 27


def _wrapping_bias(node: Node) -> Iterator[Breach]:
    bias = node.bias
    stored = bias.values() if bias.dtype == "int32" and node.weights.constant else None
    if stored is None or bias.quantization.count not in (1, len(stored)):
        return
    stored = stored.astype(np.int64)
    wrapped = (stored + INT4_BIAS_LIMIT) % (2 * INT4_BIAS_LIMIT) - INT4_BIAS_LIMIT
    if (wrapped != stored).any():
        right, got = np.clip(
            np.stack([stored, wrapped]) * bias.quantization.scales, *output_limits(node)
        )
        if np.abs(right - got).max() >= node.output.quantization.scale > 0:
            channel = np.abs(right - got).argmax()
            found = f"stored value {stored[channel]:,} in channel {channel}"
            yield Breach(bias, found, f"a magnitude below {INT4_BIAS_LIMIT:,}")


_WRONG = {LITERT: WRONG}
MISREAD = (
    Fact(
        "int4-bias",
        "FULLY_CONNECTED",
        "int8/int4",
        "with int4 weights, XNNPACK keeps only 28 bits of a bias, so its stored values must be "
        "below 2^27",
        _wrapping_bias,
        {XNNPACK: WRONG},
        spared=lambda node, _: bool(node.weights.shape and node.weights.shape[-1] % 2),
    ),
    Fact(
        "plain-arithmetic",
        "NEG FLOOR_DIV FLOOR_MOD",
        "int8 int16",
        "the kernel computes with the stored integers, so only the expected scales and zero points "
        "give right numbers",
        _plain_arithmetic,
        _WRONG,
    ),
    Fact(
        "narrowing-product",
        "MUL",
        "int16",
        "an int16 MUL does not rescale an 8-bit output, whose scale must be 2^23 times the product "
        "of the input scales",
        _narrowing_product,
        {LITERT: WRONG, TFLM: WRONG},
    ),
    Fact(
        "gelu-zero-point",
        "GELU",
        "int16",
        "an int16 GELU ignores its output's zero point, which must be 0",
        _shifted_output,
        _WRONG,
    ),
    Fact(
        "diagonal-zero-point",
        "MATRIX_DIAG",
        "int8 uint8 int16",
        "MATRIX_DIAG stores 0 off the diagonal, so the zero point must be 0",
        _shifted_diagonal,
        _WRONG,
    ),
    Fact(
        "filling-zero-point",
        "PAD SCATTER_ND",
        "int8 uint8",
        "the kernel fills the gaps with the output's zero point, so the output must have a scale "
        "and a zero point",
        _bare_filling,
        {LITERT: WRONG, TFLM: WRONG},
    ),
    Fact(
        "compared-channels",
        "ARG_MAX ARG_MIN",
        "int8 uint8",
        "the kernel compares the stored integers, so all channels must have the same scale",
        _compares_channels,
        {LITERT: WRONG, TFLM: WRONG},
    ),
    Fact(
        "joined-scales",
        "CONCATENATION",
        "uint8",
        "a uint8 CONCATENATION rescales its inputs, so each input and the output must have exactly "
        "one scale",
        _unscaled_part,
        _WRONG,
    ),
    Fact(
        "dynamic-depthwise",
        "DEPTHWISE_CONV_2D",
        "float32/int8",
        "a dynamic-range DEPTHWISE_CONV_2D reads a scale for each channel, so its weights must be "
        "per-channel",
        _one_scale_for_all,
        _WRONG,
    ),
    Fact(
        "scale-axis",
        "BATCH_MATMUL EMBEDDING_LOOKUP",
        "float32/int8 float32/uint8 float32/int4",
        "per-channel scales must be along the last axis of BATCH_MATMUL's weights, or the first of "
        "an embedding table",
        _other_axis,
        {LITERT: REFUSES, TFLM: WRONG},
    ),
)
