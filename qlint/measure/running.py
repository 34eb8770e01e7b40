"""Runs a model on LiteRT, with real numbers going in and coming out."""

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from qlint.measure.protocol import Progress, Step
from qlint.support.errors import ModelError

Arrays = Sequence[NDArray[Any]]

_THREADS = min(os.cpu_count() or 1, 4)


class Runner:
    def __init__(self, model: bytes, name: str, progress: Progress) -> None:
        """`model` comes from `Loaded.runnable`, and `name` is what messages call it."""
        self._name = name
        self._progress = progress
        self._signatures: dict[int, tuple[Any, list[Any], list[Any]]] = {}
        progress(Step(f"loading {name}"))
        try:
            self._interpreter = Interpreter(model_content=model, num_threads=_THREADS)
        except (RuntimeError, ValueError) as error:
            raise self._refusal(error) from None

    def run(self, subgraph: int, inputs: Arrays, done: int = 0, total: int = 0) -> Arrays:
        self._progress(Step(f"running {self._name}", done, total))
        try:
            call, input_ports, output_ports = self._signature(subgraph)
            outputs = call(
                **{str(n): _stored(inputs[n], port) for n, port in enumerate(input_ports)}
            )
            self._interpreter.reset_all_variables()  # so that no sample leaves a trace in the next
        except (RuntimeError, ValueError) as error:
            raise self._refusal(error) from None
        return [_real(outputs[str(n)], port) for n, port in enumerate(output_ports)]

    def _signature(self, subgraph: int) -> tuple[Any, list[Any], list[Any]]:
        if subgraph not in self._signatures:
            call = self._interpreter.get_signature_runner(str(subgraph))
            inputs, outputs = (
                [ports[str(place)] for place in range(len(ports))]
                for ports in (call.get_input_details(), call.get_output_details())
            )
            self._signatures[subgraph] = call, inputs, outputs
        return self._signatures[subgraph]

    def _refusal(self, error: Exception) -> ModelError:
        # LiteRT runs its messages together, and repeats them for each tensor.
        first = re.split(r"(?<=[.)])(?=[A-Z]|quantized_)", " ".join(str(error).split()))[:2]
        return ModelError(f"LiteRT cannot run {self._name}: {' '.join(first)[:300]}")


def _parameters(port: Any) -> tuple[float, int] | None:
    scale, zero_point = port["quantization"]
    return (scale, zero_point) if scale and np.issubdtype(port["dtype"], np.integer) else None


def _stored(values: NDArray[Any], port: Any) -> NDArray[Any]:
    if parameters := _parameters(port):
        ends = np.iinfo(port["dtype"])
        steps = np.rint(values.astype(np.float32, copy=False) / parameters[0]) + parameters[1]
        values = np.clip(steps, ends.min, ends.max)
    return np.asarray(values, port["dtype"], order="C")


def _real(values: NDArray[Any], port: Any) -> NDArray[Any]:
    if parameters := _parameters(port):
        return np.asarray((values.astype(np.float32) - parameters[1]) * np.float32(parameters[0]))
    return values
