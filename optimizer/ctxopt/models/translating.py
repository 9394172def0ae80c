"""For a --model of another provider: a client's request in OpenAI's chat format, and the reply back."""

import json

from ctxopt.core.errors import AgentFailure, InputError
from ctxopt.core.jsontext import Json, digest
from ctxopt.models.address import Model
from ctxopt.models.formats.base import MALFORMED, Completion, Format, present
from ctxopt.store.reply import Reply


def translate_request(format: Format, body: Json, target: Model) -> dict[str, Json]:
    """Never streamed. What the model would not see is refused, not dropped."""
    omitted: list[str] = []
    try:
        chat = {"model": target.name} | format.sampling(body) | format.as_chat(body, omitted)
    except MALFORMED as error:
        raise AgentFailure(f"The request is malformed ({type(error).__name__}: {error}).") from None
    if omitted:
        raise InputError(
            f"The agent's request uses {omitted[0]}, which ctxopt cannot translate for {target.uri}. "
            "Give --model a model of the agent's own provider."
        )
    limit = {target.provider.limit_field: format.output_limit(body)}
    return present(chat | limit | {"tools": chat.get("tools") or None})


def completion(request: Json, reply: Reply) -> Completion:
    """A reply that a dry run made up has no body, only a text."""
    made_up = {"index": 0, "message": {"role": "assistant", "content": reply.text}, "finish_reason": "stop"}
    choices = json.loads(reply.body)["choices"] if reply.body else [made_up]
    return Completion(request, reply, choices, digest(reply.body)[:24])


def translate_reply(format: Format, said: Completion, streams: bool) -> tuple[str, str]:
    """The body and its content type."""
    whole, events = format.write(said)
    return format.stream(events) if streams else (json.dumps(whole), "application/json")
