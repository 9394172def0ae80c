"""Replies, whole or streamed, in every wire format: what was said, and the tokens that it took."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

from ctxopt.core.jsontext import Json
from ctxopt.models.faults import Cause, Fault, diagnose, one_line
from ctxopt.models.wire import Request, estimate_tokens
from ctxopt.store.reply import Reply

MOST_TOKENS = 10_000_000  # in one call
# Finish reasons by which OpenRouter, DeepSeek and vLLM report a failure of their own, under status 200.
_BROKEN_OFF = ("error", "insufficient_system_resource", "aborted", "abort")


@dataclass
class _Said:
    text: str = ""
    tool_calls: str = ""
    failure: str | None = None
    prompt_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    cut_short: bool = False
    version: str | None = None
    text_missing: bool = False


def read_reply(
    request: Request, status: int, content_type: str, body: str, wait: float | None = None
) -> Reply:
    """Raises Fault unless the provider answered, if only to say that the prompt is too long."""
    uri = request.model.uri
    asked = estimate_tokens(request.system, request.user)
    try:
        if not 200 <= status < 300:
            raise diagnose(status, body, wait)
        said = _parse(request.format, body)
    except Fault as fault:
        if fault.cause not in (Cause.TOO_LONG, Cause.REFUSED):
            raise
        why = "found the prompt too long" if fault.cause is Cause.TOO_LONG else "refused the prompt"
        # Its tokens still count, or the longest context would look the cheapest.
        failure = f"{uri} {why} ({fault})."
        return Reply(uri, body, status, content_type, failure=failure, prompt_tokens=asked, usd=0.0)
    if estimated := not said.prompt_tokens:
        said.prompt_tokens = asked
        if not said.output_tokens and request.max_output != 0:
            said.output_tokens = estimate_tokens(said.text, said.tool_calls)
    said.failure = said.failure and f"{uri} {said.failure}."
    reply = with_plausible_counts(
        request, Reply(uri, body, status, content_type, estimated=estimated, **vars(said))
    )
    if reply.is_blank:
        raise Fault(Cause.SERVER, "the reply is blank, with no text, no tool call and no output tokens")
    return reply


def with_plausible_counts(request: Request, reply: Reply) -> Reply:
    """Counts that no model could reach are estimated instead, as if none had been given."""
    counts = reply.prompt_tokens, reply.output_tokens, reply.cache_read_tokens, reply.cache_write_tokens
    if all(0 <= count <= MOST_TOKENS for count in counts):
        return reply
    return replace(
        reply,
        prompt_tokens=estimate_tokens(request.system, request.user),
        output_tokens=estimate_tokens(reply.text, reply.tool_calls),
        cache_read_tokens=0,
        cache_write_tokens=0,
        estimated=True,
        usd=None,
    )


def _parse(format: str, body: str) -> _Said:
    said = _Said()
    try:
        found = events(body)
        for event in found:
            if error := event.get("error") or event.get("type") == "error":
                raise diagnose(200, json.dumps(event if error is True else {"error": error}))
        _READERS[format](found, said)
        version = next((event["model"] for event in found if event.get("model")), said.version)
        said.version = one_line(version) if isinstance(version, str) else None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        raise Fault(Cause.SERVER, f"the reply is incomplete or malformed: {one_line(body)!r}") from None
    return said


def events(body: str) -> list[Json]:
    """The JSON documents in a body: one, or one a line, or one in each server-sent event."""
    try:
        return [json.loads(body)]
    except ValueError:
        lines = [line.strip() for line in body.split("\n")]
    if body.lstrip().startswith("{"):
        return [json.loads(line) for line in lines if line]
    data = [line[5:].strip() for line in lines if line.startswith("data:")]
    return [json.loads(text) for text in data if text != "[DONE]"]


def _count(usage: Json, *path: str) -> int:
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return int(min(max(0, usage), MOST_TOKENS + 1)) if isinstance(usage, int | float) else 0


def _tool_call(function: Json) -> str:
    """A whole call, or the piece of one that a stream's event holds."""
    name, arguments = function.get("name"), function.get("arguments") or function.get("input") or ""
    return (f"\n[calls {name}] " if name else "") + (
        arguments if isinstance(arguments, str) else json.dumps(arguments)
    )


