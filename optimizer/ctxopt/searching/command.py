"""`ctxopt search`: find the pick, judge it, and write it if the evidence allows."""

import math
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from ctxopt.agents import rewriting
from ctxopt.agents.checking import without_context
from ctxopt.agents.loading import read_agent, read_file, require_valid
from ctxopt.core.errors import InputError
from ctxopt.core.files import shown
from ctxopt.core.selection import as_typed, choose
from ctxopt.core.site_names import find_site
from ctxopt.core.snapshot import Snapshot
from ctxopt.core.wording import large_number
from ctxopt.experiment import holdout, record, repeatability, split
from ctxopt.experiment.measures import Estimate
from ctxopt.experiment.options import Options
from ctxopt.experiment.progress import ProgressListener
from ctxopt.experiment.session import Session, load, run_experiment
from ctxopt.searching import earlier_runs, limits
from ctxopt.searching.options import SearchOptions
from ctxopt.searching.result import Progress, SearchRecord, SearchResult
from ctxopt_parser.sites import Site


class Plan(Protocol):
    """A search that has sent nothing yet."""

    split: split.Split
    estimate: Estimate

    async def run(self) -> SearchResult: ...

    def reuse_note(self, session: Session, result: SearchResult) -> list[str]: ...


async def search(
    target: str | Path,
    fixtures: str | Path,
    options: Options,
    settings: SearchOptions,
    listener: ProgressListener,
    planner: Callable[..., Awaitable[Plan]],
) -> SearchRecord | Estimate:
    """With `options.estimate`, the estimate alone. `planner` takes what `Search.plan` does."""
    snapshot, suite = load(target, fixtures, read=_with_baseline(target, settings.baseline, options))
    if not (sites := snapshot.sites):
        raise InputError(
            f"{shown(snapshot.entry)} has no sites, so there is nothing to search. "
            "Write some, or let `ctxopt propose` turn an AgentScript agent's `use` lines into sites."
        )
    rewriting.require_movable(snapshot)
    held = limits.held_picks(sites, settings.only, settings.pins)
    searched, doubts = limits.narrowed(sites, held), limits.doubts(sites, held)

    async def work(session: Session) -> SearchRecord | Estimate:
        def show(progress: Progress) -> None:
            leader = as_typed(sites, progress.leader) or "the baseline"
            score = "" if progress.score is None else f" ({progress.score:.0%})"
            spending = session.meter.spending
            listener.advance(
                progress.phase, progress.calls, progress.expected_calls, spending, leader + score
            )

        allowed = earlier_runs.allowed_for(session, searched, suite.cases, settings)
        plan = await planner(searched, suite.cases, session.evaluator, allowed, session.run, progress=show)
        if options.estimate:
            return plan.estimate
        kept = split.size(plan.split.holdout)
        sizes = f"{split.size(plan.split.search):,} cases" + f", {kept:,} more held out" * bool(kept)
        listener.announce(
            [f"Searching {_selections(searched)} selections on {sizes}.", *plan.estimate.notes, *doubts]
        )
        await repeatability.check(session, plan.split.search)
        result = await plan.run()
        notes = [*result.notes, *plan.reuse_note(session, result)]
        if result.suggestions:
            moves = as_typed(sites, result.best | result.suggestions, result.best)
            notes.insert(0, f"Suggested, and not part of the pick: {moves}. {result.suggestions_reason}")
        effects = tuple(effect for effect in result.effects if effect.site not in held)
        result = replace(result, notes=tuple(notes), effects=effects)
        changed = rewriting.selected(snapshot, result.best)
        for warning in _left_without_context(snapshot, result):
            session.meter.warn(warning)
        about = await record.about(session, suite, result.baseline_outcomes)
        diff = rewriting.diff(snapshot.sources, changed)
        found = SearchRecord(about=about, result=result, diff=diff, held=held, doubts=doubts)
        if settings.baseline and _is_replay(session):  # its first record says what was written
            return holdout.with_doubts(session, found) if changed else found
        return holdout.conclude(session, found, changed, result.verdict)

    identity = [settings.identity, *[held] * bool(held)]
    options = replace(options.capped(), write=options.write and not settings.baseline)
    return await run_experiment(snapshot, suite, options, listener, "search", identity, work)


def _selections(sites: Sequence[Site]) -> str:
    return large_number(
        math.prod(2 ** len(s.candidates) if s.is_subset else len(s.candidates) for s in sites)
    )


def _with_baseline(
    target: str | Path, picks: Mapping[str, str | None], options: Options
) -> Callable[[Path], bytes] | None:
    """Reads the sources with these markers moved back, so that a search that was written is the same run."""
    if not picks:
        return None
    if options.accept:
        raise InputError("--baseline repeats a search and writes nothing. Leave out --accept.")
    snapshot, findings = read_agent(target)
    require_valid(findings)
    named = {site: pick for site, pick in picks.items() if pick is not None}
    texts = snapshot.sources | rewriting.selected(snapshot, choose(snapshot.sites, named))
    bare = {find_site(snapshot.sites, site).id for site in picks.keys() - named.keys()}
    texts |= rewriting.unmarked(replace(snapshot, sources=texts), bare)
    return lambda path: texts[path].encode() if path in texts else read_file(path)


def _is_replay(session: Session) -> bool:
    assert session.run
    finished = {run.id for run in session.store.runs() if run.finished}
    return session.run.id in finished and not session.meter.spending.sent


def _left_without_context(snapshot: Snapshot, result: SearchResult) -> Iterator[str]:
    seen = set(without_context(snapshot, result.baseline))
    for name, selection in (("the pick", result.best), ("the suggestions", result.best | result.suggestions)):
        for place in without_context(snapshot, selection):
            if place not in seen:
                seen.add(place)
                yield f"{place}: with {name}, this `generate` is left with no context."
