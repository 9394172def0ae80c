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

    @property
    def is_blank(self) -> bool:
        """No text, no tool call and no output tokens, for no stated reason: how some outages answer."""
        reason = (
            self.cut_short or self.status >= 400 or (self.failure and " gave no text (" not in self.failure)
        )
        said = self.text.strip() or self.tool_calls or (self.output_tokens and not self.estimated)
        return not (reason or said)
