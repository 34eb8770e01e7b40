"""Parses the command line, and gives its help."""

from collections.abc import Iterator
from inspect import Parameter, Signature
from typing import Any

import typer

from qlint.cli.actions import act
from qlint.config import values
from qlint.config.keys import KEYS, Key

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
    raise typer.Exit(act(paths or [], given))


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
