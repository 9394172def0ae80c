"""The curator's edits. Code applies them, and says which of them would lose something."""

from dataclasses import dataclass, replace
from typing import Literal

from ctxopt.playbook.book import Playbook
from ctxopt.playbook.wording import words

FEWEST_WORDS = 3
MOST_REPEATS = 3  # of the average word; more is a model caught in a loop
LONGEST = 600  # characters
KEPT_SHARE = 2 / 3  # of a bullet's words, for a rewording to count as the same advice


@dataclass(frozen=True, slots=True)
class Edit:
    type: Literal["add", "update", "merge", "delete"]
    ids: tuple[str, ...] = ()
    text: str = ""
    section: str = ""


@dataclass(slots=True)
class Tally:
    """Each proposed edit is counted once, in one of the first nine fields."""

    added: int = 0
    updated: int = 0
    merged: int = 0  # by the curator, or as near-duplicates
    deleted: int = 0
    duplicate: int = 0  # said what a bullet already says
    copied: int = 0  # copied a case's answer
    malformed: int = 0
    worse: int = 0  # validation cases got worse
    unproven: int = 0  # would have lost a bullet's advice, and showed no gain
    dropped: int = 0  # bullets, for --max-tokens
    unreadable: int = 0  # replies of the reflector or the curator


def is_sound(edit: Edit, book: Playbook) -> bool:
    """Whether it names bullets that exist, as many as its type takes, and brings a usable text."""
    named = len(edit.ids) if edit.type != "add" else 0
    if named and not book.bullets.keys() >= set(edit.ids):
        return False
    if edit.type == "delete":
        return named == 1
    said = words(edit.text)
    usable = len(edit.text) <= LONGEST and len(set(said)) >= max(FEWEST_WORDS, len(said) / MOST_REPEATS)
    return usable and {"add": True, "update": named == 1, "merge": named > 1}[edit.type]


def loses(edit: Edit, book: Playbook) -> bool:
    """Whether some bullet's advice would be gone."""
    if edit.type in ("add", "delete"):
        return edit.type == "delete"
    kept = set(words(edit.text))
    origins = [set(words(text)) for id in edit.ids for text in book.bullets[id].origins]
    return any(len(origin & kept) < KEPT_SHARE * len(origin) for origin in origins)


def applied(edit: Edit, book: Playbook) -> Playbook:
    """A merge keeps the id that comes first in the file, and sums the counters."""
    if edit.type == "add":
        return book.with_new(edit.section, edit.text)
    if edit.type == "delete":
        return book.without(edit.ids)
    members = [bullet for bullet in book.bullets.values() if bullet.id in edit.ids]
    origins = tuple(text for member in members for text in member.origins)
    merged = replace(
        members[0],
        helpful=sum(member.helpful for member in members),
        harmful=sum(member.harmful for member in members),
        text=edit.text,
        origins=(edit.text,) if loses(edit, book) else origins,
    )
    return book.with_changed(merged).without({member.id for member in members[1:]})
