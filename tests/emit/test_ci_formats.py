"""GitHub annotations, GitLab's Code Quality report and JUnit XML."""

import json
import os
import shlex
import sys
from xml.etree import ElementTree

import pytest
import yaml

import qlint
from fixtures.containers import c_array, zip_bundle
from qlint.report.findings import Finding, ModelReport, Report, RuleInfo, Site
from tests.support.ci_helpers import LFS_POINTER, examples, healthy, per_tensor, run, write
from tests.support.helpers import ROOT, command

CI_FORMATS = ("sarif", "github", "gitlab", "junit")
RULE = RuleInfo("QL999", "some-fault", "structure", "error", "Summary.", "Why.", "Fix.")


@pytest.fixture(autouse=True)
def subfolder(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / "app").mkdir()
    monkeypatch.chdir(tmp_path / "app")
    return tmp_path / "app"


def finding(level, sites=1):
    places = (
        Site(0, n, "ADD", n, "t", f"add{n}", "50%", "100%", (), f"add{n}") for n in range(sites)
    )
    return Finding(RULE, level, "{n} {is|are} wrong", "do this\nor that", tuple(places), level)


def mixed(fail_on="error"):
    models = [
        ModelReport("a, b.tflite", findings=[finding("warning"), finding("note")]),
        ModelReport("b.cc", "kws", 7, findings=[finding("error", 2)]),
        ModelReport("clean.tflite"),
        ModelReport("empty.tflite", error="the file is empty"),
    ]
    for model in models:
        model.fail_on = fail_on
    return Report(models, ["an ignore matches nothing"])


def junit(report, **style):
    return ElementTree.fromstring(qlint.render(report, "junit", **style).encode())


def test_github_annotations_come_worst_first_and_are_encoded():
    site = "op 0 ADD 'add0': found 50%25, expected 100%25"
    help = "help: do this%0Aor that"
    light = (
        "file=app/a%2C b.tflite,line=1,title=QL999 some-fault::app/a, b.tflite: "
        f"1 is wrong (op 0 ADD 'add0')%0A- {site}%0A{help}"
    )
    assert qlint.render(mixed(), "github").splitlines() == [
        "::error file=app/empty.tflite,line=1,title=unreadable-file::"
        "app/empty.tflite: not checked: the file is empty",
        "::error file=app/b.cc,line=7,title=QL999 some-fault::"
        f"app/b.cc: kws: 2 are wrong (op 0 ADD 'add0' and 1 more)%0A- {site}"
        f"%0A- op 1 ADD 'add1': found 50%25, expected 100%25%0A{help}",
        f"::warning {light}",
        f"::notice {light}",
        "::notice title=qlint::an ignore matches nothing",
        mixed().tally,
    ]


@pytest.mark.parametrize(("fail_on", "lines"), [("error", 0), ("warning", 2)])
def test_quiet_annotates_only_what_fails(subfolder, fail_on, lines):
    write(subfolder / "m.tflite", per_tensor())
    write(subfolder / "qlint.toml", 'granularity = "channel"\nlevels = { QL201 = "warning" }\n')
    done = command("m.tflite", "--format=github", "--quiet", "--fail-on", fail_on, cwd=subfolder)
    assert (len(done.stdout.splitlines()), done.stderr) == (lines, "")


def test_gitlab():
    issues = json.loads(qlint.render(mixed(), "gitlab"))
    assert [issue["severity"] for issue in issues] == ["critical", "major", "minor", "info"]
    assert len({issue.pop("fingerprint") for issue in issues}) == 4
    assert issues[1] == {
        "description": "QL999 some-fault: kws: 2 are wrong (op 0 ADD 'add0' and 1 more)",
        "check_name": "QL999",
        "severity": "major",
        "location": {"path": "app/b.cc", "lines": {"begin": 7}},
    }
    assert qlint.render(Report([ModelReport("clean.tflite")]), "gitlab") == "[]\n"


