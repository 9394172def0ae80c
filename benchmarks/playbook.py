"""A learned playbook on BANKING77 tickets, beside no playbook and beside rewriting the whole context.

    python benchmarks/playbook.py DATA [--model URI] [--reflector URI] [--state DIR]

DATA holds `cases.jsonl` (`id`, `text`, `intent`) and `intents.jsonl` (`intent`). Both learners meet the same
cases in the same steps, with the same models and token limit, and all three are scored on the same holdout.
With --state, a second run resumes from the first one's replies.
"""

import argparse
import asyncio
import json
import os
import tempfile
from pathlib import Path

from ctxopt.core.calls import Prompt
from ctxopt.core.jsontext import compact
from ctxopt.core.selection import baseline
from ctxopt.core.variant import Variant
from ctxopt.experiment.allocation import CallAllocation
from ctxopt.experiment.failure_guard import FailureGuard
from ctxopt.experiment.holdout import Holdout
from ctxopt.experiment.options import Options
from ctxopt.experiment.session import open_session
from ctxopt.models.case_calls import CaseCalls
from ctxopt.models.wire import estimate_tokens
from ctxopt.playbook import learning, subject
from ctxopt.playbook.options import EMBEDDER, LearnOptions
from ctxopt.playbook.schedule import schedule
from ctxopt.report import figures, terminal
from ctxopt.report.progress import ProgressDisplay

AGENT = """\
import llm Router from "MODEL"
import file Playbook from "./playbook.txt"

main agent Bank {
    model Router
    role "a bank's support dispatcher"
    description "Route each ticket to one of these intents: INTENTS."

    main func(input { text: string }) {
        use one of {
            none: empty selected
            learned: Playbook
        } as advice
        use input.text as ticket
        generate({ input: "Which intent does the ticket have?", max_output: 24, temperature: 0 }) -> {
            intent
        }
    }
}
"""
REWRITER = (
    "You keep the notes that an agent reads before each task. Study its latest runs, then write the whole of "
    "the notes anew, so that it does better on other inputs of this kind. Keep what is still useful. "
    "Reply with the new notes alone."
)


def lay_out(data, arguments):
    """Whole blocks of the data's order hold each intent equally often."""
    rows = [json.loads(line) for line in (data / "cases.jsonl").read_text().splitlines()]
    intents = [json.loads(line)["intent"] for line in (data / "intents.jsonl").read_text().splitlines()]
    seen = arguments.learn + arguments.validation
    cases = [
        {
            "id": row["id"],
            "input": {"text": row["text"]},
            "expected": {"intent": row["intent"]},
            "split": "search" if place < seen else "holdout",
        }
        for place, row in enumerate(rows[: seen + arguments.holdout])
    ]
    Path("cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    Path("bank.as").write_text(AGENT.replace("MODEL", arguments.model).replace("INTENTS", ", ".join(intents)))


async def rewrite(options, settings):
    """The notes after each step, what they cost, and how the last of them does."""
    given = subject.load("bank.as", "cases.jsonl", "playbook.txt", {}, labels=True)
    plan, versions = schedule(given.suite.cases, settings), [""]
    async with open_session(given.snapshot, given.suite.settings, options) as session:
        for _, cases in plan.batches():
            runs = []
            for case in cases:
                outcome = await session.evaluator.run(given.showing(versions[-1]), case)
                result = outcome.failure or compact(outcome.result)
                runs.append(
                    f"Input: {compact(case.input)}\nResult: {result}\nExpected: {compact(case.expected)}"
                )
            task = outcome.calls[0].system
            user = f"<task>\n{task}\n</task>\n<notes>\n{versions[-1]}\n</notes>\n<runs>\n" + "\n\n".join(runs)
            prompt = Prompt(settings.reflector, REWRITER, f"{user}\n</runs>", max_output=settings.max_tokens)
            versions.append((await CaseCalls(session.meter).ask(prompt)).reply)
        calls = session.meter.spending.sent + session.meter.spending.cached
        held = Holdout(plan.holdout, CallAllocation(session.evaluator, [], 1), FailureGuard(), 0.05)
        variants = [Variant(baseline(given.snapshot.sites)), given.showing(versions[-1])]
        runs = await held.run(variants, held.groups, lambda _: None, len(held.groups))
        found = held.judge(*runs, learning.NAMES, on_holdout=True)
    return versions[1:], calls, found


async def compare(arguments):
    options = Options(state=Path("state"))
    settings = LearnOptions(
        reflector=arguments.reflector or arguments.model,
        embedder=arguments.embedder,
        max_tokens=arguments.max_tokens,
        batch=arguments.batch,
        validation=arguments.validation,
    )
    with ProgressDisplay() as display:
        learned = await learning.learn(
            *("bank.as", "cases.jsonl", "playbook.txt", options, settings),
            choices={},
            listener=display,
        )
    print(f"The learned playbook:\n{learned.text}\n{learned.learning.edits}", flush=True)
    versions, calls, rewritten = await rewrite(options, settings)
    print(f"\nThe last rewrite:\n{versions[-1]}\n")
    own, spent = learned.judgement, learned.about.spending
    own_calls = spent.sent + spent.cached - (2 * own.after.cases if own.after else 0)

    def row(name, side, found, tokens, calls):
        gain = figures.gain(found.comparison.gain) if found and found.comparison else ""
        cells = figures.score(side.score), gain, found.verdict if found else "", figures.tokens(side.tokens)
        return name, *cells, str(tokens), str(calls)

    terminal.table(
        [
            ("context", "score", "gain", "verdict", "tokens a case", "its size", "calls to learn"),
            row("none", rewritten.before, None, 0, 0),
            row("playbook", own.after or rewritten.before, own, learned.after.tokens, own_calls),
            row("rewritten", rewritten.after, rewritten, estimate_tokens(versions[-1]), calls),
        ]
    )
    print("Size after each step, playbook: ", *learned.learning.sizes)
    print("Size after each step, rewritten:", *map(estimate_tokens, versions))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="local://HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--reflector")
    parser.add_argument("--embedder", default=EMBEDDER)
    parser.add_argument("--state", type=Path)
    for name, usual in {"learn": 24, "validation": 12, "holdout": 96, "batch": 4, "max-tokens": 400}.items():
        parser.add_argument(f"--{name}", type=int, default=usual)
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.state or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        os.chdir(folder)
        lay_out(data, arguments)
        asyncio.run(compare(arguments))


if __name__ == "__main__":
    main()
