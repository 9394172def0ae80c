import numpy as np
import pytest
from scipy import stats

from ctxopt.experiment.intervals import compare, mean_interval


@pytest.mark.parametrize(("wins", "losses", "ties"), [(5, 0, 0), (6, 0, 94), (20, 9, 40), (3, 8, 10)])
def test_on_pass_and_fail_the_test_is_the_sign_test(wins, losses, ties):
    seen = compare([0] * wins + [1] * (losses + ties), [1] * wins + [0] * losses + [1] * ties)
    assert (seen.wins, seen.losses, seen.ties) == (wins, losses, ties)
    assert seen.p == pytest.approx(stats.binomtest(wins, wins + losses, alternative="greater").pvalue)


@pytest.mark.parametrize("losses", [0, 1, 7])
def test_with_no_wins_the_possible_loss_is_clopper_and_pearsons(losses):
    seen = compare([1] * 80, [0] * losses + [1] * (80 - losses))
    assert seen.possible_loss == pytest.approx(stats.beta.ppf(0.95, losses + 1, 80 - losses), abs=1e-3)


def test_an_interval_has_width_when_every_case_ties():
    gain = compare([0.5] * 20, [0.5] * 20).gain
    assert gain.low < -0.1 < 0.1 < gain.high


@pytest.mark.parametrize("scores", [[0], [1], [0.37], [1] * 5000, [0, 1, 0.2]])
def test_an_interval_holds_its_mean_and_stays_within_the_scale(scores):
    found = mean_interval(scores)
    assert 0 <= found.low <= found.mean <= found.high <= 1
    assert found.low < found.high


def test_the_interval_for_a_gain_covers_the_truth_about_95_times_in_100():
    rng = np.random.default_rng(0)
    gains = [compare(rng.random(40) < 0.5, (rng.random(40) < 0.7) * 1.0).gain for _ in range(60)]
    assert sum(gain.low <= 0.2 <= gain.high for gain in gains) >= 54
    assert np.mean([gain.high - gain.low for gain in gains]) < 0.45
