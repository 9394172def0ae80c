"""The holdout: keeps calls for it, compares on it, warns of its reuse, and writes what it supports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ctxopt.agents import rewriting
from ctxopt.core.errors import InputError
from ctxopt.core.variant import Variant
from ctxopt.core.wording import count
from ctxopt.experiment import comparison, record, verdict
from ctxopt.experiment.allocation import CallAllocation
from ctxopt.experiment.case_pool import CasePool
from ctxopt.experiment.comparison import Runs
from ctxopt.experiment.failure_guard import FailureGuard
from ctxopt.experiment.measures import PROVEN, Judgement, Verdict
from ctxopt.experiment.record import ChangeRecord
from ctxopt.experiment.session import Session
from ctxopt.experiment.split import Group

MOST_JUDGED = 300
MANY_USES = 3  # by then the chance of one false win is past 10 %
_ENOUGH = 60  # groups that can show either verdict: worth more than the usual share
_USUAL_SHARE = 0.3  # of the caps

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

    @property
    def planned(self) -> int:
        """How many to keep calls for: 0 if too few could be paid for to show anything."""
        pairs = self._allocation.jobs_in_all / 2
        return self._if_enough(
            int(min(len(self.groups), max(_USUAL_SHARE * pairs, min(_ENOUGH, self._most_share * pairs))))
        )

    def jobs(self, size: int, paid: Sequence[int] = (0, 0)) -> int:
        """What it takes to judge this many. `paid` has, for each variant, how many it has been run on."""
        return sum(max(0, size - done) for done in paid)

    def reserve(self, paid: Sequence[int] = (0, 0), dearer: float = 1.0) -> None:
        self._allocation.hold_back(self.jobs(self.planned, paid), dearer)

    def affordable(self, paid: Sequence[int]) -> int:
        """How many what is left of the caps pays for."""
        left = self._allocation.jobs_left + 1e-6
        return self._if_enough(next(n for n in range(len(self.groups), -1, -1) if self.jobs(n, paid) <= left))

    async def run(
        self,
        variants: Sequence[Variant],
        groups: Sequence[Group],
        on_done: Callable[[Runs], None],
        together: int = 1,
    ) -> list[list[Runs]]:
        """With the reserve released. The verdict allows for errors, so they stop nothing here."""

        def count_in(runs: Runs) -> None:
            self._guard.add(next(self._guard.places), runs)
            on_done(runs)

        allocation = self._allocation
        allocation.hold_back(0)
        pool = CasePool[tuple[int, int]](allocation.evaluator, None, allocation.repeats)
        return await comparison.run_variants(pool, variants, groups, count_in, together)

    def judge(
        self, before: Sequence[Runs], after: Sequence[Runs], names: verdict.Names, *, on_holdout: bool
    ) -> Judgement:
        found = verdict.decide(comparison.pairs(before, after), self._margin, names, on_holdout=on_holdout)
        return replace(
            found, before=comparison.summary(before, after), after=comparison.summary(after, before)
        )

    def _if_enough(self, size: int) -> int:
        return size if size >= min(verdict.FEWEST_WINS, len(self.groups)) else 0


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


def conclude(
    session: Session,
    found: _R,
    changes: Mapping[Path, str],
    shown: Verdict | None,
    *also: tuple[Path, bytes | None],
) -> _R:
    """Save the record, and write the changes if they are due. `also` is as for `rewriting.write`."""
    record.save(session, found)  # first, so that no change to a source is ever without its evidence
    if changes and session.options.write and (session.options.accept or shown in (*PROVEN, None)):
        try:
            rewriting.write(session.snapshot, changes, *also)
            found = replace(found, written=True)
        except InputError as refusal:
            found = replace(found, refusal=str(refusal))
        record.save(session, found)
    return found
