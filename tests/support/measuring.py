"""What the tests of `--samples` share."""

import numpy as np

import qlint
from tests.support.helpers import ROOT
from tests.support.trained import Trained

FLOAT, HEALTHY, RUINED, DIGITS = (
    ROOT / "fixtures" / "digits" / name
    for name in ("float.tflite", "int8.tflite", "miscalibrated.tflite", "samples.npz")
)


def report(model, **options):
    source = model.bytes() if hasattr(model, "bytes") else model
    return qlint.lint(source, config=False, **options).models[0]


def measured(model, **options):
    model = report(model, **options)
    assert (model.error, model.gaps) == (None, [])
    return model


def verdicts(model):
    return [(f.code, f.level) for f in model.findings if f.rule.family == "accuracy"]


def digits():
    with np.load(DIGITS) as arrays:
        return arrays[arrays.files[0]]


def chain(weak=None, length=6):
    """Dense layers. The weak one has a huge channel that nothing reads, which sets its scales."""
    net = Trained((32, 16))
    for number in range(length):
        weights = np.linalg.qr(net.normal(16, 16))[0]
        if number == weak:
            weights[0] *= 300
        elif weak is not None and number == weak + 1:
            weights[:, 0] = 0
        net.layer("FULLY_CONNECTED", f"net/dense{number}", weights)
    return net
