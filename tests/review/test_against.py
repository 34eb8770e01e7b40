"""`--against`: matching, changes, regressions, and where the old model comes from."""

import json
import os
import pickle
import re
import subprocess
import sys
import tracemalloc
import zipfile

import pytest

import qlint
from fixtures.net import Net
from qlint.config.settings import Config
from qlint.runner.run import Run, in_process
from tests.support.helpers import ROOT, SAMPLES, command, lint, posix, tool


def network(names="abc", per_tensor="", seed=0, **options):
    """Its input and output have the same parameters whatever the seed."""
    net = Net(seed=seed, **options)
    for number, name in enumerate(names):
        net.conv(name, per_channel=name not in per_tensor, gains=1 + number)
    for tensor in (net["input"], net.last):
        if tensor.scale:
            tensor.scale, tensor.zero_point = 0.03125, 0
    for operator in net.main.operators:
        source, weights, bias = operator.inputs
        bias.scale = source.scale and source.scale * weights.scale
    return net


def regressions(new, old, **options):
    findings = lint(new, against=old.bytes(), **options).findings
    found = [finding for finding in findings if finding.code.startswith("QL52")]
    assert {(f.rule.family, f.level) for f in found} <= {("policy", "warning")}
    return {finding.rule.name: [site.layer for site in finding.sites] for finding in found}


def changes(new, old, **options):
    """Not those of stored numbers, which differ between any two random networks."""
    found = lint(new, against=old.bytes(), **options).comparison.changes
    kept = (it for it in found if not it.kind.endswith("-values") and it.kind != "parameters")
    return [(change.kind, change.effect, change.name) for change in kept]


