"""What learning may cost."""

from statistics import fmean

from ctxopt.core.calls import Prompt
from ctxopt.experiment.measures import Estimate
from ctxopt.experiment.session import Session
from ctxopt.models.case_calls import CaseCalls
from ctxopt.playbook import roles
from ctxopt.playbook.schedule import Schedule
from ctxopt.playbook.subject import Subject

BULLET_TOKENS = 40
ROLE_TOKENS = 500  # a reflector's or curator's prompt, less the playbook and the run
_PREVIEWS = 8


async def estimate(
    session: Session,
    subject: Subject,
    schedule: Schedule,
    judged: int,
    reflector: str | None,
    max_tokens: int,
) -> Estimate:
    """As if nothing were stored, and every step brought a full set of edits and was validated twice."""
    start, caps = subject.book.tokens, session.meter.caps
    size = (start + min(max_tokens, start + schedule.steps * roles.MOST_EDITS * BULLET_TOKENS)) // 2
    filler = "word " * (size * 4 // 5)
    seen = [
        await session.evaluator.preview(subject.showing(filler), case)
        for case in schedule.learning[:_PREVIEWS]
    ]
    previews = [preview for preview in seen if preview]
    calls = fmean([preview.calls for preview in previews] or [1])
    usd = fmean([preview.usd or 0 for preview in previews] or [0])
    studied = schedule.epochs * len(schedule.learning)
    runs = (
        studied
        + (1 + 2 * schedule.steps) * len(schedule.validation)
        + 2 * sum(len(group.inputs) for group in schedule.holdout[:judged])
    )
    asked = studied + schedule.steps
    embedded = 1 + len(subject.book.bullets) + schedule.steps * roles.MOST_EDITS
    total = runs * calls + asked + embedded
    share = 1.0 if caps.calls is None else min(1.0, caps.calls / total)
    if not (previews and reflector):
        return Estimate(round(total * share), None, None, None)
    prompt, output = fmean(p.prompt_tokens for p in previews), fmean(p.output_tokens for p in previews)
    like = Prompt(reflector, "", "x" * round(4 * (ROLE_TOKENS + max(prompt, size) + output)))
    role = await CaseCalls(session.meter, dry=True).ask(like)
    priced = role.usd is not None and all(preview.usd is not None for preview in previews)
    dollars = runs * usd + asked * (role.usd or 0)
    if caps.usd is not None and dollars:
        share = min(share, caps.usd / dollars)
    return Estimate(
        round(total * share),
        round(share * (runs * prompt + asked * role.prompt_tokens)),
        round(share * (runs * output + asked * role.output_tokens)),
        share * dollars if priced else None,
    )
