"""Decides which edits the playbook takes.

An edit that loses nothing is kept unless validation gets worse. One that would lose a bullet's advice is
tried alone, at most one a step, and kept only if validation gets better. So no reply can shrink the playbook
by its word alone.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from ctxopt.playbook import edits
from ctxopt.playbook.book import Playbook
from ctxopt.playbook.copying import Copies
from ctxopt.playbook.duplicates import Duplicates
from ctxopt.playbook.edits import Edit, Tally
from ctxopt.playbook.validation import Finding, Validation

WITNESSES = 3  # lost cases on which each edit of a failed set is tried alone
_KEPT = {"add": "added", "update": "updated", "merge": "merged", "delete": "deleted"}


class Editor:
    """`book` is within `max_tokens` at every moment."""

    def __init__(
        self, book: Playbook, max_tokens: int, validation: Validation, copies: Copies, duplicates: Duplicates
    ) -> None:
        self.book, self.max_tokens = book, max_tokens
        self.tally = Tally()
        self.harmed: list[str] = []  # texts that validation turned down
        self._validation, self._copies, self._duplicates = validation, copies, duplicates
        self._failed: dict[tuple[str, ...], Finding] = {}  # since the last edit that was kept

    def count(self, tags: Mapping[str, str], *, passed: bool | None) -> None:
        """`helpful` counts only in a run that passed, and `harmful` in one that failed. None: unknown."""
        for id, tag in tags.items():
            if (bullet := self.book.bullets.get(id)) and passed in (None, tag == "helpful"):
                helped = tag == "helpful"
                counted = replace(
                    bullet, helpful=bullet.helpful + helped, harmful=bullet.harmful + (not helped)
                )
                if (book := self.book.with_changed(counted)).tokens <= self.max_tokens:  # it may gain a digit
                    self.book = book

    async def merge_duplicates(self) -> None:
        """Of the file as it was found. Later texts are compared as they arrive."""
        book, merged = self.book, 0
        kinds: dict[Hashable, list[str]] = {}
        for bullet in self.book.bullets.values():
            earlier = kinds.setdefault(self._duplicates.kind(bullet.text), [])
            if twin := await self._duplicates.twin(bullet.text, [book.bullets[id] for id in earlier]):
                fuller = max(twin.text, bullet.text, key=len)
                book, merged = edits.applied(Edit("merge", (twin.id, bullet.id), fuller), book), merged + 1
            else:
                earlier.append(bullet.id)
        if merged and book.tokens <= self.max_tokens and (await self._try(book, must_gain=False)).passed:
            self.tally.merged += merged

    async def consider(self, proposed: Sequence[Edit]) -> None:
        safe: list[Edit] = []
        costly: list[Edit] = []
        draft = self.book
        for raw in proposed:
            # An edit may not lean on a bullet that another of the same reply adds, and which may be refused.
            if not (edits.is_sound(raw, self.book) and edits.is_sound(raw, draft)):
                self.tally.malformed += 1
            elif edit := await self._screened(raw, draft):
                changed = edits.applied(edit, draft)
                if edits.loses(edit, draft) or changed.tokens > self.max_tokens:
                    costly.append(edit)
                else:
                    safe.append(edit)
                    draft = changed
        if safe:
            await self._keep_unless_worse(safe)
        if costly:
            kept = await self._keep_if_better(costly[0])
            self.tally.unproven += len(costly) - kept

    async def _screened(self, edit: Edit, draft: Playbook) -> Edit | None:
        """None if it is refused. A rewording that comes to equal another bullet becomes a merge with it."""
        if edit.type == "delete":
            if draft.bullets[edit.ids[0]].worth < 0:
                return edit
            self.tally.unproven += 1
            return None
        if self._copies.found_in(edit.text):
            self.tally.copied += 1
            return None
        own = () if edit.type == "add" else edit.ids
        twin = await self._duplicates.twin(edit.text, [b for b in draft.bullets.values() if b.id not in own])
        idle = edit.type == "update" and draft.bullets[own[0]].text == edit.text
        if idle or (twin and (edit.type == "add" or twin.id not in self.book.bullets)):
            self.tally.duplicate += 1
            return None
        return Edit("merge", (*own, twin.id), edit.text) if twin else edit

    async def _keep_unless_worse(self, safe: list[Edit]) -> None:
        finding = await self._try(self._with(safe), must_gain=False)
        kept = safe if finding.passed else []
        if not kept and len(safe) > 1 and (lost := finding.lost[:WITNESSES]):
            # One bad edit should not take the good ones with it.
            innocent = [edit for edit in safe if await self._validation.holds(self._with([edit]).text, lost)]
            book = self._with(innocent)
            if 0 < len(innocent) < len(safe) and book.tokens <= self.max_tokens:
                kept = innocent if (await self._try(book, must_gain=False)).passed else []
        for edit in safe:
            if edit in kept:
                self._note_kept(edit)
            else:
                self.tally.worse += 1
                self.harmed.append(edit.text)

    async def _keep_if_better(self, edit: Edit) -> bool:
        if not edits.is_sound(edit, self.book):  # its bullet has been merged meanwhile
            return False
        grown = edits.applied(edit, self.book)
        book = grown.within(
            self.max_tokens, spare={b.id for b in grown.bullets.values() if b.text == edit.text}
        )
        if book.tokens > self.max_tokens or not (await self._try(book, must_gain=True)).passed:
            return False
        self.tally.dropped += len(grown.bullets) - len(book.bullets)
        self._note_kept(edit)
        return True

    async def _try(self, book: Playbook, *, must_gain: bool) -> Finding:
        if book.advice in self._failed:
            return self._failed[book.advice]
        finding = await self._validation.challenge(book.text, must_gain=must_gain)
        if finding.passed:
            self.book, self._failed = book, {}
        else:
            self._failed[book.advice] = finding
        return finding

    def _with(self, some: Sequence[Edit]) -> Playbook:
        book = self.book
        for edit in some:
            book = edits.applied(edit, book)
        return book

    def _note_kept(self, edit: Edit) -> None:
        setattr(self.tally, _KEPT[edit.type], getattr(self.tally, _KEPT[edit.type]) + 1)
