import json
import os
import re
import runpy
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
from pytest import approx
from rich.cells import cell_len

import ctxopt as public
from support.chromium import CHROMIUM, measure
from support.profiles import assistant, call, conversation, prose, section, system, tool, user, write_log
from support.shop import ctxopt, ctxopt_json

EXAMPLES = Path(__file__).parents[3] / "examples"
SHOP = (EXAMPLES / "shop/calls.jsonl", "--source", EXAMPLES / "shop")
MARKUP = "<script>alert(1)</script>[red]x[/red] | $a$ \x1b[2J @me `b` {{ 7 * 7 }}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def awkward_log():
    prompt = system(f"## {MARKUP}\n\n- {MARKUP}\n- {'界' * 200}")
    turns = [user("Hi"), assistant("Hello"), user("Bye"), assistant("Bye")]
    same = {"tools": [tool(MARKUP), tool("x" * 300)], "model": MARKUP}
    return write_log(
        [*conversation(prompt, *turns, step=MARKUP, **same), call(prompt, user("Hm"), step="other")],
        "<b>.jsonl",
    )


def test_the_example_is_what_its_script_writes_and_shows_each_finding_largest_first():
    assert "".join(runpy.run_path(EXAMPLES / "make_shop_log.py")["lines"]()) == SHOP[0].read_text()
    found = ctxopt_json("profile", *SHOP)
    assert [finding["kind"] for finding in found["findings"]] == (
        ["cache_prefix", "unused_tools", "repeated_text", "json_spaces", "old_results"]
    )
    assert (found["recorded_calls"], found["groups"], found["estimated"]) == (26, 7, False)
    assert sum(part["usd"] for part in found["parts"]) + found["output_usd"] == approx(found["usd"])
    assert sum(finding["usd"] for finding in found["findings"]) < found["input_usd"]
    returns = next(part for part in found["parts"] if part["label"] == "Returns")
    assert returns.keys() == {"id", "kind", "label", "tokens", "share", "calls", "usd", "source", "rules"}
    assert returns["source"] == {"file": str(EXAMPLES / "shop/prompt.md"), "line": 18}


def test_the_table_has_the_parts_of_the_json():
    table, found = public.profile(SHOP[0], source=SHOP[2]), ctxopt_json("profile", *SHOP)
    assert list(table.id) == [part["id"] for part in found["parts"]]
    assert (table.share.sum(), table.set_index("label").line["Returns"]) == (approx(1), 18)
    assert table.attrs["findings"] == found["findings"]
    with pytest.raises(public.CtxoptError, match=r"missing\.jsonl"):
        public.profile("missing.jsonl")


def test_the_screen_is_one_screen_however_much_there_is_to_say():
    many = [
        call(system(section(f"Job {n} {'界' * 60}")), user(prose(n)), tools=[tool(f"t{n}")], step=f"s{n}")
        for n in range(60)
    ]
    lines = ctxopt("profile", SHOP[0], write_log([*many, {"torn": 1}]), awkward_log()).stdout.splitlines()
    assert len(lines) <= 42
    assert max(map(cell_len, lines)) <= 100
    assert any(line.startswith("step (4 of 63 shown)") for line in lines)


def test_logged_text_stays_text_on_the_screen_and_in_markdown():
    log = awkward_log()
    screen, markdown = (ctxopt("profile", log, *flags).stdout for flags in ((), ("--format", "md")))
    assert "[red]x[/red]" in screen
    assert "\x1b" not in screen + markdown
    outside_code = re.sub(r"(`+)(?!`).+?(?<!`)\1(?!`)", "", markdown, flags=re.DOTALL)
    assert "<script>" in markdown
    assert not re.search(r"<|@me|\[red|\$a", outside_code)
    assert ctxopt_json("profile", log)["steps"][0]["label"].startswith(MARKUP[:55])


@pytest.mark.parametrize("flags", [(), ("--json",), ("--format", "md"), ("--format", "html")])
def test_a_key_in_a_prompt_is_not_shown(flags, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "plainwordsonlyhere")
    keys = [
        "sk-proj-" + "Zq7" * 12,
        "f3a9c1d27be04c55a1d09e7f3b6c8a12",
        "plainwordsonlyhere",
        "hunter2hunter",
    ]
    prompt = f"# Use {keys[0]}\n\n- {'x ' * 30}{keys[1]}\n- Send {keys[2]}.\n- The password is {keys[3]}"
    shown = ctxopt("profile", write_log([call(system(prompt), user(prompt))]), *flags).stdout
    assert "[hidden]" in shown
    assert not [key for key in keys if key[:9] in shown]


