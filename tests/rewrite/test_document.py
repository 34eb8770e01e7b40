"""The whole-schema writer gives back what it was given."""

import numpy as np
import pytest

from fixtures.net import Net
from tests.support.faults import blockwise, lstm
from tests.support.helpers import SAMPLES, need_package

need_package("ai_edge_litert")

from ai_edge_litert.interpreter import Interpreter  # noqa: E402

from qlint.reader.model.decode import read_model  # noqa: E402
from qlint.rewrite.document import unpack  # noqa: E402
from qlint.rewrite.whole import Original  # noqa: E402


def behind():
    net = Net().conv("conv")
    net.weights_behind = True
    return net


MODELS = {path.stem: path.read_bytes for path in SAMPLES.parent.glob("*/*.tflite")}
del MODELS["old_axis"]  # LiteRT refuses it, which is what it is there to show
MODELS |= {
    build.__name__: lambda build=build: build().bytes() for build in (blockwise, lstm, behind)
}


def plain(value):
    """Generated objects as nested lists and dicts, without the places of their data."""
    if hasattr(value, "__dict__"):
        return {key: plain(item) for key, item in vars(value).items() if key != "offset"}
    if isinstance(value, np.ndarray):
        return value.tobytes() or None
    return list(map(plain, value)) if isinstance(value, list) else value


def outputs(data):
    interpreter = Interpreter(model_content=data)
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        values = np.random.default_rng(0).uniform(0, 100, port["shape"])
        interpreter.set_tensor(port["index"], values.astype(port["dtype"]))
    interpreter.invoke()
    return [interpreter.get_tensor(p["index"]).tolist() for p in interpreter.get_output_details()]


@pytest.mark.parametrize("name", sorted(MODELS))
def test_no_edit_gives_the_same_model_and_outputs(name):
    data = MODELS[name]()
    again = Original(data, unpack(data)).rewritten(unpack(data))
    assert plain(unpack(again)) == plain(unpack(data))
    assert again == Original(again, unpack(again)).rewritten(unpack(again))  # no tail is made up
    assert outputs(again) == outputs(data)
    before, after = (read_model(memoryview(it)) for it in (data, again))
    assert after.buffers_behind == before.buffers_behind
    assert {tensor.offset % 16 for tensor in after.tensors if tensor.size} == {0}


def test_circle_is_written_as_circle():
    data = (SAMPLES / "tico_cnn_u8_channel.circle").read_bytes()
    again = Original(data, unpack(data)).rewritten(unpack(data))
    assert (again[4:8], plain(unpack(again))) == (b"CIR0", plain(unpack(data)))
