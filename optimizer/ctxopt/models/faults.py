"""What a provider's error means: whose failure it is, and whether to try again."""

import json
import re

from ctxopt.core.jsontext import Json
from ctxopt.models.formats.vendors import ERROR_WORDS, OPTIONS, REFUSAL_WORDS, WAIT_IN_BODY, Cause, Option
from ctxopt.store.reply import Reply


class Fault(Exception):
    def __init__(self, cause: Cause, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.wait = wait  # seconds, if the provider said
        self.option: Option | None = None  # that was refused
        self.reply: Reply | None = None  # as it came, with any tokens that it reports


_STATUSES = {
    401: Cause.KEY,
    402: Cause.ACCOUNT,
    403: Cause.KEY,
    404: Cause.MODEL,
    405: Cause.MODEL,
    408: Cause.SERVER,
    409: Cause.SERVER,
    413: Cause.TOO_LONG,
    429: Cause.RATE,
    503: Cause.OVERLOAD,
    529: Cause.OVERLOAD,
}
_PASSING = (408, 502, 503, 504, 529)  # whatever their words, these say nothing of the prompt or the account


def diagnose(status: int, body: str, wait: float | None = None, sent: bytes = b"") -> Fault:
    """`status` is 200 for an error that arrived inside a stream or a successful response."""
    said = "" if status in _PASSING else body[:4000]
    cause = next((c for c, words in ERROR_WORDS if re.search(words, said, re.IGNORECASE)), None)
    if wait is None and (delay := re.search(WAIT_IN_BODY, said)):
        wait = float(delay[1])
    empty = cause is Cause.ACCOUNT and (wait is None or "insufficient" in body)
    if status == 429 and not empty and cause not in (Cause.OVER_ALLOWANCE, Cause.DAILY_QUOTA):
        cause = Cause.RATE
    option = _refused(body, sent) if cause is None and status in (400, 422) else None
    cause = Cause.OPTION if option else cause
    if status == 402 and wait is not None:
        cause = Cause.RATE  # OpenRouter holds credit back for the requests in flight
    if 300 <= status < 400:
        cause = Cause.MODEL  # a redirect is not followed: it would carry the key elsewhere
    cause = cause or _STATUSES.get(status, Cause.BAD_REQUEST if 400 <= status < 500 else Cause.SERVER)
    fault = Fault(cause, f"HTTP {status}: {_message(body) or 'no reason given'}", wait)
    fault.option = option
    return fault


def _refused(body: str, sent: bytes) -> Option | None:
    message = _message(body)
    if not re.search(REFUSAL_WORDS, message, re.IGNORECASE):
        return None
    possible = (option for option in OPTIONS if option.implied or f'"{option.field}"'.encode() in sent)
    return next((option for option in possible if re.search(option.words, message)), None)


def one_line(text: str) -> str:
    """A provider's words, short and safe to print."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else " " for c in text[:2000])
    text = " ".join(text[:2000].split())
    return (text if len(text) <= 300 else text[:297] + "...").rstrip(".")


def _message(body: str) -> str:
    try:
        found: Json = json.loads(body)
    except (ValueError, RecursionError):
        return one_line(body)
    found = found[0] if isinstance(found, list) and found else found
    for name in ("error", "message", "detail"):
        if isinstance(found, dict):
            found = found.get(name) or found
    return one_line(found if isinstance(found, str) else body)
