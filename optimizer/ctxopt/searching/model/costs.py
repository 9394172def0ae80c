"""What a selection costs on the average case, though each selection has met different cases."""

import numpy as np

from ctxopt.searching.evidence import Table
from ctxopt.searching.space import Floats, Ints, Space

PROMPT, TOKENS, USD = range(3)  # columns of a table of costs


class CostModel:
    """Cost = the case's own + an amount for each candidate, corrected by what a selection really cost."""

    def __init__(self, space: Space, table: Table) -> None:
        self.space = space
        known = ~np.isnan(table.costs[:, TOKENS])
        self.metered = bool(known.any())
        self.priced = self.metered and not np.isnan(table.costs[known, USD]).any()
        # What a search minimises: dollars, where they are known and not all 0.
        self.column = USD if self.priced and table.costs[known, USD].any() else TOKENS
        self.amounts = np.zeros((sum(space.sizes), 3))
        self._level = np.zeros(3)
        self._corrections: dict[bytes, Floats] = {}
        if self.metered:
            self._fit(
                table.choices, table.which[known], table.cases[known], np.nan_to_num(table.costs[known])
            )

    def _fit(self, choices: Ints, which: Ints, cases: Ints, costs: Floats) -> None:
        rows = np.hstack([self.space.indicators(choices)[which], costs])
        _, starts, case, counts = np.unique(cases, return_index=True, return_inverse=True, return_counts=True)
        means = np.add.reduceat(rows, starts) / counts[:, None]
        # Differences between cases count for a little, which matters only until a case has been run twice.
        within = rows - 0.98 * means[case] - 0.02 * rows.mean(0)
        flags, extra = within[:, :-3], within[:, -3:]
        self.amounts = np.linalg.solve(flags.T @ flags + 1e-5 * np.eye(len(self.amounts)), flags.T @ extra)
        self._level = (means[:, -3:] - means[:, :-3] @ self.amounts).mean(0)
        missed = np.zeros((len(choices), 3))
        np.add.at(missed, which, extra - flags @ self.amounts)
        missed /= np.bincount(which, minlength=len(choices))[:, None] + 2
        self._corrections = {choice.tobytes(): row for choice, row in zip(choices, missed, strict=True)}

    def predict(self, choices: Ints) -> Floats:
        none = np.zeros(3)
        corrections = np.array([self._corrections.get(choice.tobytes(), none) for choice in choices])
        costs: Floats = np.maximum(
            self._level + self.space.indicators(choices) @ self.amounts + corrections, 0
        )
        return costs
