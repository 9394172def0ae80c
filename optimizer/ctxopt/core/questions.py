"""The names that people give to what an agent is asked."""

import re

QUESTIONS = ("question", "query", "message", "input", "prompt", "request", "task", "text")  # likeliest first
_TASKS = frozenset(("question", "query", "request", "task", "goal"))
# Elsewhere, these may as well name a reply or a note.
_IN_THE_INPUT = _TASKS | {"message", "prompt", "q", "ticket", "utterance"}


def names_the_task(name: str, *, in_input: bool = True) -> bool:
    return last_word(name) in (_IN_THE_INPUT if in_input else _TASKS)


def last_word(name: str) -> str:
    """`question`, of `user_question` or `userQuestion`."""
    return "".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)[-1:]).lower()
