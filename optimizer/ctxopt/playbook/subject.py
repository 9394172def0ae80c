"""An agent, its suite and its playbook, checked before anything is paid for."""

import os
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from ctxopt.agents import loading, rewriting
from ctxopt.agents.loading import read_file
from ctxopt.core.errors import InputError
from ctxopt.core.files import absolute, shown
from ctxopt.core.jsontext import Json
from ctxopt.core.selection import Selection, choose
from ctxopt.core.site_names import find_site
from ctxopt.core.snapshot import Snapshot
from ctxopt.core.variant import Variant
from ctxopt.experiment import session
from ctxopt.experiment.options import Options
from ctxopt.experiment.progress import ProgressListener
from ctxopt.experiment.session import Session
from ctxopt.playbook.book import MAX_BYTES, Playbook
from ctxopt.suite.loading import Suite
from ctxopt_parser.sites import Site

_PROBES = 8  # cases
_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Subject:
    snapshot: Snapshot
    suite: Suite
    path: Path
    aliases: tuple[Path, ...]  # the paths by which the agent reads it
    on_disk: bytes | None  # None: there is no file yet
    book: Playbook
    selection: dict[str, str]  # the baseline, with the candidates that show the playbook
    room: int | None  # the tightest budget among those, in characters

    def changes(self, book: Playbook, selection: Selection) -> dict[Path, str]:
        """The new text of each file that would change."""
        own = {self.path: book.text} if book.text != self.book.text else {}
        return own | rewriting.selected(self.snapshot, selection)

    def diff(self, changes: Mapping[Path, str]) -> str:
        text = rewriting.diff({**self.snapshot.sources, self.path: self.book.text}, changes)
        if self.on_disk is None and self.path in changes:
            return "--- /dev/null\n" + text.partition("\n")[2]
        return text

    def showing(self, text: str) -> Variant:
        """The agent with this playbook in place of its file, which stays as it is."""
        files = dict.fromkeys(self.aliases, text.encode()) if text != self.book.text else {}
        return Variant(self.selection, files)

    def unseen(self) -> InputError:
        return InputError(
            f"The model never sees {shown(self.path)}: the agent's requests are the same whatever it "
            "says. Name the candidate that shows it with --select SITE=NAME, and check that it is this file."
        )

    async def run(
        self,
        options: Options,
        listener: ProgressListener,
        kind: str,
        settings: Json,
        work: Callable[[Session], Awaitable[_T]],
    ) -> _T:
        """As a run, which the same agent, playbook, suite and `settings` resume."""

        async def checked(opened: Session) -> _T:
            await self._require_seen(opened)
            return await work(opened)

        given = self.snapshot, self.suite, options.capped(), listener
        return await session.run_experiment(*given, kind, [self.selection, settings], checked)

    async def _require_seen(self, opened: Session) -> None:
        """Refuse, at no cost, an agent whose one request is the same whatever the playbook says."""
        cases = self.suite.cases
        for case in cases[:: max(1, len(cases) // _PROBES)]:
            one, other = [await opened.evaluator.preview(self.showing(t), case) for t in ("", "## OTHERS\n")]
            if not (one and other and one.calls == len(one.requests) == 1 and one.requests == other.requests):
                return
        raise self.unseen()


def load(
    target: str | Path,
    fixtures: str | Path,
    playbook: str | Path,
    choices: Mapping[str, str],
    *,
    labels: bool,
) -> Subject:
    path = absolute(playbook)
    on_disk = _content(path)

    def read(file: Path) -> bytes:
        return (on_disk or b"") if file.resolve() == path.resolve() else read_file(file)

    if path.suffix.lower() in (".json", ".as", ".py"):
        raise InputError(f"--playbook names a text file, such as playbook.txt, and not {shown(path)}.")
    book = Playbook.read(on_disk or b"", path)
    snapshot, suite = session.load(target, fixtures, need_checks=labels, read=read)
    if path.resolve() in map(Path.resolve, suite.files):
        raise InputError(f"{shown(path)} is part of the suite. Give the playbook a file of its own.")
    aliases, mention = _references(snapshot, path)
    selection, chosen = choose(snapshot.sites, choices), {find_site(snapshot.sites, s).id for s in choices}
    limits = []
    for site in snapshot.sites:
        if showing := _showing(site, mention, by_name=not snapshot.interpreted):
            picked = site.picked(site.pick)
            if site.id not in chosen and set(picked).isdisjoint(showing):
                selection[site.id] = site.subset({*picked, showing[0]}) if site.is_subset else showing[0]
            limits += [site.candidate(name).limit for name in showing if name == selection[site.id]]
    rewriting.selected(snapshot, selection)  # refuses now a marker that could not be moved
    snapshot = replace(snapshot, files=snapshot.files | dict.fromkeys(aliases, on_disk or b""))
    room = min(filter(None, limits), default=None)
    return Subject(snapshot, suite, path, aliases, on_disk, book, selection, room)


def _content(path: Path) -> bytes | None:
    if path.exists() and not path.is_file():
        raise InputError(
            f"{shown(path)} is not a file. --playbook names a text file, which need not exist yet."
        )
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        return None


def _references(snapshot: Snapshot, path: Path) -> tuple[tuple[Path, ...], re.Pattern[str]]:
    """The paths by which the agent reads the playbook, and how a candidate would mention it."""
    if not snapshot.interpreted:
        mention = re.compile(f"playbook|{re.escape(path.name)}", re.IGNORECASE)
        mentioned = any(_showing(site, mention, by_name=True) for site in snapshot.sites)
        return (path,), mention if mentioned else re.compile(r" learned$")
    imports = [
        (line.target, line.name)
        for line in loading.imports(snapshot, "file")
        if line.target and line.target.resolve() == path.resolve()
    ]
    if not imports:
        raise InputError(
            f"{shown(snapshot.entry)} does not import {shown(path)}. Add `import file Playbook from "
            f'"./{os.path.relpath(path, snapshot.entry.parent)}"`, and show it in a `use one of` site, '
            "as the candidate `learned: Playbook`."
        )
    names = "|".join(re.escape(name) for _, name in imports)
    return tuple(dict.fromkeys(target for target, _ in imports)), re.compile(rf"(?<![\w.])({names})\b")


def _showing(site: Site, mention: re.Pattern[str], *, by_name: bool) -> list[str]:
    return [c.name for c in site.candidates if mention.search(f"{c.source or ''} {c.name * by_name}")]
