"""The covariance of two selections' residuals on one case.

A model at temperature 0 often gives the same answer when a site changes, and a noisy one gives independent
draws. So each site j has a correlation r(j), and any change at all one more, r. For selections s ≠ t:

    cov(s, t) = dispersion · r · product of r(j) over the sites at which s and t differ

These are moment estimates, as for a working correlation in estimating equations (Liang and Zeger, 1986).
"""

import numpy as np

from ctxopt.searching.space import Floats, Ints, Space

LAGS = (1, 2, 3)  # each row is compared with this many before it on its case
PRIOR_WEIGHT = 3.0  # however many ties were seen, reckon with one disagreement at each lag
SITE_PRIOR_WEIGHT = 150.0  # with nearly independent residuals, sites would differ by chance alone
_PRIOR_SITE, _PRIOR_ANY = 0.93, 0.2


class ResidualCovariance:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.dispersion = 1.0  # variance, as a share of that of a pass/fail score with the same mean
        # The correlation that survives a change at each site; the last entry is for any change at all.
        self.correlations = np.array([*[_PRIOR_SITE] * len(space.sizes), _PRIOR_ANY])
        self._prior = self.correlations.copy()

    def covariance(self, choices: Ints) -> Floats:
        """For a stack of cases, each with a list of distinct choices."""
        flags = self.space.indicators(choices)
        logs = np.log(self.correlations)
        agreed = (flags * np.repeat(logs[:-1], self.space.sizes)) @ flags.swapaxes(1, 2)
        shared: Floats = np.exp(logs.sum() - agreed) + (1 - self.correlations[-1]) * np.eye(choices.shape[1])
        return self.dispersion * shared

    def learn(self, choices: Ints, cases: Ints, residuals: Floats, variances: Floats) -> None:
        """Match the squared differences between residuals on one case, in which the case effect cancels."""
        later = [np.flatnonzero(cases[lag:] == cases[:-lag]) + lag for lag in LAGS]
        a, b = (
            np.concatenate(later),
            np.concatenate([rows - lag for rows, lag in zip(later, LAGS, strict=True)]),
        )
        differs = np.vstack([(choices[a] != choices[b]).T, np.ones(len(a), bool)])
        squares = (residuals[a] - residuals[b]) ** 2
        apart, together = variances[a] + variances[b], 2 * np.sqrt(variances[a] * variances[b])
        shared = np.exp(np.log(self.correlations) @ differs)
        self.dispersion = min(
            1.5, (squares.sum() + PRIOR_WEIGHT) / ((apart - together * shared).sum() + PRIOR_WEIGHT)
        )
        explained = apart - squares / self.dispersion
        for site in reversed(range(len(self.correlations))):
            prior_weight = PRIOR_WEIGHT / self.dispersion
            if site < len(self.space.sizes) and len(shared):
                prior_weight += SITE_PRIOR_WEIGHT * (1 - shared.mean()) ** 2
            rows = np.flatnonzero(differs[site])
            others = shared[rows] / self.correlations[site]
            weight = others**2 @ together[rows] + prior_weight
            self.correlations[site] = min(
                max((others @ explained[rows] + prior_weight * self._prior[site]) / weight, 0.02), 0.995
            )
            shared[rows] = others * self.correlations[site]
