"""Where a fact is, at the moment when one `generate` builds its prompt."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ctxopt.core.files import shown
from ctxopt.core.jsontext import Json, render
from ctxopt.explain.facts import Fact
from ctxopt.explain.trail import Finding, Operation
from ctxopt.runtime.clipping import clip
from ctxopt.runtime.observer import Generation
from ctxopt.runtime.prompts import Item
from ctxopt.runtime.scopes import Declaration, Frame, Scope
from ctxopt.runtime.text import length
from ctxopt_parser.agentscript import tree
from ctxopt_parser.agentscript.printing import budget_text, source_text


@dataclass(frozen=True, slots=True)
class Offer:
    """A candidate that a visible site did not pick."""

    use: Declaration
    name: str
    value: Json
    kept: Json  # after its own budget
    word: str  # SITE=NAME, as it is typed


@dataclass(frozen=True, slots=True)
class Scene:
    generation: Generation
    offers: Sequence[Offer]
    apart: dict[Fact, Declaration]  # a `use` that holds the fact, in a scope that this call cannot see
    skipped: dict[Fact, str]  # how a loop's `max` kept it from the fact


def line_of(frame: Frame, node: tree.Node) -> str:
    return f"{shown(frame.agent.path)}:{node.span.line}"


def use_line(use: Declaration) -> str:
    return line_of(use.scope.frame, use.statement)


def written(choice: tree.Use | tree.Variant) -> str:
    budget = f" max {budget_text(choice.budget)}" if choice.budget else ""
    return source_text(choice.value) + budget if choice.value else "empty"


def findings(fact: Fact, scene: Scene) -> dict[Operation, Finding]:
    if seen := _seen(fact, scene.generation):
        return {"model": replace(seen, fix=_doubt(fact, scene))}
    kept_back = _kept_back(fact, scene)
    found = (_clipped(fact, scene), _unselected(fact, scene), _apart(fact, scene, kept_back), kept_back)
    return {finding.operation: finding for finding in found if finding and finding.operation}


def _seen(fact: Fact, generation: Generation) -> Finding | None:
    for item in generation.items:
        if fact.within(item.kept):
            reason = f"The prompt held it, in `{item.source}`."
            return Finding("model", reason, place=use_line(item.use), site=item.use.site)
    for part, value in (("instruction", generation.instruction), ("system text", generation.prompt.system)):
        if fact.within(value):
            place = line_of(generation.scope.frame, generation.node)
            return Finding("model", f"The prompt held it, in the {part}.", place=place)
    return None


def _doubt(fact: Fact, scene: Scene) -> str:
    """A short fact that was seen may be so by chance, as in a question's choices, and the real one lost."""
    if not fact.short:
        return ""
    shown_as_context = any(fact.within(item.kept) for item in scene.generation.items)
    if cut := _cut(fact, scene):
        lost = f"`{written(cut[0].use.choice)}` clipped another mention"
    elif not shown_as_context and (offer := _smallest(fact, scene.offers)):
        lost = f"`{offer.word}` would show another mention"
    else:
        return ""
    return f"It may be there by chance, and {lost}. To tell, give its whole sentence under `facts`."


def _cut(fact: Fact, scene: Scene) -> list[Item]:
    clipped = (item for item in scene.generation.items if item.kept is not item.value)
    return [item for item in clipped if fact.within(item.value) and not fact.within(item.kept)]


def _clipped(fact: Fact, scene: Scene) -> Finding | None:
    if not (cut := _cut(fact, scene)):
        return None
    budget, item = min(((_budget_keeping(fact, item), item) for item in cut), key=lambda pair: pair[0])
    offer = _smallest(fact, scene.offers)
    return Finding(
        "compress",
        f"The budget of `{written(item.use.choice)}` clipped it.",
        f"Raise the budget to {budget} characters" + (f", or pick `{offer.word}`." if offer else "."),
        use_line(item.use),
        item.use.site,
        offer.name if offer and offer.use is item.use else None,
        budget,
    )


