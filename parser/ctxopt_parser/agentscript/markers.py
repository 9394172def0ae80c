"""Moves `selected` markers, and nothing else."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from ctxopt_parser.agentscript import tree
from ctxopt_parser.agentscript.program import Program
from ctxopt_parser.agentscript.source import Source
from ctxopt_parser.agentscript.splicing import Edit, rewrite, spliced
from ctxopt_parser.errors import Finding, SourceError


def select(program: Program, selection: Mapping[str, str]) -> dict[Path, str]:
    """The new text of each file that changes. `selection` maps some or all site ids to candidate names.

    Raises SourceError if a marker cannot move, and KeyError for an unknown site or candidate.
    """
    sites = {site.id: site for site in program.sites}
    moves = {site_id: name for site_id, name in selection.items() if name != sites[site_id].pick}
    stuck = [replace(f, warning=False) for site_id, f in unwritable(program).items() if site_id in moves]
    if stuck:
        raise SourceError(*stuck)
    edits: dict[Path, list[Edit]] = defaultdict(list)
    intent = {}
    for site_id, name in moves.items():
        node, path = program.nodes[site_id], sites[site_id].path
        end = {variant.name: variant.span.end for variant in node.variants}[name]
        edits[path].append(Edit(end, end, " selected"))
        if marker := node.pick.marker:
            edits[path].append(_removal(program.source(path), marker))
        intent[id(node)] = [replace(node, marked=name)]
    return {path: rewrite(program.source(path), program.files[path], edits[path], intent) for path in edits}


def unmarked(program: Program, ids: Collection[str]) -> dict[Path, str]:
    """The text as it was before these sites had markers. It is unchecked, so never write it."""
    edits: dict[Path, list[Edit]] = defaultdict(list)
    for site in program.sites:
        if site.id in ids and (marker := program.nodes[site.id].pick.marker):
            edits[site.path].append(_removal(program.source(site.path), marker))
    return {path: spliced(program.sources[path], edits[path]) for path in edits}


def unwritable(program: Program) -> dict[str, Finding]:
    """The sites, by id, whose marker cannot leave its candidate, each with a warning that says why.

    Only renaming a candidate frees such a marker, and that is for the author to do.
    """
    found = {}
    for site in program.sites:
        for above, below in pairwise(program.nodes[site.id].variants):
            open_ended = above.value is not None and above.budget is None
            if below.name == "selected" or (open_ended and below.name in ("max", "and", "or")):
                message = (
                    f"The marker cannot leave `{above.name}`: without it, the name `{below.name}` would be "
                    f"read as part of that candidate. Give `{below.name}` another name."
                )
                found[site.id] = program.source(site.path).finding(
                    below.span, message, "IMMOVABLE_MARKER", warning=True
                )
    return found


def _removal(source: Source, marker: tree.Span) -> Edit:
    start, end = source.line_start(marker.start), source.line_end(marker.end)
    before, after = source.text[start : marker.start], source.text[marker.end : end]
    if before.strip(" \t\r"):
        return Edit(start + len(before.rstrip(" \t")), marker.end)
    # The marker begins its line. The break above it stays, since it may end a comment.
    if after.strip(" \t\r"):
        return Edit(marker.start, end - len(after.lstrip(" \t")))
    return Edit(start, end + 1)
