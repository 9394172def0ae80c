"""Notices model calls that do not go to the gateway, as from a client with its own `base_url`."""

import re
import socket
import ssl
import sys
from collections.abc import Iterable
from typing import Any

from ctxopt.core.jsontext import Json

_MODEL_CALL = re.compile(
    rb"POST \S*(?:/completions|/responses|/v1/messages|/embeddings|/api/(?:chat|generate|embed)"
    rb"|[gG]enerateContent|/model/\S+/(?:invoke|converse)[\w-]*)(?:\?\S*)? HTTP/1"
)
_CLIENTS = ("openai", "anthropic", "ollama")
_ADDRESSES = re.compile(r"OPENAI_BASE_URL|ANTHROPIC_BASE_URL|OLLAMA_HOST")
_IMPORTS = re.compile(rf"^[ \t]*(?:import|from) (?:{'|'.join(_CLIENTS)})\b", re.MULTILINE)


class BypassDetector:
    """Reads the start of each write to a socket, before encryption, whatever the HTTP/1 client."""

    def __init__(self, gateway: str, sources: Iterable[str]) -> None:
        # A client of the agent's own, or one imported late, must not make a case with no call look unmetered.
        self._client = any(_ADDRESSES.search(text) or _IMPORTS.search(text) for text in sources)
        self._ours = f"\r\nhost: {gateway}\r\n".encode()
        self._bypassed = False
        self._watch(socket.socket, "send")
        self._watch(socket.socket, "sendall")
        self._watch(ssl.SSLSocket, "send")
        self._watch(ssl.SSLObject, "write")

    def _watch(self, owner: type, method: str) -> None:
        usual = getattr(owner, method)

        def write(connection: object, data: Any, *arguments: Any, **options: Any) -> Any:
            if isinstance(data, bytes | bytearray | memoryview) and _MODEL_CALL.match(
                head := bytes(data[:4096])
            ):
                self._bypassed |= self._ours not in head.lower()
            return usual(connection, data, *arguments, **options)

        setattr(owner, method, write)

    def report(self) -> Json:
        """Whether a call went elsewhere since the last report, and whether the agent has a client we know."""
        bypassed, self._bypassed = self._bypassed, False
        return {"bypassed": bypassed, "client": self._client or any(name in sys.modules for name in _CLIENTS)}
