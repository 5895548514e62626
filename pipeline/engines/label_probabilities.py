"""Read the probability of each label from the log probabilities of a reply's tokens.

A reply is one path through the tree of ways to write the labels. At each of its tokens, the
alternatives that lead to a label share what probability is left. One that leads to several labels,
as "very" does, says nothing of how they share it, so the result is by group of labels.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pipeline.task.labels import Labels

Group = frozenset[str]
NEGLIGIBLE = 0.005  # a probability that is not worth a request, or a doubt
_MOST_TOKENS = 256  # from the end of a reply, which may start with thinking


def group_probabilities(logprobs: Any, labels: Labels, chosen: str) -> dict[Group, float] | None:
    """Return probabilities that add up to 1, or None if `logprobs` doesn't show them."""
    groups = None
    try:
        tokens = logprobs["content"][-_MOST_TOKENS:]
        for start in reversed(range(len(tokens))):
            found = _Walk(labels, chosen).through(tokens[start:])
            if groups and not found:  # the spaces and quotes before the label are part of it
                break
            groups = found
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):  # another form
        return None
    return groups


def label_probabilities(groups: dict[Group, float], labels: Labels) -> dict[str, float]:
    """Divide each group's probability as its labels' own stand to each other, or else evenly."""
    result = dict.fromkeys(labels.values, 0.0)
    for group in sorted(groups, key=len):
        known = math.fsum(result[label] for label in group)
        for label in group:
            result[label] += groups[group] * (result[label] / known if known else 1 / len(group))
    return result


def undivided(groups: dict[Group, float], chosen: str) -> list[Group]:
    """Return the groups that matter, and of whose labels the reply shows too little."""
    return [
        group
        for group, probability in groups.items()
        if len(group) > 1
        and chosen not in group
        and probability > max(NEGLIGIBLE, sum(p for other, p in groups.items() if other < group))
    ]


class _Walk:
    """Follows tokens that should spell the chosen label. It compares bytes, without spaces."""

    def __init__(self, labels: Labels, chosen: str) -> None:
        self._chosen, self._decoration = chosen, labels.decoration.encode()
        # What is still to be written of each label that the tokens so far allow.
        self._rests = {label: label.encode().lower() for label in labels.values}
        self._has_begun = False

    def through(self, tokens: Sequence[Any]) -> dict[Group, float] | None:
        """Return the probabilities along these tokens, or None if they spell something else."""
        groups, left = defaultdict[Group, float](float), 1.0
        for token in tokens:
            taken = _bytes(token)
            after = self._after(taken)
            if self._chosen not in after:
                return None
            if len(self._rests) > 1:
                if (shares := self._shares(token)) is None:
                    return None
                for group, share in shares.items():
                    groups[group] += left * share
                left *= max(0, 1 - math.fsum(shares.values()))
            self._has_begun |= after != self._rests
            self._rests = after
            if after == {self._chosen: b""}:
                break
        if self._rests[self._chosen]:
            return None
        groups[frozenset([self._chosen])] += left
        return groups

    def _shares(self, token: Any) -> dict[Group, float] | None:
        """Return the part of the probability at this place that the tokens not taken have."""
        others = list(token["top_logprobs"])
        if not others:  # the token alone would always look certain
            return None
        for number, other in enumerate(others):
            if _bytes(other) == _bytes(token):
                del others[number]
                break
        weights = defaultdict[Group, float](float)
        leads = {text: self._after(text) for text in map(_bytes, (token, *others))}
        for other in others:
            weight, text = math.exp(other["logprob"] - token["logprob"]), _bytes(other)
            if leads[text]:
                weights[_meant(text, leads)] += weight
            elif weight > NEGLIGIBLE and "\ufffd".encode() in text:
                return None  # part of a character, and the server doesn't say which
        total = 1 + math.fsum(weights.values())
        if not math.isfinite(total):
            return None
        return {group: weight / total for group, weight in weights.items()}

    def _after(self, token: bytes) -> dict[str, bytes]:
        """Return what would be left of each label that this token allows."""
        text = token.lower()
        if not self._has_begun:
            text = text.lstrip(self._decoration + b" \t\r\n")
            if not text:
                return self._rests
        rests = {}
        for label, rest in self._rests.items():
            # Some servers leave out the space that a token starts with.
            rest = rest if text.startswith(b" ") else rest.lstrip()
            if text and rest.startswith(text):
                rests[label] = rest[len(text) :]
        if rests:
            return rests
        # The label ends here, or inside this token: with a full stop, or the end of the turn.
        ended = [
            label
            for label, rest in self._rests.items()
            if text.startswith(rest) and not text[len(rest) :][:1].isalnum()
        ]
        if ended:
            return {max(ended, key=len): b""}
        return {} if text else self._rests


def _meant(token: bytes, leads: dict[bytes, dict[str, bytes]]) -> Group:
    """Return a token's labels, without those whose whole word is a longer token, if any is left.

    Where "10" is a token, a model that writes "1" does not mean 10.
    """
    whole = {
        label
        for longer, rests in leads.items()
        if longer != token and longer.startswith(token)
        for label, rest in rests.items()
        if not rest[:1].isalnum()
    }
    return frozenset(leads[token].keys() - whole or leads[token])


def _bytes(token: Any) -> bytes:
    return bytes(token.get("bytes") or str(token["token"]).encode(errors="replace"))
