"""The geometry of the HTML report's plots. A layer is one unit wide, and heights are in pixels."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import ceil, floor, inf, log10
from typing import NamedTuple

from qlint.ir.dtypes import BITS
from qlint.layers import Layer, figure, range_words
from qlint.report.findings import LEVELS, Finding
from qlint.support.wording import count, size

_HEIGHT = 112
_STRIP_HEIGHT = 18
_MARGIN = 6
_LEAST_HEIGHT = 3  # so that a single value shows
_MOST_TICKS = 6
_DB_TICK, _MOST_DB_SHOWN = 20, 80
_BITS_WORTH_MARKING = 2  # lost, which leaves a quarter of the levels
_IN_FLOAT = ("float", "hybrid")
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
    readings: Sequence[str]  # what is plotted for each layer, in words, if anything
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
    placements = (_placement(layers, target) for target in layers[0].placement)
    return list(filter(None, (_flags(layers, flagged), *placements, *drawn)))


def _shaded(plot: Plot | None, levels: Mapping[int, str]) -> Plot | None:
    bands = _columns(((place, f"band {level}") for place, level in levels.items()), _HEIGHT)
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
        style: "".join(_box(start, 0, stop - start, height) for start, stop in spans)
        for style, spans in runs.items()
    }


def _flags(layers: Sequence[Layer], flagged: Mapping[int, Sequence[Finding]]) -> Plot | None:
    if not flagged:
        return None
    paths = _columns(((place, it[0].level) for place, it in flagged.items()), _STRIP_HEIGHT)
    levels = [level for level in LEVELS if level in paths]  # the gravest is drawn last
    codes = {place: " ".join(dict.fromkeys(f.code for f in it)) for place, it in flagged.items()}
    return Plot(
        "Flagged layers",
        f"{len(flagged):,} of {len(layers):,}, shaded below",
        _STRIP_HEIGHT,
        {level: paths[level] for level in levels},
        _readings(layers, codes),
        legend=[(level, level) for level in reversed(levels)],
    )


def _readings(layers: Sequence[Layer], words: Mapping[int, str]) -> list[str]:
    return [words.get(place, "") for place in range(len(layers))]


def _placement(layers: Sequence[Layer], target: str) -> Plot:
    places = [layer.placement[target] for layer in layers]
    paths = _columns(enumerate(places), _STRIP_HEIGHT)
    present = [place for place in _PLACES if place in paths]
    legend = [(place, f"{places.count(place):,} {_PLACES[place]}") for place in present]
    paths = {place: paths[place] for place in present}  # the gravest is drawn last
    readings = [_PLACES[place] for place in places]
    return Plot(f"Placement on {target}", "", _STRIP_HEIGHT, paths, readings, legend=legend)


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
        _HEIGHT,
        _paths(bars, bottom, top),
        _readings(layers, {place: f"{db:.1f} dB" for place, db in measured.items()}),
        [(_y(db, bottom, top), str(db)) for db in range(bottom, top + 1, _DB_TICK)],
        [(level, f"to blame ({level})") for level in dict.fromkeys(blamed.values())],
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
        _HEIGHT,
        _paths((Bar("value", place, 0, used) for place, used in live.items()), 0, top),
        _readings(layers, {place: size(used) for place, used in live.items()}),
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
    place = max(bars, key=lambda bar: (bar.high, bar.place in levels)).place
    readings = list(map(_range_reading, layers))
    caption = "from one step to the largest magnitude"
    plot = _logarithmic("Activation range", caption, bars, readings)
    floats = [(n, "float") for n, it in enumerate(layers) if it.arithmetic in _IN_FLOAT]
    return plot._replace(
        paths=_columns(floats, _HEIGHT) | plot.paths,
        legend=[("float", f"{count(len(floats), 'layer')} in float")] if floats else [],
        extreme=(place, f"widest: {_name(layers[place])}, {readings[place]}"),
    )


def _range_reading(layer: Layer) -> str:
    if layer.range and layer.scale:
        return f"{range_words(layer.range)} in steps of {figure(layer.scale)}"
    return "in float" if layer.arithmetic in _IN_FLOAT else ""


def _weight_scales(layers: Sequence[Layer]) -> Plot | None:
    bars = [
        Bar("value", place, weights.min_scale, weights.max_scale)
        for place, layer in enumerate(layers)
        if (weights := layer.weights) and weights.min_scale and weights.max_scale
        if 0 < weights.min_scale <= weights.max_scale < inf
    ]
    if not bars:
        return None
    scales = {
        place: f"scale {figure(low)}" if low == high else f"scales {range_words((low, high))}"
        for _, place, low, high in bars
    }
    caption = "from the smallest scale to the largest"
    plot = _logarithmic("Weight scale spread", caption, bars, _readings(layers, scales))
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
    readings = {place: f"{used:.1f} of {stored} bits" for place, used, stored in measured}
    place, _, _ = max(measured, key=lambda entry: entry[2] - entry[1])
    words = f"weakest: {_name(layers[place])}, {readings[place]}"
    meaning = f"{_BITS_WORTH_MARKING} or more bits unused in {count(len(lost), 'layer')}"
    return Plot(
        "Effective bits",
        "of each layer's weakest channel",
        _HEIGHT,
        _paths(bars + lost, 0, top),
        _readings(layers, readings),
        [(_y(bits, 0, top), str(bits)) for bits in range(0, top + 1, max(top // 4, 1))],
        [("lost", meaning)] if lost else [],
        (place, words) if lost else None,
    )


def _logarithmic(title: str, caption: str, bars: Sequence[Bar], readings: Sequence[str]) -> Plot:
    logs = [Bar(bar.style, bar.place, log10(bar.low), log10(bar.high)) for bar in bars]
    bottom = floor(min(bar.low for bar in logs))
    top = max(ceil(max(bar.high for bar in logs)), bottom + 1)
    powers = range(top, bottom - 1, -ceil((top - bottom) / _MOST_TICKS))
    ticks = [(_y(power, bottom, top), figure(10.0**power)) for power in powers]
    logs.sort(key=lambda bar: bar.style != "value")  # flagged bars are drawn last
    return Plot(title, caption, _HEIGHT, _paths(logs, bottom, top), readings, ticks)


def _y(value: float, bottom: float, top: float) -> float:
    return round(_MARGIN + (top - value) / (top - bottom) * (_HEIGHT - 2 * _MARGIN), 1)


def _paths(bars: Iterable[Bar], bottom: float, top: float) -> dict[str, str]:
    shapes = defaultdict(list)
    for style, place, low, high in bars:
        upper = _y(high, bottom, top)
        length = max(_y(low, bottom, top) - upper, _LEAST_HEIGHT)
        shapes[style].append(_box(place + 0.15, upper, 0.7, round(length, 1)))
    return {style: "".join(parts) for style, parts in shapes.items()}


def _box(left: float, top: float, width: float, height: float) -> str:
    """report.js reads these back, to tell what the pointer is on."""
    return f"M{left} {top}h{width}v{height}h-{width}z"


def _name(layer: Layer) -> str:
    return layer.short_name or layer.opcode
