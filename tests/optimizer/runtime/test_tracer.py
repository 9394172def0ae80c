import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ctxopt.cli.main import app
from ctxopt.core.secrets import Secrets
from support.interpreting import SETTINGS, run, source
from support.model_server import Fault
from support.worlds import read_tree

IMPORTS = 'import tool T from "file://workspace" import memory N from "file://n.jsonl"'


def test_a_generate_is_recorded_once_with_its_last_attempt():
    body = 'use one of { a: empty\nb: "abcdef" max 3 selected } as s\n'
    body += 'generate({ input: "Go.", attempts: 2, max_output: 1k }) -> { n: number }'
    ran = run(body, replies=["no", '{"n": "1"}'], trace=True)
    budget, tokens = {"amount": 3.0, "unit": None}, {"amount": 1.0, "unit": "k"}
    variant = {"site_id": "a.as#A.main[s]", "picked": "b", "available": ["a", "b"], "reason": "selected"}
    use = {"source": '"abcdef"', "label": "s", "budget": budget, "variant": variant | {"empty": False}}
    item = {"index": 0, "source": '"abcdef"', "label": "s", "value": "abc", "text": "abc", "budget": budget}
    schema = {"type": "object", "properties": {"n": {"type": "number"}}, "required": ["n"]}
    generate = {
        "instruction": "Go.",
        "config": {"max_output": tokens, "attempts": 2.0, "temperature": None, "think": None}
        | {"strict": False, "debug": False},
        "attempts": 2,
        "context": {
            "agent_name": "A",
            "model": {"name": "M", "uri": "openai://m"},
            "identity": {"role": "r", "description": "d"},
            "system": "You are r.\nd",
            "context": [item | {"clipped": True, "original_size": 6, "clipped_size": 3}],
            "return_schema": schema | {"additionalProperties": False},
            "max_output": tokens,
            "final_user_message": ran.prompts[1],
        },
        "validation": {"ok": True, "strict": False},
        "result": {"n": 1.0},
        "ok": True,
        "error": None,
        "errors": ["LLM provider did not return JSON: no"],
        "attempt_log": [
            {"prompt": ran.prompts[0], "reply": "no", "error": "LLM provider did not return JSON: no"}
            | {"field": None},
            {"prompt": ran.prompts[1], "reply": '{"n": "1"}', "error": None, "field": None},
        ],
    }
    assert repr(ran.trace) == repr([{"kind": "use", "data": use}, {"kind": "generate", "data": generate}])


def test_events_nest_under_agents_and_iterations_and_are_snapshots():
    body = "a = [1] for x in [a, 2] max 1 { f() } a.add(2) parallel for y in [5] max 1 { B(y) }"
    others = f"{IMPORTS} agent B {{ {SETTINGS} main func(n) {{ N.query({{}}) n }} }}"
    loop, tool, fan = run(body, functions="func f() { T.list({}) }", others=others, trace=True).trace
    assert loop["data"] == {"item": "x", "index": 0, "value": [1]} | {
        "max_items": 1,
        "total_items": 2,
        "truncated": True,
    }
    assert list(tool["data"]) == ["tool", "method", "scheme", "uri", "args", "result", "effects"]
    query = {
        "memory": "N",
        "operation": "query",
        "uri": "file://n.jsonl",
        "args": {},
        "result": [],
        "count": 0,
    }
    called = {"agent": "B", "function": "__main", "args": [5], "result": 5}
    inner = {"kind": "agent", "data": called | {"trace": [{"kind": "memory", "data": query}]}}
    assert fan["data"]["iterations"] == [{"index": 0, "input": 5, "ok": True, "result": 5, "trace": [inner]}]


@pytest.fixture
def command(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)

    def invoke(text, *flags):
        Path("a.as").write_text(text)
        return CliRunner().invoke(app, ["run", "a.as", *flags], catch_exceptions=False)

    return invoke


WRITER = source(
    'T.write({ path: "new.txt", content: "real" }) kept = N.add({ text: "x" })\n'
    'return [T.read({ path: "new.txt" }).content, kept.id == "1", generate({ input: "" })]',
    others=IMPORTS,
)


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--mock", ["mock file content from file://workspace", True, None]),
        ("--dry-run", ["real", False, None]),
    ],
)
def test_a_rehearsal_sends_nothing_and_changes_no_file(command, server, flag, value):
    assert json.loads(command(WRITER, flag).stdout) == value
    assert (server.requests, list(read_tree(Path.cwd()))) == ([], ["a.as"])


def test_a_plain_run_has_real_effects(command):
    assert json.loads(command(WRITER).stdout) == ["real", False, "ok"]
    assert sorted(read_tree(Path.cwd())) == ["a.as", "n.jsonl", "new.txt"]


def test_another_entry_point(command):
    text = source("1", functions="func f() { 2 }", others="agent B { main func() { 3 } func g(x) { x.n } }")
    flags = [(), ("--function", "f"), ("--agent", "B"), ("--agent", "B", "--function", "g")]
    assert [command(text, *some, "--input", '{"n": 4}').stdout for some in flags] == [
        "1\n",
        "2\n",
        "3\n",
        "4\n",
    ]
    missing = command(text, "--agent", "C")
    assert (missing.exit_code, "The agents are: A, B" in missing.stderr) == (2, True)


