"""Running a few lines of AgentScript in the interpreter alone, against a scripted model."""

import asyncio
from pathlib import Path
from types import SimpleNamespace

from ctxopt.core.calls import Call
from ctxopt.runtime.interpreter import run_program
from ctxopt_parser.agentscript import program

SETTINGS = 'model M role "r" description "d"'


class Echo:
    """A world whose tools and memory give back what they were given."""

    async def call_tool(self, name, uri, method, args):
        return {"ok": True, "args": args}

    async def call_memory(self, name, uri, importer, method, argument):
        return [] if method == "query" else {"id": "1", "record": argument}


def source(body, header="", functions="", others=""):
    """The body starts on line 2."""
    return (
        f'import llm M from "openai://m" main agent A {{ {SETTINGS} {header} main func(input) {{\n'
        f"{body}\n}}\n{functions}\n}}\n{others}\n"
    )


def run(body, input=None, *, replies=("ok",), header="", functions="", others="", **options):
    """Static checks are skipped. The last reply repeats; `prompts` are the user texts sent."""
    text = source(body, header, functions, others)
    loaded = program.load(Path.cwd() / "a.as", Path.cwd(), lambda _: text)
    prompts = []

    async def ask(prompt):
        prompts.append(prompt.user)
        return Call(
            "", prompt.model, prompt.system, prompt.user, replies[min(len(prompts), len(replies)) - 1]
        )

    options = {"ask": ask, "world": Echo(), "files": {}, **options}
    trace = [] if options.pop("trace", False) else None
    value = asyncio.run(run_program(loaded, input or {}, trace=trace, **options))
    return SimpleNamespace(value=value, trace=trace, prompts=prompts)
