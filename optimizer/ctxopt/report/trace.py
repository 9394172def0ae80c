"""What `ctxopt run --trace` prints: for each model call, what the model saw."""

import re
from collections.abc import Iterator, Mapping
from itertools import count as numbers

from ctxopt.core.jsontext import Json, number
from ctxopt.core.selection import pick_word
from ctxopt.core.wording import count
from ctxopt.report.console import brief, safe
from ctxopt.report.excerpts import shared_start
from ctxopt.report.wrapping import screen_width, wrap

_WIDTH = 80  # characters shown of a value; --trace-file has it whole
_LINES = 30  # from each end of a prompt or a reply


def describe_trace(trace: list[Json], names: Mapping[str, str]) -> str:
    """`names` has the short name of each site."""
    calls = numbers(1)
    lines = list(_events(trace, names, calls))
    if next(calls) == 1:
        lines.append("The run made no model call.")
    else:
        lines.append("Sizes and budgets count characters, not tokens. --trace-file has every text whole.")
    width = screen_width()
    return "\n".join(part for line in lines for part in wrap(safe(line), width, _continuation(line)))


def _continuation(line: str) -> str:
    start = re.match(r" *(\| )?", line)
    assert start
    return start[0] + "  "


def _events(trace: list[Json], names: Mapping[str, str], calls: Iterator[int]) -> Iterator[str]:
    # Agents can nest 1,000 deep, which is too deep for recursion.
    stack: list[tuple[int, Json]] = [(0, event) for event in reversed(trace)]
    while stack:
        depth, event = stack.pop()
        yield from (
            "  " * min(depth, 20) + line for line in _lines(event["kind"], event["data"], names, calls)
        )
        inner = event["data"].get("trace", [])
        if event["kind"] == "parallel_for":
            inner = [{"kind": "iteration", "data": one} for one in event["data"]["iterations"]]
        stack += [(depth + 1, one) for one in reversed(inner)]


def _lines(kind: str, data: Json, names: Mapping[str, str], calls: Iterator[int]) -> Iterator[str]:
    match kind:
        case "generate":
            yield from _call(next(calls), data)
        case "use" if "variant" in data:
            left_out = ", which shows nothing" if data["variant"]["empty"] else ""
            yield f"site {pick_word(names[data['variant']['site_id']], data['variant']['picked'])}{left_out}"
        case "tool":
            arguments = ", ".join(brief(argument, 60) for argument in data["args"])
            yield f"tool {data['tool']}.{data['method']}({arguments}) -> {brief(data['result'], 60)}"
        case "memory":
            found = "added" if data["count"] is None else count(data["count"], "record")
            yield f"memory {data['memory']}.{data['operation']}({brief(data['args'], 60)}) -> {found}"
        case "for" if data["truncated"] and not data["index"]:
            yield f"for {data['item']}: only the first {data['max_items']:,} of {data['total_items']:,} items"
        case "agent":
            yield f"agent {data['agent']}.{data['function']}".removesuffix(".__main")
        case "parallel_for":
            yield f"parallel for {data['item']} in {brief(data['source'])}: {count(data['items'], 'item')}"
        case "iteration" if data["trace"] or not data["ok"]:
            yield f"item {data['index']}: {brief(data['input'], 60)}" + "  FAILED" * (not data["ok"])


def _call(position: int, data: Json) -> Iterator[str]:
    context = data["context"]
    yield f"call {position}: {context['agent_name']} asks {context['model']['name']}"
    yield f"  system: {brief(context['system'], _WIDTH)}"
    for item in context["context"]:
        yield from _item(item)
    if not context["context"]:
        yield "  (no context)"
    yield f"  instruction: {brief(data['instruction'], _WIDTH)}"
    if attempts := data.get("attempt_log"):
        yield from _attempts(attempts, context["return_schema"])
    yield f"  result: {brief(data['result'], _WIDTH)}" if data["ok"] else "  FAILED, with no result"


def _attempts(attempts: list[Json], schema: Json) -> Iterator[str]:
    if schema:
        fields = ", ".join(f"{name}: {_type(own)}" for name, own in schema["properties"].items())
        yield f"  contract: {{ {fields} }}"
    first = attempts[0]["prompt"].split("\n")
    for position, attempt in enumerate(attempts, 1):
        lines = attempt["prompt"].split("\n")
        shared = shared_start(first, lines) if position > 1 else 0
        since = f", after the {count(shared, 'line')} that it shares with the first" * bool(shared)
        yield f"  attempt {position}, prompt{since}:"
        yield from _quoted(lines[shared:])
        if attempt["reply"] is None:
            yield f"  attempt {position} got no reply"
            continue
        yield f"  attempt {position}, reply:"
        yield from _quoted(attempt["reply"].split("\n"))
        if attempt["error"]:
            field = "" if attempt["field"] is None else f" on the field `{brief(attempt['field'])}`"
            yield f"  attempt {position} failed{field}: {brief(attempt['error'], 300)}"


def _type(schema: Json) -> str:
    kind: str = schema.get("type", "json").replace("array", "list")
    return f"{kind}[{_type(schema['items'])}]" if "items" in schema else kind


def _quoted(lines: list[str]) -> Iterator[str]:
    if (left_out := len(lines) - 2 * _LINES) > 1:
        lines = [*lines[:_LINES], f"… {left_out:,} lines left out …", *lines[-_LINES:]]
    for line in lines:
        cut = line if len(line) <= 8 * _WIDTH else f"{line[: 4 * _WIDTH]} … {line[-4 * _WIDTH :]}"
        yield f"    | {cut.expandtabs(4)}".rstrip()


def _item(item: Json) -> Iterator[str]:
    label = item["index"] if item["label"] is None else brief(item["label"])
    budget = f" max {number(b['amount'])}{b['unit'] or ''}" if (b := item["budget"]) else ""
    size = count(item["original_size"], "character")
    if item["clipped"]:
        size = f"CLIPPED to {item['clipped_size']:,} of {size}"
    yield f"  [{label}] {brief(item['source'])}{budget}: {size}"
    text = " ".join(item["text"].split())
    if len(text) > _WIDTH:  # the end shows where a budget cut
        text = f"{text[: _WIDTH // 2]} … {text[-_WIDTH // 2 :]}"
    if text:
        yield f"      {text}"
