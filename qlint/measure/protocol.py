"""What passes between qlint and the child process that runs a model."""

from collections.abc import Callable
from typing import NamedTuple

from qlint.analysis.policy import Sampling


class Request(NamedTuple):
    model: bytes
    path: str | None  # beside which its external weights lie
    sampling: Sampling
    by_layer: bool = False  # each layer's figure is wanted too
    figures_only: bool = False  # no estimate, and no blame
    made_from: bytes | None = None  # the model whose float twin it is held to, if not its own


class Step(NamedTuple):
    """What the child is about to do. It also sends each `Accuracy` so far, or a `ModelError`."""

    doing: str  # completes "while ..."
    done: int = 0
    total: int = 0


FINISHED = Step("")

Progress = Callable[[Step], None]

TIMED_OUT = "Timeout ("  # how `faulthandler` begins its last words
