"""Samsung ONE's verifier of quantized models: types, granularity and bias scales."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from qlint.analysis.granularity.readings import (
    INDEX_ARITHMETIC,
    ONE_OPERATORS,
    OneReading,
    quantized_for_one,
)
from qlint.analysis.granularity.verifier import misses, model_granularity
from qlint.analysis.policy import OneConfig, OneLayer
from qlint.ir.dtypes import FLOATS
from qlint.ir.graph import Graph, Node
from qlint.ir.model import Tensor
from qlint.ir.quantization import in_channel, parameters, scale_and_zero_point
from qlint.support import wording
from qlint.targets.framework import operands
from qlint.targets.framework.constraints import (
    Constraint,
    EachOperator,
    Faults,
    Outcome,
    Reason,
    check,
    typed,
)
from qlint.targets.framework.context import Context
from qlint.targets.framework.operands import at
from qlint.targets.framework.remedies import Remedy
from qlint.targets.framework.table import ConstraintTable, by_operator
from qlint.targets.framework.target import Effect, Placement, Target


class Mode(NamedTuple):
    dtype: str
    granularity: str


_BIAS_TYPES = {"uint8": "int32", "int16": "int64"}
_MODES = (Mode("uint8", "layer"), Mode("uint8", "channel"), Mode("int16", "channel"))
_UNNAMEABLE = (
    "CUSTOM",
    "IF",
    "WHILE",
    "NON_MAX_SUPPRESSION_V4",
    "NON_MAX_SUPPRESSION_V5",
    "BIDIRECTIONAL_SEQUENCE_LSTM",
)


class Plan:
    """The mode that each operator of one model is verified in."""

    def __init__(self, context: Context) -> None:
        graph, policy = context.graph, context.policy
        self.reading = OneReading(graph)
        config = policy.one_config or OneConfig("", None, None, ())
        dtype = policy.scheme if policy.scheme in _BIAS_TYPES else config.dtype
        dtype = dtype or ("int16" if context.scheme == "int16" else "uint8")
        asked = policy.granularity if policy.granularity in ("layer", "channel") else None
        per_channel = dtype == "int16" or model_granularity(graph) in ("channel", "mixed")
        inferred = "channel" if per_channel else "layer"
        self.general = Mode(dtype, asked or config.granularity or inferred)
        self.overrides: dict[Node, Mode] = {}
        self.mistakes: list[str] = []
        if config.layers:
            self._override(graph, config.layers)

    def _override(self, graph: Graph, layers: Sequence[OneLayer]) -> None:
        named = defaultdict(list)
        for tensor in graph.model.tensors:
            named[tensor.name].append(tensor)
        lists = defaultdict(list)
        for layer in layers:
            lists[layer.alternate].append(layer)
        whole = [found for found in lists.values() if all(e.name in named for e in found)]
        if len(lists) > 1 and len(whole) != 1:
            self.mistakes.append(f"{len(whole)} of its lists of names are in the model, not 1")
        for layer in whole[0] if whole else lists[""]:
            mode, tensors = Mode(layer.dtype, layer.granularity), named.get(layer.name, [])
            if max(Counter(tensor.subgraph for tensor in tensors).values(), default=0) != 1:
                self.mistakes.append(f"{len(tensors)} layers are named '{layer.name}'")
            for node in filter(None, map(graph.producers.get, tensors)):
                if node.opcode in _UNNAMEABLE:
                    self.mistakes.append(f"'{layer.name}' is a {node.opcode} operator")
                elif self.overrides.setdefault(node, mode) != mode:
                    self.mistakes.append(f"the outputs of '{layer.name}' have different settings")

    def mode(self, node: Node) -> Mode:
        return self.overrides.get(node, self.general)


def _in_mode(code: str, requirement: str, faults: Callable[[Node, Plan], Faults]) -> EachOperator:
    return EachOperator(code, requirement, lambda node, context: faults(node, context.shared(Plan)))


def _granularity(node: Node, plan: Plan) -> Faults:
    for miss in misses(plan.reading, node, plan.mode(node).granularity):
        yield miss.tensor, f"{miss.found}, not {miss.expected}"


def _mistyped(tensors: Iterable[Tensor], wanted: str) -> Faults:
    return ((t, f"{t.dtype}, not {wanted}") for t in tensors if t.dtype != wanted)


def _outputs(node: Node, plan: Plan) -> list[Tensor]:
    """ONE makes a node of each output, and so passes over those that nothing uses."""
    return [tensor for tensor in node.op.outputs if tensor in plan.reading.used]


def _value_types(node: Node, plan: Plan) -> Faults:
    wanted, inputs = plan.mode(node).dtype, node.operands("data", "weights")
    values = [*_outputs(node, plan), *inputs]
    of_indices = node.opcode in INDEX_ARITHMETIC and node.output.dtype in _WIDE
    if of_indices or (node.opcode == "RESHAPE" and not quantized_for_one(node.output)):
        wanted = node.output.dtype
    elif node.opcode == "CAST":
        values = list(filter(quantized_for_one, values))
    elif node.opcode in (*_COMPARISONS, "ARG_MAX"):
        values = inputs
    return _mistyped(values, wanted)


def _bias_type(node: Node, plan: Plan) -> Faults:
    return _mistyped([node.bias] if _checks_bias(node) else (), _BIAS_TYPES[plan.mode(node).dtype])


def _checks_bias(node: Node) -> bool:
    return not node.bias.computed or node.opcode in ("CONV_2D", "DEPTHWISE_CONV_2D")


_BIAS_TOLERANCE = 1e-10


def _bias_scale(node: Node, plan: Plan) -> Faults:
    if not _checks_bias(node):
        return
    data, weights, bias = (t.quantization for t in (node.input, node.weights, node.bias))
    scaled = all(map(quantized_for_one, (node.input, node.weights, node.bias)))
    if not scaled or data.count != 1 or weights.count != bias.count:
        yield node.bias, f"{data.count} input, {weights.count} weight and {bias.count} bias scales"
        return
    products = data.scales * weights.scales
    close = np.abs(bias.scales - products) < _BIAS_TOLERANCE
    if not close.all():
        channel = int(close.argmin())
        found, wanted = map(wording.number, (bias.scales[channel], products[channel]))
        yield node.bias, f"{found}{in_channel(node.bias, channel)}, not {wanted}"


def _same_parameters(node: Node, plan: Plan) -> Faults:
    source = node.input.quantization
    for tensor in _outputs(node, plan):
        q = tensor.quantization
        if not (q.count and (q.scale, q.zero_point) == (source.scale, source.zero_point)):
            other = f", not {parameters(node.input)}" if source.count else ""
            yield tensor, parameters(tensor) + other


def _fixed(code: str, uint8: tuple[float, int], int16: tuple[float, int]) -> EachOperator:
    def faults(node: Node, plan: Plan) -> Faults:
        scale, zero_point = uint8 if plan.mode(node).dtype == "uint8" else int16
        q = node.output.quantization
        if (q.scale, q.zero_point) != (float(np.float32(scale)), zero_point):
            yield node.output, parameters(node.output)

    uint8_text, int16_text = scale_and_zero_point(*uint8), scale_and_zero_point(*int16)
    requirement = f"the output must have {uint8_text} as uint8, or {int16_text} as int16"
    return _in_mode(code, requirement, faults)


def _whole_scale(node: Node) -> str | None:
    q = node.output.quantization
    whole = q.count and np.round(q.scale) == q.scale
    return None if whole else parameters(node.output)


def _declared(option: str, tensor: Callable[[Node], Tensor], always: bool = False) -> EachOperator:
    def fault(node: Node) -> str | None:
        operand = tensor(node)
        # Of a missing options table, the importer fills in only the input's type.
        declared = node.op.option(option, operand.dtype if option == "in_data_type" else "no type")
        fits = declared == operand.dtype or not (always or quantized_for_one(operand))
        return None if fits else f"{declared} for a tensor of {operand.dtype}"

    return check(option.replace("_", "-"), f"the option {option} must be its tensor's type", fault)


def _index(code: str, positions: Sequence[int], *dtypes: str) -> Constraint:
    what = f"input{'s' * (len(positions) > 1)} {wording.listing(map(str, positions))}"
    return typed(code, what, at(*positions), dtypes)


_COMPARISONS = ("GREATER", "GREATER_EQUAL", "NOT_EQUAL")
_WIDE = "int32", "int64"
_GRANULARITY = _in_mode(
    "granularity",
    "activations must have one scale, and constant weights and biases the mode's granularity",
    _granularity,
)
_VALUE_TYPES = _in_mode(
    "data-type",
    "values other than indices must have the type that the model was quantized to",
    _value_types,
)
_BIAS = (
    _in_mode("bias-type", "the bias must be int32 for uint8, or int64 for int16", _bias_type),
    _in_mode(
        "bias-scale",
        f"the bias scale must be within {_BIAS_TOLERANCE} of input scale x weight scale",
        _bias_scale,
    ),
)
_SAME = _in_mode("same-scale", "outputs must have the input's parameters", _same_parameters)

_TABLE: ConstraintTable = (
    (ONE_OPERATORS,),
    ("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV", *_BIAS),
    ("SPLIT SPLIT_V UNPACK STRIDED_SLICE", _SAME),
    ("TANH", _fixed("tanh-output", (2 / 256, 128), (1 / 32768, 0))),
    ("LOGISTIC", _fixed("logistic-output", (1 / 256, 0), (1 / 32768, 0))),
    ("SOFTMAX", _fixed("softmax-output", (1 / 255, 0), (1 / 32767, 0))),
    (
        "FLOOR FLOOR_DIV",
        check("whole-scale", "the output scale must be a whole number", _whole_scale),
    ),
    ("MEAN SUM REDUCE_MAX PAD PADV2 MIRROR_PAD TRANSPOSE", _index("index-type", [1], "int32")),
    ("SLICE", _index("slice-index-type", [1, 2], *_WIDE)),
    ("ONE_HOT", _index("indices-type", [0], *_WIDE), _index("index-type", [1], "int32")),
    (
        "ARG_MAX",
        _index("axis-type", [1], *_WIDE),
        _declared("output_type", lambda node: node.output, always=True),
    ),
    (
        "RESHAPE",
        typed(
            "shape-type",
            "a constant shape",
            lambda node: [t for t in node.operands("index") if not t.computed],
            ["int32"],
        ),
    ),
    (
        "CAST",
        _declared("in_data_type", lambda node: node.input),
        _declared("out_data_type", lambda node: node.output),
    ),
    (_COMPARISONS, typed("result-type", "the output", operands.outputs, ["bool"])),
    (
        "LOGICAL_OR",
        typed("bool-type", "every operand", lambda n: (*n.op.inputs, n.output), ["bool"]),
    ),
)


def _skip_unreachable(placement: Placement) -> None:
    for node in set(placement.graph.nodes) - placement.shared(Plan).reading.live:
        placement.remove(node)


def _blame_float_once(placement: Placement) -> None:
    for node, reasons in placement.reasons.items():
        if node.input.dtype in FLOATS and node.output.dtype in FLOATS:
            reasons[:] = [reason for reason in reasons if reason.code == "data-type"] or reasons


_CUSTOM_FLOAT = "a custom operator's outputs should be quantized, though the verifier passes any"


def _doubt_custom_outputs(placement: Placement) -> None:
    plan = placement.shared(Plan)
    for node in placement.graph.select("CUSTOM"):
        for tensor in _outputs(node, plan):
            if tensor.dtype in FLOATS:
                found = f"{tensor.dtype}, not {plan.general.dtype}"
                reason = Reason("custom-output", _CUSTOM_FLOAT, found, tensor, Outcome.CAUTION)
                placement.reject(node, reason)


def _count_unlisted(placement: Placement) -> None:
    listed = placement.target.operators
    if unlisted := sum(node.opcode not in listed for node in placement.graph.nodes):
        placement.remarks.append(f"it has no rule for {wording.count(unlisted, 'operator')}")


def _has_other_scheme(node: Node | None, reason: Reason, context: Context) -> bool:
    return bool(node) and context.scheme not in (*_BIAS_TYPES, "mixed")


def _lacks_config(node: Node | None, reason: Reason, context: Context) -> bool:
    return bool(node) and context.scheme == "mixed" and context.policy.one_config is None


def _check_modes(placement: Placement) -> None:
    plan = placement.shared(Plan)
    more = f", and {len(plan.overrides)} from the config" if plan.overrides else ""
    placement.remarks.append(f"mode: {' '.join(plan.general)}{more}")
    requirement = f"the mode must be {wording.listing(map(' '.join, _MODES), 'or')}"
    for mode in sorted({plan.general, *plan.overrides.values()}.difference(_MODES)):
        placement.refuse(Reason("mode", requirement, " ".join(mode)))
    if plan.mistakes:
        found = wording.listing(plan.mistakes, most=4)
        placement.refuse(Reason("config", "the quantization config must fit the model", found))


TARGETS = [
    Target(
        "one",
        "Samsung ONE's quantization verifier",
        source="ONE 1.29.0",
        verified="against the verdicts of ONE's own verifiers on Circle and TFLite files",
        failure=Outcome.REFUSED,
        general=[_VALUE_TYPES, _GRANULARITY],
        exempt={_VALUE_TYPES: ["LOGICAL_OR"], _GRANULARITY: ["LOGICAL_OR"]},
        operators=by_operator(_TABLE),
        effects=[
            Effect("Operators that no output is computed from are not checked.", _skip_unreachable),
            Effect(
                "`mode`, `config`: the mode is `--scheme` and `--granularity`, "
                "else the defaults in `--one-config`, "
                "else inferred from the model; the config's `layers` set it for single operators. "
                "There is no int8 mode, and no int16 mode with one scale per layer.",
                _check_modes,
            ),
            Effect("A float operator is reported only for its type.", _blame_float_once),
            Effect(f"`custom-output`: {_CUSTOM_FLOAT}.", _doubt_custom_outputs),
            Effect("The verdict says how many operators are not listed.", _count_unlisted),
        ],
        remedies=[
            Remedy(
                "a float or int8 model",
                "ONE verifies only uint8 and int16; quantize the float model with one-quantize.",
                when=_has_other_scheme,
            ),
            Remedy(
                "layers of different types",
                "pass the config that the model was quantized with to --one-config.",
                when=_lacks_config,
            ),
        ],
        accepts_unlisted=True,
        formats=("circle", "tflite"),
    )
]
