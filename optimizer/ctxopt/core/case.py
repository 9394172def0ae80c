"""A case: one input, and what a good result is."""

from dataclasses import dataclass, field, replace

from ctxopt.core.jsontext import Json


@dataclass(frozen=True, slots=True)
class Check:
    """One assertion. Each field named under `expected` becomes one too."""

    type: str  # without the `not-`
    value: Json = None
    path: str | None = None  # a field of the result; None for the whole result, or its only field
    negate: bool = False
    weight: float = 1.0
    threshold: float | None = None
    config: dict[str, Json] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class StandIn:
    """The result to give in place of a tool call."""

    call: str  # "Tool.method", or "Tool" for every method
    result: Json
    when: Json = None  # if given, the call's first argument must hold these fields


@dataclass(frozen=True, slots=True)
class Case:
    id: str  # unique in its suite
    input: dict[str, Json]
    checks: tuple[Check, ...] = ()
    expected: Json = None  # as written, for showing; `checks` is what scores
    threshold: float | None = None  # the score at which the case passes; None: when every check does
    facts: tuple[str, ...] = ()  # what the model must see
    tags: tuple[str, ...] = ()
    split: str | None = None  # "holdout" or "search" pins the case to that side
    tools: tuple[StandIn, ...] = ()
    place: str = ""  # FILE:LINE, for messages
    group: str | None = None  # cases of one name are one piece of evidence; None: the input decides
    # Played in order, in one state; each has its own input and checks. The case's `input` then lists their
    # inputs under "turns", and its `checks` are on the whole conversation.
    turns: tuple["Case", ...] = ()
    has_own_facts: bool = False  # False: `facts` is the expected text

    def without_checks(self) -> "Case":
        turns = tuple(turn.without_checks() for turn in self.turns)
        return replace(self, checks=(), expected=None, threshold=None, turns=turns)
