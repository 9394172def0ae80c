"""Options that a model refuses, replies emptied by thinking, and calls that pass the gateway by."""

import re
from pathlib import Path

import pytest

from ctxopt.core.errors import InputError
from ctxopt.models.formats.vendors import MODEL_CALL
from ctxopt.store.store import Store
from support.metering import ask_all, prompt
from support.model_server import Fault, Reply
from support.python_agent import outcomes, write
from support.shop import AGENT, ctxopt

EVAL = ("eval", "agent.as", "--fixtures", "evals")
CLIENT = """
    import json, os, urllib.error, urllib.request

    def ask(**options):
        body = json.dumps({"model": "gpt-5", "messages": [{"role": "user", "content": "hi"}]} | options)
        with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode()) as r:
            return json.load(r)["choices"][0]["message"]["content"]

    def run(case):
        try:
            return ask(temperature=0)
        except urllib.error.HTTPError as error:
            if error.code == 400 and case["again"]:
                return ask()
            raise
"""


def reasoning_model(request):
    if "temperature" in request.body:
        return Fault(400, "Unsupported value: 'temperature' does not support 0 with this model.")
    if request.body.get("max_completion_tokens", 9999) < 1000:
        return Reply("", output_tokens=20, cut_short=True)
    return {"city": "Oslo"}


@pytest.mark.parametrize(
    ("model", "option", "words"),
    [
        ("openai://gpt-5", "temperature: 0", "`temperature` is deprecated for this model."),
        (
            "anthropic://claude-opus-4-7",
            "think: true",
            '"thinking.type.enabled" is not supported for this model.',
        ),
    ],
)
def test_a_refused_option_stops_at_once_at_its_line(shop, server, model, option, words):
    source = AGENT.replace("20 }", f"20,\n{option} }}").replace("openai://gpt-4o-mini", model)
    (shop / "agent.as").write_text(source)
    server.script(Fault(400, words))
    said = " ".join(ctxopt(*EVAL, "--concurrency", 2, code=2).output.split())
    assert f"agent.as:25:1: {model} refuses `{option.partition(':')[0]}`" in said
    assert "production would fail too" in said
    assert len(server.requests) <= 2


def test_a_reply_emptied_by_max_output_says_so(shop, server):
    server.answer = reasoning_model
    assert "Raise max_output" in " ".join(ctxopt("search", *EVAL[1:], code=2).output.split())


def test_the_starter_works_on_a_reasoning_model(server):
    server.answer = reasoning_model
    ctxopt("init", "--model", "openai://gpt-5")
    ctxopt(*EVAL)
    assert [reasoning_model(request) for request in server.requests] == [{"city": "Oslo"}] * 30


def test_an_agent_that_asks_again_without_the_option_is_scored_and_replayed(server):
    server.answer = reasoning_model
    write(CLIENT)
    found = outcomes({"again": True}, {"again": True})
    assert ([outcome.result for outcome in found], len(server.requests)) == (['{"city": "Oslo"}'] * 2, 2)


def test_a_record_keeps_tool_calls_but_not_the_turns_that_each_call_repeats(shop, server):
    server.script(Reply("ok", tool=("look", {})))
    write(CLIENT.replace("ask(temperature=0)", "ask(tools=[{'function': {'name': 'look'}}])"))
    ctxopt("eval", "agent.py:run", *EVAL[2:])
    with Store(Path(".ctxopt")) as store:
        [call] = store.record()["record"]["evaluation"]["outcomes"][0]["calls"]
    assert (call["tool_calls"][0]["name"], call["turns"], call["tools"]) == ("look", [], [])


def test_an_agent_that_does_not_is_stopped_at_the_line(server):
    server.answer = reasoning_model
    write(CLIENT)
    with pytest.raises(InputError, match=r"agent.py:10: openai://gpt-5 refuses `temperature`"):
        outcomes({"again": False})


@pytest.mark.parametrize(
    ("refused", "sent"),
    [
        (["json_schema"], ["json_schema", "json_object", "json_object"]),
        (["json_schema", "json_object"], ["json_schema", "json_object", None, None]),
    ],
)
def test_a_judges_schema_moves_into_its_prompt_where_it_is_refused(server, refused, sent):
    def kind(request):
        return request.body.get("response_format", {}).get("type")

    refusal = Fault(400, "This response_format type is unavailable now")
    server.answer = lambda request: refusal if kind(request) in refused else "{}"
    for _ in ("bought", "reused"):
        calls, meter = ask_all([prompt(text, schema={"type": "object"}) for text in "ab"], concurrency=1)
        assert ([call.reply for call in calls], "response_format" in meter.warnings[0]) == (["{}"] * 2, True)
    assert list(map(kind, server.requests)) == sent
    assert server.requests[-1].system.endswith('of this schema:\n{"type": "object"}')


def test_under_a_cap_a_call_that_bypasses_the_gateway_is_not_sent_and_stops_the_command(server):
    Path("agent.py").write_text(
        "import urllib.request\n"
        "def run(case):\n"
        "    try:\n"
        f"        urllib.request.urlopen('{server.url}/model/claude/converse', b'{{}}')\n"
        "    except Exception:\n"
        "        return 'fallback'\n"
    )
    with pytest.raises(InputError, match=f"127.0.0.1:{server.port} without passing ctxopt.*`providers`"):
        outcomes(max_calls=5)
    assert not server.requests


def test_the_default_cap_lets_a_bypassing_agent_run(shop, server):
    write(f"""
        import urllib.request
        from ctxopt import one_of

        def run(case):
            urllib.request.urlopen("{server.url}/v1/chat/completions", b'{{"model": "m", "messages": []}}')
            return one_of("colour", red="red", blue="blue")
    """)
    assert "bypassed" in ctxopt("search", "agent.py:run", *EVAL[2:], "--keep-going").output
    assert server.requests


@pytest.mark.parametrize(
    ("path", "is_call"),
    [
        ("/v2/chat", True),
        ("/openai/v1/responses", True),
        ("/responses", True),
        ("/survey/7/responses", False),
    ],
)
def test_a_model_call_is_known_by_its_path(path, is_call):
    assert bool(re.match(MODEL_CALL, f"POST {path} HTTP/1.1")) == is_call


def test_a_refusal_that_the_agent_swallows_is_not_undone_by_its_next_question(server):
    other = 'return ask(messages=[{"role": "user", "content": "Go on without a summary."}])'
    write(CLIENT.replace("return ask()", other))
    server.script(Fault(400, "Provider returned error"), "ok")
    [outcome] = outcomes({"again": True})
    assert (outcome.result, "Provider returned error" in outcome.error) == (None, True)


def test_a_query_and_a_key_in_an_exception_are_neither_printed_nor_stored(shop, server, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "secret-of-the-gemini-account")
    failing = CLIENT.replace("completions", "completions?subscription-key=secret-in-query")
    raising = "import os\ndef run(case):\n    raise ValueError(os.environ['GEMINI_API_KEY'])\n"
    server.script(Fault(500))
    for source, code, shown in ((failing, 3, "/chat/completions"), (raising, 2, "[env:GEMINI_API_KEY]")):
        write(source)
        output = ctxopt("eval", "agent.py:run", *EVAL[2:], "--json", code=code).output
        assert (shown in output, "secret-" in output) == (True, False)


def test_billed_replies_that_leave_nothing_stored_do_not_renew_the_cap(shop, server):
    server.script(Fault(200, body={"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 9}}))
    for _ in range(2):
        assert "new run" not in ctxopt(*EVAL, "--max-calls", 5, code=3).output
    assert len(server.requests) == 5
