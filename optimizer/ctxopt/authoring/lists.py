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
        # Another program may import a file, and pass its agents something else.
        self._private = {
            id(f) for a in program.agents if a.path == program.entry for f in a.functions if not f.main
        }
        self._last_touched: dict[tuple[int, str], int] = {}
        for function in (function for agent in program.agents for function in agent.functions):
            nodes = list(tree.walk(function))
            end = max((node.span.start for node in nodes if isinstance(node, tree.Generate)), default=0)
            harmless = (tree.Use, tree.OneOf, tree.Generate)
            reads = {id(part) for node in nodes if isinstance(node, harmless) for part in tree.walk(node)}
            for node in nodes:
                if isinstance(node, tree.Name) and id(node) not in reads and node.span.start < end:
                    self._last_touched[id(function), node.name] = node.span.start
                elif isinstance(node, tree.For | tree.Loop | tree.Repeat) and node.span.start < end:
                    end = max(end, node.span.end)  # what follows a `generate` here also precedes the next

    def can_loop(self, use: PlainUse) -> bool:
        """A `use` is read at the `generate`, so nothing between the two may change the list either."""
        name = root(use.node.value)
        touched = self._last_touched.get((id(use.function), name), 0) > use.node.span.start
        if not (name and use.function) or touched:
            return False
        return self._is_list(Value(use.function, use.node.value), (), _FURTHEST)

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
                passed = [one for one in (function.parameters if function else ()) if one.name == node.name]
                if passed and id(function) not in self._private:
                    if not _declares_list(passed[0].contract, fields):
                        return False
                elif not given:
                    return False
                return all(self._is_list(one, fields, steps - 1) for one in given)
        return False


def _declares_list(contract: tuple[tree.Field, ...] | None, fields: tuple[str, ...]) -> bool:
    """A bare `list` is not checked when the program runs."""
    return any((field.name,) == fields and field.type.item for field in contract or ())
