"""The least that a request costs with one HTTP client: uvloop, orjson and 256 workers.

--opt client=NAME picks the function with_NAME.
"""

import asyncio

import common
import orjson
import uvloop

HEADERS = {"Content-Type": "application/json"}


def with_aiohttp(url):
    """Return a function that posts a body with aiohttp."""
    import aiohttp

    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))

    async def post(body):
        async with session.post(url, data=body, headers=HEADERS) as response:
            return await response.read()

    return post


def with_pyreqwest(url):
    """Return a function that posts a body with pyreqwest."""
    from pyreqwest.client import ClientBuilder

    client = ClientBuilder().default_headers(HEADERS).build()

    async def post(body):
        response = await client.post(url).body_bytes(body).build().send()
        return bytes(await response.bytes())

    return post


def with_wreq(url):
    """Return a function that posts a body with wreq."""
    import wreq

    client = wreq.Client(headers=HEADERS)

    async def post(body):
        response = await client.post(url, body=body)
        return bytes(await response.bytes())

    return post


def with_aiosonic(url):
    """Return a function that posts a body with aiosonic."""
    import aiosonic
    from aiosonic.pools import PoolConfig

    client = aiosonic.HTTPClient(aiosonic.TCPConnector({":default": PoolConfig(size=256)}))

    async def post(body):
        response = await client.post(url, data=body, headers=HEADERS)
        return await response.content()

    return post


def with_curl_cffi(url):
    """Return a function that posts a body with curl_cffi."""
    from curl_cffi import AsyncSession

    session = AsyncSession(max_clients=256, headers=HEADERS)

    async def post(body):
        return (await session.post(url, data=body)).content

    return post


async def main(args):
    """Run every row through the steps, and export the last replies."""
    post = globals()[f"with_{args.opt['client']}"](f"{args.base_url}/chat/completions")
    rows = common.make_rows(args.rows)
    waiting = iter(rows)

    async def work():
        for row in waiting:
            for step in range(1, args.steps + 1):
                body = {"model": common.MODEL, "messages": common.messages(row, step)}
                body["max_tokens"] = common.MAX_TOKENS
                reply = orjson.loads(await post(orjson.dumps(body)))
                row[f"r{step}"] = reply["choices"][0]["message"]["content"]

    await asyncio.gather(*(work() for _ in range(args.concurrency)))
    common.export(args, [r["id"] for r in rows], [r[f"r{args.steps}"] for r in rows])


if __name__ == "__main__":
    uvloop.run(main(common.parse_args()))
