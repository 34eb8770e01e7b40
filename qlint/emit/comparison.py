"""The comparison of `--against` as rows, for every format that shows it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from qlint.changes import Change
from qlint.emit.tables import Table, operator_number
from qlint.report.findings import Comparison, Finding, ModelReport
from qlint.support import wording
from qlint.support.wording import printable

_SUBJECTS = {
    "unread": "not compared",
    "scheme": "scheme",
    "arena": "arena",
    "io-type": "type",
    "io-order": "position",
    "io-shape": "shape",
    "io-parameters": "parameters",
    "io-count": "input or output",
    "signature": "signature",
    "subgraphs": "subgraphs",
    "granularity": "granularity",
    "arithmetic": "arithmetic",
    "placement": "placement",
    "activations": "activations",
    "weights": "weight type",
    "operator": "operator",
    "added": "added",
    "removed": "removed",
    "wiring": "wiring",
    "order": "order",
    "options": "option",
    "shape": "shape",
    "weight-values": "weights",
    "bias-values": "biases",
    "constant-values": "constants",
    "parameters": "scales",
    "range": "range",
    "metadata": "metadata",
}
_EFFECTS = ("worse", "better", "changed")
_NAMED_BY_PART = {"unread", "signature", "options", "metadata"}
_NUMBERS = ("weight-values", "bias-values", "constant-values", "parameters")
# No two layers change alike in these, so all share one row.
_ONE_ROW = {*_NUMBERS, "shape", "wiring"}

_RETRAINED = 0.9  # the share of layers with new weights; a few small ones may round as before
_ROWS_PER_KIND = 5
_WHERE_WIDTH = 52


class Place(NamedTuple):
    """A layer or a port that a row counts."""

    position: tuple[int, int] | None  # a `Layer.position`, if it is a layer of the new model
    name: str  # the layer's short name, or the port, as in "output 1"; printable

    @property
    def words(self) -> str:
        number = f"op {operator_number(*self.position)}" if self.position else ""
        return f"{number} {self.name}".strip()


class Row(NamedTuple):
    """Its words are printable."""

    change: str  # worse, better, changed, new or fixed
    what: str
    before: str
    after: str
    tally: str  # as in "12 layers"; empty for one place, or for the whole model
    places: Sequence[Place]
    is_all: bool = False  # the count says which layers, so none need be named


def comparison_summary(model: ModelReport, comparison: Comparison) -> str:
    matched = f"{comparison.matched:,} of {wording.count(model.operators, 'operator')} matched"
    if comparison.changes or comparison.new or comparison.fixed:
        return matched
    aside = "" if comparison.identical else " in what it computes, though the bytes differ"
    return f"no change{aside}; {matched}"


def change_table(rows: Iterable[Row]) -> Table:
    cells = [[*row[:4], _where(row)] for row in rows]
    return Table(("change", "what", "before", "after", "where"), cells).without_empty_columns()


def _where(row: Row) -> str:
    if not row.tally:
        return "".join(place.words for place in row.places)
    if row.is_all:
        return row.tally
    names: list[str] = []
    for place in row.places:
        name = place.name or place.words
        if names and len(", ".join([row.tally, *names, name])) > _WHERE_WIDTH:
            names.append("...")
            break
        names.append(name)
    return f"{row.tally}: {', '.join(names)}" if any(names) else row.tally


def change_rows(model: ModelReport, comparison: Comparison, verbose: bool) -> list[Row]:
    """Worst first. Unless `verbose`, layers that changed alike share a row, and rows are few."""
    kinds: dict[tuple[str, str], list[Change]] = defaultdict(list)
    for change in comparison.changes:
        kinds[change.effect, change.kind].append(change)
    retraining = None if verbose else _retraining(model, kinds)
    rows: list[Row] = []
    for effect in _EFFECTS:
        for kind in _SUBJECTS:
            changes = kinds[effect, kind]
            if verbose:
                rows += (_row([it], with_part=True) for it in changes)
            elif not (retraining and kind in _NUMBERS):
                rows += _shared(changes)
            elif changes and kind == "weight-values":
                rows.append(retraining)
    rows += _finding_rows("new", comparison.new, verbose)
    rows += _finding_rows("fixed", comparison.fixed, verbose)
    return rows


def _retraining(model: ModelReport, kinds: dict[tuple[str, str], list[Change]]) -> Row | None:
    """Where nearly all weights are new, biases and scales have only followed them."""
    weighted = {layer.position for layer in model.layers or () if layer.weights}
    places = [it for it in _places(kinds["changed", "weight-values"]) if it.position in weighted]
    if len(places) < max(_RETRAINED * len(weighted), 2):
        return None
    what = ", ".join(_SUBJECTS[kind] for kind in _NUMBERS if kinds["changed", kind])
    is_all = len(places) == len(weighted)
    count = f"{'all' if is_all else f'{len(places):,} of'} {len(weighted):,} layers with weights"
    return Row("changed", what, "", "", count, places, is_all)


def _shared(changes: list[Change]) -> Iterator[Row]:
    alike: dict[object, list[Change]] = defaultdict(list)
    for it in changes:
        words = () if it.kind in _ONE_ROW else (it.target, it.part, it.before, it.after)
        alike[it.port, words].append(it)
    groups = list(alike.values())
    shown = len(groups) if len(groups) <= _ROWS_PER_KIND + 1 else _ROWS_PER_KIND
    yield from map(_row, groups[:shown])
    if rest := [change for group in groups[shown:] for change in group]:
        row = _row(rest)
        more = f"{len(row.places) or len(rest):,} more"
        yield row._replace(what=_SUBJECTS[rest[0].kind], tally=more)


def _row(changes: Sequence[Change], with_part: bool = False) -> Row:
    first, places = changes[0], _places(changes)
    what = first.target or _SUBJECTS[first.kind]
    if first.part and first.kind in _NAMED_BY_PART:
        what = f"{what}: {first.part}"
    elif first.part and (with_part or (len(changes) == 1 and first.kind == "wiring")):
        what += f" ({first.part})"
    same = all((it.before, it.after) == (first.before, first.after) for it in changes)
    # Two scales would set the width of the whole table.
    same = same and (with_part or first.kind != "parameters")
    words = (what, first.before, first.after) if same else (what, "", "")
    count = wording.count(len(places), "layer") if len(places) > 1 else ""
    what, before, after = map(printable, words)
    return Row(first.effect, what, before, after, count, places)


def _places(changes: Iterable[Change]) -> list[Place]:
    """Each once, however many of its tensors changed."""
    places: dict[object, Place] = {}
    for number, it in enumerate(changes):
        position = None if it.operator is None else (it.subgraph or 0, it.operator)
        if position or it.port or it.name is not None:
            places[position or it.port or number] = Place(position, it.port or it.short_name)
    return list(places.values())


def _finding_rows(state: str, findings: Iterable[Finding], verbose: bool) -> Iterator[Row]:
    for finding in findings:
        about = f"{finding.target} {finding.cause}" if finding.target else finding.rule.name
        places = [
            Place(
                # The old model's index would mislead.
                None if it.operator is None or state == "fixed" else (it.subgraph, it.operator),
                it.short_name or it.opcode or "",
            )
            for it in finding.sites
        ]
        for group in [[place] for place in places] if verbose else [places]:
            count = wording.count(len(group), "site") if len(group) > 1 else ""
            yield Row(state, f"{finding.code} {about}", "", "", count, group)
