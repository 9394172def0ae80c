"""Run every selection of an agent on every case of a public data set, on the embedded model.

    python benchmarks/search/record.py banking DATA/banking77-12 grids/banking.json
    python benchmarks/search/record.py xquad DATA/xquad-en grids/xquad.json --cases 48

The grid is saved after each block of cases, and the replies are stored beside it, so a stopped recording is
usable and the same command resumes.

banking: `cases.jsonl` has `id`, `text`, `intent` and `similar` (past tickets, each `text` and `intent`), and
`intents.jsonl` has `intent` and `description`.
xquad: `cases.jsonl` has `id`, `question`, `answer` and `sentences` (best first), and `examples.jsonl` has
`question`, `answer` and `evidence`.
"""

import argparse
import asyncio
import itertools
import json
from pathlib import Path

from ctxopt.agents.loading import load_agent
from ctxopt.core.case import Case, Check
from ctxopt.core.variant import Variant
from ctxopt.experiment.options import Options
from ctxopt.experiment.session import open_session
from ctxopt.suite.settings import Settings

BLOCK = 24  # cases that one selection runs back to back, while its prefix is warm


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def banking(folder):
    intents = rows(folder / "intents.jsonl")
    shared = {
        "names": ", ".join(row["intent"] for row in intents),
        "descriptions": "\n".join(f"{row['intent']}: {row['description']}" for row in intents),
    }
    for row in rows(folder / "cases.jsonl"):
        given = {"text": row["text"], "similar": row["similar"][:2], **shared}
        yield Case(row["id"], given, (Check("equals", row["intent"], "intent"),))


def xquad(folder):
    first = rows(folder / "examples.jsonl")[0]
    example = {name: first[name] for name in ("evidence", "question", "answer")}
    for row in rows(folder / "cases.jsonl"):
        given = {"question": row["question"], "sentences": row["sentences"], "example": example}
        yield Case(row["id"], given, (Check("token-f1", row["answer"], "answer"),))


async def record(name, cases, grid):
    agent = load_agent(Path(__file__).parent / "agents" / f"{name}.as")
    sites = {site.label: [c.name for c in site.candidates] for site in agent.sites}
    selections = list(itertools.product(*sites.values()))
    saved = {"format": 1, "sites": sites, "baseline": [site.pick for site in agent.sites]}
    saved |= {"scores": [[] for _ in selections], "tokens": [[] for _ in selections]}
    async with open_session(agent, Settings(), Options(state=grid.parent / "state")) as session:
        for start in range(0, len(cases), BLOCK):
            for row, names in enumerate(selections):
                selection = {site.id: name for site, name in zip(agent.sites, names, strict=True)}
                for case in cases[start : start + BLOCK]:
                    outcome = await session.evaluator.run(Variant(selection), case)
                    if outcome.error:
                        raise SystemExit(outcome.error)
                    saved["scores"][row].append(outcome.score)
                    saved["tokens"][row].append(outcome.tokens)
                scores = saved["scores"][row]
                print(
                    f"{len(scores):4} cases  {sum(scores) / len(scores):.2f}  {' '.join(names)}", flush=True
                )
            grid.write_text(json.dumps(saved), encoding="utf-8")


if __name__ == "__main__":
    readers = {"banking": banking, "xquad": xquad}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("agent", choices=readers)
    parser.add_argument("data", type=Path, help="the data set's folder")
    parser.add_argument("grid", type=Path, help="the JSON file to write")
    parser.add_argument("--cases", type=int, default=96)
    given = parser.parse_args()
    asyncio.run(record(given.agent, list(readers[given.agent](given.data))[: given.cases], given.grid))
