"""A file as a release holds it: without credentials."""

import json
import os
import re
from pathlib import Path

from ctxopt.agents.data_files import MCP_FILE
from ctxopt.core.errors import InputError
from ctxopt.core.files import shown
from ctxopt.core.secrets import SECRET_FILE

_SECRET_TEXT = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY|\b(sk-[\w-]{20}|gh[pousr]_\w{30}|AKIA[A-Z0-9]{16}|xox[abp]-[\w-]{20})"
    rb"|\w://[^\s/:@\"']{1,100}:[^\s/@$\"']{1,100}@"
    rb'|"--[\w-]{,40}(key|token|secret|password)(=|",\s*")[\w+/][^"\s]{7}'  # among a server's `args`
)


def released_bytes(path: Path, notes: list[str]) -> bytes | None:
    """A file's bytes for the release; None, with a note, if they are credentials."""
    content = path.read_bytes()
    if path.name == MCP_FILE:
        content = _without_values(content, notes)
    names = (*Path(os.path.relpath(path)).parts, path.resolve().name)
    if content and (any(map(SECRET_FILE.fullmatch, names)) or _SECRET_TEXT.search(content)):
        notes.append(
            f"{shown(path)} was not copied: it seems to hold credentials. Supply it where the agent runs."
        )
        return None
    return content


def _without_values(content: bytes, notes: list[str]) -> bytes:
    """A server's environment is where its token goes, so each literal value gives way to its variable."""
    try:
        manifest = json.loads(content)
        literal = [
            (server["env"], name)
            for server in manifest["mcpServers"].values()
            for name, value in server.get("env", {}).items()
            if not re.fullmatch(r"(Bearer )?\$\w+", value)
        ]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{MCP_FILE} is not a valid list of MCP servers. Mend it first.") from None
    for env, name in literal:
        env[name] = f"${name}"
        notes.append(f"The value of {name} in {MCP_FILE} was not copied. Set that variable where it runs.")
    return (json.dumps(manifest, indent=2) + "\n").encode() if literal else content
