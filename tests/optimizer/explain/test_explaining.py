import json
from pathlib import Path

import pytest

from support.interpreting import SETTINGS, source
from support.model_server import Fault
from support.shop import EVIDENCE, TUNED, clerk, ctxopt, ctxopt_json, open_shop

SUITE = ("explain", "agent.as", "--fixtures", "evals")
ASK = 'generate({ input: "Answer." })'


@pytest.fixture
def small(shop):
    return open_shop(shop, cases=8)


@pytest.fixture
def one(tmp_path, monkeypatch, server):
    """Explains one case of an agent whose model gives those replies, and gives its findings."""
    monkeypatch.chdir(tmp_path)

    def explain(body, case, *flags, replies=("wrong",), others=""):
        server.script(*replies)
        Path("agent.as").write_text(source(body, others=others))
        Path("cases.json").write_text(json.dumps([case]))
        return ctxopt_json("explain", "agent.as", "--fixtures", "cases.json", *flags)["cases"][0]["findings"]

    return explain


def test_a_suite_is_summed_up_and_the_named_candidate_mends_it(small, server):
    found = ctxopt_json(*SUITE)
    assert [(c["id"], c["score"], c["operation"]) for c in found["cases"][:2]] == [
        ("order-0", 1, None),
        ("order-1", 0, "select"),
    ]
    assert found["sites"] == [{"site": EVIDENCE, "place": "agent.as:13", "operations": {"select": 6}}]
    assert found["cases"][1]["findings"][0]["candidate"] == "record"
    screen = ctxopt(*SUITE).stdout
    assert (screen.count("Pick `evidence=record`."), "6 of 8 cases failed." in screen) == (3, True)
    assert ctxopt(*SUITE, "--all").stdout.count("Pick `evidence=record`.") == 6
    assert len(server.requests) == 8
    assert "0 of 8 cases failed." in ctxopt(*SUITE, "--select", "evidence=record").stdout


def test_it_asks_what_an_eval_asks(small, server):
    assert ctxopt_json(*SUITE, "--estimate")["estimate"]["calls"] == 8
    assert not server.requests
    ctxopt("eval", *SUITE[1:])
    assert ctxopt_json(*SUITE)["calls"] == {"sent": 0, "cached": 8}


@pytest.mark.parametrize("text", ["😀 " * 40 + "in Porto, it says", ["a" * 50, {"city": "Porto"}, "b" * 50]])
def test_the_budget_given_is_the_least_that_keeps_the_fact(one, text):
    case = {"input": {"text": text}, "expected": "Porto"}
    [found] = one(f"use input.text max 9\n{ASK}", case)
    assert (found["operation"], found["place"]) == ("compress", "agent.as:2")
    budgets = (found["budget"] - 1, found["budget"])
    assert [one(f"use input.text max {n}\n{ASK}", case)[0]["operation"] for n in budgets] == [
        "compress",
        "model",
    ]


def test_a_flood_is_named_once_it_is_known_and_only_probing_buys_that(small, server):
    Path("agent.as").write_text(TUNED.replace("short: input.question max 200", "short: empty"))
    server.answer = lambda request: {"colour": "pink"} if "What colour" in request.user else clerk(request)
    assert ctxopt_json(*SUITE)["operations"]["model"] == len(server.requests) == 8
    assert "add --probe" in ctxopt(*SUITE).stdout
    assert ctxopt_json(*SUITE, "--probe")["operations"]["select"] == 8
    again = ctxopt_json(*SUITE)
    assert (again["cases"][1]["findings"][0]["fix"], again["calls"]["sent"]) == ("Pick `question=short`.", 0)


def test_more_context_that_saves_a_retry_is_no_flood(one):
    site = 'use one of { less: empty\nmore: "a hint" } as hint\n'
    body = f'use input\n{site}generate({{ input: "Answer.", attempts: 2 }}) -> {{ year }}'
    replies = ["no JSON", {"year": "1"}, {"year": "1847"}]
    assert one(body, LIT, replies=replies)[0]["operation"] == "model"
    assert one(body, LIT, "--select", "hint=more", replies=replies[2:]) == []
    assert one(body, LIT)[0]["operation"] == "model"


SUMMARY = f'note = none if true {{ use input.text note = generate({{ input: "Sum up." }}) }} use note\n{ASK}'
LIT = {"input": {"text": "The lamp was first lit in 1847."}, "expected": "1847", "facts": ["lit in 1847"]}


@pytest.mark.parametrize(
    ("summary", "operation"), [("It is old.", "compress"), ("", "compress"), ("Since 1847.", None)]
)
def test_a_summary_that_may_paraphrase_is_not_blamed(one, summary, operation):
    assert one(SUMMARY, LIT, replies=[summary, "wrong"])[0]["operation"] == operation


def test_a_reply_that_only_equals_shown_text_is_no_summary(one):
    body = SUMMARY.replace("use note", 'use "lamp"')
    assert one(body, LIT, replies=["lamp", "wrong"])[0]["operation"] == "select"


