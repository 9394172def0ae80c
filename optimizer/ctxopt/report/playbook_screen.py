"""The screen that ends `playbook learn` and `playbook prune`."""

from ctxopt.core.wording import count
from ctxopt.playbook.result import Learning, PlaybookRecord
from ctxopt.report import figures, terminal
from ctxopt.report.console import brief, say


def show(record: PlaybookRecord) -> None:
    found = record.judgement
    terminal.verdict(record, found.verdict, found.reason)
    if found.verdict is None:
        terminal.scores("", [("running", found.after)], None)
    elif sides := [(name, side) for name, side in (("before", found.before), ("after", found.after)) if side]:
        terminal.scores("holdout" if found.on_holdout else "seen cases", sides, found.comparison)
    if record.effects:
        _effects(record)
    say()
    terminal.sentence(f"Playbook: {record.after}; it had {record.before}.")
    if record.learning:
        _edits(record.learning)
    terminal.sentence(f"Stopped: {record.with_advice(record.stopped, record.stopped_reason)}")
    terminal.footer(record.about, record.notes)


def _effects(record: PlaybookRecord) -> None:
    rows = [
        (
            effect.id,
            figures.gain(effect.gain),
            figures.tokens(effect.tokens if record.about.metered else None),
            "drop" if effect.removed else "keep",
            brief(effect.text, 50),
        )
        for effect in sorted(record.effects, key=lambda effect: -effect.gain.mean)
    ]
    say()
    terminal.table([("bullet", "estimated points", "tokens", "", ""), *rows])


def _edits(learning: Learning) -> None:
    tally = learning.edits
    kept = {"added": tally.added, "updated": tally.updated, "merged": tally.merged, "deleted": tally.deleted}
    refused = {
        "made validation worse": tally.worse,
        "repeated a bullet": tally.duplicate,
        "copied a case's answer": tally.copied,
        "would have lost advice for no gain": tally.unproven,
        "malformed": tally.malformed,
    }
    for title, counts in (("Edits kept", kept), ("Edits refused", refused)):
        listed = ", ".join(f"{number:,} {what}" for what, number in counts.items() if number)
        terminal.sentence(f"{title}: {listed or 'none'}.")
    if tally.dropped:
        terminal.sentence(
            f"Dropped for --max-tokens {learning.max_tokens}: {count(tally.dropped, 'bullet')}."
        )
    if tally.unreadable:
        replies = count(tally.unreadable, "reply", "replies")
        terminal.sentence(
            f"Unreadable: {replies} from {learning.reflector}. --reflector names another model."
        )
