import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from ctxopt.core.errors import InputError
from ctxopt.core.secrets import Secrets
from ctxopt.store.reply import Reply
from ctxopt.store.store import Store

REPLY = Reply("openai://m", "{}", text="é \ud800 \0", usd=0.5, version="v1", created=1.0)

WRITER = """
import os, sys
from pathlib import Path
from ctxopt.store.reply import Reply
from ctxopt.store.store import Store

store = Store(Path(sys.argv[1]))
run = store.run("shared", "eval")
for number in range(100):
    store.keep(f"{sys.argv[2]} {number}", Reply("m", "{}", text="yes", usd=1.0), run)
os.kill(os.getpid(), 9)
"""


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / ".ctxopt") as opened:
        yield opened


def test_a_reply_comes_back_whole_in_a_later_command(store):
    store.keep("key", REPLY)
    with Store(store.folder) as later:
        assert (later.reply("key"), later.reply("other")) == (REPLY, None)
        assert (later.reply("key", version="v1"), later.reply("key", version="v2")) == (REPLY, None)
        assert later.reply("key", after=later.mark()) is None


def test_commands_share_a_new_folder_and_kill_9_loses_nothing(tmp_path):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / "state", name]) for name in "abc"]
    assert [writer.wait() for writer in writers] == [-9] * 3
    with Store(tmp_path / "state") as store:
        assert all(store.reply(f"{name} {number}") for name in "abc" for number in range(100))
        assert [(run.sent, run.usd) for run in store.runs()] == [(300, 300.0)]


def test_a_newer_format_is_refused_by_name_and_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store.db")) as newer:
        newer.execute("PRAGMA user_version = 7")
    before = (tmp_path / "store.db").read_bytes()
    with pytest.raises(
        InputError, match=r"store format 7, written by a newer ctxopt; this one reads format 2"
    ):
        Store(tmp_path)
    assert (tmp_path / "store.db").read_bytes() == before


def test_a_file_that_is_no_store_is_named_and_left_alone(tmp_path):
    (tmp_path / "store.db").write_text("my notes\n" * 100)
    with pytest.raises(InputError, match=r"store\.db is damaged or is not a ctxopt store"):
        Store(tmp_path)
    assert (tmp_path / "store.db").read_text() == "my notes\n" * 100
    with pytest.raises(InputError, match="is not a folder"):
        Store(tmp_path / "store.db")


def test_another_programs_database_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store.db")) as theirs:
        theirs.execute("CREATE TABLE orders (id)")
    before = (tmp_path / "store.db").read_bytes()
    with pytest.raises(InputError, match="is not a ctxopt store"):
        Store(tmp_path)
    assert (tmp_path / "store.db").read_bytes() == before


def test_the_folder_hides_itself_from_git_and_nothing_else(store, tmp_path):
    assert (store.folder / ".gitignore").read_text() == "*\n"
    Store(tmp_path).close()
    assert (tmp_path / ".gitignore").read_text() == "/store.db*\n/.gitignore\n"


def test_a_secret_is_masked_on_disk_and_whole_for_a_command_that_has_read_it(tmp_path):
    secrets = Secrets()
    secrets.add("TOKEN", "hunter2-hunter2")
    with Store(tmp_path, secrets) as store:
        store.keep("key", Reply("m", "hunter2-hunter2", text="it is hunter2-hunter2"))
        store.recordings.put("GET hunter2-hunter2", {"body": "hunter2-hunter2"})
        store.run("run", "eval").finish(["hunter2-hunter2"])
        assert store.reply("key").text == "it is hunter2-hunter2"
        assert store.recordings.get("GET hunter2-hunter2") == {"body": "hunter2-hunter2"}
        assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.iterdir())
    with Store(tmp_path) as store:
        assert store.record() == ["[env:TOKEN]"]


def test_a_run_resumes_with_its_journal_and_its_spending(store):
    run = store.run("run", "search")
    run.append({"step": 1})
    store.keep("key", REPLY, run)
    again = store.run("run", "search")
    assert (again.id, again.entries(), again.sent, again.usd) == ("run", [{"step": 1}], 1, 0.5)


def test_fresh_begins_a_new_run_unless_a_fresh_one_is_unfinished(store):
    store.run("run", "search").finish("old")
    fresh = store.run("run", "search", fresh=True)
    assert store.run("run", "search", fresh=True).id == fresh.id != "run"
    fresh.finish("new")
    assert store.run("run", "search").id == fresh.id
    assert store.run("run", "search", fresh=True).id not in ("run", fresh.id)
    assert (store.record("run"), store.record()) == ("old", "new")


def test_two_commands_on_one_run_never_mix_their_histories(store):
    first, second = store.run("run", "search"), store.run("run", "search")
    for run, entry in ((first, "same"), (second, "same"), (first, "a"), (second, "b"), (first, "a2")):
        run.append(entry)
    assert store.run("run", "search").entries() == ["same", "b"]
    first.finish(None)
    assert store.run("run", "search").entries() == ["same", "a", "a2"]


@pytest.mark.parametrize(
    ("prefix", "message"),
    [
        (None, "no finished search, eval or playbook run"),
        ("x", "no run 'x'"),
        ("ab", "2 runs start with"),
        ("abc", "not finished"),
    ],
)
def test_a_record_that_cannot_be_given_says_why(store, prefix, message):
    for name in ("abc", "abd"):
        store.run(name, "eval")
    with pytest.raises(InputError, match=message):
        store.record(prefix)


def test_looks_at_a_holdout_are_counted_once_a_run(store):
    looks = [("abcd", "one"), ("abcd", "one"), ("abxy", "two"), ("pqrs", "three")]
    assert [store.consult(list(keys), run) for keys, run in looks] == [1, 1, 2, 1]
