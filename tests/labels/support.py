"""Scripted models that write labels with known probabilities."""

import math

from aiohttp import web

END = "<|end|>"


def with_logprobs(*places, text=None):
    """Each place is {token: probability}, and its first token is the one that was written."""
    content = []
    for place in places:
        tokens = [{"token": token, "logprob": math.log(p)} for token, p in place.items()]
        content.append({**tokens[0], "top_logprobs": tokens})
    text = text or "".join(token["token"] for token in content).removesuffix(END)
    choice = {
        "message": {"content": text},
        "finish_reason": "stop",
        "logprobs": {"content": content},
    }
    usage = {"prompt_tokens": 100, "completion_tokens": len(content)}
    return web.json_response({"choices": [choice], "usage": usage})


def held_to(call, spellings):
    """Decode greedily as vLLM does, from {tokens: probability} and the request's choice."""
    allowed = call.body["structured_outputs"]["choice"]
    left = {(*tokens, END): p for tokens, p in spellings.items() if "".join(tokens) in allowed}
    places = []
    while () not in left:
        place = {}
        for tokens, p in left.items():
            place[tokens[0]] = place.get(tokens[0], 0) + p / sum(left.values())
        places.append(dict(sorted(place.items(), key=lambda item: -item[1])))
        left = {tokens[1:]: p for tokens, p in left.items() if tokens[0] == next(iter(places[-1]))}
    return with_logprobs(*places)


def entries(project, step="ask"):
    return [record["history"][step] for record in project.read(f"{step}_post")]
