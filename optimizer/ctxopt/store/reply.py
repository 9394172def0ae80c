"""A provider's answer. It is stored by these names, so a new field needs a default."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Reply:
    model: str  # URI
    body: str  # exactly as it came, for the gateway to replay
    status: int = 200
    content_type: str = "application/json"
    text: str = ""  # what the model said
    tool_calls: str = ""  # for people to read
    failure: str | None = None  # why this answer is the agent's failure: a refusal, a prompt too long
    prompt_tokens: int = 0  # cached tokens included
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    estimated: bool = False  # the provider gave no token counts
    cut_short: bool = False
    usd: float | None = None
    seconds: float = 0.0
    version: str | None = None
    created: float = 0.0  # Unix time
    text_missing: bool = False  # it ended normally, yet lacks the answer that its tokens paid for
    cache_write_1h_tokens: int = 0  # of `cache_write_tokens`, those kept for an hour
    tier: str = ""  # the setting that selected other prices than the usual, as NAME=VALUE
    address: str = ""  # at which it was bought; empty in format 1
    adapted: str = ""  # the options that were put another way, since the server refused them
    rejection: str = ""  # why a client's request was not taken, if its prompt was not the cause
    refused_option: str = ""  # the option that `rejection` is about
    error: str = ""  # why a billed reply is no answer; such a one is not stored

    @property
    def is_blank(self) -> bool:
        """No text, no tool call and no output tokens, for no stated reason: how some outages answer."""
        reason = (
            self.cut_short or self.status >= 400 or (self.failure and " gave no text (" not in self.failure)
        )
        said = self.text.strip() or self.tool_calls or (self.output_tokens and not self.estimated)
        return not (reason or said)
