"""Clients and a small tool-using agent on each official SDK."""

import json
import ssl

import anthropic
import ollama
import openai
from google import genai

from support.model_server import KEY, Reply

UNUSED_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
HELLO = [{"role": "user", "content": "hello"}]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
FUNCTION = {"name": "weather", "description": "Today's.", "parameters": CITY}
TOOL = {"type": "function", "function": FUNCTION}


def gpt(env, **options):
    settings = {"base_url": env["OPENAI_BASE_URL"], "api_key": env["OPENAI_API_KEY"]} | options
    # Loading the system's certificates would take most of each test's time.
    return openai.OpenAI(**settings, http_client=openai.DefaultHttpxClient(verify=False))


def claude(env):
    settings = {"base_url": env["ANTHROPIC_BASE_URL"], "api_key": env["ANTHROPIC_API_KEY"]}
    return anthropic.Anthropic(**settings, http_client=anthropic.DefaultHttpxClient(verify=False))


def azure(env):
    settings = {"azure_endpoint": env["AZURE_OPENAI_ENDPOINT"], "api_key": KEY, "api_version": "2024-10-21"}
    return openai.AzureOpenAI(**settings, http_client=openai.DefaultHttpxClient(verify=False))


def gemini(env):
    trust = {"verify": UNUSED_TLS, "ssl": UNUSED_TLS}
    options = {
        "base_url": env["GOOGLE_GEMINI_BASE_URL"],
        "client_args": {"verify": UNUSED_TLS},
        "async_client_args": trust,
    }
    return genai.Client(api_key=KEY, http_options=options)


def llama(env):
    return ollama.Client(env["OLLAMA_HOST"], verify=False)


# Agents that ask, run the tool if the model calls it, and ask again.


def chat_agent(env, stream, gpt=gpt):
    messages = [{"role": "system", "content": "Be brief."}, *HELLO]
    while True:
        request = {"model": "gpt-4.1-mini", "messages": messages, "tools": [TOOL], "max_tokens": 50}
        if stream:
            with gpt(env).chat.completions.stream(**request) as events:
                assert all(event.chunk.choices for event in events if event.type == "chunk")
                message = events.get_final_completion().choices[0].message
        else:
            message = gpt(env).chat.completions.create(**request).choices[0].message
        if not message.tool_calls:
            return message.content
        [call] = message.tool_calls
        result = weather(**json.loads(call.function.arguments))
        messages += [message.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": result}]


def responses_agent(env, stream):
    items, tools = list(HELLO), [{"type": "function"} | FUNCTION]
    while True:
        request = {"model": "gpt-4.1-mini", "instructions": "Be brief.", "input": items, "tools": tools}
        if stream:
            with gpt(env).responses.stream(**request, max_output_tokens=50) as events:
                response = events.get_final_response()
        else:
            response = gpt(env).responses.create(**request, max_output_tokens=50)
        [item] = response.output
        if item.type == "message":
            return response.output_text
        result = weather(**json.loads(item.arguments))
        items += [item.to_dict(), {"type": "function_call_output", "call_id": item.call_id, "output": result}]


def anthropic_agent(env, stream):
    messages, tools = list(HELLO), [{"name": "weather", "description": "Today's.", "input_schema": CITY}]
    while True:
        request = {"model": "claude-haiku-4-5", "system": "Be brief.", "messages": messages, "tools": tools}
        if stream:
            with claude(env).messages.stream(**request, max_tokens=50) as events:
                message = events.get_final_message()
        else:
            message = claude(env).messages.create(**request, max_tokens=50)
        [block] = message.content
        if message.stop_reason != "tool_use":
            return block.text
        result = {"type": "tool_result", "tool_use_id": block.id, "content": weather(**block.input)}
        messages += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]


def ollama_agent(env, stream):
    messages = [{"role": "system", "content": "Be brief."}, *HELLO]
    while True:
        reply = llama(env).chat(
            "qwen3:8b", messages, tools=[TOOL], stream=stream, options={"num_predict": 50}
        )
        parts = [part.message for part in (reply if stream else [reply])]
        if not parts[-1].tool_calls:
            return "".join(part.content for part in parts)
        result = weather(**parts[-1].tool_calls[0].function.arguments)
        messages += [parts[-1], {"role": "tool", "content": result}]


def azure_agent(env, stream):
    return chat_agent(env, stream, azure)


def gemini_agent(env, stream):
    contents = [{"role": "user", "parts": [{"text": "hello"}]}]
    tools = [{"function_declarations": [FUNCTION]}]
    config = {"system_instruction": "Be brief.", "tools": tools, "max_output_tokens": 50}
    client = gemini(env)
    while True:
        request = {"model": "gemini-2.5-flash", "contents": contents, "config": config}
        models = client.models
        replies = (
            list(models.generate_content_stream(**request))
            if stream
            else [models.generate_content(**request)]
        )
        if not (calls := replies[-1].function_calls):
            return "".join(reply.text or "" for reply in replies)
        result = {"name": "weather", "response": {"output": weather(**calls[0].args)}}
        contents += [
            replies[-1].candidates[0].content,
            {"role": "user", "parts": [{"function_response": result}]},
        ]


def weather(city):
    return f"sunny in {city}"


def use_the_tool(request):
    return "Go out." if b"sunny in Oslo" in request.raw else Reply(tool=("weather", {"city": "Oslo"}))


AGENTS = [chat_agent, responses_agent, anthropic_agent, ollama_agent, azure_agent, gemini_agent]
