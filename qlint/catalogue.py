"""The pages about rules and targets: what `--explain` prints, and what `rules/` holds.

`python -m qlint.catalogue rules` writes the folder again.
"""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from textwrap import TextWrapper

from qlint.emit.alerts import NOT_CHECKED
from qlint.ir.ops import ROWS
from qlint.kernels.releases import RELEASES
from qlint.remedies.choosing import fill_in
from qlint.report.findings import RuleInfo
from qlint.rules import all_rules, selected_by
from qlint.rules.framework.rule import FAMILIES
from qlint.support.errors import UsageError, unknown
from qlint.support.textfiles import write_text
from qlint.support.wording import listing
from qlint.targets import all_targets, find_target
from qlint.targets.framework.constraints import Outcome
from qlint.targets.framework.remedies import Remedy
from qlint.targets.framework.target import COMMON, INSIDE_PROGRAM, OTHER_ACCELERATOR, Target

_LIKENESS = 0.7  # a slip of the hand


def _wrap(text: str, first: str = "") -> str:
    rest = " " * len(first)
    return TextWrapper(96, first, rest, break_long_words=False, break_on_hyphens=False).fill(text)


def rule_page(rule: RuleInfo) -> str:
    blocks = [
        f"# {rule.name}" if rule is NOT_CHECKED else f"# {rule.code} {rule.name}",
        _wrap(rule.summary),
        f"Family: {rule.family}. Usual level: {rule.level}. "
        f"Applies to {'TFLite and Circle' if rule.circle else 'TFLite only'}.",
        "## Why it matters",
        *map(_wrap, rule.why.split("\n\n")),
        "## Fix",
        "\n".join(["```text", *map(_wrap, rule.fix.splitlines()), "```"]),
        *([_wrap(f"`--fix` {rule.repair}")] if rule.repair else ()),
    ]
    return "\n\n".join(blocks) + "\n"


def target_page(target: Target) -> str:
    return "\n\n".join(filter(None, _target_blocks(target))) + "\n"


def _target_blocks(target: Target) -> Iterator[str]:
    yield f"# {target.name}: {target.title}"
    names = ", ".join(f"`{variant}`" for variant in target.variants)
    facts = {"Mirrors": target.source, "Verified": target.verified, "Also named": names}
    yield _bullets([f"{label}: {fact}" for label, fact in facts.items() if fact])
    failure = target.failure.replace("the CPU", target.fallback)
    unlisted = "is not checked" if target.accepts_unlisted else failure
    yield _wrap(
        f"An operator that fails a constraint {failure}, unless the constraint says "
        f"otherwise. An operator that is not listed {unlisted}. The best verdict is "
        '"no known obstacle", which is not a promise that the model runs.'
    )
    if target.remedies:
        yield "## Remedies"
        yield "\n".join(map(_remedy, target.remedies))
    if target.general:
        yield "## Every operator"
        yield _bullets(
            [
                constraint.describe() + (f". Exempt: {', '.join(sorted(exempt))}" if exempt else "")
                for constraint in target.general
                for exempt in [target.exempt.get(constraint, ())]
            ]
        )
    if whole := _model_requirements(target):
        yield "## The model as a whole"
        yield _bullets(whole)
    yield "## Operators"
    alike = defaultdict(list)
    for opcode, requirements in sorted(_operator_requirements(target).items()):
        alike[tuple(requirements)].append(opcode)
    if free := alike.pop((), None):
        yield _wrap(f"These have no constraints of their own: {', '.join(free)}.")
    for descriptions, opcodes in alike.items():
        yield f"### {', '.join(opcodes)}"
        yield _bullets(list(descriptions))


def _remedy(remedy: Remedy) -> str:
    fix, *steps = fill_in(remedy.fix, None).splitlines()
    lines = [_wrap(f"**{remedy.problem}**: {fix}", "- "), *(_wrap(s, "  - ") for s in steps)]
    return "\n".join(lines)


def _model_requirements(target: Target) -> list[str]:
    lines = [effect.description for effect in target.effects if not effect.opcodes]
    if target.failure is Outcome.CPU:
        lines.append(f"`other-accelerator`: {OTHER_ACCELERATOR} (else it {Outcome.REFUSED}).")
    if target.compiled_code:
        lines.append(f"`left-by-compiler`: {INSIDE_PROGRAM}.")
    return lines


def _operator_requirements(target: Target) -> dict[str, list[str]]:
    lines = {opcode: [c.describe() for c in own] for opcode, own in target.operators.items()}
    for effect in target.effects:
        for opcode in effect.opcodes:
            unsupported = [f"not supported, so it {target.failure}"]
            lines.setdefault(opcode, unsupported).append(effect.description)
    return lines


