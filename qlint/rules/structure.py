"""QL0xx: operand counts, buffer sizes, and agreement across calls and signatures."""

from collections.abc import Iterator

from qlint.ir.dtypes import BITS, KNOWN
from qlint.ir.edits import PointSignature, SetVersion
from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import NO_ROW, TFLM_DECODE, Trait
from qlint.ir.quantization import parameters, same_parameters
from qlint.kernels import shapes
from qlint.kernels.fact import LITERT, Breach
from qlint.kernels.loading import Crossing, calls, is_flex
from qlint.kernels.oldest import least_version
from qlint.kernels.releases import NEWEST, versions
from qlint.rules.framework.rule import Cause, Problem, problem_of, rule
from qlint.rules.framework.visit import Visit
from qlint.support import wording


@rule(
    "QL001",
    "error",
    "{n} {operator has|operators have} the wrong number of inputs or outputs",
    withholds="always",
    obscures="those operators",
)
def operand_count(visit: Visit) -> Iterator[Problem]:
    """An operator has too few or too many inputs or outputs.

    LiteRT refuses it, or crashes on the missing operand. No converter writes this, so the file
    was damaged or edited.

    Fix: convert the model again, or correct the tool that edited it.
    """
    for node in sorted(visit.survey.malformed, key=lambda node: node.position):
        row, op = node.row, node.op
        given = sum(tensor is not ABSENT for tensor in op.inputs)
        least, most = len(row.required), len(row.roles)
        if row.variadic:
            inputs = f"{least} or more"
        else:
            inputs = str(least) if least == most else f"{least} to {most}"
        outputs = "any number" if row.outputs is None else row.outputs
        expected = f"{inputs} in, {outputs} out"
        yield Problem(node, found=f"{given} in, {len(op.outputs)} out", expected=expected)


