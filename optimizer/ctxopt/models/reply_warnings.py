"""Signs that a reply is not the answer that the prompt deserved."""

from collections import defaultdict
from collections.abc import Iterator

from ctxopt.models.formats.vendors import CUT_PROMPTS_WARNING, CUTS_PROMPTS
from ctxopt.models.wire import Request
from ctxopt.store.reply import Reply


class ReplyWarnings:
    def __init__(self) -> None:
        # For each Ollama model and token count, a few lengths of the prompts that got that count.
        self._lengths: defaultdict[tuple[str, int], set[int]] = defaultdict(set)

    def of(self, request: Request, reply: Reply, reused: bool) -> Iterator[str]:
        uri = request.model.uri
        if reply.adapted:
            yield f"{uri} refuses `{reply.adapted}` as ctxopt first wrote it, so it was asked in another way."
        if reply.cut_short and not (reply.text.strip() or reply.tool_calls):
            yield f"Some replies from {uri} used up max_output before any text, as thinking can. Raise it."
        elif reply.cut_short:
            yield f"Some replies from {uri} stopped at max_output, which may lower their scores."
        if not (reply.text.strip() or reply.tool_calls or reply.cut_short or reply.failure):
            yield f"Some replies from {uri} took output tokens but hold no text, and are scored so."
        if reply.estimated:
            yield f"{uri} gave no usable token counts for some calls, so they are estimated from the text."
        if reused and reply.status >= 400:
            yield f"{uri} rejected some prompts before, and was not asked again. --fresh asks again."
        if request.max_output and reply.output_tokens > request.max_output and not reply.estimated:
            yield f"{uri} ignored max_output in some replies, or billed thinking beyond it."
        if request.model.embedded and b'"tools":[' in request.body:
            yield f"{uri} sees the agent's tools only if its chat template takes tools. SmolLM2's does not."
        may_cut = request.model.provider.own_server or CUTS_PROMPTS in reply.body
        if may_cut and self._looks_cut(request, reply):
            yield CUT_PROMPTS_WARNING.format(uri=uri)

    def _looks_cut(self, request: Request, reply: Reply) -> bool:
        """Ollama does not say that it cut a prompt: it only counts the tokens that it kept.

        That is a context's worth or, in later versions, half of it and two. One whole prompt in a hundred
        has such a count too, so it takes a text too long for it, or a number of prompts at that very count.
        """
        if reply.estimated or reply.failure or request.format.embeds:
            return False
        uri, tokens = request.model.uri, reply.prompt_tokens
        length = len(" ".join(f"{request.system} {request.user}".split()))
        if length > 7 * tokens + 100:
            return True
        lengths = self._lengths[uri, tokens]
        lengths.add(length)
        if tokens < 128 or not any((tokens + off) % step == 0 for off in (0, 1, -2) for step in (128, 500)):
            return False
        nearby = sum(len(self._lengths.get((uri, tokens + off), ())) for off in range(-8, 9) if off)
        return length > 5.5 * tokens or len(lengths) >= 3 + nearby
