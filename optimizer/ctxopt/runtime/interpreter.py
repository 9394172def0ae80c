"""Runs a checked AgentScript program: calls, tools and `generate`, over statements and expressions."""

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ctxopt.core import jsontext
from ctxopt.core.calls import Ask, Prompt
from ctxopt.core.errors import AgentFailure, CtxoptError, InputError, RefusedOption
from ctxopt.core.files import shown
from ctxopt.core.jsontext import Json
from ctxopt.core.selection import Selection
from ctxopt.runtime import contracts, prompts, values
from ctxopt.runtime.clipping import clip
from ctxopt.runtime.expressions import FAILURES, PlacedFailure, peek
from ctxopt.runtime.observer import Generation, Observer
from ctxopt.runtime.scopes import Declaration, Frame, Scope, characters
from ctxopt.runtime.statements import Statements
from ctxopt.runtime.tracer import Tracer
from ctxopt.runtime.values import Resource, Routine
from ctxopt.runtime.world import World
from ctxopt_parser.agentscript import tree
from ctxopt_parser.agentscript.printing import source_text
from ctxopt_parser.agentscript.program import Program

_OPTIONS: dict[str, Json] = {
    "attempts": 1,
    "temperature": None,
    "think": None,
    "strict": False,
    "debug": False,
}


async def run_program(
    program: Program,
    input: Json,
    *,
    ask: Ask,
    world: World,
    files: Mapping[Path, bytes],
    selection: Selection | None = None,
    agent: str | None = None,
    function: str | None = None,
    concurrency: int = 4,
    mock: bool = False,
    trace: list[Json] | None = None,
    observer: Observer | None = None,
    reached: set[str] | None = None,
) -> Json:
    """Run the entry function on one input. With `mock`, prompts are built and `ask` is never called.

    `files` holds the targets of `import file`. `reached` gains the ids of the sites that some `generate`
    could see, and `trace` the run's events, even if the run fails. The program's own failures are
    AgentFailure, placed in its source; the other errors of `ask` and `world` pass through.
    """
    frame = Frame(*program.entry_point(agent, function))
    tracers = [] if trace is None else [Tracer(trace, selection or {}, concurrency)]
    observers = [*tracers, *([observer] if observer else [])]
    run = _Run(
        program,
        selection or {},
        max(1, concurrency),
        observers,
        ask=None if mock else ask,
        world=world,
        files=files,
        reached=set() if reached is None else reached,
    )
    try:
        return await run.start(frame, input)
    finally:
        await run.turns.close()


def imported(source: tree.Import, files: Mapping[Path, bytes]) -> Json:
    if source.kind != "file" or source.target is None:
        return Resource(source)
    text = files[source.target].decode("utf-8", "replace")
    if source.target.suffix.lower() != ".json":
        return text
    try:
        return jsontext.parse(text)
    except ValueError as error:
        cause = "it starts with a byte-order mark" if text.startswith("\ufeff") else error
        raise InputError(
            f"{shown(source.path)}:{source.span.line}:{source.span.column}: "
            f"{shown(source.target)} is not the strict JSON that AgentScript reads: {cause}."
        ) from None


