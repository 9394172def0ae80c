"""Ollama's own chat and generate, which differ only in how they hold the text."""

import json

from ctxopt.core.calls import Prompt
from ctxopt.core.jsontext import Json
from ctxopt.models.formats import base
from ctxopt.models.formats.base import Completion, Content, Format, Usage, count


class OllamaChat(Format):
    name = "ollama"
    endings = ("/api/chat", "/api/generate")

    def streams(self, path: str, body: Json) -> bool:
        return bool(body.get("stream", True))

    def output_limit(self, body: Json) -> int | None:
        return base.first_limit(body.get("options"), "num_predict")

    def prompt_body(self, model: str, prompt: Prompt, limit: int | None) -> dict[str, Json]:
        return {
            "model": model,
            "stream": False,
            "think": prompt.think,
            "messages": base.prompt_messages(prompt),
            "format": prompt.schema,
            "options": base.present({"num_predict": limit, "temperature": prompt.temperature}) or None,
        }

    def as_chat(self, body: Json, omitted: list[str]) -> dict[str, Json]:
        given = body.get("messages") or [
            *base.chat_system(body.get("system"), omitted),
            body | {"role": "user"},
        ]
        messages: list[Json] = []
        unanswered: list[str] = []  # Ollama pairs a tool's result with its call by order alone
        for message in given:
            if message.get("images"):
                omitted.append("images")
            turn = {"role": message["role"], "content": message.get("content") or message.get("prompt") or ""}
            for call in message.get("tool_calls") or ():
                unanswered.append(f"call_{len(messages)}_{len(unanswered)}")
                name, arguments = call["function"]["name"], call["function"]["arguments"]
                turn.setdefault("tool_calls", []).append(base.chat_call(unanswered[-1], name, arguments))
            if turn["role"] == "tool" and unanswered:
                turn["tool_call_id"] = unanswered.pop(0)
            messages.append(turn)
        schema = body.get("format")
        wanted = {"type": "json_object"} if schema == "json" else {"type": "json_schema", "schema": schema}
        return {
            "messages": messages,
            "tools": body.get("tools"),
            "response_format": base.chat_response_format(wanted) if schema else None,
        }

    def sampling(self, body: Json) -> dict[str, Json]:
        return super().sampling(body.get("options") or body)

    def read(self, events: list[Json]) -> Content:
        if events[-1].get("done") is False:
            raise ValueError("the stream broke off")
        parts = [event.get("message") or {"content": event["response"]} for event in events]
        said = Content(
            "".join(part["content"] for part in parts),
            [base.read_tool_call(call) for part in parts for call in part.get("tool_calls") or ()],
            cut_short=events[-1].get("done_reason") == "length",
        )
        if not said.text and not said.tool_calls and any(isinstance(p.get("thinking"), str) for p in parts):
            said.failure = "thought but gave no answer. Raise max_output, or turn `think` off"
        return said

    def usage(self, events: list[Json]) -> Usage:
        return Usage(count(events[-1], "prompt_eval_count"), count(events[-1], "eval_count"))

    def write(self, completion: Completion) -> tuple[Json, list[Json]]:
        reply = completion.reply
        message: Json = {"role": "assistant", "content": reply.text}
        if completion.calls:
            message["tool_calls"] = [
                {"function": call["function"] | {"arguments": base.parsed_arguments(call)}}
                for call in completion.calls
            ]
        whole = {
            "model": completion.model,
            "done": True,
            "done_reason": "length" if reply.cut_short else "stop",
            "prompt_eval_count": reply.prompt_tokens,
            "eval_count": reply.output_tokens,
        } | ({"message": message} if "messages" in completion.request else {"response": reply.text})
        return whole, [whole]

    def stream(self, events: list[Json]) -> tuple[str, str]:
        return "".join(json.dumps(event) + "\n" for event in events), "application/x-ndjson"

    def error(self, status: int, message: str) -> Json:
        return {"error": message}
