"""One record to its cases, whichever tool's keys it uses."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from ctxopt.core.case import Case, Check
from ctxopt.core.jsontext import Json
from ctxopt.suite import chats, inputs, limits, promptfoo
from ctxopt.suite.assertions import Assertions
from ctxopt.suite.choices import with_choices
from ctxopt.suite.columns import ANSWERS, SPLITS, Columns
from ctxopt.suite.datasets import Datasets
from ctxopt.suite.readers.printed import printed_data
from ctxopt.suite.records import Fault, Record, as_boolean, as_text, as_typed, brief, listed, plain
from ctxopt.suite.references import is_reference
from ctxopt.suite.settings import assertion_records, stand_ins
from ctxopt.suite.turns import turn_records, turns_key
from ctxopt.suite.variables import Variables, written_vars

_UNSUPPORTED = ("providerOutput", "assertScoringFunction", "files", "setup", "sandbox")
_UNSUPPORTED_OPTIONS = ("transformVars", "postprocess", "prefix", "suffix", "storeOutputAs")
_METADATA_COLUMN = re.compile(r"(?i)__metadata:(.+?)(\[\])?")
_ANSWER_TEMPLATE = re.compile(r"\{\{\s*(expected|ideal|target)\b")
_STATING_FACTS = ("contains", "icontains", "contains-all", "icontains-all", "equals", "starts-with")


@dataclass(slots=True)
class CaseBuilder:
    contract: Mapping[str, str]
    columns: Columns
    assertions: Assertions
    datasets: Datasets
    need_checks: bool
    blank: list[str] = field(default_factory=list)  # the places of rows with no input

    def build(self, record: Record, defaults: Record | None) -> Iterator[Case]:
        """`defaults` is promptfoo's `defaultTest`. A case that has no id of its own gets an empty one."""
        if self.datasets.is_archived(record):
            return
        key, case = self._shaped(record, defaults)
        defaults = defaults if defaults is not None else case.like({})
        options = case.like({**defaults.section("options"), **case.section("options")})
        self._refuse_unsupported(case, options)
        self.assertions.within = self.assertions.transform(options) or []
        if as_boolean(options.get("disableDefaultAsserts")):
            defaults = defaults.like({**defaults, "assert": None})
        if key and not isinstance(case.get("input") or case, Record):
            cause = "beside `turns`, `input` names fields that every turn gets. Move this one into a turn."
            raise case.fault(cause, "input")
        beside = case.like({**case, "input": case.get("input") or None}) if key else case
        variants = self._variants(record, beside, defaults, options)
        threshold = (case if case.get("threshold") is not None else defaults).number("threshold", 1)
        for number, fields in enumerate(variants, 1):
            skipped = self.assertions.skipped.total()
            if key:
                turns = tuple(self._turns(record, key, fields, defaults, options))
                built = self._checked(record, case, fields, {"turns": [turn.input for turn in turns]}, None)
            else:
                turns, given = (), self._converted(fields)
                if record.is_row and all(given[name] == "" for name in self.contract or given):
                    self.blank.append(case.place())
                built = self._checked(record, case, fields, given, defaults)
            if self.need_checks and not any(
                check.weight for part in (built, *turns) for check in part.checks
            ):
                if self.assertions.skipped.total() == skipped:
                    raise self._unchecked(record, case, fields)
                self.assertions.left_out.append(case.place())
                continue
            name = case.text("id") if case.get("id") not in (None, "") else ""
            yield replace(
                built,
                id=f"{name}-{number}" if name and len(variants) > 1 else name,
                threshold=threshold,
                tags=_tags(case),
                split=_split(case),
                tools=stand_ins(case),
                group=None if case.get("group") in (None, "") else case.text("group").strip() or None,
                turns=turns,
            )

    def _shaped(self, record: Record, defaults: Record | None) -> tuple[str, Record]:
        """The key of its turns, if it has any, and the rest under the keys of a case."""
        if not defaults and (example := self.datasets.shape(record)) is not None:
            return "", example
        if defaults and chats.is_answered(record.get("messages")):
            self.assertions.note(
                "Under `defaultTest`, the agent gets all of `messages`, with the last answer."
            )
        key = turns_key(record, self.columns)
        beside = record.like({name: v for name, v in record.items() if name != key}) if key else record
        return key, self.columns.shape(beside, has_turns=bool(key))

    def _converted(self, fields: Record) -> dict[str, Json]:
        return inputs.convert(fields, self.contract, self.columns.optional)

    def _turns(
        self, record: Record, key: str, shared: Record, defaults: Record, options: Record
    ) -> Iterator[Case]:
        """`shared` are the input fields beside the turns. Every turn gets the suite's own assertions."""
        shared = shared.like({name: v for name, v in shared.items() if v != "" or not record.is_row})
        for written, turn in turn_records(record, key, self.columns):
            self._refuse_unsupported(turn, turn.like({}))
            fields, *others = self._variants(written, turn, turn.like({"vars": shared}), options)
            if others:
                raise turn.fault("a list cannot expand into several turns. Write each of them out.", "vars")
            built = self._checked(written, turn, fields, self._converted(fields), defaults)
            yield replace(built, threshold=turn.number("threshold", 1))

    def _refuse_unsupported(self, case: Record, options: Record) -> None:
        special = case.section("promptfoo")
        for holder, names in ((case, _UNSUPPORTED), (options, _UNSUPPORTED_OPTIONS)):
            for name in names:
                if holder.get(name) or as_text(special.get(name.lower(), "")).strip():
                    self.assertions.refuse_unless_skipped(name, holder)
        if "provider" in options or "rubricPrompt" in options:
            self.assertions.note(
                "promptfoo's grading options are not used: `judge` in ctxopt.yaml names the judge."
            )

    def _variants(self, record: Record, case: Record, defaults: Record, options: Record) -> list[Record]:
        """The input fields: one set, or several where promptfoo expands a list."""
        fields = case.like({})
        given = case.get("input")
        default_vars = self._vars(defaults)
        is_one_value = not isinstance(given, Record) or ("input" in self.contract and "input" not in given)
        for part in (
            self.columns.without_ignored(default_vars),
            self._vars(case),
            None if is_one_value else given,
            case.get("fields"),
        ):
            if isinstance(part, Record):
                fields.update(part)
                fields.lines.update({n: part.lines.get(n, part.line) for n in part if part.file == case.file})
        if given is not None and is_one_value:
            self._fill_only_field(case, fields)
        elif case.get("choices") is not None:
            fields["choices"] = case["choices"]
        if not self._is_promptfoo(case):
            self._note_as_typed(fields)
            return [fields]
        expanding = {} if as_boolean(options.get("disableVarExpansion")) else self._expanding(fields)
        if math.prod(map(len, expanding.values())) > limits.CASES:
            raise case.fault(f"its lists expand to over {limits.CASES:,} cases, the limit.", "vars")
        written = default_vars | written_vars(record)
        each = (
            dict(zip(expanding, values, strict=True)) for values in itertools.product(*expanding.values())
        )
        return [
            Variables(fields.like(fields | own), written, self.contract, self.assertions).resolved()
            for own in each
        ]

    def _is_promptfoo(self, case: Record) -> bool:
        return "vars" in case or "promptfoo" in case or (case.is_row and self.assertions.config is not None)

    def _note_as_typed(self, fields: Record) -> None:
        for name, value in fields.items():
            if is_reference(value):
                self.assertions.note(
                    f"The input `{name}` is a file:// address, as typed. Under `vars` it is read."
                )
            elif (
                fields.is_row
                and not self.columns.kind_of(name)
                and isinstance(value, str)
                and printed_data(value)
            ):
                self.assertions.note(
                    f"The cells of `{name}` reach the agent as text, though they look like lists or objects. "
                    "Give the agent's field a type, or save the table as JSONL or Parquet."
                )

    def _vars(self, holder: Record) -> Record:
        merged = holder.like({})
        for part in listed(holder.get("vars")):
            part = self.assertions.references.load(part, holder, "vars") if isinstance(part, str) else part
            if not isinstance(part, Record):
                raise holder.fault("`vars` must hold `name: value` entries, or name a file of them.", "vars")
            merged.update(part)
            if part.file == holder.file:
                merged.lines.update({name: part.lines.get(name, part.line) for name in part})
        return merged

    def _expanding(self, fields: Record) -> dict[str, list[Json]]:
        """promptfoo runs a list of texts as one case for each, unless the contract asks for the list."""
        return {
            name: value
            for name, value in fields.items()
            if isinstance(value, list)
            and value
            and isinstance(value[0], str)
            and not self.contract.get(name, "").startswith(("list", "json"))
        }

    def _fill_only_field(self, case: Record, fields: Record) -> None:
        choices = case.get("choices")
        if choices is not None and "choices" in self.contract:
            fields["choices"], choices = choices, None
        free = [name for name in self.contract or ["input"] if name not in fields]
        free = ["input"] if "input" in free else free
        if len(free) != 1:
            names = ", ".join(self.contract or fields)
            raise case.fault(f"`input` is one value, but the agent's fields are {names}. Name each.", "input")
        value = case["input"]
        if chats.is_chat(value) and self.contract.get(free[0], "string") == "string":
            keep = not self.assertions.skips("system")
            if len(value) > 1 and keep:
                self.assertions.note(
                    f"The messages of a case are joined into one text, the input `{free[0]}`."
                )
            value = chats.as_one_text(value, case, keep_system=keep)
        if choices is not None:
            value = with_choices(value, case, self.assertions.note)
        fields[free[0]] = value
        fields.lines[free[0]] = case.lines.get("input", case.line)

    def _checked(
        self, record: Record, case: Record, fields: Record, given: dict[str, Json], defaults: Record | None
    ) -> Case:
        """An input with its checks. Without `defaults`, they are only the case's own."""
        assertions = self.assertions
        assertions.given, assertions.test = given, partial(self._test, record, case, given, defaults)
        answers = {key: case[key] for key in ("expected", *ANSWERS) if case.get(key) not in (None, "")}
        theirs, ours = list(_cell_assertions(case.section("promptfoo"))), []
        if defaults is not None:
            theirs += assertion_records(defaults, "assert")
            ours = list(assertions.settings.assertions)
        # To promptfoo, a column called `expected` is a var for its assertions' templates.
        is_var = case.is_row and any(_ANSWER_TEMPLATE.search(as_text(r.get("value"))) for r in theirs)
        if theirs and case.is_row and answers and not is_var:
            assertions.note(
                f"The column `{next(iter(answers))}` is checked too, though to promptfoo it is only a var. "
                "If it should not be, ignore it under `columns` in ctxopt.yaml."
            )
        is_var = is_var or case.get("dataset", {}).get("is_var", False)
        checks = tuple(check for key in answers if not is_var for check in assertions.from_answer(case, key))
        records = [*assertion_records(case, "assert"), *theirs, *ours]
        checks += tuple(
            assertions.from_records(records, {"env": assertions.env} | _names(record) | answers | fields)
        )
        answer = next((case[key] for key in ("expected", *ANSWERS) if case.get(key) is not None), None)
        facts = case.texts("facts") if "facts" in case else _default_facts(case, answer, checks)
        return Case(
            "", given, checks, plain(answer), facts=facts, place=case.place(), has_own_facts="facts" in case
        )

    def _test(self, record: Record, case: Record, given: Json, defaults: Record | None) -> dict[str, Json]:
        """What promptfoo's `context["test"]` has, and a case has not."""
        metadata: dict[str, Json] = {}
        for holder in (defaults or case, case):
            metadata |= holder["metadata"] if isinstance(holder.get("metadata"), dict) else {}
        for name in record if record.is_row else ():
            if (column := _METADATA_COLUMN.fullmatch(name)) and record[name].strip():
                metadata[column[1]] = promptfoo.split_list(record[name]) if column[2] else record[name]
        written = record if "dataset" in case else written_vars(record) if self._is_promptfoo(case) else {}
        others = {name: value for name, value in written.items() if name not in given}
        test = {"metadata": metadata, "description": case.get("description"), "vars": others}
        return {key: plain(value) for key, value in test.items() if value}

    def _unchecked(self, record: Record, case: Record, fields: Record) -> Fault:
        cause = "this case has nothing to check. Give it `expected` or `assert`."
        if "dataset" in case:
            return case.fault(
                "this case has no answer. Give it one, or remove it. "
                "With no answers at all, add an `assert` to ctxopt.yaml."
            )
        if chats.is_chat(fields.get("messages")):
            return case.fault(
                f"{cause} Or end `messages` with the assistant's turn, which is then the answer."
            )
        extra = [name for name in case.section("fields") if name not in self.contract]
        if extra and not any("expected" in name.lower() and name not in fields for name in _names(record)):
            cause += f" If one of {brief(extra)} is the answer, map it under `columns` in ctxopt.yaml."
        return case.fault(cause)


