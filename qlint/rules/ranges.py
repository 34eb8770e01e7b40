"""QL4xx: parameters that are legal, and destroy the result."""

from collections.abc import Callable, Iterator

from qlint.analysis.measures import eight_bit_step, variance_terms
from qlint.ir.dtypes import NARROW
from qlint.ir.graph import Node
from qlint.ir.model import ABSENT, Tensor
from qlint.ir.ops import Trait
from qlint.ir.quantization import real_range, same_parameters
from qlint.rules.framework.rule import USUAL, Cause, Problem, rule
from qlint.rules.framework.visit import Visit
from qlint.support.wording import count, number

_COARSEST_SCORE_STEP = 1 / 8


def _range_text(tensor: Tensor) -> str:
    low, high = real_range(tensor)
    return f"range {low:.3g} to {high:.3g}"


@rule(
    "QL401",
    "warning",
    "{n} {concatenation joins|concatenations join} scores to large values, which drown them out",
    withholds="layers",
)
def scores_share_scale(visit: Visit) -> Iterator[Problem]:
    """Scores from 0 to 1 are concatenated with large values, such as boxes in pixels.

    One scale must then cover both. With a step near or above 1, every score becomes 0 on every
    runtime, and the detector finds nothing. It is the usual fault of an int8 YOLO export.

    Fix: return boxes and scores as two outputs (check their order afterwards), or divide the boxes
      by the image size so that they run from 0 to 1.
    """
    if "CONCATENATION" not in visit.graph.by_opcode:
        return
    scores: dict[Tensor, Node | None] = {}  # each with the CONCATENATION it has passed, if any
    for node in visit.nodes("LOGISTIC", "SOFTMAX", "MUL", Trait.MOVES, Trait.CONVERTS):
        carried = [tensor for tensor in node.data if tensor in scores]
        if node.opcode in ("LOGISTIC", "SOFTMAX"):
            scores[node.output] = None
        elif carried and (node.opcode != "MUL" or len(carried) == 2):
            join = node if node.opcode == "CONCATENATION" else scores[carried[0]]
            step = node.output.quantization.scale
            if join and step > _COARSEST_SCORE_STEP:
                found = f"scale {number(step)}: {count(round(1 / step) + 1, 'level')} for scores"
                yield Problem(join, node.output, found, "a scale near 0.0039", harm=step)
            else:
                scores.update(dict.fromkeys(node.op.outputs, join))


_COARSEST_LOGIT_STEP = 16  # neighbouring levels are then e^16 apart in probability
_COPIES = Trait.MOVES, Trait.CONVERTS
_LOST = Cause(
    "lost",
    "{n} attention {mask has|masks have} been quantized to nothing, and {hides|hide} no token",
    help="mask with a small number, and calibrate on samples that have padding.\n<small-mask>",
)


@rule(
    "QL402",
    "warning",
    "{n} SOFTMAX {input is|inputs are} scaled for a huge mask, so the real logits round to nothing",
    withholds="layers",
    causes="lost",
)
def mask_swamps_logits(visit: Visit) -> Iterator[Problem]:
    """An attention mask of a huge negative number, such as -1e9, cannot be quantized.

    Either it sets the scale of the SOFTMAX input. All real logits then round to one value, and
    attention becomes a plain average. Or calibration skips it as infinite, as with Hugging Face's
    mask of the least float32. The mask then has no range and hides nothing, so the model attends to
    padding or to later tokens. Both are wrong on every runtime.

    Fix: mask with a small number, such as -12 below the lowest logit, and convert again.
    """
    seen: set[Tensor] = set()
    behind: set[Tensor] = set()
    for node in visit.nodes("SOFTMAX"):
        logits = node.input
        if _is_swamped(node):
            step, mask = logits.quantization.scale, _behind(visit, logits, _is_coarse, behind)
            found = f"scale {number(step)}"
            yield Problem(None, logits, found, "a scale below 1", harm=step, also=mask)
        elif len(logits.shape) > 2:
            for lost in _lost_masks(visit, logits, seen):
                mask = _behind(visit, lost, _is_collapsed, behind)
                yield Problem(None, lost, _range_text(lost), "range -30 to 0", _LOST, also=mask)


def _is_coarse(tensor: Tensor) -> bool:
    return tensor.quantization.scale >= _COARSEST_LOGIT_STEP


def _is_swamped(softmax: Node) -> bool:
    logits = softmax.input
    if not _is_coarse(logits) or logits.dtype not in NARROW:
        return False
    low, high = real_range(logits)
    one_sided = high < -low / 8 or logits.dtype == "int16"  # which is always symmetric
    step = logits.quantization.scale * softmax.op.option("beta", 1.0)
    return one_sided and step >= _COARSEST_LOGIT_STEP