@pytest.mark.parametrize("path", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
def test_a_model_against_itself_is_quiet(path):
    options = {"config": False, "granularity": "channel", "target": "ethos-u55"}
    report = qlint.lint(path, against=path, **options)
    (model,) = report.models
    assert model.comparison[1:] == (model.operators, (), (), (), True)
    assert model.findings == qlint.lint(path, **options).findings
    assert "no change;" in qlint.render(report)
    padded = qlint.lint(path.read_bytes() + bytes(16), against=path, **options)
    assert padded.models[0].comparison[1:] == (model.operators, (), (), (), False)
    assert "no change in what it computes, though the bytes differ;" in qlint.render(padded)


def test_coarser_weights_are_one_finding():
    assert regressions(network(per_tensor="ac"), network()) == {"granularity-regressed": ["a", "c"]}


def test_an_improvement_is_shown_but_is_no_regression():
    assert changes(network(), network(per_tensor="b")) == [("granularity", "better", "b")]
    assert regressions(network(), network(per_tensor="b")) == {}


def test_a_move_to_what_was_asked_for_is_no_regression():
    coarse, fine = network(per_tensor="abc"), network()
    assert regressions(coarse, fine, granularity="layer") == {}
    assert list(regressions(fine, coarse, granularity="layer")) == ["granularity-regressed"]
    assert "scheme-regressed" not in regressions(network(dtype="int16"), fine, scheme="int16")


def test_a_float_model_is_one_cause_beside_its_interface():
    unquantized = network(dtype="float32", per_tensor="abc")
    found = regressions(unquantized, network(), target="ethos-u55")
    assert found == {"scheme-regressed": [None], "io-type-changed": ["a", "c"]}
    assert list(regressions(network(), unquantized, target="ethos-u55")) == ["io-type-changed"]


@pytest.mark.parametrize(("opcode", "name"), [("TANH", "act"), ("ELU", "act"), ("TANH", "other")])
def test_an_operator_that_became_float_is_reported_for_that_alone(opcode, name):
    old = Net().conv("a").rescale("TANH", "act").conv("b")
    new = Net().conv("a").dequantize("real").rescale(opcode, name).quantize("whole").conv("b")
    new.last.scale, new.last.zero_point = old.last.scale, old.last.zero_point
    assert regressions(new, old, target="ethos-u55") == {"became-float": [name]}
    assert ("placement", "worse", name) in changes(new, old, target="ethos-u55")
    assert regressions(old, new, target="ethos-u55") == {}


def test_a_float_layer_is_reported_and_not_the_mixed_scheme_it_causes():
    new = Net().conv("a").dequantize("real").conv("b").quantize("whole").conv("c")
    found = regressions(new, Net().conv("a").conv("b").conv("c"))
    assert found["became-float"] == ["b"]
    assert "scheme-regressed" not in found


def test_an_operator_that_left_the_accelerator():
    new = network()
    new.operator("b").options["stride_h"] = 9
    assert regressions(new, network(), target="ethos-u55") == {"left-target": ["b"]}
    assert regressions(new, network()) == {}


def two_heads():
    net = Net().conv("trunk")
    boxes = net.conv("boxes", 8).last
    net.main.outputs = [net["trunk"]]
    net.conv("scores", 2).main.outputs.insert(0, boxes)
    return net


def swap_outputs_and_names(net):
    first, second = net.main.outputs
    net.main.outputs, first.name, second.name = [second, first], second.name, first.name


@pytest.mark.parametrize(
    ("edit", "rule"),
    [
        (lambda net: setattr(net["input"], "dtype", "uint8"), "io-type-changed"),
        (lambda net: net.main.outputs.reverse(), "io-order-changed"),
        (swap_outputs_and_names, "io-order-changed"),
        (lambda net: setattr(net["input"], "shape", (2, 8, 8, 4)), "io-shape-changed"),
        (lambda net: setattr(net["input"], "signature", (-1, 8, 8, 4)), "io-shape-changed"),
        (lambda net: setattr(net["boxes"], "scale", 0.0312), "io-parameters-changed"),
        (lambda net: setattr(net["input"], "zero_point", 77), "io-parameters-changed"),
        (lambda net: net.main.outputs.pop(0), "io-count-changed"),
        (lambda net: net.main.outputs.insert(0, net["trunk"]), "io-count-changed"),
    ],
)
def test_each_change_of_the_interface_is_one_finding(edit, rule):
    new = two_heads()
    edit(new)
    assert [name for name in regressions(new, two_heads()) if name.startswith("io")] == [rule]


def test_a_range_that_moved_a_lot_is_shown_but_is_no_regression():
    new = network()
    new["a"].scale *= 3
    new["b"].scale /= 5
    assert changes(new, network()) == [("range", "changed", "b")]
    assert regressions(new, network()) == {}


@pytest.mark.parametrize(
    "names",
    ["wxyz", ["conv_2", "conv_3", "conv_4", "conv_5"], ["", "", "", ""], "aaaa"],
    ids=["renamed", "serial numbers shifted", "unnamed", "repeated"],
)
def test_layers_match_by_position_where_names_do_not_serve(names):
    new = network("abcd", per_tensor="b")
    for operator, name in zip(new.main.operators, names, strict=True):
        operator.outputs[0].name = name
    old = network(["conv", "conv_1", "conv_2", "conv_3"])
    comparison = lint(new, against=old.bytes()).comparison
    assert [(change.kind, change.operator) for change in comparison.changes] == [("granularity", 1)]


def test_names_match_across_added_and_removed_layers():
    assert changes(network("xabd", per_tensor="b"), network("abcd", per_tensor="b")) == [
        ("added", "changed", "x"),
        ("removed", "changed", "c"),
    ]


def test_position_matches_across_an_added_layer():
    old = Net().conv("a", 5).conv("b", 6, per_channel=False).conv("c", 7)
    new = Net().conv("w", 5).rescale("RELU", "x").conv("y", 6, per_channel=False).conv("z", 7)
    layers = [change for change in changes(new, old) if not change[0].startswith("io")]
    assert layers == [("added", "changed", "x")]


def test_position_matches_between_two_added_layers():
    old = Net().conv("a", 5).conv("b", 6, per_channel=False).conv("c", 7)
    new = Net().conv("v", 5).rescale("RELU", "w").conv("x", 6).rescale("RELU", "y").conv("z", 7)
    assert [change for change in changes(new, old) if not change[0].startswith("io")] == [
        ("added", "changed", "w"),
        ("granularity", "better", "x"),
        ("added", "changed", "y"),
    ]


def sites(findings):
    return [(finding.code, site.layer) for finding in findings for site in finding.sites]


def test_new_and_fixed_findings_follow_renamed_layers():
    new, old = network("wxyz", per_tensor="xy"), network("abcd", per_tensor="ab")
    comparison = lint(new, against=old.bytes(), granularity="channel").comparison
    assert (sites(comparison.new), sites(comparison.fixed)) == ([("QL201", "y")], [("QL201", "a")])


def test_ignored_and_baselined_findings_are_neither_new_nor_fixed(tmp_path):
    def compared(*more):
        run = command(*options, "--against", "old.tflite", "--format=json", *more, cwd=tmp_path)
        lists = json.loads(run.stdout)["models"][0]["comparison"]
        return [sorted(s["layer"] for f in lists[k] for s in f["sites"]) for k in ("new", "fixed")]

    options = "m.tflite", "--granularity", "channel"
    network("abcdef", per_tensor="be").save(tmp_path / "m.tflite")
    command(*options, "--write-baseline", "known.json", cwd=tmp_path)
    network("abcdef", per_tensor="abc").save(tmp_path / "old.tflite")
    network("abcdef", per_tensor="def").save(tmp_path / "m.tflite")
    assert compared() == [["d", "e", "f"], ["a", "b", "c"]]
    ignore = '[[ignores]]\nrule = "QL201"\nlayers = ["a", "d"]\nreason = "known"'
    (tmp_path / "qlint.toml").write_text(ignore)
    assert compared("--baseline", "known.json") == [["f"], ["c"]]


def test_regression_rules_are_not_judged_without_an_old_model(tmp_path):
    network().save(tmp_path / "m.tflite")
    (tmp_path / "qlint.toml").write_text('[[ignores]]\nrule = "QL527"\nreason = "read at run time"')
    assert "notice" not in command("m.tflite", cwd=tmp_path).stdout
    with pytest.raises(qlint.UsageError, match="or --against"):
        qlint.lint(network().bytes(), config=False, select="QL521")


def test_a_pipe_is_read_once_for_several_models_and_settings(tmp_path):
    for name in ("a", "b"):
        network(per_tensor=name).save(tmp_path / f"{name}.tflite")
    (tmp_path / "qlint.toml").write_text('[[overrides]]\nfiles = ["b.tflite"]\nscheme = "int8"')
    run = command(".", "--against", "-", cwd=tmp_path, input=network().bytes(), text=False)
    assert run.stdout.count(b"warning[QL521") == 2
    both = command("-", "--against", "-", cwd=tmp_path, input="")
    assert both.returncode == 2
    assert "cannot both be read from standard input" in both.stderr


@pytest.mark.parametrize("content", [None, b"", b"no model"], ids=["missing", "empty", "other"])
def test_an_unreadable_old_model_is_named_and_the_new_one_is_still_checked(tmp_path, content):
    network(per_tensor="a").save(tmp_path / "new.tflite")
    if content is not None:
        (tmp_path / "old.tflite").write_bytes(content)
    run = command("new.tflite", "--against", "old.tflite", "--granularity=channel", cwd=tmp_path)
    assert run.returncode == 2
    assert run.stderr.startswith("qlint: old.tflite: the old model (--against) is unusable: ")
    assert "error[QL201" in run.stdout


def bundle(path, **models):
    with zipfile.ZipFile(path, "w") as archive:
        for name, model in models.items():
            archive.writestr(f"{name}.tflite", model.bytes())
    return path


def test_members_match_by_name(tmp_path):
    old = bundle(tmp_path / "old.task", b=network("xy"), a=network(), gone=network())
    new = bundle(tmp_path / "new.task", a=network(per_tensor="b"), b=network("xy"), c=network())
    report = qlint.lint(new, against=old, config=False)
    a, b, c = report.models
    assert (sites(a.findings), b.comparison.changes, c.comparison) == ([("QL521", "b")], (), None)
    assert [re.findall(r"\w+\.tflite", notice) for notice in report.notices] == [
        ["c.tflite"],
        ["gone.tflite"],
    ]


def test_files_with_no_member_in_common_are_not_a_pass(tmp_path):
    new = bundle(tmp_path / "new.task", a=network(), b=network())
    report = qlint.lint(new, against=network().bytes(), config=False)
    assert report.exit_code == 2
    assert "no member with the name" in report.models[-1].error


def test_a_lone_model_matches_a_lone_array():
    source = f"const unsigned char g_model[] = {{{', '.join(map(hex, network().bytes()))}}};"
    report = lint(network(per_tensor="c"), against=source.encode())
    assert report.comparison.against.endswith(":g_model")
    assert sites(report.findings) == [("QL521", "c")]


@pytest.mark.parametrize("against", ["base", "base/models"])
def test_files_match_those_of_an_old_folder(tmp_path, monkeypatch, against):
    monkeypatch.chdir(tmp_path)
    for folder, per_tensor in (("models/kws", "a"), ("base/models/kws", "")):
        os.makedirs(folder)
        network(per_tensor=per_tensor).save(f"{folder}/m.tflite")
    network().save("models/m.tflite")
    report = qlint.lint("models", against=against, config=False)
    assert sites(report.findings) == [("QL521", "a")]
    assert [notice.partition(":")[0] for notice in report.notices] == [f"models{os.sep}m.tflite"]


def test_jobs_can_be_sent_to_another_process(tmp_path):
    old = network().save(tmp_path / "old.tflite")
    new = network(per_tensor="a").save(tmp_path / "new.tflite")
    run = Run([str(new)], Config(False, {"against": old}))
    report = run.report(lambda jobs: in_process(pickle.loads(pickle.dumps(jobs))))
    assert sites(report.findings) == [("QL521", "a")]


def pull_request_recipes():
    page = (ROOT / "docs" / "review.md").read_text(encoding="utf-8")
    return [block for block in re.findall(r"```sh\n(.*?)```", page, re.S) if "origin/main" in block]


@posix
@pytest.mark.parametrize("recipe", pull_request_recipes(), ids=["file", "pipe", "folder"])
def test_the_documented_recipes_compare_with_the_base_branch(tmp_path, recipe):
    def shell(script):
        prelude = f'qlint() {{ "{sys.executable}" -m qlint "$@"; }}\n'
        env = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
        return subprocess.run(
            [tool("bash"), "-ec", prelude + script],
            cwd=tmp_path,
            env=env | {"PYTHONPATH": str(ROOT), "GIT_CONFIG_GLOBAL": os.devnull},
            capture_output=True,
            text=True,
        )

    (tmp_path / "models").mkdir()
    network().save(tmp_path / "models" / "kws.tflite")
    shell(
        "git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm base\n"
        "git update-ref refs/remotes/origin/main HEAD"
    ).check_returncode()
    network(per_tensor="b").save(tmp_path / "models" / "kws.tflite")
    run = shell(recipe)
    assert run.returncode == 1, run.stderr
    assert "warning[QL521 granularity-regressed]: 1 layer" in run.stdout


def test_a_copy_of_the_repository_is_matched_from_a_subfolder(tmp_path):
    for folder in (".git", "models", ".base/models"):
        (tmp_path / folder).mkdir(parents=True)
    Net().conv("a", per_channel=False).save(tmp_path / "models/m.tflite")
    Net().conv("a").save(tmp_path / ".base/models/m.tflite")
    Net().pool("unrelated").save(tmp_path / ".base/m.tflite")
    done = command(".", "--against", "../.base", "--fail-on", "warning", cwd=tmp_path / "models")
    assert (done.returncode, "QL521" in done.stdout) == (1, True)


def test_a_folder_of_old_models_is_not_kept_in_memory(tmp_path):
    model = Net((1, 1024)).dense("layer", 1024).bytes()
    for folder in ("new", "old"):
        (tmp_path / folder).mkdir()
        for number in range(40):
            (tmp_path / folder / f"{number}.tflite").write_bytes(model)
    tracemalloc.start()
    report = qlint.lint(tmp_path / "new", against=tmp_path / "old", config=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [model.comparison.matched for model in report.models] == [1] * 40
    assert peak < 20 * len(model)
