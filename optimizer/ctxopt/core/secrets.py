"""Values read through `env://`, which must not reach the store, a trace or a report."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from urllib.parse import quote

from ctxopt.core.jsontext import Json

SHORTEST = 4  # masking "1" or "on" would shred every text and hide nothing
SHORTEST_CUT = 8  # of the start of a value that a budget cut, which then ends a line
SHORTEST_KEY = 16  # a provider's; a stand-in such as "none" is also a word

# Names of files and folders that are never copied anywhere.
SECRET_FILE = re.compile(
    r"\.env(rc|\..*)?|.*\.(env|pem|key|p12|pfx)|id_(rsa|dsa|ecdsa|ed25519)|(token|client_secret.*)\.json"
    r"|\.(netrc|npmrc|pypirc|pgpass|htpasswd|ssh|aws)|\.?(git-)?(credentials|secrets?)(\..*)?",
    re.IGNORECASE,
)

# With USER=agent or LOG_LEVEL=error, a record or a trace must keep its field names and its tags.
_WORD = re.compile("[a-z][a-z_-]{,23}")
_TAGS = ("kind", "verdict", "stopped")


class Secrets:
    """Masking can be undone by a command that has read the same variable, so stored replies replay whole."""

    _any_form: re.Pattern[str]

    def __init__(self) -> None:
        self._masks: dict[str, str] = {}
        self._names: dict[str, str] = {}  # by value
        self._values: dict[str, str] = {}  # by name; the latest, which on a cluster is a worker's

    @property
    def any(self) -> bool:
        return bool(self._masks)

    def add(self, name: str, value: str) -> None:
        if len(value) < SHORTEST:
            return
        self._values[name] = value
        if value not in self._masks:
            self._names[value] = name
            self._masks = {form: mask for mask, form in _forms(value, name).items()} | self._masks
            # Longest first, and in one pass: a secret may be a part of another, or of its mask.
            self._any_form = re.compile("|".join(map(re.escape, sorted(self._masks, key=len, reverse=True))))

    def add_named(self, sources: Iterable[str]) -> None:
        """The variables named in quotes, before any is read: else a replay would depend on what ran first."""
        text = "\n".join(sources)
        for name in re.findall(r"[\"'](\w+)(?=[\"'])", text) if "env://" in text else ():
            self.add(name, os.environ.get(name, ""))

    def add_provider_keys(self, keys: Mapping[str, str]) -> None:
        for name, key in keys.items():
            if len(key) >= SHORTEST_KEY:
                self.add(name, key)

    def mask(self, value: Json) -> Json:
        return _each_text(value, self._masked) if self._masks else value

    def unmask(self, value: Json) -> Json:
        return _each_text(value, self._unmasked) if self._masks else value

    def _masked(self, text: str) -> str:
        text = self._any_form.sub(lambda found: self._masks[found[0]], text)
        for secret, name in self._names.items():
            if secret[:SHORTEST_CUT] in text:
                for mask, start in _cuts(secret, name).items():
                    text = f"{text}\n".replace(f"{start}\n", f"{mask}\n")[:-1]
        return text

    def _unmasked(self, text: str) -> str:
        for name, secret in self._values.items():
            if f"[env:{name}" in text:
                for mask, form in (_forms(secret, name) | _cuts(secret, name)).items():
                    text = text.replace(mask, form)
        return text


def _forms(secret: str, name: str) -> dict[str, str]:
    """By mask. Where two are alike, the later is the one to show."""
    return {
        f"[env:{name}:url]": quote(secret, safe="", errors="surrogateescape"),
        f"[env:{name}:ascii]": json.dumps(secret)[1:-1],
        f"[env:{name}:json]": json.dumps(secret, ensure_ascii=False)[1:-1],
        f"[env:{name}]": secret,
    }


def _cuts(secret: str, name: str) -> dict[str, str]:
    return {f"[env:{name}:{size}]": secret[:size] for size in range(len(secret) - 1, SHORTEST_CUT - 1, -1)}


def _each_text(value: Json, change: Callable[[str], str]) -> Json:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {
            key if _is_word(key) else change(key): (
                item if key in _TAGS and _is_word(item) else _each_text(item, change)
            )
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_each_text(item, change) for item in value]
    return value


def _is_word(value: Json) -> bool:
    return isinstance(value, str) and bool(_WORD.fullmatch(value))
