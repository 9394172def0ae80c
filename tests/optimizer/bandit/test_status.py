from types import SimpleNamespace

import pytest
from scipy import stats

from ctxopt.report.bandit_status import _use

COUNTS = [0.3, 1, 2.5, 40, 3000, 1e7]  # from the prior's upwards


@pytest.mark.parametrize("alpha", COUNTS)
def test_the_interval_of_use_is_that_of_the_beta_distribution(alpha):
    for beta in COUNTS:
        exact = 100 * stats.beta.ppf([0.025, 0.975], alpha, beta)
        assert _use(SimpleNamespace(alpha=alpha, beta=beta))[1:] == pytest.approx(exact, abs=0.005)
