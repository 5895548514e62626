"""The HTTP routes for vectors and scores. One request holds a batch, and gets a choice for each."""

import base64
from typing import Any

import orjson
from yarl import URL

from pipeline.engines import pooling
from pipeline.engines.endpoint import wire
from pipeline.engines.endpoint.client import Client
from pipeline.engines.endpoint.failures import TransientError
from pipeline.engines.endpoint.replica import Replica
from pipeline.engines.protocol import Request
from pipeline.errors import RowError
from pipeline.records.reply import Choice, Reply


class PoolingClient(Client):
    """Posts to /v1/embeddings, to vLLM's /classify and /score, or to a hosted /v1/rerank."""

    async def send(
        self, replica: Replica, request: Request, is_key_good: bool = False
    ) -> Reply | TransientError:
        """Make one attempt. The messages are those of all the batch's inputs, end to end."""
        url, inputs, count = self._route(replica.root, request)
        data = orjson.dumps({"model": self._model.id, **inputs, **pooling.options(request)})
        response = await self._post(replica, url, data, request)
        if isinstance(response, TransientError):
            return response
        if response.status == 200 and (reply := _decode(response.body, count)):
            return reply
        return self._http_error(replica, response)

    def _route(self, root: URL, request: Request) -> tuple[URL, dict[str, Any], int]:
        texts, form = [m["content"] for m in request.messages], pooling.input_form(request)
        server = root.parent if root.name == "v1" else root  # vLLM's own routes have no /v1
        inputs: dict[str, Any]
        if self._model.kind == "embed":
            url, inputs, count = root / "embeddings", {"input": texts}, len(texts)
        elif form == pooling.TEXT:
            url, inputs, count = server / "classify", {"input": texts}, len(texts)
        elif form != pooling.QUERY:
            url, inputs, count = server / "classify", {"messages": request.messages}, 1
        elif self._model.api == "vllm":
            inputs = {"queries": texts[::2], "documents": texts[1::2]}
            url, count = server / "score", len(texts) // 2
        else:
            inputs = {"query": texts[0], "documents": texts[1::2]}
            url, count = root / "rerank", len(texts) // 2
        return url.with_query(root.query), inputs, count


def _decode(body: bytes, count: int) -> Reply | None:
    """Return None unless each input has exactly one result: else rows would get others' numbers."""
    try:
        answer = wire.parse(body)
        items = answer.get("data") or answer["results"]
        if any("index" in item for item in items):
            items.sort(key=lambda item: item.get("index", 0))  # Gemini leaves out an index of 0
            if [item.get("index", 0) for item in items] != list(range(count)):
                return None
        usage = answer.get("usage") or {}
        tokens = int(usage.get("prompt_tokens") or usage.get("total_tokens") or 0)
        return Reply(list(map(_choice, items)), tokens) if len(items) == count else None
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError):
        return None


def _choice(item: dict[str, Any]) -> Choice:
    name = next(filter(item.__contains__, ("embedding", "probs", "relevance_score")), "score")
    numbers = item[name]
    if isinstance(numbers, str):
        packed = base64.b64decode(numbers, validate=True)
        numbers = memoryview(packed).cast("f").tolist()
    numbers = numbers if isinstance(numbers, list) else [numbers]
    if None in numbers:  # how JSON encoders write NaN
        raise RowError(pooling.NOT_FINITE)
    return pooling.numbers_choice(numbers)
