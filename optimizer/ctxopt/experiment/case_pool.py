"""Runs cases concurrently. A slot is refilled as soon as it is free, so a slow reply holds up no other."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeAlias, TypeVar

from ctxopt.core.case import Case
from ctxopt.core.errors import CapReached
from ctxopt.core.outcome import Outcome
from ctxopt.core.protocols import Evaluator
from ctxopt.core.variant import Variant
from ctxopt.experiment.failure_guard import FailureGuard

Label = TypeVar("Label")
RunCase: TypeAlias = Callable[[Variant, Case, int], Coroutine[Any, Any, Outcome]]


@dataclass(slots=True)
class Batch(Generic[Label]):
    """One variant on some cases, with every repeat."""

    label: Label
    place: int  # in the order of starting
    variant: Variant
    runs: list[tuple[Case, int]]
    results: dict[int, Outcome | CapReached] = field(default_factory=dict)

    @property
    def outcomes(self) -> list[Outcome]:
        return [result for _, result in sorted(self.results.items()) if isinstance(result, Outcome)]

    @property
    def cap(self) -> CapReached | None:
        """Set when a cap kept the batch from finishing."""
        return next((result for result in self.results.values() if isinstance(result, CapReached)), None)


class CasePool(Generic[Label]):
    """Leaving the `async with` block, for any reason, leaves no task running.

    While the guard has a problem, nothing starts. It is raised only once the running cases have finished,
    since failures need no reply and so finish first.
    """

    def __init__(
        self, evaluator: Evaluator, guard: FailureGuard | None, repeats: int = 1, run: RunCase | None = None
    ) -> None:
        """`run` stands in for the evaluator's own, for a command that looks inside each run."""
        self._slots, self._guard, self._repeats = evaluator.slots, guard, repeats
        self._run = run or evaluator.run
        self._waiting: deque[tuple[Batch[Label], int]] = deque()
        self._running: dict[asyncio.Task[Outcome], tuple[Batch[Label], int]] = {}
        self._finished: asyncio.Queue[asyncio.Task[Outcome]] = asyncio.Queue()
        self.batches = 0  # started, and not yet done

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    @property
    def has_room(self) -> bool:
        return len(self._running) < self._slots and not (self._guard and self._guard.problem)

    def start(self, label: Label, variant: Variant, cases: Sequence[Case]) -> None:
        runs = [(case, repeat) for repeat in range(self._repeats) for case in cases]
        batch = Batch(label, next(self._guard.places) if self._guard else 0, variant, runs)
        self._waiting.extend((batch, index) for index in range(len(runs)))
        self.batches += 1
        self._fill()

    async def next_done(self) -> Batch[Label] | None:
        """Wait for one outcome. Gives its batch, if that is now whole."""
        if not self._running and self._guard and (problem := self._guard.problem):
            raise problem
        task = await self._finished.get()
        batch, index = self._running.pop(task)
        try:
            batch.results[index] = task.result()
        except CapReached as cap:
            batch.results[index] = cap
        if whole := len(batch.results) == len(batch.runs):
            self.batches -= 1
            if self._guard and not batch.cap:
                self._guard.add(batch.place, batch.outcomes)
        self._fill()
        return batch if whole else None

    async def run_all(
        self,
        work: Iterable[tuple[Label, Variant, Sequence[Case]]],
        on_done: Callable[[Sequence[Outcome]], None] = lambda _: None,
    ) -> dict[Label, Batch[Label]]:
        """Every batch, in the order given. Those that a cap cut short are not passed to `on_done`."""
        done: dict[Label, Batch[Label]] = {}
        labels = []
        async with self:
            for label, variant, cases in work:
                labels.append(label)
                self.start(label, variant, cases)
            while self.batches:
                if batch := await self.next_done():
                    done[batch.label] = batch
                    if not batch.cap:
                        on_done(batch.outcomes)
        return {label: done[label] for label in labels}

    def _fill(self) -> None:
        while self._waiting and self.has_room:
            batch, index = self._waiting.popleft()
            task = asyncio.create_task(self._run(batch.variant, *batch.runs[index]))
            task.add_done_callback(self._finished.put_nowait)
            self._running[task] = batch, index
