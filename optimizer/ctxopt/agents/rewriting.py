"""An agent's sources with a selection written in, flattened or pointed at other models."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from ctxopt.agents.loading import agentscript_program, python_program
from ctxopt.core.files import replace_files, shown
from ctxopt.core.selection import Selection
from ctxopt.core.snapshot import Snapshot
from ctxopt_parser.errors import SourceError


def selected(snapshot: Snapshot, selection: Selection) -> dict[Path, str]:
    """The new text of each file in which a marker moves."""
    if snapshot.language == "python":
        from ctxopt_parser.python import markers as python_markers

        return python_markers.select(python_program(snapshot), selection)
    from ctxopt_parser.agentscript import markers

    return markers.select(agentscript_program(snapshot), selection)


def unmarked(snapshot: Snapshot, ids: Collection[str]) -> dict[Path, str]:
    """The text of each file without these sites' markers. Never write it."""
    if snapshot.language == "python":
        from ctxopt_parser.python import markers as python_markers

        return python_markers.unmarked(python_program(snapshot), ids)
    from ctxopt_parser.agentscript import markers

    return markers.unmarked(agentscript_program(snapshot), ids)


def require_movable(snapshot: Snapshot) -> None:
    """Refuse, before a search is paid for, a source in which some pick could not be written."""
    if snapshot.language == "agentscript":
        from ctxopt_parser.agentscript import markers

        if stuck := markers.unwritable(agentscript_program(snapshot)):
            raise SourceError(*(replace(finding, warning=False) for finding in stuck.values()))


def write(snapshot: Snapshot, changed: Mapping[Path, str], *also: tuple[Path, bytes | None]) -> None:
    """All or none, and none if a source, or a file of `also`, is no longer as it was read."""
    expected = {path: text.encode() for path, text in snapshot.sources.items()} | dict(also)
    replace_files({path: text.encode() for path, text in changed.items()}, expected)


def diff(before: Mapping[Path, str], after: Mapping[Path, str]) -> str:
    """A unified diff that `git apply` takes."""
    from ctxopt.core.diffs import unified  # its library is slow to load

    return "".join(unified(shown(path).lstrip("/"), before.get(path, ""), after[path]) for path in after)


def flat_sources(snapshot: Snapshot, relocate: Mapping[Path, Path] | None = None) -> dict[Path, str]:
    if snapshot.language == "python":
        from ctxopt_parser.python import flatten as python

        return python.flatten(python_program(snapshot))
    from ctxopt_parser.agentscript.flatten import flatten

    return flatten(agentscript_program(snapshot), relocate)


def agent_files(snapshot: Snapshot, models: Mapping[str, str] = MappingProxyType({})) -> dict[Path, bytes]:
    """The sources and imported files, with no import that leads back to the originals.

    `models` gives new URIs for `import llm` lines, by name.
    """
    sources = _repointed(snapshot, models) if snapshot.language == "agentscript" else snapshot.sources
    return snapshot.files | {path: text.encode() for path, text in sources.items()}


def _repointed(snapshot: Snapshot, models: Mapping[str, str]) -> dict[Path, str]:
    from ctxopt_parser.agentscript.locations import point, split
    from ctxopt_parser.agentscript.printing import quoted

    texts = dict(snapshot.sources)
    for path, file in agentscript_program(snapshot).files.items():
        for line in reversed(file.imports):
            uri = models.get(line.name, line.uri) if line.kind == "llm" else line.uri
            if line.target and Path(split(line.kind, uri)[1]).is_absolute():
                uri = point(line.kind, uri, path, line.target)
            if uri != line.uri:
                span, text = line.uri_span, texts[path]
                texts[path] = text[: span.start] + quoted(uri) + text[span.end :]
    return texts
