import pytest

from ctxopt.core.errors import InputError
from ctxopt.models.address import parse_uri


@pytest.mark.parametrize(
    ("uri", "base", "name"),
    [
        ("openai://GPT-4.1", "http://127.0.0.1:1/v1", "GPT-4.1"),
        ("openai:///org/name:free", "http://127.0.0.1:1/v1", "org/name:free"),
        ("openai://org%2Fname", "http://127.0.0.1:1/v1", "org/name"),
        ("openai://org/name", "https://org", "name"),
        ("openai://localhost:8080/v1/small", "http://localhost:8080/v1", "small"),
        ("anthropic://proxy.example/a/b/claude", "https://proxy.example/a/b", "claude"),
        ("ollama://box:11434/library/qwen:7b", "http://box:11434", "library/qwen:7b"),
        ("ollama:///qwen:7b", "http://localhost:11434", "qwen:7b"),
        ("local://Owner/Repo", "", "Owner/Repo"),
    ],
)
def test_a_uri_gives_an_address_and_a_name(uri, base, name, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1//")
    monkeypatch.delenv("OLLAMA_BASE_URL")
    monkeypatch.delenv("OLLAMA_HOST")
    model = parse_uri(uri)
    assert (model.base, model.name) == (base, name)


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("gpt-4.1", "not a model URI"),
        ("bedrock://flash", "not a model URI"),
        ("openai://", "names no model"),
        ("ollama://qwen:7b", "three slashes: ollama:///qwen:7b"),
        ("ollama://localhost:11434", "names no model"),
        ("openai://me:hunter2@host/v1/name", "^A model URI must not hold a password"),
    ],
)
def test_a_bad_uri_is_refused_with_the_way_to_write_it(uri, message):
    with pytest.raises(InputError, match=message):
        parse_uri(uri)


def test_a_base_without_a_scheme_is_refused_by_name(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "localhost:8080/v1")
    with pytest.raises(InputError, match="OPENAI_BASE_URL must be an http"):
        parse_uri("openai://small")
