"""A worker process: it imports the agent, then runs one case at a time. Messages are lines of JSON."""

import asyncio
import contextvars
import inspect
import json
import os
import signal
import socket
import sys
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from ctxopt.core.errors import InputError
from ctxopt.core.jsontext import Json
from ctxopt.runners.python.bypass import BypassDetector
from ctxopt.runners.python.importer import Importer
from ctxopt.runners.python.picks import Picks
from ctxopt.runners.python.results import as_data
from ctxopt.runners.python.substitutes import Substitutes


def main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    _die_with_parent(descriptor)
    # Without it, `load_dotenv()` takes this for a prompt, and looks for no `.env` beside the agent.
    sys.modules["__main__"].__file__ = __file__
    pid = os.getpid()
    with socket.socket(fileno=descriptor) as channel, channel.makefile("rb") as messages:
        agent = Agent(json.loads(next(messages)))
        for line in messages:
            reply = agent.answer(json.loads(line))
            if os.getpid() != pid:  # the agent forked, and both halves returned
                os._exit(0)
            channel.sendall(json.dumps(reply).encode() + b"\n")


def _die_with_parent(descriptor: int) -> None:
    """Standard input ends when the coordinator does, however it does.

    A process watches for that, since a thread would never run while a hung agent holds the GIL.
    """
    if os.fork() == 0:
        os.close(descriptor)
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


class Agent:
    def __init__(self, setup: Json) -> None:
        self.workspace = Path.cwd()
        self.importer = Importer(setup)
        self.picks = Picks(setup, self.importer.remembers)
        self.bypass_detector = BypassDetector(setup["gateway"], setup["sources"].values(), **setup["bypass"])
        self.substitutes = Substitutes()
        # One loop for every case: an async client made at import is tied to the loop that first used it.
        self.loop = asyncio.Runner()
        self.spent = False
        self.streams: set[object] = set()
        self.function: Callable[[Json], object]

    def answer(self, message: Json) -> Json:
        self.picks.begin(message["selection"], observe=message["observe"])
        reply: Json = {}
        try:
            if "input" in message:
                reply["result"] = contextvars.copy_context().run(self.run, message["input"])
            else:
                # An agent may wrap `sys.stdout.buffer` at each import, and a dropped wrapper would close it.
                self.streams |= {sys.stdout, sys.stderr}
                self.substitutes.use(message["files"])
                self.function = self.importer.load()
        except InputError as error:
            reply["refusal"] = str(error)
        except BaseException as error:  # an agent may call sys.exit()
            reply["failure"] = self.describe(error)
        if self.picks.refusal:
            reply["refusal"] = self.picks.refusal
        return reply | self.picks.report() | self.bypass_detector.report() | {"spent": self.spent}

    def run(self, input: Json) -> Json:
        result = self.function(input)
        if inspect.isawaitable(result) or inspect.isasyncgen(result):
            result = self.loop.run(self.finish(result), context=contextvars.copy_context())
        return as_data(result)

    async def finish(self, result: Awaitable[object] | AsyncIterator[object]) -> object:
        earlier = asyncio.all_tasks()
        try:
            return await result if isinstance(result, Awaitable) else [item async for item in result]
        except BaseException:
            # The rest of a failed `gather` would go on in the next case, with its picks and at its cost.
            self.spent = bool(asyncio.all_tasks() - earlier)
            raise

    def describe(self, error: BaseException) -> str:
        """The exception, after the last line of the project that it passed through."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        text = "".join(traceback.format_exception_only(error)).strip()[:2000]
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            if (path := Path(frame.f_code.co_filename)) in self.importer.loaded.values():
                shown = path.relative_to(self.workspace) if path.is_relative_to(self.workspace) else path
                return f"{shown}:{line}: {text}"
        return text
