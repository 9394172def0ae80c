"""A learning run's outcomes. Stored replies replay it; the journal adds which runs ended in an error."""

from collections.abc import Sequence

from ctxopt.core.case import Case
from ctxopt.core.jsontext import digest
from ctxopt.core.outcome import Outcome
from ctxopt.core.protocols import Journal
from ctxopt.core.variant import Variant
from ctxopt.experiment.allocation import CallAllocation
from ctxopt.experiment.case_pool import CasePool
from ctxopt.experiment.failure_guard import FailureGuard
from ctxopt.playbook.subject import Subject


class Trials:
    def __init__(
        self, subject: Subject, allocation: CallAllocation, guard: FailureGuard, journal: Journal
    ) -> None:
        self.subject, self.allocation, self.guard, self._journal = subject, allocation, guard, journal
        # Were these tried again, a resumed run would learn otherwise, and pay for every later step anew.
        self._errored = {
            e["errored"]: e.get("error", "an error") for e in journal.entries() if "errored" in e
        }
        self._recent: dict[str, str] = {}  # errors that may yet turn out to be an outage

    async def run(self, text: str, cases: Sequence[Case]) -> list[Outcome]:
        """An outcome for each case. Raises CapReached once what was under way has finished."""
        version, evaluator, known = digest(text), self.allocation.evaluator, self._errored | self._recent
        keys = {case.id: digest(version, case.id)[:16] for case in cases}

        async def run(variant: Variant, case: Case, repeat: int) -> Outcome:
            error = known.get(keys[case.id])
            return Outcome(case.id, {}, error=error) if error else await evaluator.run(variant, case, repeat)

        variant = self.subject.showing(text)
        done = await CasePool[str](evaluator, self.guard, run=run).run_all(
            (c.id, variant, [c]) for c in cases
        )
        outcomes = [outcome for batch in done.values() for outcome in batch.outcomes]
        self._recent |= {keys[o.case]: o.error for o in outcomes if o.error and keys[o.case] not in known}
        if any(outcome.error is None for outcome in outcomes) and not self.guard.problem:
            self._journal_errors()
        if cap := next(filter(None, (batch.cap for batch in done.values())), None):
            raise cap
        for outcome in outcomes:
            self.allocation.note([outcome])
        return outcomes

    def finish(self) -> None:
        self.guard.require_scores()
        self.guard.require_working()
        self._journal_errors()

    def note_judged(self, text: str) -> int:
        """Returns how many playbooks of this run the holdout has judged: raising a cap can add one."""
        if (entry := {"judged": digest(text)}) not in self._journal.entries():
            self._journal.append(entry)
        return sum("judged" in entry for entry in self._journal.entries())

    def _journal_errors(self) -> None:
        for key, error in sorted(self._recent.items()):
            self._journal.append({"errored": key, "error": error})
        self._errored |= self._recent
        self._recent = {}
