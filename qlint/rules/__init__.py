"""The rules. A module here adds one by decorating a function with `rule`."""

from functools import cache
from importlib import import_module

from qlint.rules.framework.rule import FAMILIES, REGISTERED, Rule
from qlint.support.errors import unknown
from qlint.support.packages import modules_below


@cache
def all_rules() -> tuple[Rule, ...]:
    """Every rule, in the order of their codes, which is the order they run in."""
    for module in modules_below(__name__):
        import_module(module)
    return tuple(sorted(REGISTERED, key=lambda rule: rule.code))


def selected_by(selector: str) -> list[Rule]:
    """The rules that a code, a code prefix, a name, a family or `all` stands for."""
    word = selector.strip().lower().replace("_", "-")
    found = [
        rule
        for rule in all_rules()
        if word in (rule.name, rule.family, "all")
        or (word.startswith("ql") and rule.code.lower().startswith(word))
    ]
    if not found:
        spellings = (spelling for rule in all_rules() for spelling in (rule.code, rule.name))
        raise unknown("rule", selector, (*FAMILIES, *spellings))
    return found
