"""`ctxopt search`: find the pick, judge it, and write it if the evidence allows."""

from dataclasses import asdict, replace
from pathlib import Path

from ctxopt.agents import rewriting
from ctxopt.core.errors import InputError
from ctxopt.core.files import shown
from ctxopt.core.selection import changes
from ctxopt.experiment import holdout, record, split
from ctxopt.experiment.measures import Estimate
from ctxopt.experiment.options import Options
from ctxopt.experiment.progress import ProgressListener
from ctxopt.experiment.session import load, open_session
from ctxopt.searching.options import SearchOptions
from ctxopt.searching.result import Progress, SearchRecord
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
    identity = [suite.digest, asdict(settings)]
    async with open_session(
        snapshot, suite.settings, options.capped(), kind="search", identity=identity
    ) as session:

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
        result = replace(result, notes=(*result.notes, *plan.reuse_note(session, result)))
        changed = rewriting.selected(snapshot, result.best)
        about = await record.about(session, suite, result.baseline_outcomes)
        found = SearchRecord(about=about, result=result, diff=rewriting.diff(snapshot.sources, changed))
        return holdout.conclude(session, found, changed, result.verdict)
