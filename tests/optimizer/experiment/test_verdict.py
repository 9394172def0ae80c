import pytest
from scipy import stats

from ctxopt.experiment.verdict import Cost, Pair, cases_to_settle, decide


def pairs(wins=0, losses=0, ties=0, tokens=100):
    scores = [(0, 1)] * wins + [(1, 0)] * losses + [(1, 1)] * ties
    return [Pair(before, after, Cost(100), tokens and Cost(tokens)) for before, after in scores]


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


def test_cases_that_err_on_both_sides_count_against_the_pick_too():
    assert decide(pairs(ties=78, tokens=50), 0.05).verdict == "cheaper"
    found = decide([*pairs(ties=78, tokens=50), *[Pair(None, None)] * 47], 0.05)
    assert found.verdict == "inconclusive"
    assert "errors left 47 more cases unscored" in found.reason


@pytest.mark.parametrize(
    ("before", "after", "verdict", "words"),
    [
        (Cost(1000, 1.0, 1.0), Cost(800, 3.7, 3.7), "inconclusive", "at 3.7 times the price"),
        (Cost(100, 1.0, 1.0), Cost(120, 0.05, 0.05), "cheaper", "at 95 % less cost"),
        (Cost(100, 1.0, 1.0), Cost(100, 0.0, 0.0), "cheaper", "at 100 % less cost"),
        (Cost(100, 0.0, 0.0), Cost(50, 0.0, 0.0), "cheaper", "50 % fewer tokens"),
        (Cost(100, 0.0, 0.0), Cost(50, 0.1, 0.1), "inconclusive", "at a higher price"),
        (Cost(100), Cost(50), "cheaper", "50 % fewer tokens"),
        (Cost(100, 0.1, 0.1), Cost(50, None, 0.2), "inconclusive", "at 2.0 times the price"),
        (Cost(100, None, 0.0), Cost(50, 0.2, 0.2), "cheaper", "50 % fewer tokens"),
        # The pick met a prompt cache that the baseline had warmed.
        (Cost(100, 1.0, 1.0), Cost(100, 1.0, 0.2), "inconclusive", "cases. No gain is shown"),
    ],
)
def test_cost_is_dollars_where_every_price_is_known(before, after, verdict, words):
    found = decide([Pair(1, 1, before, after)] * 100, 0.05)
    assert found.verdict == verdict
    assert words in found.reason


@pytest.mark.parametrize(("score", "passed"), [(0.0, False), (0.5, False), (0.02, True)])
def test_a_baseline_with_nothing_to_lose_proves_no_saving(score, passed):
    failing = [Pair(score, score, Cost(100), Cost(50), passed)] * 97
    found = decide([*failing, *pairs(ties=2, tokens=50)], 0.05)
    assert found.verdict == "inconclusive"
    assert "fails nearly every case" in found.reason


def test_a_gain_that_is_not_proved_is_not_called_no_gain_with_a_loss_of_0():
    graded = [Pair(0.5, 0.5 + gain) for gain in [0.5] * 12 + [-0.2] * 2 + [0.0] * 5]
    reasons = [decide(graded[-size:], 0.05).reason for size in range(9, 20)]
    reasons += [decide(pairs(wins, losses, 40), 0.05).reason for wins in range(3, 12) for losses in range(3)]
    assert any("Chance could explain that" in reason for reason in reasons)
    assert not [r for r in reasons if "above" in r and ("No gain" in r or "up to 0 points" in r)]
