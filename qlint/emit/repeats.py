"""Help that several findings share is given once, with a number that the later ones refer to."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import count, groupby

from qlint.remedies.choosing import has_label
from qlint.report.findings import Finding
from qlint.support.wording import listing

_Step = tuple[str, ...]  # a sentence, and the converters' ways to do it
_SHORT = 40  # characters, which are quicker to read again than to look up


def advice_once(findings: Iterable[Finding]) -> Iterator[list[str]]:
    """The lines of help for each finding, in turn."""
    helps = [(finding, _steps(finding)) for finding in findings]
    kinds = _shared(helps)
    numbers: dict[_Step, int] = {}
    fresh = count(1)
    for finding, steps in helps:
        lines: list[str] = []
        seen: dict[str, None] = {}
        for kind, run in groupby(steps, kinds.get):
            together = list(run)
            first, *rest = (line for step in together for line in step)
            if kind is None or finding.snippet or (not rest and len(first) <= _SHORT):
                own = [first, *rest]
            elif all(step in numbers for step in together):
                seen |= dict.fromkeys(f"[{numbers[step]}]" for step in together)
                continue
            else:
                numbers |= dict.fromkeys(together, number := next(fresh))
                own = [f"[{number}] {first}", *rest]
            lines += *_reference(seen), *own
            seen.clear()
        yield [*lines, *_reference(seen)]


def _reference(numbers: Collection[str]) -> list[str]:
    return [f"see {listing(numbers, most=len(numbers))} above."] if numbers else []


def _shared(helps: list[tuple[Finding, list[_Step]]]) -> dict[_Step, int]:
    """The steps of more than one finding. Those that always come together get the same value."""
    users: dict[_Step, list[int]] = defaultdict(list)
    for place, (finding, steps) in enumerate(helps):
        for step in dict.fromkeys(steps):
            # Words that lead up to lines to paste, or that tell of --fix, belong to their finding.
            if not (finding.snippet or step[0].startswith("qlint --fix")):
                users[step].append(place)
    kinds: dict[tuple[int, ...], int] = {}
    return {
        step: kinds.setdefault(tuple(places), len(kinds))
        for step, places in users.items()
        if len(places) > 1
    }


def _steps(finding: Finding) -> list[_Step]:
    steps: list[_Step] = []
    for line in finding.advice:
        if steps and has_label(line):
            steps[-1] += (line,)
        else:
            steps.append((line,))
    return steps
