"""The SARIF report, and the paths and fingerprints that it shares with the other CI formats."""

import gzip
import json
import os
import random
import sys
from pathlib import Path

import pytest

import qlint
from fixtures.containers import c_array, zip_bundle
from qlint.emit import sarif
from qlint.report.findings import Finding, ModelReport, Report, Site
from qlint.rules import all_rules
from tests.support.ci_helpers import LFS_POINTER, commit_all, git, healthy, per_tensor, run, write
from tests.support.helpers import ROOT, SAMPLES, command, tool

SITE = Site(0, 1, "CONV_2D", 2, "conv/weights", "conv", "1 scale", "4 scales", (), "conv")


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    root = tmp_path / "repository"
    (root / ".git").mkdir(parents=True)
    monkeypatch.chdir(root)
    return root


def run_of(report):
    (only,) = json.loads(qlint.render(report, "sarif"))["runs"]
    return only


def results(*paths, **options):
    return run_of(qlint.lint(paths, granularity="channel", config=False, **options))["results"]


def physical(result):
    (location,) = result["locations"]
    return location["physicalLocation"]


def uri(result):
    return physical(result)["artifactLocation"]["uri"]


def uri_of(path):
    (result,) = results(path)
    assert result["ruleId"] == "QL201"
    return uri(result)


def fingerprint(result):
    return result["partialFingerprints"]["primaryLocationLineHash"]


def finding(level="error", site=SITE, **fields):
    return Finding(all_rules()[0].info, level, "something is wrong", "fix it", (site,), **fields)


def every_rule():
    findings = [finding(rule.level)._replace(rule=rule.info) for rule in all_rules()]
    return Report([ModelReport("model.tflite", findings=findings)], gaps=["a {0} notice"])


def test_one_result_for_a_cause_names_its_worst_site_first():
    (result,) = results(SAMPLES / "mobilenet_int8_pertensor.tflite", select="QL201")
    first, worst, *_ = lines = result["message"]["text"].splitlines()
    assert first.startswith("53 convolutions have one weight scale")
    assert first.endswith("(op 52 DEPTHWISE_CONV_2D 'block14_dw' and 52 more)")
    assert worst.endswith("weakest channel peaks at 4 of 127")
    assert "- and 48 more" in lines
    assert "help: quantize the float model again." in lines
    assert (result["level"], result["properties"]["sites"]) == ("error", 53)
    assert physical(result)["region"] == dict.fromkeys(
        ("startLine", "startColumn", "endLine", "endColumn"), 1
    )


def test_a_clean_run_has_empty_results_and_leaves_the_category_alone(repository):
    log = run_of(qlint.lint(write(repository / "good.tflite", healthy()), config=False))
    assert log["results"] == []
    assert "automationDetails" not in log


def test_every_rule_has_what_github_requires():
    log = run_of(every_rule())
    rules = log["tool"]["driver"]["rules"]
    assert [rule["id"] for rule in rules] == sorted(rule.code for rule in all_rules())
    assert all(rules[result["ruleIndex"]]["id"] == result["ruleId"] for result in log["results"])
    for rule in rules:
        assert 0 < len(rule["name"]) <= 255
        assert 0 < len(rule["shortDescription"]["text"]) <= 1024
        assert 0 < len(rule["fullDescription"]["text"]) <= 1024
        assert "Fix" in rule["help"]["text"]
        assert "Fix" in rule["help"]["markdown"]
        assert rule["properties"]["problem.severity"] in ("error", "warning", "recommendation")


def test_notices_are_notifications():
    (notification,) = run_of(every_rule())["invocations"][0]["toolExecutionNotifications"]
    assert notification["message"]["text"] == "a {{0}} notice"


def test_an_unreadable_file_is_a_result_beside_the_others(repository):
    write(repository / "models/a.tflite", per_tensor())
    write(repository / "models/b.tflite", LFS_POINTER)
    done = command("models", "--granularity=channel", "--format=sarif", cwd=repository)
    (log,) = json.loads(done.stdout)["runs"]
    unreadable, faulty = log["results"]
    assert (unreadable["ruleId"], uri(unreadable)) == ("unreadable-file", "models/b.tflite")
    assert "Git LFS pointer" in unreadable["message"]["text"]
    assert (faulty["ruleId"], uri(faulty)) == ("QL201", "models/a.tflite")
    assert log["invocations"][0]["executionSuccessful"] is True
    assert log["invocations"][0]["exitCode"] == done.returncode == 2