def test_output_goes_by_its_suffix_and_never_over_a_log_or_a_source():
    Path("agent").mkdir()
    Path("agent/prompt.md").write_text(section("Tone"))
    log = write_log([call(system(section("Tone")), user("Hi"))], "log.json")
    Path("link.html").symlink_to(log)
    Path("shared.md").write_text(section("Shared"))
    Path("agent/linked.md").symlink_to("../shared.md")
    other = write_log([call(user("Hi"))], "other.jsonl")
    for target in (log, Path("link.html"), Path("agent/prompt.md"), Path("shared.md"), other):
        before = target.read_bytes()
        assert "not overwritten" in ctxopt("profile", log, "--source", "agent", "-o", target, code=2).stderr
        assert target.read_bytes() == before
    for _ in range(2):
        for name in ("out/p.json", "agent/p.html", "p.md"):
            ctxopt("profile", log, "--source", "agent", "-o", name)
    assert json.loads(Path("out/p.json").read_text())["recorded_calls"] == 1
    assert Path("agent/p.html").read_text().startswith("<!doctype html>")
    assert Path("p.md").read_text().startswith("## ctxopt profile of `log.json`")
    assert not Path(".ctxopt").exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("other.json", '{"messages": []}'),
        ("trim.json", '{\n  "version": 1,\n  "estimated": true,\n  "pieces": []\n}'),
        ("prompt.md", "## Tone"),
        (".env", "A=1"),
        ("index.html", "<!doctype html>\n<title>Our shop</title>"),
    ],
)
def test_no_file_but_an_empty_one_or_a_profile_is_overwritten(name, text):
    log, file = write_log([call(user("Hi"))]), Path(name)
    file.write_text(text)
    assert "not an earlier profile" in ctxopt("profile", log, "-o", file, code=2).stderr
    assert file.read_text() == text
    file.write_text("")
    ctxopt("profile", log, "-o", file)
    assert "calls.jsonl" in file.read_text()


def test_the_readme_shows_lines_of_the_real_output_in_their_order(monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    block = re.search(r"\$ \S*ctxopt (profile .*?)\n(.*?)```", Path("README.md").read_text(), re.DOTALL)
    real = iter(ctxopt(*block[1].split()).stdout.splitlines())
    shown = [line for line in block[2].splitlines() if line.strip() != "..."]
    assert len(shown) > 3
    assert [line for line in shown if line not in real] == []


def test_the_documented_sum_is_unknown_where_a_price_is():
    (line,) = re.findall(r"parts\.groupby.*", (EXAMPLES.parent / "docs/profile.md").read_text())
    calls = [call(user("Hi"), tools=[tool(model)], model=model) for model in ("gpt-4.1", "our-own")]
    known, mixed = (eval(line, {"parts": public.profile(write_log(own))}) for own in (calls[:1], calls))
    assert known["tool"] > 0
    assert mixed.isna().all()


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_in_chromium_the_page_is_legible_and_inert_at_any_width_in_either_scheme(tmp_path):
    shop, awkward = (
        ctxopt("profile", *words, "--format", "html").stdout for words in (SHOP, [awkward_log()])
    )
    assert re.findall(r'<section id="(\w+)"', shop) == ["kinds", "findings", "parts", "growth"]
    assert len(set(re.findall(r"<title>Call (\d+),", shop))) == 12
    # Without its content policy, so that only escaping stands between the markup and the browser.
    awkward = re.sub('<meta http-equiv="Content-Security-Policy".*', "", awkward)
    sides = '<p class="sides"><i></i><i></i></p></body>'  # which `measure` looks for
    views = [
        {"html": text.replace("</body>", sides), "width": width, "scheme": scheme}
        for text, width, scheme in product([shop, awkward], [390, 1280], ["light", "dark"])
    ]
    for view, seen in zip(views, measure(views, tmp_path), strict=True):
        assert (seen["overflow"], seen["spilt"], seen["fetched"]) == (0, [], [])
        assert seen["dark"] == (view["scheme"] == "dark")
        assert (seen["contrast"] >= 4.5, seen["smallest"] >= 12) == (True, True)
        assert not {"script", "img"} & set(seen["tags"])
        assert ("<script>alert(1)</script>" in seen["text"]) == ("alert" in view["html"])


def test_a_locale_that_has_only_ascii_gets_the_screen_too():
    log = Path(__file__).parents[3] / "examples" / "shop" / "calls.jsonl"
    command = [sys.executable, "-m", "ctxopt", "profile", log]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, check=True
    )
    assert "█" in done.stdout.decode()
