"""The cluster's workers: found, given the agent, and replaced as they come and go."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, TypeAlias

from ctxopt.core.errors import CtxoptError, Halt, InputError
from ctxopt.runners.cluster.channel import Lost
from ctxopt.runners.cluster.link import SILENCE, Link

if TYPE_CHECKING:
    from distributed import Client

CONNECT = 10.0  # seconds to reach the scheduler
PATIENCE = 120.0  # seconds to wait while there is no worker
ROLL_CALL = 1.0  # seconds between looks at the scheduler's list
STRAGGLERS = 3.0  # seconds that work waits for the other workers, once one is ready
FALSE_STARTS = 3  # of one worker in a row

_DISTRIBUTION = "agentscript-ctxopt"
_INSTALL = 'In a clone of ctxopt, run: pip install ".[dask]"'

Prepare: TypeAlias = Callable[[Link], Awaitable[None]]


class Fleet:
    """`prepare` readies a new worker."""

    def __init__(self, address: str, prepare: Prepare) -> None:
        self.address = address
        self.threads: dict[str, int] = {}  # of each worker that the scheduler lists
        self._prepare = prepare
        self._client: Client | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._listener: asyncio.Task[None] | None = None
        self._links: dict[str, Link] = {}
        self.ready: list[Link] = []
        self._changed = asyncio.Event()
        self._problem: CtxoptError | None = None

    async def connect(self) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError(f"--cluster needs the `dask` extra. {_INSTALL}") from None
        for name in ("distributed", "distributed.client"):  # what matters is said here, once
            logging.getLogger(name).setLevel(logging.CRITICAL)
        try:
            self._client = Client(self.address, asynchronous=True, timeout=CONNECT, set_as_default=False)  # type: ignore[no-untyped-call]
            await self._client
            await self._call_roll()
        except OSError:
            raise Halt(
                f"Cannot reach a Dask scheduler at {self.address}. Start one with `dask scheduler`, or check "
                "the address; the same command then resumes."
            ) from None
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(
                f"--cluster {self.address}: {str(error).rstrip('.')}. Give the scheduler's address, such as "
                "tcp://HOST:8786."
            ) from None

    async def pick(self, load: Callable[[Link], float]) -> Link:
        """The ready worker with the least load. Workers are first set up when one is wanted."""
        self._listener = self._listener or asyncio.create_task(self._watch())
        while not (self.ready or self._problem):
            self._changed.clear()
            try:
                # Sending a large workspace takes as long as it takes.
                await asyncio.wait_for(self._changed.wait(), None if self.threads else PATIENCE)
            except TimeoutError:
                raise Halt(
                    f"The cluster has had no worker for {PATIENCE:g} s. Start one with `dask worker "
                    f"{self.address}`; the same command then resumes."
                ) from None
        if self._problem:
            raise self._problem
        return min(self.ready, key=load)

    async def _call_roll(self) -> None:
        assert self._client
        async with asyncio.timeout(SILENCE):
            threads = await self._client.nthreads()  # type: ignore[no-untyped-call]
        if not threads and (self.threads or not self._listener):
            logging.getLogger("ctxopt").warning("Waiting for a worker to join %s.", self.address)
        if bool(threads) != bool(self.threads):
            self._changed.set()
        self.threads = threads

    async def _watch(self) -> None:
        try:
            while True:
                for address in self.threads.keys() - self._tasks.keys():
                    self._tasks[address] = asyncio.create_task(self._employ(address))
                await asyncio.sleep(ROLL_CALL)
                await self._call_roll()
                for address in self._tasks.keys() - self.threads.keys():
                    await _cancel(self._tasks.pop(address))
        except Exception:  # a client that has lost its scheduler raises several kinds
            self.fail(
                Halt(f"The scheduler at {self.address} has gone. Start it again; the same command resumes.")
            )
            await _cancel(*self._tasks.values())

    async def _employ(self, address: str) -> None:
        """Keep a process of ours on this worker for as long as the scheduler lists it."""
        assert self._client
        false_starts = 0
        try:
            while false_starts < FALSE_STARTS:
                link = self._links[address] = Link(self._client, address, self.threads.get(address, 1))
                false_starts = 0 if await self._serve(link) else false_starts + 1
                await asyncio.sleep(2 * ROLL_CALL)  # if the Dask worker itself has died, this is cancelled
            raise Halt("it cannot be reached, or ctxopt's process ends as it starts. See the worker's log.")
        except CtxoptError as error:
            self.fail(blame(link, error))
        except Exception as error:
            self.fail(blame(link, Halt(f"Dask could not run ctxopt: {error!r}.")))

    async def _serve(self, link: Link) -> bool:
        """Until the worker is lost. Whether it ever became ready."""
        tasks: list[asyncio.Task[None]] = []
        try:
            await _check_version(link)
            if reason := await link.start():
                raise Halt(f"ctxopt's process cannot start: {reason}.")
            tasks = [asyncio.create_task(work) for work in (link.push(), link.pull(), self._enlist(link))]
            await asyncio.gather(*tasks)
        except Lost:
            pass
        finally:
            if was_ready := link in self.ready:
                self.ready.remove(link)
            await link.channel.close()
            await _cancel(*tasks)
        return was_ready

    async def _enlist(self, link: Link) -> None:
        await self._prepare(link)
        self.ready.append(link)
        if len(self.ready) < len(self.threads):  # or the first to be ready would get every waiting case
            await asyncio.sleep(STRAGGLERS)
        self._changed.set()

    def fail(self, problem: CtxoptError) -> None:
        """No worker is picked from now on."""
        self._problem = self._problem or problem
        self._changed.set()

    async def close(self) -> None:
        """A worker that is not told ends our process there by itself, when its lease runs out."""
        if self._listener:
            await _cancel(self._listener)
        with suppress(TimeoutError):
            stops = (self._links[address].stop() for address in self._links.keys() & self.threads.keys())
            await asyncio.wait_for(asyncio.gather(*stops, return_exceptions=True), 2)
        await _cancel(*self._tasks.values())
        if self._client:
            with suppress(OSError):
                await self._client.close(timeout=2)  # type: ignore[no-untyped-call]


def blame(link: Link, error: CtxoptError) -> CtxoptError:
    """The same error, naming the worker, unless it has come back from naming one."""
    return error if str(error).startswith("On worker ") else type(error)(f"On worker {link.address}: {error}")


async def _check_version(link: Link) -> None:
    """With a function of the standard library, which a worker without ctxopt can run."""
    try:
        theirs = await link.ask_dask(version, _DISTRIBUTION)
    except PackageNotFoundError:
        raise InputError(f"ctxopt is not installed. {_INSTALL}") from None
    if theirs != (ours := version(_DISTRIBUTION)):
        raise InputError(f"ctxopt is at version {theirs}, and here at {ours}. Install the same on both.")


async def _cancel(*tasks: "asyncio.Task[None]") -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
