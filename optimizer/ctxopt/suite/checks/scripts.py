"""Python scorers: the user's own code, called as promptfoo calls it."""

import asyncio
import copy
import dataclasses
import json
import math
import re
import socket
import sys
import textwrap
import threading
import traceback
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, redirect_stdout, suppress
from functools import lru_cache
from numbers import Real
from pathlib import Path
from types import ModuleType

from ctxopt.core.calls import Call, ToolCall
from ctxopt.core.case import Case, Check
from ctxopt.core.errors import OutsideError
from ctxopt.core.jsontext import Json, digest
from ctxopt.core.outcome import Outcome
from ctxopt.suite import limits
from ctxopt.suite.checks import scorer_argument
from ctxopt.suite.checks.fields import decoded
from ctxopt.suite.checks.matching import Grade
from ctxopt.suite.records import as_number

INLINE = "<python assertion>"
DEFAULT_FUNCTION = "get_assert"

_UNREACHABLE = (ConnectionError, TimeoutError, socket.gaierror)
_OUTAGES = (401, 402, 408, 429, *range(500, 600))  # HTTP statuses

_running: list[redirect_stdout[Json]] = []


@lru_cache(maxsize=256)
def inline_source(code: str) -> str:
    """An expression, or a function's body, as a module."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        compile(code, INLINE, "eval")
        code = f"return (\n{code}\n)"
    return f"def {DEFAULT_FUNCTION}(output, context):\n{textwrap.indent(code, '    ')}\n"


@lru_cache(maxsize=256)
def _module(source: str, file: str) -> ModuleType:
    module = ModuleType(f"ctxopt_scorer_{digest(source, file)[:12]}")
    sys.modules[module.__name__] = module  # dataclasses look their module up
    if file == INLINE:
        vars(module).update(json=json, math=math, re=re)
    else:
        module.__file__ = str(Path(file).absolute())
        if (folder := str(Path(module.__file__).parent)) not in sys.path:
            sys.path.append(folder)
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return module


def load(config: dict[str, Json]) -> Callable[..., Json]:
    """Raises ValueError."""
    try:
        with _printing_to_stderr():
            function: Json = _module(config["source"], config["file"])
            for name in config["function"].split("."):
                function = getattr(function, name, None)
    except (Exception, SystemExit) as error:
        raise ValueError(_crash(error, config["file"])) from None
    if not callable(function):
        raise ValueError(f"{config['file']} has no function `{config['function']}(output, context)`")
    if config["file"] == INLINE and "return" not in config["source"]:
        raise ValueError("code of several lines must `return` its verdict")
    found: Callable[..., Json] = function
    return found


async def grade(got: Json, check: Check, case: Case, outcome: Outcome, turns: Sequence[Json]) -> Grade:
    """`turns` is the conversation so far, each with its `input` and `result`."""
    function, context = load(check.config), _context(check, case, outcome, turns)
    is_picked = check.path is not None or "transform" in check.config or decoded(got) is not got
    whole = got if is_picked else outcome.result
    can_parse = re.search(r"\bloads\b|_json\b", check.config["source"]) is not None
    future: Future[Grade] = Future()
    future.set_running_or_notify_cancel()

    def attempt(output: Json) -> Grade:
        try:
            answer = function(output, copy.deepcopy(context))
            answer = asyncio.run(answer) if isinstance(answer, Coroutine) else answer
            return _read(answer, check)
        except BaseException as error:
            reason = f"the scorer raised {_crash(error, check.config['file'])}"
            if _is_outage(error):
                raise OutsideError(reason) from None
            return Grade(0.0, False, reason, raised=True)  # as on an answer that it cannot parse

    def call() -> None:
        try:
            future.set_result(scorer_argument.graded(attempt, copy.deepcopy(got), whole, can_parse=can_parse))
        except Exception as error:  # or the case would wait out its time limit
            future.set_exception(error)

    # A daemon thread: a scorer that hangs must hold up neither the other cases nor the exit.
    with _printing_to_stderr():
        threading.Thread(target=call, daemon=True).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(future), limits.SCORER_SECONDS)
        except TimeoutError:
            raise OutsideError(f"the scorer ran past its limit of {limits.SCORER_SECONDS:g} s.") from None


def _context(check: Check, case: Case, outcome: Outcome, turns: Sequence[Json]) -> Json:
    """Under promptfoo's names, where it has them."""
    written, calls = check.config.get("test", {}), outcome.calls
    variables = written.get("vars", {}) | case.input
    test = {"id": case.id, "tags": list(case.tags), "metadata": {}, "options": {}} | written
    prompt_tokens = outcome.prompt_tokens
    usage = {"total": outcome.tokens, "prompt": prompt_tokens, "completion": outcome.tokens - prompt_tokens}
    return {
        "vars": variables,
        "expected": case.expected,
        "result": outcome.result,
        "prompt": calls[-1].user if calls else None,
        "config": check.config["config"],
        "turns": list(turns),
        "calls": list(map(_model_call, calls)),
        "tool_calls": None if outcome.tool_calls is None else _tool_calls(outcome.tool_calls),
        "test": test | {"vars": variables, "threshold": case.threshold},
        "provider": {"id": calls[-1].model if calls else None, "label": None},
        "providerResponse": {
            "output": outcome.result,
            "tokenUsage": usage | {"numRequests": len(calls)},
            "cost": outcome.usd,
            "latencyMs": outcome.seconds * 1000,
            "cached": False,  # a reused reply counts as it did when it was bought
            "metadata": {},
        },
        "logProbs": None,
    }


