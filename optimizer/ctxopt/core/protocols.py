"""What the upper packages need from the lower ones, without importing them."""

from dataclasses import dataclass
from typing import Protocol

from ctxopt.core.calls import Caps, Spending
from ctxopt.core.case import Case
from ctxopt.core.jsontext import Json
from ctxopt.core.outcome import Outcome
from ctxopt.core.variant import Variant


@dataclass(frozen=True, slots=True)
class Preview:
    """What running a case would take, found without sending anything."""

    requests: tuple[str, ...]  # keys of the requests built before any reply was missing; these are exact
    calls: int  # the agent's and the judge's, stored or not; a guess past the first missing reply
    unpaid: int  # those of them that are not in the store
    prompt_tokens: int  # the agent's; estimated from the length where no reply is stored
    output_tokens: int
    usd: float | None  # of the unpaid calls; None: the price is unknown


class Evaluator(Protocol):
    """Runs and scores cases of one agent, under the meter."""

    caps: Caps
    spending: Spending

    @property
    def slots(self) -> int:
        """Cases to keep running, for the provider to stay busy."""

    async def run(self, variant: Variant, case: Case, repeat: int = 0) -> Outcome:
        """A scored outcome, or one with an `error`. Raises CapReached, Halt or InputError."""

    async def preview(self, variant: Variant, case: Case, repeat: int = 0) -> Preview | None:
        """About a millisecond of CPU. None for an agent that cannot be run without effects."""

    def hold_back(self, calls: int = 0, usd: float = 0.0) -> None:
        """Keep this much of the caps out of reach, in place of what was held back before."""


class Journal(Protocol):
    """One run's decisions, in order. An appended entry survives a kill."""

    def entries(self) -> list[Json]: ...

    def append(self, entry: Json) -> None: ...


class Recordings(Protocol):
    """Results of outside reads, kept so that every selection meets the same world."""

    def get(self, key: str) -> Json:
        """Raises KeyError when nothing is recorded."""

    def put(self, key: str, result: Json) -> None: ...
