"""Constrained decoding for the embedded engine, through llguidance."""

import json
from typing import Any

import llguidance
import llguidance.hf
import torch

from pipeline.errors import RowError

# Small models, left free, write white space without end.
_STYLE: Any = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "lenient": True,  # what it can't enforce is still validated afterwards
}


class GrammarCompiler:
    """Turns JSON schemas and choices into constraints on one tokenizer's tokens."""

    def __init__(self, tokenizer: Any, size: int, ends: set[int]) -> None:
        self._vocabulary = llguidance.hf.from_tokenizer(tokenizer, size, sorted(ends))

    def start(self, response_format: dict[str, Any]) -> "Constraint":
        """Return the constraint for one new sample."""
        schema = response_format.get("json_schema", {}).get("schema", {"type": "object"})
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema, _STYLE)
        return self._start(grammar)

    def start_choice(self, texts: list[str]) -> "Constraint":
        """Return the constraint for a sample that is one of these texts.

        It may start with a space, since many templates leave that one to the model.
        """
        options = " | ".join(json.dumps(text, ensure_ascii=False) for text in texts)
        # Without `no_forcing`, the last tokens of a text would be those of one spelling only.
        lark = f'%llguidance {{"no_forcing": true}}\nstart: TEXT\nTEXT: " "? ({options})'
        return self._start(llguidance.LLMatcher.grammar_from_lark(lark), is_choice=True)

    def _start(self, grammar: str, *, is_choice: bool = False) -> "Constraint":
        matcher = llguidance.LLMatcher(self._vocabulary, grammar, log_level=0)
        return Constraint(matcher, self._vocabulary, is_choice)


class Constraint:
    """Tracks which tokens keep one sample within its schema or choice."""

    def __init__(
        self, matcher: llguidance.LLMatcher, vocabulary: llguidance.LLTokenizer, is_choice: bool
    ) -> None:
        self._matcher, self._vocabulary, self.is_choice = matcher, vocabulary, is_choice

    def bytes_of(self, token: int) -> list[int]:
        """Return a token's bytes, which may be part of a character. A special token has none."""
        is_special = self._vocabulary.is_special_token(token)
        return [] if is_special else list(self._vocabulary.decode_bytes([token]))

    def mask(self, scores: Any) -> None:
        """Rule out, in place, the tokens that may not come next."""
        allowed = torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.uint8)
        if self._matcher.is_error():
            raise RowError(f"the schema can't be followed: {self._matcher.get_error()}")
        scores.masked_fill_(allowed[: len(scores)].to(scores.device) == 0, float("-inf"))

    def advance(self, token: int) -> None:
        """Move past the token that was chosen."""
        self._matcher.consume_token(token)
