"""Both sides of each SiMa MLA condition. There is no compiler to compare with."""

import pytest

from fixtures.net import Net
from qlint.targets.framework.constraints import Outcome
from tests.support.helpers import lint
from tests.support.specimens import SHAPE, codes, placed, single, specimen

TARGET = "sima-mla"


def pool(height, width, opcode="MAX_POOL_2D", shape=(1, 256, 256, 1), **options):
    return Net(shape).pool("pool", opcode, filter_height=height, filter_width=width, **options)


def whole_pool(side):
    return Net((1, side, side, 1)).pool("pool", "AVERAGE_POOL_2D", side)


def resize(opcode, height, width, **options):
    return single(opcode, "int8", [SHAPE, [height, width]], (1, height, width, 4), **options)


def bilinear(height, width):
    return resize("RESIZE_BILINEAR", height, width, half_pixel_centers=True)


def nearest(height, width):
    return resize("RESIZE_NEAREST_NEIGHBOR", height, width)


def add(left, right):
    return single("ADD", "int8", [left, right], left)


def join(axis):
    return single("CONCATENATION", "int8", [SHAPE, SHAPE], SHAPE, axis=axis)


def leaky(shape):
    return specimen("LEAKY_RELU", shape=shape)


def conv(**options):
    return Net().conv("conv", **options)


def transposed(**options):
    return Net().transpose_conv("up", **options)


CONDITIONS = [
    ("not-int8", conv(), Net(dtype="int16").conv("conv")),
    ("not-int8", conv(), Net(dtype="uint8").conv("conv")),
    ("not-int8", conv(), conv(weight_dtype="int4")),
    ("input-rank", leaky((1, 2, 2, 2)), leaky((1, 2, 2))),
    ("input-rank", leaky((1, 2, 2, 2, 2)), leaky((1, 2, 2, 2, 2, 2))),
    ("batch-size", conv(), Net((2, 8, 8, 4)).conv("conv")),
    ("batch-size", add((1, 4), (1, 4)), add((2, 4), (2, 4))),
    ("broadcast", add(SHAPE, ()), add(SHAPE, (1, 1, 1, 4))),
    ("broadcast", add(SHAPE, (1,)), add(SHAPE, (1, 4))),
    ("window-height", pool(127, 2), pool(128, 2)),
    ("window-width", pool(2, 127), pool(2, 128)),
    ("transpose-stride-height", transposed(stride_h=16), transposed(stride_h=32)),
    ("transpose-stride-width", transposed(stride_w=4), transposed(stride_w=3)),
    ("batch-axis", join(1), join(0)),
    ("batch-axis", join(-1), join(-4)),
    ("nearest-factor", nearest(8, 32), nearest(8, 12)),
    ("nearest-factor", nearest(4, 4), nearest(2, 4)),
    ("unsupported-operator", conv(), Net((1, 8)).dense("fc")),
    ("unsupported-operator", whole_pool(128), specimen("QUANTIZE")),
    ("unsupported-operator", specimen("MUL", shape=(1,)), specimen("SUM")),
]
CAUTIONS = [
    ("stride-height", conv(stride_h=31), conv(stride_h=32)),
    ("stride-width", conv(stride_w=31), conv(stride_w=32)),
    ("stride-width", Net().depthwise("dw"), Net().depthwise("dw", stride_w=0)),
    ("dilation-height", conv(dilation_h_factor=63), conv(dilation_h_factor=64)),
    ("dilation-width", conv(dilation_w_factor=63), conv(dilation_w_factor=64)),
    ("padded-average", pool(2, 2, "AVERAGE_POOL_2D"), pool(3, 2, "AVERAGE_POOL_2D")),
    ("bilinear-factor", bilinear(4 * 63, 7), bilinear(4 * 63 + 1, 7)),
    ("half-pixel", bilinear(8, 8), resize("RESIZE_BILINEAR", 8, 8)),
]


@pytest.mark.parametrize(("code", "inside", "outside"), CONDITIONS)
def test_an_operator_outside_a_condition_falls_back(code, inside, outside):
    assert codes(inside, TARGET) == set()
    assert codes(outside, TARGET) == {code}
    assert placed(outside, TARGET).verdict == "partial"


@pytest.mark.parametrize(("code", "inside", "outside"), CAUTIONS)
def test_a_doubt_is_a_caution(code, inside, outside):
    assert codes(inside, TARGET) == set()
    assert codes(outside, TARGET, Outcome.CAUTION) == {code}
    assert placed(outside, TARGET).verdict == "accepted"


def test_every_reason_is_given():
    model = Net((2, 8, 8, 4), "int16").transpose_conv("up", stride_h=3)
    assert codes(model, TARGET) == {"not-int8", "batch-size", "transpose-stride-height"}


def test_the_verdict_says_that_it_is_untested():
    remarks = lint(conv(), target=[TARGET]).targets[TARGET].remarks
    assert any("no SiMa compiler" in remark for remark in remarks)
