import pytest

from support.shop import AGENT, EVIDENCE, TUNED, ctxopt, ctxopt_json


def test_sites_lists_each_candidate(shop):
    evidence, question = ctxopt_json("sites", "agent.as")
    assert evidence == {
        "id": EVIDENCE,
        "name": "evidence",
        "label": "evidence",
        "file": "agent.as",
        "line": 13,
        "pick": "none",
        "candidates": [
            {"name": "none", "source": None, "budget": None},
            {"name": "note", "source": "input.note", "budget": None},
            {"name": "record", "source": "input.record", "budget": "2k"},
        ],
    }
    assert question["pick"] == "plain"
    assert "  * none" in ctxopt("sites", "agent.as").stdout


@pytest.mark.parametrize(
    "site", ["evidence", "Shop.evidence", "main.evidence", "Shop.main.evidence", EVIDENCE]
)
def test_select_moves_a_marker_by_label_or_id(shop, site):
    ctxopt("select", "agent.as", f"{site}=record")
    assert (shop / "agent.as").read_text() == TUNED
    assert "nothing to change" in ctxopt("select", "agent.as", f"{site}=record").stderr


@pytest.mark.parametrize(
    ("picks", "message"),
    [
        (["evidense=record"], "Did you mean 'evidence'?"),
        (["question=short", "evidence=all"], "Choose one of: none, note, record."),
        (["evidence"], "as SITE=NAME"),
        (["evidence=note", "evidence=record"], "Choose one."),
        (["evidence=note", f"{EVIDENCE}=record"], "Choose one."),
    ],
)
def test_a_bad_pick_changes_nothing(shop, picks, message):
    assert message in ctxopt("select", "agent.as", *picks, code=2).stderr
    assert (shop / "agent.as").read_text() == AGENT


def test_a_label_that_two_sites_share_is_refused_with_names_that_work(shop):
    (shop / "agent.as").write_text(AGENT.replace("as question", "as evidence"))
    assert "'evidence#1', 'evidence#2'" in ctxopt("select", "agent.as", "evidence=record", code=2).stderr
    ctxopt("select", "agent.as", "evidence#1=record", "evidence#2=short")
    assert [site["pick"] for site in ctxopt_json("sites", "agent.as")] == ["record", "short"]


def test_select_writes_through_a_link(shop):
    (shop / "link.as").symlink_to("agent.as")
    ctxopt("select", "link.as", "evidence=record")
    assert (shop / "link.as").is_symlink()
    assert (shop / "agent.as").read_text() == TUNED


def test_check_reports_every_file_with_a_caret(shop):
    assert ctxopt("check").stdout == ""
    (shop / "unknown.as").write_text(AGENT.replace("input.note", "nowhere"))
    (shop / "broken.as").write_text("main agent {")
    (shop / "node_modules").mkdir()
    (shop / "node_modules" / "theirs.as").write_text("not ours")
    result = ctxopt("check", code=1)
    places = [line.split(" ")[0] for line in result.stdout.splitlines() if not line.startswith(" ")]
    assert [place.split(":")[0] for place in places] == ["broken.as", "unknown.as"]
    assert places[1] == "unknown.as:15:19:"
    assert "note: nowhere\n" + " " * 22 + "^" in result.stdout
    assert "3 files: 2 errors" in result.stderr


@pytest.mark.parametrize("command", ["check", "sites", "flatten"])
def test_a_missing_file_is_bad_usage(shop, command):
    assert "gone.as does not exist" in ctxopt(command, "gone.as", code=2).stderr


def test_check_warns_of_an_input_that_no_prompt_has(shop):
    blind = AGENT.replace("input.question", '"?"').replace("input.note", "1").replace("input.record", "2")
    (shop / "agent.as").write_text(blind)
    assert "add `use input.question` above the call. [UNSEEN_INPUT]" in ctxopt("check").stderr
