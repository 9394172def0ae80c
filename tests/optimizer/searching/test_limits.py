from pathlib import Path

import pytest

import ctxopt as api
from ctxopt.agents import rewriting
from ctxopt.agents.loading import read_agent
from support.shop import AGENT, EVIDENCE, TUNED, ctxopt, ctxopt_json, open_shop

SEARCH = ("search", "agent.as", "--fixtures", "evals")
DROPPABLE = AGENT.replace("short: input.question max 200", "short: empty")


@pytest.fixture(autouse=True)
def small(shop):
    open_shop(shop, cases=20, agent=DROPPABLE)


@pytest.mark.parametrize("limit", [("--only", "Shop.evidence"), ("--pin", "question=plain")])
def test_a_held_site_never_varies_and_the_same_command_sends_nothing(server, limit):
    first = ctxopt_json(*SEARCH, *limit, "--diff")
    assert (first["verdict"], {effect["site"] for effect in first["effects"]}) == ("better", {EVIDENCE})
    assert all("What colour" in request.user for request in server.requests)
    again = ctxopt_json(*SEARCH, *limit)
    assert (again["run"], again["comparison"], again["calls"]["sent"]) == (
        first["run"],
        first["comparison"],
        0,
    )
    assert Path("agent.as").read_text() == TUNED.replace("short: input.question max 200", "short: empty")


def test_a_pin_that_the_source_lacks_is_untested_and_so_takes_accept(server):
    found = ctxopt_json(*SEARCH, "--pin", "question=short")
    assert (found["verdict"], found["written"], len(found["doubts"])) == ("better", False, 1)
    assert not any("What colour" in request.user for request in server.requests)
    assert Path("agent.as").read_text() == DROPPABLE
    ctxopt(*SEARCH, "--pin", "question=short", "--accept")
    assert [site["pick"] for site in ctxopt_json("sites", "agent.as")] == ["record", "short"]
    first = ctxopt("report").stdout.partition("```")[0]
    assert "none is of the agent as it is today" in first and "`question` (by --pin, untested)" in first


@pytest.mark.parametrize("layout", ['one_of("n", a=0, b=1)', 'one_of(\n    "n",\n    a=0,\n    b=1,\n)'])
def test_a_marker_that_a_search_added_can_be_taken_back_exactly(layout):
    texts = {
        "agent.py": f"from ctxopt import one_of\nx = {layout}\n",
        "agent.as": AGENT.replace(" selected", ""),
    }
    for name, text in texts.items():
        Path(name).write_text(text)
        site = ctxopt_json("sites", name)[0]
        ctxopt("select", name, f"{site['name']}={site['candidates'][1]['name']}")
        assert list(rewriting.unmarked(read_agent(name)[0], {site["id"]}).values()) == [text]


def test_limiting_a_search_after_a_wider_one_makes_no_win_easier():
    wide = ctxopt_json(*SEARCH, "--diff")
    narrow = ctxopt_json(*SEARCH, "--diff", "--only", "evidence")
    assert any("among 6 selections" in note for note in narrow["notes"])
    assert narrow["run"] != wide["run"]
    assert "also allowed for earlier searches" in ctxopt("report").stdout


def test_a_suite_is_not_told_to_grow_when_the_cap_was_the_limit(shop):
    open_shop(shop, cases=60)
    assert "with a higher --max-calls" in ctxopt(*SEARCH, "--max-calls", 20).stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--only", "evidense"], "Did you mean 'evidence'?"),
        (["--only", "evidence", "--pin", "evidence=note"], "both --only and --pin"),
        (["--pin", "evidence=note", "--pin", "question=plain"], "nothing to search"),
        (["--baseline", "evidence=note", "--accept"], "Leave out --accept"),
    ],
)
def test_a_bad_limit_is_refused_before_any_call(server, flags, message):
    assert message in ctxopt(*SEARCH, *flags, code=2).stderr
    assert server.requests == []


def test_the_function_takes_them_too():
    found = api.search("agent.as", "evals", only="evidence", pin={"question": "plain"})
    assert found.best[EVIDENCE] == "record"
    assert "--only evidence --pin question=plain" in found.to_dict()["command"]
