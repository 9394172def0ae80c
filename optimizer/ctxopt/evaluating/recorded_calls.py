"""`ctxopt eval LOG`: whether changed files, or another model, change the decisions of recorded calls."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path

from ctxopt.agents import rewriting
from ctxopt.agents.revisions import commit_of, earlier_versions
from ctxopt.core.case import Case
from ctxopt.core.errors import InputError
from ctxopt.core.files import shown
from ctxopt.core.jsontext import digest
from ctxopt.core.snapshot import Snapshot
from ctxopt.core.variant import Variant
from ctxopt.core.wording import count
from ctxopt.evaluating.differences import difference
from ctxopt.evaluating.gates import Gates
from ctxopt.evaluating.result import Against, CarryOver, EvalRecord
from ctxopt.evaluating.scorer import Scorer
from ctxopt.evaluating.versions import Versions, read_versions
from ctxopt.experiment import record, split
from ctxopt.experiment.failure_guard import FailureGuard
from ctxopt.experiment.measures import Estimate
from ctxopt.experiment.options import Options
from ctxopt.experiment.progress import ProgressListener
from ctxopt.experiment.session import Session, run_experiment
from ctxopt.logs.sources import readable_versions
from ctxopt.replay.evaluator import NOT_CORRECTNESS, ReplayEvaluator
from ctxopt.replay.opening import Replay, open_replay
from ctxopt.replay.revision import NotRevisable, Revision
from ctxopt.searching.options import SearchOptions

_AGAIN = "Record the program again, and check the new log."
SAMPLE = 300  # calls


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    log: Path
    tools: Path | None = None
    ignored: Sequence[str] = ()
    sources: Sequence[Path] = ()
    gates: Gates = field(default_factory=Gates)
    other_models: Sequence[str] = ()
    repeats: int = 1
    sample: int = SAMPLE

    def __post_init__(self) -> None:
        SearchOptions(repeats=self.repeats)  # checks the range
        if self.sample < 1:
            raise InputError(f"--sample must be 1 or more, not {self.sample}.")
        if self.gates.against and not self.sources:
            raise InputError("On a log, --against needs --source: the files that the prompt is made from.")
        if self.sources and not self.gates.against:
            raise InputError(
                "On a log, --source needs --against: the git revision to compare the files with."
            )


async def evaluate(request: Request, options: Options, listener: ProgressListener) -> EvalRecord | Estimate:
    """With `options.estimate`, the estimate alone."""
    replay, ref = open_replay([request.log], request.tools, request.ignored, options), request.gates.against
    versions = read_versions(request.sources, ref, replay.files) if ref else Versions([], [], [])
    revision = _revision(replay, versions)
    touched, recorded_since = _touched(replay, revision, request) if ref else (set(), set())
    suite, others = replay.suite(), list(dict.fromkeys(request.other_models))
    # A call that no change touches is the same request twice, which can show nothing.
    pool = (
        [case for case in suite.cases if case.id in touched]
        if ref and (touched or not others)
        else suite.cases
    )
    cases = _sample(pool, request.sample)
    notes = [*suite.notes, *versions.notes, NOT_CORRECTNESS]
    if len(cases) < len(pool):
        notes.append(
            f"A sample of {len(cases):,} stands for {count(len(pool), 'call')}. --sample sets its size."
        )
    suite = replace(suite, cases=cases, notes=tuple(notes))
    snapshot = replay.snapshot([new for _, new in versions.changed if new])
    earlier = replay.snapshot([old for old, _ in versions.changed if old])
    now, then = Variant({}), Variant({}, revision=earlier)

    async def work(session: Session) -> EvalRecord | Estimate:
        evaluator = session.evaluator
        assert isinstance(evaluator, ReplayEvaluator)
        session.meter.require(others * (not options.estimate))
        if ref:
            evaluator.edit_for = lambda v: partial(revision.request, version="old" if v.revision else "new")
            evaluator.original, evaluator.asked_again = then, set(recorded_since)
        if untested := [place for place, is_sent in revision.untested() if not is_sent]:
            more = f" and {count(len(untested) - 3, 'other place')}" * (len(untested) > 3)
            session.meter.warn(
                f"No recorded call holds the changed text at {', '.join(untested[:3])}{more}, "
                "so it is not tested."
            )
        also = f" They also go to {', '.join(others)}." * bool(others)
        outlook = [replay.recipients + also, *(note for note in notes if note != NOT_CORRECTNESS)]
        if cases and not options.estimate:
            sides = (1 + bool(ref) + len(others)) * request.repeats
            ways = {1: "once", 2: "twice"}.get(sides, f"{sides} times")
            listener.announce([f"Sending {count(len(cases), 'recorded call')} {ways}.", *outlook])
            await evaluator.choose_references()
        scorer, guard = Scorer(session, suite, request.repeats, listener), FailureGuard()
        own, *old = await scorer.measure([now, then] if ref else [now], "eval", guard)
        guard.require_working()
        rivals = (
            await scorer.measure([Variant({}, model=model) for model in others], "compare") if others else []
        )
        if options.estimate:
            return replace(
                scorer.estimate,
                notes=(*outlook, "Calls that differ are sent a few times more, on top of this estimate."),
            )
        compare = partial(difference, session, scorer, cases, request.repeats, bool(ref) + len(others))
        found = [await compare((then, old[0]), (now, own), f"the changes since {ref}")] if ref else []
        against = None
        if ref:
            diff = _diff(earlier, snapshot)
            seen, worse = found[0].comparison, found[0].is_worse
            against = Against(
                ref=ref,
                evaluation=old[0],
                comparison=seen,
                worse=worse,
                sites=(),
                diff=diff,
                commit=commit_of(ref, request.sources[0]),
            )
        compared = []
        for model, rival in zip(others, rivals, strict=True):
            found.append(one := await compare((now, own), (Variant({}, model=model), rival), model))
            verdict = "cannot tell" if one.obstacle else "differs" if one.is_worse else "holds"
            compared.append(
                CarryOver(
                    model=model, evaluation=rival, changes=(), verdict=verdict, comparison=one.comparison
                )
            )
        gates = replace(request.gates, against=None)
        if ref and (place := next((place for place, is_sent in revision.untested() if is_sent), None)):
            unchecked = f"The change at {place} cannot be put into a recorded call, so no gate is decided."
            found[0] = replace(found[0], obstacle=f"{unchecked} {_AGAIN}")
        rulings = [
            *gates.rulings(own, None),
            *((not d.is_worse, d.sentence) for d in found if d.is_worse or not d.obstacle),
        ]
        obstacles = [gates.obstacle(own, None), *(one.obstacle for one in found if not one.is_worse)]
        result = EvalRecord(
            about=await record.about(session, suite, own.outcomes),
            evaluation=own,
            against=against,
            compared=tuple(compared),
            changed=tuple(decision for one in found for decision in one.changed),
            failed_gates=tuple(sentence for passed, sentence in rulings if not passed),
            passed_gates=tuple(sentence for passed, sentence in rulings if passed),
            undecided=next(filter(None, obstacles), None),
        )
        record.save(session, result)
        return result

    settings = [replay.ignored, request.repeats, request.sample, sorted(earlier.sources.values()), others]
    return await run_experiment(snapshot, suite, options, listener, "eval", settings, work, replay.evaluator)


def _revision(replay: Replay, versions: Versions) -> Revision:
    """With each held file's history, since text that it has lost would pass for the program's own."""
    first = Revision(versions.changed, versions.unchanged)
    for call in replay.traffic.calls.values() if first.documents else ():
        with suppress(NotRevisable):
            first.request(call.request, "old")
    history = readable_versions(earlier_versions(sorted(first.held_files)))
    return Revision(versions.changed, versions.unchanged, history)


def _touched(replay: Replay, revision: Revision, request: Request) -> tuple[set[str], set[str]]:
    """The calls that the changes alter, and those of them that were recorded after a change."""
    traffic, touched, recorded_since = replay.traffic, set(), set()
    skipped = []
    for case, call in list(traffic.calls.items()):
        body = call.request
        try:
            old, new = revision.request(body, "old"), revision.request(body, "new")
        except NotRevisable as reason:
            traffic.skip(case, str(reason))
            skipped.append(f"{case}: {reason}")
            continue
        touched |= {case} if old != new else set()
        recorded_since |= {case} if old != body else set()
    if skipped and not touched:
        raise InputError(f"The changes cannot be put into any recorded call. {skipped[0]}. {_AGAIN}")
    if not (revision.held_files or revision.has_source_tool):
        raise InputError(
            f"No request holds any text or tool of {', '.join(map(shown, request.sources))}, as it is now or "
            f"at {request.gates.against}. Name the files that the prompt is made from, or record it again."
        )
    return touched, recorded_since


def _sample(cases: Sequence[Case], size: int) -> tuple[Case, ...]:
    """Spread over the groups, in the log's order. Copies of a request share their replies, so one is kept."""
    distinct = {split.key(case): case for case in reversed(cases)}.values()
    groups = split.collect((digest("group", case.group), case) for case in distinct)
    in_turn = chain.from_iterable(zip_longest(*(split.shuffled(group.cases) for group in groups)))
    chosen = {case.id for case in list(filter(None, in_turn))[:size]}
    return tuple(case for case in cases if case.id in chosen)


def _diff(earlier: Snapshot, snapshot: Snapshot) -> str:
    return rewriting.diff(earlier.sources, dict.fromkeys(earlier.sources, "") | snapshot.sources)
