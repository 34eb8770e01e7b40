"""What the tests of the CI formats, the hooks, the action and the installs share."""

import os
import re
import shutil
import subprocess

from fixtures.net import Net
from tests.support.helpers import ROOT, tool

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 4096\n"

# Without the user's git settings, or those of a hook that runs the tests. Compiling every
# installed module would be half of an install's time.
ENVIRONMENT = {
    **{key: value for key, value in os.environ.items() if not re.match("GIT_|PYTHON|.*COLOR", key)},
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "PIP_COMPILE": "false",
}

_PROJECT = (
    ".github",
    ".gitignore",
    ".pre-commit-hooks.yaml",
    "LICENSE",
    "README.md",
    "action.yml",
    "fixtures",
    "pyproject.toml",
    "qlint",
    "rules",
)


def healthy():
    return Net().conv("conv")


def per_tensor(*layers, seed=0):
    """A model whose only fault is QL201, under `--granularity channel`."""
    net = Net(seed=seed)
    for layer in layers or ["conv"]:
        net.conv(layer, per_channel=False)
    return net


def write(path, content):
    """Save a model, bytes or text, in a folder that need not exist."""
    path.parent.mkdir(parents=True, exist_ok=True)
    content = content.bytes() if isinstance(content, Net) else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def run(*command, cwd, env=None, code=0):
    """Run a program and return all that it printed. A `code` of None accepts any."""
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**ENVIRONMENT, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=900,
    )
    assert code in (None, done.returncode), f"exit code {done.returncode}:\n{done.stdout}"
    return done.stdout


def git(*arguments, cwd):
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.invalid"
    return run(tool("git"), *identity, *arguments, cwd=cwd).strip()


def commit_all(folder):
    """Make a repository of a folder, and return the commit."""
    git("init", "--quiet", cwd=folder)
    git("add", "--all", cwd=folder)
    git("commit", "--quiet", "--allow-empty", "--message=Everything", cwd=folder)
    return git("rev-parse", "HEAD", cwd=folder)


def copy_project(folder):
    """The working tree, so that changes are tested before they are committed."""
    folder.mkdir()
    for source in (path for path in ROOT.iterdir() if path.name in _PROJECT):
        if source.is_dir():
            shutil.copytree(source, folder / source.name, ignore=shutil.ignore_patterns("*.pyc"))
        else:
            shutil.copy(source, folder)
    return folder


def examples(name="docs/ci.md"):
    """The YAML examples of a page, by the file name in the comment that starts each."""
    page = (ROOT / name).read_text(encoding="utf-8")
    found = dict(re.findall(r"```yaml\n# (\S+)\n(.*?)```", page, re.DOTALL))
    assert len(found) == page.count("```yaml")
    return found
