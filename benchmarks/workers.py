"""What a case of a Python agent costs in a worker, against a new process for each case.

    python benchmarks/workers.py [CASES]

The agent imports the `openai` package and makes no call, so all that is timed is overhead.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from ctxopt.agents.loading import load_agent
from ctxopt.core.case import Case
from ctxopt.experiment.options import Options
from ctxopt.experiment.session import open_session
from ctxopt.models.case_calls import CaseCalls
from ctxopt.suite.settings import Settings

HEAD = """\
import library
from ctxopt import one_of
library.count("project")
"""
LIBRARY = """\
import openai

def count(what):
    with open("imports", "a") as file:
        print(what, file=file)

count("library")
"""
AGENTS = {
    "a site in the function": HEAD + "def run(case):\n    return one_of('x', a='a', b='b')\n",
    "a site at module level": HEAD + "X = one_of('x', a='a', b='b')\ndef run(case):\n    return X\n",
}


async def in_worker(cases):
    """Seconds for the first case, and for each later one. At worst, as here, every pick differs."""
    snapshot = load_agent("agent.py:run")
    async with open_session(snapshot, Settings(), Options()) as session:
        times = [time.perf_counter()]
        for number in range(cases):
            pick = "ab"[number % 2]
            outcome = await session.evaluator.runner.run(
                {snapshot.sites[0].id: pick}, Case("c", {}), CaseCalls(session.meter)
            )
            assert outcome.result == pick, outcome
            times.append(time.perf_counter())
    return times[1] - times[0], (times[-1] - times[1]) / (cases - 1)


def in_new_processes(cases=3):
    code = "import sys; sys.path.append('site-packages'); import agent; agent.run({})"
    start = time.perf_counter()
    for _ in range(cases):
        subprocess.run([sys.executable, "-c", code], check=True)
    return (time.perf_counter() - start) / cases


def main(cases=500):
    print(f"{cases} cases. Times are in ms; imports are counted over all the cases.")
    print(f"{'':24}{'first case':>11}{'later case':>12}{'new process':>13}{'ratio':>7}  library  project")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("site-packages").mkdir()
        Path("site-packages/library.py").write_text(LIBRARY)
        sys.path.append(os.path.realpath("site-packages"))
        for name, source in AGENTS.items():
            Path("agent.py").write_text(source)
            Path("imports").write_text("")
            first, later = asyncio.run(in_worker(cases))
            imports = Path("imports").read_text()
            fresh = in_new_processes()
            print(
                f"{name:24}{first * 1000:11.0f}{later * 1000:12.2f}{fresh * 1000:13.0f}{fresh / later:7.0f}"
                f"{imports.count('library'):9}{imports.count('project'):9}"
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
