"""Every wire format, and which one a path takes."""

from functools import lru_cache

from ctxopt.models.formats.anthropic_messages import AnthropicMessages
from ctxopt.models.formats.base import Format
from ctxopt.models.formats.embeddings import Embeddings, GeminiEmbeddings
from ctxopt.models.formats.gemini_content import GeminiContent
from ctxopt.models.formats.ollama_chat import OllamaChat
from ctxopt.models.formats.openai_chat import OpenAIChat
from ctxopt.models.formats.openai_responses import OpenAIResponses

CHAT = OpenAIChat()  # the one that every other is translated to
FORMATS = (
    CHAT,
    OpenAIResponses(),
    AnthropicMessages(),
    OllamaChat(),
    GeminiContent(),
    Embeddings(),
    GeminiEmbeddings(),
)


@lru_cache(maxsize=256)
def format_of(path: str) -> Format | None:
    path = path.partition("?")[0]
    return next((format for format in FORMATS if path.endswith(format.endings)), None)
