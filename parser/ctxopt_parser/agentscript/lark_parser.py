"""Lark's parser for grammar.lark, cached in the user's cache folder."""

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import lark
from lark.lark import PostLex

from ctxopt_parser.agentscript.building import Builder


class _KeepUnused(PostLex):
    """Lark drops the terminals that no rule uses, unless a postlexer asks for them."""

    always_accept = ("COMMENT", "BANG")

    def process(self, stream: Iterator[lark.Token]) -> Iterator[lark.Token]:
        return stream


@cache
def load() -> lark.Lark:
    """Lark neither locks its cache nor checks its bytes, and a damaged table can load and then misparse.

    So each writer gets a new file, and a file is read only if an empty one beside it bears its checksum.
    """
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    try:
        folder = _cache_folder(grammar)
        saved = next((file for file in folder.glob("*.pickle") if _checksum_file(file).exists()), None)
    except (OSError, RuntimeError):  # the second: there is no home folder
        return _build(grammar, False)
    file = saved or folder / f"{os.urandom(8).hex()}.pickle"
    parser = _build(grammar, str(file))
    if not saved:
        with suppress(OSError):
            _checksum_file(file).touch()
    return parser


def _build(grammar: str, file: str | bool) -> lark.Lark:
    return lark.Lark(
        grammar,
        parser="lalr",
        lexer="basic",
        postlex=_KeepUnused(),
        transformer=Builder(),
        keep_all_tokens=True,
        cache=file,
    )


def _cache_folder(grammar: str) -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME", ""))
    if not root.is_absolute():  # a pickle can run code, so it must never come from the working directory
        root = Path.home() / ".cache"
    # Lark overwrites a file if any of these has changed.
    key = zlib.crc32(ascii((grammar, root, lark.__version__, sys.version_info[:2])).encode())
    folder = root / "ctxopt" / "parser" / f"{key:08x}"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder


def _checksum_file(file: Path) -> Path:
    return file.with_suffix(f".{zlib.crc32(file.read_bytes()):08x}")
