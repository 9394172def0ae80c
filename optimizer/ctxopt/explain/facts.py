"""Whether a value holds a fact: word for word, or in words so close that it may."""

import json
import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence

from ctxopt.core.case import Case
from ctxopt.core.jsontext import Json, keys, number

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # scripts matched by the character
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # their vowel signs are no letters to `re`
_MINUS = r"(?:(?<![\w-])-(?=\d))?"
_WORD = re.compile(rf"[{_UNSPACED}]|{_MINUS}(?:[^\W_{_UNSPACED}]+|[{_INDIC}]+)+(?:(?<=\d)\.\d+)*(?:\+\+|#)?")
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_STAMPS = {"id", "created_at", "updated_at"}  # of a memory's record; their digits would match by chance
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}(?!\d))")
_FILLERS = re.compile(
    "a|an|and|are|as|at|be|by|for|from|has|have|in|is|it|its|of|on|or|s|that|the|to|was|were|with|you|your"
)
_ENDING = re.compile(r"(?<=[^\W\d]{3})(?:ing|ed|es|e|s)$|(?<=\d)[a-z]{1,3}$|(?<=\d)\.0+$|(?<=\.[1-9])0+$")
_SHORT = 2  # words, up to which a text may well hold a fact by chance
_LONGEST_LABEL = 60  # characters
_NUMERALS = "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_DIGITS = {word: str(n) for n, word in enumerate(_NUMERALS.split("|"))}
_DIGITS |= {word: f"{n}0" for n, word in enumerate(_TENS.split("|"), 2)}


def parts(value: Json) -> Iterator[Json]:
    """The value and all inside it, keys too, in the order of a prompt. What is met twice is read once."""
    stack, seen = [value], set()
    while stack:
        yield (value := stack.pop())
        if isinstance(value, list | dict) and id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, dict):
                names = ["record"] if "record" in value and value.keys() >= _STAMPS else keys(value)
                value = [part for key in names for part in (key, value[key])]
            stack += reversed(value)


def leaves(value: Json) -> Iterator[Json]:
    return (part for part in parts(value) if not isinstance(part, list | dict))


def unescaped(text: str) -> str:
    """Text is often JSON, as a file's or a reply's body is, where `\\n` would join the next word."""
    return _ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)


class Prepared(str):
    """A large value's text, made ready once for the facts of many cases."""


def prepare(value: Json) -> Prepared:
    return Prepared(_text(value))


def _text(value: Json) -> str:
    if isinstance(value, Prepared):
        return value
    text = " ".join(
        leaf if isinstance(leaf, str) else str(leaf) if isinstance(leaf, bool) else number(leaf)
        for leaf in leaves(value)
        if isinstance(leaf, str | int | float)
    )
    # Both readings, since the backslash may as well be a path's.
    return _folded(f"{text} {unescaped(text)}" if "\\" in text else text)


def _folded(text: str) -> str:
    return _THOUSANDS.sub("", unicodedata.normalize("NFKC", text).casefold().replace("\u2212", "-"))


def _stem(word: str) -> str:
    return _DIGITS.get(word) or _ENDING.sub("", word)


def _stems(value: Json) -> set[str]:
    return {_stem(word) for word in _WORD.findall(_text(value)) if not _FILLERS.fullmatch(word)}


class Fact:
    """Letter case, spacing and punctuation are ignored; words must be whole, so `34` is not in `1934`."""

    def __init__(
        self, text: str, expected: Json = None, *, is_answer: bool = False, labels: Sequence["Fact"] = ()
    ) -> None:
        """`is_answer`: the case named no facts. `labels` are those of the suite, if this is one of them."""
        self.text, self.is_answer, self.is_label = text, is_answer, bool(labels)
        self._labels = labels
        plain = Prepared(_folded(text))
        self._words: list[str] = _WORD.findall(plain)
        self._phrase = f" {' '.join(self._words)} "
        self._longest = max(self._words, key=len, default=plain)
        self._stems = _stems(plain)
        self.short = len(self._words) <= _SHORT
        fields = expected if isinstance(expected, dict) else {}
        self._fields = [name for name in fields if self._stems & _stems(fields[name])] or list(fields)
        # The case's answer, where the fact is a sentence around it.
        shared = self._stems & _stems(list(fields.values()) or expected)
        self._answer = shared if shared != self._stems else set()
        self._essential = self._answer | {stem for stem in self._stems if stem.lstrip("-")[0].isdigit()}

    def part_of(self, result: Json) -> Json:
        """The fields of a result that need this fact; all of it, if the case does not say."""
        fields = result if isinstance(result, dict) else {}
        return [fields[name] for name in self._fields if name in fields] or result

    def within(self, value: Json) -> bool:
        """A value that has other labels too, as a list of the choices does, does not tell which is right."""
        text = _text(value)
        if self._longest not in text:
            return False
        words = f" {' '.join(_WORD.findall(text))} "
        rivals = (
            other._phrase for other in self._labels if other._words and other._phrase not in self._phrase
        )
        return not self._words or (self._phrase in words and not any(rival in words for rival in rivals))

    def resembles(self, value: Json, share: float) -> bool:
        """Whether that share of its words stand together, with its numbers and the answer among them."""
        text = _text(value)
        # A stem starts its word, unless it stands for a numeral such as `thirty`.
        present = {stem for stem in self._stems if stem in text or stem in _DIGITS.values()}
        if len(present) < share * len(self._stems) or not present >= self._essential:
            return False
        window: deque[tuple[int, str]] = deque()
        counts: Counter[str] = Counter()
        for position, word in enumerate(_WORD.findall(text)):
            if (stem := _stem(word)) in self._stems:
                window.append((position, stem))
                counts[stem] += 1
                while position - window[0][0] > 2 * len(self._words) + 2:
                    counts -= Counter([window.popleft()[1]])
                if len(counts) >= share * len(self._stems) and counts.keys() >= self._essential:
                    return True
        return False

    def answered_by(self, value: Json) -> bool:
        """Whether the value gives the answer without the sentence around it."""
        return bool(self._answer) and self._answer <= _stems(value)


class SuiteFacts:
    """An expected text is a label where the cases share a few short ones between them."""

    def __init__(self, cases: Sequence[Case]) -> None:
        answers: dict[int, list[str]] = defaultdict(list)  # by place among the expected fields
        for case in cases:
            for place, text in enumerate(() if case.has_own_facts else case.facts):
                answers[place].append(text)
        self._labels = {
            place: [Fact(text) for text in distinct]
            for place, texts in answers.items()
            if 1 < len(distinct := sorted(set(texts))) <= len(texts) / 2
            and max(map(len, distinct)) <= _LONGEST_LABEL
        }

    @property
    def has_labels(self) -> bool:
        return bool(self._labels)

    def of(self, case: Case) -> list[Fact]:
        if case.has_own_facts:
            return [Fact(text, case.expected) for text in case.facts]
        return [
            Fact(text, case.expected, is_answer=True, labels=self._labels.get(place, ()))
            for place, text in enumerate(case.facts)
        ]
