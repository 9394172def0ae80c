"""What an experiment measures, as plain data. Scores, gains and margins run from 0 to 1: 0.05 is 5 points."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, TypeAlias

from ctxopt.core.outcome import Outcome

Verdict: TypeAlias = Literal["better", "cheaper", "unchanged", "inconclusive"]
PROVEN = ("better", "cheaper")  # the verdicts that are written


@dataclass(frozen=True, slots=True)
class Interval:
    """An estimate and its 95 % interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Comparison:
    """The pick against the baseline, case by case. Cases with one input count once."""

    cases: int
    gain: Interval
    p: float  # one-sided, of "the pick is no better"
    wins: int
    losses: int
    ties: int
    possible_loss: float  # the largest loss not ruled out, one-sided at 5 %; 0 when every loss is


@dataclass(frozen=True, slots=True)
class Side:
    """One selection on the judged cases. Costs are means for one run of one case, reused replies included."""

    score: Interval
    cases: int  # scored
    errors: int  # outcomes with no score
    prompt_tokens: float | None  # None: the agent's calls were not metered
    tokens: float | None  # prompt and output
    usd: float | None  # None: the price is unknown
    seconds: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Judgement:
    """The agent as it is against a variant."""

    verdict: Verdict | None  # None: an online playbook, whose running score stands in its place
    reason: str
    on_holdout: bool = False
    before: Side | None = None
    after: Side | None = None
    comparison: Comparison | None = None


@dataclass(slots=True)
class Estimate:
    """What a command would buy. None: unknown."""

    calls: int = 0
    prompt_tokens: int | None = 0
    output_tokens: int | None = 0
    usd: float | None = 0.0
    notes: tuple[str, ...] = ()


def mean_score(outcomes: Sequence[Outcome]) -> float | None:
    """None if any is an error: the mean of the others might be the mean of the easy ones."""
    scores = [outcome.score for outcome in outcomes if outcome.score is not None]
    return fmean(scores) if len(scores) == len(outcomes) else None
