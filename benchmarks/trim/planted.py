"""What `trim` saves and loses on planted prompts, what it costs beside its peers, and how often it errs.

python benchmarks/trim/planted.py [peers] [shapes] [errors] [speed]

The usual prompt has 60 pieces, and its log 900 calls. Nine pieces are each needed by 2 to 25 % of calls, and
three by 0.3 to 2 %. Of three pairs, either piece will do. Five per cent of replies stray. Calls include the
holdout's. A peer stands at the fewest calls with which 8 runs in 10 succeed at a loss under 2 points, or else
at its most thorough.
"""

import argparse
import time
from dataclasses import replace
from functools import cache, partial
from statistics import fmean
from typing import NamedTuple

from peers import Peer
from prompts import Family, Prompt
from simulator import Simulator
from threadpoolctl import threadpool_limits

from ctxopt.experiment.measures import PROVEN
from ctxopt.trim import sampling
from ctxopt.trim.search import TrimOptions

CALLS, MARGIN = 2_000, 0.05
FIRST_SEED = 1_000  # the search was tuned on lower ones
COLUMNS = "calls", "to search", "succeed", "saving", "true loss"
LARGE = Family(pieces=200, calls=3_000, common=20, rare=10, pairs=5, section=8)
SMALL = Family(pieces=15, calls=400, common=3, rare=0, pairs=1)
SCATTERED = Family(pieces=200, common=3, rare=0, pairs=0, scattered=180, scattered_rate=0.068)

SET_UPS = {
    "independent calls": Family(),
    "conversations of 4 calls": Family(turns=4),
    "recorded replies stray too": Family(record_strays=True),
    "a harmful piece, with a suite": Family(harmed=0.15),
}
SHAPES = {
    "no word hints": (Family(), CALLS),
    "true word hints": (Family(hints="true"), CALLS),
    "misleading word hints": (Family(hints="false"), CALLS),
    "no reply strays": (Family(straying=0), CALLS),
    "11 % stray": (Family(straying=0.11), CALLS),
    "a request always gets one reply, and 5 % stray": (Family(repeats_differ=False), CALLS),
    "all straying falls on 15 % of calls": (Family(noisy_calls=0.15, record_strays=True), CALLS),
    "no reply strays, but any edit may change 4 % of them": (Family(straying=0, fragile=0.04), CALLS),
    "the same, with 15 pieces and 400 calls": (replace(SMALL, straying=0, fragile=0.04), CALLS),
    "right by luck 30 % of the time, without a needed piece": (Family(guessed=0.3), CALLS),
    "3 needs of two pieces together": (Family(common=6, joint=3), CALLS),
    "3 triples that say the same": (Family(pairs=1, triples=3), CALLS),
    "5 pieces that every call needs": (Family(always=5, common=6), CALLS),
    "31 needs, in sections of 5": (Family(common=25, section=5), CALLS),
    "200 conversations of 12 calls": (Family(turns=12, calls=2_400), CALLS),
    "25 pieces, 400 calls": (Family(pieces=25, calls=400, common=4, rare=2, pairs=2), CALLS),
    "120 pieces in sections of 12": (Family(pieces=120, calls=1_500, common=14, rare=6, section=12), CALLS),
    "200 pieces, 35 needs": (LARGE, CALLS),
    "the same, with true word hints": (replace(LARGE, hints="true"), CALLS),
    "the same, no hints, twice the calls": (LARGE, 2 * CALLS),
}
NEAR_THE_MARGIN = {
    "180 very rare needs": SCATTERED,
    "the same, in conversations": replace(SCATTERED, turns=4),
    "the same, independent, and no reply strays": replace(SCATTERED, straying=0),
    "a piece that every call needs a little": Family(faint=0.055),
}


class Run(NamedTuple):
    verdict: str
    saving: float
    loss: float
    calls: int
    search_calls: int

    @property
    def succeeds(self):
        return self.verdict in PROVEN and self.saving >= 0.9


def measured(simulator, verdict, dropped, **options):
    prompt = simulator.prompt
    sides = sampling.divide(prompt.problem, TrimOptions(**options))
    held = {int(case.id) for group in sides.holdout for case in group.cases}
    searched = sum(call not in held for _, call, _ in simulator.scores)
    return Run(verdict, prompt.saving(dropped), prompt.loss(dropped), len(simulator.scores), searched)


