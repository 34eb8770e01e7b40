"""What a rule is: one decorated function that yields the problems it sees in a `Visit`.

Its docstring is its documentation: a summary line, why it matters, and after `Fix:` the help.
In any help, a line `<topic>` stands for that topic in `qlint.remedies.table`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from inspect import cleandoc
from typing import Literal, NamedTuple, get_args

from qlint.analysis.policy import Demand
from qlint.ir.edits import Edit
from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.kernels.fact import RUNTIMES
from qlint.kernels.survey import Fault
from qlint.report.findings import Level, RuleInfo
from qlint.rules.framework.visit import Visit

# A code's first digit is its family's place here. Families run in this order.
FAMILIES = (
    "structure",
    "parameters",
    "granularity",
    "operators",
    "ranges",
    "policy",
    "target",
    "accuracy",
)

# What the engine keeps from later rules once a problem is shown, so that one fault is one finding:
# the tensor alone, or the layers on either side too. With "always" it keeps those layers from them
# even if the problem is hidden, since no rule could make sense of them.
Withholds = Literal["nothing", "tensor", "layers", "always"]


class Cause(NamedTuple):
    """Problems of one rule with equal causes are one finding. Empty fields mean the rule's."""

    key: str = ""
    message: str = ""  # see `wording.inflect`; never text from the model
    level: Level | None = None
    help: str = ""
    runtimes: frozenset[str] = RUNTIMES  # that fail on it. For the others it is a warning.
    target: str | None = None
    withholds: Withholds | None = None


USUAL = Cause()


class Problem(NamedTuple):
    node: Node | None  # None: the operator that uses or makes the tensor, if any
    tensor: Tensor = ABSENT
    found: str = ""
    expected: str = ""
    cause: Cause = USUAL
    harm: float = 0.0  # orders the sites, worst first
    details: tuple[tuple[str, str], ...] = ()
    also: tuple[Tensor, ...] = ()  # that have the same fault, and are withheld with `tensor`
    fix: Edit | None = None  # what `--fix` does about it


def problem_of(fault: Fault, cause: Cause = USUAL) -> Problem:
    """The problem that a breach of the kernel table is."""
    return Problem(fault.node, *fault.breach, cause._replace(runtimes=fault.runtimes))


RuleFunction = Callable[[Visit], Iterable[Problem]]
REGISTERED: list["Rule"] = []


@dataclass(eq=False, repr=False)
class Rule:
    """Decorates the function that it is named after."""

    code: str
    level: Level
    message: str
    withholds: Withholds = "nothing"
    repair: str = ""  # what `--fix` does with the problems that carry a `fix`
    obscures: str = ""  # what its fault keeps from being checked; said if the finding is hidden
    circle: bool = True  # False for what only TFLite's kernels assume
    needs: Sequence[Demand] = ()  # it runs only if one of these is asked for
    guards: bool = False  # it says that a demand could not be judged, so `select` keeps it on
    by_value: bool = False  # for a baseline, another value found is another fault
    as_whole: bool = False  # for a baseline, the fault is the model's, whichever sites show it
    unprovable: bool = False  # while its error lasts, `--fix` cannot prove another repair
    causes: str = ""  # the keys of its causes, for `--explain`; OPERATOR stands for operator types

    def __call__(self, check: RuleFunction) -> RuleFunction:
        if unknown := set(self.needs).difference(get_args(Demand)):
            raise ValueError(f"{self.code} needs {unknown}, which nothing can ask for")
        self.check = check
        self.name = check.__name__.replace("_", "-")
        self.family = FAMILIES[int(self.code[2])]
        REGISTERED.append(self)
        return check

    def withheld_for(self, cause: Cause) -> Withholds:
        # What is only a warning leaves the layers beside it to be judged.
        mild = self.withholds == "layers" and cause.level
        return cause.withholds or ("tensor" if mild else self.withholds)

    @cached_property
    def fix(self) -> str:
        """With its `<topic>` lines not yet filled in."""
        text = cleandoc(self.check.__doc__ or "").partition("\n\nFix: ")[2]
        # An indented line continues the one before it.
        return "\n".join(" ".join(step.split()) for step in text.replace("\n ", " ").splitlines())

    @cached_property
    def info(self) -> RuleInfo:
        from qlint.remedies.choosing import fill_in  # late: a run with no findings needs none

        prose = cleandoc(self.check.__doc__ or "").partition("\n\nFix: ")[0]
        summary, _, why = prose.partition("\n\n")
        paragraphs = "\n\n".join(" ".join(part.split()) for part in why.split("\n\n"))
        steps = fill_in(self.fix, None)
        identity = self.code, self.name, self.family, self.level
        regression = "against" in self.needs
        return RuleInfo(*identity, summary, paragraphs, steps, self.circle, regression, self.repair)


rule = Rule  # reads better as a decorator
