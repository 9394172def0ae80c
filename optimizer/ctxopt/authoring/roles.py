"""What a `use` is to the prompts that show it: the task, something that they cannot lack, or optional."""

import re
from collections.abc import Iterator
from enum import IntEnum

from ctxopt.core.questions import last_word, names_the_task
from ctxopt_parser.agentscript import tree
from ctxopt_parser.agentscript.flow import Flow, Origin, Prompt, Value, shown_by


class Role(IntEnum):
    OPTIONAL = 0
    NEEDED = 1  # may be shortened, but not dropped
    TASK = 2  # neither


def roles(flow: Flow) -> dict[int, Role]:
    """By the id() of a `use`. One that is left out is optional."""
    found: dict[int, Role] = {}
    origins: dict[int, Origin] = {}
    for prompt in flow.prompts.values():
        for line, role in _kept(flow, prompt, origins):
            found[id(line)] = max(role, found.get(id(line), role))
    return found


def _kept(flow: Flow, prompt: Prompt, origins: dict[int, Origin]) -> Iterator[tuple[tree.Node, Role]]:
    """No selection may leave the prompt without what it is asked about."""
    instruction = prompt.node.option("input")
    lines: list[tuple[tree.Node, list[tree.Expr]]] = [(use, shown_by(use)) for use in prompt.uses]
    lines += [(prompt.node, [instruction])] if instruction else []
    for line, shown in lines:
        if id(line) not in origins:
            origins[id(line)] = flow.origin(Value(prompt.function, node) for node in shown)
    varying = [(line, shown) for line, shown in lines if origins[id(line)]]
    own_words = [line for line, _ in varying if origins[id(line)] is Origin.INPUT]
    tasks = [
        line
        for line, shown in varying
        if any(names_the_task(n, in_input=origins[id(line)] is Origin.INPUT) for n in _names(line, shown))
        or any(isinstance(node, tree.Name) and flow.is_input(prompt.function, node.name) for node in shown)
        or any(map(names_the_task, flow.input_fields(Value(prompt.function, node) for node in shown)))
    ]
    strings = (
        node.value for node in tree.walk(*filter(None, [instruction])) if isinstance(node, tree.String)
    )
    spoken = set(re.findall("[a-z]+", " ".join(strings).lower()))
    # The instruction would be left speaking of something that is not there.
    mentioned = (line for line, shown in varying if spoken & set(map(last_word, _names(line, shown))))
    yield from ((line, Role.NEEDED) for line in mentioned)
    if tasks or len(own_words) == 1:
        yield from ((line, Role.TASK) for line in tasks or own_words)
    elif own_words:  # any of them may be the task
        yield from ((line, Role.NEEDED) for line in own_words)
    elif varying and varying[-1][0] is not prompt.node:
        yield max((line for line, _ in varying), key=lambda line: origins[id(line)]), Role.NEEDED


def _names(line: tree.Node, shown: list[tree.Expr]) -> Iterator[str]:
    """Its label, and the last name of each value in it: `question`, but not `input`, of `input.question`."""
    if isinstance(line, tree.Use | tree.OneOf) and line.label:
        yield line.label.text
    nodes = list(tree.walk(*shown))
    owners = {id(node.target) for node in nodes if isinstance(node, tree.Member)}
    yield from (n.name for n in nodes if isinstance(n, tree.Name | tree.Member) and id(n) not in owners)