@rule(
    "QL002",
    "error",
    "{n} {constant has|constants have} less data than {its|their} shape needs",
    withholds="layers",
    obscures="the values of those constants",
)
def buffer_size(visit: Visit) -> Iterator[Problem]:
    """A constant's buffer is too small for its shape and type.

    LiteRT refuses the model. TFLite Micro reads whatever lies behind the buffer. The usual cause
    is a script that changed a tensor's type or shape and not its data.

    Fix: convert the model again, or correct the tool that edited it.
    """
    if "COMPRESSION_METADATA" in visit.model.metadata:  # TFLite Micro's look-up table compression
        return
    for tensor in visit.graph.suspect_tensors(lambda it: it.constant and not it.storage):
        if tensor.encoded or tensor.dtype not in BITS:
            continue
        needed = -(-tensor.elements * BITS[tensor.dtype] // 8)
        if tensor.size < needed and tensor in visit.graph.consumers:
            expected = f"{needed:,} bytes for {tensor.dtype} {wording.shape(tensor.shape)}"
            yield Problem(None, tensor, wording.count(tensor.size, "byte"), expected)


_OTHER_TYPE = Cause(
    "type", "{n} {value changes|values change} type on the way into or out of a subgraph", "warning"
)
_OTHER_PARAMETERS = Cause(
    "parameters",
    "{n} {value changes its|values change their} quantization on the way into or out of a subgraph",
)


@rule(
    "QL003",
    "error",
    "{n} {operator does|operators do} not match the subgraph that {it calls|they call}",
    causes="type parameters",
)
def call_mismatch(visit: Visit) -> Iterator[Problem]:
    """IF, WHILE or another call disagrees with the subgraph that it calls.

    Runtimes refuse a missing subgraph or another number of values. They copy the values that
    cross as raw bytes, so with other parameters on the far side the numbers silently change.

    Fix: give both sides the same types and parameters, with a QUANTIZE on one side if need be.
    """
    for node in visit.nodes(Trait.CALLS):
        for call in calls(node, visit.model.subgraphs):
            if isinstance(call, Breach):
                yield Problem(node, *call)
            else:
                yield from _check_crossing(visit, node, call)


def _check_crossing(visit: Visit, node: Node, crossing: Crossing) -> Iterator[Problem]:
    callee, arguments, results = crossing
    # A value that the callee only passes along may be labelled anyhow.
    pairs = [pair for pair in arguments if pair[1] in visit.graph.consumers]
    pairs += [pair for pair in results if pair[1] in visit.graph.producers]
    for here, there in pairs:
        place = f" in subgraph {callee.index}"
        if here.dtype != there.dtype and here is not ABSENT:
            yield Problem(node, here, there.dtype + place, here.dtype, _OTHER_TYPE)
        elif here.quantized and there.quantized and not same_parameters(here, there):
            found = parameters(there) + place
            yield Problem(node, here, found, parameters(here), _OTHER_PARAMETERS)


@rule(
    "QL004",
    "warning",
    "{n} signature {entry does|entries do} not match {its|their} subgraph",
    repair="points an entry at the one input or output that the signature leaves out.",
)
def signature_mismatch(visit: Visit) -> Iterator[Problem]:
    """A signature names a subgraph or a tensor that is not there, or not an input or output.

    Calling the model through that signature fails, or feeds or reads the wrong tensor, which has
    its own scale. Calling it by input and output index still works. Tools that add or remove the
    QUANTIZE at an edge often leave the signature behind.

    Fix: convert the model again, or update its signatures in the tool that edited it.
    """
    subgraphs = visit.model.subgraphs
    for number, signature in enumerate(visit.model.signatures):
        key = f"signature '{signature.key[:60]}'"
        if signature.subgraph >= len(subgraphs):
            found = f"{key}: subgraph {signature.subgraph}"
            yield Problem(None, ABSENT, found, f"0 to {len(subgraphs) - 1}")
            continue
        subgraph = subgraphs[signature.subgraph]
        for side, entries, ports in (
            ("input", signature.inputs, subgraph.inputs),
            ("output", signature.outputs, subgraph.outputs),
        ):
            named, right = {index for _, index in entries}, {port.index for port in ports}
            left_out = [port for port in ports if port.index not in named]
            for place, (name, index) in enumerate(entries):
                if index not in right:
                    tensor = subgraph.tensors[index] if index < len(subgraph.tensors) else ABSENT
                    meant = _meant_port(visit, tensor, left_out)
                    fix = PointSignature(number, side == "input", place, meant) if meant else None
                    found = f"{key}: {side} '{name[:60]}' is tensor {index}"
                    yield Problem(None, tensor, found, f"an {side} of its subgraph", fix=fix)


def _meant_port(visit: Visit, stale: Tensor, left_out: list[Tensor]) -> Tensor | None:
    """The only one left, or the only one with a conversion to the tensor, or with its shape."""
    near = (n for n in visit.graph.neighbours(stale) if Trait.CONVERTS in n.row.traits)
    joined = {tensor for node in near for tensor in (node.input, node.output)}
    choices = (
        left_out,
        [*filter(joined.__contains__, left_out)],
        [t for t in left_out if t.shape == stale.shape],
    )
    return next((ports[0] for ports in choices if len(ports) == 1), None)


@rule("QL005", "warning", "{n} {tensor is|tensors are} read, but never stored or computed")
def missing_data(visit: Visit) -> Iterator[Problem]:
    """An operand is not a constant, an input, a variable or another operator's output.

    LiteRT stops at that operator with "lacks data", unless the application fills the tensor in
    itself. Usually the weights were stripped from the file.

    Fix: lint the complete model, or convert it again.
    """
    graph = visit.graph
    orphans = {t for t in visit.model.tensors if not (t.constant or graph.has_source(t))}
    for node in graph.nodes if orphans else ():
        for tensor in node.operands("data", "weights", "bias", "kernel"):
            if tensor in orphans:
                orphans.remove(tensor)
                yield Problem(node, tensor, "no data", "a constant or a computed value")


_NEWER = Cause(
    "newer",
    "{n} {operator is|operators are} newer than qlint, and {was|were} not checked",
    "warning",
    "upgrade qlint.",
)
_MICRO_ONLY = Cause(
    "tflm-decode",
    "{n} {operator decodes|operators decode} compressed constants, which only TFLite Micro can do",
    "warning",
    "LiteRT refuses this model; give it the model from before compress().\n"
    "If the model is for TFLite Micro, say so with --target tflm.",
)
_UNDECODED = Cause(
    "undecoded",
    "the values of {n} compressed {constant|constants} could not be read or checked",
    help="lint the model from before it was compressed too.",
)


@rule(
    "QL006",
    "note",
    "{n} {operator was|operators were} not checked: qlint has no rules for {it|them}",
    causes="newer tflm-decode undecoded",
)
def unchecked_operator(visit: Visit) -> Iterator[Problem]:
    """An operator is custom, or one that qlint has no row for.

    Its tensors' own parameters are still checked, but not what its kernel assumes of them.

    What TFLite Micro's `compress()` puts behind a TFLM_DECODE is checked as the constant that it
    was, with its values if they are in look-up tables. LiteRT has no such operator, which is a
    warning unless `--target tflm` is given.

    Fix: check these operators against their own documentation.
    """
    compiled = set(visit.graph.compiled)
    for opcode, nodes in visit.graph.by_opcode.items():
        for node in nodes if nodes[0].row is NO_ROW else ():
            if opcode.startswith("OPERATOR_"):
                yield Problem(node, found=f"code {opcode.removeprefix('OPERATOR_')}", cause=_NEWER)
            elif node.op.custom_code == TFLM_DECODE:
                yield from _decoder_problems(visit, node)
            elif node not in compiled and not is_flex(node):
                yield Problem(node, found=node.op.custom_code or opcode)


def _decoder_problems(visit: Visit, node: Node) -> Iterator[Problem]:
    if "tflm" not in visit.policy.targets:
        yield Problem(node, found=TFLM_DECODE, cause=_MICRO_ONLY)
    for tensor in node.op.outputs:
        if not tensor.storage:
            yield Problem(node, tensor, "no look-up table that qlint can read", cause=_UNDECODED)


_NEWER_TYPE = _NEWER._replace(
    message="{n} {tensor has a type that is|tensors have types} newer than qlint, and "
    "{was|were} not checked"
)
_ELSEWHERE = Cause(
    "external",
    "the values of {n} {constant|constants} in other files could not be read or checked",
    help="lint the model as a file of its own, with these files in its folder.",
    withholds="nothing",
)


@rule(
    "QL007",
    "note",
    "{n} {tensor has|tensors have} a kind of quantization that was not checked",
    withholds="always",
    obscures="the layers beside those tensors",
    causes="newer external",
)
def unchecked_tensor(visit: Visit) -> Iterator[Problem]:
    """A tensor's type or quantization is unknown to qlint, or its values are out of reach.

    Custom and MX quantization details are not decoded. External weights are read only from the
    model's own folder, and only if they are not packed. A model that comes as bytes, through a
    pipe or in a container has no folder.

    Fix: check these tensors with the tool that wrote them.
    """
    for tensor in visit.graph.suspect_tensors(
        lambda it: it.dtype not in KNOWN or it.quantization.opaque or it.external_fault
    ):
        if tensor.dtype not in KNOWN:
            yield Problem(None, tensor, tensor.dtype.replace("_", " "), cause=_NEWER_TYPE)
        elif tensor.quantization.opaque:
            yield Problem(None, tensor, "custom or MX quantization")
        elif tensor.external_fault in ("unreachable", "packed"):
            yield Problem(None, tensor, f"in {_weights_file(tensor)}", cause=_ELSEWHERE)


def _weights_file(tensor: Tensor) -> str:
    return f"'{(tensor.external or '')[:100]}'"


@rule(
    "QL008",
    "error",
    "{n} {constant has its|constants have their} values in a file that is missing or too short",
    obscures="the values of those constants",
    circle=False,
)
def missing_weights(visit: Visit) -> Iterator[Problem]:
    """The model keeps weights in another file, which is not beside it or ends too soon.

    LiteRT refuses to load the model. The file was left behind when the model was copied, or is a
    Git LFS pointer.

    Fix: put the file, whole, in the model's folder.
    """
    for tensor in visit.graph.suspect_tensors(lambda tensor: tensor.external_fault):
        if tensor.external_fault in ("missing", "short"):
            state = "missing" if tensor.external_fault == "missing" else "too short"
            expected = f"a file of {tensor.offset + tensor.size:,} bytes or more"
            yield Problem(None, tensor, f"{_weights_file(tensor)} is {state}", expected)


_ON_LITERT = Cause(runtimes=frozenset({LITERT}))


@rule(
    "QL009",
    "error",
    f"{{n}} {{operator has a version|operators have versions}} that {NEWEST.title} lacks",
    circle=False,
    repair="gives the operator the version that its types need.",
)
def operator_version(visit: Visit) -> Iterator[Problem]:
    """An operator's version is one that the newest LiteRT release known to qlint does not have.

    LiteRT refuses to load the model, even if no operator uses that entry of its operator codes.
    TFLite Micro does not look at versions. For an older release, use `--target`.

    Fix: convert the model again with a released converter. If it is for a newer LiteRT, upgrade
      qlint.
    """
    for opcode, version in dict.fromkeys(visit.model.codes):
        if (known := versions(opcode)) and version not in known:
            nodes = [n for n in visit.graph.by_opcode.get(opcode, ()) if n.op.version == version]
            found, expected = f"version {version}", f"version {known[0]} to {known[-1]}"
            for node in nodes:
                fix = SetVersion(node, least_version(node))
                yield Problem(node, ABSENT, found, expected, _ON_LITERT, fix=fix)
            if not nodes:
                found, fix = f"{found} of unused {opcode}", SetVersion(None, 0)
                yield Problem(None, ABSENT, found, expected, _ON_LITERT, fix=fix)


_RANK = Cause(
    "rank",
    "{n} {operator has|operators have} more axes than LiteRT takes",
    help="merge neighbouring axes with a RESHAPE, and convert again.",
)


@rule(
    "QL010",
    "error",
    "{n} {operator has|operators have} shapes that do not fit together",
    circle=False,
    causes="rank",
)
def shape_mismatch(visit: Visit) -> Iterator[Problem]:
    """An input's shape does not fit a convolution's weights, a RESHAPE, or a kernel's rank.

    LiteRT refuses the model. A depth that does not fit usually means channels-first data. XNNPACK
    claims some operators with more than six axes, and then fails; LiteRT's own kernels run them.

    LiteRT works shapes out and ignores the stored ones. qlint reports a misfit only if it can
    follow the shape from the model's inputs, through convolutions, pools and elementwise operators.

    Fix: put a TRANSPOSE before a convolution with channels-first data, or correct the shape, and
      convert again.
    """
    yield from (Problem(node, *breach) for node, breach in shapes.misfits(visit.graph))
    yield from (problem_of(fault, _RANK) for fault in visit.faults(*shapes.RANKS))


@rule("QL011", "warning", "{n} Flex {operator needs|operators need} TensorFlow to run")
def flex_operator(visit: Visit) -> Iterator[Problem]:
    """An operator is one of TensorFlow's own, which the converter could not translate.

    LiteRT refuses the model unless the application links the Flex delegate, which is large, and
    TFLite Micro never runs it. With either runtime as a `--target`, that target refuses it.

    Fix: link the Flex delegate: the tensorflow package in Python, or
      tensorflow-lite-select-tf-ops on Android. Or replace these layers, and convert again.
    <no-flex>
    """
    if not any(placement.target.runtime for placement in visit.placements.values()):
        for node in filter(is_flex, visit.nodes("CUSTOM")):
            yield Problem(node, found=node.op.custom_code, expected="a builtin operator")


@rule(
    "QL012",
    "error",
    "{n} {operator comes|operators come} before the one that computes {its|their} input",
    circle=False,
)
def operator_order(visit: Visit) -> Iterator[Problem]:
    """An operator is listed before the one that computes its input.

    LiteRT's own kernels and TFLite Micro run the list from first to last, so the operator reads
    memory that nothing has written yet. XNNPACK hides this where it sorts the operators anew. It
    comes from a script that added an operator at the end of the list.

    Fix: in the script that edits the model, insert each operator before those that read its output.
    """
    nodes = visit.graph.nodes
    first_written = {t: node.op.index for node in reversed(nodes) for t in node.op.outputs}
    first_written.pop(ABSENT, None)
    for node in visit.nodes():
        for tensor in node.op.inputs:
            early = not tensor.constant and first_written.get(tensor, -1) >= node.op.index
            if early and not tensor.variable and tensor not in visit.graph.inputs:
                found = f"computed by op {first_written[tensor]}"
                yield Problem(node, tensor, found, "computed earlier")
