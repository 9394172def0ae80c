"""The official clients, through the gateway."""

import asyncio
import json
import threading
import urllib.error
import urllib.request
from pathlib import Path

import ollama
import openai
import pytest

from ctxopt.core.calls import Caps
from ctxopt.core.errors import CapReached, Halt, InputError, OutsideError
from ctxopt.models import gateway as gateway_module
from ctxopt.models.case_calls import CaseCalls
from ctxopt.models.gateway import Gateway
from support.metering import CLAUDE, GPT, QWEN, through_gateway, until, with_meter
from support.model_server import KEY, Fault, ModelServer, Reply, embedding
from support.sdk_agents import (
    CITY,
    HELLO,
    anthropic_agent,
    chat_agent,
    claude,
    gemini,
    gemini_agent,
    gpt,
    llama,
    ollama_agent,
    responses_agent,
)


def post(url, body, method="POST"):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    try:
        with urllib.request.urlopen(urllib.request.Request(url, data, method=method)) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def say(env, text="hello", **more):
    body = {"model": "gpt-4.1-mini", "messages": [{"role": "user", "content": text}]} | more
    return post(env["OPENAI_BASE_URL"] + "/chat/completions", body)


def test_a_schema_survives_translation(server):
    wanted = {"type": "json_schema", "schema": CITY}

    def agent(env):
        claude(env).messages.create(model="c", messages=HELLO, max_tokens=9, output_config={"format": wanted})
        return llama(env).generate("q", "hello", system="Be brief.", format=CITY).response

    assert through_gateway(agent, overrides={None: GPT})[0] == "ok"
    assert [r.body["response_format"]["json_schema"]["schema"] for r in server.requests] == [CITY, CITY]
    assert (server.requests[1].system, server.requests[1].user) == ("Be brief.", "hello")


def test_what_cannot_be_translated_stops_the_command_and_is_not_dropped(server):
    def agent(env):
        with pytest.raises(openai.APIStatusError, match="cannot translate"):
            gpt(env).responses.create(model="gpt-4.1", input="hello", tools=[{"type": "web_search"}])

    problem = through_gateway(agent, overrides={None: QWEN})[2]
    assert (type(problem), server.requests) == (InputError, [])
    assert "web_search" in str(problem)


def test_a_model_of_the_same_provider_changes_the_name_alone(server):
    overrides = {"gpt-4.1-mini": "openai://gpt-4.1"}
    through_gateway(lambda env: [say(env, user="me"), say(env, model="other")], overrides=overrides)
    assert [request.body for request in server.requests] == [
        {"model": "gpt-4.1", "messages": HELLO, "user": "me"},
        {"model": "other", "messages": HELLO},
    ]


def test_embeddings_are_stored_and_priced_and_untouched_by_an_override(server):
    def agent(env):
        first = gpt(env).embeddings.create(model="text-embedding-3-small", input=["a", "b"])
        return [item.embedding for item in first.data] + llama(env).embed("all-minilm", "c").embeddings

    for _ in range(2):
        vectors, calls, _ = through_gateway(agent, overrides={None: CLAUDE})
        assert vectors == list(map(embedding, "abc"))
        assert [call.usd for call in calls] == [pytest.approx(0.02 / 1e6), 0]
    assert [request.model for request in server.requests] == ["text-embedding-3-small", "all-minilm"]


@pytest.mark.parametrize("agent", [chat_agent, responses_agent, anthropic_agent, ollama_agent, gemini_agent])
def test_a_stream_that_breaks_off_is_asked_for_again_before_the_agent_sees_it(server, agent):
    start = {
        chat_agent: b'data: {"choices": [{"delta": {"content": "par"}}]}\n\n',
        responses_agent: b'data: {"type": "response.created", "response": {"status": "in_progress"}}\n\n',
        anthropic_agent: b'data: {"type": "message_start", "message": {"content": []}}\n\n',
        gemini_agent: b'data: {"candidates": [{"content": {"parts": [{"text": "par"}]}}]}\n\n',
        ollama_agent: b'{"message": {"content": "par"}, "done": false}\n',
    }[agent]
    overloaded = b'data: {"type": "error", "error": {"type": "overloaded_error"}}\n\n'
    server.script(Fault(200, body=start), Fault(200, body=start + overloaded), "whole")
    assert through_gateway(lambda env: agent(env, True))[0] == "whole"


