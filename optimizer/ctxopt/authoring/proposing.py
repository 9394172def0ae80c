"""`ctxopt propose`: turn an agent's plain `use` lines into sites."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ctxopt.agents.checking import unseen_input
from ctxopt.agents.loading import agentscript_program, load_agent, split_target
from ctxopt.authoring import candidates, scope
from ctxopt.authoring.candidates import Offer
from ctxopt.authoring.guessing import Guesser
from ctxopt.authoring.lists import Lists
from ctxopt.authoring.measuring import Measurer, Measures
from ctxopt.authoring.roles import Role, roles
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
from ctxopt_parser.agentscript.flow import Flow, Origin, Value
from ctxopt_parser.agentscript.printing import budget_text, source_text
from ctxopt_parser.agentscript.program import Program
from ctxopt_parser.agentscript.source import Source
from ctxopt_parser.agentscript.uses import EMPTY, Form, PlainUse, open_sites, plain_uses
from ctxopt_parser.errors import Finding

MOST_SELECTIONS = 250
_ALWAYS_KEPT = 3  # cuts, however many sites there are
_SMALL = 50  # characters


@dataclass(slots=True, repr=False)  # `asyncio.run` takes the repr of its result, at great cost here
class Proposal:
    snapshot: Snapshot
    measures: Measures | None = None  # None without a suite
    spending: Spending = field(default_factory=Spending)
    forms: dict[PlainUse, list[Form]] = field(default_factory=dict)  # one entry for each new site
    kept: list[PlainUse] = field(default_factory=list)  # as they are, since the prompt is about them
    guessed: int = 0  # new sites whose values are unknown
    changed: dict[Path, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


async def propose(
    target: str,
    fixtures: Path | None,
    only: Sequence[str],
    pins: Mapping[str, str],
    options: Options,
    listener: ProgressListener,
) -> Proposal | Estimate:
    """Nothing is written."""
    if split_target(target)[0].suffix == ".py":
        raise InputError(
            "`propose` reads AgentScript. A Python agent needs no sites to find what its prompts can lose:\n"
            "  ctxopt record -o calls.jsonl -- python YOUR_PROGRAM.py\n"
            "  ctxopt profile calls.jsonl --source .\n"
            "  ctxopt trim calls.jsonl --source .\n"
            "To search alternatives of your own, write a site where the prompt is put together:\n"
            '  one_of("evidence", none=None, few=lambda: docs[:3], all=lambda: docs, selected="all")'
        )
    snapshot, suite = load(target, fixtures, need_checks=False) if fixtures else (load_agent(target), None)
    program = agentscript_program(snapshot)
    proposal, guesser = Proposal(snapshot), Guesser(snapshot)
    proposal.findings += unseen_input(snapshot)
    wanted, picks = scope.limited(program, plain_uses(program), only, pins)
    uses = []
    for use in wanted:
        if obstacle := _obstacle(use):
            proposal.findings.append(_left_alone(use, obstacle))
        else:
            uses.append(use)
    if suite:
        fixed = {id(use.node) for use in uses if await guesser.constant(use)}
        # Values can be watched in the interpreter alone.
        settings, options = replace(suite.settings, runner=None), replace(options, cluster=None)
        async with open_session(snapshot, settings, options) as session:
            measurer = Measurer(session, picks, fixed, listener)
            proposal.measures = await measurer.measure(suite.cases, {id(use.node) for use in uses})
            proposal.spending = session.meter.spending
        proposal.warnings += [*session.meter.warnings, *_failures(proposal.measures)]
    if options.estimate:
        return (proposal.measures or Measures()).estimate
    proposer = _Proposer(proposal, guesser, by_name=bool(only))
    for use in uses:
        await proposer.consider(use)
    proposer.finish()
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


class _Proposer:
    def __init__(self, proposal: Proposal, guesser: Guesser, *, by_name: bool) -> None:
        """`by_name`: the user chose the lines, and so wants even the task shortened."""
        program = agentscript_program(proposal.snapshot)
        self._proposal, self._guesser, self._by_name = proposal, guesser, by_name
        self._flow = Flow(program)
        self._roles, self._lists = roles(self._flow), Lists(program, self._flow)
        self._offers: dict[PlainUse, Offer] = {}
        self._droppable: set[PlainUse] = set()
        self._guessed: set[PlainUse] = set()

    async def consider(self, use: PlainUse) -> None:
        proposal, node, guesser = self._proposal, use.node, self._guesser
        measures = proposal.measures
        if measures and not measures.unsure and id(node) not in measures.reached:
            proposal.findings.append(_left_alone(use, "no case brings it into a prompt"))
            return
        values = (measures and measures.values.get(id(node))) or await guesser.constant(use)
        if values:
            offer = candidates.measured(use, values, can_loop=self._lists.can_loop(use))
        elif guesser.is_scalar(use):
            offer = Offer([], [], 0)
        else:
            offer = guesser.offer(use, self._lists.can_loop(use))
            self._guessed.add(use)
            if node.budget and guesser.is_tool_result(use):
                proposal.findings.append(_may_be_hollow(use))
        proposal.findings += _hollow(use.source, node, values)
        role = self._roles.get(id(node), Role.OPTIONAL)
        is_small = offer.size < _SMALL and not offer.larger
        origin = self._flow.origin([Value(use.function, node.value)])
        if origin is Origin.FIXED and all(isinstance(value, str) for value in values):
            offer = offer._replace(cuts=[])  # half of some rules is no candidate; `trim` finds the idle ones
        if is_small and origin is Origin.INPUT:
            role = Role.TASK  # a name, a number or a language: part of what is asked, and nothing to save
        may_be_task = role is Role.NEEDED and origin is Origin.INPUT
        is_blind = use in self._guessed and not any(form.first for form in offer.cuts)
        if (role is Role.TASK or (may_be_task and is_blind)) and not self._by_name:
            offer = offer._replace(cuts=[])
        if role is Role.OPTIONAL:
            self._droppable.add(use)
        if offer.larger or offer.cuts or role is Role.OPTIONAL:
            self._offers[use] = offer
        else:
            proposal.kept.append(use)

    def finish(self) -> None:
        """The least promising cuts are left out, until a search could run each selection a few times."""
        offers = self._offers
        sizes = {use: 1 + len(o.larger) + len(o.cuts) + (use in self._droppable) for use, o in offers.items()}
        ranked = [(o.size / 2**rank, use, rank) for use, o in offers.items() for rank in range(len(o.cuts))]
        ranked.sort(key=lambda cut: cut[0])
        selections = math.prod(sizes.values())
        for _, use, rank in ranked[:-_ALWAYS_KEPT]:
            if selections > MOST_SELECTIONS and sizes[use] > 2:
                offers[use] = offers[use]._replace(cuts=offers[use].cuts[:rank])
                selections, sizes[use] = selections // sizes[use] * (sizes[use] - 1), sizes[use] - 1
        for use, offer in offers.items():
            cuts = sorted(offer.cuts, key=lambda form: form.first or 0)
            self._proposal.forms[use] = [*offer.larger, *cuts, *[EMPTY] * (use in self._droppable)]
        self._proposal.guessed = len(self._guessed & offers.keys())


def _may_be_hollow(use: PlainUse) -> Finding:
    message = (
        f"`{source_text(use.node.value)}` is a tool's result, and a budget cuts an object between its "
        'entries: one too long leaves only {"ok": true}. Name the field that the model needs.'
    )
    return use.source.finding(use.node.span, message, "HOLLOW_BUDGET", warning=True)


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
            f"`max {candidates.least_budget(lost)}` would keep some, with room to grow."
        )
        yield source.finding(node.span, message, "HOLLOW_BUDGET", warning=True)
