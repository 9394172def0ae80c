"""Faults: what is tried again, what stops the command, and what is one case's error."""

import asyncio
import gzip
import threading
import time
from email.utils import formatdate
from pathlib import Path

import pytest

from ctxopt.core.errors import Halt, InputError, OutsideError
from ctxopt.models import connection
from ctxopt.models.case_calls import CaseCalls
from ctxopt.models.sender import Sender
from support.metering import CLAUDE, GPT, QWEN, ask, ask_all, prompt, with_meter
from support.model_server import KEY, RESET, Fault, ModelServer


@pytest.mark.parametrize(
    "fault",
    [
        *map(Fault, (408, 429, 500, 502, 503, 504)),
        Fault(529, "Overloaded", "overloaded_error"),
        Fault(429, "slow down", "slow_down", {"retry-after": "soon"}),
        Fault(502, body=b"<html>Bad gateway</html>"),
        Fault(200, body=b'{"choices": [{"mess'),
        Fault(200, body={"choices": []}),
        Fault(200, body={"error": {"message": "upstream died"}}),
        Fault(200, body={"choices": [{"message": {"content": ""}, "finish_reason": "error"}]}),
        Fault(200, body={"choices": [{"message": {"content": "Pa"}, "finish_reason": "aborted"}]}),
        Fault(503, "upstream of model x: host not found"),
        Fault(504, "the content_filter service timed out"),
        Fault(402, "insufficient credits while requests are in flight", headers={"retry-after": "0"}),
        Fault(
            429,
            body=[
                {"error": {"message": "You exceeded your current quota", "details": [{"retryDelay": "0s"}]}}
            ],
        ),
        RESET,
    ],
)
def test_a_passing_fault_is_retried_and_counted_once(server, fault):
    server.script(fault, fault, "fine")
    [call], meter = ask_all([prompt()])
    assert (call.reply, meter.spending.sent, len(server.requests)) == ("fine", 1, 3)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        (lambda: {"retry-after": "200"}, 200),
        (lambda: {"retry-after": "1", "retry-after-ms": "200000"}, 200),
        (lambda: {"retry-after": formatdate(time.time() + 200, usegmt=True)}, pytest.approx(170, abs=31)),
    ],
)
def test_retry_after_is_obeyed(server, monkeypatch, headers, seconds):
    rests = []

    async def rest(sender, seconds):
        if seconds:
            rests.append(seconds)
            raise Halt("seen")

    monkeypatch.setattr(Sender, "_rest", rest)
    server.script(Fault(429, headers=headers()))
    with pytest.raises(Halt, match="seen"):
        ask()
    assert rests == [seconds]


def test_a_reply_that_is_late_is_asked_for_again(server, monkeypatch):
    monkeypatch.setenv("AGENTSCRIPT_LLM_TIMEOUT_MS", "500")
    again = threading.Event()
    server.answer = lambda request: (again.set() or "second") if server.requests[1:] else again.wait(30)
    assert ask().reply == "second"


@pytest.mark.parametrize(
    ("model", "fault", "advice"),
    [
        (GPT, Fault(401, f"Incorrect API key provided: {KEY}", "invalid_api_key"), "Check OPENAI_API_KEY"),
        (CLAUDE, Fault(403, "no", "permission_error"), "Check ANTHROPIC_API_KEY"),
        (GPT, Fault(429, "You exceeded your current quota", "insufficient_quota"), "Add credit"),
        (GPT, Fault(429, "none left", "credit_balance_exhausted"), "Add credit"),
        (CLAUDE, Fault(400, "Your credit balance is too low", "invalid_request_error"), "Add credit"),
        (CLAUDE, Fault(400, "You have reached your specified API usage limits"), "Add credit"),
        (CLAUDE, Fault(402, "pay", "billing_error"), "Add credit"),
        (CLAUDE, Fault(429, "enforced_spend_limit_reached", "rate_limit_error"), "Add credit"),
        (GPT, Fault(404, "The model `x` does not exist", "model_not_found"), "Check the model's name"),
        (CLAUDE, Fault(404, "model: x", "not_found_error"), "Check the model's name"),
        (QWEN, Fault(404, "model 'qwen3:8b' not found"), "ollama pull qwen3:8b"),
        (GPT, Fault(429, "GenerateRequestsPerDayPerProject. Please retry in 9s"), "day's quota"),
        (GPT, Fault(429, headers={"retry-after": "86400"}), "a wait of 86,400 s"),
    ],
)
def test_a_fault_that_no_call_can_escape_stops_them_all_at_once(server, model, fault, advice):
    server.script(fault)
    errors, _ = ask_all([prompt(str(n), model) for n in range(20)], concurrency=2)
    assert {type(error) for error in errors} == {Halt}
    assert all(advice in str(error) and KEY not in str(error) for error in errors)
    assert len(server.requests) <= 2


