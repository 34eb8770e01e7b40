"""A chain of layers with chosen weights, calibrated on LiteRT and quantized as converters do."""

import numpy as np

from fixtures.builder import Model
from qlint.ir.dtypes import INTEGER_RANGE
from qlint.ir.ops import FIXED_OUTPUTS, ROWS
from tests.support.runtimes import run

_WINDOW = {"stride_h": 1, "stride_w": 1, "padding": "SAME"}
_OPTIONS = {"CONV_2D": _WINDOW, "DEPTHWISE_CONV_2D": {**_WINDOW, "depth_multiplier": 1}}


class Trained:
    """Its schemes are "float", "dynamic", "int8" and "int16"."""

    def __init__(self, shape, spread=1.0):
        self._random = np.random.default_rng(0)
        self.samples = self._random.normal(0, spread, shape).astype("float32")
        self._shape = shape
        self._steps = []

    def normal(self, *shape):
        return self._random.normal(0, 1 / 3, shape)

    def layer(self, opcode, name, weights, bias=0.0, **options):
        channels = weights.shape[ROWS[opcode].axis]
        self._shape = *self._shape[:-1], channels
        operands = weights, np.resize(bias, channels)
        self._steps.append(
            (opcode, name, operands, self._shape, _OPTIONS.get(opcode, {}) | options)
        )
        return self

    def then(self, opcode, *operands, shape=None, **options):
        """An operand is a tensor's name, or an array of indices."""
        self._shape = shape or self._shape
        self._steps.append((opcode, opcode.lower(), operands, self._shape, options))
        return self

    def quantized(self, scheme, bits=8, per_channel=True, calibration=1.0):
        """`calibration` multiplies the samples that the ranges are taken from."""
        dtype = scheme if scheme in INTEGER_RANGE else "float32"
        model, ranges = Model(), self._calibrate(calibration) if dtype == scheme else {}
        main = model.main
        last = main.input("input", self.samples.shape, dtype, **_fitted(ranges.get("input"), dtype))
        for opcode, name, operands, shape, options in self._steps:
            if "weights" not in ROWS[opcode].roles:
                more = [
                    main[item] if isinstance(item, str) else main.constant(f"{name}/index", item)
                    for item in operands
                ]
            elif scheme == "float":
                more = [main.constant(f"{name}/{n}", v, dtype) for n, v in enumerate(operands)]
            else:
                weights = _weights(main, name, operands[0], ROWS[opcode].axis, bits, per_channel)
                more = [weights, _bias(main, name, operands[1], last, weights)]
            parameters = _fitted(ranges.get(name), dtype)
            if fixed := FIXED_OUTPUTS.get((opcode, dtype)):
                parameters = {"scale": fixed[0], "zero_point": fixed[1]}
            source, last = last, main.tensor(name, shape, dtype, **parameters)
            main.op(opcode, [source, *more], [last], **options)
        main.outputs = [last]
        model.last = last
        return model

    def _calibrate(self, factor):
        model, samples = self.quantized("float"), self.samples * np.float32(factor)
        model.main.outputs = [op.outputs[0] for op in model.main.operators]
        values = run("litert", model, [samples]).outputs
        names = (tensor.name for tensor in model.main.outputs)
        return {"input": samples, **dict(zip(names, values, strict=True))}

    def run(self, scheme, **options):
        """The output for the samples, as real numbers."""
        model, samples = self.quantized(scheme, **options), self.samples
        source, output = model.main.inputs[0], model.last
        if scheme in INTEGER_RANGE:
            steps = np.round(samples / source.scale) + source.zero_point
            samples = np.clip(steps, *INTEGER_RANGE[scheme]).astype(scheme)
        result = run("litert", model, [samples])
        assert result.status == "ok", result.message
        values = result.outputs[0].astype(float)
        return (values - output.zero_point) * output.scale if scheme in INTEGER_RANGE else values


def signal_to_noise(net, scheme, **options):
    """In decibels, against the float model."""
    right = net.run("float")
    return 10 * np.log10(right.var() / np.mean((net.run(scheme, **options) - right) ** 2))


def _fitted(values, dtype):
    if values is None:
        return {}
    if dtype == "int16":
        return {"scale": float(np.abs(values).max() / 32767), "zero_point": 0}
    low, high = min(values.min(), 0), max(values.max(), 0)
    scale = float((high - low) / 255)
    return {"scale": scale, "zero_point": round(-128 - float(low) / scale)}


def _weights(main, name, real, axis, bits, per_channel):
    others = tuple(n for n in range(real.ndim) if n != axis or not per_channel)
    scale = (np.abs(real).max(others, keepdims=True) / (2 ** (bits - 1) - 1)).astype("float32")
    parameters = {"scale": scale.ravel(), "zero_point": np.zeros(scale.size, int), "axis": axis}
    steps = np.round(real / scale).astype("int8")
    return main.constant(f"{name}/weights", steps, f"int{bits}", **parameters)


def _bias(main, name, real, source, weights):
    """As in LiteRT Quantizer, any value beyond int32 becomes the least int32."""
    if source.dtype == "float32":
        return main.constant(f"{name}/bias", real, "float32")
    scale = np.float32(source.scale) * weights.scale
    steps = np.round(real / scale)
    steps[np.abs(steps) >= 2**31] = -(2**31)
    dtype = "int64" if source.dtype == "int16" else "int32"
    return main.constant(f"{name}/bias", steps, dtype, scale=scale)
