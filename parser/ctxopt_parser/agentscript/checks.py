"""Static checks. Errors carry the reference implementation's codes; the warnings are ctxopt's own."""

from collections.abc import Iterable, Iterator, Mapping

from ctxopt_parser.agentscript import markers, tree
from ctxopt_parser.agentscript.bodies import BodyChecker, repeated
from ctxopt_parser.agentscript.flow import Flow, Origin
from ctxopt_parser.agentscript.program import Program
from ctxopt_parser.agentscript.scope import Scope
from ctxopt_parser.agentscript.source import Source
from ctxopt_parser.errors import Finding


def check(program: Program) -> list[Finding]:
    """Every error and warning that the source alone shows, by file and position."""
    imports = {item.name: item for item in program.imports if item.kind != "agent"}
    agents = {agent.name: agent for agent in program.agents}
    everywhere = Scope(names={**agents, **imports})
    findings = [*program.warnings, *_imports(program), *_agents(program, imports)]
    for agent in program.agents:
        source = program.source(agent.path)
        findings += _functions(source, agent, everywhere)
        findings += BodyChecker(source).check(agent, everywhere)
    findings += markers.unwritable(program).values()
    order = {path: index for index, path in enumerate(program.sources)}
    return sorted(findings, key=lambda finding: (order[finding.path], finding.line, finding.column))


def generates_without_context(program: Program, selection: Mapping[str, str]) -> list[Finding]:
    """A warning for each `generate` that sees only sites, all of them `empty` under `selection`.

    `selection` maps some or all site ids to candidate names; the other sites keep their picks.
    """
    empty = {
        site.id for site in program.sites if site.candidate(selection.get(site.id, site.pick)).source is None
    }

    def scan(agent: tree.Agent, nodes: Iterable[tree.Node], labels: tuple[str, ...]) -> Iterator[Finding]:
        """`labels` are those of the empty sites in scope."""
        for node in nodes:
            if isinstance(node, tree.OneOf) and program.site_id(agent, node) in empty:
                labels += (f"`{node.label.text}`",)
            elif isinstance(node, tree.Use | tree.OneOf):
                return  # the rest of this block has context
            elif isinstance(node, tree.If):
                for branch in ((node.condition,), node.body, node.otherwise or ()):
                    yield from scan(agent, branch, labels)
            else:
                if isinstance(node, tree.Generate) and labels:
                    message = (
                        "This `generate` is left with no context: every site that it can see is `empty` "
                        f"({', '.join(labels)}). If the model needs some, pick another candidate."
                    )
                    yield program.source(agent.path).finding(node.span, message, "NO_CONTEXT", warning=True)
                yield from scan(agent, tree.children(node), labels)

    return [finding for agent in program.agents for finding in scan(agent, tree.children(agent), ())]


def unseen_input(program: Program) -> list[Finding]:
    """A warning if every prompt is the same whatever the input."""
    flow, agent = Flow(program), program.main_agent()
    if not (agent and flow.entry and flow.entry.parameters and flow.prompts):
        return []
    given = flow.entry.parameters[0]
    values = (value for prompt in flow.prompts.values() for value in prompt.values)
    if given.contract == () or flow.origin(values) >= Origin.DERIVED:
        return []
    example = given.name + (f".{given.contract[0].name}" if given.contract else "")
    message = (
        f"No `generate` can see `{given.name}`, or anything made from it. A variable reaches the model only "
        f"through `use` or the instruction: add `use {example}` above the call."
    )
    return [program.source(agent.path).finding(given.span, message, "UNSEEN_INPUT", warning=True)]


def _imports(program: Program) -> Iterator[Finding]:
    for item in repeated(item for item in program.imports if item.kind != "agent"):
        message = f"`{item.name}` is imported twice, and all files share one namespace. Rename one."
        yield program.source(item.path).finding(item.span, message, "DUPLICATE_IMPORT")


def _agents(program: Program, imports: dict[str, tree.Import]) -> Iterator[Finding]:
    def error(agent: tree.Agent, code: str, message: str) -> Finding:
        return program.source(agent.path).finding(agent.span, message, code)

    for agent in repeated(program.agents):
        name = "no name" if agent.name == tree.MAIN_AGENT else f"the name `{agent.name}`"
        yield error(agent, "DUPLICATE_AGENT", f"Two agents have {name}, imported ones included. Rename one.")
    for agent in [agent for agent in program.agents if agent.main][1:]:
        yield error(agent, "DUPLICATE_MAIN_AGENT", "This is a second `main agent`. Keep one `main`.")
    for agent in program.agents:
        if agent.name in imports:
            yield error(agent, "DUPLICATE_BINDING", f"`{agent.name}` also names an import. Rename one.")
    main = program.main_agent()
    if main is None and program.agents:
        first = (program.files[program.entry].agents or program.agents)[0]
        message = "There are several agents, imported ones included. Mark the one to run as `main agent`."
        yield error(first, "MISSING_MAIN_AGENT", message)
    if main and not main.function():
        message = "The entry agent has no `main func`. Add one; `func main` is an ordinary function."
        yield error(main, "MISSING_MAIN_FUNC", message)


def _functions(source: Source, agent: tree.Agent, everywhere: Scope) -> Iterator[Finding]:
    for function in repeated(agent.functions):
        name = "no name" if function.name == tree.MAIN_FUNC else f"the name `{function.name}`"
        yield source.finding(function.span, f"Two functions have {name}. Rename one.", "DUPLICATE_FUNCTION")
    for function in [function for function in agent.functions if function.main][1:]:
        message = "This is the agent's second `main func`. Keep one `main`."
        yield source.finding(function.span, message, "DUPLICATE_MAIN_FUNC")
    for function in agent.functions:
        if function.name in everywhere.names:
            message = f"`{function.name}` also names an import or an agent. Rename the function."
            yield source.finding(function.span, message, "DUPLICATE_BINDING")
        yield from _parameters(source, function, everywhere)


def _parameters(source: Source, function: tree.Function, everywhere: Scope) -> Iterator[Finding]:
    for parameter in repeated(function.parameters):
        message = f"Two parameters are named `{parameter.name}`. Rename one."
        yield source.finding(parameter.span, message, "DUPLICATE_PARAM")
    for index, parameter in enumerate(function.parameters):
        if parameter.name in everywhere.names:
            message = f"`{parameter.name}` also names an import or an agent. Rename the parameter."
            yield source.finding(parameter.span, message, "PARAM_SHADOWS_IMPORT")
        if parameter.contract is not None and (index or not function.main or parameter.name != "input"):
            message = "Only the first parameter of a `main func`, named `input`, can have a contract."
            yield source.finding(parameter.span, message, "INVALID_PARAM_CONTRACT")
