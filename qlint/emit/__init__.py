"""Report formats. Each is a module here with `render(report, style) -> str`."""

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


def render(report: Report, format: str, style: Style) -> str:
    text: str = import_module(f"{__name__}.{format}").render(report, style)
    return text
