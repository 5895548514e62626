"""The keys of a task file, with their types and defaults."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import PydanticCustomError

from pipeline.records.values import as_list

Texts = Annotated[list[str], BeforeValidator(as_list)]
Mapping = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]
TextOrList = Annotated[
    str | list[Any], BeforeValidator(lambda v: v if isinstance(v, str) else as_list(v))
]
Count = Annotated[int, Field(ge=1)]
Api = Literal["vllm", "openai", "azure", "anthropic", "gemini", "openrouter", "ollama", "sglang"]
# YAML reads `when: true` as no text.
Condition = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, bool) else v)]


def _pair(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2:
        form = "should be [IN, OUT] for a million tokens, as in [0.15, 0.60]"
        raise PydanticCustomError("price", form)
    return value


Rates = Annotated[
    list[Annotated[float, Field(ge=0)]], Field(min_length=2, max_length=2), BeforeValidator(_pair)
]


class Section(BaseModel):
    """A mapping in a task, which takes no unknown key."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, protected_namespaces=(), allow_inf_nan=False
    )


class RequestArgs(Section):
    """Sampling, by vLLM's names. vLLM ignores unknown names, so they are checked here."""

    max_tokens: Count | None = None
    temperature: float | None = Field(default=None, ge=0)
    n: Count | None = None
    top_p: float | None = Field(default=None, gt=0, le=1)
    top_k: int | None = Field(default=None, ge=-1)
    min_p: float | None = Field(default=None, ge=0, le=1)
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**63)
    min_tokens: int | None = Field(default=None, ge=0)
    presence_penalty: float | None = Field(default=None, ge=-2, le=2)
    frequency_penalty: float | None = Field(default=None, ge=-2, le=2)
    repetition_penalty: float | None = Field(default=None, gt=0)
    stop: Texts | None = Field(default=None, max_length=4)
    stop_token_ids: list[int] | None = None
    bad_words: Texts | None = Field(default=None, max_length=128)
    logit_bias: dict[int, float] | None = Field(default=None, max_length=1024)
    allowed_token_ids: list[int] | None = None
    ignore_eos: bool | None = None
    include_stop_str_in_output: bool | None = None
    skip_special_tokens: bool | None = None
    spaces_between_special_tokens: bool | None = None
    truncate_prompt_tokens: int | None = None
    logprobs: Annotated[int, Field(ge=0)] | None = None
    top_logprobs: int | None = Field(default=None, ge=0)
    reasoning_effort: str | None = None
    thinking_token_budget: int | None = None
    chat_template_kwargs: Mapping | None = None
    response_format: Mapping | None = None
    structured_outputs: Mapping | None = None
    repetition_detection: Mapping | None = None
    extra_body: Mapping = Field(default={}, description="Further request fields, sent unchecked.")


class Service(Section):
    """A server that is already running."""

    endpoint: Texts = Field(
        default=[], description="URLs of an OpenAI-compatible server's replicas."
    )
    api_key_env: str | None = Field(
        default=None, description="The environment variable with the key."
    )
    api: Api | None = Field(
        default=None, description="Which [service](services.md) it is. Default: by the URL."
    )
    headers: Mapping = Field(
        default={}, description="Further HTTP headers. Write `${oc.env:NAME}` for a secret."
    )
    requests_per_minute: float | None = Field(
        default=None, gt=0, description="A limit for each model."
    )
    tokens_per_minute: Count | None = Field(
        default=None, description="A limit for each model, prompts included."
    )
    price: Rates | None = Field(
        default=None, description="`[IN, OUT]`: what a million tokens cost. See cost.md."
    )


class Role(Service):
    """A model under a name that steps and flags refer to."""

    model_id_or_path: str = Field(description="A hub id, a folder, or the name on the endpoint.")
    model_args: Mapping = Field(
        default={}, description="vLLM engine arguments for every step of the role."
    )
    size_gb: float | None = Field(
        default=None, gt=0, description="The size of the weights, where it can't be looked up."
    )
    batch: bool = Field(
        default=False,
        description="Use the batch service of OpenAI or Anthropic, at half the price.",
    )
    batch_poll_seconds: float = Field(
        default=30, gt=0, description="The longest wait between two looks at a batch."
    )
    version: Annotated[str, Field(coerce_numbers_to_str=True)] | None = Field(
        default=None, description="Any text. Change it when the weights behind the name change."
    )


