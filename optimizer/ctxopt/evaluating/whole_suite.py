"""`ctxopt eval`: score a selection, hold it to gates, and see whether it carries over to other models."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from ctxopt.agents.loading import fingerprint
from ctxopt.agents.revisions import agent_at, diff_since
from ctxopt.core.errors import InputError
from ctxopt.core.files import shown
from ctxopt.core.outcome import Outcome
from ctxopt.core.selection import baseline, choose, short_name
from ctxopt.core.snapshot import Snapshot
from ctxopt.core.variant import Variant
from ctxopt.core.wording import count
from ctxopt.evaluating.gates import Gates, blind_spots
from ctxopt.evaluating.result import Against, CarryOver, Change, EvalRecord, Evaluation
from ctxopt.experiment import comparison, record, split
from ctxopt.experiment.case_pool import CasePool
from ctxopt.experiment.failure_guard import FailureGuard
from ctxopt.experiment.intervals import ALPHA, compare
from ctxopt.experiment.measures import Comparison, Estimate, mean_score
from ctxopt.experiment.options import Options
from ctxopt.experiment.progress import ProgressListener
from ctxopt.experiment.session import Session, load, run_experiment
from ctxopt.searching.options import SearchOptions
from ctxopt.suite.loading import Suite


async def evaluate(
    target: str | Path,
    fixtures: str | Path,
    options: Options,
    choices: Mapping[str, str],
    gates: Gates,
    other_models: Sequence[str],
    repeats: int,
    listener: ProgressListener,
) -> EvalRecord | Estimate:
    """With `options.estimate`, the estimate alone."""
    SearchOptions(repeats=repeats)  # checks the range
    snapshot, suite = load(target, fixtures)
    selection = choose(snapshot.sites, choices)
    other_models = list(dict.fromkeys(other_models))
    if other_models and not snapshot.sites:
        raise InputError(
            f"{shown(snapshot.entry)} has no sites, so --compare has no choice to test. "
            "To score it on another model, use --model."
        )
    earlier = agent_at(gates.against, snapshot) if gates.against else None
    steps = [(s, c.name) for s in snapshot.sites for c in s.candidates if c.name != selection[s.id]]
    rivals = [selection, *({**selection, site.id: name} for site, name in steps)]

    async def work(session: Session) -> EvalRecord | Estimate:
        session.meter.require(other_models)
        scorer = _Scorer(session, suite, repeats, listener)
        guard = FailureGuard()
        [own] = await scorer.measure([Variant(selection)], "eval", guard)
        guard.require_working()
        against, compared = None, []
        if earlier and gates.against and not own.outage:  # else there is nothing to compare with
            against = await _against(scorer, session, own, gates.against, earlier)
        for model in () if own.outage else other_models:
            variants = [Variant(rival, model=model) for rival in rivals]
            async with session.prepare(variants[0]):
                there, *others = await scorer.measure(variants, model)
            if errors := [o.error for one in (there, *others) for o in one.outcomes if o.error]:
                session.meter.warn(
                    f"On {model}, {count(len(errors), 'run')} ended in an error, and the comparison "
                    f"leaves them out. The same command retries them. The first: {errors[0]}"
                )
            names = [(short_name(site, snapshot.sites), name) for site, name in steps]
            compared.append(_carry_over(scorer, model, there, dict(zip(names, others, strict=True))))
        if options.estimate:
            return scorer.estimate
        if against or compared:
            session.notes += scorer.grouping[1]
        earlier_outcomes = against.evaluation.outcomes if against else ()
        rulings = list(gates.rulings(own, against))
        found = EvalRecord(
            about=await record.about(session, suite, own.outcomes + earlier_outcomes),
            evaluation=own,
            against=against,
            compared=tuple(compared),
            failed_gates=tuple(sentence for passed, sentence in rulings if not passed),
            passed_gates=tuple(sentence for passed, sentence in rulings if passed),
            undecided=gates.obstacle(own, against),
        )
        record.save(session, found)
        return found

    settings = [selection, repeats, earlier and fingerprint(earlier), other_models]
    return await run_experiment(snapshot, suite, options, listener, "eval", settings, work)


class _Scorer:
    """Runs variants on the whole suite or, for an estimate, adds up what that would buy."""

    def __init__(self, session: Session, suite: Suite, repeats: int, listener: ProgressListener) -> None:
        self.estimate = Estimate()
        self._session, self._suite, self._repeats, self._listener = session, suite, repeats, listener
        self._counted: set[str] = set()

    @cached_property
    def grouping(self) -> tuple[dict[str, str], list[str]]:
        """The key of each case's group, and notes on the groups. Only a comparison needs them."""
        groups, notes = split.grouped(self._suite.cases)
        return {case.id: group.key for group in groups for case in group.cases}, notes

    async def measure(
        self, variants: list[Variant], phase: str, guard: FailureGuard | None = None
    ) -> list[Evaluation]:
        """A rival needs no `guard`: that it always fails is a finding, not a broken set-up."""
        session = self._session
        if session.options.estimate:
            for variant in variants:
                await self._count(variant)
            return [self._evaluation(variant, []) for variant in variants]
        singles = [split.Group("", (case,)) for case in split.shuffled(self._suite.cases)]
        step = self._listener.counter(phase, len(variants) * len(singles), session.meter.spending)
        pool = CasePool[tuple[int, int]](session.evaluator, guard, self._repeats)
        whole = [row for row in await comparison.run_variants(pool, variants, singles, step) if all(row)]
        sides = [[row[side] or () for row in whole] for side in range(len(variants))]
        return [self._evaluation(variant, runs) for variant, runs in zip(variants, sides, strict=True)]

    def gain(self, before: Evaluation, after: Evaluation) -> Comparison | None:
        """Over the groups that both scored."""
        old, new = self._by_group(before), self._by_group(after)
        shared = [key for key in old if key in new]
        return compare([old[key] for key in shared], [new[key] for key in shared]) if shared else None

    def _by_group(self, evaluation: Evaluation) -> dict[str, float]:
        keys, _ = self.grouping
        runs: dict[str, list[Outcome]] = {}
        for outcome in evaluation.outcomes:
            runs.setdefault(keys[outcome.case], []).append(outcome)
        return {key: score for key, own in runs.items() if (score := mean_score(own)) is not None}

    def _evaluation(self, variant: Variant, runs: list[comparison.Runs]) -> Evaluation:
        by_case = {own[0].case: own for own in runs}
        return Evaluation(
            selection=dict(variant.selection),
            outcomes=tuple(outcome for case in self._suite.cases for outcome in by_case.get(case.id, ())),
            side=comparison.summary(runs, runs),
            passed=sum(all(outcome.passed for outcome in own) for own in runs),
            unrun=len(self._suite.cases) - len(runs),
        )

    async def _count(self, variant: Variant) -> None:
        total = self.estimate
        for case in self._suite.cases:
            for repeat in range(self._repeats):
                preview = await self._session.evaluator.preview(variant, case, repeat)
                if preview is None:
                    total.calls += 1
                    total.prompt_tokens = total.output_tokens = total.usd = None
                elif preview.unpaid and not (preview.calls == 1 and preview.requests[0] in self._counted):
                    self._counted.update(preview.requests)
                    share = preview.unpaid / preview.calls
                    total.calls += preview.unpaid
                    total.prompt_tokens = (total.prompt_tokens or 0) + round(share * preview.prompt_tokens)
                    total.output_tokens = (total.output_tokens or 0) + round(share * preview.output_tokens)
                    total.usd = None if total.usd is None or preview.usd is None else total.usd + preview.usd


