import pytest

from released import opening
from support.model_server import ModelServer


@pytest.fixture(scope="session")
def proxy():
    """One for the whole process, since ctxopt looks up an address's proxy only once."""
    with ModelServer() as running:
        yield running


@pytest.fixture
def old(request, tmp_path, monkeypatch, no_real_provider, proxy):
    """The working directory as a release left it. `old.server` is the model, and has had no request yet."""
    for name, value in opening.environment(proxy).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    proxy.answer = opening.clerk
    proxy.requests.clear()
    opening.unpack(opening.HERE / request.param)
    return opening.Old(opening.HERE / request.param, proxy)
