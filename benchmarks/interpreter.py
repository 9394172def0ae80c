"""The interpreter's CPU time for one `generate`, and the time to meet its limits.

python benchmarks/interpreter.py
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import jinja2

from ctxopt.core.calls import Call, Prompt
from ctxopt.core.errors import AgentFailure
from ctxopt.runtime.interpreter import run_program
from ctxopt_parser.agentscript import program

HEAD = (
    'import llm M from "openai://m" agent A { model M role "a clerk" description "Help." main func(input) {\n'
)
TYPICAL = """\
use input.question as question
use one of {
    none: empty
    top: input.passages max 2k selected
} as evidence
use input.customer as customer
generate({ input: "Answer.", max_output: 200 }) -> { answer
    sure: boolean
    sources: list[string] }
"""
INPUT = {
    "question": "How long do I have to return shoes?",
    "passages": [{"id": n, "title": f"Page {n}", "text": "Shoes may be returned. " * 15} for n in range(8)],
    "customer": {"name": "A. Customer", "tier": "gold", "orders": [1041, 1187, 1302]},
}
REPLY = Call("", "", "", "", '{"answer": "30 days", "sure": true, "sources": ["Page 1"]}')
# A like prompt from a template, with no contract, limits or exact clipping.
TEMPLATE = "{{ question }}\n{{ (passages | tojson(2))[:2000] }}\n{{ customer | tojson(2) }}\nAnswer."
ENDLESS = {
    "loop": "n = 0 repeat * 999999999999 { n += 1 }",
    "recursion": "A(input)",
    "growing text": 's = "x" repeat * 999999999999 { s += "0123456789" }',
    "growing list": "a = [] repeat * 999999999999 { a.add(a.summary) }",
    "shared list": "a = [1] repeat * 60 { a = [a, a] } a",
}


async def ask(prompt: Prompt) -> Call:
    return REPLY


def runner(body: str, *, trace: bool = False, **options: Any) -> Callable[[], Awaitable[object]]:
    loaded = program.load(Path("/a.as"), Path("/"), lambda _: f"{HEAD}{body}\n}} }}")
    return lambda: run_program(
        loaded, INPUT, ask=ask, world=None, files={}, trace=[] if trace else None, **options
    )


async def milliseconds(work: Callable[[], Awaitable[object]], runs: int = 300) -> float:
    times = []
    for _ in range(5):
        start = time.process_time()
        for _ in range(runs):
            await work()
        times.append((time.process_time() - start) / runs)
    return min(times) * 1000


async def main() -> None:
    template = jinja2.Template(TEMPLATE)

    async def templated() -> object:
        return template.render(INPUT), json.loads(REPLY.reply)

    peer = await milliseconds(templated)
    print(f"{'Jinja2 and json':28}{peer:7.3f} ms")
    for name, trace in (("a whole run of one generate", False), ("the same, traced", True)):
        cost = await milliseconds(runner(TYPICAL, trace=trace))
        print(f"{name:28}{cost:7.3f} ms  {cost / peer:.1f}x")
    print()
    for name, body in ENDLESS.items():
        start = time.process_time()
        try:
            await runner(body)()
        except AgentFailure as failure:
            limit = str(failure).split(": ", 1)[1].split(". ")[0]
            print(f"{name:14}{time.process_time() - start:5.1f} s  {limit}")


if __name__ == "__main__":
    asyncio.run(main())
