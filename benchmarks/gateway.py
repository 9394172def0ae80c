"""What the meter and the gateway add to a model call.

    python benchmarks/gateway.py [CALLS]

A server in another process answers at once. Each figure is beside the same calls made straight to it, in
turns, so that both meet the same load.
"""

import asyncio
import http.client
import json
import multiprocessing
import os
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web

from ctxopt.core.calls import Caps, Prompt
from ctxopt.models.case_calls import CaseCalls
from ctxopt.models.gateway import Gateway
from ctxopt.models.meter import Meter
from ctxopt.store.store import Store

MODEL = "gpt-4.1-mini"
CONTEXT = "A sentence of the context that the model is shown. " * 80  # about 1,000 tokens
SLOTS = 128


def serve(listening):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    whole = {"model": MODEL, "choices": [{"message": {"content": "word " * 100}}], "usage": usage}
    events = [{"model": MODEL, "choices": [{"delta": {"content": "word "}}]}] * 100
    events += [{"choices": [{"delta": {}, "finish_reason": "stop"}]}, {"choices": [], "usage": usage}]
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"

    async def answer(request):
        if b'"stream":true' in (await request.read()).replace(b" ", b""):
            return web.Response(text=stream, content_type="text/event-stream")
        return web.json_response(whole)

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    web.run_app(app, sock=listening, print=None, access_log=None, backlog=1024)


def request_body(number, stream=False):
    messages = [{"role": "system", "content": CONTEXT}, {"role": "user", "content": f"Question {number}"}]
    return {"model": MODEL, "messages": messages, "stream": stream}


def latencies(bases, calls, stream):
    """The median and 95th percentile for each address, in milliseconds, one call at a time."""
    clients = [(http.client.HTTPConnection(url.netloc), url.path, []) for url in map(urlsplit, bases)]
    for number in range(calls):
        body = json.dumps(request_body(number, stream)).encode()
        for connection, path, times in clients:
            started = time.perf_counter()
            connection.request("POST", f"{path}/chat/completions", body)
            reply = connection.getresponse()
            if b"word" not in reply.read():
                raise RuntimeError(f"HTTP {reply.status}")
            times.append((time.perf_counter() - started) * 1000)
    return [(statistics.median(times), statistics.quantiles(times, n=20)[-1]) for _, _, times in clients]


async def gateway_latency(meter, base, calls, pool):
    print(f"{'ms a call':26}{'direct':>8}{'gateway':>9}{'added':>7}{'added at p95':>14}{'gateway CPU':>13}")
    async with Gateway(meter) as gateway:
        for stream in (False, True):
            for state in ("bought", "reused"):
                bases = [base, gateway.admit(CaseCalls(meter)).env["OPENAI_BASE_URL"]]
                started = time.process_time()
                direct, ours = await asyncio.to_thread(pool.apply, latencies, (bases, calls, stream))
                cpu = (time.process_time() - started) / calls * 1000
                name = f"{'100 events' if stream else 'whole reply'}, {state}"
                added, tail = ours[0] - direct[0], ours[1] - direct[1]
                print(f"{name:26}{direct[0]:8.2f}{ours[0]:9.2f}{added:7.2f}{tail:14.2f}{cpu:13.2f}")


async def cpu_a_call(call, calls):
    numbers = iter(range(calls))

    async def slot():
        for number in numbers:
            await call(number)

    started = time.process_time()
    await asyncio.gather(*(slot() for _ in range(SLOTS)))
    return (time.process_time() - started) / calls * 1000


async def meter_cost(meter, base, calls):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def bare(number):
            async with session.post(f"{base}/chat/completions", json=request_body(number)) as reply:
                await reply.json()

        async def metered(number):
            await CaseCalls(meter).ask(Prompt(f"openai://{MODEL}", CONTEXT, f"Question {number}"))

        print(f"\nCPU ms a call, {SLOTS} in flight")
        for name, call in (("bare aiohttp", bare), ("meter, bought", metered), ("meter, reused", metered)):
            print(f"{name:26}{await cpu_a_call(call, calls):8.2f}")


async def measure(base, calls, pool):
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder)) as store:
        run = store.run("benchmark", "eval")
        async with Meter(store, concurrency=SLOTS, caps=Caps(calls=10**9), run=run) as meter:
            await CaseCalls(meter).ask(Prompt(f"openai://{MODEL}", "", "Load the price list."))
            await gateway_latency(meter, base, calls, pool)
            await meter_cost(meter, base, calls * 5)


def main(calls=1000):
    with socket.create_server(("127.0.0.1", 0)) as listening, multiprocessing.Pool(1) as pool:
        base = f"http://127.0.0.1:{listening.getsockname()[1]}/v1"
        os.environ.update(OPENAI_BASE_URL=base, OPENAI_API_KEY="not checked")
        multiprocessing.Process(target=serve, args=(listening,), daemon=True).start()
        asyncio.run(measure(base, calls, pool))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
