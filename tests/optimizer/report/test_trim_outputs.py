"""A trim, shown to a reviewer."""

import csv
import io
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from support import trimming
from support.chromium import CHROMIUM, measure
from support.model_server import KEY
from support.reports import MARKUP
from support.shop import ctxopt, ctxopt_json
from support.trimming import HISTORY, PROMPT, line, tool, write_log

ONE_LINE = "".join(c for c in MARKUP.replace("{{ 7 * 7 }}", "").replace("```", "") if c.isprintable())


@pytest.fixture
def trimmed(desk):
    prompt = f"{PROMPT}\n## <b>Notes</b>\n\nSee {ONE_LINE}\n\nNever show {KEY} or the <i>rest</i>.\n"
    Path("prompt.md").write_text(prompt)
    write_log(line(n, prompt, [*trimming.TOOLS, tool("a_b", MARKUP)]) for n in range(60))
    return ctxopt_json(*trimming.TRIM, "--source", "prompt.md", "--max-calls", "260")


def test_each_form_gives_each_pieces_evidence_and_keeps_text_as_text(trimmed, tmp_path):
    outputs = {kind: ctxopt("report", "--format", kind).stdout for kind in ("md", "html", "csv", "json")}
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(outputs["md"])
    assert {child.type for block in blocks for child in block.children or ()} == {"text", "code_inline"}
    assert re.search(r"`prompt.md:5` .* `calls.jsonl:\d+` \| 100 `billing` \| 0 `other` \|", outputs["md"])
    assert {row["side"] for row in csv.DictReader(io.StringIO(outputs["csv"]))} == {"full", "trimmed"}
    assert not [kind for kind, text in outputs.items() if KEY in text]

    page = outputs["html"]
    assert re.search(rf'class="piece dropped">\s*<pre>\s*{HISTORY}', page)
    [anchor] = re.findall(r'go to billing\.</pre>\s*<small>.*?href="#([\w-]+)"', page)
    need = page[page.index(f'id="{anchor}"') :].partition("</details>")[0]
    assert re.search(r"invoice\?.*With it.*billing.*Without it.*other", need, re.DOTALL)
    for name in ("prompt.md", "calls.jsonl"):
        assert "not overwritten" in ctxopt("report", "-o", name, code=2).output
    if not CHROMIUM:
        return
    bare = re.sub('<meta http-equiv="Content-Security-Policy".*', "", page)
    views = [{"html": bare, "width": 390, "scheme": "dark"}, {"html": bare, "width": 1280, "scheme": "light"}]
    for seen in measure(views, tmp_path):
        assert (seen["overflow"], seen["spilt"], seen["fetched"]) == (0, [], [])
        assert seen["contrast"] >= 4.5 and seen["title"].endswith("ctxopt")
        assert "<script>document.title='ran'</script>" in seen["text"]