def _model_call(call: Call) -> Json:
    said = {"model": call.model, "system": call.system, "user": call.user, "reply": call.reply}
    return said | {"tool_calls": _tool_calls(call.tool_calls)}


def _tool_calls(calls: Sequence[ToolCall]) -> list[Json]:
    return [{"name": call.name, "arguments": call.parsed} for call in calls]


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """Standard output is for results. Scorers overlap, so whichever ends undoes the latest redirection."""
    _running.append(redirect_stdout(sys.stderr))
    _running[-1].__enter__()
    try:
        yield
    finally:
        _running.pop().__exit__(None, None, None)


def _read(answer: Json, check: Check) -> Grade:
    if dataclasses.is_dataclass(answer) and not isinstance(answer, type):
        answer = dataclasses.asdict(answer)
    answer = _from_text(answer) if isinstance(answer, str) else answer
    fields = answer if isinstance(answer, dict) else {"score": answer}
    passed = fields.get("pass", fields.get("pass_"))
    score: Json = fields.get("score", passed)
    score = score.item() if hasattr(score, "item") else score  # NumPy's booleans are no numbers
    if not isinstance(score, Real) or not math.isfinite(score) or passed not in (None, True, False):
        raise TypeError(f"it returned {answer!r:.80}, not a bool, a number or a dict with `pass` or `score`")
    value = float(score)
    is_scored = not isinstance(answer, bool)
    if check.threshold is not None and is_scored:
        passed = value >= check.threshold and passed in (None, True)
    note = (
        "" if 0 <= value <= 1 else "A Python check's score is clipped to 0..1, which promptfoo does not do."
    )
    if check.negate and is_scored:
        note = "`not-python` inverts the score too, which promptfoo does not do."
    passed = value > 0 if passed is None else bool(passed)
    return Grade(min(1.0, max(0.0, value)), passed, str(fields.get("reason", "")), note=note)


def _from_text(answer: str) -> Json:
    if answer.lower() in ("true", "false"):
        return answer.lower() == "true"
    return decoded(answer) if (number := as_number(answer)) is None else number


def _crash(error: BaseException, file: str) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    where = f" at {file}:{lines[-1]}" if lines and file != INLINE else ""
    return f"{type(error).__name__}{where}: {error!s:.300}"


def _is_outage(error: BaseException) -> bool:
    """Whether a service that the scorer calls has failed, which says nothing of the answer."""
    cause: BaseException | None = error
    for _ in range(20):  # clients wrap the socket's error in their own
        statuses = (
            getattr(holder, name, None)
            for holder in (cause, getattr(cause, "response", None))
            for name in ("status_code", "status")
        )
        if isinstance(cause, _UNREACHABLE) or any(
            status in _OUTAGES for status in statuses if isinstance(status, int)
        ):
            return True
        cause = None if cause is None else cause.__cause__ or cause.__context__
    return False
