"""Contracts: their schemas, the reading of a reply, and the check of an input.

The text of a `BrokenContract` reaches the model in the repair prompt, and is the reference runtime's.
"""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ctxopt.core import jsontext
from ctxopt.core.jsontext import Json
from ctxopt.runtime.text import head, length, one_line, trim
from ctxopt.runtime.values import is_number, kind
from ctxopt_parser.agentscript import tree

_FENCED = re.compile(r"```(?:json)?(.*?)```", re.DOTALL | re.IGNORECASE | re.ASCII)
_BRACES = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[{}]', re.DOTALL)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


class BrokenContract(Exception):
    def __init__(
        self, problem: str, node: tree.Node | None = None, parsed: Json = None, unexpected: str | None = None
    ) -> None:
        super().__init__(f"{problem} at {node.span.line}:{node.span.column}" if node else problem)
        self.problem = problem
        self.node = node  # None when nothing parsed
        self.parsed = parsed
        self.field = node.name if isinstance(node, tree.Field) else unexpected

    @property
    def for_people(self) -> str:
        """With the field's name, for which the model is given only a line and a column."""
        return self.problem.replace("LLM result field must", f"LLM result field '{self.field}' must")


def schema(fields: Sequence[tree.Field]) -> Json:
    return {
        "type": "object",
        "properties": {field.name: _type_schema(field.type) for field in fields},
        "required": [field.name for field in fields],
        "additionalProperties": False,
    }


def _type_schema(type_: tree.Type) -> Json:
    if type_.name == "list":
        return {"type": "array"} | ({"items": _type_schema(type_.item)} if type_.item else {})
    return {} if type_.name == "json" else {"type": type_.name}


def placeholder(schema: Json) -> Json:
    """What the mock model returns for a schema; None when there is none."""
    if schema is None:
        return None
    if "properties" in schema:
        return {name: placeholder(field) for name, field in schema["properties"].items()}
    return {"string": "", "number": 0, "boolean": True, "array": []}.get(schema.get("type"), {})


def input_problem(function: tree.Function, input: Json) -> str | None:
    """Why an entry function's contract refuses the input, if it does."""
    fields = function.parameters[0].contract if function.parameters else None
    if fields is None:
        return None
    if not isinstance(input, dict):
        return f"The input must be an object, not {kind(input)}."
    for field in fields:
        value = input.get(field.name)
        if value is None:
            return f"The input lacks the field '{field.name}' ({field.type}); null counts as missing."
        if _expected(value, field.type):
            found = "a list with other items" if field.type.item and isinstance(value, list) else kind(value)
            return f"The input field '{field.name}' must be a {field.type}, not {found}."
    return None


def read_reply(reply: str, node: tree.Generate, strict: bool) -> Json:
    """The value of a `generate` that has a contract. Raises BrokenContract."""
    parsed = first_json(reply)
    if not isinstance(parsed, dict):
        problem = "LLM result must be an object matching the generate return contract"
        raise BrokenContract(problem, node, parsed)
    fields = node.contract or ()
    if strict:
        declared = {field.name for field in fields}
        for key in jsontext.keys(parsed):
            if key not in declared:
                raise BrokenContract(f"LLM result contains unexpected field '{key}'", node, parsed, key)
    result = dict(parsed)
    for field in fields:
        if field.name not in result:
            raise BrokenContract(f"LLM result is missing required field '{field.name}'", field, parsed)
        if not strict:
            result[field.name] = _coerced(result[field.name], field.type)
        if expected := _expected(result[field.name], field.type):
            raise BrokenContract(f"LLM result field must be a {expected}", field, parsed)
    return result


def first_json(reply: str) -> Json:
    for text in _candidates(reply):
        with suppress(ValueError):
            return jsontext.parse(text)
    snippet = one_line(reply)
    if length(snippet) > 160:
        snippet = head(snippet, 157) + "..."
    raise BrokenContract(f"LLM provider did not return JSON: {snippet}")


def _candidates(reply: str) -> Iterator[str]:
    yield reply
    for block in _FENCED.finditer(reply):
        yield trim(block[1])
    if (start := reply.find("{")) < 0:
        return
    depth = 0
    for token in _BRACES.finditer(reply, start):
        depth += (token[0] == "{") - (token[0] == "}")
        if not depth:
            yield reply[start : token.end()]
            return


def _coerced(value: Json, type_: tree.Type) -> Json:
    if type_.item and isinstance(value, list):
        return [_coerced(item, type_.item) for item in value]
    if isinstance(value, str):
        text = trim(value)
        if type_.name == "number" and _NUMBER.fullmatch(text) and math.isfinite(float(text)):
            return float(text)
        if type_.name == "boolean" and text.lower() in ("true", "false"):
            return text.lower() == "true"
    return value


def _expected(value: Json, type_: tree.Type) -> str | None:
    """The type wanted at the depth where the value fails, if it does. A bare `list` is not checked."""
    if type_.item:
        if not isinstance(value, list):
            return "list"
        return next(filter(None, (_expected(item, type_.item) for item in value)), None)
    fits = {"string": isinstance(value, str), "number": is_number(value), "boolean": isinstance(value, bool)}
    return None if fits.get(type_.name, True) else type_.name