async def _against(
    scorer: _Scorer, session: Session, own: Evaluation, ref: str, earlier: Snapshot
) -> Against:
    variant = Variant(baseline(earlier.sites), revision=earlier)
    async with session.prepare(variant):
        [old] = await scorer.measure([variant], ref)
    loss = scorer.gain(own, old)
    against = Against(
        ref=ref,
        evaluation=old,
        comparison=scorer.gain(old, own),
        worse=bool(loss and loss.p <= ALPHA),
        sites=earlier.sites,
        diff=diff_since(earlier, session.snapshot),
    )
    for warning in blind_spots(against):
        session.meter.warn(warning)
    return against


def _carry_over(
    scorer: _Scorer, model: str, own: Evaluation, rivals: dict[tuple[str, str], Evaluation]
) -> CarryOver:
    changes = [
        Change(site=site, candidate=name, evaluation=rival, comparison=scorer.gain(own, rival))
        for (site, name), rival in rivals.items()
    ]
    # Each change is one more chance of a fluke, so they share the 5 %.
    winners = {
        f"{change.site}={change.candidate}": seen.gain.mean
        for change in changes
        if (seen := change.comparison) and seen.p <= ALPHA / len(changes)
    }
    leads = (scorer.gain(rival, own) for rival in rivals.values())
    if winners:
        verdict = f"beaten by {max(winners, key=winners.__getitem__)}"
    elif (
        own.side
        and not own.unrun
        and all(lead and lead.possible_loss <= SearchOptions().margin for lead in leads)
    ):
        verdict = "holds"
    else:
        verdict = "cannot tell"
    return CarryOver(model=model, evaluation=own, changes=tuple(changes), verdict=verdict)
