"""An agent's sites, for a person and for a program."""

import re
import shlex
from collections.abc import Sequence

from ctxopt.core.files import shown
from ctxopt.core.jsontext import Json
from ctxopt.core.site_names import short_names
from ctxopt.report.console import say, say_wrapped
from ctxopt.report.wrapping import screen_width, wrap
from ctxopt_parser.sites import Site


def sites_document(sites: Sequence[Site]) -> list[dict[str, Json]]:
    names = short_names(sites)
    return [
        {
            "id": site.id,
            "name": names[site.id],
            "label": site.label,
            "file": shown(site.path),
            "line": site.line,
            "pick": site.pick,
            "candidates": [{"name": c.name, "source": c.source, "budget": c.budget} for c in site.candidates],
            **({"selected": site.picked(site.pick)} if site.is_subset else {}),
        }
        for site in sites
    ]


def show_sites(sites: Sequence[Site]) -> None:
    names = short_names(sites)
    for site in sites:
        place = f"{shown(site.path)}:{site.line}"
        say_wrapped(f"{shlex.quote(names[site.id])}  ({place}){'  any subset' * site.is_subset}")
        width = max(len(candidate.name) for candidate in site.candidates)
        for candidate in site.candidates:
            budget = f" max {candidate.budget} (characters)" if candidate.budget else ""
            mark = "*" if candidate.name in site.picked(site.pick) else " "
            source = re.sub(r"\s*\n\s*", " ", candidate.source or "(nothing)")
            line = f"  {mark} {candidate.name:{width}}  {source}{budget}"
            say("\n".join(wrap(line, screen_width(), " " * (width + 6))))
