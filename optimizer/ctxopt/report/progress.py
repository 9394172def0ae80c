"""Progress on standard error: a bar on a terminal, and an occasional line in a log."""

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ctxopt.core.calls import Spending
from ctxopt.experiment.progress import ProgressListener
from ctxopt.report.console import safe, tell

LOG_EVERY = 30.0  # seconds


class ProgressDisplay(ProgressListener):
    def __init__(self) -> None:
        self._state: tuple[str, int, int, Spending, str] | None = None
        self._paid_from: tuple[float, int] | None = None  # replayed work is no guide to the pace
        self._logged = time.monotonic()
        self._announced: set[str] = set()
        self._live = Live(
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
            get_renderable=self._bar,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def announce(self, sentences: Sequence[str]) -> None:
        for sentence in sentences:
            if sentence not in self._announced:  # a run that starts again plans again
                self._announced.add(sentence)
                tell(sentence)

    def advance(self, phase: str, done: int, total: int, spending: Spending, leader: str = "") -> None:
        if self._state and self._state[0] != phase:  # each phase has its own pace
            self._paid_from = None
        self._state, now = (phase, done, total, spending, leader), time.monotonic()
        if spending.sent and (self._paid_from is None or done < self._paid_from[1]):
            self._paid_from = now, done
        if self._live.console.is_interactive:
            self._live.start()
        elif now - self._logged >= LOG_EVERY:
            self._logged = now
            tell(f"{phase}: {self._counts()}" + (f"; leader {leader}" if leader else ""))

    def _counts(self) -> str:
        assert self._state
        _, done, total, spending, _ = self._state
        text = f"{spending.sent:,} sent, {spending.cached:,} reused"
        if self._paid_from and done > self._paid_from[1]:
            pace = (time.monotonic() - self._paid_from[0]) / (done - self._paid_from[1])
            text += f", up to {timedelta(seconds=round(pace * max(0, total - done)))} left"
        return text

    def _bar(self) -> Group:
        if not self._state:
            return Group()
        phase, done, total, _, leader = self._state
        line = Table.grid(padding=(0, 1))
        line.add_row(Text(safe(phase)), ProgressBar(max(total, done, 1), done, width=24), self._counts())
        return Group(
            line, *([Text(safe(f"leader: {leader}"), no_wrap=True, overflow="ellipsis")] if leader else [])
        )
