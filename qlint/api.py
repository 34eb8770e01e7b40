"""The Python API. `qlint` exports `lint` and `render`."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from qlint.config.settings import Config
from qlint.config.values import path, report_format
from qlint.emit import Style
from qlint.emit import render as render_styled
from qlint.report.findings import Report
from qlint.runner.run import OLD_BYTES_PATH, Run, Source
from qlint.support.errors import UsageError, needing_working_folder, unknown

if TYPE_CHECKING:
    from numpy.typing import NDArray

Path = str | os.PathLike[str]
Model = Path | bytes | bytearray | memoryview
Words = str | list[str] | tuple[str, ...]

_BYTES = bytes | bytearray | memoryview


class Options(TypedDict, total=False):
    """The types of the settings that `lint` takes. None is the same as leaving one out."""

    granularity: Words | Mapping[str, str] | None
    strict: bool | None
    scheme: str | None
    io: str | None
    target: Words | None
    max_arena: int | str | None
    one_config: Path | None
    select: Words | None
    ignore: Words | None
    levels: Mapping[str, str] | None
    layers: bool | None
    against: Model | None
    samples: "Path | NDArray[Any] | Mapping[str, NDArray[Any]] | None"
    reference: Model | None
    min_snr: float | None
    min_agreement: float | None
    pixels: str | None
    time_limit: float | None
    exclude: Words | None
    fail_on: str | None
    baseline: Path | None


def lint(
    models: Model | Iterable[Model],
    *,
    config: Path | bool = True,
    fix: bool = False,
    fix_output: Path | None = None,
    **options: Unpack[Options],
) -> Report:
    """Check a file, a folder, a model's bytes, or several of these, as the command does.

    The keywords are the command's options. `config` is a settings file, True for the nearest
    one, or False for none. A mistake in them raises `UsageError`. A file that cannot be read
    does not raise: its `ModelReport` has an `error`, and the report is not `ok`.

    With `fix`, a repaired model's bytes are its report's `fixed.data`. Only `fix_output` writes.
    """
    if mistyped := options.keys() - Options.__optional_keys__:
        raise unknown("keyword", min(mistyped), Options.__annotations__)
    if hasattr(models, "read"):  # going through it would give a model for each line
        raise UsageError("give the file's path or its bytes, not an open file")
    several = [models] if isinstance(models, str | os.PathLike | _BYTES) else models
    old_bytes = None
    if isinstance(against := options.get("against"), _BYTES):
        options["against"], old_bytes = OLD_BYTES_PATH, _view(against)
    with needing_working_folder():
        sources = list(map(_source, several))
        run = Run(
            sources, Config(config, options, fix=fix or fix_output is not None), old_bytes=old_bytes
        )
        if fix_output is not None:
            run.write_repairs(path(fix_output), keeps_data=True)
        return run.report()


def render(report: Report, format: str = "text", *, verbose: bool = False) -> str:
    """The report as the command prints it with `--format`."""
    with needing_working_folder():
        return render_styled(report, report_format(format), Style(verbose=verbose))


def _source(model: Model) -> Source:
    return _view(model) if isinstance(model, _BYTES) else os.fspath(model)


def _view(data: bytes | bytearray | memoryview) -> memoryview:
    return memoryview(data).cast("B")