def _parts(value: Any) -> Any:
    if not (value in (None, "file") or (type(value) is int and value > 0)):
        raise PydanticCustomError("parts", "should be file, or a number of rows such as 100000")
    return value


class Ray(Section):
    """For a run with `--ray`."""

    workers: Count | None = Field(
        default=None, description="Default: as many as the GPUs hold, else one for each 4 CPUs."
    )


class BaseConfig(Service):
    """What holds for the whole task. Its endpoint serves the models that name none."""

    input_file: str | None = Field(
        default=None,
        description="A file, a folder, a glob, or a URL such as `s3://...` or `hf://...`.",
    )
    rows: int | None = Field(
        default=None, ge=0, description="In place of `input_file`: this many rows with only an id."
    )
    row_key: str | None = Field(
        default=None,
        description="A field that identifies a row, so other columns can change and keep samples.",
    )
    save_dir: str | None = Field(
        default=None, description="The run folder. Default: `output/TASK`."
    )
    models: Mapping = Field(
        default={}, description="Roles: each a model's name, or the keys of a role."
    )
    parts: Annotated[Literal["file"] | int | None, BeforeValidator(_parts)] = Field(
        default=None,
        description="Run the input in parts: one for each `file`, or of this many rows. "
        "See scale.md.",
    )
    step_files: Literal["all", "last"] = Field(
        default="all", description="`last` writes no `_mid`, and `_post` for the last step only."
    )
    compress: bool = Field(default=False, description="Write step files as `NAME.jsonl.zst`.")
    on_bad_line: Literal["error", "skip"] = Field(
        default="error",
        description="`skip` notes a broken input line in `bad_lines.jsonl` and goes on.",
    )
    stop_after_failures: int = Field(
        default=50,
        ge=0,
        description="Stop when a step has failed this many rows and kept none. 0: never.",
    )
    retries: int = Field(
        default=8, ge=0, description="How often a request that errs is sent again."
    )
    retry_seconds: float = Field(
        default=90,
        ge=0,
        description="How long a server may refuse every request before the run stops.",
    )
    request_timeout: float | None = Field(
        default=None,
        gt=0,
        description="Seconds for one request. Default: 600, plus 1 for each token.",
    )
    media_root: str | None = Field(
        default=None, description="The folder, or storage URL, of relative media paths."
    )
    max_pixels: int = Field(
        default=2048 * 2048, ge=1024, description="Larger images are scaled to this."
    )
    video_fps: float = Field(
        default=2.0, gt=0, description="Frames taken from each second of video."
    )
    video_max_frames: int = Field(
        default=32, ge=2, le=768, description="The most frames of a video."
    )
    video_max_pixels: int = Field(
        default=768 * 28 * 28, ge=1024, description="The most pixels of a frame."
    )
    media_timeout: float = Field(
        default=60, gt=0, description="Seconds for the download of one URL."
    )
    allow_private_urls: bool = Field(
        default=False, description="Let media URLs lead to loopback and private addresses."
    )
    allow_unknown_media: bool = Field(
        default=False, description="Send video and audio files whose format is not recognised."
    )
    start_timeout: float = Field(
        default=1200, gt=0, description="Seconds that vLLM may start or download without progress."
    )
    gpu_memory_gb: list[Annotated[float, Field(gt=0)]] = Field(
        default=[], description="The memory of each GPU. Default: what `nvidia-smi` reports."
    )
    ray: Ray = Field(default=Ray(), description="Settings for `--ray`: see below.")


class SamplesSpec(Section):
    """Samples of a step's request, only as many as a row needs."""

    max: int = Field(ge=1, le=10_000, description="The most samples for a row.")
    score: Any = Field(
        default=None, description="A scorer for each sample: `path` or `{path: {argument: value}}`."
    )
    answer: str | None = Field(
        default=None, min_length=1, description="What is voted on: a pattern, or a parsed field."
    )
    until: Condition | None = Field(
        default=None,
        description="An expression, which also has `taken`, `right`, `wrong` and `settled`. "
        "Default: `settled` with `answer`, else `right >= 1` with `score`.",
    )
    confidence: float = Field(
        default=0.95, gt=0.5, lt=1, description="How sure the leading answer must be for `settled`."
    )
    per_request: Count = Field(
        default=8, description="The most samples in a request. 1 for a server that takes no `n`."
    )


