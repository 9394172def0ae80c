"""What `ctxopt eval` reports, as plain data."""

from dataclasses import dataclass

from ctxopt.core.outcome import Outcome
from ctxopt.experiment.measures import Comparison, Side
from ctxopt.experiment.record import Record
from ctxopt_parser.sites import Site


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation:
    """One selection on a whole suite."""

    selection: dict[str, str]
    outcomes: tuple[Outcome, ...]  # in the suite's order
    side: Side | None  # None: no case was scored
    passed: int
    unrun: int  # cases that a cap left out

    @property
    def outage(self) -> str | None:
        if self.outcomes and all(outcome.error for outcome in self.outcomes):
            return f"Every case ended in an error, so none was scored. The first: {self.outcomes[0].error}"
        return None


@dataclass(frozen=True, slots=True, kw_only=True)
class Against:
    """The agent at another git revision, on the same cases."""

    ref: str
    evaluation: Evaluation
    comparison: Comparison | None  # the present agent's gain
    worse: bool  # significantly
    sites: tuple[Site, ...]  # as they were
    diff: str  # from that revision to the present one
    commit: str | None = None  # that `ref` named


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    site: str
    candidate: str
    evaluation: Evaluation
    comparison: Comparison | None  # its gain over the selection


@dataclass(frozen=True, slots=True, kw_only=True)
class CarryOver:
    """The selection, and each one-site change from it, on another model."""

    model: str
    evaluation: Evaluation
    changes: tuple[Change, ...]
    verdict: str  # "holds", "beaten by SITE=NAME" or "cannot tell"; on a log, "holds" or "differs"
    comparison: Comparison | None = None  # on a log: its gain over the log's own model


@dataclass(frozen=True, slots=True, kw_only=True)
class ChangedDecision:
    """A recorded call on which sample after sample goes one way before a change, and another after it."""

    case: str
    by: str  # the changed files, or the other model
    before: Outcome
    after: Outcome


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class EvalRecord(Record):
    kind = "eval"
    evaluation: Evaluation
    against: Against | None = None
    compared: tuple[CarryOver, ...] = ()
    changed: tuple[ChangedDecision, ...] = ()
    failed_gates: tuple[str, ...] = ()  # a sentence each
    passed_gates: tuple[str, ...] = ()
    undecided: str | None = None  # why the gates that were set neither passed nor failed