@pytest.mark.parametrize(
    ("fault", "tries"),
    [
        (Fault(500), 6),
        (RESET, 6),
        (Fault(400, "bad schema"), 1),
        (Fault(429, "Request too large for x"), 1),
        (Fault(413, "Request too large for model x", "rate_limit_exceeded"), 1),
    ],
)
def test_what_still_fails_is_that_calls_error_and_is_not_stored(server, fault, tries):
    server.answer = lambda request: fault if request.user == "bad" else "fine"
    (bad, good), meter = ask_all([prompt("bad"), prompt("good")])
    assert (type(bad), good.reply, meter.spending.sent) == (OutsideError, "fine", 1)
    assert len(server.requests) == tries + 1
    server.script("mended")
    assert ask("bad").reply == "mended"


def test_an_outage_stops_the_command_before_every_case_is_an_error(server):
    server.script(Fault(500))
    errors, _ = ask_all([prompt(str(n)) for n in range(200)], concurrency=4)
    assert "calls in a row" in str(errors[-1])
    assert sum(isinstance(error, OutsideError) for error in errors) < 25


def test_an_expired_response_points_to_fresh(server):
    server.script(Fault(400, "gone", "previous_response_not_found"))
    with pytest.raises(OutsideError, match="--fresh"):
        ask()


def test_an_unreachable_server_is_named(closed_url):
    with pytest.raises(Halt, match=f"Cannot reach {QWEN} at {closed_url}/api/chat.*OLLAMA_BASE_URL"):
        ask(model=QWEN)


@pytest.mark.parametrize(("key", "message"), [("", "needs a key"), ("sk-a\nb", "line break")])
def test_a_missing_key_sends_nothing(server, monkeypatch, key, message):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with pytest.raises(InputError, match=message):
        ask()
    assert not server.requests


def test_a_redirect_does_not_carry_the_key_elsewhere(server):
    with ModelServer() as other:
        server.script(Fault(307, headers={"location": f"{other.url}/v1/chat/completions"}))
        with pytest.raises(Halt, match="307"):
            ask()
    assert not other.requests


def test_concurrency_falls_while_the_provider_pushes_back_and_then_recovers(server):
    """The provider takes two at a time. Later it answers only eight together."""
    together = threading.Barrier(8, timeout=30)

    def answer(request):
        if request.user.startswith("wide"):
            return together.wait()
        if request.user.startswith("tight") and server.in_flight > 2:
            return Fault(429)
        time.sleep(0.005)
        return "ok"

    async def work(meter):
        for name, count in (("tight", 60), ("easy", 30), ("wide", 8)):
            await asyncio.gather(*(CaseCalls(meter).ask(prompt(f"{name} {n}")) for n in range(count)))
        return meter.spending.sent

    server.answer = answer
    assert with_meter(work) == 98
    assert len(server.requests) < 98 + 50
    assert server.most_in_flight == 8


@pytest.mark.parametrize("zipped", [False, True])
def test_a_reply_over_the_limit_is_refused_and_not_retried(server, monkeypatch, zipped):
    monkeypatch.setattr(connection, "MAX_REPLY", 1_000_000)
    body = b" " * 3_000_000
    headers = {"content-encoding": "gzip"} if zipped else {}
    server.script(Fault(200, body=gzip.compress(body) if zipped else body, headers=headers))
    with pytest.raises(OutsideError, match="over the limit of 1 MB"):
        ask()
    assert len(server.requests) == 1


def test_a_providers_words_cannot_drive_the_terminal(server):
    server.script(Fault(400, "no\x1b[2J\nway" + "!" * 5000))
    with pytest.raises(OutsideError) as caught:
        ask()
    assert str(caught.value).isprintable()
    assert len(str(caught.value)) < 500


def test_no_key_reaches_the_disk_even_when_the_provider_echoes_it(server):
    server.answer = lambda r: f"you sent {KEY}" if r.user == "a" else Fault(400, f"{KEY}: prompt is too long")
    ask_all([prompt("a"), prompt("b", CLAUDE)])
    stored = b"".join(path.read_bytes() for path in Path("state").iterdir())
    assert b"you sent [API key]" in stored
    assert KEY.encode() not in stored
