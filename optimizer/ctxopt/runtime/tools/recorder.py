"""Outside reads, made once and then replayed, so that every selection meets the same world."""

import asyncio
from collections.abc import Awaitable, Callable
from copy import deepcopy
from typing import TypeAlias

from ctxopt.core.errors import OutsideError
from ctxopt.core.jsontext import Json, digest
from ctxopt.core.protocols import Recordings
from ctxopt.core.secrets import Secrets

FORMAT = 1  # part of each key, so that no version meets another's recordings
PAUSES = (0.5, 2.0)  # seconds before each retry
LONGEST_PAUSE = 30.0

Read: TypeAlias = Callable[[], Awaitable[Json]]
Lasts: TypeAlias = Callable[[Json], bool]


class Transient(OutsideError):
    """A failure that may pass."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Recorder:
    def __init__(self, recordings: Recordings | None, secrets: Secrets, *, refresh: bool) -> None:
        self._recordings = recordings
        self._secrets = secrets
        self._refresh = refresh
        self._saved: set[str] = set()  # keys recorded by this command
        self._unsaved: dict[str, Json] = {}  # results that hold for this command only
        self._running: dict[str, asyncio.Task[Json]] = {}

    def key(self, *request: Json) -> str:
        """Masked before it is hashed, so that a new token finds the old recording."""
        return digest("outside read", FORMAT, self._secrets.mask(request))

    def replay(self, key: str) -> Json:
        """Raises KeyError when the read has to be made."""
        if key in self._unsaved:
            return deepcopy(self._unsaved[key])
        if self._recordings is None or (self._refresh and key not in self._saved):
            raise KeyError(key)
        return deepcopy(self._secrets.unmask(self._recordings.get(key)))

    async def record(self, key: str, read: Read, lasts: Lasts) -> Json:
        """`lasts` says whether a result is worth keeping for later commands."""
        try:
            return self.replay(key)
        except KeyError:
            if key not in self._running:
                self._running[key] = asyncio.create_task(self._make(key, read, lasts))
        # Shielded: other runs may be waiting for the same read when this one is cancelled.
        return deepcopy(await asyncio.shield(self._running[key]))

    async def _make(self, key: str, read: Read, lasts: Lasts) -> Json:
        try:
            result = await self.obtain(key, read, lasts)
        finally:
            del self._running[key]
        if self._recordings is not None and lasts(result):
            self._recordings.put(key, self._secrets.mask(result))
            self._saved.add(key)
        else:
            self._unsaved[key] = result
        return result

    async def obtain(self, key: str, read: Read, lasts: Lasts) -> Json:
        """A result that this recorder does not hold. A cluster's worker asks its coordinator instead."""
        return await retried(read)

    async def close(self) -> None:
        tasks = list(self._running.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def retried(read: Read) -> Json:
    for pause in PAUSES:
        try:
            return await read()
        except Transient as error:
            await asyncio.sleep(min(max(pause, error.retry_after), LONGEST_PAUSE))
    return await read()
