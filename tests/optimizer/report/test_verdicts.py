"""Real searches with each verdict: as a reviewer sees them, and reproduced on the changed source."""

import json
import re
from pathlib import Path

import pytest

from support import trimming
from support.chromium import CHROMIUM, measure
from support.reports import EVAL, commit, write_cases
from support.shop import AGENT, TUNED, case, clerk, ctxopt, ctxopt_json, pasted
from support.worlds import read_tree

SEARCH = ("search", "agent.as", "--fixtures", "evals", "--model", "openai://gpt-4.1")
POLITE = AGENT.replace(
    "        generate",
    '        use one of {\n none: empty selected\n said: "Be polite."\n } as tone\n generate',
).replace("{ colour }", "{ colour\nmanner }")
WORDY = TUNED.replace(
    "        generate",
    f'        use one of {{\n all: "{"History. " * 99}" selected\n none: empty\n }} as past\n generate',
)
PHONE = 660  # pixels that a browser shows of a screen 844 high


def uneven(request):
    """The record misleads on two orders. Manners take the tone, and fail on every fifth order anyway."""
    number = int(re.search(r"order (\d+)\?", request.user)[1])
    colour = "pink" if number in (4, 8) and "[evidence]" in request.user else clerk(request)["colour"]
    return {
        "colour": colour,
        "manner": "polite" if "Be polite" in request.user and number % 5 and number not in (4, 8) else "curt",
    }


def search(verdict, server):
    source, size, flags = {
        "better": (POLITE, 40, ()),
        "cheaper": (WORDY, 30, ("--only", "past", "--margin", 15)),
        "unchanged": (TUNED, 8, ("--only", "evidence")),
        "inconclusive": (AGENT.replace("empty selected", "empty"), 5, ("--accept",)),
    }[verdict]
    Path("agent.as").write_text(source)
    manner = {"manner": "polite"} if source is POLITE else {}
    write_cases(case(n) | {"expected": case(n)["expected"] | manner} for n in range(size))
    server.answer = uneven if manner else clerk
    found = ctxopt_json(*SEARCH, *flags)
    assert (found["verdict"], found["written"]) == (verdict, verdict != "unchanged")
    return found


def printed_command():
    return re.search("```sh\n(.*?)\n```", ctxopt("report").stdout, re.DOTALL)[1]


def sources():
    return {
        name: text for name, text in read_tree(Path.cwd()).items() if not name.startswith((".ctxopt", ".git"))
    }


@pytest.mark.parametrize("verdict", ["better", "cheaper", "unchanged", "inconclusive"])
def test_each_verdict_reads_on_a_phone_and_a_desktop_and_its_command_repeats_it(
    shop, server, tmp_path, verdict
):
    found = search(verdict, server)
    page, command = ctxopt("report", "--format", "html").stdout, printed_command()
    before, report = sources(), ctxopt("report").stdout
    for state in (".ctxopt", tmp_path / "a reviewer's store"):
        again = json.loads(pasted(command, "--json", "--state", state).stdout)
        assert [again[key] for key in ("verdict", "best", "diff", "comparison")] == [
            found[key] for key in ("verdict", "best", "diff", "comparison")
        ]
        assert (again["written"], again["calls"]["sent"] > 0) == (False, state != ".ctxopt")
    assert sources() == before
    assert verdict == "unchanged" or ctxopt("report").stdout == report
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH")

    views = [{"html": page, "width": width, "scheme": "light"} for width in (390, 1280)]
    for seen in measure(views, tmp_path):
        assert (seen["overflow"], seen["spilt"], seen["deadLinks"], seen["command"]) == (0, [], [], command)
        assert seen["contrast"] >= 4.5
        first = seen["first"]["text"]
        assert seen["first"]["bottom"] <= PHONE
        assert all(
            part in first for part in (verdict.capitalize(), "1,000 runs cost $", "not on the agent's own")
        )
        assert not re.search(r"\b(pick|baseline|holdout|site|marker|selection)\b", first)
        assert ("the model now sees" in first, "--accept" in first) == (
            found["written"],
            verdict == "inconclusive",
        )
        assert (
            len({one["id"] for one in seen["cases"]})
            == len(seen["cases"])
            == found["baseline_result"]["cases"]
        )
        for one in seen["cases"]:
            assert one["asked"] == f"What colour is order {one['id'].removeprefix('case-order-')}?"
            assert (len(one["answers"]), len(one["diffs"])) == ((2, 1) if found["written"] else (1, 0))
            assert one["answersEnd"] <= min([PHONE, *one["diffs"]])
        assert (bool(seen["folds"]), any(seen["folds"])) == (found["written"], False)
        if verdict == "better":
            sections = {one["id"]: one["section"] for one in seen["cases"]}
            assert [sections[f"case-order-{n}"] for n in (1, 4, 5, 20)] == [
                "better",
                "worse",
                "failing",
                "failing",
            ]


def test_each_moved_marker_has_its_own_evidence_and_a_partial_gain_still_fails(shop, server):
    search("better", server)
    text = ctxopt("report").stdout
    gains = dict(re.findall(r"^- `(\w+=\w+)`: Estimated from .*?: \+(\d+)", text, re.MULTILINE))
    assert gains.keys() == {"evidence=record", "tone=said"}
    assert all(20 < int(points) < 50 for points in gains.values())
    failing = text.partition("### Cases that still fail (8)")[2]
    assert "6 of them got better" in failing and "| `order-5` | 0 " in failing


def test_a_gate_is_reproduced_against_the_same_commit_and_writes_no_file(shop):
    write_cases(case(n) for n in range(8))
    commit({"agent.as": TUNED})
    Path("agent.as").write_text(AGENT)
    ctxopt(*EVAL, "--against", "HEAD", "--junit", "junit.xml", code=1)
    Path("junit.xml").unlink()
    commit({})
    before = sources()
    assert "75 points below" in pasted(printed_command(), code=1).stdout
    assert sources() == before


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_trim_is_checked_against_the_commit_before_it(desk, is_committed):
    if is_committed:
        commit({})
    assert ctxopt_json(*trimming.TRIM, "--source", "prompt.md")["written"]
    command = printed_command()
    if not is_committed:
        assert command.endswith("--diff") and "files as they were before" in ctxopt("report").stdout
        return
    commit({})
    before = sources()
    assert json.loads(pasted(command, "--json").stdout)["against"]["worse"] is False
    assert sources() == before


def test_a_trim_that_was_not_written_is_run_again_and_not_compared_with_itself(desk):
    commit({})
    ctxopt(*trimming.TRIM, "--source", "prompt.md", "--diff")
    assert printed_command().startswith("ctxopt trim")
    assert "replies in 100 agree with the log" in ctxopt("report").stdout
