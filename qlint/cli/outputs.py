"""Sends reports to stdout and to files, and complaints to stderr."""

import os
import sys
from collections.abc import Sequence
from typing import TextIO

from qlint.cli.windows import enable_color, is_closed_pipe
from qlint.config.settings import Config
from qlint.emit import Style, render
from qlint.report.findings import Report
from qlint.support.errors import UsageError
from qlint.support.textfiles import write_text
from qlint.support.wording import inert, printable

_STDOUT = ("-", "/dev/stdout")


def say(text: str, encoding: str | None = None) -> None:
    """Write to stdout, in the terminal's encoding unless the format has its own."""
    if sys.stdout is None:  # closed before the command began
        return
    try:
        # An unbuffered stream may take only a part, and tells of the rest at the next write.
        pending = memoryview(text.encode(encoding or sys.stdout.encoding, "backslashreplace"))
        while pending:
            pending = pending[sys.stdout.buffer.write(pending) or 0 :]
        sys.stdout.buffer.flush()
    except OSError as error:
        _discard(sys.stdout)
        # Behind a closed pipe the reader has seen enough, and the exit code still tells the result.
        if not is_closed_pipe(error):
            raise UsageError(f"the report cannot be written: {error.strerror}") from None


def complain(message: str) -> None:
    if sys.stderr is not None:
        try:
            print(f"qlint: {inert(printable(message))}", file=sys.stderr, flush=True)
        except OSError:
            _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Python flushes a stream again as it ends, and would then change the exit code."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _wants_color() -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    terminal = sys.stdout is not None and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    forced = os.environ.get("FORCE_COLOR", "0") not in ("", "0")
    return (terminal and enable_color(sys.stdout)) or forced


class Outputs:
    """Building one checks the destinations, so that a mistake shows before any work is done."""

    def __init__(self, config: Config, read: Sequence[str], write_baseline: str | None) -> None:
        main = config.get("format", "text"), config.get("output", "-")
        self._reports: list[tuple[str, str]] = [main, *config.get("report", ())]
        self._style = Style(config.get("verbose", False), config.get("quiet", False))
        written = [file for _, file in self._reports if file not in _STDOUT]
        if len(self._reports) - len(written) > 1:
            raise UsageError("only one report can go to stdout; give the main one --output FILE")
        if written or write_baseline:
            from qlint.cli.destinations import check_destinations

            check_destinations(written, write_baseline, read)

    def write(self, report: Report) -> None:
        """One report that cannot be written does not stop the others."""
        failures, shown = [], None
        for name, file in self._reports:
            try:
                if file not in _STDOUT:
                    _spare_weights(file, report)
                    write_text(file, render(report, name, self._style))
                    continue
                shown = name
                style = self._style._replace(color=_wants_color(), errors_elsewhere=True)
                say(render(report, name, style), None if name == "text" else "utf-8")
            except UsageError as error:
                failures.append(str(error))
        for model in report.models:
            if model.error:
                complain(f"{model.title}: {model.error}")
        for notice in self._style.notices(report) if shown != "text" else ():
            complain(notice)
        if shown is None and not self._style.quiet:
            complain(report.tally)
        if failures:
            raise UsageError("; ".join(failures))


def _spare_weights(file: str, report: Report) -> None:
    """Only the run shows which files hold weights or repaired models, so this check comes late."""
    weights = [path for model in report.models for path in model.weight_files]
    weights += (model.fixed.path for model in report.models if model.fixed and model.fixed.path)
    if weights:
        from qlint.cli.destinations import check_destinations

        check_destinations([file], None, weights)
