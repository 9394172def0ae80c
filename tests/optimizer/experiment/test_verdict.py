import pytest
from scipy import stats

from ctxopt.experiment.verdict import Pair, cases_to_settle, decide


def pairs(wins=0, losses=0, ties=0, tokens=100):
    scores = [(0, 1)] * wins + [(1, 0)] * losses + [(1, 1)] * ties
    return [Pair(before, after, 100, tokens) for before, after in scores]


@pytest.mark.parametrize(
    ("given", "verdict"),
    [
        (pairs(wins=5, ties=20), "better"),
        (pairs(wins=4, ties=20), "inconclusive"),
        (pairs(wins=6, losses=1), "inconclusive"),
        (pairs(wins=7, losses=1), "better"),
        (pairs(ties=59, tokens=60), "cheaper"),
        (pairs(ties=58, tokens=60), "inconclusive"),
        (pairs(ties=300, tokens=97), "inconclusive"),
        (pairs(ties=300, tokens=None), "inconclusive"),
        (pairs(losses=12, ties=288, tokens=10), "inconclusive"),
        (pairs(losses=5, ties=295, tokens=10), "cheaper"),
        ([Pair(None, 1)], "inconclusive"),
    ],
)
def test_the_verdict_follows_the_counts(given, verdict):
    assert decide(given, 0.05).verdict == verdict


def test_a_win_must_survive_the_worst_that_its_errors_could_hide():
    assert decide([*pairs(wins=30), *[Pair(1, None)] * 3], 0.05).verdict == "better"
    ruling = decide([*pairs(wins=6), *[Pair(1, None)] * 3], 0.05)
    assert ruling.verdict == "inconclusive"
    assert "errors left 3 more cases unscored" in ruling.reason


@pytest.mark.parametrize("size", [20, 59, 100, 300])
def test_a_true_loss_of_the_margin_is_called_cheaper_at_most_one_time_in_twenty(size):
    """Summed exactly, for a pick that wins no case: there the ties mislead most."""
    chance = 0.0
    for losses in range(size):
        if decide(pairs(losses=losses, ties=size - losses, tokens=50), 0.05).verdict != "cheaper":
            break
        chance += stats.binom.pmf(losses, size, 0.05)
    assert chance <= 0.05


def test_a_smaller_gain_needs_a_larger_suite_and_a_loss_is_never_settled():
    large, small = (cases_to_settle(pairs(wins, 1, 12), 0.05, 0.4) for wins in (4, 2))
    assert 40 < large < small
    assert cases_to_settle(pairs(1, 4, 12), 0.05, 0.4) is None
