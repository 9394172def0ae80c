"""--only and --pin: the sites that a search leaves alone, and the candidate at which each is held."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ctxopt.core.errors import InputError
from ctxopt.core.selection import as_typed, baseline, choose
from ctxopt.core.site_names import find_site
from ctxopt_parser.sites import Candidate, Site


def held_picks(sites: Sequence[Site], only: Sequence[str], pins: Mapping[str, str]) -> dict[str, str]:
    """By site id."""
    picks, pinned = choose(sites, pins), {find_site(sites, name).id for name in pins}
    wanted = {find_site(sites, name).id: name for name in only}
    if both := pinned & wanted.keys():
        raise InputError(f"{wanted[both.pop()]!r} is given to both --only and --pin. Choose one.")
    held = {id: pick for id, pick in picks.items() if id in pinned or (only and id not in wanted)}
    if len(held) == len(sites):
        raise InputError("Every site is pinned, so there is nothing to search. `ctxopt eval` scores that.")
    return held


def narrowed(sites: Sequence[Site], held: Mapping[str, str]) -> list[Site]:
    """A site that is held has one candidate."""

    def fixed(site: Site, pick: str) -> Site:
        candidate = Candidate(pick, pick) if site.is_subset else site.candidate(pick)
        return replace(site, candidates=(candidate,), pick=pick, is_subset=False)

    return [fixed(site, held[site.id]) if site.id in held else site for site in sites]


def doubts(sites: Sequence[Site], held: Mapping[str, str]) -> tuple[str, ...]:
    """Both sides of the test have the pins, so it says nothing of a pin that the source lacks."""
    moved = as_typed(sites, baseline(sites) | dict(held))
    doubt = (
        f"The agent as it is today was not measured, and may score higher: --pin set {moved} on both sides. "
        "So only --accept writes a change, and that includes the pin."
    )
    return (doubt,) * bool(moved)