@pytest.mark.parametrize(
    ("fault", "options", "kind", "requests"),
    [
        (Fault(500), {}, OutsideError, 6),
        (Fault(401), {}, Halt, 1),
        ("ok", {"caps": Caps(calls=0)}, CapReached, 0),
        ("ok", {"caps": Caps(usd=1)}, InputError, 0),
    ],
)
def test_a_swallowed_failure_is_kept_and_nothing_more_is_bought(server, fault, options, kind, requests):
    server.script(fault)

    def agent(env):
        for text in "ab":
            with pytest.raises(openai.APIStatusError, match="ctxopt: "):
                gpt(env).responses.create(model="own", input=text)

    assert (type(through_gateway(agent, **options)[2]), len(server.requests)) == (kind, requests)


def test_a_prompt_too_long_reaches_the_agent_as_it_would_in_production(server):
    server.script(Fault(400, "too many", "context_length_exceeded"), "ok")

    def agent(env):
        with pytest.raises(openai.BadRequestError) as caught:
            chat_agent(env, True)
        return caught.value.code, say(env)[0]

    result, _, problem = through_gateway(agent)
    assert (result, problem) == (("context_length_exceeded", 200), None)


@pytest.mark.parametrize("official", [True, False])
def test_a_clients_time_out_is_an_error_until_it_asks_again_and_it_pays_once(server, official):
    release = threading.Event()
    server.answer = lambda request: release.wait(30)

    def call(env, timeout):
        if official:
            return gpt(env, max_retries=0, timeout=timeout).responses.create(model="own", input="hello")
        return ollama.Client(env["OLLAMA_HOST"], verify=False, timeout=timeout).chat("own", HELLO)

    async def work(meter):
        async with Gateway(meter) as gateway:
            entry = gateway.admit(CaseCalls(meter))
            with pytest.raises(Exception, match="timed out"):
                await asyncio.to_thread(call, entry.env, 1)
            await until(lambda: entry.problem)
            gave_up = entry.problem
            release.set()
            await asyncio.to_thread(call, entry.env, 30)
            return type(gave_up), entry.problem

    assert with_meter(work) == (OutsideError, None)
    assert len(server.requests) == 1


def test_a_client_serves_one_case_at_a_time_and_only_while_it_is_open(server):
    server.answer = lambda request: Fault(400) if request.user == "bad" else "ok"

    async def work(meter):
        async with Gateway(meter) as gateway:
            first, second = CaseCalls(meter), CaseCalls(meter)
            with gateway.admit(first) as entry:
                statuses = [(await asyncio.to_thread(say, entry.env, text))[0] for text in ("one", "bad")]
                assert (type(entry.problem), entry.waited > 0) == (OutsideError, True)
                entry.rebind(second)
                assert (entry.problem, entry.waited) == (None, 0)
                for token in (entry.token, "0" * 32):
                    env = {"OPENAI_BASE_URL": f"http://{gateway.host}/{token}/openai"}
                    statuses.append((await asyncio.to_thread(say, env, "two"))[0])
            statuses.append((await asyncio.to_thread(say, entry.env, "three"))[0])
            return statuses, [[call.user for call in calls.made] for calls in (first, second)]

    assert with_meter(work) == ([200, 400, 200, 401, 401], [["one", "bad"], ["two"]])


def test_a_request_cannot_choose_its_host(server):
    with ModelServer() as other:
        name = f"openai://127.0.0.1:{other.port}/v1/x"
        through_gateway(lambda env: [say(env, model=name), say(env, model=name.removeprefix("openai://"))])
    assert (len(server.requests), other.requests) == (2, [])


@pytest.mark.parametrize("path", ["/files", "/images/generations", "/x/chat/completions", "/models/../files"])
def test_a_call_that_cannot_be_metered_is_not_forwarded(server, path):
    (status, _), _, problem = through_gateway(lambda env: post(env["OPENAI_BASE_URL"] + path, {"model": "m"}))
    assert (status, type(problem), server.requests) == (424, InputError, [])


def test_a_free_look_up_is_forwarded_and_is_no_call(server):
    _, calls, problem = through_gateway(lambda env: post(env["OLLAMA_HOST"] + "/api/show", {"model": "q"}))
    assert ([request.path for request in server.requests], calls, problem) == (["/api/show"], [], None)


