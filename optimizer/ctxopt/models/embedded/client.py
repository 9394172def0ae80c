"""The embedded model, as the sender sees it.

The engine runs in a child process, where it can neither print over our output, nor hold up Ctrl-C, nor take
the command down with it.
"""

import asyncio
import json
import logging
import os
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec

from ctxopt.core.errors import Halt, InputError, OutsideError
from ctxopt.core.jsontext import Json
from ctxopt.models.connection import MAX_REPLY
from ctxopt.models.embedded.weights import Weights
from ctxopt.models.environment import number_from
from ctxopt.models.faults import Fault, one_line
from ctxopt.models.reading import read_reply
from ctxopt.models.wire import Request
from ctxopt.store.reply import Reply

MAX_OUTPUT = 1024  # tokens, when the request sets no limit: a small model can repeat itself for ever
FIRST_CONTEXT = 4096  # tokens; memory follows the context, so it grows only when a prompt needs it
MAX_CONTEXT = 32768


class Embedded:
    def __init__(self) -> None:
        self._engines: dict[tuple[str, bool], _Engine] = {}
        self._turn = asyncio.Lock()

    async def close(self) -> None:
        for engine in self._engines.values():
            await engine.stop()

    async def send(self, request: Request) -> Reply:
        name, embeds = request.model.name, request.format.embeds
        body = json.loads(request.body)
        if not embeds:
            body["max_tokens"] = (
                body.pop("max_completion_tokens", None) or body.get("max_tokens") or MAX_OUTPUT
            )
            body["temperature"] = body.get("temperature") or 0
            body.setdefault("seed", request.seed)
            body.pop("reasoning_effort", None)
        async with self._turn:
            if (name, embeds) not in self._engines:
                self._engines[name, embeds] = _Engine(name, embeds)
            engine = self._engines[name, embeds]
            answer, seconds = await engine.ask(body)
            while embeds and "too large" in str(answer.get("error")):
                # An embedder reads only the start of a long text, as in sentence-transformers.
                body["input"] = [text[: len(text) * 3 // 4] for text in body["input"]]
                answer, seconds = await engine.ask(body)
            while not embeds and _out_of_room(answer, engine.context) and engine.context < MAX_CONTEXT:
                await engine.stop()
                engine.context *= 2
                answer, seconds = await engine.ask(body)
        version = engine.weights.version()
        status = answer["error"].get("code", 500) if "error" in answer else 200
        try:
            reply = read_reply(request, status, "application/json", json.dumps(answer | {"model": version}))
        except Fault as fault:
            raise OutsideError(f"{request.model.uri} failed: {fault}.") from None
        return replace(reply, seconds=seconds, created=time.time(), version=version)


def _out_of_room(answer: Json, context: int) -> bool:
    """Whether our context was the limit. The engine reports a smaller one when the model's own is."""
    if error := answer.get("error"):
        return bool(error.get("n_ctx") == context and error.get("n_prompt_tokens", 0) < MAX_CONTEXT)
    return bool(context - 1 <= answer["usage"]["total_tokens"])


class _Engine:
    def __init__(self, name: str, embeds: bool) -> None:
        self.name, self.embeds = name, embeds
        self.weights = Weights.named(name)
        self.context = FIRST_CONTEXT
        self._process: asyncio.subprocess.Process | None = None
        self._broken: InputError | None = None

    async def ask(self, body: Json) -> tuple[Json, float]:
        if self._broken:
            raise self._broken
        try:
            process = self._process or await self._start()
            assert process.stdin
            started = time.monotonic()
            # The engine's JSON parser refuses an unpaired surrogate.
            process.stdin.write(json.dumps(body, ensure_ascii=False).encode(errors="replace") + b"\n")
            if not (answer := await _next(process)):
                raise Halt(
                    f"local://{self.name} stopped in the middle of a call, perhaps for lack of memory "
                    f"({self._last_words()}). The same command resumes."
                )
            return answer, time.monotonic() - started
        except BaseException as error:
            self._broken = error if isinstance(error, InputError) else None
            await self.stop()  # or the next request would get this one's answer
            raise

    async def _start(self) -> asyncio.subprocess.Process:
        if missing := [name for name in ("xllamacpp", "gguf", "huggingface_hub") if not find_spec(name)]:
            raise InputError(
                f"local://{self.name} needs the `local` extra ({', '.join(missing)} not installed). "
                'In a clone of ctxopt, run: pip install ".[local]"'
            )
        if not self.weights.path.exists():
            logging.getLogger("ctxopt").warning(
                "Fetching %s into %s. This happens once.", self.weights.repository, self.weights.path.parent
            )
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        threads = int(number_from("CTXOPT_THREADS", 0)) or cores
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by stop)
        self._process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "ctxopt.models.embedded.engine"),
            json.dumps(
                {"name": self.name, "embeds": self.embeds, "context": self.context, "threads": threads}
            ),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=self._log,
            limit=MAX_REPLY,
            env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ},  # spinning threads crawl on a busy machine
            start_new_session=True,  # Ctrl-C is ours to handle
        )
        greeting = await _next(self._process)
        if not greeting:
            raise InputError(
                f"local://{self.name} could not be loaded ({self._last_words()}). "
                f"Check that {self.weights.path} is a whole GGUF model that fits in memory."
            )
        if "problem" in greeting:
            raise (Halt if greeting["outside"] else InputError)(f"local://{self.name}: {greeting['problem']}")
        return self._process

    def _last_words(self) -> str:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()
        return one_line(lines[-1]) if lines else "the engine gave no reason"

    async def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            self._log.close()
            await process.communicate()


async def _next(process: asyncio.subprocess.Process) -> Json:
    """None if the engine has died."""
    assert process.stdout
    line = await process.stdout.readline()
    return json.loads(line.decode(errors="replace")) if line.endswith(b"\n") else None
