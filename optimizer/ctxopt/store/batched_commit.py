"""Replies that arrive in one turn of the event loop share a commit, which is most of what storing costs."""

import asyncio
from collections.abc import Callable

from ctxopt.store.database import Database
from ctxopt.store.reply import Reply


class BatchedCommit:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: list[tuple[Callable[[], Reply], asyncio.Future[Reply]]] = []

    async def commit(self, keep: Callable[[], Reply]) -> Reply:
        """`keep` is run even if the caller is cancelled meanwhile, since the reply is paid for."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._commit_all)
        kept: asyncio.Future[Reply] = loop.create_future()
        self._waiting.append((keep, kept))
        return await kept

    def _commit_all(self) -> None:
        batch, self._waiting = self._waiting, []
        results: list[Reply | Exception]
        try:
            with self._database.transaction():
                results = [keep() for keep, _ in batch]
        except Exception as error:
            results = [error] * len(batch)
        for (_, kept), result in zip(batch, results, strict=True):
            if kept.cancelled():
                continue
            if isinstance(result, Exception):
                kept.set_exception(result)
            else:
                kept.set_result(result)