@pytest.mark.parametrize("summary", [[], 3])
def test_a_summary_without_text_is_followed(one, summary):
    body = SUMMARY.replace('up." })', 'up." }) -> { points: json } note = note.points')
    assert one(body, LIT, replies=[{"points": summary}, "wrong"])[0]["operation"] == "compress"


def test_a_summary_is_followed_through_a_patched_file(one):
    Path("notes.txt").write_text("HERE")
    patch = 'F.patch({ path: "notes.txt", search: "HERE", replace: note })'
    body = SUMMARY.replace("use note", f'{patch} file = F.read({{ path: "notes.txt" }}) use file')
    assert one(body, LIT, others='import tool F from "file://."')[0]["operation"] == "compress"


def test_only_the_checked_field_leads_to_the_last_call_and_counts_as_right(one):
    title = f"title = none if true {{ use input.text title = {ASK} }}"
    body = f"year = {ASK} {title} return {{ year: year, title: title, source: input.text }}"
    case = LIT | {"expected": {"year": "1847"}, "facts": ["lit in 1847", "Answer"]}
    assert [found["operation"] for found in one(body, case)] == ["select", "model"]


def test_a_candidate_of_an_earlier_call_decides_before_a_hand_off(one):
    site = "use one of { none: empty\ntext: input.text } as page\n"
    others = f"agent B {{ {SETTINGS} main func(note) {{ use note\n{ASK} }} }}"
    [found] = one(f"note = none if true {{ {site} note = {ASK} }} B(note)", LIT, others=others)
    assert (found["operation"], found["candidate"]) == ("select", "text")


def test_a_short_fact_that_may_be_shown_by_chance_is_pointed_out(one):
    case = {"input": {"text": "The door is blue."}, "expected": "blue"}
    [found] = one('use input.text max 9\ngenerate({ input: "Red or blue?" })', case)
    assert (found["operation"], "`input.text max 9` clipped another" in found["fix"]) == ("model", True)


@pytest.mark.parametrize("result", ["null", "{ok: true}", "[{text: hello}]"])
def test_a_memory_may_have_a_stand_in_of_any_shape(one, result):
    Path("ctxopt.yaml").write_text(f"tools: {{N: {result}}}")
    assert one(ASK, LIT, others='import memory N from "file://n.jsonl"')[0]["operation"] == "select"


@pytest.mark.parametrize("year", ["last.year", "last.year + 1"])
def test_a_last_call_that_gives_a_number_is_not_passed_over(one, year):
    body = SUMMARY.replace(ASK, f"last = {ASK} -> {{ year: number }} return [note, {year}]")
    assert one(body, LIT, replies=["It is old.", {"year": 1}])[0]["operation"] == "compress"


def test_the_call_that_gave_the_result_counts_as_the_last(one):
    body = f'answer = none if true {{ use input.text answer = {ASK} }} generate({{ input: "Log." }}) answer'
    assert one(body, LIT)[0]["operation"] == "model"


@pytest.mark.parametrize(
    ("body", "case", "reason"),
    [
        (f"use input\n{ASK}", {"input": {"a": "a thirty-day window"}, "expected": "30 days"}, "paraphrase"),
        (ASK, {"input": {"a": 1}, "assert": [{"type": "is-json"}]}, "names no fact"),
        ("input.absent", LIT, "no field 'absent'"),
        ("1", LIT, "No model call"),
    ],
)
def test_it_says_when_it_cannot_tell(one, body, case, reason):
    [found] = one(body, case)
    assert (found["operation"], reason in found["reason"]) == (None, True)


def test_a_broken_contract_is_the_models_if_it_had_the_facts(one):
    assert one(f"use input\n{ASK} -> {{ year }}", LIT)[0]["operation"] == "model"
    assert one(f"{ASK} -> {{ year }}", LIT)[0]["operation"] is None


def test_a_lost_fact_decides_before_a_seen_one_and_a_right_one_is_left_out(one):
    case = {"input": {"a": "red", "b": "Porto"}, "expected": "?", "facts": ["red", "Porto", "seven"]}
    found = one(f"use input.a\n{ASK}", case, replies=["seven"])
    assert [(f["fact"], f["operation"]) for f in found] == [("Porto", "select"), ("red", "model")]
    assert found[0]["fix"].startswith("Add `use input.b`")


def test_a_short_loop_is_pointed_out(one):
    body = f's = "" for x in input.list max 1 {{ s += x }} use s\n{ASK}'
    [found] = one(body, {"input": {"list": ["a", "b", "Porto"]}, "expected": "Porto"})
    assert found["reason"] == "`input.list` held it, but the loop at agent.as:2 stops after 1 of 3 items."


