"""Rows and flat objects to the shape of a case: what each column or key means."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache

from ctxopt.core.jsontext import Json
from ctxopt.suite.promptfoo import cell_assertion
from ctxopt.suite.readers.documents import parse_json
from ctxopt.suite.readers.printed import looks_printed, printed_data
from ctxopt.suite.records import Fault, Record, brief, closest

OURS = ("id", "input", "expected", "assert", "facts", "tags", "split", "tools")
ANSWERS = ("ideal", "target")
# Keys beside an `input` or `vars`. In a flat row these are input fields, like any other.
THEIRS = (
    *("vars", "threshold", "description", "metadata", "options", "choices"),
    *("provider", "providers", "prompts", "providerOutput", "assertScoringFunction"),
    *("files", "setup", "sandbox"),
)
SPLITS = {"holdout": "holdout", "test": "holdout", "search": "search", "train": "search"}
_NOT_INPUTS = ("ignore", "expected", *ANSWERS)
_MEANS_IGNORE = re.compile(
    r"(?i)(ignor|skip|drop|omit|exclud|remov|hid|unus|delet|discard)(e|en|den|p?ed|t?ed|ing)?|none|null|false|no|-"
)
_HOLDERS = ("input", "vars")
KEYS = (*OURS, *ANSWERS, *THEIRS)
_PROMPTFOO = re.compile(
    r"__(?:(expected\d*|config:.+|prefix|suffix|provideroutput)|(description|threshold)|metric|metadata.*)"
)


@lru_cache(maxsize=1024)
def fold(name: str) -> str:
    """Names that differ only in letter case, spaces, hyphens and underscores are one."""
    return re.sub(r"[\s_-]+", "", name).casefold()


class Columns:
    def __init__(self, renames: Record, inputs: Mapping[str, str], optional: Mapping[str, str]) -> None:
        """`optional` are the fields that the agent takes, but can do without."""
        self.inputs, self.optional = inputs, optional
        self.renames = {fold(theirs): ours for theirs, ours in renames.items()}
        self.nested = [name.split(".") for name in renames if "." in name]
        self.nested += [[holder, name] for name in renames for holder in _HOLDERS]
        self.fields = {fold(field): field for field in inputs}
        self.used: set[str] = set()  # the renames that applied, folded
        self.passed_over: set[str] = set()  # keys of other tools' samples
        self.notes: set[str] = set()
        self._plans: dict[tuple[bool, bool, tuple[str, ...]], dict[str, str]] = {}
        self._written = renames
        self._unmapped: set[str] = set()  # columns that reach the agent, though its contract lacks them
        for theirs, ours in renames.items():
            self._check_rename(theirs, ours)

    def _check_rename(self, theirs: str, ours: str) -> None:
        """Any other word names an input field, so a slip would show the column to the agent."""
        if self._meaning(ours, (*KEYS, "group", "turns", "ignore")) or fold(theirs) == fold(ours):
            return
        head = ours.partition(".")[0]
        close = "ignore" if _MEANS_IGNORE.fullmatch(ours) else closest(head, _NOT_INPUTS, cutoff=0.8)
        if close := close or ("expected" if head.lower().startswith("expect") else None):
            raise self._written.fault(
                f"{brief(ours)} would give the column {brief(theirs)} to the agent, as an input field. "
                f"Did you mean `{close}`? If not, write `input.{ours}`.",
                theirs,
            )
        if self.inputs and ours not in (*self.optional, "messages"):
            self.notes.add(
                f"`columns` makes {brief(theirs)} the input `{ours}`, which the agent's contract lacks."
            )

    def unused(self) -> list[str]:
        """The names under `columns` that no case has. Raises Fault for a misspelt one to ignore."""
        unused = [name for name in self._written if fold(name) not in self.used]
        for name in unused:
            if self._written[name].lower() == "ignore" and (
                close := closest(name, self._unmapped, cutoff=0.8)
            ):
                cause = f"no case has {brief(name)}, and {brief(close)} would reach the agent."
                raise self._written.fault(f"{cause} Did you mean that? If not, remove this entry.", name)
        return unused

    def kind_of(self, name: str) -> str:
        """A column's type in the contract, `ignore`, or nothing."""
        ours = self.renames.get(fold(name), name)
        if fold(name) in self.renames and ours.lower() == "ignore" and "ignore" not in self.fields:
            return "ignore"
        return self.inputs.get(self.fields.get(fold(ours), ""), self.optional.get(ours, ""))

    def without_ignored(self, record: Record) -> Record:
        ignored = {name for name in record if self.kind_of(name) == "ignore"}
        self.used.update(map(fold, ignored))
        return record.like({name: value for name, value in record.items() if name not in ignored})

    def known(self, name: str) -> bool:
        """Whether a cell reads as a column's name."""
        name = name.strip()
        if len(name) > 200:
            return False
        head = name.lower().partition(".")[0]
        is_ours = head in (*OURS, *ANSWERS) or _PROMPTFOO.fullmatch(name.lower()) is not None
        return is_ours or fold(name) in self.fields or fold(name) in self.renames

    def shape(self, record: Record, *, has_turns: bool = False) -> Record:
        """The record under the keys of a case. Input fields that stood on their own are under `fields`,
        and promptfoo's special columns under `promptfoo`.
        """
        record = self.lift(record)
        is_flat = not (has_turns or any(self._holds_inputs(name, value) for name, value in record.items()))
        layout = (record.is_row, is_flat, tuple(record))
        if layout not in self._plans:
            self._plans[layout] = self._plan(record, is_flat=is_flat)
        case = Record(record.file, record.line, is_row=record.is_row)
        for meaning, name in self._plans[layout].items():
            key = meaning.partition(".")[0]
            if name in record.lines:
                case.lines.setdefault(key, record.lines[name])
            if record.is_row and key not in ("input", "fields", "promptfoo") and not record[name].strip():
                continue
            _assign(case, meaning, _from_cell(meaning, record, name) if record.is_row else record[name])
            if meaning == "fields.id" and name.lower() == "id" and "id" not in self.renames:
                case.setdefault("id", record[name])
            # Among a row's inputs `group` stays one of them, since an agent may read it.
            if name.lower() == "group" and meaning.lower() == "fields.group" and "group" not in self.fields:
                case.setdefault("group", None if isinstance(record[name], list | dict) else record[name])
        return case

    def _holds_inputs(self, name: str, value: Json) -> bool:
        """Whether a key is the case's `input` or `vars`, and not a field that the agent calls so."""
        if name.lower() not in _HOLDERS:
            return False
        return fold(name) not in self.fields or not isinstance(value, str)

    def lift(self, record: Record) -> Record:
        """Nested keys that `columns` names, such as `meta.intent` or a var, move to the top."""
        for steps in self.nested:
            value: Json = record
            for step in steps:
                value = value.get(step) if isinstance(value, dict) else None
            if value is not None:
                name = ".".join(steps)
                record = _without(record, steps)
                record[name if fold(name) in self.renames else steps[-1]] = value
        return record

    def _plan(self, record: Record, *, is_flat: bool) -> dict[str, str]:
        """Which of the record's keys gives each key of the case, or each `KEY.FIELD`."""
        self.used.update(fold(name) for name in record if fold(name) in self.renames)
        names = {name: self.renames.get(fold(name), name) for name in record}
        has_expected = any(ours.lower().lstrip("_").startswith("expected") for ours in names.values())
        reserved = (*OURS, *(() if has_expected else ANSWERS)) if is_flat else KEYS
        if is_flat and self.inputs and "input" in names.values() and "input" not in self.fields:
            reserved = (*reserved, "choices")
        is_capitalised = any(name.startswith(("Expected", "EXPECTED")) for name in record)
        # Inspect and OpenAI evals pass over a sample's other keys.
        is_sample = not is_flat and not record.is_row and any(key in ANSWERS for key in names.values())
        plan: dict[str, str] = {}
        for name, ours in names.items():
            if fold(name) in self.renames:
                meaning = self._meaning(ours, (*KEYS, "group", "ignore")) or f"fields.{ours}"
            elif name in (*KEYS, "group") and not is_flat and not record.is_row:
                meaning = name
            elif not (meaning := self._meaning(name, reserved)):
                if is_sample and not closest(name, KEYS, cutoff=0.8):
                    self.passed_over.add(name)
                    continue
                self._check_field(record, name, is_flat=is_flat)
                self._unmapped.add(name)
                # No contract spells this field, so `Question,Expected` is read as `question,expected`.
                lower = is_capitalised and (name.istitle() or name.isupper())
                meaning = f"fields.{name.lower() if lower else name}"
                if lower and not self.inputs:
                    self.notes.add("The header is capitalised, so its input fields are named in lower case.")
            if meaning in plan:
                raise record.fault(f"{brief(name)} gives a value that another key gives. Remove one.", name)
            if meaning != "ignore":
                plan[meaning] = name
        return plan

    def _meaning(self, name: str, reserved: tuple[str, ...]) -> str:
        head, dot, rest = (part.strip() for part in name.partition("."))
        if dot and head.lower() in _HOLDERS:
            return f"fields.{self.fields.get(fold(rest), rest)}"
        if dot and head.lower() == "expected":
            return f"expected.{rest}"
        if match := _PROMPTFOO.fullmatch(name.lower()):
            return f"promptfoo.{match[1]}" if match[1] else match[2] or "ignore"
        if fold(name) in self.fields and name.lower() != "expected":
            return f"fields.{name if name in self.inputs else self.fields[fold(name)]}"
        return next((key for key in reserved if key.lower() == name.lower()), "")

    def _check_field(self, record: Record, name: str, *, is_flat: bool) -> None:
        """A misspelt `expected` must not pass for an input field: the model might see the answer."""
        if not is_flat and not record.is_row:
            close = closest(name, (*KEYS, "group", "turns"), cutoff=0.75)
            advice = f"Did you mean `{close}`? If not, map" if close else "Map"
            advice += " or ignore it under `columns` in ctxopt.yaml."
            raise record.fault(f"{brief(name)} is not a key of a case. {advice}", name)
        words = ("expected", "__expected") if record.is_row else ("expected", "input", "assert", "vars")
        nested = record.is_row or isinstance(record[name], list | dict)
        close = closest(name.partition(".")[0], words if nested else ("expected",), cutoff=0.8)
        if close or name.startswith("__"):
            raise record.fault(
                f"{brief(name)} is not a key of a case. {f'Did you mean `{close}`? ' if close else ''}"
                f"If it is an input field, call it `input.{name}`.",
                name,
            )


