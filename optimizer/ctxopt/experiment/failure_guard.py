"""Counts outcomes, and stops a run that can only waste money."""

import itertools
from collections.abc import Callable, Container, Iterator, Sequence

from ctxopt.core.case import Case
from ctxopt.core.errors import CtxoptError, InputError, OutsideError
from ctxopt.core.outcome import CheckResult, Outcome
from ctxopt.core.wording import count
from ctxopt.suite.records import brief

ERRORS_IN_A_ROW = 20
ENOUGH_CASES = 24  # that go wrong alike
_ANY = ""  # stands for whichever check a case has


class FailureGuard:
    """`is_thorough` says whether enough variants have been tried to blame the set-up and not one of them.

    With `learning`, a failure that follows a model call may be one that advice can mend. `must_pass` is the
    suite of a run that is pointless unless something can pass it.
    """

    def __init__(
        self,
        is_thorough: Callable[[], bool] = lambda: True,
        *,
        learning: bool = False,
        must_pass: Sequence[Case] = (),
    ) -> None:
        self.scored = self.errors = self.failures = 0
        self.first_error: str | None = None
        self.first_failure: str | None = None
        self._raised: list[str] = []  # a reason for each outcome on which a check raised
        self.places = itertools.count()  # of batches, as they start
        self._is_thorough, self._learning = is_thorough, learning
        self._must_pass = {case.id: case for case in must_pass}
        self._scores: dict[str, float | None] = {}  # by case: the first
        self._example: Outcome | None = None  # the first that was scored by its checks
        self.no_signal = True  # so far, no outcome has passed, and no case's score has moved
        self._working_checks: set[str] = set()  # by description: they have once not raised
        self._raising_checks: dict[str, dict[str, CheckResult]] = {}  # the others, by description and case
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
        broken = self._broken(ENOUGH_CASES)
        return self._outage or (broken if broken and self._is_thorough() else None)

    @property
    def never_worked(self) -> Container[str]:
        """The descriptions of the checks that have raised every time."""
        return self._raising_checks.keys()

    def require_working(self) -> None:
        """At the end of a run, however few cases it had."""
        if broken := self._broken(2):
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
        if self._raised:
            runs = count(len(self._raised), "run")
            yield f"A Python check raised, and scored 0, on {runs}. One is {min(self._raised)}"

    def _add_scored(self, outcome: Outcome) -> None:
        self.scored += 1
        first = self._scores.setdefault(outcome.case, outcome.score)
        self.no_signal &= not outcome.passed and outcome.score == first
        self.failures += outcome.failure is not None
        self.first_failure = self.first_failure or outcome.failure
        mendable = outcome.failure is None or (self._learning and bool(outcome.calls))
        self._same_failure &= not mendable and outcome.failure == self.first_failure
        if outcome.checks:
            self._example = self._example or outcome
            worst = max(outcome.checks, key=lambda check: check.raised)
            self._note_check(_ANY, outcome.case, worst)
            self._raised += [f"case {outcome.case}: {worst.reason}"] * worst.raised
        for check in outcome.checks:
            self._note_check(check.description, outcome.case, check)

    def _note_check(self, name: str, case: str, check: CheckResult) -> None:
        if not check.raised:
            self._working_checks.add(name)
            self._raising_checks.pop(name, None)
        elif name not in self._working_checks:
            self._raising_checks.setdefault(name, {})[case] = check

    def _broken(self, fewest: int) -> InputError | None:
        """On the evidence of at least this many cases."""
        if len(self._scores) < fewest:
            return None
        if self._same_failure:
            return InputError(
                f"The agent failed in the same way on every case ({len(self._scores)} run), "
                f"so the set-up is broken: {self.first_failure}"
            )
        for cases in self._raising_checks.values():
            if len(cases) >= min(ENOUGH_CASES, len(self._scores)):
                case, check = next(iter(cases.items()))
                return InputError(
                    f"A Python check raised on every case that it was run on ({len(cases)}), so the set-up "
                    f"is broken. Mend the check, or have it return False on such an answer.\n"
                    f"  case {case}: {check.description}: {check.reason}"
                )
        tried = len(self._scores) >= min(ENOUGH_CASES, len(self._must_pass)) and self._is_thorough()
        return self._nothing_passes() if self._must_pass and self.no_signal and tried else None

    def _nothing_passes(self) -> InputError:
        lines = [f"the agent failed: {self.first_failure}"]
        if outcome := self._example:
            case = self._must_pass[outcome.case]
            lines = [f"case:     {case.id} ({case.place})", f"result:   {brief(outcome.result)}"]
            lines += [f"expected: {brief(case.expected)}"] * (case.expected is not None)
            lines += [f"not met:  {check.description}" for check in outcome.checks if not check.passed][:3]
        return InputError(
            f"None of {count(self.scored, 'run')} passed, whatever the case and the selection, so the checks "
            "cannot tell good context from bad. One of them:\n"
            + "".join(f"  {line}\n" for line in lines)
            + "If the checks are too strict, loosen them: stored replies are reused. "
            "If they are right, add --keep-going."
        )