def _budget_keeping(fact: Fact, item: Item) -> int:
    limits = range(1, length(render(item.value)) + 1)
    return 1 + bisect_left(limits, True, key=lambda limit: fact.within(clip(item.value, limit)))


def _smallest(fact: Fact, offers: Sequence[Offer]) -> Offer | None:
    return min((o for o in offers if fact.within(o.kept)), key=lambda o: len(render(o.kept)), default=None)


def _unselected(fact: Fact, scene: Scene) -> Finding | None:
    generation = scene.generation
    if offer := _smallest(fact, scene.offers):
        reason = f"The candidate `{offer.name}` holds it, but was not picked."
        return Finding(
            "select", reason, f"Pick `{offer.word}`.", use_line(offer.use), offer.use.site, offer.name
        )
    if offer := next((offer for offer in scene.offers if fact.within(offer.value)), None):
        reason = f"The candidate `{offer.name}` holds it past its budget, and was not picked."
        fix = f"Pick `{offer.word}`, with a larger budget."
        return Finding("select", reason, fix, use_line(offer.use), offer.use.site, offer.name)
    if not (name := holder(fact, generation.scope)):
        return None
    finding = Finding(
        "select",
        f"`{name}` held it, and no `use` brought it in.",
        f"Add `use {name}` above this call, or offer it as a candidate.",
        line_of(generation.scope.frame, generation.node),
    )
    if fact in scene.skipped:
        reason = f"`{name}` held it, but {scene.skipped[fact]}."
        return replace(finding, reason=reason, fix=f"Raise that loop's `max`, or add `use {name}`.")
    if use := scene.apart.get(fact):
        return replace(finding, reason=f"`{name}` held it. The `use` at {use_line(use)} does not reach here.")
    return finding


def _apart(fact: Fact, scene: Scene, kept_back: Finding | None) -> Finding | None:
    if not (use := scene.apart.get(fact)):
        return None
    frame = scene.generation.scope.frame
    call = line_of(frame, scene.generation.node)
    if use.scope.frame is frame:
        why, fix = "ended with its block", "Keep the value in an outer variable, and `use` that."
    else:
        why, fix = (
            "does not cross a function call",
            "Pass or return the value, and `use` it beside that call.",
        )
    if kept_back:
        fix = f"{kept_back.fix} The hand-off is at {kept_back.place}."
    reason = f"`use {written(use.choice)}` selected it, but {why}: the call at {call} never saw it."
    return Finding("isolate", reason, fix, use_line(use), use.site)


def _kept_back(fact: Fact, scene: Scene) -> Finding | None:
    frame = scene.generation.scope.frame
    while frame.caller and frame.call:
        if name := holder(fact, frame.caller):
            return Finding(
                "write",
                f"`{name}` held it, and was left out of the hand-off `{source_text(frame.call)}`.",
                f"Pass `{name}` along, and `use` it there.",
                line_of(frame.caller.frame, frame.call),
            )
        frame = frame.caller.frame
    return None


def holder(fact: Fact, scope: Scope) -> str | None:
    """An expression for the visible variable, or the field of one, that holds the fact."""
    for name, value in _variables(scope):
        if fact.within(value):
            visited = set()
            while isinstance(value, dict) and id(value) not in visited:
                visited.add(id(value))
                fields = (key for key in value if key.isascii() and key.isidentifier())
                if not (field := next((key for key in fields if fact.within(value[key])), None)):
                    break
                name, value = f"{name}.{field}", value[field]
            return name
    return None


def _variables(scope: Scope) -> Iterator[tuple[str, Json]]:
    """The newest first, since it is likely to be the closest to what the prompt needs."""
    hidden: set[str] = set()
    for level in scope.chain():
        yield from (pair for pair in reversed(level.variables.items()) if pair[0] not in hidden)
        hidden.update(level.variables)