def _without(record: Record, steps: list[str]) -> Record:
    """A copy without a nested key, and without the mappings that this leaves empty."""
    copy = record.like(record)
    if steps[1:]:
        copy[steps[0]] = _without(record[steps[0]], steps[1:])
    if not steps[1:] or not (copy[steps[0]] or steps[0] in _HOLDERS):
        del copy[steps[0]]
    return copy


def _from_cell(meaning: str, row: Record, name: str) -> Json:
    """Cells are text. Those that stand for a list or a mapping hold JSON, or for tags a plain list."""
    text = row[name].strip()
    is_json = re.match(r'\[\s*["{\]]|\{\s*"', text) is not None
    # An input or an answer may be code, such as [1, 2].
    printed = r"\[\s*\{" if meaning == "input" else r"\[\s*(['n]|array)" if meaning in ANSWERS else ""
    # A cell that only begins and ends with brackets, such as `[1] Returns take 30 days [policy]`, is text.
    is_list = not re.match(r"\[[^]\['\"]*\]\s*\S", text)
    is_json |= is_list and looks_printed(text) and re.match(printed, text) is not None
    if is_json and meaning in ("tags", "facts", "tools", "assert", "choices", "vars", "input", *ANSWERS):
        try:
            return cell_json(row, name)
        except Fault:
            if meaning != "input":
                raise
    if meaning == "tags":
        return re.split("[,;|\n]", text)
    if meaning == "choices":  # as Inspect splits them
        return text.rstrip(", ").split("," if "," in text else None)
    if meaning == "facts":
        return text.splitlines()
    return [cell_assertion(text, row)] if meaning == "assert" else row[name]


