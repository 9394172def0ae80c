"""The trail of an agent that is seen from outside: its requests, and its candidates' values."""

from collections.abc import Mapping
from typing import TypeAlias

from ctxopt.core.case import Case
from ctxopt.core.files import shown
from ctxopt.core.jsontext import Json
from ctxopt.core.outcome import Outcome
from ctxopt.core.selection import Selection, pick_word
from ctxopt.core.site_names import short_names
from ctxopt.core.snapshot import Snapshot
from ctxopt.explain.facts import Fact, leaves, unescaped
from ctxopt.explain.trail import Finding, Operation, Origin, Step, Trail
from ctxopt.suite.checks.fields import decoded

Values: TypeAlias = Mapping[str, Mapping[str, str]]  # as text, by site and candidate

_DISTINCT = 4  # characters, below which a text in a prompt cannot be told for a reply's
_START = 40  # characters of a value that show that a prompt has its beginning


def trail_of(snapshot: Snapshot, case: Case, outcome: Outcome, facts: list[Fact]) -> Trail:
    """From the requests alone. `add_losses` completes it."""
    trail = Trail(facts, whole=False)
    trail.origins.append(Origin("input", "the input", shown(snapshot.entry), 1, case.input))
    for number, call in enumerate((call for call in outcome.calls if call.reply), 1):  # not embeddings
        prompt = [call.system, call.user]
        fed = {step.number for step in trail.steps if _quotes(prompt, step.reply)}
        step = Step(number, f"call {number}", None, fed, prompt, decoded(call.reply), answered=True)
        seen = Finding("model", "The prompt held it.")
        step.findings = {fact: {"model": seen} if fact.within(prompt) else {} for fact in facts}
        trail.steps.append(step)
    return trail


def unseen(trail: Trail) -> list[Fact]:
    """The facts that the last prompt lacks."""
    return [fact for fact in trail.facts if trail.steps and not trail.steps[-1].findings[fact]]


def add_losses(trail: Trail, snapshot: Snapshot, selection: Selection, values: Values) -> None:
    for fact in unseen(trail):
        trail.steps[-1].findings[fact] = _losses(fact, trail, snapshot, selection, values)


def _holds(prompt: list[str], texts: list[str]) -> bool:
    return any(text in part for part in (*prompt, *map(unescaped, prompt)) for text in texts)


def _quotes(prompt: list[str], reply: Json) -> bool:
    parts = leaves(list(reply.values()) if isinstance(reply, dict) else reply)
    texts = [part.strip() for part in parts if isinstance(part, str) and len(part.strip()) >= _DISTINCT]
    return _holds(prompt, texts)


def _starts(value: str, trail: Trail) -> bool:
    first = next((leaf for leaf in leaves(decoded(value)) if isinstance(leaf, str) and " " in leaf), value)
    return any(_holds(step.prompt, [first[:_START]]) for step in trail.steps)


def _losses(
    fact: Fact, trail: Trail, snapshot: Snapshot, selection: Selection, values: Values
) -> dict[Operation, Finding]:
    found: dict[Operation, Finding] = {}
    saw = next((step for step in trail.steps if "model" in step.findings[fact]), None)
    for site in snapshot.sites:
        place = f"{shown(site.path)}:{site.line}"
        holding = {name: text for name, text in values.get(site.id, {}).items() if fact.within(text)}
        pick = next((name for name in site.picked(selection[site.id]) if name in holding), "")
        if pick in holding and not saw and _starts(holding[pick], trail):
            reason = f"The candidate `{pick}` holds it, but a prompt has only the start of that value."
            found["compress"] = Finding("compress", reason, "Cut less of it after the site.", place, site.id)
        elif holding and pick not in holding:
            name = min(holding, key=lambda name: len(holding[name]))
            reason = f"The candidate `{name}` holds it, but was not picked."
            move = f"+{name}" if site.is_subset else name
            fix = f"Pick `{pick_word(short_names(snapshot.sites)[site.id], move)}`."
            found.setdefault("select", Finding("select", reason, fix, place, site.id, move))
        elif holding and not saw:
            reason = f"The picked candidate `{pick}` holds it, but no prompt did."
            fix = "Look at what becomes of the value after the site."
            found["write"] = Finding("write", reason, fix, place, site.id)
    if saw and not fact.within(saw.reply):
        reason = f"It was shown to {saw.name}, of which nothing reached the last call."
        found["isolate"] = Finding("isolate", reason, "Show it to the last call too.")
    if not found and fact.within(trail.origins[0].value):
        reason = "The input held it, and neither a candidate nor the last prompt did."
        found["select"] = Finding("select", reason, "Put it in the prompt, or offer it as a candidate.")
    return found
