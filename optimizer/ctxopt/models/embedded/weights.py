"""Where the embedded model's weights are, and which weights they are. Loads nothing heavy."""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

from ctxopt.core.errors import InputError
from ctxopt.core.files import absolute, shown
from ctxopt.core.jsontext import digest


def cache_folder() -> Path:
    return absolute(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ctxopt"


@dataclass(frozen=True)
class Weights:
    path: Path  # a GGUF file; for a repository, where it will be after first use
    repository: str | None = None
    variant: str | None = None  # part of a file's name, such as Q4_K_M

    @classmethod
    def named(cls, name: str) -> Self:
        """`name` is what follows `local://`."""
        if name.lower().endswith(".gguf"):
            path = absolute(Path(name).expanduser())
            if not path.is_file():
                raise InputError(f"local://{name}: there is no file {shown(path)}. Check the path.")
            return cls(path)
        match = re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)(?::([\w.-]+))?/?", name, re.ASCII)
        if not match:
            raise InputError(
                f"local://{name} names no model. Write local://OWNER/REPO for a Hugging Face repository, "
                "or local://PATH.gguf for a file."
            )
        file = "--".join(filter(None, [*match[1].split("/"), match[2]]))
        return cls(cache_folder() / "models" / f"{file}.gguf", match[1], match[2])

    @cached_property
    def identity(self) -> str:
        """Known without a download. A repository's replies are told apart by `version` as well."""
        return f"{self.repository}:{self.variant}" if self.repository else str(self.version())

    def version(self) -> str | None:
        """A hash of the weights; None until they are on this machine."""
        try:
            status = self.path.stat()
            return _fingerprint(self.path, status.st_size, status.st_mtime_ns)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(f"Cannot read {shown(self.path)}: {error.strerror}.") from error


@cache
def _fingerprint(path: Path, size: int, modified: int) -> str:
    """Hashing gigabytes takes seconds, so the result is kept until the file changes."""
    note = cache_folder() / "hashes" / digest(str(path), size, modified)
    with suppress(OSError, ValueError):
        if re.fullmatch("sha256:[0-9a-f]{16}", known := note.read_text()):
            return known
    with path.open("rb") as file:
        found = "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()[:16]
    with suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(found)
    return found
