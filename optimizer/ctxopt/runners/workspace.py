"""What goes into a copy of the workspace, for an external runner or a cluster's worker."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from ctxopt.core.errors import InputError

MAX_BYTES = 512 << 20
MAX_FILES = 20_000
PACKAGES = "node_modules"  # what is in such a folder counts towards neither limit

_LEFT_OUT = (".git", ".ctxopt")


def contents(workspace: Path, hidden: Collection[Path], copier: str) -> list[Path]:
    """Files, folders and links as relative paths, parents first. `copier` is named if there are too many."""
    found, count, size = [], 0, 0
    for relative in _walk(workspace, {path.resolve() for path in hidden}):
        found.append(relative)
        if PACKAGES not in relative.parts[:-1]:
            count, size = count + 1, size + (workspace / relative).lstat().st_size
            if size > MAX_BYTES or count > MAX_FILES:
                raise InputError(
                    f"{copier} copies the working directory, and {workspace} holds over "
                    f"{MAX_BYTES >> 20} MiB or {MAX_FILES:,} files. Run from a smaller folder."
                )
    return found


def _walk(workspace: Path, hidden: set[Path]) -> Iterator[Path]:
    pending = [workspace]
    while pending:
        for path in pending.pop().iterdir():
            if path.name in _LEFT_OUT or not os.access(path, os.R_OK) or path.resolve() in hidden:
                continue
            relative = path.relative_to(workspace)
            if is_link(workspace, relative) or path.is_file():
                yield relative
            elif path.is_dir() and not os.access(path / "pyvenv.cfg", os.F_OK):
                yield relative
                pending.append(path)


def is_link(workspace: Path, relative: Path) -> bool:
    """The workspace's own packages count as a folder, even where they are linked from a shared one."""
    return (workspace / relative).is_symlink() and relative != Path(PACKAGES)


def inner_target(workspace: Path, relative: Path) -> str | None:
    """What a link must hold to lead to the same place in a copy. None if it leads out of the workspace."""
    real, root = (workspace / relative).resolve(), workspace.resolve()
    return os.path.relpath(real, root / relative.parent) if real.is_relative_to(root) else None


def mirror(folder: Path, path: Path) -> Path:
    """Where a copy keeps `path`. The whole of it is kept, so that an import of `../lib/a.as` resolves."""
    return folder / path.relative_to(path.anchor)
