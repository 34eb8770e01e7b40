"""The GitHub Action, the project's workflow and the workflows in the docs."""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from tests.support.ci_helpers import (
    LFS_POINTER,
    copy_project,
    examples,
    healthy,
    per_tensor,
    run,
    write,
)
from tests.support.helpers import ROOT, tool
from tests.support.measuring import DIGITS, HEALTHY

ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
STEPS = ACTION["runs"]["steps"]
WORKFLOWS = Path(".github/workflows")


class Runner:
    """Does for this action what GitHub's runner does. Of a `uses` step, it notes the inputs."""

    def __init__(self, folder):
        self.workspace, self.temp, self.action = folder / "work space", folder / "temp dir", ROOT
        (self.workspace / ".git").mkdir(parents=True)
        self.temp.mkdir()
        self.actor, self.event = "someone", "push"
        self.given = {"python": {"python-path": sys.executable}}
        self.given["install"] = {"python": sys.executable}

    def use(self, inputs):
        assert inputs.keys() <= ACTION["inputs"].keys()
        self.context = {
            f"inputs.{name}": inputs.get(name, about["default"])
            for name, about in ACTION["inputs"].items()
        }
        summary = write(self.temp / "summary", "")
        log, used = "", {}
        for step in STEPS:
            outputs = self.given.get(step["id"], {})
            if not self._holds(step.get("if")):
                continue
            if "uses" in step:
                used[step["id"]] = self._expand_all(step["with"])
            elif step["id"] not in self.given:
                printed, code, outputs = self._script(step, summary)
                log += printed
                if code:
                    break
            self.context |= {f"steps.{step['id']}.outputs.{k}": v for k, v in outputs.items()}
        return SimpleNamespace(
            code=code,
            last=step["id"],
            log=log,
            commands=commands(log),
            summary=summary.read_text(encoding="utf-8"),
            upload=used.get("upload"),
            outputs={name: self._expand(o["value"]) for name, o in ACTION["outputs"].items()},
        )

    def _script(self, step, summary):
        output, status = write(self.temp / "output", ""), self.temp / "status"
        env = {
            "GITHUB_ACTION_PATH": str(self.action),
            "GITHUB_ACTOR": self.actor,
            "GITHUB_EVENT_NAME": self.event,
            "GITHUB_OUTPUT": str(output),
            "GITHUB_STEP_SUMMARY": str(summary),
            "RUNNER_TEMP": str(self.temp),
            **self._expand_all(step["env"]),
        }
        shell = 'bash --noprofile --norc -eo pipefail -c "$0"; echo $? >"$1"'
        folder = self.workspace / self._expand(step.get("working-directory", "."))
        log = run(tool(step["shell"]), "-c", shell, step["run"], status, cwd=folder, env=env)
        outputs = dict(line.split("=", 1) for line in output.read_text().splitlines())
        return log, int(status.read_text()), outputs

    def _expand(self, text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: self.context.get(found[1], ""), text)

    def _expand_all(self, table):
        return {key: self._expand(str(value)) for key, value in table.items()}

    def _holds(self, condition):
        terms = condition.split(" && ") if condition else ()
        parts = (re.fullmatch(r"(\S+) ([=!])= '(.*)'", term).groups() for term in terms)
        return all((self.context.get(key, "") == text) == (op == "=") for key, op, text in parts)


def commands(log):
    """The lines that the runner would obey."""
    obeyed = re.sub(r"(?ms)^::stop-commands::(\w+)$.*?^::\1::$", "", log)
    return [line for line in obeyed.splitlines() if line.lstrip().startswith("::") or "##[" in line]


