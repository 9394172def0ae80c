"""Gemini's generateContent. The model's name is in the path, and any key may be in camel or snake case."""

import json
import re
from urllib.parse import quote

from ctxopt.core.calls import Prompt
from ctxopt.core.jsontext import Json
from ctxopt.models.formats import base
from ctxopt.models.formats.base import Completion, Content, Format, Usage, count

_NAME = re.compile(r"/(?:models|tunedModels)/([^/:]+)")
_SAMPLING = {
    "temperature": "temperature",
    "top_p": "topP",
    "seed": "seed",
    "stop": "stopSequences",
    "frequency_penalty": "frequencyPenalty",
    "presence_penalty": "presencePenalty",
}
_THINKING = {"low": 1024, "medium": 4096, "high": 10000}  # tokens; -1 leaves it to the model
_PART_DETAILS = ("thought", "thoughtSignature", "partMetadata")


class GeminiContent(Format):
    name = "gemini"
    endings: tuple[str, ...] = (":generateContent", ":streamGenerateContent")

    def model_name(self, path: str, body: Json) -> Json:
        return (found := _NAME.search(path)) and found[1]

    def with_model(self, path: str, body: Json, name: str) -> tuple[str, Json]:
        return _NAME.sub(f"/models/{quote(name, safe='')}", path, count=1), body

    def streams(self, path: str, body: Json) -> bool:
        return path.endswith(":streamGenerateContent")

    def output_limit(self, body: Json) -> int | None:
        return base.first_limit(_settings(body), "maxOutputTokens")

    def choices(self, body: Json) -> int:
        return base.first_limit(_settings(body), "candidateCount") or 1

    def prompt_body(self, model: str, prompt: Prompt, limit: int | None) -> dict[str, Json]:
        settings = {
            "responseMimeType": None if prompt.schema is None else "application/json",
            "responseJsonSchema": prompt.schema,
            "temperature": prompt.temperature,
            "thinkingConfig": {"thinkingBudget": _THINKING.get(str(prompt.think), -1)}
            if prompt.think
            else None,
            "maxOutputTokens": limit,
        }
        return {
            "systemInstruction": {"parts": [{"text": prompt.system}]} if prompt.system else None,
            "contents": [{"role": "user", "parts": [{"text": prompt.user}]}],
            "generationConfig": base.present(settings) or None,
        }

    def as_chat(self, body: Json, omitted: list[str]) -> dict[str, Json]:
        body, settings = _camel(body), _settings(body)
        if body.get("cachedContent"):
            omitted.append("state that the provider keeps (`cachedContent`)")
        messages: list[Json] = []
        unanswered: list[str] = []  # results come in the order of their calls, which need have no ids
        if system := body.get("systemInstruction"):
            _add_turns(messages, system, "system", unanswered, omitted)
        for content in body["contents"]:
            role = "assistant" if content.get("role") == "model" else "user"
            _add_turns(messages, content, role, unanswered, omitted)
        schema = settings.get("responseJsonSchema") or _json_schema(settings.get("responseSchema"))
        wanted = {"type": "json_schema", "schema": schema} if schema else {"type": "json_object"}
        as_json = schema or settings.get("responseMimeType") == "application/json"
        return {
            "messages": messages,
            "tools": base.chat_tools(_functions(body.get("tools") or (), omitted), "parameters", omitted),
            "tool_choice": _tool_choice(_camel(_camel(body.get("toolConfig")).get("functionCallingConfig"))),
            "response_format": base.chat_response_format(wanted) if as_json else None,
        }

    def sampling(self, body: Json) -> dict[str, Json]:
        settings = _settings(body)
        return {name: settings.get(ours) for name, ours in _SAMPLING.items()}

    def transcript(self, body: Json) -> tuple[str, str]:
        return super().transcript(self.as_chat(body, []))

    def read(self, events: list[Json]) -> Content:
        said = Content(version=events[-1].get("modelVersion"))
        if blocked := (events[0].get("promptFeedback") or {}).get("blockReason"):
            said.failure = f"refused the prompt ({blocked})"
            return said
        candidates = [c for event in events for c in event.get("candidates") or () if not c.get("index")]
        finish = next(c["finishReason"] for c in reversed(candidates) if c.get("finishReason"))
        parts = [part for c in candidates for part in (c.get("content") or {}).get("parts") or ()]
        said.text = "".join(part.get("text") or "" for part in parts if not part.get("thought"))
        said.tool_calls = [base.read_tool_call(p["functionCall"]) for p in parts if "functionCall" in p]
        said.cut_short = finish == "MAX_TOKENS"
        if not (said.text or said.tool_calls or said.cut_short):
            said.text_missing = finish == "STOP" and not any("inlineData" in part for part in parts)
            said.failure = None if finish == "STOP" else f"gave no answer (finish reason: {finish})"
        return said

    def usage(self, events: list[Json]) -> Usage:
        usage: Json = next((e["usageMetadata"] for e in reversed(events) if e.get("usageMetadata")), {})
        prompt = count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount")
        output = count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount")
        return Usage(
            prompt,
            base.billed_output(output, prompt, count(usage, "totalTokenCount")),
            count(usage, "cachedContentTokenCount"),
            tier=base.tier({"service_tier": usage.get("serviceTier")}, "service_tier"),
        )

    def write(self, completion: Completion) -> tuple[Json, list[Json]]:
        reply = completion.reply
        parts: list[Json] = [{"text": reply.text}] if reply.text or not completion.calls else []
        for call in completion.calls:
            function = {
                "id": call["id"],
                "name": call["function"]["name"],
                "args": base.parsed_arguments(call),
            }
            parts.append({"functionCall": function})
        finish = "MAX_TOKENS" if reply.cut_short else "STOP"
        whole = {
            "candidates": [
                {"content": {"role": "model", "parts": parts}, "finishReason": finish, "index": 0}
            ],
            "usageMetadata": {
                "promptTokenCount": reply.prompt_tokens,
                "candidatesTokenCount": reply.output_tokens,
                "totalTokenCount": reply.prompt_tokens + reply.output_tokens,
            },
            "modelVersion": completion.model,
            "responseId": completion.id,
        }
        return whole, [whole]

    def error(self, status: int, message: str) -> Json:
        return {"error": {"code": status, "message": message, "status": "FAILED_PRECONDITION"}}