@pytest.mark.parametrize(
    ("given", "message"),
    [('{"n": "1", "j": 0}', "'n' must be a number"), ('{"n": 1, "j": null}', "lacks the field 'j'")],
)
def test_the_input_contract_coerces_nothing(command, given, message):
    ran = command("agent A { main func(input { n: number\nj: json }) { 1 } }", "--input", given)
    assert (ran.exit_code, message in ran.stderr) == (1, True)


def test_traces_and_debug_prompts_show_what_was_seen_but_no_secret(command, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2222")
    body = 'token = E.get({ name: "SHOP_TOKEN" }).value use token use input.text max 4 as text\n'
    body += 'parallel for x in [1] max 1 { generate({ input: "Go.", debug: true }) }'
    text = source(body, others='import tool E from "env://"')
    ran = command(text, "--input", '{"text": "\\u001b[2Jwiped"}', "--trace", "--trace-file", "t.json")
    assert json.loads(ran.stdout) == ["ok"]
    assert "[text] input.text max 4: CLIPPED to 4 of 9 characters" in ran.stderr
    assert "a.as:3:31: attempt 1\nYou are r." in ran.stderr
    assert [event["kind"] for event in json.loads(Path("t.json").read_text())][-1] == "parallel_for"
    assert "\x1b" not in ran.stderr
    assert "hunter2222" not in ran.stderr + Path("t.json").read_text()


def test_a_budget_that_cuts_a_secret_does_not_unmask_its_start(command, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2222")
    body = 'token = "key " + E.get({ name: "SHOP_TOKEN" }).value use token max 12\n'
    text = source(body + 'generate({ input: "", debug: true })', others='import tool E from "env://"')
    ran = command(text, "--trace", "--trace-file", "t.json")
    assert "hunter" not in ran.stderr + Path("t.json").read_text()
    secrets = Secrets()
    secrets.add("SHOP_TOKEN", "hunter2222")
    *_, call = secrets.unmask(json.loads(Path("t.json").read_text()))
    assert call["data"]["context"]["context"][0]["text"] == "key hunter22"


def test_a_trace_too_deep_to_write_still_gives_the_result(command):
    text = source("if input.n == 0 { return 7 } A({ n: input.n - 1 })")
    ran = command(text, "--input", '{"n": 900}', "--trace", "--trace-file", "t.json")
    assert (ran.exit_code, ran.stdout, "t.json was not written" in ran.stderr) == (2, "7\n", True)


def test_a_trace_never_replaces_the_agent(command):
    assert command(source("1"), "--trace-file", "a.as").exit_code == 2
    assert Path("a.as").read_text() == source("1")


NESTED = source(
    'parallel for x in ["fine", "odd"] max 2 { B(x) }',
    others=f"agent B {{ {SETTINGS} main func(x) {{ use x\n"
    'generate({ input: "Go.", attempts: 2, strict: true }) -> { name\nsizes: list[number] } } }',
)


@pytest.mark.parametrize(
    ("reply", "field"),
    [({"name": "a", "sizes": ["big"]}, "sizes"), ({"sizes": []}, "name"), ({"extra": 1}, "extra")],
)
def test_a_failed_run_shows_each_attempt_the_contract_and_the_field(command, server, reply, field):
    server.answer = lambda request: reply if "odd" in request.user else {"name": "a", "sizes": []}
    ran = command(NESTED, "--trace", "--trace-file", "t.json")
    assert (ran.exit_code, ran.stdout) == (1, "")
    assert "contract: { name: string, sizes: list[number] }" in ran.stderr
    assert (
        ran.stderr.count(f"| {json.dumps(reply)}") == ran.stderr.count(f"failed on the field `{field}`") == 2
    )
    assert "| Previous generation failed." in ran.stderr
    assert f"'{field}'" in ran.stderr.splitlines()[-1]

    loop, last = json.loads(Path("t.json").read_text())
    assert (loop["data"]["failed_indices"], last["kind"]) == ([1], "error")
    fine, odd = (one["trace"][0]["data"]["trace"][-1]["data"] for one in loop["data"]["iterations"])
    assert (fine["ok"], "attempt_log" in fine, odd["ok"]) == (True, False, False)
    sent = [request.user for request in server.requests if "odd" in request.user]
    assert [(one["prompt"], json.loads(one["reply"]), one["field"]) for one in odd["attempt_log"]] == [
        (prompt, reply, field) for prompt in sent
    ]


@pytest.mark.parametrize("flags", [(), ("--max-calls", "0")])
def test_a_call_that_gets_no_reply_is_traced_too_and_shows_no_secret(command, server, monkeypatch, flags):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2222")
    server.answer = lambda request: Fault(500)
    body = 'token = E.get({ name: "SHOP_TOKEN" }).value use token\ngenerate({ input: "Go." })'
    ran = command(
        source(body, others='import tool E from "env://"'), "--trace", "--trace-file", "t.json", *flags
    )
    assert (ran.exit_code, "attempt 1 got no reply" in ran.stderr) == (3, True)
    assert "hunter" not in ran.stderr + Path("t.json").read_text()


def test_mock_answers_a_tool_of_the_host_and_a_dry_run_says_what_to_do(command):
    text = source("H.look({ id: 7 }).source", others='import tool H from "host://shop"')
    assert json.loads(command(text, "--mock").stdout) == "host://shop"
    assert "tools: {H.look: RESULT}" in command(text, "--dry-run").stderr
