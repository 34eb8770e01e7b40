"""What `--fix` writes, what it keeps, and what it leaves alone."""

import io
import json
import os
import zipfile
from pathlib import Path

import flatbuffers
import pytest

import qlint
from fixtures.containers import c_array, zip_bundle
from fixtures.net import Net
from qlint.emit import FORMATS
from tests.support import faults
from tests.support.ci_helpers import write
from tests.support.helpers import SAMPLES, command, posix
from tests.support.repairing import assert_alike, view


def faulty():
    net = Net().conv("layer")
    faults.requantize_bias(net, 50)
    return net


def files():
    return sorted(path.as_posix() for path in Path().rglob("*") if path.is_file())


def test_it_writes_beside_the_input_and_exits_as_the_repaired_model_would():
    before = faulty().save("m.tflite").read_bytes()
    plain = command("m.tflite", cwd=".")
    assert (plain.returncode, "--fix can repair 1 finding" in plain.stdout) == (1, True)
    done = command("m.tflite", "--fix", cwd=".")
    assert (done.returncode, files()) == (0, ["m.fixed.tflite", "m.tflite"])
    for words in ("quantized the bias again", "before: ", "after: ", "1 model repaired"):
        assert words in done.stdout
    assert Path("m.tflite").read_bytes() == before
    assert command("m.fixed.tflite", cwd=".").returncode == 0
    remaining = command("m.tflite", "--fix", "--scheme", "int16", "--format=json", cwd=".")
    (model,) = json.loads(remaining.stdout)["models"]
    assert (remaining.returncode, [finding["code"] for finding in model["findings"]]) == (
        1,
        ["QL502"],
    )
    assert (model["fixed"]["path"], model["fixed"]["rules"]) == ("m.fixed.tflite", ["QL332"])


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_marks_what_is_fixable_and_says_what_was_repaired(format):
    net = faulty()
    assert "--fix" in qlint.render(qlint.lint(net.bytes()), format) or format == "gitlab"
    repaired = qlint.render(qlint.lint(net.bytes(), fix=True), format)
    assert "QL332 repaired" in repaired or format == "gitlab"  # which has no notices


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_reports_for_people_list_the_edits_and_the_proof(format):
    report = qlint.lint(faulty().bytes(), fix=True)
    fixed, text = report.models[0].fixed, qlint.render(report, format)
    assert fixed.edits[0].edit in text
    assert list(fixed.lines())[-1] in text


@pytest.mark.parametrize(
    "way", ["healthy", "--ignore=QL332", "--select=QL1", "ignores", "baseline"]
)
def test_nothing_is_written_if_nothing_that_is_shown_can_be_repaired(way):
    (Net().conv("layer") if way == "healthy" else faulty()).save("m.tflite")
    if way == "ignores":
        Path("qlint.toml").write_text('[[ignores]]\nrule = "QL332"\nreason = "known"')
    if way == "baseline":
        command("m.tflite", "--write-baseline", "known.json", cwd=".")
        Path("qlint.toml").write_text('baseline = "known.json"')
    done = command("m.tflite", "--fix", *[way] * way.startswith("-"), cwd=".")
    assert (done.returncode, Path("m.fixed.tflite").exists()) == (0, False)


@pytest.mark.parametrize(
    "paths", [["."], ["a/m.tflite", "a/m.fixed.tflite"]], ids=["folder", "glob"]
)
def test_a_later_run_does_not_repair_its_own_files(paths):
    write(Path("a/m.tflite"), faulty())
    write(Path("a/m.fixed.tflite"), faulty())
    assert command(*paths, "--fix", cwd=".").returncode == 0
    assert files() == ["a/m.fixed.tflite", "a/m.tflite"]
    assert qlint.lint("a/m.fixed.tflite")


def test_a_folder_keeps_its_shape_and_containers_give_models():
    model = faulty().bytes()
    write(Path("in/a/m.tflite"), model)
    write(Path("in/array.cc"), c_array(model))
    write(Path("in/all.task"), zip_bundle({"../one.tflite": model, "two.tflite": model}))
    assert command("in", "--fix-output", "out", cwd=".").returncode == 0
    assert [file for file in files() if not file.startswith("in/")] == [
        "out/a/m.fixed.tflite",
        "out/all._one.fixed.tflite",
        "out/all.two.fixed.tflite",
        "out/array.fixed.tflite",
    ]
    assert qlint.lint("out").tally == "No findings in 4 models."


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("m.tflite", "--fix-output", "m.tflite"), "this run reads that file"),
        (("m.tflite", "--fix-output", "link.tflite"), "this run reads that file"),
        (("m.tflite", "--fix-output", "f.tflite", "--reference", "f.tflite"), "this run reads"),
        (("m.tflite", "--fix-output", "notes.txt"), "that file is not a model"),
        (("m.tflite", "--fix"), "that file is not a model"),
        (("m.tflite", "f.tflite", "--fix-output", "x.tflite"), "name a folder"),
        (("-", "--fix"), "--fix-output"),
        (("m.tflite", "--fix-output", "x.cc"), "not C source or a bundle"),
        (("m.tflite", "--fix-output", "x.TASK"), "not C source or a bundle"),
        (("m.tflite", "--fix-output", "x.zip"), "not C source or a bundle"),
        (("m.tflite", "--fix-output", "x.circle"), "name a .tflite file"),
        (("m.tflite", "--fix", "--write-baseline", "known.json"), "cannot go together"),
    ],
)
def test_nothing_is_overwritten(arguments, words):
    faulty().save("m.tflite")
    Net(dtype="float32").conv("layer").save("f.tflite")
    os.link("m.tflite", "link.tflite")
    for name in ("notes.txt", "m.fixed.tflite"):
        Path(name).write_text("mine")
    before = {file: Path(file).read_bytes() for file in files()}
    done = command(*arguments, cwd=".", input="")
    assert (done.returncode, words in done.stderr) == (2, True)
    assert {file: Path(file).read_bytes() for file in files()} == before


