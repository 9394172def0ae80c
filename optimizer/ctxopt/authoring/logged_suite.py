"""`ctxopt init --from`: cases whose inputs are those of a log's conversations."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from ctxopt.agents.loading import agentscript_program
from ctxopt.authoring.agentscript_templates import AgentScriptTemplates
from ctxopt.authoring.input_templates import (
    INPUT,
    FieldPath,
    Values,
    best_match,
    fixed_text,
    member,
    typed_template,
)
from ctxopt.authoring.logged_turns import Turn, Turns, logged_turns
from ctxopt.authoring.python_templates import PythonTemplates
from ctxopt.authoring.shapes import Shape
from ctxopt.core.errors import InputError
from ctxopt.core.jsontext import Json, digest
from ctxopt.core.questions import QUESTIONS
from ctxopt.core.snapshot import Snapshot
from ctxopt.core.wording import count
from ctxopt.logs.keys import HIDDEN, KeyHider, hide_within
from ctxopt.logs.reading import Log
from ctxopt.models.environment import Providers

_HEAD = """\
# These inputs are from a log. They may hold personal data, so read them before you commit them.
# `recorded_reply` is what the model said then. It may be wrong, so it is not a label, and nothing scores it.
# `as-good-as-baseline` needs no labels: a judge compares each answer with the present agent's, and a tie
# scores 0.5. Where you know the right answer, `expected` is surer and takes no calls.
"""
# Names of the field that takes the user's message, and of the one that takes the turns before it.
_HISTORIES = ("messages", "history", "chat_history", "conversation", "turns")
_BLANKS: dict[str | None, Json] = {"number": 0, "boolean": False, "list": []}
_TEMPLATE = "--template 'Question: {%s}'"
_FEWEST_ALIKE = 3  # conversations that share a turn, for it to pass as an example or a greeting


@dataclass(frozen=True, slots=True)
class LoggedSuite:
    text: str
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


class _Fields:
    """Where a prompt shows each field of the agent's input."""

    def __init__(self, snapshot: Snapshot, given: Shape, typed: Sequence[str]) -> None:
        self.given = given
        self.typed = [typed_template(text, given) for text in typed]
        self.script = (
            AgentScriptTemplates(agentscript_program(snapshot), given) if snapshot.interpreted else None
        )
        python = None if self.script else PythonTemplates(snapshot)
        self.optional = python.optional if python else set()
        if python and list(given.fields) == ["input"]:
            self.optional.add("input")  # it stands in where the function itself reads no field
        self.history = next((name for name in _HISTORIES if self._takes_messages(name)), "")
        texts = [
            n for n, shape in given.fields.items() if shape.kind in (None, "string") and n != self.history
        ]
        named = [name for name in QUESTIONS if name in texts]
        self.question = named[0] if named else texts[0] if len(texts) == 1 and not self.history else ""
        whole_history = member(INPUT, self.history)
        self._user = self.typed or [t for t in (python.user if python else ()) if t != whole_history]
        self._system = [t for t in self.typed if fixed_text(t)] or list(python.system if python else ())

    def _takes_messages(self, name: str) -> bool:
        shape = self.given.fields.get(name, Shape("absent"))
        item = shape.item or Shape()
        is_message = item.kind in (None, "object") and item.fields.keys() <= {"role", "content"}
        return shape.kind in (None, "list") and is_message

    def read(self, system: str, user: str) -> tuple[Values, bool]:
        found = best_match(self._user, user, self.given)
        if self.script and not self.typed:
            found = self.script.read(user)
        in_system = best_match(self._system, system, self.given) if system else None
        return (in_system or {}) | (found or {}), found is not None


