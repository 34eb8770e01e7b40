"""One measurement from start to end: the figures first, and then what explains them."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from qlint.ir.graph import Node
from qlint.ir.model import ABSENT
from qlint.measure import blame, recipes
from qlint.measure.constants import unrounded
from qlint.measure.loaded import Entry, Loaded, Port
from qlint.measure.protocol import Progress, Request
from qlint.measure.reference import LEAST_LIKENESS, OTHER_WEIGHTS, Reference
from qlint.measure.running import Arrays, Runner
from qlint.measure.samples import open_samples
from qlint.measure.scores import Score, decibels_of, holds_scores
from qlint.measure.twin import State, Twins, is_rounded
from qlint.report.accuracy import Accuracy, Culprit, Figures, Loss
from qlint.support.errors import ModelError

# Gives a model's outputs for one sample, which is the `done`th of `total`.
Run = Callable[[Entry, Arrays, int, int], Arrays]
Start = Callable[[], Run]  # loads a model afresh, since a streaming one remembers its samples

# The search runs many models, so it takes only the samples that suffer most: as many as this many
# multiply-accumulates pay for, within these bounds.
_SEARCH_MACS, _SEARCH_SAMPLES = 2.5e8, (2, 16)
# A trial also costs about this many of them for each weight that it loads. All the trials get:
_LOADING_MACS, _ALL_TRIALS_MACS = 200, 1e12
_REMEMBERED_BYTES = 1 << 20
_FAINT = "the output '{}' stays near 0 on all these samples, so they say little of it"


class _Compared(NamedTuple):
    loss: Loss
    hardest: Mapping[tuple[int, int], list[Arrays]]  # by an output's subgraph and tensor
    gaps: Sequence[str]


def _remembering(start: Start) -> Start:
    """After one pass over the samples, later ones get its outputs, if those are small."""
    known: dict[tuple[Entry, int], Arrays] = {}
    size = 0

    def restart() -> Run:
        if known and size <= _REMEMBERED_BYTES:
            return lambda entry, inputs, done, total: known[entry, done]
        run = start()

        def record(entry: Entry, inputs: Arrays, done: int, total: int) -> Arrays:
            nonlocal size
            outputs = run(entry, inputs, done, total)
            if (size := size + sum(it.nbytes + 200 for it in outputs)) <= _REMEMBERED_BYTES:
                known[entry, done] = outputs
            return outputs

        return record

    return restart


class Measurement:
    def __init__(self, request: Request, progress: Progress) -> None:
        self._request, self._sampling, self._progress = request, request.sampling, progress
        self._model = model = Loaded(request.model, request.path)
        self._graph = model.graph
        # A repaired model gets its original's samples, which go by the ranges of the inputs.
        self._source = Loaded(request.made_from, request.path) if request.made_from else model
        samples = open_samples(request.sampling, self._source, 8 if request.figures_only else 16)
        own = {entry.subgraph: entry for entry in model.entries}
        samples.by_entry = {own[entry.subgraph]: it for entry, it in samples.by_entry.items()}
        self._samples = samples
        source = request.sampling.reference
        self._reference = Reference(source, model) if source is not None else None
        self._quantizer = recipes.quantizer_for(model.graph)
        self._trained_rounded = self._quantizer == "tensorflow-qat"
        macs = sum(max(node.macs, 0) for node in self._graph.nodes)
        self._kept = int(np.clip(_SEARCH_MACS // max(macs, 1), *_SEARCH_SAMPLES))
        weights = sum(tensor.elements for tensor in self._graph.model.tensors if tensor.constant)
        trial_macs = self._kept * macs + _LOADING_MACS * weights
        self._most_trials = min(int(_ALL_TRIALS_MACS // max(trial_macs, 1)), blame.MOST_TRIALS)
        outputs = (port.tensor for entry in self._samples.entries for port in entry.outputs)
        self._has_scores = any(holds_scores(self._graph, tensor) for tensor in outputs)

    def results(self) -> Iterator[Accuracy]:
        """Each result holds all of the one before it, so a failure later on loses little."""
        reference, samples = self._reference, self._samples
        # Made-up samples leave ranges that real ones keep to, so their clipping does not count.
        clips = samples.synthetic and not reference
        request, source = self._request, self._model if reference else self._source
        twins = Twins(source, reference.original if reference else None, clips)
        guessed = Twins(self._model, partial(unrounded, self._graph), clips)
        truth = partial(self._reference_runner, reference) if reference else self._twin(twins)
        truth = _remembering(truth)
        own = self._runner(self._model.runnable(), "the model")
        measured, estimated = self._compare(truth(), own, samples.entries), None
        del own
        self._refuse_mistakes(measured.loss)
        # Weights that were trained rounded have lost nothing.
        guesses = not (reference or self._trained_rounded or request.figures_only)
        if guesses and any(twins.constants.values()):
            estimated = self._compare(self._twin(guessed)(), truth(), samples.entries)
        accuracy = Accuracy(
            reference.name if reference else None,
            samples.count,
            samples.synthetic,
            self._quantizer,
            self._allowing_for_training(measured.loss),
            estimated.loss if estimated else None,
            tuple(samples.assumed),
            (*samples.gaps, *measured.gaps),
        )
        yield accuracy
        if request.figures_only:
            return
        explained = self._explain(measured._replace(loss=accuracy.measured), twins, truth)
        yield (accuracy := accuracy._replace(measured=explained))
        if estimated:
            explained = self._explain(estimated, guessed, self._twin(guessed), only_weights=True)
            yield (accuracy := accuracy._replace(estimated=explained))
        if self._request.by_layer:
            yield accuracy._replace(layers=self._by_layer(twins, measured))

    def _allowing_for_training(self, loss: Loss) -> Loss:
        """Training with quantization may rely on clipping, which the twin does not do."""
        if self._reference or not self._trained_rounded or loss.worst.verdict != "ruined":
            return loss
        clipping = self._twin(Twins(self._model, None, always_clips=True))()
        own = self._runner(self._model.runnable(), "the model")
        if self._compare(clipping, own, self._samples.entries).loss.worst.verdict == "ruined":
            return loss
        milder = (
            it._replace(verdict="doubtful") if it.verdict == "ruined" else it for it in loss.outputs
        )
        return Loss(tuple(milder))

    def _runner(self, model: bytes, name: str) -> Run:
        runner = Runner(model, name, self._progress)
        return lambda entry, inputs, done, total: runner.run(entry.subgraph, inputs, done, total)

    def _twin(self, twins: Twins) -> Start:
        return lambda: self._runner(twins.build(State.FLOAT), "the model's float twin")

    def _reference_runner(self, reference: Reference) -> Run:
        pairs = {entry: reference.counterpart(entry) for entry in self._samples.entries}
        theirs = self._runner(reference.loaded.runnable(), "the reference")

        def run(entry: Entry, inputs: Arrays, done: int, total: int) -> Arrays:
            other, input_places, output_places = pairs[entry]
            outputs = theirs(other, [inputs[place] for place in input_places], done, total)
            return [outputs[place] for place in output_places]

        return run

    def _score(self, entry: Entry, port: Port) -> Score:
        name = f"{entry.key}/{port.name}" if len(self._model.entries) > 1 else port.name
        ranks_all = self._sampling.min_agreement is not None and not self._has_scores
        return Score(self._graph, port, name, ranks_all)

    def _compare(self, truth: Run, other: Run, entries: Sequence[Entry]) -> _Compared:
        figures: list[Figures] = []
        hardest, gaps = {}, []
        for entry in entries:
            scores = [self._score(entry, port) for port in entry.outputs]
            heaps: list[list[tuple[float, int, Arrays]]] = [[] for _ in scores]
            total = self._samples.runs(entry)
            for number, inputs in enumerate(self._samples.feeds(entry)):
                # If neither runs, it is the model that should be named.
                got, right = (run(entry, inputs, number, total) for run in (other, truth))
                for score, heap, *pair in zip(scores, heaps, right, got, strict=True):
                    push = heapq.heappush if len(heap) < self._kept else heapq.heappushpop
                    push(heap, (score.add(*pair), -number, inputs))
            for port, score, heap in zip(entry.outputs, scores, heaps, strict=True):
                if not score.is_empty:
                    figures.append(score.figures(self._sampling))
                    gaps += [_FAINT.format(port.name[:60])] if score.is_faint else []
                    hardest[entry.subgraph, port.tensor.index] = [inputs for *_, inputs in heap]
        if not figures:
            raise ModelError("the float model gives only NaN, or nothing, on these samples")
        return _Compared(Loss(tuple(figures)), hardest, gaps)

    def _refuse_mistakes(self, loss: Loss) -> None:
        reference, agreements = self._reference, {it.agreement for it in loss.outputs}
        if self._sampling.min_agreement is not None and agreements == {None}:
            raise ModelError("--min-agreement cannot be used: no output has several scores to rank")
        # Other weights can still compute the same, as after rotating or equalizing them.
        if reference and loss.worst.snr_db < 10 and reference.likeness < LEAST_LIKENESS:
            raise reference.unusable(OTHER_WEIGHTS)

    def _worst(self, compared: _Compared) -> tuple[Entry, int, list[Arrays]]:
        """The worst output's entry, its place there, and the samples that it does worst on."""
        worst = compared.loss.worst
        entry = next(it for it in self._samples.entries if it.subgraph == worst.subgraph)
        place = [port.tensor.index for port in entry.outputs].index(worst.tensor)
        return entry, place, compared.hardest[worst.subgraph, worst.tensor]

    def _explain(
        self, compared: _Compared, twins: Twins, truth: Start, only_weights: bool = False
    ) -> Loss:
        loss, state = compared.loss, State.ROUNDED_WEIGHTS if only_weights else State.QUANTIZED
        if loss.worst.verdict == "healthy":
            return loss
        entry, place, feeds = self._worst(compared)
        trials = 0

        def outputs(usual: State, others: Mapping[Node, State]) -> Arrays:
            nonlocal trials
            run = self._runner(twins.build(usual, others), "parts of the model")
            trials += 1
            return [run(entry, inputs, trials, blame.MOST_RUNS)[place] for inputs in feeds]

        def trial(others: Mapping[Node, State], usual: State = State.FLOAT) -> float:
            score = self._score(entry, entry.outputs[place])
            for pair in zip(right, outputs(usual, others), strict=True):
                score.add(*pair)
            return score.relative_noise

        right = outputs(State.FLOAT, {})
        elsewhere = {it.subgraph for it in self._model.entries} - {entry.subgraph}
        layers = [node for node in twins.layers() if node.op.subgraph not in elsewhere]
        if only_weights:
            layers = [node for node in layers if twins.constants[node]]
        found = blame.worst_layers(layers, state, trial, trial({}, state), self._most_trials)
        if not found:
            return loss
        has_better = self._reference is not None
        causes = {} if only_weights else blame.causes(twins, dict(found), trial, has_better)
        named = self._graph.short_name
        culprits = tuple(
            Culprit(
                *node.position, named(node.layer), decibels_of(noise), causes.get(node, "weights")
            )
            for node, noise in found
        )
        nodes = [node for node, _ in found]
        spared = twins.build(state, dict.fromkeys(nodes, State.FLOAT))
        after = self._compare(
            truth(), self._runner(spared, "the model with layers spared"), [entry]
        )
        same = next(it for it in after.loss.outputs if it.tensor == loss.worst.tensor)
        recipe = recipes.sparing(self._graph, nodes, self._quantizer)
        return Loss(loss.outputs, culprits, same, recipe)

    def _by_layer(self, twins: Twins, compared: _Compared) -> dict[tuple[int, int], float]:
        """What is left of each layer's signal, on the samples that suffer most."""
        entry, _, feeds = self._worst(compared)
        nodes = [
            node
            for node in self._graph.nodes
            if node.op.subgraph == entry.subgraph and self._graph.stored(node.output) is ABSENT
            if node.output.dtype == "float32" or is_rounded(node.output)
        ]
        outputs = {entry.subgraph: [node.output for node in nodes]}
        right, got = (
            self._runner(twins.build(state, outputs=outputs), "the model layer by layer")
            for state in (State.FLOAT, State.QUANTIZED)
        )
        scores = [Score(self._graph, Port("", node.output), "") for node in nodes]
        for number, inputs in enumerate(feeds):
            sides = (run(entry, inputs, number, len(feeds)) for run in (right, got))
            for score, *pair in zip(scores, *sides, strict=True):
                score.add(*pair)
        return {
            node.position: decibels_of(score.relative_noise)
            for node, score in zip(nodes, scores, strict=True)
        }