def _lost_masks(visit: Visit, logits: Tensor, seen: set[Tensor]) -> Iterator[Tensor]:
    """The activations with no range that are added to logits which do have one."""
    pending = [] if _is_collapsed(logits) else [logits]
    while pending:
        tensor = pending.pop()
        if tensor in seen or not (node := visit.graph.producers.get(tensor)):
            continue
        seen.add(tensor)
        if not _is_collapsed(tensor):
            if node.opcode == "ADD" or not node.row.traits.isdisjoint(_COPIES):
                pending += node.data
        elif visit.graph.stored(tensor) is ABSENT and not visit.measures.is_zero(tensor):
            yield tensor


def _behind(
    visit: Visit, start: Tensor, alike: Callable[[Tensor], bool], seen: set[Tensor]
) -> tuple[Tensor, ...]:
    """The tensors that build a mask have its fault, for the same reason."""
    mask, pending = [], [start]
    while pending:
        tensor = pending.pop()
        if tensor not in seen and alike(tensor):
            seen.add(tensor)
            mask.append(tensor)
            pending += producer.data if (producer := visit.graph.producers.get(tensor)) else ()
    return tuple(mask)


_FEWEST_ALIKE = 3
_ALL_ALIKE = Cause(
    "all-alike", "all {n} layers have the very same output range, so it was not calibrated"
)


@rule(
    "QL404",
    "warning",
    "{n} layers have the output range 0 to 6, though they have no ReLU6",
    withholds="layers",
    causes="all-alike",
)
def placeholder_ranges(visit: Visit) -> Iterator[Problem]:
    """Activations have a made-up range and not a calibrated one.

    The old converter's `default_ranges_stats`, usually (0, 6), was meant for timing a model. It
    clips every negative value, so the results are wrong on every runtime.

    Fix: <placeholder-ranges>
    """
    layers = [node for node in visit.nodes(Trait.LAYER) if node.output.dtype in NARROW]
    cause = USUAL
    spanning = visit.suspects(_may_span_six, Trait.LAYER)
    suspects = [n for n in spanning if real_range(n.output)[0] == 0 and not _is_clamped(n)]
    if len(suspects) < 2:
        alike = all(same_parameters(node.output, layers[0].output) for node in layers)
        if not alike or len(layers) < _FEWEST_ALIKE or any(map(_is_clamped, layers)):
            return
        suspects, cause = layers, _ALL_ALIKE
    for node in suspects:
        yield Problem(node, node.output, _range_text(node.output), "a calibrated range", cause)


def _may_span_six(node: Node) -> bool:
    given = node.output.quantization
    apart = given.min_scale * 255 >= 6.001 or given.max_scale * 255 <= 5.999
    return node.output.dtype in NARROW and not apart


def _is_clamped(node: Node) -> bool:
    """The old converter drops a ReLU6 that the range already applies, but keeps its name."""
    return "relu" in node.layer.lower() or node.activation != "NONE"


_NARROWEST_RANGE = 1e-4
_WIDEST_RANGE = 1e6


def _activations(visit: Visit, low: float, high: float) -> Iterator[Tensor]:
    """The activations in use whose scale is outside these bounds, for no reason given yet."""
    graph = visit.graph

    def is_outside(tensor: Tensor) -> bool:
        inside = low < tensor.quantization.min_scale <= tensor.quantization.max_scale < high
        return not inside and not tensor.constant and tensor.dtype in NARROW

    for tensor in visit.scaled_tensors(is_outside):
        if graph.neighbours(tensor) and graph.stored(tensor) is ABSENT:
            yield tensor


def _width(tensor: Tensor) -> float:
    low, high = real_range(tensor)
    return high - low


_DEAD_GATE = Cause(
    "gate",
    "{n} {layer|layers} in a side branch gave only zeros in calibration",
    "note",
    "training often leaves such a branch dead, which is harmless. Removing it saves a little time.",
)


@rule(
    "QL405",
    "warning",
    "{n} {activation has|activations have} a range of almost nothing",
    withholds="tensor",
    causes="gate",
)
def collapsed_range(visit: Visit) -> Iterator[Problem]:
    """An activation's whole range is under 1e-4.

    It saw only zeros during calibration, so any real value is clipped away, on every runtime. On
    an input, the calibration samples were all zero. A tensor that is zero by construction, such
    as an LSTM's first state or the mean of normalized values, is not reported. Training often
    leaves a squeeze-and-excitation branch dead, which is harmless and only a note.

    Fix: <calibrate>
    If the layer is dead, remove it.
    """
    for tensor in _activations(visit, _NARROWEST_RANGE, float("inf")):
        if not _is_collapsed(tensor) or visit.measures.is_zero(tensor):
            continue
        if tensor not in visit.shared(_centred_means):
            harm = tensor in visit.graph.inputs
            cause = _DEAD_GATE if _is_dead_gate(visit, tensor) else USUAL
            yield Problem(None, tensor, _range_text(tensor), "the range of real data", cause, harm)


def _is_dead_gate(visit: Visit, tensor: Tensor) -> bool:
    node = visit.graph.producers.get(tensor)
    if not node or node.activation == "NONE" or _is_collapsed(node.input):
        return False
    return Trait.LAYER in node.row.traits and visit.measures.is_side_branch(node)


