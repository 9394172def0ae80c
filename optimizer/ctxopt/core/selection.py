"""Selections: a candidate, or a subset of the candidates, for every site."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import TypeAlias

from ctxopt.core.errors import InputError
from ctxopt.core.site_names import find_site, short_names
from ctxopt_parser.sites import Site

Selection: TypeAlias = Mapping[str, str]  # site id to candidate name


def baseline(sites: Iterable[Site]) -> dict[str, str]:
    return {site.id: site.pick for site in sites}


def choose(sites: Sequence[Site], choices: Mapping[str, str]) -> dict[str, str]:
    """The baseline, changed by a user's choices, which give each site by any of its names."""
    chosen: dict[str, str] = {}
    for wanted, name in choices.items():
        site = find_site(sites, wanted)
        names = [candidate.name for candidate in site.candidates]
        if site.is_subset:
            name = _subset(site, wanted, name)
        elif name not in names:
            raise InputError(f"{wanted} has no candidate {name!r}. Choose one of: {', '.join(names)}.")
        if chosen.setdefault(site.id, name) != name:
            raise InputError(f"{wanted} is given both {chosen[site.id]!r} and {name!r}. Choose one.")
    return baseline(sites) | chosen


def _subset(site: Site, called: str, text: str) -> str:
    """`a,b` is just those candidates. `+a,-b` adds to the site's pick, and takes from it."""
    words = [word for word in map(str.strip, text.split(",")) if word]
    added, dropped = ({word[1:] for word in words if word[0] == sign} for sign in "+-")
    named = {word for word in words if word[0] not in "+-"}
    names = [candidate.name for candidate in site.candidates]
    for name in sorted((added | dropped | named).difference(names)):
        close = get_close_matches(name, names, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Choose among: {', '.join(names)}."
        raise InputError(f"{called} has no candidate {name!r}. {hint}")
    if added & dropped or (named and (added or dropped)):
        raise InputError(
            f"{text!r} is ambiguous for {called}. Name the whole subset, as in a,b, "
            "or give each change once, as in +a,-b."
        )
    return site.subset((added.union(site.picked(site.pick)) - dropped) if added or dropped else named)


def move(site: Site, before: str, after: str) -> str:
    """What a user calls the step between two picks: the candidate, or for a subset `+added,-dropped`."""
    if not site.is_subset:
        return after
    old, new = site.picked(before), site.picked(after)
    return ",".join([*(f"+{n}" for n in new if n not in old), *(f"-{n}" for n in old if n not in new)])


def has_move(site: Site, pick: str, step: str) -> bool:
    """Whether a pick has made this move from the site's own."""
    return set(step.split(",")) <= set(move(site, site.pick, pick).split(","))


def neighbours(site: Site, pick: str) -> list[str]:
    """The picks one step away: each other candidate or, for a subset, each with one added or dropped."""
    if site.is_subset:
        return [site.subset({candidate.name} ^ set(site.picked(pick))) for candidate in site.candidates]
    return [candidate.name for candidate in site.candidates if candidate.name != pick]


def changes(sites: Sequence[Site], selection: Selection, since: Selection | None = None) -> list[str]:
    """Where a selection differs from `since`, or else the baseline, as the shortest `SITE=NAME`."""
    before, names = since or baseline(sites), short_names(sites)
    return [
        f"{names[site.id]}={min(pick, move(site, before[site.id], pick), key=len)}"
        for site in sites
        if (pick := selection[site.id]) != before[site.id]
    ]


def as_typed(sites: Sequence[Site], selection: Selection, since: Selection | None = None) -> str:
    """The same as one text, quoted for a shell, so that a label with spaces stays one word."""
    return shlex.join(changes(sites, selection, since))


def pick_word(name: str, pick: str) -> str:
    """`SITE=NAME` as it is typed, from the site's short name."""
    return shlex.quote(f"{name}={pick}")
