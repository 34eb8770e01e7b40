"""What the kernel table foretells of a model, and what a runtime really does with it."""

import numpy as np

from qlint.ir.dtypes import INTEGER_RANGE
from qlint.ir.graph import Graph
from qlint.kernels.fact import ABORTS, FAILS, REFUSES, RUNS, WRONG
from qlint.kernels.survey import Survey
from qlint.reader.model.decode import read_model
from qlint.reader.model.schemas import TFLITE
from tests.support.runtimes import run
from tests.support.specimens import single

# The observations that bear out each effect
BORNE_OUT = {
    RUNS: {RUNS},
    REFUSES: {REFUSES, ABORTS},
    ABORTS: {REFUSES, ABORTS},
    WRONG: {WRONG},
    FAILS: {REFUSES, ABORTS, WRONG},
}


def graph_of(model):
    return Graph(read_model(memoryview(model.bytes())))


def broken(model, facts):
    survey = Survey(graph_of(model))
    return [fact for fact in facts if any(survey.breaches(fact))]


def _parameters(tensor):
    if tensor.scale is None:
        return 1.0, 0
    along = [-1 if n == tensor.axis else 1 for n in range(len(tensor.shape))]
    shape = along if np.size(tensor.scale) > 1 else ()
    zero_point = 0 if tensor.zero_point is None else np.ravel(tensor.zero_point)[0]
    return np.reshape(tensor.scale, shape), zero_point


def real(tensor, stored):
    scale, zero_point = _parameters(tensor)
    return (np.asarray(stored, np.float64) - zero_point) * scale


def stored(tensor, values):
    if tensor.dtype not in INTEGER_RANGE:
        return np.asarray(values).astype(tensor.dtype)
    scale, zero_point = _parameters(tensor)
    steps = np.clip(np.round(values / scale) + zero_point, *INTEGER_RANGE[tensor.dtype])
    return steps.astype("int8" if tensor.dtype == "int4" else tensor.dtype)


def samples(model):
    """Real inputs that every kernel takes: positive, and small enough to sum."""
    random = np.random.default_rng(0)
    spans = {"int32": (1, 2.9), "int64": (1, 2.9), "bool": (0, 1.9)}
    values = (random.uniform(*spans.get(t.dtype, (0.3, 0.95)), t.shape) for t in model.main.inputs)
    pairs = zip(model.main.inputs, values, strict=True)
    return [np.floor(value) if tensor.dtype in spans else value for tensor, value in pairs]


def result(runtime, model, values, **options):
    """The first output in real numbers, or else how the runtime failed."""
    inputs = [stored(*pair) for pair in zip(model.main.inputs, values, strict=True)]
    done = run(runtime, model, inputs, **options)
    return real(model.main.outputs[0], done.outputs[0]) if done.status == "ok" else done.status


def observed(runtime, model, values, right, **options):
    """What it does with the model, given the right output."""
    got, output = result(runtime, model, values, **options), model.main.outputs[0]
    if isinstance(got, str):
        return got
    if output.dtype in INTEGER_RANGE:
        right = np.clip(right, *(real(output, end) for end in INTEGER_RANGE[output.dtype]))
    step = 0 if output.scale is None else np.max(output.scale)
    slack = 1.5 * step + 0.1 * np.abs(right).max()
    return RUNS if got.shape == right.shape and np.abs(got - right).max() <= slack else WRONG


def version_faults(versions, **options):
    """Where a wheel's last version of an operator is not the table's."""
    for opcode in sorted(set(TFLITE.opcodes.values()) - {"CUSTOM"}):
        known, model = versions(opcode), single(opcode, "float32", [(4,)], (4,))
        # A file with a faulty tensor is turned away once its operators have been looked up.
        vars(model.main["in0"]).update(scale=[1, 1], zero_point=[0])
        for version in (known[-1], known.stop) if known else (known.start,):
            model.main.operators[0].version = version
            message = run("xnnpack", model, **options).message
            if ("find op" in message or "out of range" in message) == (version in known):
                yield f"{opcode} version {version}: {message}"
