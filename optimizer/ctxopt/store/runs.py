"""Runs: each one's journal, spending and final record."""

import time
import uuid
from dataclasses import dataclass

from ctxopt.core.jsontext import Json, digest
from ctxopt.store.database import Database


@dataclass(frozen=True, slots=True)
class RunInfo:
    id: str
    kind: str
    started: float  # Unix time
    finished: float | None
    sent: int
    usd: float


class Run:
    """A `core.protocols.Journal` that also keeps what the run has spent, across resumes.

    Two commands may run the same run at once. They share its journal for as long as they decide alike;
    then the slower one takes a branch of its own, so that neither reads a mix of two histories.
    """

    def __init__(self, database: Database, name: str, kind: str, fresh: bool) -> None:
        self._database = database
        with database.transaction():
            self.id = self._find_or_start(name, kind, fresh)
            [row] = database.query("SELECT branch, fresh_after, sent, usd FROM runs WHERE id = ?", self.id)
            rows = database.query("SELECT data FROM journal WHERE branch = ? ORDER BY position", row[0])
        self._entries: list[str] = [data for (data,) in rows]
        self._branch: str = row[0]
        self.fresh_after: int | None = row[1]  # in a --fresh run, the last reply bought before it
        self.sent: int = row[2]
        self.usd: float = row[3]

    def _find_or_start(self, name: str, kind: str, fresh: bool) -> str:
        query = self._database.query
        earlier = query("SELECT id, finished, fresh_after FROM runs WHERE name = ? ORDER BY rowid", name)
        if earlier:
            last, finished, fresh_after = earlier[-1]
            if not fresh or (finished is None and fresh_after is not None):
                return str(last)
        branch = uuid.uuid4().hex
        new = digest(name, branch)[:12] if query("SELECT 1 FROM runs WHERE id = ?", name) else name
        query(
            "INSERT INTO runs (id, name, kind, started, branch, fresh_after) "
            "VALUES (?, ?, ?, ?, ?, (SELECT coalesce(max(id), 0) FROM replies) + ?)",
            *(new, name, kind, time.time(), branch, 0 if fresh else None),
        )
        return new

    def entries(self) -> list[Json]:
        return [self._database.unpack(data) for data in self._entries]

    def append(self, entry: Json) -> None:
        data, query = self._database.pack(entry), self._database.query
        place = (self._branch, len(self._entries))
        with self._database.transaction():
            taken = query("SELECT data FROM journal WHERE branch = ? AND position = ?", *place)
            if not taken:
                query("INSERT INTO journal VALUES (?, ?, ?, ?)", *place, self.id, data)
            elif taken != [(data,)]:
                self._branch = uuid.uuid4().hex
                for position, own in enumerate([*self._entries, data]):
                    query("INSERT INTO journal VALUES (?, ?, ?, ?)", self._branch, position, self.id, own)
                query("UPDATE runs SET branch = ? WHERE id = ?", self._branch, self.id)
        self._entries.append(data)

    def spend(self, usd: float) -> None:
        """Count one call."""
        self._database.query("UPDATE runs SET sent = sent + 1, usd = usd + ? WHERE id = ?", usd, self.id)
        self.sent += 1
        self.usd += usd

    def finish(self, record: Json) -> None:
        """Keep what `ctxopt report` needs. The run can still be continued, and finished again."""
        data, query = self._database.pack(record), self._database.query
        with self._database.transaction():
            query("UPDATE runs SET finished = ?, branch = ? WHERE id = ?", time.time(), self._branch, self.id)
            query("REPLACE INTO records VALUES (?, ?)", self.id, data)
