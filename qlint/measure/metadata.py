"""What a model's metadata says of the input that it takes."""

from qlint.measure.loaded import Loaded
from qlint.reader.model.flatbuffer import Flatbuffer, Tables
from qlint.support.errors import ModelError

_SUBGRAPHS, _INPUTS, _PROCESS_UNITS, _UNIT_TYPE, _UNIT, _NORMALIZATION = 3, 2, 4, 0, 1, 1
_MOST_TABLES = 10_000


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
