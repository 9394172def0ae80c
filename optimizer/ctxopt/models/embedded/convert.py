"""Safetensors to GGUF, a few rows at a time and without torch.

It knows Llama chat models with SmolLM's tokenizer, and BERT sentence embedders. A guess at any other model's
tokenizer would give answers that are subtly wrong, so those are refused.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from ctxopt.core.errors import InputError
from ctxopt.core.jsontext import Json

Q8_0 = gguf.GGMLQuantizationType.Q8_0
ROWS = 1024  # converted at a time
_TYPES = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}


@dataclass(frozen=True, slots=True)
class _Tensor:
    path: Path
    offset: int
    type: str
    shape: tuple[int, ...]

    def rows(self, start: int, stop: int) -> NDArray[np.float32]:
        kind, width = np.dtype(_TYPES[self.type]), int(np.prod(self.shape[1:]))
        count = (min(stop, self.shape[0]) - start) * width
        data = np.fromfile(self.path, kind, count, offset=self.offset + start * width * kind.itemsize)
        values = (data.astype(np.uint32) << 16).view(np.float32) if self.type == "BF16" else data
        return values.astype(np.float32, copy=False).reshape(-1, *self.shape[1:])


def convert(files: list[str], fetch: Callable[[str], Path], target: Path) -> None:
    """`fetch` gives the path of one of `files`. Nothing large is fetched for a model that cannot be used."""

    def read(name: str) -> Json:
        return json.loads(fetch(name).read_bytes())

    config = read("config.json")
    kind = config.get("model_type")
    if kind not in ("llama", "bert"):
        raise _unsupported(f"its architecture is {kind}")
    writer = gguf.GGUFWriter(target, kind)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    if kind == "llama":
        settings = read("tokenizer_config.json")
        if "chat_template.jinja" in files:
            settings["chat_template"] = fetch("chat_template.jinja").read_text("utf-8")
        _describe_llama(writer, config, read("tokenizer.json"), settings.get("chat_template"))
    else:
        _describe_bert(writer, config, read("tokenizer.json"), read("1_Pooling/config.json"))
    index = "model.safetensors.index.json"
    shards = sorted(set(read(index)["weight_map"].values())) if index in files else ["model.safetensors"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[kind.upper()], config["num_hidden_layers"])
    tensors = {
        renamed: tensor
        for shard in shards
        for name, tensor in _tensors(fetch(shard))
        if (renamed := names.get_name(name.removeprefix("bert."), try_suffixes=(".weight", ".bias")))
        and not name.startswith(("pooler.", "bert.pooler."))
    }
    _write(writer, tensors, config)


def _unsupported(why: str) -> InputError:
    return InputError(
        f"ctxopt cannot convert this model: {why}. Name a repository that holds it as GGUF (often the same "
        "name with -GGUF), or a .gguf file."
    )


def _describe_llama(writer: gguf.GGUFWriter, config: Json, tokenizer: Json, template: str | None) -> None:
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    rope = config.get("rope_parameters") or config
    if [step["type"] for step in steps] != ["Digits", "ByteLevel"]:
        raise _unsupported("its tokenizer is not SmolLM's")
    if config.get("rope_scaling") or rope.get("rope_type", "default") != "default":
        raise _unsupported("it scales its position encoding")
    if not template:
        raise InputError("the model has no chat template. Name its Instruct version.")
    writer.add_head_count_kv(config.get("num_key_value_heads", config["num_attention_heads"]))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(rope.get("rope_theta", 10000.0))
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    _add_tokens(writer, config, tokenizer, lambda token: token)
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)


def _describe_bert(writer: gguf.GGUFWriter, config: Json, tokenizer: Json, pooling: Json) -> None:
    if tokenizer["model"].get("type", "WordPiece") != "WordPiece":
        raise _unsupported("its tokenizer is not WordPiece")
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType["CLS" if pooling["pooling_mode_cls_token"] else "MEAN"])
    writer.add_tokenizer_model("bert")
    writer.add_token_type_count(config["type_vocab_size"])
    # llama.cpp marks the start of a word, where WordPiece marks its continuation.
    _add_tokens(writer, config, tokenizer, lambda token: token[2:] if token.startswith("##") else f"▁{token}")
    ids = tokenizer["model"]["vocab"]
    writer.add_bos_token_id(ids["[CLS]"])
    writer.add_sep_token_id(ids["[SEP]"])
    writer.add_unk_token_id(ids["[UNK]"])


def _add_tokens(writer: gguf.GGUFWriter, config: Json, tokenizer: Json, spell: Callable[[str], str]) -> None:
    added = {token["id"]: token for token in tokenizer["added_tokens"]}
    texts = {number: spell(token) for token, number in tokenizer["model"]["vocab"].items()}
    texts |= {number: token["content"] for number, token in added.items()}
    numbers = range(config["vocab_size"])
    writer.add_token_list([texts.get(number, f"[PAD{number}]") for number in numbers])
    special = {number for number, token in added.items() if token["special"]}
    writer.add_token_types(
        [gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in numbers]
    )


def _tensors(path: Path) -> Iterator[tuple[str, _Tensor]]:
    with path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(size))
    for name, entry in header.items():
        if entry.get("dtype") in _TYPES:
            yield (
                name,
                _Tensor(path, 8 + size + entry["data_offsets"][0], entry["dtype"], tuple(entry["shape"])),
            )


def _write(writer: gguf.GGUFWriter, tensors: dict[str, _Tensor], config: Json) -> None:
    def quantized(name: str) -> bool:
        shape = tensors[name].shape
        return len(shape) == 2 and shape[1] % 32 == 0 and not name.startswith(("position_", "token_types"))

    for name, tensor in tensors.items():
        size = int(np.prod(tensor.shape))
        if quantized(name):
            writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size // 32 * 34, Q8_0)
        else:
            writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size * 4)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for name, tensor in tensors.items():
        blocks = (tensor.rows(start, start + ROWS) for start in range(0, tensor.shape[0], ROWS))
        data: NDArray[Any] = np.concatenate(
            [gguf.quants.quantize(b, Q8_0) if quantized(name) else b for b in blocks]
        )
        if config["model_type"] == "llama" and (".attn_q." in name or ".attn_k." in name):
            # Hugging Face keeps each head's rotary pairs in two halves; llama.cpp interleaves them.
            half = config["hidden_size"] // config["num_attention_heads"] // 2
            data = data.reshape(-1, 2, half, *data.shape[1:]).swapaxes(1, 2).reshape(data.shape)
        writer.write_tensor_data(data)
    writer.close()
