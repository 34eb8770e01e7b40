"""Compress a built model's constants with TFLite Micro's own tool."""

import copy
import warnings

import numpy as np

from tests.support.helpers import need_package


class Compressed:
    """Stands in for the model wherever that is linted or run. `axes` is by tensor name."""

    def __init__(self, model, axes, bits=7):
        need_package("tflite_micro")
        from tflite_micro.tensorflow.lite.micro.compression import compress, spec

        def method(axis):
            mode = spec.PerTensor() if axis is None else spec.PerChannel(axis)
            return [spec.LookUpTableCompression(bits, mode)]

        specs = [
            spec.Tensor(0, model.main.tensors.index(model.main[name]), method(axis))
            for name, axis in axes.items()
        ]
        self.main = model.main
        with warnings.catch_warnings(action="ignore"):  # that small tensors grow
            self._bytes = bytes(compress(model.bytes(), specs))

    def bytes(self):
        return self._bytes


def behind_decode(model, name):
    """A copy that can be spoilt, with a constant of up to 128 values behind a TFLM_DECODE."""
    model = copy.deepcopy(model)
    main, tensor = model.main, model.main[name]
    table, indices = np.unique(np.asarray(tensor.data).astype(tensor.dtype), return_inverse=True)
    digits = np.unpackbits(indices.astype(np.uint8).reshape(-1, 1), 1)[:, 1:]
    copies = np.size(tensor.scale)
    axis = tensor.axis if copies > 1 else 15
    header = bytes([0, 1, 0, 0, 1, axis << 4 | 7, len(table)]).ljust(16, b"\0")
    inputs = [
        main.constant("indices", np.packbits(digits), "uint8"),
        main.constant("tables", list(header + table.tobytes() * copies), "uint8"),
    ]
    tensor.data = None
    main.op("CUSTOM", inputs, [tensor]).custom_code = "TFLM_DECODE"
    main.operators.insert(0, main.operators.pop())
    return model
