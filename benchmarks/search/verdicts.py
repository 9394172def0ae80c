"""How often a verdict is wrong, and how often a real gain is written, over whole seeded searches.

python benchmarks/search/verdicts.py

Unless a row gives its own noise, seeds take turns at a model that answers each prompt afresh, one on which
most cases tie, and one with graded scores. The rows "always picked" skip the search, and give the verdict a
pick that truly loses the margin.
"""

import argparse
import math
import random
import string
from functools import cache, partial
from multiprocessing import Pool

import numpy as np
from problems import make_sites, sigmoid
from scipy.optimize import brentq
from simulator import Simulator
from threadpoolctl import threadpool_limits

from ctxopt.experiment.measures import PROVEN
from ctxopt.experiment.verdict import Cost, Pair, decide

MARGIN = 0.05
# Candidates, cases and calls. The first four are tested on all cases, and the others on a holdout.
SIZES = [
    ([2], 20, 40),
    ([2], 150, 300),
    ([3, 2], 60, 200),
    ([4, 4, 3], 36, 200),
    ([3, 2], 60, 100),
    ([2], 450, 1200),
]
_EASE = np.random.default_rng(0).normal(0, 1.5, 20_000)


class OneSite:
    """Only the first site matters: its last candidate gains `gain`, and saves `saving` tokens.

    Seeds take turns at three kinds of model: one that answers each prompt afresh, one whose luck depends on
    the case alone, so that most cases tie, and one with graded scores.
    """

    def __init__(self, seed, sizes, cases, gain, saving=0):
        self.seed, self.count, self.gain, self.saving = seed, cases, gain, saving
        self.sites, self._special = make_sites(sizes, [0] * len(sizes)), sizes[0] - 1
        rng = np.random.default_rng(seed)
        self._ease, self._luck = rng.choice(_EASE, cases), rng.random(cases)
        self._shift = shift(gain)

    def effect(self, choice):
        return self._shift * (choice[0] == self._special)

    def score(self, choice, case, repeat=0):
        chance = sigmoid(self._ease[case] + self.effect(choice))
        rng = random.Random(hash((self.seed, choice, case)))
        if self.seed % 3 == 2:
            return rng.betavariate(3 * chance, 3 * (1 - chance))
        return float((self._luck[case] if self.seed % 3 else rng.random()) < chance)

    def requests(self, choice, case):
        return [((choice, case), 400 - self.saving * (choice[0] == self._special))]


class Copies:
    """15 questions, each under 20 ticket numbers, with nothing to gain: a prompt's luck is the question's."""

    def __init__(self, seed):
        self.seed, self.count, self.sites = seed, 300, make_sites([3, 2], [0, 0])

    def input(self, case):
        question = random.Random(self.seed * 15 + case % 15).choices(string.ascii_lowercase, k=12)
        return {"text": f"Ticket {case}: {''.join(question)}"}

    def score(self, choice, case, repeat=0):
        return float(random.Random(hash((self.seed, choice, case % 15))).random() < 0.5)

    def requests(self, choice, case):
        return [((choice, case), 400)]


class Riding(OneSite):
    """Beside the first site's gain, the second has a removal that saves half the tokens and loses `loss`."""

    def __init__(self, seed, cases, loss):
        super().__init__(seed, [2, 2], cases, 0.3)
        self._removal = shift(self.gain - loss) - self._shift

    def effect(self, choice):
        return super().effect(choice) + self._removal * choice[1]

    def requests(self, choice, case):
        return [((choice, case), 400 - 200 * choice[1])]


class Steady:
    """At temperature 0, but any change of prompt draws 3 % of the answers afresh.

    The first site's last candidate changes the score by `gain`, and saves `saving` tokens.
    """

    def __init__(self, seed, sizes, cases, gain, saving=0, redrawn=0.03):
        self.seed, self.count, self.sites = seed, cases, make_sites(sizes, [0] * len(sizes))
        self.gain, self.saving, self._special, self._redrawn = gain, saving, sizes[0] - 1, redrawn
        self._luck = np.random.default_rng(seed).random(cases)

    def score(self, choice, case, repeat=0):
        rng = random.Random(hash((self.seed, choice, case)))
        luck = rng.random() if any(choice) and rng.random() < self._redrawn else self._luck[case]
        return float(luck < 0.55 + self.gain * (choice[0] == self._special))

    requests = OneSite.requests


