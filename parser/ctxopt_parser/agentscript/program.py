"""A program: the entry file and the agent files it imports, merged into one namespace."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ctxopt_parser.agentscript import locations, tree
from ctxopt_parser.agentscript.parsing import parse
from ctxopt_parser.agentscript.printing import budget_text, source_text
from ctxopt_parser.agentscript.source import START, Source
from ctxopt_parser.errors import Finding
from ctxopt_parser.sites import Candidate, Site

MAX_IMPORT_DEPTH = 100


@dataclass(frozen=True, slots=True)
class Program:
    entry: Path
    root: Path  # site ids are relative to it
    sources: dict[Path, str]  # exactly as read, the entry file first
    files: dict[Path, tree.File]  # each source's own tree
    agents: tuple[tree.Agent, ...]  # imported ones first
    imports: tuple[tree.Import, ...]  # of every file, equal ones merged
    sites: tuple[Site, ...]
    nodes: dict[str, tree.OneOf]  # by site id
    warnings: tuple[Finding, ...]  # met while reading; `checks.check` includes them
    _ids: dict[tuple[Path, int], str] = field(repr=False)

    def source(self, path: Path) -> Source:
        return Source(path, self.sources[path])

    def site_id(self, agent: tree.Agent, node: tree.OneOf) -> str:
        """The id of a site that stands in `agent`."""
        return self._ids[agent.path, node.span.start]

    def main_agent(self) -> tree.Agent | None:
        only = self.agents[0] if len(self.agents) == 1 else None
        return next((agent for agent in self.agents if agent.main), only)

    def entry_point(
        self, agent: str | None = None, function: str | None = None
    ) -> tuple[tree.Agent, tree.Function]:
        """The agent and function asked for, else the main ones. Raises SourceError."""
        found = next((a for a in self.agents if a.name == agent), None) if agent else self.main_agent()
        if found is None:
            wanted = f"agent `{agent}`" if agent else "`main agent`"
            names = ", ".join(a.name for a in self.agents) or "none"
            raise self.source(self.entry).error(START, f"There is no {wanted}. The agents are: {names}.")
        start = found.function(function)
        if start is None:
            wanted = f"function `{function}`" if function else "`main func`"
            names = ", ".join(f.name for f in found.functions) or "none"
            raise self.source(found.path).error(
                found.span, f"{found.name} has no {wanted}. Its functions are: {names}."
            )
        return found, start


def load(entry: Path, root: Path, read: Callable[[Path], str]) -> Program:
    """Parse `entry` and the agent files it imports, without the static checks. Raises SourceError.

    Paths are absolute. `read` gives a file's text with its line ends untouched, or raises OSError or
    UnicodeDecodeError.
    """
    entry, root = Path(os.path.normpath(entry)), Path(os.path.normpath(root))
    loader = _Loader(entry, read)
    loader.load(entry, Source(entry, ""), START)
    sites: list[Site] = []
    nodes: dict[str, tree.OneOf] = {}
    ids = {}
    counts: Counter[str] = Counter()
    for agent in loader.agents:
        for function, node in _sites(agent):
            stem = id_stem(agent, function, node.label.text, root)
            counts[stem] += 1
            name = stem if counts[stem] == 1 else f"{stem}#{counts[stem]}"
            while f"{name}]" in nodes:  # the label "a#2" beside a second "a"
                name += "#2"
            site = _describe(f"{name}]", agent.path, node)
            sites.append(site)
            nodes[site.id] = node
            ids[agent.path, node.span.start] = site.id
    return Program(
        entry,
        root,
        loader.sources,
        loader.files,
        tuple(loader.agents),
        tuple(loader.imports.values()),
        tuple(sites),
        nodes,
        tuple(loader.warnings),
        ids,
    )


def id_stem(agent: tree.Agent, function: tree.Function | None, label: str, root: Path) -> str:
    """A site's id, up to the number of a repeated label and the closing bracket."""
    names = [agent.name, *([function.name] if function else [])]
    scope = ".".join("main" if name in (tree.MAIN_AGENT, tree.MAIN_FUNC) else name for name in names)
    return f"{locations.id_path(agent.path, root)}#{scope}[{label}"


