"""Send a request once over HTTP, and classify its failure."""

import asyncio

from yarl import URL

from pipeline.engines.endpoint import failures, wire
from pipeline.engines.endpoint.compatibility import FieldAdapter
from pipeline.engines.endpoint.cut_prompts import CutPrompts
from pipeline.engines.endpoint.dialects import secret_headers, without_secrets
from pipeline.engines.endpoint.failures import FailureKind, TransientError
from pipeline.engines.endpoint.http.session import CHECK_PROXY, MAX_REPLY_BYTES, Response, Session
from pipeline.engines.endpoint.replica import Replica
from pipeline.engines.endpoint.timeout import QueueTimeout
from pipeline.engines.protocol import PROBE, Request
from pipeline.errors import NO_LIMIT, RowError, RunError
from pipeline.records.reply import FILTERED, Choice, Reply
from pipeline.task.model import Model

_SECONDS_WITHOUT_LIMIT = 7200  # for a request with `max_tokens: null`
_FILTER_STATUSES = (200, 400, 403, 422, 451)
_LOST_REPLY_STATUSES = (200, 504, 524)  # an unreadable reply, or a gateway's timeout
_REMEDIES = {
    401: "Check the key that api_key_env names.",
    403: "Check the key that api_key_env names.",
    404: "Check the model's name, and that the URL ends as the server expects (usually /v1).",
    407: CHECK_PROXY,
}


