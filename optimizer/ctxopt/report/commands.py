"""Commands that follow from the one which was run: the next to run, and the one that reproduces it."""

import os
import shlex
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ctxopt.core.site_names import short_names
from ctxopt.evaluating.result import EvalRecord
from ctxopt.report.records import AnyRecord
from ctxopt.report.wrapping import WIDEST, command_lines
from ctxopt.searching.result import EARLIER_CANDIDATES, SearchRecord

SHARED = ("--model", "--python", "--state")  # without them, another model, interpreter or store would answer
_OF_A_LOG = ("--source", "--tools", "--ignore-field", "--model", "--state")
_SWITCHES = ("--accept", "--diff", "--fresh", "--refresh", "--json")
_FILES_WRITTEN = ("--study", "--junit")


class Reproduction(NamedTuple):
    command: str
    note: str


def flags(command: str, *names: str) -> list[str]:
    """Those of a command's flags, with their values."""
    return [word for word, named in _marked(command, names) if named]


def reproduction(record: AnyRecord) -> Reproduction:
    """It writes nothing but the store, and works on a branch that has the change."""
    about = record.about
    if not about.command.startswith("ctxopt "):
        return Reproduction(about.command, "")
    note = "It changes no source, and pays for the calls that your store lacks: --estimate says how many."
    if isinstance(record, EvalRecord):
        commit = record.against and record.against.commit  # HEAD, or a branch, will have moved
        words = _without(about.command, *["--against"] * bool(commit))
        words += ["--against", commit] if commit else []
    elif isinstance(record, SearchRecord):
        names, words = short_names(about.sites), _without(about.command, "--baseline")
        for site in about.sites:
            if record.result.best[site.id] != site.pick:
                name = names[site.id]
                words += ["--baseline", f"{name}={site.pick}" if site.marked or "=" in name else name]
        words.append("--diff")
        if any(EARLIER_CANDIDATES in one for one in record.result.notes):
            note += (
                " This test also allowed for earlier searches in the author's store, so yours may be laxer."
            )
    elif record.written and record.commit and (comparison := _comparison(record)):
        words = ["ctxopt", "eval", *comparison, "--against", record.commit]
        note = f"This compares the files with those before the change, in a test of its own. {note}"
    else:
        words = [*_without(about.command), "--diff"]
        note = "Run this on the files as they were before the change. " * bool(record.diff) + note
    return Reproduction("\n".join(command_lines(words, WIDEST)), note)


def _comparison(record: AnyRecord) -> list[str]:
    """What `eval --against` takes. It reads one log, and no file that a Python agent opens itself."""
    about = record.about
    if not about.is_log:
        agent = [about.agent, "--fixtures", about.fixtures, *flags(about.command, *SHARED)]
        return agent if about.agent.endswith(".as") else []
    words = (word for word, named in _marked(about.command, _OF_A_LOG) if not named)
    logs = {os.path.normpath(word) for word in words} & set(about.files)
    return [about.agent, *flags(about.command, *_OF_A_LOG)] if logs == {about.agent} else []


def _without(command: str, *names: str) -> list[str]:
    marked = _marked(command, (*names, *_FILES_WRITTEN))
    return [word for word, named in marked if not named and word not in _SWITCHES]


def _marked(command: str, names: Collection[str]) -> Iterator[tuple[str, bool]]:
    """Each word, and whether it is one of these flags or the value of one."""
    is_value = False
    for word in shlex.split(command) if command.startswith("ctxopt ") else ():
        yield word, is_value or word.partition("=")[0] in names
        is_value = not is_value and word in names
