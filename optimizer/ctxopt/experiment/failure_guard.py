"""Counts outcomes, and stops a run that can only waste money."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from ctxopt.core.errors import CtxoptError, InputError, OutsideError
from ctxopt.core.outcome import Outcome
from ctxopt.core.wording import count

ERRORS_IN_A_ROW = 20
ENOUGH_CASES = 24  # that go wrong alike


class FailureGuard:
    """`is_thorough` says whether enough variants have been tried to blame the set-up and not one of them.

    With `learning`, a failure that follows a model call may be one that advice can mend.
    """

    def __init__(self, is_thorough: Callable[[], bool] = lambda: True, *, learning: bool = False) -> None:
        self.scored = self.errors = self.failures = 0
        self.first_error: str | None = None
        self.first_failure: str | None = None
        self.places = itertools.count()  # of batches, as they start
        self._is_thorough, self._learning = is_thorough, learning
        self._cases: set[str] = set()  # scored
        self._same_failure = True  # so far, every scored outcome failed in one way
        self._erred: set[int] = set()
        self._outage: OutsideError | None = None

    def add(self, place: int, outcomes: Sequence[Outcome]) -> None:
        """`place` is the batch's in the order of starting: errors are slow, so they finish together."""
        for outcome in outcomes:
            if outcome.error is None:
                self._add_scored(outcome)
                continue
            self.errors += 1
            self.first_error = self.first_error or outcome.error
            self._erred.add(place)
            stretches = (
                range(last - ERRORS_IN_A_ROW, last) for last in range(place + 1, place + ERRORS_IN_A_ROW + 1)
            )
            if any(map(self._erred.issuperset, stretches)):
                self._outage = OutsideError(
                    f"{ERRORS_IN_A_ROW} runs in a row ended in an error. The last: {outcome.error}"
                )

    @property
    def problem(self) -> CtxoptError | None:
        """A reason to stop, unless the outcomes still to come remove it."""
        enough = len(self._cases) >= ENOUGH_CASES
        broken = self._broken() if enough else None
        return self._outage or (broken if broken and self._is_thorough() else None)

    def require_working(self) -> None:
        """At the end of a run, however few cases it had."""
        if broken := self._broken():
            raise broken

    def require_scores(self) -> None:
        if self._outage:
            raise self._outage
        if self.errors and not self.scored:
            raise OutsideError(
                f"Every run ended in an error, so none was scored. The first: {self.first_error}"
            )

    def notes(self) -> Iterator[str]:
        errors, failures = count(self.errors, "run"), count(self.failures, "run")
        if self.errors:
            yield f"{errors} ended in an error, with no score. The first: {self.first_error}"
        if self.failures:
            yield f"The agent failed, and scored 0, on {failures}. The first: {self.first_failure}"

    def _add_scored(self, outcome: Outcome) -> None:
        self.scored += 1
        self._cases.add(outcome.case)
        self.failures += outcome.failure is not None
        self.first_failure = self.first_failure or outcome.failure
        mendable = outcome.failure is None or (self._learning and bool(outcome.calls))
        self._same_failure &= not mendable and outcome.failure == self.first_failure

    def _broken(self) -> InputError | None:
        if self._same_failure and len(self._cases) > 1:
            return InputError(
                f"The agent failed in the same way on every case ({len(self._cases)} run), "
                f"so the set-up is broken: {self.first_failure}"
            )
        return None
