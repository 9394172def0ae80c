"""How a command tells a person what it is doing."""

import itertools
from collections.abc import Callable, Sequence

from ctxopt.core.calls import Spending


class ProgressListener:
    """This one says nothing; the terminal's shows a progress bar."""

    def announce(self, sentences: Sequence[str]) -> None:
        """Before anything is spent."""

    def advance(self, phase: str, done: int, total: int, spending: Spending, leader: str = "") -> None:
        """`total` may change."""

    def counter(self, phase: str, total: int, spending: Spending) -> Callable[[object], None]:
        """A function to call as each of `total` pieces of work ends."""
        done = itertools.count(1)
        return lambda _: self.advance(phase, next(done), total, spending)
