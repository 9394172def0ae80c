"""The search, from cases to a verdict: explore, pick, then judge the pick."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from ctxopt.core.case import Case
from ctxopt.core.protocols import Evaluator, Journal
from ctxopt.core.selection import Selection
from ctxopt.core.variant import Variant
from ctxopt.experiment import holdout, split, verdict
from ctxopt.experiment.allocation import CallAllocation
from ctxopt.experiment.measures import Estimate, Side
from ctxopt.experiment.session import Session
from ctxopt.experiment.verdict import USUAL_NAMES, Names
from ctxopt.searching import all_cases, findings, judging, picking, planning
from ctxopt.searching.findings import Findings
from ctxopt.searching.journal import Decision, SearchJournal
from ctxopt.searching.judging import Judged
from ctxopt.searching.loop import SearchLoop
from ctxopt.searching.model.costs import PROMPT
from ctxopt.searching.model.fitting import Fit
from ctxopt.searching.model.ranking import Ranking
from ctxopt.searching.options import SearchOptions
from ctxopt.searching.result import Progress, SearchResult
from ctxopt.searching.space import Choice, Space
from ctxopt_parser.sites import Site

_OVER_LIMIT = 1.05  # a sample of cases may run this much above the mean that --max-tokens bounds


class Search:
    """Made by `Search.plan`, which sends nothing and writes nothing to the journal."""

    def __init__(self, loop: SearchLoop, estimate: Estimate, names: Names) -> None:
        self.split, self.estimate = loop.split, estimate
        self._loop, self._names = loop, names

    @classmethod
    async def plan(
        cls,
        sites: Sequence[Site],
        cases: Sequence[Case],
        evaluator: Evaluator,
        options: SearchOptions,
        journal: Journal | None = None,
        *,
        variant: Callable[[Selection], Variant] = Variant,
        owners: Mapping[str, str] | None = None,
        names: Names = USUAL_NAMES,
        progress: Callable[[Progress], None] = lambda _: None,
    ) -> Self:
        """With the same journal, the search resumes.

        `variant` is for sites that are not the agent's own, and `owners` for those that are parts of its own.
        """
        space, sides = (
            Space(sites, owners, options.deleted),
            split.divide(cases, options.share, options.margin),
        )
        seen = await planning.previews(space, sides, evaluator, variant)
        allocation = CallAllocation(evaluator, seen, options.repeats)
        sides, on_all_cases = planning.design(space, cases, sides, allocation, options, journal)
        entries = SearchJournal(journal, space, sides, options)
        if standing := entries.standing(evaluator.caps):
            on_all_cases = standing.test == "all-cases"
        loop = SearchLoop(space, sides, allocation, options, entries, variant, progress, on_all_cases)
        return cls(loop, planning.estimate(loop, seen), names)

    @property
    def resampling_calls(self) -> int:
        """What `is_noisy` may add to the estimate."""
        loop = self._loop
        calls = loop.holdout.runs(len(loop.holdout.groups)) * loop.allocation.each.calls
        return round(calls) if loop.options.repeats == 1 else 0

    async def run(self, *, is_noisy: bool = False) -> SearchResult:
        """Find the best selection within the evaluator's caps, and judge it against the baseline.

        With `is_noisy`, the holdout is run twice if the caps pay for it, since stray replies hide a tie.

        Raises InputError for a broken set-up, OutsideError when only errors come back, CapReached when the
        caps pay for nothing, and whatever the evaluator raises.
        """
        loop = self._loop
        decision = loop.journal.standing(loop.evaluator.caps)
        if decision:
            await loop.replay(decision)
            fit = Fit.final(loop.evidence, loop.options)
            decision = decision if decision.gains else picking.revise(loop, fit.ranking, decision)
        else:
            stopped, reason = await loop.run()
            fit = Fit.final(loop.evidence, loop.options)
            decision = await picking.decide(loop, fit, stopped, reason)
            decision = replace(decision, resamples=is_noisy and picking.can_resample(loop, decision))
            loop.journal.decide(decision)
        judged = await judging.judge(loop, decision, fit.ranking, self._names)
        result = _result(
            loop, decision, fit.ranking, judged, await findings.gather(loop, decision, fit.ranking, judged)
        )
        suggestions = {
            s: name for s, name in loop.space.selection(decision.pick).items() if name != result.best[s]
        }
        if not suggestions:
            notes = [f"The moves that only save were tested too. {judged.savings}"] * bool(judged.savings)
            return replace(result, notes=(*notes, *result.notes))
        saved = 1 - float(np.divide(*fit.ranking.cost(np.array([decision.pick, judged.pick]))))
        why = judged.savings or planning.savings_outlook(loop)
        reason = f"They would save about {saved * 100:z.0f} % of the cost. {why}"
        return replace(result, suggestions=suggestions, suggestions_reason=reason)

    def reuse_note(self, session: Session, result: SearchResult, earlier: int = 0) -> list[str]:
        """`earlier` counts this run's uses of the holdout that the journal lacks."""
        if result.test == "none" or not result.comparison:
            return []
        decisions = self._loop.journal.decisions
        uses = {(d.pick if d.on_holdout else (), d.judged) for d in decisions if d.is_tested}  # (): any pick
        judged = self._loop.holdout.groups[: len(decisions[-1].judged)]
        notes = holdout.reuse_note(session, [group.key for group in judged], len(uses) + earlier)
        return [note.replace(" holdout", " suite") for note in notes] if result.on_all_cases else notes