def uploaded(job):
    (log,) = json.loads(Path(job.upload["sarif_file"]).read_bytes())["runs"]
    return [
        (result["ruleId"], result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"])
        for result in log["results"]
    ]


@pytest.fixture
def runner(tmp_path):
    if os.name == "nt":
        pytest.skip("`bash` may be WSL's here; the workflow runs the action itself")
    return Runner(tmp_path)


def test_samples_bring_litert_with_them(runner, tmp_path):
    del runner.given["install"]
    runner.action = copy_project(tmp_path / "the action")
    write(runner.workspace / "m.tflite", HEALTHY.read_bytes())
    write(runner.workspace / "my samples.npz", DIGITS.read_bytes())
    job = runner.use({"samples": "my samples.npz", "min-snr": "90"})
    assert (job.code, uploaded(job)[0]) == (1, ("QL701", "m.tflite")), job.log


def test_a_gate_does_not_take_fix(runner):
    job = runner.use({"args": "--fix"})
    assert (job.code, "must judge the committed model" in job.log) == (2, True)


def test_the_documented_use_installs_reports_uploads_and_then_fails(runner, tmp_path):
    del runner.given["install"]
    runner.action = copy_project(tmp_path / "the action")
    write(runner.workspace / "models/m.tflite", per_tensor())
    for name in ("qlint", "pip", "venv"):
        write(runner.workspace / f"{name}.py", "raise SystemExit('imported from the repository')")
    workflow = yaml.safe_load(examples()[".github/workflows/qlint.yml"])
    job = runner.use(workflow["jobs"]["qlint"]["steps"][-1]["with"])
    assert (job.last, job.code) == ("verdict", 1), job.log
    assert "error[QL201 per-tensor-weights]" in job.log
    (annotation,) = job.commands
    assert annotation.startswith("::error file=models/m.tflite,line=1,title=QL201")
    assert "QL201" in job.summary
    assert uploaded(job) == [("QL201", "models/m.tflite")]
    assert job.outputs == {"exit-code": "1", "sarif-file": job.upload["sarif_file"]}
    assert len(list(runner.workspace.iterdir())) == 5  # it left nothing behind


def test_a_clean_run_passes_and_uploads_so_that_old_alerts_close(runner):
    write(runner.workspace / "m.tflite", healthy())
    job = runner.use({"category": "kws"})
    assert (job.code, job.commands, uploaded(job)) == (0, [], [])
    assert job.upload["category"] == "kws"
    assert "No findings in 1 model" in job.summary


@pytest.mark.parametrize(("event", "uploads"), [("push", False), ("pull_request", True)])
def test_dependabots_pushes_are_judged_but_not_uploaded(runner, event, uploads):
    runner.actor, runner.event = "dependabot[bot]", event
    write(runner.workspace / "m.tflite", per_tensor())
    job = runner.use({"granularity": "channel"})
    assert (job.code, job.upload is not None) == (1, uploads)
    assert any("nothing was uploaded" in line for line in job.commands) != uploads


@pytest.mark.skipif(sys.platform != "linux", reason="Python finds its library on other systems")
def test_python_is_told_where_its_library_is(runner, tmp_path):
    library = tmp_path / "tool cache/x64/lib"
    script = f"""#!/bin/sh
        [ "${{LD_LIBRARY_PATH%%:*}}" = "{library}" ] || exit 127
        exec "{sys.executable}" "$@"
    """
    python = write(library.parent / "bin/python", script)
    python.chmod(0o755)
    runner.given = {"python": {"python-path": str(python)}, "install": {"python": str(python)}}
    write(runner.workspace / "m.tflite", healthy())
    job = runner.use({})
    assert (job.last, job.code) == ("verdict", 0), job.log


def test_an_unreadable_file_is_uploaded_before_the_job_fails(runner):
    write(runner.workspace / "m.tflite", LFS_POINTER)
    job = runner.use({"fail-on": "never"})
    assert (job.code, uploaded(job)) == (2, [("unreadable-file", "m.tflite")])
    assert "Git LFS pointer" in job.summary


def test_paths_with_spaces_and_patterns_from_a_subfolder(runner):
    for name in ("my models/a b", "-dash", "v[1]", "zoo/deep/c", "unlisted"):
        write(runner.workspace / f"app/{name}.tflite", per_tensor())
    write(runner.workspace / "app/qlint.toml", 'granularity = "channel"\n')
    paths = "my models\n\n  -dash.tflite\nv[1].tflite\nzoo/**/*.tflite\n*.circle\n"
    job = runner.use({"paths": paths, "working-directory": "app"})
    assert uploaded(job) == [
        ("unreadable-file", "app/%2A.circle"),
        ("QL201", "app/my%20models/a%20b.tflite"),
        ("QL201", "app/-dash.tflite"),
        ("QL201", "app/v%5B1%5D.tflite"),
        ("QL201", "app/zoo/deep/c.tflite"),
    ]


def test_options_reach_qlint_and_no_shell(runner):
    write(
        runner.workspace / "m.tflite", per_tensor().flatten("flat").dense("fc", per_channel=False)
    )
    job = runner.use(
        {
            "granularity": "channel FULLY_CONNECTED=any",
            "target": "one\ntflm",
            "fail-on": "never",
            "args": "--report 'json=my report.json' --report junit=$HOME.xml",
            "upload-sarif": "false",
        }
    )
    assert (job.code, job.upload) == (0, None), job.log
    (model,) = json.loads((runner.workspace / "my report.json").read_bytes())["models"]
    assert {"QL201", "QL202"} & {finding["code"] for finding in model["findings"]} == {"QL201"}
    assert model["targets"].keys() == {"one", "tflm"}
    assert (runner.workspace / "$HOME.xml").exists()


@pytest.mark.parametrize("inputs", [{"granularity": "chanel"}, {"args": "--select 'QL2"}])
def test_a_mistake_in_the_inputs_fails_and_uploads_nothing(runner, inputs):
    write(runner.workspace / "m.tflite", healthy())
    job = runner.use(inputs)
    (annotation,) = job.commands
    assert (job.code, job.upload) == (2, None)
    assert annotation.startswith("::error title=qlint::")


def test_a_name_in_the_log_is_not_a_command(runner):
    write(runner.workspace / "::warning::x.tflite", per_tensor("##[warning]y"))
    job = runner.use({"paths": "::warning::x.tflite", "granularity": "channel"})
    (annotation,) = job.commands
    assert annotation.startswith("::error file=%3A%3Awarning%3A%3Ax.tflite,")


def test_the_docs_list_every_input_with_its_default():
    page = (ROOT / "docs/ci.md").read_text(encoding="utf-8")
    for name, about in ACTION["inputs"].items():
        default = about["default"] and f"`{about['default']}` "
        assert f"| `{name}` | {default}|" in page


@pytest.fixture
def project(tmp_path):
    """The action, beside the project's workflows and the documented ones."""
    shutil.copytree(ROOT / WORKFLOWS, tmp_path / WORKFLOWS)
    shutil.copy(ROOT / "action.yml", tmp_path)
    (tmp_path / ".git").mkdir()
    in_readme = {
        name.replace(".yml", "-2.yml"): text for name, text in examples("README.md").items()
    }
    for name, text in (in_readme | examples()).items():
        write(
            tmp_path / name, text.replace("uses: OWNER/qlint@REF", f"uses: OWNER/qlint@{'0' * 40}")
        )
    return tmp_path


def test_actionlint(project):
    # actionlint reads no composite steps, so it gets them as a workflow's.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {
        "runs-on": "ubuntu-latest",
        "outputs": {name: output["value"] for name, output in ACTION["outputs"].items()},
        "steps": STEPS,
    }
    text = yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}})
    write(project / WORKFLOWS / "steps.yml", text)
    assert run(tool("actionlint"), cwd=project) == ""
    write(project / WORKFLOWS / "steps.yml", text.replace("inputs.paths", "inputs.pahts"))
    assert "pahts" in run(tool("actionlint"), cwd=project, code=1)


def test_zizmor(project):
    zizmor = tool("zizmor"), "--offline", "--strict-collection"
    assert "No findings" in run(*zizmor, "action.yml", WORKFLOWS, cwd=project)
    assert "No findings" in run(*zizmor, "--persona=pedantic", "action.yml", cwd=project)
    text = (project / "action.yml").read_text().replace("$EXIT_CODE", "${{ inputs.args }}")
    write(project / "action.yml", text)
    assert "template-injection" in run(*zizmor, "action.yml", cwd=project, code=None)


@pytest.mark.parametrize(
    ("schema", "pattern"),
    [
        ("github-actions", "action.yml"),
        ("github-workflows", ".github/workflows/*"),
        ("gitlab-ci", ".gitlab-ci.yml"),
    ],
)
def test_schemas(project, schema, pattern):
    check = tool("check-jsonschema"), "--builtin-schema", f"vendor.{schema}"
    assert run(*check, *project.glob(pattern), cwd=project).startswith("ok")
