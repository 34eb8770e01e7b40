"""Does what a command line asks for, once it has been parsed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from qlint.cli.outputs import Outputs, complain, say
from qlint.cli.progress import Bar
from qlint.cli.windows import expanded
from qlint.cli.workers import execute
from qlint.config.keys import KEYS
from qlint.config.settings import Config
from qlint.report.findings import ModelReport
from qlint.runner.file import Job
from qlint.runner.run import Run
from qlint.support.errors import UsageError, needing_working_folder
from qlint.support.version import VERSION


def act(paths: list[str], given: Mapping[str, Any]) -> int:
    """Gives the exit code. `given` has the options by name."""
    try:
        if given.get("version"):
            say(f"qlint {VERSION}\n")
        elif (subject := given.get("explain")) is not None or given.get("list-rules"):
            from qlint import catalogue

            say(catalogue.rule_list() if subject is None else catalogue.explain(subject))
        else:
            with needing_working_folder():
                return _check(expanded(paths), given)
    except UsageError as error:
        complain(str(error))
        return 2
    return 0


def _check(paths: list[str], given: Mapping[str, Any]) -> int:
    file, write_baseline = given.get("config"), given.get("write-baseline")
    if given.get("no-config") and file is not None:
        raise UsageError("--config and --no-config cannot go together")
    if write_baseline in ("", "-"):
        raise UsageError("--write-baseline needs a file's name")
    fix = bool(given.get("fix")) or given.get("fix-output") is not None
    if fix and write_baseline:
        raise UsageError("--fix and --write-baseline cannot go together")
    options = {key: given.get(key) for key in KEYS}
    config = Config(not given.get("no-config") if file is None else file, options, "--", fix)
    if write_baseline:  # before it is read, which would only say that a model is not text
        from qlint.cli.destinations import check_destinations

        check_destinations([], write_baseline, [])
    run = Run(paths, config, write_baseline, ignores=not given.get("no-ignores"))
    outputs = Outputs(config, run.read_files(), write_baseline)
    if fix:
        run.write_repairs(given.get("fix-output"), keeps_data=False)
    report = run.report(execute if config.get("quiet") else _execute_with_progress)
    outputs.write(report)
    return report.exit_code


def _execute_with_progress(jobs: Sequence[Job]) -> Iterator[list[ModelReport]]:
    bar = Bar()
    return bar.files(execute([job._replace(progress=bar.step) for job in jobs]), len(jobs))