def logged_suite(
    snapshot: Snapshot, given: Shape, logs: Sequence[Path], templates: Sequence[str], providers: Providers
) -> LoggedSuite:
    fields, log = _Fields(snapshot, given, templates), Log(logs)
    logged = logged_turns(log, fields.read, with_history=bool(fields.history))
    notes: list[str] = []
    doubts: list[str] = []
    turns = _usable(logged, fields, notes, doubts)
    shown = _usual_fields(turns)
    if not shown:
        raise InputError(" ".join([_nothing_found(fields), *_skipped(logged, log)]))
    complete = [turn for turn in turns if turn.values.keys() >= shown]
    if lacking := len(turns) - len(complete):
        notes.append(f"Left out {count(lacking, 'turn')} whose prompt does not plainly show {_names(shown)}.")
    blanks = [path for path in _leaves(given) if path[0] not in fields.optional]
    blanks = [
        p for p in blanks if not any(p[: len(known)] == known or known[: len(p)] == p for known in shown)
    ]
    hider = KeyHider(providers.keys())
    cases: dict[str, Json] = {}
    hidden = 0
    for turn in complete:
        case = _case(turn, {path: _BLANKS.get(given.at(path).kind, "") for path in blanks} | turn.values)
        safe = hide_within(case, hider.hide)
        hidden += cases.setdefault(digest(safe["input"]), safe) is safe and safe != case
    if repeats := len(complete) - len(cases):
        notes.append(f"Left out {count(repeats, 'turn')} with the same input as an earlier one.")
    groups = count(len({case["group"] for case in cases.values()}), "group")
    summary = (
        f"{count(len(cases), 'case')} in {groups}. A recorded reply is no label, so a judge scores them."
    )
    warnings = [*doubts, *_warnings(fields, blanks, hidden)]
    head = _HEAD + "".join(f"# {warning}\n" for warning in warnings if warning.isprintable())
    text = "\n".join([head, *(_yaml([case]) for case in cases.values())])
    return LoggedSuite(text, (summary, *notes, *_skipped(logged, log)), tuple(warnings))


def _usable(logged: Turns, fields: _Fields, notes: list[str], doubts: list[str]) -> list[Turn]:
    """The turns that the agent can be given, with the fields that only their place in a chat supplies."""
    conversations = [list(turns.values()) for turns in logged.conversations.values()]
    usable: list[Turn] = []
    later = 0
    for turns in _users_own(conversations, fields, notes, doubts):
        first = min(turn.depth for turn in turns)
        later += sum(turn.depth > first and not fields.history for turn in turns)
        usable += [turn for turn in turns if turn.depth == first or fields.history]
    if later:
        notes.append("Only the first turn of a conversation is used, since the agent takes no `history`.")
    if earlier := [turn for turn in usable if not turn.is_logged]:
        doubts.append(
            f"The log starts within {count(len(earlier), 'conversation')}, as at {earlier[0].place}, "
            "so the case is the user's first message in the request. If that is an example, correct the case."
        )
    question = (fields.question,)
    if fields.question and not fields.typed and not any(question in turn.values for turn in usable):
        steps = {turns[0].step for turns in conversations}  # a later step's prompt is not the user's
        plain = [turn for turn in usable if not turn.is_prompt and turn.step in steps]
        if any(turn.values for turn in usable) and fields.question not in QUESTIONS:
            plain = []
        for turn in plain:
            turn.values[question] = turn.text
        openings = Counter(turn.opening for turn in plain)
        if (kinds := sum(number > 1 for number in openings.values())) > 1:
            doubts.append(
                f"The cases come from calls with {kinds} different system prompts. If some are later steps "
                "of the agent, their inputs are not a user's: delete those cases."
            )
        if plain:
            notes.append(
                f"`{fields.question}` is the user's message, whole. If the agent puts text around its input, "
                f"delete the file and say where the input is, as in {_TEMPLATE % fields.question}."
            )
    for turn in usable if fields.history else ():
        if turn.values or not turn.is_prompt:
            is_given = turn.is_prompt or question in turn.values
            last = [] if is_given else [{"role": "user", "content": turn.text}]
            turn.values.setdefault((fields.history,), turn.history + last)
    return usable


