"""Finds the few layers that do the damage, by quantizing stretches of the float twin.

The error at each layer, which other tools print, only says where damage shows. A layer is blamed
here for what the output loses when that layer alone is quantized.
"""

import heapq
from collections.abc import Callable, Mapping, Sequence
from math import inf

from qlint.ir.graph import Node
from qlint.measure.twin import State, Twins
from qlint.report.accuracy import Damage

# The output's noise, as a share of its signal, with these layers changed in the float twin.
Trial = Callable[[Mapping[Node, State]], float]

MOST_CULPRITS = 10
MOST_TRIALS = 80  # in the search
MOST_RUNS = MOST_TRIALS + 2 * MOST_CULPRITS + 5  # with those that tell the causes apart
_NEGLIGIBLE = 0.03  # of the whole noise, or of the signal if that is less


def worst_layers(
    layers: Sequence[Node], state: State, trial: Trial, whole_noise: float, most_trials: int
) -> list[tuple[Node, float]]:
    """Halve the noisiest stretch until it is one layer, and go on with the next noisiest."""
    floor, trials = _NEGLIGIBLE * min(whole_noise, 1), 0
    stretches = [(-whole_noise, 0, len(layers))] if layers else []
    found: list[tuple[Node, float]] = []
    while stretches and len(found) < MOST_CULPRITS:
        quietness, start, stop = heapq.heappop(stretches)
        if -quietness <= floor:
            break
        if stop - start == 1:
            found.append((layers[start], -quietness))
        elif trials < most_trials or not found:
            if trials >= most_trials:
                stretches.clear()  # so that it goes straight down to one layer
            middle = (start + stop) // 2
            first = trial(dict.fromkeys(layers[start:middle], state))
            # If one half is harmless, the other has it all; but a culprit's figure is measured.
            inferred = first <= floor / 2 and stop - middle > 1
            second = -quietness if inferred else trial(dict.fromkeys(layers[middle:stop], state))
            trials += 2 - inferred
            heapq.heappush(stretches, (-first, start, middle))
            heapq.heappush(stretches, (-second, middle, stop))
    return sorted(found, key=lambda pair: -pair[1])


def causes(
    twins: Twins, noises: Mapping[Node, float], trial: Trial, has_better: bool
) -> dict[Node, Damage]:
    """Whatever gives half a layer's noise without the others. Rounding cannot be had alone."""
    found: dict[Node, Damage] = dict.fromkeys(noises, "rounding")

    def test(damage: Damage, state: State, suspects: list[Node]) -> None:
        # Noises add up, so one trial of them all clears most.
        together = trial(dict.fromkeys(suspects, state)) if len(suspects) > 2 else inf
        for node in suspects:
            if together > noises[node] / 4 and trial({node: state}) > noises[node] / 2:
                found[node] = damage

    if has_better:
        test("weights", State.ROUNDED_WEIGHTS, [node for node in noises if twins.constants[node]])
    rest = [node for node in noises if found[node] == "rounding" and twins.activations(node)]
    test("clipping", State.CLIPPED, rest)
    return found
