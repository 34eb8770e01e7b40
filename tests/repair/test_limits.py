"""Repairs that would break a model or lose part of it, and so are not offered or not made."""

import io
import zipfile

import numpy as np
import pytest

import qlint
from fixtures.net import Net
from qlint.reader import limits
from tests.support.helpers import lint
from tests.support.repairing import assert_alike, fix, view


def attempt(data, **options):
    return qlint.lint(data, config=False, fix=True, **options).models[0]


def with_metadata(net, name, numbers):
    from qlint.rewrite.document import pack, schema, unpack

    document = unpack(net.bytes())
    document.metadata = [schema.MetadataT(name, len(document.buffers))]
    document.buffers.append(schema.BufferT(np.array(numbers, "<i4").view(np.uint8)))
    return pack(document)


def test_an_offline_plan_that_a_removed_operator_would_spoil_is_respected():
    net = Net().conv("a").copy("QUANTIZE", "same").conv("b")
    places = {"input": 256, "a": 0, "same": 256, "b": 0}  # without "same", b overwrites its input
    offsets = [places.get(tensor.name, -1) for tensor in net.main.tensors]
    data = with_metadata(net, "OfflineMemoryAllocation", [1, 0, len(offsets), *offsets])
    assert_alike("tflm", data, net.bytes(), 0)
    model = attempt(data)
    assert (model.fixed, "OfflineMemoryAllocation" in model.gaps[0]) == (None, True)


@pytest.mark.parametrize("name", ["model_control_dependencies", "ONE_execution_plan_table"])
def test_operators_that_metadata_lists_keep_their_places(name):
    net = Net().conv("a")
    net.format, net.metadata = "circle", [name]  # so that the empty entry is not read
    model = attempt(net.bytes(), io="float32")
    assert (model.fixed, name in model.gaps[0]) == (None, True)
    assert fix(net, granularity="layer").fixed.rules == ["QL203"]


def test_ones_table_of_source_layers_follows_the_operators():
    from qlint.rewrite.document import unpack

    net = Net().conv("a").copy("QUANTIZE", "same").conv("b").conv("c")
    net.format = "circle"
    data = with_metadata(net, "ONE_op_table", [3, 0, 1, 10, 1, 1, 11, 3, 2, 12, 13])
    fixed = attempt(data, io="float32").fixed.data
    assert [op.outputs[0].name for op in view(fixed).operators][1:3] == ["a", "b"]
    document = unpack(fixed)
    table = document.buffers[document.metadata[0].buffer].data.view("<u4").tolist()
    # QUANTIZE and a, then b with no entry, then c and DEQUANTIZE
    assert table == [4, 0, 1, 10, 1, 1, 10, 3, 2, 12, 13, 4, 2, 12, 13]
    damaged = attempt(with_metadata(net, "ONE_op_table", [1, 0, 5, 10]))
    assert (damaged.fixed, "ONE_op_table is damaged" in damaged.gaps[0]) == (None, True)


def test_a_port_with_absurd_parameters_gets_no_other_type():
    net = Net().conv("a")
    net.format, net["input"].zero_point = "circle", 2**63 - 1
    model = attempt(net.bytes(), io="uint8")
    assert (model.error, [edit.layer for edit in model.fixed.edits]) == (None, ["a"])


def test_a_damaged_archive_is_named():
    net = Net().conv("a")
    net["a/bias"].axis = 3
    file = io.BytesIO(net.bytes())
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("labels", "cat dog " * 50)
    data = bytearray(file.getvalue())
    data[data.index(b"labels") + len("labels")] = 0xFF
    model = attempt(bytes(data))
    assert (model.error, model.fixed) == (None, None)
    assert "the zip archive behind the model cannot be copied" in model.gaps[0]


def test_an_archive_that_expands_too_far_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "EXPANDED_BYTES", 1 << 20)
    net = Net().conv("a")
    net["a/bias"].axis = 3
    file = io.BytesIO(net.bytes())
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        for name in "abc":
            archive.writestr(name, bytes(1 << 19))
    model = attempt(file.getvalue())
    assert (model.error, model.fixed) == (None, None)
    assert "too large: 1,572,864 bytes in the zip archive" in model.gaps[0]


def test_two_outputs_from_one_tensor_keep_their_names():
    net, outputs = Net().conv("a"), []
    for name in "xy":
        net.main.outputs = [net["a"]]
        net.dequantize(f"real_{name}").then("QUANTIZE", [net.last], net.like(name, net["a"]))
        outputs.append(net.last)
    net.main.outputs = outputs
    repaired = view(attempt(net.bytes()).fixed.data)
    assert [tensor.name for tensor in repaired.subgraphs[0].outputs] == ["x", "y"]


def test_two_outputs_do_not_become_one():
    net = Net().conv("a").dequantize("real")
    net.main.outputs.append(net["a"])
    assert [finding.fixable for finding in lint(net, io="int8").findings] == [False]
    outputs = view(fix(net, io="uint8").fixed.data).subgraphs[0].outputs
    assert [tensor.name for tensor in outputs] == ["real", "a"]


def test_an_input_that_is_an_output_too_is_left_as_it_is():
    net = Net(dtype="float32").quantize("q").conv("a")
    net.main.outputs.append(net["input"])
    assert [finding.fixable for finding in lint(net, io="int8").findings] == [False]


def test_a_dynamic_range_depthwise_layer_keeps_the_scales_that_its_kernel_reads():
    net = Net(dtype="float32").depthwise("dw", weight_dtype="int8").conv("a", weight_dtype="int8")
    model = fix(net, granularity="layer", scheme="dynamic-range")
    assert [edit.layer for edit in model.fixed.edits] == ["a"]
    assert_alike("litert", model.fixed.data, net.bytes())


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [("input", "scale", 0.0), ("input", "scale", None), ("a/bias", "data", bytes(5))],
)
def test_a_layer_whose_bias_cannot_be_worked_out_is_not_quantized_again(name, field, value):
    net = Net().conv("a")
    net.format = "circle"  # which no run would catch
    setattr(net[name], field, value)
    assert not any(finding.fixable for finding in lint(net, granularity="layer").findings)
    assert attempt(net.bytes(), granularity="layer").fixed is None