@pytest.mark.parametrize(
    ("body", "status"), [(b"{", 400), (b"[]", 400), (b"[" * 9000, 400), (b" " * 20_000, 413)]
)
def test_a_malformed_request_is_the_agents_own_failure(server, monkeypatch, body, status):
    monkeypatch.setattr(gateway_module, "MAX_REQUEST", 10_000)
    answer, _, problem = through_gateway(lambda env: post(env["OPENAI_BASE_URL"] + "/responses", body))
    assert (answer[0], problem, server.requests) == (status, None, [])


def test_a_clients_own_key_goes_to_its_own_provider_alone_and_is_not_stored(server):
    own = "sk-own-0123456789abcdef"
    server.script(f"you sent {own}", "ok")

    def agent(env):
        assert KEY not in str(env)
        gpt(env, api_key=own).chat.completions.create(model="gpt-4.1-mini", messages=HELLO)

    through_gateway(agent)
    through_gateway(agent, overrides={None: f"openai://127.0.0.1:{server.port}/other/x"})
    assert [r.headers["authorization"] for r in server.requests] == [f"Bearer {own}", f"Bearer {KEY}"]
    assert not any(own.encode() in path.read_bytes() for path in Path("state").iterdir())


@pytest.mark.parametrize("overrides", [{}, {"q": QWEN, "c": CLAUDE}])
def test_providers_are_found_where_their_own_clients_find_them(server, monkeypatch, closed_url, overrides):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{server.port}")
    monkeypatch.delenv("OLLAMA_BASE_URL")

    def agent(env):
        gpt(env, base_url=env["OLLAMA_BASE_URL"]).chat.completions.create(model="q", messages=HELLO)
        claude(env).beta.messages.create(
            model="c", messages=HELLO, max_tokens=9, betas=["new"], extra_query={"beta": "true"}
        )

    through_gateway(agent, overrides=overrides)
    assert [request.path for request in server.requests] == ["/v1/chat/completions", "/v1/messages?beta=true"]
    assert server.requests[1].headers["anthropic-beta"] == "new"


def test_a_clients_own_headers_go_to_its_provider_alone(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: search")

    def agent(env):
        workspace = {"anthropic-workspace-id": "w1"}
        claude(env).messages.create(model="c", messages=HELLO, max_tokens=9, extra_headers=workspace)

    through_gateway(agent)
    through_gateway(agent, overrides={None: f"anthropic://127.0.0.1:{server.port}/other/x"})
    found = [(r.headers.get("x-team"), r.headers.get("anthropic-workspace-id")) for r in server.requests]
    assert found == [("search", "w1"), (None, None)]


def test_a_key_in_the_query_is_not_printed(server):
    server.script(Fault(500))
    path = "/v1beta/models/flash:generateContent?key=own-0123456789"
    problem = through_gateway(lambda env: post(env["GOOGLE_GEMINI_BASE_URL"] + path, {"contents": []}))[2]
    assert ("own-0123456789" in str(problem), server.requests[0].headers["x-goog-api-key"]) == (
        False,
        "own-0123456789",
    )


def test_an_azure_deployment_is_priced_as_the_model_behind_it_and_can_be_replaced(server):
    server.script(Reply("hi", prompt_tokens=1000, output_tokens=100, version="gpt-4.1-mini-2025-04-14"))
    path = "/openai/deployments/{}/chat/completions?api-version=2024-10-21"

    def agent(env):
        post(env["AZURE_OPENAI_ENDPOINT"] + path.format("prod"), {"messages": HELLO})

    [call] = through_gateway(agent, overrides={"prod": "azure://trial"})[1]
    assert (call.usd, server.requests[0].path) == (pytest.approx(560 / 1e6), path.format("trial"))


def test_geminis_embeddings_are_stored(server):
    server.script(Fault(200, body={"embeddings": [{"values": [1.0, 2.0]}]}))

    def agent(env):
        client = gemini(env)
        return client.models.embed_content(model="gemini-embedding-001", contents="a").embeddings[0].values

    assert [through_gateway(agent)[0] for _ in range(2)] == [[1.0, 2.0]] * 2
    assert len(server.requests) == 1