@posix
def test_a_link_in_the_outputs_place_is_not_followed():
    faulty().save("m.tflite")
    before = Net().conv("other").save("other.tflite").read_bytes()
    os.symlink("other.tflite", "m.fixed.tflite")
    done = command("m.tflite", "--fix", cwd=".")
    assert (done.returncode, "a link to another file" in done.stderr) == (2, True)
    assert Path("other.tflite").read_bytes() == before


def test_it_is_no_setting():
    Path("qlint.toml").write_text("fix = true")
    with pytest.raises(qlint.UsageError, match="a gate must judge the model that is committed"):
        qlint.lint(faulty().bytes())


def test_the_api_returns_the_bytes_and_writes_only_where_it_is_told():
    path = faulty().save("m.tflite")
    data = qlint.lint(path, fix=True).models[0].fixed.data
    assert files() == ["m.tflite"]
    assert qlint.lint(path, fix_output="out.tflite").models[0].fixed.data == data
    assert Path("out.tflite").read_bytes() == data


def test_all_else_in_the_file_survives():
    from qlint.rewrite.document import pack, unpack
    from tests.rewrite.test_document import plain

    document = unpack((SAMPLES / "yolo_int8_perchannel.tflite").read_bytes())
    healthy = pack(document)
    document.subgraphs[0].operators[0].customOptions = list(b"custom")
    bias = next(
        t for t in document.subgraphs[0].tensors if t.type == 2 and t.quantization.scale is not None
    )
    bias.quantization.quantizedDimension = 3
    file = io.BytesIO(pack(document, alignment=64))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog")
    fixed = qlint.lint(file.getvalue(), fix=True).models[0].fixed.data
    bias.quantization.quantizedDimension = 0
    assert plain(unpack(fixed)) == plain(unpack(pack(document)))
    assert zipfile.ZipFile(io.BytesIO(fixed)).read("labels.txt") == b"cat\ndog"
    assert {tensor.offset % 64 for tensor in view(fixed).tensors if tensor.size} == {0}
    assert_alike("litert", fixed, healthy, 0)


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("behind", [False, True])
def test_bytes_behind_the_model_survive(zipped, behind):
    net = faulty()
    net.weights_behind = behind
    plain = qlint.lint(net.bytes(), fix=True).models[0].fixed.data
    file = io.BytesIO(net.bytes() + b"\0first\0")
    if zipped:
        with zipfile.ZipFile(file, "a") as archive:
            archive.writestr("labels.txt", "cat")
    fixed = qlint.lint(file.getvalue() + b"last\0", fix=True).models[0].fixed.data
    assert fixed.startswith(plain)
    tail = fixed[len(plain) :].lstrip(b"\0")
    if zipped:
        assert zipfile.ZipFile(io.BytesIO(fixed)).read("labels.txt") == b"cat"
        assert (tail[:8], tail[-5:]) == (b"first\0PK", b"last\0")
    else:
        assert tail == b"first\0last\0"


def test_external_weights_come_along():
    net = faulty()
    weights = net["layer/weights"]
    weights.data.astype("int8").tofile("w.dat")
    weights.data, weights.external = None, ("w.dat", 0, 144)
    assert command(net.save("m.tflite"), "--fix-output", "out/", cwd=".").returncode == 0
    assert_alike("litert", Path("out/m.fixed.tflite").read_bytes(), Net().conv("layer").bytes())


@pytest.mark.parametrize("slots", [6, 11], ids=["options", "tensor"])
def test_a_file_with_newer_fields_is_refused_and_not_trimmed(monkeypatch, slots):
    from qlint.rewrite.document import pack, unpack

    net = Net().conv("layer").pool("pool")
    faults.requantize_bias(net, 50)
    document, start = unpack(net.bytes()), flatbuffers.Builder.StartObject

    def with_a_new_field(builder, count):
        start(builder, count + (count == slots))
        if count == slots:
            builder.PrependInt32Slot(count, 7, 0)

    monkeypatch.setattr(flatbuffers.Builder, "StartObject", with_a_new_field)
    report = qlint.lint(pack(document), fix=True)
    assert report.models[0].fixed is None
    assert "fields newer than qlint's schema" in report.gaps[0]
