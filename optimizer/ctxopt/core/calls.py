"""Model calls, apart from any provider's wire format."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeAlias

from ctxopt.core.jsontext import Json


@dataclass(frozen=True, slots=True)
class Prompt:
    model: str  # URI
    system: str
    user: str
    schema: Json = None
    strict: bool = False
    max_output: int | None = None  # tokens
    temperature: float | None = None
    think: bool | str = False
    model_name: str | None = None  # the import's name, which --model overrides; None is never overridden


@dataclass(frozen=True, slots=True)
class Call:
    """One request and its reply. A reused reply keeps its original tokens, price and latency."""

    key: str  # the reply's key in the store: equal keys are one purchase
    model: str  # URI, after overrides
    system: str
    user: str
    reply: str
    prompt_tokens: int = 0  # cached tokens included
    output_tokens: int = 0
    usd: float | None = None  # None: the price is unknown
    seconds: float = 0.0
    version: str | None = None  # the model that the provider says it served
    created: float = 0.0  # Unix time
    reused: bool = False
    cut_short: bool = False  # the reply stopped at max_output
    uncached_usd: float | None = None  # its price without the provider's prompt cache, if it used that


# Raises AgentFailure, OutsideError, Halt, CapReached or InputError.
Ask: TypeAlias = Callable[[Prompt], Awaitable[Call]]


@dataclass(frozen=True, slots=True)
class Caps:
    calls: int | None = None
    usd: float | None = None


@dataclass(slots=True)
class Spending:
    """The meter's running totals."""

    sent: int = 0  # by this command
    cached: int = 0  # replies that this command reused
    usd: float = 0.0  # what this command paid, for the calls whose price is known
    unpriced: int = 0  # calls sent at an unknown price
    earlier_sent: int = 0  # by the same run before it was resumed; caps count these too
    earlier_usd: float = 0.0
