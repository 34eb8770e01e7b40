"""The forms that samples come in, and the message for each mistake."""

import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import qlint
from fixtures.net import Net
from qlint.measure.arrays import read_file
from tests.support.helpers import SAMPLES, command, posix
from tests.support.measuring import DIGITS, FLOAT, HEALTHY, chain, digits, measured, report
from tests.support.specimens import custom


def saved(name, array, **more):
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    with open(name, "wb") as file:
        if name.lower().endswith("z"):
            np.savez(file, **array)
        else:
            np.save(file, array, **more)
    return os.path.dirname(name) or name


def pictures(values, suffix="png"):
    os.makedirs("images/class", exist_ok=True)
    for number, image in enumerate(values):
        Image.fromarray(np.uint8(image.squeeze() * 255 + 0.5)).save(
            f"images/class/{number}.{suffix}"
        )
    Path("images/._0.png").write_bytes(b"\0\5\26\7")
    Path("images/labels.txt").write_text("zero")
    return "images"


FORMS = {
    "npy": lambda x: saved("X.NPY", x),
    "any name": lambda x: saved("x.npz", {"images": x}),
    "beside labels": lambda x: saved("x.npz", {"input_1": x, "labels": np.arange(len(x))}),
    "beside names": lambda x: saved("x.npz", {"input_1": x, "files": ["a.png"], "notes": {}}),
    "float64 with a batch axis": lambda x: saved("x.npy", x[:, None].astype(">f8")),
    "no channel axis": lambda x: saved("x.npy", x[..., 0]),
    "column-major": lambda x: saved("x.npy", np.asfortranarray(x)),
    "files of one": lambda x: [saved(f"d/{n}.npy", one) for n, one in enumerate(x)][0],  # noqa: RUF015
    "files of several": lambda x: saved("d/a.npy", x[:7]) and saved("d/b.npz", {"x": x[7:]}),
    "array": lambda x: x,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_figures(form):
    values = digits()[:20]
    expected = measured(HEALTHY, samples=values, reference=FLOAT).accuracy
    accuracy = measured(HEALTHY, samples=FORMS[form](values), reference=FLOAT).accuracy
    assert (accuracy.samples, accuracy.outputs) == (20, expected.outputs)


def test_samples_fill_a_batch_and_a_dynamic_shape():
    values = np.random.default_rng(0).uniform(-1, 1, (10, 16))
    assert measured(Net((4, 16)).dense("fc"), samples=values).accuracy.samples == 10
    net = Net((1, 1)).rescale("RELU", "relu")
    net["input"].signature = net["relu"].signature = -1, -1
    assert measured(net, samples=values).accuracy.outputs[0].snr_db > 15


def test_paths_in_the_settings_are_relative_to_them():
    saved("firmware/data/x.npy", digits()[:9])
    Path("firmware/m.tflite").write_bytes(HEALTHY.read_bytes())
    Path("firmware/float.bak").write_bytes(FLOAT.read_bytes())
    Path("firmware/qlint.toml").write_text(
        'samples = "data"\nreference = "float.bak"\nmin-snr = 90'
    )
    assert [finding.code for finding in qlint.lint("firmware").findings] == ["QL701"]


def test_images_take_their_scaling_from_the_inputs_range_and_say_so():
    accuracy = measured(HEALTHY, samples=pictures(digits()[:20])).accuracy
    assert (accuracy.samples, accuracy.outputs[0].agreement) == (20, 1)
    assert "8x8 grey, with pixels scaled as --pixels 0..1, by the input's" in accuracy.assumed[0]


def test_images_need_pixels_where_the_model_does_not_show_it():
    net, folder = Net((1, 3, 12, 10)).rescale("RELU", "relu"), pictures(digits()[:2], "JPG")
    assert "add --pixels" in report(net, samples=folder).error
    assert "10x12 RGB" in measured(net, samples=folder, pixels="ImageNet").accuracy.assumed[0]


def with_nan():
    values = digits()
    values[57, 3, 3] = np.nan
    return saved("x.npy", values)


def written(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content)
    return os.path.dirname(name) or name


def declaring(shape, column_major=False):
    header = {"descr": "<f4", "fortran_order": column_major, "shape": shape}
    with open("x.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.write(bytes(256))
    return "x.npy"


def encrypted():
    data = bytearray(DIGITS.read_bytes())
    data[data.rfind(b"PK\1\2") + 8] |= 1
    return written("x.npz", data)


def tiff(dtype):
    Image.fromarray(digits()[0, ..., 0].astype(dtype)).save("x.tif")
    return "x.tif"


MISTAKES = {
    "[2, 8, 8, 1], but it has 256 bytes": lambda: declaring((2, 8, 8, 1)),
    "its shape is [-5, 8": lambda: declaring((-5, 8, 8, 1)),
    "its shape is [1000000": lambda: declaring((10**30, 8, 8, 1), column_major=True),
    "is encrypted": encrypted,
    "too large for float32": lambda: saved("x.npy", digits().astype(float) * 1e300),
    "have no fixed range": lambda: tiff("f4"),
    "its pixels have no": lambda: tiff("i4"),
    "has shape [100, 64], but the input 'input_1' needs [samples, 8, 8, 1]": lambda: saved(
        "x.npy", digits().reshape(-1, 64)
    ),
    "no array is named 'input_1': there are 'x' and 'y'": lambda: saved(
        "x.npz", {"x": digits(), "y": digits()}
    ),
    "holds NaN": with_nan,
    "is empty": lambda: saved("x.npy", digits()[:0]),
    "pickled": lambda: saved("x.npy", np.array([{}, []], object)),
    "not real numbers": lambda: saved("x.npy", np.array(["a.png"])),
    "as the float model takes them": lambda: saved("x.npy", np.int8(digits() * 255 - 128)),
    "holds no .npy, .npz or image file": lambda: written("d/notes.txt", b""),
    "is not a .npy or .npz file": lambda: written("x.npy", b"1,2,3"),
    "is cut off": lambda: written("x.npz", DIGITS.read_bytes()[:900]),
    "cannot be read as an image": lambda: written("d/a.png", b"<html>"),
    "no such file": lambda: "typo.npz",
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_in_the_samples_is_named(words):
    done = command(HEALTHY, "--samples", MISTAKES[words](), cwd=".")
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert words in done.stderr


def test_blank_samples_get_a_notice():
    assert "one value throughout" in report(HEALTHY, samples=digits() * 0).gaps[0]


def test_one_image_is_one_sample():
    assert measured(HEALTHY, samples=pictures(digits()[:1]) + "/class/0.png").accuracy.samples == 1


def test_token_ids_must_be_whole_numbers():
    net = Net((1, 4), "int32").rescale("CAST", "cast", dtype="float32")
    assert "but the input 'input' takes int32" in report(net, samples=np.full((2, 4), 0.5)).error


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (lambda: chain().quantized("int8").bytes(), "it is int8, not float"),
        (FLOAT.read_bytes, "it is another model: it has [1, 8, 8, 1] in"),
        (
            lambda: Net((32, 16), "float32").dense("fc", 16).bytes(),
            "its weights are not this one's",
        ),
        (lambda: b"<html>", "HTML"),
    ],
)
def test_a_wrong_reference_is_named(reference, words):
    net = chain()
    assert words in report(net.quantized("int8"), samples=net.samples, reference=reference()).error


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (SAMPLES / "tico_cnn_u8_channel.circle", "does not run Circle"),
        (custom("ethos-u"), "compiled for an accelerator"),
        (custom("Mine"), "custom operators (Mine)"),
    ],
)
def test_a_model_that_litert_cannot_run_is_named(model, words):
    assert words in report(model, samples="synthetic").error


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"reference": FLOAT}, "--reference needs --samples"),
        ({"min_snr": 0}, "--min-snr needs --samples"),
        ({"samples": DIGITS, "min_snr": "nan"}, "expected a number"),
        ({"samples": DIGITS, "min_agreement": 0.9}, "for 90%, write 90"),
        ({"samples": DIGITS, "pixels": "255"}, "such as 0..1"),
    ],
)
def test_a_mistake_in_the_options_is_named(options, words):
    with pytest.raises(qlint.UsageError, match=words):
        qlint.lint(HEALTHY, **options)


def test_a_file_is_read_a_sample_at_a_time():
    np.savez_compressed("x.npz", x=np.zeros((200, 1 << 15), np.float32))
    tracemalloc.start()
    count = sum(1 for _ in read_file("x.npz")["x"].pieces(1 << 15))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, peak < 2 << 20) == (200, True)


@posix
@pytest.mark.parametrize("option", ["samples", "reference"])
def test_a_pipe_is_refused_at_once(tmp_path, option):
    os.mkfifo(tmp_path / "pipe")
    options = {"samples": "synthetic", option: tmp_path / "pipe"}
    with pytest.raises(qlint.UsageError, match="cannot be read from a pipe"):
        qlint.lint(chain().quantized("int8").bytes(), config=False, **options)
