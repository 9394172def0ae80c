"""`ctxopt check`: every finding in a set of agents, once."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ctxopt.agents.discovery import find_agents
from ctxopt.agents.loading import agentscript_program, imports, read_agent
from ctxopt.agents.updating import Update, update_of
from ctxopt.core.files import shown
from ctxopt.core.selection import Selection
from ctxopt.core.snapshot import Snapshot
from ctxopt_parser.errors import Finding, SourceError

_COMPARISON = "COMPARISON_AS_BUDGET"


def read_programs(paths: Iterable[Path]) -> dict[Path, tuple[Snapshot | None, list[Finding]]]:
    """Each agent that no other of them imports: a helper's file is judged as part of its program."""
    read: dict[Path, tuple[Snapshot | None, list[Finding]]] = {}
    for path in find_agents(paths):
        try:
            read[path] = read_agent(path)
        except SourceError as error:
            read[path] = None, list(error.findings)
    for path, (snapshot, _) in list(read.items()):
        if snapshot and path in read:
            for imported in snapshot.sources.keys() - {path}:
                read.pop(imported, None)
    return read


def check_all(paths: Iterable[Path]) -> tuple[int, list[Finding], Update]:
    """How many files were read, what was found, and what --fix would write."""
    files: set[Path] = set()
    findings: list[Finding] = []
    suspect = []
    for path, (snapshot, found) in read_programs(paths).items():
        files.update(snapshot.sources if snapshot else [path])
        findings += [*found, *(_import_findings(snapshot) if snapshot else ())]
        if any(not finding.warning or finding.code == _COMPARISON for finding in found):
            suspect.append(path)
        if snapshot and all(finding.warning for finding in found):
            findings += unseen_input(snapshot)
    update = update_of(suspect) if suspect else Update()
    for path, retired in update.findings.items():
        # These replace the parser's first error, and the static checks' own words for the same things.
        places = {(finding.line, finding.column) for finding in retired}
        findings = [
            f
            for f in findings
            if f.path != path or (f.code not in (None, _COMPARISON) and (f.line, f.column) not in places)
        ]
        findings += retired
    return len(files | update.findings.keys()), list(dict.fromkeys(findings)), update


def unseen_input(snapshot: Snapshot) -> list[Finding]:
    if snapshot.language != "agentscript":
        return []
    from ctxopt_parser.agentscript import checks

    return checks.unseen_input(agentscript_program(snapshot))


def _import_findings(snapshot: Snapshot) -> Iterator[Finding]:
    """The checks that look past the source, at the workspace."""
    for line in imports(snapshot, "tool"):
        if line.uri.startswith(("npm:", "node:")):
            from ctxopt.runtime.tools.manifests import import_refusal

            if refusal := import_refusal(snapshot.workspace, line.uri):
                source = agentscript_program(snapshot).source(line.path)
                yield source.finding(line.span, refusal, "UNAUTHORIZED_TOOL_IMPORT")


def without_context(snapshot: Snapshot, selection: Selection) -> list[str]:
    """The place of each `generate` that this selection leaves with nothing to see."""
    if snapshot.language != "agentscript":
        return []
    from ctxopt_parser.agentscript.checks import generates_without_context

    found = generates_without_context(agentscript_program(snapshot), selection)
    return [f"{shown(finding.path)}:{finding.line}" for finding in found]
