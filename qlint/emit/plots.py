"""The geometry of the HTML report's plots. A layer is one unit wide, and heights are in pixels."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import ceil, floor, inf, log10
from typing import NamedTuple

from qlint.ir.dtypes import BITS
from qlint.layers import Layer, figure, range_words
from qlint.report.findings import Finding
from qlint.support.wording import count, size

HEIGHT = 112
STRIP_HEIGHT = 18

_MARGIN = 6
_LEAST_HEIGHT = 3  # so that a single value shows
_MOST_TICKS = 6
_DB_TICK, _MOST_DB_SHOWN = 20, 80
_BITS_WORTH_MARKING = 2  # lost, which leaves a quarter of the levels
_PLACES = {
    "accepted": "on the target",
    "removed": "folded away",
    "cpu": "on the CPU",
    "wrong": "wrong numbers",
    "refused": "refused",
}


class Bar(NamedTuple):
    style: str
    place: int  # of its layer
    low: float
    high: float


class Plot(NamedTuple):
    title: str
    caption: str
    height: int
    paths: dict[str, str]  # SVG path data by style
    ticks: Sequence[tuple[float, str]] = ()
    legend: Sequence[tuple[str, str]] = ()  # styles with what they mean
    extreme: tuple[int, str] | None = None  # the layer most worth a look, and why


def plots(layers: Sequence[Layer], flagged: Mapping[int, Sequence[Finding]]) -> list[Plot]:
    """`flagged` has the findings of the layer at each place, worst first."""
    if not layers:
        return []
    on_weights, on_ranges, on_memory = {}, {}, {}
    for place, findings in flagged.items():
        for finding in reversed(findings):
            # A fault is only shaded in a plot that can show it.
            if finding.rule.name == "arena-over-budget":
                on_memory[place] = finding.level
                continue
            of_weights = (
                finding.rule.family == "granularity" or finding.rule.name == "granularity-regressed"
            )
            if layers[place].weights:
                on_weights[place] = finding.level
            if not (of_weights and layers[place].weights):
                on_ranges[place] = finding.level
    drawn = (
        _signal(layers, flagged),
        _shaded(_memory(layers), on_memory),
        _shaded(_ranges(layers, on_ranges), on_ranges),
        _shaded(_bits(layers), on_weights),
        _shaded(_weight_scales(layers), on_weights),
    )
    return [*(_placement(layers, target) for target in layers[0].placement), *filter(None, drawn)]


def _shaded(plot: Plot | None, levels: Mapping[int, str]) -> Plot | None:
    bands = _columns(((place, f"band {level}") for place, level in levels.items()), HEIGHT)
    return plot and plot._replace(paths=bands | plot.paths)


def _columns(styles: Iterable[tuple[int, str]], height: int) -> dict[str, str]:
    """Full-height bands. Neighbours of one style are one shape, which leaves no seams."""
    runs: dict[str, list[list[int]]] = defaultdict(list)
    for place, style in styles:
        if runs[style] and runs[style][-1][1] == place:
            runs[style][-1][1] += 1
        else:
            runs[style].append([place, place + 1])
    return {
        style: "".join(f"M{start} 0H{stop}V{height}H{start}z" for start, stop in spans)
        for style, spans in runs.items()
    }


def _placement(layers: Sequence[Layer], target: str) -> Plot:
    places = [layer.placement[target] for layer in layers]
    paths = _columns(enumerate(places), STRIP_HEIGHT)
    present = [place for place in _PLACES if place in paths]
    legend = [(place, f"{places.count(place):,} {_PLACES[place]}") for place in present]
    paths = {place: paths[place] for place in present}  # the gravest is drawn last
    return Plot(f"Placement on {target}", "", STRIP_HEIGHT, paths, legend=legend)


def _signal(layers: Sequence[Layer], flagged: Mapping[int, Sequence[Finding]]) -> Plot | None:
    measured = {place: it.snr_db for place, it in enumerate(layers) if it.snr_db is not None}
    if not measured:
        return None
    blamed = {
        place: finding.level
        for place, findings in flagged.items()
        for finding in reversed(findings)
        if finding.rule.family == "accuracy"
    }
    shown = {place: min(max(db, -_DB_TICK), _MOST_DB_SHOWN) for place, db in measured.items()}
    bottom = -_DB_TICK if min(shown.values()) < 0 else 0
    top = max(ceil(max(shown.values()) / _DB_TICK), 1) * _DB_TICK
    bars = [Bar(blamed.get(n, "value"), n, min(db, 0), max(db, 0)) for n, db in shown.items()]
    lowest = min(measured, key=measured.__getitem__)
    plot = Plot(
        "Signal to noise",
        "in dB, at each layer's output on the samples",
        HEIGHT,
        _paths(bars, bottom, top),
        [(_y(db, bottom, top), str(db)) for db in range(bottom, top + 1, _DB_TICK)],
        [(level, "to blame") for level in dict.fromkeys(blamed.values())],
        (lowest, f"lowest: {_name(layers[lowest])}, {measured[lowest]:.1f} dB"),
    )
    return _shaded(plot, blamed)


def _memory(layers: Sequence[Layer]) -> Plot | None:
    live = {place: it.live_bytes for place, it in enumerate(layers) if it.live_bytes}
    if not live:
        return None
    top = live[peak := max(live, key=live.__getitem__)]
    step = 1 << max(top.bit_length() - 2, 0)  # a power of two that fits two to four times
    return Plot(
        "Live memory",
        "of tensors and scratch buffers in TFLite Micro's arena",
        HEIGHT,
        _paths((Bar("value", place, 0, used) for place, used in live.items()), 0, top),
        [(_y(used, 0, top), size(used)) for used in range(0, top + 1, step)],
        extreme=(peak, f"peak: {_name(layers[peak])}, {size(top)}"),
    )


def _ranges(layers: Sequence[Layer], levels: Mapping[int, str]) -> Plot | None:
    bars = [
        Bar(levels.get(place, "value"), place, layer.scale, max(map(abs, layer.range)))
        for place, layer in enumerate(layers)
        if layer.range and layer.scale
    ]
    if not bars:
        return None
    widest = layers[place := max(bars, key=lambda bar: (bar.high, bar.place in levels)).place]
    ends, step = range_words(widest.range or (0, 0)), figure(widest.scale or 0)
    plot = _logarithmic("Activation range", "from one step to the largest magnitude", bars)
    floats = [(n, "float") for n, it in enumerate(layers) if it.arithmetic in ("float", "hybrid")]
    return plot._replace(
        paths=_columns(floats, HEIGHT) | plot.paths,
        legend=[("float", f"{count(len(floats), 'layer')} in float")] if floats else [],
        extreme=(place, f"widest: {_name(widest)}, {ends} in steps of {step}"),
    )


def _weight_scales(layers: Sequence[Layer]) -> Plot | None:
    bars = [
        Bar("value", place, weights.min_scale, weights.max_scale)
        for place, layer in enumerate(layers)
        if (weights := layer.weights) and weights.min_scale and weights.max_scale
        if 0 < weights.min_scale <= weights.max_scale < inf
    ]
    if not bars:
        return None
    plot = _logarithmic("Weight scale spread", "from the smallest scale to the largest", bars)
    widest = max(bars, key=lambda bar: bar.high / bar.low)
    if widest.high == widest.low:
        return plot._replace(caption="none: each layer has one scale for all channels")
    words = f"widest: {_name(layers[widest.place])}, {figure(widest.high / widest.low)} to 1"
    return plot._replace(extreme=(widest.place, words))


def _bits(layers: Sequence[Layer]) -> Plot | None:
    measured = [
        (place, weights.bits, BITS[weights.type])
        for place, layer in enumerate(layers)
        if (weights := layer.weights) and weights.bits is not None
    ]
    if not measured:
        return None
    bars = [Bar("value", place, 0, used) for place, used, _ in measured]
    lost = [
        Bar("lost", place, used, stored)
        for place, used, stored in measured
        if stored - used >= _BITS_WORTH_MARKING
    ]
    top = max(stored for _, _, stored in measured)
    place, used, stored = max(measured, key=lambda entry: entry[2] - entry[1])
    words = f"weakest: {_name(layers[place])}, {used:.1f} of {stored} bits"
    meaning = f"{_BITS_WORTH_MARKING} or more bits unused in {count(len(lost), 'layer')}"
    return Plot(
        "Effective bits",
        "of each layer's weakest channel",
        HEIGHT,
        _paths(bars + lost, 0, top),
        [(_y(bits, 0, top), str(bits)) for bits in range(0, top + 1, max(top // 4, 1))],
        [("lost", meaning)] if lost else [],
        (place, words) if lost else None,
    )


def _logarithmic(title: str, caption: str, bars: Sequence[Bar]) -> Plot:
    logs = [Bar(bar.style, bar.place, log10(bar.low), log10(bar.high)) for bar in bars]
    bottom = floor(min(bar.low for bar in logs))
    top = max(ceil(max(bar.high for bar in logs)), bottom + 1)
    powers = range(top, bottom - 1, -ceil((top - bottom) / _MOST_TICKS))
    ticks = [(_y(power, bottom, top), figure(10.0**power)) for power in powers]
    logs.sort(key=lambda bar: bar.style != "value")  # flagged bars are drawn last
    return Plot(title, caption, HEIGHT, _paths(logs, bottom, top), ticks)


def _y(value: float, bottom: float, top: float) -> float:
    return round(_MARGIN + (top - value) / (top - bottom) * (HEIGHT - 2 * _MARGIN), 1)


def _paths(bars: Iterable[Bar], bottom: float, top: float) -> dict[str, str]:
    shapes = defaultdict(list)
    for style, place, low, high in bars:
        upper = _y(high, bottom, top)
        length = max(_y(low, bottom, top) - upper, _LEAST_HEIGHT)
        shapes[style].append(f"M{place}.15 {upper}h.7v{length:.1f}h-.7z")
    return {style: "".join(parts) for style, parts in shapes.items()}


def _name(layer: Layer) -> str:
    return layer.short_name or layer.opcode
