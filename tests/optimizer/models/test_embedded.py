"""The embedded model: conversion and the engine, on a tiny model with made-up weights."""

import json
from pathlib import Path

import numpy as np
import pytest

from ctxopt.core.errors import AgentFailure, Halt, InputError
from ctxopt.models.case_calls import CaseCalls
from ctxopt.models.embedded.download import pick_gguf
from support.metering import ask, ask_all, prompt, through_gateway, with_meter

gguf = pytest.importorskip("gguf")
pytest.importorskip("xllamacpp")

from ctxopt.models.embedded.convert import convert  # noqa: E402

WIDTH, HEADS, VOCABULARY = 64, 4, 288
CONFIG = {
    "model_type": "llama",
    "max_position_embeddings": 256,
    "hidden_size": WIDTH,
    "num_hidden_layers": 1,
    "intermediate_size": WIDTH,
    "num_attention_heads": HEADS,
    "rms_norm_eps": 1e-5,
    "vocab_size": VOCABULARY,
    "bos_token_id": 256,
    "eos_token_id": 256,
}
MATRICES = [f"self_attn.{n}_proj" for n in "qkvo"] + [f"mlp.{n}_proj" for n in ("gate", "up", "down")]
SHAPES = {
    "embed_tokens": (VOCABULARY, WIDTH),
    "norm": (WIDTH,),
    **{f"layers.0.{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")},
    **{f"layers.0.{name}": (WIDTH, WIDTH) for name in MATRICES},
}


@pytest.fixture(autouse=True)
def own_cache(request, tmp_path, monkeypatch):
    monkeypatch.setenv("CTXOPT_THREADS", "1")
    if not request.node.get_closest_marker("real_model"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def make_model(target="tiny.gguf", seed=0, steps=("Digits", "ByteLevel"), **config):
    """Write a repository's files and convert them. Gives the weights, which BF16 holds exactly."""
    random = np.random.default_rng(seed)
    weights = {name: random.integers(-99, 99, shape).astype("<f4") / 256 for name, shape in SHAPES.items()}
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in weights.items():
        raw = (values.view("<u4") >> 16).astype("<u2").tobytes()
        place = [len(data), len(data) + len(raw)]
        header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": values.shape, "data_offsets": place}
        data += raw
    head = json.dumps(header).encode()
    Path("model.safetensors").write_bytes(len(head).to_bytes(8, "little") + head + data)
    letters = gguf.vocab.bytes_to_unicode()
    documents = {
        "config.json": CONFIG | config,
        "tokenizer_config.json": {"chat_template": "{% for m in messages %}{{ m.content }}\n{% endfor %}"},
        "tokenizer.json": {
            "pre_tokenizer": {"pretokenizers": [{"type": step} for step in steps]},
            "added_tokens": [{"id": 256, "content": "<|endoftext|>", "special": True}],
            "model": {"vocab": {letters[n]: n for n in range(256)} | {"ab": 257}, "merges": [["a", "b"]]},
        },
    }
    for name, document in documents.items():
        Path(name).write_text(json.dumps(document))
    convert([*documents, "model.safetensors"], Path, Path(target))
    return weights


def test_conversion_keeps_the_weights_and_interleaves_each_heads_rotary_halves():
    weights = make_model()
    found = {
        t.name: gguf.quants.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader("tiny.gguf").tensors
    }
    size = WIDTH // HEADS
    order = [
        head * size + n + half for head in range(HEADS) for n in range(size // 2) for half in (0, size // 2)
    ]
    assert len(found) == len(weights)
    assert np.array_equal(found["output_norm.weight"], weights["norm"])
    for ours, theirs, rows in (("q", "q", order), ("k", "k", order), ("v", "v", slice(None))):
        expected = weights[f"layers.0.self_attn.{theirs}_proj"][rows]
        assert np.allclose(found[f"blk.0.attn_{ours}.weight"], expected, atol=0.002)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "qwen3"}, "its architecture is qwen3"),
        ({"steps": ["Split", "ByteLevel"]}, "tokenizer"),
        ({"rope_scaling": {"factor": 8}}, "position encoding"),
    ],
)
def test_a_model_that_would_convert_wrongly_is_refused(change, message):
    with pytest.raises(InputError, match=f"{message}.*GGUF"):
        make_model(**change)


def test_the_engine_keeps_to_a_schema_and_its_replies_belong_to_the_weights():
    make_model()
    schema = {"type": "string", "enum": ["yes", "no"]}
    asked = [prompt(text, "local://tiny.gguf", schema=schema, max_output=100) for text in ("hi", "x" * 400)]
    (call, too_long), _ = ask_all(asked)
    assert (json.loads(call.reply) in ("yes", "no"), call.usd, call.prompt_tokens > 10) == (True, 0, True)
    assert (type(too_long), "too long" in str(too_long)) == (AgentFailure, True)
    Path("tiny.gguf").rename("renamed.gguf")
    assert ask("hi", "local://renamed.gguf", schema=schema, max_output=100).reused
    make_model(seed=1)
    assert not with_meter(lambda meter: CaseCalls(meter, dry=True).ask(asked[0])).reused


def test_another_providers_client_gets_the_embedded_model():
    import ollama

    make_model()

    def agent(env):
        client = ollama.Client(env["OLLAMA_HOST"], verify=False)
        return client.generate("any", "hi", format={"const": "ok"}, options={"num_predict": 100}).response

    result, [call], problem = through_gateway(agent, overrides={None: "local://tiny.gguf"})
    assert (json.loads(result), call.model, problem) == ("ok", "local://tiny.gguf", None)


@pytest.mark.parametrize(
    ("uri", "kind", "message"),
    [
        ("local://missing.gguf", InputError, "there is no file missing.gguf"),
        ("local://smollm", InputError, "Write local://OWNER/REPO"),
        ("local://broken.gguf", InputError, "could not be loaded"),
        ("local://some/model", Halt, "First use needs the network"),
    ],
)
def test_a_model_that_cannot_be_had_says_why(uri, kind, message):
    Path("broken.gguf").write_bytes(b"GGUF and no more")
    with pytest.raises(kind, match=message):
        ask(model=uri)


def test_a_repositorys_file_is_chosen_by_variant():
    files = ["mmproj-Q8_0.gguf", "m-Q8_0-00001-of-00002.gguf", "m-F16.gguf", "m-Q4_K_M.gguf", "README.md"]
    assert [pick_gguf(files, variant) for variant in (None, "f16")] == ["m-Q4_K_M.gguf", "m-F16.gguf"]
    assert pick_gguf(["model.safetensors"], None) is None
    with pytest.raises(InputError, match=r"The repository has: m-F16\.gguf, m-Q4_K_M\.gguf"):
        pick_gguf(files, "Q2_K")


@pytest.mark.real_model
def test_smollm_answers_within_a_contract():
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    model = "local://HuggingFaceTB/SmolLM2-135M-Instruct"
    call = ask("What is the capital of France?", model, schema=schema, max_output=60)
    assert "Paris" in json.loads(call.reply)["city"]


@pytest.mark.real_model
def test_minilm_survives_conversion_and_reads_the_start_of_a_long_text():
    """0.8939 is the similarity of the first two under the original float32 weights."""
    texts = ["The new movie is awesome", "The new movie is so great", "The cat sits outside. " * 300]
    model = "local://sentence-transformers/all-MiniLM-L6-v2"
    first, second, long = np.array(with_meter(lambda meter: CaseCalls(meter).embed(model, texts)))
    assert first @ second == pytest.approx(0.8939, abs=0.01)
    assert first @ long < 0.3
