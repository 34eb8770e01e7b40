"""Report formats. Each is a module here with `render(report, style) -> str`."""

from collections.abc import Iterator
from importlib import import_module
from typing import NamedTuple

from qlint.report.findings import Report

FORMATS = ("text", "json", "sarif", "github", "gitlab", "junit", "markdown", "html")


class Style(NamedTuple):
    verbose: bool = False
    quiet: bool = False
    color: bool = False
    errors_elsewhere: bool = False  # unreadable files are described on stderr, beside this report

    def notices(self, report: Report) -> list[str]:
        return report.gaps if self.quiet else report.notices

    def helps(self, report: Report) -> Iterator[list[str]]:
        """For each finding that is shown, in turn. A report with none imports nothing."""
        from qlint.emit.repeats import advice_once

        shown = (model.failures if self.quiet else model.findings for model in report.models)
        yield from advice_once(finding for findings in shown for finding in findings)


def render(report: Report, format: str, style: Style) -> str:
    text: str = import_module(f"{__name__}.{format}").render(report, style)
    return text