def cell_json(row: Record, name: str) -> Json:
    """JSON, or a list or a dict as pandas writes it."""
    try:
        values = parse_json(row[name], row.file, row.line)
    except Fault as fault:
        if (data := printed_data(row[name])) is not None:
            return parse_json(json.dumps(data), row.file, row.line)[0]
        if looks_printed(row[name]) and re.search(r"'|\.\.\.|\bnan\b|\w\(", row[name]):
            raise row.fault(
                f"column {brief(name)} holds a list as Python prints it, which cannot be read back whole. "
                "Save the table with `to_parquet`, or with `to_json(orient='records', lines=True)`."
            ) from None
        raise row.fault(f"in column {brief(name)}, {fault.cause}") from None
    if len(values) != 1:
        raise row.fault(f"column {brief(name)} must hold one JSON value.")
    return values[0]


def _assign(case: Record, meaning: str, value: Json) -> None:
    key, _, field = meaning.partition(".")
    if key in case and not (isinstance(case[key], Record) and (field or isinstance(value, Record))):
        raise case.fault(f"give `{key}` or `{key}.FIELD`, not both.", key)
    if field or isinstance(value, Record):
        # A new mapping, since the one that was read may be shared through an alias.
        holder: Record = case.get(key, (case if field else value).like({}))
        holder.update({field: value} if field else value)
        case[key] = holder
    else:
        case[key] = value
