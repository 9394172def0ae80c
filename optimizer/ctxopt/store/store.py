"""The store: what has been paid for, recorded and decided."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import msgspec

from ctxopt.core.errors import InputError
from ctxopt.core.files import shown
from ctxopt.core.jsontext import Json, digest
from ctxopt.core.secrets import Secrets
from ctxopt.store.claims import Claims
from ctxopt.store.database import FILE, Damaged, Database
from ctxopt.store.reply import Reply
from ctxopt.store.runs import Run, RunInfo

# Format 1 stored a reply as a list of these, and then its seal.
_FORMAT_1_FIELDS = (
    *("model", "body", "status", "content_type", "text", "tool_calls", "failure"),
    *("prompt_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"),
    *("estimated", "cut_short", "usd", "seconds", "version", "created"),
)


class Recordings:
    """A `core.protocols.Recordings`. Keys are hashed, since they may hold secrets."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str) -> Json:
        rows = self._database.query("SELECT data FROM recordings WHERE key = ?", digest(key))
        if not rows:
            raise KeyError(key)
        try:
            return self._database.unpack(rows[0][0])
        except Damaged:
            raise KeyError(key) from None

    def put(self, key: str, result: Json) -> None:
        data = self._database.pack(result)
        self._database.query("REPLACE INTO recordings VALUES (?, ?, ?)", digest(key), time.time(), data)


class Store:
    def __init__(self, folder: Path, secrets: Secrets | None = None) -> None:
        self.folder = folder
        self.database = Database(folder, secrets or Secrets())
        self.recordings = Recordings(self.database)
        self.claims = Claims(folder / f"{FILE}-claims")
        self.damaged = False  # a reply was found so, and passed over

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.claims.close()
        self.database.close()

    def reply(
        self, key: str, *, after: int = 0, version: str | None = None, created: float | None = None
    ) -> Reply | None:
        """The newest reply under `key` that was bought after the mark `after`, unless it is blank or damaged.

        `version` asks for one from that model, and `created` for the very one that an old `Call` shows.
        """
        rows = self.database.query(
            "SELECT data FROM replies WHERE key = ? AND id > ? AND version = coalesce(?, version) "
            "AND created = coalesce(?, created) ORDER BY id DESC LIMIT 1",
            *(key, after, version and digest(version), created),
        )
        if not rows:
            return None
        try:
            stored = self.database.unpack(rows[0][0])
            if isinstance(stored, list):
                values, seal = stored[: len(_FORMAT_1_FIELDS)], stored[len(_FORMAT_1_FIELDS) :]
                named = dict(zip(_FORMAT_1_FIELDS, values, strict=True))
            else:
                named, seal = stored["reply"], stored["seal"]
                values = named
            reply = msgspec.convert(named, Reply)
        except (Damaged, ValueError, LookupError, TypeError):
            self.damaged = True
            return None
        return reply if not reply.is_blank and (not seal or seal == [digest(values)]) else None

    def keep(
        self,
        key: str,
        reply: Reply,
        run: Run | None = None,
        *,
        after: int = 0,
        version: str | None = None,
        unusable: Reply | None = None,
    ) -> Reply:
        """Store a reply and charge it to `run`, both or neither.

        If another command bought the same meanwhile, its reply stands and is returned, so that both see
        what a later command will see. `unusable` is a stored reply that this one is to replace.
        """
        values = {name: getattr(reply, name) for name in Reply.__match_args__}
        # Once a masked variable has changed, unmasking gives a reply that the model never made.
        seal = [digest(values)] if self.database.secrets.mask(values) != values else []
        data = self.database.pack({"reply": values, "seal": seal})
        with self.database.transaction():
            rival = self.reply(key, after=after, version=version)
            rival = None if rival == unusable else rival
            if not rival:
                self.database.query(
                    "INSERT INTO replies VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                    key,
                    self.database.secrets.mask(reply.model),
                    *(digest(reply.version), reply.created, reply.usd, data),
                )
            if run:
                run.spend(reply.usd or 0.0)
        return rival or reply

    def mark(self) -> int:
        """A point in the order of purchases: pass it as `after` to ignore everything bought so far."""
        return int(self.database.query("SELECT coalesce(max(id), 0) FROM replies")[0][0])

    def run(self, id: str, kind: str, *, fresh: bool = False, identity: Json = None) -> Run:
        """Resume the latest run begun as `id`, or begin one.

        With `fresh`, only an unfinished fresh run is resumed. Otherwise a new one begins, under a new
        `Run.id`, and the old one keeps its record.
        """
        return Run(self.database, id, kind, fresh, identity)

    def runs(self) -> list[RunInfo]:
        """Newest first."""
        rows = self.database.query(
            "SELECT id, kind, started, finished, sent, usd FROM runs "
            "ORDER BY coalesce(finished, started) DESC"
        )
        return [RunInfo(*row) for row in rows]

    def record(self, prefix: str | None = None) -> Json:
        """The record of the run whose id starts so; by default, the last to finish that has a report."""
        runs = self.runs()
        finished = [run for run in runs if run.finished and run.kind != "explain"]
        if prefix is None and not finished:
            raise InputError(
                f"{shown(self.folder)} has no finished search, eval or playbook run. Run one first, "
                "or give that run's folder with --state."
            )
        found = finished[:1] if prefix is None else [run for run in runs if run.id.startswith(prefix)]
        found = [run for run in found if run.id == prefix] or found
        if not found:
            raise InputError(
                f"{shown(self.folder)} has no run {prefix!r}. `ctxopt cache info` lists its runs."
            )
        if len(found) > 1:
            ids = ", ".join(run.id for run in found[:10])
            raise InputError(f"{len(found)} runs start with {prefix!r}: {ids}. Type more of the id.")
        rows = self.database.query("SELECT data FROM records WHERE run = ?", found[0].id)
        if not rows:
            raise InputError(f"Run {found[0].id} has not finished. Run its command again to resume it.")
        return self.database.unpack(rows[0][0])

    def consult(self, holdout_keys: Sequence[str], run_id: str) -> int:
        """Note that a run looked at these cases. Returns how many runs, it too, have seen half or more."""
        keys = {digest(key)[:12] for key in holdout_keys}
        if not keys:
            return 0
        self.database.query("REPLACE INTO consultations VALUES (?, ?)", run_id, " ".join(sorted(keys)))
        seen = self.database.query("SELECT data FROM consultations")
        return sum(2 * len(keys.intersection(data.split())) >= len(keys) for (data,) in seen)
