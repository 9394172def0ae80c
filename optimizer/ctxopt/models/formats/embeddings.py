"""Embeddings. OpenAI's and Ollama's requests are alike, and one reader takes every reply."""

from ctxopt.core.jsontext import Json
from ctxopt.models.formats.base import Completion, Content, Format, Usage, count, text_of
from ctxopt.models.formats.gemini_content import GeminiContent


class Embeddings(Format):
    name = "embeddings"
    endings: tuple[str, ...] = ("/embeddings", "/api/embed")
    embeds = True

    def as_chat(self, body: Json, omitted: list[str]) -> dict[str, Json]:
        omitted.append("embeddings")
        return {"messages": []}

    def read(self, events: list[Json]) -> Content:
        return Content(f"[embeddings: {len(vectors(events[0]))}]")

    def usage(self, events: list[Json]) -> Usage:
        counts = (("usage", "prompt_tokens"), ("prompt_eval_count",), ("usageMetadata", "promptTokenCount"))
        return Usage(max(count(events[0], *path) for path in counts))

    def write(self, completion: Completion) -> tuple[Json, list[Json]]:
        """For a dry run: embeddings are never translated."""
        return {"data": [{"index": 0, "embedding": [0.0]}], "embeddings": [[0.0]]}, []


class GeminiEmbeddings(Embeddings, GeminiContent):
    name = "gemini-embeddings"
    endings = (":embedContent", ":batchEmbedContents")

    def transcript(self, body: Json) -> tuple[str, str]:
        return "", text_of([request["content"]["parts"] for request in body.get("requests") or [body]])

    def write(self, completion: Completion) -> tuple[Json, list[Json]]:
        return {"embeddings": [{"values": [0.0]}]}, []


def vectors(document: Json) -> list[Json]:
    if "data" in document:
        return [item["embedding"] for item in sorted(document["data"], key=lambda item: item.get("index", 0))]
    given = document["embeddings"] if "embeddings" in document else [document["embedding"]]
    return [vector["values"] if isinstance(vector, dict) else vector for vector in given]
