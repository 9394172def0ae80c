"""The trace of a run, in the reference runtime's form. That has no trace of a run that fails."""

from contextlib import suppress

from ctxopt.core.jsontext import Json, render
from ctxopt.core.selection import Selection
from ctxopt.runtime import values
from ctxopt.runtime.contracts import BrokenContract
from ctxopt.runtime.expressions import FAILURES
from ctxopt.runtime.limits import Limits
from ctxopt.runtime.observer import Generation, Iteration, Observer
from ctxopt.runtime.prompts import Item
from ctxopt.runtime.scopes import Declaration, Scope
from ctxopt.runtime.text import length
from ctxopt_parser.agentscript import tree
from ctxopt_parser.agentscript.printing import source_text


class Tracer(Observer):
    def __init__(self, events: list[Json], selection: Selection, concurrency: int) -> None:
        self.events = events
        self._selection = selection
        self._concurrency = concurrency
        self._limits = Limits()  # its own, so that tracing takes nothing from the program's
        self._contexts: dict[Generation, Json] = {}
        self._attempts: dict[Generation, list[Json]] = {}

    def entered(self, scope: Scope, arguments: list[Json]) -> None:
        if not scope.frame.as_agent:
            scope.events = scope.frame.caller.events if scope.frame.caller else self.events

    def returned(self, scope: Scope, arguments: list[Json], result: Json) -> None:
        self._left(scope, {"args": arguments, "result": result})

    def aborted(self, scope: Scope, arguments: list[Json], error: Exception) -> None:
        with suppress(*FAILURES):  # a trace that is too large must not hide why the run ended
            self._left(scope, {"args": arguments, "error": str(error)})

    def _left(self, scope: Scope, ending: Json) -> None:
        frame = scope.frame
        if frame.as_agent and frame.caller:
            data = {"agent": frame.agent.name, "function": frame.function.name}
            self._record(frame.caller, "agent", data | ending)
            frame.caller.events[-1]["data"]["trace"] = scope.events

    def declared(self, use: Declaration) -> None:
        choice = use.choice
        source = source_text(choice.value) if choice.value else None
        data: Json = {"source": source, "label": use.label, "budget": _budget(choice.budget)}
        if isinstance(use.statement, tree.OneOf) and isinstance(choice, tree.Variant):
            in_source = "selected" if choice.marker else "first"
            data["variant"] = {
                "site_id": use.site,
                "picked": choice.name,
                "available": [variant.name for variant in use.statement.variants],
                "reason": "trial" if use.site in self._selection else in_source,
                "empty": source is None,
            }
        self._record(use.scope, "use", data)

    def iterating(self, scope: Scope, node: tree.For, index: int, total: int) -> None:
        data = {"item": node.variable, "index": index, "value": scope.read(node.variable)}
        data |= {"max_items": node.limit, "total_items": total, "truncated": total > node.limit}
        self._record(scope, "for", data)

    def joined(self, scope: Scope, node: tree.ParallelFor, done: list[Iteration], seconds: float) -> None:
        self._parallel(scope, node, dict(enumerate(done)), seconds, ok=True)

    def join_failed(
        self, scope: Scope, node: tree.ParallelFor, ended: dict[int, Iteration], seconds: float
    ) -> None:
        with suppress(*FAILURES):
            self._parallel(scope, node, dict(sorted(ended.items())), seconds, ok=False)

    def _parallel(
        self, scope: Scope, node: tree.ParallelFor, done: dict[int, Iteration], seconds: float, *, ok: bool
    ) -> None:
        data = {
            "item": node.variable,
            "source": source_text(node.items),
            "max_items": node.limit,
            "items": len(done),
            "concurrency": self._concurrency,
            "duration_ms": round(seconds * 1000),
            "ok": ok,
            **({} if ok else {"failed_indices": [index for index, one in done.items() if one.error]}),
            "iterations": [
                {"index": index, "input": one.input, "ok": not one.error}
                | ({"error": str(one.error)} if one.error else {"result": one.result})
                for index, one in done.items()
            ],
        }
        self._record(scope, "parallel_for", data)
        for recorded, one in zip(scope.events[-1]["data"]["iterations"], done.values(), strict=True):
            recorded["trace"] = one.scope.events

    def fetched(
        self, scope: Scope, node: tree.Expr, source: tree.Import, method: str, args: list[Json], result: Json
    ) -> None:
        fields = result if isinstance(result, dict) else {}
        data: Json
        if source.kind == "tool":
            effects = fields.get("effects")
            data = {"tool": source.name, "method": method, "scheme": source.uri.partition(":")[0]}
            data |= {"uri": source.uri, "args": args, "result": result}
            data["effects"] = effects if isinstance(effects, list) else None
        else:
            data = {"memory": source.name, "operation": method, "uri": source.uri, "args": args[0]}
            data |= {"result": result, "count": len(result) if isinstance(result, list) else None}
            if method == "add":
                data |= {"id": fields.get("id"), "record": fields.get("record")}
        self._record(scope, source.kind, data)

    def asking(self, generation: Generation) -> None:
        if generation not in self._contexts:
            items = [self._item(index, item) for index, item in enumerate(generation.items)]
            self._contexts[generation] = values.copy(items, self._limits)
        attempt = {"prompt": generation.prompt.user, "reply": None, "error": None, "field": None}
        self._attempts.setdefault(generation, []).append(attempt)

    def replied(self, generation: Generation, reply: str, broken: BrokenContract | None) -> None:
        self._attempts[generation][-1] |= {"reply": reply}
        if broken:
            self._attempts[generation][-1] |= {"error": str(broken), "field": broken.field}

    def generated(self, generation: Generation, result: Json) -> None:
        self._generate(generation, result, None)

    def gave_up(self, generation: Generation, error: Exception) -> None:
        if generation in self._attempts:  # else nothing was sent
            with suppress(*FAILURES):
                self._generate(generation, None, str(error))

    def _generate(self, generation: Generation, result: Json, error: str | None) -> None:
        attempts = self._attempts.pop(generation)
        scope, prompt = generation.scope, generation.prompt
        max_output = _budget(generation.node.max_output)
        data = {
            "instruction": generation.instruction,
            "config": {"max_output": max_output} | generation.options,
            "attempts": len(attempts),
            "context": {
                "agent_name": scope.frame.agent.name,
                "model": {"name": prompt.model_name, "uri": prompt.model},
                "identity": {key: scope.settings[key] for key in ("role", "description")},
                "system": prompt.system,
                "context": self._contexts.pop(generation),
                "return_schema": prompt.schema,
                "max_output": max_output,
                "final_user_message": prompt.user,
            },
            "validation": None if prompt.schema is None else {"ok": not error, "strict": prompt.strict},
            "result": result,
            "ok": not error,
            "error": error,
            "errors": generation.errors,
        }
        if error or generation.errors:
            data["attempt_log"] = attempts
        self._record(scope, "generate", data)

    def _item(self, index: int, item: Item) -> Json:
        whole = item.text if item.kept is item.value else render(item.value)
        return {
            "index": index,
            "source": item.source,
            "label": item.use.label,
            "value": item.kept,
            "text": item.text,
            "budget": _budget(item.use.choice.budget),
            "clipped": whole != item.text,
            "original_size": length(whole),
            "clipped_size": length(item.text),
        }

    def _record(self, scope: Scope, kind: str, data: Json) -> None:
        scope.events.append({"kind": kind, "data": values.copy(data, self._limits)})


def _budget(budget: tree.Budget | None) -> Json:
    return {"amount": budget.amount, "unit": budget.unit or None} if budget else None
