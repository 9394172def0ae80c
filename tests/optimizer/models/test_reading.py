"""Token counts, prices, refusals and the warnings that replies give rise to."""

import pytest

from ctxopt.core.errors import AgentFailure
from support.metering import CLAUDE, GPT, QWEN, ask, ask_all, prompt
from support.model_server import Fault, Reply


@pytest.mark.parametrize(
    ("model", "usd"),
    [
        (GPT, (200 * 0.4 + 800 * 0.1 + 50 * 1.6) / 1e6),
        (CLAUDE, (200 * 1 + 800 * 0.1 + 50 * 5) / 1e6),
        (QWEN, 0),
        ("ollama:///gpt-oss:120b-unheard-of-cloud", None),
        ("openai://unheard-of", None),
    ],
)
def test_cached_tokens_count_in_full_and_cost_less(server, model, usd):
    server.script(Reply("hi", prompt_tokens=1000, cached_tokens=800, output_tokens=50, version="v2"))
    call = ask(model=model)
    assert (call.reply, call.prompt_tokens, call.output_tokens, call.version) == ("hi", 1000, 50, "v2")
    assert call.usd == pytest.approx(usd)


def test_anthropics_text_blocks_are_joined_and_a_cache_write_costs_more(server):
    blocks = [{"type": "thinking", "thinking": "hm"}, *({"type": "text", "text": text} for text in "ab")]
    usage = {"input_tokens": 10, "cache_creation_input_tokens": 1000, "output_tokens": 0}
    server.script(Fault(200, body={"content": blocks, "usage": usage}))
    call = ask(model=CLAUDE)
    assert (call.reply, call.prompt_tokens, call.usd) == ("ab", 1010, pytest.approx(1260 / 1e6))


def test_a_price_given_or_corrected_later_applies_to_stored_replies(server):
    server.script(Reply("hi", prompt_tokens=1000, output_tokens=100))
    assert ask(model="openai://own").usd is None
    ask("other", "openai://own", meter={"prices": {"own": (2000, 10000)}})
    for text in ("hello", "other"):
        assert ask(text, "openai://own", meter={"prices": {"own": (2, 10)}}).usd == pytest.approx(0.003)
    assert len(server.requests) == 2


def choice(finish="stop", **message):
    return Fault(200, body={"choices": [{"message": message, "finish_reason": finish}]})


@pytest.mark.parametrize(
    ("model", "answer", "message"),
    [
        (GPT, choice(content=None, refusal="I cannot"), "refused to answer: I cannot"),
        (GPT, choice("content_filter", content=None), "content filter"),
        (GPT, choice("length", content=None), "gave no text"),
        (GPT, Fault(400, "flagged", "content_filter"), "refused the prompt"),
        (GPT, Fault(403, 'Your input was flagged: "insufficient funds, you..."'), "refused the prompt"),
        (GPT, Fault(400, "too many tokens", "context_length_exceeded"), "too long"),
        (GPT, Fault(400, "request (9017 tokens) exceeds the available context size"), "too long"),
        (
            GPT,
            Fault(400, "The input token count (9) exceeds the maximum number of tokens allowed"),
            "too long",
        ),
        (GPT, Fault(400, "This model's maximum prompt length is 8 but the request has 9"), "too long"),
        (GPT, Fault(400, "The prompt (length 9) is longer than the maximum model length of 8"), "too long"),
        (GPT, Fault(400, "Failed to generate JSON", "json_validate_failed"), "wrote JSON"),
        (GPT, Fault(400, "no", "bio_policy"), "refused the prompt"),
        (GPT, Fault(400, "max_tokens or model output limit was reached"), "used up max_output"),
        (
            "gemini://flash",
            Fault(200, body={"promptFeedback": {"blockReason": "SAFETY"}}),
            "refused the prompt",
        ),
        ("gemini://flash", Fault(200, body={"candidates": [{"finishReason": "RECITATION"}]}), "RECITATION"),
        (CLAUDE, Fault(200, body={"content": [], "stop_reason": "refusal"}), "refused to answer"),
        (CLAUDE, Fault(400, "prompt is too long: 250000 tokens > 200000 maximum"), "too long"),
        (CLAUDE, Fault(413, body=b"<html>Too large</html>"), "too long"),
        (QWEN, Fault(200, body={"message": {"content": "", "thinking": "hm"}}), "thought but gave no answer"),
    ],
)
def test_a_refusal_is_the_agents_failure_and_is_bought_once(server, model, answer, message):
    server.script(answer)
    for _ in range(2):
        with pytest.raises(AgentFailure, match=message):
            ask(model=model)
    assert len(server.requests) == 1