def test_events_cover_every_operation_and_hold_no_secret(one, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2222")
    body = 'key = E.get({ name: "SHOP_TOKEN" }).value use key\nB(input.text)'
    others = 'import tool E from "env://" agent B { model M role "r" description "d" main func(x) {\n'
    others += f"use x max 5\n{ASK} }} }}"
    found = one(body, LIT | {"id": "c", "facts": ["hunter2222"]}, "--events", "log.jsonl", others=others)
    assert "hunter" not in json.dumps(found) + Path("log.jsonl").read_text()
    events = [json.loads(line) for line in Path("log.jsonl").read_text().splitlines()]
    keys = ("decision_id", "operation", "item_id", "source", "state_version", "included")
    assert [tuple(event[key] for key in keys) for event in events] == [
        ("c#1", "write", "input", "agent.as:1", 1, True),
        ("c#1", "write", "E.get", "agent.as:2", 2, True),
        ("c#1", "write", "key", "agent.as:2", 3, True),
        ("c#1", "write", "B(input.text)", "agent.as:3", 4, True),
        ("c#1", "isolate", "key", "agent.as:2", 4, False),
        ("c#1", "select", "x max 5", "agent.as:8", 4, True),
        ("c#1", "compress", "x max 5", "agent.as:8", 4, False),
        ("c#1", "model", "call 1", "agent.as:9", 4, True),
        ("c#diagnosis", "isolate", "[env:SHOP_TOKEN]", "agent.as:2", 4, False),
    ]


@pytest.mark.parametrize("path", ["agent.as", "evals/cases.jsonl", "evals/log.jsonl"])
def test_events_never_replace_an_input(small, server, path):
    assert "Name another place" in ctxopt(*SUITE, "--events", path, code=2).stderr
    assert not server.requests


def test_an_error_is_not_explained_and_a_cap_leaves_the_rest_for_later(small, server):
    capped = ctxopt_json(*SUITE, "--max-calls", "3", code=3)
    assert (len(capped["cases"]), capped["unrun"]) == (3, 5)
    assert ctxopt_json(*SUITE, "--max-calls", "3", code=3)["calls"] == {"sent": 0, "cached": 3}
    left = min(set(range(8)) - {int(case["id"][-1]) for case in capped["cases"]})
    server.answer = lambda request: Fault(500) if f"order {left}" in request.user else clerk(request)
    found = ctxopt_json(*SUITE)
    assert (found["errors"], found["cases"][left]["score"], found["cases"][left]["operation"]) == (
        1,
        None,
        None,
    )


def test_a_report_is_still_of_the_last_eval(small):
    ctxopt("eval", *SUITE[1:])
    before = ctxopt("report", "--format", "csv").stdout
    ctxopt(*SUITE)
    assert ctxopt("report", "--format", "csv").stdout == before


def test_a_suite_that_starts_with_many_like_failures_is_not_a_broken_set_up(small):
    Path("agent.as").write_text(source(f"x = 1 / input.by {ASK}"))
    cases = [{"input": {"n": n, "by": n // 30}, "expected": "?"} for n in range(40)]
    Path("cases.json").write_text(json.dumps(cases))
    assert len(ctxopt_json("explain", "agent.as", "--fixtures", "cases.json")["cases"]) == 40


def test_one_failure_on_every_case_is_a_broken_set_up(small):
    Path("agent.as").write_text(source("1 / 0"))
    assert "set-up is broken" in ctxopt(*SUITE, code=2).stderr


def test_a_models_text_stays_text(small, server):
    server.script({"colour": "\x1b[2J[bold]"})
    assert "\x1b" not in ctxopt(*SUITE).stdout


QUEUES = {"billing": "I paid twice", "repairs": "My chain broke", "sales": "Is it in stock"}


@pytest.mark.parametrize("instruction", ["Which queue?", "Billing, repairs or sales?"])
def test_a_label_is_not_guessed_at_and_probing_finds_the_candidate(small, server, instruction):
    site = 'use one of { none: empty\nshort: "Be brief."\nrules: "Think of money, then parts." } as guide'
    Path("agent.as").write_text(source(f'use input.ticket\n{site}\ngenerate({{ input: "{instruction}" }})'))
    cases = [
        {"input": {"ticket": f"{text} ({n})"}, "expected": q} for q, text in QUEUES.items() for n in "ab"
    ]
    Path("cases.json").write_text(json.dumps(cases))
    server.answer = lambda request: next(
        (queue for queue, text in QUEUES.items() if text in request.user and "money" in request.user), "other"
    )
    command = ("explain", "agent.as", "--fixtures", "cases.json")
    assert ctxopt_json(*command)["operations"]["unknown"] == len(server.requests) == 6
    screen = ctxopt(*command).stdout
    assert "is a label" in screen and "To try 2 other candidates on it, add --probe." in screen
    assert "guide=rules (6 cases)" in ctxopt(*command, "--probe").stdout
    assert ctxopt_json(*command)["operations"]["select"] == 6


def test_only_a_case_that_names_its_facts_can_show_that_nothing_held_them(one):
    case = {"input": {"a": "What is 6 times 7?"}, "expected": "42"}
    assert one(f"use input\n{ASK}", case)[0]["operation"] is None
    assert one(f"use input\n{ASK}", case | {"facts": ["a times table"]})[0]["operation"] == "write"
