"""A scripted OpenAI, Azure, Anthropic, Ollama and Gemini server on loopback.

    server.answer = lambda request: '{"intent": "refund"}' if "refund" in request.user else Fault(429)

`answer` runs on the request's own thread, so it may sleep or wait for an event. It returns text, a `Reply`
or a `Fault`; any other value is sent as its JSON text. A token is four characters.
"""

import json
import sys
import threading
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

KEY = "sk-test-0123456789abcdef"
FORMATS = {
    "/chat/completions": "openai",
    "/responses": "responses",
    "/messages": "anthropic",
    "/api/chat": "ollama",
    "/api/generate": "generate",
    "/embeddings": "embeddings",
    "/api/embed": "embed",
    "enerateContent": "gemini",
    "EmbedContents": "gemini",
}


@dataclass
class Request:
    path: str
    headers: dict[str, str]  # names in lower case
    raw: bytes
    body: Any
    format: str | None  # a value of FORMATS

    @property
    def model(self):
        return self.body.get("model") or self.path.rpartition("/")[2].partition(":")[0]

    @property
    def messages(self):
        if "contents" in self.body:
            return [{"role": turn["role"], "content": turn["parts"]} for turn in self.body["contents"]]
        given = self.body.get("messages") or self.body.get("input") or self.body.get("prompt") or []
        return [{"role": "user", "content": m} if isinstance(m, str) else m for m in _listed(given)]

    @property
    def system(self):
        parts = [m.get("content") for m in self.messages if m.get("role") in ("system", "developer")]
        parts.append(self.body.get("systemInstruction", {}).get("parts"))
        return _text([self.body.get("system"), self.body.get("instructions"), *parts])

    @property
    def user(self):
        return _text([m.get("content") for m in self.messages if m.get("role") == "user"])


@dataclass
class Reply:
    text: str = ""
    tool: tuple[str, dict] | None = None  # a call's name and arguments
    prompt_tokens: int | None = None  # cached tokens included
    output_tokens: int | None = None
    cached_tokens: int = 0
    cut_short: bool = False
    version: str | None = None


@dataclass
class Fault:
    """An error in the provider's own shape, or any `body` at all. Status 0 drops the connection."""

    status: int = 500
    message: str = "scripted fault"
    code: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    body: Any = None  # bytes, or data to send as JSON


RESET = Fault(0)


