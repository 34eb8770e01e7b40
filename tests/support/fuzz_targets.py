"""What is fuzzed: for each target, a check of any bytes in an empty folder, and its seeds.

`tests.fuzz` drives them with atheris, and `tests/test_fuzz_targets.py` with a seed.
"""

import io
import json
import zipfile
from contextlib import suppress
from functools import cache, partial
from random import Random
from unittest.mock import patch

import numpy as np
from PIL import Image

import qlint
from fixtures import containers
from fixtures.net import Net
from fixtures.writer import stored_bytes
from qlint.analysis.policy import SYNTHETIC, Sampling
from qlint.config.file import read_settings
from qlint.measure.constants import unrounded
from qlint.measure.loaded import Loaded
from qlint.measure.samples import open_samples
from qlint.measure.twin import State, Twins
from qlint.support.errors import ModelError, UsageError
from tests.support.compression import Compressed, behind_decode
from tests.support.faults import FAULTS
from tests.support.mutations import absurd_model, exercise


class Dice:
    """Lets the fuzzer's bytes make the choices that `random.Random` makes in the tests."""

    def __init__(self, data):
        self._stream = io.BytesIO(data)

    def randint(self, low, high):
        drawn = self._stream.read(1 if high - low < 256 else 2)
        return low + int.from_bytes(drawn) % (high - low + 1)

    def choice(self, values):
        return values[self.randint(0, len(values) - 1)]


def choices():
    return [Random(seed).randbytes(96) for seed in range(2 * len(FAULTS))]


def written(path, data):
    path.write_bytes(data)
    return path


@cache
def small():
    """A model with a warning or two, and an input that takes images."""
    return Net((1, 4, 4, 3)).conv("conv", per_channel=False).dequantize("out").bytes()


# Models, and the files that hold them
def as_file(name, data, folder):
    written(folder / "weights.bin", bytes(range(256)))
    assert exercise(written(folder / name, data), len(data)) == []


def as_choices(data, folder):
    pair = absurd_model(Dice(data))
    old, new = pair[::-1] if len(data) % 4 == 1 else pair
    assert exercise(new, len(data), against=old) == []


@cache
def models(faulty=False):
    return [fault.twins()[faulty].bytes() for fault in FAULTS]


def bundles():
    members = {f"model{number}.tflite": model for number, model in enumerate(models()[:2])}
    methods = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA
    archives = [containers.zip_bundle(members, method) for method in methods]
    nested = containers.zip_bundle({"inner.task": archives[0]})
    return [*archives, nested, containers.litertlm(members, block=256)]


def sources():
    first, second = models()[:2]
    strings = f"/* x */ const char model[] =\n{containers.c_strings(first)};"
    decimal = f"std::array<uint8_t, 9> m{{ // y\n{containers.c_values(first, str)} }};"
    return [text.encode() for text in (*map(containers.c_array, (first, second)), strings, decimal)]


def stored_elsewhere():
    """Weights that are compressed, behind the flatbuffer, or in another file."""
    plain, behind, external = (Net((1, 8)).dense("fc") for _ in range(3))
    behind.weights_behind = True
    weights = external["fc/weights"]
    weights.external, weights.data = ("weights.bin", 16, len(stored_bytes(weights))), None
    compressed = Compressed(plain, {"fc/weights": 0, "fc/bias": 0})
    return [it.bytes() for it in (compressed, behind_decode(plain, "fc/weights"), behind, external)]


# The float twin and the repairs. LiteRT would take far longer than they do, so it runs neither.
_MOST_VALUES = 1 << 16


def sampling(samples):
    return Sampling(samples, None, (0, 1), None, None, 1)


def float_twin(data):
    model = Loaded(data, None)
    return Twins(model, None, False).build(State.FLOAT)


def as_twins(data, folder):
    dice = Dice(data)
    with suppress(ModelError), np.errstate(all="ignore"):
        model = Loaded(absurd_model(dice)[1], None)
        if model.graph.model.format == "circle":
            return
        twins = Twins(model, partial(unrounded, model.graph), dice.choice((False, True)))
        states = {node: dice.choice(list(State)) for node in twins.layers()}
        for others in ({}, states):
            assert exercise(twins.build(State.FLOAT, others), len(data)) == []
        if all(0 <= it.elements <= _MOST_VALUES for it in model.graph.inputs):
            drain(open_samples(sampling(SYNTHETIC), model, 1))


_WISHES = [
    {},
    {"io": "int8"},
    {"io": "float32"},
    {"io": "uint8:int16"},
    {"granularity": "layer"},
    {"granularity": "channel"},
    {"target": ["tflite-2.9", "tflm"]},
]


def repair(model, choice, **options):
    with patch("qlint.runner.fixing.Prover", return_value=None):
        wishes = _WISHES[choice % len(_WISHES)]
        (report,) = qlint.lint(model, config=False, fix=True, **wishes, **options).models
    assert "internal error" not in (report.error or "")
    if report.fixed:
        assert exercise(report.fixed.data, choice) == []