@cache
def shift(gain):
    return gain and brentq(lambda by: (sigmoid(_EASE + by) - sigmoid(_EASE)).mean() - gain, -9, 9)


def run(kind, calls, settings, seed):
    """The verdict, whether the special candidate was picked, and whether the interval covers the gain."""
    problem = kind(seed, **settings)
    simulator = Simulator(problem, calls)
    result = simulator.search(seed=seed)
    special = simulator.choice(result.best)[0] == settings["sizes"][0] - 1
    gain = result.comparison.gain if result.comparison and result.test != "none" else None
    return result.verdict, special, gain and gain.low <= problem.gain * special <= gain.high


def copies(seed):
    return Simulator(Copies(seed), 600).search(seed=seed).verdict


def riding(cases, loss, seed):
    """Whether the gain was written, and whether the removal was."""
    simulator = Simulator(Riding(seed, cases, loss), 4 * cases)
    result = simulator.search(seed=seed)
    return [result.verdict in PROVEN and index == 1 for index in simulator.choice(result.best)]


def forced(size, seed):
    """The verdict alone, as if the search always fell for the candidate that loses the margin."""
    problem = OneSite(seed, [2], size, -MARGIN)
    pairs = [
        Pair(problem.score((0,), case), problem.score((1,), case), Cost(400), Cost(100))
        for case in range(size)
    ]
    return decide(pairs, MARGIN).verdict


def say(what, events):
    share = np.mean(events)
    error = (share * (1 - share) / len(events)) ** 0.5
    print(f"| {what} | {len(events):,} | {100 * share:.1f} ± {100 * error:.1f} % |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=1000, help="each row runs a share of this many")
    parser.add_argument("--processes", type=int, default=2)
    given = parser.parse_args()
    print("| what | of | share |\n|---|---|---|")
    with Pool(given.processes, threadpool_limits, (1,)) as pool:

        def searches(share, calls, kind=OneSite, **settings):
            return pool.map(partial(run, kind, calls, settings), range(round(share * given.searches)))

        def written(rows):
            return [verdict in PROVEN and special for verdict, special, _ in rows]

        small = searches(0.2, 2000, Steady, sizes=[3, 2], cases=36, gain=0.28)
        say("28 points to gain, 36 cases, 6 selections: written", written(small))
        for redrawn in (0, 0.03):
            useless = searches(0.1, 2000, Steady, sizes=[2], cases=70, gain=0, saving=200, redrawn=redrawn)
            say(
                f"one useless site, 70 cases, {100 * redrawn:g} % of answers redrawn: dropped",
                written(useless),
            )
        idle, losses = [], []
        for sizes, cases, calls in SIZES:
            about = f"{math.prod(sizes)} selections, {cases} cases, {calls:,} calls"
            idle += (rows := searches(0.3, calls, sizes=sizes, cases=cases, gain=0))
            say(f"nothing to gain, {about}: `better`", [verdict == "better" for verdict, *_ in rows])
            losses += (rows := searches(0.3, calls, sizes=sizes, cases=cases, gain=-MARGIN, saving=300))
            say("the same, where a saving loses the margin: written", written(rows))
        gains = searches(0.1, 600, sizes=[4, 3, 2], cases=150, gain=0.3)
        say(
            "30 points to gain, 150 cases, 600 calls: written", [row[:2] == ("better", True) for row in gains]
        )
        say(
            "the interval covers the true gain",
            [row[2] for row in idle + small + gains + losses if row[2] is not None],
        )
        verdicts = pool.map(copies, range(round(0.3 * given.searches)))
        say(
            "nothing to gain, 15 questions under 20 numbers each: `better`", [v == "better" for v in verdicts]
        )
        for cases, loss in ((30, MARGIN), (200, MARGIN), (200, 0)):
            gain, removal = zip(
                *pool.map(partial(riding, cases, loss), range(round(0.2 * given.searches))), strict=True
            )
            beside = f"30 points to gain beside a removal that loses {100 * loss:g}, {cases} cases"
            say(f"{beside}: the gain is written", gain)
            say(f"{beside}: the removal is written", removal)
        for size in (20, 60, 120, 300):
            verdicts = pool.map(partial(forced, size), range(round(0.3 * given.searches)))
            say(f"that loss always picked, {size} held out: `cheaper`", [v == "cheaper" for v in verdicts])


if __name__ == "__main__":
    main()
