"""Renders pages in headless Chromium, which reaches no network."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --dump-dom"
)


def measure(views, folder):
    """What headless Chromium makes of each view."""
    script = Path(__file__).with_name("measure.html").read_text()
    (folder / "views.html").write_text(
        script.replace("= VIEWS", "= " + json.dumps(views).replace("<", "\\u003c"))
    )
    words = [
        CHROMIUM,
        *FLAGS.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={folder}/profile",
    ]
    words += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    done = subprocess.run([*words, (folder / "views.html").as_uri()], capture_output=True, timeout=180)
    found = re.search("<output>(.*)</output>", done.stdout.decode(), re.DOTALL)
    assert found, done.stderr.decode()
    return json.loads(html.unescape(found[1]))
