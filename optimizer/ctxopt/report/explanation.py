"""The result of `ctxopt explain`, on a terminal and as JSON."""

import shlex
from collections import Counter
from dataclasses import asdict
from statistics import fmean

from ctxopt.core.jsontext import Json
from ctxopt.core.selection import pick_word
from ctxopt.core.site_names import short_names
from ctxopt.core.wording import count
from ctxopt.explain.explaining import Explained, Explanation
from ctxopt.explain.trail import LOSSES, Finding
from ctxopt.report import figures, terminal
from ctxopt.report.console import brief, say

_SHOWN = 3  # cases of each operation
_MEANINGS = {
    "compress": "a budget or a summary dropped the fact",
    "select": "it was at hand and not shown, or drowned in other context",
    "isolate": "it was selected in a scope that the call cannot see",
    "write": "it was never held, or never handed on",
    "model": "the model saw it, and still failed",
    None: "see each case's reason",
}


def document(found: Explanation) -> Json:
    failing = _failing(found)
    operations = Counter[str](case.operation or "unknown" for case in failing)
    scores = [case.score for case in found.cases if case.score is not None]
    return {
        "cases": [
            {"id": case.id, "score": case.score, "operation": case.operation, "passed": case.passed}
            | {"findings": [asdict(finding) for finding in case.findings]}
            for case in found.cases
        ],
        "score": fmean(scores) if scores else None,
        "errors": len(found.cases) - len(scores),
        "unrun": found.unrun,
        "selection": found.selection,
        "operations": {name: operations[name] for name in (*LOSSES, "model", "unknown")},
        "sites": [
            {"site": site, "place": place, "operations": dict(Counter(f.operation for f in findings))}
            for (site, place), findings in _by_site(failing).items()
        ],
        "calls": {"sent": found.spending.sent, "cached": found.spending.cached} if found.metered else None,
    }


def show(found: Explanation, *, every: bool) -> None:
    failing = _failing(found)
    groups = {name: [case for case in failing if case.operation == name] for name in _MEANINGS}
    groups = {name: cases for name, cases in groups.items() if cases}
    for cases in groups.values():
        for case in cases if every else cases[:_SHOWN]:
            _show_case(case)
    errors = [case for case in found.cases if case.score is None]
    terminal.sentence(f"{len(failing):,} of {count(len(found.cases) - len(errors), 'case')} failed.", "bold")
    if failing:
        rows = [(name or "cannot tell", f"{len(cases):,}", _MEANINGS[name]) for name, cases in groups.items()]
        terminal.table([("operation", "cases", ""), *rows])
    if places := _by_site(failing):
        say()
        names = short_names(found.sites)
        lines = [
            (shlex.quote(names[site]) if site else place or "", _tally(findings), _advice(names, findings))
            for (site, place), findings in places.items()
        ]
        terminal.table([("site or line", "cases", "worth trying"), *lines])
    say()
    if not every and any(len(cases) > _SHOWN for cases in groups.values()):
        terminal.sentence(f"Up to {_SHOWN} cases of each operation are shown. --all shows every one.")
    if failing and found.offers_probe:
        terminal.sentence(
            "The expected texts are labels, so a mention of one is only a clue. "
            "--probe buys a run of each other candidate on the cases that are left in doubt."
        )
    if errors:
        terminal.sentence(
            f"{count(len(errors), 'case')} not scored. {brief(errors[0].findings[0].reason, 200)}"
        )
    terminal.sentence(f"Calls: {figures.calls(found.spending, metered=found.metered, oldest=found.oldest)}.")
    for model, versions in found.versions.items():
        terminal.sentence(f"Model: {model}, served as {', '.join(versions)}.")


def _failing(found: Explanation) -> list[Explained]:
    return [case for case in found.cases if not case.passed and case.score is not None]


def _show_case(case: Explained) -> None:
    terminal.styled(f"{brief(case.id, 60)}: {case.operation or 'cannot tell'}", "bold")
    if case.result is not None:
        terminal.labelled("  got    ", brief(case.result, 90))
    for finding in case.findings:
        if finding.fact:
            other = f" ({finding.operation or 'cannot tell'})" if finding.operation != case.operation else ""
            terminal.labelled("  needs  ", f'"{brief(finding.fact, 100)}"{other}')
        place = f"{finding.place}: " if finding.place else ""
        terminal.labelled("  why    ", place + brief(finding.reason, 300))
        if finding.fix:
            terminal.labelled("  fix    ", finding.fix)
    say()


def _by_site(failing: list[Explained]) -> dict[tuple[str | None, str | None], list[Finding]]:
    """By line, where no site is involved. The line with the most cases comes first."""
    places: dict[tuple[str | None, str | None], list[Finding]] = {}
    for first in (case.findings[0] for case in failing):
        if first.operation and first.place:
            places.setdefault((first.site, first.place), []).append(first)
    return dict(sorted(places.items(), key=lambda entry: -len(entry[1])))


def _tally(findings: list[Finding]) -> str:
    return ", ".join(f"{n:,} {name}" for name, n in Counter(f.operation for f in findings).most_common())


def _advice(names: dict[str, str], findings: list[Finding]) -> str:
    picks = Counter(pick_word(names[f.site], f.candidate) for f in findings if f.site and f.candidate)
    advice = [f"{name} ({count(n, 'case')})" for name, n in picks.most_common(1)]
    if budgets := [finding.budget for finding in findings if finding.budget]:
        advice.append(f"max {max(budgets)} characters ({count(len(budgets), 'case')})")
    return ", ".join(advice)
