"""Sample tokens by vLLM's rules, one sequence at a time, so that a batch can mix settings."""

from typing import Any

import torch
import transformers

from pipeline.engines.embedded.grammar import Constraint
from pipeline.records import thinking
from pipeline.records.reply import Choice

_BANNED = float("-inf")


class Sequence:
    """One sample being generated. `choice` is set when it has ended."""

    def __init__(
        self,
        prompt: list[int],
        sampling: dict[str, Any],
        nth: int,
        room: int,
        tokenizer: Any,
        ends: set[int],
        constraint: Constraint | None,
    ) -> None:
        self.prompt, self.tokens = prompt, list[int]()
        self.budget: int = min(room, sampling["max_tokens"])
        self.choice: Choice | None = None
        self._constraint = constraint
        self._logprobs: list[dict[str, Any]] = []
        self._sampling, self._tokenizer = sampling, tokenizer
        own_ends = () if sampling.get("ignore_eos") else ends
        self._ends = [*own_ends, *sampling.get("stop_token_ids", ())]
        self._bad = [
            tokenizer.encode(spelling, add_special_tokens=False)
            for word in sampling.get("bad_words", ())
            for spelling in (word, f" {word}")
        ]
        self._generator = torch.Generator()
        if "seed" in sampling:
            self._generator.manual_seed(sampling["seed"] + nth)
        else:
            self._generator.seed()
        self._filters = [
            warper(sampling[name])
            for name, warper in (
                ("min_p", transformers.MinPLogitsWarper),
                ("top_k", transformers.TopKLogitsWarper),
                ("top_p", transformers.TopPLogitsWarper),
            )
            if sampling.get(name, 0) > 0
        ]

    def next_token(self, scores: Any) -> int:
        """Choose and take the next token. A sequence that has ended repeats its last."""
        if self.choice is None:
            if self._constraint and self._constraint.is_choice:
                self._constraint.mask(scores)  # first, so that every alternative is a useful one
            raw = scores.log_softmax(-1) if self._sampling.get("logprobs") else None
            self.tokens.append(self._pick(self._adjusted(scores)))
            if self._constraint:
                self._constraint.advance(self.tokens[-1])
            if raw is not None:
                self._note_logprobs(raw)
            if choice := self._ending():
                self.choice = self._finished(choice)
        return self.tokens[-1]

    def _note_logprobs(self, raw: Any) -> None:
        best = raw.topk(self._sampling.get("top_logprobs", 0)).indices.tolist()
        others = [self._logprob(token, raw) for token in best if raw[token] > _BANNED]
        self._logprobs.append({**self._logprob(self.tokens[-1], raw), "top_logprobs": others})

    def _logprob(self, token: int, raw: Any) -> dict[str, Any]:
        entry = {"token": self._tokenizer.decode([token]), "logprob": float(raw[token])}
        if self._constraint and self._constraint.is_choice:
            entry["bytes"] = self._constraint.bytes_of(token)
        return entry

    def _adjusted(self, scores: Any) -> Any:
        sampling, tokens = self._sampling, self.tokens
        if self._constraint and not self._constraint.is_choice:
            self._constraint.mask(scores)
        if allowed := sampling.get("allowed_token_ids"):
            kept = scores[allowed]
            scores.fill_(_BANNED)[allowed] = kept
        for token, bias in sampling.get("logit_bias", {}).items():
            scores[int(token)] += bias
        for *start, last in filter(None, self._bad):
            if not start or tokens[-len(start) :] == start:
                scores[last] = _BANNED
        if len(tokens) < sampling.get("min_tokens", 0):
            scores[self._ends] = _BANNED
        if (penalty := sampling.get("repetition_penalty", 1)) != 1:
            seen = list({*self.prompt, *tokens})
            scores[seen] = torch.where(
                scores[seen] > 0, scores[seen] / penalty, scores[seen] * penalty
            )
        presence, frequency = (sampling.get(f"{k}_penalty", 0) for k in ("presence", "frequency"))
        if tokens and (presence or frequency):
            used, counts = torch.tensor(tokens, device=scores.device).unique(return_counts=True)
            scores[used] -= presence + frequency * counts
        return scores

    def _pick(self, scores: Any) -> int:
        if (temperature := self._sampling["temperature"]) == 0:
            return int(scores.argmax())
        scores = (scores / (temperature or 1)).cpu()[None]
        for warper in self._filters:
            scores = warper(None, scores)
        return int(torch.multinomial(scores.softmax(-1), 1, generator=self._generator))

    def _ending(self) -> Choice | None:
        sampling = self._sampling
        if self.tokens[-1] in self._ends:
            return Choice(self._text(self.tokens[:-1]))
        if sampling.get("stop") and len(self.tokens) >= sampling.get("min_tokens", 0):
            text = self._text(self.tokens)
            if found := [(text.index(stop), stop) for stop in sampling["stop"] if stop in text]:
                at, stop = min(found)
                return Choice(
                    text[:at] + (stop if sampling.get("include_stop_str_in_output") else "")
                )
        if len(self.tokens) >= self.budget:
            return Choice(self._text(self.tokens), finish_reason="length")
        return None

    def _text(self, tokens: list[int]) -> str:
        skip = self._sampling.get("skip_special_tokens", True)
        # Many templates leave the space after "Assistant:" to the model.
        return str(self._tokenizer.decode(tokens, skip_special_tokens=skip)).removeprefix(" ")

    def _finished(self, choice: Choice) -> Choice:
        if self._logprobs:
            choice = choice._replace(logprobs={"content": self._logprobs})
        # If the template opened the thinking, a reply that was cut in it has no marker at all.
        opened = self._tokenizer.decode(self.prompt[-8:]).rstrip().endswith(thinking.OPEN)
        if opened and not self._constraint and thinking.CLOSE not in choice.text:
            choice = choice._replace(text="", reasoning=choice.text)
        return choice
