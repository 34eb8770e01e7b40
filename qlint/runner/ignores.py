"""Removes the sites that the settings' `[[ignores]]` name, and notices entries that name none."""

import re
from collections.abc import Callable, Iterable
from fnmatch import translate

from qlint.config.file import Ignore
from qlint.config.settings import Config
from qlint.report.findings import Finding, ModelReport, Report, Site
from qlint.support import patterns, wording


def apply_ignores(report: Report, config: Config) -> None:
    file = config.file
    places = [(model, patterns.relative(model.path, file.folder)) for model in report.models]
    for ignore in file.ignores:
        covered = [
            model
            for model, place in places
            if not ignore.files or patterns.matches(place, ignore.files)
        ]
        # A run on some files, or with some rules, says nothing about entries for the others.
        judged = [
            model
            for model in covered
            if not model.error and ignore.codes & config.settings_for(model.path).enabled
        ]
        removed = sum(_apply(ignore, model) for model in judged)
        entry = f"{file.path}: ignores entry {ignore.number} ({ignore.reason})"
        if judged and not removed:
            report.notices.append(f"{entry} matches no finding in the files checked")
        elif not covered and ignore.files and not patterns.any_exists(ignore.files, file.folder):
            report.notices.append(f"{entry} matches no file")


def _apply(ignore: Ignore, model: ModelReport) -> int:
    names_layer = _layer_matcher(ignore.layers)

    def is_ignored(finding: Finding, site: Site) -> bool:
        return finding.code in ignore.codes and (not ignore.layers or names_layer(site))

    removed = model.remove_sites(is_ignored)
    model.ignored += removed
    return removed


def _layer_matcher(layers: Iterable[str]) -> Callable[[Site], bool]:
    """Match a site's layer or tensor, by its whole name or as the text report shows it."""
    # Brackets are common in tensor names, so only * and ? are special.
    pattern = re.compile("|".join(translate(layer.replace("[", "[[]")) for layer in layers))

    def matches(site: Site) -> bool:
        names = [name for name in (site.layer, site.name) if name]
        forms = (str, wording.layer_name, wording.short_name)
        return any(pattern.match(form(name)) for name in names for form in forms)

    return matches
