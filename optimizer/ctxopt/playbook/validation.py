"""The gate that edits must pass: the same cases, with and without them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from ctxopt.core.case import Case
from ctxopt.core.outcome import Outcome
from ctxopt.playbook.trials import Trials

ROUND = 8  # cases between looks at whether the rest could still save a trial
TIE = 1e-9


@dataclass(frozen=True, slots=True)
class Finding:
    passed: bool
    lost: tuple[Case, ...]


class Validation:
    """`text` is the last playbook to have passed, which is the one that the agent is shown."""

    def __init__(self, trials: Trials, text: str) -> None:
        self.text = text
        self.cases: list[Case] = []
        self._trials = trials
        self._outcomes: dict[str, Outcome] = {}
        # Runs in which a playbook has changed no request. Only a first playbook can show that none is read:
        # later edits may lie past a budget, or in a part that is not shown.
        self._unmoved: int | None = None if text.strip() else 0

    @property
    def score(self) -> float | None:
        scores = [outcome.score for outcome in self._outcomes.values() if outcome.score is not None]
        return fmean(scores) if scores else None

    async def challenge(self, text: str, *, must_gain: bool) -> Finding:
        """Try a playbook, and adopt it if it passes. An error under it counts as a score of 0."""
        await self._catch_up()
        scores = {id: outcome.score for id, outcome in self._outcomes.items() if outcome.score is not None}
        cases = [case for case in self.cases if case.id in scores]
        cases.sort(key=lambda case: -scores[case.id])  # a loss shows soonest on what was right
        needed = TIE if must_gain else -TIE
        gain, room = 0.0, sum(1 - score for score in scores.values())
        outcomes: dict[str, Outcome] = {}
        for start in range(0, len(cases), ROUND):
            if gain + room < needed:
                break
            for outcome in await self._trials.run(text, cases[start : start + ROUND]):
                outcomes[outcome.case] = outcome
                gain += (outcome.score or 0.0) - scores[outcome.case]
                room -= 1 - scores[outcome.case]
        self._require_seen(outcomes)
        lost = [c for c in cases if c.id in outcomes and (outcomes[c.id].score or 0.0) < scores[c.id] - TIE]
        if passed := len(outcomes) == len(cases) > 0 and gain >= needed:
            self.text, self._outcomes = text, outcomes
        return Finding(passed, tuple(lost))

    async def holds(self, text: str, cases: Sequence[Case]) -> bool:
        """Whether a playbook does as well on these few cases as the adopted one."""
        before = sum(self._outcomes[case.id].score or 0.0 for case in cases)
        return sum(outcome.score or 0.0 for outcome in await self._trials.run(text, cases)) >= before - TIE

    async def _catch_up(self) -> None:
        missing = [case for case in self.cases if case.id not in self._outcomes]
        self._outcomes |= {outcome.case: outcome for outcome in await self._trials.run(self.text, missing)}

    def _require_seen(self, outcomes: dict[str, Outcome]) -> None:
        if self._unmoved is None:
            return
        new, old = (
            [call.key for case in outcomes for call in side[case].calls]
            for side in (outcomes, self._outcomes)
        )
        self._unmoved = self._unmoved + len(outcomes) if new and new == old else None
        if self._unmoved and self._unmoved >= ROUND:
            raise self._trials.subject.unseen()
