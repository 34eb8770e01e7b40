"""Tells from a model which tool quantized it. Where the signs are unclear, it names none."""

from contextlib import suppress
from typing import NamedTuple

from qlint.analysis.scheme import detect_scheme
from qlint.ir.graph import Graph, Node
from qlint.ir.model import Model
from qlint.reader.model.flatbuffer import Flatbuffer
from qlint.support.errors import ModelError


class Converter(NamedTuple):
    name: str | None  # docs/usage.md lists them
    framework: str | None  # that the model was written in, as far as the converter knew
    format: str
    scheme: str  # that it was set to write


class _Conversion(NamedTuple):
    """What TensorFlow's converter records of its own run."""

    model_type: int
    modes: list[int]  # its optimizations


_ENVIRONMENT, _OPTIONS, _MODEL_TYPE, _MODES = 0, 1, 2, 0  # field slots
_JAX, _PYTORCH = 6, 7
_TRAINED_WITH_QUANTIZATION = 2000
_NAMES_SEARCHED = 2000

_TENSORFLOWS = ("MLIR Converted.", "TOCO Converted.")
_PYTORCH_EXPORTERS = {"circle": "tico", "TinyNeuralNetwork Converted.": "tinynn"}

# A converter raises an operator's version when it quantizes it, to one of these. LiteRT Quantizer
# edits a finished float model, and leaves the versions as they are.
_QUANTIZED_VERSIONS = {
    "CONV_2D": (2, 3, 4, 5),
    "DEPTHWISE_CONV_2D": (3, 4, 5, 6),
    "FULLY_CONNECTED": (3, 4, 7, 12),
    "DEQUANTIZE": (2, 3, 5),
    "ADD": (2,),
    "MUL": (2, 3),
    "MEAN": (2, 3),
    "SOFTMAX": (2, 3),
    "TRANSPOSE": (2, 5),
}
# What LiteRT Quantizer adds to a tensor's name when it inserts a conversion.
_ADDED = {"QUANTIZE": "_quantized", "DEQUANTIZE": "_dequant"}


def identify(graph: Graph) -> Converter:
    scheme = detect_scheme(graph)
    return Converter(*_tool_and_framework(graph, scheme), graph.model.format, scheme)


def _tool_and_framework(graph: Graph, scheme: str) -> tuple[str | None, str | None]:
    model = graph.model
    description = model.provenance.description()
    if description in _PYTORCH_EXPORTERS:
        return _PYTORCH_EXPORTERS[description], "pytorch"
    # ONE's other tools write this too, but only a model from elsewhere has int8 activations.
    if description == "ONE-luci/export" and scheme != "int8":
        return "one", None
    if description not in _TENSORFLOWS:
        return None, None
    conversion = _conversion(model)
    names = "\n".join(tensor.name for tensor in model.tensors[:_NAMES_SEARCHED])
    framework = _framework(model, conversion, names)
    if conversion and conversion.modes:
        trained = _TRAINED_WITH_QUANTIZATION in conversion.modes
        name: str | None = "tensorflow-qat" if trained else "tensorflow"
    elif framework == "tensorflow" and "FakeQuant" in names:
        name = "tensorflow-qat"
    elif scheme == "float":
        name = "litert-torch" if framework == "pytorch" else "tensorflow"
    else:
        name = _by_operators(graph, framework, converted_as_float=conversion is not None)
    return name, framework


def _conversion(model: Model) -> _Conversion | None:
    with suppress(ModelError):  # damaged metadata tells as little as none
        if data := model.provenance.metadata("CONVERSION_METADATA"):
            root = Flatbuffer(memoryview(data)).root()
            model_type = int(root.table(_ENVIRONMENT).scalar(_MODEL_TYPE, "i4")[0])
            modes = root.table(_OPTIONS).vectors(_MODES, "i4").values.tolist()
            return _Conversion(model_type, modes)
    return None


def _framework(model: Model, conversion: _Conversion | None, names: str) -> str:
    model_type = conversion.model_type if conversion else 0
    if model_type == _PYTORCH or "torch.nn." in names:
        return "pytorch"
    if model_type == _JAX or "jax2tf" in names or "jit(" in names:
        return "jax"
    return "pytorch" if "keep_stablehlo_constant" in model.metadata else "tensorflow"


def _by_operators(graph: Graph, framework: str, converted_as_float: bool) -> str | None:
    quantized = [node for node in graph.select(*_QUANTIZED_VERSIONS) if _is_quantized(node)]
    raised = any(node.op.version in _QUANTIZED_VERSIONS[node.opcode] for node in quantized)
    left = any(map(_has_float_version, quantized)) or any(map(_is_inserted, graph.select(*_ADDED)))
    if framework == "pytorch":
        return "litert-torch" if raised == left else "pt2e" if raised else "litert-quantizer"
    if converted_as_float:
        return None if raised else "litert-quantizer"
    # Releases that recorded no conversion kept their calibration's statistics in the file.
    if any(tensor.quantization.min_count for tensor in graph.model.tensors):
        return "tensorflow"
    return None if raised == left else "tensorflow" if raised else "litert-quantizer"


def _is_quantized(node: Node) -> bool:
    """uint8 operators have the float ones' versions."""
    operands = node.input, node.weights
    return any(t.dtype == "float16" or (t.quantized and t.dtype != "uint8") for t in operands)


def _has_float_version(node: Node) -> bool:
    """A dense layer with keep_num_dims has version 5, unless it is hybrid with many scales."""
    if node.opcode == "FULLY_CONNECTED" and node.op.version == 5:
        scales = node.weights.quantization
        return not node.input.quantized and (scales.count > 1 or scales.blocks is not None)
    return node.op.version == 1


def _is_inserted(node: Node) -> bool:
    return node.output.name == node.input.name + _ADDED[node.opcode]
