"""OpenAI's Responses."""

from ctxopt.core.jsontext import Json
from ctxopt.models.formats import base
from ctxopt.models.formats.base import Completion, Content, ErrorInReply, Format, Usage, chat_text, count


class OpenAIResponses(Format):
    name = "responses"
    endings = ("/responses",)

    def as_chat(self, body: Json, omitted: list[str]) -> dict[str, Json]:
        kept = ("previous_response_id", "conversation", "prompt")
        omitted += [f"state that the provider keeps (`{name}`)" for name in kept if body.get(name)]
        items, choice = body.get("input") or [], body.get("tool_choice")
        messages = base.chat_system(body.get("instructions"), omitted)
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            kind = item.get("type", "message")
            if kind == "message":
                role = "system" if item["role"] == "developer" else item["role"]
                messages.append({"role": role, "content": chat_text(item["content"], omitted)})
            elif kind == "function_call":
                if not messages or messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": ""})
                call = base.chat_call(item["call_id"], item["name"], item["arguments"])
                messages[-1].setdefault("tool_calls", []).append(call)
            elif kind == "function_call_output":
                result = chat_text(item["output"], omitted)
                messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": result})
            elif kind != "reasoning":  # signed by one provider, and no use to another
                omitted.append(f"an item of type {kind!r}")
        if isinstance(choice, dict):
            if "name" not in choice:
                omitted.append(f"a tool choice of type {choice.get('type')!r}")
            choice = base.chat_forced_tool(choice.get("name", ""))
        return {
            "messages": messages,
            "tools": base.chat_tools(body.get("tools"), "parameters", omitted),
            "tool_choice": choice,
            "response_format": base.chat_response_format((body.get("text") or {}).get("format")),
        }

    def read(self, events: list[Json]) -> Content:
        response = events[-1].get("response") or events[-1]
        if response.get("error"):
            raise ErrorInReply(response["error"])
        if response.get("status") in ("in_progress", "queued"):
            raise ValueError("the stream broke off")
        reason = (response.get("incomplete_details") or {}).get("reason")
        said = Content(version=response.get("model"), cut_short=reason == "max_output_tokens")
        for item in response["output"]:
            if item["type"] == "message":
                said.text += "".join(part.get("text") or "" for part in item["content"])
                if refusal := "".join(part.get("refusal") or "" for part in item["content"]):
                    said.failure = f"refused to answer: {refusal}"
            elif "name" in item:
                said.tool_calls.append(base.read_tool_call(item))
        if reason == "content_filter" and not said.text:
            said.failure = "refused to answer: its content filter stopped the reply"
        return said

    def usage(self, events: list[Json]) -> Usage:
        response = events[-1].get("response") or events[-1]
        usage = response.get("usage")
        prompt = count(usage, "input_tokens")
        return Usage(
            prompt,
            base.billed_output(count(usage, "output_tokens"), prompt, count(usage, "total_tokens")),
            count(usage, "input_tokens_details", "cached_tokens"),
            count(usage, "input_tokens_details", "cache_write_tokens"),
            tier=base.tier(response, "service_tier"),
        )

    def write(self, completion: Completion) -> tuple[Json, list[Json]]:
        reply, id = completion.reply, completion.id
        items: list[Json] = []
        if reply.text or not completion.calls:
            part = {"type": "output_text", "text": reply.text, "annotations": []}
            items.append({"type": "message", "id": f"msg_{id}", "role": "assistant", "content": [part]})
        for call in completion.calls:
            items.append(
                {"type": "function_call", "id": f"fc_{call['id']}", "call_id": call["id"], **call["function"]}
            )
        cached = {"cached_tokens": reply.cache_read_tokens, "cache_write_tokens": reply.cache_write_tokens}
        whole = {
            "id": f"resp_{id}",
            "object": "response",
            "created_at": int(reply.created),
            "model": completion.model,
            "status": "incomplete" if reply.cut_short else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_short else None,
            "output": [item | {"status": "completed"} for item in items],
            "parallel_tool_calls": True,
            "tool_choice": completion.request.get("tool_choice", "auto"),
            "tools": completion.request.get("tools", []),
            "usage": {
                "input_tokens": reply.prompt_tokens,
                "input_tokens_details": cached,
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
