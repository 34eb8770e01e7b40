"""Where `--fix` writes, and what it will not write over."""

import os
import re
from collections.abc import Collection, Mapping, Sequence

from qlint.reader import suffixes
from qlint.reader.files import STDIN
from qlint.reader.model.schemas import schema_of
from qlint.report.findings import ModelReport
from qlint.runner.file import Job
from qlint.support.errors import UsageError
from qlint.support.patterns import relative
from qlint.support.textfiles import identity, is_stream, start_of, write_bytes

_OWN_NAME = re.compile(r"(?i)(.*)\.fixed\.(tflite|circle)")
_CONTAINERS = (*suffixes.SOURCES, ".task", ".litertlm", ".zip")
_OTHER_FORMAT = {"tflite": (".circle",), "circle": (".tflite", *suffixes.LIKELY)}


def without_own_output(jobs: Sequence[Job], found: Collection[str]) -> list[Job]:
    """A `.fixed` file is passed over if a search `found` it, or if its source is named too."""
    stems = {os.path.splitext(job.path)[0] for job in jobs}
    return [
        job
        for job in jobs
        if not ((own := _OWN_NAME.fullmatch(job.path)) and (job.path in found or own[1] in stems))
    ]


def _check_format(path: str, format: str | None) -> None:
    if suffixes.among(path, _OTHER_FORMAT.get(format or "", ())):
        raise UsageError(f"{path}: --fix keeps a model's format, so name a .{format} file")


class FixedFiles:
    def __init__(
        self,
        output: str | None,
        jobs: Sequence[Job],
        folders: Mapping[str, list[str]],
        read: Collection[str],
        keeps_data: bool,
    ) -> None:
        """`output` is `--fix-output`. With none, each model is written beside its file."""
        self._roots = {file: folder for folder, files in folders.items() for file in files}
        self._read = {identity(path) for path in read}
        self._written: set[object] = set()
        self._output, self._keeps_data = output, keeps_data
        several = len(jobs) > 1 or bool(folders)
        named_as_model = output is not None and suffixes.among(output, (".tflite", ".circle"))
        if output is None:
            if any(job.path == STDIN or is_stream(job.path) for job in jobs):
                raise UsageError("a model from a pipe has no folder; say where with --fix-output")
        elif output in ("", STDIN) or (is_stream(output) and not os.path.isdir(output)):
            raise UsageError("--fix-output needs the name of a file or a folder")
        self._is_file = output is not None and not (
            os.path.isdir(output)
            or not os.path.basename(output)
            or (several and not named_as_model)
        )
        if output and self._is_file:
            if several:
                raise UsageError(f"{output}: one file cannot take several models; name a folder")
            if suffixes.among(output, _CONTAINERS):
                raise UsageError(
                    f"{output}: --fix writes a plain model, not C source or a bundle; "
                    "name a .tflite or .circle file, and embed or pack that"
                )
            self._check(output)

    def write(self, models: Sequence[ModelReport]) -> None:
        """These are of one file. A model that cannot be written gets an error."""
        for model in models:
            self._read.update(map(identity, model.weight_files))
            if fixed := model.fixed:
                path = self._path(model, several=len(models) > 1)
                try:
                    self._check(path)
                    _check_format(path, model.format)
                    write_bytes(path, fixed.data)
                except UsageError as error:
                    model.error = f"it was not repaired: {error}"
                    model.fixed, model.findings = None, []  # they were the repaired model's
                    continue
                self._written.add(identity(path))
                model.fixed = fixed._replace(
                    path=path, data=fixed.data if self._keeps_data else b""
                )

    def _path(self, model: ModelReport, several: bool) -> str:
        if self._output and self._is_file:
            return self._output
        path = "model" if model.path == STDIN or model.path.startswith("<") else model.path
        if self._output:  # below it, files keep their place in the folder that was searched
            inside = relative(path, self._roots.get(path, os.path.dirname(path)) or os.curdir)
            path = os.path.normpath(os.path.join(self._output, inside))
        # A member's name is untrusted, so only its plain characters go into a file's.
        member = (model.member or "").removesuffix(".tflite") if several else ""
        infix = member and "." + re.sub(r"[^A-Za-z0-9_-]+", "_", member)[-100:]
        return f"{os.path.splitext(path)[0]}{infix}.fixed.{model.format}"

    def _check(self, path: str) -> None:
        known, start = identity(path), start_of(path)
        for endangered, why in (
            (known in self._read, "this run reads that file"),
            (known in self._written, "another repaired model has gone there"),
            # It could lead to any model, and the user did not choose this name.
            (path != self._output and os.path.islink(path), "that is a link to another file"),
            (is_stream(path) or (start and not schema_of(start)), "that file is not a model"),
        ):
            if endangered:
                raise UsageError(f"{path}: {why}, so it will not be overwritten")
