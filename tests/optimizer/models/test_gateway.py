"""The official clients, through the gateway."""

import asyncio
import json
import threading
import urllib.error
import urllib.request
from pathlib import Path

import anthropic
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

HELLO = [{"role": "user", "content": "hello"}]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
FUNCTION = {"name": "weather", "description": "Today's.", "parameters": CITY}
TOOL = {"type": "function", "function": FUNCTION}


def gpt(env, **options):
    settings = {"base_url": env["OPENAI_BASE_URL"], "api_key": env["OPENAI_API_KEY"]} | options
    # Loading the system's certificates would take most of each test's time.
    return openai.OpenAI(**settings, http_client=openai.DefaultHttpxClient(verify=False))


def claude(env):
    settings = {"base_url": env["ANTHROPIC_BASE_URL"], "api_key": env["ANTHROPIC_API_KEY"]}
    return anthropic.Anthropic(**settings, http_client=anthropic.DefaultHttpxClient(verify=False))


def llama(env):
    return ollama.Client(env["OLLAMA_HOST"], verify=False)


# Four agents that ask, run the tool if the model calls it, and ask again.


def chat_agent(env, stream):
    messages = [{"role": "system", "content": "Be brief."}, *HELLO]
    while True:
        request = {"model": "gpt-4.1-mini", "messages": messages, "tools": [TOOL], "max_tokens": 50}
        if stream:
            with gpt(env).chat.completions.stream(**request) as events:
                assert all(event.chunk.choices for event in events if event.type == "chunk")
                message = events.get_final_completion().choices[0].message
        else:
            message = gpt(env).chat.completions.create(**request).choices[0].message
        if not message.tool_calls:
            return message.content
        [call] = message.tool_calls
        result = weather(**json.loads(call.function.arguments))
        messages += [message.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": result}]


def responses_agent(env, stream):
    items, tools = list(HELLO), [{"type": "function"} | FUNCTION]
    while True:
        request = {"model": "gpt-4.1-mini", "instructions": "Be brief.", "input": items, "tools": tools}
        if stream:
            with gpt(env).responses.stream(**request, max_output_tokens=50) as events:
                response = events.get_final_response()
        else:
            response = gpt(env).responses.create(**request, max_output_tokens=50)
        [item] = response.output
        if item.type == "message":
            return response.output_text
        result = weather(**json.loads(item.arguments))
        items += [item.to_dict(), {"type": "function_call_output", "call_id": item.call_id, "output": result}]


def anthropic_agent(env, stream):
    messages, tools = list(HELLO), [{"name": "weather", "description": "Today's.", "input_schema": CITY}]
    while True:
        request = {"model": "claude-haiku-4-5", "system": "Be brief.", "messages": messages, "tools": tools}
        if stream:
            with claude(env).messages.stream(**request, max_tokens=50) as events:
                message = events.get_final_message()
        else:
            message = claude(env).messages.create(**request, max_tokens=50)
        [block] = message.content
        if message.stop_reason != "tool_use":
            return block.text
        result = {"type": "tool_result", "tool_use_id": block.id, "content": weather(**block.input)}
        messages += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]


def ollama_agent(env, stream):
    messages = [{"role": "system", "content": "Be brief."}, *HELLO]
    while True:
        reply = llama(env).chat(
            "qwen3:8b", messages, tools=[TOOL], stream=stream, options={"num_predict": 50}
        )
        parts = [part.message for part in (reply if stream else [reply])]
        if not parts[-1].tool_calls:
            return "".join(part.content for part in parts)
        result = weather(**parts[-1].tool_calls[0].function.arguments)
        messages += [parts[-1], {"role": "tool", "content": result}]


def weather(city):
    return f"sunny in {city}"


def use_the_tool(request):
    return "Go out." if b"sunny in Oslo" in request.raw else Reply(tool=("weather", {"city": "Oslo"}))


AGENTS = [chat_agent, responses_agent, anthropic_agent, ollama_agent]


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


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_sends_what_it_sends_without_us_and_is_metered_and_replayed(server, agent, stream):
    server.answer = use_the_tool
    agent(server.env | {"ANTHROPIC_BASE_URL": server.url}, stream)
    direct, server.requests = server.requests, []
    server.prompt_tokens = server.output_tokens = 0
    for reused in (False, True):
        result, calls, problem = through_gateway(lambda env: agent(env, stream))
        assert (result, problem, [call.reused for call in calls]) == ("Go out.", None, [reused] * 2)
        assert sum(call.prompt_tokens for call in calls) == server.prompt_tokens
        assert sum(call.output_tokens for call in calls) == server.output_tokens
    assert [call.reply for call in calls] == ['[calls weather] {"city": "Oslo"}', "Go out."]
    assert (calls[1].system, calls[1].user) == ("Be brief.", 'hello\n\n{"city": "Oslo"}\n\nsunny in Oslo')
    for ours, theirs in zip(server.requests, direct, strict=True):
        assert ours.path == theirs.path
        assert all(ours.headers.get(n) == theirs.headers.get(n) for n in ("authorization", "x-api-key"))
        if agent is chat_agent and stream:
            assert ours.body == theirs.body | {"stream_options": {"include_usage": True}}
        else:
            assert ours.raw == theirs.raw


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("agent", AGENTS)
def test_a_model_of_another_provider_gets_the_same_conversation(server, agent, stream):
    server.answer = use_the_tool
    other = CLAUDE if agent is ollama_agent else QWEN
    result, calls, problem = through_gateway(lambda env: agent(env, stream), overrides={None: other})
    assert (result, problem, [call.model for call in calls]) == ("Go out.", None, [other] * 2)
    last = server.requests[-1]
    system, user, asked, told = last.body.pop("messages")
    [call] = asked["tool_calls"]
    assert (system, user) == ({"role": "system", "content": "Be brief."}, HELLO[0])
    assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == (
        "weather",
        {"city": "Oslo"},
    )
    assert told == {"role": "tool", "tool_call_id": call["id"], "content": "sunny in Oslo"}
    assert last.path == "/v1/chat/completions"
    assert last.body == {"model": other.rpartition("/")[2], "tools": [TOOL], "max_tokens": 50}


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


@pytest.mark.parametrize("agent", AGENTS)
def test_a_stream_that_breaks_off_is_asked_for_again_before_the_agent_sees_it(server, agent):
    start = {
        chat_agent: b'data: {"choices": [{"delta": {"content": "par"}}]}\n\n',
        responses_agent: b'data: {"type": "response.created", "response": {"status": "in_progress"}}\n\n',
        anthropic_agent: b'data: {"type": "message_start", "message": {"content": []}}\n\n',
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
