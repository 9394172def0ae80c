"""Nothing is bought twice, and no cap is passed."""

import asyncio
import os
import subprocess
import sys
import threading
from collections import Counter
from itertools import count
from pathlib import Path

import pytest

from ctxopt.core.calls import Call, Caps
from ctxopt.core.errors import CapReached, Halt, InputError, OutsideError
from ctxopt.models.case_calls import CaseCalls
from ctxopt.models.meter import Meter
from ctxopt.store.store import Store
from support.metering import CLAUDE, GPT, QWEN, ask, ask_all, prompt, until, with_meter
from support.model_server import Fault, ModelServer, Reply, embedding

DOLLAR_A_THOUSAND = {"prices": {GPT: (0, 1000)}}  # output tokens


@pytest.fixture
def numbered(server):
    """Each reply is a new number."""
    numbers = count(1)
    server.answer = lambda request: next(numbers)
    return server


def many(number, **options):
    return [prompt(f"case {n}", **options) for n in range(number)]


def kinds(results):
    return Counter(map(type, results))


def test_a_reused_reply_keeps_its_cost_and_age_and_needs_no_key(server, monkeypatch):
    first = ask()
    monkeypatch.delenv("OPENAI_API_KEY")
    [again], meter = ask_all([prompt()])
    assert (again.usd, again.seconds, again.created) == (first.usd, first.seconds, first.created)
    assert (first.reused, again.reused, len(server.requests)) == (False, True, 1)
    assert (meter.spending.sent, meter.spending.cached, meter.spending.usd) == (0, 1, 0)


def test_another_body_or_address_is_another_reply(numbered, monkeypatch):
    assert [ask().reply, ask(temperature=0).reply, ask(model="openai://gpt-4.1").reply] == ["1", "2", "3"]
    with ModelServer(lambda request: "elsewhere") as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        assert ask().reply == "elsewhere"


def test_identical_requests_in_flight_are_sent_once(numbered):
    calls, meter = ask_all([prompt()] * 10)
    assert {call.reply for call in calls} == {"1"}
    assert (meter.spending.sent, meter.spending.cached, len(numbered.requests)) == (1, 9, 1)


def test_asking_twice_in_one_outcome_or_in_another_repeat_is_another_sample(numbered):
    async def work(meter):
        first, second = CaseCalls(meter, 0), CaseCalls(meter, 1)
        return [(await calls.ask(prompt())).reply for calls in (first, first, second, CaseCalls(meter, 0))]

    assert with_meter(work) == with_meter(work) == ["1", "2", "3", "1"]
    assert len(numbered.requests) == 3


def test_fresh_buys_again_once_and_later_commands_get_the_new_reply(numbered):
    fresh = {"fresh": True, "run": "run"}
    replies = [ask(), ask(meter=fresh), ask(meter=fresh), ask()]
    assert [call.reply for call in replies] == ["1", "2", "2", "2"]


def test_an_override_replaces_named_models_only(server):
    overrides = {"overrides": {None: CLAUDE, "Fast": QWEN}}
    models = [ask(model_name=name, meter=overrides).model for name in ("Fast", "Other", None)]
    assert models == [QWEN, CLAUDE, GPT]


def test_a_dry_run_sends_nothing_and_fits_the_schema(server):
    ask("stored")
    schema = {"type": "object", "properties": {"tags": {"type": "array", "items": {"type": "number"}}}}

    async def work(meter):
        return [
            await CaseCalls(meter, dry=True).ask(p) for p in (prompt("stored"), prompt("new", schema=schema))
        ]

    stored, new = with_meter(work)
    assert (stored.reply, stored.reused, new.reply, new.reused) == ("ok", True, '{"tags":[1]}', False)
    assert new.usd > 0
    assert len(server.requests) == 1


def test_calls_are_listed_in_the_order_of_asking(server):
    fast = threading.Event()
    server.answer = lambda request: fast.wait(30) if request.user == "slow" else "ok"

    async def work(meter):
        calls = CaseCalls(meter)
        slow = asyncio.create_task(calls.ask(prompt("slow")))
        await asyncio.create_task(calls.ask(prompt("fast")))
        fast.set()
        await slow
        return [call.user for call in calls.made]

    assert with_meter(work) == ["slow", "fast"]


