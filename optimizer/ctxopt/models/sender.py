"""Sending a request to its provider: keys, the connection pool, retries, and giving way under pressure.

A sender knows nothing of the store or the caps, so it can live in another process than the meter.
"""

import asyncio
import random
import time
from collections import Counter, defaultdict
from contextlib import suppress

from ctxopt.core.errors import CtxoptError, Halt, OutsideError
from ctxopt.models.address import Model
from ctxopt.models.connection import Connection
from ctxopt.models.embedded.client import Embedded
from ctxopt.models.environment import number_from
from ctxopt.models.faults import Cause, Fault, diagnose
from ctxopt.models.wire import Request
from ctxopt.store.reply import Reply

TRIES = {Cause.RATE: 10, Cause.OVERLOAD: 6, Cause.SERVER: 6, Cause.UNREACHABLE: 6, Cause.TIMEOUT: 3}
LONGEST_WAIT = 300.0  # seconds; a provider that asks for more is out for the day
OUTAGE = 16  # calls that fail in a row, beyond those that were in flight together


class Lane:
    """One model's traffic. Its width halves when the provider pushes back, and grows with each reply."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self.width = float(slots)
        self.busy = 0
        self.replies = 0
        self.failed: set[int] = set()  # the requests given up since the last reply
        self.narrowed = 0.0  # when
        self.paused_until = 0.0
        self.changed = asyncio.Condition()

    async def enter(self) -> None:
        async with self.changed:
            await self.changed.wait_for(lambda: self.busy < int(self.width))
            self.busy += 1

    async def leave(self) -> None:
        self.busy -= 1
        async with self.changed:
            self.changed.notify_all()

    def answered(self) -> None:
        self.replies += 1
        self.failed.clear()
        self.width = min(self.slots, self.width + 0.25)

    def pushed_back(self, started: float, wait: float | None) -> None:
        now = time.monotonic()
        self.paused_until = max(self.paused_until, now + (wait or 0.0))
        if started > self.narrowed:  # requests that left together are one signal
            self.width, self.narrowed = max(1.0, self.width / 2), now


class Sender:
    def __init__(self, slots: int, timeout: float | None = None) -> None:
        self._slots = slots
        self._backoff = number_from("CTXOPT_BACKOFF", 0.5)
        self._connection = Connection(timeout)
        self._embedded = Embedded()
        self._lanes: defaultdict[Model, Lane] = defaultdict(lambda: Lane(slots))
        self._stopped = asyncio.Event()
        self._reason = ""

    def stop(self, reason: str) -> None:
        """Let the requests on the wire finish, and end all others with Halt."""
        self._reason = self._reason or reason
        self._stopped.set()

    async def close(self) -> None:
        await self._embedded.close()
        await self._connection.close()

    async def send(self, request: Request) -> Reply:
        """Raises OutsideError, Halt, or InputError for a missing key or model file."""
        await self._rest(0)
        if request.model.provider == "local":
            return await self._embedded.send(request)
        lane = self._lanes[request.model]
        tries: Counter[Cause] = Counter()
        excused = 0
        while True:
            replies = lane.replies
            try:
                return await self._try(request, lane)
            except Fault as fault:
                tries[fault.cause] += 1
                if error := self._give_up(request, lane, fault, tries):
                    if isinstance(error, Halt):
                        self.stop(str(error))
                    raise error from None
                pause = self._backoff * 2 ** min(tries.total() - 1, 5) * random.uniform(0.75, 1.25)
                await self._rest(max(fault.wait or 0.0, self._backoff if fault.wait else pause))
                if fault.cause is Cause.RATE and lane.replies > replies and excused < 20:
                    tries[Cause.RATE] -= 1  # others got through: the provider works, and our turn will come
                    excused += 1

    async def look_up(self, method: str, request: Request) -> tuple[str, int, str]:
        """The body, status and content type for a free request, such as for a list of models."""
        try:
            body, response = await self._connection.exchange(method, request)
        except Fault as fault:
            raise OutsideError(f"{method} {request.url} failed: {fault}.") from None
        if response.status == 429 or response.status >= 500:
            raise OutsideError(f"{method} {request.url} failed: {diagnose(response.status, body)}.")
        return body, response.status, response.content_type

    async def _try(self, request: Request, lane: Lane) -> Reply:
        await lane.enter()
        try:
            while (pause := lane.paused_until - time.monotonic()) > 0:
                await self._rest(pause)
            await self._rest(0)
            started = time.monotonic()
            reply = await self._connection.post(request)
            lane.answered()
            return reply
        except Fault as fault:
            # A local server queues what it cannot serve, and pushes back by being late.
            if fault.cause in (Cause.RATE, Cause.OVERLOAD, Cause.TIMEOUT):
                lane.pushed_back(started, fault.wait)
            raise
        finally:
            await lane.leave()

    async def _rest(self, seconds: float) -> None:
        if seconds:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), seconds)
        if self._stopped.is_set():
            raise Halt(self._reason)

    def _give_up(
        self, request: Request, lane: Lane, fault: Fault, tries: Counter[Cause]
    ) -> CtxoptError | None:
        model, cause = request.model, fault.cause
        who = f"{model.uri} at {request.url}"
        if advice := _advice(model, cause):
            return Halt(f"{who} answered {fault}. {advice}; the same command then resumes.")
        if (fault.wait or 0) > LONGEST_WAIT:
            return Halt(f"{who} asks for a wait of {fault.wait:,.0f} s ({fault}). Run the same command then.")
        allowed = TRIES.get(cause, 1)
        # Patience is for a server that is known to work.
        if len(lane.failed) >= 4 or (cause is Cause.UNREACHABLE and not lane.replies):
            allowed = min(allowed, 3)
        if tries[cause] < allowed:
            return None
        if cause is Cause.UNREACHABLE:
            return Halt(
                f"Cannot reach {who}: {fault}. Start the server, or check the address in the URI or in "
                f"{model.provider.upper()}_BASE_URL; the same command then resumes."
            )
        lane.failed.add(hash((request.body, request.seed)))
        if len(lane.failed) >= self._slots + OUTAGE:
            return Halt(
                f"{who} failed {len(lane.failed)} calls in a row, the last with {fault}. "
                "Once that is put right, the same command resumes."
            )
        again = f" {tries.total()} times" if tries.total() > 1 else ""
        return OutsideError(f"{who} failed{again}: {fault}.")


def _advice(model: Model, cause: Cause) -> str | None:
    """What to do about a fault that no retry and no other request can escape."""
    prefix = model.provider.upper()
    if cause is Cause.MODEL and model.provider == "ollama":
        return f"Check the model's name and the address, or run `ollama pull {model.name}`"
    return {
        Cause.KEY: f"Check {prefix}_API_KEY, and that the key may use this model",
        Cause.ACCOUNT: "Add credit to the account or raise its limit",
        Cause.MODEL: f"Check the model's name, and the address ({prefix}_BASE_URL usually ends in /v1)",
    }.get(cause)