class _Run(Statements):
    def __init__(
        self,
        program: Program,
        selection: Selection,
        concurrency: int,
        observers: Sequence[Observer],
        *,
        ask: Ask | None,
        world: World,
        files: Mapping[Path, bytes],
        reached: set[str],
    ) -> None:
        super().__init__(program, selection, concurrency, observers)
        self.ask = ask
        self.world = world
        self.reached = reached
        self._rules |= {tree.Call: self._call, tree.Generate: self._generate}
        self._shared: dict[str, Json] = {agent.name: Routine(agent) for agent in program.agents}
        self._shared |= {one.name: imported(one, files) for one in program.imports if one.kind != "agent"}
        self._names: dict[str, dict[str, Json]] = {}  # by agent: the shared ones, and its functions

    async def start(self, frame: Frame, input: Json) -> Json:
        try:
            if problem := contracts.input_problem(frame.function, input):
                raise AgentFailure(problem)
            arguments = [self._taken_in(input)] if frame.function.parameters else []
            return jsontext.plain(await self._invoke(frame, arguments))
        except FAILURES as error:
            raise self._placed(error, frame.function, Scope(frame, {})) from None

    # Calls

    async def _call(self, node: tree.Call, scope: Scope) -> Json:
        callee = node.callee
        method = callee.name if isinstance(callee, tree.Member) else None
        target = await self.evaluate(callee.target if isinstance(callee, tree.Member) else callee, scope)
        arguments = [await self.evaluate(argument, scope) for argument in node.arguments]
        if isinstance(target, list) and method == "add":
            if len(arguments) != 1:
                raise AgentFailure(f"`.add` takes one argument, not {len(arguments)}.")
            target.append(arguments[0])
            return target
        if isinstance(target, Resource) and target.source.kind != "llm" and method:
            return await self._fetch(node, scope, target.source, method, arguments)
        if isinstance(target, Routine) and not (target.function and method):
            function = target.function or target.agent.function(method)
            if function is None:
                raise AgentFailure(f"The agent {target.agent.name} has no {method or 'main'} function.")
            frame = Frame(target.agent, function, scope, node, as_agent=target.function is None)
            return await self._invoke(frame, arguments)
        called = f"`.{method}` on " if method else ""
        raise AgentFailure(f"Cannot call {called}{values.kind(target)}.")

    async def _invoke(self, frame: Frame, arguments: list[Json]) -> Json:
        wanted = len(frame.function.parameters)
        if len(arguments) != wanted:
            raise AgentFailure(f"{frame.function.name} takes {wanted} argument(s), not {len(arguments)}.")
        self.limits.enter_call()
        try:
            return await self.turns.apart(self._function(frame, arguments))
        finally:
            self.limits.active_calls -= 1

    async def _function(self, frame: Frame, arguments: list[Json]) -> Json:
        agent, function = frame.agent, frame.function
        if agent.name not in self._names:
            self._names[agent.name] = self._shared | {f.name: Routine(agent, f) for f in agent.functions}
        scope = Scope(frame, self._names[agent.name])
        for observer in self.observers:
            observer.entered(scope, arguments)
        parameters = {one.name: value for one, value in zip(function.parameters, arguments, strict=True)}
        try:
            await self.block(agent.header, scope)
            (result,) = await self.body(function.body, scope.child(parameters)) or (None,)
        except CtxoptError as error:
            for observer in self.observers:
                observer.aborted(scope, arguments, error)
            raise
        for observer in self.observers:
            observer.returned(scope, arguments, result)
        return result

    # Tools and memory

    async def _member(self, node: tree.Member, scope: Scope) -> Json:
        target = await self.evaluate(node.target, scope)
        if isinstance(target, Resource) and (source := target.source).uri.startswith(("npm:", "node:")):
            self._may_go_outside(model=False)
            return await self._result(self.world.read_export(source.name, source.uri, node.name))
        return values.member(target, node.name, self.limits)

    async def _fetch(
        self, node: tree.Call, scope: Scope, source: tree.Import, method: str, arguments: list[Json]
    ) -> Json:
        if source.kind == "memory" and len(arguments) != 1:
            raise AgentFailure(f"{source.name}.{method} takes one object, not {len(arguments)} arguments.")
        args = [values.exported(argument, self.limits) for argument in arguments]
        self._may_go_outside(model=False)
        if source.kind == "memory":
            work = self.world.call_memory(source.name, source.uri, source.path, method, args[0])
        else:
            work = self.world.call_tool(source.name, source.uri, method, args)
        result = await self._result(work)
        for observer in self.observers:
            observer.fetched(scope, node, source, method, args, result)
        return result

    async def _result(self, work: Awaitable[Json]) -> Json:
        return self._taken_in(await self.turns.outside(work))

    def _taken_in(self, value: Json) -> Json:
        return values.copy(value, self.limits, finite=False)  # copied to be counted

    def _may_go_outside(self, *, model: bool) -> None:
        if self.stopped:
            raise self.stopped
        if model:
            self.limits.model_call()
        else:
            self.limits.tool_call()

    # The model

    async def _generate(self, node: tree.Generate, scope: Scope) -> Json:
        generation = await self._prepare(node, scope)
        for observer in self.observers:
            await observer.prompting(generation, peek)
        try:
            result = self._taken_in(await self._attempts(generation))
        except CtxoptError as error:
            for observer in self.observers:
                observer.gave_up(generation, error)
            raise
        for observer in self.observers:
            result = observer.marked(generation, result)
            observer.generated(generation, result)
        return result

    async def _prepare(self, node: tree.Generate, scope: Scope) -> Generation:
        options = _OPTIONS | {entry.key: await self.evaluate(entry.value, scope) for entry in node.options}
        model, role, description = (scope.settings.get(key) for key in ("model", "role", "description"))
        if "input" not in options or not isinstance(model, Resource) or role is None or description is None:
            raise AgentFailure(
                "`generate` needs an `input`, and a `model`, `role` and `description` in force."
            )
        instruction = options.pop("input")
        uses = scope.declarations()
        self.reached.update(use.site for use in uses if use.site)
        items, size = [], 0
        for use in uses:
            if use.choice.value:
                items.append(await self._item(use, use.choice.value))
                self.limits.room_for(size := size + len(items[-1].text))
        schema = None if node.contract is None else contracts.schema(node.contract)
        tokens = characters(node.max_output)
        prompt = Prompt(
            model=model.source.uri,
            system=prompts.system_text(role, description),
            user=self._user_text(items, instruction, schema),
            schema=schema,
            strict=options["strict"],
            max_output=None if tokens is None else max(1, tokens),
            temperature=options["temperature"],
            think=options["think"] or False,
            model_name=model.source.name,
        )
        return Generation(node, scope, options, instruction, items, prompt)

    async def _item(self, use: Declaration, expression: tree.Expr) -> prompts.Item:
        value = await self.evaluate(expression, use.scope)
        if isinstance(value, Resource | Routine):
            value = value.as_json()
        kept = clip(value, use.limit)
        return prompts.Item(use, source_text(expression), value, kept, jsontext.render(kept))

    def _user_text(self, items: list[prompts.Item], instruction: Json, schema: Json) -> str:
        text = prompts.user_text(items, instruction, schema)
        self.limits.room_for(len(text))
        self.limits.spend(text.count("\n") // 4)
        return self.limits.hold(text)  # whoever asks may keep it

    async def _attempts(self, generation: Generation) -> Json:
        node, schema = generation.node, generation.prompt.schema
        while True:
            self._may_go_outside(model=True)
            for observer in self.observers:
                observer.asking(generation)
            if self.ask is None:
                return contracts.placeholder(schema)
            try:
                reply = (await self.turns.outside(self.ask(generation.prompt))).reply
            except RefusedOption as refusal:
                entry = next((entry for entry in node.options if entry.key == refusal.option), node)
                place = generation.scope.frame.place(entry)
                raise InputError(f"{place}: {refusal} Remove it, or choose another model.") from None
            try:
                result = (
                    reply if schema is None else contracts.read_reply(reply, node, generation.prompt.strict)
                )
            except contracts.BrokenContract as broken:
                generation.errors.append(str(broken))
                for observer in self.observers:
                    observer.replied(generation, reply, broken)
                if (made := len(generation.errors)) >= generation.options["attempts"]:
                    place = generation.scope.frame.place(broken.node or node)
                    after = f" (after {made} attempts)" if made > 1 else ""
                    raise PlacedFailure(f"{place}: {broken.for_people}{after}") from None
                user = self._user_text(
                    generation.items, prompts.repaired(generation.instruction, broken), schema
                )
                generation.prompt = replace(generation.prompt, user=user)
            else:
                for observer in self.observers:
                    observer.replied(generation, reply, None)
                return result
