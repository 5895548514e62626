"""Real small models, on the embedded engine and, when asked for, on a real vLLM."""

import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.clips import write_video

LLM, VLM = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolVLM-256M-Instruct"
pytestmark = pytest.mark.xdist_group("models")  # one model at a time has all the cores
ENGINES = [
    pytest.param("transformers", marks=pytest.mark.model),
    pytest.param("vllm", marks=pytest.mark.vllm),
]
SHAPE = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}},
    "required": ["city"],
    "additionalProperties": False,
}
SMALL = {"dtype": "float32", "enforce_eager": True, "max_model_len": 2048}


def run_steps(project, engine, model, steps, code=0):
    project.url = None
    task = {
        name: {"model_id_or_path": model, "model_args": SMALL, **s} for name, s in steps.items()
    }
    project.write("task.yaml", json.dumps(task))
    flags = ["--engine", engine, "--input-file", "in.jsonl", "--save-dir", "out"]
    output = project.run(*flags, code=code)
    assert not [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(project.path)]
    return output


@pytest.mark.parametrize("engine", ENGINES)
def test_a_text_model(project, engine):
    project.rows("France", "Italy", "word " * 3000)
    question, short = "What is the capital of {q}?", {"max_tokens": 12}
    steps = {
        "plain": {"prompt": question, "args": short},
        "stopped": {"prompt": question, "args": {**short, "stop": " is"}},
        "banned": {"prompt": question, "args": {**short, "bad_words": ["Paris"]}},
        "cut": {"prompt": "Tell a story about {q}.", "args": {**short, "n": 2, "temperature": 1}},
        "open": {"prompt": "What is the capital of", "oasis": True, "args": short},
        "shaped": {"prompt": question, "schema": SHAPE, "schema_retries": 0},
        "again": {"messages": "plain", "prompt": "And of Spain?", "args": {**short, "logprobs": 2}},
        "magpie": {"oasis": True, "args": short},
    }
    run_steps(project, engine, LLM, steps, code=3)
    assert project.responses("plain") == [
        "The capital of France is Paris.",
        "The capital of Italy is Rome.",
    ]
    assert "context" in project.read("plain_failed")[0]["error"]
    assert project.responses("stopped")[0] == "The capital of France"
    assert "Paris" not in project.responses("banned")[0]
    assert [len(samples) for samples in project.responses("cut")] == [2, 2]
    assert project.counts("cut", "truncated", "completion_tokens") == (2, 48)
    # The default system prompt and "<|im_start|>user\n" are 24 tokens; nothing closes the turn.
    assert project.counts("magpie", "prompt_tokens") == (2 * 24,)
    assert project.counts("open", "prompt_tokens") == (2 * (24 + 5),)
    assert all(project.responses("magpie"))
    history = project.read("magpie_post")[0]["history"]
    assert history["shaped"]["parsed"] in ({"city": "Paris"}, {"city": "Rome"})
    assert "Madrid" in history["again"]["response"]
    token = history["again"]["logprobs"]["content"][0]
    assert (
        token["logprob"]
        == token["top_logprobs"][0]["logprob"]
        > token["top_logprobs"][1]["logprob"]
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_a_vision_model(project, engine):
    project.image("red.png", "red")
    project.image("blue.jpg", "blue")
    project.rows({"i": "red.png"}, {"i": "blue.jpg"}, {"i": ["red.png", "blue.jpg"]}, {"i": []})
    whole = {**SMALL, "mm_processor_kwargs": {"do_image_splitting": False}}
    shared = {"images": "i", "args": {"max_tokens": 8}, "model_args": whole}
    steps = {
        "ask": {"prompt": "What colour is this image?", **shared},
        "open": {"oasis": True, **shared},
    }
    run_steps(project, engine, VLM, steps)
    red, blue, *_ = map(str.lower, project.responses())
    assert ("red" in red, "blue" in blue) == (True, True)
    assert project.counts("open", "passed", "requests") == (4, 4)


@pytest.mark.model
def test_the_embedded_engine_sees_a_video(project):
    write_video(project.path / "a.mp4", ["blue"], rate=2)
    project.rows({"clip": "a.mp4"})
    step = {"prompt": "What colour is this?", "videos": "clip", "args": {"max_tokens": 8}}
    run_steps(project, "transformers", VLM, {"ask": step})
    assert "blue" in project.responses()[0].lower()


@pytest.mark.model
def test_a_run_that_the_journal_answers_imports_no_torch(project):
    project.rows("France")
    assert "embedded" in run_steps(
        project, "transformers", LLM, {"ask": {"prompt": "{q}", "args": {"max_tokens": 2}}}
    )
    code = (
        "import pipeline, sys;"
        "run = pipeline.run('task.yaml', input_file='in.jsonl', save_dir='out');"
        "print(run['steps']['ask']['cached'], 'torch' in sys.modules)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=project.path, env=project.env
    )
    assert printed == b"1 False\n"


@pytest.mark.model
def test_a_model_that_cant_be_loaded_stops_the_run(project):
    project.write("m/config.json", "{}")
    assert "m can't be loaded" in run_steps(
        project, "transformers", "m", {"ask": {"prompt": "{q}"}}, 1
    )


def test_a_setting_that_the_embedded_engine_lacks_is_named(project):
    steps = {"ask": {"prompt": "{q}", "args": {"reasoning_effort": "low"}}}
    assert "sets reasoning_effort" in run_steps(project, "transformers", LLM, steps, 1)


TEMPLATE_WITH_TOOLS = (
    "<|im_start|>system\nCall these in <tool_call> tags: {{ (tools or []) | tojson }}<|im_end|>\n"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls %}{{ call.function.arguments.city.upper() }}{% endfor %}"
    "<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_template_with_tools_gets_them_and_the_earlier_calls(project, engine):
    call = {"id": "x", "function": {"name": "weather", "arguments": '{"city": "Rome"}'}}
    chat = [
        {"role": "user", "content": "What is the weather in Rome?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "x", "content": "wet"},
        {"role": "user", "content": "And in Paris?"},
    ]
    project.rows({"chat": chat})
    step = {
        "messages": "chat",
        "tools": [{"name": "weather", "parameters": SHAPE, "strict": True}],
        "request_args": {"max_tokens": 40, "extra_body": {"tool_choice": "required"}},
        "model_args": {**SMALL, "chat_template": TEMPLATE_WITH_TOOLS},
    }
    run_steps(project, engine, LLM, {"ask": step})
    made = project.read("ask_post")[0]["history"]["ask"]["tool_calls"][0]["function"]
    assert made["name"] == "weather"
    assert json.loads(made["arguments"])["city"] in ("Paris", "Rome")


@pytest.mark.parametrize("engine", ENGINES)
def test_a_model_without_tools_in_its_template_calls_one(project, engine):
    """So small a model must be held to the form of a call, which `tool_choice` does."""
    project.rows("What is the weather in Paris?")
    project.write(
        "my.py",
        """
        from typing import Literal
        def weather(city: Literal["Paris", "Rome"]):
            from pipeline import Drop
            raise Drop(f"called for {city}")
        async def agent(task, context):
            return await context.chat(task, tools=[weather])
        """,
    )
    args = {"max_tokens": 40, "extra_body": {"tool_choice": "required"}}
    run_steps(project, engine, LLM, {"ask": {"prompt": "{q}", "agent": "my.agent", "args": args}})
    assert project.read("ask_dropped")[0]["reason"] == "called for Paris"


EMBEDDER, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
FLOAT32 = {"dtype": "float32", "enforce_eager": True}


@pytest.mark.parametrize("engine", ENGINES)
def test_an_embedder_and_a_reranker(project, engine):
    """The numbers are those of sentence-transformers itself, whichever engine gives them."""
    kept, twin = "Paris is the capital of France.", "The capital of France is Paris."
    leaked, long = "What is the number of legs that a spider has?", "word " * 600
    project.rows(*({"q": q, "query": "capital of France"} for q in (kept, twin, leaked, long)))
    project.write("test.jsonl", '{"q": "How many legs does a spider have?"}')
    project.functions("@per_row\ndef save(row):\n    row.user_data['v'] = row.vector('e')[:2]")
    clean = {"pp_func.std.decontaminate": {"field": "q", "against": "test.jsonl", "by": "e"}}
    shared = {"prompt": "{q}", "model_args": FLOAT32}
    score = {"kind": "score", "model_id_or_path": RERANKER, **shared}
    steps = {
        "e": {"kind": "embed", **shared, "pp_func": [{"pp_func.std.dedup": {"by": "e"}}, clean]},
        "pair": {**score, "kind_args": {"query": "query"}, "pp_func": "pp_func.my.save"},
        "text": score,
    }
    run_steps(project, engine, EMBEDDER, steps)
    assert project.column("text_post") == [kept, long]
    assert [project.counts(step, "truncated") for step in steps] == [(1,)] * 3
    row = project.read("text_post")[0]
    found = [*row["user_data"]["v"], *(row["history"][step]["score"] for step in ("pair", "text"))]
    assert found == pytest.approx([0.1007, 0.0372, 8.818, -2.896], abs=2e-3)


@pytest.mark.model
def test_a_model_without_a_scoring_head_is_refused(project):
    steps = {"s": {"kind": "score", "prompt": "{q}"}}
    assert "would be random" in run_steps(project, "transformers", EMBEDDER, steps, 1)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_reward_model_scores_each_chat_as_it_would_alone(project, engine):
    """A tiny model with random weights, whose scores show any change of tokens or padding."""
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1, "initializer_range": 0.2}
    config = transformers.AutoConfig.from_pretrained(LLM, num_labels=1, **sizes, **heads)
    tokenizer = transformers.AutoTokenizer.from_pretrained(LLM)
    model = transformers.LlamaForSequenceClassification(config).float().eval()
    for part in (model, tokenizer):
        part.save_pretrained(project.path / "reward")
    question = {"role": "user", "content": "Capital of France?"}
    answers, expected = ["Paris.", "I do not know that, I am afraid."], []
    for answer in answers:
        chat = [question, {"role": "assistant", "content": answer}]
        tokens = tokenizer.apply_chat_template(chat, return_dict=True, return_tensors="pt")
        expected.append(model(**tokens).logits.item())
    project.rows(*({"chat": [question], "a": answer} for answer in answers))
    step = {"kind": "score", "messages": "chat", "prompt": "{a}", "kind_args": {"raw": True}}
    run_steps(project, engine, "reward", {"s": {**step, "to": "score"}})
    assert project.column("s_post", "score") == pytest.approx(expected, abs=1e-3)


@pytest.mark.vllm
@pytest.mark.parametrize("name", ["qwen-qwq", "unheard-of"])
def test_cut_thinking_is_no_response_with_or_without_a_parser(project, name):
    """The model is SmolLM2, with two spare tokens as the markers, and a template that opens one."""
    from huggingface_hub import snapshot_download

    source = Path(snapshot_download(LLM, allow_patterns=["*.json", "*.safetensors"]))
    for file in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        text = (source / file).read_text().replace("<issue_start>", "<think>")
        project.write(f"{name}/{file}", text.replace("<issue_closed>", "</think>"))
    (project.path / f"{name}/model.safetensors").symlink_to(source / "model.safetensors")
    template = "<|im_start|>user\n{{ messages[-1].content }}<|im_end|>\n<|im_start|>assistant\n"
    args = SMALL | {"chat_template": f"{template}<think>\n", "api_server_count": 1}
    project.rows("Why is the sky blue?")
    ask = {"prompt": "{q}", "request_args": {"max_tokens": 6, "min_tokens": 6}, "model_args": args}
    run_steps(project, "vllm", name, {"ask": ask})
    entry = project.read("ask_post")[0]["history"]["ask"]
    assert (entry["response"], entry["finish_reason"]) == ("", "length") and entry["reasoning"]
    (log,) = project.out.glob("vllm_*.log")
    assert ("'deepseek_r1'" in log.read_text()) == (name == "qwen-qwq")