def as_rewritten(data, folder):
    repair(data, len(data))


def as_repaired(data, folder):
    dice, reference = Dice(data), None
    original, changed = absurd_model(dice, most_changes=3)
    if not dice.randint(0, 2):
        with suppress(ModelError):
            reference = float_twin(original)
    repair(changed, dice.randint(0, 255), reference=reference)


# Samples
def drain(samples):
    for entry in samples.entries:
        for inputs in samples.feeds(entry):
            assert len(inputs) == len(entry.inputs)


def as_samples(name, data, folder):
    with suppress(ModelError):
        path = written(folder / name, data)
        drain(open_samples(sampling(str(path)), Loaded(small(), None), 1))


def saved(save, *arguments, **options):
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def arrays():
    values = np.random.default_rng(0).uniform(0, 1, (2, 4, 4, 3))
    forms = [values.astype(dtype) for dtype in ("f2", ">f4", "u1", "?", "S1")]
    forms += values[0].astype("f2"), np.asfortranarray(values, "f2")
    files = [saved(np.save, form) for form in forms]
    return files + [saved(save, input=forms[0], x=1) for save in (np.savez, np.savez_compressed)]


def images():
    pixels = np.random.default_rng(0).integers(256, size=(5, 6, 3), dtype=np.uint8)
    colour, deep = Image.fromarray(pixels), Image.fromarray(pixels[..., 0].astype(np.uint16) << 8)
    exif = Image.Exif()
    exif[0x0112] = 6  # turned on its side
    formats = "BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP"
    files = [saved(colour.save, name, exif=exif) for name in formats]
    return files + [saved(deep.save, name) for name in ("PNG", "TIFF")]


# Baselines and settings
def with_options(folder, **options):
    with suppress(UsageError):
        report = qlint.lint(written(folder / "m.tflite", small()), **options)
        qlint.render(report, verbose=True)
        assert report.models == [] or "internal error" not in (report.models[0].error or "")


def as_baseline(data, folder):
    baseline = written(folder / "baseline.json", data)
    with_options(folder, config=False, granularity="channel", baseline=baseline)


def baselines():
    entry = {"path": "m.tflite", "rule": "QL201", "layer": "conv", "count": 2}
    rows = [entry, entry | {"level": "error", "member": "", "target": "tflm", "cause": "a"}]
    documents = ({1: [entry | {"reason": "x"}], 2: rows}).items()
    return [json.dumps({"qlint-baseline": v, "entries": it}).encode() for v, it in documents]


_PATH_KEYS = {"against", "baseline", "one-config", "reference", "samples"}


def as_settings(data, folder):
    with suppress(UsageError):
        file = read_settings(str(written(folder / "qlint.toml", data)))
        # A path could lead anywhere, so it is parsed and not followed.
        if all(_PATH_KEYS.isdisjoint(layer) for layer in (file.general, *file.overrides)):
            with_options(folder, config=file.path)


def settings():
    return [
        b'scheme = "int8"\nio = "int8:float32"\ntarget = ["tflm", "tflite-2.9"]\nstrict = true\n',
        b'granularity = { default = "channel", CONV_2D = "any" }\nmax-arena = "2.5KiB"\n',
        b'exclude = ["a/**/[b-c]*", "!x?"]\nfail-on = "note"\nlevels = { ranges = "error" }\n',
        b'[tool.qlint]\nselect = ["QL2", "policy"]\nignore = "float-edge"\nlayers = true\n',
        b'samples = "x.npz"\nmin-snr = 9.5\nmin-agreement = "90%"\npixels = "-1..1"\n',
        b'format = "json"\nreport = ["html=a.html"]\ntime-limit = 5\nbaseline = "b.json"\n',
        b'[[overrides]]\nfiles = ["*.tflite"]\ngranularity = "channel"\n'
        b'[[ignores]]\nrule = "QL201"\nfiles = ["m.*"]\nlayers = ["*c[o]nv*"]\nreason = "x"\n',
    ]


TARGETS = {
    "flatbuffer": (partial(as_file, "model.tflite"), models),
    "weights": (partial(as_file, "model.tflite"), stored_elsewhere),
    "c-array": (partial(as_file, "model.cc"), sources),
    "container": (partial(as_file, "bundle.task"), bundles),
    "rules": (as_choices, choices),
    "twin": (as_twins, choices),
    "repairs": (as_repaired, choices),
    "rewriter": (as_rewritten, partial(models, faulty=True)),
    "arrays": (partial(as_samples, "samples.npz"), arrays),
    "images": (partial(as_samples, "sample.png"), images),
    "baseline": (as_baseline, baselines),
    "settings": (as_settings, settings),
}
