"""Which cases the search may see. A case's side depends on its input alone, so no edit moves another."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ctxopt.core.case import Case
from ctxopt.core.errors import InputError
from ctxopt.core.jsontext import digest, plain
from ctxopt.experiment import verdict


@dataclass(frozen=True, slots=True)
class Group:
    """The cases that share one input. Together they are one unit of evidence."""

    key: str
    cases: tuple[Case, ...]

    @property
    def pin(self) -> str | None:
        return next((case.split for case in self.cases if case.split), None)


@dataclass(frozen=True, slots=True)
class Split:
    """Each side is in an order that hashing decides, so its first few are a fair sample."""

    search: tuple[Group, ...]
    holdout: tuple[Group, ...]


def key(case: Case) -> str:
    """A hash of the input, whatever the order of its fields."""
    return digest(plain(case.input))


def size(groups: Iterable[Group]) -> int:
    """In cases."""
    return sum(len(group.cases) for group in groups)


def groups(cases: Iterable[Case]) -> list[Group]:
    by_key: dict[str, list[Case]] = {}
    for case in cases:
        by_key.setdefault(key(case), []).append(case)
    # The key's head decides the side, so its tail decides the order.
    return [Group(k, tuple(by_key[k])) for k in sorted(by_key, key=lambda k: k[16:])]


def shuffled(cases: Iterable[Case]) -> list[Case]:
    """In an order that hashing decides, so that the first few are a fair sample."""
    return sorted(cases, key=lambda case: key(case)[16:])


def split(cases: Iterable[Case], share: float) -> Split:
    """Hold out about `share` of the inputs. A case's own `split` decides for it, unless the share is 0."""
    sides: dict[bool, list[Group]] = {False: [], True: []}
    for group in groups(cases):
        sides[share > 0 and _held_out(group, share)].append(group)
    return Split(tuple(sides[False]), tuple(sides[True]))


def _held_out(group: Group, share: float) -> bool:
    if group.pin is None:
        return int(group.key[:16], 16) < share * 16**16
    first, *others = (case for case in group.cases if case.split)
    for other in others:
        if other.split != first.split:
            raise InputError(
                f"{other.place or other.id}: case {other.id!r} has `split: {other.split}`, but {first.id!r} "
                f"has the same input and `split: {first.split}`. Put both on one side."
            )
    return group.pin == "holdout"


def divide(cases: Sequence[Case], share: float, margin: float) -> Split:
    """A holdout too small to show anything goes to the search, except for cases that are pinned to it."""
    if not cases:
        raise InputError("The suite has no cases, so there is nothing to search on.")
    sides = split(cases, share)
    if sides.search and verdict.reachable(len(sides.holdout), margin):
        return sides
    pinned = tuple(group for group in sides.holdout if group.pin)
    keys = {group.key for group in pinned}
    rest = tuple(group for group in groups(cases) if group.key not in keys)
    if not rest:
        raise InputError(
            "Every case has `split: holdout`, which leaves none to search on. Remove it from some."
        )
    return Split(rest, pinned)