def _sites(agent: tree.Agent) -> Iterable[tuple[tree.Function | None, tree.OneOf]]:
    bodies: list[tuple[tree.Function | None, tree.Block]] = [(None, agent.header)]
    bodies += [(function, function.body) for function in agent.functions]
    return ((function, n) for function, body in bodies for n in tree.walk(*body) if isinstance(n, tree.OneOf))


def _describe(site_id: str, path: Path, node: tree.OneOf) -> Site:
    candidates = tuple(
        Candidate(
            variant.name,
            source_text(variant.value) if variant.value else None,
            budget_text(variant.budget) if variant.budget else None,
            int(variant.budget.size) if variant.budget else None,
        )
        for variant in node.variants
    )
    return Site(site_id, node.label.text, path, node.span.line, candidates, node.pick.name, bool(node.marked))


class _Loader:
    def __init__(self, entry: Path, read: Callable[[Path], str]) -> None:
        self.entry = entry
        self.read = read
        self.sources: dict[Path, str] = {}
        self.files: dict[Path, tree.File] = {}
        self.agents: list[tree.Agent] = []
        self.imports: dict[tuple[object, ...], tree.Import] = {}
        self.warnings: list[Finding] = []
        self.open: list[Path] = []  # files whose imports are being followed
        self.requested: set[tuple[Path, str]] = set()
        # A file keeps the name it was first reached by, so that it is never rewritten twice.
        self.spellings = {os.path.realpath(entry): entry}

    def load(self, path: Path, importer: Source, at: tree.Span) -> None:
        try:
            self.sources[path] = self.read(path)
        except UnicodeDecodeError as error:
            raise importer.error(at, f"{path} is not UTF-8 text. Save it as UTF-8.") from error
        except OSError as error:
            raise importer.error(
                at, f"Cannot read {path}: {error.strerror or error}. Check the path."
            ) from error
        source = Source(path, self.sources[path])
        file, warnings = parse(source)
        self.warnings += warnings
        self.files[path] = file
        self.open.append(path)
        imports = tuple(self._follow(source, item) for item in file.imports)
        self.open.pop()
        self.files[path] = replace(file, imports=imports)
        self._merge(imports)
        self.agents += file.agents if path == self.entry else [replace(a, main=False) for a in file.agents]

    def _merge(self, imports: Iterable[tree.Import]) -> None:
        for item in imports:
            place = (item.target, locations.split(item.kind, item.uri)[2]) if item.target else item.uri
            self.imports.setdefault((item.kind, item.name, place), item)

    def _follow(self, source: Source, item: tree.Import) -> tree.Import:
        if item.target and "\0" in str(item.target):
            raise source.error(item.uri_span, "A path cannot hold a NUL character. Remove it.")
        if item.kind != "agent" or item.target is None:
            return item
        path = self.spellings.setdefault(os.path.realpath(item.target), item.target)
        if path != item.target:
            message = (
                f"This is {path} under another name. The reference runtime would load it twice and refuse "
                "its agents as duplicates. Import it by one path."
            )
            self.warnings.append(source.finding(item.uri_span, message, "LINKED_IMPORT", warning=True))
        if (path, item.name) not in self.requested:
            self.requested.add((path, item.name))
            self._refuse_cycle(source, item, path)
            if path not in self.files:
                self.load(path, source, item.span)
            names = [agent.name for agent in self.files[path].agents]
            if item.name not in names:
                raise source.error(
                    item.span,
                    f"{path.name} has no agent `{item.name}`, and an import cannot rename one. "
                    f"Its agents are: {', '.join(names) or 'none'}.",
                )
        return replace(item, target=path)

    def _refuse_cycle(self, source: Source, item: tree.Import, path: Path) -> None:
        if path in self.open:
            cycle = " -> ".join(file.name for file in [*self.open[self.open.index(path) :], path])
            raise source.error(
                item.span,
                f"These files import each other: {cycle}. Remove this import: agents share one namespace.",
                "DUPLICATE_AGENT" if path == self.entry else None,
            )
        if len(self.open) > MAX_IMPORT_DEPTH:
            raise source.error(
                item.span,
                f"Imports nest more than {MAX_IMPORT_DEPTH} files deep. Import from the entry file.",
            )
