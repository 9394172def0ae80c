"""Caps that hold while requests are in flight, even if a server bills more than a request allows."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

from ctxopt.core.calls import Caps, Spending
from ctxopt.core.errors import CapReached


class CapEnforcer:
    """Under a dollar cap, each paid reply lets one more call to its model be in flight, starting from one."""

    def __init__(self, caps: Caps, spending: Spending) -> None:
        self.caps = caps
        self.spending = spending
        self.held_calls = 0
        self.held_usd = 0.0
        self._reserved: list[tuple[Hashable, float]] = []
        self._in_flight: Counter[Hashable] = Counter()
        self._paid: Counter[Hashable] = Counter()
        self._dearest: dict[Hashable, float] = {}
        self._dearest_overrun: dict[Hashable, float] = {}
        self._settled = asyncio.Event()

    @asynccontextmanager
    async def reserve(self, model: Hashable, usd: float) -> AsyncIterator[None]:
        """Room for one call that should cost at most `usd`. Add its cost to `spending` before leaving."""
        while True:
            if cap := self._passed(1, max(usd, self._dearest_overrun.get(model, 0.0))):
                raise CapReached(cap)
            if not self._reserved or self._has_room(model, usd):
                break
            # Only reservations are in the way, and most calls cost less than theirs.
            self._settled.clear()
            await self._settled.wait()
        self._reserved.append((model, usd))
        self._in_flight[model] += 1
        try:
            yield
        finally:
            self._reserved.remove((model, usd))
            self._in_flight[model] -= 1
            self._settled.set()

    def learn(self, model: Hashable, usd: float, reserved: float, *, bought: bool) -> None:
        self._paid[model] += bought
        self._dearest[model] = max(usd, self._dearest.get(model, 0.0))
        if usd > reserved + 1e-12:
            self._dearest_overrun[model] = max(usd, self._dearest_overrun.get(model, 0.0))

    def _has_room(self, model: Hashable, usd: float) -> bool:
        """Whether the caps hold if this call, and each in flight, costs as much as the dearest so far."""
        if not usd:
            return not self._passed(len(self._reserved) + 1, 0.0)
        if self._in_flight[model] > self._paid[model]:
            return False
        calls = [*self._reserved, (model, usd)]
        return not self._passed(len(calls), sum(max(own, self._dearest.get(m, 0.0)) for m, own in calls))

    def _passed(self, calls: int, usd: float) -> str | None:
        """The cap that this much more would pass, as a message."""
        caps, spending = self.caps, self.spending
        sent, paid = spending.earlier_sent + spending.sent, spending.earlier_usd + spending.usd
        if caps.calls is not None and sent + calls + self.held_calls > caps.calls:
            return f"The cap of {caps.calls:,} calls is reached ({sent:,} sent). Raise --max-calls to go on."
        if caps.usd is not None and usd and paid + usd + self.held_usd > caps.usd + 1e-12:
            return (
                f"The next call could cost ${usd:.4f} and pass the cap of ${caps.usd:g} (${paid:.4f} spent). "
                "Raise --max-usd to go on."
            )
        return None
