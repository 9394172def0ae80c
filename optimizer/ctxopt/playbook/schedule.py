"""Which cases are learned from, in which steps, and which validate and judge."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from ctxopt.core.case import Case
from ctxopt.core.errors import InputError
from ctxopt.experiment import split
from ctxopt.experiment.split import Group
from ctxopt.playbook.options import LearnOptions

BATCH = 8
VALIDATION = 24  # inputs, and no more than a third of those that are not held out
ONLINE_VALIDATION = 8


@dataclass(frozen=True, slots=True)
class Schedule:
    learning: tuple[Case, ...]
    validation: tuple[Case, ...]  # online, the stream's first cases: each counts once it has been scored
    holdout: tuple[Group, ...]
    batch: int
    epochs: int
    notes: tuple[str, ...] = ()  # how cases were grouped

    @property
    def steps(self) -> int:
        return self.epochs * -(-len(self.learning) // self.batch)

    def batches(self) -> Iterator[tuple[int, list[Case]]]:
        """With their epoch, from 0. Later epochs mix the cases anew."""
        cases = list(self.learning)
        for epoch in range(self.epochs):
            for start in range(0, len(cases), self.batch):
                yield epoch, cases[start : start + self.batch]
            random.Random(epoch).shuffle(cases)


def schedule(cases: tuple[Case, ...], options: LearnOptions) -> Schedule:
    if options.online:
        pinned = {
            c.id for g in split.grouped(cases)[0] if "holdout" in {c.split for c in g.cases} for c in g.cases
        }
        stream = tuple(case for case in cases if not (options.holdout and case.id in pinned))
        if not stream:
            raise InputError("Every case has `split: holdout`, which leaves none to learn from.")
        return Schedule(stream, stream[: options.validation or ONLINE_VALIDATION], (), options.batch or 1, 1)
    sides = split.divide(cases, options.holdout, options.margin)
    size = options.validation or max(1, min(VALIDATION, len(sides.search) // 3))
    if size >= len(sides.search):
        raise InputError(
            f"Validation takes {size:,} of the {len(sides.search):,} inputs that are not held out, which "
            f"leaves none to learn from. Add cases{', or lower --validation' * (size > 1)}."
        )
    learning = tuple(case for group in sides.search[size:] for case in group.cases)
    validation = tuple(case for group in sides.search[:size] for case in group.sample)
    batch = options.batch or max(1, min(BATCH, len(learning) // 4))
    return Schedule(learning, validation, sides.holdout, batch, options.epochs, sides.notes)
