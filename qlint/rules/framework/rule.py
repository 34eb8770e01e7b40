"""What a rule is: one decorated function that yields the problems it sees in a `Visit`.

Its docstring is its documentation: a summary line, why it matters, and after `Fix:` the help.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from inspect import cleandoc
from typing import NamedTuple

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.report.findings import Level, RuleInfo
from qlint.rules.framework.visit import Visit

# A code's first digit is its family's place here. Families run in this order.
FAMILIES = ("structure", "parameters", "granularity", "operators", "ranges", "policy", "target")


class Cause(NamedTuple):
    """Problems of one rule with equal causes are one finding. Empty fields mean the rule's."""

    key: str = ""
    message: str = ""  # see `wording.inflect`; never text from the model
    level: Level | None = None
    help: str = ""
    litert_only: bool = False  # TFLite Micro runs it rightly
    target: str | None = None


USUAL = Cause()


class Problem(NamedTuple):
    node: Node | None  # None: the operator that uses or makes the tensor, if any
    tensor: Tensor = ABSENT
    found: str = ""
    expected: str = ""
    cause: Cause = USUAL
    harm: float = 0.0  # orders the sites, worst first
    details: tuple[tuple[str, str], ...] = ()


RuleFunction = Callable[[Visit], Iterable[Problem]]


class Rule:
    def __init__(
        self,
        check: RuleFunction,
        code: str,
        level: Level,
        message: str,
        withholds: bool,
        circle: bool,
        needs: tuple[str, ...],
    ) -> None:
        self.needs = needs
        self.check = check
        self.code = code
        self.name = check.__name__.replace("_", "-")
        self.family = FAMILIES[int(code[2])]
        self.level = level
        self.message = message
        self.withholds = withholds
        self.circle = circle

    @cached_property
    def info(self) -> RuleInfo:
        prose, _, fix = cleandoc(self.check.__doc__ or "").partition("\n\nFix: ")
        summary, _, why = prose.partition("\n\n")
        paragraphs = "\n\n".join(" ".join(part.split()) for part in why.split("\n\n"))
        # An indented line continues the one before it.
        steps = "\n".join(" ".join(step.split()) for step in fix.replace("\n ", " ").splitlines())
        identity = self.code, self.name, self.family, self.level
        return RuleInfo(*identity, summary, paragraphs, steps, self.circle)


REGISTERED: list[Rule] = []


def rule(
    code: str,
    level: Level,
    message: str,
    *,
    withholds: bool = False,
    circle: bool = True,
    needs: Iterable[str] = (),
) -> Callable[[RuleFunction], RuleFunction]:
    """Register a rule, named after its function.

    `withholds`: what it reports is hidden from later rules, so that one fault is one finding.
    `circle`: False for what only TFLite's kernels assume.
    `needs`: it runs only if one of these options is given; see `Policy.demands`.
    """

    def register(check: RuleFunction) -> RuleFunction:
        REGISTERED.append(Rule(check, code, level, message, withholds, circle, tuple(needs)))
        return check

    return register
