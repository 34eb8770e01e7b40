"""What a model's metadata says of how it was made, and of the input that it takes."""

from contextlib import suppress
from typing import NamedTuple

from qlint.measure.loaded import Loaded
from qlint.reader.model.flatbuffer import Flatbuffer, Tables
from qlint.report.accuracy import Quantizer
from qlint.support.errors import ModelError

_CONVERSION_OPTIONS, _OPTIMIZATION_MODES = 1, 0
_TRAINED_WITH_QUANTIZATION = 2000
_SUBGRAPHS, _INPUTS, _PROCESS_UNITS, _UNIT_TYPE, _UNIT, _NORMALIZATION = 3, 2, 4, 0, 1, 1
_MOST_TABLES = 10_000


class Origin(NamedTuple):
    quantizer: Quantizer
    trained_rounded: bool  # quantization-aware training made its weights


def origin(model: Loaded) -> Origin:
    """AI Edge Quantizer leaves the float model's metadata, which names no optimization."""
    modes = None
    with suppress(ModelError):
        options = _root(model, "CONVERSION_METADATA").table(_CONVERSION_OPTIONS)
        modes = options.vectors(_OPTIMIZATION_MODES, "i4").values.tolist()
    view = model.graph.model
    from_pytorch = "keep_stablehlo_constant" in view.metadata
    by_converter = modes or (modes is None and not from_pytorch)
    # The converter's way of sparing layers always gives an int8 model.
    is_int8 = any(node.output.dtype == "int8" for node in model.graph.nodes if node.macs)
    quantizer: Quantizer = "tensorflow" if by_converter and is_int8 else "ai-edge"
    simulated = any("FakeQuant" in tensor.name for tensor in view.tensors)
    return Origin(quantizer, simulated or _TRAINED_WITH_QUANTIZATION in (modes or ()))


def normalization(model: Loaded) -> tuple[list[float], list[float]] | None:
    """The means and deviations of its one input's pixels, as TFLite's model metadata gives them."""
    try:
        tables = _root(model, "TFLITE_METADATA")
        for slot in (_SUBGRAPHS, _INPUTS, _PROCESS_UNITS):
            tables = tables.children(slot, _MOST_TABLES, "tables")[0]
        options = tables.only(tables.scalar(_UNIT_TYPE, "u1") == _NORMALIZATION).table(_UNIT)
        means, deviations = (options.vectors(slot, "f4").values.tolist() for slot in (0, 1))
    except ModelError:
        return None
    return (means, deviations) if means and deviations and all(deviations) else None


def _root(model: Loaded, name: str) -> Tables:
    """Missing metadata is refused as damaged metadata is, since neither tells anything."""
    buffers = model.document.buffers
    for entry in model.document.metadata or ():
        data = buffers[entry.buffer].data if entry.buffer < len(buffers) else None
        if entry.name == name.encode() and data is not None:
            return Flatbuffer(memoryview(data.tobytes())).root()
    raise ModelError(f"the model has no {name}")
