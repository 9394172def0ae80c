"""The gateway: a loopback address that stands in for the providers, so that any client's calls are metered.

async with Gateway(meter) as gateway:
    with gateway.admit(calls) as entry:
        ...  # run the agent with `entry.env` added to its environment
    if entry.problem:
        raise entry.problem
"""

import asyncio
import json
import secrets
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from ctxopt.core.errors import AgentFailure, CtxoptError, OutsideError
from ctxopt.models.case_calls import CaseCalls
from ctxopt.models.forwarding import Answer, Incoming, forward
from ctxopt.models.meter import Meter
from ctxopt.models.wire import STAND_IN_KEY

if TYPE_CHECKING:
    from aiohttp import web

MAX_REQUEST = 64_000_000  # bytes

# The official clients, the reference runtime, LangChain, LlamaIndex and LiteLLM read these between them.
_ADDRESSES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
    "ollama": ("OLLAMA_BASE_URL", "OLLAMA_API_BASE", "OLLAMA_HOST"),
}


@dataclass(slots=True)
class _Visit:
    """One outcome's use of a pass. A late reply to one outcome cannot touch the next."""

    calls: CaseCalls
    problem: CtxoptError | None = None
    timed_out: dict[bytes, OutsideError] = field(default_factory=dict)  # by request, until it is answered
    open_calls: int = 0
    since: float = 0.0
    waited: float = 0.0

    @contextmanager
    def waiting(self) -> Iterator[None]:
        if not self.open_calls:
            self.since = time.monotonic()
        self.open_calls += 1
        try:
            yield
        finally:
            self.open_calls -= 1
            if not self.open_calls:
                self.waited += time.monotonic() - self.since


class Pass:
    """One process's way in. Its token is part of the address, since Ollama's clients send no key."""

    def __init__(self, gateway: "Gateway", calls: CaseCalls, models: Mapping[tuple[str, str], str]) -> None:
        self.token = secrets.token_hex(16)
        self.models = models
        self.visit = _Visit(calls)
        self._gateway = gateway

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._gateway.passes.pop(self.token, None)

    def rebind(self, calls: CaseCalls) -> None:
        """Charge later calls to `calls`, and start `problem` and `waited` afresh."""
        self.visit = _Visit(calls)

    @property
    def env(self) -> dict[str, str]:
        """What to add to the process's environment. It replaces the real keys."""
        host = self._gateway.host
        found = {"OPENAI_API_KEY": STAND_IN_KEY, "ANTHROPIC_API_KEY": STAND_IN_KEY}
        for provider, names in _ADDRESSES.items():
            found |= dict.fromkeys(names, f"http://{host}/{self.token}/{provider}")
        return found | dict.fromkeys(("no_proxy", "NO_PROXY"), _no_proxy())

    @property
    def problem(self) -> CtxoptError | None:
        """An OutsideError, Halt, CapReached or InputError that a call met, whatever the agent made of it."""
        return self.visit.problem or next(iter(self.visit.timed_out.values()), None)

    @property
    def waited(self) -> float:
        """Seconds so far with a call in the meter, which are not the agent's own."""
        visit = self.visit
        return visit.waited + (time.monotonic() - visit.since if visit.open_calls else 0.0)


class Gateway:
    """It opens its port on first use."""

    def __init__(self, meter: Meter) -> None:
        self.passes: dict[str, Pass] = {}
        self._meter = meter
        self._socket: socket.socket | None = None
        self._started: asyncio.Task[web.ServerRunner] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self.passes.clear()
        started, self._started, self._socket = self._started, None, None
        if started:
            await (await started).cleanup()

    @property
    def host(self) -> str:
        """127.0.0.1:PORT"""
        if self._socket is None:
            self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
            self._started = asyncio.create_task(self._serve(self._socket))
        return f"127.0.0.1:{self._socket.getsockname()[1]}"

    def admit(self, calls: CaseCalls, models: Mapping[tuple[str, str], str] | None = None) -> Pass:
        """`models` gives the URI that answers for a (provider, model name), ahead of any --model."""
        entry = Pass(self, calls, models or {})
        self.passes[entry.token] = entry
        return entry

    async def _serve(self, listening: socket.socket) -> "web.ServerRunner":
        from aiohttp import web

        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, listening, backlog=1024).start()
        return runner

    async def _handle(self, request: "web.BaseRequest") -> "web.Response":
        from aiohttp import web

        token, provider, path = [*request.path[1:].split("/", 2), "", ""][:3]
        entry = self.passes.get(token)
        if entry is None or provider not in _ADDRESSES:
            answer = _refusal(provider, 401, "this address lacks a current token of the gateway.")
        else:
            visit = entry.visit
            try:
                body = await request.clone(client_max_size=MAX_REQUEST).read()
            except web.HTTPRequestEntityTooLarge:
                answer = _refusal(provider, 413, f"the request is over {MAX_REQUEST // 10**6} MB.")
            else:
                query = request.rel_url.raw_query_string
                incoming = Incoming(provider, request.method, f"/{path}", query, request.headers, body)
                answer = await self._answer(incoming, visit, entry.models)
        response = web.Response(
            status=answer.status,
            body=answer.body.encode(errors="replace"),
            # The meter has done all the retrying that is worth doing.
            headers={"content-type": f"{answer.content_type}; charset=utf-8", "x-should-retry": "false"},
        )
        # A client that outlives one `asyncio.run` would fail on a connection kept from that closed loop.
        response.force_close()
        return response

    async def _answer(
        self, incoming: Incoming, visit: _Visit, models: Mapping[tuple[str, str], str]
    ) -> Answer:
        started = time.monotonic()
        try:
            if visit.problem:  # the outcome is lost, so nothing more is bought for it
                return _refusal(incoming.provider, 424, str(visit.problem))
            with visit.waiting():
                answer = await forward(incoming, self._meter, visit.calls, models)
            visit.timed_out.pop(incoming.body, None)
            return answer
        except AgentFailure as failure:
            return _refusal(incoming.provider, 400, str(failure))
        except RecursionError:
            return _refusal(incoming.provider, 400, "the request is nested too deeply.")
        except Exception as caught:
            # Even a bug of ours must not be scored as the agent's failure.
            error = (
                caught
                if isinstance(caught, CtxoptError)
                else OutsideError(f"The gateway failed: {caught!r}.")
            )
            # A reason to stop the command outranks one case's error.
            if visit.problem is None or isinstance(visit.problem, OutsideError):
                visit.problem = error
            return _refusal(incoming.provider, 424, str(error))
        except asyncio.CancelledError:
            if _timed_out(incoming, time.monotonic() - started):
                visit.timed_out[incoming.body] = OutsideError(
                    "The agent's client gave up waiting for a model's reply. Raise its timeout."
                )
            raise


def _timed_out(incoming: Incoming, seconds: float) -> bool:
    """A client may also hang up because it has lost interest, but only the official ones let us tell."""
    try:
        return seconds >= 0.8 * float(incoming.headers["x-stainless-read-timeout"])
    except (KeyError, ValueError):
        return True


def _refusal(provider: str, status: int, reason: str) -> Answer:
    message = f"ctxopt: {reason}"
    error = message if provider == "ollama" else {"type": "ctxopt_gateway", "message": message}
    return Answer(json.dumps({"type": "error", "error": error}), status)


def _no_proxy() -> str:
    """A proxy cannot reach our loopback address."""
    from urllib.request import getproxies_environment

    given = getproxies_environment().get("no")
    return given if given == "*" else ",".join(filter(None, [given, "127.0.0.1"]))
