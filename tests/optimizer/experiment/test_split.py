import random
from dataclasses import replace

import pytest

from ctxopt.core.case import Case
from ctxopt.core.errors import InputError
from ctxopt.experiment.split import grouped, split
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


TOPICS = ["refund", "parcel", "invoice", "login", "voucher", "address", "password", "return"]


def tickets(copies, **fields):
    forms = ["Ticket {n}: my {topic}?", "ticket  {n}:\nMY {topic}? ", "Ticket {n},{n}00.5: my {topic}?"]
    return [
        Case(f"{topic} {n}", {"text": forms[n % 3].format(n=n, topic=topic), "order": n}, **fields)
        for topic in TOPICS
        for n in range(copies)
    ]


def test_inputs_that_differ_only_in_digits_case_or_space_are_one_group_on_one_side():
    sides = split(tickets(20), 0.4)
    groups = [*sides.search, *sides.holdout]
    assert sorted({case.id.split()[0] for case in group.cases}.pop() for group in groups) == sorted(TOPICS)
    assert {(len(group.cases), len(group.sample)) for group in groups} == {(20, 5)}
    assert "160 cases form 8 groups" in sides.notes[0]
    assert held(tickets(20)) >= held(tickets(2))


def test_a_near_copy_moves_no_case_but_its_own_twin():
    alone = tickets(1)
    assert {n for n in held([*alone, tickets(2)[1]]) if "refund" not in n} == held(alone) - {"refund 0"}


def test_templated_inputs_stay_independent_and_the_result_says_so():
    sums = [Case(str(n), {"sum": f"What is {n} {'+-*/'[n % 4]} 7?"}) for n in range(40)]
    groups, [note] = grouped(sums)
    assert len(groups) == 40
    assert "count as independent" in note


def test_a_cases_own_group_overrides_its_input():
    assert len(grouped([replace(case, group=case.id) for case in tickets(3)])[0]) == 24
    assert len(grouped([replace(case, group=case.id[0]) for case in tickets(1)])[0]) == 6


def test_a_copy_of_a_searched_case_neither_judges_nor_is_searched_against_its_pin():
    suite = [replace(case, split="search" if case.id[-1] == "0" else "holdout") for case in tickets(2)]
    sides = split(suite, 0.4)
    assert (sides.holdout, {case.split for group in sides.search for case in group.cases}) == ((), {"search"})
    assert "Not run: 8 cases" in sides.notes[1]


def test_no_name_makes_exact_copies_independent():
    copies = [
        replace(case, id=f"{case.id} {n}", group=f"{case.id} {n}") for case in tickets(1) for n in range(9)
    ]
    assert [len(group.cases) for group in grouped(copies)[0]] == [9] * 8


def test_an_input_field_called_group_with_a_few_values_is_only_an_input():
    suite = [
        replace(c, input=c.input | {"group": c.id[0] < "p"}, group=str(c.id[0] < "p")) for c in tickets(1)
    ]
    assert len(grouped(suite)[0]) == 8