def _is_collapsed(tensor: Tensor) -> bool:
    return tensor.dtype in NARROW and 0 < _width(tensor) < _NARROWEST_RANGE


def _centred_means(visit: Visit) -> set[Tensor]:
    """Means of values that were normalized before, and what is computed from those means."""
    means: set[Tensor] = set()
    for node in visit.graph.nodes:
        if node.opcode == "MEAN" and not _is_collapsed(node.input):
            means.update(filter(_is_collapsed, node.op.outputs))
        elif not means.isdisjoint(node.data):
            means.update(t for t in node.op.outputs if _is_collapsed(t) or t.dtype not in NARROW)
    return means


# What images from -1 to 1, and from 0 to 255, span when multiplied by 255 once too often.
_OVERSCALED_IMAGES = ((-255, 255), (0, 255 * 255))
_OVERSCALED = Cause(
    "image",
    "{n} image {input has|inputs have} a range 255 times as wide as is usual",
    help="<calibrate>",
)


@rule(
    "QL406",
    "warning",
    "{n} {activation has|activations have} so wide a range that ordinary values round to nothing",
    withholds="tensor",
    causes="image",
)
def exploded_range(visit: Visit) -> Iterator[Problem]:
    """An activation's range is over a million wide, or an image input's 255 times too wide.

    One step is then thousands, so ordinary values are lost on every runtime. Calibration data that
    was not preprocessed causes it, and so does a sigmoid written out as 1 / (1 + exp(-x)).

    Fix: <calibrate>
    If the values come from EXP, use the built-in sigmoid or softmax in its place.
    """
    for tensor in _activations(visit, 0, _WIDEST_RANGE / 65536):
        if _width(tensor) > _WIDEST_RANGE and tensor not in visit.shared(_squares):
            yield Problem(None, tensor, _range_text(tensor), "the range of real data")
    for tensor in _quantized_inputs(visit):
        is_image = len(tensor.shape) == 4 and 3 in (tensor.shape[1], tensor.shape[3])
        # int16 is symmetric, so there 0 to 255 looks like -1 to 1 overscaled.
        if not is_image or tensor.dtype == "int16":
            continue
        low, high = real_range(tensor)
        for wrong_low, wrong_high in _OVERSCALED_IMAGES:
            if abs(low - wrong_low) + abs(high - wrong_high) < (wrong_high - wrong_low) / 50:
                expected = f"range {wrong_low // 255} to {wrong_high // 255}"
                yield Problem(None, tensor, _range_text(tensor), expected, _OVERSCALED)


def _squares(visit: Visit) -> set[Tensor]:
    """A normalization's are wide by nature, and are judged against its variance instead."""
    roots = (node for node in visit.graph.select("RSQRT") if node.output.dtype in NARROW)
    return {tensor for root in roots for tensor in variance_terms(visit.graph, root)}


def _quantized_inputs(visit: Visit) -> list[Tensor]:
    """The inputs, or for float ones the tensors that they are quantized to."""
    inputs = visit.graph.interface[0]
    edge = set(inputs)
    tensors = [*inputs, *(n.output for n in visit.nodes("QUANTIZE") if n.input in edge)]
    return [
        tensor
        for tensor in tensors
        if tensor.dtype in NARROW and tensor.quantization.count and tensor not in visit.withheld
    ]


_NARROW_INPUT = 0.05  # standardized pixels, divided by 255 once more, span 0.02
_LEAST_SWING = 128  # half of the output's range


@rule(
    "QL407",
    "warning",
    "{n} {input has|inputs have} so narrow a range that the model hardly depends on {it|them}",
)
def narrow_input(visit: Visit) -> Iterator[Problem]:
    """An input's range is under 0.05, and the first layer's weights are made for a far wider one.

    No input within that range could move the layer's output by half of its own range, which its
    biases fill. The calibration data was probably divided by 255 twice. Real inputs are then
    clipped to nearly nothing, on every runtime.

    Fix: <calibrate>
    """
    for tensor in _quantized_inputs(visit):
        width = _width(tensor)
        layer = _first_layer(visit, tensor) if 0 < width < _NARROW_INPUT else None
        if not layer or layer.output.dtype not in NARROW:
            continue
        if moments := visit.measures.moments(layer.weights, layer.row.axis):
            swing = width * float(moments.norms(layer.weights).max()) * moments.terms**0.5
            if swing < _LEAST_SWING * eight_bit_step(layer.output):
                yield Problem(None, tensor, _range_text(tensor), "the range of real data")


_MOST_COPIES = 4


def _first_layer(visit: Visit, tensor: Tensor) -> Node | None:
    """The layer that reads a tensor, perhaps padded, transposed or converted."""
    for _ in range(_MOST_COPIES + 1):
        readers = visit.graph.consumers.get(tensor, ())
        if layer := next((node for node in readers if Trait.LAYER in node.row.traits), None):
            return layer
        tensor = next((n.output for n in readers if not n.row.traits.isdisjoint(_COPIES)), ABSENT)
    return None