def test_a_reply_on_its_way_is_stored_though_its_case_is_dropped_and_a_queued_one_is_not_sent(server):
    release = threading.Event()
    server.answer = lambda request: release.wait(30)

    async def work(meter):
        tasks = [asyncio.create_task(CaseCalls(meter).ask(p)) for p in many(3)]
        await until(lambda: server.requests)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        release.set()

    with_meter(work, concurrency=1)
    assert ask("case 0").reused
    assert len(server.requests) == 1


def test_the_cap_on_calls_holds_in_flight_and_across_resumes_and_raising_it_continues(server):
    for cap, sent in ((5, 5), (5, 5), (12, 12)):
        results, meter = ask_all(many(30), caps=Caps(calls=cap), run="run", concurrency=16)
        assert (kinds(results), len(server.requests)) == ({Call: sent, CapReached: 30 - sent}, sent)
    assert (meter.spending.earlier_sent, meter.spending.sent) == (5, 7)
    assert "--max-calls" in str(results[-1])


def test_the_cap_on_dollars_holds_in_flight_and_across_resumes(server):
    server.script(Reply("long", output_tokens=100))
    for cap, sent in ((0.55, 5), (0.55, 5), (1.0, 10)):
        results, _ = ask_all(many(30, max_output=100), caps=Caps(usd=cap), run="run", **DOLLAR_A_THOUSAND)
        assert (kinds(results)[Call], len(server.requests)) == (sent, sent)
    assert "--max-usd" in str(results[-1])


def billed(content, **usage):
    message = {"message": {"content": content}, "finish_reason": "stop"}
    return Fault(200, body={"choices": [message], "usage": {"prompt_tokens": 5} | usage})


@pytest.mark.parametrize("usage", [{"completion_tokens": 20}, {"completion_tokens": 1, "total_tokens": 25}])
@pytest.mark.parametrize(("cap", "calls"), [(0.01, 1), (0.11, 5), (1.01, 50)])
def test_a_server_that_bills_past_max_output_passes_the_cap_by_one_call_at_most(server, usage, cap, calls):
    server.script(billed("hi", **usage))
    for _ in ("first", "resumed"):
        options = {"caps": Caps(usd=cap), "concurrency": 64, "run": "run"}
        ask_all(many(100, max_output=1), **options, **DOLLAR_A_THOUSAND)
        assert len(server.requests) == calls  # at $0.02 each


def test_under_a_dollar_cap_the_calls_in_flight_double_from_one(server):
    groups = [group for size in (1, 2, 4, 8) for group in [threading.Barrier(size, timeout=30)] * size]
    seen = []

    def answer(request):
        with server.lock:
            group = groups.pop(0)
        group.wait()
        seen.append((group.parties, len(server.requests)))
        return group.wait()

    server.answer = answer
    ask_all(many(15, max_output=9), caps=Caps(usd=9), concurrency=64)
    assert set(seen) == {(1, 1), (2, 3), (4, 7), (8, 15)}


@pytest.mark.parametrize("content", [7, None])
@pytest.mark.parametrize(("cap", "tries", "kind"), [(9, 3, OutsideError), (2, 2, CapReached)])
def test_a_reply_that_cannot_be_used_is_counted_and_each_try_is_capped(server, content, cap, tries, kind):
    server.script(billed(content))
    options = {"caps": Caps(calls=cap), "prices": {GPT: (1000, 0)}, "run": "run"}
    [error], meter = ask_all([prompt(max_output=9)], **options)
    assert (type(error), len(server.requests), meter.spending.usd) == (
        kind,
        tries,
        pytest.approx(tries * 0.005),
    )


def test_a_reservation_that_is_not_spent_goes_to_the_next_call(server):
    server.script(Reply("short", output_tokens=1))
    server.delay = 0.005
    results, meter = ask_all(many(20, max_output=100), caps=Caps(usd=0.25), **DOLLAR_A_THOUSAND)
    assert (kinds(results), meter.spending.usd) == ({Call: 20}, pytest.approx(0.02))
    assert server.most_in_flight <= 2
    assert not meter.warnings


