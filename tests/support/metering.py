"""Runs a test's calls through a meter whose store is `state` in the working directory."""

import asyncio
from pathlib import Path

from ctxopt.core.calls import Prompt
from ctxopt.core.errors import CtxoptError
from ctxopt.models.case_calls import CaseCalls
from ctxopt.models.gateway import Gateway
from ctxopt.models.meter import Meter
from ctxopt.store.store import Store

GPT, CLAUDE, QWEN = "openai://gpt-4.1-mini", "anthropic://claude-haiku-4-5", "ollama:///qwen3:8b"


def prompt(user="hello", model=GPT, **options):
    return Prompt(model, "Be brief.", user, **options)


def with_meter(work, run=None, **options):
    """`await work(meter)`, as one command. `run` names the run that it belongs to."""

    async def main():
        with Store(Path("state")) as store:
            resumed = run and store.run(run, "eval", fresh=options.get("fresh", False))
            async with Meter(store, run=resumed, **options) as meter:
                return await work(meter)

    return asyncio.run(main())


def ask_all(prompts, **options):
    """Each prompt as an outcome of its own, all at once. Gives the calls or their errors, and the meter."""

    async def work(meter):
        results = await asyncio.gather(*(CaseCalls(meter).ask(p) for p in prompts), return_exceptions=True)
        return results, meter

    results, meter = with_meter(work, **options)
    for result in results:
        if isinstance(result, BaseException) and not isinstance(result, CtxoptError):
            raise result
    return results, meter


def ask(*arguments, meter=(), **options):
    return with_meter(lambda open: CaseCalls(open).ask(prompt(*arguments, **options)), **dict(meter))


def through_gateway(agent, models=None, **options):
    """`agent(env)` on a thread, as a worker would run it. Gives its result, the calls and the problem."""

    async def work(meter):
        async with Gateway(meter) as gateway:
            calls = CaseCalls(meter)
            with gateway.admit(calls, models) as entry:
                return await asyncio.to_thread(agent, entry.env), calls.made, entry.problem

    return with_meter(work, **options)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)