class CascadeSpec(Section):
    """A small model whose labels stand where it is sure enough."""

    model: str = Field(min_length=1, description="The small model: a role, hub id or folder.")
    agreement: float = Field(
        default=0.95,
        gt=0,
        lt=1,
        description="The least share of rows that get the label of the step's own model.",
    )


class StepSpec(Section):
    """One step. Every top-level key other than `base_config` is one."""

    model_id_or_path: str | None = Field(
        default=None, description="A role, hub id or folder; or null."
    )
    prompt: Texts = Field(
        default=[], description="A template, a list of them, or a function's path."
    )
    system: Texts = Field(
        default=[], description="The system prompt: a template, a list of them, or a path."
    )
    sys_prompt: str | None = Field(
        default=None,
        description="As `system`, which is preferred, but plain text or a function called once.",
    )
    pp_func: Annotated[list[Any], BeforeValidator(as_list)] = Field(
        default=[],
        description="Functions, applied in order: `path` or `{path: {argument: value}}`.",
    )
    request_args: Mapping = Field(default={}, description="Sampling, by vLLM's names.")
    model_args: Mapping = Field(default={}, description="vLLM engine arguments.")
    args: Mapping = Field(default={}, description="Both of those in one mapping. Prefer the two.")
    limit_mm_per_prompt: dict[str, Any] | None = Field(
        default=None, description="As in `model_args`."
    )
    messages: str | None = Field(
        default=None,
        pattern=r"^[^\W\d][\w -]*(\.\w[\w -]*)?$",
        description="A field with a chat to send, or an earlier step whose conversation goes on.",
    )
    append_as: Literal["assistant", "user", "tool"] | None = Field(
        default=None, description="The role in which the reply is added to the field `messages`."
    )
    tools: TextOrList | None = Field(
        default=None,
        description="Functions' paths and {mcp: SERVER}; or definitions, or a field with them.",
    )
    reply_schema: Any = Field(
        default=None,
        alias="schema",
        description="A JSON Schema for the reply, or a pydantic model's path.",
    )
    schema_retries: int = Field(
        default=2, ge=0, description="How often a reply that does not fit is asked for again."
    )
    samples: SamplesSpec | None = Field(
        default=None, description="Ask for samples until a row has enough: see quality.md."
    )
    labels: Any = Field(
        default=None,
        description="The replies allowed: a list, or a mapping to descriptions. See labels.md.",
    )
    cascade: CascadeSpec | None = Field(
        default=None, description="With `labels`: try a small model first. See labels.md."
    )
    on_truncated: Literal["keep", "drop"] = Field(
        default="keep", description="What becomes of a reply that was cut, as at `max_tokens`."
    )
    images: str | None = Field(default=None, description="The `user_data` field with the images.")
    videos: str | None = Field(default=None, description="The `user_data` field with the videos.")
    audios: str | None = Field(default=None, description="The `user_data` field with the audios.")
    oasis: bool = Field(
        default=False, description="Leave the user's turn open for the model to write."
    )
    agent: str | None = Field(
        default=None, description="`search`, `browser`, `web_turn`, `navigate`, or an agent's path."
    )
    agent_args: Mapping = Field(default={}, description="The agent's keyword arguments.")
    max_turns: Count = Field(default=20, description="The most model calls of an agent for a row.")
    max_seconds: float = Field(
        default=600, gt=0, description="An agent's time for a row, without its waits for a model."
    )
    kind: str | None = Field(
        default=None,
        description="`embed`, `score`, or another operation. Default: `chat` or `agent`.",
    )
    kind_args: Mapping = Field(default={}, description="The operation's keyword arguments.")
    to: str | None = Field(
        default=None,
        pattern=r"^[^\W\d][\w -]*$",
        description="The field that gets the reply, or its parsed value, before the functions.",
    )
    when: Condition | None = Field(
        default=None, description="An expression. Rows for which it is false skip the step."
    )
    steps: Mapping = Field(default={}, description="Named steps, which make this a block.")
    repeat: int | None = Field(
        default=None, ge=1, le=10_000, description="The most rounds of the step or block."
    )
    until: Condition | None = Field(
        default=None, description="An expression, tested after each round, that ends the loop."
    )
    on_exhausted: Literal["drop", "keep"] = Field(
        default="drop", description="What becomes of a row whose `until` never held."
    )
    name: str | None = Field(default=None, description="A label for the progress display.")
