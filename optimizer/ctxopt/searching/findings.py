"""What the search's own cases show about each candidate and each selection."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from ctxopt.experiment.measures import Interval
from ctxopt.experiment.split import Group
from ctxopt.searching.evidence import Evidence
from ctxopt.searching.model.costs import PROMPT, TOKENS, USD
from ctxopt.searching.model.ranking import TIE, Ranking
from ctxopt.searching.result import Effect, Trial
from ctxopt.searching.space import Choice, Floats, Ints

_DRAWS = 400
_LEAST_STEP = 0.001  # of score, along the front


def _scores(ranking: Ranking, choices: Ints) -> tuple[Floats, Floats]:
    """Each choice's estimated score, and its score under each of many plausible sets of effects."""
    model = ranking.model
    features = model.terms.features(choices)
    predictors = features @ model.weights
    perturbations = features @ model.draw(np.random.default_rng(0), _DRAWS).T
    return model.score(predictors), model.score(predictors[:, None] + perturbations)


def _intervals(means: Floats, draws: Floats) -> list[Interval]:
    lows, highs = np.quantile(draws, [0.025, 0.975], axis=1)
    return [
        Interval(*row) for row in np.c_[means, np.minimum(lows, means), np.maximum(highs, means)].tolist()
    ]


def trials(evidence: Evidence, ranking: Ranking, pick: Choice) -> dict[Choice, Trial]:
    """The baseline, every selection that was scored, and the pick."""
    space = evidence.space
    run = [choice for choice in evidence.runs if choice in evidence.scores]
    choices = list(dict.fromkeys([space.baseline, *run, pick]))
    scores = _intervals(*_scores(ranking, np.array(choices)))
    costs = ranking.costs.predict(np.array(choices))
    spent = costs[:, ranking.costs.column]
    front = _front(np.array([score.mean for score in scores]), spent, choices.index(pick))
    return {
        choice: Trial(
            selection=space.selection(choice),
            cases=len(seen := evidence.scores.get(choice, {})),
            observed=fmean(seen.values()) if seen else None,
            score=scores[index],
            prompt_tokens=float(costs[index, PROMPT]),
            tokens=float(costs[index, TOKENS]),
            usd=float(costs[index, USD]) if ranking.costs.priced else None,
            on_front=index in front,
        )
        for index, choice in enumerate(choices)
    }


def _front(scores: Floats, spent: Floats, pick: int) -> set[int]:
    """The best at each cost, where that beats all that are cheaper. The pick stands for its ties."""
    levels = np.round(spent / (spent.max() or 1), 3)
    liked = scores + TIE * (np.arange(len(scores)) == pick)
    order = np.lexsort((-liked, levels))
    front, highest = set(), -1.0
    for index in order[np.unique(levels[order], return_index=True)[1]].tolist():
        if scores[index] > highest + _LEAST_STEP:
            front.add(index)
            highest = scores[index]
    return front


def effects(evidence: Evidence, ranking: Ranking, pick: Choice, groups: Sequence[Group]) -> list[Effect]:
    space, table = evidence.space, ranking.table
    variants = space.neighbours(pick)
    reference = np.repeat(space.starts + space.baseline, space.sizes)
    means, draws = _scores(ranking, variants)
    gains = _intervals(means - means[reference], draws - draws[reference])
    tokens = ranking.costs.predict(variants)[:, TOKENS]
    runs = space.indicators(table.choices)[table.which].sum(0)
    swings = _swings(evidence)
    found: list[Effect] = []
    for site, (site_id, names) in enumerate(space.names.items()):
        for candidate, name in enumerate(names):
            row, by_case = len(found), sorted(swings.get((site, candidate), {}).items())
            found.append(
                Effect(
                    site=site_id,
                    candidate=name,
                    gain=Interval(0.0, 0.0, 0.0) if site_id in evidence.unreached else gains[row],
                    tokens=float(tokens[row] - tokens[reference[row]]),
                    outcomes=int(runs[row]),
                    wins=tuple(c.id for case, swing in by_case if swing > 1e-9 for c in groups[case].sample),
                    losses=tuple(
                        c.id for case, swing in by_case if swing < -1e-9 for c in groups[case].sample
                    ),
                )
            )
    return found


def _swings(evidence: Evidence) -> dict[tuple[int, int], dict[int, float]]:
    """For each site and candidate, by case: its summed gain over the baseline's candidate, all else equal."""
    baseline, swings = evidence.space.baseline, dict[tuple[int, int], dict[int, float]]()
    for choice, scores in sorted(evidence.scores.items()):
        for site, candidate in enumerate(choice):
            if candidate == baseline[site]:
                continue
            before = evidence.scores.get((*choice[:site], baseline[site], *choice[site + 1 :]), {})
            for case in before.keys() & scores.keys():
                by_case = swings.setdefault((site, candidate), {})
                by_case[case] = by_case.get(case, 0) + scores[case] - before[case]
    return swings
