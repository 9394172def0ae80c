"""--only and --pin for `propose`, which name a plain `use` as they would the site that it becomes."""

from collections import Counter
from collections.abc import Mapping, Sequence

from ctxopt.core.errors import InputError
from ctxopt.core.selection import choose
from ctxopt.core.site_names import find_site
from ctxopt_parser.agentscript.printing import source_text
from ctxopt_parser.agentscript.program import Program, id_stem
from ctxopt_parser.agentscript.uses import PlainUse
from ctxopt_parser.sites import Candidate, Site


def limited(
    program: Program, uses: Sequence[PlainUse], only: Sequence[str], pins: Mapping[str, str]
) -> tuple[list[PlainUse], dict[str, str]]:
    """The uses to make sites of, and the picks of the existing sites while the values are measured."""
    ids = Counter(site.id for site in program.sites)
    future = {_site(program, use, ids): use for use in uses}
    sites = [*program.sites, *future]

    def find(name: str) -> Site:
        by_value = [site for site in future if site.candidates[0].source == name]
        is_label = any(site.label == name for site in sites)
        return by_value[0] if len(by_value) == 1 and not is_label else find_site(sites, name)

    wanted, picks = {find(name) for name in only}, {}
    left = {site: use for site, use in future.items() if site in wanted or not only}
    for name, pick in pins.items():
        if (site := find(name)) in wanted:
            raise InputError(f"{name!r} is given to both --only and --pin. Choose one.")
        if site not in future:
            picks[site.id] = choose(sites, {site.id: pick})[site.id]
        elif pick == site.pick:
            left.pop(site, None)
        else:
            raise InputError(
                f"{name!r} is a plain `use`, whose only form is {site.pick!r}. Pin that to leave it, "
                "or propose first and then `ctxopt select` another."
            )
    return list(left.values()), picks


def _site(program: Program, use: PlainUse, ids: Counter[str]) -> Site:
    stem = id_stem(use.agent, use.function, use.label, program.root)
    ids[f"{stem}]"] += 1
    id = f"{stem}]" if (number := ids[f"{stem}]"]) == 1 else f"{stem}#{number}]"
    present = Candidate(use.present, source_text(use.node.value))
    return Site(id, use.label, use.source.path, use.node.span.line, (present,), use.present, True)
