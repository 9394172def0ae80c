"""A worker with the agent imported in it, and the picks that its state may hold."""

import os
import time

from ctxopt.core.errors import OutsideError
from ctxopt.core.jsontext import Json
from ctxopt.core.selection import Selection
from ctxopt.core.snapshot import Snapshot
from ctxopt.models.case_calls import CaseCalls
from ctxopt.models.gateway import Client
from ctxopt.runners.python.process import GRACE, Process


class Resident(Process):
    def __init__(self, snapshot: Snapshot, entry: Client) -> None:
        # With one hash seed, a prompt that lists a set is the same in every worker, and is bought once.
        super().__init__(snapshot.workspace, {"PYTHONHASHSEED": "0", **os.environ, **entry.env})
        self.entry = entry
        self.ready = False  # it has imported the agent once
        self.spent = False  # it can take no other case
        self.imported = False
        self.files: dict[str, str] = {}  # the substitutes that it was imported with
        self.bypassed = ""  # the host that it called at import
        self.picks: dict[str, set[str]] = {}  # made since the import, by site
        self.last_cases: dict[str, tuple[Json, int]] = {}  # the message and repeat that last reached each

    def differs(self, selection: Selection) -> set[str]:
        """The sites at which another pick was made since the import."""
        return {id for id, names in self.picks.items() if names != {selection[id]}}

    async def request(self, message: Json, calls: CaseCalls, limit: float) -> Json:
        """The worker's reply, with its calls charged to `calls`. Raises AgentFailure, or what a call met."""
        self.entry.rebind(calls)
        started = time.monotonic()
        lost: float | None = None

        def clock() -> float:
            nonlocal lost
            now = time.monotonic()
            if problem := self.entry.state.problem:
                # An agent that ends by itself saves starting another worker.
                lost = lost or now
                if not isinstance(problem, OutsideError) or now > lost + GRACE:
                    raise problem
            return now - started - self.entry.waited

        try:
            reply = await self.ask(message, limit, clock)
        except Exception as error:
            raise self.entry.problem or error from None
        self.spent = reply["spent"]
        for id in reply["reached"]:
            self.picks.setdefault(id, set()).add(message["selection"][id])
        return reply

    def kill(self) -> None:
        self.entry.close()
        super().kill()
