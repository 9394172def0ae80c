"""Runs a Python agent that a test writes into the working directory."""

import asyncio
from pathlib import Path
from textwrap import dedent

from ctxopt.agents.loading import load_agent
from ctxopt.core.case import Case
from ctxopt.core.selection import choose
from ctxopt.experiment.options import Options
from ctxopt.experiment.session import open_session
from ctxopt.models.case_calls import CaseCalls
from ctxopt.suite.settings import Settings

# A client that imports in no time.
ASK = """
import json, os, urllib.request

def ask(text, base=os.environ["OPENAI_BASE_URL"]):
    body = json.dumps({"model": "gpt-4.1-mini", "messages": [{"role": "user", "content": text}]}).encode()
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(base + "/chat/completions", body, headers)) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]
"""


def write(text, name="agent.py"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(dedent(text).lstrip())
    Path("client.py").write_text(ASK)


def in_session(work, target="agent.py:run", timeout=60, **options):
    async def main():
        async with open_session(load_agent(target), Settings(timeout=timeout), Options(**options)) as session:
            return await work(session)

    return asyncio.run(main())


async def run_case(session, input=(), **picks):
    selection = choose(session.snapshot.sites, picks)
    return await session.evaluator.runner.run(selection, Case("case", dict(input)), CaseCalls(session.meter))


def outcomes(*steps, **options):
    """One after another. Each step is a case's input; its `picks`, if any, choose candidates by label."""

    async def work(session):
        return [await run_case(session, step, **step.get("picks", {})) for step in steps or [{}]]

    return in_session(work, **options)
