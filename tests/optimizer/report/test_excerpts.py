from hypothesis import given, settings
from hypothesis import strategies as st

from ctxopt.report.excerpts import MAX_CHANGED, MAX_CHARACTERS, diff, excerpt


def shown(old, new):
    return [(block.kind, "".join(piece.text for piece in block.pieces)) for block in diff(old, new)]


def marks(old, new):
    return [piece.text for block in diff(old, new) for piece in block.pieces if piece.kind == "changed"]


def test_lines_that_only_moved_are_marked():
    assert {kind for kind, _ in shown(["one", "two", "three"], ["three", "one", "two"])} == {
        "new",
        "same",
        "old",
    }


def test_shared_lines_are_folded_but_for_those_beside_a_change():
    same = [f"line {n}" for n in range(50)]
    blocks = list(diff([*same, "old", *same], [*same, "new", *same]))
    assert [block.kind for block in blocks] == [
        "folded",
        "same",
        "same",
        "old",
        "new",
        "same",
        "same",
        "folded",
    ]
    assert blocks[0].lines == blocks[-1].lines == 48


def test_a_change_inside_a_long_line_is_kept_and_marked():
    for words in (3000, 30_000):
        text = " ".join(f"w{n}" for n in range(words))
        old, new = [f"{text} thirty days {text}"], [f"{text} sixty days {text}"]
        assert marks(old, new) == ["thirty", "sixty"]
        assert all(len(text) < 1000 for _, text in shown(old, new))


def test_a_large_diff_is_cut_and_says_so():
    old = [f"line {n}" for n in range(20_000)]
    blocks = shown(old, [f"other {n}" if n % 9 == 0 else line for n, line in enumerate(old)])
    assert blocks[-1][0] == "rest"
    assert sum(len(text) for _, text in blocks) < 2 * MAX_CHANGED


def test_a_long_text_counts_what_is_cut():
    start, gap, end = excerpt("x" * 50_000)
    assert (len(start.text + end.text), gap.text) == (MAX_CHARACTERS, "42,000 characters left out")


LINES = st.lists(st.text("ab ", max_size=6), min_size=1, max_size=12)


@settings(derandomize=True, deadline=None)
@given(LINES, LINES)
def test_both_texts_can_be_read_back_from_the_diff(old, new):
    for lines, other in ((old, "new"), (new, "old")):
        assert "\n".join(text for kind, text in shown(old, new) if kind != other) == "\n".join(lines)
