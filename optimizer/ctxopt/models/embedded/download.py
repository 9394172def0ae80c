"""First use of a Hugging Face repository: fetch its GGUF file, or make one."""

import os
import re
import shutil
from pathlib import Path

from ctxopt.core.errors import Halt, InputError
from ctxopt.models.embedded.weights import Weights
from ctxopt.models.faults import one_line


def download(weights: Weights) -> None:
    """The file appears whole or not at all, and two commands that want it make it once."""
    from filelock import FileLock
    from huggingface_hub.errors import HfHubHTTPError

    partial = weights.path.with_suffix(".partial")
    try:
        weights.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(weights.path.with_suffix(".lock")):
            if not weights.path.exists():
                partial.unlink(missing_ok=True)
                _make(weights, partial)
                partial.replace(weights.path)
    except InputError:
        raise
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        if isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403, 404):
            raise InputError(
                f"Hugging Face has no such repository, or does not let you read it (HTTP "
                f"{error.response.status_code}). Check the name; a gated model needs HF_TOKEN."
            ) from error
        raise Halt(
            f"the model could not be fetched ({one_line(str(error))}). First use needs the network and "
            "disk space; local://PATH.gguf needs neither."
        ) from error


def _make(weights: Weights, target: Path) -> None:
    from huggingface_hub import hf_hub_download, list_repo_files

    from ctxopt.models.embedded.convert import convert

    repository = str(weights.repository)
    files = list_repo_files(repository)

    def fetch(name: str) -> Path:
        if name not in files:
            raise InputError(f"the repository has no {name} and no GGUF file. Name a GGUF copy of the model.")
        return Path(hf_hub_download(repository, name))

    if name := pick_gguf(files, weights.variant):
        _adopt(fetch(name), target)
    else:
        convert(files, fetch, target)


def pick_gguf(files: list[str], variant: str | None) -> str | None:
    """The variant asked for, else the best of the usual ones. None if the repository holds no GGUF."""
    whole = [n for n in files if n.endswith(".gguf") and not re.search(r"mmproj|-\d{5}-of-\d{5}", n)]
    for wanted in [variant] if variant else ["Q8_0", "Q4_K_M", ""]:
        if found := [name for name in whole if wanted.lower() in name.lower()]:
            return min(found, key=len)
    if variant:
        raise InputError(
            f"no GGUF file is named like {variant}. The repository has: {', '.join(whole) or 'none'}."
        )
    return None


def _adopt(source: Path, target: Path) -> None:
    try:
        os.link(source.resolve(), target)
    except OSError:  # another file system
        shutil.copyfile(source, target)