def trim(family, calls, seed, **options):
    simulator = Simulator(Prompt(family, seed), calls)
    result = simulator.trim(**options)
    return measured(simulator, result.judgement.verdict, frozenset(result.dropped), **options)


def by_peer(method, family, size, seed):
    simulator = Simulator(Prompt(family, seed))
    dropped = method(peer := Peer(simulator, size))
    return measured(simulator, peer.verdict(dropped), dropped)


def cheapest(run, settings, seeds):
    """The runs of the first setting at which 8 in 10 succeed at a loss under 2 points, or of the last."""
    for setting in settings:
        runs = []
        for seed in seeds:
            runs.append(run(setting, seed))
            if setting != settings[-1] and sum(not r.succeeds for r in runs) > 0.2 * len(seeds):
                break
        else:
            if fmean(r.loss for r in runs) < 0.02:
                break
    return runs


def head(*columns):
    print("\n| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")


def say(label, runs):
    better = sum(r.verdict == "better" for r in runs)
    print(
        f"| {label} | {fmean(r.calls for r in runs):,.0f} | {fmean(r.search_calls for r in runs):,.0f} "
        f"| {sum(r.succeeds for r in runs)} of {len(runs)}"
        f"{f', {better} `better`' * bool(better)} | {100 * fmean(r.saving for r in runs):.0f} % "
        f"| {100 * fmean(r.loss for r in runs):.1f} |",
        flush=True,
    )


def peers(seeds):
    methods = {
        "leave one out": Peer.leave_one_out,
        "one by one, by the score": Peer.one_by_one,
        "one by one, with retries": Peer.one_by_one_with_retries,
    }
    for name, family in SET_UPS.items():
        head(name, *COLUMNS)
        run = cache(partial(trim, family))
        say("ctxopt, capped at 2,000", [run(CALLS, seed) for seed in seeds])
        caps = 600, 800, 1_000, 1_200, 1_400, 1_700, CALLS, 3_000
        say("ctxopt, at its lowest cap", cheapest(run, caps, seeds))
        for label, method in methods.items():
            say(label, cheapest(partial(by_peer, method, family), (50, 100, 150, 200, 300, 500), seeds))


def shapes(seeds):
    head("prompt", *COLUMNS)
    for name, (family, calls) in SHAPES.items():
        say(name, [trim(family, calls, seed) for seed in seeds])
    halves = [trim(Family(turns=4), CALLS, seed, holdout=0.5) for seed in seeds]
    say("conversations of 4 calls, with `--holdout 0.5`", halves)


def errors(seeds):
    head("prompt", "runs", "cuts that lose over 5 points", "their mean loss", "of those, written")
    for name, family in NEAR_THE_MARGIN.items():
        runs = [trim(family, CALLS, seed) for seed in range(seeds.start, seeds.start + 3 * len(seeds))]
        past = [r for r in runs if r.loss > MARGIN]
        loss = f"{100 * fmean(r.loss for r in past):.1f}" if past else ""
        written = sum(r.verdict in PROVEN for r in past)
        print(f"| {name} | {len(runs)} | {len(past)} | {loss} | {written} |", flush=True)


def speed(seeds):
    head("200 pieces, 10,000 logged calls", "calls", "CPU a call, with the simulated model")
    for name, turns in (("independent calls", 1), ("conversations of 4 calls", 4)):
        prompt = Prompt(replace(LARGE, calls=10_000, turns=turns, hints="true"), seeds.start)
        simulator, problem, start = Simulator(prompt), prompt.problem, time.process_time()
        simulator.trim(problem)
        sent = simulator.spending.sent
        print(f"| {name} | {sent:,} | {1000 * (time.process_time() - start) / sent:.2f} ms |")


def main():
    tables = {table.__name__: table for table in (peers, shapes, errors, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument(
        "--runs", type=int, default=40, help="for each row; `errors` makes three times as many"
    )
    given = parser.parse_args()
    with threadpool_limits(1):
        for name in given.tables:
            tables[name](range(FIRST_SEED, FIRST_SEED + given.runs))


if __name__ == "__main__":
    main()
