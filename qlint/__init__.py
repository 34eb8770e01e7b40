"""A linter for the quantization of TFLite and Circle models.

report = qlint.lint("model.tflite", granularity="channel")
assert report.ok, qlint.render(report)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from qlint.support.errors import UsageError
from qlint.support.version import VERSION as __version__

if TYPE_CHECKING:
    from qlint.api import lint, render
    from qlint.report.findings import Finding, ModelReport, Report, Site, TargetReport
else:

    def __getattr__(name: str) -> object:
        # Late, so that the command can configure NumPy before anything imports it.
        if name not in __all__:
            raise AttributeError(f"module 'qlint' has no attribute {name!r}")
        module = "qlint.api" if name.islower() else "qlint.report.findings"
        return getattr(import_module(module), name)


__all__ = [
    "Finding",
    "ModelReport",
    "Report",
    "Site",
    "TargetReport",
    "UsageError",
    "__version__",
    "lint",
    "render",
]
