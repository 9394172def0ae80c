"""Requests. For the reference runtime's providers, the bytes are those that it sends."""

from dataclasses import dataclass, field, replace
from urllib.parse import quote

from ctxopt.core.calls import Prompt
from ctxopt.core.errors import InputError
from ctxopt.core.jsontext import compact
from ctxopt.models.address import Model
from ctxopt.models.formats.base import Format, present
from ctxopt.models.formats.registry import CHAT, format_of

# In a header, the sender puts the real key in its place. A colon and a variable's name may follow.
STAND_IN_KEY = "ctxopt-gateway"


@dataclass(frozen=True, slots=True)
class Request:
    """All that a sender needs but the API key in its environment. Plain, picklable data."""

    model: Model
    path: str  # after the model's base
    body: bytes
    system: str  # for people to read, as is `user`
    user: str
    max_output: int | None = None  # the most output tokens that can be billed
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # a gateway client's own
    seed: int = 0  # for the embedded model
    from_client: bool = False  # through the gateway: a refusal is for that client to handle
    as_in_production: bool = False  # the reference runtime sends this very request
    adaptable: bool = False  # ctxopt wrote it, and may put it another way
    former: "Request | None" = None  # what release 26e0d9b sent in its place, if that differs
    former_key: str = ""

    @property
    def url(self) -> str:
        return self.model.base + self.path

    @property
    def shown_url(self) -> str:
        """Without the query, which may hold a key."""
        return self.url.partition("?")[0]

    @property
    def format(self) -> Format:
        return format_of(self.path) or CHAT

    def with_former(self, body: bytes | None = None, path: str | None = None) -> "Request":
        model = self.model
        base, body, path = model.former_base or model.base, body or self.body, path or self.path
        if (base, body, path) == (model.base, self.body, self.path):
            return self
        return replace(self, former=replace(self, model=replace(model, base=base), body=body, path=path))


def estimate_tokens(*texts: str) -> int:
    return sum(len(text.encode(errors="replace")) for text in texts) // 4 + 1


def chat_request(model: Model, prompt: Prompt) -> Request:
    provider = model.provider
    path = provider.chat_path.format(name=quote(model.name, safe=""))
    format = format_of(path) or CHAT
    limit = None if prompt.max_output is None else max(1, int(prompt.max_output))
    body = present(format.prompt_body(model.name, prompt, limit))
    if format is CHAT and limit and not (provider.in_reference or model.embedded):
        body[provider.limit_field] = body.pop("max_completion_tokens")
    agents = prompt.model_name is not None and provider.in_reference
    return Request(
        *(model, path, compact(body).encode(), prompt.system, prompt.user, format.output_limit(body)),
        as_in_production=agents and model.uri == prompt.model,
        adaptable=format is CHAT and not agents,
    ).with_former()


def embedding_request(model: Model, texts: list[str]) -> Request:
    if (path := model.provider.embedding_path) is None:
        raise InputError(
            f"{model.uri}: {model.provider.name.title()} has no embeddings. Name another provider's model."
        )
    body = compact({"model": model.name, "input": texts}).encode()
    return Request(model, path, body, "", "\n".join(texts), max_output=0).with_former()
