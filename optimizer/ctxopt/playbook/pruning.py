"""`ctxopt playbook prune`: a search in which each bullet is a site, to keep or to drop."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ctxopt.core.errors import InputError
from ctxopt.core.files import shown
from ctxopt.core.selection import Selection, as_typed, baseline
from ctxopt.core.wording import count
from ctxopt.experiment import holdout, record, split
from ctxopt.experiment.measures import Estimate, Interval, Judgement
from ctxopt.experiment.options import Options
from ctxopt.experiment.progress import ProgressListener
from ctxopt.experiment.session import Session
from ctxopt.experiment.verdict import Names
from ctxopt.playbook import subject
from ctxopt.playbook.book import Playbook
from ctxopt.playbook.result import BulletEffect, PlaybookRecord, Size
from ctxopt.playbook.subject import Subject
from ctxopt.searching.options import SearchOptions
from ctxopt.searching.result import Progress, SearchResult
from ctxopt.searching.search import Search
from ctxopt_parser.sites import Candidate, Site

MOST_BULLETS = 40  # in one run; 2,000 calls say little of more
KEEP, DROP = "keep", "drop"

NAMES = Names("The pruned playbook", "the whole one")


async def prune(
    target: str | Path,
    fixtures: str | Path,
    playbook: str | Path,
    options: Options,
    settings: SearchOptions,
    choices: Mapping[str, str],
    listener: ProgressListener,
) -> PlaybookRecord | Estimate:
    """With `options.estimate`, the estimate alone."""
    given = subject.load(target, fixtures, playbook, choices, labels=True)
    sites = _sites(given)

    def book(selection: Selection) -> Playbook:
        return given.book.without({id for id, name in selection.items() if name == DROP})

    async def work(session: Session) -> PlaybookRecord | Estimate:

        def show(progress: Progress) -> None:
            leader, spending = count(len(book(progress.leader).bullets), "bullet"), session.meter.spending
            listener.advance(progress.phase, progress.calls, progress.expected_calls, spending, leader)

        plan = await Search.plan(
            *(sites, given.suite.cases, session.evaluator, settings, session.run),
            variant=lambda selection: given.showing(book(selection).text),
            names=NAMES,
            progress=show,
        )
        if options.estimate:
            return plan.estimate
        cases = count(split.size(plan.split.search), "case")
        listener.announce([f"Measuring {count(len(sites), 'bullet')} on {cases}.", *plan.estimate.notes])
        result = await plan.run()
        pruned = book(result.best)
        changed = given.changes(pruned, baseline(given.snapshot.sites))
        found = PlaybookRecord(
            about=await record.about(session, given.suite, result.baseline_outcomes),
            path=shown(given.path),
            judgement=_judgement(result),
            before=Size.of(given.book),
            after=Size.of(pruned),
            text=pruned.text,
            diff=given.diff(changed),
            stopped=result.stopped,
            stopped_reason=result.stopped_reason,
            effects=_effects(given.book, result),
            notes=(*result.notes, *_notes(given, sites, result), *plan.reuse_note(session, result)),
            suggestions=tuple(result.suggestions),
            before_outcomes=result.baseline_outcomes,
            after_outcomes=result.best_outcomes if changed else (),
        )
        return holdout.conclude(session, found, changed, found.judgement.verdict, (given.path, given.on_disk))

    return await given.run(options, listener, "prune", settings.identity, work)


def _sites(given: Subject) -> list[Site]:
    if not given.book.bullets:
        problem = "does not exist" if given.on_disk is None else "has no bullets"
        raise InputError(f"{shown(given.path)} {problem}. `ctxopt playbook learn` writes some.")
    doubted = {bullet.id for bullet in given.book.least_useful()[:MOST_BULLETS]}
    candidates = Candidate(KEEP, "bullet"), Candidate(DROP, None)
    return [Site(id, id, given.path, 1, candidates, KEEP, True) for id in given.book.bullets if id in doubted]


def _judgement(result: SearchResult) -> Judgement:
    return Judgement(
        verdict=result.verdict,
        reason="No bullet was shown not to pay." if result.best == result.baseline else result.reason,
        on_holdout=result.on_holdout,
        before=result.baseline_side,
        after=result.best_side if result.best != result.baseline else None,
        comparison=result.comparison,
    )


def _effects(book: Playbook, result: SearchResult) -> tuple[BulletEffect, ...]:
    """The search gives what dropping a bullet does, which is the opposite of what the bullet does."""
    return tuple(
        BulletEffect(
            id=effect.site,
            text=book.bullets[effect.site].text,
            gain=Interval(0 - effect.gain.mean, 0 - effect.gain.high, 0 - effect.gain.low),
            tokens=0 - effect.tokens,
            removed=result.best[effect.site] == DROP,
        )
        for effect in result.effects
        if effect.candidate == DROP
    )


def _notes(given: Subject, sites: Sequence[Site], result: SearchResult) -> list[str]:
    notes = []
    if result.suggestions:
        notes.append(
            f"Suggested for removal, and kept: {', '.join(result.suggestions)}. {result.suggestions_reason}"
        )
    if rest := len(given.book.bullets) - len(sites):
        notes.append(f"The {count(rest, 'bullet')} with the best counters stayed in, and were not measured.")
    if moved := as_typed(given.snapshot.sites, given.selection):
        notes.append(f"Measured with {moved}, which the source does not select. No marker moves.")
    return notes
