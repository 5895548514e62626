"""Rank a page's elements, turn a reply into an action, and read a recorded demonstration."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from pipeline.agents.browser.classes import KEPT_ATTRS, Action
from pipeline.agents.browser.turn_io.cache import EmbeddingCache
from pipeline.agents.browser.turn_io.parser import NoAction, parse_action
from pipeline.agents.embedder import Embedder
from pipeline.records.row import Record
from pipeline.records.values import as_list

_caches: WeakKeyDictionary[Any, EmbeddingCache] = WeakKeyDictionary()


def compute_dmr_scores(
    dmr: Any, query: str, cands: Sequence[Record], batch_size: int = 32
) -> list[float]:
    """Return each element's cosine with the query, plus any `bonus` that it has.

    `dmr` is an `Embedder` or a SentenceTransformer. Its embeddings are cached as long as it lives.
    """
    encode = dmr.encode
    if not isinstance(dmr, Embedder):
        encode = partial(encode, batch_size=batch_size, show_progress_bar=False)
    cache = _caches.setdefault(dmr, EmbeddingCache())
    rows = cache.embed([query, *(cand["doc"] for cand in cands)], encode)
    # Rounded, so that equal elements stay in the page's order, whichever batch each was in.
    cosines = (rows[1:] @ rows[0]).tolist()
    return [round(s + c.get("bonus", 0), 5) for s, c in zip(cosines, cands, strict=True)]


def get_top_dmr_candidates(
    candidate_elements: Sequence[Record], scores: Sequence[float], top_k: int
) -> tuple[list[Record], list[str]]:
    """Return the `top_k` elements with the highest scores, and their uids."""
    ranked = sorted(zip(scores, candidate_elements, strict=True), key=lambda pair: -pair[0])
    best = [element for _, element in ranked[:top_k]]
    return best, [element["uid"] for element in best]


def process_action_model_output(
    output: Any, index: int, elems: Sequence[Record], start_time: float
) -> Record:
    """Return the action's dict. `output` is text, or what a transformers pipeline returns.

    Raises NoAction if it is no action, or if its uid is not one of `elems`.
    """
    (reply,) = as_list(output)
    intent, args = parse_action(reply if isinstance(reply, str) else reply["generated_text"])
    tag, attrs = None, {}
    if "uid" in args:
        if not (element := next((e for e in elems if e["uid"] == args["uid"]), None)):
            raise NoAction(f"the model chose the uid {args['uid']!r}, which is not on the page")
        tag = element["elem_dict"]["tag"]
        attrs = {name: value for name, value in element["attrs"].items() if name in KEPT_ATTRS}
    timestamp = time.time() - start_time
    rest = {"index": index, "timestamp": timestamp, "tag": tag, "attrs": attrs}
    return {"intent": intent, **args, **rest}


def create_action_history_from_replay(
    replay: Any,
    format_intent_input_dmr: Callable[..., Record],
    format_intent_am: Callable[..., Record],
    stop_at_idx: int | None = None,
) -> list[Action]:
    """Return the actions of a recorded demonstration, up to `stop_at_idx`.

    `replay` is a `weblinx.Replay`, or the list under "data" in a demonstration's replay.json.
    """
    history = []
    for index in range(len(replay))[:stop_at_idx]:
        turn = replay[index]
        seen = format_intent_input_dmr(turn, return_as=dict)
        fields = format_intent_am(turn, return_as=dict)
        fields |= {key: seen.get(key) for key in ("tag", "x", "y", "attrs")}
        when = {"index": index, "timestamp": turn["timestamp"]}
        history.append(Action.from_dict(fields | when))
    return history
