"""`ctxopt cache`."""

import json
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ctxopt.cli.main import app
from ctxopt.store.reply import Reply
from ctxopt.store.store import Store

DAY = 86400


def cache(*words):
    return CliRunner().invoke(app, ["cache", *words])


@pytest.fixture
def store(tmp_path, monkeypatch):
    """A run of 40 days ago on one model, and one of today on another, with a reply that --fresh replaced."""
    monkeypatch.chdir(tmp_path)
    with Store(Path(".ctxopt")) as store:
        with monkeypatch.context() as past:
            past.setattr(time, "time", lambda then=time.time() - 40 * DAY: then)  # noqa: B008
            old = store.run("old", "eval")
            store.keep(
                "a", Reply("openai://old", "x" * 500_000, text="a", usd=0.25, created=time.time()), old
            )
            store.recordings.put("read", 1)
            old.finish("old record")
        new = store.run("new", "search")
        for text in ("replaced", "newest"):
            store.keep(
                "b", Reply("openai://new", text, text="b", created=time.time()), new, after=store.mark()
            )
        new.append("decision")
        new.finish("new record")
        yield store


def test_info_shows_models_and_runs(store):
    found = json.loads(cache("info", "--json").stdout)
    assert (found["replies"], found["recordings"], [run["id"] for run in found["runs"]]) == (
        3,
        1,
        ["new", "old"],
    )
    models = [(model["model"], model["replies"], model["usd"]) for model in found["models"]]
    assert models == [("openai://new", 2, None), ("openai://old", 1, 0.25)]
    shown = " ".join(cache("info").stdout.split())
    assert ".ctxopt: 3 replies, 1 recorded read and 2 runs in 0.6 MB (store format 2)." in shown
    assert "openai://old 1 $0.25 40 days 40 days" in shown


@pytest.mark.parametrize(
    ("words", "removed", "left"),
    [
        ([], (1, 0, 0), "ab"),
        (["--older-than", "30"], (2, 1, 1), "b"),
        (["--model", "openai://new"], (2, 0, 0), "a"),
        (["--model", "openai://new", "--older-than", "30"], (1, 0, 0), "ab"),
        (["--all"], (3, 1, 2), ""),
    ],
)
def test_prune_removes_what_a_dry_run_counts(store, words, removed, left):
    for more in (["--dry-run"], []):
        found = json.loads(cache("prune", "--json", *words, *more).stdout)
        assert (found["replies"], found["recordings"], found["runs"]) == removed
    assert "".join(key for key in "ab" if store.reply(key)) == left
    assert "b" not in left or store.reply("b").body == "newest"
    assert (sum(path.stat().st_size for path in store.folder.iterdir()) > 500_000) == ("a" in left)


def test_a_run_whose_replies_are_pruned_keeps_its_record_and_begins_again_with_its_cap_unspent(store):
    cache("prune")
    assert store.run("new", "search").sent == 2
    cache("prune", "--model", "openai://new")
    again = store.run("new", "search")
    assert (again.sent, again.entries(), store.record("new")) == (0, [], "new record")
    assert store.run("old", "eval").sent == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--older-than", "-1"], "0 or more"),
        (["--older-than", "nan"], "0 or more"),
        (["--model", "new"], "The store has: openai://new, openai://old"),
        (["--all", "--model", "openai://new"], "Choose one"),
    ],
)
def test_a_bad_option_removes_nothing(store, words, message):
    result = cache("prune", *words)
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert json.loads(cache("info", "--json").stdout)["replies"] == 3


def test_looking_creates_no_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cache("info").stdout == "Nothing is stored in .ctxopt.\n"
    assert (cache("prune").exit_code, list(tmp_path.iterdir())) == (0, [])


def test_a_later_version_replaces_a_providers_reply_but_not_that_of_other_weights(store):
    for model in ("openai://m", "local://owner/m"):
        for version in ("v1", "v2"):
            store.keep(model, Reply(model, "{}", text="a", version=version), after=store.mark())
    cache("prune")
    assert store.reply("openai://m", version="v1") is None
    assert store.reply("openai://m").version == "v2"
    assert store.reply("local://owner/m", version="v1")
