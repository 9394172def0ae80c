"""Follows a fact backward from the last model call, and names the operation that lost it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ctxopt.core.jsontext import Json
from ctxopt.core.outcome import Outcome
from ctxopt.explain.facts import Fact, leaves
from ctxopt.explain.marks import marks
from ctxopt.explain.trail import LOSSES, Finding, Origin, Step, Trail

# The share of a fact's words from which a text may be its paraphrase. A summary rewords most freely.
_IN_PROMPT, _IN_SOURCE, _IN_SUMMARY = 1.0, 0.75, 0.6
_LIST_FACTS = "List what the model must see under `facts`."
_REWORD = "If it does, give that wording under `facts`."


def diagnose(trail: Trail, outcome: Outcome, memories: Sequence[Origin] = ()) -> list[Finding]:
    """For a case that did not pass: a finding for each fact, the one that decides first.

    `memories` are the stores as they were before the run.
    """
    if outcome.error:
        return [Finding(None, f"The case ended in an error: {outcome.error}", "Run the command again.")]
    if outcome.failure:
        return [_failed(trail, outcome.failure)]
    if not trail.steps:
        return [Finding(None, "No model call was seen, so there is no prompt to follow facts to.")]
    if not trail.facts:
        return [Finding(None, "The case names no fact.", _LIST_FACTS)]
    # What the result got right is not why the case failed.
    facts = [fact for fact in trail.facts if not fact.within(fact.part_of(outcome.result))] or trail.facts
    found = [_as_label(fact, _follow(fact, trail, outcome, memories)) for fact in facts]
    return sorted(found, key=lambda finding: (*LOSSES, None, "model").index(finding.operation))


def _as_label(fact: Fact, found: Finding) -> Finding:
    """A model works a label out, so only a prompt, a budget or a candidate that singles it out is a clue."""
    if fact.is_label and not (found.operation == "model" or found.budget or found.candidate):
        reason = "The expected text is a label, which the model works out, so there is no fact to follow."
        found = Finding(None, reason, _LIST_FACTS)
    return replace(found, fact=fact.text)


def _failed(trail: Trail, failure: str) -> Finding:
    """The call that broke its contract may not have been meant as the last, so little follows from it."""
    if trail.steps and trail.facts and (step := trail.steps[-1]).errors and not step.answered:
        found = {fact: step.findings[fact] for fact in trail.facts}
        broke = f"The reply broke its contract: {step.errors[-1]}"
        for fact, own in found.items():
            if clipped := own.get("compress"):
                return replace(clipped, reason=f"{clipped.reason} {broke}", fact=fact.text)
        if all("model" in own for own in found.values()):
            seen, fix = found[trail.facts[0]]["model"], "Raise `max_output` or `attempts`."
            return replace(seen, reason=f"{seen.reason} {broke}", fix=fix, fact=trail.facts[0].text)
    return Finding(None, f"The agent failed before it gave a result: {failure}")


def _last_steps(fact: Fact, trail: Trail) -> list[Step]:
    """The last call whose reply was returned, with its like from the same loop; else the very last."""
    answer, final = fact.part_of(trail.result), trail.steps[-1]
    returned = [trail.steps[number - 1] for number in sorted(marks(answer))]
    if not returned or (final not in returned and _untraced(answer) and _untraced(final.reply)):
        return [final]
    return [step for step in reversed(returned) if step.place == returned[-1].place]


def _untraced(value: Json) -> bool:
    """A boolean or a sum carries no mark, so it may come from a reply unseen."""
    return any(isinstance(leaf, int | float) and not marks(leaf) for leaf in leaves(value))


def _follow(fact: Fact, trail: Trail, outcome: Outcome, memories: Sequence[Origin]) -> Finding:
    last = _last_steps(fact, trail)
    for step in last:
        if seen := step.findings[fact].get("model"):
            return replace(seen, fix=seen.fix or _model_fix(fact, step, outcome))
    path = list(_upstream(fact, trail, last))
    if lost := next(filter(None, (_compressed(fact, step) for step in path)), None):
        return lost
    for step in last:
        if fact.resembles(step.prompt, _IN_PROMPT):
            reason = f"The prompt of {step.name} has its words in another form, and may paraphrase it."
            return Finding(None, reason, _REWORD, step.place)
    origins = [origin for origin in (*memories, *trail.origins) if origin.before <= last[0].number]
    holding = [origin for origin in origins if fact.within(origin.value)]
    # A candidate was meant to be shown. A variable that an earlier call merely had in scope was not.
    unshown = (step.findings[fact].get("select") for step in path)
    offered = next((finding for finding in unshown if finding and finding.candidate), None)
    for step in path:
        found = step.findings[fact]
        if (
            lost := offered
            or found.get("select")
            or _unqueried(holding, trail)
            or found.get("isolate")
            or found.get("write")
        ):
            return lost
    return _dropped(fact, trail, holding, last[0]) or _absent(fact, trail, origins, last[0])


def _model_fix(fact: Fact, step: Step, outcome: Outcome) -> str:
    if fact.within(step.reply):
        return "The reply holds it too: look at the answer's form, and at the case's checks."
    if outcome.calls and outcome.calls[-1].cut_short:
        return "The reply stopped at its limit of output tokens: raise that."
    return "Reword the instruction, show less beside it, or try a stronger model."


def _upstream(fact: Fact, trail: Trail, last: list[Step]) -> Iterator[Step]:
    """The last steps, then those that fed them, nearest first, unless their reply has the fact."""
    path, met = list(last), {step.number for step in last}
    for step in path:
        yield step
        if "model" not in step.findings[fact]:
            earlier = [trail.steps[number - 1] for number in sorted(step.shown - met, reverse=True)]
            met |= step.shown
            path += [other for other in earlier if not fact.within(other.reply)]


def _compressed(fact: Fact, step: Step) -> Finding | None:
    found = step.findings[fact]
    if "model" not in found:
        return found.get("compress")
    if fact.answered_by(step.reply) or fact.resembles(step.reply, _IN_SUMMARY):
        reason = f"It was shown to {step.name}, whose reply was passed on and may paraphrase it."
        return Finding(None, reason, _REWORD, step.place)
    return Finding(
        "compress",
        f"It was shown to {step.name}, whose reply was passed on without it.",
        "Ask that call to keep it, or show the later call the source as well.",
        step.place,
    )


def _unqueried(holding: Sequence[Origin], trail: Trail) -> Finding | None:
    store = next((origin for origin in holding if origin.kind == "store"), None)
    if not store or any(origin.kind == "query" for origin in holding):
        return None
    asked = [o for o in trail.origins if o.kind == "query" and o.memory == store.memory]
    if not asked:
        fix = "Query it, and `use` the result."
        return Finding("select", f"It was in {store.name}, which was never queried.", fix, store.place)
    fix = "Loosen the query's `kind`, `text` or `where`, or raise its `limit`."
    return Finding("select", f"It was in {store.name}, and no query returned it.", fix, asked[-1].place)


def _dropped(fact: Fact, trail: Trail, holding: Sequence[Origin], last: Step) -> Finding | None:
    """It was in the run once, but in no scope that leads to the last call."""
    earlier = trail.steps[: last.number - 1]
    holders = [(f"the reply of {step.name}", step.place) for step in earlier if fact.within(step.reply)]
    holders = [(origin.name, origin.place) for origin in holding if origin.kind != "store"] + holders
    if not holders:
        return None
    name, place = holders[-1]
    reason = f"It was in {name}, but was not kept or handed on as far as {last.name}."
    return Finding("write", reason, "Keep it in a variable, or return it, and show that to the model.", place)


def _absent(fact: Fact, trail: Trail, origins: Sequence[Origin], last: Step) -> Finding:
    texts = [(origin.name, origin.place, origin.value) for origin in origins]
    for name, place, value in [(f"the prompt of {last.name}", last.place, last.prompt), *texts]:
        if fact.resembles(value, _IN_SOURCE):
            return Finding(
                None, f"Nothing held it word for word, but {name} may paraphrase it.", _REWORD, place
            )
    if trail.whole:
        reason = "No input, imported file, tool result or memory held it before the last call."
    else:
        reason = "No input, prompt or candidate held it. The agent's other values cannot be seen."
    if fact.is_answer:
        reason += (
            " It may be a label or an answer that the model works out, or may never have been retrieved."
        )
        return Finding(None, reason, _LIST_FACTS)
    return Finding("write", reason, "Retrieve or supply it.", last.place)
