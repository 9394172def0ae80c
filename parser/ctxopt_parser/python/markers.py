"""Moves `selected=`, changing one line a site."""

import ast
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import libcst as cst

from ctxopt_parser.errors import RewriteBug, SourceError
from ctxopt_parser.python.calls import SiteCall, literal
from ctxopt_parser.python.program import TAG, Program, read_module
from ctxopt_parser.python.source import COMMENT, Edit, Source, Span
from ctxopt_parser.sites import names_in


def select(program: Program, selection: Mapping[str, str]) -> dict[Path, str]:
    """The new text of each file in which a pick changes. The selection may be partial.

    Raises KeyError for an unknown site or candidate.
    """
    calls = {id: call for module in program.modules.values() for id, call in module.calls.items()}
    for id, pick in selection.items():
        names = names_in(pick) if calls[id].is_subset else [pick]
        if names != [name for name in calls[id].candidates if name in names]:
            raise KeyError(pick)
    changed = {}
    for path, module in program.modules.items():
        picks = {id: selection.get(id, call.pick) for id, call in module.calls.items()}
        if edits := [_mark(call, picks[id]) for id, call in module.calls.items() if picks[id] != call.pick]:
            changed[path] = module.syntax.source.spliced(edits)
            _verify(program, Source(path, changed[path]), picks)
    return changed


def unmarked(program: Program, ids: Collection[str]) -> dict[Path, str]:
    """The text as it was before these sites had markers. It is unchecked, so never write it."""
    changed = {}
    for path, module in program.modules.items():
        edits = []
        for call in (call for id, call in module.calls.items() if id in ids and call.marker):
            before, marker = next(pair for pair in pairwise(call.node.args) if pair[1] is call.marker)
            ends = (module.syntax.outer(argument.value).end for argument in (before, marker))
            edits.append((Span(*ends), ""))
        if edits:
            changed[path] = module.syntax.source.spliced(edits)
    return changed


def _mark(call: SiteCall, pick: str) -> Edit:
    syntax, source = call.syntax, call.syntax.source
    # The label's quotes follow the file's style, and are legal inside an f-string.
    model = call.marker if call.marker and call.selected and not call.is_subset else call.node.args[0]
    quote = source[syntax.span(model.value)][-1]
    quoted = {name: f"{quote}{name}{quote}" for name in names_in(pick)}
    value = f"[{', '.join(quoted.values())}]" if call.is_subset else quoted[pick]
    if call.marker:
        old = call.marker.value
        if not isinstance(old, cst.List | cst.Tuple):
            return syntax.span(old), value
        span = syntax.outer(old)
        return span, _commented_list(call, old, quoted) if "#" in source[span] else value
    marker = f"selected={value}"
    last = call.node.args[-1]
    start, end = syntax.span(last).start, syntax.outer(last.value).end
    line_end = source.line(end).end
    if source.starts_line(start) and re.fullmatch(r"\s*,\s*(#.*)?", source.text[end:line_end]):
        return Span(line_end, line_end), f"{source.newline}{source.indent(start)}{marker},"
    return Span(end, end), f", {marker}"


def _commented_list(call: SiteCall, old: cst.List | cst.Tuple, quoted: Mapping[str, str]) -> str:
    """A name to a line. A comment stays beside its name, or goes with it; any other stays at the top."""
    syntax, source, span = call.syntax, call.syntax.source, call.syntax.outer(old)
    by_line: dict[int, list[str | None]] = {}
    for element in old.elements:
        line = source.line_number(syntax.span(element.value).end)
        by_line.setdefault(line, []).append(literal(element.value))
    lines, beside = [], dict[str | None, str]()
    for comment in COMMENT.finditer(source.text, *span):
        match by_line.get(source.line_number(comment.start())):
            case [name]:
                beside[name] = f"{beside.get(name, '')}  {comment[0]}"
            case _:
                lines.append(comment[0])
    lines += [f"{text},{beside.get(name, '')}" for name, text in quoted.items()]
    margin = source.newline + source.indent(span.start)
    return "[" + "".join(f"{margin}    {line}" for line in lines) + f"{margin}]"


def _verify(program: Program, new: Source, picks: Mapping[str, str]) -> None:
    try:
        module = read_module(new, program.root)
        if {id: call.pick for id, call in module.calls.items()} != picks:
            raise RewriteBug(f"{new.path} does not hold the intended picks.")
        if _shape(replace(program, modules={new.path: module}), new.path) != _shape(program, new.path):
            raise RewriteBug(f"Moving a marker changed more than the picks in {new.path}.")
    except SourceError as error:
        raise RewriteBug(f"Moving a marker broke the source: {error}") from error


def _shape(program: Program, path: Path) -> str:
    """A file's syntax tree without its markers."""
    tree = Source(path, program.tagged(path)).tree
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Call(func=ast.Name(id=name))) if name == TAG:
                node.keywords = [keyword for keyword in node.keywords if keyword.arg != "selected"]
    return ast.dump(tree)
