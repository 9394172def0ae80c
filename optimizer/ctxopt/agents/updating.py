"""Retired spellings in a set of agents, and `ctxopt check --fix`."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ctxopt.agents.loading import read_agent, read_file
from ctxopt.core.files import replace_files
from ctxopt_parser.errors import Finding, SourceError


@dataclass(slots=True)
class Update:
    findings: dict[Path, list[Finding]] = field(default_factory=dict)
    before: dict[Path, str] = field(default_factory=dict)
    after: dict[Path, str] = field(default_factory=dict)  # not a file that has another syntax error too

    def write(self) -> None:
        expected = {path: self.before[path].encode() for path in self.after}
        replace_files({path: text.encode() for path, text in self.after.items()}, expected)


def update_of(agents: Iterable[Path]) -> Update:
    """Each file is read as it would be rewritten, so that its imports are reached. Nothing is written."""
    from ctxopt_parser.agentscript import retired
    from ctxopt_parser.agentscript.parsing import MAX_CHARACTERS
    from ctxopt_parser.agentscript.source import Source

    found, texts = Update(), dict[Path, str]()

    def read(path: Path) -> bytes:
        if (real := path.resolve()) not in texts:
            text = texts[real] = read_file(path).decode()
            if len(text) <= MAX_CHARACTERS and (updated := retired.update(Source(path, text))):
                found.findings[path], found.before[path] = updated.findings, text
                if updated.text is not None:
                    texts[real] = found.after[path] = updated.text
        return texts[real].encode()

    for agent in agents:
        if agent.suffix != ".py":
            with suppress(SourceError):  # `check` reports it
                read_agent(agent, read)
    return found