class ModelServer:
    def __init__(self, answer: Callable[[Request], Any] = lambda request: "ok", delay: float = 0.0):
        self.answer = answer
        self.delay = delay  # seconds before each reply
        self.requests: list[Request] = []
        self.prompt_tokens = self.output_tokens = 0  # of the replies served
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.script = self
        self.port = self._http.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    @property
    def env(self):
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": f"{self.url}/v1",
            "OLLAMA_BASE_URL": self.url,
            "OLLAMA_HOST": self.url,
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_API_KEY": KEY,
            "AZURE_OPENAI_ENDPOINT": self.url,
            "AZURE_OPENAI_API_KEY": KEY,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GEMINI_API_KEY": KEY,
        }

    def script(self, *answers):
        """Give these answers in order, and then the last one again."""
        left = list(answers)

        def answer(request):
            with self.lock:
                return left.pop(0) if len(left) > 1 else left[0]

        self.answer = answer

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # tests kill clients on purpose
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        script = self.server.script
        size = int(self.headers.get("content-length", 0))
        raw = self.rfile.read(size)
        if len(raw) < size:
            raise ConnectionResetError
        kind = next((kind for end, kind in FORMATS.items() if self.path.split("?")[0].endswith(end)), None)
        request = Request(
            self.path, {k.lower(): v for k, v in self.headers.items()}, raw, json.loads(raw), kind
        )
        with script.lock:
            script.requests.append(request)
            script.in_flight += 1
            script.most_in_flight = max(script.most_in_flight, script.in_flight)
        try:
            time.sleep(script.delay)
            answer = script.answer(request) if kind else Fault(404, "no such path")
        finally:
            with script.lock:
                script.in_flight -= 1
        if isinstance(answer, Fault):
            self.fail(request, answer)
        else:
            self.succeed(request, answer)

    def fail(self, request, fault):
        if not fault.status:
            self.close_connection = True
            return
        error = {"message": fault.message, "type": fault.code or "error", "code": fault.code}
        shapes = {"anthropic": {"type": "error", "error": error}, "ollama": {"error": fault.message}}
        body = shapes.get(request.format, {"error": error}) if fault.body is None else fault.body
        self.send(fault.status, body if isinstance(body, bytes) else json.dumps(body).encode(), fault.headers)

    def succeed(self, request, answer):
        if not isinstance(answer, Reply):
            answer = Reply(answer if isinstance(answer, str) else json.dumps(answer))
        sent = answer.prompt_tokens or len(request.system + request.user) // 4 + 1
        made = 0 if "embed" in request.format else answer.output_tokens or len(answer.text) // 4 + 1
        reply = Reply(**vars(answer) | {"prompt_tokens": sent, "output_tokens": made})
        reply.version = reply.version or request.model
        with self.server.script.lock:
            self.server.script.prompt_tokens += sent
            self.server.script.output_tokens += made
        whole, events = globals()[f"_{request.format}"](request, reply)
        lines = request.format in ("ollama", "generate")
        if not request.body.get("stream", lines or ":stream" in request.path):
            self.send(200, json.dumps(whole).encode())
        elif lines:
            body = "".join(json.dumps(event) + "\n" for event in events)
            self.send(200, body.encode(), {"content-type": "application/x-ndjson"})
        else:
            body = "".join(
                (f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n"
                for e in events
            )
            body += "data: [DONE]\n\n" if request.format == "openai" else ""
            self.send(200, body.encode(), {"content-type": "text/event-stream"})

    def send(self, status, body, headers=()):
        self.send_response(status)
        for name, value in ({"content-type": "application/json"} | dict(headers)).items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _listed(value):
    return value if isinstance(value, list) else [value]


def _text(value):
    if isinstance(value, list):
        return "\n".join(filter(None, map(_text, value)))
    return _text(value.get("text") or value.get("content")) if isinstance(value, dict) else value or ""


def _halves(text):
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part]


def _openai(request, reply):
    head = {"id": "chatcmpl-1", "created": 1, "model": reply.version}
    usage = {
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.prompt_tokens + reply.output_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }
    message = {"role": "assistant", "content": reply.text}
    deltas = [{"role": "assistant", "content": ""}, *({"content": part} for part in _halves(reply.text))]
    if reply.tool:
        function = {"name": reply.tool[0], "arguments": json.dumps(reply.tool[1])}
        call = {"id": "call_1", "type": "function", "function": function}
        message |= {"content": reply.text or None, "tool_calls": [call]}
        deltas.append({"tool_calls": [call | {"index": 0}]})
    finish = "length" if reply.cut_short else "tool_calls" if reply.tool else "stop"
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": [{"index": 0, "delta": d, "finish_reason": None}]} for d in deltas]
    events.append(chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if request.body.get("stream_options", {}).get("include_usage"):
        events.append(chunk | {"choices": [], "usage": usage})
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage}, events


def _responses(request, reply):
    part = {"type": "output_text", "text": reply.text, "annotations": []}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}
    opened = item | {"content": []}
    if reply.tool:
        item = opened = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "status": "completed"}
        item |= {"name": reply.tool[0], "arguments": json.dumps(reply.tool[1])}
    whole = {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": reply.version,
        "status": "incomplete" if reply.cut_short else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_short else None,
        "output": [item],
        "usage": {
            "input_tokens": reply.prompt_tokens,
            "input_tokens_details": {"cached_tokens": reply.cached_tokens},
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.prompt_tokens + reply.output_tokens,
        },
    }
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    text = [{"type": "response.content_part.added", **place, "part": part | {"text": ""}}]
    text += [{"type": "response.output_text.delta", **place, "delta": d} for d in _halves(reply.text)]
    events = [
        {
            "type": "response.created",
            "response": whole | {"status": "in_progress", "output": [], "usage": None},
        },
        {"type": "response.output_item.added", "output_index": 0, "item": opened},
        *([] if reply.tool else text),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": f"response.{whole['status']}", "response": whole},
    ]
    return whole, [event | {"sequence_number": n} for n, event in enumerate(events)]


