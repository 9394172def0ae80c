"""Numbers as every report words them: a score with its uncertainty, money with its unit."""

import time

from ctxopt.core.calls import Spending
from ctxopt.core.wording import count
from ctxopt.experiment.measures import Interval


def score(interval: Interval) -> str:
    return f"{interval.mean * 100:z.1f} ({interval.low * 100:z.0f} to {interval.high * 100:z.0f})"


def case_score(value: float | None) -> str:
    return "error" if value is None else f"{round(value * 100, 1):zg}"


def gain(interval: Interval) -> str:
    """In points."""
    return f"{signed(interval.mean * 100, 1)} ({signed(interval.low * 100)} to {signed(interval.high * 100)})"


def signed(value: float, decimals: int = 0) -> str:
    """What rounds to zero has no sign."""
    return f"{value:+,.{decimals}f}" if round(value, decimals) else f"{0:.{decimals}f}"


def tokens(mean: float | None) -> str:
    return "unknown" if mean is None else f"{mean:z,.0f}"


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return f"${usd:z,.2f}" if usd >= 0.1 or not usd else f"${max(usd, 0.0001):.4f}"


def per_thousand(usd: float | None) -> str:
    return dollars(None if usd is None else usd * 1000)


def age(then: float, now: float | None = None) -> str:
    seconds = max(0, (now or time.time()) - then)
    for size, unit in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= size:
            return count(int(seconds // size), unit)
    return count(int(seconds), "second")


def calls(
    spending: Spending, *, metered: bool = True, oldest: float | None = None, now: float | None = None
) -> str:
    """What a command bought and reused. `oldest` is when the oldest reused reply was bought."""
    if not metered:
        return "unknown, since the agent's calls bypassed ctxopt"
    paid = " (price unknown)" if spending.unpriced else f" ({dollars(spending.usd)})" if spending.usd else ""
    reused = f" (up to {age(oldest, now)} old)" if oldest and spending.cached else ""
    earlier = f"; {spending.earlier_sent:,} sent earlier in this run" if spending.earlier_sent else ""
    return f"{spending.sent:,} sent{paid}, {spending.cached:,} reused{reused}{earlier}"
