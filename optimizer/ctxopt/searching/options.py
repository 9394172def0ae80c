"""A search's settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ctxopt.core.errors import InputError

SAMPLERS = ("effects", "tpe", "grid", "random")
MAX_REPEATS = 100
USUAL_HOLDOUT = 0.4


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchOptions:
    holdout: float | None = None  # share of the cases; None: the usual one, or none where all can be tested
    seed: int = 0  # never moves the split
    sampler: str = SAMPLERS[0]
    margin: float = 0.05  # the loss of score that `cheaper` must rule out: 0.05 is 5 points
    repeats: int = 1
    max_tokens: int | None = None  # mean prompt tokens a case
    keep_going: bool = False  # although nothing passes
    only: Sequence[str] = ()  # the sites to search; none stands for all. These three name sites as users do
    pins: Mapping[str, str] = field(default_factory=dict)
    baseline: Mapping[str, str | None] = field(default_factory=dict)  # for the source's; None: no marker
    runs_front: bool = True  # the cheaper selections that a result would list
    deleted: Mapping[str, int] = field(
        default_factory=dict
    )  # by site, candidates searched before and now gone

    @property
    def share(self) -> float:
        """That a split holds out."""
        return USUAL_HOLDOUT if self.holdout is None else self.holdout

    @property
    def identity(self) -> dict[str, object]:
        """What changes a run's outcome. Stored runs are found by this: add a name only when it is set."""
        names = "seed", "sampler", "margin", "repeats", "max_tokens"
        return {"holdout": self.share} | {name: getattr(self, name) for name in names}

    def __post_init__(self) -> None:
        if not 0 <= self.share < 1:
            raise InputError(f"--holdout is a share of the cases, from 0 to below 1, not {self.share:g}.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}.")
        if self.sampler not in SAMPLERS:
            raise InputError(f"There is no sampler {self.sampler!r}. Choose one of: {', '.join(SAMPLERS)}.")
        if not 0 <= self.margin < 1:
            raise InputError(f"--margin must be from 0 to below 100 points, not {self.margin * 100:g}.")
        if not 1 <= self.repeats <= MAX_REPEATS:
            raise InputError(f"--repeats must be from 1 to {MAX_REPEATS}, not {self.repeats}.")
        if self.max_tokens is not None and self.max_tokens < 1:
            raise InputError(f"--max-tokens must be 1 or more, not {self.max_tokens}.")
