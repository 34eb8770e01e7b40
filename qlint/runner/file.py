"""Checks every model in one file. Nothing that a file holds makes it raise."""

from functools import partial
from itertools import islice
from typing import NamedTuple

from qlint.config.settings import Settings
from qlint.reader.containers.member import Member, NoModelError
from qlint.reader.containers.search import members
from qlint.reader.files import load, load_beside
from qlint.reader.model.decode import read_model
from qlint.report.findings import ModelReport
from qlint.runner.model import check_model
from qlint.support.errors import ModelError


class Job(NamedTuple):
    path: str
    settings: Settings
    data: memoryview | None = None  # if the API was given bytes
    optional: bool = False  # it may be a source file or an archive that holds no model
    previous: tuple[ModelReport, ...] = ()  # on the models in the file that `against` names


def check_file(job: Job) -> list[ModelReport]:
    reports: list[ModelReport] = []
    try:
        data = load(job.path) if job.data is None else job.data
        reports.extend(_check_member(job, member, data) for member in members(data, job.path))
    except Exception as error:
        if not (job.optional and isinstance(error, NoModelError)):
            reports.append(ModelReport(job.path, error=_sentence(error)))
    return reports


def _check_member(job: Job, member: Member, data: memoryview) -> ModelReport:
    place = job.path, member.name, member.line
    try:
        model = read_model(member.read(), partial(load_beside, job.path))
        return check_model(model, job.settings, ModelReport(*place), _old(job, member, data))
    except Exception as error:
        return ModelReport(*place, error=_sentence(error))


def _old(job: Job, member: Member, data: memoryview) -> ModelReport | None:
    """The old model with the member's name. Where each file holds just one, any name will do."""
    old = next((old for old in job.previous if old.member == member.name), None)
    if not old and len(job.previous) == 1 == len(list(islice(members(data, job.path), 2))):
        old = job.previous[0]
    return old if old and not old.error else None


def _sentence(error: Exception) -> str:
    if isinstance(error, ModelError):
        return str(error)
    if isinstance(error, MemoryError):
        return "there is not enough memory to check the model"
    from traceback import extract_tb

    frames = extract_tb(error.__traceback__)
    culprit = next((frame for frame in frames if "rules" in frame.filename), frames[-1])
    return f"internal error in {culprit.name}: {error!r}; this is a bug in qlint, please report it"