def _openai(found: list[Json], said: _Said) -> None:
    choices = [choice for event in found for choice in event.get("choices") or () if not choice.get("index")]
    finish = next((choice["finish_reason"] for choice in choices if choice.get("finish_reason")), None)
    if finish in _BROKEN_OFF:
        raise diagnose(200, json.dumps({"error": choices[-1].get("error") or f"finish reason {finish}"}))
    whole = "message" in choices[0]
    if not whole and not finish:
        raise ValueError("the stream broke off")
    parts = [choice.get("message") or choice.get("delta") or {} for choice in choices]
    said.text = "".join(part.get("content") or "" for part in parts)
    calls = [
        call.get("function") or call.get("custom") or {} for p in parts for call in p.get("tool_calls") or ()
    ]
    said.tool_calls = "".join(map(_tool_call, calls))
    said.cut_short = finish == "length"
    refusal = "".join(part.get("refusal") or "" for part in parts)
    if refusal or (finish == "content_filter" and not said.text):
        said.failure = f"refused to answer: {one_line(refusal) or 'its content filter stopped the reply'}"
    elif whole and parts[0].get("content") is None and not calls:
        if not finish:
            raise ValueError("no content")
        said.failure = f"gave no text (finish reason: {one_line(finish)})"
    if finish == "stop" and not (said.text or calls or refusal):
        thought = any(part.get("reasoning_content") or part.get("reasoning") for part in parts)
        said.text_missing = thought or said.failure is not None
    usage = next((event["usage"] for event in reversed(found) if event.get("usage")), None)
    said.prompt_tokens, said.output_tokens = (
        _count(usage, "prompt_tokens"),
        _count(usage, "completion_tokens"),
    )
    said.cache_read_tokens = _count(usage, "prompt_tokens_details", "cached_tokens")
    said.cache_write_tokens = _count(usage, "prompt_tokens_details", "cache_write_tokens")


def _responses(found: list[Json], said: _Said) -> None:
    response = found[-1].get("response") or found[-1]
    if response.get("error"):
        raise diagnose(200, json.dumps({"error": response["error"]}))
    if response.get("status") in ("in_progress", "queued"):
        raise ValueError("the stream broke off")
    for item in response["output"]:
        if item["type"] == "message":
            said.text += "".join(part.get("text") or "" for part in item["content"])
            if refusal := "".join(part.get("refusal") or "" for part in item["content"]):
                said.failure = f"refused to answer: {one_line(refusal)}"
        elif "name" in item:
            said.tool_calls += _tool_call(item)
    usage, said.version = response.get("usage"), response.get("model")
    said.prompt_tokens, said.output_tokens = _count(usage, "input_tokens"), _count(usage, "output_tokens")
    said.cache_read_tokens = _count(usage, "input_tokens_details", "cached_tokens")
    said.cache_write_tokens = _count(usage, "input_tokens_details", "cache_write_tokens")
    said.cut_short = (response.get("incomplete_details") or {}).get("reason") == "max_output_tokens"


def _anthropic(found: list[Json], said: _Said) -> None:
    streamed = any(event.get("type") == "message_start" for event in found)
    if streamed and not any(event.get("type") == "message_stop" for event in found):
        raise ValueError("the stream broke off")
    message = next(event["message"] for event in found if "message" in event) if streamed else found[0]
    if not isinstance(message["content"], list):
        raise ValueError("no content")
    blocks, usage, stop = list(message["content"]), message.get("usage") or {}, message.get("stop_reason")
    for event in found if streamed else ():
        blocks.append(event.get("content_block") or event.get("delta") or {})
        stop = blocks[-1].get("stop_reason") or stop
        usage |= {name: count for name, count in (event.get("usage") or {}).items() if count}
    said.text = "".join(block["text"] for block in blocks if block.get("type") in ("text", "text_delta"))
    said.tool_calls = "".join(_tool_call(b) if "name" in b else b.get("partial_json", "") for b in blocks)
    said.version = message.get("model")
    said.cache_read_tokens = _count(usage, "cache_read_input_tokens")
    said.cache_write_tokens = _count(usage, "cache_creation_input_tokens")
    said.prompt_tokens = _count(usage, "input_tokens") + said.cache_read_tokens + said.cache_write_tokens
    said.output_tokens = _count(usage, "output_tokens")
    said.cut_short = stop in ("max_tokens", "model_context_window_exceeded")
    said.failure = "refused to answer" if stop == "refusal" else None


def _ollama(found: list[Json], said: _Said) -> None:
    last = found[-1]
    if last.get("done") is False:
        raise ValueError("the stream broke off")
    parts = [event.get("message") or {"content": event["response"]} for event in found]
    said.text = "".join(part["content"] for part in parts)
    said.tool_calls = "".join(
        _tool_call(call["function"]) for p in parts for call in p.get("tool_calls") or ()
    )
    said.prompt_tokens, said.output_tokens = _count(last, "prompt_eval_count"), _count(last, "eval_count")
    said.cut_short = last.get("done_reason") == "length"
    if not said.text and not said.tool_calls and any(isinstance(p.get("thinking"), str) for p in parts):
        said.failure = "thought but gave no answer. Raise max_output, or turn `think` off"


def vectors(document: Json) -> list[Json]:
    if "data" in document:
        return [item["embedding"] for item in sorted(document["data"], key=lambda item: item.get("index", 0))]
    return list(document["embeddings"]) if "embeddings" in document else [document["embedding"]]


def _embeddings(found: list[Json], said: _Said) -> None:
    said.text = f"[embeddings: {len(vectors(found[0]))}]"
    said.prompt_tokens = _count(found[0], "usage", "prompt_tokens") or _count(found[0], "prompt_eval_count")


_READERS: dict[str, Callable[[list[Json], _Said], None]] = {
    "openai": _openai,
    "responses": _responses,
    "anthropic": _anthropic,
    "ollama": _ollama,
    "generate": _ollama,
    "embeddings": _embeddings,
}
