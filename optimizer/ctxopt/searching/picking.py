"""From the end of the searching to a decision: the pick, and the cases that will judge it."""

import numpy as np

from ctxopt.experiment.holdout import MOST_JUDGED
from ctxopt.searching.journal import Decision
from ctxopt.searching.loop import SearchLoop
from ctxopt.searching.model.fitting import Fit
from ctxopt.searching.result import Stop
from ctxopt.searching.space import Choice

_UNHELD_CASES = 100  # with no holdout the comparison proves nothing, so it is kept small
_PREVIEWED_CASES = 100


async def decide(loop: SearchLoop, fit: Fit, stopped: Stop, reason: str) -> Decision:
    evidence = loop.evidence
    # The model may name a selection that was never run, once it has seen enough of its parts.
    only_tried = len(evidence) < 2 * sum(loop.space.sizes)
    among = np.array(sorted(evidence.scores)) if only_tried else fit.contenders
    pick = await _without_idle_moves(loop, fit.ranking.pick(among, only_these=only_tried))
    held_out = _held_out(loop, pick)
    return Decision(
        pick=pick,
        stopped=stopped,
        reason=reason,
        caps=loop.evaluator.caps,
        on_holdout=held_out > 0,
        judged=tuple(range(held_out)) or _searched(loop, pick),
        evidence=evidence.fingerprint(),
        errored=tuple(sorted(evidence.started[job] for job in evidence.errored)),
        unfinished=tuple(sorted(evidence.started[job] for job in loop.unfinished)),
        errors=loop.guard.errors,
        first_error=loop.guard.first_error,
    )


async def _without_idle_moves(loop: SearchLoop, pick: Choice) -> Choice:
    """Undo each move that changes no request, such as between two budgets that clip nothing."""
    for site, original in enumerate(loop.space.baseline):
        undone = (*pick[:site], original, *pick[site + 1 :])
        if undone != pick and await _same_requests(loop, pick, undone):
            pick = undone
    return pick


async def _same_requests(loop: SearchLoop, first: Choice, second: Choice) -> bool:
    complete = False  # on some case the comparison went through to the last call
    scored = loop.evidence.scores.get(first, {})
    for index in sorted(range(loop.evidence.cases), key=lambda index: index not in scored)[:_PREVIEWED_CASES]:
        case = loop.split.search[index].cases[0]
        one, other = [await loop.evaluator.preview(loop.variant(c), case) for c in (first, second)]
        if one is None or other is None or one.requests != other.requests:
            return False
        complete |= bool(one.requests) and (not one.unpaid or len(one.requests) == one.calls)
    return complete


def _held_out(loop: SearchLoop, pick: Choice) -> int:
    """As many held-out inputs as what is left pays for, counting what this run has judged before."""
    sides = {loop.space.baseline, pick}
    earlier = [decision for decision in loop.journal.decisions if decision.on_holdout]
    paid = [
        max((len(d.judged) for d in earlier if side in (d.pick, loop.space.baseline)), default=0)
        for side in sides
    ]
    return loop.holdout.affordable(paid)


def _searched(loop: SearchLoop, pick: Choice) -> tuple[int, ...]:
    """The search's cases that both sides have run, then those that take the fewest calls to complete."""
    sides = [loop.evidence.scores.get(choice, {}) for choice in {loop.space.baseline, pick}]
    missing = [sum(case not in scores for scores in sides) for case in range(loop.evidence.cases)]
    chosen: list[int] = []
    jobs = loop.allocation.jobs_left + 1e-6
    for case in sorted(range(len(missing)), key=missing.__getitem__)[:MOST_JUDGED]:
        jobs -= missing[case]
        if missing[case] and (jobs < 0 or len(chosen) >= _UNHELD_CASES):
            break
        chosen.append(case)
    return tuple(sorted(chosen))
