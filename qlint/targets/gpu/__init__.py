"""LiteRT's GPU accelerator, as CompiledModel applies it."""

from collections.abc import Sequence

from qlint.ir.graph import Node
from qlint.kernels.fact import LITERT
from qlint.kernels.releases import NEWEST
from qlint.targets.framework import delegates
from qlint.targets.framework.constraints import Constraint, Outcome, Reason
from qlint.targets.framework.remedies import ALREADY_COMPILED, Remedy
from qlint.targets.framework.table import Opcodes, by_operator, names
from qlint.targets.framework.target import Cost, Effect, Placement, Target
from qlint.targets.gpu import dynamic, operators, partition

_STATIC = "every tensor's size must be known before the model runs"
_STATELESS = "no tensor may be a variable"


def _refuse_dynamic(placement: Placement) -> None:
    for node, tensor, found in dynamic.dynamic_outputs(placement):
        placement.reject(node, Reason("dynamic-tensor", _STATIC, found, tensor, Outcome.REFUSED))


def _refuse_variables(placement: Placement) -> None:
    for tensor in placement.graph.model.tensors:
        if tensor.variable:
            found = "a variable tensor"
            placement.blame(Reason("variable-tensor", _STATELESS, found, tensor, Outcome.REFUSED))


def _partition(placement: Placement) -> None:
    if placement.verdict == "partial":
        partition.keep_largest(placement)


def _failures(opcodes: Opcodes, constraints: Sequence[Constraint]) -> Effect:
    def apply(placement: Placement) -> None:
        taken = list(filter(placement.accepts, placement.graph.select(*names(opcodes))))
        for constraint in constraints:
            placement.insist(constraint, taken)

    described = "; ".join(constraint.describe() for constraint in constraints)
    return Effect(f"{described} (else the model is refused)", apply, names(opcodes))


def _cost(code: str, nodes: list[Node], placement: Placement) -> Cost:
    if code == partition.HALF_WEIGHTS.code:
        return Cost(True, "this costs little: the CPU unpacks them only once.")
    cut_off = code == partition.OUTSIDE.code
    return Cost(False, "".join(f"{change}." for change in placement.remarks if cut_off))


_EFFECTS = (
    Effect(
        f"`dynamic-tensor`: {_STATIC}, or the model is refused, even with the CPU allowed. A size "
        "is unknown if it depends on a computed shape, axis, padding or count.",
        _refuse_dynamic,
    ),
    Effect(f"`variable-tensor`: {_STATELESS}, or the model is refused.", _refuse_variables),
    Effect(
        f"`{partition.OUTSIDE.code}`: {partition.OUTSIDE.requirement} in each subgraph. "
        f"`{partition.HALF_WEIGHTS.code}`: {partition.HALF_WEIGHTS.requirement}.",
        _partition,
    ),
    *(_failures(opcodes, constraints) for opcodes, *constraints in operators.FAILURES),
    delegates.kernel_failures(
        "LiteRT's own kernels must take the operators that are left, and the scales and shapes of "
        "all of them, or the model is refused. The page of `litert` lists their limits.",
        lambda fact: not fact.only_types and delegates.stops(fact, LITERT),
    ),
)

_REMEDIES = (
    ALREADY_COMPILED,
    Remedy(
        "operators that are cut off",
        "these need no change. Replace the operators that the other findings name.",
        codes=[partition.OUTSIDE.code],
    ),
    Remedy(
        "a TILE with 5 axes",
        "if it enlarges an image, resize in its place.\n<no-tile>",
        codes=["rank"],
        opcodes=["TILE"],
    ),
    Remedy(
        "int16 activations",
        "give the GPU the float model, or one with int8 activations.",
        codes=["tensor-type"],
        when=lambda node, reason, context: reason.found == "int16",
    ),
    Remedy(
        "int64 indices",
        "use int32.\n<int32-indices>",
        codes=["tensor-type"],
        when=lambda node, reason, context: reason.found == "int64",
    ),
    Remedy(
        "a batch of indices",
        "flatten the indices, gather, and reshape the result.",
        codes=["gather-indices"],
    ),
    Remedy(
        "an index that drops an axis",
        "slice a range and reshape: x[:, 0:1] in place of x[:, 0].",
        codes=["slice-masks"],
    ),
    Remedy(
        "sizes that are computed",
        "give every input a fixed shape.\n<fixed-batch>",
        codes=["dynamic-tensor"],
    ),
    Remedy(
        "the state of a fused LSTM, RNN or SVDF",
        "use the Interpreter on the CPU, or unroll the layer.\n<unroll>",
        codes=["variable-tensor"],
    ),
)

TARGETS = (
    Target(
        name="gpu",
        title="LiteRT's GPU accelerator",
        source=f"the WebGPU accelerator in {NEWEST.wheel}, as CompiledModel applies it",
        tool=NEWEST.title,
        verified=(
            "The tests compile models on lavapipe, a Vulkan driver for the CPU, and do not run "
            "them. Only the WebGPU backend was checked: OpenCL, Metal and the Interpreter's older "
            "GPU delegate may decide otherwise."
        ),
        failure=Outcome.CPU,
        operators=by_operator(operators.TYPES, operators.VERSIONS, operators.LIMITS),
        general=operators.GENERAL,
        effects=_EFFECTS,
        caveat="only the WebGPU backend was checked",
        remedies=_REMEDIES,
        repeats=delegates.KERNEL_CODES,
        cost=_cost,
    ),
)