def _bullets(lines: list[str]) -> str:
    return "\n".join(_wrap(line, "- ") for line in lines)


def explain(subject: str) -> str:
    """The pages for any id that a report shows, in any letter case."""
    word = subject.strip().lower().replace("_", "-")
    if re.fullmatch(r"(litert|tflite)-\d.*", word):
        return target_page(find_target(word))  # whose refusal names the releases
    with suppress(UsageError):
        return target_page(find_target(word))
    try:
        rules = [rule.info for rule in selected_by(word)]
    except UsageError:
        rules = list(_rules_named(word))
    # A target's reason may have the name of a rule.
    if found := [*map(rule_page, rules), *_reason_pages(word)]:
        return "\n".join(found)
    spellings = [spelling for rule in all_rules() for spelling in (rule.code, rule.name)]
    known = *spellings, NOT_CHECKED.name, *FAMILIES, *all_targets()
    raise unknown("rule or target", subject, known, _LIKENESS)


def _rules_named(word: str) -> Iterator[RuleInfo]:
    """By a name as SARIF or a title spells it, by one of their causes, or by their option."""
    is_operators = all(name in ROWS for name in word.upper().replace("-", "_").split("+"))
    cause = "OPERATOR" if is_operators else word
    letters = word.replace("-", "")
    if letters == NOT_CHECKED.name.replace("-", ""):
        yield NOT_CHECKED
    for rule in all_rules():
        named = word == f"{rule.code.lower()} {rule.name}" or letters == rule.name.replace("-", "")
        options = {demand.split()[0] for demand in rule.needs}
        if named or word.removeprefix("--") in options or {word, cause} & {*rule.causes.split()}:
            yield rule.info


def _reason_pages(code: str) -> Iterator[str]:
    """What each target that has this reason code requires by it."""
    targets = [*all_targets().values(), *(find_target(release.name) for release in RELEASES)]
    holders: dict[str, dict[str, None]] = defaultdict(dict)
    for target in targets:
        for line in _requirements(target):
            if f"`{code}`" in line:
                holders[line][target.name] = None
    lines = [f"{listing(names, most=4)}: {line}" for line, names in holders.items()]
    if code in COMMON:
        lines.append(f"every target: `{code}`: {COMMON[code]}")
    if lines:
        about = (
            "A reason that a target gives, and the cause of a finding from QL601 to QL604 or of "
            "QL308. `qlint --explain TARGET` has the operators that it applies to, and remedies."
        )
        yield f"# {code}\n\n{_wrap(about)}\n\n{_bullets(lines)}\n"


def _requirements(target: Target) -> Iterator[str]:
    yield from (constraint.describe() for constraint in target.general)
    yield from (f"`{code}`: {requirement}" for code, requirement in target.other_codes.items())
    yield from _model_requirements(target)
    yield from chain.from_iterable(_operator_requirements(target).values())


def rule_list() -> str:
    width = max(len(rule.name) for rule in all_rules())
    rules = "".join(
        f"{rule.code}  {rule.name:{width}}  {rule.level:7}  {'fix' if rule.repair else '':3}  "
        f"{rule.info.summary}\n"
        for rule in all_rules()
    )
    return f"{rules}\nTargets: {', '.join(sorted(all_targets()))}\n"


def pages() -> dict[str, str]:
    """The whole catalogue, by file name."""
    files = {}
    index = ["# Rules and targets", "", "Generated by `python -m qlint.catalogue rules`."]
    for family in FAMILIES:
        index += [
            "",
            f"## {family}",
            "",
            "| Code | Name | Level | `--fix` | Finds |",
            "|---" * 5 + "|",
        ]
        for rule in (rule.info for rule in all_rules() if rule.family == family):
            file = f"{rule.code}-{rule.name}.md"
            files[file] = rule_page(rule)
            cells = rule.name, rule.level, "yes" if rule.repair else "", rule.summary
            index.append(f"| [{rule.code}]({file}) | {' | '.join(cells)} |")
    index += ["", "## Targets", "", "| Name | Target |", "|---|---|"]
    for name, target in sorted(all_targets().items()):
        files[f"target-{name}.md"] = target_page(target)
        index.append(f"| [{name}](target-{name}.md) | {target.title} |")
    return files | {"README.md": "\n".join(index) + "\n"}


if __name__ == "__main__":
    for file_name, page in pages().items():
        write_text(os.path.join(sys.argv[1], file_name), page)
