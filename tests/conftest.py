import os
import socket
import tempfile

import pytest

from support import frameworks
from support.model_server import ModelServer


def pytest_configure(config):
    """No test writes into the user's cache folder. A fixture would miss what is parsed during collection."""
    if config.option.markexpr == "real_model":  # these keep their weights, and so download them once
        return
    folder = tempfile.TemporaryDirectory(prefix="ctxopt-cache-")
    config.add_cleanup(folder.cleanup)
    os.environ["XDG_CACHE_HOME"] = folder.name


@pytest.fixture(scope="session")
def closed_url():
    """A loopback port that is ours and that nothing listens on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch, request, closed_url):
    """No test, nor any process that it starts, has a real key or a real provider's address."""
    for name in list(os.environ):
        if name.startswith(
            ("OPENAI_", "ANTHROPIC_", "OLLAMA_", "AZURE_", "GOOGLE_", "GEMINI_", "AGENTSCRIPT_")
        ):
            monkeypatch.delenv(name)
    for name in (
        "OPENAI_BASE_URL",
        "ANTHROPIC_BASE_URL",
        "OLLAMA_BASE_URL",
        "OLLAMA_HOST",
        "GOOGLE_GEMINI_BASE_URL",
    ):
        monkeypatch.setenv(name, closed_url)
    monkeypatch.setenv("COLUMNS", "10000")  # so that a sentence can be looked for; test_screens.py wraps them
    monkeypatch.setenv("CTXOPT_BACKOFF", "0.002")
    if not request.node.get_closest_marker("real_model"):
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setenv("HF_ENDPOINT", closed_url)


@pytest.fixture
def frameworks_python(monkeypatch, no_real_provider):
    """The second environment's interpreter, with the frameworks' tracing uploads off."""
    assert frameworks.PYTHON.exists(), "Run `make test-frameworks`, which builds it."
    for name, value in frameworks.NO_UPLOADS.items():
        monkeypatch.setenv(name, value)
    return frameworks.PYTHON


@pytest.fixture
def server(monkeypatch, no_real_provider):
    """A scripted server that stands in for every provider."""
    with ModelServer() as running:
        for name, value in running.env.items():
            monkeypatch.setenv(name, value)
        yield running


@pytest.fixture
def shop(tmp_path, monkeypatch, server):
    """The working directory holds `agent.as` and `evals/`, and `server` plays the clerk."""
    from support.shop import clerk, open_shop

    monkeypatch.chdir(open_shop(tmp_path / "shop"))
    server.answer = clerk
    return tmp_path / "shop"


@pytest.fixture
def desk(tmp_path, monkeypatch, server):
    """The working directory holds `prompt.md`, `tools.json` and `calls.jsonl`, and `server` follows them."""
    from support import trimming

    monkeypatch.chdir(tmp_path)
    trimming.open_desk()
    server.answer = trimming.desk
    return tmp_path
