"""`ctxopt propose`: turn an agent's plain `use` lines into sites."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ctxopt.agents.loading import agentscript_program, load_agent, split_target
from ctxopt.authoring import candidates
from ctxopt.authoring.guessing import Guesser
from ctxopt.authoring.measuring import Measurer, Measures
from ctxopt.core.calls import Spending
from ctxopt.core.errors import InputError
from ctxopt.core.jsontext import Json, compact
from ctxopt.core.snapshot import Snapshot
from ctxopt.experiment.measures import Estimate
from ctxopt.experiment.options import Options
from ctxopt.experiment.progress import ProgressListener
from ctxopt.experiment.session import load, open_session
from ctxopt.runtime.clipping import clip
from ctxopt.runtime.scopes import characters
from ctxopt_parser.agentscript import tree
from ctxopt_parser.agentscript.printing import budget_text, source_text
from ctxopt_parser.agentscript.program import Program
from ctxopt_parser.agentscript.source import Source
from ctxopt_parser.agentscript.uses import Form, PlainUse, open_sites, plain_uses
from ctxopt_parser.errors import Finding


@dataclass(slots=True, repr=False)  # `asyncio.run` takes the repr of its result, at great cost here
class Proposal:
    snapshot: Snapshot
    measures: Measures | None = None  # None without a suite
    spending: Spending = field(default_factory=Spending)
    forms: dict[PlainUse, list[Form]] = field(default_factory=dict)  # one entry for each new site
    guessed: int = 0  # new sites whose values are unknown
    changed: dict[Path, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


async def propose(
    target: str, fixtures: Path | None, options: Options, listener: ProgressListener
) -> Proposal | Estimate:
    """Nothing is written."""
    if split_target(target)[0].suffix == ".py":
        raise InputError(
            "`propose` reads AgentScript. In Python, write a site where the prompt is put together: "
            'one_of("evidence", none=None, few=lambda: docs[:3], all=lambda: docs, selected="all").'
        )
    snapshot, suite = load(target, fixtures, need_checks=False) if fixtures else (load_agent(target), None)
    program = agentscript_program(snapshot)
    proposal, guesser = Proposal(snapshot), Guesser(snapshot)
    uses = []
    for use in plain_uses(program):
        if obstacle := _obstacle(use):
            proposal.findings.append(_left_alone(use, obstacle))
        else:
            uses.append(use)
    if suite:
        fixed = {id(use.node) for use in uses if await guesser.constant(use)}
        # Values can be watched in the interpreter alone.
        settings, options = replace(suite.settings, runner=None), replace(options, cluster=None)
        async with open_session(snapshot, settings, options) as session:
            measurer = Measurer(session, fixed, listener)
            proposal.measures = await measurer.measure(suite.cases, {id(use.node) for use in uses})
            proposal.spending = session.meter.spending
        proposal.warnings += [*session.meter.warnings, *_failures(proposal.measures)]
    if options.estimate:
        return (proposal.measures or Measures()).estimate
    for use in uses:
        await _consider(use, guesser, proposal)
    proposal.findings += _hollow_picks(program, proposal.measures or Measures())
    proposal.changed = open_sites(program, proposal.forms)
    return proposal


def _obstacle(use: PlainUse) -> str | None:
    match use.node.value:
        case _ if not use.seen:
            return "no `generate` can see it"
        case _ if use.part(None) is None:
            return "in a site, its value would be read as the keyword `empty`"
        case tree.Binary(operator="<", right=tree.Number(text=amount)):
            return f"`< {amount}` is a comparison. If a budget was meant, write `max {amount}`"
    return None


def _left_alone(use: PlainUse, why: str) -> Finding:
    return use.source.finding(use.node.span, f"This `use` is left as it is: {why}.", warning=True)


def _failures(measures: Measures) -> list[str]:
    failed = len(measures.failures)
    if failed == measures.cases and not measures.reached:
        raise InputError(f"The agent fails on every case before it asks the model.\n{measures.failures[0]}")
    return [f"The agent fails on {failed} of {measures.cases} cases. {f}" for f in measures.failures[:1]]


async def _consider(use: PlainUse, guesser: Guesser, proposal: Proposal) -> None:
    measures, node = proposal.measures, use.node
    values = measures.values.get(id(node), []) if measures else []
    if values:
        proposal.forms[use] = candidates.measured(use, values)
    elif measures and not measures.unsure and id(node) not in measures.reached:
        proposal.findings.append(_left_alone(use, "no case brings it into a prompt"))
    else:
        proposal.forms[use], is_guess = await guesser.forms(use)
        proposal.guessed += is_guess
        values = await guesser.constant(use)
        if node.budget and guesser.is_tool_result(use):
            message = (
                f"`{source_text(node.value)}` is a tool's result, and a budget cuts an object between its "
                'entries: one too long leaves only {"ok": true}. Name the field that the model needs.'
            )
            proposal.findings.append(use.source.finding(node.span, message, "HOLLOW_BUDGET", warning=True))
    proposal.findings += _hollow(use.source, node, values)


def _hollow_picks(program: Program, measures: Measures) -> Iterator[Finding]:
    for site in program.sites:
        pick = program.nodes[site.id].pick
        yield from _hollow(program.source(site.path), pick, measures.values.get(id(pick), []))


def _hollow(source: Source, node: tree.Use | tree.Variant, values: Sequence[Json]) -> Iterator[Finding]:
    limit = characters(node.budget)
    if node.value and node.budget and (lost := [v for v in values if candidates.is_hollow(v, limit)]):
        share = f" in {len(lost)} of its {len(values)} values" if len(lost) < len(values) else ""
        message = (
            f"`max {budget_text(node.budget)}` leaves only {compact(clip(lost[0], limit))[:80]} of "
            f"`{source_text(node.value)}`{share}: a budget keeps whole entries. "
            f"It takes `max {candidates.least_budget(lost)}` to keep any content."
        )
        yield source.finding(node.span, message, "HOLLOW_BUDGET", warning=True)
