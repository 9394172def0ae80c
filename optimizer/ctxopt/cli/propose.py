"""`ctxopt propose`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctxopt.cli.options import calls_models
from ctxopt.core.wording import count
from ctxopt.experiment.options import Options
from ctxopt.report.console import describe, say_exactly, tell, warn

if TYPE_CHECKING:
    from ctxopt.authoring.proposing import Proposal


@calls_models
def propose(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="FILE.as.")],
    fixtures: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Fit the candidates to the values of these cases.")
    ] = None,
    diff: Annotated[bool, typer.Option("--diff", help="Print the change, and write nothing.")] = False,
    *,
    options: Options,
) -> None:
    """Turn plain `use` lines into sites. The agent's prompts stay the same."""
    from ctxopt.agents import rewriting
    from ctxopt.authoring import proposing
    from ctxopt.cli import running

    proposal = running.run(lambda listener: proposing.propose(agent, fixtures, options, listener))
    for finding in proposal.findings:
        tell(describe(finding))
    warn(proposal.warnings)
    if not proposal.changed:
        tell("Nothing to propose: no plain `use` can become a site, and existing sites are left as they are.")
        return
    if not diff:
        rewriting.write(proposal.snapshot, proposal.changed)
    say_exactly(rewriting.diff(proposal.snapshot.sources, proposal.changed))
    _sum_up(proposal, "Would add" if diff else "Added")
    if not diff:
        tell(f"Next: {shlex.join(['ctxopt', 'search', agent, '--fixtures', str(fixtures or 'evals')])}")


def _sum_up(proposal: "Proposal", verb: str) -> None:
    added = f"{verb} {count(len(proposal.forms), 'site')}"
    if proposal.measures:
        cases, calls = count(proposal.measures.cases, "case"), count(proposal.spending.sent, "call")
        added += f", measured on {cases} with {calls} sent"
    tell(f"{added}. The prompts stay the same until a marker moves.")
    tell("A budget counts characters, not tokens.")
    if proposal.guessed:
        tell(f"Candidates for {count(proposal.guessed, 'site')} are guessed: no case showed the values.")
        if not proposal.measures:
            tell("--fixtures measures them, but only while they are plain `use` lines.")
    if numbered := [use for use in proposal.forms if use.node.label is None]:
        tell(
            f'A `use` with no label is labelled by its place, as in `as "{numbered[0].label}"`, which is '
            "what the model sees now. Another label would change the prompt."
        )
