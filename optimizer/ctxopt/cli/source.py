"""Commands that only read or edit the source: check, sites, select."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ctxopt.agents import rewriting
from ctxopt.agents.checking import check_all
from ctxopt.agents.loading import read_agent, require_valid
from ctxopt.agents.updating import Update
from ctxopt.cli.options import Agent, AsJson, Diff, choices
from ctxopt.core.files import shown
from ctxopt.core.selection import as_typed, choose
from ctxopt.core.wording import count
from ctxopt.report.console import describe, say, say_exactly, say_json, tell, tell_unwrapped
from ctxopt.report.site_list import show_sites, sites_document
from ctxopt.report.wrapping import wrapped


def check(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", help="Files or folders (default: here).")
    ] = None,
    fix: Annotated[
        bool, typer.Option("--fix", help="Rewrite retired spellings, and print the change.")
    ] = False,
) -> None:
    """Check agents' syntax and static rules. Exits 1 on an error; warnings pass."""
    files, findings, update = check_all(paths or [Path()])
    if fix and update.after:
        update.write()
        say_exactly(rewriting.diff(update.before, update.after))
        tell(f"Rewrote {_spellings(update)}.")
        files, findings, update = check_all(paths or [Path()])
    for finding in findings:
        # Editors and hooks read a finding as one line.
        text = wrapped(describe(finding)) if sys.stdout.isatty() else describe(finding)
        (tell_unwrapped if finding.warning else say)(text)
    errors = sum(not finding.warning for finding in findings)
    tell(f"{count(files, 'file')}: {count(errors, 'error')}, {count(len(findings) - errors, 'warning')}.")
    if update.after:
        tell(f"--fix rewrites {_spellings(update)}.")
    for path in update.findings.keys() - update.after.keys():
        tell(f"--fix leaves {shown(path)} alone while it has an error that only you can mend.")
    raise typer.Exit(1 if errors else 0)


def _spellings(update: Update) -> str:
    found = sum(not finding.warning for path in update.after for finding in update.findings[path])
    return f"{count(found, 'retired spelling')} in {count(len(update.after), 'file')}"


def sites(agent: Agent, as_json: AsJson = False) -> None:
    """List an agent's sites and their candidates."""
    snapshot, findings = read_agent(agent)
    for finding in findings:
        tell(describe(finding))
    if as_json:
        say_json(sites_document(snapshot.sites))
    else:
        show_sites(snapshot.sites)
    if not snapshot.sites:
        tell(f"{shown(snapshot.entry)} has no sites. `ctxopt propose` turns `use` lines into sites.")


def select(
    agent: Agent,
    picks: Annotated[
        list[str], typer.Argument(metavar="SITE=NAME...", help="A site's name, and a candidate.")
    ],
    diff: Diff = False,
) -> None:
    """Move markers by hand."""
    snapshot, findings = read_agent(agent)
    require_valid(findings)
    selection = choose(snapshot.sites, choices(picks))
    changed = rewriting.selected(snapshot, selection)
    if not changed:
        tell("Already selected: nothing to change.")
        return
    if not diff:
        rewriting.write(snapshot, changed)
        tell(f"Selected {as_typed(snapshot.sites, selection)}.")
    say_exactly(rewriting.diff(snapshot.sources, changed))
