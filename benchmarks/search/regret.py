"""Regret against calls: ctxopt beside its peers, on the same problems with the same free cache.

    python benchmarks/search/regret.py grids --picture docs/images/search-regret.svg
    python benchmarks/search/regret.py simulated

Seeds below 1000 are for tuning, and the rest for reporting. A seed shuffles a grid's cases and moves its
baseline. The grids haystack-squad-extractive and toon-formats-2025-10 had no part in tuning. ctxopt runs a
whole search at each budget, with its defaults but for `--holdout 0`, since the peers keep no holdout.
A simulated agent has 300 cases, and its regret is measured on 1,000 others.
"""

import argparse
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np
from peers import FULL_PASSES, PLANNING
from problems import FAMILIES, Problem
from recorded import PUBLISHED, Recorded
from simulator import Simulator
from threadpoolctl import threadpool_limits

BUDGETS = {"grids": [50, 100, 200, 400, 800, 1600], "simulated": [250, 500, 1000, 2000, 4000]}
SEEDS = {"grids": 24, "simulated": 8}
REPORTED = 1000


def ours(sampler, problem, budgets):
    """A whole search at each budget, with the default settings but no holdout, since the peers have none."""
    picks, stopped = [], "max-calls"
    for budget in budgets:
        if stopped == "max-calls" or sampler != "effects":  # the others size their trials to the budget
            simulator = Simulator(problem, budget)
            result = simulator.search(holdout=0, sampler=sampler)
            stopped = result.stopped
        picks.append(simulator.choice(result.best))
    return picks


OWN = {"ctxopt": partial(ours, "effects")} | {
    f"ctxopt `--sampler {s}`": partial(ours, s) for s in ("tpe", "random")
}
PEERS = PLANNING | FULL_PASSES
METHODS = OWN | PEERS


def regrets(names, budgets, make):
    problem = make()
    return [[problem.regret(pick) for pick in METHODS[name](problem, budgets)] for name in names]


def table(heading, budgets, rows):
    print(f"\n| {heading} | {' | '.join(f'{b:,}' for b in budgets)} |\n|{'---|' * (len(budgets) + 1)}")
    for name, cells in rows:
        print(f"| {name} | {' | '.join(cells)} |")


def report(found, names, budgets, families):
    """`found` is by family, seed, method and budget."""
    flat = found.reshape(-1, *found.shape[2:])
    means, errors = flat.mean(0), flat.std(0, ddof=1) / len(flat) ** 0.5
    print(f"Mean regret in points, with its standard error, over {len(flat)} problems.")
    cells = [map("{:.1f} ± {:.1f}".format, *row) for row in zip(means, errors, strict=True)]
    table("calls", budgets, zip(names, cells, strict=True))
    if names[0] != "ctxopt" or not (peers := [row for row, name in enumerate(names) if name in PEERS]):
        return means, errors
    cells = [map("{:.1f} / {:.1f}".format, family[0], family[peers].min(0)) for family in found.mean(1)]
    table("ctxopt / best peer", budgets, zip(families, cells, strict=True))
    ahead = [
        f"{budget:,}"
        for budget, column in zip(budgets, means.T, strict=True)
        if column[peers].min() < column[0]
    ]
    print(f"\nA peer is ahead at: {', '.join(ahead) or 'no budget'}.")
    return means, errors


def draw(path, names, budgets, means, errors):
    """ctxopt and the peers that plan for their budget. The others would be off the chart."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, marker in zip(["ctxopt", *PLANNING], "osD^", strict=True):
        mean, error = means[names.index(name)], errors[names.index(name)]
        [line] = axes.plot(budgets, mean, marker=marker, label=name, linewidth=2.5 if name in OWN else 1.2)
        axes.fill_between(
            budgets, mean - error, mean + error, color=line.get_color(), alpha=0.15, linewidth=0
        )
    axes.set(
        xscale="log", xlabel="model calls", ylabel="mean regret, in points (lower is better)", ylim=(0, None)
    )
    axes.set_xticks(budgets, [f"{budget:,}" for budget in budgets])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problems", choices=BUDGETS)
    parser.add_argument("files", nargs="*", type=Path, help="other grids, in place of the published ones")
    parser.add_argument("--method", action="append", choices=METHODS, help="only this one; repeatable")
    parser.add_argument("--budget", action="append", type=int, help="repeatable")
    parser.add_argument("--seeds", type=int, help="for each grid or family")
    parser.add_argument("--first-seed", type=int, default=REPORTED)
    parser.add_argument("--picture", help="where to draw regret against calls")
    parser.add_argument("--processes", type=int, default=2)
    given = parser.parse_args()
    makers = {family: partial(Problem, family) for family in FAMILIES}
    if given.problems == "grids":
        makers = {path.name.partition(".")[0]: partial(Recorded, path) for path in given.files or PUBLISHED}
    names, budgets = given.method or list(METHODS), given.budget or BUDGETS[given.problems]
    seeds = range(given.first_seed, given.first_seed + (given.seeds or SEEDS[given.problems]))
    with Pool(given.processes, threadpool_limits, (1,)) as pool:
        work = [partial(make, seed) for make in makers.values() for seed in seeds]
        found = np.array(pool.map(partial(regrets, names, budgets), work, chunksize=1))
    means, errors = report(found.reshape(len(makers), len(seeds), *found.shape[1:]), names, budgets, makers)
    if given.picture:
        draw(given.picture, names, budgets, means, errors)


if __name__ == "__main__":
    main()
