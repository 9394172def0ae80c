"""A report's first screen, in words that need no knowledge of ctxopt."""

import re
from collections.abc import Callable, Iterator, Sequence

from ctxopt.core.wording import count
from ctxopt.experiment.measures import PROVEN, Verdict
from ctxopt.experiment.record import About, ChangeRecord
from ctxopt.experiment.verdict import points
from ctxopt.report import figures
from ctxopt.report.cases import Column, Row
from ctxopt.searching.result import SearchRecord

# Records keep their notes as text. These are of another model, and of cases that have judged before.
_CAVEAT = re.compile(r"^Measured on |\bconsulted\b")
_OF_THE_SOURCE = re.compile(r"\S+:\d+: (?!with the pick)")  # a static check's warning


def of_search(record: SearchRecord, columns: Sequence[Column], rows: Sequence[Row]) -> str:
    result, cases = record.result, count(len(record.result.judged), "test case")
    is_pinned = any(record.held.get(site.id, site.pick) != site.pick for site in record.about.sites)
    start = "These figures are all with the --pin changes made, and none is of the agent as it is today. "
    if result.best == result.baseline:
        score = (
            f" It scores {side.score.mean * 100:.0f} out of 100 on {cases}."
            if (side := columns[0].side)
            else ""
        )
        agent = "that agent" if is_pinned else "the agent as it is"
        return f"{start * is_pinned}Nothing that was tried beats {agent}, or does as well for less.{score}"
    change = "the further change" if is_pinned else "this change"
    better, worse = sum(row.improved for row in rows), sum(row.status == "worse" for row in rows)
    return (
        f"{start * is_pinned}{of_change(record.about, columns, result.verdict, result.margin, change)} "
        f"Of {cases}, {better:,} got better and {worse:,} got worse."
    )


def of_change(
    about: About,
    columns: Sequence[Column],
    verdict: Verdict | None,
    margin: float | None = None,
    change: str = "this change",
) -> str:
    """Empty where there is no change, or no test of one."""
    if verdict in (None, "unchanged"):
        return ""
    scores = [f"{column.side.score.mean * 100:.0f}" for column in columns if column.side]
    if len(scores) < 2:
        return "The change could not be tested: no case was scored both with it and without it."
    loss = "a large loss" if margin is None else f"a loss of more than {points(margin)}"
    meaning = {
        "better": "That is more than chance explains.",
        "cheaper": f"It costs less, and {loss} is ruled out.",
    }.get(verdict or "", "That does not establish that it is better, or as good for less.")
    measure = (
        f"{scores[1]} replies in 100 agree with the log"
        if about.is_log
        else f"the agent scores {scores[1]} out of 100"
    )
    return f"With {change}, {measure}, and without it {scores[0]}. {meaning}"


def cost(about: About, columns: Sequence[Column]) -> str:
    """Of running the agent, and of measuring it."""
    sides = [column.side for column in columns if column.side]
    if not about.metered:
        return "The cost is unknown."
    unit, sentences = "call" if about.is_log else "run", []
    if sides:
        tokens = _before_and_after([side.tokens for side in sides], lambda n: f"{figures.tokens(n)} tokens")
        sentences.append(f"A {unit} takes {tokens}.")
        if any(side.usd for side in sides):
            price = _before_and_after([side.usd for side in sides], figures.per_thousand)
            sentences.append(f"1,000 {unit}s cost {price}.")
        elif sides[-1].usd is None:
            sentences.append("The model's price is unknown.")
    spent = about.spending
    if calls := spent.sent + spent.earlier_sent:
        usd = 0 if spent.unpriced else spent.usd + spent.earlier_usd
        sentences.append(f"Measuring took {count(calls, 'call')}{f' ({figures.dollars(usd)})' * bool(usd)}.")
    return " ".join(sentences)


def _before_and_after(amounts: Sequence[float | None], write: Callable[[float | None], str]) -> str:
    before, after = amounts[0], amounts[-1]
    if write(before) == write(after):
        return write(after) + ", as before" * (len(amounts) > 1)
    if before is None or after is None:
        return f"{write(after)}, and before {write(before)}"
    return f"{write(after)}, {'up' if after > before else 'down'} from {write(before)}"


def caveats(about: About, notes: Sequence[str], rows: Sequence[Row]) -> Iterator[str]:
    """What changes the meaning of the figures, the weightiest first."""
    yield from filter(_CAVEAT.search, (*about.notes, *notes))
    yield from (warning for warning in about.warnings if not _OF_THE_SOURCE.match(warning))
    if errors := sum(row.status == "error" for row in rows):
        yield f"The scores leave out {count(errors, 'case')} that ended in an error."


def of_writing(record: ChangeRecord, verdict: Verdict | None) -> Iterator[str]:
    if record.written and (record.doubts or verdict not in (*PROVEN, None)):
        yield "The change was written because of --accept. The evidence does not establish it."
    yield from record.doubts
    if record.refusal:
        yield record.refusal
