"""What the gateway does with one request: which model gets it, in which format, and what comes back."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import quote

from ctxopt.core.errors import AgentFailure, InputError
from ctxopt.core.jsontext import Json
from ctxopt.models.address import Model, base_url
from ctxopt.models.case_calls import CaseCalls
from ctxopt.models.conversation import output_limit, transcript
from ctxopt.models.meter import Meter
from ctxopt.models.translate_reply import translate_reply
from ctxopt.models.translate_request import translate_request
from ctxopt.models.wire import CREDENTIALS, STAND_IN_KEY, Request, format_of

_OPENAI_PATHS = ("/chat/completions", "/responses", "/embeddings")
_METERED = {
    "openai": _OPENAI_PATHS,
    "anthropic": ("/messages", "/chat/completions"),
    "ollama": ("/api/chat", "/api/generate", "/api/embed", "/api/embeddings", "/messages", *_OPENAI_PATHS),
}
# Frameworks ask these before a call. They cost nothing and change nothing.
_LOOK_UPS = re.compile(
    r"GET /(models(/\w[\w.:-]*)?|api/(tags|version|ps))"
    r"|POST /(api/show|messages/count_tokens|responses/input_tokens)"
)
_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta", "openai-organization", "openai-project")
_USAGE_EVENT = re.compile(r'^data:[^\n]*"choices": ?\[\][^\n]*"usage": ?\{[^\n]*\n\r?\n?', re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Incoming:
    provider: str  # whose address the client called
    method: str
    path: str  # what the client put after that address
    query: str
    headers: Mapping[str, str]
    body: bytes

    @property
    def endpoint(self) -> str:
        return self.path.removeprefix("/v1")


@dataclass(frozen=True, slots=True)
class Answer:
    body: str
    status: int = 200
    content_type: str = "application/json"


async def forward(
    incoming: Incoming, meter: Meter, calls: CaseCalls, models: Mapping[tuple[str, str], str]
) -> Answer:
    """Raises AgentFailure for a malformed request, and whatever the meter raises."""
    if _LOOK_UPS.fullmatch(f"{incoming.method} {incoming.endpoint}"):
        request = _as_sent(incoming, _configured(incoming, ""))
        return Answer(*await meter.sender.look_up(incoming.method, request))
    body = _checked(incoming)
    format, name = format_of(incoming.path) or "", body["model"]
    model = _configured(incoming, name)
    uri = models.get((incoming.provider, name))
    if uri is None and format != "embeddings":
        uri = meter.resolve(name, "")
    target = meter.model(uri) if uri else model
    if uri and target.provider == model.provider and target.base == base_url(model.provider):
        target = replace(target, base=model.base)  # the URI names no host
    streams = bool(body.get("stream", format in ("ollama", "generate")))
    sent = body | {"model": target.name}
    if translated := target.provider != incoming.provider:
        path = "/v1/chat/completions" if target.provider == "ollama" else "/chat/completions"
        sent = {"model": target.name} | translate_request(format, body, target)
        request = Request(target, path, b"", "", "", headers=(("authorization", f"Bearer {STAND_IN_KEY}"),))
    else:
        request = _as_sent(incoming, target, moved=target.base != model.base)
    # An OpenAI stream counts its tokens only if asked to, in a last event that this client does not expect.
    options = body.get("stream_options") or {}
    if uncounted := streams and not translated and format == "openai" and not options.get("include_usage"):
        sent["stream_options"] = options | {"include_usage": True}
    if translated or sent != body:
        request = replace(request, body=json.dumps(sent, separators=(",", ":")).encode())
    system, user = transcript(body)
    limit = 0 if format == "embeddings" else output_limit(sent)
    _, reply = await calls.exchange(replace(request, system=system, user=user, max_output=limit))
    if reply.status >= 400:
        return Answer(reply.body, reply.status, reply.content_type)
    if translated and reply.failure:
        raise AgentFailure(reply.failure)
    if translated or not reply.body:
        text, content_type = translate_reply(format, body, reply, streams)
        return Answer(text, 200, content_type)
    return Answer(_USAGE_EVENT.sub("", reply.body) if uncounted else reply.body, 200, reply.content_type)


def _checked(incoming: Incoming) -> dict[str, Json]:
    if incoming.method != "POST" or incoming.endpoint not in _METERED[incoming.provider]:
        raise InputError(
            f"The agent called {incoming.method} {quote(incoming.path[:200])} of {incoming.provider}, which "
            "the gateway cannot meter: it passes chat, Responses and embedding calls. Give that client its "
            "own base_url and key."
        )
    try:
        body = json.loads(incoming.body)
    except (ValueError, RecursionError) as error:
        raise AgentFailure(f"The request is not JSON: {error}.") from None
    name = body.get("model") if isinstance(body, dict) else None
    if not (isinstance(name, str) and name and name.isprintable()):
        raise AgentFailure("The request names no model.")
    if not isinstance(body.get("stream_options") or {}, dict):
        raise AgentFailure("The request's stream_options is not an object.")
    if body.get("background"):
        raise InputError("The gateway cannot meter a background response. Call without background=True.")
    return dict(body)


def _configured(incoming: Incoming, name: str) -> Model:
    """The model where the client would have found it. Nothing in a request can choose another host."""
    provider = incoming.provider
    prefix = provider.upper()
    given = [
        v for v in (f"{prefix}_BASE_URL", f"{prefix}_API_BASE", f"{prefix}_API_URL") if os.environ.get(v)
    ]
    base = base_url(provider, *given[:1])
    if provider == "ollama":
        host = os.environ.get("OLLAMA_HOST", "").strip().rstrip("/")
        base = _ollama_host(host) if host and not given else base.removesuffix("/v1")
    slashes = "///" if re.search("[:/]", name) else "//"
    return Model(f"{provider}:{slashes}{name}", provider, base, name)


def _ollama_host(host: str) -> str:
    """OLLAMA_HOST may leave out the scheme, and then the port."""
    if "://" in host:
        return host
    authority, slash, path = host.partition("/")
    port = "" if re.search(r":\d+$", authority) else ":11434"
    return f"http://{'127.0.0.1' if authority.startswith(':') else ''}{authority}{port}{slash}{path}"


def _as_sent(incoming: Incoming, model: Model, *, moved: bool = False) -> Request:
    """A request that has `moved` to another address leaves the client's own key behind."""
    # Anthropic's SDK adds the /v1 itself, where the reference runtime does not.
    path = incoming.endpoint if moved or model.base.endswith("/v1") else incoming.path
    if model.provider == "ollama" and not incoming.endpoint.startswith("/api/"):
        path = f"/v1{incoming.endpoint}"
    names = _HEADERS if moved else (*_HEADERS, *CREDENTIALS)
    headers = tuple((name, value) for name in names if (value := incoming.headers.get(name)))
    query = f"?{incoming.query}" if incoming.query else ""
    return Request(model, path + query, incoming.body, "", "", headers=headers)
