"""A run's cases, each with its outcomes before and after, in the order that a reviewer should read them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

from ctxopt.core.case import Case
from ctxopt.core.jsontext import Json
from ctxopt.core.outcome import Outcome
from ctxopt.core.questions import names_the_task
from ctxopt.experiment.intervals import TIE
from ctxopt.experiment.measures import Side, mean_score
from ctxopt.playbook.result import PlaybookRecord
from ctxopt.report.records import AnyRecord
from ctxopt.searching.result import SearchRecord
from ctxopt.trim.record import TrimRecord

# In reading order. A case that gains and still fails is `failing`.
Status: TypeAlias = Literal["worse", "error", "failing", "better", "passing"]
STATUSES: tuple[Status, ...] = get_args(Status)


@dataclass(frozen=True, slots=True)
class Column:
    """One of the one or two things that a run scored."""

    name: str
    side: Side | None
    outcomes: Sequence[Outcome]


@dataclass(frozen=True, slots=True)
class Row:
    """A case. Each tuple has an entry for each column."""

    case: Case
    samples: tuple[Sequence[Outcome], ...]
    scores: tuple[float | None, ...]  # None: a sample ended in an error
    status: Status

    @property
    def gain(self) -> float:
        before, after = self.scores[0], self.scores[-1]
        return 0.0 if before is None or after is None else after - before

    @property
    def improved(self) -> bool:
        return self.gain > TIE

    @property
    def question(self) -> Json:
        """What was asked: of a conversation, at its first turn; of a log, in the last message."""
        given = (self.case.turns[0] if self.case.turns else self.case).input
        named = [given[name] for name in given if name == "last turn" or names_the_task(name)]
        return named[0] if named else next(iter(given.values())) if len(given) == 1 else given

    @property
    def telling(self) -> list[Outcome]:
        """For each column, one sample: that which best shows why the case has its status."""
        *earlier, last = self.samples
        old, new = (max, min) if self.status == "worse" else (min, max if self.status == "better" else min)
        return [*(old(samples, key=_rank) for samples in earlier), new(last, key=_rank)]


def columns(record: AnyRecord) -> list[Column]:
    """Before and after; or one alone, when nothing was compared."""
    if isinstance(record, SearchRecord):
        result = record.result
        baseline = Column("Before", result.baseline_side, result.baseline_outcomes)
        pick = Column("After", result.best_side, result.best_outcomes)
        return [replace(baseline, name="Result")] if result.best == result.baseline else [baseline, pick]
    if isinstance(record, PlaybookRecord):
        found = record.judgement
        both = (
            Column("Before", found.before, record.before_outcomes),
            Column("After", found.after, record.after_outcomes),
        )
        return [column for column in both if column.side or column.outcomes] or [both[1]]
    if isinstance(record, TrimRecord):
        found = record.result.judgement
        return [
            Column("Full", found.before, record.result.full_outcomes),
            Column("Trimmed", found.after, record.result.cut_outcomes),
        ]
    own = record.evaluation
    if record.against is None:
        return [Column("Result", own.side, own.outcomes)]
    old = record.against.evaluation
    return [Column("Before", old.side, old.outcomes), Column("After", own.side, own.outcomes)]


def rows(cases: Iterable[Case], sides: Sequence[Column]) -> list[Row]:
    """The cases that every column ran, the largest loss first."""
    by_case: list[dict[str, list[Outcome]]] = [{} for _ in sides]
    for found, column in zip(by_case, sides, strict=True):
        for outcome in column.outcomes:
            found.setdefault(outcome.case, []).append(outcome)
    ran = [_row(c, [found[c.id] for found in by_case]) for c in cases if all(c.id in f for f in by_case)]
    return sorted(ran, key=lambda row: (STATUSES.index(row.status), -abs(row.gain), row.scores[-1] or 0))


def needs(record: TrimRecord) -> dict[str, Row]:
    """For each piece that was needed, a case with it and without it."""
    by_id = {case.id: case for case in record.about.cases}
    firsts = ((piece, own[0]) for piece, own in record.result.needed.items() if own)
    return {piece: _row(by_id[need.case], [[need.full], [need.cut]]) for piece, need in firsts}


def why(outcome: Outcome) -> str:
    """What went wrong with an outcome that did not pass."""
    failed = (f"{c.description}: {c.reason}".removesuffix(": ") for c in outcome.checks if not c.passed)
    return outcome.error or outcome.failure or "; ".join(failed) or "its score is below the threshold"


def tool_lines(outcome: Outcome) -> list[str]:
    return [f"{call.name}({call.arguments})" for call in outcome.tool_calls or ()]


def _row(case: Case, samples: list[list[Outcome]]) -> Row:
    scores = tuple(map(mean_score, samples))
    before, after = scores[0], scores[-1]
    status: Status
    if before is None or after is None:
        status = "error"
    elif after < before - TIE:
        status = "worse"
    elif not all(outcome.passed for outcome in samples[-1]):
        status = "failing"
    else:
        status = "better" if after > before + TIE else "passing"
    return Row(case, tuple(samples), scores, status)


def _rank(outcome: Outcome) -> float:
    return -1 if outcome.score is None else outcome.score
