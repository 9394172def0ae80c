"""What the commands print on a screen of the usual width, for an agent of several functions."""

import json
import re
import shlex

import pytest

from ctxopt.experiment.measures import Interval
from ctxopt.report import figures, terminal
from support.newsroom import SUITE, case, open_newsroom
from support.reports import commit
from support.shop import ctxopt, pasted

MODEL = ("--model", "openai://gpt-4.1")


@pytest.fixture(autouse=True)
def usual_width(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLUMNS")


def test_every_screen_fits_and_what_it_prints_can_be_pasted_back(server):
    open_newsroom(server, cases=16)
    screens = [
        ctxopt("propose", *SUITE),
        ctxopt("sites", SUITE[0]),
        ctxopt("explain", *SUITE),
        ctxopt("eval", *SUITE, "--compare", "openai://gpt-4.1", "--compare", "openai://gpt-4.1-mini"),
        ctxopt("select", SUITE[0], "draft=none", code=2),
        ctxopt("search", *SUITE, "--estimate"),
        ctxopt("search", *SUITE, "--holdout", 0, "--max-calls", 120),
        ctxopt("search", *SUITE, *MODEL, "--max-calls", 300),
        ctxopt("cache", "info"),
    ]
    server.answer = lambda request: {"text": 3}
    screens.append(ctxopt("run", SUITE[0], "--input", json.dumps(case(99)["input"]), "--trace", code=1))
    text = "".join(screen.output for screen in screens)
    assert max(map(len, text.splitlines())) <= 100
    assert not re.search(r"(?<![\w-])-0(\.0+)?(?![\d.])", text)

    picks = set(re.findall(r"'[\w. ]+=\w+'|[\w.]+=\w+(?![\w'])", text))
    assert {"Editor.draft=max_740", "'Editor.house style=none'", "'source material=first_1'"} <= picks
    for pick in picks:
        ctxopt("select", SUITE[0], *shlex.split(pick), "--diff")

    commit({})
    commands = re.findall(r"^  (ctxopt (?:.*\\\n)*.*)", text, re.MULTILINE)
    assert {command.split()[1] for command in commands} >= {"search", "select", "eval", "report", "flatten"}
    for command in commands:
        pasted(command, *["--estimate"] * (command.split()[1] in ("search", "eval")))


def test_a_following_command_keeps_the_model(server):
    open_newsroom(server, cases=4)
    assert "--model openai://gpt-4.1" in ctxopt("propose", *SUITE, *MODEL).stderr.partition("Next:")[2]


def test_a_table_wraps_its_widest_column_and_keeps_the_others_aligned(capsys):
    terminal.table([("moves", "score"), ("'a b=c' " * 20, "1"), ("語" * 80, "2"), ("w" * 95, "3")])
    lines = capsys.readouterr().out.splitlines()
    assert all(len(line) + line.count("語") <= 100 for line in lines)
    assert sum(line.count("'a b=c'") for line in lines) == 20
    assert {len(line) + line.count("語") for line in lines if line[-1] in "123"} == {
        lines[0].index("score") + 1
    }


def test_what_rounds_to_zero_has_no_sign():
    tiny = Interval(-0.0002, -0.004, 0.004)
    assert (figures.gain(tiny), figures.score(tiny), figures.tokens(-0.3)) == (
        "0.0 (0 to 0)",
        "0.0 (0 to 0)",
        "0",
    )
