"""What the tests of `--fix` share."""

import numpy as np

import qlint
from qlint.ir.dtypes import INTEGER_RANGE
from qlint.reader.model.decode import read_model
from tests.support.runtimes import run


def fix(model, **options):
    """The report on the repaired model, which must have been repaired."""
    report = qlint.lint(model.bytes(), config=False, fix=True, **options)
    assert (report.models[0].error, report.models[0].gaps) == (None, [])
    assert report.models[0].fixed
    return report.models[0]


def view(data):
    return read_model(memoryview(data))


class Packed:
    """Some bytes, in the form that `run` takes a built model in."""

    def __init__(self, data):
        self.bytes, self.main = lambda: data, view(data).subgraphs[0]


def real_outputs(runtime, data, values):
    """The outputs for real-valued inputs, as real numbers."""
    model, inputs = Packed(data), []
    for port, real in zip(model.main.inputs, values, strict=True):
        if port.quantization.count and port.dtype in INTEGER_RANGE:
            steps = np.round(real / port.quantization.scale) + port.quantization.zero_point
            real = np.clip(steps, *INTEGER_RANGE[port.dtype])
        inputs.append(real.astype(port.dtype))
    result = run(runtime, model, inputs)
    assert result.status == "ok", result.message
    return [
        (stored.astype(float) - port.quantization.zero_point) * (port.quantization.scale or 1)
        for port, stored in zip(model.main.outputs, result.outputs, strict=True)
    ]


def assert_alike(runtime, data, healthy, within=0.03):
    """`within` is a share of the healthy model's range of outputs."""
    dice = np.random.default_rng(0)
    values = [dice.uniform(-1.5, 1.5, port.shape) for port in view(healthy).subgraphs[0].inputs]
    pairs = zip(*(real_outputs(runtime, it, values) for it in (data, healthy)), strict=True)
    for got, right in pairs:
        assert np.abs(got - right).max() <= within * np.ptp(right)
