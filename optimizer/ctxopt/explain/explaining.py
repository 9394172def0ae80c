"""`ctxopt explain`: run a suite under one selection, and say why each failing case failed."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ctxopt.core.calls import Spending
from ctxopt.core.case import Case
from ctxopt.core.errors import AgentFailure, InputError
from ctxopt.core.files import shown
from ctxopt.core.jsontext import Json
from ctxopt.core.outcome import Outcome
from ctxopt.core.selection import choose
from ctxopt.core.site_names import short_names
from ctxopt.core.variant import Variant
from ctxopt.core.wording import count
from ctxopt.experiment import split
from ctxopt.experiment.case_pool import CasePool
from ctxopt.experiment.failure_guard import FailureGuard
from ctxopt.experiment.options import Options
from ctxopt.experiment.progress import ProgressListener
from ctxopt.experiment.session import Session, load, run_experiment
from ctxopt.explain import outside, rivals
from ctxopt.explain.diagnosis import diagnose
from ctxopt.explain.events import EventLog, LoggingFollower
from ctxopt.explain.facts import SuiteFacts, prepare
from ctxopt.explain.follower import Follower
from ctxopt.explain.trail import Finding, Operation, Origin, Trail
from ctxopt.models.case_calls import CaseCalls
from ctxopt.runners.interpreted import InterpretedRunner
from ctxopt.runners.runner import ShowsCandidates
from ctxopt.suite.loading import Suite
from ctxopt_parser.sites import Site


@dataclass(frozen=True, slots=True)
class Explained:
    """One case. Values read through `env://` are masked."""

    id: str
    score: float | None  # None: an error
    passed: bool
    result: Json
    findings: tuple[Finding, ...]  # none if it passed; the first decides
    events: list[Json]

    @property
    def operation(self) -> Operation | None:
        return self.findings[0].operation if self.findings else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    sites: tuple[Site, ...]
    selection: dict[str, str]
    cases: tuple[Explained, ...]  # in the suite's order
    unrun: int  # cases that a cap left out
    spending: Spending
    metered: bool
    oldest: float | None  # when the oldest reused reply was bought
    versions: dict[str, list[str]]
    warnings: tuple[str, ...]
    offers_probe: bool  # the suite has labels, the agent has sites, and --probe was not given


async def explain(
    target: str | Path,
    fixtures: str | Path,
    options: Options,
    choices: Mapping[str, str],
    probe: bool,
    events: Path | None,
    listener: ProgressListener,
) -> Explanation:
    """`events` is where the caller will write them."""
    snapshot, suite = load(target, fixtures)
    if events:
        _require_apart(events, [*snapshot.sources, *snapshot.files, suite.path])
    selection = choose(snapshot.sites, choices)
    suite, left_out = _without_conversations(suite)
    facts = SuiteFacts(suite.cases)

    async def work(session: Session) -> Explanation:
        explainer, guard = _Explainer(session, facts, probe, events is not None), FailureGuard()
        evaluator, order = session.evaluator, split.shuffled(suite.cases)
        await CasePool[str](evaluator, guard, run=explainer.run).run_all(
            ((case.id, Variant(selection), [case]) for case in order),
            listener.counter("explain", len(order), session.meter.spending),
        )
        guard.require_working()
        guard.require_scores()
        cases = tuple(explainer.done[case.id] for case in suite.cases if case.id in explainer.done)
        await session.meter.drain()
        if session.run and len(cases) == len(order):
            session.run.finish({"version": 1, "kind": "explain"})
        return Explanation(
            sites=snapshot.sites,
            selection=selection,
            cases=cases,
            unrun=len(suite.cases) - len(cases),
            spending=replace(session.meter.spending),
            metered=evaluator.metered,
            oldest=evaluator.reused_between[0] if evaluator.reused_between else None,
            versions={model: sorted(versions) for model, versions in evaluator.versions.items()},
            warnings=(*left_out, *session.meter.warnings),
            offers_probe=facts.has_labels and bool(snapshot.sites) and not probe,
        )

    return await run_experiment(snapshot, suite, options, listener, "explain", [selection, probe], work)


def _without_conversations(suite: Suite) -> tuple[Suite, list[str]]:
    """A fact is followed through one run, so one that an earlier turn lost would get a wrong diagnosis."""
    places = [case.place for case in suite.cases if case.turns]
    advice = "`ctxopt eval` and its report show what each turn got and called."
    if len(places) == len(suite.cases):
        raise InputError(f"{places[0]}: `explain` does not follow a case with `turns`. {advice}")
    left_out = f"Left out, since `explain` does not follow `turns`: {count(len(places), 'case')}. {advice}"
    return replace(suite, cases=tuple(c for c in suite.cases if not c.turns)), [left_out] * bool(places)


def _require_apart(events: Path, inputs: list[Path]) -> None:
    if {events.resolve(), events.resolve().parent} & {path.resolve() for path in inputs}:
        raise InputError(
            f"--events {events} would overwrite the agent, or change its suite. Name another place."
        )


class _Explainer:
    def __init__(self, session: Session, facts: SuiteFacts, probe: bool, events: bool) -> None:
        self._facts, self._names = facts, short_names(session.snapshot.sites)
        self.done: dict[str, Explained] = {}
        self._session, self._probe, self._events = session, probe, events
        self._stores: list[Origin] | None = None

    async def run(self, variant: Variant, case: Case, repeat: int) -> Outcome:
        session, log = self._session, EventLog(case.id)
        unscored, trail = await self._trace(variant, case, log)
        outcome = await session.evaluator.score(variant, case, unscored)
        findings = []
        if not outcome.passed:
            if not trail.whole and outside.unseen(trail):
                outside.add_losses(
                    trail, session.snapshot, variant.selection, await self._values(variant, case)
                )
            findings = diagnose(trail, replace(unscored, error=outcome.error), await self._memories())
            if not outcome.error:
                findings[0] = await self._beside_others(case, outcome, trail, findings[0])
        mask = session.secrets.mask
        findings = [replace(f, reason=mask(f.reason), fix=mask(f.fix), fact=mask(f.fact)) for f in findings]
        log.conclude(findings)
        events = mask(log.events) if self._events else []
        self.done[case.id] = Explained(
            case.id, outcome.score, outcome.passed, outcome.result, tuple(findings), events
        )
        return outcome

    async def _beside_others(self, case: Case, outcome: Outcome, trail: Trail, found: Finding) -> Finding:
        """What other selections add to the finding."""
        given = self._session, case, outcome
        is_label = any(fact.is_label and fact.text == found.fact for fact in trail.facts)
        if found.operation == "model" and not is_label:
            return await rivals.flood(*given, found, probe=self._probe)
        if found.operation in (None, "model"):
            found = await rivals.passing(*given, found, probe=self._probe)
        if self._probe and not trail.whole and found.fact and not (found.candidate or is_label):
            return await rivals.bringer(*given, found)
        return found

    async def _trace(self, variant: Variant, case: Case, log: EventLog) -> tuple[Outcome, Trail]:
        snapshot, evaluator = self._session.snapshot, self._session.evaluator
        facts, names = self._facts.of(case), self._names
        if isinstance(evaluator.runner, InterpretedRunner):
            follower = LoggingFollower(facts, names, log) if self._events else Follower(facts, names)
            return await evaluator.observe(variant, case, follower), follower.trail
        outcome = await evaluator.execute(variant, case)
        trail = outside.trail_of(snapshot, case, outcome, facts)
        log.from_outside(trail, snapshot.sites, outcome)
        return outcome, trail

    async def _values(self, variant: Variant, case: Case) -> outside.Values:
        if isinstance(runner := self._session.evaluator.runner, ShowsCandidates):
            return await runner.candidate_values(variant.selection, case, CaseCalls(self._session.meter))
        return {}

    async def _memories(self) -> list[Origin]:
        """Every record that a case starts with. Runs are isolated, so one reading serves them all."""
        runner = self._session.evaluator.runner
        if self._stores is None and isinstance(runner, InterpretedRunner):
            stores, world = [], runner.toolbox.world()
            for line in runner.program.imports:
                if line.kind == "memory":
                    with suppress(AgentFailure):  # a broken store fails the cases that query it
                        found = await world.call_memory(
                            line.name, line.uri, line.path, "query", {"limit": 10**9}
                        )
                        place = f"{shown(line.path)}:{line.span.line}"
                        stores.append(
                            Origin("store", f"the memory `{line.name}`", place, 1, prepare(found), line.name)
                        )
            self._stores = stores
        return self._stores or []
