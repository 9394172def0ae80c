"""Caps that hold while requests are in flight."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ctxopt.core.calls import Caps, Spending
from ctxopt.core.errors import CapReached


class CapEnforcer:
    def __init__(self, caps: Caps, spending: Spending) -> None:
        self.caps = caps
        self.spending = spending
        self.held_calls = 0
        self.held_usd = 0.0
        self._reserved: list[float] = []
        self._settled = asyncio.Event()

    @asynccontextmanager
    async def reserve(self, usd: float) -> AsyncIterator[None]:
        """Room for one call that costs at most `usd`. Add what it did cost to `spending` before leaving."""
        while self._passed(len(self._reserved) + 1, sum(self._reserved) + usd):
            if cap := self._passed(1, usd):
                raise CapReached(cap)
            # Only reservations are in the way, and most calls cost less than theirs.
            self._settled.clear()
            await self._settled.wait()
        self._reserved.append(usd)
        try:
            yield
        finally:
            self._reserved.remove(usd)
            self._settled.set()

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
