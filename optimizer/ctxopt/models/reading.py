"""A provider's answer as a `Reply` or a `Fault`, whatever its wire format."""

import json
from contextlib import suppress
from dataclasses import replace

from ctxopt.core.calls import ToolCall
from ctxopt.core.jsontext import Json
from ctxopt.models.faults import Fault, diagnose, one_line
from ctxopt.models.formats.base import (
    MALFORMED,
    MOST_TOKENS,
    Content,
    ErrorInReply,
    Usage,
    event_texts,
    parse_events,
)
from ctxopt.models.formats.vendors import Cause
from ctxopt.models.wire import Request, estimate_tokens
from ctxopt.store.reply import Reply

_AGENTS_FAULTS = {
    Cause.TOO_LONG: "found the prompt too long",
    Cause.REFUSED: "refused the prompt",
    Cause.BAD_OUTPUT: "wrote JSON or a tool call that its server rejected",
    Cause.OUTPUT_LIMIT: "used up max_output before any text",
}


def read_reply(
    request: Request, status: int, content_type: str, body: str, wait: float | None = None
) -> Reply:
    """Raises Fault unless the provider answered, if only to say that the prompt is too long."""
    bare = Reply(request.model.uri, body, status, content_type)
    try:
        if not 200 <= status < 300:
            raise diagnose(status, body, wait, request.body)
        said, usage = _parse(request, body)
        reply = _answer(request, bare, said, usage)
        if reply.is_blank:
            raise Fault(Cause.SERVER, "the reply is blank, with no text, no tool call and no output tokens")
        return reply
    except Fault as fault:
        fault.reply = _billed_despite_fault(request, bare)
        if fault.cause not in _AGENTS_FAULTS:
            raise
        return _failure(request, fault.reply, fault)


def tool_calls(request: Request, reply: Reply) -> tuple[ToolCall, ...]:
    """Read from the body, so that they are not stored twice and older replies have them too."""
    with suppress(ErrorInReply, *MALFORMED):
        if reply.tool_calls:
            return tuple(request.format.read(parse_events(reply.body)).tool_calls)
    return ()


def usage_of(reply: Reply) -> Usage:
    return Usage(*(getattr(reply, name) for name in Usage._fields))


def with_plausible_counts(request: Request, reply: Reply) -> Reply:
    """Counts that no model could reach are estimated instead, as if none had been given."""
    counts = reply.prompt_tokens, reply.output_tokens, reply.cache_read_tokens, reply.cache_write_tokens
    if all(0 <= count <= MOST_TOKENS for count in counts):
        return reply
    usage = Usage(
        estimate_tokens(request.system, request.user), estimate_tokens(reply.text, reply.tool_calls)
    )
    return replace(reply, **usage._asdict(), estimated=True, usd=None)


def _answer(request: Request, bare: Reply, said: Content, usage: Usage) -> Reply:
    calls = "".join(f"\n[calls {call.name}] {call.arguments}" for call in said.tool_calls)
    if estimated := not usage.prompt_tokens:
        made = 0 if request.max_output == 0 else estimate_tokens(said.text, calls)
        asked = estimate_tokens(request.system, request.user)
        usage = usage._replace(prompt_tokens=asked, output_tokens=usage.output_tokens or made)
    reply = replace(
        bare,
        text=said.text,
        tool_calls=calls,
        failure=said.failure and f"{bare.model} {one_line(said.failure)}.",
        cut_short=said.cut_short,
        version=said.version,
        text_missing=said.text_missing,
        estimated=estimated,
        **usage._asdict(),
    )
    return with_plausible_counts(request, reply)


def _failure(request: Request, reply: Reply, fault: Fault) -> Reply:
    """Its tokens count even where it is free, or the longest context would look the cheapest."""
    used_up = fault.cause is Cause.OUTPUT_LIMIT
    reply = replace(
        reply, failure=f"{reply.model} {_AGENTS_FAULTS[fault.cause]} ({fault}).", cut_short=used_up
    )
    if reply.prompt_tokens:
        return reply
    reply = replace(reply, prompt_tokens=estimate_tokens(request.system, request.user))
    if used_up or fault.cause is Cause.BAD_OUTPUT:  # the model ran, so it may be billed
        made = request.max_output if used_up else None
        return replace(reply, output_tokens=made or estimate_tokens(reply.body), estimated=True)
    return replace(reply, usd=0.0)


def _parse(request: Request, body: str) -> tuple[Content, Usage]:
    try:
        events = parse_events(body)
        for event in events:
            if error := event.get("error") or event.get("type") == "error":
                raise ErrorInReply(event if error is True else error)
        said = request.format.read(events)
        said.version = _version(events, said.version)
        return said, request.format.usage(events)
    except ErrorInReply as error:
        raise diagnose(200, json.dumps({"error": error.args[0]})) from None
    except MALFORMED:
        raise Fault(Cause.SERVER, f"the reply is incomplete or malformed: {one_line(body)!r}") from None


def _version(events: list[Json], otherwise: Json = None) -> str | None:
    version = next((event["model"] for event in events if event.get("model")), otherwise)
    return one_line(version) if isinstance(version, str) else None


def _billed_despite_fault(request: Request, bare: Reply) -> Reply:
    """With the counts that it reports, and the model whose prices apply."""
    events: list[Json] = []
    try:
        events = parse_events(bare.body)
    except MALFORMED:
        for text in event_texts(bare.body):  # a stream that was torn
            with suppress(*MALFORMED):
                events.append(json.loads(text))
    with suppress(*MALFORMED):
        usage = request.format.usage(events)
        if usage.prompt_tokens or usage.output_tokens:
            bare = with_plausible_counts(request, replace(bare, **usage._asdict()))
            bare = replace(bare, version=_version(events))
    return bare
