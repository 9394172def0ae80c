"""How many more runs of a case the caps pay for."""

import math
from collections import deque
from collections.abc import Sequence
from statistics import fmean

from ctxopt.core.calls import Caps
from ctxopt.core.outcome import Outcome
from ctxopt.core.protocols import Evaluator, Preview

_SLACK = 1.15  # for costs that vary from case to case


class CallAllocation:
    """Amounts are for one variant on one input, with its repeats and its judging."""

    def __init__(self, evaluator: Evaluator, previews: Sequence[Preview], repeats: int) -> None:
        self.evaluator, self.repeats = evaluator, repeats
        self._recent: deque[tuple[float, float]] = deque(maxlen=40)
        self.is_known = bool(previews)
        self.calls = repeats * fmean([p.calls for p in previews] or [1])
        prices = [p.usd / p.unpaid for p in previews if p.usd and p.unpaid]
        self.usd = self.calls * fmean(prices or [0])

    def note(self, outcomes: Sequence[Outcome], inputs: int = 1) -> None:
        calls = {call.key: call.usd or 0.0 for o in outcomes for call in (*o.calls, *o.judge_calls)}
        if not calls and any(outcome.failure or outcome.error for outcome in outcomes):
            return
        self._recent.append((len(calls) / inputs, sum(calls.values()) / inputs))
        counts, prices = zip(*self._recent, strict=True)
        self.calls = min(max(counts), _SLACK * sum(counts) / len(counts))
        self.usd = _SLACK * sum(prices) / len(prices)
        self.is_known = True

    def inputs(self, calls: float | None, usd: float | None) -> float:
        """How many these amounts pay for; None is no limit."""
        by_calls = calls / self.calls if calls is not None and self.calls else math.inf
        return max(0.0, min(by_calls, usd / self.usd if usd is not None and self.usd else math.inf))

    @property
    def spent(self) -> int:
        return self.evaluator.spending.sent + self.evaluator.spending.earlier_sent

    @property
    def left(self) -> Caps:
        caps, spending = self.evaluator.caps, self.evaluator.spending
        return Caps(
            None if caps.calls is None else max(0, caps.calls - self.spent),
            None if caps.usd is None else max(0.0, caps.usd - spending.usd - spending.earlier_usd),
        )

    @property
    def inputs_left(self) -> float:
        left = self.left
        return self.inputs(left.calls, left.usd)

    @property
    def inputs_in_all(self) -> float:
        return self.inputs(self.evaluator.caps.calls, self.evaluator.caps.usd)

    def hold_back(self, inputs: float, dearer: float = 1.0) -> None:
        """Keep this many out of reach. They may cost `dearer` times the dollars of those so far."""
        self.evaluator.hold_back(math.ceil(inputs * self.calls), inputs * self.usd * dearer)