class Client:
    """The HTTP sessions of one model."""

    def __init__(self, model: Model, timeout: float | None) -> None:
        self._model, self._timeout, self._adapter = model, timeout, FieldAdapter(model)
        self._sessions: dict[Replica, Session] = {}
        self._cut_prompts = CutPrompts(model)
        self._probes: dict[Replica, asyncio.Task[Reply | TransientError]] = {}

    async def send(
        self, replica: Replica, request: Request, is_key_good: bool = False
    ) -> Reply | TransientError:
        """Make one attempt. Raise RowError or RunError for a failure that would only repeat."""
        sent = self._adapter.adapt(request)
        data = wire.encode_request(self._model.id, sent)
        response = await self._post(replica, replica.url, data, request)
        if isinstance(response, TransientError):
            return response
        body, wanted = response.body, request.sampling.get("n", 1)
        if response.status == 200 and (reply := wire.decode_reply(body)):
            self._cut_prompts.check(sent, reply.prompt_tokens, body)
            if len(reply.choices) < wanted:
                if reply.refused:
                    return reply._replace(choices=reply.choices[:1] * wanted)
                raise RunError(
                    f"{replica.name} gave {len(reply.choices)} of the {wanted} samples asked for. "
                    "If it does not take n, use samples: {max: N, per_request: 1}."
                )
            return reply
        status, words = (
            failures.meant_status(response.status, body),
            self._error_text(replica, body),
        )
        if status == 403 and self._adapter.learn_logprobs(sent, words):  # as OpenAI refuses them
            return await self.send(replica, request, is_key_good)
        is_filtered = response.status in _FILTER_STATUSES and wire.is_filtered(body)
        if is_filtered or (status == 403 and is_key_good):
            return Reply([Choice(words, None, FILTERED)] * wanted)
        if status == 403 and request is not PROBE:
            # It is sent once more, so that a passing 403 is not journalled as a refusal.
            return await self._check_key(replica, request) or await self.send(
                replica, request, True
            )
        if status == 400 and failures.is_cut_thinking(words):
            return Reply([Choice("", None, "length")] * wanted)
        if status in (400, 422) and self._adapter.learn(sent, words):
            return await self.send(replica, request, is_key_good)
        return self._http_error(replica, response)

    async def _check_key(self, replica: Replica, refused: Request) -> TransientError | None:
        """Raise RunError unless the server takes other requests. One probe serves all who ask."""
        if is_own := replica not in self._probes or self._probes[replica].done():
            self._probes[replica] = asyncio.create_task(self.send(replica, PROBE))
        try:
            outcome = await asyncio.shield(self._probes[replica])
        except RowError:  # it got past the check of the key
            return None
        if isinstance(outcome, TransientError):
            return outcome._replace(may_be_billed=False)
        if is_own and refused.on_billed:
            await refused.on_billed(outcome)
        return None

    async def _post(
        self, replica: Replica, url: URL, data: bytes, request: Request
    ) -> Response | TransientError:
        if not (session := self._sessions.get(replica)):
            session = self._sessions[replica] = _open(replica, secret_headers(self._model))
        tokens = request.sampling["max_tokens"]
        seconds = self._timeout or (_SECONDS_WITHOUT_LIMIT if tokens == NO_LIMIT else 600 + tokens)
        try:
            async with asyncio.timeout(None) as limit:
                clock = QueueTimeout(limit, replica, seconds)
                try:
                    response = await session.post(url, data)
                finally:
                    clock.cancel()
        except TimeoutError:
            cause = f"no reply within {seconds:g} s (base_config.request_timeout)"
            return TransientError(FailureKind.ERROR, cause, may_be_billed=True)
        if response is None:
            clock.record_answer()
            raise RowError(f"the reply is larger than {MAX_REPLY_BYTES // 2**20} MB")
        if isinstance(response, Response) and response.status == 200:
            clock.record_answer()
        return response

    def _http_error(self, replica: Replica, response: Response) -> TransientError:
        body = response.body
        wait = wire.asked_wait(response.headers, body)
        status, name = failures.meant_status(response.status, body, wait), self._model.id
        wanted = "completion" if self._model.kind == "chat" else "result for each text"
        lacking = f", but no {wanted}" if response.status == 200 else ""
        cause = f"HTTP {response.status}{lacking}: {self._error_text(replica, body)}"
        if status == 402:
            raise RunError(
                f'The account for "{name}" at {replica.name} is out of credit. {cause}\n'
                "Add credit or raise its spending limit, and run the same command again."
            )
        if status == 429 and failures.is_daily_quota(body):
            raise RunError(
                f'The daily quota for "{name}" at {replica.name} is used up. {cause}\n'
                "Run the same command again when it is renewed."
            )
        if status in (400, 413, 415, 422):
            raise RowError(cause)
        if status in (200, 408, 409, 429) or status >= 500:
            kind = FailureKind.OVERLOADED if status in (408, 429, 503, 529) else FailureKind.ERROR
            return TransientError(kind, cause, wait, status in _LOST_REPLY_STATUSES)
        remedy = _REMEDIES.get(status, "Check the endpoint's URL.")
        if status == 404 and self._model.api == "azure":
            remedy = "Check the deployment's name, and the URL with its api-version."
        elif status == 404 and self._model.kind != "chat":
            remedy = (
                f"kind: {self._model.kind} needs a server with {response.url.path} for that model. "
                "To use an endpoint for one model only, write --endpoint ROLE=URL."
            )
        raise RunError(f'{replica.name} refused the model "{name}". {cause}\n{remedy}')

    def _error_text(self, replica: Replica, body: bytes) -> str:
        return without_secrets(wire.error_text(body), self._model, replica)

    async def close(self) -> None:
        """Close the connections."""
        self._cut_prompts.report()
        for probe in self._probes.values():
            probe.cancel()
        await asyncio.gather(*self._probes.values(), return_exceptions=True)
        for session in self._sessions.values():
            await session.close()


def _open(replica: Replica, headers: dict[str, str]) -> Session:
    """Only the library that is needed is imported: aiohttp takes a quarter of the start."""
    if replica.url.scheme == "http" and not replica.proxy:
        from pipeline.engines.endpoint.http.direct import DirectSession

        return DirectSession(headers)
    from pipeline.engines.endpoint.http.general import GeneralSession

    return GeneralSession(replica, headers)
