"""Checks every model in one file. Nothing that a file holds makes it raise."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from qlint.analysis.policy import Sampling
from qlint.config.settings import Settings
from qlint.ir.graph import Graph
from qlint.ir.model import ExternalFault
from qlint.reader.containers.member import Member, NoModelError, failing, giving
from qlint.reader.containers.search import members
from qlint.reader.data import Data, same_bytes
from qlint.reader.files import load, load_beside
from qlint.reader.model.decode import has_external_data, read_model
from qlint.report.findings import Comparison, ModelReport
from qlint.runner.model import Proposal, check_model
from qlint.support.errors import ModelError

if TYPE_CHECKING:
    from qlint.measure.protocol import Progress
    from qlint.report.accuracy import Accuracy
    from qlint.review.compare import Comparand
    from qlint.runner.hiding import Hiding


class File(NamedTuple):
    path: str
    data: bytes | memoryview | None = None  # if the API was given bytes, or a pipe was read

    def members(self) -> list[Member]:
        data = load(self.path) if self.data is None else memoryview(self.data)
        return list(members(data, self.path))


class Job(NamedTuple):
    path: str
    settings: Settings
    data: memoryview | None = None
    optional: bool = False  # it may be a source file or an archive that holds no model
    hiding: Hiding | None = None
    old: File | None = None  # its counterpart under `against`
    progress: Progress | None = None  # of running it on samples


def check_file(job: Job) -> list[ModelReport]:
    """After the file's own reports come those on old models that are unusable."""
    file = File(job.path, job.data)
    try:
        found = file.members()
    except Exception as error:
        passed_over = job.optional and isinstance(error, NoModelError)
        return [] if passed_over else [ModelReport(job.path, error=_sentence(error))]
    if job.old:
        return _compare(job, file, found, job.old)
    return [_check(job, file, member, member.name) for member in found]


def _check(
    job: Job,
    file: File,
    member: Member,
    known_as: str | None,
    old: Comparand | None = None,
    look: Callable[[Graph], None] | None = None,
) -> ModelReport:
    """`known_as` is the member's name in the baseline, and `look` is shown the decoded model."""
    place, weight_files = (file.path, member.name, member.line), list[str]()
    beside = file.path if member.is_file else None
    is_old = file is job.old

    def open_weights(name: str) -> Data | ExternalFault:
        weight_files.append(os.path.join(os.path.dirname(file.path), name))
        return load_beside(beside, name) if beside else "unreachable"

    def lint(data: Data | bytes, graph: Graph, proposals: list[Proposal] | None) -> ModelReport:
        report, hider, measure = ModelReport(*place, weight_files=weight_files), None, None
        if job.hiding:
            from qlint.runner.hiding import Hider

            hider = Hider(job.hiding, known_as, report)
        if (sampling := job.settings.policy.sampling) and not is_old and proposals is None:
            measure = partial(_measure, job, sampling, data, beside)
        return check_model(graph, job.settings, report, hider, old, measure, proposals, is_old)

    try:
        data = member.read()
        graph = Graph(read_model(data, open_weights))
        if look:
            look(graph)
        if is_old or not (proof := job.settings.proof):
            return lint(data, graph, None)
        from qlint.runner.fixing import Fixer

        return Fixer(bytes(data), beside, graph, job.settings, proof, lint, job.progress).report()
    except Exception as error:
        return ModelReport(*place, error=_sentence(error), weight_files=weight_files)


def _measure(
    job: Job, sampling: Sampling, data: Data | bytes, path: str | None, graph: Graph
) -> Accuracy:
    from qlint.measure.process import measure, refuse_what_cannot_run
    from qlint.measure.protocol import Request

    refuse_what_cannot_run(graph)
    return measure(Request(bytes(data), path, sampling, job.settings.summary), job.progress)


def _compare(job: Job, file: File, found: list[Member], old_file: File) -> list[ModelReport]:
    """Members are paired by name. Where each file holds just one, any name will do."""
    reports: list[ModelReport] = []
    unusable: list[ModelReport] = []
    try:
        olds = {member.name: member for member in old_file.members()}
    except Exception as error:
        olds, unusable = {}, [ModelReport(old_file.path, error=_sentence(error))]
    if len(olds) == len(found) == 1:
        olds = {found[0].name: olds.popitem()[1]}
    elif olds and olds.keys().isdisjoint(member.name for member in found):
        reason = f"it has no member with the name of one in {file.path}"
        olds, unusable = {}, [ModelReport(old_file.path, error=reason)]
    paired = bool(olds)
    for member in found:
        if counterpart := olds.pop(member.name, None):
            report, old = _check_pair(job, file, _read(member), old_file, _read(counterpart))
            unusable += [old] if old.error else []
        else:
            report = _check(job, file, member, member.name)
            if paired and not report.error:
                report.gaps.append(not_compared(report.title, old_file.path))
        reports.append(report)
    reports[-1].gaps += [not_compared(f"{old_file.path}:{name}", file.path) for name in olds]
    for old in unusable:
        old.error = f"the old model (--against) is unusable: {old.error}"
    return reports if all(report.error for report in reports) else reports + unusable


def _read(member: Member) -> Member:
    """So that one which has to be expanded is expanded once."""
    try:
        return member._replace(read=giving(member.read()))
    except Exception as error:
        return member._replace(read=failing(_sentence(error)))


def _check_pair(
    job: Job, file: File, member: Member, old_file: File, counterpart: Member
) -> tuple[ModelReport, ModelReport]:
    """The new model's report, and the old one's."""
    identical = whole = False
    with suppress(ModelError):  # checking each of them will tell which it was
        identical = same_bytes(member.read(), counterpart.read())
        whole = identical and not has_external_data(member.read())
    if whole and not job.settings.proof:  # as are most models in most pull requests
        report = _check(job, file, member, member.name)
        old = ModelReport(old_file.path, counterpart.name, counterpart.line)
        if not report.error:
            report.comparison = Comparison(old.title, report.operators, (), identical=True)
        return report, old

    from qlint.review.compare import Comparand
    from qlint.review.snapshot import Snapshot

    taken: list[Snapshot] = []
    # With the new model's ignores and baseline, so that what they hide is not called fixed.
    old = _check(
        job, old_file, counterpart, member.name, look=lambda it: taken.append(Snapshot(it))
    )
    report = _check(job, file, member, member.name, None if old.error else Comparand(old, *taken))
    report.weight_files += old.weight_files
    if report.comparison and identical and not report.fixed:
        report.comparison = report.comparison._replace(identical=True)
    return report, old


def not_compared(title: str, other: str) -> str:
    return f"{title}: not compared, since {other} has no such model"


def _sentence(error: Exception) -> str:
    if isinstance(error, ModelError):
        return str(error)
    if isinstance(error, MemoryError):
        return "there is not enough memory to check the model"
    from traceback import extract_tb

    frames = extract_tb(error.__traceback__)
    rules = os.path.join("qlint", "rules", "")
    culprit = next((frame for frame in frames if rules in frame.filename), frames[-1])
    return f"internal error in {culprit.name}: {error!r}; this is a bug in qlint, please report it"