def test_with_no_max_output_the_warning_says_by_how_much_the_cap_can_be_passed(server):
    _, meter = ask_all([prompt()], caps=Caps(usd=5), concurrency=3, **DOLLAR_A_THOUSAND)
    assert "--max-usd can be passed: by up to $3.0000 for each 1,000 tokens" in meter.warnings[0]


def test_what_is_held_back_stays_out_of_reach_until_it_is_released(server):
    async def work(meter):
        meter.hold_back(calls=3)
        early = await asyncio.gather(*(CaseCalls(meter).ask(p) for p in many(5)), return_exceptions=True)
        meter.hold_back()
        return kinds(early), kinds(await asyncio.gather(*(CaseCalls(meter).ask(p) for p in many(5))))

    assert with_meter(work, caps=Caps(calls=5)) == ({Call: 2, CapReached: 3}, {Call: 5})


def test_an_unknown_price_is_not_zero(server):
    [refused], _ = ask_all([prompt(model="openai://own")], caps=Caps(usd=1))
    assert isinstance(refused, InputError)
    assert "price of openai://own is unknown" in str(refused)
    assert not server.requests
    [call], meter = ask_all([prompt(model="openai://own")])
    assert (call.usd, meter.spending.unpriced) == (None, 1)


def test_a_free_model_runs_under_any_cap_on_dollars(server):
    assert ask(model=QWEN, meter={"caps": Caps(usd=0)}).usd == 0


def test_a_full_disk_stops_the_calls_and_the_same_command_resumes(server):
    server.script("x" * 5000)

    async def cramped():
        with Store(Path("state")) as store:
            [(pages,)] = store.database.query("PRAGMA page_count")
            store.database.query(f"PRAGMA max_page_count = {pages + 10}")
            async with Meter(store, concurrency=2) as meter:
                return await asyncio.gather(
                    *(CaseCalls(meter).ask(p) for p in many(20)), return_exceptions=True
                )

    results = asyncio.run(cramped())
    assert kinds(results).keys() == {Call, Halt}
    assert "Free some disk space" in str(results[-1])
    assert kinds(ask_all(many(20))[0]) == {Call: 20}
    assert len(server.requests) <= 22


def test_two_commands_that_buy_the_same_reply_both_see_the_one_that_is_kept(server):
    both = threading.Barrier(2, timeout=30)
    server.answer = lambda request: both.wait()

    async def commands():
        return await asyncio.gather(asyncio.to_thread(ask), asyncio.to_thread(ask))

    first, second = asyncio.run(commands())
    assert first.reply == second.reply == ask().reply
    assert len(server.requests) == 2


@pytest.mark.parametrize("model", ["openai://text-embedding-3-small", "ollama:///all-minilm"])
def test_a_text_is_embedded_once_whatever_its_company(server, model):
    for repeat, texts in enumerate((["a b", "c", "a b"], ["d", "c"], [])):
        found = with_meter(lambda meter, r=repeat, t=texts: CaseCalls(meter, r).embed(model, t))
        assert found == list(map(embedding, texts))
    assert sorted(request.body["input"] for request in server.requests) == [["a b"], ["c"], ["d"]]


def test_anthropic_has_no_embeddings(server):
    with pytest.raises(InputError, match="no embeddings"):
        with_meter(lambda meter: CaseCalls(meter).embed(CLAUDE, ["a"]))


OTHER_COMMAND = "from support.metering import ask; ask()"


@pytest.mark.parametrize(("killed", "requests"), [(False, 1), (True, 2)])
def test_a_reply_that_another_command_is_buying_is_waited_for_while_that_lives(server, killed, requests):
    release = threading.Event()
    server.answer = lambda request: release.wait(30) and "ok"
    support = str(Path(__file__).parents[2])
    other = subprocess.Popen([sys.executable, "-c", OTHER_COMMAND], env=os.environ | {"PYTHONPATH": support})

    async def work(meter):
        await until(lambda: server.requests)
        asking = asyncio.create_task(CaseCalls(meter).ask(prompt()))
        await asyncio.sleep(0.1)
        if killed:
            other.kill()
        release.set()
        return await asking

    call = with_meter(work)
    other.wait()
    assert (call.reply, call.reused, len(server.requests)) == ("ok", not killed, requests)
