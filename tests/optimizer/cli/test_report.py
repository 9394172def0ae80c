import csv
import io
import json
from pathlib import Path

import pytest

from support.model_server import Reply
from support.reports import EVAL, commit, write_cases
from support.shop import AGENT, TUNED, case, clerk, ctxopt, ctxopt_json, open_shop

SEARCH = ("search", "agent.as", "--fixtures", "evals")


def test_a_search_is_told_in_order_with_what_reproduces_it(shop, server):
    found = ctxopt_json(*SEARCH)
    bought = len(server.requests)
    text = ctxopt("report").stdout
    places = [
        text.index(part)
        for part in (
            "With this change, the agent scores 100 out of 100",
            "- `evidence`: the model now sees up to 2,000 characters of `input.record`, where it saw nothing",
            "1,000 runs cost $",
            "```diff",
            "| Cost of 1,000 runs | $",
            f"{found['comparison']['wins']} won, 0 lost",
            "- `evidence=record`: In the test: +",
            "No case got worse.",
            "```sh\nctxopt search agent.as --fixtures evals --baseline evidence=none --diff\n```",
            "`openai://gpt-4o-mini`",
            f"before this change, hash `{found['source_hash']}`",
            found["suite_hash"],
        )
    ]
    assert places == sorted(places)
    document = json.loads(ctxopt("report", "--format", "json").stdout)
    assert document.items() >= found.items()
    assert {outcome["score"] for outcome in document["best_outcomes"]} == {1}
    assert len(server.requests) == bought


def test_a_pick_that_is_unwritten_or_unproven_is_not_told_as_a_win(shop):
    open_shop(shop, cases=12)
    ctxopt(*SEARCH, "--holdout", "0")
    text = ctxopt("report").stdout
    assert "the model would see" in text
    assert "that the search saw, which proves nothing" in text
    ctxopt(*SEARCH, "--holdout", "0", "--accept")
    assert "written because of --accept" in ctxopt("report").stdout


def test_a_search_that_changes_nothing_has_one_column(shop):
    open_shop(shop, cases=12, agent=TUNED)
    ctxopt(*SEARCH)
    assert "|  | Result |\n" in ctxopt("report").stdout
    page = ctxopt("report", "--format", "html").stdout
    assert ">Unchanged</h1>" in page
    assert "got worse" not in page


def test_cases_that_got_worse_come_first_and_the_largest_loss_before_the_rest(shop):
    half = {"assert": [{"type": "is-json"}]}
    write_cases([case(0), case(1) | half, case(2), case(3) | {"expected": "pink"}])
    commit({"agent.as": TUNED})
    Path("agent.as").write_text(AGENT)
    ctxopt(*EVAL, "--against", "HEAD")
    text = ctxopt("report").stdout
    assert "the model now sees nothing here, in place of up to 2,000 characters of `input.record`" in text
    assert [line.split("`")[1] for line in text.splitlines() if line.startswith("| `")] == [
        "order-2",
        "order-1",
        "order-3",
    ]
    rows = list(csv.DictReader(io.StringIO(ctxopt("report", "--format", "csv").stdout)))
    assert [(row["side"], row["score"]) for row in rows if row["case"] == "order-1"] == [
        ("selected", "0.5"),
        ("against", "1"),
    ]


def test_of_several_samples_the_failing_one_is_shown(shop, server):
    write_cases([case(0)])
    server.script({"colour": "red"}, {"colour": "mauve"}, {"colour": "red"})
    ctxopt(*EVAL, "--repeats", 3)
    assert '| `order-0` | 66.7 `{"colour":"mauve"}` |' in ctxopt("report").stdout


def test_a_run_is_the_latest_or_the_one_named_and_outlives_its_files(shop, server):
    open_shop(shop, cases=4)
    server.answer = lambda request: Reply(json.dumps(clerk(request)), version="mini-2031")
    first = ctxopt_json(*EVAL, "--state", "kept")["run"]
    ctxopt(*EVAL, "--state", "kept", "--select", "evidence=record")
    Path("agent.as").unlink()
    assert "score 100.0" in ctxopt("report", "--state", "kept").stdout
    named = ctxopt("report", first[:6], "--state", "kept").stdout
    assert "score 25.0" in named
    assert "served as `mini-2031`" in named
    assert "has no run 'zzz'" in ctxopt("report", "zzz", "--state", "kept", code=2).stderr


def test_with_no_run_it_says_what_to_do_and_makes_no_store(shop):
    assert "Run `ctxopt search`" in ctxopt("report", code=2).stderr
    assert not Path(".ctxopt").exists()


@pytest.mark.parametrize(
    ("words", "start"),
    [
        (["out/r.HTML"], "<!doctype html>"),
        (["r.csv"], "case,side,"),
        (["r.json"], "{"),
        (["r.txt"], "## ctxopt"),
        (["r.md", "--format", "json"], "{"),
    ],
)
def test_the_format_follows_the_files_name_unless_given(shop, words, start):
    write_cases([case(0)])
    ctxopt(*EVAL)
    assert ctxopt("report", "-o", *words).stdout == ""
    assert Path(words[0]).read_text().startswith(start)


@pytest.mark.parametrize(
    "name", ["agent.as", "evals/cases.jsonl", "evals", "evals/report.csv", ".ctxopt/store.db"]
)
def test_a_report_overwrites_neither_the_agent_nor_its_cases(shop, name):
    write_cases([case(0)])
    ctxopt(*EVAL)
    assert name in ctxopt("report", "-o", name, code=2).stderr
    assert Path("agent.as").read_text() == AGENT
    assert json.loads(Path("evals/cases.jsonl").read_text()) == case(0)
