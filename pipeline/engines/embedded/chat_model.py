"""A text or vision model loaded with transformers."""

import functools
import io
import threading
import time
from collections.abc import Callable
from typing import Any

import pybase64
import torch
import transformers
from PIL import Image

from pipeline.engines import parsers, tool_reader, tool_text
from pipeline.engines.embedded.grammar import GrammarCompiler
from pipeline.engines.embedded.loading import prepare_loading
from pipeline.engines.embedded.sequence import Sequence
from pipeline.engines.protocol import Request, allowed_replies
from pipeline.errors import RowError
from pipeline.media.item import Media
from pipeline.records.reply import Reply
from pipeline.task.model import Model

Finished = Callable[[int, Reply | RowError], None]
_READABLE_CALLS = ("hermes", "llama3_json", "qwen3_coder")  # the forms that `tool_reader` parses


class ChatModel:
    """Generates replies for a batch of requests, each with its own sampling settings."""

    def __init__(self, model: Model) -> None:
        args = model.args
        source, device, dtype = prepare_loading(model)
        config = transformers.AutoConfig.from_pretrained(model.id, **source)
        self._is_vision = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        options = dict(args.get("mm_processor_kwargs", {}))
        if self._is_vision:
            loader, reader = transformers.AutoModelForImageTextToText, transformers.AutoProcessor
        else:
            loader, reader = transformers.AutoModelForCausalLM, transformers.AutoTokenizer
        self._processor = reader.from_pretrained(
            args.get("tokenizer", model.id), **source, **options
        )
        self._tokenizer = getattr(self._processor, "tokenizer", self._processor)
        self._tokenizer.padding_side = "left"
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        if "chat_template" in args:
            self._processor.chat_template = args["chat_template"]
        if not self._processor.chat_template:
            raise ValueError("it has no chat template. Choose an instruction-tuned model.")
        template = str(self._processor.chat_template)
        self._template_has_tools = parsers.tool_parser(template, "") in _READABLE_CALLS
        self._template_args = args.get("default_chat_template_kwargs", {})
        # On a CPU, tiled images take several times as long.
        images = getattr(self._processor, "image_processor", None)
        tiled = getattr(images, "do_image_splitting", False) and "do_image_splitting" not in options
        if images is not None and tiled and device == "cpu":
            images.do_image_splitting = False
        placed = "auto" if device == "cuda" else device  # over all GPUs
        self._model = loader.from_pretrained(model.id, dtype=dtype, device_map=placed, **source)
        ends = self._model.generation_config.eos_token_id
        self._ends = {*(ends if isinstance(ends, list) else [ends]), self._tokenizer.eos_token_id}
        self._ends.discard(None)
        # Each sequence samples and stops for itself, whatever the model's own defaults are.
        self._model.generation_config = transformers.GenerationConfig(
            pad_token_id=self._tokenizer.pad_token_id
        )
        # Qwen's vision models keep each sequence's positions outside the cache.
        self._can_shrink = not any(hasattr(part, "rope_deltas") for part in self._model.modules())
        longest = getattr(config.get_text_config(), "max_position_embeddings", 32768)
        stated = args.get("max_model_len")
        self._context = stated if isinstance(stated, int) and stated > 0 else longest

    @functools.cached_property
    def _grammars(self) -> GrammarCompiler:
        size = max(len(self._tokenizer), self._model.config.get_text_config().vocab_size)
        return GrammarCompiler(self._tokenizer, size, self._ends)

    def answer(
        self, requests: dict[int, Request], finished: Finished, stop: threading.Event
    ) -> None:
        """Call `finished` for each request as soon as it ends. One that fails fails alone."""
        left = dict(requests)

        def report(index: int, outcome: Reply | RowError) -> None:
            del left[index]
            finished(index, outcome)

        try:
            self._generate(requests, report, stop)
            return
        except Exception as error:
            cause = (
                str(error) if isinstance(error, RowError) else f"{type(error).__name__}: {error}"
            )
        order = list(left)
        if len(requests) == 1 and order:
            report(order[0], RowError(cause))
        elif not stop.is_set():  # halving also gets a batch that ran out of memory through
            for half in filter(None, (order[: len(order) // 2], order[len(order) // 2 :])):
                self.answer({index: left[index] for index in half}, finished, stop)

    def _generate(
        self, requests: dict[int, Request], report: Finished, stop: threading.Event
    ) -> None:
        started = time.monotonic()
        owners = [index for index, r in requests.items() for _ in range(r.sampling.get("n", 1))]
        inputs = self._encode([requests[index] for index in owners])
        sequences: list[Sequence] = []
        samples: dict[int, list[Sequence]] = {index: [] for index in requests}
        for index, ids, mask in zip(
            owners, inputs["input_ids"], inputs["attention_mask"], strict=True
        ):
            prompt = ids[mask.bool()].tolist()
            if len(prompt) >= self._context:
                raise RowError(
                    f"the prompt has {len(prompt)} tokens, but the context holds {self._context}"
                )
            room, nth = self._context - len(prompt), len(samples[index])
            sampling = requests[index].sampling
            shape = tool_text.required_format(requests[index])
            shape = shape or sampling.get("response_format") or {"type": "text"}
            constraint = None if shape["type"] == "text" else self._grammars.start(shape)
            if texts := allowed_replies(sampling):
                constraint = self._grammars.start_choice(texts)
            sequences.append(
                Sequence(prompt, sampling, nth, room, self._tokenizer, self._ends, constraint)
            )
            samples[index].append(sequences[-1])

        def report_ended() -> None:
            for index, own in list(samples.items()):
                choices = [sequence.choice for sequence in own if sequence.choice]
                if len(choices) == len(own):
                    del samples[index]
                    written = sum(len(sequence.tokens) for sequence in own)
                    reply = Reply(choices, len(own[0].prompt), written, time.monotonic() - started)
                    report(index, tool_reader.with_calls(reply, requests[index]))

        with torch.inference_mode():
            while samples and not stop.is_set():
                inputs, sequences = self._advance(inputs, sequences, report_ended, stop)

    def _advance(
        self,
        inputs: Any,
        sequences: list[Sequence],
        after_token: Callable[[], None],
        stop: threading.Event,
    ) -> tuple[Any, list[Sequence]]:
        """Write until enough sequences have ended, and return the batch without them."""

        def choose(_: Any, scores: Any) -> Any:
            tokens = [s.next_token(row) for s, row in zip(sequences, scores, strict=True)]
            after_token()
            forced = torch.zeros_like(scores)
            forced[range(len(tokens)), tokens] = 1
            return forced

        def is_done(ids: Any, *_: Any, **__: Any) -> Any:
            going = sum(sequence.choice is None for sequence in sequences)
            enough = going <= (len(sequences) * 7 // 8 if self._can_shrink else 0)
            return torch.full((len(ids),), enough or stop.is_set(), device=ids.device)

        output = self._model.generate(
            **inputs,
            do_sample=False,
            max_new_tokens=max(sequence.budget for sequence in sequences),
            logits_processor=[choose],
            stopping_criteria=[is_done],
            return_dict_in_generate=True,
        )
        going = [n for n, sequence in enumerate(sequences) if sequence.choice is None]
        if not going:
            return None, []
        kept = torch.tensor(going, device=output.sequences.device)
        output.past_key_values.reorder_cache(kept)
        ids, mask = output.sequences[kept], inputs["attention_mask"][kept]
        mask = torch.nn.functional.pad(mask, (0, ids.shape[1] - mask.shape[1]), value=1)
        inputs = {
            "input_ids": ids,
            "attention_mask": mask,
            "cache": output.past_key_values,
        }
        return inputs, [sequences[n] for n in going]

    def _encode(self, requests: list[Request]) -> Any:
        texts, images = map(list, zip(*map(self._render, requests), strict=True))
        start = self._tokenizer.bos_token
        inputs = self._processor(
            text=texts,
            **({"images": images} if any(images) else {}),
            add_special_tokens=self._is_vision and not (start and texts[0].startswith(start)),
            padding=True,
            return_tensors="pt",
        )
        return inputs.to(
            self._model.device, **({"dtype": self._model.dtype} if self._is_vision else {})
        )

    def _render(self, request: Request) -> tuple[str, list[Image.Image]]:
        if not self._template_has_tools:
            request = tool_text.in_prompt(request)
        messages, images = [], []
        for message in request.messages:
            parts = []
            for part in _parts(message):
                if isinstance(part, Media) and (not self._is_vision or part.kind == "audios"):
                    limit = "no audio" if self._is_vision else "only text, with this model"
                    raise RowError(f"the row has {part.kind}, but this engine takes {limit}")
                pictures = _pictures(part) if isinstance(part, Media) else []
                parts += [{"type": "image"} for _ in pictures] or [part]
                images += pictures
            content = parts if self._is_vision else "".join(part["text"] for part in parts)
            messages.append({**message, "content": content})
            if calls := message.get("tool_calls"):
                messages[-1]["tool_calls"] = list(map(tool_text.call_as_object, calls))
        text: str = self._processor.apply_chat_template(
            messages,
            tools=tool_text.offered(request) or None,
            tokenize=False,
            add_generation_prompt=not request.open_turn,
            continue_final_message=request.open_turn,
            **{**self._template_args, **request.sampling.get("chat_template_kwargs", {})},
        )
        return text, images


def _parts(message: dict[str, Any]) -> list[Any]:
    content = message["content"]
    return content if isinstance(content, list) else [{"type": "text", "text": content or ""}]


def _pictures(media: Media) -> list[Image.Image]:
    """A video goes as its frames, which any vision model takes."""
    assert media.prepared
    if media.kind == "images":
        return [Image.open(io.BytesIO(pybase64.b64decode(media.prepared.base64)))]
    from pipeline.media.video import frames_of

    return frames_of(media.prepared)
