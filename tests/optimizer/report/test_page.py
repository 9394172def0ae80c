import re
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest

from ctxopt.report.charts import Axis
from ctxopt.report.outline import outline
from ctxopt.report.page import page
from ctxopt.report.tags import by_tag
from support.chromium import CHROMIUM, measure
from support.reports import enlarged, latest, regress_with_markup, write_cases
from support.shop import AGENT, case, ctxopt


@pytest.fixture
def searched(shop):
    write_cases(case(n) | {"tags": [case(n)["expected"]["colour"]]} for n in range(40))
    ctxopt("search", "agent.as", "--fixtures", "evals")
    Path("agent.as").write_text(AGENT)
    return latest()


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_in_chromium_the_page_is_legible_and_inert_at_any_width_in_either_scheme(searched, server, tmp_path):
    # Without its content policy, so that only escaping stands between the markup and the browser.
    awkward = re.sub('<meta http-equiv="Content-Security-Policy".*', "", page(regress_with_markup(server)[0]))
    views = [
        {"html": text, "width": width, "scheme": scheme}
        for text, width, scheme in product([page(searched), awkward], [340, 1200], ["light", "dark"])
    ]
    for view, seen in zip(views, measure(views, tmp_path), strict=True):
        assert (seen["overflow"], seen["spilt"], seen["fetched"]) == (0, [], [])
        assert (seen["dark"], seen["beside"]) == (view["scheme"] == "dark", view["width"] > 800)
        assert seen["contrast"] >= 4.5
        assert seen["smallest"] >= 12
        assert seen["title"].endswith("ctxopt")
        assert not {"script", "img"} & set(seen["tags"])
        if view["html"] is awkward:
            assert "<script>document.title='ran'</script>" in seen["text"]
            assert "&amp; ]]> {{ 7 * 7 }}" in seen["text"]
        else:
            none, _, record, *_ = seen["dots"]
            assert record - none > 100


def test_a_search_has_its_sections_in_reading_order_and_every_judged_case(searched):
    text = page(searched)
    assert re.findall(r'<section id="(\w+)"', text) == (
        ["changes", "totals", "worse", "notes", "effects", "front", "tags", "better", "passing", "record"]
    )
    assert sorted(re.findall(r"<summary><code>(.*?)</code>", text)) == sorted(searched.result.judged)
    assert re.search(r'<pre class="new">[^<]*order \d+ is green', text)
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:href|src)="(.*?)"', text))
    tags, others = by_tag(outline(searched).rows)
    assert [(tag.name, tag.scores) for tag in tags[:2]] == [("red", [1, 1]), ("black", [0, 1])]
    assert (sum(tag.cases for tag in tags), others) == (len(searched.result.judged), 0)
    assert 'id="front"' not in page(replace(searched, about=replace(searched.about, metered=False)))


def test_at_10_000_cases_the_page_is_under_5_mb_and_states_its_subset(shop, server):
    text = page(enlarged(regress_with_markup(server)[0], 10_000))
    assert len(text.encode()) < 5_000_000
    stated = re.findall(r"The first (\d+) of ([\d,]+) are shown", text)
    assert [total for _, total in stated] == ["3,334", "6,666"]
    worse, *others = (int(shown) for shown, _ in stated)
    assert worse > max(others) >= min(others) > 0
    assert text.count('<details class="case">') == worse + sum(others)
    assert "9,960 rarer tags left out" in text


@pytest.mark.parametrize(
    ("values", "ticks"),
    [([0, 1], [0, 0.25, 0.5, 0.75, 1]), ([-0.23, 0.59], [-0.25, 0, 0.25, 0.5, 0.75]), ([0], [0, 0.25])],
)
def test_an_axis_spans_its_values_with_round_ticks(values, ticks):
    assert Axis(values).ticks == ticks
