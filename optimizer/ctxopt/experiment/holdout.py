"""The holdout: keeps calls for it, compares on it, warns of its reuse, and writes what it supports."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

from ctxopt.agents import rewriting
from ctxopt.agents.revisions import commit_before
from ctxopt.core.errors import InputError
from ctxopt.core.outcome import Outcome
from ctxopt.core.variant import Variant
from ctxopt.core.wording import count
from ctxopt.experiment import comparison, record, sequential, verdict
from ctxopt.experiment.allocation import CallAllocation
from ctxopt.experiment.case_pool import CasePool
from ctxopt.experiment.comparison import Runs
from ctxopt.experiment.failure_guard import FailureGuard
from ctxopt.experiment.intervals import ONLY_TEST, Levels
from ctxopt.experiment.measures import PROVEN, Judgement, Verdict
from ctxopt.experiment.record import ChangeRecord
from ctxopt.experiment.session import Session
from ctxopt.experiment.split import Group

MOST_JUDGED = 300
MANY_USES = 3  # by then the chance of one false win is past 10 %
_ENOUGH = 60  # groups that can show either verdict: worth more than the usual share
_USUAL_SHARE = 0.3  # of the caps
_MOST_WITH_SAVINGS = 0.65

_CAPPED = "It has no stored reply, and a cap kept it from being sent."
_MAY_SHARE_STATE = (
    "Trials may have seen each other's state, as a warning says, so the scores may not hold in production. "
    "Only --accept writes a change."
)

_R = TypeVar("_R", bound=ChangeRecord)


class Holdout:
    """Sizes count groups, from the first. `most_share` is of the caps."""

    def __init__(
        self,
        groups: Sequence[Group],
        allocation: CallAllocation,
        guard: FailureGuard,
        margin: float,
        most_share: float = 0.5,
    ) -> None:
        self.groups = groups[:MOST_JUDGED]
        self._allocation, self._guard, self._margin = allocation, guard, margin
        self._most_share = most_share
        self._inputs = [0, *accumulate(len(group.inputs) for group in self.groups)]  # by size

    @property
    def planned(self) -> int:
        """How many to keep calls for: 0 if too few could be paid for to show anything."""
        pairs = self._allocation.runs_in_all / self._allocation.judged_weight / 2
        enough = self._inputs[min(_ENOUGH, len(self.groups))]
        room = max(_USUAL_SHARE * pairs, min(enough, self._most_share * pairs))
        return self._if_enough(bisect_right(self._inputs, room) - 1)

    @property
    def has_room_for_savings(self) -> bool:
        """Whether a third variant could be shown `cheaper`, and leave the search much of the caps."""
        size = self.planned
        fits = self.runs(size, (0, 0, 0)) <= _MOST_WITH_SAVINGS * self._allocation.runs_in_all
        return fits and "cheaper" in verdict.reachable(size, self._margin)

    def runs(self, size: int, paid: Sequence[int] = (0, 0)) -> float:
        """The runs that judging this many takes. `paid` has how many each variant has been run on."""
        inputs = sum(self._inputs[size] - self._inputs[min(size, done)] for done in paid)
        return inputs * self._allocation.judged_weight

    def reserve(self, runs: float | None = None, dearer: float = 1.0) -> None:
        """Keep these out of reach until `run`; by default, what two variants take."""
        self._allocation.hold_back(self.runs(self.planned) if runs is None else runs, dearer)

    def affordable(self, paid: Sequence[int]) -> int:
        """How many what is left of the caps pays for."""
        left = self._allocation.runs_left + 1e-6
        return self._if_enough(next(n for n in range(len(self.groups), -1, -1) if self.runs(n, paid) <= left))

    async def run(
        self,
        variants: Sequence[Variant],
        groups: Sequence[Group],
        on_done: Callable[[Runs], None],
        together: int = 1,
        first_repeat: int = 0,
    ) -> list[list[Runs]]:
        """With the reserve released. The verdict allows for errors, so they stop nothing here."""

        def count_in(runs: Runs) -> None:
            self._guard.add(next(self._guard.places), runs)
            on_done(runs)

        allocation = self._allocation
        allocation.hold_back(0)
        pool = CasePool[tuple[int, int]](
            allocation.evaluator,
            None,
            allocation.repeats,
            lambda variant, case, repeat: allocation.evaluator.run(variant, case, first_repeat + repeat),
        )
        rows = await comparison.run_variants(pool, variants, groups, count_in, together)
        # A cap may end the holdout early. But a gap in it may be a case that erred, and is now not retried.
        while rows and not all(rows[-1]):
            rows.pop()
        return [
            [row[side] or unsent(variant, group) for row, group in zip(rows, groups, strict=False)]
            for side, variant in enumerate(variants)
        ]

    async def run_until_settled(
        self,
        variants: Sequence[Variant],
        groups: Sequence[Group],
        on_done: Callable[[Runs], None],
        names: verdict.Names,
        stretch: int,
    ) -> tuple[list[list[Runs]], Judgement, bool]:
        """The baseline and one variant, in stretches that their scores decide. With whether it stopped."""
        before: list[Runs] = []
        after: list[Runs] = []
        pairs: list[verdict.Pair] = []
        while True:
            end = sequential.next_look(pairs, len(groups), stretch)
            more = await self.run(variants, groups[len(pairs) : end], on_done)
            before, after = before + more[0], after + more[1]
            if len(pairs := self.pairs(before, after)) < end or end == len(groups):
                found = self.judge(before, after, names, levels=sequential.final_levels(len(groups)))
                return [before, after], found, False
            judge = partial(self.judge, before, after, names, levels=sequential.STOPPED)
            if early := sequential.settled(pairs, len(groups), self._margin, judge):
                return [before, after], early, True

    def pairs(
        self, before: Sequence[Runs], after: Sequence[Runs], weights: Sequence[float] = ()
    ) -> list[verdict.Pair]:
        return comparison.pairs(before, after, self._guard.never_worked, weights)

    def judge(
        self,
        before: Sequence[Runs],
        after: Sequence[Runs],
        names: verdict.Names,
        *,
        on_holdout: bool = True,
        only: Verdict | None = None,
        must_save: bool = True,
        weights: Sequence[float] = (),
        levels: Levels = ONLY_TEST,
    ) -> Judgement:
        if names.unit == verdict.USUAL_NAMES.unit and any(len(group.inputs) > 1 for group in self.groups):
            names = names._replace(unit="group")
        found = verdict.decide(
            self.pairs(before, after, weights),
            self._margin,
            names,
            on_holdout=on_holdout,
            only=only,
            must_save=must_save,
            levels=levels,
        )
        return replace(
            found,
            before=comparison.summary(before, after, weights),
            after=comparison.summary(after, before, weights, levels.interval),
        )

    def judge_savings(
        self, baseline: Sequence[Runs], gains: Sequence[Runs], both: Sequence[Runs], names: verdict.Names
    ) -> tuple[Judgement, bool, str]:
        """Judge the moves that gain, then those that only save. With whether those are to stay, and why.

        Each verdict gets one test, so that the second variant adds no chance of a false one.
        """
        gain = self.judge(baseline, gains, names, only="better")
        with_them = names._replace(pick="With them, the agent")
        wanted: Verdict = "cheaper"
        reason = ""
        if gain.verdict == "better":
            savings = self.judge(gains, both, with_them._replace(baseline="the gain alone"), only="cheaper")
            if savings.verdict != "cheaper":
                return gain, False, savings.reason
            wanted, reason = "better", savings.reason  # the savings must not use up the gain
        whole = self.judge(baseline, both, names, only=wanted)
        if whole.verdict == wanted:
            return whole, True, reason
        return gain, False, self.judge(baseline, both, with_them, only=wanted).reason

    def _if_enough(self, size: int) -> int:
        return size if size >= min(verdict.FEWEST_WINS, len(self.groups)) else 0


def unsent(variant: Variant, group: Group) -> Runs:
    return [Outcome(case.id, dict(variant.selection), error=_CAPPED) for case in group.sample]


def cap_note(judged: int, planned: int) -> list[str]:
    return [f"A cap was reached after {judged:,} of the {count(planned, 'case')} to be judged."] * (
        judged < planned
    )


def reuse_note(session: Session, keys: Sequence[str], uses_in_run: int) -> list[str]:
    """Warn when this holdout has been used often: each use adds to the chance of a false win."""
    assert session.run is not None
    runs = session.store.consult(keys, session.run.id)
    uses = [f"This run has consulted the holdout {uses_in_run} times."] * (uses_in_run > 1)
    uses += [f"This holdout has now been consulted by {runs} searches or playbook runs."] * (
        runs >= MANY_USES
    )
    risk = "Each use adds to the chance of a false win: add fresh cases before trusting a narrow one."
    return [" ".join([*uses, risk])] if uses else []


def with_doubts(session: Session, found: _R) -> _R:
    shared_state = [_MAY_SHARE_STATE] * bool(session.meter.doubts)
    return replace(found, doubts=(*found.doubts, *session.doubts, *shared_state))


def conclude(
    session: Session,
    found: _R,
    changes: Mapping[Path, str],
    shown: Verdict | None,
    *also: tuple[Path, bytes | None],
) -> _R:
    """Save the record, and write the changes if they are due. `also` is as for `rewriting.write`."""
    if changes:
        found = with_doubts(session, found)
    is_due = session.options.accept or (shown in (*PROVEN, None) and not found.doubts)
    record.save(session, found)  # first, so that no change to a source is ever without its evidence
    if changes and session.options.write and is_due:
        if found.kind != "search":  # whose markers --baseline moves back
            found = replace(found, commit=commit_before(session.snapshot, changes))
        try:
            rewriting.write(session.snapshot, changes, *also)
            found = replace(found, written=True)
        except InputError as refusal:
            found = replace(found, refusal=str(refusal))
        record.save(session, found)
    return found
