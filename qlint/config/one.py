"""Reads ONE's per-layer quantization config, the JSON that `one-quantize` takes."""

from collections import Counter
from typing import Any

from qlint.analysis.policy import OneConfig, OneLayer
from qlint.config import values
from qlint.config.keys import blaming
from qlint.support.errors import UsageError
from qlint.support.textfiles import read_json

_dtype = values.choice("dtype", ("uint8", "int16"), {})
_granularity = values.choice("granularity", ("layer", "channel"), {})


def read_one_config(path: str) -> OneConfig:
    content = read_json(path)
    with blaming(path):
        document = values.table(content)
        if not document.keys() & {"layers", "default_quantization_dtype", "default_granularity"}:
            raise UsageError('this is not a ONE quantization config: it has no "layers"')
        layers: list[OneLayer] = []
        for number, entry in enumerate(values.items(document.get("layers", [])), 1):
            with blaming(f"layers: entry {number}"):
                layers += _layers(values.table(entry))
        for (name, _), uses in Counter((layer.name, layer.alternate) for layer in layers).items():
            if uses > 1:
                raise UsageError(f"the layer {name!r} is named twice")
        dtype = document.get("default_quantization_dtype")
        granularity = document.get("default_granularity")
        return OneConfig(
            path,
            None if dtype is None else _dtype(dtype),
            None if granularity is None else _granularity(granularity),
            tuple(layers),
        )


def _layers(entry: Any) -> list[OneLayer]:
    for key in ("dtype", "granularity"):
        if key not in entry:
            raise UsageError(f"{key} is missing")
    mode = _dtype(entry["dtype"]), _granularity(entry["granularity"])
    main = [*values.items(entry.get("name", [])), *values.items(entry.get("names", []))]
    if not main:
        raise UsageError("name or names is missing")
    lists = {"": main, **values.table(entry.get("alternate", {}))}
    return [
        OneLayer(str(name), *mode, label)
        for label, names in lists.items()
        for name in values.items(names)
    ]
