"""Sending a request to its provider: keys, the connection pool, retries, and giving way under pressure.

A sender knows nothing of the store or the caps, so it can live in another process than the meter.
"""

import asyncio
import json
import random
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace

from ctxopt.core.errors import CtxoptError, Halt, OutsideError, RefusedOption
from ctxopt.core.jsontext import compact
from ctxopt.models.address import Model
from ctxopt.models.connection import Connection
from ctxopt.models.embedded.client import Embedded
from ctxopt.models.environment import Providers, number_from
from ctxopt.models.faults import Fault, diagnose
from ctxopt.models.formats.adapting import adapted
from ctxopt.models.formats.vendors import Cause
from ctxopt.models.wire import Request
from ctxopt.store.reply import Reply

TRIES = {Cause.RATE: 10, Cause.OVERLOAD: 6, Cause.SERVER: 6, Cause.UNREACHABLE: 6, Cause.TIMEOUT: 3}
LONGEST_WAIT = 300.0  # seconds; a provider that asks for more is out for the day
OUTAGE = 16  # calls that fail in a row, beyond those that were in flight together

_IN_PRODUCTION = " The reference runtime sends the same request, so production would fail too."
_CASE_ADVICE = {
    Cause.EXPIRED: " It continues a stored response that the provider has dropped: run with --fresh.",
    Cause.OVER_ALLOWANCE: " It is over the account's limit for a minute: shorten it, or raise that.",
}


class ModelTraffic:
    """The calls allowed in flight to one model halve when its provider pushes back, and grow with replies."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self.allowed = float(slots)
        self.busy = 0
        self.replies = 0
        self.failed: set[int] = set()  # the requests given up since the last reply
        self.narrowed = 0.0  # when
        self.paused_until = 0.0
        self.changed = asyncio.Condition()
        self.reading: tuple[str, str] | None = None  # of the model's, the one that was answered
        self.refused: dict[str, dict[str, Fault]] = {}  # by option, and then by `_setting`

    async def enter(self) -> None:
        async with self.changed:
            await self.changed.wait_for(lambda: self.busy < int(self.allowed))
            self.busy += 1

    async def leave(self) -> None:
        self.busy -= 1
        async with self.changed:
            self.changed.notify_all()

    def answered(self) -> None:
        self.replies += 1
        self.failed.clear()
        self.allowed = min(self.slots, self.allowed + 0.25)

    def pushed_back(self, started: float, wait: float | None) -> None:
        now = time.monotonic()
        self.paused_until = max(self.paused_until, now + (wait or 0.0))
        if started > self.narrowed:  # requests that left together are one signal
            self.allowed, self.narrowed = max(1.0, self.allowed / 2), now


class Sender:
    def __init__(self, slots: int, timeout: float | None = None, providers: Providers | None = None) -> None:
        self._slots = slots
        self._backoff = number_from("CTXOPT_BACKOFF", 0.5)
        self._connection = Connection(timeout, providers or Providers())
        self._embedded = Embedded()
        self._traffic: defaultdict[Model, ModelTraffic] = defaultdict(lambda: ModelTraffic(slots))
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
        """Raises OutsideError, Halt, RefusedOption, or InputError for a missing key or model file.

        A try that was billed but gave no answer comes back with an `error`: the next needs room in the caps.
        """
        await self._rest(0)
        if request.model.embedded:
            return await self._embedded.send(request)
        traffic = self._traffic[request.model]
        adaptations: list[str] = []
        while True:
            try:
                if known := _known_refusal(request, traffic):
                    raise known
                reply = await self._send_with_retries(request, traffic)
                return replace(reply, adapted=", ".join(adaptations)) if adaptations else reply
            except Fault as fault:
                if fault.option:
                    option, body = fault.option.field, json.loads(request.body)
                    traffic.refused.setdefault(option, {})[_setting(body, option)] = fault
                    other = adapted(body, option) if request.adaptable and len(adaptations) < 4 else None
                    if other and other != body:
                        request = replace(request, body=compact(other).encode())
                        adaptations += [option]
                        continue
                return _rejected(request, fault)

    async def pause(self, tries: int) -> None:
        await self._rest(self._backoff * 2**tries)

    async def _send_with_retries(self, request: Request, traffic: ModelTraffic) -> Reply:
        """Raises Fault for a refusal that `send` deals with."""
        tries: Counter[Cause] = Counter()
        excused = 0
        while True:
            replies = traffic.replies
            try:
                return await self._try(request, traffic)
            except Fault as fault:
                if (billed := fault.reply) and (billed.prompt_tokens or billed.output_tokens):
                    return replace(
                        billed, error=f"{request.model.uri} at {request.shown_url} failed: {fault}."
                    )
                if fault.option or (fault.cause is Cause.BAD_REQUEST and request.from_client):
                    raise
                tries[fault.cause] += 1
                if error := self._give_up(request, traffic, fault, tries):
                    if isinstance(error, Halt):
                        self.stop(str(error))
                    raise error from None
                pause = self._backoff * 2 ** min(tries.total() - 1, 5) * random.uniform(0.75, 1.25)
                await self._rest(max(fault.wait or 0.0, self._backoff if fault.wait else pause))
                if fault.cause is Cause.RATE and traffic.replies > replies and excused < 20:
                    tries[Cause.RATE] -= 1  # others got through: the provider works, and our turn will come
                    excused += 1

    async def look_up(self, method: str, request: Request) -> tuple[str, int, str]:
        """The body, status and content type for a free request, such as for a list of models."""
        try:
            body, response = await self._connection.exchange(method, request)
        except Fault as fault:
            raise OutsideError(f"{method} {request.shown_url} failed: {fault}.") from None
        if response.status == 429 or response.status >= 500:
            raise OutsideError(f"{method} {request.shown_url} failed: {diagnose(response.status, body)}.")
        return body, response.status, response.content_type

    async def _try(self, request: Request, traffic: ModelTraffic) -> Reply:
        await traffic.enter()
        try:
            while (pause := traffic.paused_until - time.monotonic()) > 0:
                await self._rest(pause)
            await self._rest(0)
            started = time.monotonic()
            reply = await self._post(request, traffic)
            traffic.answered()
            return reply
        except Fault as fault:
            # A local server queues what it cannot serve, and pushes back by being late.
            if fault.cause in (Cause.RATE, Cause.OVERLOAD, Cause.TIMEOUT):
                traffic.pushed_back(started, fault.wait)
            raise
        finally:
            await traffic.leave()

    async def _post(self, request: Request, traffic: ModelTraffic) -> Reply:
        """Where an address can be read in two ways, the second is tried if the first has no such model."""
        readings = () if request.as_in_production else request.model.readings
        if not readings:
            return await self._connection.post(request)
        faults = []
        for reading in [traffic.reading] if traffic.reading else readings:
            try:
                reply = await self._connection.post(_read_as(request, *reading))
            except Fault as fault:
                if fault.cause not in (Cause.MODEL, Cause.KEY):
                    raise
                faults.append(fault)
            else:
                traffic.reading = reading
                return reply
        raise next((fault for fault in faults if fault.cause is Cause.KEY), faults[0])

    async def _rest(self, seconds: float) -> None:
        if seconds:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), seconds)
        if self._stopped.is_set():
            raise Halt(self._reason)

    def _give_up(
        self, request: Request, traffic: ModelTraffic, fault: Fault, tries: Counter[Cause]
    ) -> CtxoptError | None:
        model, cause = request.model, fault.cause
        who = f"{model.uri} at {request.shown_url}"
        if advice := _advice(request, cause):
            return Halt(f"{who} answered {fault}. {advice}; the same command then resumes.")
        if (fault.wait or 0) > LONGEST_WAIT:
            return Halt(f"{who} asks for a wait of {fault.wait:,.0f} s ({fault}). Run the same command then.")
        allowed = TRIES.get(cause, 1)
        # Patience is for a server that is known to work.
        if len(traffic.failed) >= 4 or (cause is Cause.UNREACHABLE and not traffic.replies):
            allowed = min(allowed, 3)
        if tries[cause] < allowed:
            return None
        if cause is Cause.UNREACHABLE:
            return Halt(
                f"Cannot reach {who}: {fault}. Start the server, or check the address in the URI or in "
                f"{model.provider.addresses[0]}; the same command then resumes."
            )
        traffic.failed.add(hash((request.body, request.seed)))
        if len(traffic.failed) >= self._slots + OUTAGE:
            return Halt(
                f"{who} failed {len(traffic.failed)} calls in a row, the last with {fault}. "
                "Once that is put right, the same command resumes."
            )
        again = f" {tries.total()} times" if tries.total() > 1 else ""
        return OutsideError(f"{who} failed{again}: {fault}.{_CASE_ADVICE.get(cause, '')}")


def _read_as(request: Request, base: str, name: str) -> Request:
    model, body = request.model, request.body
    if name != model.name:
        body = compact(json.loads(body) | {"model": name}).encode()
    return replace(request, model=replace(model, base=base, name=name), body=body)


def _setting(body: dict[str, object], option: str) -> str:
    """A server may refuse only some values of an option, or refuse it only beside tools."""
    return json.dumps([body.get(option), bool(body.get("tools"))])


def _known_refusal(request: Request, traffic: ModelTraffic) -> Fault | None:
    """A client's own request is always sent, as it would be in production."""
    if not traffic.refused or (request.from_client and not request.adaptable):
        return None
    body = json.loads(request.body)
    for option, faults in traffic.refused.items():
        fault = faults.get(_setting(body, option))
        if fault and (option in body or (request.adaptable and adapted(body, option) not in (None, body))):
            return fault.with_traceback(None)
    return None


