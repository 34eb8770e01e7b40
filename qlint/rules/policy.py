"""QL50x: whether the model as a whole is what was asked for."""

from collections.abc import Iterator

from qlint.analysis.scheme import FLOAT_ACTIVATIONS, INTEGER, UNQUANTIZED
from qlint.ir.dtypes import FLOATS, NARROW
from qlint.ir.edits import ConvertPort
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import Trait
from qlint.ir.quantization import has_one_sound_scale, is_quantized
from qlint.rules.framework.rule import Cause, Problem, rule
from qlint.rules.framework.visit import Visit

_FLOAT_LAYERS = "no convolution or dense layer has quantized weights"
_HALF = "the model is not quantized: its weights are float16, and it computes in float"
_NO_RECIPE = {
    "mixed": "quantize the float model again, with some layers left in float.\n<leave-in-float>",
    "precompiled": "give the model to the accelerator's compiler, and lint what that writes.",
    "uint8": "quantize the float model to uint8. Today's converters to TFLite write int8 only; if "
    "it is the inputs and outputs that must be uint8, ask for that with --io.\n<uint8>",
}


def _how_to_get(scheme: str | None) -> str:
    if scheme is None:
        return "quantize it.\n<int8>"
    return _NO_RECIPE.get(scheme, f"convert the original model to {scheme}.\n<{scheme}>")


@rule("QL501", "warning", "the model is not quantized", guards=True, by_value=True, causes="layers")
def not_quantized(visit: Visit) -> Iterator[Problem]:
    """Nothing in the model is quantized.

    The converter writes the plain float file, with no complaint, when `optimizations` is not set.
    It is an error if a granularity or a quantized scheme was asked for.

    Fix: if it is meant to be float, say so with --scheme float (or float16). Or quantize it.
    <int8>
    """
    policy, scheme = visit.policy, visit.scheme
    if scheme in UNQUANTIZED:
        message = _HALF if scheme == "float16" else ""
        if policy.demands_granularity or policy.scheme not in (None, *UNQUANTIZED):
            expected = policy.scheme if policy.scheme not in UNQUANTIZED else None
            cause = Cause("", message, "error", _how_to_get(expected))
            yield Problem(None, ABSENT, scheme, expected or "quantized weights", cause)
        elif policy.scheme is None:
            yield Problem(None, cause=Cause("", message))
    elif policy.demands_granularity and scheme != "precompiled":
        layers = visit.graph.select(Trait.LAYER)
        weights = [visit.graph.stored(node.weights) for node in layers]
        if weights and all(tensor.dtype in FLOATS for tensor in weights):
            others = (
                visit.graph.stored(t) for n in visit.graph.nodes for t in (n.weights, n.input)
            )
            if not any(map(is_quantized, others)):
                cause = Cause("layers", _FLOAT_LAYERS, "error", _how_to_get(None))
                yield Problem(None, ABSENT, "float weights", "quantized weights", cause)


@rule(
    "QL502",
    "error",
    "the model has another scheme than was asked for",
    needs=["scheme"],
    by_value=True,
)
def wrong_scheme(visit: Visit) -> Iterator[Problem]:
    """The model is not quantized the way that `--scheme` says.

    Converters fall back without a word. With `optimizations` and no `representative_dataset`, for
    one, the result is a dynamic-range model, which microcontrollers and NPUs do not run.

    Fix: convert again from the float model, with the settings for that scheme.
    """
    wanted, scheme = visit.policy.scheme, visit.scheme
    told_elsewhere = scheme == "precompiled" or (
        scheme in UNQUANTIZED and wanted not in UNQUANTIZED
    )
    if wanted and wanted != scheme and not told_elsewhere:
        cause = Cause("", f"the model is {scheme}; expected {wanted}", help=_how_to_get(wanted))
        yield Problem(None, ABSENT, scheme, wanted, cause)


@rule(
    "QL503",
    "error",
    "{n} {input or output has|inputs or outputs have} the wrong type",
    needs=["io"],
    by_value=True,
    repair="adds or removes the conversions at the model's edges.",
)
def wrong_io_type(visit: Visit) -> Iterator[Problem]:
    """An input or output does not have the type that `--io` says.

    The converter leaves both float unless told otherwise, and firmware that writes int8 into a
    float input gets nonsense. Token ids, indices and flags, which have no scale, are exempt.

    Fix: convert again with the expected types.
    <integer-io>
    Or, for float32:
    <float-io>
    """
    if visit.policy.io is None:
        return
    topics = {"<float-io>" if dtype in FLOATS else "<integer-io>" for dtype in visit.policy.io}
    topic = topics.pop() if len(topics) == 1 else "<integer-io>"
    cause = Cause(help=f"convert again with the expected types.\n{topic}")
    sides = zip(("input", "output"), visit.graph.interface, visit.policy.io, strict=True)
    for side, tensors, wanted in sides:
        for tensor in tensors:
            holds_values = tensor.dtype in FLOATS or tensor.dtype in NARROW or tensor.quantized
            if holds_values and tensor.dtype != wanted:
                fix = _converted(visit, tensor, side == "input", wanted)
                yield Problem(None, tensor, f"{tensor.dtype} {side}", wanted, cause, fix=fix)


def _converted(visit: Visit, port: Tensor, is_input: bool, dtype: str) -> ConvertPort | None:
    """A port that no quantized tensor stands behind has no range to give another type."""
    graph, inner = visit.graph, port
    if len(beside := graph.neighbours(port)) == 1 and Trait.CONVERTS in beside[0].row.traits:
        inner = beside[0].output if is_input else beside[0].input
    scaled = inner.dtype in INTEGER and has_one_sound_scale(inner)
    # One tensor has one name and one type, so it cannot serve as two ports.
    merges = dtype == inner.dtype and (inner in graph.inputs or inner in graph.outputs)
    shared = merges or (port in graph.inputs and port in graph.outputs)
    possible = scaled and dtype in (*INTEGER, "float32") and not (shared or inner.constant)
    return ConvertPort(port, is_input, inner, dtype) if possible else None


@rule(
    "QL504",
    "warning",
    "only the weights are quantized; the activations are float",
    needs=["granularity"],
    by_value=True,
)
def float_activations(visit: Visit) -> Iterator[Problem]:
    """A granularity was asked of a dynamic-range or weight-only model, and no scheme.

    Its weights are judged, but it computes in float, which microcontrollers and NPUs do not take.

    Fix: if that is meant, say so with --scheme dynamic-range (or weight-only). Or quantize the
      activations too.
    <int8>
    """
    policy = visit.policy
    if visit.scheme in FLOAT_ACTIVATIONS and not policy.scheme:
        yield Problem(None, ABSENT, visit.scheme, "integer activations")


@rule(
    "QL505",
    "warning",
    "the model is compiled, so what was asked of it could not be checked",
    needs=["granularity", "scheme"],
    guards=True,
    by_value=True,
)
def policy_not_checked(visit: Visit) -> Iterator[Problem]:
    """A granularity or a scheme was asked of a model that is already compiled.

    The layers are inside the accelerator's program, where qlint cannot see them.

    Fix: lint the model from before it was compiled, and give this one --scheme precompiled.
    """
    policy = visit.policy
    if visit.scheme == "precompiled":
        if policy.scheme not in (None, "precompiled"):
            yield Problem(None, ABSENT, "precompiled", policy.scheme or "")
        elif policy.demands_granularity:
            yield Problem(None, ABSENT, "precompiled", "weights that can be seen")
