"""The SQLite file of a state folder: its format, its transactions and its failures."""

import errno
import json
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ctxopt.core.errors import CtxoptError, Halt, InputError
from ctxopt.core.files import shown
from ctxopt.core.jsontext import Json
from ctxopt.core.secrets import Secrets

FILE = "store.db"
FORMAT = 2
PATIENCE = 60.0  # seconds to wait for another command's write

# Replies are only ever added, so a larger id is a later purchase.
_FORMAT_1 = """
CREATE TABLE replies (id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL, model TEXT NOT NULL,
    version TEXT NOT NULL, created REAL NOT NULL, usd REAL, data TEXT NOT NULL);
CREATE INDEX replies_by_key ON replies (key);
CREATE TABLE recordings (key TEXT PRIMARY KEY, created REAL NOT NULL, data TEXT NOT NULL);
CREATE TABLE runs (id TEXT PRIMARY KEY, name TEXT NOT NULL, kind TEXT NOT NULL, started REAL NOT NULL,
    fresh_after INTEGER, branch TEXT NOT NULL, sent INTEGER NOT NULL DEFAULT 0, usd REAL NOT NULL DEFAULT 0,
    finished REAL);
CREATE TABLE records (run TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE, data TEXT NOT NULL);
CREATE TABLE journal (branch TEXT, position INTEGER, run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    data TEXT NOT NULL, PRIMARY KEY (branch, position));
CREATE TABLE consultations (run TEXT PRIMARY KEY, data TEXT NOT NULL)
"""
_FORMAT_2 = """
ALTER TABLE runs ADD COLUMN identity TEXT;
CREATE TABLE requests (run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, key TEXT NOT NULL,
    data TEXT NOT NULL, PRIMARY KEY (run, key))
"""
MIGRATIONS = (_FORMAT_1, _FORMAT_2)  # each leads from the format before it


class Damaged(InputError):
    """The file, or one row of it."""


class Database:
    """Safe across threads and processes. A commit survives `kill -9`; a power cut may undo the last few."""

    def __init__(self, folder: Path, secrets: Secrets) -> None:
        self.path = folder / FILE
        self.secrets = secrets
        self._lock = threading.RLock()
        _prepare(folder)
        with self._guard():
            self._connection = sqlite3.connect(
                self.path, timeout=PATIENCE, isolation_level=None, check_same_thread=False
            )
        self._connection.text_factory = partial(str, errors="replace")  # one bad byte costs one row
        try:
            self._set_up()
        except BaseException:
            self.close()
            raise

    def _set_up(self) -> None:
        found = self._format()
        with self._guard():
            self._use_write_ahead_log()
        self.query("PRAGMA synchronous = NORMAL")
        self.query("PRAGMA foreign_keys = ON")
        if found < FORMAT:
            with self.transaction():
                for migration in MIGRATIONS[self._format() :]:  # another command may have got here first
                    for statement in migration.split(";"):
                        self.query(statement)
                self.query(f"PRAGMA user_version = {FORMAT}")

    def _format(self) -> int:
        [(found, tables)] = self.query(
            "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version"
        )
        if tables and not found:
            raise self._damaged("its tables are another program's")
        if found > FORMAT:
            raise InputError(
                f"{shown(self.path)} is in store format {found}, written by a newer ctxopt; this one reads "
                f"format {FORMAT}. Upgrade ctxopt, or give another folder with --state."
            )
        return int(found)

    def _use_write_ahead_log(self) -> None:
        # SQLite reports "busy" here at once, without waiting, when two commands create the file together.
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def query(self, sql: str, *values: object) -> list[Any]:
        with self._guard():
            return self._connection.execute(sql, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Inside another, it is a part of that one."""
        with self._guard():
            if self._connection.in_transaction:
                yield
                return
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield

    def pack(self, value: Json) -> str:
        """Masked JSON, then a line with its checksum. It is ASCII, so that an unpaired surrogate survives."""
        text = json.dumps(self.secrets.mask(value), separators=(",", ":"))
        return f"{text}\n{_checksum(text)}"

    def unpack(self, packed: str) -> Json:
        """Raises Damaged. What format 1 wrote has no checksum."""
        text, checked, checksum = str(packed).partition("\n")
        try:
            if not text.isascii() or (checked and checksum != _checksum(text)):
                raise ValueError("a row has changed since it was written")
            return self.secrets.unmask(json.loads(text))
        except ValueError as error:
            raise self._damaged(error) from error

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.ProgrammingError:
                raise
            except sqlite3.DatabaseError as error:
                raise self._explain(error) from error

    def _explain(self, error: sqlite3.DatabaseError) -> CtxoptError:
        place, code = shown(self.path), _code(error)
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return Halt(f"Cannot write {place}: {error}. Free some disk space; the same command resumes.")
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return Halt(f"Another program keeps {place} locked. Once it ends, the same command resumes.")
        if code == sqlite3.SQLITE_CONSTRAINT:
            return Halt(f"This run was pruned from {place} while it ran. Run the command again.")
        if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM):
            return InputError(f"Cannot write {place}: {error}. Give a writable folder with --state.")
        return self._damaged(error)

    def _damaged(self, error: Exception | str) -> Damaged:
        return Damaged(
            f"{shown(self.path)} is damaged or is not a ctxopt store ({error}). Move it away to start "
            "again, or give another folder with --state. `sqlite3 FILE .recover` may save its replies."
        )


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _prepare(folder: Path) -> None:
    ignore = folder / ".gitignore"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not ignore.exists() or not ignore.stat().st_size:
            # `--state .` must not hide the user's project from git.
            theirs = [p for p in folder.iterdir() if p != ignore and not p.name.startswith(FILE)]
            shared = theirs and folder.name != ".ctxopt"
            ignore.write_text(f"/{FILE}*\n/.gitignore\n" if shared else "*\n")
    except (FileExistsError, NotADirectoryError) as error:
        raise InputError(f"{shown(folder)} is not a folder. Give a folder with --state.") from error
    except OSError as error:
        kind = Halt if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else InputError
        raise kind(
            f"Cannot write in {shown(folder)}: {error.strerror}. Fix that, or give --state."
        ) from error
