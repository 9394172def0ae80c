"""The names that people give to what an agent is asked."""

import re

QUESTIONS = ("question", "query", "message", "input", "prompt", "request", "task", "text")  # likeliest first
_TASKS = frozenset(("question", "query", "request", "task", "goal", "instruction", "instructions"))
# Elsewhere, these may as well name a reply or a note.
_IN_THE_INPUT = _TASKS | {*QUESTIONS, "q", "ticket", "issue", "problem", "topic", "subject", "utterance"}


def names_the_task(name: str, *, in_input: bool = True) -> bool:
    """By its last word, as in `user_question`, `userQuestion` or `input.question`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    return bool(words) and words[-1].lower() in (_IN_THE_INPUT if in_input else _TASKS)
