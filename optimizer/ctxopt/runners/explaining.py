"""What a runner can add to a failure or a refusal, since it knows the agent's calls and sources."""

import re
from dataclasses import replace

from ctxopt.core.calls import EMPTIED
from ctxopt.core.errors import CtxoptError, InputError, RefusedOption
from ctxopt.core.files import shown
from ctxopt.core.outcome import Outcome
from ctxopt.core.snapshot import Snapshot
from ctxopt.models.formats.vendors import OPTIONS


def with_cause(outcome: Outcome) -> Outcome:
    if (
        outcome.failure
        and outcome.calls
        and outcome.calls[-1].emptied
        and "max_output" not in outcome.failure
    ):
        return replace(outcome, failure=outcome.failure + EMPTIED)
    return outcome


def with_place(problem: CtxoptError, snapshot: Snapshot) -> CtxoptError:
    """A refused option, with the lines that set it. The gateway does not see where a request was made."""
    if not isinstance(problem, RefusedOption):
        return problem
    names = {problem.option, *(o.setting for o in OPTIONS if o.field == problem.option and o.setting)}
    sets = re.compile(rf"\b({'|'.join(names)})[\"']?\s*[=:]")
    places = [
        f"{shown(path)}:{number}"
        for path, source in snapshot.sources.items()
        for number, line in enumerate(source.split("\n"), 1)
        if sets.search(line)
    ]
    where = ", ".join(places[:5]) or f"{shown(snapshot.entry)} (by a library's default)"
    return InputError(
        f"{where}: {problem} The agent did not ask again without it. Remove it, or choose another model; "
        "if the server has changed, --fresh asks it again."
    )
