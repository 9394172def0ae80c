"""`ctxopt propose`."""

import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctxopt.cli.options import Diff, Only, Pin, calls_models, choices
from ctxopt.core.wording import count, large_number
from ctxopt.experiment.options import Options
from ctxopt.report.console import describe, indented_command, say_exactly, tell, warn

if TYPE_CHECKING:
    from ctxopt.authoring.proposing import Proposal


@calls_models
def propose(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="FILE.as.")],
    fixtures: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Fit the candidates to the values of these cases.")
    ] = None,
    only: Only = None,
    pin: Pin = None,
    diff: Diff = False,
    *,
    options: Options,
) -> None:
    """Turn plain `use` lines into sites. The agent's prompts stay the same."""
    from ctxopt.agents import rewriting
    from ctxopt.authoring import proposing
    from ctxopt.cli import running
    from ctxopt.report import commands
    from ctxopt_parser.agentscript.printing import source_text

    proposal = running.run(partial(proposing.propose, agent, fixtures, only or (), choices(pin), options))
    for finding in proposal.findings:
        tell(describe(finding))
    warn(proposal.warnings)
    if kept := ", ".join(dict.fromkeys(f"`{source_text(use.node.value)}`" for use in proposal.kept)):
        tell(f"Left as plain `use` lines, since the model cannot do without them: {kept}.")
    if not proposal.changed:
        tell(
            "Nothing to propose: no plain `use` has a candidate worth trying, and sites are left as they are."
        )
        return
    if not diff:
        rewriting.write(proposal.snapshot, proposal.changed)
    say_exactly(rewriting.diff(proposal.snapshot.sources, proposal.changed))
    _sum_up(proposal, "Would add" if diff else "Added")
    if not diff:
        flags = commands.flags(options.command, *commands.SHARED)
        tell("Next:\n" + indented_command(["search", agent, "--fixtures", str(fixtures or "evals"), *flags]))


def _sum_up(proposal: "Proposal", verb: str) -> None:
    from ctxopt.authoring.proposing import MOST_SELECTIONS

    size = math.prod(1 + len(forms) for forms in proposal.forms.values())
    added = f"{verb} {count(len(proposal.forms), 'site')} with {large_number(size)} selections"
    if proposal.measures:
        cases, calls = count(proposal.measures.cases, "case"), count(proposal.spending.sent, "call")
        added += f", measured on {cases} with {calls} sent"
    tell(f"{added}. The prompts stay the same until a marker moves.")
    tell("A budget counts characters, not tokens.")
    if size > MOST_SELECTIONS:
        tell(
            "That is many for one search. --only SITE limits `propose` or `search` to the sites that matter."
        )
    if proposal.guessed:
        tell(f"Candidates for {count(proposal.guessed, 'site')} are guessed: no case showed the values.")
        if not proposal.measures:
            tell("--fixtures measures them, but only while they are plain `use` lines.")
    if numbered := [use for use in proposal.forms if use.node.label is None]:
        tell(
            f'A `use` with no label is labelled by its place, as in `as "{numbered[0].label}"`, which is '
            "what the model sees now. Another label would change the prompt."
        )
