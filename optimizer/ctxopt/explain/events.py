"""The log behind `--events`: each thing that a run did with its context, and what was decided."""

from collections.abc import Mapping, Sequence

from ctxopt.core.files import shown
from ctxopt.core.jsontext import Json, render
from ctxopt.core.outcome import Outcome
from ctxopt.explain.facts import Fact
from ctxopt.explain.follower import Follower
from ctxopt.explain.losses import line_of, use_line, written
from ctxopt.explain.trail import Finding, Operation, Trail
from ctxopt.runtime.observer import Generation, Peek
from ctxopt.runtime.scopes import Declaration, Scope
from ctxopt.runtime.text import length
from ctxopt_parser.agentscript import tree
from ctxopt_parser.agentscript.printing import source_text
from ctxopt_parser.sites import Site

VERSION = 1


class EventLog:
    """Of one case. It names values and gives their sizes, but holds none."""

    def __init__(self, case: str) -> None:
        self.events: list[dict[str, Json]] = []
        self.call: int | str = 1  # the decision that the next events lead to
        self._case = case
        self._state = 0

    def add(
        self, operation: Operation | None, item: str, source: str | None, included: bool, reason: str
    ) -> None:
        self.events.append(
            {
                "decision_id": f"{self._case}#{self.call}",
                "operation": operation,
                "item_id": item,
                "source": source,
                "state_version": self._state,
                "included": included,
                "reason": reason,
                "case": self._case,
                "version": VERSION,
            }
        )

    def write(self, item: str, source: str | None, reason: str) -> None:
        self._state += 1
        self.add("write", item, source, True, reason)

    def from_outside(self, trail: Trail, sites: Sequence[Site], outcome: Outcome) -> None:
        self.write("input", None, "The case's input.")
        for site in sites:
            for name in (candidate.name for candidate in site.candidates):
                if outcome.reached is None or site.id in outcome.reached:
                    picked = name in site.picked(outcome.selection[site.id])
                    place = f"{shown(site.path)}:{site.line}"
                    self.add(
                        "select", f"{site.id}={name}", place, picked, "Picked." if picked else "Not picked."
                    )
        for step in trail.steps:
            self.call = step.number
            self.add("model", step.name, None, True, "The model was asked.")
            self.write(f"reply {step.number}", None, "The model's reply.")

    def conclude(self, findings: Sequence[Finding]) -> None:
        self.call = "diagnosis"
        for found in findings:
            self.add(found.operation, found.fact or "", found.place, found.operation == "model", found.reason)


class LoggingFollower(Follower):
    def __init__(self, facts: list[Fact], names: Mapping[str, str], log: EventLog) -> None:
        super().__init__(facts, names)
        self._log = log

    def entered(self, scope: Scope, arguments: list[Json]) -> None:
        super().entered(scope, arguments)
        frame = scope.frame
        if not (frame.caller and frame.call):
            self._log.write("input", line_of(frame, frame.function), "The case's input.")
            for origin in self.trail.origins[1:]:
                self._log.write(origin.name, None, "Imported.")
            return
        place = line_of(frame.caller.frame, frame.call)
        self._log.write(source_text(frame.call), place, "A hand-off.")
        for use in frame.caller.declarations():
            # An agent's own lines are declared anew in each of its functions.
            if use.choice.value and (use.scope.parent or frame.agent is not use.scope.frame.agent):
                self._log.add("isolate", _name(use), use_line(use), False, f"It does not cross {place}.")

    def assigned(self, scope: Scope, node: tree.Assign, value: Json) -> None:
        self._log.write(source_text(node.target), line_of(scope.frame, node), "Assigned.")

    def fetched(
        self, scope: Scope, node: tree.Expr, source: tree.Import, method: str, args: list[Json], result: Json
    ) -> None:
        super().fetched(scope, node, source, method, args, result)
        name, place = f"{source.name}.{method}", line_of(scope.frame, node)
        if source.kind == "memory" and isinstance(result, list):
            self._log.add("select", name, place, bool(result), f"Records returned: {len(result)}.")
        else:
            self._log.write(
                name, place, "Stored in memory." if source.kind == "memory" else "A tool's result."
            )

    async def prompting(self, generation: Generation, peek: Peek) -> None:
        await super().prompting(generation, peek)
        log, step = self._log, self.trail.steps[-1]
        for use in generation.scope.declarations():
            for choice in use.statement.variants if isinstance(use.statement, tree.OneOf) else [use.choice]:
                picked = choice is use.choice
                reason = "Picked." if picked else "Not picked."
                included = picked and choice.value is not None
                log.add(
                    "select", _name(use, choice), use_line(use), included, reason if use.site else "Used."
                )
        for item in generation.items:
            if item.kept is not item.value:
                sizes = f"{length(item.text)} of {length(render(item.value))}"
                log.add("compress", _name(item.use), use_line(item.use), False, f"Kept {sizes} characters.")
        for number in sorted(step.shown):
            earlier = self.trail.steps[number - 1]
            log.add("compress", f"reply {number}", earlier.place, True, "It stands for what that call saw.")
        log.add("model", f"call {step.number}", step.place, True, "The model was asked.")
        log.call = step.number + 1


def _name(use: Declaration, choice: tree.Use | tree.Variant | None = None) -> str:
    choice = choice or use.choice
    return f"{use.site}={choice.name}" if isinstance(choice, tree.Variant) else written(choice)
