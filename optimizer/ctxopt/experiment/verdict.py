"""What one paired comparison on the holdout allows us to claim."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, pvariance
from typing import NamedTuple

from ctxopt.core.wording import count
from ctxopt.experiment.intervals import ALPHA, compare, least_margin
from ctxopt.experiment.measures import Comparison, Judgement, Verdict

FEWEST_WINS = 5  # with no loss: 1 in 32 by chance
CLEAR_SAVING = 0.05  # share of the tokens
_POWER = (1.645 + 0.842) ** 2  # one-sided at 5 %, shown 4 times in 5


@dataclass(frozen=True, slots=True)
class Pair:
    """One input under both selections. A score is None after an error, and tokens when not metered."""

    baseline: float | None
    pick: float | None
    baseline_tokens: float | None = None
    pick_tokens: float | None = None


class Names(NamedTuple):
    """What a reason calls the two sides, and what chose between them."""

    pick: str = "The pick"
    baseline: str = "the baseline"
    chooser: str = "The search"


USUAL_NAMES = Names()


def reachable(cases: int, margin: float) -> tuple[Verdict, ...]:
    """The verdicts that a holdout of this size can show: `better` by winning, `cheaper` by tying."""
    better: tuple[Verdict, ...] = ("better",) if cases >= FEWEST_WINS else ()
    return (*better, "cheaper") if cases and least_margin(cases) <= margin else better


def cases_for_margin(margin: float) -> int:
    """The fewest holdout cases that rule out this loss, if every one ties."""
    return math.ceil(math.log(ALPHA) / math.log1p(-margin))


def decide(
    pairs: Sequence[Pair], margin: float, names: Names = USUAL_NAMES, *, on_holdout: bool = True
) -> Judgement:
    """Judge a pick that differs from the baseline."""
    scored = [(p.baseline, p.pick) for p in pairs if p.baseline is not None and p.pick is not None]
    if not scored:
        return Judgement(
            verdict="inconclusive",
            reason="No case was scored on both sides.",
            on_holdout=on_holdout,
            comparison=None,
        )
    seen = compare(*zip(*scored, strict=True))
    saved = saving(pairs)
    verdict = _supported(seen, saved, margin)
    facts = _facts(seen, saved, names, "held-out case" if on_holdout else "case")
    if not on_holdout:
        doubt = f"{names.chooser} saw these cases, so they prove nothing; {_open_loss(seen)}"
        return Judgement(
            verdict="inconclusive", reason=f"{facts}. {doubt}.", on_holdout=on_holdout, comparison=seen
        )
    if verdict != "inconclusive" and len(scored) < len(pairs):
        # An error may hide just the cases that the pick loses, so the claim must survive the worst of them.
        worst = [
            (1.0 if p.baseline is None else p.baseline, p.pick or 0.0)
            for p in pairs
            if (p.baseline, p.pick) != (None, None)
        ]
        verdict = _supported(compare(*zip(*worst, strict=True)), saved, margin)
        if verdict == "inconclusive":
            doubt = (
                f"errors left {count(len(pairs) - len(scored), 'more case')} unscored, enough to undo that"
            )
            return Judgement(
                verdict=verdict,
                reason=f"{facts}, but {doubt}. Run the command again to retry them.",
                on_holdout=on_holdout,
                comparison=seen,
            )
    endings = {
        "better": ", more than chance explains",
        "cheaper": f"; a loss of more than {points(margin)} is ruled out, one-sided at 5 %",
        "inconclusive": f". No gain is shown, and {_open_loss(seen)}",
    }
    return Judgement(
        verdict=verdict, reason=f"{facts}{endings[verdict]}.", on_holdout=on_holdout, comparison=seen
    )


def saving(pairs: Sequence[Pair]) -> float:
    """The share of the baseline's tokens that the pick saves; 0 unless that is clear."""
    tokens = [
        (p.baseline_tokens, p.baseline_tokens - p.pick_tokens)
        for p in pairs
        if p.baseline_tokens is not None and p.pick_tokens is not None
    ]
    if not tokens:
        return 0.0
    before, saved = zip(*tokens, strict=True)
    noise = 2 * math.sqrt(pvariance(saved) / len(saved))
    return fmean(saved) / fmean(before) if fmean(saved) > max(noise, CLEAR_SAVING * fmean(before)) else 0.0


def cases_to_settle(pairs: Sequence[Pair], margin: float, share: float) -> int | None:
    """About how large a suite would give a verdict, if its cases went like these, with `share` held out."""
    gains = [p.pick - p.baseline for p in pairs if p.baseline is not None and p.pick is not None]
    if not gains:
        return None
    gain, variance = fmean(gains), pvariance(gains)
    sizes = []
    if gain > 0.001:
        sizes.append(max(_POWER * variance / gain**2, FEWEST_WINS / gain))
    if saving(pairs) and (room := min(margin + gain, 0.5)) > 0.001:
        sizes.append(max(_POWER * variance / room**2, cases_for_margin(room)))
    if not sizes:
        return None
    return math.ceil(max(min(sizes), len(gains) + 1) / share / 10) * 10


def _supported(comparison: Comparison, saved: float, margin: float) -> Verdict:
    if comparison.p <= ALPHA:
        return "better"
    return "cheaper" if saved and comparison.possible_loss <= margin else "inconclusive"


def _facts(comparison: Comparison, saved: float, names: Names, noun: str) -> str:
    gain = comparison.gain.mean
    size = f"{points(abs(gain))} {'above' if gain > 0 else 'below'}" if abs(gain) >= 0.0005 else "the same as"
    tokens = f", with {saved * 100:.0f} % fewer tokens" if saved else ""
    return f"{names.pick} scores {size} {names.baseline} on {count(comparison.cases, noun)}{tokens}"


def _open_loss(comparison: Comparison) -> str:
    return f"a loss of up to {points(comparison.possible_loss)} cannot be ruled out"


def points(score: float) -> str:
    number = round(score * 100, 1)
    return f"{number:g} point{'' if number == 1 else 's'}"