def test_a_c_array_is_reported_at_its_line(repository):
    source = write(
        repository / "model.cc", "// Generated\n\n" + c_array(per_tensor().bytes(), "kws")
    )
    (result,) = results(source)
    assert physical(result)["region"]["startLine"] == physical(result)["region"]["endLine"] == 3
    assert result["message"]["text"].startswith("kws: 1 convolution")


def test_a_fingerprint_survives_retraining_new_sites_and_another_folder(repository, monkeypatch):
    path = write(repository / "models/m.tflite", per_tensor("a"))
    (before,) = results("models/m.tflite")
    write(path, per_tensor("first", "second", "a", seed=1))
    monkeypatch.chdir(path.parent)
    (after,) = results("m.tflite")
    assert before["message"] != after["message"]
    assert fingerprint(before) == fingerprint(after)


def test_a_fingerprint_is_the_same_in_every_release():
    """A change would close every alert that users have, and open it again as new."""
    (result,) = run_of(Report([ModelReport("models/m.tflite", error="empty")]))["results"]
    assert fingerprint(result) == "55156cb377b4b4cb5d19d428d5e6fe13:1"


def test_fingerprints_are_unique_and_do_not_depend_on_other_findings():
    models = [
        ModelReport(path, member, findings=[finding(target=target, cause=cause)])
        for path in ("a.task", "b.task")
        for member in (None, "one", "two")
        for target in (None, "tflm")
        for cause in ("", "other")
    ]
    together = list(map(fingerprint, run_of(Report(models * 2))["results"]))
    assert len(set(together)) == 2 * len(models)
    alone = [fingerprint(run_of(Report([model]))["results"][0]) for model in models]
    assert alone == together[: len(models)]


@pytest.mark.parametrize(
    ("folder", "given"),
    [(".", "./models/m.tflite"), ("models", "m.tflite"), ("src", "../models/m.tflite"), ("..", "")],
)
def test_a_uri_is_relative_to_the_root_from_any_folder(repository, monkeypatch, folder, given):
    path = write(repository / "models/m.tflite", per_tensor())
    (repository / "src").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", "")  # git is not needed
    assert uri_of(given or path) == "models/m.tflite"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse some of these names")
@pytest.mark.parametrize(
    ("name", "encoded"),
    [
        (b"my model #1?.tflite", "my%20model%20%231%3F.tflite"),
        (b"c:100%.tflite", "c%3A100%25.tflite"),
        ("é.tflite".encode(), "%C3%A9.tflite"),
        (b"\xe9.tflite", "%E9.tflite"),
    ],
)
def test_a_uri_is_encoded(name, encoded):
    assert uri_of(write(Path(os.fsdecode(name)), per_tensor())) == encoded


def test_worktrees_and_submodules(tmp_path, monkeypatch):
    write(tmp_path / "zoo/models/m.tflite", per_tensor())
    commit_all(tmp_path / "zoo")
    git("worktree", "add", tmp_path / "zoo/branch", cwd=tmp_path / "zoo")
    monkeypatch.chdir(tmp_path / "zoo/branch/models")
    assert uri_of("m.tflite") == "models/m.tflite"

    git("init", "app", cwd=tmp_path)
    git("-c", "protocol.file.allow=always", "submodule", "add", "../zoo", cwd=tmp_path / "app")
    monkeypatch.chdir(tmp_path / "app")
    assert uri_of("zoo/models/m.tflite") == "zoo/models/m.tflite"
    monkeypatch.chdir("zoo")
    assert uri_of("models/m.tflite") == "models/m.tflite"


def test_outside_any_repository_a_uri_is_relative_to_the_working_folder(tmp_path, monkeypatch):
    path = write(tmp_path / "loose/m.tflite", per_tensor())
    assert uri_of(path) == "../loose/m.tflite"
    monkeypatch.chdir(tmp_path)
    assert uri_of(path) == "loose/m.tflite"


