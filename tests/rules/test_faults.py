"""Each fault gives one finding, its twin gives none, and the real runtimes bear that out."""

import numpy as np
import pytest

from fixtures.net import Net
from qlint.ir.dtypes import INTEGER_RANGE
from tests.support.faults import FAULTS
from tests.support.helpers import lint
from tests.support.runtimes import random_inputs, run

PROOFS = [
    pytest.param(fault, *proof.split(), id=f"{fault.name}-{proof.split()[0]}")
    for fault in FAULTS
    for proof in filter(None, fault.shown.split(", "))
]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_one_finding_for_the_fault_and_none_for_its_twin(fault):
    good, bad = fault.twins()
    assert lint(good).findings == []
    findings = lint(bad).findings
    assert [(f.rule.name, f.level) for f in findings] == [(fault.rule, fault.level)]
    expected = fault.expected if isinstance(fault.expected, str) else fault.expected(good)
    assert expected in findings[0].sites[0].expected


def first(values, default):
    return np.ravel(values)[0] if values is not None and np.size(values) else default


def real(tensor, stored):
    return (stored.astype(np.float64) - first(tensor.zero_point, 0)) * first(tensor.scale, 1)


def stored(tensor, values):
    if tensor.dtype not in INTEGER_RANGE:
        return values.astype(tensor.dtype)
    steps = np.round(values / first(tensor.scale, 1)) + first(tensor.zero_point, 0)
    return np.clip(steps, *INTEGER_RANGE[tensor.dtype]).astype(tensor.dtype)


@pytest.mark.parametrize(("fault", "runtime", "outcome"), PROOFS)
def test_the_runtime_agrees(fault, runtime, outcome):
    good, bad = fault.twins()
    inputs = random_inputs(good)
    reference = run(runtime, good, inputs)
    assert reference.status == "ok", reference.message

    values = map(real, good.main.inputs, inputs)
    result = run(runtime, bad, list(map(stored, bad.main.inputs, values)))
    seen = result.status
    if seen == "ok":
        right = real(good.last, reference.outputs[0])
        error = np.abs(real(bad.last, result.outputs[0]) - right).max()
        seen = "ok" if error <= 0.03 * np.ptp(right) else "wrong"
    assert seen == outcome, result.message


@pytest.mark.parametrize("layer", [Net.conv, Net.depthwise])
def test_a_float_convolution_needs_a_bias_too(layer):
    net = layer(Net(dtype="float32"), "layer")
    net.operator("layer").inputs[2] = None
    assert [finding.level for finding in lint(net, select="QL337").findings] == ["error"]
    assert run("litert", net, random_inputs(net)).status == "refuses"