@pytest.mark.parametrize(
    ("fail_on", "warning", "error"),
    [
        ("error", "system-out", "failure"),
        ("warning", "failure", "failure"),
        ("never", "system-out", "system-out"),
    ],
)
def test_junit_fails_what_fails_the_run(fail_on, warning, error):
    root = junit(mixed(fail_on))
    cases = [
        (case.get("classname"), case.get("name"), *(child.tag for child in case))
        for case in root.iterfind("testsuite/testcase")
    ]
    assert cases == [
        ("app/a, b.tflite", "QL999 some-fault (warning)", warning),
        ("app/a, b.tflite", "QL999 some-fault (note)", "system-out"),
        ("app/b.cc:kws", "QL999 some-fault (error)", error),
        ("app/clean.tflite", "quantization"),
        ("app/empty.tflite", "unreadable-file", "error"),
    ]
    failures = (warning, error).count("failure")
    for key, total in {"tests": 5, "failures": failures, "errors": 1}.items():
        assert int(root.get(key)) == sum(int(suite.get(key)) for suite in root) == total
    assert root.findtext("testsuite[@name='notices']/system-out") == "an ignore matches nothing"


@pytest.mark.parametrize(("verbose", "listed"), [(False, 5), (True, 40)])
def test_junit_explains_in_the_body(verbose, listed):
    report = Report([ModelReport("m.tflite", findings=[finding("error", 40)])])
    body = junit(report, verbose=verbose).findtext(".//failure")
    assert body.count("expected 100%") == listed
    assert body.endswith("help: do this\nor that")


def test_junit_names_are_unique_where_members_repeat(subfolder):
    members = [("m.tflite", model.bytes()) for model in (healthy(), per_tensor()) * 2]
    path = write(subfolder / "a.zip", zip_bundle(members))
    cases = junit(qlint.lint(path, granularity="channel", config=False)).iter("testcase")
    assert len({(case.get("classname"), case.get("name")) for case in cases}) == 4


@pytest.mark.parametrize("format", CI_FORMATS)
def test_the_exit_code_is_the_same_in_every_format_and_so_is_a_second_run(subfolder, format):
    write(subfolder / "model.cc", c_array(per_tensor().bytes()))
    arguments = "model.cc", "--granularity=channel", "--format", format
    first, second = (command(*arguments, cwd=subfolder, env={"PYTHONHASHSEED": n}) for n in "12")
    assert (first.returncode, first.stdout) == (1, second.stdout)
    assert "app/model.cc" in first.stdout


@pytest.mark.parametrize("format", CI_FORMATS)
def test_a_format_imports_only_what_it_needs(format):
    needs = {"sarif": {"json"}, "gitlab": {"json"}, "junit": {"xml"}, "github": set()}
    script = f"import sys, qlint.emit.{format}; print(*sys.modules)"
    loaded = set(run(sys.executable, "-c", script, cwd=ROOT).split())
    assert loaded & {"json", "xml", "jinja2", "subprocess"} <= needs[format]


def documented_command(file):
    document = yaml.safe_load(examples()[file])
    job = document.get("jobs", document)["qlint"]
    lines = job.get("script") or [step.get("run", "") for step in job["steps"]]
    (line,) = (line for line in lines if line.startswith("qlint "))
    return job, shlex.split(os.path.expandvars(line))[1:]


def test_the_documented_gitlab_job_writes_its_artifacts(tmp_path):
    write(tmp_path / "models/m.tflite", per_tensor())
    job, arguments = documented_command(".gitlab-ci.yml")
    assert command(*arguments, cwd=tmp_path).returncode == 1
    files = job["artifacts"]["reports"]
    assert json.loads((tmp_path / files["codequality"]).read_bytes())[0]["check_name"] == "QL201"
    assert ElementTree.parse(tmp_path / files["junit"]).getroot().get("failures") == "1"


def test_the_documented_workflow_writes_what_it_uploads(tmp_path, monkeypatch):
    write(tmp_path / "models/m.tflite", LFS_POINTER)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary")
    job, arguments = documented_command(".github/workflows/code-scanning.yml")
    done = command(*arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert done.stdout.startswith("::error file=models/m.tflite,")
    for file in ("summary", job["steps"][-1]["with"]["sarif_file"]):
        assert "Git LFS pointer" in (tmp_path / file).read_text(encoding="utf-8")
