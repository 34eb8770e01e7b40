"""`--fix` for one model: edit it until no rule proposes more, and keep what is proved."""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property

import numpy as np

from qlint.analysis.policy import Sampling
from qlint.config.settings import Settings
from qlint.ir import edits
from qlint.ir.graph import Graph
from qlint.measure.loaded import Loaded
from qlint.measure.protocol import Progress
from qlint.measure.reference import LEAST_LIKENESS, OTHER_WEIGHTS, Reference
from qlint.repair.apply import apply
from qlint.repair.proof import Prover
from qlint.report.findings import LEVELS, ModelReport
from qlint.report.fixed import Applied, Fixed
from qlint.rewrite.whole import Original
from qlint.runner.model import Proposal, all_findings
from qlint.support import wording
from qlint.support.errors import ModelError

# Lints some bytes in the model's place, with its ignores and baseline. With a list, it adds the
# proposals of what is shown, and does not run the model.
Lint = Callable[[bytes, Graph, list[Proposal] | None], ModelReport]

_MOST_ROUNDS = 20
_NO_REFERENCE = (
    "{} needs --reference FLOAT_MODEL to be repaired: the file has lost the true values, so "
    "splitting or raising its scales would gain nothing"
)


class Fixer:
    def __init__(
        self,
        data: bytes,
        path: str | None,
        graph: Graph,
        settings: Settings,
        sampling: Sampling,
        lint: Lint,
        progress: Progress | None,
    ) -> None:
        """`path` is where external weights lie beside, and `sampling` is for the proof."""
        self._data, self._path, self._graph = data, path, graph
        self._settings, self._sampling, self._lint = settings, sampling, lint
        self._progress = progress

    @np.errstate(all="ignore")  # an absurd scale is a finding, not a warning from NumPy
    def report(self) -> ModelReport:
        """The report on the repaired model, or on the given one if nothing could be repaired."""
        proposals: list[Proposal] = []
        title = self._lint(self._data, self._graph, proposals).title
        lacking = {p.rule for p in proposals if not self._is_possible(p)}
        gaps = [_NO_REFERENCE.format(code) for code in sorted(lacking)]
        reference, report = self._open_reference(), None  # a wrong one stops the run
        if rules := sorted({p.rule for p in proposals if self._is_possible(p)}):
            report = self._best(rules, reference, gaps)
        report = report or self._lint(self._data, self._graph, None)
        report.gaps += (f"{title}: {gap}" for gap in gaps)
        return report

    def _best(
        self, rules: list[str], reference: Reference | None, gaps: list[str]
    ) -> ModelReport | None:
        """All the repairs, or else all but one rule's, since one may spoil the others."""
        failure, runs = "", self._graph.model.format == "tflite"
        prover = Prover(self._data, self._path, self._sampling, self._progress) if runs else None
        for left_out in ([], *([code] for code in rules if len(rules) > 1)):
            try:
                report = self._attempt(left_out, reference, prover)
            except ModelError as error:
                failure = failure or str(error)
                continue
            gaps += (f"{code} was not repaired: {failure}" for code in left_out)
            return report
        gaps.append(f"{wording.listing(rules)} could not be repaired: {failure}")
        return None

    def _attempt(
        self, left_out: Collection[str], reference: Reference | None, prover: Prover | None
    ) -> ModelReport:
        data, applied, may_cost, original = self._data, [], False, None
        for _ in range(_MOST_ROUNDS):
            model, proposals = Loaded(data, self._path), list[Proposal]()
            self._lint(data, model.graph, proposals)
            proposals = [p for p in proposals if self._is_possible(p) and p.rule not in left_out]
            if not (wanted := [proposal.edit for proposal in proposals]):
                break
            original = original or Original(data, model.as_stored())
            done = apply(model.document, model.graph, wanted, reference and reference.of(model))
            if not any(done):
                break
            for (rule, site, edit), words in zip(proposals, done, strict=True):
                if words:
                    applied.append(Applied(rule, site.opcode, site.label, words, site.short_name))
                    may_cost |= edits.may_cost(edit)
            data = original.rewritten(model.document)
        else:
            raise ModelError(f"there was still more to repair after {_MOST_ROUNDS} rounds of edits")
        if not applied:
            raise ModelError("no weights in the --reference model match those of these layers")
        proof = prover.prove(data, may_cost) if prover else None
        report = self._lint(data, model.graph, None)
        if added := list(self._added(report)):
            raise ModelError(
                f"the repaired model would have a new finding, {wording.listing(added)}"
            )
        report.fixed = Fixed(data, tuple(applied), proof)
        return report

    def _added(self, report: ModelReport) -> Iterator[str]:
        """What was only withheld before is not new. The proof has judged the accuracy."""
        for finding in report.findings:
            before = self._known.get((finding.code, finding.target), -1)
            if LEVELS.index(finding.level) > before and finding.rule.family != "accuracy":
                yield f"{finding.code} {finding.rule.name}"

    def _is_possible(self, proposal: Proposal) -> bool:
        return self._sampling.reference is not None or not edits.needs_reference(proposal.edit)

    def _open_reference(self) -> Reference | None:
        if (source := self._sampling.reference) is None:
            return None
        reference = Reference(source, Loaded(self._data, self._path))
        if reference.likeness < LEAST_LIKENESS:
            raise reference.unusable(OTHER_WEIGHTS)
        return reference

    @cached_property
    def _known(self) -> dict[tuple[str, str | None], int]:
        """The level of each rule's findings in the given model, with nothing withheld."""
        return all_findings(self._graph, self._settings)
