"""Finds the samples that `--samples` names, and gives each input of the model its own."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from qlint.analysis.policy import SYNTHETIC, Sampling
from qlint.measure import arrays, images
from qlint.measure.arrays import Array
from qlint.measure.feeds import Feed, feed
from qlint.measure.loaded import Entry, Loaded, Port
from qlint.measure.running import Arrays
from qlint.measure.synthetic import synthetic
from qlint.reader import suffixes
from qlint.support import wording
from qlint.support.errors import ModelError

Group = Mapping[str, Array]  # arrays whose samples go together, by name


@dataclass
class Samples:
    synthetic: bool
    by_entry: dict[Entry, list[list[Feed]]]  # for each group, a feed for each input
    assumed: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)

    @property
    def entries(self) -> list[Entry]:
        return list(self.by_entry)

    @property
    def count(self) -> int:
        counts = (
            sum(max(f.samples for f in g) for g in groups) for groups in self.by_entry.values()
        )
        return max(counts)

    def runs(self, entry: Entry) -> int:
        return sum(group[0].runs for group in self.by_entry[entry])

    def feeds(self, entry: Entry) -> Iterator[Arrays]:
        for group in self.by_entry[entry]:
            yield from zip(*(one.values() for one in group), strict=True)


def open_samples(sampling: Sampling, model: Loaded, made_up: int) -> Samples:
    """`made_up` is how many synthetic ones there are, if those are asked for."""
    entries = [entry for entry in model.entries if entry.inputs and entry.outputs]
    if not entries:
        raise ModelError("--samples cannot be used: the model has no input, or no output")
    if isinstance(sampling.samples, str) and sampling.samples == SYNTHETIC:
        made = {e: [[synthetic(model.graph, port, made_up) for port in e.inputs]] for e in entries}
        return Samples(True, made)
    samples = Samples(False, {})
    try:
        groups = _groups(sampling, model, entries, samples.assumed)
        if sampling.pixels is not None and not samples.assumed:
            samples.gaps.append("--pixels did not apply, since the samples are not images")
        _bind(groups, entries, samples)
        if all(_is_blank(samples.feeds(entry)) for entry in samples.entries):
            samples.gaps.append("the samples hold one value throughout, so they say little")
    except ModelError as error:
        raise ModelError(f"the samples are unusable: {error}") from None
    return samples


def _is_blank(runs: Iterator[Arrays]) -> bool:
    """Reads only as far as the first value that differs."""
    first = next(runs)
    return all(
        (values == start.flat[0]).all()
        for inputs in chain([first], runs)
        for values, start in zip(inputs, first, strict=True)
    )


def _groups(
    sampling: Sampling, model: Loaded, entries: list[Entry], assumed: list[str]
) -> list[Group]:
    given = sampling.samples
    if not isinstance(given, str):
        return [{name: arrays.in_memory(f"'{name}'", values) for name, values in given.items()}]
    is_folder = os.path.isdir(given)
    if not (is_folder or suffixes.among(given, images.SUFFIXES)):
        return [arrays.read_file(given)]
    files = _files_below(given) if is_folder else [given]
    stored = [file for file in files if suffixes.among(file, arrays.SUFFIXES)]
    pictures = [file for file in files if suffixes.among(file, images.SUFFIXES)]
    if bool(stored) == bool(pictures):
        held = "both arrays and images; keep one kind" if stored else "no .npy, .npz or image file"
        raise ModelError(f"{given} holds {held}")
    if stored:
        groups = list(map(arrays.read_file, stored))
        # One file for each input, or else one for each few samples.
        merged = {name: array for group in groups for name, array in group.items()}
        apart = len(merged) == len(groups) and merged.keys() <= _all_names(entries)
        return [merged] if apart else list(groups)
    if len(ports := entries[0].inputs) > 1:
        raise ModelError(f"images can feed only one input, and the model has {len(ports)}")
    array, how = images.images(given, pictures, model, ports[0], sampling.pixels)
    assumed.append(how)
    return [{ports[0].name: array}]


def _files_below(folder: str) -> list[str]:
    def refuse(error: OSError) -> None:
        raise ModelError(f"{error.filename} cannot be read: {(error.strerror or '').lower()}")

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = (name for name in folders if not name.startswith("."))
        found += [os.path.join(parent, name) for name in names if not name.startswith(".")]
    return sorted(found)


def _names(entry: Entry, port: Port) -> tuple[str, ...]:
    return f"{entry.key}/{port.name}", port.name, port.tensor.name


def _all_names(entries: list[Entry]) -> set[str]:
    return {name for entry in entries for port in entry.inputs for name in _names(entry, port)}


def _bind(groups: list[Group], entries: list[Entry], samples: Samples) -> None:
    """A signature that the samples do not suit is passed over, if another is measured."""
    misfits: dict[Entry, ModelError] = {}
    known = _all_names(entries)
    for entry in entries:
        try:
            samples.by_entry[entry] = [_feeds(group, entry, known) for group in groups]
        except ModelError as error:
            misfits[entry] = error
    if not samples.by_entry:
        raise misfits[entries[0]]
    samples.gaps += (
        f"the signature '{entry.key[:60]}' was not measured: {error}"
        for entry, error in misfits.items()
    )
    if unused := sorted({name for group in groups if len(group) > 1 for name in group} - known):
        samples.assumed.append(
            f"{_quoted(unused)} in the samples went unused: no input is named so"
        )


def _feeds(group: Group, entry: Entry, known: set[str]) -> list[Feed]:
    if len(group) == len(entry.inputs) == 1 and known.isdisjoint(group):
        group = {entry.inputs[0].name: next(iter(group.values()))}
    feeds = []
    for port in entry.inputs:
        array = next((group[name] for name in _names(entry, port) if name in group), None)
        if array is None:
            wanted = _quoted([port.name for port in entry.inputs])
            raise ModelError(
                f"no array is named '{port.name[:60]}': there {'are' if len(group) > 1 else 'is'} "
                f"{_quoted(list(group)) or 'none'}, and the model takes {wanted}"
            )
        feeds.append(feed(array, port))
    if len(counts := {one.runs for one in feeds}) > 1:
        amounts = wording.listing(map(str, sorted(counts)))
        raise ModelError(f"the arrays hold different numbers of samples: {amounts}")
    return feeds


def _quoted(names: Sequence[str]) -> str:
    return wording.listing(f"'{name[:60]}'" for name in names)
