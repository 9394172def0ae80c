"""Finds the values that each `use` has on a suite's cases, and pays only for those that hang on a reply.

A case is first rehearsed: a reply that is not in the store is made up, and a value that this may have
touched is doubtful. Only then are a few cases run for real. They are baseline runs, which a search reuses.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ctxopt.agents.loading import agentscript_program
from ctxopt.authoring.reading import FirstMissingReply, Key, Reading
from ctxopt.core.calls import Call
from ctxopt.core.case import Case
from ctxopt.core.errors import CapReached, InputError, OutsideError
from ctxopt.core.jsontext import Json, parse
from ctxopt.core.outcome import Outcome
from ctxopt.core.selection import Selection
from ctxopt.core.variant import Variant
from ctxopt.experiment.case_pool import CasePool
from ctxopt.experiment.measures import Estimate
from ctxopt.experiment.progress import ProgressListener
from ctxopt.experiment.session import Session
from ctxopt.models.case_calls import CaseCalls
from ctxopt_parser.agentscript import tree

MOST_CASES = 200
MOST_PAID = 12


@dataclass(slots=True)
class Measures:
    cases: int = 0
    values: dict[Key, list[Json]] = field(default_factory=dict)  # each once
    reached: set[Key] = field(default_factory=set)  # with those that have no values here
    unsure: bool = False  # a cap or `--estimate` kept some runs from being made, which might reach more
    unpaid: list[Call] = field(default_factory=list)  # what `--estimate` would have bought
    failures: list[str] = field(default_factory=list)

    @property
    def estimate(self) -> Estimate:
        calls, note = (
            self.unpaid,
            "Cases that wait on an outside call are not counted. --max-calls caps them too.",
        )
        prices = [call.usd for call in calls if call.usd is not None]
        tokens = sum(call.prompt_tokens for call in calls), sum(call.output_tokens for call in calls)
        return Estimate(
            len(calls), *tokens, sum(prices) if len(prices) == len(calls) else None, (note,) * self.unsure
        )


class Measurer:
    def __init__(
        self, session: Session, picks: Selection, fixed: Collection[Key], listener: ProgressListener
    ) -> None:
        """A site that `picks` does not name keeps its own."""
        self._variant = Variant(picks)
        self._evaluator, self._meter, self._estimate = (
            session.evaluator,
            session.meter,
            session.options.estimate,
        )
        self._program = agentscript_program(session.snapshot)
        self._fixed, self._listener = fixed, listener
        self._readings: dict[str, Reading] = {}
        self._found = Measures()

    async def measure(self, cases: Sequence[Case], wanted: set[Key]) -> Measures:
        """Only doubts about the `wanted` ones are paid for."""
        sample, readings = _spread(cases, MOST_CASES), self._readings
        await self._each(sample, self._rehearse)
        reached = {key for reading in readings.values() for key in reading.reached}
        calls = sum(isinstance(node, tree.Generate) for node in tree.walk(*self._program.agents))
        hidden = calls > 1 and not reached >= wanted  # a real reply might lead to the others
        # Always the same few, so that a second `propose` learns nothing that the first did not.
        owed = [case for case in _spread(sample, MOST_PAID) if readings[case.id].made_up]
        owed = [case for case in owed if hidden or readings[case.id].doubtful & wanted]
        if self._estimate:
            self._found.unpaid = [c for case in owed for c in readings[case.id].calls.made if not c.reused]
        elif owed:
            self._listener.announce(
                [f"Some values hang on the model's replies: running {len(owed)} of the cases."]
            )
            await self._each(owed, self._buy)
        return self._merged([readings[case.id] for case in sample])

    async def _each(self, cases: Sequence[Case], read: Callable[[Case], Awaitable[Reading]]) -> None:
        async def run(variant: Variant, case: Case, repeat: int) -> Outcome:
            self._readings[case.id] = await read(case)
            return self._readings[case.id].outcome

        # A failure may be a made-up reply's doing, so there is no guard.
        await CasePool[str](self._evaluator, None, run=run).run_all(
            ((case.id, self._variant, [case]) for case in cases),
            self._listener.counter("measure", len(cases), self._meter.spending),
        )

    async def _rehearse(self, case: Case) -> Reading:
        reading = await self._run(case, dry=True, offline=True)
        if not reading.outcome.error or reading.made_up:
            return reading
        if self._estimate:  # which sends nothing, not even to a tool
            self._found.unsure = True
            return reading
        # It needs an outside read. Record those that come before any made-up reply could shape them.
        online = await self._run(case, dry=True, offline=False)
        if online.outcome.error:
            raise OutsideError(online.outcome.error)
        reading = await self._run(case, dry=True, offline=True)
        # An allowed call with effects is never recorded.
        return online if reading.outcome.error and not reading.made_up else reading

    async def _buy(self, case: Case) -> Reading:
        try:
            reading = await self._run(case, dry=False, offline=False)
        except CapReached:
            self._found.unsure = True
            return self._readings[case.id]
        if reading.outcome.error:
            raise OutsideError(f"{reading.outcome.error}\nRun this again, or with --max-calls 0 to guess.")
        return reading

    async def _run(self, case: Case, *, dry: bool, offline: bool) -> Reading:
        reading = Reading(CaseCalls(self._meter, dry=dry), self._fixed, dry=dry, stop=not offline)
        try:
            with suppress(FirstMissingReply):
                reading.outcome = await self._evaluator.observe(
                    self._variant, case, reading, reading.calls, offline=offline
                )
        except InputError:
            if not reading.made_up:  # else it may be the made-up reply that no stand-in fits
                raise
        await reading.look_again()
        return reading

    def _merged(self, readings: Sequence[Reading]) -> Measures:
        found = self._found
        texts: dict[Key, set[str]] = defaultdict(set)
        for reading in readings:
            found.cases += 1
            found.reached |= reading.reached
            for key in reading.texts.keys() - reading.doubtful:
                texts[key] |= reading.texts[key]
            if reading.outcome.failure and not reading.made_up:
                found.failures.append(reading.outcome.failure)
        found.values = {key: [parse(text) for text in sorted(texts[key])] for key in texts}
        return found


def _spread(cases: Sequence[Case], most: int) -> list[Case]:
    """From all over the suite, which may be sorted by kind."""
    count = min(most, len(cases))
    return [cases[index * len(cases) // count] for index in range(count)]