def _camel(fields: Json) -> dict[str, Json]:
    """One level only: deeper keys may be the user's own, as a tool's arguments are."""
    return {re.sub("_(.)", lambda m: m[1].upper(), name): value for name, value in (fields or {}).items()}


def _settings(body: Json) -> dict[str, Json]:
    return _camel(_camel(body).get("generationConfig"))


def _add_turns(
    messages: list[Json], content: Json, role: str, unanswered: list[str], omitted: list[str]
) -> None:
    words, calls = [], []
    parts = content.get("parts") or []
    for part in map(_camel, parts if isinstance(parts, list) else [parts]):
        if call := part.get("functionCall"):
            unanswered.append(call.get("id") or f"call_{len(messages)}_{len(unanswered)}")
            calls.append(base.chat_call(unanswered[-1], call["name"], call.get("args") or {}))
        elif result := part.get("functionResponse"):
            id = result.get("id") if result.get("id") in unanswered else next(iter(unanswered), "")
            unanswered[:] = [other for other in unanswered if other != id]
            text = json.dumps(result.get("response"), ensure_ascii=False)
            messages.append({"role": "tool", "tool_call_id": id, "content": text})
        elif "text" not in part:
            omitted += [f"content of type {name!r}" for name in part if name not in _PART_DETAILS]
        elif not part.get("thought"):
            words.append(part["text"])
    if words or calls:
        messages.append(base.present({"role": role, "content": "".join(words), "tool_calls": calls or None}))


def _functions(tools: Json, omitted: list[str]) -> list[Json]:
    found = []
    for tool in map(_camel, tools):
        omitted += [f"the provider's own tool {name!r}" for name in tool if name != "functionDeclarations"]
        for function in map(_camel, tool.get("functionDeclarations") or ()):
            schema = function.get("parametersJsonSchema") or _json_schema(function.get("parameters"))
            found.append(function | {"parameters": schema})
    return found


def _tool_choice(config: dict[str, Json]) -> Json:
    mode, names = config.get("mode", "").upper(), list(config.get("allowedFunctionNames") or ())
    if mode == "ANY":
        return base.chat_forced_tool(names[0]) if len(names) == 1 else "required"
    return "none" if mode == "NONE" else None


def _json_schema(schema: Json) -> Json:
    """Gemini's own schemas name their types in capitals, and have `nullable` in place of a list of types."""
    if not schema:
        return None
    found = _camel(schema)
    found.pop("propertyOrdering", None)
    nullable = found.pop("nullable", False)
    if kind := found.get("type"):
        found["type"] = [kind.lower(), "null"] if nullable else kind.lower()
    if "items" in found:
        found["items"] = _json_schema(found["items"]) or {}
    if "properties" in found:
        found["properties"] = {name: _json_schema(one) or {} for name, one in found["properties"].items()}
    if "anyOf" in found:
        found["anyOf"] = [_json_schema(one) for one in found["anyOf"]]
    return found