def _users_own(
    conversations: list[list[Turn]], fields: _Fields, notes: list[str], doubts: list[str]
) -> list[list[Turn]]:
    """Each conversation with one message a turn, and without the agent's examples and reminders."""
    uses = Counter(text for turns in conversations for text in {turn.text for turn in turns})
    answers = Counter(text for turns in conversations for text in {t.reply for t in turns if not t.is_logged})
    most = len(conversations) * 0.8
    found, unsure, examples = [], [], 0
    for turns in conversations:
        # Examples that are picked for each question differ, but their answers recur.
        real = [
            turn for turn in turns if turn.is_logged or not turn.reply or answers[turn.reply] < 2
        ] or turns
        examples += len({turn.depth for turn in turns}) > len({turn.depth for turn in real})
        by_turn: dict[tuple[int, str], list[Turn]] = {}
        for turn in real:
            by_turn.setdefault((turn.depth, turn.place), []).append(turn)
        chosen = []
        for row in by_turn.values():
            values = {path: value for turn in row for path, value in turn.values.items()}
            fewest = min(uses[turn.text] for turn in row)
            own = [turn for turn in row if uses[turn.text] < max(2, most, fewest + 1)]
            is_shown = (fields.question,) in values
            own = [turn for turn in own if turn.is_prompt == is_shown] or own
            if len(own) > 1 and not is_shown and fields.question and not fields.typed:
                unsure.append(own[-1].place)
            own[-1].values = values
            chosen.append(own[-1])
        found.append([turn for turn in chosen if uses[turn.text] < max(_FEWEST_ALIKE, most)] or chosen)
    if examples:
        notes.append(
            f"In {count(examples, 'conversation')}, turns whose answers recur were taken for examples."
        )
    if unsure:
        doubts.append(
            f"The user has several messages in a row in {count(len(unsure), 'turn')}, as at {unsure[0]}, "
            f"and the last was taken. If another has the input, say so, as in {_TEMPLATE % fields.question}."
        )
    return found


def _usual_fields(turns: list[Turn]) -> frozenset[FieldPath]:
    """The steps of an agent show different fields. These give the most values."""
    sets = Counter(frozenset(turn.values) for turn in turns)
    given = {
        one: len(one) * sum(n for other, n in sets.items() if other >= one)
        for one, _ in sets.most_common(100)
    }
    return max(given, key=lambda one: (given[one], len(one)), default=frozenset())


def _leaves(shape: Shape, path: FieldPath = ()) -> Iterator[FieldPath]:
    for name, inner in shape.fields.items():
        is_leaf = not inner.fields or len(path) > 5
        yield from [(*path, name)] if is_leaf else _leaves(inner, (*path, name))


def _case(turn: Turn, values: Values) -> Json:
    given: Json = {}
    for path in values:
        if not any(path[:size] in values for size in range(1, len(path))):
            holder = given
            for name in path[:-1]:
                holder = holder.setdefault(name, {})
            holder[path[-1]] = values[path]
    metadata = {"logged_at": turn.place} | ({"recorded_reply": turn.reply} if turn.reply else {})
    return {
        "input": given,
        "assert": [{"type": "as-good-as-baseline"}],
        "group": turn.group,
        "metadata": metadata,
    }


def _warnings(fields: _Fields, blanks: list[FieldPath], hidden: int) -> Iterator[str]:
    if blanks:
        yield f"The log does not show {_names(blanks)}, so each case has an empty value there. Fill it in."
    if fields.script and fields.script.clipped:
        yield f"A budget may have cut {_names(fields.script.clipped)}: cases hold only what the model saw."
    if hidden:
        yield f"What looked like a key was replaced by {HIDDEN} in {count(hidden, 'case')}."


def _nothing_found(fields: _Fields) -> str:
    names = ", ".join(fields.given.fields)
    if fields.typed:
        return "No message of the log fits --template. It must cover a whole message, and {} is any text."
    if not names:
        return "The agent reads no input, so a log has nothing to give it."
    example = _TEMPLATE % (fields.question or next(iter(fields.given.fields)))
    return f"The log does not show the agent's input ({names}). Say where a message has it, as in {example}."


def _skipped(logged: Turns, log: Log) -> Iterator[str]:
    for reason, number in logged.skipped.items():
        yield f"Left out {count(number, 'call')}: {reason}."
    for reason, number in log.skipped.items():
        yield f"Skipped {count(number, 'record')}: {reason}."
    if logged.is_sample:
        yield f"The log is large, so a sample of {count(len(logged.conversations), 'conversation')} is used."


def _names(paths: Iterable[FieldPath]) -> str:
    return ", ".join(sorted(f"`{'.'.join(path)}`" for path in paths))


class _Dumper(yaml.SafeDumper):
    """Quotes all text but plain words, so that no reader takes any of it for a number, a date or YAML."""

    def ignore_aliases(self, data: Json) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = None if re.fullmatch("[a-z][a-z_-]*", data) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data.encode(errors="replace").decode(), style)


_Dumper.add_representer(str, _Dumper.represent_str)


def _yaml(value: Json) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**9)
