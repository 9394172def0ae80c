"""What users call sites: the shortest name that is clear, and every longer one up to the id."""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache

from ctxopt.core.errors import InputError
from ctxopt_parser.sites import Site


def short_names(sites: Sequence[Site]) -> dict[str, str]:
    """By id: the first of each site's names that `find_site` takes for it alone."""
    meanings = _meanings(sites)
    return {
        site.id: next(
            (
                name
                for name in _names(site.id, site.label, site.path.stem)
                if meanings[name] == [site] and name.strip() and name[0] != "-"  # which would be a flag
            ),
            site.id,
        )
        for site in sites
    }


def label_or_id(site: Site, sites: Sequence[Site]) -> str:
    """How released JSON and pandas tables name a site."""
    return site.label if site.label and sum(s.label == site.label for s in sites) == 1 else site.id


def find_site(sites: Sequence[Site], wanted: str) -> Site:
    found = _meanings(sites).get(wanted, [])
    if len(found) == 1:
        return found[0]
    names = short_names(sites)
    if found:
        choices = ", ".join(shlex.quote(names[site.id]) for site in found)
        raise InputError(f"{len(found)} sites are called {wanted!r}. Name one of them: {choices}.")
    if not sites:
        raise InputError(f"There is no site {wanted!r}: the agent has none. `ctxopt propose` adds some.")
    close = get_close_matches(wanted, names.values(), n=1)
    listed = ", ".join(map(shlex.quote, names.values()))
    hint = f"Did you mean {close[0]!r}?" if close else f"The sites are: {listed}."
    raise InputError(f"There is no site {wanted!r}. {hint}")


def _meanings(sites: Sequence[Site]) -> dict[str, list[Site]]:
    """An id wins over a label, and a label over a longer name that is spelt the same."""
    longer, labelled = defaultdict(list), defaultdict(list)
    for site in sites:
        labelled[site.label].append(site)
        for name in _names(site.id, site.label, site.path.stem):
            longer[name].append(site)
    return {**longer, **labelled, **{site.id: [site] for site in sites}}


@lru_cache(maxsize=4096)
def _names(id: str, label: str, file: str) -> tuple[str, ...]:
    """Of `a.as#Editor.revise[draft]`: `draft`, `Editor.draft`, `revise.draft`, `Editor.revise.draft`..."""
    parts = re.fullmatch(rf".*?#([^#\[]*)\[{re.escape(label)}((?:#\d+)*)\]", id, re.DOTALL)
    if not parts:
        return (label,)
    scope = [] if parts[1] == "<module>" else parts[1].split(".")
    owners = [[], scope[:1], scope[-1:], scope, [file], [file, *scope]]
    names = [".".join([*owner, label]) for owner in owners]
    return tuple(dict.fromkeys([*names, *(name + (parts[2] or "#1") for name in names)]))
