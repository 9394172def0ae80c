"""An agent as it was at a git revision."""

import os
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from ctxopt.agents import rewriting
from ctxopt.agents.loading import load_agent, read_file
from ctxopt.core.errors import InputError
from ctxopt.core.files import shown
from ctxopt.core.snapshot import Snapshot
from ctxopt_parser.errors import SourceError

MOST_VERSIONS = 20  # of one file, that are looked at


def agent_at(ref: str, snapshot: Snapshot) -> Snapshot:
    """Sources and imported files come from the revision; those that git ignores come from disk."""
    read = reader_at(ref, snapshot.entry.resolve().parent, must_be_tracked=snapshot.entry)
    try:
        read(snapshot.entry)
        return load_agent(snapshot.entry, function=snapshot.function, read=read)
    except FileNotFoundError:
        raise InputError(
            f"--against {ref}: {shown(snapshot.entry)} is not in that revision. "
            "Gate a new agent with --min-score or --min-pass."
        ) from None
    except SourceError as error:
        raise InputError(f"{shown(snapshot.entry)} cannot be run as it was at {ref}:\n{error}") from None


def reader_at(ref: str, folder: Path, must_be_tracked: Path | None = None) -> Callable[[Path], bytes]:
    """Reads files as they were, in the repository that holds `folder`."""
    top, commit = _locate(ref, folder)

    def read(path: Path) -> bytes:
        real = path.resolve()
        if not real.is_relative_to(top):
            return read_file(path)
        content = _git(top, "cat-file", "--filters", f"{commit}:{real.relative_to(top).as_posix()}")
        if content.returncode == 0:
            return content.stdout
        ignored = path.is_file() and _git(top, "check-ignore", "--quiet", "--", str(real)).returncode == 0
        if ignored and path != must_be_tracked:
            return read_file(path)
        raise FileNotFoundError(2, f"it is not in {ref}", str(path))

    return read


def changed_since(ref: str, folder: Path) -> set[Path]:
    """The real paths of the files that differ from the revision, new and deleted ones included."""
    top, commit = _locate(ref, folder)
    tracked = _git(top, "diff", "--name-only", "--no-renames", "-z", commit, "--")
    new = _git(top, "ls-files", "--others", "--exclude-standard", "-z")
    if failed := next((one for one in (tracked, new) if one.returncode), None):
        raise InputError(f"--against {ref}: git says: {failed.stderr.decode(errors='replace').strip()}")
    return {top / os.fsdecode(name) for name in (tracked.stdout + new.stdout).split(b"\0") if name}


def commit_of(ref: str, path: Path) -> str:
    """In the repository that holds this file or folder."""
    return _locate(ref, path if path.is_dir() else path.resolve().parent)[1][:12]


def commit_before(snapshot: Snapshot, changing: Collection[Path]) -> str | None:
    """The latest commit, if `eval --against` it would undo just a change to these files."""
    own = {path.resolve() for path in (*snapshot.sources, *snapshot.files)}
    if not all(path.is_file() and path.resolve() in own for path in changing):
        return None
    folder = next(iter(changing)).resolve().parent
    try:
        return None if own & changed_since("HEAD", folder) else commit_of("HEAD", folder)
    except InputError:  # no git, repository or commit
        return None


def earlier_versions(paths: Sequence[Path]) -> Iterator[tuple[Path, bytes]]:
    """These files in the latest commits that changed them; nothing where git does not know them."""
    if not paths or not shutil.which("git"):
        return
    folder = paths[0].resolve().parent
    top = Path(os.fsdecode(_git(folder, "rev-parse", "--show-toplevel").stdout.rstrip(b"\n")))
    for path in paths if top.is_absolute() else ():
        if not path.resolve().is_relative_to(top):
            continue
        name = path.resolve().relative_to(top).as_posix()
        commits = _git(top, "--literal-pathspecs", "log", f"-{MOST_VERSIONS}", "--format=%H", "--", name)
        for commit in commits.stdout.decode().split():
            if not (content := _git(top, "cat-file", "--filters", f"{commit}:{name}")).returncode:
                yield path, content.stdout


def diff_since(earlier: Snapshot, snapshot: Snapshot) -> str:
    """What changed in the sources. Imported files, which may be large, are only named."""
    files = [
        path for path in earlier.files | snapshot.files if earlier.files.get(path) != snapshot.files.get(path)
    ]
    sources = dict.fromkeys(earlier.sources, "") | snapshot.sources
    named = "".join(f"Files a/{shown(path)} and b/{shown(path)} differ\n" for path in files)
    return rewriting.diff(earlier.sources, sources) + named


def _locate(ref: str, folder: Path) -> tuple[Path, str]:
    """The repository's top folder, and the commit that `ref` names."""
    top = _git(folder, "rev-parse", "--show-toplevel")
    if top.returncode:
        reason = top.stderr.decode(errors="replace").strip()
        raise InputError(f"--against needs the sources to be in a git repository. git says: {reason}")
    commit = _git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if commit.returncode:
        raise InputError(f"--against {ref}: git has no such revision. In a shallow clone, fetch it first.")
    return Path(top.stdout.decode().rstrip("\n")).resolve(), commit.stdout.decode().strip()


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    except FileNotFoundError:
        raise InputError("--against needs git, which is not on PATH.") from None
