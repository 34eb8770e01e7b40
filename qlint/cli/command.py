"""The command line."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import typer
from typer import Option

from qlint.analysis.scheme import SCHEMES
from qlint.api import settings_file
from qlint.cli.outputs import Outputs, complain, say
from qlint.cli.progress import with_progress
from qlint.cli.workers import execute
from qlint.config import keys
from qlint.config.settings import Config
from qlint.emit import FORMATS
from qlint.report.findings import ModelReport
from qlint.runner.file import Job
from qlint.runner.run import Run
from qlint.support.errors import UsageError
from qlint.support.version import VERSION

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def _execute_with_progress(jobs: Sequence[Job]) -> Iterator[list[ModelReport]]:
    return with_progress(execute(jobs), len(jobs))


def _value(name: str, metavar: str, help: str, *short: str) -> Any:
    return Option(None, f"--{name}", *short, metavar=metavar, help=help)


def _flag(name: str, help: str, *short: str) -> Any:
    return Option(None, f"--{name}", *short, help=help)


@app.command(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit code: 0 nothing at or above --fail-on, 1 findings, 2 something was not checked.",
)
def qlint(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH...", help="Models, files that hold models, or folders."),
    ] = None,
    granularity: list[str] | None = _value(
        "granularity",
        "[OPERATOR=]MODE",
        "What weights must be: channel, layer, block or any. Repeat it for single operator types.",
    ),
    strict: bool | None = _flag("strict", "Give exactly the granularity verdicts of Samsung ONE."),
    scheme: str | None = _value("scheme", "NAME", f"What the model must be: {', '.join(SCHEMES)}."),
    io: str | None = _value("io", "TYPE", "The type of inputs and outputs, or INPUT:OUTPUT."),
    target: list[str] | None = _value(
        "target",
        "NAME",
        "Predict what it refuses, such as tflm or ethos-u55; --list-rules has all. Repeatable.",
    ),
    one_config: str | None = _value("one-config", "FILE", "ONE's per-layer quantization config."),
    select: list[str] | None = _value(
        "select", "RULES", "Only these rules, by code, code prefix, name or family."
    ),
    ignore: list[str] | None = _value("ignore", "RULES", "Not these rules."),
    exclude: list[str] | None = _value("exclude", "PATTERN", "Not these files. Repeatable."),
    fail_on: str | None = _value(
        "fail-on", "LEVEL", "error (the default), warning, note or never."
    ),
    format: str | None = _value("format", "FORMAT", f"The main report: {', '.join(FORMATS)}."),
    output: str | None = _value("output", "FILE", "Write the main report to a file.", "-o"),
    report: list[str] | None = _value("report", "FORMAT=FILE", "A further report. Repeatable."),
    config: str | None = _value("config", "FILE", "Use these settings, not the nearest ones."),
    no_config: bool | None = _flag("no-config", "Read no settings file."),
    no_ignores: bool | None = _flag("no-ignores", "Show what the settings' ignores would hide."),
    baseline: str | None = _value("baseline", "FILE", "Hide the known findings in this file."),
    write_baseline: str | None = _value("write-baseline", "FILE", "Record the findings as known."),
    layers: bool | None = _flag("layers", "Show the per-layer table."),
    against: str | None = _value(
        "against",
        "OLD_MODEL",
        "Show what changed since another model: a file, - for stdin, or a folder.",
    ),
    allow_no_models: bool | None = _flag(
        "allow-no-models", "Pass over source files, archives and folders that hold no model."
    ),
    explain: str | None = _value("explain", "RULE", "Describe a rule or a target."),
    list_rules: bool | None = _flag("list-rules", "List every rule and target."),
    verbose: bool | None = _flag("verbose", "List every site of each finding.", "-v"),
    quiet: bool | None = _flag("quiet", "Print only what fails the run.", "-q"),
    version: bool | None = _flag("version", "Print the version."),
) -> None:
    """Check the quantization of TFLite and Circle models."""
    given = {name.replace("_", "-"): value for name, value in locals().items()}
    try:
        if version:
            say(f"qlint {VERSION}\n")
        elif list_rules or explain is not None:
            from qlint import catalogue

            say(catalogue.rule_list() if explain is None else catalogue.explain(explain))
        else:
            options = {key: given.get(key) for key in keys.ALL}
            if no_config and config is not None:
                raise UsageError("--config and --no-config cannot go together")
            if write_baseline in ("", "-"):
                raise UsageError("--write-baseline needs a file's name")
            file = settings_file(not no_config if config is None else config)
            settings = Config(file, options, "--")
            run = Run(paths or [], settings, write_baseline, ignores=not no_ignores)
            outputs = Outputs(settings, run.jobs, write_baseline)
            result = run.report(execute if settings.get("quiet") else _execute_with_progress)
            outputs.write(result)
            raise typer.Exit(result.exit_code)
    except UsageError as error:
        complain(str(error))
        raise typer.Exit(2) from None
