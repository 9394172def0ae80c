"""Which candidates to set beside a `use`, given the values that it really had."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from statistics import median_high, median_low
from typing import NamedTuple

from ctxopt.core.jsontext import Json, digest, keys, render
from ctxopt.runtime.clipping import clip, prefix, running_costs
from ctxopt.runtime.scopes import characters
from ctxopt.runtime.text import length
from ctxopt_parser.agentscript.uses import Form, PlainUse

SMALLEST = 200  # characters: a smaller budget saves too little to be worth a search's calls
HEADROOM = 2  # production meets longer values than the cases have, and a budget drops a whole entry
FIRST_ITEMS = (3, 1, 10)  # the likeliest first
_MOST_FIELDS = 3  # of an object that is no table
_MOST_CUTS = 2  # of a value that is no list
_MOST_KEPT = 0.8  # of a list's items
_MOST_GROWTH = 4  # of a budget that clips
# What tools and memory put around the content that was asked for.
_BOOKKEEPING = frozenset(("ok", "status", "isError", "id", "created_at", "updated_at"))


class Offer(NamedTuple):
    """What to set beside the present form, `none` aside."""

    larger: list[Form]  # if the present budget clips
    cuts: list[Form]  # the likeliest first
    size: int  # of the present form, in characters


def measured(use: PlainUse, values: Sequence[Json], *, can_loop: bool) -> Offer:
    """Each gives, on some value, a prompt that neither the present form nor another of them gives."""
    present = characters(use.node.budget) or None
    size = median_low(_size(clip(value, present)) for value in values)
    seen = {_shown(values, Form(None, present))}

    def new(forms: Iterable[Form]) -> Iterator[Form]:
        for form in forms:
            if (shown := _shown(values, form)) not in seen:
                seen.add(shown)
                yield form

    larger = list(new(_larger(values, present)))
    fields = [field for field in _fields(values) if use.part(field)]
    if all(isinstance(value, list) for value in values):
        return Offer(larger, list(new(_first_items(values, None, present, can_loop))), size)
    cuts = [Form(field, _fitted([value[field] for value in values], present)) for field in fields[:1]]
    if fields and all(isinstance(value[fields[0]], list) for value in values):
        cuts += _first_items([value[fields[0]] for value in values], fields[0], present, can_loop=False)
    elif SMALLEST <= (half := max(_round_down(size // 2), least_budget(values))) < size:
        cuts.append(Form(None, half))
    cuts += [Form(field, _fitted([value[field] for value in values], present)) for field in fields[1:]]
    return Offer(larger, list(islice(new(cuts), _MOST_CUTS)), size)


def is_hollow(value: Json, limit: int | None) -> bool:
    """Whether the budget leaves none of the content: `[]`, `{}`, or the likes of `{"ok": true}`."""
    kept = clip(value, limit)
    return kept is not value and not _has_content(kept)


def least_budget(values: Sequence[Json]) -> int:
    """A round budget that leaves some content of every value, with headroom."""
    return _round_up(HEADROOM * max(map(_least, values)))


def _least(value: Json) -> int:
    if isinstance(value, list | dict):
        for count, cost in enumerate(running_costs(value), 1):
            if count == len(value) or _has_content(prefix(value, count)):
                return cost
    return 1


def _has_content(value: Json) -> bool:
    if isinstance(value, dict):
        return any(key not in _BOOKKEEPING and not isinstance(v, bool | None) for key, v in value.items())
    return not isinstance(value, list) or bool(value)


def _larger(values: Sequence[Json], present: int | None) -> Iterator[Form]:
    if present and any(clip(value, present) is not value for value in values):
        largest, most = max(map(_size, values)), _MOST_GROWTH * present
        yield Form(
            None, _round_up(HEADROOM * largest) if largest <= most else max(most, least_budget(values))
        )


def _fitted(values: Sequence[Json], present: int | None) -> int | None:
    """The present budget, unless it could leave nothing of these."""
    return present and max(present, least_budget(values))


def _first_items(
    lists: Sequence[list[Json]],
    field: str | None,
    present: int | None,
    can_loop: bool,
) -> Iterator[Form]:
    """Counted by a loop where that is safe, and else by a budget that keeps about as many."""
    limit = _fitted(lists, present)
    shown = median_high(len(clip(items, limit)) for items in lists)
    for count in (count for count in FIRST_ITEMS if count <= _MOST_KEPT * shown):
        if can_loop:
            yield Form(field, limit, count)
        else:
            costs = [list(islice(running_costs(items), count, count + 1)) for items in lists]
            too_many = median_low(cost for one in costs for cost in one)
            yield Form(field, max(_round_down(too_many - 1), least_budget(lists)))


def _fields(values: Sequence[Json]) -> list[str]:
    """Those that every value has and that hold content, largest first."""
    if not all(isinstance(value, dict) for value in values):
        return []
    shared = [key for key in keys(values[0]) if key not in _BOOKKEEPING and all(key in v for v in values)]
    filled = [key for key in shared if any(v[key] and isinstance(v[key], str | list | dict) for v in values)]
    if len(values) == 1 and len(filled) > _MOST_FIELDS:  # a fixed table, whose rows are no alternatives
        return []
    return sorted(filled, key=lambda key: -sum(_size(value[key]) for value in values))


def _shown(values: Sequence[Json], form: Form) -> str:
    parts = (value[form.field] if form.field else value for value in values)
    kept = (clip(part[: form.first] if form.first else part, form.limit) for part in parts)
    return digest(form.field, [digest(render(part)) for part in kept])


def _size(value: Json) -> int:
    return length(render(value))


def _step(number: int) -> int:
    """Budgets have two significant digits, and end in 0."""
    return int(10 ** max(1, len(str(number)) - 2))


def _round_down(number: int) -> int:
    return number - number % _step(number)


def _round_up(number: int) -> int:
    return number + -number % _step(number)
