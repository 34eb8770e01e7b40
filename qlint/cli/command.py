"""The command line."""

from collections.abc import Iterator, Sequence
from inspect import Parameter, Signature
from typing import Any

import typer

from qlint.cli.outputs import Outputs, complain, say
from qlint.cli.progress import Bar
from qlint.cli.windows import expanded
from qlint.cli.workers import execute
from qlint.config import values
from qlint.config.keys import KEYS, Key
from qlint.config.settings import Config
from qlint.report.findings import ModelReport
from qlint.runner.file import Job
from qlint.runner.run import Run
from qlint.support.errors import UsageError, needing_working_folder
from qlint.support.version import VERSION

# The options that are not settings.
_OWN_OPTIONS = {
    "config": Key("run", values.path, "FILE", "Use these settings, not the nearest ones."),
    "no-config": Key("run", values.flag, "", "Read no settings file."),
    "no-ignores": Key("run", values.flag, "", "Show what the settings' ignores would hide."),
    "write-baseline": Key("run", values.path, "FILE", "Record the findings as known."),
    "fix": Key("run", values.flag, "", "Write the repaired model as NAME.fixed.tflite."),
    "fix-output": Key("run", values.path, "PATH", "The same, to this file or folder."),
    "explain": Key("run", values.text, "RULE", "Describe a rule, a target or a cause."),
    "list-rules": Key("run", values.flag, "", "List every rule and target."),
    "version": Key("run", values.flag, "", "Print the version."),
}


def qlint(paths: list[str] | None, **options: Any) -> None:
    """Check the quantization of TFLite and Circle models."""
    given = {name.replace("_", "-"): value for name, value in options.items()}
    try:
        if given["version"]:
            say(f"qlint {VERSION}\n")
        elif (subject := given["explain"]) is not None or given["list-rules"]:
            from qlint import catalogue

            say(catalogue.rule_list() if subject is None else catalogue.explain(subject))
        else:
            with needing_working_folder():
                raise typer.Exit(_check(expanded(paths or []), given))
    except UsageError as error:
        complain(str(error))
        raise typer.Exit(2) from None


def _check(paths: list[str], given: dict[str, Any]) -> int:
    file, write_baseline = given["config"], given["write-baseline"]
    if given["no-config"] and file is not None:
        raise UsageError("--config and --no-config cannot go together")
    if write_baseline in ("", "-"):
        raise UsageError("--write-baseline needs a file's name")
    fix = bool(given["fix"]) or given["fix-output"] is not None
    if fix and write_baseline:
        raise UsageError("--fix and --write-baseline cannot go together")
    options = {key: given.get(key) for key in KEYS}
    config = Config(not given["no-config"] if file is None else file, options, "--", fix)
    if write_baseline:  # before it is read, which would only say that a model is not text
        from qlint.cli.destinations import check_destinations

        check_destinations([], write_baseline, [])
    run = Run(paths, config, write_baseline, ignores=not given["no-ignores"])
    outputs = Outputs(config, run.read_files(), write_baseline)
    if fix:
        run.write_repairs(given["fix-output"], keeps_data=False)
    report = run.report(execute if config.get("quiet") else _execute_with_progress)
    outputs.write(report)
    return report.exit_code


def _execute_with_progress(jobs: Sequence[Job]) -> Iterator[list[ModelReport]]:
    bar = Bar()
    return bar.files(execute([job._replace(progress=bar.step) for job in jobs]), len(jobs))


def _parameters() -> Iterator[Parameter]:
    about = "Models, files that hold models, or folders."
    paths = typer.Argument(None, metavar="PATH...", help=about)
    yield Parameter("paths", Parameter.KEYWORD_ONLY, default=paths, annotation=list[str])
    for name, key in (KEYS | _OWN_OPTIONS).items():
        if key.help:
            spellings = filter(None, (f"--{name}", key.short))
            yield Parameter(
                name.replace("-", "_"),
                Parameter.KEYWORD_ONLY,
                default=typer.Option(None, *spellings, metavar=key.metavar or None, help=key.help),
                annotation=list[str] if key.repeatable else str if key.metavar else bool,
            )


# typer takes the options from the signature, which is made from the table of settings.
qlint.__signature__ = Signature(list(_parameters()))  # type: ignore[attr-defined]
app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit code: 0 nothing at or above --fail-on, 1 findings, 2 something was not checked.",
)(qlint)
