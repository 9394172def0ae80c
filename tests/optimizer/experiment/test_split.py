import random
from dataclasses import replace

import pytest

from ctxopt.core.case import Case
from ctxopt.core.errors import InputError
from ctxopt.experiment.split import split
from support.searches import cases


def held(suite, share=0.4):
    return {case.id for group in split(suite, share).holdout for case in group.cases}


def test_a_case_keeps_its_side_when_others_are_added_or_reordered():
    more = cases(1000)
    random.Random(0).shuffle(more)
    assert held(cases(100)) == {name for name in held(more) if int(name) < 100}
    assert 360 < len(held(more)) < 440
    assert split(more, 0.4) == split(cases(1000), 0.4)


def test_duplicates_stay_together_whatever_the_order_of_their_fields():
    suite = [Case(f"{n}a", {"x": n, "y": 1}) for n in range(30)]
    suite += [Case(f"{n}b", {"y": 1, "x": n}) for n in range(30)]
    sides = split(suite, 0.4)
    assert [len(group.cases) for group in (*sides.search, *sides.holdout)] == [2] * 30


def test_a_pin_decides_the_side_unless_there_is_no_holdout():
    suite = [replace(case, split="holdout" if int(case.id) < 3 else "search") for case in cases(20)]
    assert (held(suite), held(suite, 0)) == ({"0", "1", "2"}, set())


def test_one_input_pinned_to_both_sides_is_refused_with_its_place():
    suite = [Case("a", {"x": 1}, split="search"), Case("b", {"x": 1}, split="holdout", place="cases.yaml:9")]
    with pytest.raises(InputError, match=r"cases\.yaml:9.*one side"):
        split(suite, 0.4)