def _result(
    loop: SearchLoop, decision: Decision, ranking: Ranking, judged: Judged, listed: Findings
) -> SearchResult:
    space, options, pick, found = loop.space, loop.options, judged.pick, judged.found
    before, after = judged.runs[space.baseline], judged.runs[pick]
    over_limit = _is_over_limit(ranking, pick, found.after)
    if pick == space.baseline:
        reason = "No selection did better than the baseline, or as well for less."
        found = replace(found, verdict="unchanged", reason=reason, comparison=None)
    elif over_limit:
        reason = f"{found.reason} But it is over --max-tokens {options.max_tokens}."
        found = replace(found, verdict="inconclusive", reason=reason)
    undecided = found.verdict == "inconclusive" and not over_limit
    groups = (*loop.split.search, *loop.split.holdout)
    pairs, share = loop.holdout.pairs(before, after), options.share or SearchOptions().share
    level = 1.0
    if decision.test == "all-cases" and undecided:
        share, level = 1.0, all_cases.levels(space, pick).gain
        undecided = len(decision.judged) == len(groups)  # or else it takes a higher cap, and no more cases
    assert found.verdict
    return SearchResult(
        verdict=found.verdict,
        reason=found.reason,
        baseline=space.selection(space.baseline),
        best=space.selection(pick),
        stopped=decision.stopped,
        stopped_reason=decision.reason,
        on_holdout=decision.on_holdout,
        judged=tuple(dict.fromkeys(outcome.case for runs in after for outcome in runs)),
        baseline_side=found.before,
        best_side=found.after,
        comparison=found.comparison,
        baseline_outcomes=tuple(outcome for runs in before for outcome in runs),
        best_outcomes=tuple(outcome for runs in after for outcome in runs),
        effects=listed.effects,
        trials=listed.trials,
        candidates=space.names,
        cases_to_settle=verdict.cases_to_settle(
            pairs, options.margin, share * len(groups) / split.size(groups), level
        )
        if undecided
        else None,
        search_cases=split.size(loop.split.search),
        holdout_cases=split.size(loop.split.holdout),
        outcomes=loop.guard.scored + loop.guard.errors,
        errors=loop.guard.errors,
        failures=loop.guard.failures,
        sampler=options.sampler,
        seed=options.seed,
        margin=options.margin,
        repeats=options.repeats,
        notes=(*_limit_notes(loop, ranking, pick), *_notes(loop, decision, judged)),
        on_all_cases=decision.test == "all-cases" and pick != space.baseline,
    )


def _prompt_tokens(ranking: Ranking, choice: Choice) -> int:
    return round(float(ranking.costs.predict(np.array([choice]))[0, PROMPT]))


def _is_over_limit(ranking: Ranking, pick: Choice, side: Side | None) -> bool:
    measured = (side and side.prompt_tokens) or 0
    return bool(ranking.limit and max(_prompt_tokens(ranking, pick), measured / _OVER_LIMIT) > ranking.limit)


def _limit_notes(loop: SearchLoop, ranking: Ranking, pick: Choice) -> Iterator[str]:
    limit = loop.options.max_tokens
    if not limit:
        return
    if not ranking.costs.metered:
        yield "--max-tokens was not applied: the agent's calls are not metered, so their size is unknown."
    elif (least := _prompt_tokens(ranking, pick)) > limit:
        yield f"No selection is within --max-tokens {limit}. The pick is the smallest, at about {least:,}."
    elif (baseline := _prompt_tokens(ranking, loop.space.baseline)) > limit:
        yield (
            f"The baseline, at about {baseline:,} prompt tokens, is over --max-tokens {limit}. The pick is "
            "the best selection within the limit, and --accept writes it even if it scores lower."
        )


def _notes(loop: SearchLoop, decision: Decision, judged: Judged) -> Iterator[str]:
    size, planned = len(judged.runs[judged.pick]), len(decision.judged)
    if judged.stopped_early:
        yield f"The verdict was settled after {size:,} of the {planned:,} held out, so the rest were not run."
    else:
        yield from holdout.cap_note(size, planned)
    if decision.resamples:
        yield "The model's replies vary, so each held-out case was run twice."
    if loop.on_all_cases and decision.pick != loop.space.baseline:
        yield planning.all_cases_outlook(loop, planned)
    elif not (decision.on_holdout or loop.on_all_cases):
        yield planning.outlook(loop.split, 0, loop.options)
    yield from loop.split.notes
    yield from loop.guard.notes()
    owners = loop.space.owners
    for site in dict.fromkeys(owners[site] for site in owners if site in loop.evidence.unreached):
        yield f"No case that was run reached {site}, so it keeps its pick."
