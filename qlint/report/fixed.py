"""What `--fix` did to a model. docs/fixing.md describes it."""

from typing import NamedTuple

from qlint.report.accuracy import Figures
from qlint.support import wording


class Applied(NamedTuple):
    """One edit. Its layer is named as in the model that was given, and is untrusted."""

    rule: str
    opcode: str | None
    layer: str
    edit: str
    short_name: str


class Proof(NamedTuple):
    """The worst output on LiteRT, before and after."""

    against: str  # in words; untrusted
    samples: str  # likewise
    before: Figures | None
    failure: str | None  # why there is no figure before
    after: Figures


class Fixed(NamedTuple):
    data: bytes  # empty once the command has written it
    edits: tuple[Applied, ...]
    proof: Proof | None  # None for Circle, which LiteRT does not run
    path: str | None = None

    @property
    def rules(self) -> list[str]:
        return sorted({edit.rule for edit in self.edits})

    @property
    def headline(self) -> str:
        """Untrusted text."""
        edits = wording.count(len(self.edits), "edit")
        where = f", written to {self.path}" if self.path else ""
        return edits + where

    def lines(self) -> list[str]:
        """What a report says under the edits. Untrusted text."""
        if not (proof := self.proof):
            return ["It was linted again, but not run: LiteRT does not run Circle models."]
        return [
            f"On {proof.samples}, against {proof.against}:",
            f"before: {proof.before.words if proof.before else proof.failure}",
            f"after:  {proof.after.words}",
        ]
