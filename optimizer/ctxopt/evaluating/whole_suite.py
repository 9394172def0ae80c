"""`ctxopt eval`: score a selection, hold it to gates, and see whether it carries over to other models."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ctxopt.agents.loading import fingerprint
from ctxopt.agents.revisions import agent_at, commit_of, diff_since
from ctxopt.core.errors import InputError
from ctxopt.core.files import shown
from ctxopt.core.selection import baseline, choose, move, neighbours
from ctxopt.core.site_names import label_or_id
from ctxopt.core.snapshot import Snapshot
from ctxopt.core.variant import Variant
from ctxopt.core.wording import count
from ctxopt.evaluating.gates import Gates, blind_spots
from ctxopt.evaluating.result import Against, CarryOver, Change, EvalRecord, Evaluation
from ctxopt.evaluating.scorer import Scorer
from ctxopt.experiment import record
from ctxopt.experiment.failure_guard import FailureGuard
from ctxopt.experiment.intervals import ALPHA
from ctxopt.experiment.measures import Estimate
from ctxopt.experiment.options import Options
from ctxopt.experiment.progress import ProgressListener
from ctxopt.experiment.session import Session, load, run_experiment
from ctxopt.searching.options import SearchOptions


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
    steps = [(site, pick) for site in snapshot.sites for pick in neighbours(site, selection[site.id])]
    rivals = [selection, *({**selection, site.id: name} for site, name in steps)]

    async def work(session: Session) -> EvalRecord | Estimate:
        session.meter.require(other_models)
        scorer = Scorer(session, suite, repeats, listener)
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
            names = [(label_or_id(s, snapshot.sites), move(s, selection[s.id], pick)) for s, pick in steps]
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


async def _against(scorer: Scorer, session: Session, own: Evaluation, ref: str, earlier: Snapshot) -> Against:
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
        commit=commit_of(ref, earlier.entry),
    )
    for warning in blind_spots(against):
        session.meter.warn(warning)
    return against


def _carry_over(
    scorer: Scorer, model: str, own: Evaluation, rivals: dict[tuple[str, str], Evaluation]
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
