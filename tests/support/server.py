"""A scripted OpenAI-compatible server on loopback, for faults and exact logic."""

import asyncio
import base64
import inspect
import re
import threading
import time
import zlib

from aiohttp import web

from pipeline.records.values import as_list


def completion(*texts, finish="stop", tokens=5, **message):
    choices = [
        {"index": n, "message": {"content": text, **message}, "finish_reason": finish}
        for n, text in enumerate(texts)
    ]
    usage = {"prompt_tokens": 3, "completion_tokens": tokens}
    return web.json_response({"choices": choices, "usage": usage})


def error(status, message="scripted error", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


def word_vector(text):
    """Counts of hashed words, so texts with the same words in any order have a cosine of 1."""
    places = [zlib.crc32(word.encode()) % 256 for word in re.findall(r"\w+", text.lower())]
    return [float(places.count(place)) for place in range(256)]


class Call:
    """One request that the server got."""

    def __init__(self, request, body):
        self.request, self.body, self.time = request, body, time.monotonic()
        content = body["messages"][-1]["content"] if "messages" in body else ""
        self.texts = body.get("input") or body.get("documents") or [content]  # to embed or score
        self.parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
        self.prompt = "".join(part.get("text", "") for part in self.parts)

    def media(self, kind="image_url"):
        urls = [part[kind]["url"] for part in self.parts if part["type"] == kind]
        return [(url[5 : url.index(";")], base64.b64decode(url.partition(",")[2])) for url in urls]


class Server:
    """`script(call)` gives text or a response, and may be async. `files` are served to GET."""

    def __init__(self):
        self.script = lambda call: f"<{call.prompt}>"
        self.vector, self.score = word_vector, lambda text: len(text) / 100
        self.batches = []  # the calls for vectors and scores
        self.batch_script = lambda call: None  # may give a response in place of those
        self.files, self.calls, self.gets = {}, [], []
        self.in_flight = self.peak = self.port = 0
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.start()

    @property
    def root(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"{self.root}/v1"

    @property
    def prompts(self):
        return sorted(call.prompt for call in self.calls)

    def take_prompts(self):
        prompts, self.calls = self.prompts, []
        return prompts

    def start(self):
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def stop(self):
        if self._runner:
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._runner = None

    def add_routes(self, router):
        """For a server that has more of them."""

    async def _start(self):
        app = web.Application(client_max_size=2**30)
        app.router.add_post("/v1/chat/completions", self._chat)
        for root in ("/openai/v1", "/openai/deployments/{name}", "/v1beta/openai", "/api/v1"):
            app.router.add_post(f"{root}/chat/completions", self._chat)  # hosted services
        for route in ("/v1/embeddings", "/classify", "/score", "/v1/rerank"):
            app.router.add_post(route, self._batch)
        self.add_routes(app.router)
        app.router.add_get("/{name:.*}", self._file)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=4096).start()
        self.port = self._runner.addresses[0][1]

    async def _chat(self, request):
        call = Call(request, await request.json())
        self.calls.append(call)
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            answer = self.script(call)
            answer = await answer if inspect.isawaitable(answer) else answer
        finally:
            self.in_flight -= 1
        return completion(answer) if isinstance(answer, str) else answer

    async def _batch(self, request):
        self.batches.append(call := Call(request, await request.json()))
        if (scripted := self.batch_script(call)) is not None:
            return scripted
        key, value = {
            "/v1/embeddings": ("embedding", self.vector),
            "/classify": ("probs", lambda text: as_list(self.score(text))),
            "/score": ("score", self.score),
            "/v1/rerank": ("relevance_score", self.score),
        }[request.path]
        # Backwards, since only the index says whose a result is.
        items = [{"index": n, key: value(text)} for n, text in enumerate(call.texts)][::-1]
        name = "results" if key == "relevance_score" else "data"
        return web.json_response({name: items, "usage": {"prompt_tokens": 3 * len(items)}})

    async def _file(self, request):
        self.gets.append(request.path)
        file = self.files.get(request.path)
        if callable(file):
            return await file(request)
        return web.Response(body=file, status=404 if file is None else 200)


async def after(seconds, answer):
    await asyncio.sleep(seconds)
    return answer


async def when(event, answer):
    """Hold a reply back until a `threading.Event` is set."""
    while not event.is_set():
        await asyncio.sleep(0.01)
    return answer
