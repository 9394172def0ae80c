"""There is no barrier between trials. Time here is turns of the event loop, so no clock is read."""

import random
from statistics import fmean

import pytest

from ctxopt.searching.options import SAMPLERS
from support.searches import Agent, cases, luck, sites

SITES = sites(a="x y z", b="x y z", c="x y z", d="x y z")


def noisy(picks, case):
    return luck(picks, case) < 0.4 + 0.1 * (picks["a"] == "y")


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_slots_are_refilled_as_they_come_free(sampler):
    rng = random.Random(0)
    agent = Agent(SITES, noisy, slots=32, delay=lambda: rng.randrange(50, 150))
    agent.search(cases(200), calls=800, sampler=sampler)
    assert max(agent.company) == 32
    assert fmean(agent.company) > 0.9 * 32


def test_one_slow_reply_holds_up_no_other():
    delays, waiting = iter([20_000]), []
    agent = Agent(SITES, noisy, slots=4, delay=lambda: next(delays, 0))
    agent.search(cases(100), calls=200, progress=lambda progress: waiting.append(agent.in_flight))
    assert all(waiting[:100])
