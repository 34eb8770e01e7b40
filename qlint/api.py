"""The Python API. `qlint` exports `lint` and `render`."""

import os
from collections.abc import Iterable, Mapping

from qlint.config.file import SettingsFile, find_settings, read_settings
from qlint.config.settings import Config
from qlint.config.values import path, report_format
from qlint.emit import Style
from qlint.emit import render as render_styled
from qlint.report.findings import Report
from qlint.runner.run import OLD_BYTES_PATH, Run, Source
from qlint.support.errors import UsageError

Path = str | os.PathLike[str]
Model = Path | bytes | bytearray | memoryview
Words = str | list[str] | tuple[str, ...]


def lint(
    models: Model | Iterable[Model],
    *,
    granularity: Words | Mapping[str, str] | None = None,
    strict: bool | None = None,
    scheme: str | None = None,
    io: str | None = None,
    target: Words | None = None,
    one_config: Path | None = None,
    select: Words | None = None,
    ignore: Words | None = None,
    levels: Mapping[str, str] | None = None,
    fail_on: str | None = None,
    exclude: Words | None = None,
    baseline: Path | None = None,
    layers: bool | None = None,
    against: Model | None = None,
    config: Path | bool = True,
) -> Report:
    """Check a file, a folder, a model's bytes, or several of these, as the command does.

    The keywords are the command's options. `config` is a settings file, True for the nearest
    one, or False for none. A mistake in them raises `UsageError`. A file that cannot be read
    does not raise: its `ModelReport` has an `error`, and the report is not `ok`.
    """
    options = {key: value for key, value in locals().items() if key not in ("models", "config")}
    if hasattr(models, "read"):  # going through it would give a model for each line
        raise UsageError("give the file's path or its bytes, not an open file")
    several = [models] if isinstance(models, str | os.PathLike | _BYTES) else models
    old_bytes = None
    if isinstance(against, _BYTES):
        options["against"], old_bytes = OLD_BYTES_PATH, _view(against)
    settings = Config(settings_file(config), options)
    return Run(list(map(_source, several)), settings, old_bytes=old_bytes).report()


def render(report: Report, format: str = "text", *, verbose: bool = False) -> str:
    """The report as the command prints it with `--format`."""
    return render_styled(report, report_format(format), Style(verbose=verbose))


def settings_file(config: Path | bool) -> SettingsFile:
    if isinstance(config, bool):
        return find_settings() if config else SettingsFile()
    return read_settings(path(config))


_BYTES = bytes | bytearray | memoryview


def _source(model: Model) -> Source:
    return _view(model) if isinstance(model, _BYTES) else os.fspath(model)


def _view(data: bytes | bytearray | memoryview) -> memoryview:
    return memoryview(data).cast("B")
