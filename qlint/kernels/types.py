"""The words in which a runtime's types are written down. See `litert` and `tflm`."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.kernels.fact import Breach, Fact, subject
from qlint.support import wording

Tensors = Callable[[Node], Sequence[Tensor]]

# How rows name operands. Those of one combination are joined by `/`, as their types are.
_OPERANDS: dict[str, Callable[[Node], Tensor]] = {
    "input": subject,
    "weights": lambda node: node.weights,
    "table": lambda node: node.weights,
    "bias": lambda node: node.bias,
    "output": lambda node: node.output,
}


def at(*positions: int) -> Tensors:
    return lambda node: tuple(map(node.operand, positions))


def input_and_output(node: Node) -> Sequence[Tensor]:
    return node.input, node.output


def data_and_outputs(node: Node) -> Sequence[Tensor]:
    return node.data + node.op.outputs


def takes(
    opcodes: str,
    what: str,
    combinations: str,
    fails: Mapping[str, str],
    types: str = "",
    tensors: Tensors | None = None,
    judged: Collection[str] = (),
) -> Fact:
    """The types that some operands may have. With `judged`, nothing is said of any others."""
    allowed = combinations.split()
    choices = wording.listing(allowed, "or", most=len(allowed))

    def check(node: Node) -> Iterator[Breach]:
        operands = tensors(node) if tensors else [_OPERANDS[name](node) for name in what.split("/")]
        dtypes = [tensor.dtype for tensor in operands]
        found = "/".join(dtypes)
        if found in allowed or ABSENT in operands:
            return
        if not judged or all(dtype in judged for dtype in dtypes):
            fitting = max(_agreeing(dtypes, combination) for combination in allowed)
            yield Breach(operands[fitting], f"{found} {what}", choices)

    requirement = f"the {what} must be {choices}"
    return Fact("operator-types", opcodes, types, requirement, check, fails, only_types=True)


def _agreeing(dtypes: list[str], combination: str) -> int:
    return next(n for n, dtype in enumerate(combination.split("/")) if dtype != dtypes[n])
