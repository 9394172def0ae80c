"""What a search reports, as plain data. Scores, gains and margins run from 0 to 1: 0.05 is 5 points."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ctxopt.core.outcome import Outcome
from ctxopt.experiment.measures import Comparison, Interval, Side, Verdict
from ctxopt.experiment.record import ChangeRecord

FAR_CHEAPER = 0.7  # of a cost
EARLIER_CANDIDATES = "counting those of earlier searches"  # in the note on such a test

# settled: more calls would not change the pick. exhausted: nothing was left to run.
# max-runs: the limit on runs that need no call, which no cap counts.
Stop: TypeAlias = Literal["settled", "exhausted", "max-calls", "max-usd", "max-runs"]
# What judged the pick. all-cases: a test that allows for the search having seen them.
Test: TypeAlias = Literal["holdout", "all-cases", "none"]
Phase: TypeAlias = Literal["search", "holdout", "test"]


@dataclass(frozen=True, slots=True)
class Effect:
    """A candidate in place of the baseline's at its site, with the other sites as in the pick.

    Estimated from every run, once the verdict is made.
    """

    site: str
    candidate: str  # at a subset site, a move such as `+a` or `-b,-c`
    gain: Interval  # exactly 0 for the baseline's own candidate
    tokens: float  # the change in mean tokens a case
    outcomes: int  # scored outcomes that held this candidate
    wins: tuple[str, ...]  # ids of cases on which it did better than the baseline's candidate
    losses: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Trial:
    """A selection that the search ran. Each meets different cases, so compare `score`, not `observed`."""

    selection: dict[str, str]
    cases: int
    observed: float | None  # the plain mean on those cases; None for a baseline or pick with none
    score: Interval  # estimated for the suite as a whole
    prompt_tokens: float  # estimated likewise, as are the next two
    tokens: float
    usd: float | None
    on_front: bool  # it has met enough cases, and no other such trial scores as well for less


@dataclass(frozen=True, slots=True)
class SearchResult:
    verdict: Verdict
    reason: str  # the verdict in a sentence
    baseline: dict[str, str]
    best: dict[str, str]  # the pick, whatever the verdict
    stopped: Stop
    stopped_reason: str  # the same in a sentence
    on_holdout: bool  # False: the judged cases are ones that the search saw
    judged: tuple[str, ...]  # case ids
    baseline_side: Side | None  # None: no judged case was scored
    best_side: Side | None
    comparison: Comparison | None  # None: the pick is the baseline, or no case was scored on both sides
    baseline_outcomes: tuple[Outcome, ...]  # on the judged cases, every repeat, errors included
    best_outcomes: tuple[Outcome, ...]
    effects: tuple[Effect, ...]  # every candidate of every site, in source order
    trials: tuple[Trial, ...]  # the baseline first
    candidates: dict[str, tuple[str, ...]]  # site id to names: the space that was searched
    cases_to_settle: int | None  # for `inconclusive`: about how large a suite would decide, if any would
    search_cases: int
    holdout_cases: int  # set aside; `judged` may be fewer
    outcomes: int  # runs of one case under one selection, on both sides of the split
    errors: int  # those of them with no score
    failures: int  # those in which the agent itself failed, and scored 0
    sampler: str
    seed: int
    margin: float
    repeats: int
    notes: tuple[str, ...] = ()  # sentences that the user should read
    suggestions: dict[str, str] = field(default_factory=dict)  # moves that would save, but are not in `best`
    suggestions_reason: str = ""
    # By subset site and candidate, ids of cases that need it. Only for sites with many candidates.
    needed: dict[str, dict[str, tuple[str, ...]]] = field(default_factory=dict)
    on_all_cases: bool = False  # the verdict holds although the search saw the judged cases

    @property
    def test(self) -> Test:
        return "holdout" if self.on_holdout else "all-cases" if self.on_all_cases else "none"

    @property
    def settling(self) -> str:
        """What would decide an `inconclusive`, if anything would."""
        if not self.cases_to_settle:
            return ""
        if self.cases_to_settle <= self.search_cases + self.holdout_cases and self.stopped in (
            "max-calls",
            "max-usd",
        ):
            return f"The suite may be large enough to settle it, with a higher --{self.stopped}."
        return f"A suite of about {self.cases_to_settle:,} cases would settle it."

    @property
    def pick(self) -> Trial:
        return next(trial for trial in self.trials if trial.selection == self.best)

    @property
    def front(self) -> list[Trial]:
        """The best for their cost, with the baseline and the pick, cheapest first."""
        listed = [t for t in self.trials if t.on_front or t.selection in (self.baseline, self.best)]
        return sorted(listed, key=self.cost)

    def cost(self, trial: Trial) -> float:
        """Dollars where they are known and something is paid, else tokens."""
        return (trial.usd or 0.0) if any(t.usd for t in self.trials) else trial.tokens

    @property
    def far_cheaper(self) -> Trial | None:
        """The cheapest on the front that costs far less than the pick, and seems within the margin of it."""
        pick = self.pick
        near = (t for t in self.front if t.on_front and t.score.mean >= pick.score.mean - self.margin)
        return next(
            (
                t
                for t in near
                if self.cost(t) < FAR_CHEAPER * self.cost(pick) and t.selection != self.baseline
            ),
            None,
        )


@dataclass(frozen=True, slots=True)
class Progress:
    phase: Phase
    leader: dict[str, str]
    score: float | None  # the leader's, estimated; None before any outcome
    calls: int  # that the finished runs took, sent or reused
    expected_calls: int  # in all, likewise; the search may stop sooner


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class SearchRecord(ChangeRecord):
    kind = "search"
    result: SearchResult
    held: dict[str, str] = field(default_factory=dict)  # by --only or --pin: site id to pick

    @property
    def stopped_reason(self) -> str:
        return self.with_advice(self.result.stopped, self.result.stopped_reason)
