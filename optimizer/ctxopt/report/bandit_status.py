"""A bandit's status, on a terminal and as a chart."""

import io
import warnings
from collections.abc import Mapping

from ctxopt.bandit.status import ArmStatus, KindStatus, Status
from ctxopt.core.wording import count
from ctxopt.report import terminal
from ctxopt.report.console import brief, say

MOST_ROWS = 30  # arms of one kind, unless the policy holds more; --json has them all
MOST_PANELS = 12


def show_status(status: Status, kinds: Mapping[str, KindStatus]) -> None:
    for name, kind in kinds.items():
        reward = "" if kind.reward is None else f", mean reward {kind.reward:z.2f}"
        terminal.sentence(
            f"{name}: {count(kind.turns, 'turn')}, {kind.evidence:,} of them evidence{reward}", "bold"
        )
        arms = _leading(kind, max(MOST_ROWS, len(kind.policy)))
        heading = ("arm", "tokens", "pulls", "used", "use % (95 % interval)", "value", "policy")
        terminal.table([heading, *(_row(arm, kind) for arm in arms)])
        if len(arms) < len(kind.arms):
            say(f"and {count(len(kind.arms) - len(arms), 'more arm')}, which --json lists")
        say()
    whole = status.overall
    everything = whole.tokens_shown + whole.tokens_saved
    terminal.sentence(
        f"Tokens: {whole.tokens_shown:,} shown in {count(whole.turns, 'turn')}, at a budget of "
        f"{status.budget:,}. That is {whole.tokens_saved:,} ({whole.tokens_saved / (everything or 1):.0%}) "
        "fewer than showing every arm."
    )
    if waiting := whole.turns - whole.observed:
        terminal.sentence(f"Not observed yet: {count(waiting, 'turn')}.")
    if large := [arm.id for arm in whole.arms if arm.tokens > status.budget]:
        terminal.sentence(f"Larger than the budget, so never shown: {terminal.some(large)}.")
    if status.untried:
        terminal.sentence(f"Under the minimum of pulls: {terminal.some(status.untried)}.")


def _leading(kind: KindStatus, most: int) -> list[ArmStatus]:
    chosen = set(kind.policy)
    return sorted(kind.arms, key=lambda arm: (arm.id not in chosen, -arm.value))[:most]


def _use(arm: ArmStatus) -> tuple[float, float, float]:
    """The posterior's mean and central 95 % interval, in per cent.

    The density is summed over log odds, where it has one peak and no pole, in steps that widen outwards.
    """
    import numpy as np

    a, b = arm.alpha, arm.beta
    steps = np.linspace(-4, 4, 2001)
    log_odds = np.log(a / b) + np.sinh(steps) * np.sqrt(1 / a + 1 / a**2 + 1 / b + 1 / b**2)
    log_density = a * log_odds - (a + b) * np.logaddexp(0, log_odds)
    mass = np.exp(log_density - log_density.max()) * np.cosh(steps)
    ends = np.interp([0.025, 0.975], (mass.cumsum() - mass / 2) / mass.sum(), log_odds)
    low, high = np.exp(-np.logaddexp(0, -ends))
    return 100 * arm.alpha / (arm.alpha + arm.beta), 100 * low, 100 * high


def _row(arm: ArmStatus, kind: KindStatus) -> tuple[str, ...]:
    use = "{:.0f} ({:.0f} to {:.0f})".format(*_use(arm))
    place = "required" if arm.required else "in" if arm.id in kind.policy else ""
    return arm.id, f"{arm.tokens:,}", f"{arm.pulls:,}", f"{arm.used:,}", use, f"{arm.value:z.2f}", place


def chart(kinds: Mapping[str, KindStatus], format: str) -> bytes:
    """A panel for each of the busiest kinds."""
    from matplotlib.figure import Figure

    busiest = sorted(kinds.items(), key=lambda item: -item[1].turns)[:MOST_PANELS]
    panels = [(name, kind, _leading(kind, MOST_ROWS)) for name, kind in busiest]
    heights = [len(arms) + 3 for _, _, arms in panels]
    figure = Figure(figsize=(8, 0.24 * sum(heights) + 1), layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (name, kind, arms) in zip(column, panels, strict=True):
        for row, arm in enumerate(arms):
            mean, low, high = _use(arm)
            colour = "#1f6fb2" if arm.id in kind.policy else "#999999"
            axes.plot([low, high], [row, row], color=colour)
            axes.plot(mean, row, "o", color=colour)
            axes.plot(100 * arm.value, row, "|", color="#c2571a", markersize=11, markeredgewidth=2)
        labels = [f"{brief(arm.id, 40)} ({arm.tokens:,})" for arm in arms]
        axes.set_yticks(range(len(arms)), labels, parse_math=False)
        axes.set_ylim(len(arms), -1)
        axes.set_title(f"{brief(name, 50)}: {count(kind.turns, 'turn')}", loc="left", parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="x", color="#eeeeee")
    column[-1].set_xlabel(
        "Uses in 100 turns, with the 95 % interval. Blue: in the policy.\n"
        "Orange: the value, which rewards correct. In brackets: tokens."
    )
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # an arm may be named in any script
        figure.savefig(picture, format=format)
    return picture.getvalue()
