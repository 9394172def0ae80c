"""Which selection leads, and which could still beat it, with cost as the second objective."""

import numpy as np

from ctxopt.experiment.verdict import CLEAR_SAVING
from ctxopt.searching.evidence import Evidence, Table
from ctxopt.searching.model.costs import PROMPT, CostModel
from ctxopt.searching.model.scores import ScoreModel
from ctxopt.searching.options import SearchOptions
from ctxopt.searching.space import Choice, Floats, Ints

LISTABLE = 400  # a larger space is climbed, not listed
TIE = 0.005  # within this score, and at equal cost, fewer moved markers win
DRAWS = 64
MOST_CHARGED = 3  # or a dear model would never be tried again once a cheap one had led


class Ranking:
    """Utility = expected score - charge · min(cost / the best scorer's cost, MOST_CHARGED).

    The charge is half the margin, so a cheaper selection is preferred only where the holdout has a fair
    chance to rule the margin out. Cost is in dollars where the prices are known, else in tokens.
    """

    def __init__(self, evidence: Evidence, table: Table, model: ScoreModel, options: SearchOptions) -> None:
        self.space, self.table, self.model = evidence.space, table, model
        self.costs = CostModel(self.space, table)
        self.limit = options.max_tokens if self.costs.metered else None
        self._error_rates = evidence.error_rates()
        self._unreached = np.array([site in evidence.unreached for site in self.space.names])
        predictors = model.predictor(table.choices)
        self._front_runners = table.choices[np.argsort(-predictors, kind="stable")[:DRAWS]]
        costs = self.cost(table.choices)
        self._charge = max(options.margin / 2, TIE)
        # The best scorer may be free, as a local model is beside a hosted one.
        self._unit = float(costs[predictors.argmax()] or costs.max() or 1)

    def cost(self, choices: Ints) -> Floats:
        return self.costs.predict(choices)[:, self.costs.column]

    def utility(self, choices: Ints, perturbations: Floats) -> Floats:
        """A row for each choice, and a column for each perturbation of the model's weights."""
        costs = self.costs.predict(choices)
        penalty = self._charged(costs[:, self.costs.column]) + self.penalty(choices, costs)
        predictors = self.model.terms.features(choices) @ (self.model.weights + perturbations).T
        # Among selections that all score 0 or 1, the linear predictor still says where to look.
        return self.model.score(predictors) + 1e-4 * predictors - penalty[:, None]

    def penalty(self, choices: Ints, costs: Floats) -> Floats:
        """For errors, and for prompts over --max-tokens."""
        penalty: Floats = self.space.indicators(choices) @ self._error_rates
        if self.limit:
            # Any selection within the limit beats all that are over it, and of those the least wins.
            penalty += np.where(
                costs[:, PROMPT] > self.limit + 1e-3, 2 + 100 * costs[:, PROMPT] / self.limit, 0
            )
        return penalty

    def _charged(self, costs: Floats) -> Floats:
        return self._charge * np.minimum(costs / self._unit, MOST_CHARGED + 1e-3 * costs / self._unit)

    def contenders(self, perturbations: Floats) -> Ints:
        """Selections among which is the best under each perturbation, or one near it."""
        if self.space.size <= LISTABLE:
            return self._distinct(self.space.listed())
        weights = self.model.weights + np.vstack([np.zeros_like(perturbations[:4]), perturbations])
        starts = np.resize(self._front_runners, (len(weights), len(self.space.sizes)))
        predictor = self.model.predictor(starts[:1])
        slope = max(float((self.model.score(predictor + 0.5) - self.model.score(predictor - 0.5))[0]), 0.01)
        amounts = self.costs.amounts[:, self.costs.column]
        extra = amounts - np.repeat(np.minimum.reduceat(amounts, self.space.starts), self.space.sizes)
        bonus = -(self._charged(extra) + self._error_rates) / slope
        found = [self.model.terms.climb(weights, np.tile(bonus, (len(weights), 1)), starts)]
        if self.limit:
            found += self._within_limit(weights, bonus, found[0])
        return self._distinct(np.vstack([*found, self._front_runners, self.space.baseline]))

    def _within_limit(self, weights: Floats, bonus: Floats, choices: Ints) -> list[Ints]:
        """For each row of weights, seek the lowest price on tokens that keeps its best under the limit."""
        assert self.limit
        found, log_price = [], np.zeros(len(weights))
        for step in (4, 2, 1, 0.5, 0.25, 0.12, 0):
            price = np.exp(log_price)[:, None] / self.limit
            found.append(
                self.model.terms.climb(weights, bonus - price * self.costs.amounts[:, PROMPT], choices)
            )
            log_price += np.where(self.costs.predict(found[-1])[:, PROMPT] > self.limit, step, -step)
        return found

    def _distinct(self, choices: Ints) -> Ints:
        """A site that no case has reached keeps its pick."""
        kept = np.where(self._unreached, self.space.baseline, choices)
        return np.array(list(dict.fromkeys(map(tuple, kept.tolist()))))

    def leader(self, among: Ints) -> Choice:
        among = self._distinct(among)
        leader: Choice = tuple(among[self.mean_utility(among).argmax()].tolist())
        return leader

    def pick(self, among: Ints, *, only_these: bool) -> Choice:
        """The leader, with every marker left in place whose move neither scores nor saves."""
        best = self.leader(among)
        if not only_these:
            while (nearby := self.leader(np.vstack([best, self.space.neighbours(best)]))) != best:
                best = nearby
        pick = best
        while True:
            undone = np.where(np.eye(len(pick), dtype=bool), self.space.baseline, pick)
            rivals = self._distinct(np.vstack([best, pick, among, undone[:0] if only_these else undone]))
            utility, costs = self.mean_utility(rivals), self.cost(rivals)
            scores = self.model.score(self.model.predictor(rivals))
            tied = (scores >= scores[0] - TIE) & (utility >= utility[0] - 2 * TIE)
            tied &= costs * (1 - CLEAR_SAVING) <= costs[0] + 1e-9 * self._unit
            moved = np.where(tied, (rivals != self.space.baseline).sum(1), np.inf)
            plainer = tuple(rivals[np.lexsort((-utility, moved))[0]].tolist())
            if plainer == pick:
                return pick
            pick = plainer

    def mean_utility(self, choices: Ints) -> Floats:
        return self.utility(choices, np.zeros((1, len(self.model.weights))))[:, 0]
