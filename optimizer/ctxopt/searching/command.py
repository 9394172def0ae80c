"""`ctxopt search`: find the pick, judge it, and write it if the evidence allows."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ctxopt.agents import rewriting
from ctxopt.agents.checking import without_context
from ctxopt.core.errors import InputError
from ctxopt.core.files import shown
from ctxopt.core.selection import changes
from ctxopt.core.snapshot import Snapshot
from ctxopt.experiment import holdout, record, split
from ctxopt.experiment.measures import Estimate
from ctxopt.experiment.options import Options
from ctxopt.experiment.progress import ProgressListener
from ctxopt.experiment.session import Session, load, run_experiment
from ctxopt.searching.options import SearchOptions
from ctxopt.searching.result import Progress, SearchRecord, SearchResult
from ctxopt.searching.search import Search
from ctxopt.searching.space import Space


async def search(
    target: str | Path,
    fixtures: str | Path,
    options: Options,
    settings: SearchOptions,
    listener: ProgressListener,
) -> SearchRecord | Estimate:
    """With `options.estimate`, the estimate alone."""
    snapshot, suite = load(target, fixtures)
    if not (sites := snapshot.sites):
        raise InputError(
            f"{shown(snapshot.entry)} has no sites, so there is nothing to search. "
            "Write some, or let `ctxopt propose` turn an AgentScript agent's `use` lines into sites."
        )
    rewriting.require_movable(snapshot)

    async def work(session: Session) -> SearchRecord | Estimate:
        def show(progress: Progress) -> None:
            leader = " ".join(changes(sites, progress.leader)) or "the baseline"
            score = "" if progress.score is None else f" ({progress.score:.0%})"
            spending = session.meter.spending
            listener.advance(
                progress.phase, progress.calls, progress.expected_calls, spending, leader + score
            )

        plan = await Search.plan(sites, suite.cases, session.evaluator, settings, session.run, progress=show)
        if options.estimate:
            return plan.estimate
        held = split.size(plan.split.holdout)
        sizes = f"{split.size(plan.split.search):,} cases" + f", {held:,} more held out" * bool(held)
        listener.announce([f"Searching {Space(sites).size:,} selections on {sizes}.", *plan.estimate.notes])
        result = await plan.run()
        notes = [*result.notes, *plan.reuse_note(session, result)]
        if result.suggestions:
            moves = " ".join(changes(sites, result.baseline | result.suggestions))
            notes.insert(0, f"Suggested, and not part of the pick: {moves}. {result.suggestions_reason}")
        result = replace(result, notes=tuple(notes))
        changed = rewriting.selected(snapshot, result.best)
        for warning in _left_without_context(snapshot, result):
            session.meter.warn(warning)
        about = await record.about(session, suite, result.baseline_outcomes)
        found = SearchRecord(about=about, result=result, diff=rewriting.diff(snapshot.sources, changed))
        return holdout.conclude(session, found, changed, result.verdict)

    return await run_experiment(
        snapshot, suite, options.capped(), listener, "search", [settings.identity], work
    )


def _left_without_context(snapshot: Snapshot, result: SearchResult) -> Iterator[str]:
    seen = set(without_context(snapshot, result.baseline))
    for name, selection in (("the pick", result.best), ("the suggestions", result.best | result.suggestions)):
        for place in without_context(snapshot, selection):
            if place not in seen:
                seen.add(place)
                yield f"{place}: with {name}, this `generate` is left with no context."