@pytest.mark.skipif(os.name == "nt", reason="making links needs a privilege")
@pytest.mark.parametrize(
    ("link", "leads_to", "given", "expected"),
    [
        ("latest.tflite", "models/v2/m.tflite", "latest.tflite", "models/v2/m.tflite"),
        ("latest", "models/v2", "latest/m.tflite", "models/v2/m.tflite"),
        ("latest", "models/v2", "latest/../v2/m.tflite", "models/v2/m.tflite"),
        ("../alias", "repository", "../alias/models/v2/m.tflite", "models/v2/m.tflite"),
        ("annexed.tflite", ".git/annex/0123", "annexed.tflite", "annexed.tflite"),
        ("cached.tflite", "../cache/m.tflite", "cached.tflite", "cached.tflite"),
        ("out", "../cache", "out/m.tflite", "out/m.tflite"),
    ],
)
def test_links(link, leads_to, given, expected):
    for file in ("models/v2/m.tflite", ".git/annex/0123", "../cache/m.tflite"):
        write(Path(file), per_tensor())
    os.symlink(leads_to, link)
    assert uri_of(given) == expected


def test_the_least_severe_results_are_left_out_above_githubs_count():
    notes = [finding("note", cause=str(n)) for n in range(25_000)]
    log = run_of(Report([ModelReport("m.tflite", findings=[*notes, finding("error")])]))
    assert len(log["results"]) == 25_000
    assert log["results"][0]["level"] == "error"
    (notification,) = log["invocations"][0]["toolExecutionNotifications"]
    assert "1 least severe of 25,001 results" in notification["message"]["text"]


def test_results_are_left_out_above_githubs_size(monkeypatch):
    monkeypatch.setattr(sarif, "MOST_GZIPPED_BYTES", 20_000)
    noise = random.Random(0).randbytes
    findings = [finding(site=SITE._replace(found=noise(100).hex())) for _ in range(400)]
    text = qlint.render(Report([ModelReport("m.tflite", findings=findings)]), "sarif")
    assert 5_000 < len(gzip.compress(text.encode())) <= 20_000
    assert "of 400 results are left out" in text


def test_a_result_stays_small_however_many_and_long_its_sites():
    site = SITE._replace(name="n" * 100_000, layer="l" * 100_000, found="f" * 100_000)
    large = finding()._replace(sites=(site,) * 20_000)
    (result,) = run_of(Report([ModelReport("a.zip", "m" * 60_000, findings=[large])]))["results"]
    assert len(json.dumps(result)) < 6_000


def complaints(folder, logs):
    """The rules of Microsoft's validator that each log breaks. It exits 0 even if some do."""
    for name, text in logs.items():
        write(folder / f"{name}.sarif", text)
    run(
        *(tool("Sarif.Multitool"), "validate", *(f"{name}.sarif" for name in logs)),
        *("--rule-kind", "Sarif;Ghas", "--config", ROOT / ".ci/sarif-policy.xml"),
        *("--output", "verdict.json"),
        cwd=folder,
        env={"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"},  # so that it needs no ICU
    )
    (verdict,) = json.loads((folder / "verdict.json").read_bytes())["runs"]
    broken = {name: set() for name in logs}
    for result in verdict["results"]:
        broken[Path(uri(result)).stem].add(result["ruleId"])
    return broken


def test_microsofts_validator_accepts_the_reports_and_refuses_spoilt_ones(repository, tmp_path):
    odd = per_tensor("{0} [a](b) \n\x1b").bytes()
    paths = [
        write(repository / "my models/é #1.tflite", odd),
        write(repository / "bundle.task", zip_bundle([("m.tflite", odd), ("{1}.tflite", odd)])),
        write(repository / "model.cc", "\n" + c_array(odd)),
        write(repository / "pointer.tflite", LFS_POINTER),
        write(tmp_path / "outside.tflite", odd),
        SAMPLES,
    ]
    reports = {
        "findings": qlint.lint(paths, granularity="channel", target="one", config=False),
        "clean": qlint.lint(healthy().bytes(), config=False),
        "rules": every_rule(),
    }
    logs = {name: qlint.render(report, "sarif") for name, report in reports.items()}
    spoilers = {
        "GH1003": ('"region"', '"properties"'),
        "GH1006": ('"uri": "model.cc"', '"uri": "file:///model.cc"'),
        "SARIF1002": ("my%20models", "my models"),
    }
    spoilt = {rule: logs["findings"].replace(*change) for rule, change in spoilers.items()}
    broken = complaints(tmp_path, logs | spoilt)
    assert {name: broken[name] for name in logs} == {name: set() for name in logs}
    assert [rule for rule in spoilt if rule in broken[rule]] == list(spoilt)
