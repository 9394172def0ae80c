"""Whether a value is a list in every run, so that a loop over it cannot fail in production."""

from ctxopt_parser.agentscript import tree
from ctxopt_parser.agentscript.flow import Flow, Value, root
from ctxopt_parser.agentscript.program import Program
from ctxopt_parser.agentscript.uses import PlainUse

_TOOL_LISTS = {("sh://grep", "matches"), ("sh://find", "files")}
_FURTHEST = 8  # variables and calls that a value is followed through


class Lists:
    def __init__(self, program: Program, flow: Flow) -> None:
        self._flow = flow
        self._fields_set = {
            node.target.name
            for node in tree.walk(*program.agents)
            if isinstance(node, tree.Assign) and isinstance(node.target, tree.Member)
        }
        self._last_changes: dict[tuple[int, str], int] = {}
        for function in (function for agent in program.agents for function in agent.functions):
            for node in tree.walk(function):
                match node:
                    case tree.Assign(target=owner) | tree.Call(callee=tree.Member(target=owner, name="add")):
                        self._last_changes[id(function), root(owner)] = node.span.start

    def can_loop(self, use: PlainUse, field: str | None) -> bool:
        """A `use` is read at the `generate`, so the list must not change below it either."""
        part, name = use.part(field), root(use.node.value)
        changed = self._last_changes.get((id(use.function), name), 0) > use.node.span.start
        if not (part and name and use.function) or changed:
            return False
        return self._is_list(Value(use.function, part[0]), (), _FURTHEST)

    def _is_list(self, value: Value, fields: tuple[str, ...], steps: int) -> bool:
        """`fields` lead from the value to the list."""
        function, node = value
        match node:
            case tree.List() | tree.ParallelFor():
                return not fields
            case tree.Member() if node.name not in self._fields_set:
                return self._is_list(Value(function, node.target), (node.name, *fields), steps)
            case tree.Object() if fields:
                entry = {entry.key: entry.value for entry in node.entries}.get(fields[0])
                return entry is not None and self._is_list(Value(function, entry), fields[1:], steps)
            case tree.Generate():
                return _declares_list(node.contract, fields)
            case tree.Call(callee=tree.Member(name=method)) if line := self._flow.imports.get(
                root(node.callee)
            ):
                if line.kind == "memory":
                    return method == "query" and not fields
                return (line.uri, *fields) in _TOOL_LISTS
            case tree.Name() if steps:
                given = self._flow.definitions(function, node.name)
                if function and self._flow.is_input(function, node.name):
                    return not given and _declares_list(function.parameters[0].contract, fields)
                return bool(given) and all(self._is_list(one, fields, steps - 1) for one in given)
        return False


def _declares_list(contract: tuple[tree.Field, ...] | None, fields: tuple[str, ...]) -> bool:
    """A bare `list` is not checked when the program runs."""
    return any((field.name,) == fields and field.type.item for field in contract or ())
