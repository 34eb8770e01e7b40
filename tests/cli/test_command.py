"""The command as people run it: reports, exit codes, files, and bad surroundings."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from fixtures.net import Net
from qlint.emit import FORMATS
from tests.support.helpers import ROOT, SAMPLES, command, linux, posix, start

CHANNEL = "--granularity", "channel"


def test_the_text_report(folder):
    done = command("bad.tflite", *CHANNEL, cwd=folder)
    assert (done.returncode, done.stderr) == (1, "")
    size = (folder / "bad.tflite").stat().st_size
    assert done.stdout == (
        f"bad.tflite: int8, int8 -> int8, 1 operator, {size} B, for TFLite 2.4 or newer\n"
        "\n"
        "error[QL201 per-tensor-weights]: 1 convolution has one weight scale; "
        "expected one per channel\n"
        "  op  type     layer  channels  weakest channel peaks at\n"
        "   0  CONV_2D  a             4  118 of 127\n"
        "  help: quantize the float model again.\n"
        "        TensorFlow: remove converter._experimental_disable_per_channel, or use a newer "
        "release\n"
        "        TensorFlow QAT: training fixed the scales; train with tfmot's default scheme, "
        "whose\n"
        "        convolutions are per-channel\n"
        "        LiteRT Quantizer: use QuantGranularity.CHANNELWISE, as the ready-made recipes do\n"
        "        PT2E: one scale is its default; use "
        "get_symmetric_quantization_config(is_per_channel=True)\n"
        "        qlint --fix --reference FLOAT_MODEL repairs this, with no new conversion.\n"
        "\n"
        "1 error in 1 model. Details: qlint --explain QL201\n"
    )


def test_the_json_report(folder):
    document = json.loads(command("bad.tflite", *CHANNEL, "--format", "JSON", cwd=folder).stdout)
    (model,) = document["models"]
    assert (document["schema"], model["path"], model["error"]) == (1, "bad.tflite", None)
    (finding,) = model["findings"]
    assert finding.items() >= {"code": "QL201", "family": "granularity", "level": "error"}.items()
    site = {"subgraph": 0, "operator": 0, "opcode": "CONV_2D", "tensor": 1}
    site |= {
        "name": "net/a/Conv2D/weights",
        "found": "1 scale",
        "expected": "4 scales along axis 0",
    }
    assert finding["sites"][0].items() >= site.items()


def test_many_files_end_with_a_table(folder):
    assert command(".", *CHANNEL, cwd=folder).stdout.split("\n\n")[-2].splitlines() == [
        "model          scheme  I/O           granularity  result",
        f".{os.sep}bad.tflite   int8    int8 -> int8  layer        1 error",
        f".{os.sep}good.tflite  int8    int8 -> int8  channel      ok",
    ]


def test_verbose_and_quiet(folder):
    model = SAMPLES / "mobilenet_int8_pertensor.tflite"
    assert "48 more (--verbose" in command(model, *CHANNEL, cwd=folder).stdout
    assert command(model, *CHANNEL, "-v", cwd=folder).stdout.count("CONV_2D") == 53
    assert command("good.tflite", "--quiet", cwd=folder).stdout == ""
    assert "good.tflite" not in command(".", *CHANNEL, "--quiet", cwd=folder).stdout


@pytest.mark.parametrize("format", FORMATS)
def test_exit_codes_are_the_same_in_every_format(folder, format):
    runs = ["good.tflite"], ["bad.tflite"], ["bad.tflite", "missing.tflite"]
    codes = [command(*run, *CHANNEL, "--format", format, cwd=folder).returncode for run in runs]
    assert codes == [0, 1, 2]


def test_one_bad_file_stops_no_other_and_fail_on_does_not_hide_it(folder):
    (folder / "empty.tflite").touch()
    done = command(".", *CHANNEL, "--fail-on", "never", cwd=folder)
    assert (done.returncode, "QL201" in done.stdout) == (2, True)
    assert done.stderr.startswith(f"qlint: .{os.sep}empty.tflite: the file is empty")
    assert command("bad.tflite", *CHANNEL, "--fail-on", "never", cwd=folder).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "no model was given"),
        (["nothing"], "no model was found"),
        (["good.tflite", "--granularty", "x"], "--granularity"),
        (["good.tflite", "--strict"], "--strict needs --granularity"),
        (["good.tflite", "--target", "ethos-u55-99"], "did you mean 'ethos-u55-"),
        (["good.tflite", "--select", "QL9"], "unknown rule"),
        (["good.tflite", "--report", "sarif"], "FORMAT=FILE"),
        (["good.tflite", "--config", "none.toml"], "none.toml: cannot be read"),
        (["good.tflite", "--output", "good.tflite/x"], "cannot be written"),
        (["good.tflite", "--output", "nothing"], "cannot be written"),
        (["good.tflite", "-o", "a", "--report", "json=./a"], "two outputs"),
        (["--explain", "bias-scal"], "did you mean 'bias-scale'"),
    ],
)
def test_mistakes_get_a_message_and_exit_2(folder, arguments, words):
    (folder / "nothing").mkdir()
    done = command(*arguments, cwd=folder)
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_explain_list_and_version(folder):
    assert "## Fix" in command("--explain", "ql201", cwd=folder).stdout
    assert "CONV_2D" in command("--explain", "ethos-u55", cwd=folder).stdout
    assert "QL332  bias-scale" in command("--list-rules", cwd=folder).stdout
    assert command("--version", cwd=folder).stdout.startswith("qlint 0.")


def test_several_reports_from_one_run(folder):
    reports = "--report", "json=out/a.json", "--report", "sarif=a.sarif"
    done = command("bad.tflite", *CHANNEL, "-o", "a.txt", *reports, cwd=folder)
    assert (done.stdout, done.stderr) == ("", "qlint: 1 error in 1 model.\n")
    for name in ("a.txt", "out/a.json", "a.sarif"):
        assert "QL201" in (folder / name).read_text()


@posix
@pytest.mark.parametrize("option", ["--output=", "--report=json=", "--write-baseline="])
@pytest.mark.parametrize("victim", ["good.tflite", "link", "bad.tflite", "qlint.toml", "m.cc"])
def test_no_output_overwrites_a_model_or_the_settings(folder, option, victim):
    (folder / "link").symlink_to("good.tflite")
    (folder / "qlint.toml").write_text("quiet = true")
    (folder / "m.cc").write_text("unsigned char model[] = {0x1c};")
    before = (folder / victim).read_bytes()
    assert command("good.tflite", option + victim, cwd=folder).returncode == 2
    assert (folder / victim).read_bytes() == before


@posix
def test_a_full_disk_is_said_and_other_reports_are_still_written(folder):
    if not os.path.exists("/dev/full"):
        pytest.skip("no /dev/full")
    with open("/dev/full", "w") as full:
        process = start("good.tflite", "--report", "json=a.json", cwd=folder, stdout=full)
    assert b"No space left" in process.communicate()[1]
    assert (process.returncode, (folder / "a.json").exists()) == (2, True)


@posix
def test_no_permission(folder):
    (folder / "bad.tflite").chmod(0)
    (folder / "kept.txt").write_text("kept")
    (folder / "kept.txt").chmod(0o444)
    # Root may read and write anything, until it gives up that power.
    drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    if drop and not shutil.which("setpriv"):
        pytest.skip("root cannot be denied a file here")
    arguments = [*drop, sys.executable, "-m", "qlint", ".", "--report", "json=kept.txt"]
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("permission denied")) == (2, 2)
    assert "good.tflite" in done.stdout
    assert (folder / "kept.txt").read_text() == "kept"


@pytest.mark.parametrize("path", ["-", pytest.param("/dev/stdin", marks=posix)])
def test_a_model_through_a_pipe(folder, path):
    done = command(
        path, *CHANNEL, cwd=folder, input=(folder / "bad.tflite").read_bytes(), text=False
    )
    assert (done.returncode, b"QL201" in done.stdout) == (1, True)


@linux
@pytest.mark.parametrize("format", FORMATS)
def test_a_name_that_is_not_utf8_on_an_ascii_terminal(folder, format):
    net = Net().conv("couche-\xe9", per_channel=False)
    net["couche-\xe9/weights"].name = b"\xff\xfe"
    net.save(folder / os.fsdecode(b"caf\xe9.tflite"))
    options = "--format", format, "--write-baseline", "known.json"
    for arguments in ((".", *CHANNEL, *options[:2]), (".", *CHANNEL, *options)):
        done = command(*arguments, cwd=folder, env={"PYTHONIOENCODING": "ascii"})
        assert (done.returncode, "Traceback" in done.stderr) == (
            int(options[2] not in arguments),
            False,
        )


def on_a_terminal(*arguments, cwd, prelude=""):
    import pty

    ours, theirs = pty.openpty()
    process = start(*arguments, cwd=cwd, prelude=prelude, stdout=theirs, stderr=theirs)
    os.close(theirs)
    screen = b""
    try:
        while piece := os.read(ours, 1 << 16):
            screen += piece
    except OSError:  # how Linux says that the other side has closed
        pass
    process.wait()
    os.close(ours)
    return screen.decode()


@posix
def test_color_only_on_a_terminal_and_never_with_no_color(folder):
    assert "\x1b[1;31merror" in on_a_terminal("bad.tflite", *CHANNEL, cwd=folder)
    no_color = "import os; os.environ['NO_COLOR'] = '1'"
    assert "\x1b" not in on_a_terminal("bad.tflite", *CHANNEL, cwd=folder, prelude=no_color)
    assert "\x1b" not in command("bad.tflite", *CHANNEL, cwd=folder).stdout


@posix
def test_a_long_run_shows_progress_on_a_terminal_only(folder):
    impatient = "import qlint.cli.progress as p; p._PATIENCE = 0"
    assert "] 1 of 2 files" in on_a_terminal(".", cwd=folder, prelude=impatient)
    assert start(".", cwd=folder, prelude=impatient).communicate()[1] == b""


def test_a_closed_pipe_ends_quietly_with_the_usual_code(folder):
    process = start("bad.tflite", *CHANNEL, cwd=folder)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_on_windows_patterns_are_expanded_in_paths_alone(folder):
    windows = "import qlint.cli.windows as windows; windows.IS_WINDOWS = True"
    shutil.copy(folder / "bad.tflite", folder / "bad[2].tflite")
    shutil.copy(folder / "bad.tflite", folder / "bad2.tflite")

    def checked(*arguments):
        process = start(*arguments, "--format=json", cwd=folder, prelude=windows)
        return [model["path"] for model in json.loads(process.communicate()[0])["models"]]

    assert checked("*.tflite", "--exclude", "bad*") == ["good.tflite"]
    assert checked("bad[2].tflite", "*.circle") == ["bad[2].tflite", "*.circle"]


def test_a_crash_in_a_rule_is_reported_for_that_file(folder):
    prelude = "import qlint.rules.bias as bias; bias.with_drifting_bias = None"
    report, complaints = start(".", "--format", "json", cwd=folder, prelude=prelude).communicate()
    errors = [model["error"] for model in json.loads(report)["models"]]
    assert [error.startswith("internal error in bias_scale") for error in errors] == [True, True]
    assert b"Traceback" not in complaints


@posix
def test_no_name_becomes_a_command_in_a_ci_log(folder):
    Net().conv("##[error]layer", per_channel=False).save(folder / "::error::a.tflite")
    done = command("::error::a.tflite", "##[error]missing", *CHANNEL, cwd=folder)
    log = done.stdout + done.stderr
    assert ("error]layer" in log, "##[" in log) == (True, False)
    assert not any(line.lstrip().startswith("::") for line in log.splitlines())


@posix
def test_a_report_to_a_descriptor_is_added_to_the_log_behind_it(folder):
    (folder / "log").write_text("earlier\n")
    with open(folder / "log", "a") as log:
        start("good.tflite", "--report", "json=/dev/stderr", cwd=folder, stderr=log).communicate()
    assert (folder / "log").read_text().startswith('earlier\n{"schema"')


@pytest.mark.parametrize("model", ["m.tflite", "good.tflite"], ids=["checked", "another"])
def test_no_report_overwrites_external_weights(folder, model):
    net = Net((1, 4)).dense("fc")
    weights = net["fc/weights"]
    # The checked model's weights look like text, so only the model can tell what they are.
    stored = b"A" * 16 if model == "m.tflite" else bytes(range(16))
    weights.data, weights.external = None, ("weights.dat", 0, len(stored))
    net.save(folder / "m.tflite")
    (folder / "weights.dat").write_bytes(stored)
    done = command(model, "--output", "weights.dat", cwd=folder)
    assert (done.returncode, "will not be overwritten" in done.stderr) == (2, True)
    assert (folder / "weights.dat").read_bytes() == stored


@posix
@pytest.mark.parametrize("options", [(), ("--no-config", "--format=sarif")])
def test_a_deleted_working_folder_is_named(folder, options):
    (folder / "gone").mkdir()
    prelude = "import os; os.rmdir(os.getcwd())"
    process = start(folder / "good.tflite", *options, cwd=folder / "gone", prelude=prelude)
    said = process.communicate()[1]
    assert process.returncode == 2
    assert said == b"qlint: the working folder no longer exists; change to another\n"


@linux
@pytest.mark.parametrize("format", ["json", "gitlab", "sarif"])
def test_json_holds_no_lone_surrogate(folder, format):
    name = os.fsdecode(b"caf\xe9 \\udc80 " + "\N{GRINNING FACE}.tflite".encode())
    shutil.copy(folder / "bad.tflite", folder / name)
    done = command(name, *CHANNEL, "--against", name, "--format", format, cwd=folder)
    text = json.dumps(json.loads(done.stdout), ensure_ascii=False).encode()
    assert format == "sarif" or "caf\\\\udce9 \\\\udc80 \N{GRINNING FACE}".encode() in text


def test_it_can_be_profiled(folder):
    arguments = [sys.executable, "-m", "cProfile", "-m", "qlint", "good.tflite"]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(arguments, cwd=folder, env=env, capture_output=True, text=True)
    assert "No findings" in done.stdout
    assert "check_model" in done.stdout
