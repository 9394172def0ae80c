"""Runs: each one's journal, spending and final record."""

import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ctxopt.core.errors import RunOutdated
from ctxopt.core.jsontext import Json, digest
from ctxopt.store.database import Damaged, Database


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

    def __init__(self, database: Database, name: str, kind: str, fresh: bool, identity: Json) -> None:
        """`identity` is kept for a later run, to say how it differs from this one."""
        self._database, self._name, self._kind, self._identity = database, name, kind, identity
        query = database.query
        with database.transaction():
            earlier = query("SELECT id, finished, fresh_after FROM runs WHERE name = ? ORDER BY rowid", name)
            last, finished, fresh_after = earlier[-1] if earlier else (None, None, None)
            self.is_new = not last or (fresh and (finished is not None or fresh_after is None))
            if self.is_new:
                [(mark,)] = query("SELECT coalesce(max(id), 0) FROM replies")
                last = self._insert(mark if fresh else None)
            self._open(str(last))

    def start_again(self, sent: int, usd: float) -> None:
        """Become a new run of the same name, to which this much of the old one's spending moves."""
        with self._database.transaction():
            old, new = self.id, self._insert(self.fresh_after)
            move = "UPDATE runs SET sent = sent + ?, usd = usd + ? WHERE id = ?"
            self._database.query(move, -sent, -usd, old)
            self._database.query(move, sent, usd, new)
            self._open(new)
        self.begin_requests()

    def _insert(self, fresh_after: int | None) -> str:
        name, branch, query = self._name, uuid.uuid4().hex, self._database.query
        new = digest(name, branch)[:12] if query("SELECT 1 FROM runs WHERE id = ?", name) else name
        query(
            "INSERT INTO runs (id, name, kind, started, branch, fresh_after, identity) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(new, name, self._kind, time.time(), branch, fresh_after, self._database.pack(self._identity)),
        )
        return new

    def _open(self, id: str) -> None:
        query, self.id = self._database.query, id
        [row] = query("SELECT branch, fresh_after, sent, usd, started FROM runs WHERE id = ?", id)
        rows = query("SELECT data FROM journal WHERE branch = ? ORDER BY position", row[0])
        self._entries: list[str] = [data for (data,) in rows]
        self._branch: str = row[0]
        self.fresh_after: int | None = row[1]  # in a --fresh run, the last reply bought before it
        self.sent: int = row[2]
        self.usd: float = row[3]
        self.started: float = row[4]
        self._requests: dict[str, str] = dict(query("SELECT key, data FROM requests WHERE run = ?", id))
        self._unsaved: list[tuple[str, str]] = []
        self._saved = 0
        self.lacks_requests = bool(self.sent and not self._requests)  # as in format 1, or after no cap

    def others(self) -> Iterator[tuple[str, Json]]:
        """The id and identity of each other run of this kind, the latest first. Format 1 kept no identity."""
        sql = "SELECT id, identity FROM runs WHERE kind = ? AND id != ? ORDER BY rowid DESC"
        for id, identity in self._database.query(sql, self._kind, self.id):
            with suppress(Damaged):
                yield id, identity and self._database.unpack(identity)

    def requests(self, key: str) -> Json:
        """What an earlier command of this run noted under `key`, or None."""
        with suppress(Damaged, KeyError):
            return self._database.unpack(self._requests[key])

    def begin_requests(self) -> None:
        """Mark that requests are noted from the first call on. A paid call may leave none to note."""
        self._database.query("REPLACE INTO requests VALUES (?, '', ?)", self.id, self._database.pack([]))
        self.lacks_requests = False

    def note_requests(self, key: str, requests: Json) -> None:
        """Saved in batches that grow to 64, since a commit for each case would slow a fast provider."""
        self._unsaved.append((key, self._database.pack(requests)))
        if len(self._unsaved) >= min(self._saved, 64):
            self.save_requests()

    def save_requests(self) -> None:
        batch, self._unsaved = self._unsaved, []
        self._saved += len(batch)
        with self._database.transaction():
            for key, data in batch:
                self._database.query("REPLACE INTO requests VALUES (?, ?, ?)", self.id, key, data)

    def entries(self) -> list[Json]:
        try:
            return [self._database.unpack(data) for data in self._entries]
        except Damaged:
            raise RunOutdated("its journal is damaged") from None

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
            self.save_requests()
