"""An OpenAI chat reply in the format that a client asked for, whole or as a stream."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from ctxopt.core.jsontext import Json, digest
from ctxopt.store.reply import Reply


@dataclass(frozen=True, slots=True)
class _Completion:
    request: Json
    reply: Reply
    choices: list[Json]
    id: str  # the same on every replay, since a client may put it in its next request

    @property
    def calls(self) -> list[Json]:
        return list(self.choices[0]["message"].get("tool_calls") or ())

    @property
    def model(self) -> str:
        return self.reply.version or self.reply.model


def translate_reply(format: str, request: Json, reply: Reply, streams: bool) -> tuple[str, str]:
    """The body and its content type. A made-up reply has no body, only a text."""
    if format == "embeddings":
        return json.dumps(
            {"data": [{"index": 0, "embedding": [0.0]}], "embeddings": [[0.0]]}
        ), "application/json"
    made_up = {"index": 0, "message": {"role": "assistant", "content": reply.text}, "finish_reason": "stop"}
    choices = json.loads(reply.body)["choices"] if reply.body else [made_up]
    whole, events = _WRITERS[format](_Completion(request, reply, choices, digest(reply.body)[:24]))
    if not streams:
        return json.dumps(whole), "application/json"
    if format in ("ollama", "generate"):
        return json.dumps(whole) + "\n", "application/x-ndjson"
    text = "".join(
        (f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events
    )
    return text + ("data: [DONE]\n\n" if format == "openai" else ""), "text/event-stream"


def _arguments(call: Json) -> Json:
    """A small model's arguments may not parse, which these formats have no way to say."""
    try:
        found = json.loads(call["function"]["arguments"])
    except (ValueError, TypeError):
        return {}
    return found if isinstance(found, dict) else {}


def _openai(said: _Completion) -> tuple[Json, list[Json]]:
    reply = said.reply
    head = {"id": f"chatcmpl-{said.id}", "created": int(reply.created), "model": said.model}
    usage = {
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.prompt_tokens + reply.output_tokens,
    }
    chunk, events = head | {"object": "chat.completion.chunk"}, []
    for index, choice in enumerate(said.choices):
        delta = dict(choice["message"])
        if delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": n} for n, call in enumerate(delta["tool_calls"])]
        events.append(chunk | {"choices": [{"index": index, "delta": delta, "finish_reason": None}]})
        end: Json = {"index": index, "delta": {}, "finish_reason": choice.get("finish_reason") or "stop"}
        events.append(chunk | {"choices": [end]})
    if (said.request.get("stream_options") or {}).get("include_usage"):
        events.append(chunk | {"choices": [], "usage": usage})
    return head | {"object": "chat.completion", "choices": said.choices, "usage": usage}, events


def _anthropic(said: _Completion) -> tuple[Json, list[Json]]:
    reply = said.reply
    parts: list[tuple[Json, Json, Json]] = []  # a block, how it opens, and the rest of it
    if reply.text or not said.calls:
        text = {"type": "text", "text": reply.text}
        parts.append((text, text | {"text": ""}, text | {"type": "text_delta"}))
    for call in said.calls:
        use = {
            "type": "tool_use",
            "id": call["id"],
            "name": call["function"]["name"],
            "input": _arguments(call),
        }
        parts.append(
            (use, use | {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(use["input"])})
        )
    reason = "max_tokens" if reply.cut_short else "tool_use" if said.calls else "end_turn"
    stop = {"stop_reason": reason, "stop_sequence": None}
    usage = {"input_tokens": reply.prompt_tokens, "output_tokens": reply.output_tokens}
    head = {
        "id": f"msg_{said.id}",
        "type": "message",
        "role": "assistant",
        "model": said.model,
        "usage": usage,
    }
    events: list[Json] = [{"type": "message_start", "message": head | {"content": []} | dict.fromkeys(stop)}]
    for index, (_, opened, delta) in enumerate(parts):
        events += [
            {"type": "content_block_start", "index": index, "content_block": opened},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    events += [{"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]
    return head | stop | {"content": [block for block, _, _ in parts]}, events


def _responses(said: _Completion) -> tuple[Json, list[Json]]:
    reply = said.reply
    items: list[Json] = []
    if reply.text or not said.calls:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        items.append({"type": "message", "id": f"msg_{said.id}", "role": "assistant", "content": [part]})
    for call in said.calls:
        items.append(
            {"type": "function_call", "id": f"fc_{call['id']}", "call_id": call["id"], **call["function"]}
        )
    whole = {
        "id": f"resp_{said.id}",
        "object": "response",
        "created_at": int(reply.created),
        "model": said.model,
        "status": "incomplete" if reply.cut_short else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_short else None,
        "output": [item | {"status": "completed"} for item in items],
        "parallel_tool_calls": True,
        "tool_choice": said.request.get("tool_choice", "auto"),
        "tools": said.request.get("tools", []),
        "usage": {
            "input_tokens": reply.prompt_tokens,
            "input_tokens_details": {"cached_tokens": reply.cache_read_tokens},
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.prompt_tokens + reply.output_tokens,
        },
    }
    steps: list[tuple[str, Json]] = [
        ("created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}})
    ]
    for index, item in enumerate(whole["output"]):
        place = {"item_id": item["id"], "output_index": index}
        steps += [(name, place | fields) for name, fields in _item_steps(item)]
    steps.append((whole["status"], {"response": whole}))
    return whole, [
        {"type": f"response.{name}", "sequence_number": n, **rest} for n, (name, rest) in enumerate(steps)
    ]


def _item_steps(item: Json) -> list[tuple[str, Json]]:
    if item["type"] == "function_call":
        return [
            ("output_item.added", {"item": item | {"arguments": "", "status": "in_progress"}}),
            ("function_call_arguments.delta", {"delta": item["arguments"]}),
            ("function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}),
            ("output_item.done", {"item": item}),
        ]
    [part] = item["content"]
    return [
        ("output_item.added", {"item": item | {"content": [], "status": "in_progress"}}),
        ("content_part.added", {"content_index": 0, "part": part | {"text": ""}}),
        ("output_text.delta", {"content_index": 0, "delta": part["text"], "logprobs": []}),
        ("output_text.done", {"content_index": 0, "text": part["text"], "logprobs": []}),
        ("content_part.done", {"content_index": 0, "part": part}),
        ("output_item.done", {"item": item}),
    ]


def _ollama(said: _Completion) -> tuple[Json, list[Json]]:
    reply = said.reply
    message: Json = {"role": "assistant", "content": reply.text}
    if said.calls:
        message["tool_calls"] = [
            {"function": call["function"] | {"arguments": _arguments(call)}} for call in said.calls
        ]
    whole = {
        "model": said.model,
        "done": True,
        "done_reason": "length" if reply.cut_short else "stop",
        "prompt_eval_count": reply.prompt_tokens,
        "eval_count": reply.output_tokens,
    }
    return whole | ({"message": message} if "messages" in said.request else {"response": reply.text}), []


_WRITERS: dict[str, Callable[[_Completion], tuple[Json, list[Json]]]] = {
    "openai": _openai,
    "responses": _responses,
    "anthropic": _anthropic,
    "ollama": _ollama,
    "generate": _ollama,
}