def _rejected(request: Request, fault: Fault) -> Reply:
    """A client gets the refusal as its provider gave it. For any other request, this raises RefusedOption."""
    uri, option = request.model.uri, fault.option
    name = "" if option is None else option.field if request.from_client else option.setting or option.field
    message = (
        f"{uri} refuses `{name}` ({fault})." if name else f"{uri} at {request.shown_url} failed: {fault}."
    )
    if not request.from_client:
        raise RefusedOption(message + (_IN_PRODUCTION if request.as_in_production else ""), name) from None
    assert fault.reply
    return replace(fault.reply, rejection=message, refused_option=name, usd=0.0)


def _advice(request: Request, cause: Cause) -> str | None:
    """What to do about a fault that no retry and no other request can escape."""
    model, provider = request.model, request.model.provider
    if cause is Cause.MODEL and request.as_in_production and model.readings:
        mend = (
            "Write a slash in the name as %2F"
            if model.names_host
            else f"End {provider.addresses[0]} with /v1"
        )
        return f"The reference runtime reads the address so, and production would fail too. {mend}"
    hint = provider.unknown_model.format(name=model.name)
    keys = " or ".join(dict(provider.keys)) or "whether this server needs a key"
    return {
        Cause.KEY: f"Check {keys}, and that the key may use this model",
        Cause.ACCOUNT: "Add credit to the account or raise its limit",
        Cause.DAILY_QUOTA: "The day's quota is used up. Raise it, or wait for the next day",
        Cause.MODEL: f"Check the model's name and the address ({provider.addresses[0]}){hint and ', '}{hint}",
    }.get(cause)
