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
    broken = []
    for path, (snapshot, found) in read_programs(paths).items():
        files.update(snapshot.sources if snapshot else [path])
        findings += [*found, *(_import_findings(snapshot) if snapshot else ())]
        if not all(finding.warning for finding in found):
            broken.append(path)
        elif snapshot:
            findings += unseen_input(snapshot)
    update = update_of(broken)
    for path, retired in update.findings.items():
        # The parser stops at the first of them. In a file that parses, the static checks name them too.
        own = [finding for finding in findings if finding.path == path and finding.code]
        known = {(finding.line, finding.column) for finding in own}
        findings = [finding for finding in findings if finding.path != path or finding.code]
        findings += [finding for finding in retired if (finding.line, finding.column) not in known]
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
