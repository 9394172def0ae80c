"""Anthropic's Messages."""

import json
from collections.abc import Iterator
from dataclasses import replace

from ctxopt.core.calls import Prompt
from ctxopt.core.errors import AgentFailure
from ctxopt.core.jsontext import Json
from ctxopt.models.formats import base
from ctxopt.models.formats.base import Completion, Content, Format, Usage, chat_text, count

_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")  # signed by one provider, and no use to another


class AnthropicMessages(Format):
    name = "anthropic"
    endings = ("/messages",)

    def prompt_body(self, model: str, prompt: Prompt, limit: int | None) -> dict[str, Json]:
        if prompt.think and prompt.temperature is not None:
            raise AgentFailure(
                "Anthropic does not take a temperature together with `think`. Remove one of them."
            )
        budget = {"medium": 4096, "high": 10000}.get(str(prompt.think), 1024) if prompt.think else 0
        return {
            "model": model,
            "max_tokens": (limit or 1024) + budget,
            "system": prompt.system,
            "messages": [{"role": "user", "content": prompt.user}],
            "thinking": {"type": "enabled", "budget_tokens": budget} if budget else None,
            "temperature": prompt.temperature,
        }

    def as_chat(self, body: Json, omitted: list[str]) -> dict[str, Json]:
        choice = body.get("tool_choice") or {}
        mode = {"any": "required", "none": "none"}.get(choice.get("type", ""))
        turns = [turn for message in body["messages"] for turn in _turns(message, omitted)]
        wanted = (body.get("output_config") or {}).get("format") or body.get("output_format")
        return {
            "messages": [*base.chat_system(body.get("system"), omitted), *turns],
            "tools": base.chat_tools(body.get("tools"), "input_schema", omitted),
            "tool_choice": base.chat_forced_tool(choice["name"]) if "name" in choice else mode,
            "response_format": base.chat_response_format(wanted),
            "stop": body.get("stop_sequences"),
        }

    def read(self, events: list[Json]) -> Content:
        streamed = any(event.get("type") == "message_start" for event in events)
        if streamed and not any(event.get("type") == "message_stop" for event in events):
            raise ValueError("the stream broke off")
        message = next(event["message"] for event in events if "message" in event) if streamed else events[0]
        if not isinstance(message["content"], list):
            raise ValueError("no content")
        blocks, stop = list(message["content"]), message.get("stop_reason")
        for event in events if streamed else ():
            blocks.append(event.get("content_block") or event.get("delta") or {})
            stop = blocks[-1].get("stop_reason") or stop
        said = Content(
            "".join(block["text"] for block in blocks if block.get("type") in ("text", "text_delta")),
            failure="refused to answer" if stop == "refusal" else None,
            cut_short=stop in ("max_tokens", "model_context_window_exceeded"),
            version=message.get("model"),
        )
        calls = said.tool_calls
        for block in blocks:
            if "name" in block:
                calls.append(base.read_tool_call(block))
            elif "partial_json" in block:
                calls[-1] = replace(calls[-1], arguments=calls[-1].arguments + block["partial_json"])
        return said

    def usage(self, events: list[Json]) -> Usage:
        usage: dict[str, Json] = {}
        for event in events:
            holder = event["message"] if event.get("type") == "message_start" else event
            usage |= {name: value for name, value in (holder.get("usage") or {}).items() if value}
        read, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
        return Usage(
            count(usage, "input_tokens") + read + written,
            count(usage, "output_tokens"),
            read,
            written,
            count(usage, "cache_creation", "ephemeral_1h_input_tokens"),
            base.tier(usage, "speed", "service_tier"),
        )

    def write(self, completion: Completion) -> tuple[Json, list[Json]]:
        reply = completion.reply
        parts: list[tuple[Json, Json, Json]] = []  # a block, how it opens, and the rest of it
        if reply.text or not completion.calls:
            text = {"type": "text", "text": reply.text}
            parts.append((text, text | {"text": ""}, text | {"type": "text_delta"}))
        for call in completion.calls:
            arguments = base.parsed_arguments(call)
            use = {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": arguments}
            rest = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
            parts.append((use, use | {"input": {}}, rest))
        reason = "max_tokens" if reply.cut_short else "tool_use" if completion.calls else "end_turn"
        stop = {"stop_reason": reason, "stop_sequence": None}
        usage = {"input_tokens": reply.prompt_tokens, "output_tokens": reply.output_tokens}
        head = {
            "id": f"msg_{completion.id}",
            "type": "message",
            "role": "assistant",
            "model": completion.model,
            "usage": usage,
        }
        start: Json = head | {"content": []} | dict.fromkeys(stop)
        events: list[Json] = [{"type": "message_start", "message": start}]
        for index, (_, opened, delta) in enumerate(parts):
            events += [
                {"type": "content_block_start", "index": index, "content_block": opened},
                {"type": "content_block_delta", "index": index, "delta": delta},
                {"type": "content_block_stop", "index": index},
            ]
        events += [{"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]
        return head | stop | {"content": [block for block, _, _ in parts]}, events


def _turns(message: Json, omitted: list[str]) -> Iterator[Json]:
    content = message["content"]
    words, calls = [], []
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        if block["type"] == "tool_result":
            result = chat_text(block.get("content"), omitted)
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": result}
        elif block["type"] == "tool_use":
            calls.append(base.chat_call(block["id"], block["name"], block["input"]))
        elif block["type"] not in _THOUGHTS:
            words.append(block)
    if words or calls:
        text = chat_text(words, omitted)
        yield base.present({"role": message["role"], "content": text, "tool_calls": calls or None})
