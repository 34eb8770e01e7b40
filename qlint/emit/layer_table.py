"""The table of `--layers`, for every format that shows it."""

from collections.abc import Sequence

from qlint.emit.tables import Table, operator_number
from qlint.layers import Layer, Weights, figure, grain_words, range_words
from qlint.report.findings import ModelReport
from qlint.support import wording
from qlint.support.wording import printable

PLACES = {
    "accepted": "yes",
    "removed": "folded",
    "cpu": "CPU",
    "wrong": "wrong",
    "refused": "refused",
}


def layer_table(model: ModelReport) -> Table:
    flagged = model.findings_by_layer()
    rows = [
        [
            operator_number(*layer.position),
            printable(layer.custom_code or layer.opcode),
            layer.short_name,
            _activations(layer),
            "" if layer.scale is None else figure(layer.scale),
            range_words(layer.range) if layer.range else "",
            *_weight_cells(layer.weights),
            "" if layer.snr_db is None else f"{layer.snr_db:.1f}",
            "" if layer.live_bytes is None else wording.size(layer.live_bytes),
            *[PLACES[place] for place in layer.placement.values()],
            " ".join(dict.fromkeys([f.code for f in flagged.get(layer.position, ())])),
        ]
        for layer in model.layers or ()
    ]
    headings = ["op", "type", "layer", "activations", "scale", "range"]
    headings += "weights", "granularity", "bytes", "bits", "dB", "live"
    return Table((*headings, *model.targets, "findings"), rows)


def _activations(layer: Layer) -> str:
    return " to ".join(filter(None, dict.fromkeys((layer.input_type, layer.output_type))))


def _weight_cells(weights: Weights | None) -> Sequence[str]:
    if weights is None:
        return "", "", "", ""
    axis = "" if weights.axis is None else f" axis {weights.axis}"
    bits = "" if weights.bits is None else f"{weights.bits:.1f}"
    return weights.type, grain_words(weights) + axis, wording.size(weights.bytes), bits
