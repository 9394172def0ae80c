"""Which of a pick's moves the search's evidence supports, by backward elimination.

A move is one site's change from the baseline. With d the features of the pick less those of the pick without
the move, and w ~ N(mean, covariance) the posterior of the weights, its evidence is

    z = d·mean / sqrt(d·covariance·d)

The move with the least z is undone until every move left passes its threshold (Draper and Smith, 1998).
"""

from collections.abc import Callable
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ctxopt.searching.model.ranking import TIE, Ranking
from ctxopt.searching.space import Choice, Floats, Ints

FEW_SITES = 8  # up to here, a move need only be likelier to help than not: more caution loses real gains
CLEAR_Z = 2.0
LEAST_PART = 0.02  # of what the clear moves gain: a doubtful move that adds less is not worth its line
LIKELY_Z = 1.28  # 9 in 10
LEAST_SAVING = 0.005  # share of the cost

Flags: TypeAlias = NDArray[np.bool_]


def without_idle(ranking: Ranking, *picks: Choice) -> Choice:
    """The best of these, less each move that neither saves nor is shown to gain."""
    least = _threshold(ranking)

    def keeps(gain: Floats, z: Floats, saves: Flags) -> Flags:
        clear = z > CLEAR_Z
        sizable: Flags = gain > LEAST_PART * gain[clear].sum()
        return saves | ((z > least) & (clear | sizable))

    kept = [_eliminate(ranking, pick, keeps) for pick in picks]
    plain, *others = sorted(kept, key=lambda pick: len(_moved(ranking, pick)))
    for other in others:
        rows = np.array([other, plain])
        utility, costs = ranking.mean_utility(rows), ranking.cost(rows)
        if utility[0] > utility[1] and (
            _compare(ranking, rows)[1][0] > least or costs[0] < (1 - LEAST_SAVING) * costs[1]
        ):
            plain = other
    return plain


def gains(ranking: Ranking, pick: Choice) -> Choice:
    """The pick, less each move that only saves."""
    # Bonferroni's again: each move that saves is one more chance to pass for a gain.
    least = max(_threshold(ranking), NormalDist().inv_cdf(1 - 0.025 / max(1, len(_moved(ranking, pick)))))
    # Where no move is clearly a gain, the last one left may still be the likely cause of one.
    return _eliminate(ranking, pick, lambda _, z, saves: ~saves | (z > (least if len(z) > 1 else LIKELY_Z)))


def _threshold(ranking: Ranking) -> float:
    """Bonferroni's, for the sites past the first few: of many idle sites, some always look helpful."""
    tests = max(1, sum(size > 1 for size in ranking.space.sizes) - FEW_SITES + 1)
    return NormalDist().inv_cdf(1 - 0.5 / tests)


def _eliminate(ranking: Ranking, pick: Choice, keeps: Callable[[Floats, Floats, Flags], Flags]) -> Choice:
    """`keeps` is given each move's gain and z, and whether the move saves."""
    space = ranking.space
    while sites := _moved(ranking, pick):
        rows = np.array([pick, *((*pick[:site], space.baseline[site], *pick[site + 1 :]) for site in sites)])
        gain, z = _compare(ranking, rows)
        costs = ranking.cost(rows)
        saves = (costs[0] < (1 - LEAST_SAVING) * costs[1:]) | space.is_empty[space.starts + pick][sites]
        kept = keeps(gain, np.where(gain > TIE, z, np.minimum(z, 0)), saves)
        if kept.all():
            break
        pick = tuple(rows[1 + np.where(kept, np.inf, z).argmin()].tolist())
    return pick


def _compare(ranking: Ranking, rows: Ints) -> tuple[Floats, Floats]:
    """The first row's gain in score over each of the others, and its z."""
    model = ranking.model
    features = model.terms.features(rows)
    scores, differences = model.score(features @ model.weights), features[0] - features[1:]
    z = (
        differences
        @ model.weights
        / np.maximum(np.linalg.norm(differences @ model.covariance_root.T, axis=1), 1e-9)
    )
    penalties = ranking.penalty(rows, ranking.costs.predict(rows))
    needed = penalties[1:] > penalties[0] + TIE  # to keep within --max-tokens, or to avoid errors
    return np.where(needed, 2 * TIE, scores[0] - scores[1:]), np.where(needed, np.inf, z)


def _moved(ranking: Ranking, pick: Choice) -> list[int]:
    return [site for site, original in enumerate(ranking.space.baseline) if pick[site] != original]
