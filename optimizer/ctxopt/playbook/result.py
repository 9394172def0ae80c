"""What `playbook learn` and `playbook prune` report, as plain data."""

from dataclasses import dataclass

from ctxopt.core.outcome import Outcome
from ctxopt.core.wording import count
from ctxopt.experiment.measures import Interval, Judgement
from ctxopt.experiment.record import ChangeRecord
from ctxopt.playbook.book import Playbook
from ctxopt.playbook.edits import Tally


@dataclass(frozen=True, slots=True)
class Size:
    bullets: int
    tokens: int

    def __str__(self) -> str:
        return (
            f"{count(self.bullets, 'bullet')} in about {self.tokens:,} tokens" if self.tokens else "nothing"
        )

    @classmethod
    def of(cls, book: Playbook) -> "Size":
        return cls(len(book.bullets), book.tokens)


@dataclass(frozen=True, slots=True, kw_only=True)
class Learning:
    reflector: str | None
    steps: int
    max_tokens: int
    edits: Tally
    sizes: tuple[int, ...]  # the playbook's tokens after each step
    scores: tuple[float | None, ...]  # online: of each case, in order; None after an error


@dataclass(frozen=True, slots=True, kw_only=True)
class BulletEffect:
    id: str
    text: str
    gain: Interval  # of having the bullet
    tokens: float  # that it adds to a case
    removed: bool


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class PlaybookRecord(ChangeRecord):
    kind = "playbook"
    path: str
    judgement: Judgement
    before: Size
    after: Size
    text: str  # the new playbook, written or not
    stopped: str
    stopped_reason: str
    learning: Learning | None = None
    effects: tuple[BulletEffect, ...] = ()
    notes: tuple[str, ...] = ()
    suggestions: tuple[str, ...] = ()  # ids of bullets that may be idle, but were not shown to be
    before_outcomes: tuple[Outcome, ...] = ()  # on the judged cases
    after_outcomes: tuple[Outcome, ...] = ()
