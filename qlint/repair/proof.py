"""Runs a repaired model on LiteRT beside the original, before anything is written."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from qlint.analysis.policy import Sampling
from qlint.measure.process import measure
from qlint.measure.protocol import Progress, Request
from qlint.report.accuracy import Accuracy
from qlint.report.fixed import Proof
from qlint.support.errors import ModelError

_SAME_WITHIN_DB = 0.5  # what rounding otherwise moves a figure by
_EXACT_DB = 60  # above which a difference is float32's own


class Prover:
    """Both models are held to the reference, or else to what the original's parameters say."""

    def __init__(
        self, data: bytes, path: str | None, sampling: Sampling, progress: Progress | None
    ) -> None:
        # The usual bounds tell a cost from a ruin. A minimum is for the findings to judge.
        unbounded = sampling._replace(min_snr=None, min_agreement=None)
        self._request = Request(data, path, unbounded, figures_only=True)
        self._progress = progress
        # The original runs while it is being repaired.
        pool = ThreadPoolExecutor(1)
        self._before = pool.submit(self._original)
        pool.shutdown(wait=False)

    def prove(self, repaired: bytes, may_cost: bool) -> Proof:
        """`may_cost`: an edit trades precision for a policy, or for another runtime."""
        accuracy, twin = self._measure(repaired)
        original, after = self._before.result(), accuracy.measured.worst
        against, samples = accuracy.reference or twin, accuracy.sample_words
        if isinstance(original, ModelError):
            if may_cost and after.verdict == "ruined":
                raise ModelError(f"the repaired model would be far from {against}: {after.words}")
            return Proof(against, samples, None, str(original), after)
        for old, new in zip(original.outputs, accuracy.outputs, strict=False):
            worse = new.snr_db < min(old.snr_db - _SAME_WITHIN_DB, _EXACT_DB)
            if worse and (new.verdict == "ruined" or not may_cost):
                change = f"{new.words}, where the original has {old.words}"
                raise ModelError(f"the repaired model would be further from {against}: {change}")
        return Proof(against, samples, original.measured.worst, None, after)

    def _measure(self, repaired: bytes) -> tuple[Accuracy, str]:
        """With the name of the twin. A fault such as a missing scale leaves the original none."""
        request = self._request._replace(model=repaired)
        with suppress(ModelError):
            held_to_original = request._replace(made_from=self._request.model)
            return measure(held_to_original, self._progress), "the original's float twin"
        return measure(request, self._progress), "its float twin"

    def _original(self) -> Accuracy | ModelError:
        try:
            return measure(self._request, None)
        except ModelError as error:
            return error
