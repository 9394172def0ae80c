"""Chat requests that ctxopt wrote itself, put another way for a server that refuses them."""

import json

from ctxopt.core.jsontext import Json
from ctxopt.models.formats.base import parsed_arguments
from ctxopt.models.formats.vendors import NO_SIGNATURE, SIGNATURE_FIELD

_OTHER_LIMIT = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


def adapted(body: dict[str, Json], option: str) -> dict[str, Json] | None:
    """The same question without what was refused; None if that would change what the agent asked for."""
    rest = {name: value for name, value in body.items() if name != option}
    if option in _OTHER_LIMIT and option in body:
        return rest | {_OTHER_LIMIT[option]: body[option]}
    if option == "reasoning_effort" and body.get("tools") and option not in body:
        return rest | {option: "none"}
    if option == "thought_signature":
        return with_signatures(body, {}, NO_SIGNATURE)
    if option != "response_format" or option not in body:
        return None
    if schema := (body[option].get("json_schema") or {}).get("schema"):
        text = f"Reply with one JSON object of this schema:\n{json.dumps(schema)}"
        return rest | {"messages": _instructed(body["messages"], text), option: {"type": "json_object"}}
    return rest | {"messages": _instructed(body["messages"], "Reply with one JSON object")}


def signatures(calls: list[Json]) -> dict[str, Json]:
    """What a model signed its tool calls with, which no other format has a place for."""
    return {_call_key(call): call[SIGNATURE_FIELD] for call in calls if call.get(SIGNATURE_FIELD)}


def with_signatures(body: dict[str, Json], known: dict[str, Json], default: Json = None) -> dict[str, Json]:
    def signed(call: Json) -> Json:
        signature = call.get(SIGNATURE_FIELD) or known.get(_call_key(call), default)
        return call | {SIGNATURE_FIELD: signature} if signature else call

    messages = [
        message | {"tool_calls": list(map(signed, calls))}
        if (calls := message.get("tool_calls"))
        else message
        for message in body["messages"]
    ]
    return body | {"messages": messages}


def _call_key(call: Json) -> str:
    """Not its id, which some formats drop."""
    if "function" not in call:
        return ""
    return json.dumps([call["function"].get("name"), parsed_arguments(call)], sort_keys=True)


def _instructed(messages: list[Json], text: str) -> list[Json]:
    first = messages[0]
    if first["role"] != "system" or not isinstance(first["content"], str):
        return [{"role": "system", "content": text}, *messages]
    if text.partition("\n")[0] in first["content"]:  # as in a judge's prompt
        return messages
    return [first | {"content": f"{first['content']}\n\n{text}"}, *messages[1:]]
