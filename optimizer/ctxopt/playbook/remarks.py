"""What a learning run tells the user before it starts, and when it has stopped."""

from collections.abc import Iterator

from ctxopt.core.errors import CapReached
from ctxopt.core.selection import as_typed
from ctxopt.core.wording import count
from ctxopt.experiment import verdict
from ctxopt.playbook.learner import Learner
from ctxopt.playbook.options import LearnOptions
from ctxopt.playbook.schedule import Schedule
from ctxopt.playbook.subject import Subject
from ctxopt.suite.scoring import all_checks


def outline(given: Subject, plan: Schedule, settings: LearnOptions, max_tokens: int) -> Iterator[str]:
    cases, steps = count(len(plan.learning), "case"), count(plan.steps, "step")
    if settings.online:
        yield f"Learning online from {cases} in {steps}; the first {len(plan.validation):,} also validate."
    else:
        held = sum(len(group.cases) for group in plan.holdout)
        yield f"Learning from {cases} in {steps}; {len(plan.validation):,} validate, {held:,} are held out."
        if len(plan.holdout) < verdict.FEWEST_WINS:
            yield f"A verdict needs {verdict.FEWEST_WINS} held-out cases, so only --accept will write."
    if moved := as_typed(given.snapshot.sites, given.selection):
        yield f"The agent runs with {moved}, which is written with the playbook."
    if given.room and given.room < 4 * max_tokens:
        yield (
            f"The playbook's candidate cuts it at {given.room:,} characters. "
            f"--max-tokens {max(1, given.room // 4)} would keep all of it in view."
        )


def stop(cap: CapReached | None) -> str:
    return "exhausted" if cap is None else "max-usd" if "--max-usd" in str(cap) else "max-calls"


def stopped_reason(steps: int, plan: Schedule, cap: CapReached | None) -> str:
    if cap is None:
        return f"Every case has been learned from, in {count(steps, 'step')}."
    rest = ", less what was kept for the holdout," if plan.holdout else ""
    return f"--{stop(cap)}{rest} was reached after {steps:,} of {plan.steps:,} steps."


def notes(given: Subject, learner: Learner, settings: LearnOptions) -> Iterator[str]:
    yield from learner.trials.guard.notes()
    if learner.first_refusal:
        yield f"{learner.reflector} refused some prompts to reflect or curate: {learner.first_refusal}"
    if not settings.labels:
        yield "With --no-labels, validation could tell only whether the agent itself failed."
    if not all(map(all_checks, given.suite.cases)):
        yield "A case with no checks scores 1 unless the agent itself fails."
    if settings.online:
        yield "The playbook has learned from these cases, so only new ones can judge it."
