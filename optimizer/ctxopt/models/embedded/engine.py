"""The child process that runs llama.cpp: one JSON request a line in, one JSON answer a line out.

It ends when its input does, so it does not outlive a command that was killed.
"""

import json
import os
import secrets
import sys

from ctxopt.core.errors import CtxoptError, Halt
from ctxopt.core.jsontext import Json
from ctxopt.models.embedded.download import download
from ctxopt.models.embedded.weights import Weights


def serve(name: str, embeds: bool, context: int, threads: int) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever the libraries print goes to the log

    def say(answer: Json) -> None:
        print(json.dumps(answer), file=answers, flush=True)

    try:
        weights = Weights.named(name)
        if not weights.path.exists():
            download(weights)
    except CtxoptError as error:
        return say({"problem": str(error), "outside": isinstance(error, Halt)})

    import xllamacpp

    settings = xllamacpp.CommonParams()
    settings.model.path = str(weights.path)
    settings.n_ctx, settings.n_parallel, settings.cache_ram_mib = context, 1, 0
    settings.cpuparams.n_threads = settings.cpuparams_batch.n_threads = threads
    settings.verbosity, settings.ui, settings.embedding = 1, False, embeds
    settings.api_keys = [secrets.token_hex()]  # the engine also opens a loopback port, which nobody may use
    server = xllamacpp.Server(settings)
    handle = server.handle_embeddings if embeds else server.handle_chat_completions
    say({"ready": True})
    for line in sys.stdin.buffer:
        try:
            say(handle(json.loads(line)))
        except (RuntimeError, ValueError) as error:
            say({"error": {"code": 400, "message": str(error)}})
    return None


if __name__ == "__main__":
    serve(**json.loads(sys.argv[1]))
    os._exit(0)
