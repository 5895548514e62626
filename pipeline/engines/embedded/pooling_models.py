"""Embedding and scoring models for the embedded engine. They give the numbers that vLLM gives."""

import threading
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

from pipeline.engines import pooling
from pipeline.engines.embedded.loading import prepare_loading
from pipeline.engines.protocol import Request
from pipeline.errors import RowError, TaskMistake
from pipeline.records.reply import Reply
from pipeline.task.model import Model

_TOKENS_AT_ONCE = 4096


class PoolingModel:
    """Answers a batch in groups of texts of similar length, so that little of it is padding."""

    _tokenizer: Any
    _context: int

    def __init__(self, model: Model) -> None:
        self._source, self._device, self._dtype = prepare_loading(model)

    def answer(
        self,
        requests: dict[int, Request],
        report: Callable[[int, Reply | RowError], None],
        stop: threading.Event,
    ) -> None:
        """Give each request's reply, or its error, to `report`."""
        lengths = {}
        for index, request in requests.items():
            try:
                lengths[index] = len(self._tokens(request)["input_ids"])
            except RowError as error:
                report(index, error)
        waiting = sorted(lengths, key=lambda index: -lengths[index])
        while waiting and not stop.is_set():
            size = max(1, _TOKENS_AT_ONCE // min(lengths[waiting[0]], self._context))
            group, waiting, started = waiting[:size], waiting[size:], time.monotonic()
            with torch.inference_mode():
                results = self._numbers([requests[index] for index in group])
            seconds = round((time.monotonic() - started) / len(group), 4)
            for index, numbers in zip(group, results, strict=True):
                try:
                    choice = pooling.numbers_choice(numbers, cut=lengths[index] > self._context)
                    report(index, Reply([choice], min(lengths[index], self._context), 0, seconds))
                except RowError as error:
                    report(index, error)

    def _tokens(self, request: Request, **options: Any) -> Any:
        if pooling.input_form(request) != "chat":
            return self._tokenizer(*(turn["content"] for turn in request.messages), **options)
        if not self._tokenizer.chat_template:
            raise TaskMistake("the model has no chat template. Give it a prompt, not messages.")
        try:
            text = self._tokenizer.apply_chat_template(request.messages, tokenize=False)
        except Exception as error:  # a template may raise anything
            raise RowError(f"the model's chat template refused the messages: {error}") from None
        return self._tokenizer(text, add_special_tokens=False, **options)

    def _numbers(self, requests: list[Request]) -> list[list[float]]:
        raise NotImplementedError


class EmbeddingModel(PoolingModel):
    """`kind: embed`, by sentence-transformers, which reads how the model pools its tokens."""

    def __init__(self, model: Model) -> None:
        from sentence_transformers import SentenceTransformer

        super().__init__(model)
        self._model: Any = SentenceTransformer(
            model.id, device=self._device, model_kwargs={"dtype": self._dtype}, **self._source
        )
        self._context = model.args.get("max_model_len", self._model.max_seq_length)
        self._model.max_seq_length, self._tokenizer = self._context, self._model.tokenizer

    def _numbers(self, requests: list[Request]) -> list[list[float]]:
        texts = [request.messages[0]["content"] for request in requests]
        # A server adds no prompt of the model's own either.
        vectors = self._model.encode(
            texts, prompt="", batch_size=len(texts), convert_to_tensor=True, show_progress_bar=False
        )
        shortened = (
            vector[: request.sampling.get("dimensions")].float()
            for vector, request in zip(vectors, requests, strict=True)
        )
        return [torch.nn.functional.normalize(vector, dim=0).tolist() for vector in shortened]


class ScoringModel(PoolingModel):
    """`kind: score`: a reward model, classifier or reranker with a classification head."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._model, loaded = transformers.AutoModelForSequenceClassification.from_pretrained(
            model.id, dtype=self._dtype, output_loading_info=True, **self._source
        )
        if loaded["missing_keys"]:
            raise ValueError(
                f"it has no weights for {min(loaded['missing_keys'])}, so its scores would be "
                "random. Choose a reward model, a classifier or a cross-encoder."
            )
        self._model.to(self._device)
        name, config = model.args.get("tokenizer", model.id), self._model.config
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, **self._source)
        self._tokenizer.padding_side = self._tokenizer.truncation_side = "right"
        if "chat_template" in model.args:
            self._tokenizer.chat_template = model.args["chat_template"]
        positions = getattr(config, "max_position_embeddings", None) or 2**20
        self._context = model.args.get(
            "max_model_len", min(self._tokenizer.model_max_length, positions)
        )
        # A decoder finds a text's last token by the padding that its config names.
        padding = self._tokenizer.pad_token_id
        self._pads = padding is not None and padding == getattr(config, "pad_token_id", None)

    def _numbers(self, requests: list[Request]) -> list[list[float]]:
        if requests[1:] and not self._pads:
            return [self._numbers([request])[0] for request in requests]
        inputs = [self._tokens(r, truncation=True, max_length=self._context) for r in requests]
        batch = self._tokenizer.pad(inputs, padding=self._pads, return_tensors="pt")
        logits = self._model(**batch.to(self._device)).logits.float()
        return [
            (self._activated(own) if request.sampling.get("use_activation", True) else own).tolist()
            for own, request in zip(logits, requests, strict=True)
        ]

    def _activated(self, logits: Any) -> Any:
        config = self._model.config
        stated = getattr(config, "sentence_transformers", {}).get("activation_fn")
        stated = stated or getattr(config, "sbert_ce_default_activation_function", None) or ""
        if config.problem_type == "regression" or stated.endswith("Identity"):
            return logits
        is_exclusive = len(logits) > 1 and config.problem_type != "multi_label_classification"
        return logits.softmax(0) if is_exclusive else logits.sigmoid()