def _anthropic(request, reply):
    usage = {
        "input_tokens": reply.prompt_tokens - reply.cached_tokens,
        "cache_read_input_tokens": reply.cached_tokens,
        "output_tokens": reply.output_tokens,
    }
    block, opened = {"type": "text", "text": reply.text}, {"type": "text", "text": ""}
    deltas = [{"type": "text_delta", "text": part} for part in _halves(reply.text)]
    if reply.tool:
        block = {"type": "tool_use", "id": "toolu_1", "name": reply.tool[0], "input": reply.tool[1]}
        opened = block | {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in _halves(json.dumps(reply.tool[1]))]
    stop = {"stop_reason": "max_tokens" if reply.cut_short else "tool_use" if reply.tool else "end_turn"}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": reply.version}
    events = [
        {"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": opened},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": reply.output_tokens}},
        {"type": "message_stop"},
    ]
    return head | stop | {"content": [block], "usage": usage}, events


def _ollama(request, reply, wrap=lambda text: {"message": {"role": "assistant", "content": text}}):
    head = {"model": reply.version, "created_at": "2026-01-01T00:00:00Z"}
    end = {
        "done": True,
        "done_reason": "length" if reply.cut_short else "stop",
        "prompt_eval_count": reply.prompt_tokens,
        "eval_count": reply.output_tokens,
    }
    whole, last = head | wrap(reply.text) | end, head | wrap("") | end
    if reply.tool:
        calls = [{"function": {"name": reply.tool[0], "arguments": reply.tool[1]}}]
        whole["message"]["tool_calls"] = last["message"]["tool_calls"] = calls
    return whole, [*(head | wrap(part) | {"done": False} for part in _halves(reply.text)), last]


def _generate(request, reply):
    return _ollama(request, reply, lambda text: {"response": text})


def _gemini(request, reply):
    def event(parts, **end):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **end}
        return {"candidates": [candidate], "modelVersion": reply.version}

    usage = {
        "promptTokenCount": reply.prompt_tokens,
        "cachedContentTokenCount": reply.cached_tokens,
        "candidatesTokenCount": 1,
        "thoughtsTokenCount": reply.output_tokens - 1,
        "totalTokenCount": reply.prompt_tokens + reply.output_tokens,
    }
    calls = [{"functionCall": {"name": reply.tool[0], "args": reply.tool[1]}}] if reply.tool else []
    whole, last = (
        event(parts, finishReason="MAX_TOKENS" if reply.cut_short else "STOP") | {"usageMetadata": usage}
        for parts in (calls or [{"text": reply.text}], calls or [{"text": ""}])
    )
    return whole, [*(event([{"text": part}]) for part in _halves(reply.text)), last]


def embedding(text):
    """Counts of hashed words, so that texts which share words are close."""
    vector = [0.0] * 64
    for word in text.lower().split():
        vector[zlib.crc32(word.encode()) % 64] += 1.0
    return vector


def _embeddings(request, reply):
    vectors = map(embedding, _listed(request.body["input"]))
    data = [{"object": "embedding", "index": n, "embedding": vector} for n, vector in enumerate(vectors)]
    usage = {"prompt_tokens": reply.prompt_tokens, "total_tokens": reply.prompt_tokens}
    return {"object": "list", "model": reply.version, "data": data, "usage": usage}, []


def _embed(request, reply):
    vectors = [embedding(text) for text in _listed(request.body["input"])]
    return {"model": reply.version, "embeddings": vectors, "prompt_eval_count": reply.prompt_tokens}, []
