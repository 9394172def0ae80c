"""The result of `ctxopt eval` on a terminal."""

from collections.abc import Sequence

from ctxopt.core.selection import as_typed, pick_word
from ctxopt.core.site_names import find_site, short_names
from ctxopt.evaluating.result import CarryOver, Change, EvalRecord, Evaluation
from ctxopt.report import figures, terminal
from ctxopt.report.cases import why
from ctxopt.report.console import brief, say
from ctxopt_parser.sites import Site

_SHOWN = 10  # failing cases
_MODELS = 2  # in one table


def show(record: EvalRecord) -> None:
    own = record.evaluation
    failing = [outcome for outcome in own.outcomes if not outcome.passed]
    if record.about.is_log and (record.against or record.compared):  # a disagreement alone may be noise
        failing = [outcome for outcome in failing if outcome.error]
    failing.sort(key=lambda outcome: outcome.error is None)
    for outcome in failing[:_SHOWN]:
        label = "error  " if outcome.error else "fail   "
        terminal.labelled(label, f"{brief(outcome.case, 40)}: {brief(why(outcome), 160)}")
    if len(failing) > _SHOWN:
        say(f"... and {len(failing) - _SHOWN:,} more, which `ctxopt report` lists.")
    asked = {case.id: case.input.get("last turn") for case in record.about.cases}
    for one in record.changed:
        terminal.labelled("changed  ", f"{brief(one.case, 50)}, with {one.by}")
        terminal.labelled("  asked: ", brief(asked[one.case], 90))
        terminal.labelled("  was:   ", brief(one.before.result, 90))
        terminal.labelled("  now:   ", brief(one.after.failure or one.after.result, 90))
    if failing or record.changed:
        say()
    rows: list[tuple[str, ...]] = [("", *terminal.SIDE_HEADINGS, "passed")]
    name = "now" if record.about.is_log else "as selected"
    rows.append(_row(as_typed(record.about.sites, own.selection) or name, own))
    if record.against:
        rows.append(_row(record.against.ref, record.against.evaluation))
    terminal.table(rows)
    if record.against and (seen := record.against.comparison):
        terminal.sentence(
            f"Against {record.against.ref}: {figures.gain(seen.gain)} points, "
            f"{seen.wins:,} won, {seen.losses:,} lost."
        )
    say()
    terminal.footer(record.about)
    if record.compared:
        _carry_over(record)
    for success in record.passed_gates:
        terminal.sentence(f"Gate passed: {success}", "green")
    for failure in record.failed_gates:
        terminal.sentence(f"Gate failed: {failure}", "bold red")


def _row(name: str, evaluation: Evaluation) -> tuple[str, ...]:
    return name, *terminal.side_cells(evaluation.side), f"{evaluation.passed:,}"


def carry_over_rows(sites: Sequence[Site], columns: Sequence[CarryOver]) -> list[list[str]]:
    """A column for each model. The first row is the heading."""
    rows = [["", *(column.model for column in columns)]]
    rows.append(["score, as selected", *(terminal.side_cells(c.evaluation.side)[0] for c in columns)])
    for same in zip(*(column.changes for column in columns), strict=True):
        gains = (figures.gain(c.comparison.gain) if c.comparison else "not scored" for c in same)
        rows.append([_typed(sites, same[0]), *gains])
    return rows


def carry_over_verdict(sites: Sequence[Site], column: CarryOver) -> str:
    winners = (c for c in column.changes if column.verdict == f"beaten by {c.site}={c.candidate}")
    return next((f"beaten by {_typed(sites, change)}" for change in winners), column.verdict)


def _typed(sites: Sequence[Site], change: Change) -> str:
    return pick_word(short_names(sites)[find_site(sites, change.site).id], change.candidate)


def _carry_over(record: EvalRecord) -> None:
    sites = record.about.sites
    for start in range(0, len(record.compared), _MODELS):
        say()
        terminal.table(carry_over_rows(sites, record.compared[start : start + _MODELS]))
    say()
    for column in record.compared:
        terminal.sentence(f"{column.model}: {carry_over_verdict(sites, column)}")