def _names(record: Record) -> dict[str, Json]:
    """Templates may use a name as the file has it, even if `columns` renames or ignores it."""
    return record | written_vars(record)


def _cell_assertions(special: Record) -> Iterator[Record]:
    for name, text in special.items():
        if name.startswith("expected") and as_text(text).strip():
            record = promptfoo.cell_assertion(as_text(text).strip(), special, is_theirs=True)
            for column in ("config:__expected:threshold", f"config:__{name}:threshold"):
                if as_text(special.get(column, "")).strip():
                    record["threshold"] = special[column]
            yield record


def _default_facts(case: Record, answer: Json, checks: tuple[Check, ...]) -> tuple[str, ...]:
    if answer is None:
        answer = [check.value for check in checks if check.type in _STATING_FACTS and not check.negate]
    elif case.get("expected") is None:
        answer = listed(answer)[:1]  # the others are alternatives, not more facts
    return tuple(dict.fromkeys(_leaves(as_typed(answer))))


def _leaves(value: Json) -> Iterator[str]:
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None and (text := as_text(value).strip()).lower() not in ("", "true", "false"):
        yield text


def _tags(case: Record) -> tuple[str, ...]:
    metadata = case.get("metadata")
    holder = metadata if "tags" not in case and isinstance(metadata, Record) else case
    if isinstance(holder.get("tags"), str):
        holder = holder.like({"tags": promptfoo.split_list(holder["tags"])})
    return tuple(dict.fromkeys(holder.texts("tags")))


def _split(case: Record) -> str | None:
    if case.get("split") is None:
        return None
    if (split := SPLITS.get(case.text("split").lower())) is None:
        raise case.fault(f"`split` must be holdout or search, not {brief(case['split'])}.", "split")
    return split