@pytest.mark.parametrize("model", [GPT, CLAUDE, QWEN])
def test_replies_that_stop_at_max_output_give_one_warning(server, model):
    server.script(Reply("cut sh", cut_short=True))
    calls, meter = ask_all([prompt(text, model) for text in "ab"])
    assert [call.cut_short for call in calls] == [True, True]
    assert ["max_output" in warning for warning in meter.warnings] == [True]


def test_ollama_behind_its_openai_address_is_known_to_cut_prompts_and_overrun_max_output(server):
    usage = {"prompt_tokens": 256, "completion_tokens": 346}
    server.script(
        Fault(200, body=choice(content="hi").body | {"usage": usage, "system_fingerprint": "fp_ollama"})
    )
    overrun, cut = ask_all([prompt("x" * 3000, max_output=2)])[1].warnings
    assert ("ignored max_output" in overrun, "silently cut" in cut, "--fresh" in cut) == (True, True, True)


def test_content_may_be_a_list_of_parts(server):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    server.script(choice(content=[thought, {"type": "text", "text": "Paris"}]))
    assert ask().reply == "Paris"


def test_thinking_that_only_the_total_shows_is_billed_and_a_tier_changes_the_price(server):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1100}
    server.script(Fault(200, body=choice(content="hi").body | {"usage": usage, "service_tier": "priority"}))
    call = ask(model="openai://gpt-5")
    assert (call.output_tokens, call.usd) == (100, pytest.approx((1000 * 2.5 + 100 * 20) / 1e6))


def test_a_cache_write_for_an_hour_costs_double(server):
    usage = {"cache_creation_input_tokens": 1000, "cache_creation": {"ephemeral_1h_input_tokens": 600}}
    server.script(Fault(200, body={"content": [{"type": "text", "text": "a"}], "usage": usage}))
    assert ask(model=CLAUDE).usd == pytest.approx((600 * 2 + 400 * 1.25) / 1e6)


def test_missing_token_counts_are_estimated_with_a_warning(server):
    server.script(choice(content="x" * 40))
    [call], meter = ask_all([prompt("y" * 391)])
    assert (call.prompt_tokens, call.output_tokens) == (101, 11)
    assert "estimated" in meter.warnings[0]


@pytest.mark.parametrize(
    ("prompts", "cut"),
    [
        ([(20_000, 2048)], True),
        ([(13_000, 2050)], True),
        ([(9000, 2048), (9300, 2048), (9500, 2048), (8000, 1850)], True),
        ([(9000, 2048)], False),
        ([(int(tokens * ratio), tokens) for tokens in range(250, 262) for ratio in (3.9, 4.2, 4.6)], False),
    ],
)
def test_ollamas_silent_cut_is_told_from_a_prompt_with_a_round_count(server, prompts, cut):
    """Each pair is a prompt's length and the tokens that Ollama counts."""
    counts = dict(prompts)
    server.answer = lambda request: Reply("ok", prompt_tokens=counts[len(request.user)])
    asked = [prompt("x" * length, QWEN) for length in sorted(counts, key=lambda length: length % 7)]
    for _ in ("bought", "reused"):
        _, meter = ask_all(asked, concurrency=1)
        assert ["silently cut" in warning for warning in meter.warnings] == [True] * cut


def test_geminis_thinking_that_only_the_total_shows_is_billed(server):
    candidate = {"content": {"parts": [{"text": "hi"}]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 1, "totalTokenCount": 910}
    server.script(Fault(200, body={"candidates": [candidate], "usageMetadata": usage}))
    assert ask(model="gemini://gemini-2.5-flash").output_tokens == 900


def test_an_unreadable_reply_is_priced_as_the_model_that_it_names(server):
    usage = {"prompt_tokens": 1000, "completion_tokens": 0}
    unreadable = Fault(200, body={"model": "gpt-4o-2024-08-06", "choices": [], "usage": usage})
    server.script(unreadable, Reply("hi", prompt_tokens=1000, output_tokens=1, version="gpt-4o-2024-08-06"))
    _, meter = ask_all([prompt("hello", "azure://gpt-4o-mini")])
    assert meter.spending.usd == pytest.approx((2 * 1000 * 2.5 + 10) / 1e6)
