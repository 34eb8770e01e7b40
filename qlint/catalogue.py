"""The pages about rules and targets: what `--explain` prints, and what `rules/` holds.

`python -m qlint.catalogue rules` writes the folder again.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from textwrap import TextWrapper

from qlint.report.findings import RuleInfo
from qlint.rules import all_rules, selected_by
from qlint.rules.framework.rule import FAMILIES
from qlint.support.errors import UsageError, unknown
from qlint.support.textfiles import write_text
from qlint.targets import all_targets, find_target
from qlint.targets.framework.constraints import Outcome
from qlint.targets.framework.remedies import Remedy
from qlint.targets.framework.target import INSIDE_PROGRAM, OTHER_ACCELERATOR, Target


def _wrap(text: str, first: str = "") -> str:
    rest = " " * len(first)
    return TextWrapper(96, first, rest, break_long_words=False, break_on_hyphens=False).fill(text)


def rule_page(rule: RuleInfo) -> str:
    blocks = [
        f"# {rule.code} {rule.name}",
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
    fix, *steps = remedy.fix.splitlines()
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
    """The page of a target, or of each rule that a selector stands for."""
    try:
        return target_page(find_target(subject.strip().lower().replace("_", "-")))
    except UsageError:
        pass
    try:
        return "\n".join(rule_page(rule.info) for rule in selected_by(subject))
    except UsageError:
        spellings = [spelling for rule in all_rules() for spelling in (rule.code, rule.name)]
        raise unknown("rule or target", subject, (*spellings, *FAMILIES, *all_targets())) from None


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
